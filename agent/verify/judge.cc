#include "agent/verify/judge.h"

#include <csignal>
#include <cstring>
#include <limits>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "agent/probe/channel.h"
#include "inspect/host/python/recipes.h"
#include "inspect/host/system/pattern.h"
#include "inspect/log/diagnose.h"
#include "inspect/log/scanner.h"
#include "matrix/causes.h"
#include "util/embedded.h"
#include "util/table.h"
#include "util/text.h"

GPUCOMPAT_EMBEDDED(StatusTable, gpucompat_statuses)

namespace gpucompat {
namespace {

using absl::StrCat;

constexpr absl::string_view kWrongResult = "wrong-result";
constexpr absl::string_view kProbeHung = "probe-hung";
constexpr std::size_t kKeptLogBytes = 2000;
constexpr int kCrowdedMib = 128;
constexpr int kSignalled = 128;

struct Meaning {
  std::string kind;
  std::string cause;
  std::vector<std::string> alternatives;
};

Meaning MeaningOf(const std::string& status) {
  const auto words = [](absl::string_view cell) -> std::vector<std::string> {
    return absl::StrSplit(cell, ' ', absl::SkipEmpty());
  };
  for (const std::vector<absl::string_view>& cells : TableRows(StatusTable(), 4)) {
    if (MatchesAny(status, words(cells[0])))
      return {std::string(cells[1]), std::string(cells[2]), words(cells[3])};
  }
  return {.kind = "error"};
}

// Causes that another host with the same versions need not share.
bool IsHostFault(const std::string& name) {
  return !MatchesAny(name, {"*-too-old", "*-too-new", "cpu-only-build", "python-unsupported",
                            "cuda-mismatch", "cudnn-mismatch", "wrong-result", "probe-*"});
}

std::string KeptLog(absl::string_view log) {
  if (log.size() > kKeptLogBytes) {
    // From the start of a line, since a path that is cut in two cannot be redacted.
    log.remove_prefix(std::min(log.size(), log.find('\n', log.size() - kKeptLogBytes)));
  }
  return absl::StrJoin(absl::StrSplit(log, '\n', absl::SkipWhitespace()), "\n",
                       [](std::string* out, absl::string_view line) { *out += Printable(line); });
}

class Assessor {
 public:
  Assessor(const Task& task, const Observation& seen, const Circumstances& known)
      : task_(task), seen_(seen), known_(known), judgement_(Skipped(task, seen.detail, false)) {}

  Judgement Run() && {
    result_.set_duration_ms(static_cast<std::uint32_t>(absl::ToInt64Milliseconds(seen_.duration)));
    for (const std::string& path : seen_.files) {
      const std::string name = BaseName(path);
      if (IsGpuLibrary(name) || absl::StartsWith(name, "libnv")) result_.add_files(path);
    }
    const Comparison* worst = Worst();
    if (worst != nullptr) {
      result_.set_error(worst->error);
      result_.set_tolerance(worst->tolerance);
    }
    if (seen_.protocol != probe::kProtocol) {
      Error(seen_.protocol.empty()
                ? "The probe did not start."
                : "gpucompat-probe is from another release. Copy it along with gpucompat.");
    } else if (seen_.end == probe::kDone) {
      Finished(worst);
    } else if (!seen_.end.empty()) {
      Ended(seen_.end);
    } else if (seen_.timed_out) {
      Hung();
    } else {
      Died();
    }
    if (result_.outcome() != v1::PROBE_OUTCOME_PASS) result_.set_log(KeptLog(seen_.log));
    return std::move(judgement_);
  }

 private:
  const Comparison* Worst() const {
    const auto rank = [](const Comparison& c) { return std::pair(c.error > c.tolerance, c.error); };
    const auto worst = absl::c_max_element(
        seen_.comparisons, [&](const auto& a, const auto& b) { return rank(a) < rank(b); });
    return worst == seen_.comparisons.end() ? nullptr : &*worst;
  }

  void Fail(absl::string_view name) {
    result_.set_outcome(v1::PROBE_OUTCOME_FAIL);
    result_.set_cause(std::string(name));
    result_.set_host_fault(IsHostFault(result_.cause()));
  }

  void Error(const std::string& message) {
    result_.set_outcome(v1::PROBE_OUTCOME_ERROR);
    result_.set_message(message);
    result_.set_gap(true);
  }

  void Busy() {
    result_.set_message(StrCat("The GPU is busy. ", result_.message()));
    result_.set_gap(true);
    judgement_.gpu_unusable = true;
  }

