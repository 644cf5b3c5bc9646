#include "inspect/host/host_findings.h"

#include <utility>

#include "absl/algorithm/container.h"
#include "inspect/host/loader/library_version.h"
#include "inspect/host/system/hardware.h"
#include "inspect/host/system/pattern.h"
#include "matrix/causes.h"
#include "matrix/check.h"
#include "matrix/spec/names.h"
#include "util/text.h"

namespace gpucompat {
namespace {

using absl::StrCat;
using Kind = LoadFailure::Kind;

class FaultFinder {
 public:
  FaultFinder(const HostSurvey& survey, const Examination& examination)
      : survey_(survey),
        examination_(examination),
        host_(*examination.host),
        files_(*host_.files),
        driver_(survey.inventory.driver()) {}

  std::vector<v1::Finding> Run() && {
    if (!survey_.HasStandIn()) CheckHardware();
    CheckVisibleDevices();
    if (!survey_.is_image) CheckCompiler();
    for (const Framework& framework : survey_.frameworks) CheckPython(framework);
    for (const ExaminedProcess& process : examination_.processes) {
      CheckDriverLibrary(process.loaded);
      if (process.framework == nullptr) continue;
      for (const LoadFailure& failure : process.loaded.failures) Explain(failure, false);
      CheckCudnn(process);
      CheckNvrtc(process);
      CheckPtxas(process);
      CheckRequiredCall(process);
    }
    return std::move(findings_);
  }

 private:
  // Two frameworks can meet the same fault.
  void Add(v1::Severity severity, absl::string_view cause, std::string message,
           std::string file = "") {
    if (absl::c_none_of(findings_, [&](const auto& other) { return other.message() == message; })) {
      findings_.push_back(HostFinding(severity, cause, std::move(message), std::move(file)));
    }
  }
  void Fail(absl::string_view cause, std::string message, std::string file = "") {
    Add(v1::SEVERITY_ERROR, cause, std::move(message), std::move(file));
  }
  void Doubt(std::string message, std::string file = "") {
    Add(v1::SEVERITY_UNKNOWN, "", std::move(message), std::move(file));
  }

  void CheckHardware() {
    const v1::HostInventory& inventory = survey_.inventory;
    const std::string stand_in =
        " To judge another machine, as from a login node, add terms such as driver= and gpu=.";
    if (driver_.presence() == v1::PRESENCE_UNREADABLE) {
      Doubt(StrCat("Could not read the driver's version: ", driver_.problem(), ".", stand_in));
    } else if (driver_.presence() == v1::PRESENCE_ABSENT && inventory.gpus().empty()) {
      const bool sure = inventory.gpu_presence() == v1::PRESENCE_ABSENT;
      Fail(cause::kDriverUnavailable,
           StrCat("No NVIDIA driver is loaded, and ",
                  sure ? "this host has no NVIDIA GPU." : "the PCI bus could not be read.",
                  stand_in));
    } else if (driver_.presence() == v1::PRESENCE_ABSENT) {
      const std::string& holder = inventory.gpus(0).kernel_driver();
      Fail(cause::kDriverUnavailable,
           StrCat("This host has an NVIDIA GPU, but NVIDIA's kernel module is not loaded",
                  holder.empty() ? "." : StrCat(": ", holder, " holds the GPU.")));
    } else if (driver_.device_files() == v1::PRESENCE_ABSENT && !inventory.container().empty()) {
      Fail(cause::kDriverUnavailable,
           StrCat("The host has driver ", driver_.version(),
                  ", but this container was started without access to a GPU."));
    } else if (!driver_.problem().empty()) {
      Doubt(StrCat("Driver ", driver_.version(), " is loaded, but ", driver_.problem()));
    } else if (inventory.gpu_presence() == v1::PRESENCE_ABSENT) {
      Fail(cause::kDriverUnavailable,
           StrCat("Driver ", driver_.version(), " is loaded, but finds no GPU.", stand_in));
    } else if (inventory.gpu_presence() != v1::PRESENCE_PRESENT) {
      Doubt("Could not read which GPUs this host has. Name them with gpu=.");
    }
  }

