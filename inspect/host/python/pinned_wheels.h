// Whether the wheels of NVIDIA's libraries are as the framework that requires them left them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "inspect/host/python/recorded_libraries.h"
#include "matrix/spec/stack.h"

namespace gpucompat {

struct WheelFault {
  enum class Kind : std::uint8_t {
    kOtherRelease,
    kIncomplete,   // It is not installed, or one of its libraries is gone or damaged.
    kOverwritten,  // By the wheel of another CUDA line, which has another name and the same files.
  };
  Kind kind = Kind::kIncomplete;
  PackageRequirement required;
  const Distribution* installed = nullptr;  // Null if it is not.
  const Distribution* overwriter = nullptr;
  std::vector<std::string> paths;  // Those that are gone, damaged or overwritten.

  std::string Requirement() const;  // What asks pip for it as it should be.
};

// The wheels that `package` requires, directly or through others of them. One that only an extra
// requires counts if it is installed.
std::vector<WheelFault> FindWheelFaults(const FileSystem& files, const PythonEnvironment& python,
                                        const std::vector<RecordedLibrary>& recorded,
                                        const Distribution& package, Platform platform);

}  // namespace gpucompat
