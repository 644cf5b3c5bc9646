#include "inspect/project/formats/ignore_file.h"

#include <fnmatch.h>

#include <algorithm>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "util/status.h"

namespace gpucompat {
namespace {

// Whether the parts match the file or a folder above it.
bool MatchesStart(const std::vector<std::string>& parts, const std::vector<std::string>& names) {
  std::vector<bool> reached(names.size() + 1);  // By the number of names matched.
  reached[0] = true;
  for (const std::string& part : parts) {
    std::vector<bool> next(reached.size());
    next[0] = part == "**" && reached[0];
    for (std::size_t i = 0; i < names.size(); ++i) {
      next[i + 1] = part == "**" ? next[i] || reached[i + 1]
                                 : reached[i] && fnmatch(part.c_str(), names[i].c_str(), 0) == 0;
    }
    reached = std::move(next);
  }
  return std::count(reached.begin() + 1, reached.end(), true) > 0;
}

}  // namespace

absl::StatusOr<IgnoreFile> IgnoreFile::Parse(const SourceText& source, std::string context) {
  constexpr std::size_t kMaxIgnoreBytes = std::size_t{64} << 10U;
  if (source.text.size() > kMaxIgnoreBytes)
    return ErrorAt({source.start.file}, "over the limit of 64 KiB for a .dockerignore");
  IgnoreFile file;
  file.context_ = std::move(context);
  for (absl::string_view line : absl::StrSplit(source.text, '\n', absl::SkipWhitespace())) {
    if (line[0] == '#') continue;
    line = absl::StripAsciiWhitespace(line);
    Pattern& pattern = file.patterns_.emplace_back();
    pattern.is_exception = absl::ConsumePrefix(&line, "!");
    const std::string path = NormalPath("/", std::string(absl::StripAsciiWhitespace(line)));
    for (const absl::string_view part : absl::StrSplit(path, '/', absl::SkipEmpty())) {
      // As in "**.pyc".
      if (part.size() > 2 && part.substr(0, 2) == "**") pattern.parts.emplace_back("**");
      pattern.parts.emplace_back(part);
    }
  }
  return file;
}

bool IgnoreFile::Excludes(const std::string& path) const {
  const std::vector<std::string> names =
      absl::StrSplit(std::filesystem::path(path).lexically_relative(context_).string(), '/');
  const auto last = std::find_if(patterns_.rbegin(), patterns_.rend(), [&](const Pattern& pattern) {
    return MatchesStart(pattern.parts, names);
  });
  return last != patterns_.rend() && !last->is_exception;
}

absl::StatusOr<IgnoreFiles> ReadIgnoreFiles(const std::string& dockerfile,
                                            const std::vector<std::string>& contexts,
                                            const Overlay& overlay) {
  IgnoreFiles files;
  for (const std::string& context : contexts) {
    for (const std::string& path :
         {dockerfile + ".dockerignore", NormalPath(context, ".dockerignore"),
          NormalPath(context, ".containerignore")}) {
      if (std::error_code error; !std::filesystem::is_regular_file(path, error)) continue;
      ASSIGN_OR_RETURN(const SourceText source, ReadSource(path, overlay));
      ASSIGN_OR_RETURN(IgnoreFile file, IgnoreFile::Parse(source, NormalPath("", context)));
      files[context] = std::make_shared<const IgnoreFile>(std::move(file));
      break;
    }
  }
  return files;
}

}  // namespace gpucompat
