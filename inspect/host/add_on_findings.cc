#include "inspect/host/add_on_findings.h"

#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "inspect/host/host_findings.h"
#include "inspect/host/python/add_on_process.h"
#include "matrix/causes.h"
#include "matrix/check.h"
#include "matrix/spec/names.h"
#include "matrix/spec/terms.h"
#include "util/demangle.h"
#include "util/text.h"

namespace gpucompat {
namespace {

using absl::StrCat;

class AddOnExaminer {
 public:
  AddOnExaminer(const HostSurvey& survey, const JudgedAddOn& add_on, Examination& examination)
      : survey_(survey),
        add_on_(add_on),
        files_(add_on.files),
        examination_(examination),
        owner_term_(add_on.owner == nullptr ? "" : ToTerm(add_on.owner->term)) {}

  // Returns whether anything tells how it fares.
  bool Run() && {
    if (add_on_.term) examination_.stack = WithPackage(examination_.stack, *add_on_.term);
    if (!add_on_.term && !files_.broken_pin.empty()) {
      Add(v1::SEVERITY_WARNING, cause::kPackageConflict,
          StrCat("is installed, but ", files_.broken_pin));
    }
    for (const std::string& problem : files_.problems)
      Add(UnlessOptional(v1::SEVERITY_UNKNOWN), "", "has a file that cannot be read, " + problem);
    if (!files_.numpy1_module.empty()) {
      Fail(AddOnFault::Kind::kNumpy, cause::kExtensionMismatch,
           StrCat("is compiled with NumPy 1, and numpy ", survey_.python.Find("numpy")->version,
                  " refuses its ", BaseName(files_.numpy1_module)));
    }
    if (add_on_.owner != nullptr) {
      ExamineBound();
    } else if (!files_.needs.bound_to().empty() && !files_.libraries.empty()) {
      Add(UnlessOptional(v1::SEVERITY_ERROR), cause::kLibraryMissing,
          StrCat("is compiled against ", files_.needs.bound_to(), ", which is not installed"));
    } else {
      ExamineAlone();
    }
    if (!add_on_.term && files_.HasKernels()) JudgeKernels();
    return has_finding_ || add_on_.term;
  }

 private:
  void Add(v1::Severity severity, absl::string_view cause, const std::string& predicate) {
    has_finding_ = true;
    const bool is_note = severity == v1::SEVERITY_INFO;
    v1::Finding& finding = examination_.findings.emplace_back(
        HostFinding(severity, is_note ? "" : cause, StrCat(files_.Label(), " ", predicate, "."),
                    files_.distribution.metadata));
    finding.add_subjects(files_.term.name);
    if (severity == v1::SEVERITY_UNKNOWN) examination_.unjudged_add_ons.push_back(files_.Label());
  }

  // Whatever requires it may never call it.
  v1::Severity UnlessOptional(v1::Severity severity) const {
    return files_.term.is_dependency ? v1::SEVERITY_INFO : severity;
  }

  // Kernels that another package requires are nearly always imported with it.
  void Fail(AddOnFault::Kind kind, absl::string_view cause, const std::string& predicate) {
    if (files_.term.is_dependency && !files_.HasKernels() && !add_on_.term) {
      return Add(v1::SEVERITY_INFO, "", predicate + ". What requires it may do without it");
    }
    Add(v1::SEVERITY_ERROR, cause, predicate);
    examination_.add_on_faults.push_back({&add_on_, kind});
  }

  void Mismatch(const std::string& predicate) {
    Fail(AddOnFault::Kind::kMismatch, cause::kExtensionMismatch, predicate);
  }

  std::string Lacks(const MissingSymbols& missing) const {
    return StrCat(BaseName(missing.library), " needs ", Printable(Demangled(missing.first)),
                  missing.count > 1 ? StrCat(" and ", missing.count - 1, " more") : "", ", which ",
                  owner_term_, " does not export");
  }

  void ExamineBound() {
    const Framework& owner = *add_on_.owner;
    const auto process =
        std::ranges::find(examination_.processes, &owner, &ExaminedProcess::framework);
    if (process == examination_.processes.end()) return;  // It is CPU-only, which says it all.
    const Loader& loader = process->loaded.loader;
    AddOnLoad load = SimulateAddOn(loader, files_, {}, survey_.recorded);
    if (!load.missing && (add_on_.term || !files_.term.is_dependency))
      load.missing = FindUnresolvedPart(loader, files_, survey_.recorded);
    if (load.missing)
      return Mismatch(StrCat("is built for another ", owner.name, ": ", Lacks(*load.missing)));
    if (BreaksPin() || (!add_on_.term && IsForOtherCuda())) return;
    // The framework's own failures come first, and may be all that there is to these.
    if (!process->loaded.failures.empty()) {
      has_finding_ = true;
    } else if (!load.failures.empty()) {
      if (!add_on_.term || !HasOtherCudaMajor()) ReportFailures(load.failures);
    } else if (load.takes_symbols) {
      ReportResolved();
    }
  }

