#include "matrix/facts/build_index.h"

#include <algorithm>

#include "matrix/spec/names.h"

namespace gpucompat {

BuildIndex::BuildIndex(const FactList* facts, const CudaIndex* cuda) : facts_(facts), cuda_(cuda) {
  // The groups of one name stand together.
  absl::string_view last;
  Entry* entry = nullptr;
  for (const v1::FactGroup& group : facts->index().groups()) {
    if (group.name().empty() && group.kind() == v1::Fact::kKnownIssue) {
      for (const FactRef fact : facts->In({&group})) general_issues_.emplace_back(fact);
    }
    if (group.name().empty() || group.kind() == v1::Fact::kImage) continue;
    if (entry == nullptr || group.name() != last)
      entry = &projects_[ProjectOf(last = group.name())];
    entry->groups.push_back(&group);
  }
}

const Package* BuildIndex::Find(absl::string_view project) const {
  const auto found = projects_.find(project);
  if (found == projects_.end()) return nullptr;
  const auto make = [&] {
    auto package =
        std::make_unique<const Package>(this, std::string(project), found->second.groups);
    const bool has_builds =
        !package->releases().empty() || package->is_framework() ||
        std::ranges::count(found->second.groups, v1::Fact::kWheel, &v1::FactGroup::kind) > 0;
    return has_builds ? std::move(package) : nullptr;
  };
  return found->second.package.Get(make).get();
}

std::vector<std::string> BuildIndex::Projects() const {
  std::vector<std::string> names;
  names.reserve(projects_.size());
  const auto is_pin = [](const v1::FactGroup* group) { return group->kind() == v1::Fact::kPin; };
  for (const auto& [name, entry] : projects_) {
    if (!std::ranges::all_of(entry.groups, is_pin)) names.emplace_back(name);
  }
  return names;
}

std::optional<Build> BuildIndex::Find(const PackageTerm& package, Platform platform) const {
  const Package* known = Find(ProjectOf(package.name));
  std::vector<Build> builds;
  if (known != nullptr) builds = known->Make(package, platform);
  if (builds.empty()) return std::nullopt;
  return std::move(builds.back());
}

std::vector<Build> BuildIndex::GpuBuilds(absl::string_view project, const Version& version,
                                         Platform platform) const {
  const Package* package = Find(project);
  if (package == nullptr) return {};
  std::vector<Build> unlisted;
  std::vector<Build> builds;
  std::ranges::copy_if(package->BuildsOf(version, platform, unlisted), std::back_inserter(builds),
                       &Build::IsGpuBuildAsMade);
  std::ranges::stable_sort(builds, std::greater(), &Build::cuda);
  return builds;
}

const std::set<Version>& BuildIndex::Releases(absl::string_view project) const {
  static const std::set<Version> kNone;
  const Package* package = Find(project);
  return package == nullptr ? kNone : package->releases();
}

const std::vector<Version>& BuildIndex::pythons() const {
  return pythons_.Get([&] {
    std::set<Version> named;
    for (const std::string& cell : facts_->index().pythons()) {
      const VersionRange range = RangeCell(cell);
      for (const Version& bound : range.Mentioned()) {
        if (bound.size() > 1 && range.Contains(bound)) named.insert(bound.Series());
      }
    }
    // Ranges name only their ends, so the minors between are filled in.
    constexpr std::uint32_t kLongestGap = 20;
    std::vector<Version> all;
    for (const Version& python : named) {
      while (!all.empty() && all.back()[0] == python[0] && all.back()[1] + 1 < python[1] &&
             python[1] - all.back()[1] < kLongestGap) {
        all.push_back({python[0], all.back()[1] + 1});
      }
      all.push_back(python);
    }
    return all;
  });
}

}  // namespace gpucompat