  void CheckVisibleDevices() {
    const bool own_gpus = survey_.terms.gpus.empty() && survey_.terms.instances.empty();
    const v1::HostInventory& seen =
        own_gpus ? survey_.inventory : v1::HostInventory::default_instance();
    if (!HidesEveryGpu(host_, seen.gpus())) return;
    Fail(cause::kDriverUnavailable,
         StrCat("CUDA_VISIBLE_DEVICES is set to \"", host_.Get(kVisibleDevices),
                "\", which hides every GPU."));
  }

  // Empty if C can be compiled. gcc runs the assembler that is on PATH.
  std::string AbsentCompilerTool() const {
    std::string compiler = host_.Get("CC");
    if (compiler.empty()) compiler = host_.FindProgram("gcc");
    if (compiler.empty()) compiler = host_.FindProgram("clang");
    if (compiler.empty()) return "gcc";
    if (!files_.IsFile(JoinPath(host_.working_folder, compiler)) &&
        host_.FindProgram(compiler).empty())
      return compiler;
    return BaseName(compiler) == "gcc" && host_.FindProgram("as").empty() ? "as" : "";
  }

  void CheckCompiler() {
    for (const std::string& name : RecipeWords("add-on", "compiles-c")) {
      const Distribution* user = survey_.python.Find(name);
      if (user == nullptr) continue;
      const std::string tool = AbsentCompilerTool();
      if (tool.empty()) continue;
      Add(v1::SEVERITY_WARNING, cause::kCompilerMismatch,
          StrCat(user->name, " ", user->version, " compiles C before it runs a kernel, as under ",
                 "torch.compile, and `", tool,
                 "` is not found. Install gcc, or name a compiler in CC."),
          user->metadata);
    }
  }

  void CheckPython(const Framework& framework) {
    for (const std::string& problem : framework.problems) Doubt("Could not read " + problem);
    if (framework.term.build.has_gpu_code == false && !framework.rivals.empty()) {
      Fail(cause::kCpuOnlyBuild,
           StrCat(JoinWords(framework.rivals), " has overwritten the files of ",
                  framework.distribution.name, " with a CPU-only build."));
    }
    // The stack names JAX by its plugin alone.
    const Distribution* jaxlib = survey_.python.Find("jaxlib");
    const Distribution& plugin = framework.distribution;
    if (jaxlib != nullptr && MatchesAny(plugin.name, framework.Words("plugin")) &&
        jaxlib->version != plugin.version) {
      Doubt(
          StrCat(plugin.name, " ", plugin.version, " is installed beside jaxlib ", jaxlib->version,
                 ", and JAX may refuse a plugin of another release and run on the CPU."),
          plugin.metadata);
    }
    const std::optional<Version>& python = survey_.python.version;
    const std::vector<Version>& built_for = framework.built_for_python;
    if (!python || built_for.empty() || absl::c_linear_search(built_for, python->Series())) return;
    Fail(cause::kPythonUnsupported,
         StrCat("The ", framework.distribution.name, " in ", framework.distribution.site,
                " is built for Python ", built_for[0].ToString(), ", not for ", python->ToString(),
                "."),
         framework.distribution.metadata);
  }