  void Finished(const Comparison* worst) {
    const bool only_loads = task_.name == "driver" || task_.subject == kImportWork ||
                            absl::StartsWith(task_.subject, "cudnn_");
    if (worst == nullptr && !only_loads) return Error("The probe compared nothing.");
    if (worst == nullptr || worst->error <= worst->tolerance) {
      result_.set_outcome(v1::PROBE_OUTCOME_PASS);
      return;
    }
    Fail(kWrongResult);
    const std::string where = StrCat("Wrong numbers in ", worst->name, ": ");
    if (worst->error == std::numeric_limits<double>::max()) {
      result_.set_message(where + "some are not finite, or were never written.");
    } else if (worst->tolerance == 0) {
      result_.set_message(absl::StrFormat("%s%.2g%% of the words differ from the CPU's.", where,
                                          worst->error * 100));
    } else {
      result_.set_message(absl::StrFormat("%sthe error against the CPU is %.2g, and %g is allowed.",
                                          where, worst->error, worst->tolerance));
    }
  }

  bool IsLoading() const { return MatchesAny(seen_.step, {"loading *", "import *"}); }

  void Hung() {
    const std::string waited = absl::FormatDuration(absl::Trunc(seen_.duration, absl::Seconds(1)));
    result_.set_message(StrCat("No answer after ", waited, ", in ", seen_.step, "."));
    // The driver maps its compiler only to use it. A library's PTX can take it half an hour, and a
    // cold network disk can take minutes.
    const bool compiles = task_.level != v1::PROBE_LEVEL_DRIVER &&
                          absl::c_any_of(seen_.files, [](const std::string& path) {
                            return absl::StartsWith(BaseName(path), "libnvidia-ptxjitcompiler");
                          });
    const bool loads = IsLoading();
    judgement_.gpu_unusable = !loads;
    if (!compiles && !loads) return Fail(kProbeHung);
    absl::StrAppend(result_.mutable_message(), " It may still have been ",
                    loads ? "loading" : "compiling PTX", ": allow more with --timeout.");
    result_.set_gap(true);
  }

  void Died() {
    const int signal = seen_.exit_code - kSignalled;
    const char* name = signal > 0 ? sigabbrev_np(signal) : nullptr;
    const std::string how = name != nullptr ? StrCat("was ended by SIG", name)
                                            : StrCat("exited with code ", seen_.exit_code);
    result_.set_message(StrCat("The process ", how, " in ", seen_.step, "."));
    // Something outside sends these, such as the kernel when memory runs out.
    if (signal == SIGKILL || signal == SIGTERM || signal == SIGINT || signal == SIGHUP) {
      return Error(result_.message());
    }
    // The probe never aborts or exits early, but a call that it gets wrong could crash.
    const bool may_be_ours = !task_.RunsInPython() && name != nullptr && signal != SIGABRT;
    Ended(may_be_ours ? "PROBE_CRASHED" : "PROBE_ABORTED");
  }

  // The causes among `allowed` that lines of the output point to, likeliest first.
  std::vector<std::string> CausesInLog(const std::vector<std::string>& allowed) const {
    std::vector<std::string> causes;
    for (const v1::CandidateCause& candidate : diagnosis_.candidates()) {
      const bool room_is_known = candidate.cause() == cause::kOutOfMemory && !task_.RunsInPython();
      if (!room_is_known && !candidate.evidence().empty() &&
          MatchesAny(candidate.cause(), allowed)) {
        causes.push_back(candidate.cause());
      }
    }
    return causes;
  }

  // Those that doctor finds, and then those that follow from the versions that were loaded.
  std::vector<std::string> CausesOnHost(const std::vector<std::string>& allowed) const {
    auto findings = known_.doctor->findings();
    findings.MergeFrom(
        Check(*known_.matrix, known_.stack, {.fixes = false, .requirements = false}).findings());
    std::vector<std::string> causes;
    for (const v1::Finding& finding : findings) {
      if (finding.severity() == v1::SEVERITY_ERROR && MatchesAny(finding.cause(), allowed) &&
          MayExplain(finding, *task_.environment)) {
        causes.push_back(finding.cause());
      }
    }
    return causes;
  }

  // Empty if none of `allowed` is shown.
  std::string ShownCause(const std::string& status, const std::vector<std::string>& allowed) const {
    const std::vector<std::string> in_log = CausesInLog(allowed);
    const std::vector<std::string> on_host = CausesOnHost(allowed);
    const bool never_started =
        (MatchesAny(status, {"PROBE_CRASHED", "PROBE_ABORTED"}) && IsLoading()) ||
        MatchesAny(status, {"PROBE_CPU_FALLBACK", "PROBE_CANNOT_LOAD", "PROBE_CANNOT_IMPORT"}) ||
        (status == "PROBE_MISUSE" && task_.kind == Task::Kind::kAddOn);
    if (never_started && !on_host.empty()) return on_host.front();
    // No work gets past these, whatever it then says.
    for (const absl::string_view name : {cause::kDriverUnavailable, cause::kDriverMismatch}) {
      if (absl::c_linear_search(on_host, name)) return std::string(name);
    }
    const auto agreed = absl::c_find_first_of(in_log, on_host);
    if (agreed != in_log.end()) return *agreed;
    // A library's bare status allows many causes, and proves none of them.
    if (!in_log.empty() && absl::StartsWith(status, "PROBE_")) return in_log.front();
    const auto about_gpu = absl::c_find_if(
        on_host, [](const std::string& name) { return absl::StartsWith(name, "gpu-too-"); });
    return about_gpu != on_host.end() && task_.level != v1::PROBE_LEVEL_DRIVER ? *about_gpu : "";
  }

