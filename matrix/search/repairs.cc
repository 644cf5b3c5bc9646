#include "matrix/search/repairs.h"

#include <algorithm>

#include "matrix/causes.h"

namespace gpucompat {

Repairs::Repairs(const Matrix& matrix, const Stack& observed, const std::vector<Ground>& grounds)
    : repaired(observed), compat_libcuda(observed.libcuda_is_compat) {
  const auto found = [&](absl::string_view wanted) {
    return std::ranges::count(grounds, wanted, &Ground::cause) > 0;
  };
  wrong_libcuda = observed.libcuda &&
                  (found(cause::kDriverMismatch) || found(cause::kForwardCompatUnsupported));
  for (const Ground& ground : grounds) {
    if (ground.reason == "gcc-too-new") gcc = std::get<Version>(ground.subjects[1]);
  }
  repaired.libcuda.reset();
  repaired.libcuda_is_compat = false;

  for (PackageTerm& package : repaired.packages) {
    if (!package.libraries) continue;
    const ObservedLibraries seen = *std::exchange(package.libraries, std::nullopt);
    const Question alone(matrix, {.packages = {package},
                                  .cuda = observed.cuda,
                                  .cudnn = observed.cudnn,
                                  .os = observed.platform().os,
                                  .arch = observed.arch});
    if (alone.newest().SystemBuild() == nullptr) {
      if (!seen.missing.empty() || !seen.missing_tools.empty() ||
          (seen.cudnn && found(cause::kCudnnMismatch)))
        damaged.push_back(package);
      continue;
    }
    if (seen.cuda && !(repaired.cuda && seen.cuda->Covers(*repaired.cuda)))
      repaired.cuda = seen.cuda;
    if (seen.cudnn) repaired.cudnn = seen.cudnn;
    if (!seen.missing_tools.empty() &&
        (found(cause::kLibdeviceMissing) || found(cause::kPtxasUnusable)))
      absent |= part::kToolkit;
    for (const std::string& file : seen.missing) {
      const std::optional<FileProviders> providers = matrix.cuda().ProvidersOf(file);
      // A wrong version is no absence: another package may suit what is installed.
      if (providers && !found(providers->is_cudnn ? cause::kCudnnMismatch : cause::kCudaMismatch))
        absent |= providers->is_cudnn ? part::kCudnn : part::kToolkit;
    }
  }
}

}  // namespace gpucompat