  void CheckDriverLibrary(const FrameworkProcess& process) {
    const LoadedLibrary* libcuda = process.Find("cuda");
    if (libcuda == nullptr) {
      const std::optional<LoadFailure>& failure = process.driver_failure;
      if (failure && failure->kind == Kind::kInvalid) {
        Fail(cause::kDriverUnavailable,
             StrCat(failure->path, " is not a usable library: ", failure->detail, "."),
             failure->path);
      } else if (failure && !survey_.HasStandIn() && driver_.presence() == v1::PRESENCE_PRESENT) {
        ExplainAbsentDriverLibrary(*failure);
      }
      return;
    }
    const std::string& path = libcuda->winner.path;
    const std::string loads = StrCat(path, " loads, ", DescribeRoute(libcuda->winner.route));
    const bool compat = IsDriverCompat(files_, path);
    if (IsDriverStub(files_, path)) {
      Fail(cause::kDriverUnavailable,
           loads + ". It is a stub for linking, and fails every call with error 34.", path);
    } else if (examination_.stack.os == Os::kWsl && libcuda->release && !compat &&
               !IsUnder(files_.RealPath(path).value_or(path), "/usr/lib/wsl")) {
      Fail(cause::kDriverMismatch,
           loads + ". It belongs to a Linux driver, and hides the one that WSL provides.", path);
    } else if (compat && (!libcuda->release || !examination_.stack.driver)) {
      Doubt(StrCat(loads, ". A cuda-compat library works only over an older driver, and ",
                   libcuda->release ? "the driver's" : "its", " version is not known."),
            path);
    } else {
      CheckPtxCompiler(process.loader, *libcuda);
    }
  }

  // libcuda opens it by a name that every release shares, and crashes in an older one.
  void CheckPtxCompiler(const Loader& loader, const LoadedLibrary& libcuda) {
    const std::vector<Location> found = loader.Candidates(
        "libnvidia-ptxjitcompiler.so.1", loader.Find(libcuda.name).value_or(kProgram));
    if (found.empty() || !libcuda.release || examination_.stack.os == Os::kWsl) return;
    const std::string path = files_.RealPath(found[0].path).value_or(found[0].path);
    const auto release = Version::Parse(FirstMatch(path, R"(\.so\.(\d{3,}\.[.\d]+)$)"));
    if (!release || (*release)[0] >= (*libcuda.release)[0]) return;
    Fail(cause::kDriverMismatch,
         StrCat(libcuda.winner.path, " is of driver ", libcuda.release->ToString(),
                ", but the PTX compiler that it opens is ", path, "."),
         libcuda.winner.path);
  }

  void ExplainAbsentDriverLibrary(const LoadFailure& failure) {
    if (failure.kind == Kind::kUnreadable) return Explain(failure, false);
    Fail(cause::kDriverUnavailable,
         StrCat("Driver ", driver_.version(), " is loaded, but the loader does not find ",
                kDriverLibrary,
                survey_.inventory.container().empty()
                    ? "."
                    : ", which the container runtime must supply."));
  }

  void Explain(const LoadFailure& failure, bool in_cudnn_part) {
    // Check reports the GPU libraries that are not found.
    if (failure.kind == Kind::kNotFound && !in_cudnn_part && IsGpuLibrary(failure.name)) return;
    v1::Finding finding = ExplainLoadFailure(failure);
    if (in_cudnn_part && finding.cause() == cause::kLibraryMissing) {
      finding.set_cause(std::string(cause::kCudnnSublibraryMissing));
      if (failure.kind == Kind::kNotFound) {
        absl::StrAppend(finding.mutable_message(),
                        " The process aborts when a model first uses that part of cuDNN.");
      }
    }
    Add(finding.severity(), finding.cause(), finding.message(), finding.file());
  }

