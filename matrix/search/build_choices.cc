// The builds that the search tries for each package, the likeliest first.
#include <algorithm>
#include <array>
#include <bit>
#include <ranges>

#include "matrix/search/searcher.h"
#include "matrix/spec/names.h"

namespace gpucompat {
namespace {

using namespace part;  // NOLINT(google-build-using-namespace): nearly every line names some.

constexpr std::ptrdiff_t kMostSeriesBack = 2;

// The kinds of a package's builds that are known to fail beside the values chosen so far.
class FailedKinds {
 public:
  void Add(Package::Kind kind, Parts conflict) {
    using Trait = Build::Trait;
    const auto with = [&](Parts parts, Build::Trait trait) {
      return (conflict & parts) != 0 ? Package::BitsOf(trait) : 0;
    };
    const Package::Kind read = Package::BitsOf(Trait::kCuda) | with(kGpu, Trait::kGpuCode) |
                               with(kBuildLibraries | kCudnn, Trait::kLibraries) |
                               with(kBuildPythons | kPython, Trait::kPythons) |
                               with(kGlibc, Trait::kGlibc);
    failures_.push_back({kind, read, std::exchange(last_[Bucket(kind)], failures_.size() + 1)});
  }
  bool Contains(Package::Kind kind) const {
    for (std::size_t i = last_[Bucket(kind)]; i != 0; i = failures_[i - 1].earlier) {
      if (((kind ^ failures_[i - 1].kind) & failures_[i - 1].read) == 0) return true;
    }
    return false;
  }

