// Whether the loader finds the CUDA libraries and the cuDNN that each build asks for.
#include <algorithm>

#include "matrix/rules/rules.h"

namespace gpucompat {
namespace {

// The file names of the build's CUDA libraries for which `wanted` holds.
std::vector<std::string> FilesOf(const Build& build, auto wanted) {
  std::vector<std::string> files;
  for (const NeededLibrary& library : build.libraries) {
    if (!library.file.empty() && !IsCudnnLibrary(library.name) && wanted(library))
      files.emplace_back(library.file);
  }
  return files;
}

bool CheckAcceptedCuda(const Build& build, const Version& cuda, Report& report) {
  if (!build.accepted_cuda || build.accepted_cuda->value.Contains(cuda)) return true;
  report.Fail(cause::kCudaMismatch, "cuda-refused", {build.accepted_cuda->fact}, &build,
              build.accepted_cuda->value, cuda.Series());
  return false;
}

void FailForTool(const Build& build, const std::string& tool, absl::string_view reason,
                 Report& report) {
  report.Fail(tool == "libdevice" ? cause::kLibdeviceMissing : cause::kPtxasUnusable, reason,
              {build.tools_fact}, &build, tool);
}

// A library that was seen to be missing is the wrong version if the installed release has
// another name for it, and otherwise absent or off the loader's path.
void CheckObserved(const Assignment& a, const Build& build, Report& report) {
  std::vector<std::string> absent;
  std::vector<std::string> other_cuda;
  const bool has_cuda = a.cuda && a.cuda_is_named() && a.cuda->level != ToolkitLevel::kNone;
  for (const std::string& file : build.observed->missing) {
    const std::optional<FileProviders> providers = a.matrix->cuda().ProvidersOf(file);
    const bool known =
        providers && !providers->series.empty() && build.source == LibrarySource::kSystem;
    if (known && !providers->is_cudnn && has_cuda &&
        std::ranges::count(providers->series, a.cuda->version.Series()) == 0) {
      other_cuda.push_back(file);
    } else if (known && providers->is_cudnn && a.cudnn && a.cudnn_is_named() &&
               providers->series[0][0] != (*a.cudnn)[0]) {
      report.Fail(cause::kCudnnMismatch, "cudnn-lacks-file", {FactOf(build.cudnn)}, &build, file,
                  a.cudnn);
    } else {
      absent.push_back(file);
    }
  }
  if (!other_cuda.empty()) {
    report.Fail(cause::kCudaMismatch, "toolkit-lacks-files", {FactOf(build.cuda)}, &build,
                other_cuda, a.cuda->from_image, a.cuda->version.Series());
  }
  if (!absent.empty())
    report.Fail(cause::kLibraryMissing, "files-not-found", {build.libraries_fact}, &build, absent);
  if (build.observed->cuda && build.observed->cuda->size() > 1)
    CheckAcceptedCuda(build, *build.observed->cuda, report);
  for (const std::string& tool : build.tools) {
    if (std::ranges::count(build.observed->missing_tools, tool) > 0)
      FailForTool(build, tool, "tool-not-found", report);
  }
}

void CheckCudnnLevel(const Assignment& a, const Build& build, const Version& cudnn,
                     Report& report) {
  if (!build.cudnn && !build.accepted_cudnn)
    return report.Gap("cudnn-unknown", {build.fact}, &build);
  const FactRef fact = build.accepted_cudnn ? build.accepted_cudnn->fact : build.cudnn->fact;
  const bool same_major = !build.cudnn || build.cudnn->value[0] == cudnn[0];
  // With only a major to go by, only another major is sure to fail.
  if (build.AcceptsCudnn(cudnn) || (cudnn.size() == 1 && build.cudnn && same_major)) {
    if (a.cudnn_is_named()) report.Note("cudnn-suits", {fact}, cudnn, &build, CudnnOf{&build});
    return;
  }
  const auto file = [&] {
    const auto own = std::ranges::find(build.libraries, "cudnn", &NeededLibrary::name);
    return own == build.libraries.end() ? "" : own->file;
  };
  report.Fail(cause::kCudnnMismatch, same_major ? "cudnn-too-old" : "other-cudnn", {fact}, &build,
              CudnnOf{&build}, cudnn, file);
}

}  // namespace

// A toolkit serves a build if it has each library under the name that the build asks for.
void CheckSonames(const Assignment& a, const GpuProcess& process, Report& report) {
  if (process.build == nullptr || !process.build->has_gpu_code) return;
  const Build& build = *process.build;
  if (build.observed != nullptr) return CheckObserved(a, build, report);
  if (!build.UsesSystemLibraries() || !a.cuda) return;
  if (process.cuda_lender != nullptr)
    return report.Limit("borrowed", {build.libraries_fact}, &build, "CUDA", process.cuda_lender);
  if (a.cuda->level == ToolkitLevel::kNone) {
    return report.Fail(
        cause::kLibraryMissing, "image-lacks-cuda", {FactOf(build.cuda), a.image->fact}, &build,
        build.cuda ? std::optional(build.cuda->value.Series()) : std::nullopt, a.image->name);
  }
  const Toolkit* toolkit = a.matrix->cuda().FindToolkit(a.cuda->version);
  if (toolkit == nullptr) return;  // CheckDriverRunsCuda names the gap.
  const Os os = a.platform.program_os();
  const NeededLibrary* same = nullptr;
  bool unlisted = false;
  for (const NeededLibrary& library : build.libraries) {
    if (library.file.empty() || IsCudnnLibrary(library.name)) continue;
    const Sourced<std::string>* provided = toolkit->File(library.position, os);
    unlisted |= provided == nullptr;
    if (provided == nullptr) continue;
    if (provided->fact == library.fact || provided->value == library.file) {
      if (same == nullptr) same = &library;
      continue;
    }
    const auto others = [&] {
      return FilesOf(build, [&](const NeededLibrary& other) {
        return &other > &library && toolkit->Provides(other.name, other.file, os) == false;
      });
    };
    return report.Fail(cause::kCudaMismatch, "other-soname",
                       {FactOf(build.cuda), library.fact, provided->fact}, &build, library.file,
                       a.cuda->from_image, toolkit->series, provided->value, others);
  }
  if (!CheckAcceptedCuda(build, toolkit->series, report) || !build.cuda) return;
  if (toolkit->series != build.cuda->value.Series() && (same == nullptr || unlisted)) {
    if (a.matrix->cuda().FindToolkit(build.cuda->value) == nullptr) return;
    report.Gap("sonames-unknown", {build.cuda->fact}, a.cuda->from_image, toolkit->series, &build);
  } else if (a.cuda_is_named() && same != nullptr && a.cuda->level != ToolkitLevel::kBase) {
    report.Note("toolkit-provides", {build.libraries_fact, same->fact}, a.cuda->from_image,
                toolkit->series, &build);
  }
}

void CheckToolkitLevel(const Assignment& a, const GpuProcess& process, Report& report) {
  if (process.build == nullptr || !process.build->UsesSystemLibraries() || a.image == nullptr)
    return;
  const Build& build = *process.build;
  const ImageContents& image = *a.image;
  if (!a.named_cuda && image.toolkit != ToolkitLevel::kNone && !(image.toolkit && image.cuda))
    report.Gap("image-cuda-unknown", {}, image.name);
  Report sonames;
  if (!a.cuda || a.cuda->level == ToolkitLevel::kDevel || process.cuda_lender != nullptr) return;
  if (report.explains()) CheckSonames(a, process, sonames);
  if (sonames.worst() == v1::SEVERITY_ERROR) return;
  const auto beyond_runtime = [](const NeededLibrary& library) { return library.name != "cudart"; };
  if (a.cuda->level == ToolkitLevel::kBase &&
      std::ranges::any_of(build.libraries, beyond_runtime)) {
    return report.Fail(cause::kLibraryMissing, "base-image", {build.libraries_fact, image.fact},
                       &build, [&] { return FilesOf(build, beyond_runtime); });
  }
  for (const std::string& tool : build.tools) FailForTool(build, tool, "tool-not-in-image", report);
}

void CheckCudnn(const Assignment& a, const GpuProcess& process, Report& report) {
  const Build* build = process.build;
  if (build != nullptr && !(build->UsesSystemLibraries() && build->NeedsCudnn())) {
    if (build->has_gpu_code && build->observed != nullptr && build->observed->cudnn)
      CheckCudnnLevel(a, *build, *build->observed->cudnn, report);
    return;
  }
  if (build != nullptr && process.cudnn_lender != nullptr)
    return report.Limit("borrowed", {build->libraries_fact}, build, "cuDNN", process.cudnn_lender);
  if (build != nullptr && a.image != nullptr && !a.cudnn_is_named()) {
    if (a.image->has_cudnn) return report.Gap("image-cudnn-unknown", {}, a.image->name);
    return report.Fail(cause::kLibraryMissing, "image-lacks-cudnn",
                       {FactOf(build->cudnn), a.image->fact}, build, CudnnOf{build}, a.image->name);
  }
  if (a.cudnn && build != nullptr) CheckCudnnLevel(a, *build, *a.cudnn, report);
}

// The system's cuDNN loads the system's CUDA.
void CheckCudnnToolkit(const Assignment& a, const GpuProcess& process, Report& report) {
  if (!a.cudnn || process.cudnn != &*a.cudnn || !a.cuda || process.cuda != &a.cuda->version) return;
  const CudnnSeries* series = a.matrix->cuda().FindCudnn(*a.cudnn);
  if (series == nullptr || series->IsBuiltFor(a.cuda->version)) return;
  report.Fail(
      cause::kCudnnMismatch, "cudnn-for-other-cuda", {series->built_for[0].fact}, a.cudnn,
      [&] { return series->DescribeLines(); }, a.cuda->version.Series());
}

}  // namespace gpucompat
