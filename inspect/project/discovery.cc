#include "inspect/project/discovery.h"

#include <fnmatch.h>

#include <algorithm>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "inspect/project/conventions.h"
#include "inspect/project/formats/source_text.h"
#include "inspect/project/shell/command_words.h"
#include "re2/re2.h"

namespace gpucompat {
namespace {

namespace fs = std::filesystem;

constexpr int kMaxFolderDepth = 32;
constexpr std::size_t kMaxFiles = 2000;
constexpr std::uintmax_t kMaxSniffedBytes = 4U << 20U;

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
  static const LazyRE2 kCompose = {R"((docker[-_])?compose([._-].*)?\.ya?ml)"};
  if (name == "pyproject.toml") return FileKind::kPyproject;
  if (RE2::FullMatch(name, *kCompose)) return FileKind::kCompose;
  if (name == "cog.yaml" || name == "cog.yml") return FileKind::kCog;
  if (name == "pixi.toml" || name == "pixi.lock") return FileKind::kPixi;
  if (name == "pipfile" || name == "pipfile.lock") return FileKind::kPipfile;
  if (name == "setup.py" || name == "setup.cfg") return FileKind::kSetupScript;
  if (absl::StartsWith(name, "pylock.") && absl::EndsWith(name, ".toml")) return FileKind::kPylock;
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

// What a tool has installed or stored, which is no part of the project.
bool IsGenerated(const fs::path& folder) {
  std::error_code ignored;
  const std::string name = LowerName(folder);
  return (name[0] == '.' && !Convention("tooling", name)) ||
         IsOneOf(name, "node_modules site-packages __pycache__ wandb mlruns") ||
         fs::exists(folder / "pyvenv.cfg", ignored) || fs::exists(folder / "conda-meta", ignored);
}

// Empty if it is to be searched.
std::string WhyNotSearched(const fs::directory_entry& folder, int depth) {
  std::error_code error;
  if (folder.is_symlink(error)) return "it is a link to a folder; name it to gate it";
  if (IsOneOf(LowerName(folder.path()), "third_party third-party 3rdparty vendor"))
    return "it holds other projects' code; name it to gate it";
  if (depth >= kMaxFolderDepth)
    return absl::StrCat("it is over ", kMaxFolderDepth, " folders deep");
  const fs::directory_iterator entries(folder.path(), error);
  return error ? error.message() : "";
}

// Empty for any file that is not a manifest of a kind which is not read.
std::string WhyNotRead(const fs::path& path) {
  const std::string name = LowerName(path);
  if (name == "chart.yaml")
    return "it is a Helm chart; give `helm template` of it to `gpucompat gate -`";
  return Convention("unread", name) ? "this kind of file is not read" : "";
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
  static const LazyRE2 kBootstrap = {R"((?i)^(\s*(#.*)?\n)*\s*bootstrap\s*:)"};
  static const LazyRE2 kServices = {R"((?ms)^services\s*:.*^\s+(image|build)\s*:)"};
  static const LazyRE2 kObject = {R"re((?m)^(apiVersion\s*:|\{?\s*"apiVersion"))re"};
  static const LazyRE2 kContainers = {R"re(containers"?\s*:)re"};
  static const LazyRE2 kTemplate = {R"((?m)^\s*\{\{|\{\{-|\{\{ ?\.(Values|Release))"};
  if (RE2::PartialMatch(text, *kBootstrap)) return FileKind::kApptainer;
  if (named || IsYaml(name)) {
    if (RE2::PartialMatch(text, *kObject) && (RE2::PartialMatch(text, *kContainers) || path == "-"))
      return named || !RE2::PartialMatch(text, *kTemplate) ? std::optional(FileKind::kKubernetes)
                                                           : std::nullopt;
    if (RE2::PartialMatch(text, *kServices)) return FileKind::kCompose;
  }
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
  if (absl::StrContains(text, "lock-version")) return FileKind::kPylock;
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

absl::StatusOr<std::vector<ProjectFile>> FindProjectFiles(const std::string& folder,
                                                          const std::vector<std::string>& excludes,
                                                          std::vector<Mention>& skipped) {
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
      const bool is_ours = !excluded && !IsGenerated(path);
      const std::string why = is_ours ? WhyNotSearched(*entry, entry.depth()) : "";
      if (!is_ours || !why.empty()) entry.disable_recursion_pending();
      if (!why.empty()) skipped.push_back({why, {path.string()}});
      continue;
    }
    if (excluded || !entry->is_regular_file(ignored)) continue;
    std::optional<FileKind> kind = KindByName(path);
    const std::string name = LowerName(path);
    if (const std::string why = WhyNotRead(path); !why.empty()) {
      skipped.push_back({why, {path.string()}});
    } else if (entry->file_size(ignored) > kMaxSniffedBytes) {
      if (!kind && IsYaml(name))
        skipped.push_back({"it is over 4 MiB; name it to gate it", {path.string()}});
    } else if (kind || IsYaml(name) || IsScript(path) || path.extension() == ".def" ||
               absl::StartsWith(name, "singularity") || absl::StartsWith(name, "apptainer")) {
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
