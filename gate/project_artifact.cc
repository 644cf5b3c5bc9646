// Judges what a project's files would install, and points each finding at its line.
#include <algorithm>

#include "absl/strings/str_join.h"
#include "gate/artifact.h"
#include "gate/edits.h"
#include "gate/fleet.h"
#include "gate/library_pins.h"
#include "gate/own_fixes.h"
#include "inspect/project/shell/command_words.h"
#include "matrix/causes.h"
#include "matrix/spec/names.h"
#include "matrix/spec/terms.h"
#include "util/status.h"
#include "util/text.h"

namespace gpucompat {
namespace {

using absl::StrCat;
using Matters = Unresolved::Matters;

bool IsAboutLibraries(const v1::Finding& finding) {
  const std::string& name = finding.cause();
  return name == cause::kLibraryMissing || name == cause::kCudaMismatch ||
         name == cause::kCudnnMismatch || name == cause::kLibdeviceMissing ||
         name == cause::kPtxasUnusable;
}

class ProjectArtifact final : public Artifact {
 public:
  // `options` are null for a subject that no file stands behind.
  ProjectArtifact(const Matrix& matrix, ProjectSubject read,
                  std::shared_ptr<const ProjectOptions> options)
      : matrix_(matrix), read_(std::move(read)), options_(std::move(options)) {}

  Place PlaceOf(const std::string& part) const override {
    const auto found = subject_.places.find(part);
    return found == subject_.places.end() ? subject_.place : found->second;
  }

  Stack software() const override { return subject_.stack; }

  void RestateFixes(const std::vector<Stack>& hosts, std::vector<v1::Fix>& fixes) const override {
    if (options_ == nullptr) return;
    const auto mends_on = [&](const std::vector<Stack>& targets, const Overlay& overlay) {
      ProjectOptions edited = *options_;
      edited.overlay = overlay;
      std::optional<Subject> again = ReadAgain(matrix_, read_, edited);
      if (!again) return false;
      const ProjectArtifact after(matrix_, {*std::move(again)}, nullptr);
      // No edit is asked to settle what was not known before it.
      return std::ranges::all_of(targets, [&](const Stack& host) {
        const Problems left = after.ProblemsOn(host);
        return left.empty() ||
               (!left.contains(kFails) && std::ranges::includes(ProblemsOn(host), left));
      });
    };
    KeepOwnLibraries(matrix_, subject_, hosts, fixes);
    RestateAsEdits(matrix_, subject_, options_->overlay, hosts, mends_on, fixes);
    const auto mends = [&](const Overlay& overlay) { return mends_on(hosts, overlay); };
    AddOwnFix(matrix_, subject_, hosts, options_->overlay, mends, fixes);
  }

  const Place& place() const override { return subject_.place; }
  const std::string& name() const override { return subject_.name; }
  std::vector<Unresolved> unresolved() const override { return subject_.unresolved; }

  absl::StatusOr<v1::CheckResponse> Judge(const Stack& host,
                                          const CheckOptions& options) const override {
    Subject own{.findings = subject_.findings};
    v1::CheckResponse response;
    const Stack stack = WithLibcuda(OnHost(subject_.stack, host), own);
    // A GPU alone does not say that its host is x86-64.
    const Arch arch = matrix_.PlatformOf(host).arch;
    if (arch != subject_.arch && (arch != Arch::kX86_64 || host.arch || !host.instances.empty())) {
      own.Add(v1::SEVERITY_UNKNOWN, "", subject_.place,
              StrCat("The image is built for ", ArchName(subject_.arch), ", and the hosts are ",
                     ArchName(arch), ". Remove --platform from its FROM line."));
    }
    CheckOptions worded = options;
    if (subject_.kind == Setup::Kind::kContainer) worded.medium = Medium::kDockerfile;
    if (HasSoftware()) response = Check(matrix_, stack, worded);
    if (subject_.kind == Setup::Kind::kContainer) KeepHostsRequirements(response, own);
    auto& findings = *response.mutable_findings();
    findings.erase(std::remove_if(findings.begin(), findings.end(),
                                  [&](const v1::Finding& one) { return RestsOnUnknownImage(one); }),
                   findings.end());
    for (v1::Finding& finding : findings) {
      PointAtItsLine(finding);
      if (IsBrokenLater(finding)) finding.set_cause(std::string(cause::kExtensionMismatch));
      // A job's framework may well bring its own CUDA, whatever module is loaded.
      if (subject_.kind == Setup::Kind::kJob && !subject_.has_framework &&
          finding.severity() == v1::SEVERITY_ERROR) {
        finding.set_severity(v1::SEVERITY_UNKNOWN);
        finding.clear_cause();
      }
    }
    if (!subject_.has_gpu_stack) {
      own.Add(v1::SEVERITY_UNKNOWN, "", subject_.place,
              "No GPU stack was found: no GPU package and no CUDA.");
    } else if (subject_.kind == Setup::Kind::kJob && !subject_.has_framework) {
      own.Add(v1::SEVERITY_UNKNOWN, "", subject_.place,
              "Cannot tell which framework the job runs. Name its requirements file too, or give a "
              "term such as torch=2.6.0.");
    }
    for (v1::Finding& finding : own.findings) *response.add_findings() = std::move(finding);
    WeighDoubts(response);
    if (options.fixes) AddRemedies(host, response);
    return response;
  }

