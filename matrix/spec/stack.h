// What is being judged. Typed terms, a log and a live host all become a Stack.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "matrix/spec/specifier.h"

namespace gpucompat {

enum class Os { kLinux, kWindows, kWsl };
enum class Arch { kX86_64, kAarch64 };
// How the NVIDIA Container Toolkit gives a container its GPUs. Only the legacy hook reads the
// image's NVIDIA_REQUIRE_* and NVIDIA_DRIVER_CAPABILITIES.
enum class ContainerRuntime { kCdi, kLegacy };

struct Platform {
  Os os = Os::kLinux;
  Arch arch = Arch::kX86_64;
  // WSL runs Linux programs on the Windows driver.
  Os program_os() const { return os == Os::kWindows ? Os::kWindows : Os::kLinux; }
  Os driver_os() const { return os == Os::kLinux ? Os::kLinux : Os::kWindows; }
};

// Code for one compute capability: "8.6", or "9.0a" for that GPU alone, or "10.0f" for its family.
struct GpuTarget {
  Version capability;
  char suffix = '\0';
  bool operator==(const GpuTarget&) const = default;
};

// What a framework's own files, or its log, say about its build. Whatever is set outranks the
// matrix, so that a vendor's or self-built framework is judged as it is.
struct ObservedBuild {
  std::optional<bool> has_gpu_code;
  std::optional<Version> cuda;   // Built with.
  std::optional<Version> cudnn;  // Built with. A bare major takes its minor from the matrix.
  std::vector<GpuTarget> cubins;
  std::vector<GpuTarget> ptx;
  bool operator==(const ObservedBuild&) const = default;
};

// What a framework's process loads, or would load. It outranks Stack::cuda and Stack::cudnn, which
// then only tell a wrong version (cuda-mismatch) from an absent library (library-missing).
struct ObservedLibraries {
  std::optional<Version> cuda;   // The CUDA release of the runtime that loads; unset if not known.
  std::optional<Version> cudnn;  // The cuDNN that loads; unset if not known.
  std::vector<std::string> missing;  // Sonames that it needs and does not find.
  std::vector<std::string>
      missing_tools;  // Those of "libdevice" and "ptxas" that it does not find.
  bool operator==(const ObservedLibraries&) const = default;
};

struct PackageTerm {
  std::string name;   // Canonical, with any extras: "name[and-cuda]".
  Version version;    // Fewer than three numbers stand for every release they cover.
  std::string local;  // What follows "+": "cu118", "cpu"; usually empty.
  ObservedBuild build;
  std::optional<ObservedLibraries> libraries;
  // Set in place of `version` for a range or a bare name, which mean what an installer would pick.
  std::optional<Specifier> range;
  bool installed = false;  // It is there before the others come, whatever its pins say.
  // A lock or an environment holds it only because a package with GPU code of its own requires it.
  bool is_dependency = false;

  bool operator==(const PackageTerm&) const = default;
};

// GPU code that is compiled as it is installed.
struct SourceBuild {
  std::string name;
  std::string bound_to;  // The package that it is compiled against; empty for none.
  // The release of that package then, if another has replaced it since.
  std::optional<Version> built_against;
  // Set if it was compiled elsewhere than on the stack's own toolkit, as in an earlier build stage.
  std::optional<Version> nvcc;
  std::vector<GpuTarget> cubins;  // If both are empty, it is compiled for the GPU that it runs on.
  std::vector<GpuTarget> ptx;

  bool operator==(const SourceBuild&) const = default;
};

// What a Dockerfile or a built image shows the container runtime. It outranks the matrix.
struct ObservedContainer {
  std::map<std::string, std::string> variables;  // Set over those of Stack::image.
  std::optional<Version> compat;                 // The libcuda in /usr/local/cuda/compat.
  bool compat_removed = false;                   // That folder of Stack::image is gone.
  bool operator==(const ObservedContainer&) const = default;
};

// A part that is unset or empty was left out, and may be anything that helps.
struct Stack {
  std::vector<PackageTerm> packages;
  std::optional<Version> cuda;  // The system's install, like cudnn and tensorrt.
  std::optional<Version> cudnn;
  std::optional<Version> tensorrt;
  std::optional<Version> driver;  // The kernel module.
  std::optional<Version> python;
  std::optional<Version> glibc;
  std::optional<Version> gcc;
  std::vector<std::string> gpus;
  std::vector<std::string> instances;
  std::vector<std::string> modules;
  std::string image;
  std::string node_image;  // "NAME[:RELEASE]" of a managed platform, for a driver that is left out.
  std::optional<Os> os;    // Linux if unset.
  std::optional<Arch> arch;  // If unset, the one that the GPUs imply, or else x86_64.
  std::optional<ContainerRuntime> runtime;  // If unset, it has to work under both.
  ObservedContainer container;
  std::vector<SourceBuild> source_builds;

  // The libcuda that loads, where one was observed, and whether it is a cuda-compat copy.
  std::optional<Version> libcuda;
  bool libcuda_is_compat = false;

  // A Linux image on Windows runs under WSL. What the GPUs imply takes Matrix::PlatformOf.
  Platform platform() const {
    const bool contained = os == Os::kWindows && !image.empty();
    return {contained ? Os::kWsl : os.value_or(Os::kLinux), arch.value_or(Arch::kX86_64)};
  }
  bool operator==(const Stack&) const = default;
};

}  // namespace gpucompat
