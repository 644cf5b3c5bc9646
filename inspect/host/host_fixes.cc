#include "inspect/host/host_fixes.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "inspect/host/add_on_fixes.h"
#include "inspect/host/environment_changes.h"
#include "inspect/host/host_remedies.h"
#include "inspect/host/system/modules.h"
#include "inspect/host/wheel_findings.h"
#include "matrix/causes.h"
#include "matrix/explain/change.h"
#include "util/text.h"

namespace gpucompat {
namespace {

constexpr int kMaxSteps = 8;
constexpr int kMaxModuleTrials = 32;  // Each starts the module command, which takes about 0.1 s.
constexpr int kMaxModuleTrialsPerStep = 16;
constexpr std::size_t kMaxVariableTrialsPerStep = 128;

// How far a host is from working. A change helps if it makes this smaller.
struct Trouble {
  int faults = 0;  // Each library that is missing counts as one, and so does each other failure.
  int missing = 0;
  int of_libraries = 0;  // The faults that a module could mend.
  int doubts = 0;
  int limits = 0;
  auto operator<=>(const Trouble&) const = default;
};

struct Outcome {
  Examination examination;
  Trouble trouble;
  std::vector<EnvironmentChange> changes;
};

void Count(const v1::Finding& finding, Trouble& trouble) {
  constexpr std::array kOfLibraries = {cause::kCudaMismatch,           cause::kLibraryMissing,
                                       cause::kLibraryConflict,        cause::kCudnnMismatch,
                                       cause::kCudnnSublibraryMissing, cause::kLibdeviceMissing,
                                       cause::kPtxasUnusable,          cause::kPlatformTooOld};
  if (finding.severity() == v1::SEVERITY_UNKNOWN) ++trouble.doubts;
  if (finding.severity() != v1::SEVERITY_ERROR) return;
  ++trouble.faults;
  if (absl::c_linear_search(kOfLibraries, finding.cause())) ++trouble.of_libraries;
}

Trouble Weigh(const HostSurvey& survey, const Examination& examination) {
  Trouble trouble{.limits = -examination.lasting_limits};
  for (const ExaminedProcess& process : examination.processes) {
    trouble.missing +=
        static_cast<int>(absl::c_count_if(process.loaded.failures, [](const LoadFailure& failure) {
          return failure.kind == LoadFailure::Kind::kNotFound && IsGpuLibrary(failure.name);
        }));
  }
  for (const AddOnFault& fault : examination.add_on_faults)
    trouble.missing += static_cast<int>(fault.absent.size());
  trouble.faults = trouble.of_libraries = trouble.missing;
  for (const v1::Finding& finding : examination.findings) {
    Count(finding, trouble);
    trouble.limits += finding.severity() == v1::SEVERITY_WARNING ? 1 : 0;
  }
  Stack found = examination.stack;
  for (PackageTerm& package : found.packages) {
    if (package.libraries) package.libraries->missing.clear();
  }
  const v1::CheckResponse checked =
      Check(*survey.matrix, found, {.fixes = false, .requirements = false});
  for (const v1::Finding& finding : checked.findings()) Count(finding, trouble);
  return trouble;
}

// Takes, step by step, whichever change helps most.
class Search {
 public:
  Search(const HostSurvey& survey, bool with_modules)
      : survey_(survey), module_trials_(with_modules ? kMaxModuleTrials : 0) {}

  Outcome Run(const Examination& start) {
    Outcome current{start, Weigh(survey_, start), {}};
    for (int step = 0; step < kMaxSteps && current.trouble != Trouble{}; ++step) {
      std::optional<Outcome> next = BestModule(current);
      if (!next) next = BestVariable(current);
      if (!next) break;
      current = *std::move(next);
    }
    return current;
  }

 private:
  Outcome Try(const Outcome& current, EnvironmentChange change) const {
    Host host = *current.examination.host;
    host.variables = change.after;
    Outcome outcome{.examination = Examine(survey_, std::move(host)), .changes = current.changes};
    outcome.trouble = Weigh(survey_, outcome.examination);
    outcome.changes.push_back(std::move(change));
    return outcome;
  }

  // While anything fails, only fewer failures are progress.
  static bool Helps(const Trouble& after, const Trouble& before) {
    if (after.doubts > before.doubts) return false;
    if (before.faults == 0) return after < before;
    return std::pair(after.faults, after.missing) < std::pair(before.faults, before.missing);
  }

  std::optional<Outcome> BestVariable(const Outcome& current) const {
    std::vector<EnvironmentChange> changes = VariableChanges(survey_, current.examination);
    changes.resize(std::min(changes.size(), kMaxVariableTrialsPerStep));
    std::optional<Outcome> best;
    for (EnvironmentChange& change : changes) {
      Outcome outcome = Try(current, std::move(change));
      if (Helps(outcome.trouble, current.trouble) && (!best || outcome.trouble < best->trouble)) {
        best = std::move(outcome);
      }
      if (best && best->trouble == Trouble{}) break;
    }
    return best;
  }

  std::optional<Outcome> BestModule(const Outcome& current) {
    if (module_trials_ == 0 || current.trouble.of_libraries == 0) return std::nullopt;
    const Host& host = *current.examination.host;
    std::optional<Outcome> best;
    std::ptrdiff_t best_displaced = 0;
    int trials = 0;
    for (const std::string& module : PromisingModules(survey_, current.examination)) {
      if (module_trials_ == 0 || ++trials > kMaxModuleTrialsPerStep) break;
      --module_trials_;
      std::optional<EnvironmentChange> change = ModuleChange(host, module);
      if (!change) continue;
      Outcome outcome = Try(current, *std::move(change));
      if (!Helps(outcome.trouble, current.trouble)) continue;
      const std::vector<std::string> after = LoadedModules(*outcome.examination.host);
      const std::ptrdiff_t displaced = absl::c_count_if(LoadedModules(host), [&](const auto& name) {
        return name != module && !absl::c_linear_search(after, name);
      });
      if (!best ||
          std::pair(outcome.trouble, displaced) < std::pair(best->trouble, best_displaced)) {
        best = std::move(outcome);
        best_displaced = displaced;
      }
      if (best->trouble.faults == 0 && best_displaced == 0) break;
    }
    return best;
  }

