// The index of one project's rows. package_builds.cc merges them into builds.
#include "matrix/facts/package.h"

#include <algorithm>
#include <ranges>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "matrix/facts/build_index.h"
#include "matrix/spec/terms.h"

namespace gpucompat {
namespace {

std::size_t PositionOf(Platform platform) {
  return (platform.program_os() == Os::kWindows ? 2 : 0) +
         (platform.arch == Arch::kAarch64 ? 1 : 0);
}

int Specificity(FactRef fact) {
  const auto of = [](const auto& row, bool has_variant) {
    return int{has_variant} + int{!row.os().empty()} + int{!row.arch().empty()};
  };
  if (fact->has_build_needs())
    return of(fact->build_needs(), !fact->build_needs().variant().empty());
  if (fact->has_build_targets())
    return of(fact->build_targets(), !fact->build_targets().variant().empty());
  return of(fact->package(), false);
}

// Abseil hashes no number as wide as a kind, so that is in two halves.
using Line = std::tuple<std::uint64_t, std::uint64_t, absl::string_view, bool, bool, bool>;
Line LineOf(const Package::Candidate& one) {
  const Build& build = *one.build;
  return {one.kind,         one.kind >> 64U,  build.variant,
          build.is_default, build.is_offered, build.is_yanked};
}

}  // namespace

Package::Package(const BuildIndex* index, std::string name, const FactGroups& groups)
    : index_(index), name_(std::move(name)), is_framework_(!FrameworkOf(name_).empty()) {
  FactGroups general;
  for (const v1::FactGroup* group : groups)
    group->series().empty() ? general.push_back(group) : AddSeries(*group);
  std::vector<FactRef> rows = index->facts().In(general);
  std::ranges::stable_sort(rows, std::greater(), Specificity);
  for (const FactRef fact : rows) AddRow(fact);
  for (const Version& release : std::views::reverse(releases_))
    series_[release.Series()].releases.emplace_back().version = release;
  for (auto& [version, series] : series_) {
    series.version = version;
    if (!series.releases.empty()) ordered_.push_back(&series);
  }
}

void Package::AddRow(FactRef fact) {
  const auto scope = [&](const auto& row, absl::string_view variant) {
    ScopedRow scoped{fact, RangeCell(row.versions()), variant};
    if (!row.os().empty()) scoped.os = OsCell(row.os());
    if (!row.arch().empty()) scoped.arch = ArchCell(row.arch());
    return scoped;
  };
  if (fact->has_package()) {
    const v1::Package& cells = fact->package();
    const ScopedRow row = scope(cells, "");
    names_[cells.name()].push_back({row, row.versions.Lowest(), SourceCell(cells.libraries()),
                                    absl::StrContains(cells.index(), kVariantMark)});
  } else if (fact->has_build_needs()) {
    const v1::BuildNeeds& cells = fact->build_needs();
    const auto range = [&](const std::string& cell) { return OptionalRangeCell(cell, fact); };
    needs_.push_back({scope(cells, cells.variant()),
                      {},
                      range(cells.cuda()),
                      range(cells.cudnn()),
                      range(cells.tensorrt()),
                      range(cells.bound_versions()),
                      range(cells.jetpack_cuda())});
    for (const std::string& name : cells.libraries())
      needs_.back().libraries.push_back(
          {.name = name, .position = index_->cuda().PositionOf(name)});
  } else if (fact->has_build_targets()) {
    static_cast<ScopedRow&>(targets_.emplace_back()) =
        scope(fact->build_targets(), fact->build_targets().variant());
  } else if (fact->has_known_issue()) {
    issues_.emplace_back(fact);
  }
}

Package::BuildRow::BuildRow(FactRef row, bool curated)
    : version(VersionCell(row->build().version())),
      is_curated(curated),
      fact(row),
      cuda(OptionalVersionCell(row->build().cuda(), row)),
      cudnn(OptionalVersionCell(row->build().cudnn(), row)),
      python(OptionalRangeCell(row->build().python(), row)),
      patch(version.size() > 2 ? std::int64_t{version[2]} : -1) {}

void Package::AddSeries(const v1::FactGroup& group) {
  Series& series = series_[VersionCell(group.series())];
  if (group.kind() != v1::Fact::kRelease) series.groups.push_back(&group);
  series.has_build_rows |= group.kind() == v1::Fact::kBuild;
  gpu_archs_.insert(group.gpu_archs().begin(), group.gpu_archs().end());
  if (group.kind() == v1::Fact::kPin) return;
  if (group.kind() == v1::Fact::kWheel) {
    if (IsOfKind(group.name(), NameKind::kPart)) return;
    names_[group.name()];
    for (const std::string& extra : group.library_extras()) {
      if (!is_framework_) names_[absl::StrCat(group.name(), "[", extra, "]")];
    }
  }
  for (const absl::string_view cell : absl::StrSplit(group.versions(), ' ')) {
    const Version release = Version::Parse(cell).value_or(Version());
    if (!release.is_prerelease() && (group.kind() != v1::Fact::kBuild || release.size() > 2))
      releases_.insert(release);
  }
}

bool Package::KnowsSeries(const Version& version) const {
  const auto series = series_.find(version.Series());
  return series != series_.end() &&
         (series->second.has_build_rows || !series->second.releases.empty());
}

const Package::Rows& Package::RowsOf(const Version& version) const {
  static const Rows kNone;
  const auto series = series_.find(version.Series());
  if (series == series_.end()) return kNone;
  return series->second.rows.Get([&] {
    Rows rows;
    for (const FactRef fact : index_->facts().In(series->second.groups)) {
      if (fact->has_wheel()) {
        rows.wheels.emplace(std::piecewise_construct,
                            std::tuple(VersionCell(fact->wheel().version())), std::tuple(fact));
      }
      if (fact->has_pin()) rows.pins.emplace(VersionCell(fact->pin().version()), fact);
      if (!fact->has_build()) continue;
      const v1::Build& row = fact->build();
      BuildRows& own = rows.builds[{OsCell(row.os()), ArchCell(row.arch()), row.variant()}];
      const BuildRow& added = own.rows.emplace_back(fact, index_->facts().IsCurated(fact));
      own.has_python |= added.python.has_value();
      own.has_cuda |= added.cuda.has_value();
      own.has_cudnn |= added.cudnn.has_value();
      own.has_published_cuda |= added.cuda && !added.is_curated;
    }
    for (auto& [scope, own] : rows.builds) std::ranges::stable_sort(own.rows, {}, &BuildRow::patch);
    return rows;
  });
}

bool Package::ScopedRow::Covers(const Version& version, Platform platform) const {
  return (!os || os == platform.os) && (!arch || arch == platform.arch) &&
         versions.Contains(version);
}

Package::Wheels Package::WheelsOf(const Version& version) const {
  Wheels wheels;
  for (auto [each, end] = RowsOf(version).wheels.equal_range(version); each != end; ++each)
    wheels.push_back(&each->second);
  return wheels;
}

Package::Wheels Package::Choose(const Wheels& wheels, absl::string_view name,
                                absl::string_view local, Platform platform) {
  Wheels found;
  for (const WheelRow* wheel : wheels) {
    const v1::Wheel& row = wheel->fact->wheel();
    if (row.package() != name || !absl::EqualsIgnoreCase(row.local(), local) ||
        (!row.os().empty() && row.os() != OsName(platform.program_os())) ||
        (!row.arch().empty() && row.arch() != ArchName(platform.arch))) {
      continue;
    }
    // An installer prefers a wheel that is made for the platform. Of two sources that state one
    // wheel, the one that read its binary tells more.
    const auto rank = [](const WheelRow* one) {
      return std::pair(!one->fact->wheel().arch().empty(), one->fact->wheel().code() != "unread");
    };
    if (!found.empty() && rank(wheel) > rank(found[0])) found.clear();
    if (found.empty() || (rank(wheel) == rank(found[0]) && !row.for_cuda().empty()))
      found.push_back(wheel);
  }
  return found;
}

std::string Package::InstallName(const std::string& name) const {
  if (names_.contains(name)) return name;
  const std::string plain(WithoutExtras(name));
  for (const std::string& extra : ExtrasOf(name)) {
    if (std::string one = absl::StrCat(plain, "[", extra, "]"); names_.contains(one)) return one;
  }
  // Where a framework's extras choose its libraries, another extra may do so too.
  const auto next = names_.lower_bound(plain + "[");
  const bool has_extras = next != names_.end() && WithoutExtras(next->first) == plain;
  return is_framework_ && has_extras ? name : plain;
}

std::uint16_t Package::NumberOf(const std::string& install_name) const {
  return static_cast<std::uint16_t>(std::distance(names_.begin(), names_.find(install_name)));
}

const std::vector<Build>* Package::Listed(const Version& version, Platform platform) const {
  const auto series = series_.find(version.Series());
  if (series == series_.end()) return nullptr;
  const auto release =
      std::ranges::lower_bound(series->second.releases, version, std::greater(), &Release::version);
  if (release == series->second.releases.end() || release->version != version) return nullptr;
  return &release->builds[PositionOf(platform)].Get(
      [&] { return MakeAll(release->version, platform); });
}

const std::vector<Build>& Package::BuildsOf(const Version& version, Platform platform,
                                            std::vector<Build>& storage) const {
  const std::vector<Build>* listed = Listed(version, platform);
  return listed != nullptr ? *listed : storage = MakeAll(version, platform);
}

const std::set<const Package*>& Package::LendersRequired(Platform platform) const {
  return lenders_[PositionOf(platform)].Get([&] {
    std::set<const Package*> lenders;
    for (auto release = releases_.begin(); !is_framework_ && release != releases_.end();
         ++release) {
      for (const Build& build : *Listed(*release, platform)) {
        for (const Need& need : build.needs()) {
          if (need.followed != nullptr && (!build.has_gpu_code || build.Imports(*need.followed)))
            lenders.insert(need.followed);
        }
      }
    }
    return lenders;
  });
}

// `likely` is the kind to compare it with first; 0 for none.
Package::Kind Package::KindOf(const Build& build, Kind likely) const {
  const std::lock_guard lock(mutex_);
  Kind kind = 0;
  for (std::size_t i = 0; i < Build::kTraits; ++i) {
    const auto trait = static_cast<Build::Trait>(i);
    std::vector<const Build*>& firsts = first_of_kind_[i];
    const auto is_alike = [&](const Build* first) { return build.AsksSameAs(*first, trait); };
    auto number = static_cast<std::size_t>((likely & BitsOf(trait)) >> (kBitsPerTrait * i));
    if (number == 0 || !is_alike(firsts[number - 1]))
      number = static_cast<std::size_t>(firsts.rend() -
                                        std::find_if(firsts.rbegin(), firsts.rend(), is_alike));
    if (number == 0) {
      firsts.push_back(&build);
      number = firsts.size();
    }
    kind |= Kind{number} << (kBitsPerTrait * i);
  }
  return kind;
}

const std::vector<const Version*>& Package::NewestAlike(const Series& series,
                                                        Platform platform) const {
  return series.newest_alike[PositionOf(platform)].Get([&] {
    const auto required = [](const Need& need) {
      return std::tie(need.name, need.specifier, need.if_extras, need.python_marker);
    };
    const auto are_alike = [&](const Candidate& a, const Candidate& b) {
      return LineOf(a) == LineOf(b) &&
             std::ranges::equal(a.build->needs(), b.build->needs(), {}, required, required);
    };
    absl::Span<const Candidate> rest = CandidatesOf(series, platform).newest_first;
    std::vector<std::pair<absl::Span<const Candidate>, const Version*>> distinct;
    std::vector<const Version*> newest;
    for (const Release& release : series.releases) {
      const auto own = rest.first(Listed(release.version, platform)->size());
      rest.remove_prefix(own.size());
      const auto found = std::ranges::find_if(distinct, [&](const auto& other) {
        return std::ranges::equal(own, other.first, are_alike);
      });
      newest.push_back(
          (found == distinct.end() ? distinct.emplace_back(own, &release.version) : *found).second);
    }
    return newest;
  });
}

const Package::Candidates& Package::CandidatesOf(const Series& series, Platform platform) const {
  return series.candidates[PositionOf(platform)].Get([&] {
    Candidates candidates;
    auto& [all, lines, offered, usable] = candidates;
    usable.resize(names_.size() + 1);
    absl::flat_hash_map<Line, std::uint32_t> last_in_line;
    std::vector<Kind> kinds;  // Those of the last release, which the next mostly has too.
    for (const Release& release : series.releases) {
      const std::vector<Build>& builds = *Listed(release.version, platform);
      kinds.resize(std::max(kinds.size(), builds.size()));
      for (std::size_t i = 0; i < builds.size(); ++i) {
        const Build& build = builds[i];
        const Kind kind = kinds[i] = KindOf(build, kinds[i]);
        const auto position = static_cast<std::uint32_t>(all.size());
        const std::uint16_t name = NumberOf(build.package);
        all.push_back({kind, &build, 0, name, build.UsesSystemLibraries()});
        const auto [last, is_first] = last_in_line.try_emplace(LineOf(all.back()), position);
        if (!is_first) {
          all[std::exchange(last->second, position)].next_in_line = position;
          continue;
        }
        const auto add_to = [&](Positions& positions) {
          positions.resize((position / 64) + 1);
          positions.back() |= std::uint64_t{1} << (position % 64);
        };
        add_to(lines);
        if (build.is_offered) add_to(offered);
        if (!build.is_cpu_build && !build.is_yanked) add_to(usable[name]);
      }
    }
    return candidates;
  });
}

}  // namespace gpucompat
