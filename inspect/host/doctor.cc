#include "inspect/host/doctor.h"

#include <utility>

#include "absl/algorithm/container.h"
#include "inspect/binary/fatbin.h"
#include "inspect/host/examination.h"
#include "inspect/host/host_findings.h"
#include "inspect/host/host_fixes.h"
#include "inspect/host/library_report.h"
#include "inspect/host/system/hardware.h"
#include "inspect/host/system/pattern.h"
#include "inspect/host/system/redact.h"
#include "matrix/spec/terms.h"
#include "util/text.h"

namespace gpucompat {
namespace {

using absl::StrCat;

v1::PythonInventory DescribePython(const PythonEnvironment& python,
                                   const std::vector<Framework>& frameworks) {
  v1::PythonInventory inventory;
  inventory.set_executable(python.executable);
  inventory.set_kind(python.kind);
  if (python.version) inventory.set_version(python.version->ToString());
  for (const std::string& site : python.sites) inventory.add_folders(site);
  std::vector<std::string> listed;
  for (const RecipeRow& row : Recipes()) {
    if (row.step == "packages" || row.step == "plugin") {
      absl::c_copy(row.words, std::back_inserter(listed));
    }
  }
  for (const Distribution& distribution : python.distributions) {
    if (!MatchesAny(distribution.name, listed)) continue;
    v1::PackageInventory& package = *inventory.add_packages();
    package.set_name(distribution.name);
    package.set_version(distribution.version);
    package.set_folder(distribution.site);
  }
  for (const Framework& framework : frameworks) {
    const ObservedBuild& build = framework.term.build;
    v1::FrameworkInventory& entry = *inventory.add_frameworks();
    entry.set_term(ToTerm(framework.term));
    entry.set_folder(framework.distribution.site);
    if (build.cuda) entry.set_cuda(build.cuda->ToString());
    if (build.cudnn) entry.set_cudnn(build.cudnn->ToString());
    for (std::string& name : TargetNames(build.cubins)) entry.add_cubins(std::move(name));
    for (std::string& name : TargetNames(build.ptx)) entry.add_ptx(std::move(name));
  }
  return inventory;
}

void Note(std::string message, v1::DoctorResponse& response) {
  *response.add_findings() = HostFinding(v1::SEVERITY_INFO, "", std::move(message));
}

// Those that terms name; otherwise the GPU builds, since a CPU-only framework beside one is usually
// only some package's dependency; otherwise all.
std::vector<Framework> ChooseFrameworks(const HostSurvey& survey, std::vector<Framework> installed,
                                        v1::DoctorResponse& response) {
  std::vector<Framework> chosen;
  for (const PackageTerm& term : survey.terms.packages) {
    const auto same = [&](const Framework& other) { return other.name == FrameworkOf(term.name); };
    if (FrameworkOf(term.name).empty() || absl::c_any_of(chosen, same)) continue;
    const auto found = absl::c_find_if(installed, same);
    if (found == installed.end()) {
      Note(StrCat(ToTerm(term), " is not installed, and is judged as if it were."), response);
      chosen.push_back({.name = std::string(FrameworkOf(term.name)), .term = term});
      continue;
    }
    if (!term.version.Covers(found->term.version)) {
      Note(StrCat(ToTerm(found->term), " is installed, and is judged in place of ", ToTerm(term),
                  "."),
           response);
    }
    chosen.push_back(*found);
  }
  if (!chosen.empty()) return chosen;
  const auto is_cpu_only = [&](const Framework& framework) {
    const auto build =
        survey.matrix->builds().Find(framework.term, survey.matrix->PlatformOf(survey.terms));
    return build && !build->has_gpu_code && framework.rivals.empty();
  };
  if (absl::c_all_of(installed, is_cpu_only)) return installed;
  for (Framework& framework : installed) {
    if (is_cpu_only(framework)) {
      Note(StrCat(ToTerm(framework.term), " is CPU-only. Name it as a term to have it judged."),
           response);
    } else {
      chosen.push_back(std::move(framework));
    }
  }
  return chosen;
}

// The installed framework that an add-on is bound to, or else requires; null if there is none.
const Framework* OwnerOf(const AddOn& add_on, const std::vector<Framework>& frameworks) {
  const auto found = absl::c_find_if(frameworks, [&](const Framework& framework) {
    return !framework.distribution.site.empty() && !framework.Words("binds").empty() &&
           (add_on.needs.bound_to() == framework.name ||
            (add_on.libraries.empty() && add_on.Requires(framework.name) != nullptr));
  });
  return found == frameworks.end() ? nullptr : &*found;
}

// All, but those of a framework that is not judged. Terms that pick a framework also leave out
// those that belong to none, and a term for another release stands in for the installed one.
void ChooseAddOns(const Host& host, const std::vector<Framework>& installed, HostSurvey& survey,
                  v1::DoctorResponse& response) {
  const Platform platform{.arch = host.arch};
  const bool picks = !OnlyFrameworks(survey.terms).packages.empty();
  std::vector<std::string> aside;
  for (AddOn& add_on :
       ReadAddOns(*host.files, survey.python, survey.recorded, installed, platform)) {
    const auto named = absl::c_find_if(survey.terms.packages, [&](const PackageTerm& term) {
      return WithoutExtras(term.name) == add_on.term.name;
    });
    const Framework* owner = OwnerOf(add_on, survey.frameworks);
    if (named != survey.terms.packages.end()) {
      if (!named->version.Covers(add_on.term.version)) continue;
      add_on.term.is_dependency = false;
      survey.terms.packages.erase(named);
    } else if (owner == nullptr && !add_on.term.is_dependency &&
               (picks || OwnerOf(add_on, installed) != nullptr)) {
      if (add_on.variant != "cpu") aside.push_back(add_on.Label());
      continue;
    } else if (owner == nullptr && OwnerOf(add_on, installed) != nullptr) {
      continue;
    }
    survey.add_ons.push_back(MatchAddOn(*survey.matrix, std::move(add_on), owner, platform));
  }
  survey.kernels = MatrixOfKernels(*survey.matrix, survey.add_ons, platform);
  if (!aside.empty())
    Note(StrCat("The GPU code of ", JoinWords(aside), " is left out, and not judged."), response);
}

void NoteGaps(const HostSurvey& survey, v1::DoctorResponse& response) {
  const auto doubt = [&](std::string message) {
    *response.add_findings() = HostFinding(v1::SEVERITY_UNKNOWN, "", std::move(message));
  };
  for (const std::string& problem : survey.python.unreadable) {
    doubt(StrCat("Could not read a folder on Python's path: ", problem, "."));
  }
  if (!survey.system->cache_status.ok()) {
    Note(StrCat("The loader cannot use /etc/ld.so.cache: ", survey.system->cache_status.message(),
                "."),
         response);
  }
  if (survey.terms.cuda || survey.terms.cudnn || !survey.terms.modules.empty()) {
    Note("The terms cuda, cudnn and module are ignored: the libraries on this host count.",
         response);
  }
  if (!survey.frameworks.empty() || !survey.add_ons.empty()) return;
  doubt(survey.python.executable.empty()
            ? "There is no Python on PATH, so no framework to check. Name one with --python."
            : StrCat(survey.python.executable,
                     " has no TensorFlow, PyTorch, JAX or ONNX Runtime to check. Name another "
                     "Python with --python."));
}

bool HasGpuSoftware(const Host& host, const std::string& folder) {
  const FileSystem& files = *host.files;
  const absl::StatusOr<PythonEnvironment> python = ReadPythonEnvironment(host, folder);
  return python.ok() && (!ReadFrameworks(files, *python).empty() ||
                         !ReadAddOns(files, *python, ReadRecordedLibraries(files, *python), {},
                                     {.arch = host.arch})
                              .empty());
}

}  // namespace

std::string DefaultEnvironment(const Host& host, const std::string& program) {
  std::string folder = host.Get("VIRTUAL_ENV");
  if (folder.empty()) folder = ParentOf(ParentOf(host.files->RealPath(program).value_or("/")));
  if (host.files->IsFile(folder + "/pyvenv.cfg") && HasGpuSoftware(host, folder)) return folder;
  // A module or a virtual environment may since have put another Python before conda's.
  folder = host.Get("CONDA_PREFIX");
  if (folder.empty()) return "";
  const absl::StatusOr<PythonEnvironment> first = ReadPythonEnvironment(host, "");
  return first.ok() && first->prefix == folder && HasGpuSoftware(host, folder) ? folder : "";
}

absl::StatusOr<v1::DoctorResponse> Doctor(const Matrix& matrix, const Host& host,
                                          const DoctorOptions& options) {
  HostSurvey survey{
      .matrix = &matrix, .terms = WithPicks(matrix, options.terms), .is_image = host.IsImage()};
  ASSIGN_OR_RETURN(survey.python, ReadPythonEnvironment(host, options.python));
  survey.inventory = ReadHardware(host);
  survey.system = ReadSystemLibraries(host);
  const std::vector<Framework> installed = ReadFrameworks(*host.files, survey.python);
  *survey.inventory.mutable_python() = DescribePython(survey.python, installed);

  v1::DoctorResponse response;
  *response.mutable_inventory() = survey.inventory;
  survey.frameworks = ChooseFrameworks(survey, installed, response);
  survey.recorded = ReadRecordedLibraries(*host.files, survey.python);
  for (const Framework& framework : survey.frameworks) {
    survey.wheel_faults[&framework] = FindWheelFaults(*host.files, survey.python, survey.recorded,
                                                      framework.distribution, {.arch = host.arch});
    absl::c_move(FindUnmetImports(*host.files, survey.python, framework, {.arch = host.arch}),
                 std::back_inserter(survey.unmet_imports));
  }
  ChooseAddOns(host, installed, survey, response);
  const Examination examination = Examine(survey, host);
  CheckOptions judging = options.check;
  judging.fixes = false;
  const v1::CheckResponse checked = Check(matrix, examination.stack, judging);
  *response.mutable_stack() = checked.stack();
  for (const v1::Finding& finding : checked.findings()) {
    // NoteGaps says better that there is nothing to check.
    if (!examination.stack.packages.empty() || finding.severity() != v1::SEVERITY_UNKNOWN) {
      *response.add_findings() = finding;
    }
  }
  for (const v1::Finding& finding : examination.findings) *response.add_findings() = finding;
  for (const std::string& label : examination.unjudged_add_ons)
    response.add_unjudged_add_ons(label);
  NoteGaps(survey, response);
  ReportLibraries(survey, examination, response);

  Conclusion conclusion = Conclude(*response.mutable_findings());
  response.set_verdict(conclusion.verdict);
  response.set_cause(std::move(conclusion.cause));
  for (const v1::Requirement& requirement : checked.requirements()) {
    const bool is_hardware = requirement.name() == "driver" || requirement.name() == "gpu";
    if (is_hardware && Works(response.verdict())) *response.add_requirements() = requirement;
  }
  if (options.check.fixes) AddHostFixes(survey, examination, options.check, response);
  EscapeInvalidText(response);
  return response;
}

}  // namespace gpucompat