  void CheckCudnn(const ExaminedProcess& process) {
    const LoadedLibrary* front = process.loaded.Find("cudnn");
    if (front == nullptr) return;
    std::vector<std::string> absent;
    for (const LoadFailure& failure : process.loaded.part_failures) {
      const bool from_front = failure.needed_by == files_.RealPath(front->winner.path).value_or("");
      if (from_front && failure.kind == Kind::kNotFound) {
        absent.push_back(failure.name);
      } else {
        Explain(failure, true);
      }
    }
    if (!absent.empty()) {
      Fail(
          cause::kCudnnSublibraryMissing,
          StrCat(front->winner.path, " does not find its ", absent.size() == 1 ? "part " : "parts ",
                 JoinWords(absent), ". The process aborts when a model first needs one."),
          front->winner.path);
    }
    if (!front->release) return NoteUnknownCudnn(process, *front);
    CheckCudnnsCuda(process, *front);
    for (const Location& part : process.loaded.foreign_parts) {
      Add(v1::SEVERITY_WARNING, cause::kLibraryConflict,
          StrCat("cuDNN ", front->release->ToString(), " has no ", BaseName(part.path),
                 " of its own, and opens another install's, ", part.path, ", ",
                 DescribeRoute(part.route),
                 ". A convolution may fail with CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH."),
          part.path);
    }
    if (const LoadedLibrary* part = process.loaded.MixedCudnnPart()) {
      Fail(cause::kLibraryConflict,
           StrCat("Two cuDNN installs are mixed: ", front->winner.path, " is ",
                  front->release->ToString(), ", but its part ", part->winner.path, " is ",
                  part->release->ToString(), "."),
           part->winner.path);
    }
  }

  void CheckNvrtc(const ExaminedProcess& process) {
    if (!process.loaded.builtins_failure) return;
    const v1::Finding finding = ExplainLoadFailure(*process.loaded.builtins_failure);
    const bool is_ordinary = !process.framework->Words("compiles").empty();
    Add(is_ordinary ? finding.severity() : v1::SEVERITY_WARNING, finding.cause(),
        StrCat(finding.message(), " The kernels that ",
               is_ordinary ? TitleOf(process.framework->name) : "cuDNN",
               " compiles as it runs fail."),
        finding.file());
  }

  // A cuDNN for another CUDA major loads, and later opens that major's libraries by name.
  void CheckCudnnsCuda(const ExaminedProcess& process, const LoadedLibrary& cudnn) {
    const std::optional<std::uint32_t> line = CudaLineOfCudnn(files_, cudnn.winner.path);
    if (!line || !process.build || !process.build->cuda || *line == process.build->cuda->value[0])
      return;
    const std::string built =
        StrCat(cudnn.winner.path, " is built for CUDA ", *line, ", but ", process.build->Label(),
               " uses CUDA ", process.build->cuda->value[0]);
    const Toolkit* toolkit = survey_.matrix->cuda().FindToolkit({*line, 0});
    const Loader& loader = process.loaded.loader;
    for (const RecipeRow& row : Recipes()) {
      if (row.subject != "cudnn" || row.step != "opens" || !row.versions.Contains(*cudnn.release))
        continue;
      const auto* file = toolkit == nullptr ? nullptr : toolkit->File(row.words[0], Os::kLinux);
      if (file == nullptr || Loader(loader).Open(file->value, *loader.Find(cudnn.name)).empty())
        continue;
      return Fail(cause::kCudnnMismatch,
                  StrCat(built, ". It opens ", file->value, ", which it does not find."),
                  cudnn.winner.path);
    }
    Add(v1::SEVERITY_WARNING, cause::kCudnnMismatch,
        StrCat(built, ". It works only with the driver and libraries that CUDA ", *line, " needs."),
        cudnn.winner.path);
  }

  // The soname settles the major, so this matters only to a build that asks for a later minor.
  void NoteUnknownCudnn(const ExaminedProcess& process, const LoadedLibrary& cudnn) {
    const std::optional<Build>& build = process.build;
    if (!build || !build->cudnn || build->AcceptsCudnn(build->cudnn->value.Prefix(1))) return;
    Add(v1::SEVERITY_WARNING, "",
        StrCat("Nothing tells the release of ", cudnn.winner.path, ". ", build->Label(),
               " works only if it is cuDNN ", build->DescribeCudnn(), "."),
        cudnn.winner.path);
  }

