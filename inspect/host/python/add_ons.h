// The packages beside the frameworks that use the GPU, as their own files describe them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "gpucompat/v1/facts.pb.h"
#include "inspect/host/python/framework.h"
#include "inspect/host/python/recorded_libraries.h"
#include "inspect/wheel/library.h"

namespace gpucompat {

struct AddOnLibrary {
  std::string path;
  WheelLibrary facts;
  // It has the package's base kernels, or if there are none, is bound to the framework. Several are
  // alternatives, as for different GPUs. The other libraries may be optional.
  bool is_main = false;
};

struct AddOn {
  std::string Label() const { return distribution.name + " " + distribution.version; }
  bool HasKernels() const { return needs.cubins_size() + needs.ptx_size() > 0; }
  // What it always requires of a package; null if nothing.
  const PackageRequirement* Requires(absl::string_view name) const;

  Distribution distribution;
  PackageTerm term;     // `is_dependency` if a framework or another add-on brings it.
  std::string variant;  // "cu124" or "cpu"; empty if it does not say.
  std::vector<PackageRequirement> requirements;  // Those that hold here without an extra.
  bool finds_wheels = false;  // It loads NVIDIA's libraries from their wheels by itself.
  // A requirer's label and requirement, if this release does not meet it.
  std::string broken_pin;

  std::vector<AddOnLibrary> libraries;  // Those that use the GPU or a framework.
  v1::Wheel needs;                      // What the wheel reader makes of them.
  // It has a library for each of several CUDA releases, and none for the framework's.
  bool lacks_sibling = false;
  std::string numpy1_module;          // One that NumPy 2 refuses, if that is installed.
  std::vector<std::string> problems;  // What could not be read.
};

// For each name, the copy that `import` would find. The frameworks and CUDA's libraries are none.
std::vector<AddOn> ReadAddOns(const FileSystem& files, const PythonEnvironment& python,
                              const std::vector<RecordedLibrary>& recorded,
                              const std::vector<Framework>& frameworks, Platform platform);

}  // namespace gpucompat
