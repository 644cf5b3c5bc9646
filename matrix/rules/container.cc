// Follows internal/config/image/cuda_image.go of the NVIDIA Container Toolkit 1.20.
#include "matrix/rules/container.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "re2/re2.h"
#include "util/text.h"

namespace gpucompat {
namespace {

using absl::StrCat;

constexpr const char* kRequireCuda = "NVIDIA_REQUIRE_CUDA";
constexpr const char* kDisableRequire = "NVIDIA_DISABLE_REQUIRE";
constexpr const char* kCudaVersion = "CUDA_VERSION";
constexpr const char* kCapabilities = "NVIDIA_DRIVER_CAPABILITIES";

constexpr std::array<absl::string_view, 6> kTrue = {"1", "t", "T", "true", "True", "TRUE"};
constexpr std::array<absl::string_view, 7> kKnownCapabilities = {
    "compute", "compat32", "graphics", "utility", "video", "display", "ngx"};

bool IsRequirement(absl::string_view name) {
  return absl::StartsWith(name, "NVIDIA_REQUIRE_") &&
         !absl::StartsWith(name, "NVIDIA_REQUIRE_JETPACK");
}

std::string Shown(const std::string& value) {
  constexpr std::size_t kMaxShown = 80;
  return Printable(value.substr(0, kMaxShown));
}

std::optional<VariableFault> CapabilitiesFault(const std::string& list) {
  std::vector<absl::string_view> names = absl::StrSplit(list, ',', absl::SkipWhitespace());
  for (absl::string_view& name : names) name = absl::StripAsciiWhitespace(name);
  if (list.empty() || std::ranges::count(names, "all") > 0) return std::nullopt;
  if (!std::ranges::all_of(names, [](absl::string_view name) {
        return std::ranges::count(kKnownCapabilities, name);
      })) {
    return VariableFault{"unknown-capability", kCapabilities, Shown(list)};
  }
  if (std::ranges::count(names, "compute") > 0) return std::nullopt;
  return VariableFault{"no-compute", kCapabilities, Shown(list)};
}

// Without NVIDIA_REQUIRE_CUDA, the hook takes CUDA_VERSION for the requirement, with no exceptions.
void RequireCudaVersion(const std::string& value, Container& container) {
  static const LazyRE2 kSemantic = {R"(v?(\d+)(?:\.(\d+))?(?:\.\d+)?(?:[-+][\w.+-]+)?)"};
  std::string major;
  std::string minor;
  if (RE2::FullMatch(value, *kSemantic, &major, &minor)) {
    container.requirements.push_back(
        {StrCat(kCudaVersion, "=", Shown(value), ", without ", kRequireCuda, ","),
         StrCat("cuda>=", major, ".", minor.empty() ? "0" : minor), kCudaVersion});
  } else {
    container.legacy_fault = {"not-a-release", kCudaVersion, Shown(value)};
  }
}

std::optional<ImageCompat> CompatOf(const Matrix& matrix, const ObservedContainer& observed,
                                    const ImageContents* image) {
  if (observed.compat) {
    const std::optional<Version> cuda = matrix.drivers().CudaLevelOf(*observed.compat);
    if (!cuda) return std::nullopt;
    return ImageCompat{*cuda, *observed.compat, matrix.images().CompatListsBranches(*cuda)};
  }
  if (observed.compat_removed || image == nullptr || !image->start_check || !image->cuda)
    return std::nullopt;
  const SourcedVersion libcuda = matrix.drivers().LevelsFor(*image->cuda, Os::kLinux).full;
  if (!libcuda) return std::nullopt;
  return ImageCompat{*image->cuda, libcuda->value,
                     matrix.images().CompatListsBranches(*image->cuda)};
}

}  // namespace

bool IsRuntimeVariable(absl::string_view name) {
  return IsRequirement(name) || name == kDisableRequire || name == kCudaVersion ||
         name == kCapabilities;
}

Container ResolveContainer(const Matrix& matrix, const Stack& stack, const ImageContents* image) {
  const std::map<std::string, std::string>& variables = stack.container.variables;
  const auto get = [&](const char* name, const std::string& inherited = "") {
    const auto found = variables.find(name);
    return found == variables.end() ? inherited : found->second;
  };
  const bool inherits = image != nullptr && image->start_check && image->cuda;
  Container container{.compat = CompatOf(matrix, stack.container, image),
                      .keeps_image_requirement = inherits};
  if (std::ranges::any_of(matrix.NodeImagesOf(stack),
                          [](FactRef fact) { return fact->platform_driver().ignores_compat(); }))
    container.compat.reset();
  if (variables.empty()) return container;
  container.legacy_fault = CapabilitiesFault(get(kCapabilities));
  container.keeps_image_requirement = false;
  if (std::ranges::count(kTrue, get(kDisableRequire)) > 0) return container;

  for (const auto& [name, expression] : variables) {
    if (IsRequirement(name) && !expression.empty())
      container.requirements.push_back({StrCat("The image's ", Printable(name)), expression, name});
  }
  container.keeps_image_requirement = inherits && !variables.contains(kRequireCuda);
  if (container.keeps_image_requirement || !get(kRequireCuda).empty()) return container;
  const std::string version = get(kCudaVersion, inherits ? image->cuda->ToString() : "");
  if (!version.empty()) RequireCudaVersion(version, container);
  return container;
}

}  // namespace gpucompat