  void ReadLog(const Stack& stack) {
    const absl::StatusOr<v1::LogDigest> digest =
        ScanLog(StrCat(seen_.log, "\n", seen_.detail, "\n"));
    if (!digest.ok()) return;
    diagnosis_ =
        Diagnose(*known_.matrix, *digest, stack, "", known_.check).value_or(v1::DiagnoseResponse());
  }

  void KeepDiagnosis() {
    // The versions may have another fault, which this probe did not meet.
    if (diagnosis_.cause() != result_.cause()) ReadLog({});
    if (diagnosis_.cause() != result_.cause()) return;
    for (const v1::Finding& finding : diagnosis_.findings()) {
      if (finding.severity() != v1::SEVERITY_ERROR || finding.cause() != result_.cause()) continue;
      judgement_.findings.push_back(finding);
      judgement_.findings.back().clear_line();
    }
    judgement_.fixes.assign(diagnosis_.fixes().begin(), diagnosis_.fixes().end());
  }

  void Ended(const std::string& status) {
    // Some parts of cuDNN are linked to the driver's library, and are not to blame for its absence.
    const bool lacks_driver = task_.kind != Task::Kind::kFramework && !known_.expects_gpu &&
                              absl::StrContains(seen_.detail + seen_.log, ": libcuda.so");
    const Meaning meaning = MeaningOf(lacks_driver ? probe::kNoDriver : status);
    if (meaning.kind == "unused") return;
    if (meaning.kind == "error") return Error(result_.message());
    const bool is_vague = !meaning.alternatives.empty() && !absl::StartsWith(status, "PROBE_");
    if (meaning.kind == "busy" ||
        (is_vague && seen_.free_mib.value_or(kCrowdedMib) < kCrowdedMib)) {
      return Busy();
    }
    if (meaning.kind == "absent" && !known_.expects_gpu) {
      result_.set_message(StrCat("There is no GPU to run on. ", result_.message()));
      result_.set_gap(true);
      return;
    }
    ReadLog(known_.stack);
    const std::string shown = ShownCause(status, meaning.alternatives);
    if (shown == cause::kOutOfMemory) return Busy();
    // In a log, a missing name shows a package for another release; here it may be our own call.
    if ((shown.empty() || shown == cause::kPackageConflict) && meaning.kind == "suspect")
      return Error(result_.message());
    Fail(shown.empty() ? meaning.cause : shown);
    // What is absent from this host's paths, or differs between them, has no version to blame.
    if ((status == probe::kCannotLoad && result_.cause() != cause::kPythonUnsupported) ||
        absl::EndsWith(status, "VERSION_MISMATCH") || seen_.step == "cuInit" ||
        absl::StartsWith(task_.subject, "cudnn_")) {
      result_.set_host_fault(true);
    }
    // Nor has what fails for no clear reason on a host that is known to be broken.
    if (result_.cause() == meaning.cause && absl::StartsWith(meaning.cause, "probe-") &&
        absl::c_any_of(known_.doctor->findings(), [](const v1::Finding& finding) {
          return finding.severity() == v1::SEVERITY_ERROR && IsHostFault(finding.cause());
        })) {
      result_.set_host_fault(true);
    }
    KeepDiagnosis();
  }

  const Task& task_;
  const Observation& seen_;
  const Circumstances& known_;
  Judgement judgement_;
  v1::ProbeResult& result_ = judgement_.result;
  v1::DiagnoseResponse diagnosis_;
};

}  // namespace

bool MayExplain(const v1::Finding& finding, const Environment& environment) {
  if (finding.cause() == cause::kDriverUnavailable || finding.cause() == cause::kDriverMismatch)
    return finding.subjects().empty() || finding.subjects(0) == environment.framework;
  if (!environment.add_on.empty())
    return absl::c_linear_search(finding.subjects(), environment.add_on);
  return finding.cause() != cause::kExtensionMismatch || finding.subjects().empty() ||
         finding.subjects(0) == environment.framework;
}

Judgement Skipped(const Task& task, const std::string& message, bool gap) {
  Judgement judgement;
  v1::ProbeResult& result = judgement.result;
  result.set_probe(task.name);
  result.set_level(task.level);
  if (task.level != v1::PROBE_LEVEL_DRIVER) result.set_environment(task.environment->term);
  result.set_outcome(v1::PROBE_OUTCOME_SKIPPED);
  result.set_message(message);
  result.set_gap(gap);
  return judgement;
}

Judgement JudgeObservation(const Task& task, const Observation& seen, const Circumstances& known) {
  return Assessor(task, seen, known).Run();
}

}  // namespace gpucompat