 private:
  // Every failure reads a build's CUDA, so they are chained by that. A link is a position plus 1.
  struct Failure {
    Package::Kind kind, read;
    std::size_t earlier;
  };
  static constexpr std::size_t kBuckets = 32;
  static std::size_t Bucket(Package::Kind kind) {
    return static_cast<std::size_t>(kind % kBuckets);
  }
  absl::InlinedVector<Failure, 64> failures_;
  std::array<std::size_t, kBuckets> last_{};
};

auto CoveredBy(const Version& release, const std::vector<Package::Candidate>& newest_first) {
  const auto covers = [&](const Package::Candidate& one) {
    return release.Covers(one.build->version);
  };
  const auto first = std::ranges::partition_point(newest_first, [&](const Package::Candidate& one) {
    return one.build->version > release && !covers(one);
  });
  return std::ranges::subrange(first, std::find_if_not(first, newest_first.end(), covers));
}

// The series that only kFarBack reaches, oldest first.
absl::Span<const Package::Series* const> FarBackFrom(const Version& origin,
                                                     const Package& package) {
  const auto& all = package.series();
  const auto before =
      std::ranges::lower_bound(all, origin.Series(), {}, &Package::Series::version) - all.begin();
  return {all.data(), static_cast<std::size_t>(before - std::min(before, kMostSeriesBack))};
}

}  // namespace

bool MayBeChosen(const Slot& slot, const Build& build) {
  if (!slot.term->local.empty() && slot.term->local != build.variant) return false;
  if (slot.name == slot.package->name()) return build.is_offered;
  return !build.is_cpu_build && !build.is_yanked &&
         build.package == slot.package->InstallName(slot.term->name);
}

bool Searcher::IsPlain(const Build& build, const std::string& name, const Stack& stack) {
  if (name.back() == ']' || !IsOfKind(name, NameKind::kAnyBuild) || stack.os == Os::kWindows)
    return build.is_default && build.package == name;
  return build.is_offered && IsMeantByPlainName(build, stack);
}

void Searcher::AddRequired(Parts package) {
  const auto position = part::SlotOf(package);
  const Build& build = *a_.slots[position].build;
  for (const Need& need : build.needs()) {
    const Slot& slot = a_.slots[position];
    if (need.followed == nullptr || !slot.Takes(need) || a_.FindSlot(need.project) != nullptr ||
        a_.slots.size() == kMaxPackages)
      continue;
    const bool is_secondary =
        (build.has_gpu_code || slot.is_secondary) && !build.Imports(*need.followed);
    a_.slots.push_back({.name = need.name,
                        .package = need.followed,
                        .is_open = true,
                        .is_secondary = is_secondary,
                        .required_by = package});
  }
}

std::optional<Parts> Searcher::ChooseBuild(std::size_t position) {
  const Parts own = OfSlot(position);
  const Slot slot = a_.slots[position];
  // What only another package brings might not be there with another release of that.
  Attempts attempts(
      own, slot.required_by | ReleasesOf(slot.required_by) | (slot.from_image ? kImageSeries : 0));
  for (const Build* build : slot.builds) {
    if (Frees(own)) break;
    a_.slots[position].build = build;
    if (attempts.Add(Try(own))) break;
  }
  if (!attempts.over() && (slot.is_open || Frees(own))) TryReleases(position, attempts);
  a_.slots[position].build = nullptr;
  return attempts.outcome();
}

void Searcher::TryReleases(std::size_t position, Attempts& attempts) {
  const Parts own = OfSlot(position);
  const Slot slot = a_.slots[position];
  const Package& package = *slot.package;
  const std::string name = package.InstallName(std::string(slot.name));
  const bool is_fix = Frees(own) && goal_.replaces;
  const PackageTerm* term = is_fix ? nullptr : slot.term;

  absl::InlinedVector<std::pair<const Specifier*, Parts>, 4> bounds;
  if (term != nullptr && term->range) bounds.emplace_back(&*term->range, 0);
  for (const Slot& other : a_.slots) {
    if (other.build == nullptr || other.HoldsInstalled()) continue;
    for (const Need& need :
         std::ranges::equal_range(other.build->needs(), package.name(), {}, &Need::project)) {
      if (need.python_marker.empty() && other.Takes(need))
        bounds.emplace_back(&need.specifier, a_.PartOf(other) | ReleasesOf(a_.PartOf(other)));
    }
  }
  const auto is_admitted = [&](const Version& release) {
    const auto* bound = std::ranges::find_if(
        bounds, [&](const auto& one) { return !one.first->Contains(release); });
    if (bound != bounds.end()) attempts.Read(bound->second);
    return bound == bounds.end();
  };
  // The index that a named variant comes from serves the same variant of the others.
  const Slot* found = std::ranges::find_if(a_.slots, [](const Slot& other) {
    return other.term != nullptr && other.build != nullptr && !other.build->is_default &&
           !other.build->pip_options.empty();
  });
  const Build* indexed = found == a_.slots.end() ? nullptr : found->build;
  const Parts of_indexed =
      indexed == nullptr ? 0 : a_.PartOf(*found) | ReleasesOf(a_.PartOf(*found));
  const auto is_from_index = [&](const Build& build) {
    return build.variant == indexed->variant && build.package == name;
  };
  const auto is_served = [&](const Build& build) {
    return indexed != nullptr && (term == nullptr || term->local.empty()) &&
           std::ranges::any_of(*package.Listed(build.version, a_.platform), is_from_index);
  };
  const std::uint16_t number = package.NumberOf(name);
  // This holds for a whole line of builds, or for none of it.
  const auto is_of_name = [&](const Package::Candidate& one, bool as_named) {
    if (Frees(own) && goal_.system_libraries == !one.uses_system_libraries) return false;
    if (is_fix) return as_named == (one.name == number);
    const Build& build = *one.build;
    const bool may_be_named = one.name == number && !build.is_cpu_build && !build.is_yanked;
    if (Frees(own)) return MayBeChosen(slot, build);
    if (build.is_yanked && std::ranges::none_of(bounds, [](const auto& one) {
          return one.first->Exact().has_value();
        }))
      return false;
    return (may_be_named && Frees(kDependencies)) || IsPlain(build, name, *a_.stack) ||
           (indexed != nullptr && is_from_index(build));
  };
  const auto is_wanted = [&](const Build& build) {
    if (Frees(own) && goal_.admits && !goal_.admits(slot, build)) return false;
    if (!Frees(own) && Frees(kDependencies) && !build.is_cpu_build && !build.is_yanked) return true;
    if (!is_served(build)) return Frees(own) || IsPlain(build, name, *a_.stack);
    if (!is_from_index(build)) attempts.Read(of_indexed);
    return is_from_index(build);
  };
  FailedKinds failed;
  const auto try_series = [&](const Package::Series& series, const Version* only, bool as_named) {
    if (!bounds.empty() &&
        std::ranges::none_of(series.releases, is_admitted, &Package::Release::version))
      return;
    const auto& [candidates, lines, offered, usable] = package.CandidatesOf(series, a_.platform);
    // Returns whether the rest of its line is worth trying.
    const auto attempt = [&](const Package::Candidate& one) {
      if (!is_of_name(one, as_named) || failed.Contains(one.kind)) return false;
      if (!is_wanted(*one.build) || !is_admitted(one.build->version)) return true;
      a_.slots[position].build = one.build;
      const std::optional<Parts> outcome = Try(own);
      if (attempts.Add(outcome) || (*outcome & ReleasesOf(own)) != 0) return true;
      failed.Add(one.kind, *outcome);
      return false;
    };
    if (only != nullptr) {
      for (const Package::Candidate& one : CoveredBy(*only, candidates)) {
        const Build& build = *one.build;
        if (as_named ? !build.is_cpu_build && !build.is_yanked : build.is_offered) attempt(one);
        if (attempts.over()) return;
      }
      return;
    }
    const Package::Positions& first = !is_fix ? lines : as_named ? usable[number] : offered;
    absl::InlinedVector<std::uint64_t, 32> due(first.begin(), first.end());
    for (std::size_t word = 0; word < due.size(); ++word) {
      for (; due[word] != 0; due[word] &= due[word] - 1) {
        const Package::Candidate& one =
            candidates[(word * 64) + static_cast<std::size_t>(std::countr_zero(due[word]))];
        const std::size_t next = attempt(one) ? one.next_in_line : 0;
        if (attempts.over()) return;
        if (next == 0) continue;
        due.resize(std::max(due.size(), (next / 64) + 1));
        due[next / 64] |= std::uint64_t{1} << (next % 64);
      }
    }
  };
  const bool skips_near = is_fix && goal_.only_far_back;
  const bool left_some = Walk(
      skips_near ? FarBackFrom(slot.origin, package) : package.series(),
      is_fix && !skips_near ? &slot.origin : nullptr, &Package::Series::version,
      [&](const Package::Series* series) {
        // The name that was asked for comes before the others, and the same release before others.
        // A name that brings its libraries is worth more than the release.
        const bool is_origin = is_fix && series->version == slot.origin.Series();
        const bool has_extra = name.back() == ']';
        for (const auto& [same, as_named] : {std::pair(true, true),
                                             {!has_extra, has_extra},
                                             {has_extra, !has_extra},
                                             {false, false}}) {
          if (!attempts.over() && (same ? is_origin : !goal_.keeps_release) && (as_named || is_fix))
            try_series(*series, same ? &slot.origin : nullptr, as_named);
        }
        return goal_.keeps_release || attempts.over();
      },
      Frees(kFarBack) ? PTRDIFF_MAX : kMostSeriesBack);
  if (left_some) attempts.Read(kFarBack);
}

}  // namespace gpucompat
