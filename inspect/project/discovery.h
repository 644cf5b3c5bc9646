// Which files of a folder are worth reading, and as what.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "inspect/project/setup.h"

namespace gpucompat {

// Those that include others come first.
enum class FileKind : std::uint8_t {
  kCompose,
  kKubernetes,
  kDockerfile,
  kApptainer,
  kCog,
  kJobScript,
  kPixi,
  kPipfile,
  kConda,
  kLock,
  kPylock,
  kPyproject,
  kSetupScript,
  kRequirements
};

struct ProjectFile {
  FileKind kind;
  std::string path;
  std::string root;  // The folder that it was found in; empty for a file that was named.
};

// By name, and for a file that the user named also by content. Nothing if it is of no known kind.
std::optional<FileKind> KindOf(const std::string& path, const std::string& text, bool named);

// Leaves out installed environments, caches and vendored code, and follows no link to a folder.
// Adds to `skipped` what may hold a manifest and is not searched or read.
absl::StatusOr<std::vector<ProjectFile>> FindProjectFiles(const std::string& folder,
                                                          const std::vector<std::string>& excludes,
                                                          std::vector<Mention>& skipped);

}  // namespace gpucompat
