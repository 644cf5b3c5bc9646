// A Python environment, worked out from its files as the `site` module would.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "inspect/host/system/host.h"
#include "matrix/spec/requirement.h"
#include "matrix/spec/version.h"

namespace gpucompat {

// An installed package, as the name of its metadata folder gives it.
struct Distribution {
  std::string name;  // In lower case, with hyphens.
  std::string version;
  std::string site;      // The folder that its modules are in.
  std::string metadata;  // Its .dist-info, .egg-info or EGG-INFO.
};

struct PythonEnvironment {
  std::string executable;  // Empty if the host has no Python.
  std::string prefix;
  std::string standard_library;  // Empty if it was not found.
  std::string kind;              // "venv", "conda" or "system".
  std::optional<Version> version;
  std::vector<std::string> sites;           // Where packages are looked for, in order.
  std::vector<Distribution> distributions;  // In the order of `sites`.
  std::vector<std::string> unreadable;      // Why a folder on the path could not be listed.

  // The first whose name matches a shell pattern; null if there is none.
  const Distribution* Find(const std::string& pattern) const;
};

// `python` is an environment's folder, an interpreter's name on PATH, or its path; InvalidArgument
// if it is none of these. If it is empty, the first python or python3 on PATH is taken. Only a
// wrapper script, such as pyenv's, is run, to ask which interpreter it starts.
absl::StatusOr<PythonEnvironment> ReadPythonEnvironment(const Host& host,
                                                        const std::string& python);

// The modules that a package says it installs; otherwise the one that is named like it.
std::vector<std::string> TopModules(const FileSystem& files, const Distribution& distribution);

// The values of one header of a package's METADATA, such as "Version".
std::vector<std::string> MetadataValues(const FileSystem& files, const Distribution& distribution,
                                        absl::string_view header);

// Those of its "Requires-Dist" lines that can be read.
std::vector<PackageRequirement> RequirementsOf(const FileSystem& files,
                                               const Distribution& distribution);

}  // namespace gpucompat
