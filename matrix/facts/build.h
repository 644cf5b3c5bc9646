// A build: one thing that an installer can pick, with all that it needs and provides.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "matrix/facts/fact_list.h"
#include "matrix/spec/parts.h"
#include "util/lazy.h"

namespace gpucompat {

class Package;

// Where a build gets CUDA and cuDNN. See v1::Package.
enum class LibrarySource : std::uint8_t { kSystem, kEmbedded, kPinned, kFloating, kBound };

// The GPUs that a build holds code for: lists of targets, or else a range.
struct GpuCode {
  std::vector<GpuTarget> cubins;
  std::vector<GpuTarget> ptx;
  VersionRange capabilities;
  FactRef fact = nullptr;
};

// One of NVIDIA's libraries that must load.
struct NeededLibrary {
  absl::string_view name;  // "cudart", "cudnn"
  absl::string_view file;  // Its soname or DLL name; empty if not known.
  FactRef fact = nullptr;
  std::size_t position = SIZE_MAX;  // CudaIndex::PositionOf its name.
};

// What a build requires of another package on its platform.
struct Need {
  std::string name;  // With any extras.
  std::string project;
  Specifier specifier;
  std::vector<std::string> if_extras;  // It holds only with one of these; empty for always.
  std::string python_marker;           // It holds only for some Pythons; empty for all.
  FactRef fact = nullptr;
  // Set if that package is judged too, and the matrix has a release which meets the need.
  const Package* followed = nullptr;
  bool is_missing = false;  // It would be judged, and the matrix has no such release.
};

// v1::KnownIssue with its ranges parsed.
struct KnownIssue {
  explicit KnownIssue(FactRef issue);
  FactRef fact;
  VersionRange versions, cuda, cudnn, capabilities, system_cudnn, python, driver;
  std::shared_ptr<const LazyPattern> image;  // Null for any.
  Parts reads = 0;  // Those that its conditions are on, but for `system_cudnn`.
  const v1::KnownIssue& row() const { return fact->known_issue(); }
};

// A published figure that a curated one replaces.
struct Correction {
  absl::string_view what;  // "cuDNN"
  Sourced<Version> published;
  Sourced<Version> curated;
};

// Whatever is unset or empty is not known, or not needed.
struct Build {
  const Package* owner = nullptr;  // Null if the matrix has only the name and version.
  std::string package;             // As pip is asked for it: "name[and-cuda]".
  std::string framework;           // Its ProjectOf.
  Version version;
  std::string variant;
  Platform platform;
  bool variant_is_local = false;  // Whether "+variant" is how one asks for it.
  bool is_default = false;        // Whether the package's plain version installs it.
  bool is_offered = false;        // Whether it is the name under which this build is proposed.
  bool has_gpu_code = false;
  bool is_cpu_build = false;  // It lacks the GPU code that other builds of its package have.
  bool is_unread = false;     // It may use the GPU, and only its metadata is known.
  bool is_yanked = false;
  bool tested = false;      // The publisher lists this very release with `cuda` and `cudnn`.
  FactRef fact = nullptr;   // What says that the build exists, or is CPU-only.
  FactRef wheel = nullptr;  // Its own, or else that of its release's default build.
  std::string pip_options;  // What pip needs to find it; usually empty.

  SourcedVersion cuda;  // Built with.
  SourcedVersion cudnn;
  SourcedRange python;
  SourcedVersion manylinux;
  SourcedVersion glibc;
  SourcedVersion neighbours_glibc;  // Where no wheel states its own: that of the nearest release.
  std::shared_ptr<const GpuCode> gpu_code;  // Most builds have that of many others.

  LibrarySource source = LibrarySource::kSystem;
  std::vector<NeededLibrary> libraries;
  FactRef libraries_fact = nullptr;
  SourcedRange accepted_cuda, accepted_cudnn, tensorrt;
  std::vector<std::string> tools;  // "libdevice", "ptxas"
  FactRef tools_fact = nullptr;
  // What it loads, unless it takes the system's libraries or those of `bound_to`.
  std::optional<Version> own_cuda, own_cudnn;
  bool held_back = false;   // Floating libraries, at older versions than pip would choose.
  bool may_borrow = false;  // It can use libraries that another package has loaded.

  // See v1::Wheel and v1::BuildNeeds.
  absl::string_view bound_to;
  Sourced<absl::string_view> abi;
  SourcedRange bound_versions;
  std::optional<VersionRange> for_cuda;
  std::optional<Sourced<bool>> same_minor;
  FactRef works_with = nullptr;
  SourcedRange jetpack_cuda;  // Set if it is made for Jetson.

  std::vector<const KnownIssue*> issues;  // Those whose package, release and OS match.
  std::vector<Correction> corrections;

  const ObservedLibraries* observed = nullptr;
  bool part_of_image = false;
  bool targets_assumed = false;  // A vendor's build, judged by the publisher's list of GPUs.

  // In the order of their projects. Worked out on first use, and shared by copies.
  const std::vector<Need>& needs() const;
  std::shared_ptr<Lazy<std::vector<Need>>> lazy_needs;

  // Whether pip gets its source, which downloads a wheel for the installed torch or else compiles.
  bool IsSource() const { return wheel != nullptr && wheel->wheel().file().ends_with(".tar.gz"); }
  bool UsesSystemLibraries() const {
    return has_gpu_code && source == LibrarySource::kSystem && observed == nullptr;
  }
  // Whether it has GPU code for other than Jetson, with the libraries that it was made with.
  bool IsGpuBuildAsMade() const {
    return has_gpu_code && !jetpack_cuda && (source != LibrarySource::kFloating || held_back);
  }
  bool UsesWheels() const {
    return has_gpu_code && (source == LibrarySource::kPinned || source == LibrarySource::kFloating);
  }
  // Whether it is sure to import a package that it requires, even with GPU code of its own.
  bool Imports(const Package& required) const;
  bool NeedsCudnn() const;
  // Needs the cuDNN's major and at least the minor that the build was made with, unless
  // `accepted_cudnn` says otherwise. False if neither is known.
  bool AcceptsCudnn(const Version& candidate) const;
  // Whether the two ask the same in that respect.
  enum class Trait : std::uint8_t { kCuda, kLibraries, kGpuCode, kPythons, kGlibc };
  static constexpr std::size_t kTraits = 5;
  bool AsksSameAs(const Build& other, Trait trait) const;

  std::string Label() const;          // "Name 2.1.0+cu118"
  std::string DescribeCudnn() const;  // "8.1 or a later 8.x"
};

std::optional<LibrarySource> SourceCell(const std::string& cell);
// The term that asks for exactly this build.
PackageTerm TermFor(const Build& build);
// The targets that a row of the kind Wheel or BuildTargets states.
std::shared_ptr<const GpuCode> CodeOf(FactRef fact);
// Whether a version was seen that is not of the stated series.
bool IsOtherSeries(const std::optional<Version>& seen, const SourcedVersion& stated);
// Drops the facts about the publisher's build that do not hold for the one that was seen.
void ApplyObservation(const ObservedBuild& seen, Build& build);
// Orders the builds of one release, the default variant and then the newest CUDA first, and marks
// those that are offered.
std::vector<Build> RankBuilds(std::vector<Build> made);
// "8.6", "9.0a". Nothing for other text.
std::optional<GpuTarget> ParseGpuTarget(absl::string_view text);

}  // namespace gpucompat
