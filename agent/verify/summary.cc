#include "agent/verify/summary.h"

#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "inspect/host/python/recipes.h"
#include "matrix/causes.h"
#include "util/text.h"

namespace gpucompat {
namespace {

using absl::StrCat;

constexpr std::size_t kMostNamedProbes = 4;
constexpr const char* kDoctorExpects = "No probe failed, but doctor expects other work to: ";

void AddNew(std::vector<std::string>& words, const std::string& word) {
  if (!absl::c_linear_search(words, word)) words.push_back(word);
}

// Results that one sentence can tell.
struct Group {
  const Judgement* first;
  std::vector<std::string> probes;
  std::vector<std::string> gpus;

  std::string Where() const {
    std::string text =
        probes.size() > kMostNamedProbes ? StrCat(probes.size(), " probes") : JoinWords(probes);
    if (gpus.empty()) return text;
    return StrCat(text, gpus.size() > 1 ? " on GPUs " : " on GPU ", JoinWords(gpus));
  }
};

class Summary {
 public:
  Summary(const RunRecord& run, v1::VerifyResponse& response) : run_(run), response_(response) {}

  void Write() {
    for (const Group& group : Groups()) AddGroup(group);
    for (const ExaminedEnvironment& examined : run_.environments) AddEnvironment(examined);
    NoteAddOnsThatDidNoWork();
    for (const std::string& sign : run_.unreached) Add(v1::SEVERITY_UNKNOWN, sign);
    for (const v1::VerifiedGpu& gpu : response_.host().gpus()) AddPasses(gpu);
    if (response_.host().test_double()) {
      Add(v1::SEVERITY_WARNING, "The driver is a test double, so nothing ran on hardware.");
    }
    if (run_.partial) {
      Add(v1::SEVERITY_WARNING, "Only the probes that were named ran, so no stack is vouched for.");
    }
    const bool has_reason = absl::c_any_of(response_.findings(), [](const v1::Finding& finding) {
      return finding.severity() >= v1::SEVERITY_UNKNOWN;
    });
    if (!has_reason && (response_.host().gpus().empty() || has_idle_gpu_)) {
      Add(v1::SEVERITY_UNKNOWN, "No work ran on a GPU.");
    }
    Conclusion conclusion = Conclude(*response_.mutable_findings());
    response_.set_verdict(conclusion.verdict);
    response_.set_cause(std::move(conclusion.cause));
    if (response_.verdict() == v1::VERDICT_INCOMPATIBLE) AddFixes();
  }

 private:
  v1::Finding& Add(v1::Severity severity, std::string message) {
    v1::Finding& finding = *response_.add_findings();
    finding.set_severity(severity);
    finding.set_message(std::move(message));
    return finding;
  }

  void Copy(const v1::Finding& finding) {
    const auto same = [&](const v1::Finding& other) {
      return other.message() == finding.message();
    };
    if (absl::c_none_of(response_.findings(), same)) *response_.add_findings() = finding;
  }

  v1::Basis BasisOfRun(bool on_gpu) const {
    return on_gpu && !response_.host().test_double() ? v1::BASIS_VERIFIED : v1::BASIS_DERIVED;
  }

  std::vector<Group> Groups() const {
    std::vector<Group> groups;
    for (const Judgement& judgement : run_.judgements) {
      const v1::ProbeResult& result = judgement.result;
      if (result.outcome() != v1::PROBE_OUTCOME_FAIL && !result.gap()) continue;
      auto group = absl::c_find_if(groups, [&](const Group& other) {
        const v1::ProbeResult& first = other.first->result;
        return first.outcome() == result.outcome() && first.cause() == result.cause() &&
               first.message() == result.message();
      });
      if (group == groups.end()) group = groups.insert(group, {&judgement});
      AddNew(group->probes, result.probe());
      if (result.gpu() >= 0) AddNew(group->gpus, StrCat(result.gpu()));
    }
    return groups;
  }

  const ExaminedEnvironment& EnvironmentOf(const v1::ProbeResult& result) const {
    for (const auto* list : {&run_.environments, &run_.add_ons}) {
      for (const ExaminedEnvironment& examined : *list) {
        if (examined.environment.term == result.environment()) return examined;
      }
    }
    return run_.environments.front();
  }