 private:
  using Problems = std::set<std::string>;  // What is not known, in words, and kFails for any error.
  static constexpr const char* kFails = "";

  Problems ProblemsOn(const Stack& host) const {
    const auto judged = Judge(host, {.fixes = false, .requirements = false});
    if (!judged.ok()) return {kFails};
    Problems problems;
    for (const v1::Finding& finding : judged->findings()) {
      if (finding.severity() == v1::SEVERITY_ERROR) problems.insert(kFails);
      if (finding.severity() == v1::SEVERITY_UNKNOWN) problems.insert(finding.message());
    }
    return problems;
  }

  // A container has its own Python and glibc, so neither is asked of its hosts.
  void KeepHostsRequirements(v1::CheckResponse& response, Subject& own) const {
    for (v1::Requirement& one : std::exchange(*response.mutable_requirements(), {})) {
      if (!IsOneOf(one.name(), "glibc python")) {
        *response.add_requirements() = std::move(one);
      } else if (!subject_.python && one.name() == "python") {
        own.Add(v1::SEVERITY_INFO, "", PlaceOf("image"),
                StrCat("The image's Python is not known, and must be ", one.summary(), "."));
      }
    }
  }

  // The judge takes the newest framework where none is named, but an unknown image may hold one.
  bool RestsOnUnknownImage(const v1::Finding& finding) const {
    const Stack& stack = subject_.stack;
    return subject_.kind == Setup::Kind::kContainer && stack.image.empty() &&
           std::ranges::any_of(finding.subjects(), [&](const std::string& name) {
             return !FrameworkOf(name).empty() && !subject_.places.contains(name) &&
                    std::ranges::count(stack.packages, name, &PackageTerm::name) == 0;
           });
  }

  // No installer refuses a pin that only a later step breaks. It fails where the extension loads.
  bool IsBrokenLater(const v1::Finding& finding) const {
    std::set<int> steps;
    for (const std::string& name : finding.subjects()) {
      if (subject_.requests.contains(name)) steps.insert(subject_.requests.at(name).step);
    }
    return finding.cause() == cause::kPackageConflict && finding.severity() == v1::SEVERITY_ERROR &&
           steps.size() > 1;
  }

  bool HasSoftware() const {
    const Stack& stack = subject_.stack;
    const std::optional<ImageContents> image = matrix_.images().Find(stack.image);
    return subject_.has_framework || stack.cuda || stack.cudnn || (image && image->cuda) ||
           subject_.places.contains("module") || stack.tensorrt || !stack.source_builds.empty();
  }

  Stack WithLibcuda(Stack stack, Subject& own) const {
    if (!subject_.compat) return stack;
    const std::string branch = StrCat("R", (*subject_.compat)[0]);
    const Place& where = subject_.places.at("compat");
    if (!stack.driver) {
      own.Add(v1::SEVERITY_WARNING, "", where,
              StrCat("The compat folder on LD_LIBRARY_PATH holds the libcuda of ", branch,
                     ". It works only over an older driver on a data-centre GPU, and fails with "
                     "any newer one."));
    } else if ((*stack.driver)[0] == (*subject_.compat)[0]) {
      own.Add(v1::SEVERITY_UNKNOWN, "", where,
              StrCat("The compat folder on LD_LIBRARY_PATH holds some libcuda of ", branch,
                     ", and fails if the host's is later. Take it off the path, or gate the built "
                     "image."));
    } else {
      stack.libcuda = subject_.compat;
      stack.libcuda_is_compat = true;
    }
    return stack;
  }

