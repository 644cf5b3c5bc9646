// Reads all that ships, as it is and as it was at an earlier revision.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "gate/artifact.h"

namespace gpucompat {

// What ships to hosts of one architecture. Markers, wheels and base images differ between them.
struct Artifacts {
  Arch arch = Arch::kX86_64;
  std::vector<std::unique_ptr<Artifact>> items;
  std::vector<Mention> skipped;
  std::vector<std::unique_ptr<Artifact>> unused;  // As in Project.
  // With --since: what was read at that revision, and for each item what it was then, or null.
  std::string since;
  std::vector<std::unique_ptr<Artifact>> earlier;
  std::vector<const Artifact*> predecessors;
};

// Sorts `paths` into built images and a project's files, and reads them.
absl::StatusOr<Artifacts> ReadArtifacts(const Matrix& matrix, const std::vector<std::string>& paths,
                                        Arch arch, ProjectOptions project, ImageOptions image);

// Reads the same paths as they were at `ref`, but for built images.
absl::Status ReadEarlier(const Matrix& matrix, const std::vector<std::string>& paths,
                         const std::string& ref, ProjectOptions project, Artifacts& artifacts);

}  // namespace gpucompat
