// From package terms and an image's own framework to the builds that they may mean.
#include <algorithm>
#include <ranges>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "matrix/causes.h"
#include "matrix/search/question.h"
#include "matrix/spec/terms.h"

namespace gpucompat {
namespace {

bool IsObserved(const PackageTerm& term) { return term.build != ObservedBuild() || term.libraries; }

bool MeansAnyGpuBuild(const PackageTerm& term) {
  return term.name.back() != ']' && IsOfKind(term.name, NameKind::kAnyBuild) &&
         term.local.empty() && term.build.has_gpu_code != false;
}

// Of the terms of one project, the one with the greatest says most about the build.
auto Precedence(const PackageTerm& term) {
  return std::tuple(IsObserved(term), term.name.back() == ']',
                    absl::StrContains(term.name, "-cuda") || absl::EndsWith(term.name, "-gpu"),
                    !term.local.empty() || IsOfKind(term.name, NameKind::kPart), !term.range);
}

// A framework admits a range of some of its parts. Otherwise they are made for one release.
void CheckParts(const Matrix& matrix, const PackageTerm& front, const PackageTerm& part,
                Platform platform, Report& report) {
  if (front.range || part.range) {
    const PackageTerm& exact = front.range ? part : front;
    if (exact.range || (front.range ? front : part).range->Contains(exact.version)) return;
  } else if (front.version.size() < 3 || part.version.size() < 3
                 ? front.version.Covers(part.version) || part.version.Covers(front.version)
                 : front.version == part.version) {
    return;
  }
  const std::optional<Build> build = matrix.builds().Find({front.name, front.version}, platform);
  const std::vector<Need> none;
  bool is_pinned = false;
  for (const Need& need : build&& part.version.size() > 2 ? build->needs() : none) {
    if (WithoutExtras(need.name) != WithoutExtras(part.name)) continue;
    is_pinned = true;
    if (need.specifier.Contains(part.version)) continue;
    return report.Fail(cause::kPackageConflict, "part-refused", {need.fact}, ToTerm(front),
                       absl::StrCat(WithoutExtras(need.name), need.specifier.text()), part.version);
  }
  if (!is_pinned) report.Gap("parts-unknown", {}, ToTerm(part), ToTerm(front));
}

// Of a release's builds, the one that an image's own framework most resembles; null if none does.
const Build* UpstreamBuild(const std::vector<Build>& builds, const ImageContents& image) {
  const Build* alike = nullptr;
  const Build* newest = nullptr;
  const Build* oldest = nullptr;
  for (const Build& build : builds) {
    if (!build.IsGpuBuildAsMade()) continue;
    if (image.cuda && build.cuda && build.cuda->value.Series() == image.cuda->Series() &&
        (alike == nullptr || build.cuda > alike->cuda))
      alike = &build;
    if (newest == nullptr || build.cuda > newest->cuda) newest = &build;
    if (oldest == nullptr || build.cuda <= oldest->cuda) oldest = &build;
  }
  if (alike != nullptr || newest == nullptr) return alike;
  // Where variants differ by CUDA release, so do their GPUs, and none stands in for another.
  if (newest->variant_is_local || newest->variant != oldest->variant) return nullptr;
  if (image.cuda && (!newest->cuda || newest->cuda->value[0] != (*image.cuda)[0])) return nullptr;
  return newest;
}

void Observe(const ObservedLibraries& seen, Build& build) {
  build.observed = &seen;
  build.held_back = build.may_borrow = false;
  if (build.cuda && build.source != LibrarySource::kBound) build.own_cuda = build.cuda->value;
  if (seen.cuda) build.own_cuda = seen.cuda;
  if (seen.cudnn) build.own_cudnn = seen.cudnn;
}

}  // namespace

bool IsMeantByPlainName(const Build& build, const Stack& stack) {
  const bool names_libraries = stack.cuda || stack.cudnn || !stack.modules.empty();
  return (build.source == LibrarySource::kSystem) == names_libraries;
}

bool NamesImagesOwn(const PackageTerm& term, const ImageContents& image) {
  if (ProjectOf(term.name) != image.framework || !image.framework_version || !term.local.empty() ||
      IsObserved(term) || term.name.back() == ']' || absl::EndsWith(term.name, "-cpu"))
    return false;
  const Version& own = *image.framework_version;
  return term.range ? term.range->Contains(own)
                    : term.version.Covers(own) || own.Covers(term.version);
}

std::optional<Build> BuildInImage(const Matrix& matrix, ImageContents& image, Platform platform) {
  const Version version = image.framework_version.value_or(Version());
  const Package* package = matrix.builds().Find(image.framework);
  std::vector<Build> unlisted;
  const Build* upstream = UpstreamBuild(
      package == nullptr ? unlisted : package->BuildsOf(version, platform, unlisted), image);
  if (upstream != nullptr && upstream->cuda && !image.cuda && !image.cpu_only) {
    image.cuda = upstream->cuda->value;
    if (image.has_cudnn && upstream->cudnn) FillIn(image.cudnn, {upstream->cudnn->value});
    image.digests = DigestsOf(image);
  }
  if (upstream == nullptr && !image.cuda &&
      !(image.cpu_only && image.framework_version &&
        (image.listed || (package != nullptr && package->KnowsSeries(version)))))
    return std::nullopt;
  Build build{.owner = package,
              .package = image.framework,
              .framework = image.framework,
              .version = version,
              .has_gpu_code = !image.cpu_only,
              .is_cpu_build = image.cpu_only,
              .fact = image.fact,
              .source = LibrarySource::kEmbedded,
              .own_cuda = image.cuda,
              .own_cudnn = image.cudnn && image.cudnn->size() > 1 ? image.cudnn : std::nullopt,
              .part_of_image = true};
  if (upstream != nullptr) {
    build.variant = upstream->variant;
    build.cuda = upstream->cuda;
    build.cudnn = upstream->cudnn;
    build.gpu_code = upstream->gpu_code;
    build.abi = upstream->abi;
    std::ranges::copy_if(upstream->issues, std::back_inserter(build.issues), [](const auto* issue) {
      return issue->row().package().empty() || !issue->row().image().empty();
    });
  }
  const bool is_rebuilt =
      image.cuda && (!build.cuda || build.cuda->value.Series() != image.cuda->Series());
  build.targets_assumed = is_rebuilt && build.cuda && !image.capabilities;
  if (is_rebuilt) build.cuda = {*image.cuda, image.fact};
  // An image for Arm alone has its vendor's build, for other GPUs than the publisher's Arm wheel.
  if (image.platform != nullptr && image.platform->image_platform().arch() == "aarch64")
    build.gpu_code.reset();
  if (image.capabilities)
    build.gpu_code =
        std::make_shared<GpuCode>(GpuCode{.capabilities = *image.capabilities, .fact = image.fact});
  return build;
}

void CheckTermsOfOneFramework(const Matrix& matrix, const std::vector<const PackageTerm*>& terms,
                              Platform platform, Report& report) {
  const auto is_part = [](const PackageTerm* term) {
    return IsOfKind(term->name, NameKind::kPart);
  };
  for (std::size_t i = 0; i < terms.size(); ++i) {
    for (std::size_t j = 0; j < i; ++j) {
      const bool swap = is_part(terms[j]) && !is_part(terms[i]);
      const PackageTerm& first = *terms[swap ? i : j];
      const PackageTerm& second = *terms[swap ? j : i];
      if (IsOfKind(ProjectOf(first.name), NameKind::kAnyBuild) ||
          (WithoutExtras(first.name) == WithoutExtras(second.name) &&
           (first.range || second.range))) {
        CheckParts(matrix, first, second, platform, report);
        continue;
      }
      const auto one = matrix.builds().Find(first, platform);
      const auto other = matrix.builds().Find(second, platform);
      const bool are_alike = one && other && one->has_gpu_code == other->has_gpu_code &&
                             one->version == other->version;
      if (!IsObserved(first) && !IsObserved(second) && !are_alike)
        report.Gap("same-files", {}, ToTerm(first), ToTerm(second));
    }
  }
}

Question::Builds Question::BuildsOf(const Package& package, const PackageTerm& term,
                                    const Version& release) {
  Builds builds;
  const std::vector<Build>* listed = package.Listed(release, platform());
  const auto make = [&](const PackageTerm& exact) {
    std::vector<Build> made = package.Make(exact, platform());
    if (term.libraries && made.size() > 1 && made.back().held_back) made.erase(made.begin());
    for (Build& build : made) {
      if (term.libraries) Observe(*term.libraries, build);
      builds.push_back(&made_.emplace_back(std::move(build)));
    }
  };
  if (MeansAnyGpuBuild(term)) {
    std::vector<Build> unlisted;
    for (const Build& build : package.BuildsOf(release, platform(), unlisted)) {
      const bool other_cuda =
          term.build.cuda && build.cuda && build.cuda->value[0] != (*term.build.cuda)[0];
      if (!build.is_offered || other_cuda) continue;
      if (listed != nullptr && !IsObserved(term)) {
        builds.push_back(&build);
      } else if (!build.held_back) {
        make({build.package, release, "", term.build});
      }
    }
    const auto unwanted = [&](const Build* build) { return !IsMeantByPlainName(*build, stack_); };
    if (!std::ranges::all_of(builds, unwanted))
      builds.erase(std::remove_if(builds.begin(), builds.end(), unwanted), builds.end());
    // If none works, the build for the CUDA that was named explains the failure best.
    std::stable_partition(builds.begin(), builds.end(), [&](const Build* build) {
      return stack_.cuda && build->cuda && build->cuda->value[0] == (*stack_.cuda)[0];
    });
    // Windows has no GPU build. Elsewhere, finding none is a gap in the matrix.
    if (!builds.empty() || (platform().os != Os::kWindows && !term.build.cuda)) return builds;
  }
  if (listed != nullptr && !IsObserved(term)) {
    const std::string name = package.InstallName(term.name);
    for (const Build& build : *listed) {
      if (build.package == name &&
          (term.local.empty() ? build.is_default : build.variant == term.local))
        builds.push_back(&build);
    }
  }
  if (builds.empty()) make({term.name, release, term.local, term.build});
  return builds;
}

void Question::ReportUnjudged(const Package* package, const PackageTerm& term) {
  const absl::string_view project = ProjectOf(term.name);
  const std::string version = term.range ? term.range->text() : term.version.ToString();
  const bool is_listed = package != nullptr && !term.range &&
                         (FrameworkOf(project).empty() ? package->releases().contains(term.version)
                                                       : package->KnowsSeries(term.version));
  if (package == nullptr) {
    report_.Gap("unjudged", {}, absl::StrCat(term.name, version.empty() ? "" : " ", version),
                project);
  } else if (is_listed) {
    std::vector<std::string> others;
    for (const Build& build : matrix().builds().GpuBuilds(project, term.version, platform()))
      others.push_back(ToTerm(TermFor(build)));
    for (const Build& build : package->MakeAll(term.version, platform())) {
      if (build.jetpack_cuda && build.is_offered && base_.on_jetpack)
        others.push_back(ToTerm(TermFor(build)));
    }
    report_.Gap("build-not-known", {}, ToTerm(term), OsName(platform().program_os()),
                ArchName(platform().arch), others, project);
  } else {
    const std::set<Version>& releases = package->releases();
    const bool is_later = !releases.empty() && (term.range || term.version > *releases.rbegin());
    report_.Gap("release-not-known", {}, TitleOf(project),
                version.empty() ? "without a variant" : version,
                is_later ? std::optional(*releases.rbegin()) : std::nullopt, project);
  }
  report_.last().about = part::kReleases;
  unjudged_.push_back(&term);
}

// Only a requirement can tell alike releases apart, and no framework requires another.
void Question::ForEachCovered(
    const Package& package, const PackageTerm& term,
    absl::FunctionRef<void(const Version& own, const Version& judged)> visit) const {
  const auto is_framework = [](absl::string_view name) { return !FrameworkOf(name).empty(); };
  const bool merges = !IsObserved(term) && term.local.empty() &&
                      std::ranges::all_of(stack_.packages, is_framework, &PackageTerm::name) &&
                      (!image_ || image_->framework.empty() || is_framework(image_->framework));
  for (const Package::Series* series : std::views::reverse(package.series())) {
    if (!term.version.Covers(series->version)) continue;
    for (std::size_t i = 0; i < series->releases.size(); ++i) {
      const Version& own = series->releases[i].version;
      visit(own, merges ? *package.NewestAlike(*series, platform())[i] : own);
    }
  }
}

void Question::AddPackage(const PackageTerm& term) {
  const Package* package = matrix().builds().Find(ProjectOf(term.name));
  Slot slot{.name = term.name,
            .package = package,
            .term = &term,
            .is_open = term.range.has_value(),
            .is_secondary = term.is_dependency};
  std::vector<Builds> releases;
  bool is_known = false;
  if (package != nullptr) {
    const auto add = [&](const Version& release) {
      Builds builds = BuildsOf(*package, term, release);
      if (builds.empty()) return;
      is_known = true;
      slot.origin = release;
      if (!term.range) releases.push_back(std::move(builds));
    };
    if (term.range) {
      for (const Version& release : std::views::reverse(package->releases())) {
        if (term.range->Contains(release)) add(release);
        if (is_known) break;
      }
    } else if (term.version.size() < 3 && term.version.is_final()) {
      ForEachCovered(*package, term, [&](const Version& own, const Version& judged) {
        if (&own == &judged) add(own);
      });
      std::ranges::reverse(releases);
    }
    if (!is_known && !term.range && term.version.size() > 1) {
      releases.push_back(BuildsOf(*package, term, term.version));
      is_known = !releases[0].empty();
    }
  }
  if (!is_known) {
    ReportUnjudged(package, term);
    if (term.range) return;
    // Its version alone may break another package's requirement.
    slot.package = nullptr;
    releases = {{&made_.emplace_back(Build{.package = term.name,
                                           .framework = std::string(ProjectOf(term.name)),
                                           .version = term.version,
                                           .variant = term.local})}};
  }
  base_.slots.push_back(std::move(slot));
  releases_.push_back(std::move(releases));
}

void Question::AddPackages() {
  std::optional<Build> own;
  if (image_ && !image_->framework.empty()) own = BuildInImage(matrix(), *image_, platform());
  bool holds_framework = image_ && !image_->framework.empty();
  const auto add_own = [&](const PackageTerm* term) {
    holds_framework = false;
    if (!own) {
      report_.Gap(
          image_->framework_version ? "image-release-not-known" : "image-release-not-stated", {},
          TitleOf(image_->framework), image_->framework_version, image_->name);
      report_.last().about = part::kImage;
      return;
    }
    // An installer replaces it where another package requires another release.
    base_.slots.push_back({.name = image_->framework,
                           .package = own->owner,
                           .term = term,
                           .is_open = own->owner != nullptr && (term == nullptr || term->range) &&
                                      std::ssize(stack_.packages) > (term == nullptr ? 0 : 1),
                           .from_image = true});
    releases_.push_back({{&made_.emplace_back(*std::move(own))}});
  };
  std::vector<const PackageTerm*> terms;
  for (const PackageTerm& term : stack_.packages) {
    terms.clear();
    for (const PackageTerm& other : stack_.packages) {
      if (&other == &term || ProjectOf(other.name) == ProjectOf(term.name)) terms.push_back(&other);
    }
    if (terms[0] != &term) continue;
    if (base_.slots.size() + 2 > part::kMaxPackages) {
      report_.Gap("too-many-packages", {}, absl::StrCat(part::kMaxPackages - 1));
      break;
    }
    const std::size_t first = grounds_.size();
    const Parts about = part::OfSlot(base_.slots.size());
    CheckTermsOfOneFramework(matrix(), terms, platform(), report_);
    for (std::size_t i = first; i < grounds_.size(); ++i) grounds_[i].about = about;
    const PackageTerm& lead =
        terms.size() == 1 ? term : **std::ranges::max_element(terms, {}, [](const auto* one) {
          return Precedence(*one);
        });
    if (holds_framework && NamesImagesOwn(lead, *image_)) {
      add_own(&lead);
    } else {
      holds_framework = holds_framework && ProjectOf(lead.name) != image_->framework;
      AddPackage(lead);
    }
  }
  if (holds_framework) add_own(nullptr);
  if (stack_.tensorrt) {
    report_.Gap("system-tensorrt", {}, *stack_.tensorrt);
    report_.last().about = part::kReleases;
  }
}

}  // namespace gpucompat
