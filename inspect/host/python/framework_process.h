// What a framework's process would load, by following its recipe through the loader model.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "inspect/host/loader/loader.h"
#include "inspect/host/python/framework.h"

namespace gpucompat {

// What the matrix says a build loads.
struct LibraryNeeds {
  std::vector<std::string> sonames;
  // The sonames of the parts of a cuDNN release.
  std::function<std::vector<std::string>(const Version&)> cudnn_parts;
};

struct LoadedLibrary {
  std::string name;
  std::string needed_by;
  Location winner;
  std::vector<Location> shadowed;
  std::optional<Version> release;  // As ReleaseOf gives it.
};

struct FrameworkProcess {
  Loader loader;  // Without cuDNN's later parts.
  int caller = kProgram;
  std::set<std::string> requested;       // The GPU libraries that the framework itself asks for.
  std::vector<LoadedLibrary> libraries;  // The GPU libraries and zlib.
  std::vector<LoadFailure> failures;     // Those at start-up, but for the driver's library.
  // Those of cuDNN's parts. Each is opened alone, since any can be the first that a model uses.
  std::vector<LoadFailure> part_failures;
  // Parts that this cuDNN does not ship, and finds in another install when it asks for them.
  std::vector<Location> foreign_parts;
  std::optional<LoadFailure> builtins_failure;  // Of the library that NVRTC opens to compile.
  std::optional<LoadFailure> driver_failure;
  // A call that the program must make for the libraries to be found; usually empty.
  std::string required_call;

  const LoadedLibrary* Find(absl::string_view stem) const;  // Null if it is not loaded.
  // A part of cuDNN of another release than its front library; null if there is none.
  const LoadedLibrary* MixedCudnnPart() const;
};

// Libraries, each followed by those that it links, in which all of its symbols were found. Each
// trial of a fix loads mostly the same ones again.
using ResolvedLinks = std::set<std::vector<const ElfFile*>>;

// `host` must outlive the result.
FrameworkProcess SimulateFramework(const Host& host, std::shared_ptr<const SystemLibraries> system,
                                   const PythonEnvironment& python, const Framework& framework,
                                   const LibraryNeeds& needs, ResolvedLinks& resolved_links);

}  // namespace gpucompat
