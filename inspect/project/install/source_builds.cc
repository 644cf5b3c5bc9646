// From what an installer compiles to the source builds that the rules judge.

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "inspect/project/conventions.h"
#include "inspect/project/install/providers.h"
#include "inspect/project/install/resolution.h"
#include "matrix/spec/names.h"
#include "re2/re2.h"

namespace gpucompat {
namespace {

// "7.5;8.0 8.6+PTX". False for a list with anything else, such as an architecture's name.
bool ParseArchList(const std::string& list, SourceBuild& source) {
  for (absl::string_view entry : absl::StrSplit(list, absl::ByAnyChar("; "), absl::SkipEmpty())) {
    const bool has_ptx = absl::ConsumeSuffix(&entry, "+PTX");
    const std::optional<GpuTarget> target = ParseGpuTarget(entry);
    if (!target) return false;
    source.cubins.push_back(*target);
    if (has_ptx) source.ptx.push_back(*target);
  }
  return !source.cubins.empty();
}

// Sets the nvcc, unless it is the image's own. False if it cannot be told.
bool FindNvcc(const Matrix& matrix, const Setup& setup, const ImageContents* image,
              const std::optional<std::string>& stage_image, SourceBuild& source) {
  if (stage_image) {
    const std::optional<ImageContents> stage = matrix.images().Find(*stage_image);
    if (stage && stage->toolkit == ToolkitLevel::kDevel) source.nvcc = stage->cuda;
    return source.nvcc.has_value();
  }
  for (const Provider& provider : FindProviders(matrix, setup, image)) {
    // NVIDIA's wheel of that name has no nvcc before CUDA 13, and no installer looks there.
    if (provider.origin == Provider::Origin::kWheel ||
        (!provider.Holds("ptxas") && provider.holds != "unknown"))
      continue;
    if (provider.origin == Provider::Origin::kImage) return true;
    source.nvcc = provider.cuda;
    return source.nvcc.has_value();
  }
  return image == nullptr || std::ranges::none_of(setup.unresolved, [](const Unresolved& doubt) {
           return doubt.matters == Unresolved::Matters::kForLibraries;
         });
}

}  // namespace

void ResolveSourceBuilds(const Matrix& matrix, const Setup& setup, const ImageContents* image,
                         Subject& subject) {
  Stack& stack = subject.stack;
  for (const Compilation& compilation : setup.compilations) {
    SourceBuild source{compilation.name, compilation.bound_to};
    const auto host = std::ranges::find(stack.packages, compilation.bound_to, &PackageTerm::name);
    const auto then = subject.built_against.find(compilation.step);
    if (host != stack.packages.end() && then != subject.built_against.end() &&
        then->second != host->version)
      source.built_against = then->second;
    const auto doubt = [&](absl::string_view what) {
      subject.Doubt(compilation.place,
                    absl::StrCat(compilation.name, " is compiled as it is installed. ", what),
                    Unresolved::Matters::kAlways);
    };
    if (!FindNvcc(matrix, setup, image, compilation.image, source)) {
      doubt("Cannot tell by which nvcc.");
      continue;
    }
    // An image's builder has no GPU to go by.
    if (compilation.follows_arch_list && !ParseArchList(compilation.arch_list.text, source)) {
      source.cubins = source.ptx = {};
      if (setup.kind == Setup::Kind::kContainer || !compilation.arch_list.text.empty())
        doubt(
            "Cannot tell for which GPUs. List their compute capabilities in TORCH_CUDA_ARCH_LIST.");
    }
    if (std::ranges::count(stack.source_builds, source) == 0)
      stack.source_builds.push_back(std::move(source));
    subject.places["source"] = compilation.place;
    if (compilation.arch_list.place.line > 0)
      subject.places["targets"] = compilation.arch_list.place;
  }
  // A source package's setup looks for nvcc even where it then fetches a wheel.
  const bool skips = std::ranges::any_of(
      setup.assigned, [](const auto& one) { return Convention("skips", one.first).has_value(); });
  for (const PackageTerm& term : stack.packages) {
    const auto request = subject.requests.find(std::string(ProjectOf(term.name)));
    const auto build = term.range ? std::nullopt : matrix.builds().Find(term, stack.platform());
    SourceBuild source{term.name};
    if (build && build->IsSource() && image != nullptr && !skips &&
        request != subject.requests.end() && !request->second.carried &&
        FindNvcc(matrix, setup, image, std::nullopt, source))
      stack.source_builds.push_back(std::move(source));
  }
  static const LazyRE2 kGcc = {R"(g(?:cc|\+\+)-(\d+)$)"};
  std::string major;
  if (!stack.gcc && !setup.compilations.empty() &&
      RE2::PartialMatch(setup.compiler.text, *kGcc, &major)) {
    stack.gcc = Version::Parse(major);
    subject.places["gcc"] = setup.compiler.place;
  }
}

}  // namespace gpucompat