  // Code for the stable ABI runs on later releases too, and other code on one series.
  bool BreaksPin() {
    const Framework& owner = *add_on_.owner;
    const PackageRequirement* pin = files_.Requires(owner.name);
    if (pin == nullptr || pin->specifier.Contains(owner.term.version.Prefix(3)) ||
        pin->specifier.Contains(owner.term.version)) {
      return false;
    }
    const std::string predicate = StrCat("requires ", owner.name, pin->specifier.text(), ", but ",
                                         owner_term_, " is installed");
    const Version series = owner.term.version.Series();
    const std::optional<Version> lowest = pin->specifier.Lowest();
    const bool is_earlier = lowest && series < lowest->Series();
    if (!files_.needs.bound_to().empty() && !pin->specifier.Overlaps(series) &&
        (is_earlier || (files_.needs.abi() != "stable" && files_.needs.for_cuda().empty()))) {
      Mismatch(predicate);
      return true;
    }
    if (!add_on_.term) Add(v1::SEVERITY_WARNING, cause::kPackageConflict, predicate);
    return false;
  }

  std::optional<Version> OwnCuda() const {
    const std::optional<Version> stated = ParseCuda(files_.variant);
    return stated ? stated : Version::Parse(files_.needs.cuda());
  }

  bool HasOtherCudaMajor() const {
    const std::optional<Version>& cuda = add_on_.owner->term.build.cuda;
    return cuda && OwnCuda() && (*OwnCuda())[0] != (*cuda)[0];
  }

  bool IsForOtherCuda() {
    const std::optional<Version>& cuda = add_on_.owner->term.build.cuda;
    if (files_.variant == "cpu" && !IsOfKind(files_.term.name, NameKind::kCpuSuffices)) {
      Add(UnlessOptional(v1::SEVERITY_UNKNOWN), "", "is a CPU-only build");
    } else if (files_.lacks_sibling) {
      Mismatch(
          StrCat("has no library for CUDA ", cuda->ToString(), ", which ", owner_term_, " uses"));
    } else if (HasOtherCudaMajor()) {
      Mismatch(StrCat("is built for CUDA ", OwnCuda()->ToString(), ", but ", owner_term_, " for ",
                      cuda->ToString()));
    } else {
      const std::optional<Version> stated = ParseCuda(files_.variant);
      if (stated && cuda && stated->Series() != cuda->Series() && !files_.term.is_dependency) {
        Add(v1::SEVERITY_WARNING, "",
            StrCat("is built for CUDA ", stated->ToString(), ", and ", owner_term_, " for ",
                   cuda->ToString(), ". Some packages refuse that when they are imported"));
      }
      return false;
    }
    return true;
  }

  // Symbols show that it loads, and not that the classes behind them are laid out alike.
  void ReportResolved() {
    const Framework& owner = *add_on_.owner;
    const PackageRequirement* pin = files_.Requires(owner.name);
    const std::optional<Version> lowest = pin == nullptr ? std::nullopt : pin->specifier.Lowest();
    const std::string finds = StrCat("finds every symbol that it needs in ", owner_term_);
    if (add_on_.term || files_.needs.abi() == "stable" ||
        (lowest && lowest->Series() == owner.term.version.Series())) {
      return Add(v1::SEVERITY_INFO, "", finds);
    }
    Add(UnlessOptional(v1::SEVERITY_WARNING), "",
        StrCat(finds, ", but does not say which ", owner.name, " it was compiled for"));
  }

  bool IsInWheels(const LoadFailure& failure) const {
    return failure.kind == LoadFailure::Kind::kNotFound &&
           FindRecorded(survey_.recorded, failure.name) != nullptr;
  }

  // The driver has to run the CUDA that loads, which need not be the one that it was built with.
  void NoteLoadedCuda(const AddOnLoad& load) {
    if (!add_on_.term || add_on_.sonames.empty() || !load.cuda || load.cuda->size() < 2) return;
    for (PackageTerm& term : examination_.stack.packages) {
      if (term.name == add_on_.term->name && term.libraries) term.libraries->cuda = load.cuda;
    }
  }

  void ExamineAlone() {
    if (files_.libraries.empty()) return;
    const Loader python(*examination_.host, survey_.system, survey_.python.executable);
    const AddOnLoad load = SimulateAddOn(python, files_, add_on_.sonames, survey_.recorded);
    if (load.ok()) return NoteLoadedCuda(load);
    for (const ExaminedProcess& process : examination_.processes) {
      if (process.framework == nullptr) continue;
      const std::vector<LoadFailure> left =
          SimulateAddOn(process.loaded.loader, files_, add_on_.sonames, survey_.recorded).failures;
      if (left.size() >= load.failures.size() ||
          !absl::c_all_of(left, [&](const LoadFailure& one) { return IsInWheels(one); })) {
        continue;
      }
      if (!files_.term.is_dependency)
        absl::c_copy(load.failures, std::back_inserter(examination_.add_on_failures));
      return Add(
          UnlessOptional(v1::SEVERITY_WARNING), cause::kLibraryMissing,
          StrCat("finds its libraries only if ", process.framework->name, " is imported first",
                 left.empty() ? "" : StrCat(", and ", left.front().name, " not even then")));
    }
    ReportFailures(load.failures);
  }

