#include "inspect/host/wheel_findings.h"

#include <set>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "inspect/host/host_findings.h"
#include "inspect/host/host_remedies.h"
#include "matrix/causes.h"
#include "matrix/check.h"
#include "matrix/spec/terms.h"
#include "util/text.h"

namespace gpucompat {
namespace {

using absl::StrCat;

bool HasOtherCudnn(const ExaminedProcess& process) {
  const LoadedLibrary* cudnn = process.loaded.Find("cudnn");
  return cudnn != nullptr && cudnn->release && process.build && process.build->cudnn &&
         !process.build->AcceptsCudnn(*cudnn->release);
}

bool FailsIn(const ExaminedProcess& process, const std::string& path) {
  const std::string name = BaseName(path);
  const auto involves = [&](const LoadFailure& failure) {
    return failure.name == name || BaseName(failure.needed_by) == name;
  };
  return absl::c_any_of(process.loaded.failures, involves) ||
         absl::c_any_of(process.loaded.part_failures, involves) ||
         (LibraryStem(name) == "cudnn" && HasOtherCudnn(process));
}

// Removing such a wheel would break that framework in place of this one.
bool IsRequiredByFramework(const HostSurvey& survey, const Distribution& wheel) {
  return absl::c_any_of(survey.frameworks, [&](const Framework& framework) {
    return std::ranges::count(framework.pins, wheel.name, &WheelPin::dependency) > 0;
  });
}

}  // namespace

void ExaminePinnedWheels(const HostSurvey& survey, Examination& examination) {
  for (const ExaminedProcess& process : examination.processes) {
    if (process.framework == nullptr) continue;
    const std::string framework = ToTerm(process.framework->term);
    for (const WheelFault& fault : survey.wheel_faults.at(process.framework)) {
      if (fault.kind == WheelFault::Kind::kOtherRelease) {
        examination.findings.push_back(
            HostFinding(v1::SEVERITY_WARNING, cause::kPackageConflict,
                        StrCat(framework, " requires ", fault.Requirement(), ", but ",
                               fault.installed->version, " is installed."),
                        fault.installed->metadata));
      } else if (fault.kind == WheelFault::Kind::kOverwritten) {
        const bool harms = absl::c_any_of(
            fault.paths, [&](const std::string& path) { return FailsIn(process, path); });
        examination.findings.push_back(HostFinding(
            harms ? v1::SEVERITY_ERROR : v1::SEVERITY_WARNING, cause::kLibraryConflict,
            StrCat(fault.overwriter->name, " ", fault.overwriter->version, " has overwritten ",
                   fault.paths.size() == 1 ? BaseName(fault.paths.front()) : "the libraries",
                   " of ", fault.installed->name, " ", fault.installed->version, ", which ",
                   framework, " requires."),
            fault.paths.front()));
      }
    }
  }
}

void ExamineImports(const HostSurvey& survey, Examination& examination) {
  for (const auto& [requirer, required, installed] : survey.unmet_imports) {
    // Check judges the releases of what is in the stack.
    if (installed != nullptr &&
        std::ranges::count(examination.stack.packages, required.name, &PackageTerm::name) > 0)
      continue;
    examination.findings.push_back(HostFinding(
        installed == nullptr ? v1::SEVERITY_ERROR : v1::SEVERITY_WARNING, cause::kPackageConflict,
        StrCat(requirer->name, " ", requirer->version, " imports ", required.name,
               required.specifier.text(), ", but ",
               installed == nullptr ? "none" : installed->version, " is installed."),
        requirer->metadata));
  }
}

std::optional<v1::Fix> InstallImports(const HostSurvey& survey, const Examination& examination) {
  std::vector<std::string> absent;
  std::string command = "pip install";
  for (const UnmetImport& unmet : survey.unmet_imports) {
    if (unmet.installed != nullptr) continue;
    absent.push_back(unmet.required.name);
    absl::StrAppend(&command, " ",
                    ShellQuote(unmet.required.name + unmet.required.specifier.text()));
  }
  if (absent.empty()) return std::nullopt;
  return MakeFix(v1::FIX_KIND_PACKAGE, "Install " + JoinWords(absent), {command},
                 examination.stack);
}

std::optional<v1::Fix> RestoreWheels(const HostSurvey& survey, const Examination& examination) {
  Commands commands;
  std::set<std::string> requirements;
  Stack after = examination.stack;
  for (const ExaminedProcess& process : examination.processes) {
    if (process.framework == nullptr) continue;
    const bool fails = !process.loaded.failures.empty() || !process.loaded.part_failures.empty() ||
                       process.loaded.builtins_failure ||
                       process.loaded.MixedCudnnPart() != nullptr || HasOtherCudnn(process);
    for (const WheelFault& fault : survey.wheel_faults.at(process.framework)) {
      if (!fails && fault.overwriter == nullptr) continue;
      if (fault.overwriter != nullptr) {
        if (IsRequiredByFramework(survey, *fault.overwriter)) return std::nullopt;
        AppendCommands(CommandsFor("uninstall", {ShellQuote(fault.overwriter->name)}), commands);
      }
      requirements.insert(fault.Requirement());
      for (PackageTerm& package : after.packages) {
        if (package.name == process.framework->term.name) package.libraries.emplace();
      }
    }
  }
  if (requirements.empty() || !Works(Judge(*survey.matrix, after))) return std::nullopt;
  const std::vector<std::string> wheels(requirements.begin(), requirements.end());
  commands.push_back(ReinstallCommand(wheels));
  return MakeFix(v1::FIX_KIND_PACKAGE, "Restore " + JoinWords(wheels), commands, after);
}

}  // namespace gpucompat
