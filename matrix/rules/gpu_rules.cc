// Whether the build and its libraries hold code for each GPU.
#include <algorithm>

#include "matrix/rules/rules.h"

namespace gpucompat {
namespace {

enum class Reach : std::uint8_t { kNotKnown, kMachineCode, kPtx, kNone };

Reach ReachOf(const Build* build, const Gpu& gpu) {
  if (build == nullptr || !build->has_gpu_code || !build->gpu_code) return Reach::kNotKnown;
  const GpuCode& code = *build->gpu_code;
  if (code.cubins.empty() && code.ptx.empty())
    return code.capabilities.Contains(gpu.capability) ? Reach::kMachineCode : Reach::kNone;
  if (Serves(code.cubins, gpu.capability, false)) return Reach::kMachineCode;
  return Serves(code.ptx, gpu.capability, true) ? Reach::kPtx : Reach::kNone;
}

// The GPUs that one library holds machine code for.
struct LibraryReach {
  absl::string_view name;
  Version series;
  const Sourced<Version>* oldest;
  const Sourced<Version>* newest;
  bool compiles_for_later_gpus;
};

bool CheckLibrary(const Assignment& a, const LibraryReach& library, const Gpu& gpu,
                  Report& report) {
  if (library.oldest == nullptr && a.Names(part::kGpu))
    report.Gap("library-gpus-unknown", {}, library.name, library.series);
  if (library.oldest != nullptr && gpu.capability < library.oldest->value) {
    report.Fail(cause::kGpuTooOld, "library-dropped-gpu", {library.oldest->fact, gpu.fact},
                library.name, library.series, &gpu, library.oldest->value);
    return false;
  }
  if (library.newest == nullptr || gpu.capability[0] <= library.newest->value[0]) return true;
  report.Add(library.compiles_for_later_gpus ? v1::SEVERITY_UNKNOWN : v1::SEVERITY_ERROR,
             cause::kGpuTooNew, "library-predates-gpu", {library.newest->fact, gpu.fact},
             library.name, library.series, &gpu, library.newest->value,
             library.compiles_for_later_gpus);
  return false;
}

const Toolkit* ToolkitOf(const Assignment& a, const GpuProcess& process) {
  return process.cuda == nullptr ? nullptr : a.matrix->cuda().FindToolkit(*process.cuda);
}

bool CheckLibraries(const Assignment& a, const GpuProcess& process, const Gpu& gpu,
                    Report& report) {
  const Toolkit* toolkit = ToolkitOf(a, process);
  if (toolkit == nullptr) return true;
  CudnnDemands cudnn;
  if (process.cudnn != nullptr)
    cudnn = a.matrix->cuda().DemandsOf(*process.cudnn, toolkit->series, a.platform.driver_os());
  // CUDA's own libraries carry PTX, so it is cuDNN that decides about a later GPU, if it loads.
  const bool needs_no_cudnn =
      process.cudnn == nullptr && process.build != nullptr && !process.build->NeedsCudnn();
  if (!CheckLibrary(
          a,
          {"CUDA", toolkit->series, PointerTo(toolkit->min_capability),
           PointerTo(toolkit->max_capability), cudnn.forward_compatible || needs_no_cudnn},
          gpu, report)) {
    return false;
  }
  if (toolkit->max_capability && gpu.capability > toolkit->max_capability->value)
    report.Limit("cuda-predates-gpu", {toolkit->max_capability->fact}, toolkit->series, &gpu);
  return process.cudnn == nullptr ||
         CheckLibrary(a,
                      {"cuDNN", process.cudnn->Series(), cudnn.min_capability, cudnn.max_capability,
                       cudnn.forward_compatible},
                      gpu, report);
}

// A package that another requires, and may never call, has libraries that may never load.
bool JudgesLibraries(const GpuProcess& process, const Gpu& gpu) {
  // The build's own lack of code says it all, so its libraries are then left unmentioned.
  return (process.slot == nullptr || !process.slot->is_secondary) &&
         ReachOf(process.build, gpu) != Reach::kNone;
}

}  // namespace

bool Serves(const std::vector<GpuTarget>& targets, const Version& capability, bool is_ptx) {
  return std::ranges::any_of(targets, [&](const GpuTarget& target) {
    if (target.suffix == 'a') return target.capability == capability;
    const bool crosses_majors = is_ptx && target.suffix == '\0';
    return (crosses_majors || target.capability[0] == capability[0]) &&
           target.capability <= capability;
  });
}

void CheckGpuCode(const Assignment& a, const GpuProcess& process, Report& report) {
  const Build* build = process.build;
  if (build == nullptr || !build->has_gpu_code) return;
  const bool named = a.Names(part::kGpu);
  const bool is_secondary = process.slot->is_secondary;
  if (!build->gpu_code) {
    // A variant of an add-on is built with the same variant of its host, and for the same GPUs.
    const bool follows_host = build->source == LibrarySource::kBound && !build->is_default &&
                              build->same_minor && TakesServerBuilds(a, std::nullopt);
    if (named && !is_secondary && !follows_host)
      report.Gap("gpus-unknown", {build->fact}, build, build->part_of_image);
    return;
  }
  const GpuCode& code = *build->gpu_code;
  for (const Gpu* gpu : a.gpus) {
    const Reach reach = ReachOf(build, *gpu);
    Report libraries;
    if (reach == Reach::kNone) {
      const auto is_older = [&](const GpuTarget& one) { return one.capability < gpu->capability; };
      const bool too_new = report.explains() && (code.cubins.empty() && code.ptx.empty()
                                                     ? code.capabilities.Lowest() < gpu->capability
                                                     : std::ranges::all_of(code.cubins, is_older) &&
                                                           std::ranges::all_of(code.ptx, is_older));
      report.Add(is_secondary ? v1::SEVERITY_WARNING : v1::SEVERITY_ERROR,
                 too_new ? cause::kGpuTooNew : cause::kGpuTooOld, "no-code", {code.fact, gpu->fact},
                 build, gpu, &code, is_secondary);
    } else if (a.on_jetpack && gpu->is_jetson() &&
               !(build->part_of_image && a.image->jetpack_cuda) &&
               std::ranges::count(code.cubins, gpu->capability, &GpuTarget::capability) == 0) {
      if (reach == Reach::kMachineCode && build->cuda && TakesServerBuilds(a, build->cuda->value)) {
        report.Limit("server-build", {code.fact, a.node_image}, build, gpu);
      } else {
        report.Gap("not-for-jetson", {code.fact}, build, gpu);
      }
    } else if (reach == Reach::kPtx) {
      report.Foresee(v1::SEVERITY_WARNING);  // CheckPtx finds that much with every driver.
    } else if (reach == Reach::kMachineCode && named && build->targets_assumed) {
      report.Limit("vendor-build", {code.fact}, build, gpu);
    } else if (reach == Reach::kMachineCode && named && report.explains() &&
               CheckLibraries(a, process, *gpu, libraries)) {
      report.Note("has-code", {code.fact, gpu->fact}, build, gpu);
    }
  }
}

// What CheckLibrariesReach finds with every cuDNN.
void CheckCudaReach(const Assignment& a, const GpuProcess& process, Report& report) {
  const Toolkit* toolkit = ToolkitOf(a, process);
  if (toolkit == nullptr || !toolkit->min_capability || report.explains()) return;
  for (const Gpu* gpu : a.gpus) {
    const bool too_old = gpu->capability < toolkit->min_capability->value;
    if ((too_old || gpu->capability[0] > toolkit->max_capability->value[0]) &&
        JudgesLibraries(process, *gpu))
      report.Foresee(too_old ? v1::SEVERITY_ERROR : v1::SEVERITY_UNKNOWN);
  }
}

void CheckLibrariesReach(const Assignment& a, const GpuProcess& process, Report& report) {
  for (const Gpu* gpu : a.gpus) {
    if (JudgesLibraries(process, *gpu)) CheckLibraries(a, process, *gpu, report);
  }
}

void CheckPtx(const Assignment& a, const GpuProcess& process, Report& report) {
  for (const Gpu* gpu : a.gpus) {
    if (ReachOf(process.build, *gpu) != Reach::kPtx) continue;
    const Build& build = *process.build;
    const std::optional<Version> level = a.matrix->drivers().CudaLevelOf(LoadedLibcuda(a));
    const bool too_new = level && build.cuda && *level < build.cuda->value.Series();
    const v1::Severity severity =
        too_new && !process.slot->is_secondary ? v1::SEVERITY_ERROR : v1::SEVERITY_WARNING;
    // Its libraries' lack of code says it all.
    const bool lacks_driver = gpu->first_driver && (*a.driver)[0] < gpu->first_driver->value[0];
    if (Report libraries; report.explains() && JudgesLibraries(process, *gpu) &&
                          !CheckLibraries(a, process, *gpu, libraries) &&
                          (lacks_driver || libraries.worst() >= severity))
      continue;
    if (too_new) {
      report.Add(severity, cause::kPtxTooNew, "ptx-too-new",
                 {build.gpu_code->fact, build.cuda->fact}, &build, gpu, build.cuda->value.Series(),
                 level);
    } else {
      report.Limit("only-ptx", {build.gpu_code->fact}, &build, gpu);
    }
  }
}

}  // namespace gpucompat
