// One run of pip, uv or Poetry. The matrix's search picks the releases that go together; what is
// installed already, and which variants the indexes serve, is followed here.

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "inspect/project/conventions.h"
#include "inspect/project/install/replay.h"
#include "matrix/search/search.h"
#include "matrix/spec/names.h"
#include "matrix/spec/terms.h"

namespace gpucompat {
namespace {

std::vector<std::string> ExtrasAsked(const PackageRequests& requested) {
  std::set<std::string> extras;
  for (const Request* request : requested.requests)
    extras.insert(request->extras.begin(), request->extras.end());
  return {extras.begin(), extras.end()};
}

Specifier RangeAsked(const PackageRequests& requested) {
  std::vector<std::string> texts;
  for (const Request* request : requested.requests) {
    if (!request->specifier.is_any()) texts.push_back(request->specifier.text());
  }
  const Specifier& lead = requested.lead->specifier;
  return texts.size() < 2
             ? lead
             : Specifier::Parse(absl::StrJoin(texts, ","), Specifier::Notation::kPoetry)
                   .value_or(lead);
}

// The variant for CUDA of a publisher's index, if no other index is searched; otherwise empty.
std::string SoleVariant(const Request& request) {
  const std::string variant = VariantOfIndex(request.index);
  return request.other_indexes.empty() && variant.starts_with("cu") ? variant : "";
}

// `range`, up to the last release that such an index has.
Specifier WithinIndex(const Specifier& range, const Package* package, const Request& request,
                      Platform platform) {
  const std::string variant = SoleVariant(request);
  if (package == nullptr || variant.empty() || !Convention("companion", request.name)) return range;
  const std::set<Version>& releases = package->releases();
  const auto last = std::find_if(releases.rbegin(), releases.rend(), [&](const Version& release) {
    const std::vector<Build>* builds = package->Listed(release, platform);
    return builds != nullptr && std::ranges::count(*builds, variant, &Build::variant) > 0;
  });
  if (last == releases.rend() || last == releases.rbegin()) return range;
  const std::string bound = absl::StrCat("<=", last->ToString());
  return Specifier::Parse(range.is_any() ? bound : absl::StrCat(range.text(), ",", bound),
                          Specifier::Notation::kPoetry)
      .value_or(range);
}

// The local version under which the request's indexes serve a release; empty for the default build.
std::string LocalServed(const Matrix& matrix, const Request& request, const Version& version,
                        Platform platform) {
  const Package* known = matrix.builds().Find(request.name);
  const std::vector<Build>* builds = known == nullptr ? nullptr : known->Listed(version, platform);
  if (builds == nullptr) return "";
  for (const std::string& local : VariantsServed(matrix, request)) {
    // A list of wheels for one release of their host has its own local versions.
    const auto served = std::ranges::find_if(*builds, [&](const Build& build) {
      return !local.empty() &&
             (build.variant == local ||
              std::ranges::any_of(request.other_indexes, [&](const std::string& index) {
                return !build.pip_options.empty() && absl::EndsWith(build.pip_options, index);
              }));
    });
    if (served != builds->end()) return served->is_default ? "" : served->variant;
    if (local == "cpu") break;
  }
  return "";
}

// Whether the index has a build of its own, since the default one is for another CUDA major.
bool IsOtherThanServed(const std::optional<Build>& build, const Request& request) {
  const std::optional<Version> served = ParseCuda(SoleVariant(request));
  return served && build && build->is_default && build->cuda && !build->bound_to.empty() &&
         !build->IsSource() && build->cuda->value[0] != (*served)[0];
}

std::string PipName(const PackageTerm& term) { return std::string(WithoutExtras(term.name)); }

}  // namespace

std::optional<Replay::Terms> Replay::Resolve(const Terms& terms) const {
  Stack stack{.packages = terms,
              .python = context_.python,
              .os = subject_.stack.os,
              .arch = subject_.stack.arch};
  if (image_ != nullptr && image_->glibc) stack.glibc = image_->glibc->value;
  const Question question(matrix(), std::move(stack));
  if (question.size() > Question::kMaxScenarios) return terms;
  const Assignment& picked = question.newest();
  if (!Installs(picked)) return std::nullopt;
  Terms resolved = terms;
  for (const Slot& slot : picked.slots) {
    if (slot.builds.empty() || (slot.term != nullptr && !slot.term->range)) continue;
    const Build& build = *slot.builds[0];
    const PackageTerm term{.name = slot.term == nullptr && !FrameworkOf(slot.name).empty()
                                       ? build.package
                                       : std::string(slot.name),
                           .version = build.version,
                           .local = build.is_default ? "" : build.variant,
                           .is_dependency = slot.is_secondary};
    if (slot.term == nullptr) resolved.push_back(term);
    if (slot.term != nullptr)
      resolved[static_cast<std::size_t>(slot.term - question.stack().packages.data())] = term;
  }
  return resolved;
}

std::optional<PackageTerm> Replay::TermAsked(const PackageRequests& requested,
                                             bool keeps_installed) {
  const std::string& package = requested.package;
  const Request& lead = *requested.lead;
  const auto present = installed_.find(package);
  if (present != installed_.end() && (keeps_installed || requested.is_pinned()) &&
      IsSatisfied(requested, present->second))
    return present->second.term;
  if (is_unknown_image_ && present == installed_.end() && IsSatisfied(requested, {}))
    return std::nullopt;
  const std::vector<std::string> extras = ExtrasAsked(requested);
  if (!FrameworkOf(package).empty() &&
      (requested.is_pinned() || lead.lowest || !Convention("variants", package))) {
    Subject discarded;  // InstallFramework names what cannot be told.
    discarded.stack = subject_.stack;
    return PickWithPip(requested, extras, context_, discarded);
  }
  PackageTerm term{.name = extras.empty()
                               ? package
                               : absl::StrCat(package, "[", absl::StrJoin(extras, ","), "]")};
  const std::set<Version>& releases = matrix().builds().Releases(package);
  const auto lowest =
      std::ranges::find_if(releases, [&](const Version& one) { return requested.Admits(one); });
  if (!requested.is_pinned() && !(lead.lowest && lowest != releases.end())) {
    term.range = WithinIndex(RangeAsked(requested), matrix().builds().Find(package), lead,
                             subject_.stack.platform());
    return term;
  }
  term.version = requested.is_pinned() ? *lead.specifier.Exact() : *lowest;
  term.local = JetsonVariantOf(matrix(), lead);
  if (term.local.empty()) term.local = absl::AsciiStrToLower(lead.specifier.local());
  if (term.local.empty())
    term.local = LocalServed(matrix(), lead, term.version, subject_.stack.platform());
  return term;
}

// The default index's release of a package with variants stands in until here.
std::optional<Replay::Terms> Replay::ResolveVariants(const Step& step, Terms asked, Terms picked) {
  const auto host = std::ranges::find_if(picked, [](const PackageTerm& term) {
    return Convention("variants", PipName(term)).has_value();
  });
  if (host == picked.end()) return picked;
  const std::string package = PipName(*host);
  const auto position = static_cast<std::size_t>(host - picked.begin());
  if (position < asked.size() && !asked[position].range) return picked;
  Request any = *step.packages.begin()->second.lead;
  any.specifier = Specifier();
  const PackageRequests requested = step.packages.contains(package) ? step.packages.at(package)
                                    : step.constraints.contains(package)
                                        ? step.constraints.at(package)
                                        : PackageRequests{package, {&any}, &any};
  if (position >= asked.size()) asked.emplace_back();
  PackageTerm& own = asked[std::min(position, asked.size() - 1)];
  // A later release than the one picked would push what requires it back to an old release.
  Terms options = PipOptions(requested, {}, context_, subject_);
  std::ranges::stable_partition(
      options, [&](const PackageTerm& option) { return option.version <= host->version; });
  for (const PackageTerm& option : options) {
    own = option;
    if (!matrix().builds().Find(option, subject_.stack.platform())) continue;
    if (std::optional<Terms> resolved = Resolve(asked)) return resolved;
  }
  picked.erase(host);
  return position < step.packages.size() ? std::optional(picked) : std::nullopt;
}

Replay::Terms Replay::WithoutSatisfied(const Terms& picked, std::size_t named,
                                       const Request& request) const {
  Terms taken(picked.begin(), picked.begin() + static_cast<std::ptrdiff_t>(named));
  for (std::size_t i = 0; i < taken.size() && !request.without_dependencies; ++i) {
    const auto build =
        taken[i].range ? std::nullopt : matrix().builds().Find(taken[i], subject_.stack.platform());
    for (const Need& need : build ? build->needs() : std::vector<Need>()) {
      const auto project = [](const PackageTerm& term) { return ProjectOf(term.name); };
      const auto own = std::ranges::find(picked, need.project, project);
      if (own == picked.end() || std::ranges::count(taken, need.project, project) > 0) continue;
      const auto present = installed_.find(std::string(WithoutExtras(need.name)));
      const auto will_do = [&](const std::optional<PackageTerm>& term) {
        return !term || (term->version.size() < 3 ? need.specifier.Overlaps(term->version)
                                                  : need.specifier.Contains(term->version));
      };
      const bool stays = present == installed_.end()
                             ? is_unknown_image_ && !need.specifier.Exact()
                             : request.action != Request::Action::kReinstall &&
                                   Sees(request, present->second) && will_do(present->second.term);
      if (!stays) taken.push_back(*own);
    }
  }
  return taken;
}

std::optional<Replay::Terms> Replay::ResolveStep(const Step& step, bool keeps_installed) {
  const Request& lead = *step.packages.begin()->second.lead;
  Terms asked;
  for (const auto& [package, requested] : step.packages) {
    std::optional<PackageTerm> term = TermAsked(requested, keeps_installed);
    if (!term) continue;
    term->installed = lead.without_dependencies || lead.locked || step.overridden.contains(package);
    asked.push_back(*std::move(term));
  }
  const std::size_t named = asked.size();
  std::optional<Terms> picked = Resolve(asked);
  // A constraint holds only for a package that is installed anyway.
  for (const auto& [package, bounds] : step.constraints) {
    if (!picked || std::ranges::count(*picked, package, PipName) == 0) continue;
    if (std::optional<PackageTerm> term = TermAsked(bounds, keeps_installed)) {
      term->installed = step.overridden.contains(package);
      asked.push_back(*std::move(term));
    }
    picked = Resolve(asked);
  }
  if (!picked) return std::nullopt;
  Terms taken = WithoutSatisfied(*picked, named, lead);
  const bool takes_host = std::ranges::any_of(taken, [](const PackageTerm& term) {
    return Convention("variants", PipName(term)).has_value();
  });
  if (!takes_host) return taken;
  picked = ResolveVariants(step, std::move(asked), *std::move(picked));
  if (!picked) return std::nullopt;
  return WithoutSatisfied(*picked, std::min(named, picked->size()), lead);
}

void Replay::Record(const Step& step, const Terms& picked) {
  const auto first_gpu = std::ranges::find_if(
      step.packages, [](const auto& entry) { return IsOfKind(entry.first, NameKind::kGpu); });
  const Request* bringer =
      (first_gpu == step.packages.end() ? step.packages.begin() : first_gpu)->second.lead;
  for (const auto& [package, requested] : step.packages) {
    if (FrameworkOf(package).empty()) continue;
    const auto own = std::ranges::find(picked, package, PipName);
    const bool is_settled = own != picked.end() && !own->range && !requested.is_pinned() &&
                            Convention("variants", package);
    InstallFramework(requested, is_settled ? std::optional(*own) : std::nullopt);
  }
  for (PackageTerm term : picked) {
    const std::string package = PipName(term);
    const auto requested = step.packages.find(package);
    const bool named = requested != step.packages.end();
    if (named && !FrameworkOf(package).empty()) continue;
    term.installed = false;
    Installed& own = installed_[package];
    const bool stays = own.term && ToTerm(*own.term) == ToTerm(term);
    if (stays && (own.named || !named)) continue;
    // The search takes whichever variant fits, and an installer the one that its indexes have.
    if (named && !stays && !term.range && !requested->second.is_pinned() &&
        Convention("companion", package)) {
      term.local =
          LocalServed(matrix(), *requested->second.lead, term.version, subject_.stack.platform());
    }
    own = {.term = std::move(term),
           .request = named ? requested->second.lead : bringer,
           .pinned = named && requested->second.is_pinned(),
           .named = named};
    if (!named || !IsOtherThanServed(BuildOf(own), *own.request)) continue;
    subject_.Doubt(own.request->place,
                   absl::StrCat("The matrix lacks the builds of ", package, " on an index of ",
                                SoleVariant(*own.request), " builds. --resolve reads the wheel."),
                   Unresolved::Matters::kAlways);
    own.term.reset();
  }
}

bool Replay::RunPip(Step step) {
  // An image's framework comes with its companions.
  const bool keeps_own =
      image_ != nullptr && installed_.contains(image_->framework) &&
      installed_[image_->framework].request == nullptr &&
      (!step.packages.contains(image_->framework) ||
       IsSatisfied(step.packages[image_->framework], installed_[image_->framework]));
  std::erase_if(step.packages, [&](const auto& entry) {
    const auto& [package, requested] = entry;
    if (keeps_own && Convention("companion", package) &&
        Convention("follows", package) == image_->framework && !requested.is_pinned() &&
        requested.lead->action == Request::Action::kInstall && Sees(*requested.lead, {}) &&
        requested.Admits(Version{UINT32_MAX})) {
      image_companions_[package] = requested.lead;
      return true;
    }
    // A package of the processor matters only where the matrix has a release that is asked for.
    return FrameworkOf(package).empty() && !IsOfKind(package, NameKind::kGpu) &&
           requested.lead->specifier.local().empty() &&
           (std::ranges::none_of(
                matrix().builds().Releases(package),
                [&bounds = requested](const Version& one) { return bounds.Admits(one); }) ||
            (IsOfKind(package, NameKind::kOptional) &&
             requested.lead->specifier.Contains(Version{UINT32_MAX})) ||
            (IsOfKind(package, NameKind::kLibrary) && !requested.is_pinned()));
  });
  const auto only_frameworks = [&] {
    return std::ranges::all_of(step.packages,
                               [](const auto& entry) { return !FrameworkOf(entry.first).empty(); });
  };
  std::optional<Terms> picked = only_frameworks() ? Terms() : ResolveStep(step, true);
  if (!picked) picked = ResolveStep(step, false);
  // The matrix lacks the oldest releases, among which the installer may find one that fits.
  while (!picked) {
    const auto open = std::ranges::find_if(step.packages, [&](const auto& entry) {
      const std::set<Version>& releases = matrix().builds().Releases(entry.first);
      return FrameworkOf(entry.first).empty() && !entry.second.is_pinned() && !releases.empty() &&
             entry.second.lead->specifier.Lowest() < *releases.begin();
    });
    if (open == step.packages.end()) break;
    Step rest = step;
    rest.packages.erase(open->first);
    if (IsOfKind(open->first, NameKind::kGpu) && !Convention("companion", open->first)) {
      subject_.Doubt(open->second.lead->place,
                     absl::StrCat("No release of ", open->first,
                                  " that the matrix knows can be installed with the rest."),
                     Unresolved::Matters::kAlways);
    }
    step = std::move(rest);
    picked = only_frameworks() ? Terms() : ResolveStep(step, false);
  }
  if (step.packages.empty()) return true;
  const bool installs = picked.has_value();
  for (const auto& [package, requested] : installs ? decltype(step.packages)() : step.packages) {
    if (!picked) picked.emplace();
    if (std::optional<PackageTerm> term = TermAsked(requested, false))
      picked->push_back(*std::move(term));
  }
  Record(step, *picked);
  return installs;
}

}  // namespace gpucompat