  // Where ordinary training does not go through XLA, only those who ask for XLA miss its tools.
  bool OnlyLimitsXla(const v1::ProbeResult& result) const {
    const bool lacks_tool =
        result.cause() == cause::kLibdeviceMissing || result.cause() == cause::kPtxasUnusable;
    return lacks_tool && absl::EndsWith(result.probe(), "-xla") &&
           !EnvironmentOf(result).environment.tools.contains("libdevice");
  }

  // Most frameworks load NVRTC only for some of cuDNN's engines.
  bool OnlyLimitsCudnn(const v1::ProbeResult& result) const {
    const std::string& framework = EnvironmentOf(result).environment.framework;
    return result.probe() == "nvrtc" && result.cause() == cause::kLibraryMissing &&
           !framework.empty() && RecipeWords(framework, "compiles").empty();
  }

  // Add-ons without a framework leave the system's cuDNN alone, unless doctor finds otherwise.
  bool IsOfUnusedCudnn(const v1::ProbeResult& result) const {
    return !run_.add_ons.empty() && result.environment().empty() &&
           absl::StartsWith(result.probe(), "cudnn-");
  }

  void AddGroup(const Group& group) {
    const v1::ProbeResult& result = group.first->result;
    const Environment& environment = EnvironmentOf(result).environment;
    if (result.outcome() == v1::PROBE_OUTCOME_SKIPPED) {
      Add(v1::SEVERITY_UNKNOWN, StrCat(result.message(), " Skipped: ", group.Where(), "."));
      return;
    }
    if (result.outcome() == v1::PROBE_OUTCOME_ERROR) {
      Add(v1::SEVERITY_UNKNOWN, StrCat("gpucompat could not finish ", group.Where(),
                                       ", which says nothing of the stack. ", result.message()));
      return;
    }
    const bool is_limit = OnlyLimitsXla(result) || OnlyLimitsCudnn(result) ||
                          IsOfUnusedCudnn(result) || environment.is_dependency;
    v1::Finding& finding = Add(is_limit ? v1::SEVERITY_WARNING : v1::SEVERITY_ERROR,
                               StrCat(group.Where(), " failed. ", result.message()));
    finding.set_cause(result.cause());
    finding.set_basis(BasisOfRun(!group.gpus.empty()));
    if (is_limit) return;
    bool host_explains = false;
    for (const v1::Finding& reason : EnvironmentOf(result).doctor.findings()) {
      if (reason.severity() != v1::SEVERITY_ERROR || reason.cause() != result.cause() ||
          !MayExplain(reason, environment)) {
        continue;
      }
      host_explains = true;
      Copy(reason);
    }
    if (!host_explains) absl::c_for_each(group.first->findings, [&](const auto& f) { Copy(f); });
  }

  // Probes of its libraries alone do not show that a framework works.
  void AddEnvironment(const ExaminedEnvironment& examined) {
    const Environment& environment = examined.environment;
    if (environment.framework.empty()) {
      if (!run_.add_ons.empty()) return;
      if (run_.frameworks_wanted) {
        Add(v1::SEVERITY_UNKNOWN,
            StrCat(examined.doctor.inventory().python().executable(),
                   " has no TensorFlow, PyTorch, JAX or ONNX Runtime to run."));
      } else if (!response_.host().gpus().empty()) {
        Add(v1::SEVERITY_INFO,
            "The libraries are the system's. To run a framework with its own, add --python.");
      }
      return;
    }
    if (!run_.frameworks_wanted) {
      Add(environment.libraries.contains("cublas") ? v1::SEVERITY_INFO : v1::SEVERITY_UNKNOWN,
          StrCat("The libraries are those of ", environment.term, ", which was not run itself. ",
                 "To run it, add --python ", ShellQuote(environment.python), "."));
    } else if (environment.needs_preload_call) {
      Add(v1::SEVERITY_WARNING,
          "ONNX Runtime finds its libraries only if the program first calls "
          "onnxruntime.preload_dlls(), as the probes did.");
    }
    const bool failed = absl::c_any_of(response_.findings(), [](const v1::Finding& finding) {
      return finding.severity() == v1::SEVERITY_ERROR;
    });
    if (failed || response_.host().gpus().empty()) return;
    for (v1::Finding finding : examined.doctor.findings()) {
      if (finding.severity() != v1::SEVERITY_ERROR) continue;
      // Some add-ons are imported without their compiled code, and say nothing.
      const bool ran =
          run_.frameworks_wanted && !run_.partial && finding.cause() != cause::kExtensionMismatch;
      finding.set_severity(ran ? v1::SEVERITY_WARNING : v1::SEVERITY_UNKNOWN);
      finding.set_message(kDoctorExpects + finding.message());
      Copy(finding);
    }
  }