  // The parts that a finding is about, the one to change first.
  std::vector<std::string> PartsOf(const v1::Finding& finding) const {
    const std::string first = finding.subjects().empty() ? "" : finding.subjects(0);
    if (first == "compat") return {subject_.compat ? "compat" : "image"};
    if (finding.cause() == cause::kCompilerMismatch || first == "targets" || first == "source")
      return {first, "source"};
    if (subject_.stack.container.variables.contains(first) || first == "image") return {first};
    const std::vector<PackageTerm>& packages = subject_.stack.packages;
    const auto named =
        std::ranges::find_first_of(finding.subjects(), packages, {}, {},
                                   [](const PackageTerm& term) { return ProjectOf(term.name); });
    const std::optional<ImageContents> image = matrix_.images().Find(subject_.stack.image);
    const bool is_images = image && !first.empty() && first == image->framework;
    const std::string package = named != finding.subjects().end() ? *named
                                : packages.empty() || is_images
                                    ? "image"
                                    : std::string(ProjectOf(packages[0].name));
    const std::string& name = finding.cause();
    if (name == cause::kPlatformTooOld) return {"image", package};
    if (name == cause::kPackageConflict || name == cause::kExtensionMismatch)
      return {finding.subjects().begin(), finding.subjects().end()};
    if (name == cause::kPythonUnsupported) return {package, "python"};
    if (name == cause::kCudnnMismatch) return {"cudnn", package, "image"};
    if (name == cause::kCudaMismatch)
      return {"module", package, subject_.places.contains("cuda") ? "cuda" : "image"};
    if (IsAboutLibraries(finding)) return {"image", package};
    for (const char* part : {"cuda", "module", "image"}) {
      if (subject_.places.contains(part) && packages.empty()) return {part};
    }
    return {package};
  }

  void PointAtItsLine(v1::Finding& finding) const {
    std::vector<Place> places;
    for (const std::string& part : PartsOf(finding)) {
      const auto found = subject_.places.find(part);
      if (found != subject_.places.end() && found->second.line > 0 &&
          std::ranges::count(places, found->second) == 0) {
        places.push_back(found->second);
      }
    }
    if (places.empty()) places.push_back(subject_.place);
    Locate(places[0], finding);
    if (places.size() > 1 && finding.severity() == v1::SEVERITY_ERROR) {
      absl::StrAppend(finding.mutable_message(), " See also ", Printable(places[1].ToString()),
                      ".");
    }
  }

  void WeighDoubts(v1::CheckResponse& response) const {
    auto& findings = *response.mutable_findings();
    const bool lacks_libraries = std::ranges::any_of(findings, IsAboutLibraries);
    bool may_have_libraries = false;
    Subject doubts;
    for (const Unresolved& doubt : subject_.unresolved) {
      const bool for_libraries = doubt.matters == Matters::kForLibraries && lacks_libraries;
      may_have_libraries |= for_libraries;
      if (for_libraries || doubt.matters == Matters::kAlways ||
          (doubt.matters == Matters::kWithoutFramework && !subject_.has_framework)) {
        doubts.Add(v1::SEVERITY_UNKNOWN, "", doubt.place, doubt.message);
      }
    }
    for (v1::Finding& finding : findings) {
      if (!may_have_libraries || !IsAboutLibraries(finding)) continue;
      finding.set_severity(v1::SEVERITY_UNKNOWN);
      finding.clear_cause();
    }
    for (v1::Finding& finding : doubts.findings) *response.add_findings() = std::move(finding);
  }

  void AddRemedies(const Stack& host, v1::CheckResponse& response) const {
    auto judged = std::exchange(*response.mutable_fixes(), {});
    for (const ProjectRemedy& remedy : subject_.remedies) {
      const Stack after = OnHost(remedy.after.value_or(subject_.stack), host);
      if (remedy.after && !Works(gpucompat::Judge(matrix_, after))) continue;
      v1::Fix& fix = *response.add_fixes() = remedy.fix;
      fix.set_kind(v1::FIX_KIND_ENVIRONMENT);
      for (std::string& term : ToTerms(after)) fix.add_stack(std::move(term));
    }
    for (v1::Fix& fix : judged) *response.add_fixes() = std::move(fix);
  }

  const Matrix& matrix_;
  ProjectSubject read_;
  const Subject& subject_ = read_.subject;
  std::shared_ptr<const ProjectOptions> options_;
};

}  // namespace

std::unique_ptr<Artifact> MakeProjectArtifact(const Matrix& matrix, ProjectSubject read,
                                              std::shared_ptr<const ProjectOptions> options) {
  return std::make_unique<ProjectArtifact>(matrix, std::move(read), std::move(options));
}

std::unique_ptr<Artifact> MakeTermsArtifact(const Matrix& matrix, const Stack& terms) {
  Subject subject{.stack = WithoutHost(terms),
                  .arch = terms.platform().arch,
                  .has_framework = true,
                  .has_gpu_stack = true};
  Stack named = subject.stack;
  named.arch.reset();
  subject.name = absl::StrJoin(ToTerms(named), " ");
  return MakeProjectArtifact(matrix, {std::move(subject)}, nullptr);
}

}  // namespace gpucompat
