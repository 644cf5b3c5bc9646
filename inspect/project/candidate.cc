#include "inspect/project/candidate.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "inspect/project/conventions.h"

namespace gpucompat {
namespace {

namespace fs = std::filesystem;

// Only the whole name of a folder counts.
bool LiesIn(absl::string_view kind, const Candidate& candidate) {
  return std::ranges::any_of(PathInProject(candidate).parent_path(), [&](const fs::path& folder) {
    std::string name = absl::AsciiStrToLower(folder.string());
    for (const char* prefix : {".", "docker-", "docker_"})
      name = std::string(absl::StripPrefix(name, prefix));
    return Convention(kind, name).has_value();
  });
}

}  // namespace

std::string HomeOf(const Candidate& candidate) { return NormalPath(candidate.file().path, ".."); }

fs::path PathInProject(const Candidate& candidate) {
  return fs::path(candidate.file().path).lexically_relative(candidate.file().root);
}

bool IsNamedAs(absl::string_view kind, const Candidate& candidate) {
  const std::string own =
      candidate.asks_for_gpu ? candidate.subject.name.substr(candidate.file().path.size()) : "";
  return HasConventionalWord(kind, PathInProject(candidate).filename().string() + own) ||
         LiesIn(kind, candidate);
}

bool IsForDevelopers(const Candidate& candidate) {
  const std::string name = absl::AsciiStrToLower(PathInProject(candidate).filename().string());
  const std::vector<std::string> words =
      absl::StrSplit(name, absl::ByAnyChar("._-"), absl::SkipEmpty());
  return LiesIn("aside", candidate) || (HasConventionalWord("aside", name) &&
                                        std::ranges::all_of(words, [](const std::string& word) {
                                          return Convention("aside", word) ||
                                                 Convention("manifest", word) ||
                                                 Convention("nvidia", word);
                                        }));
}

bool IsAtTop(const Candidate& candidate) {
  const std::string& recipe = candidate.subject.setup.image.place.file;
  const fs::path folder = fs::path(recipe.empty() ? candidate.file().path : recipe)
                              .lexically_relative(candidate.file().root)
                              .parent_path();
  return folder.empty() || Convention("tooling", folder.string());
}

std::vector<std::string> FoldersAbove(const ProjectFile& file) {
  constexpr std::size_t kMostFolders = 8;
  std::vector<std::string> folders = {NormalPath(file.path, "..")};
  std::error_code ignored;
  const auto is_top = [&](const std::string& folder) {
    return fs::equivalent(folder, file.root.empty() ? "." : file.root, ignored) ||
           fs::exists(folder + "/.git", ignored);
  };
  while (!is_top(folders.back()) && folders.size() < kMostFolders)
    folders.push_back(NormalPath(folders.back(), ".."));
  if (is_top(folders.back())) return folders;
  // A file that lies elsewhere has a project around it only if its folder's name says so.
  folders.resize(Convention("tooling", fs::path(folders[0]).filename().string()) ? 2 : 1);
  return folders;
}

}  // namespace gpucompat
