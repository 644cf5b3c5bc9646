// What a build requires of other packages, from its wheel's metadata and from pins.
#include <algorithm>
#include <ranges>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "matrix/facts/build_index.h"
#include "matrix/spec/markers.h"
#include "matrix/spec/names.h"
#include "matrix/spec/requirement.h"

namespace gpucompat {
namespace {

constexpr int kMaxDepth = 4;

bool ShareOne(const std::vector<std::string>& these, const std::vector<std::string>& those) {
  return std::ranges::find_first_of(these, those) != these.end();
}

// Nothing for a line that cannot be read, or does not hold on the platform.
std::optional<Need> ParseNeed(absl::string_view line, Platform platform, FactRef fact) {
  std::optional<PackageRequirement> parsed = PackageRequirement::Parse(line);
  if (!parsed) return std::nullopt;
  Need need{.name = parsed->name,
            .project = std::string(ProjectOf(parsed->name)),
            .specifier = std::move(parsed->specifier),
            .if_extras = ExtrasNamedIn(parsed->marker),
            .fact = fact};
  const std::optional<bool> holds =
      MarkerHolds(parsed->marker, {.platform = platform, .extras = need.if_extras});
  if (holds == false) return std::nullopt;
  if (!holds) need.python_marker = parsed->marker;
  if (!parsed->extras.empty())
    absl::StrAppend(&need.name, "[", absl::StrJoin(parsed->extras, ","), "]");
  return need;
}

// An extra that requires its own package with other extras holds what those do.
void ExpandOwnExtras(absl::string_view package, std::vector<Need>& needs) {
  for (int round = 0; round < kMaxDepth; ++round) {
    for (const Need& own : needs) {
      if (WithoutExtras(own.name) != package) continue;
      const std::vector<std::string> brought = ExtrasOf(own.name);
      for (Need& need : needs) {
        if (&need == &own || !ShareOne(need.if_extras, brought)) continue;
        if (own.if_extras.empty()) need.if_extras.clear();
        for (const std::string& extra : own.if_extras) {
          if (std::ranges::count(need.if_extras, extra) == 0) need.if_extras.push_back(extra);
        }
      }
    }
  }
  std::erase_if(needs, [&](const Need& need) { return WithoutExtras(need.name) == package; });
}

// The pins of a dependency that is not followed hold for its later releases too, and so for
// whatever requires one of those.
void AddIndirectNeeds(const BuildIndex& index, Platform platform, std::vector<Need>& needs) {
  std::vector<Need> added;
  absl::string_view package;
  auto first = needs.end();
  for (const FactRef fact : std::views::reverse(index.facts().Of(v1::Fact::kPin))) {
    const v1::Pin& pin = fact->pin();
    if (pin.package() != package)
      first = std::ranges::find(needs, package = pin.package(), &Need::project);
    if (first == needs.end() ||
        (!IsOfKind(package, NameKind::kOptional) && index.Find(package) != nullptr))
      continue;
    for (const Need& through : std::ranges::subrange(first, needs.end())) {
      if (through.project != package || through.specifier.Lowest() < VersionCell(pin.version()))
        continue;
      std::optional<Need> need = ParseNeed(pin.dependency() + pin.specifier(), platform, fact);
      if (!need || (!need->python_marker.empty() && !through.python_marker.empty())) continue;
      need->if_extras = through.if_extras;
      need->python_marker += through.python_marker;
      added.push_back(*std::move(need));
    }
  }
  std::ranges::move(added, std::back_inserter(needs));
}

bool HasBuildFor(const Package& package, const Need& need, Platform platform) {
  const std::string name = package.InstallName(need.name);
  return std::ranges::any_of(std::views::reverse(package.releases()), [&](const Version& release) {
    return need.specifier.Contains(release) &&
           std::ranges::count(*package.Listed(release, platform), name, &Build::package) > 0;
  });
}

}  // namespace

// The newest that meets the need, and is no later than `latest` if that is set; null if none does.
FactRef Package::NewestWheel(const Need& need, const Version* latest, Platform platform) const {
  for (const auto& [series, unused] : std::views::reverse(series_)) {
    if (latest != nullptr && series > latest->Series()) continue;
    for (const Version& version : std::views::keys(std::views::reverse(RowsOf(series).wheels))) {
      if ((latest != nullptr && version > *latest) || !need.specifier.Contains(version)) continue;
      const Wheels found = Choose(WheelsOf(version), WithoutExtras(need.name), "", platform);
      if (!found.empty()) return found[0]->fact;
    }
  }
  return nullptr;
}

// Without their fact, since a release's variants and its patches mostly state the same.
const std::vector<Need>& Package::StatedNeeds(const v1::Wheel& wheel, Platform platform) const {
  const std::lock_guard lock(mutex_);
  const auto [entry, is_new] =
      stated_.try_emplace({wheel.requirements(), wheel.package(), platform.os, platform.arch});
  if (!is_new) return entry->second;
  for (const absl::string_view line : absl::StrSplit(wheel.requirements(), " | ")) {
    if (std::optional<Need> need = ParseNeed(line, platform, nullptr))
      entry->second.push_back(*std::move(need));
  }
  ExpandOwnExtras(wheel.package(), entry->second);
  return entry->second;
}

// A framework's parts, and a package that only names NVIDIA's wheels, are one build with what
// requires them, so their needs are its own.
void Package::AddWheelNeeds(FactRef wheel, const std::vector<std::string>& extras,
                            const Build& build, int depth, std::vector<Need>& needs) const {
  std::vector<Need> stated = StatedNeeds(wheel->wheel(), build.platform);
  const bool is_own = build.is_default || !build.wheel->wheel().local().empty();
  for (Need& need : stated) {
    need.fact = wheel;
    if (ShareOne(need.if_extras, extras)) need.if_extras.clear();
    const bool is_library = IsOfKind(need.name, NameKind::kLibrary);
    if (((depth > 0 || is_framework_) && !need.if_extras.empty()) || (is_library && !is_own))
      continue;
    const bool names_wheels = is_library && need.name != need.project && need.if_extras.empty();
    const Package* part =
        need.project == name_ || names_wheels ? index_->Find(need.project) : nullptr;
    if (part != nullptr && depth < kMaxDepth) {
      if (const FactRef own =
              part->NewestWheel(need, part == this ? &build.version : nullptr, build.platform))
        AddWheelNeeds(own, ExtrasOf(need.name), build, depth + 1, needs);
    }
    needs.push_back(std::move(need));
  }
}

std::vector<Need> Package::NeedsOf(const Build& build) const {
  const std::vector<std::string> extras = ExtrasOf(build.package);
  std::vector<Need> needs;
  if (build.wheel != nullptr) AddWheelNeeds(build.wheel, extras, build, 0, needs);
  for (auto [each, end] = RowsOf(build.version).pins.equal_range(build.version); each != end;
       ++each) {
    const v1::Pin& pin = each->second->pin();
    const std::pair<std::string, std::string> parts = absl::StrSplit(pin.package(), '+');
    if (WithoutExtras(parts.first) != WithoutExtras(build.package) ||
        !std::ranges::includes(extras, ExtrasOf(parts.first)) ||
        (!parts.second.empty() && parts.second != build.variant)) {
      continue;
    }
    if (auto need = ParseNeed(pin.dependency() + pin.specifier(), build.platform, each->second))
      needs.push_back(*std::move(need));
  }
  if (!is_framework_) AddIndirectNeeds(*index_, build.platform, needs);
  if (!build.bound_to.empty() && std::ranges::none_of(needs, [&](const Need& need) {
        return need.project == build.bound_to && need.if_extras.empty();
      })) {
    needs.push_back({.name = std::string(build.bound_to),
                     .project = std::string(build.bound_to),
                     .fact = build.fact});
  }
  for (Need& need : needs) {
    const Package* package = need.project == name_ || IsOfKind(need.name, NameKind::kOptional)
                                 ? nullptr
                                 : index_->Find(need.project);
    if (package == nullptr) continue;
    // A name that never gives more than a framework's CPU build is required for just that.
    const auto rows = package->names_.find(package->InstallName(need.name));
    if (rows != package->names_.end() && !rows->second.empty() &&
        std::ranges::all_of(rows->second, [](const ScopedRow& row) {
          return row.fact->package().variant() == "cpu";
        }))
      continue;
    if (HasBuildFor(*package, need, build.platform)) need.followed = package;
    need.is_missing = need.followed == nullptr &&
                      (package->is_framework_ || IsOfKind(need.name, NameKind::kGpu) ||
                       !package->gpu_archs_.empty());
  }
  std::ranges::stable_sort(needs, {}, &Need::project);
  return needs;
}

}  // namespace gpucompat
