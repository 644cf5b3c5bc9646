#include "inspect/host/python/recorded_libraries.h"

#include <algorithm>
#include <set>

#include "absl/strings/numbers.h"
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

}  // namespace

std::string RecordOf(const FileSystem& files, const Distribution& package) {
  const auto bytes = files.Open(package.metadata + "/RECORD");
  return bytes.ok() ? (*bytes)->ReadUpTo(0, kMaxSliceBytes).value_or("") : "";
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
