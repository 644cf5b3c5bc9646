// What importing an add-on would meet, by opening its libraries in the loader model.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "inspect/host/loader/loader.h"
#include "inspect/host/python/add_ons.h"

namespace gpucompat {

// A symbol of the framework's that a library takes, and that nothing loaded defines.
struct MissingSymbols {
  std::string library;  // Its path.
  std::string first;
  std::size_t count = 0;
};

struct AddOnLoad {
  std::vector<LoadFailure> failures;  // But for the driver's library.
  std::optional<MissingSymbols> missing;
  bool takes_symbols = false;   // Some of the framework's were looked up.
  std::optional<Version> cuda;  // Of the runtime or NVRTC that it loads.

  bool ok() const { return failures.empty() && !missing; }
};

// `process` has loaded what comes before the add-on. The result is that of the main library which
// fares best, together with `sonames`, which the add-on needs besides.
AddOnLoad SimulateAddOn(const Loader& process, const AddOn& add_on,
                        const std::vector<std::string>& sonames,
                        const std::vector<RecordedLibrary>& recorded);

// The first of its other libraries that finds all files but not all of the framework's symbols.
// One that is named for a release of the framework or of CUDA is loaded only beside that release.
std::optional<MissingSymbols> FindUnresolvedPart(const Loader& process, const AddOn& add_on,
                                                 const std::vector<RecordedLibrary>& recorded);

}  // namespace gpucompat