  const HostSurvey& survey_;
  int module_trials_;
};

v1::Fix EnvironmentFix(const Outcome& outcome) {
  Commands commands;
  std::vector<std::string> summaries;
  for (const EnvironmentChange& change : outcome.changes) {
    summaries.push_back(change.summary);
    absl::c_copy(change.commands, std::back_inserter(commands));
  }
  std::string summary = JoinWords(summaries);
  summary[0] = absl::ascii_toupper(static_cast<unsigned char>(summary[0]));
  return MakeFix(v1::FIX_KIND_ENVIRONMENT, summary, commands, outcome.examination.stack);
}

// Finding some of a toolkit's libraries is no step towards installing all of them.
bool LeavesPartOfToolkit(const Outcome& outcome, const Trouble& before) {
  return outcome.trouble.missing < before.missing &&
         absl::c_any_of(
             outcome.examination.processes,
             [](const ExaminedProcess& process) {
               return absl::c_any_of(process.loaded.failures, [](const LoadFailure& failure) {
                 return IsGpuLibrary(failure.name) && LibraryStem(failure.name) != "cudnn";
               });
             });
}

// What is left to do once the variables are as good as they get.
std::vector<v1::Fix> DearerFixes(const HostSurvey& survey, const Examination& examination,
                                 const CheckOptions& options, std::string& no_fix_reason) {
  std::vector<v1::Fix> fixes = HostRemedies(survey, examination);
  if (std::optional<v1::Fix> fix = RestoreWheels(survey, examination))
    fixes.insert(fixes.begin(), *std::move(fix));
  // Those leave an add-on as it is, so they are only a first step.
  std::vector<v1::Fix> found = SearchFixes(survey, examination, options, no_fix_reason);
  if (!examination.add_on_faults.empty() && !fixes.empty() && !found.empty()) {
    for (v1::Fix& fix : found) PutFirst(fixes.front(), fix);
    fixes.clear();
  }
  absl::c_move(found, std::back_inserter(fixes));
  SortFixes(fixes);
  if (const std::optional<v1::Fix> first = InstallImports(survey, examination)) {
    for (v1::Fix& fix : fixes) PutFirst(*first, fix);
    if (fixes.empty()) fixes.push_back(*first);
  }
  for (v1::Fix& fix : fixes) AimAtEnvironment(survey.python, *examination.host, fix);
  return fixes;
}

bool HasHostFault(const Examination& examination) {
  return absl::c_any_of(examination.findings, [](const v1::Finding& finding) {
    return finding.severity() == v1::SEVERITY_ERROR;
  });
}

}  // namespace

void AddHostFixes(const HostSurvey& survey, const Examination& examination,
                  const CheckOptions& options, v1::DoctorResponse& response) {
  if (response.verdict() == v1::VERDICT_COMPATIBLE) return;
  std::vector<Outcome> outcomes;
  if (!examination.host->Get("MODULEPATH").empty()) {
    outcomes.push_back(Search(survey, true).Run(examination));
  }
  outcomes.push_back(Search(survey, false).Run(examination));
  const Trouble before = Weigh(survey, examination);
  std::erase_if(outcomes, [&](const Outcome& outcome) {
    return outcome.changes.empty() || LeavesPartOfToolkit(outcome, before);
  });
  absl::c_stable_sort(outcomes, [](const Outcome& a, const Outcome& b) {
    return a.trouble.faults < b.trouble.faults;
  });

  std::vector<v1::Fix> fixes;
  for (const Outcome& outcome : outcomes) {
    v1::Fix fix = EnvironmentFix(outcome);
    if (outcome.trouble.faults == 0 && (fixes.empty() || fixes[0].summary() != fix.summary())) {
      fixes.push_back(std::move(fix));
    }
  }
  std::string reason;
  if (fixes.empty() && !outcomes.empty()) {
    const v1::Fix first = EnvironmentFix(outcomes[0]);
    fixes = DearerFixes(survey, outcomes[0].examination, options, reason);
    for (v1::Fix& fix : fixes) PutFirst(first, fix);
    if (fixes.empty()) {
      fixes.push_back(first);
      fixes[0].set_summary(first.summary() + ". That mends only some of the faults");
    }
  } else if (response.verdict() == v1::VERDICT_INCOMPATIBLE &&
             (fixes.empty() || !HasHostFault(examination))) {
    absl::c_move(DearerFixes(survey, examination, options, reason), std::back_inserter(fixes));
  }
  if (fixes.empty() && response.verdict() == v1::VERDICT_CONDITIONAL) {
    if (std::optional<v1::Fix> fix = RestoreWheels(survey, examination))
      AimAtEnvironment(survey.python, *examination.host, fixes.emplace_back(*std::move(fix)));
  }
  for (v1::Fix& fix : fixes) *response.add_fixes() = std::move(fix);
  if (response.verdict() == v1::VERDICT_INCOMPATIBLE && fixes.empty()) {
    response.set_no_fix_reason(
        reason.empty() ? "No other copy on this host, and no change of variables, mends it."
                       : reason);
  }
}

}  // namespace gpucompat
