// Merges a project's rows into builds. What was observed outranks a curated row, that a wheel, and
// a wheel a publisher's table.
#include <algorithm>
#include <ranges>

#include "absl/container/inlined_vector.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "matrix/facts/build_index.h"
#include "matrix/spec/terms.h"

namespace gpucompat {
namespace {

constexpr absl::string_view kCpuVariant = "cpu";

// One figure of a build: that of the best row which states it, and the best published one.
struct Figure {
  void Add(const SourcedVersion& stated, bool is_curated) {
    FillIn(best, stated);
    if (!is_curated) FillIn(published, stated);
  }
  bool IsCorrected() const {
    return published && !published->value.Covers(best->value) &&
           published->value.Series() != best->value.Series();
  }
  SourcedVersion best, published;
};

void TakeNewestLibraries(const CudaIndex& cuda, Build& build) {
  for (const Version& series : std::views::reverse(cuda.toolkit_versions())) {
    if (series[0] != build.cuda->value[0] || !cuda.FindToolkit(series)->max_capability) continue;
    build.own_cuda = series;
    break;
  }
  for (const auto& [series, cudnn] : std::views::reverse(cuda.cudnn_series())) {
    if (!build.AcceptsCudnn(cudnn.releases.back()) || !cudnn.IsBuiltFor(build.cuda->value))
      continue;
    build.own_cudnn = cudnn.releases.back();
    break;
  }
}

}  // namespace

// The rows that cover one release on one platform, from which each of its builds is made.
class Package::BuildMaker {
 public:
  BuildMaker(const Package& package, const Version& version, Platform platform);

  void Add(const std::string& name, const std::string& local, const ObservedBuild& seen,
           std::vector<Build>& builds) const;
  // The variants that have a wheel; with `of_tables`, those that a publisher lists too.
  std::set<std::string> Locals(bool of_tables) const;

 private:
  bool IsAbsent(absl::string_view name) const;
  bool ApplyPackageRows(const std::vector<PackageRow>& rows, absl::string_view local,
                        Build& build) const;
  bool ApplyBuildRows(Build& build) const;
  bool SettleCode(bool covered, bool is_own, const ObservedBuild& seen, Build& build) const;
  void ApplyWheel(const WheelRow& wheel, Build& build) const;
  void ApplyScopedRows(Build& build) const;
  SourcedVersion GlibcNear() const;
  void NameLibraries(Build& build) const;

