#include "inspect/host/python/recorded_libraries.h"

#include <algorithm>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "re2/re2.h"

namespace gpucompat {
namespace {

// A RECORD has megabytes of other lines.
std::vector<absl::string_view> LinesWith(absl::string_view record, absl::string_view text) {
  std::vector<absl::string_view> lines;
  for (std::size_t at = record.find(text); at != absl::string_view::npos;) {
    const std::size_t start = record.rfind('\n', at) + 1;
    const std::size_t end = record.find('\n', at);
    lines.push_back(record.substr(start, end - start));
    at = record.find(text, end);
  }
  return lines;
}

// Folders that are no packages are entered only if named as wheels name those for libraries, since
// a project's folder may hold any amount of data.
void ListModule(const FileSystem& files, const std::string& site, const std::string& folder,
                int depth, std::string& record) {
  constexpr int kMaxDepth = 6;
  const std::string path = JoinPath(site, folder);
  for (const std::string& name : files.List(path).value_or(std::vector<std::string>())) {
    const std::string entry = absl::StrCat(folder, "/", name);
    if (name == "__init__.py" || absl::StrContains(name, ".so")) {
      absl::StrAppend(&record, entry, ",,\n");
    } else if (depth < kMaxDepth && !absl::StrContains(name, '.') &&
               (name == "lib" || files.IsFile(absl::StrCat(path, "/", name, "/__init__.py")))) {
      ListModule(files, site, entry, depth + 1, record);
    }
  }
}

}  // namespace

std::string RecordOf(const FileSystem& files, const Distribution& package) {
  const auto bytes = files.Open(package.metadata + "/RECORD");
  if (bytes.ok() && package.site == ParentOf(package.metadata))
    return (*bytes)->ReadUpTo(0, kMaxSliceBytes).value_or("");
  std::string record;
  for (const std::string& module : TopModules(files, package)) {
    for (const std::string& path : files.Glob(package.site, module + ".*so"))
      absl::StrAppend(&record, BaseName(path), ",,\n");
    ListModule(files, package.site, module, 0, record);
  }
  return record;
}

const RecordedLibrary* FindRecorded(const std::vector<RecordedLibrary>& recorded,
                                    const std::string& name) {
  const std::string end = "/" + name;
  const auto found = std::ranges::find_if(
      recorded, [&](const RecordedLibrary& library) { return library.path.ends_with(end); });
  return found == recorded.end() ? nullptr : &*found;
}

std::vector<RecordedLibrary> ReadRecordedLibraries(const FileSystem& files,
                                                   const PythonEnvironment& python) {
  static const LazyRE2 kLibraryLine = {R"(([^,]+\.so(?:\.\d+)*),[^,]*,(\d*)\r?)", RE2::Latin1};
  std::vector<RecordedLibrary> libraries;
  std::set<std::string> seen;
  for (const Distribution& package : python.distributions) {
    if (!seen.insert(package.name).second) continue;  // `import` finds the first.
    const std::string record = RecordOf(files, package);
    for (const absl::string_view line : LinesWith(record, ".so")) {
      std::string path;
      std::string size;
      if (!RE2::FullMatch({line.data(), line.size()}, *kLibraryLine, &path, &size)) continue;
      libraries.push_back({&package, JoinPath(package.site, path)});
      if (std::uint64_t bytes = 0; absl::SimpleAtoi(size, &bytes)) libraries.back().size = bytes;
    }
  }
  return libraries;
}

}  // namespace gpucompat
