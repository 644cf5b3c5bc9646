// Whether the driver runs the CUDA that is loaded, and knows each GPU.
#include "matrix/facts/platforms.h"
#include "matrix/rules/rules.h"

namespace gpucompat {
namespace {

// The GPU that keeps a driver which was left out from being newer.
const Gpu* OldestGpu(const Assignment& a) {
  const Gpu* oldest = nullptr;
  for (const Gpu* gpu : a.gpus) {
    if (gpu->last_driver && (oldest == nullptr || gpu->last_driver < oldest->last_driver))
      oldest = gpu;
  }
  return oldest;
}

// JetPack's driver has a numbering of its own, so its CUDA is compared in place of it.
void CheckJetpackRunsCuda(const Assignment& a, const GpuProcess& process, Report& report) {
  const v1::PlatformDriver& row = a.node_image->platform_driver();
  const Version own = VersionCell(row.cuda());
  const Version series = process.cuda->Series();
  const auto name = [&] { return NodeImageName(row); };
  if (series[0] > own[0]) {
    report.Fail(cause::kDriverTooOld, "after-jetpack", {a.node_image}, series, process.build, name,
                own);
  } else if (series > own) {
    report.Limit("minor-compat-jetpack", {a.node_image}, name, own, series);
  } else {
    report.Note("jetpack-runs", {a.node_image}, name, own);
  }
}

}  // namespace

const Version& LoadedLibcuda(const Assignment& a) {
  if (a.stack->libcuda && a.stack->libcuda_is_compat) return std::max(*a.stack->libcuda, *a.driver);
  return LoadsImageCompat(a) ? a.container->compat->libcuda : *a.driver;
}

void CheckLibcudaMatches(const Assignment& a, Report& report) {
  // Under WSL, libcuda has a numbering of its own.
  if (!a.stack->libcuda || !a.Names(part::kDriver) || a.platform.os != Os::kLinux) return;
  const Version& libcuda = *a.stack->libcuda;
  const Version& module = *a.driver;
  const bool branch_only = a.stack->driver && a.stack->driver->size() == 1;
  if ((branch_only ? libcuda[0] == module[0] : libcuda.Covers(module) || module.Covers(libcuda)) ||
      (a.stack->libcuda_is_compat && libcuda > module))
    return;
  report.Fail(cause::kDriverMismatch,
              a.stack->libcuda_is_compat ? "compat-libcuda" : "other-libcuda", {}, libcuda, module);
}

void CheckDriverRunsCuda(const Assignment& a, const GpuProcess& process, Report& report) {
  if (process.cuda == nullptr) return;
  if (a.on_jetpack) return CheckJetpackRunsCuda(a, process, report);
  const Version series = process.cuda->Series();
  const DriverLevels levels = a.matrix->drivers().LevelsFor(*process.cuda, a.platform.driver_os());
  const bool named = a.Names(part::kDriver);
  if (a.matrix->cuda().FindToolkit(series) == nullptr || (!levels.least && named))
    return report.Gap("floor-unknown", {}, series, process.build);
  if (!levels.least) return;
  const Version& driver = LoadedLibcuda(a);
  const auto& [least, fact] = *levels.least;
  // A bare branch for which no release is known may lie on either side of a floor within it.
  if (driver.size() == 1 && driver[0] == least[0] && driver < least) {
    report.Gap("floor-in-branch", {fact}, series, process.build, DriverName{least});
  } else if (const Gpu* gpu = named || driver >= least ? nullptr : OldestGpu(a)) {
    report.Fail(cause::kGpuTooOld, "floor-after-last-driver", {fact, gpu->last_driver->fact},
                series, process.build, DriverName{least}, gpu, DriverName{gpu->last_driver->value});
  } else if (driver < least) {
    report.Fail(cause::kDriverTooOld, "below-floor", {fact}, series, process.build,
                DriverName{least}, DriverName{driver},
                driver == *a.driver ? std::nullopt : a.driver);
  } else if (levels.full && driver < levels.full->value) {
    report.Limit(driver != *a.driver ? "minor-compat-libcuda"
                 : named             ? "minor-compat"
                                     : "minor-compat-last",
                 {fact, levels.full->fact}, DriverName{driver}, series,
                 DriverName{levels.full->value});
  } else if (report.explains() && named && driver == *a.driver) {
    report.Note("driver-runs", {fact}, DriverName{driver}, series, DriverName{least});
  }
}

// NVIDIA lists the drivers that it tested, and older ones of the same CUDA major often work.
void CheckCudnnDriver(const Assignment& a, const GpuProcess& process, Report& report) {
  if (process.cuda == nullptr || process.cudnn == nullptr || !a.Names(part::kDriver) ||
      a.on_jetpack)
    return;
  const Os os = a.platform.driver_os();
  const Sourced<Version>* listed =
      a.matrix->cuda().DemandsOf(*process.cudnn, *process.cuda, os).driver;
  if (listed == nullptr || LoadedLibcuda(a) >= listed->value ||
      a.matrix->drivers().LevelsFor(*process.cuda, os).least >= *listed)
    return;
  report.Limit("cudnn-driver", {listed->fact}, *process.cudnn, DriverName{listed->value});
}

void CheckDriverKnowsGpus(const Assignment& a, Report& report) {
  const Version& driver = *a.driver;
  for (const Gpu* gpu : a.gpus) {
    if (gpu->last_driver && a.matrix->drivers().BranchOf(driver) > gpu->last_driver->value[0]) {
      report.Fail(cause::kGpuTooOld, "driver-dropped-gpu", {gpu->last_driver->fact, gpu->fact},
                  DriverName{driver}, gpu, gpu->architecture, DriverName{gpu->last_driver->value});
    } else if (gpu->first_driver && driver[0] < gpu->first_driver->value[0]) {
      const bool named = a.Names(part::kDriver);
      report.Fail(named ? cause::kDriverTooOld : cause::kGpuTooOld,
                  named ? "driver-predates-gpu" : "no-driver-for-both", {gpu->first_driver->fact},
                  gpu, DriverName{gpu->first_driver->value}, DriverName{driver});
    }
    if (a.platform.os == Os::kWsl && gpu->runs_under_wsl && !gpu->runs_under_wsl->value)
      report.Fail(cause::kGpuTooOld, "not-under-wsl", {gpu->runs_under_wsl->fact},
                  gpu->architecture, gpu);
    if (gpu->is_jetson() && !a.on_jetpack) report.Gap("jetson", {gpu->fact}, gpu);
  }
}

}  // namespace gpucompat
