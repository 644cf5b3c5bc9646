// The shared libraries that each package's RECORD says it installed.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "inspect/host/python/python_environment.h"

namespace gpucompat {

struct RecordedLibrary {
  const Distribution* owner = nullptr;
  std::string path;
  std::optional<std::uint64_t> size;
};

// Those of one package stand together. The result points into `python`.
std::vector<RecordedLibrary> ReadRecordedLibraries(const FileSystem& files,
                                                   const PythonEnvironment& python);

// The first with this file name; null if there is none.
const RecordedLibrary* FindRecorded(const std::vector<RecordedLibrary>& recorded,
                                    const std::string& name);

// The text of a package's RECORD. Where none lists its modules, as for eggs, editable installs and
// many of conda's packages, the same lines for the libraries and subpackages that they hold.
std::string RecordOf(const FileSystem& files, const Distribution& package);

}  // namespace gpucompat
