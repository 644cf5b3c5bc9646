// All that is known of one project, and the builds that follow from it.
#pragma once

#include <array>
#include <deque>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "matrix/facts/build.h"

namespace gpucompat {

class BuildIndex;

class Package {
 public:
  // A number for each Build::Trait, equal among the builds of a package that ask the same in it.
  using Kind = __uint128_t;
  static constexpr unsigned kBitsPerTrait = 24;
  static constexpr Kind BitsOf(Build::Trait trait) {
    return ((Kind{1} << kBitsPerTrait) - 1) << (kBitsPerTrait * static_cast<unsigned>(trait));
  }
  // A line holds the builds of a series that are of one kind and one name, and so differ only in
  // their release. A search can pass over a whole line.
  struct Candidate {
    Kind kind;
    const Build* build;
    std::uint32_t next_in_line = 0;  // Its position; 0 after the last.
    // Of the build, so that passing over it does not touch its memory.
    std::uint16_t name;  // NumberOf its name.
    bool uses_system_libraries;
  };
  using Positions = std::vector<std::uint64_t>;  // A bit for each candidate.
  struct Candidates {
    std::vector<Candidate> newest_first;
    // The first of each line; of each whose builds are offered; and by name, of each that is
    // neither yanked nor for the CPU.
    Positions lines, offered;
    std::vector<Positions> usable;
  };
  struct Release {
    Version version;
    std::array<Lazy<std::vector<Build>>, 4> builds;  // By platform.
  };
  struct BuildRow {
    explicit BuildRow(FactRef row, bool curated);
    Version version;
    bool is_curated;
    FactRef fact;
    SourcedVersion cuda, cudnn;
    SourcedRange python;
    std::int64_t patch;  // -1 for the whole series.
  };
  // Those of one series, system, architecture and variant.
  struct BuildRows {
    // Rows on the whole series come first, and then those on each patch in turn.
    std::vector<BuildRow> rows;
    // What any of them states.
    bool has_python = false, has_cuda = false, has_cudnn = false, has_published_cuda = false;
  };
  struct WheelRow {
    explicit WheelRow(FactRef row) : fact(row) {}
    FactRef fact;
    Lazy<SourcedRange> python;
    Lazy<std::shared_ptr<const GpuCode>> code;
  };
  // The rows about the releases of one series.
  struct Rows {
    std::map<std::tuple<Os, Arch, absl::string_view>, BuildRows> builds;
    std::multimap<Version, WheelRow> wheels;
    std::multimap<Version, FactRef> pins;
  };
  struct Series {
    Version version;
    std::deque<Release> releases;  // Newest first.
    std::array<Lazy<Candidates>, 4> candidates;
    std::array<Lazy<std::vector<const Version*>>, 4> newest_alike;
    bool has_build_rows = false;
    FactGroups groups;
    Lazy<Rows> rows;
  };

  Package(const BuildIndex* index, std::string name, const FactGroups& groups);

  const BuildIndex& index() const { return *index_; }
  const std::string& name() const { return name_; }
  bool is_framework() const { return is_framework_; }
  const std::set<Version>& releases() const { return releases_; }        // Without pre-releases.
  const std::vector<const Series*>& series() const { return ordered_; }  // Those with a release.
  bool KnowsSeries(const Version& version) const;
  // The name under which builds are listed: `name` with only the extra that decides its libraries.
  std::string InstallName(const std::string& name) const;
  std::uint16_t NumberOf(const std::string& install_name) const;

  // The builds that a term may come down to, of which the best is meant. Usually one; two where
  // NVIDIA's wheels float; one for each CUDA release where the wheel holds several libraries.
  // `package.build` is laid over them. None if neither the matrix nor that tells enough.
  std::vector<Build> Make(const PackageTerm& package, Platform platform) const;
  // Every build of a release, under every name: the default variant, then the newest CUDA first.
  std::vector<Build> MakeAll(const Version& version, Platform platform) const;
  // The same for a listed release, kept for as long as the matrix; null for any other.
  const std::vector<Build>* Listed(const Version& version, Platform platform) const;
  // Those if it is listed, and otherwise MakeAll's, which `storage` then holds.
  const std::vector<Build>& BuildsOf(const Version& version, Platform platform,
                                     std::vector<Build>& storage) const;
  const Candidates& CandidatesOf(const Series& series, Platform platform) const;
  // For each release of the series, the newest one whose builds ask and require the same.
  const std::vector<const Version*>& NewestAlike(const Series& series, Platform platform) const;

  std::vector<Need> NeedsOf(const Build& build) const;
  // The packages that some release requires and imports, so that others may use their libraries.
  // None for a framework.
  const std::set<const Package*>& LendersRequired(Platform platform) const;

 private:
  // A row that covers a range of builds. Lists of them hold the most specific first.
  struct ScopedRow {
    FactRef fact;
    VersionRange versions;
    absl::string_view variant;
    std::optional<Os> os;
    std::optional<Arch> arch;
    bool Covers(const Version& version, Platform platform) const;
    bool CoversVariantOf(const Build& build) const {
      return variant.empty() || variant == build.variant;
    }
  };
  struct PackageRow : ScopedRow {
    std::optional<Version> lowest;  // Of `versions`.
    std::optional<LibrarySource> source;
    bool by_variant = false;  // Its options for pip hold kVariantMark.
  };
  static constexpr absl::string_view kVariantMark = "{variant}";
  struct NeedsRow : ScopedRow {
    std::vector<NeededLibrary> libraries;
    SourcedRange cuda, cudnn, tensorrt, bound_versions, jetpack_cuda;
  };
  struct TargetsRow : ScopedRow {
    Lazy<std::shared_ptr<const GpuCode>> code;
  };
  using Wheels = absl::InlinedVector<const WheelRow*, 8>;
  class BuildMaker;

  void AddRow(FactRef fact);
  void AddSeries(const v1::FactGroup& group);
  const Rows& RowsOf(const Version& version) const;  // Those of its series.
  // Of those, the ones that an installer would take for the name and variant.
  static Wheels Choose(const Wheels& wheels, absl::string_view name, absl::string_view local,
                       Platform platform);
  Wheels WheelsOf(const Version& version) const;
  FactRef NewestWheel(const Need& need, const Version* latest, Platform platform) const;
  Kind KindOf(const Build& build, Kind likely) const;
  const std::vector<Need>& StatedNeeds(const v1::Wheel& wheel, Platform platform) const;
  void AddWheelNeeds(FactRef wheel, const std::vector<std::string>& extras, const Build& build,
                     int depth, std::vector<Need>& needs) const;

  const BuildIndex* index_;
  std::string name_;
  bool is_framework_;
  std::set<Version> releases_;
  std::map<Version, Series> series_;
  std::vector<const Series*> ordered_;
  std::map<std::string, std::vector<PackageRow>> names_;
  std::vector<NeedsRow> needs_;
  std::deque<TargetsRow> targets_;
  std::set<absl::string_view> gpu_archs_;  // Those for which some wheel uses the GPU.
  std::vector<KnownIssue> issues_;
  std::array<Lazy<std::set<const Package*>>, 4> lenders_;
  mutable std::mutex mutex_;  // Guards the rest.
  mutable std::map<std::tuple<absl::string_view, absl::string_view, Os, Arch>, std::vector<Need>>
      stated_;
  mutable std::array<std::vector<const Build*>, Build::kTraits> first_of_kind_;
};

}  // namespace gpucompat