  void ReportFailures(const std::vector<LoadFailure>& failures) {
    std::vector<std::string> absent;
    for (const LoadFailure& failure : failures) {
      if (failure.kind == LoadFailure::Kind::kNotFound) absent.push_back(failure.name);
    }
    const auto other = absl::c_find_if(
        failures, [](const LoadFailure& one) { return one.kind != LoadFailure::Kind::kNotFound; });
    v1::Finding finding =
        HostFinding(v1::SEVERITY_ERROR, cause::kLibraryMissing,
                    StrCat("it needs ", JoinWords(absent), ", which the loader does not find."));
    if (other != failures.end()) finding = ExplainLoadFailure(*other);
    std::string reason = finding.message();
    reason.pop_back();
    const bool is_too_old = finding.cause() == cause::kPlatformTooOld;
    if (files_.term.is_dependency && !(is_too_old && add_on_.term)) {
      return Add(v1::SEVERITY_INFO, "",
                 StrCat("does not load: ", reason, ". What requires it may do without it"));
    }
    Add(finding.severity(), finding.cause(), "does not load: " + reason);
    absl::c_copy(failures, std::back_inserter(examination_.add_on_failures));
    if (finding.severity() != v1::SEVERITY_ERROR) return;
    examination_.add_on_faults.push_back(
        {&add_on_, is_too_old ? AddOnFault::Kind::kPlatform : AddOnFault::Kind::kLibraries,
         absent});
  }

  void JudgeKernels() {
    if (survey_.kernels == nullptr) return;
    const auto gravest = [&](const Stack& stack) {
      return Check(*survey_.kernels, stack, {.fixes = false, .requirements = false}).findings(0);
    };
    Stack stack = KernelsOn(examination_.stack, files_);
    v1::Finding finding = gravest(stack);
    // The runtime that asks for a driver is then the framework's.
    if (add_on_.owner != nullptr && finding.cause() != cause::kPtxTooNew) {
      stack.driver.reset();
      finding = gravest(stack);
    }
    if (finding.severity() == v1::SEVERITY_INFO) {
      const v1::Wheel& needs = files_.needs;
      const auto& targets = needs.cubins().empty() ? needs.ptx() : needs.cubins();
      if (has_finding_) return;
      return Add(v1::SEVERITY_INFO, "",
                 "has code for " + JoinWords({targets.begin(), targets.end()}));
    }
    has_finding_ = true;
    auto& sources = *finding.mutable_sources();
    sources.erase(std::remove_if(sources.begin(), sources.end(),
                                 [](const v1::Citation& one) { return one.url().empty(); }),
                  sources.end());
    finding.set_file(files_.distribution.metadata);
    if (files_.term.is_dependency) {
      finding.set_severity(v1::SEVERITY_INFO);
      finding.clear_cause();
      absl::StrAppend(finding.mutable_message(), " What requires it may do without it.");
    } else if (finding.severity() == v1::SEVERITY_ERROR) {
      examination_.add_on_faults.push_back({&add_on_, AddOnFault::Kind::kKernels});
    } else if (finding.severity() == v1::SEVERITY_UNKNOWN) {
      examination_.unjudged_add_ons.push_back(files_.Label());
    }
    examination_.findings.push_back(std::move(finding));
  }

  const HostSurvey& survey_;
  const JudgedAddOn& add_on_;
  const AddOn& files_;
  Examination& examination_;
  const std::string owner_term_;
  bool has_finding_ = false;
};

}  // namespace

void ExamineAddOns(const HostSurvey& survey, Examination& examination) {
  std::vector<std::string> unjudged;
  std::vector<std::string> optional;
  for (const JudgedAddOn& add_on : survey.add_ons) {
    if (AddOnExaminer(survey, add_on, examination).Run()) continue;
    (add_on.files.term.is_dependency ? optional : unjudged).push_back(add_on.files.Label());
  }
  if (!unjudged.empty()) {
    examination.findings.push_back(HostFinding(
        v1::SEVERITY_UNKNOWN, "",
        StrCat("Nothing tells whether the GPU code of ", JoinWords(unjudged), " runs here.")));
    absl::c_move(unjudged, std::back_inserter(examination.unjudged_add_ons));
  }
  if (!optional.empty()) {
    examination.findings.push_back(
        HostFinding(v1::SEVERITY_INFO, "",
                    StrCat("These come with other packages, and hold no kernels to judge: ",
                           JoinWords(optional), ".")));
  }
}

}  // namespace gpucompat
