#include "inspect/project/discovery.h"

#include <fnmatch.h>

#include <algorithm>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "inspect/project/formats/source_text.h"
#include "inspect/project/shell/command_words.h"
#include "re2/re2.h"

namespace gpucompat {
namespace {

namespace fs = std::filesystem;

constexpr int kMaxFolderDepth = 12;
constexpr std::size_t kMaxFiles = 2000;
constexpr std::uintmax_t kMaxSniffedBytes = 1U << 20U;

std::string LowerName(const fs::path& path) {
  return absl::AsciiStrToLower(path.filename().string());
}

std::optional<FileKind> KindByName(const fs::path& path) {
  static const LazyRE2 kDockerfile = {R"((.*[._-])?(docker|container)file([._-].*)?)"};
  static const LazyRE2 kOtherFile = {
      R"(.*\.(dockerignore|md|rst|py|sh|j2|jinja2?|in|tmpl|template|bak|orig|ya?ml|json|go|js|ts))"};
  static const LazyRE2 kRequirements = {R"((.*requirements?.*|reqs([._-].*)?)\.txt)"};
  const std::string name = LowerName(path);
  if (RE2::FullMatch(name, *kDockerfile) && !RE2::FullMatch(name, *kOtherFile))
    return FileKind::kDockerfile;
  if (name == "uv.lock" || name == "poetry.lock") return FileKind::kLock;
  if (name == "pyproject.toml") return FileKind::kPyproject;
  if (RE2::FullMatch(name, *kRequirements) ||
      (LowerName(path.parent_path()) == "requirements" && absl::EndsWith(name, ".txt"))) {
    return FileKind::kRequirements;
  }
  return std::nullopt;
}

bool IsYaml(const std::string& name) {
  return absl::EndsWith(name, ".yml") || absl::EndsWith(name, ".yaml");
}

bool IsScript(const fs::path& path) {
  return !path.has_extension() ||
         IsOneOf(LowerName(path.extension()),
                 ".sh .bash .slurm .sbatch .sl .job .sb .pbs .batch .run .sub .slrm .cmd");
}

bool IsForeign(const fs::path& folder) {
  std::error_code ignored;
  const std::string name = LowerName(folder);
  return name[0] == '.' ||
         IsOneOf(name,
                 "node_modules site-packages __pycache__ third_party third-party 3rdparty vendor "
                 "wandb mlruns") ||
         fs::exists(folder / "pyvenv.cfg", ignored) || fs::exists(folder / "conda-meta", ignored);
}

}  // namespace

std::optional<FileKind> KindOf(const std::string& path, const std::string& text, bool named) {
  static const LazyRE2 kCondaList = {R"((?m)^@EXPLICIT|^# \$ conda create)"};
  static const LazyRE2 kDependencies = {R"((?m)^["']?dependencies["']?\s*:)"};
  static const LazyRE2 kCondaWords = {
      R"((?m)^channels\s*:|^\s*-\s*["']?(\S+::)?(python|pip|pytorch|tensorflow|jax|cuda))"};
  static const LazyRE2 kJob = {
      R"((?m)^\s*(#SBATCH|#PBS|#BSUB|module\s+(-\S+\s+)*(load|add)\s|ml\s+[\w+-]))"};
  static const LazyRE2 kFrom = {R"((?i)^(\s*(#.*|ARG\s.*)?\n)*\s*FROM\s+\S+)"};
  static const LazyRE2 kLock = {R"((?m)^\[\[package\]\])"};
  static const LazyRE2 kRequirement = {
      R"((?m)^\s*(-[rcief]|--\w|[\w.-]+\s*(\[.*\])?\s*([=<>~!]=|[<>@;#]|$)))"};
  const std::string name = LowerName(path);
  if (RE2::PartialMatch(text, *kCondaList)) return FileKind::kConda;
  if (const std::optional<FileKind> kind = KindByName(path)) return kind;
  if (RE2::PartialMatch(text, *kDependencies) &&
      (named || (IsYaml(name) && RE2::PartialMatch(text, *kCondaWords)))) {
    return FileKind::kConda;
  }
  if (!IsYaml(name) && RE2::PartialMatch(text, *kJob)) return FileKind::kJobScript;
  if (!named) return std::nullopt;
  if (IsYaml(name))
    return absl::StrContains(name, "env") ? std::optional(FileKind::kConda) : std::nullopt;
  if (RE2::PartialMatch(text, *kFrom)) return FileKind::kDockerfile;
  if (RE2::PartialMatch(text, *kLock)) return FileKind::kLock;
  if (absl::EndsWith(name, ".toml")) return FileKind::kPyproject;
  const fs::path extension = fs::path(name).extension();
  if (absl::StartsWith(text, "#!") ? IsScript(path) : !extension.empty() && IsScript(path))
    return FileKind::kJobScript;
  if (IsOneOf(extension.string(), ".txt .in .pip .lock") ||
      (extension.empty() && RE2::PartialMatch(text, *kRequirement))) {
    return FileKind::kRequirements;
  }
  return std::nullopt;
}

absl::StatusOr<std::vector<ProjectFile>> FindProjectFiles(
    const std::string& folder, const std::vector<std::string>& excludes) {
  std::vector<ProjectFile> files;
  std::error_code error;
  fs::recursive_directory_iterator entry(folder, error);
  for (; !error && entry != fs::recursive_directory_iterator(); entry.increment(error)) {
    const fs::path path = entry->path().lexically_normal();
    const bool excluded = std::ranges::any_of(excludes, [&](const std::string& pattern) {
      const std::string normal = NormalPath("", pattern);
      return fnmatch(normal.c_str(), entry->path().lexically_relative(folder).c_str(), 0) == 0 ||
             fnmatch(normal.c_str(), path.filename().c_str(), 0) == 0;
    });
    std::error_code ignored;
    if (entry->is_directory(ignored)) {
      const bool closed = fs::directory_iterator(path, ignored) == fs::directory_iterator();
      if (excluded || closed || IsForeign(path) || entry.depth() >= kMaxFolderDepth)
        entry.disable_recursion_pending();
      continue;
    }
    if (excluded || !entry->is_regular_file(ignored)) continue;
    std::optional<FileKind> kind = KindByName(path);
    if ((kind || IsYaml(LowerName(path)) || IsScript(path)) &&
        entry->file_size(ignored) <= kMaxSniffedBytes) {
      if (const absl::StatusOr<SourceText> source = ReadSource(path); source.ok())
        kind = KindOf(path, source->text, false);
    }
    if (kind) files.push_back({*kind, path.string(), NormalPath("", folder)});
    if (files.size() > kMaxFiles) {
      return absl::InvalidArgumentError(absl::StrCat(folder, " holds more than ", kMaxFiles,
                                                     " project files; name those to gate"));
    }
  }
  if (error) return absl::InvalidArgumentError(absl::StrCat(folder, ": ", error.message()));
  std::ranges::sort(files, {}, &ProjectFile::path);
  return files;
}

}  // namespace gpucompat
