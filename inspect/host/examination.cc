#include "inspect/host/examination.h"

#include <algorithm>
#include <utility>

#include "absl/algorithm/container.h"
#include "inspect/host/add_on_findings.h"
#include "inspect/host/host_findings.h"
#include "inspect/host/loader/library_version.h"
#include "inspect/host/variable_findings.h"
#include "inspect/host/wheel_findings.h"
#include "matrix/spec/terms.h"

namespace gpucompat {
namespace {

// The GPU as a term that the matrix knows: its name says more than its compute capability.
std::string GpuTerm(const Matrix& matrix, const v1::GpuInventory& gpu) {
  std::vector<std::string> names = matrix.gpus().NamesOfPciDevice(gpu.pci_id());
  if (!gpu.name().empty()) names.insert(names.begin(), gpu.name());
  const std::optional<Version> capability = ParseCapability(gpu.capability());
  for (const std::string& name : names) {
    const std::vector<const Gpu*> boards = matrix.gpus().Find(name);
    const auto agrees = [&](const Gpu* board) {
      return !capability || board->capability == *capability;
    };
    if (!boards.empty() && absl::c_all_of(boards, agrees)) return name;
  }
  if (capability) return gpu.capability();
  return names.empty() ? "PCI device " + gpu.pci_id() : names.front();
}

Stack HardwareStack(const HostSurvey& survey, const Host& host) {
  Stack stack = survey.terms;
  std::erase_if(stack.packages,
                [](const PackageTerm& term) { return !FrameworkOf(term.name).empty(); });
  if (!stack.os && survey.inventory.os() == OsName(Os::kWsl)) stack.os = Os::kWsl;
  if (!stack.arch && host.arch != Arch::kX86_64) stack.arch = host.arch;
  if (survey.python.version) stack.python = survey.python.version;
  FillIn(stack.glibc, survey.system->glibc);
  if (!stack.driver) stack.driver = ParseDriver(survey.inventory.driver().version());
  if (!stack.gpus.empty() || !stack.instances.empty()) return stack;
  const auto& gpus = survey.inventory.gpus();
  const bool all_hidden = absl::c_all_of(gpus, [](const auto& gpu) { return gpu.hidden(); });
  for (const v1::GpuInventory& gpu : gpus) {
    std::string term = GpuTerm(*survey.matrix, gpu);
    if ((all_hidden || !gpu.hidden()) && !absl::c_linear_search(stack.gpus, term)) {
      stack.gpus.push_back(std::move(term));
    }
  }
  return stack;
}

// What the wheel's pins imply fills in only what neither its files nor the matrix state.
std::optional<Build> FindBuild(const Matrix& matrix, const Framework& framework, Platform platform,
                               PackageTerm& term) {
  std::optional<Build> build = matrix.builds().Find(term, platform);
  if (term.build.has_gpu_code == false || (build && build->cuda && build->cudnn)) return build;
  if (!build || !build->cuda) FillIn(term.build.cuda, framework.Pinned("nvidia-cuda-runtime*"));
  if (!build || !build->cudnn) FillIn(term.build.cudnn, framework.Pinned("nvidia-cudnn*"));
  return matrix.builds().Find(term, platform);
}

// A library's release, or else the newest series that ships it under that name.
std::optional<Version> ReleaseOrSeries(const HostSurvey& survey, const FileSystem& files,
                                       const std::string& path) {
  if (std::optional<Version> release = ReleaseOf(files, path)) return release;
  const absl::StatusOr<const ElfFile*> elf = files.Elf(path);
  const bool named = elf.ok() && !(*elf)->linkage().soname.empty();
  const auto providers =
      survey.matrix->cuda().ProvidersOf(named ? (*elf)->linkage().soname : BaseName(path));
  if (!providers || providers->series.empty()) return std::nullopt;
  return providers->is_cudnn ? providers->series.back().Prefix(1) : providers->series.back();
}

// The release that stands where the missing `soname` should, and so makes it a mismatch. One that
// only the system's cache offers does not count while the right one lies elsewhere, and neither
// does the cuDNN of a toolkit that the process does not use.
std::optional<Version> OtherRelease(const HostSurvey& survey, const Examination& examination,
                                    const ExaminedProcess& process, const std::string& soname) {
  const FileSystem& files = *examination.host->files;
  const std::string prefix = absl::StrCat("lib", LibraryStem(soname), ".so.");
  const LoadedLibrary* cudart = process.loaded.Find("cudart");
  for (const Location& other :
       process.loaded.loader.CandidatesStartingWith(prefix, process.loaded.caller)) {
    const std::string folder = ParentOf(other.path);
    if (cudart != nullptr && !files.Glob(folder, "libcudart.so.*").empty() &&
        !files.Exists(JoinPath(folder, cudart->name))) {
      continue;
    }
    if (other.route >= Route::kCache &&
        !FindCopies(files, examination.CopyRoots(survey.python), soname).empty()) {
      return std::nullopt;
    }
    if (auto release = ReleaseOrSeries(survey, files, other.path)) return release;
  }
  return std::nullopt;
}

ObservedLibraries ObserveLibraries(const ExaminedProcess& process) {
  ObservedLibraries observed{.missing_tools = process.missing_tools};
  if (const LoadedLibrary* cudart = process.loaded.Find("cudart")) observed.cuda = cudart->release;
  if (const LoadedLibrary* cudnn = process.loaded.Find("cudnn")) observed.cudnn = cudnn->release;
  for (const LoadFailure& failure : process.loaded.failures) {
    if (failure.kind == LoadFailure::Kind::kNotFound && IsGpuLibrary(failure.name)) {
      observed.missing.push_back(failure.name);
    }
  }
  return observed;
}

// Sets the stack's `cuda` and `cudnn` to the system's install, as this process meets it.
void ObserveSystemInstall(const HostSurvey& survey, const ExaminedProcess& process,
                          const ObservedLibraries& observed, Examination& examination) {
  std::optional<Version> cuda = observed.cuda;
  std::optional<Version> cudnn = observed.cudnn;
  for (const std::string& soname : observed.missing) {
    const std::string stem = LibraryStem(soname);
    if (stem == "cudart") cuda = OtherRelease(survey, examination, process, soname);
    // Without the right CUDA, whichever cuDNN came with the wrong one is beside the point.
    if (stem == "cudnn" && process.loaded.Find("cudart") != nullptr) {
      cudnn = OtherRelease(survey, examination, process, soname);
    }
  }
  const CudaIndex& known = survey.matrix->cuda();
  if (cuda && known.FindToolkit(*cuda) != nullptr) FillIn(examination.stack.cuda, {cuda->Series()});
  if (cudnn && (cudnn->size() == 1 || known.FindCudnn(*cudnn) != nullptr)) {
    FillIn(examination.stack.cudnn, {cudnn->Prefix(std::min(cudnn->size(), 3))});
  }
}

void AddFramework(const HostSurvey& survey, const Framework& framework, Examination& examination) {
  const Matrix& matrix = *survey.matrix;
  const Host& host = *examination.host;
  const Platform platform = matrix.PlatformOf(examination.stack);
  PackageTerm& term = examination.stack.packages.emplace_back(framework.term);
  std::optional<Build> build = FindBuild(matrix, framework, platform, term);
  const bool installed = term.installed = !framework.distribution.site.empty();
  if (build ? !build->has_gpu_code : term.build.has_gpu_code == false) return;
  // One that is only named would bring its own libraries, unless it takes the system's.
  if (!installed && (!build || build->source != LibrarySource::kSystem)) return;

  LibraryNeeds needs{.cudnn_parts = [&](const Version& cudnn) {
    return matrix.cuda().CudnnSublibraryFiles(cudnn, Os::kLinux);
  }};
  const bool embeds = build && build->source == LibrarySource::kEmbedded;
  for (const NeededLibrary& library :
       build && !embeds ? build->libraries : std::vector<NeededLibrary>()) {
    if (!library.file.empty()) needs.sonames.emplace_back(library.file);
  }
  ExaminedProcess process{.framework = &framework,
                          .build = build,
                          .loaded = SimulateFramework(host, survey.system, survey.python, framework,
                                                      needs, survey.resolved_links)};
  if (build && !build->tools.empty()) {
    process.tools = FindXlaTools(host, survey.python, framework,
                                 build->cuda ? std::optional(build->cuda->value) : std::nullopt);
    for (const std::string& tool : build->tools) {
      if (process.tools.PathOf(tool).empty()) process.missing_tools.push_back(tool);
    }
  }
  term.libraries = ObserveLibraries(process);
  examination.processes.push_back(std::move(process));
  if (build && build->source == LibrarySource::kSystem) {
    ObserveSystemInstall(survey, examination.processes.back(), *term.libraries, examination);
  }
}

// Old frameworks are compiled with NumPy 1, and fail beside NumPy 2.
void AddNumpy(const HostSurvey& survey, Stack& stack) {
  const Distribution* numpy = survey.python.Find("numpy");
  const std::optional<Version> version =
      numpy == nullptr ? std::nullopt : Version::Parse(numpy->version);
  if (!version || stack.packages.empty() ||
      std::ranges::count(stack.packages, numpy->name, &PackageTerm::name) > 0) {
    return;
  }
  // The nearest listed release of that major stands in for one that the matrix lacks.
  const std::set<Version>& listed = survey.matrix->builds().Releases(numpy->name);
  const auto next = listed.upper_bound(*version);
  if (next == listed.begin() || (*std::prev(next))[0] != (*version)[0]) return;
  stack.packages.push_back(
      {.name = numpy->name, .version = *std::prev(next), .installed = true, .is_dependency = true});
}

void ObserveDriverLibrary(const HostSurvey& survey, Examination& examination) {
  const FileSystem& files = *examination.host->files;
  Stack& stack = examination.stack;
  for (const ExaminedProcess& process : examination.processes) {
    const LoadedLibrary* libcuda = process.loaded.Find("cuda");
    if (libcuda == nullptr || !libcuda->release || IsDriverStub(files, libcuda->winner.path)) {
      continue;
    }
    const bool compat = IsDriverCompat(files, libcuda->winner.path);
    // This machine's own copy says nothing of the one that a typed driver would bring.
    const std::optional<Version> module = ParseDriver(survey.inventory.driver().version());
    const bool is_own = libcuda->winner.route >= Route::kCache || libcuda->release == module;
    if (survey.terms.driver && survey.terms.driver != module && is_own && !compat) continue;
    stack.libcuda = libcuda->release;
    stack.libcuda_is_compat = compat;
  }
}

}  // namespace

std::vector<std::string> Examination::CopyRoots(const PythonEnvironment& python) const {
  std::vector<std::string> loaded;
  for (const ExaminedProcess& process : processes) {
    for (const char* stem : {"cudart", "cudnn"}) {
      if (const LoadedLibrary* found = process.loaded.Find(stem)) {
        loaded.push_back(found->winner.path);
      }
    }
  }
  return InstallRoots(*host, python, loaded);
}

Examination Examine(const HostSurvey& survey, Host host) {
  Examination examination{.host = std::make_shared<const Host>(std::move(host))};
  examination.stack = HardwareStack(survey, *examination.host);
  // On a host, a library that is not there is missing, whatever the terms say.
  examination.stack.cuda.reset();
  examination.stack.cudnn.reset();
  examination.stack.modules.clear();
  for (const Framework& framework : survey.frameworks) AddFramework(survey, framework, examination);
  if (examination.processes.empty()) {
    examination.processes.push_back(
        {.loaded = SimulateFramework(*examination.host, survey.system, survey.python, {}, {},
                                     survey.resolved_links)});
  }
  ObserveDriverLibrary(survey, examination);
  examination.findings = FindHostFaults(survey, examination);
  const auto of_host = std::ssize(examination.findings);
  ExaminePinnedWheels(survey, examination);
  examination.lasting_limits = static_cast<int>(
      std::ranges::count(examination.findings.begin() + of_host, examination.findings.end(),
                         v1::SEVERITY_WARNING, &v1::Finding::severity));
  ExamineAddOns(survey, examination);
  AddNumpy(survey, examination.stack);
  ExamineImports(survey, examination);
  ExamineVariables(survey, examination);
  return examination;
}

}  // namespace gpucompat
