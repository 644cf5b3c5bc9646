// Something that a project may ship, and what its name and place in the project say of it.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "inspect/project/discovery.h"
#include "inspect/project/install/resolution.h"

namespace gpucompat {

struct Candidate {
  std::vector<ProjectFile> origins;  // Its own file first.
  Subject subject;
  // For a service or container: whether it asks for a GPU, and whether its image is only pulled.
  std::optional<bool> asks_for_gpu;
  bool is_pulled = false;
  std::vector<std::string> bases;  // The subjects that it extends or adds to.

  const ProjectFile& file() const { return origins[0]; }
  bool is_named() const { return file().root.empty(); }
  bool is_environment() const { return subject.kind == Setup::Kind::kEnvironment; }
};

// A file's folder and those above it, up to the folder that was named or else the repository's top.
std::vector<std::string> FoldersAbove(const ProjectFile& file);

std::string HomeOf(const Candidate& candidate);  // Its file's folder.
std::filesystem::path PathInProject(const Candidate& candidate);

// `kind` is one of conventions.tsv. A word of the file's or service's own name counts, and the
// whole name of a folder.
bool IsNamedAs(absl::string_view kind, const Candidate& candidate);
// Whether its folder's name, or all that its own name says, is such as "tests".
bool IsForDevelopers(const Candidate& candidate);
// Whether what it is built from lies at the project's top, or in a folder such as docker/ there.
bool IsAtTop(const Candidate& candidate);

}  // namespace gpucompat