  // An import shows nothing of the kernels, so what doctor makes of them stands.
  void NoteAddOnsThatDidNoWork() {
    const auto& all = run_.add_ons.empty() ? run_.environments : run_.add_ons;
    const v1::DoctorResponse& doctor = all.front().doctor;
    std::vector<std::string> names(doctor.unjudged_add_ons().begin(),
                                   doctor.unjudged_add_ons().end());
    for (const ExaminedEnvironment& examined : run_.add_ons) {
      const Environment& add_on = examined.environment;
      const bool settled = absl::c_any_of(run_.judgements, [&](const Judgement& judgement) {
        const v1::ProbeResult& result = judgement.result;
        return result.environment() == add_on.term &&
               (result.gpu() >= 0 || result.outcome() == v1::PROBE_OUTCOME_FAIL);
      });
      if (settled) {
        std::erase_if(names,
                      [&](const auto& name) { return name.starts_with(add_on.add_on + " "); });
        continue;
      }
      for (v1::Finding finding : doctor.findings()) {
        if (finding.severity() != v1::SEVERITY_ERROR || finding.subjects().empty() ||
            !MayExplain(finding, add_on))
          continue;
        finding.set_severity(v1::SEVERITY_UNKNOWN);
        finding.set_message(kDoctorExpects + finding.message());
        Copy(finding);
      }
    }
    if (names.empty()) return;
    Add(v1::SEVERITY_WARNING, StrCat("No probe runs ", JoinWords(names),
                                     ", so this says nothing of the GPU code there."));
  }

  void AddPasses(const v1::VerifiedGpu& gpu) {
    int passed = 0;
    int skipped = 0;
    for (const Judgement& judgement : run_.judgements) {
      if (judgement.result.gpu() != static_cast<int>(gpu.index())) continue;
      passed += judgement.result.outcome() == v1::PROBE_OUTCOME_PASS ? 1 : 0;
      skipped += judgement.result.outcome() == v1::PROBE_OUTCOME_SKIPPED ? 1 : 0;
    }
    has_idle_gpu_ |= passed == 0;
    if (passed == 0) return;
    Add(v1::SEVERITY_INFO,
        StrCat(passed, passed == 1 ? " probe" : " probes", " matched the CPU's results on GPU ",
               gpu.index(), " (", gpu.name(), ")",
               skipped > 0 ? StrCat(", and ", skipped, " did not run.") : "."))
        .set_basis(BasisOfRun(true));
  }

  // Those that come from the host name its own folders and modules, so they are the better ones.
  void AddFixes() {
    for (const Judgement& judgement : run_.judgements) {
      if (judgement.result.cause() != response_.cause()) continue;
      const v1::DoctorResponse& doctor = EnvironmentOf(judgement.result).doctor;
      if (doctor.cause() == response_.cause()) *response_.mutable_fixes() = doctor.fixes();
      if (response_.fixes().empty()) {
        response_.mutable_fixes()->Add(judgement.fixes.begin(), judgement.fixes.end());
      }
      if (!response_.fixes().empty()) return;
    }
  }

  const RunRecord& run_;
  v1::VerifyResponse& response_;
  bool has_idle_gpu_ = false;
};

}  // namespace

void Summarise(const RunRecord& run, v1::VerifyResponse& response) {
  Summary(run, response).Write();
}

}  // namespace gpucompat