  const Package& package_;
  const bool is_framework_ = package_.is_framework_;
  const bool has_parts_ = IsOfKind(package_.name_, NameKind::kAnyBuild);
  const Version& version_;
  const Platform platform_;
  const Rows& rows_ = package_.RowsOf(version_);
  const Wheels wheels_ = package_.WheelsOf(version_);
  Wheels parts_;  // Those that may hold a framework's compiled code.
  absl::InlinedVector<const NeedsRow*, 8> needs_;
  absl::InlinedVector<const TargetsRow*, 8> targets_;
  absl::InlinedVector<const KnownIssue*, 8> issues_;
  mutable std::optional<SourcedVersion> glibc_near_;
};

Package::BuildMaker::BuildMaker(const Package& package, const Version& version, Platform platform)
    : package_(package), version_(version), platform_{platform.program_os(), platform.arch} {
  for (const WheelRow* wheel : wheels_) {
    const v1::Wheel& row = wheel->fact->wheel();
    if (has_parts_ && row.arch() == ArchName(platform_.arch) && row.os() == OsName(platform_.os) &&
        IsOfKind(row.package(), NameKind::kAnyBuild))
      parts_.push_back(wheel);
  }
  for (const NeedsRow& row : package.needs_) {
    if (row.Covers(version, platform_)) needs_.push_back(&row);
  }
  for (const TargetsRow& row : package.targets_) {
    if (row.Covers(version, platform_)) targets_.push_back(&row);
  }
  for (const KnownIssue& issue : package.issues_) {
    const std::string& os = issue.row().os();
    if (issue.versions.Contains(version) && (os.empty() || os == OsName(platform_.os)))
      issues_.push_back(&issue);
  }
}

// Settles the variant, and how pip is asked for it. Returns whether a row covers the release.
bool Package::BuildMaker::ApplyPackageRows(const std::vector<PackageRow>& rows,
                                           absl::string_view local, Build& build) const {
  std::optional<LibrarySource> source;
  const PackageRow* installs = nullptr;  // The one that has options for pip.
  // A release newer than the rows, or a GPU variant where the default has none, installs as the
  // nearest earlier release does.
  const PackageRow* latest = nullptr;
  for (const PackageRow& scope : rows) {
    if (!scope.Covers(version_, platform_)) continue;
    const v1::Package& row = scope.fact->package();
    if (build.fact == nullptr) {
      build.fact = scope.fact;
      build.variant = row.variant();
    }
    FillIn(source, scope.source);
    if (installs == nullptr && !row.index().empty()) installs = &scope;
  }
  for (const PackageRow& scope : rows) {
    if (source && installs != nullptr) break;
    if (!scope.source || scope.lowest > build.version) continue;
    if (latest == nullptr || scope.lowest > latest->lowest) latest = &scope;
  }
  if (latest != nullptr) {
    FillIn(source, latest->source);
    if (installs == nullptr && latest->by_variant) installs = latest;
  }
  build.source = source.value_or(LibrarySource::kSystem);
  const bool covered = build.fact != nullptr;
  const bool by_variant = installs != nullptr && installs->by_variant;
  if (by_variant && build.wheel != nullptr && (!covered || !is_framework_)) {
    const v1::Wheel& wheel = build.wheel->wheel();
    const Version cuda = VersionCell(wheel.cuda());
    if (cuda.size() > 1) build.variant = absl::StrCat("cu", cuda[0], cuda[1]);
    if (wheel.code() == "cpu") build.variant = std::string(kCpuVariant);
  }
  build.is_default = local.empty() || local == build.variant;
  build.variant_is_local = !build.is_default || (by_variant && is_framework_);
  if (!build.is_default) {
    build.variant = std::string(local);
    build.fact = nullptr;
  }
  if (installs == nullptr || (by_variant && build.is_default)) return covered;
  build.pip_options = installs->fact->package().index();
  if (by_variant) absl::StrReplaceAll({{kVariantMark, build.variant}}, &build.pip_options);
  return covered;
}

bool Package::BuildMaker::ApplyBuildRows(Build& build) const {
  const auto& scopes = rows_.builds;
  const auto scope = scopes.find({build.platform.os, build.platform.arch, build.variant});
  if (scope == scopes.end()) return false;
  const BuildRows& all = scope->second;
  const std::vector<BuildRow>& rows = all.rows;
  const BuildRow* best = nullptr;
  Figure cuda;
  Figure cudnn;
  const auto apply = [&](const BuildRow& row) {
    if (best == nullptr) best = &row;
    cuda.Add(row.cuda, row.is_curated);
    cudnn.Add(row.cudnn, row.is_curated);
    FillIn(build.python, row.python);
  };
  const auto of_patch = [&](std::int64_t patch) {
    return std::ranges::equal_range(rows, patch, {}, &BuildRow::patch);
  };
  const auto own = of_patch(build.version[2]);
  absl::InlinedVector<const BuildRow*, 16> covering;
  for (const auto some : {own, of_patch(-1)}) {
    for (const BuildRow& row : some) {
      if (row.version.Covers(build.version)) covering.push_back(&row);
    }
  }
  std::ranges::sort(covering, {}, [](const BuildRow* row) {
    return std::tuple(!row->is_curated, -row->version.size(), row);
  });
  for (const BuildRow* row : covering) {
    apply(*row);
    build.tested |= row->fact->build().tested();
  }
  // A framework takes what those leave out from its earlier patches, the nearest first, and then
  // from later ones.
  const auto lacks = [&] {
    return is_framework_ &&
           (best == nullptr || (all.has_python && !build.python) || (all.has_cuda && !cuda.best) ||
            (all.has_cudnn && !cudnn.best) || (all.has_published_cuda && !cuda.published));
  };
  for (auto end = own.end(); lacks() && end != rows.begin() && end[-1].patch >= 0;) {
    const auto earlier = of_patch(end[-1].patch);
    std::ranges::for_each(earlier, apply);
    end = earlier.begin();
  }
  for (auto later = own.end(); lacks() && later != rows.end(); ++later) apply(*later);
  if (best == nullptr) return false;
  build.cuda = cuda.best;
  build.cudnn = cudnn.best;
  for (const auto& [what, figure] : {std::pair("CUDA", &cuda), std::pair("cuDNN", &cudnn)}) {
    if (best->is_curated && figure->IsCorrected())
      build.corrections.push_back({what, *figure->published, *figure->best});
  }
  build.tested = build.tested && build.corrections.empty() && package_.releases_.contains(version_);
  if (build.variant != kCpuVariant || build.fact == nullptr) build.fact = best->fact;
  return true;
}

void Package::BuildMaker::ApplyWheel(const WheelRow& wheel, Build& build) const {
  const auto python_of = [](const WheelRow& one) -> const SourcedRange& {
    return one.python.Get([&] { return OptionalRangeCell(one.fact->wheel().python(), one.fact); });
  };
  const FactRef fact = wheel.fact;
  const v1::Wheel& row = fact->wheel();
  const bool is_own = build.is_default || !row.local().empty();
  // A framework's wheel for any system says nothing of the Pythons that its compiled parts serve.
  if (is_own && !row.python().empty() && !(is_framework_ && row.arch().empty()))
    build.python.reset();
  FillIn(build.python, python_of(wheel));
  build.manylinux = OptionalVersionCell(row.manylinux(), fact);
  for (const WheelRow* part : parts_) {
    build.manylinux =
        std::max(build.manylinux, OptionalVersionCell(part->fact->wheel().manylinux(), part->fact));
    if (python_of(*part)) build.python = python_of(*part);
  }
  build.glibc = std::max(build.manylinux, OptionalVersionCell(is_own ? row.glibc() : "", fact));
  build.bound_to = row.bound_to();
  // A variant's index pins the variant of what it is bound to.
  if (!is_own && !build.bound_to.empty()) build.same_minor = {true, build.fact};
  if (is_own || !build.bound_to.empty())
    build.abi = {is_own || row.abi() == "stable" ? row.abi() : absl::string_view(), fact};
  if (!is_framework_ && row.code() != "unread")
    build.source = SourceCell(row.libraries()).value_or(LibrarySource::kEmbedded);
  if (!is_own) return;
  build.is_yanked = row.yanked();
  if (!row.for_cuda().empty()) build.for_cuda = RangeCell(row.for_cuda());
  for (const auto& [field, cell] :
       {std::pair(&build.cuda, &row.cuda()), std::pair(&build.cudnn, &row.cudnn())}) {
    if (IsOtherSeries(Version::Parse(*cell), *field) && !(*field && is_framework_))
      *field = OptionalVersionCell(*cell, fact);
  }
  if (!row.cubins().empty() || !row.ptx().empty())
    build.gpu_code = wheel.code.Get([&] { return CodeOf(fact); });
  if (is_framework_) return;
  for (const std::string& file : row.sonames()) {
    absl::string_view name = absl::StripPrefix(file, "lib");
    name = name.substr(0, name.find('.'));
    build.libraries.push_back({name, file, fact, package_.index_->cuda().PositionOf(name)});
  }
  build.libraries_fact = fact;
  for (const std::string& extra : ExtrasOf(build.package)) {
    if (std::ranges::count(row.library_extras(), extra) == 0) continue;
    build.source = LibrarySource::kFloating;
    if (const std::optional<Version> cuda = ParseCuda(extra)) build.cuda = {*cuda, fact};
  }
}

void Package::BuildMaker::ApplyScopedRows(Build& build) const {
  // What a wheel states gives way to the first curated row.
  const auto takes = [&](FactRef row, FactRef present) {
    return present == nullptr || (present->has_wheel() && package_.index_->facts().IsCurated(row));
  };
  for (const NeedsRow* scope : needs_) {
    if (!scope->CoversVariantOf(build)) continue;
    const FactRef fact = scope->fact;
    const v1::BuildNeeds& row = fact->build_needs();
    if (!row.libraries().empty() && takes(fact, build.libraries_fact)) {
      build.libraries = scope->libraries;
      build.libraries_fact = fact;
      if (build.cudnn && build.cudnn->fact->has_wheel() &&
          std::ranges::count(row.libraries(), "cudnn") == 0)
        build.cudnn.reset();
    }
    if (build.tools.empty()) {
      build.tools.assign(row.tools().begin(), row.tools().end());
      build.tools_fact = fact;
    }
    FillIn(build.accepted_cuda, scope->cuda);
    FillIn(build.accepted_cudnn, scope->cudnn);
    FillIn(build.tensorrt, scope->tensorrt);
    FillIn(build.bound_versions, scope->bound_versions);
    FillIn(build.jetpack_cuda, scope->jetpack_cuda);
    if (!row.glibc().empty()) {
      build.glibc = std::max(build.glibc, OptionalVersionCell(row.glibc(), fact));
    }
    if (build.abi.value.empty()) build.abi = {row.abi(), fact};
    if (build.bound_to.empty()) build.bound_to = row.bound_to();
    if (!row.same_cuda().empty()) build.same_minor = {true, fact};
    if (!row.works_with().empty() && build.works_with == nullptr) build.works_with = fact;
  }
  for (const TargetsRow* scope : targets_) {
    const v1::BuildTargets& row = scope->fact->build_targets();
    if ((row.cubins().empty() && row.ptx().empty() && row.capabilities().empty()) ||
        !takes(scope->fact, build.gpu_code ? build.gpu_code->fact : nullptr) ||
        !scope->CoversVariantOf(build))
      continue;
    build.gpu_code = scope->code.Get([&] { return CodeOf(scope->fact); });
  }
  for (const KnownIssue* issue : issues_) {
    const v1::KnownIssue& row = issue->row();
    if ((row.package().empty() || row.package() == build.package) &&
        (row.variant().empty() || row.variant() == build.variant))
      build.issues.push_back(issue);
  }
}

// Floors rise over the years, so the next release with a wheel bounds this one's. After the last,
// that one's is the best guess.
SourcedVersion Package::BuildMaker::GlibcNear() const {
  const auto floor_of = [&](FactRef fact) {
    const v1::Wheel& row = fact->wheel();
    return row.arch() == ArchName(platform_.arch) ? OptionalVersionCell(row.manylinux(), fact)
                                                  : std::nullopt;
  };
  const auto own = package_.series_.lower_bound(version_.Series());
  for (const auto& [version, series] : std::ranges::subrange(own, package_.series_.end())) {
    if (std::ranges::count(series.groups, v1::Fact::kWheel, &v1::FactGroup::kind) == 0) continue;
    const auto& wheels = package_.RowsOf(version).wheels;
    for (auto wheel = wheels.lower_bound(version_); wheel != wheels.end(); ++wheel) {
      if (const SourcedVersion floor = floor_of(wheel->second.fact)) return floor;
    }
  }
  for (const auto& [version, series] : std::views::reverse(package_.series_)) {
    if (std::ranges::count(series.groups, v1::Fact::kWheel, &v1::FactGroup::kind) == 0) continue;
    for (const auto& [release, wheel] : std::views::reverse(package_.RowsOf(version).wheels)) {
      if (const SourcedVersion floor = floor_of(wheel.fact)) return floor;
    }
  }
  return std::nullopt;
}

// A library that a row names has the file name of the release that the build was made with.
void Package::BuildMaker::NameLibraries(Build& build) const {
  const CudaIndex& cuda = package_.index_->cuda();
  const Toolkit* toolkit = build.cuda ? cuda.FindToolkit(build.cuda->value) : nullptr;
  for (NeededLibrary& library : build.libraries) {
    if (!library.file.empty()) continue;
    const Sourced<std::string>* file = nullptr;
    if (IsCudnnLibrary(library.name)) {
      if (build.cudnn) file = cuda.CudnnFile(library.name, build.cudnn->value, build.platform.os);
    } else if (toolkit != nullptr) {
      file = toolkit->File(library.position, build.platform.os);
    }
    if (file != nullptr) library = {library.name, file->value, file->fact, library.position};
  }
}

// A release that was read, with wheels under other names alone, is not on the index under this one.
// A framework that is split into parts may have only source for its front.
bool Package::BuildMaker::IsAbsent(absl::string_view name) const {
  return !has_parts_ && !wheels_.empty() &&
         std::ranges::any_of(rows_.wheels, [&](const auto& other) {
           return !Choose({&other.second}, name, "", platform_).empty();
         });
}

// Settles whether it has GPU code. Returns false if neither the rows nor what was seen tell.
bool Package::BuildMaker::SettleCode(bool covered, bool is_own, const ObservedBuild& seen,
                                     Build& build) const {
  const std::string& name = build.package;
  const std::set<absl::string_view>& gpu_archs = package_.gpu_archs_;
  const bool listed = !build.variant.empty() && ApplyBuildRows(build);
  const absl::string_view code = is_own ? build.wheel->wheel().code() : absl::string_view();
  const bool by_rows = listed || (build.variant == kCpuVariant && package_.KnowsSeries(version_) &&
                                  (is_framework_ || build.wheel != nullptr));
  if (by_rows && (is_framework_ || code.empty() || code == "unread")) {
    build.is_cpu_build = build.variant == kCpuVariant;
    build.has_gpu_code = !build.is_cpu_build;
  } else if (is_framework_ ? code == "gpu" : is_own) {
    build.fact = build.wheel;
    build.has_gpu_code = code == "gpu";
    build.is_cpu_build = code == "cpu" && !IsOfKind(name, NameKind::kCpuSuffices) &&
                         gpu_archs.size() > gpu_archs.count(build.wheel->wheel().arch());
    build.is_unread = code == "unread" &&
                      (!gpu_archs.empty() || IsOfKind(name, NameKind::kGpu) ||
                       !IsOfKind(name, NameKind::kOptional) || IsOfKind(name, NameKind::kLibrary));
  } else if (seen.cuda || seen.has_gpu_code == false) {
    build.is_cpu_build = covered && build.variant == kCpuVariant;
    build.has_gpu_code = !build.is_cpu_build;
  } else {
    return false;
  }
  // A package that compiles its kernels at run time holds none, so a row names its GPUs.
  if (!is_framework_ && !build.is_unread &&
      std::ranges::any_of(targets_, [&](const TargetsRow* row) {
        return !row->fact->build_targets().capabilities().empty() && row->CoversVariantOf(build);
      })) {
    build.has_gpu_code = true;
    build.is_cpu_build = false;
  }
  return true;
}

void Package::BuildMaker::Add(const std::string& name, const std::string& local,
                              const ObservedBuild& seen, std::vector<Build>& builds) const {
  const absl::string_view plain = WithoutExtras(name);
  Wheels wheels = Choose(wheels_, plain, local, platform_);
  const bool has_own_wheel = !wheels.empty();
  if (!has_own_wheel && !local.empty()) wheels = Choose(wheels_, plain, "", platform_);
  const bool is_absent = wheels.empty() && IsAbsent(plain);
  if (wheels.empty()) wheels = {nullptr};
  const auto rows = package_.names_.find(name);
  const absl::string_view variant =
      absl::string_view(local).substr(0, has_own_wheel ? local.size() : local.find('.'));

  for (const WheelRow* wheel : wheels) {
    Build& build = builds.emplace_back();
    build.owner = &package_;
    build.package = name;
    build.framework = package_.name_;
    build.version = version_;
    build.platform = platform_;
    build.wheel = wheel == nullptr ? nullptr : wheel->fact;
    build.is_yanked = is_absent;
    const bool covered =
        rows != package_.names_.end() && ApplyPackageRows(rows->second, variant, build);
    if (!SettleCode(covered, wheel != nullptr && (has_own_wheel || build.is_default), seen, build))
      return builds.pop_back();
    build.lazy_needs = std::make_shared<Lazy<std::vector<Need>>>();
    if (wheel != nullptr) ApplyWheel(*wheel, build);
    if (!build.is_cpu_build || seen.has_gpu_code == true) ApplyScopedRows(build);
    if (wheel == nullptr && !build.glibc && platform_.os == Os::kLinux) {
      if (!glibc_near_) glibc_near_.emplace(GlibcNear());
      build.neighbours_glibc = *glibc_near_;
    }
    ApplyObservation(seen, build);
    if (build.jetpack_cuda) {
      build.pip_options.clear();
      if (build.bound_to.empty()) build.source = LibrarySource::kSystem;
    }
    NameLibraries(build);
    if (!build.bound_to.empty() && build.source != LibrarySource::kSystem)
      build.source = LibrarySource::kBound;
    build.may_borrow = !is_framework_ && build.UsesSystemLibraries();
    if (build.source != LibrarySource::kSystem && build.source != LibrarySource::kBound) {
      if (build.cuda) build.own_cuda = build.cuda->value;
      if (build.cudnn) build.own_cudnn = build.cudnn->value;
    }
    if (build.source == LibrarySource::kFloating && build.has_gpu_code && build.cuda) {
      builds.emplace_back(build).held_back = true;
      TakeNewestLibraries(package_.index_->cuda(), builds.end()[-2]);
    }
  }
}

std::set<std::string> Package::BuildMaker::Locals(bool of_tables) const {
  std::set<std::string> locals = {""};
  for (const WheelRow* wheel : wheels_) {
    if (const std::string& local = wheel->fact->wheel().local(); !local.empty())
      locals.insert(absl::AsciiStrToLower(local));
  }
  const auto covers = [&](const BuildRow& row) { return row.version.Covers(version_); };
  for (const auto& [scope, own] : rows_.builds) {
    const auto& [os, arch, variant] = scope;
    if (of_tables && os == platform_.os && arch == platform_.arch &&
        (own.rows[0].patch < 0 ||
         std::ranges::any_of(std::ranges::equal_range(own.rows, version_[2], {}, &BuildRow::patch),
                             covers)))
      locals.emplace(variant);
  }
  return locals;
}

std::vector<Build> Package::Make(const PackageTerm& package, Platform platform) const {
  std::vector<Build> builds;
  BuildMaker(*this, package.version, platform)
      .Add(InstallName(package.name), package.local, package.build, builds);
  return builds;
}

std::vector<Build> Package::MakeAll(const Version& version, Platform platform) const {
  const BuildMaker maker(*this, version, platform);
  const std::set<std::string> wheel_locals = maker.Locals(false);
  const ObservedBuild unseen;
  std::vector<Build> made;
  made.reserve(2 * (names_.size() + wheel_locals.size()));
  const auto is_plain = [](const Build& build) { return build.is_default || build.is_cpu_build; };
  for (const auto& [name, rows] : names_) {
    const auto add = [&, &own = name](const std::set<std::string>& locals) {
      for (const std::string& local : locals) {
        const auto first = std::ssize(made);
        maker.Add(own, local, unseen, made);
        if (!local.empty())
          made.erase(std::remove_if(made.begin() + first, made.end(), is_plain), made.end());
      }
    };
    std::ranges::any_of(rows, &PackageRow::by_variant) ? add(maker.Locals(true))
                                                       : add(wheel_locals);
  }
  return RankBuilds(std::move(made));
}

}  // namespace gpucompat
