#include "inspect/host/variable_findings.h"

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "inspect/host/host_findings.h"
#include "inspect/host/system/pattern.h"
#include "matrix/causes.h"
#include "matrix/rules/rules.h"
#include "matrix/spec/names.h"

namespace gpucompat {
namespace {

using absl::StrCat;

v1::Finding& Blame(const std::string& variable, v1::Severity severity, const std::string& effect,
                   Examination& examination) {
  examination.harmful_variables.push_back(variable);
  return examination.findings.emplace_back(HostFinding(
      severity, cause::kDriverUnavailable,
      StrCat(variable, " is set to \"", examination.host->Get(variable), "\", ", effect, ".")));
}

void ExamineDeviceChoice(const Framework& framework, Examination& examination) {
  for (const RecipeRow& row : Recipes()) {
    if (row.step != "device" || !framework.Follows(row)) continue;
    const std::string value = examination.host->Get(row.words[0]);
    if (value.empty() || MatchesAny(value, {row.words.begin() + 1, row.words.end()})) continue;
    Blame(row.words[0], v1::SEVERITY_ERROR,
          StrCat("with which ", TitleOf(framework.name), " does not use the GPU"), examination)
        .add_subjects(framework.name);
  }
}

// "PyTorch 2.6.0 has no PTX for the NVIDIA L4"; empty if every build has that kind of code.
std::string LackOfCode(const Matrix& matrix, const Stack& stack, bool is_ptx) {
  for (const PackageTerm& term : stack.packages) {
    const std::optional<Build> build = matrix.builds().Find(term, matrix.PlatformOf(stack));
    if (term.is_dependency || !build || !build->gpu_code) continue;
    const GpuCode& code = *build->gpu_code;
    for (const std::string& name : stack.gpus) {
      // Where neither kind serves, Check says so.
      const auto lacks = [&](const Gpu* gpu) {
        return Serves(code.ptx, gpu->capability, true) != is_ptx &&
               Serves(code.cubins, gpu->capability, false) == is_ptx;
      };
      if (absl::c_any_of(matrix.gpus().Find(name), lacks))
        return StrCat(build->Label(), " has no ", is_ptx ? "PTX" : "machine code", " for the ",
                      name);
    }
  }
  return "";
}

void ExamineJit(const Matrix& matrix, Examination& examination) {
  for (const std::string& variable : RecipeWords("driver", "only-ptx")) {
    if (examination.host->Get(variable) != "1") continue;
    const std::string lack = LackOfCode(matrix, examination.stack, true);
    Blame(variable, lack.empty() ? v1::SEVERITY_WARNING : v1::SEVERITY_ERROR,
          StrCat("so the driver ignores machine code, and ",
                 lack.empty() ? "a library without PTX for this GPU fails" : lack),
          examination);
  }
  for (const std::string& variable : RecipeWords("driver", "no-ptx")) {
    if (examination.host->Get(variable) != "1") continue;
    const std::string lack = LackOfCode(matrix, examination.stack, false);
    if (!lack.empty())
      Blame(variable, v1::SEVERITY_ERROR, "so the driver compiles no PTX, and " + lack,
            examination);
  }
}

}  // namespace

void ExamineVariables(const HostSurvey& survey, Examination& examination) {
  for (const ExaminedProcess& process : examination.processes) {
    if (process.framework != nullptr) ExamineDeviceChoice(*process.framework, examination);
  }
  ExamineJit(*survey.matrix, examination);
}

}  // namespace gpucompat