  // XLA takes any ptxas that it finds, also one from a toolkit that the framework does not use.
  void CheckPtxas(const ExaminedProcess& process) {
    if (process.tools.ptxas.empty() || !process.build->cuda) return;
    const std::optional<Version> release = ReleaseOf(files_, process.tools.ptxas);
    if (!release || (*release)[0] == process.build->cuda->value[0]) return;
    const Stack& host = examination_.stack;
    const Stack compiler{.cuda = release->Series(),
                         .driver = host.driver,
                         .gpus = host.gpus,
                         .instances = host.instances,
                         .os = host.os,
                         .arch = host.arch};
    if (Judge(*survey_.matrix, compiler) != v1::VERDICT_INCOMPATIBLE) return;
    Add(v1::SEVERITY_WARNING, cause::kPtxasUnusable,
        StrCat("XLA would compile with ", process.tools.ptxas, ", from CUDA ",
               release->Series().ToString(),
               ", which does not suit this driver and GPU. Kernels that it compiles may not load."),
        process.tools.ptxas);
  }

  void CheckRequiredCall(const ExaminedProcess& process) {
    if (process.loaded.required_call.empty()) return;
    Add(v1::SEVERITY_WARNING, cause::kLibraryMissing,
        StrCat(TitleOf(process.framework->name),
               " finds the libraries in NVIDIA's wheels only if the program first calls ",
               process.loaded.required_call, ". Otherwise it runs on the CPU."));
  }

  const HostSurvey& survey_;
  const Examination& examination_;
  const Host& host_;
  const FileSystem& files_;
  const v1::DriverInventory& driver_;
  std::vector<v1::Finding> findings_;
};

}  // namespace

std::vector<v1::Finding> FindHostFaults(const HostSurvey& survey, const Examination& examination) {
  return FaultFinder(survey, examination).Run();
}

v1::Finding ExplainLoadFailure(const LoadFailure& failure) {
  const std::string user = BaseName(failure.needed_by);
  switch (failure.kind) {
    case Kind::kNotFound:
      return HostFinding(
          v1::SEVERITY_ERROR, cause::kLibraryMissing,
          StrCat(user, " needs ", failure.name, ", which the loader does not find from there."),
          failure.needed_by);
    case Kind::kUnreadable:
      return HostFinding(
          v1::SEVERITY_UNKNOWN, "",
          StrCat("Could not tell whether ", failure.name, " is there: ", failure.detail, "."),
          failure.path);
    case Kind::kInvalid:
      return HostFinding(v1::SEVERITY_ERROR, cause::kLibraryMissing,
                         StrCat("The search for ", failure.name, " stops at ", failure.path,
                                ", which is not a usable library: ", failure.detail, "."),
                         failure.path);
    case Kind::kVersion:
    case Kind::kSymbol:
      break;
  }
  const bool is_platform = MatchesAny(failure.detail, {"GLIBC_*", "GLIBCXX_*", "CXXABI_*"});
  return HostFinding(
      v1::SEVERITY_ERROR, is_platform ? cause::kPlatformTooOld : cause::kLibraryConflict,
      StrCat(user, " needs ", failure.kind == Kind::kVersion ? "version " : "the symbol ",
             failure.detail, " of ", failure.name, ", and the copy that loads, ", failure.path,
             ", lacks it."),
      failure.path);
}

v1::Finding HostFinding(v1::Severity severity, absl::string_view cause, std::string message,
                        std::string file) {
  v1::Finding finding;
  finding.set_severity(severity);
  finding.set_cause(std::string(cause));
  finding.set_message(std::move(message));
  finding.set_file(std::move(file));
  if (severity != v1::SEVERITY_UNKNOWN) finding.set_basis(v1::BASIS_DERIVED);
  return finding;
}

absl::string_view DescribeRoute(Route route) {
  switch (route) {
    case Route::kPath:
      return "by its path";
    case Route::kRpath:
      return "through an RPATH";
    case Route::kLibraryPath:
      return "through LD_LIBRARY_PATH";
    case Route::kRunpath:
      return "through a RUNPATH";
    case Route::kCache:
      return "through ld.so.cache";
    case Route::kDefault:
      return "from a default folder";
  }
  return "";
}

}  // namespace gpucompat
