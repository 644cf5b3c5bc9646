#include "inspect/project/install/replay.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "inspect/project/conventions.h"
#include "matrix/explain/wording.h"
#include "matrix/search/question.h"
#include "matrix/spec/markers.h"
#include "matrix/spec/names.h"
#include "matrix/spec/terms.h"
#include "re2/re2.h"
#include "util/text.h"

namespace gpucompat {
namespace {

using absl::StrCat;
using Action = Request::Action;
using Matters = Unresolved::Matters;

// A lock may hold one release for several platforms, of which the CUDA one is meant.
std::tuple<bool, bool, bool> Weight(const Request& request) {
  const Specifier& specifier = request.specifier;
  return {specifier.Exact().has_value(), absl::StartsWith(specifier.local(), "cu"),
          !specifier.is_any()};
}

}  // namespace

Replay::Replay(const Matrix& matrix, const Setup& setup, const ImageContents* image,
               const std::optional<Version>& python, Subject& subject)
    : context_{&matrix, &setup, python, &requests_},
      image_(image),
      subject_(subject),
      is_unknown_image_(image == nullptr && setup.kind == Setup::Kind::kContainer) {
  const MarkerContext markers{subject.stack.platform(), python};
  for (const Request& request : setup.requests) {
    if (MarkerHolds(request.marker, markers) != false) requests_.push_back(&request);
  }
  std::ranges::stable_sort(requests_, {}, &Request::step);
  if (image != nullptr && !image->framework.empty()) {
    Installed& own = installed_[image->framework];
    if (image->framework_version) own.term = {image->framework, *image->framework_version};
    if (own.term && FrameworkOf(image->framework).empty()) {
      for (PackageTerm& term : Resolve({*own.term}).value_or(Terms()))
        installed_[std::string(WithoutExtras(term.name))].term = std::move(term);
    }
  }
  for (const PackageTerm& module : subject.stack.packages) installed_[module.name].term = module;
}

std::optional<Build> Replay::BuildOf(const Installed& one) const {
  return one.term && !one.term->range ? matrix().builds().Find(*one.term, subject_.stack.platform())
                                      : std::nullopt;
}

std::string Replay::PackageOf(const Request& request) const {
  if (request.installer == Installer::kSystem) return "";
  if (request.installer == Installer::kConda) {
    const std::string meaning = Convention("conda", request.name).value_or("");
    return meaning.substr(0, meaning.find(' '));
  }
  if (Convention("later", request.name) || Convention("plain", request.name)) return "";
  const bool is_judged = !FrameworkOf(request.name).empty() ||
                         IsOfKind(request.name, NameKind::kGpu) ||
                         matrix().builds().Find(request.name) != nullptr ||
                         absl::StrContains(request.specifier.local(), "cu1");
  return is_judged && (IsPackageName(request.name) || request.name == "tensorrt") ? request.name
                                                                                  : "";
}

Replay::Step Replay::GatherStep(const std::vector<const Request*>& requests) {
  Step step{.any = requests[0]};
  std::map<std::string, std::vector<const Request*>> by_package;
  for (const Request* request : requests) {
    if (Convention("nightly", request->name))
      subject_.Doubt(request->place, "The matrix lists no nightly builds.", Matters::kAlways);
    const std::string package = PackageOf(*request);
    if (package.empty()) continue;
    if (request->action == Action::kRemove) {
      installed_.erase(package);
      image_companions_.erase(package);
    } else {
      by_package[package].push_back(request);
    }
    if (request->action == Action::kOverride) step.overridden.insert(package);
  }
  for (auto& [package, all] : by_package) {
    const auto only_bounds = [](const Request* one) {
      return one->action == Action::kConstrain || one->action == Action::kOverride;
    };
    auto& list = std::ranges::all_of(all, only_bounds) ? step.constraints : step.packages;
    if (step.overridden.contains(package))
      std::erase_if(all, [](const Request* one) { return one->action != Action::kOverride; });
    const Request* lead =
        *std::ranges::max_element(all, {}, [](const Request* one) { return Weight(*one); });
    list[package] = {package, std::move(all), lead};
  }
  return step;
}

bool Replay::Run() {
  for (auto first = requests_.begin(); first != requests_.end() && !failed_;) {
    const auto last = std::find_if(first, requests_.end(), [&](const Request* request) {
      return request->step != (*first)->step;
    });
    Step step = GatherStep({first, last});
    if (step.any->installer == Installer::kConda) {
      for (const auto& [package, requested] : step.packages) InstallFramework(requested);
    } else if (!step.packages.empty()) {
      failed_ = !RunPip(std::move(step));
    }
    // An extension is compiled against what is there by then.
    for (const Compilation& compilation : context_.setup->compilations) {
      const auto host = installed_.find(compilation.bound_to);
      if (compilation.step >= (*first)->step && host != installed_.end() && host->second.term)
        subject_.built_against[compilation.step] = host->second.term->version;
    }
    for (const auto& [package, one] : installed_) {
      const auto build = one.request != nullptr && one.request->step == (*first)->step
                             ? BuildOf(one)
                             : std::nullopt;
      const auto host = build && build->IsSource() ? installed_.find(std::string(build->bound_to))
                                                   : installed_.end();
      if (host != installed_.end() && host->second.term)
        subject_.built_against[(*first)->step] = host->second.term->version;
    }
    first = last;
  }
  for (const Request* request : requests_) ImplyFramework(*request);
  NoteCompanionsLeftBehind();
  MergeJax();
  MarkDependencies();
  FillSubject();
  return !failed_;
}

// conda does not see pip's packages, and a virtual environment none outside itself.
bool Replay::Sees(const Request& request, const Installed& present) const {
  const bool is_virtual = absl::EndsWith(request.prefix, ".venv") ||
                          context_.setup->environments.contains(request.prefix);
  if (present.request == nullptr) return !is_virtual;
  const std::string& there = present.request->prefix;
  const bool is_outside =
      is_virtual && !present.request->carried && (there.empty() || absl::StartsWith(there, "/usr"));
  return request.installer != Installer::kConda && !is_outside;
}

// The installers leave a package alone if it satisfies the request, whatever index is named.
bool Replay::IsSatisfied(const PackageRequests& requested, const Installed& present) const {
  const auto asks = [&](Action action) {
    return std::ranges::count(requested.requests, action, &Request::action) > 0;
  };
  if (requested.lead->locked || asks(Action::kReinstall) || !Sees(*requested.lead, present))
    return false;
  // An upgrade takes the greater local version of one release, and any before none.
  if (asks(Action::kUpgrade) &&
      (!requested.is_pinned() || OffersGreaterVariant(*requested.lead, present.term)))
    return false;
  if (!present.term)
    return requested.lead->specifier.is_any() || (is_unknown_image_ && !requested.is_pinned());
  const std::string& local = requested.lead->specifier.local();
  if (!local.empty() && local != present.term->local) return false;
  const Version& version = present.term->version;
  return requested.Admits(version) || (version.size() < 3 && requested.is_pinned() &&
                                       version.Covers(*requested.lead->specifier.Exact()));
}

// `chosen` is the build that the rest of the step has settled, if it has.
void Replay::InstallFramework(const PackageRequests& requested,
                              const std::optional<PackageTerm>& chosen) {
  std::vector<std::string> extras;
  for (const Request* request : requested.requests) {
    extras.insert(extras.end(), request->extras.begin(), request->extras.end());
  }
  if (requested.lead->without_dependencies && requested.package != "jax") extras.clear();
  const std::string framework(FrameworkOf(requested.package));
  // An image that is not known may hold any release, which then stays.
  if (is_unknown_image_ && !installed_.contains(requested.package) && IsSatisfied(requested, {})) {
    subject_.has_gpu_stack = true;
    return;
  }
  auto present = installed_.find(requested.package);
  if (present == installed_.end() && absl::EndsWith(requested.package, "-gpu") &&
      installed_.contains(framework) && installed_[framework].request == nullptr) {
    present = installed_.find(framework);
  }
  if (present != installed_.end() && IsSatisfied(requested, present->second) &&
      (!chosen || !present->second.term || chosen->version == present->second.term->version)) {
    Installed& kept = present->second;
    if (extras.empty() || !kept.term || kept.request == nullptr) return;
    // The release stays, and gains the extras.
    Request same = *requested.lead;
    same.specifier = *Specifier::Parse(StrCat("==", kept.term->version.ToString()));
    extras.insert(extras.end(), kept.extras.begin(), kept.extras.end());
    const auto with_extras =
        PickWithPip({requested.package, {&same}, &same}, extras, context_, subject_);
    if (with_extras) kept.term->name = with_extras->name;
    kept.extras = extras;
    return;
  }
  // Packages of one framework write the same files, so the later one wins.
  std::erase_if(installed_, [&](const auto& entry) {
    const Request* earlier = entry.second.request;
    return framework != "jax" && FrameworkOf(entry.first) == framework &&
           (earlier == nullptr || earlier->step < requested.lead->step);
  });
  const bool conda = requested.lead->installer == Installer::kConda;
  installed_[requested.package] = {
      .term = chosen  ? chosen
              : conda ? PickWithConda(requested, context_, subject_)
                      : PickWithPip(requested, extras, context_, subject_),
      .extras = extras,
      .request = requested.lead,
      .pinned = requested.is_pinned() || (conda && requested.lead->specifier.Named())};
}

// A package that the matrix lacks may install a framework, or decide its release.
void Replay::ImplyFramework(const Request& request) {
  if (request.installer != Installer::kPip || request.without_dependencies ||
      request.action == Action::kConstrain || request.action == Action::kRemove ||
      request.action == Action::kOverride || is_unknown_image_)
    return;
  const std::optional<std::string> follows = Convention("follows", request.name);
  const std::string framework = follows.value_or(Convention("pulls", request.name).value_or(""));
  if (framework.empty()) return;
  const auto present = std::ranges::find(
      installed_, framework, [](const auto& entry) { return FrameworkOf(entry.first); });
  const auto own = installed_.find(request.name);
  const bool is_known = own != installed_.end() && BuildOf(own->second);
  if (follows && !is_known && request.specifier.Exact()) {
    if (present != installed_.end() && !present->second.pinned &&
        present->second.request->step == request.step) {
      present->second.term.reset();
      subject_.Doubt(
          request.place,
          StrCat("Cannot tell which ", framework, " this release of ", request.name, " installs."),
          Matters::kAlways);
    }
  } else if (!follows && std::ranges::none_of(installed_, [](const auto& entry) {
               return !FrameworkOf(entry.first).empty();
             })) {
    Request any = request;
    any.specifier = Specifier();
    installed_[framework] = {.term = PickWithPip({framework, {&any}, &any}, {}, context_, subject_),
                             .request = &request,
                             .pinned = false,
                             .named = false};
  }
}

// An image's companions stay when a later step replaces its framework.
void Replay::NoteCompanionsLeftBehind() {
  if (image_ == nullptr || !image_->framework_version || !installed_.contains(image_->framework))
    return;
  const Installed& host = installed_.at(image_->framework);
  if (host.request != nullptr && !Sees(*host.request, {})) return;
  for (const absl::string_view name :
       absl::StrSplit(Convention("holds", image_->name).value_or(""), ' ', absl::SkipEmpty())) {
    if (!installed_.contains(std::string(name)) &&
        std::ranges::count(requests_, name, &Request::name) == 0)
      subject_.image_companions.emplace_back(name);
  }
  if (host.request == nullptr) return;
  if (host.term && host.term->version != *image_->framework_version &&
      !subject_.image_companions.empty()) {
    subject_.Add(v1::SEVERITY_WARNING, "", host.request->place,
                 StrCat("This leaves the image's ", JoinWords(subject_.image_companions), " for ",
                        image_->framework, " ", image_->framework_version->ToString(),
                        ", which may then fail to import."));
  }
  for (const auto& [package, request] : image_companions_) {
    if (installed_.contains(package)) continue;
    for (const Version& release : matrix().builds().Releases(package)) {
      const Installed own{.term = PackageTerm{package, release}, .request = request};
      const auto build = matrix().builds().Find(*own.term, subject_.stack.platform());
      if (build && std::ranges::any_of(build->needs(), [&](const Need& need) {
            return need.project == image_->framework &&
                   need.specifier.Exact() == image_->framework_version;
          }))
        installed_[package] = own;
    }
  }
}

void Replay::NoteJaxParts(const Installed& first, const Installed& second) {
  if (first.term->version == second.term->version) return;
  std::vector<Ground> grounds;
  Report report(&grounds);
  CheckTermsOfOneFramework(*context_.matrix, {&*first.term, &*second.term},
                           subject_.stack.platform(), report);
  for (const Ground& ground : grounds) {
    if (ground.severity != v1::SEVERITY_ERROR) {
      subject_.Doubt(second.request->place, MessageOf(ground), Matters::kAlways);
      continue;
    }
    subject_.Add(ground.severity, ground.cause, second.request->place, MessageOf(ground));
    context_.matrix->Cite(ground.facts[0], subject_.findings.back());
  }
}

// jax, jaxlib and the plugins are one build: the pinned release, under the name that says most.
void Replay::MergeJax() {
  std::vector<Installed> parts;
  std::erase_if(installed_, [&](const auto& entry) {
    const bool is_part =
        FrameworkOf(entry.first) == "jax" && entry.second.request != nullptr && entry.second.term;
    if (is_part) parts.push_back(entry.second);
    return is_part;
  });
  if (parts.empty()) return;
  const auto telling = [](const Installed& part) {
    const std::string& name = part.term->name;
    return std::tuple(part.term->libraries.has_value(), absl::StrContains(name, '['),
                      absl::StartsWith(part.term->local, "cuda"), absl::EndsWith(name, "-plugin"),
                      absl::StrContains(name, "-cuda"));
  };
  Installed merged = *std::ranges::max_element(parts, {}, telling);
  for (const Installed& part : parts) {
    for (const Installed& other : parts) {
      if (&other < &part && other.pinned && part.pinned) NoteJaxParts(other, part);
    }
    if (part.pinned && !std::exchange(merged.pinned, true))
      merged.term->version = part.term->version;
  }
  PackageTerm& term = *merged.term;
  if (telling(merged) == telling({.term = PackageTerm()})) {
    if (installed_.contains("jax")) return;  // The image's own jax has its plugin.
    term.build.has_gpu_code = false;
  }
  // Without its extra, a plugin takes NVIDIA's libraries from wherever it finds them.
  static const LazyRE2 kPlugin = {R"(jax-(cuda\d+)-(?:plugin|pjrt))"};
  std::string line;
  if (RE2::FullMatch(term.name, *kPlugin, &line)) term.name = StrCat("jax[", line, "-local]");
  installed_["jax"] = std::move(merged);
}

// Whether it is Python alone, and a lock or a later step has put a framework's GPU package in place
// of the one that it requires. What it brought is judged all the same.
bool Replay::HasReplacedNeed(const Installed& one) const {
  const auto build = BuildOf(one);
  return build && !build->has_gpu_code && FrameworkOf(build->package).empty() &&
         std::ranges::any_of(build->needs(), [&](const Need& need) {
           const auto other = installed_.find(need.name + "-gpu");
           return !installed_.contains(need.name) && other != installed_.end() &&
                  other->second.request != nullptr &&
                  (one.request->locked || other->second.request->step > one.request->step);
         });
}

// A lock or `pip freeze` lists all that GPU packages require, and nothing may ever call those.
void Replay::MarkDependencies() {
  std::set<int> frozen;
  for (const Request* request : requests_) {
    if (IsOfKind(request->name, NameKind::kLibrary) && request->specifier.Exact())
      frozen.insert(request->step);
  }
  std::set<std::string> required;
  for (const auto& [package, one] : installed_) {
    const auto build = BuildOf(one);
    if (!build || !(build->has_gpu_code || build->is_cpu_build)) continue;
    for (const Need& need : build->needs()) {
      if (need.project != build->bound_to && FrameworkOf(need.project).empty())
        required.insert(need.project);
    }
  }
  for (auto& [package, one] : installed_) {
    const auto whole = installed_.find(Convention("piece", package).value_or(""));
    if (one.term && whole != installed_.end() && whole->second.term &&
        whole->second.term->version == one.term->version)
      one.term.reset();
    if (one.request == nullptr || !one.term) continue;
    if (HasReplacedNeed(one)) {
      one.term.reset();
      continue;
    }
    const bool is_listed =
        one.request->indirect || (!one.request->locked && frozen.contains(one.request->step));
    const bool is_optional =
        IsOfKind(package, NameKind::kOptional) && IsOfKind(package, NameKind::kGpu);
    if (is_listed && required.contains(package)) one.term->is_dependency = true;
    if (is_optional && !failed_ &&
        (one.term->is_dependency || (one.request->indirect && !one.request->may_be_direct) ||
         (!one.pinned && required.contains(package))))
      one.term.reset();
  }
}

// Whether a pinned package bounds the project's release.
bool Replay::IsHeldBy(const Installed& holder, const std::string& project) const {
  const auto build = holder.pinned ? BuildOf(holder) : std::nullopt;
  const std::set<Version>& releases = matrix().builds().Releases(project);
  return build && !releases.empty() && std::ranges::any_of(build->needs(), [&](const Need& need) {
           return need.project == project &&
                  (need.specifier.Exact() || !need.specifier.Contains(*releases.rbegin()) ||
                   (project == build->bound_to && build->bound_versions));
         });
}

// The extensions that use C++ symbols of one series of their host and stand beside another, with
// that host. Such a broken pin does harm.
std::set<std::string> Replay::BrokenBindings() const {
  std::set<std::string> names;
  for (const auto& [package, one] : installed_) {
    const auto build = BuildOf(one);
    const auto host = build ? installed_.find(std::string(build->bound_to)) : installed_.end();
    if (host == installed_.end() || !host->second.term || host->second.term->range ||
        build->abi.value.empty() || build->abi.value == "stable")
      continue;
    for (const Need& need : build->needs()) {
      if (need.project == host->first && need.if_extras.empty() &&
          !need.specifier.Overlaps(host->second.term->version.Series()))
        names.insert({package, host->first});
    }
  }
  return names;
}

void Replay::FillSubject() {
  Terms all;
  Terms named;  // With what the others follow from.
  std::map<std::string, const Request*> requests;
  int last_step = 0;
  bool has_gpu_package =
      !subject_.stack.packages.empty() || (image_ != nullptr && !image_->framework.empty());
  for (const auto& [package, one] : installed_) {
    if (one.request == nullptr || !one.term) continue;
    const std::string project(ProjectOf(package));
    const bool is_framework = !FrameworkOf(package).empty();
    const auto build = BuildOf(one);
    // Any other package only had a say in which releases were picked.
    const bool uses_gpu = is_framework || IsOfKind(package, NameKind::kGpu) ||
                          (build && build->has_gpu_code) || !one.term->local.empty();
    const bool is_bounded = build && IsOfKind(package, NameKind::kOptional) &&
                            !IsOfKind(package, NameKind::kLibrary) && one.named &&
                            !one.request->specifier.Contains(Version{UINT32_MAX});
    if (!uses_gpu && !is_bounded && !failed_) continue;
    last_step = std::max(last_step, one.request->step);
    std::erase_if(subject_.stack.packages,
                  [&](const PackageTerm& module) { return module.name == project; });
    subject_.places[project] = one.request->place;
    if (one.named) subject_.requests[project] = *one.request;
    all.push_back(*one.term);
    requests[one.term->name] = one.request;
    if (one.named || is_framework || !one.term->local.empty() ||
        (build && build->UsesSystemLibraries() && !one.term->is_dependency))
      named.push_back(*one.term);
    const bool is_decided = !one.named && std::ranges::any_of(installed_, [&](const auto& other) {
      return IsHeldBy(other.second, project);
    });
    has_gpu_package |= uses_gpu;
    subject_.framework_is_implied |=
        is_framework && !one.named && !IsOfKind(one.request->name, NameKind::kGpu);
    if (one.pinned || is_decided || !uses_gpu || (!one.named && !is_framework) || one.term->range)
      continue;
    subject_.framework_is_open |= is_framework;
    subject_.Add(v1::SEVERITY_WARNING, "", one.request->place,
                 StrCat(package, " is unpinned. It is judged as ", ToTerm(*one.term),
                        ", which the installer would pick today."));
    subject_.findings.back().add_subjects(project);
  }
  // A bound on a package of the processor matters only to the GPU packages beside it.
  if (!has_gpu_package) return;
  // Where a later step, --no-deps or an override has broken a pin, only harm counts.
  const std::optional<Terms> fresh = failed_ ? std::nullopt : Resolve(named);
  const bool follows = fresh && std::ranges::all_of(all, [&](const PackageTerm& term) {
                         return std::ranges::count(*fresh, ToTerm(term), ToTerm) > 0 ||
                                std::ranges::count(named, term) > 0;
                       });
  const std::set<std::string> broken = BrokenBindings();
  for (PackageTerm& term : follows ? named : all) {
    const Request& request = *requests.at(term.name);
    term.installed = !follows && !broken.contains(term.name) &&
                     (request.step < last_step || request.without_dependencies || request.locked ||
                      request.action == Action::kOverride);
    subject_.stack.packages.push_back(std::move(term));
  }
  // Left unnamed, the image's framework would give way to the release that the extension asks for.
  if (image_ != nullptr && broken.contains(image_->framework) &&
      installed_[image_->framework].request == nullptr)
    subject_.stack.packages.push_back(*installed_[image_->framework].term);
  std::ranges::stable_partition(subject_.stack.packages, [](const PackageTerm& term) {
    return !FrameworkOf(term.name).empty();
  });
}

}  // namespace gpucompat
