#include "matrix/facts/build.h"

#include <algorithm>
#include <tuple>

#include "absl/container/inlined_vector.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "matrix/facts/package.h"
#include "matrix/spec/names.h"

namespace gpucompat {
namespace {

// Of the names that give one build, the one to propose is the least.
auto Awkwardness(const Build& build) {
  return std::tuple(build.package != build.framework,
                    !absl::StrContains(build.package, build.variant), build.package.size());
}

void MarkOffered(std::vector<Build>& builds) {
  absl::InlinedVector<Build*, 32> usable;
  for (Build& build : builds) {
    if (!build.is_cpu_build && !build.is_yanked && !build.IsSource() &&
        !IsOfKind(build.package, NameKind::kPart))
      usable.push_back(&build);
  }
  for (Build* build : usable) {
    build->is_offered = std::ranges::none_of(usable, [&](const Build* other) {
      return other->source == build->source && other->variant == build->variant &&
             other->package != build->package && Awkwardness(*other) < Awkwardness(*build);
    });
  }
}

}  // namespace

KnownIssue::KnownIssue(FactRef issue)
    : fact(issue),
      versions(RangeCell(row().versions())),
      cuda(RangeCell(row().cuda())),
      cudnn(RangeCell(row().cudnn())),
      capabilities(RangeCell(row().capabilities())),
      system_cudnn(RangeCell(row().system_cudnn())),
      python(RangeCell(row().python())),
      driver(RangeCell(row().driver())),
      image(row().image().empty() ? nullptr : std::make_shared<LazyPattern>(&row().image())) {
  for (const auto& [range, own] : {std::pair(&cuda, part::kToolkit),
                                   {&cudnn, part::kCudnn},
                                   {&capabilities, part::kGpu},
                                   {&python, part::kPython},
                                   {&driver, part::kDriver}}) {
    if (!range->is_any()) reads |= own;
  }
  if (image != nullptr) reads |= part::kImageName;
}

const std::vector<Need>& Build::needs() const {
  static const std::vector<Need> kNone;
  return lazy_needs == nullptr ? kNone : lazy_needs->Get([&] { return owner->NeedsOf(*this); });
}

bool Build::Imports(const Package& required) const {
  return required.is_framework() || required.name() == bound_to;
}

bool Build::NeedsCudnn() const {
  return cudnn || accepted_cudnn ||
         std::ranges::count(libraries, "cudnn", &NeededLibrary::name) > 0;
}

bool Build::AcceptsCudnn(const Version& candidate) const {
  if (accepted_cudnn) return accepted_cudnn->value.Contains(candidate);
  return cudnn && candidate[0] == cudnn->value[0] && candidate[1] >= cudnn->value[1];
}

bool Build::AsksSameAs(const Build& other, Trait trait) const {
  const auto same = [&](auto... members) { return ((this->*members == other.*members) && ...); };
  const auto targets = [](const GpuCode& c) { return std::tie(c.cubins, c.ptx, c.capabilities); };
  switch (trait) {
    case Trait::kCuda:
      return same(&Build::cuda, &Build::own_cuda, &Build::accepted_cuda, &Build::has_gpu_code,
                  &Build::is_cpu_build, &Build::source, &Build::tensorrt, &Build::jetpack_cuda);
    case Trait::kLibraries:
      return same(&Build::cudnn, &Build::own_cudnn, &Build::accepted_cudnn, &Build::is_unread,
                  &Build::held_back, &Build::tools, &Build::issues, &Build::package) &&
             std::ranges::equal(libraries, other.libraries, {}, &NeededLibrary::file,
                                &NeededLibrary::file);
    case Trait::kGpuCode:
      return gpu_code && other.gpu_code
                 ? gpu_code == other.gpu_code || targets(*gpu_code) == targets(*other.gpu_code)
                 : !gpu_code && !other.gpu_code && same(&Build::is_default, &Build::same_minor);
    case Trait::kPythons:
      return same(&Build::python) && (python || (wheel == nullptr) == (other.wheel == nullptr));
    case Trait::kGlibc:
      return same(&Build::manylinux, &Build::glibc, &Build::neighbours_glibc);
  }
  return false;
}

std::string Build::Label() const {
  // An image may say which framework it holds without saying which release.
  if (version == Version()) return std::string(TitleOf(framework));
  return absl::StrCat(package == framework ? TitleOf(framework) : package, " ", version.ToString(),
                      variant_is_local ? "+" : "", variant_is_local ? variant : "");
}

std::string Build::DescribeCudnn() const {
  if (accepted_cudnn) return accepted_cudnn->value.Describe();
  if (!cudnn) return "of an unknown version";
  if (cudnn->value[1] == 0) return absl::StrCat(cudnn->value[0], ".x");
  return absl::StrCat(cudnn->value.Series().ToString(), " or a later ", cudnn->value[0], ".x");
}

std::optional<LibrarySource> SourceCell(const std::string& cell) {
  static constexpr std::array<absl::string_view, 5> kNames = {"system", "embedded", "pinned",
                                                              "floating", "bound"};
  const auto* found = std::ranges::find(kNames, cell);
  if (found == kNames.end()) return std::nullopt;
  return static_cast<LibrarySource>(found - kNames.begin());
}

PackageTerm TermFor(const Build& build) {
  return {build.package, build.version, build.variant_is_local ? build.variant : ""};
}

std::shared_ptr<const GpuCode> CodeOf(FactRef fact) {
  const auto parse = [](const auto& cells) {
    std::vector<GpuTarget> targets;
    targets.reserve(static_cast<std::size_t>(cells.size()));
    for (const std::string& cell : cells)
      targets.push_back(ParseGpuTarget(cell).value_or(GpuTarget()));
    return targets;
  };
  if (fact->has_wheel())
    return std::make_shared<GpuCode>(
        GpuCode{parse(fact->wheel().cubins()), parse(fact->wheel().ptx()), {}, fact});
  const v1::BuildTargets& row = fact->build_targets();
  return std::make_shared<GpuCode>(
      GpuCode{parse(row.cubins()), parse(row.ptx()), RangeCell(row.capabilities()), fact});
}

bool IsOtherSeries(const std::optional<Version>& seen, const SourcedVersion& stated) {
  return seen && !(stated && seen->Prefix(std::min(seen->size(), 2)).Covers(stated->value));
}

void ApplyObservation(const ObservedBuild& seen, Build& build) {
  if (seen.has_gpu_code && *seen.has_gpu_code != build.has_gpu_code) {
    build.has_gpu_code = *seen.has_gpu_code;
    build.is_cpu_build = !build.has_gpu_code;
    build.fact = nullptr;
  }
  if (IsOtherSeries(seen.cuda, build.cuda)) {
    if (build.cuda && (*seen.cuda)[0] != build.cuda->value[0]) build.gpu_code.reset();
    build.cuda = {*seen.cuda};
    build.accepted_cuda.reset();
    build.tested = false;
    build.wheel = nullptr;
    build.glibc = build.manylinux = build.neighbours_glibc = std::nullopt;
  }
  if (IsOtherSeries(seen.cudnn, build.cudnn)) {
    build.cudnn = {*seen.cudnn};
    build.accepted_cudnn.reset();
    build.corrections.clear();
    build.tested = false;
  }
  if (!seen.cubins.empty() || !seen.ptx.empty())
    build.gpu_code = std::make_shared<GpuCode>(GpuCode{seen.cubins, seen.ptx});
}

std::vector<Build> RankBuilds(std::vector<Build> made) {
  MarkOffered(made);
  absl::InlinedVector<std::pair<std::tuple<bool, bool, Version>, Build*>, 32> order;
  for (Build& build : made) {
    order.push_back(
        {{!build.IsSource(), build.is_default, build.cuda ? build.cuda->value : Version()},
         &build});
  }
  std::ranges::sort(order, [](const auto& a, const auto& b) {
    const auto by_rank = a.first <=> b.first;
    return by_rank == 0 ? a.second < b.second : by_rank > 0;
  });
  std::vector<Build> builds;
  builds.reserve(made.size());
  for (const auto& [rank, build] : order) builds.push_back(std::move(*build));
  return builds;
}

std::optional<GpuTarget> ParseGpuTarget(absl::string_view text) {
  GpuTarget target;
  if (absl::EndsWith(text, "a") || absl::EndsWith(text, "f")) {
    target.suffix = text.back();
    text.remove_suffix(1);
  }
  const std::optional<Version> capability = ParseCapability(text);
  if (!capability) return std::nullopt;
  target.capability = *capability;
  return target;
}

}  // namespace gpucompat
