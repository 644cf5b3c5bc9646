// Faults that show only once work runs. Each is one that was made on a host with an H100.
#include "tests/host/faults.h"

namespace gpucompat::test {
namespace {

using absl::StrCat;

constexpr v1::Verdict kLimited = v1::VERDICT_CONDITIONAL;
constexpr const char* kUnavailable = "driver-unavailable";
constexpr const char* kBuiltins = "libnvrtc-builtins.so.12.4";

std::function<void(FakeHost&)> Set(const char* variable, const char* value) {
  return [=](FakeHost& host) { host.variables[variable] = value; };
}

void UseCode(FakeHost& host, const std::vector<std::string>& targets) {
  host.Library(host.site() + "/torch/lib",
               {.soname = "libtorch_cuda.so",
                .needed = {"libc10.so", "libcudart.so.12", "libcusparse.so.12", "libcudnn.so.9"},
                .rpath = "$ORIGIN:$ORIGIN/../../nvidia/cuda/lib:$ORIGIN/../../nvidia/cudnn/lib",
                .fatbin = Fatbin(targets)});
}

// Lists the libraries of one of NVIDIA's wheels in its RECORD, with the sizes that they have now.
void RecordWheel(FakeHost& host, const std::string& name, const std::string& version,
                 const std::string& folder) {
  host.Package(name, version);
  std::string record;
  for (const auto& file : std::filesystem::directory_iterator(host.Path(host.site()) + folder)) {
    absl::StrAppend(&record, folder.substr(1), "/", file.path().filename().string(), ",sha256=x,",
                    file.file_size(), "\n");
  }
  host.Write(StrCat(host.site(), "/", name, "-", version, ".dist-info/RECORD"), record);
}

// As in the wheel of 13.0, NVRTC has no search path, and the framework opens it by its path.
void AddNvrtc(FakeHost& host) {
  const std::string folder = host.site() + "/nvidia/cuda_nvrtc/lib";
  host.Library(folder, {.soname = "libnvrtc.so.12"}, "12.4.127");
  host.Library(folder, {.soname = kBuiltins});
  RecordWheel(host, "nvidia_cuda_nvrtc_cu12", "12.4.127", "/nvidia/cuda_nvrtc/lib");
}

void MakeWholeTorch(FakeHost& host) {
  MakeTorch(host);
  AddNvrtc(host);
  RecordWheel(host, "nvidia_cudnn_cu12", "9.1.0.70", "/nvidia/cudnn/lib");
  host.Package("torch", "2.6.0",
               "Requires-Dist: nvidia-cuda-nvrtc-cu12==12.4.127\n"
               "Requires-Dist: nvidia-cudnn-cu12==9.1.0.70\n");
  host.Write(host.site() + "/torch/__init__.py", "open('/proc/self/maps'); 'libnvrtc-builtins'\n");
}

void MakeJax(FakeHost& host) {
  host.Driver("575.57.08", {"NVIDIA A100-SXM4-80GB"});
  host.Package("jax", "0.6.2",
               "Requires-Dist: ml_dtypes>=0.5.0\nRequires-Dist: scipy\n"
               "Requires-Dist: opt_einsum; extra == 'other'\n");
  for (const char* name : {"jaxlib", "jax_cuda12_plugin", "jax_cuda12_pjrt"})
    host.Package(name, "0.6.2");
  host.Package("ml_dtypes", "0.5.1");
  host.Cuda(host.site() + "/nvidia/cuda/lib", "12.9.79");
  host.Library(host.site() + "/nvidia/cuda/lib", {.soname = "libnvJitLink.so.12"});
  host.Cudnn(host.site() + "/nvidia/cudnn/lib", "9.10.2");
  host.XlaTools(host.site() + "/nvidia/cuda_nvcc");
}

TEST(RunTime, VariablesThatChooseTheKindOfCode) {
  const auto with_ptx = [](const char* variable) {
    return [=](FakeHost& host) {
      UseCode(host, {"sm_70", "compute_70"});
      host.variables[variable] = "1";
    };
  };
  ExpectEach(
      MakeTorch,
      {{"only PTX, and it has none", Set("CUDA_FORCE_PTX_JIT", "1"), kFails, kUnavailable,
        "has no PTX for the NVIDIA A100", "unset CUDA_FORCE_PTX_JIT"},
       {"by its other name", Set("CUDA_FORCE_JIT", "1"), kFails, kUnavailable, "has no PTX",
        "unset CUDA_FORCE_JIT"},
       {"the driver takes only 1", Set("CUDA_FORCE_PTX_JIT", "true"), kWorks, "", "", "no fix"},
       {"only PTX, which it has", with_ptx("CUDA_FORCE_PTX_JIT"), kLimited, "",
        "a library without PTX", "unset CUDA_FORCE_PTX_JIT"},
       {"no PTX, and it needs none", Set("CUDA_DISABLE_PTX_JIT", "1"), kWorks, "", "", "no fix"},
       {"no PTX, and it has nothing else", with_ptx("CUDA_DISABLE_PTX_JIT"), kFails, kUnavailable,
        "has no machine code", "unset CUDA_DISABLE_PTX_JIT"},
       {"JAX's variable", Set("JAX_PLATFORMS", "cpu"), kWorks, "", "", "no fix"}});
}

TEST(RunTime, VariablesThatChooseJaxsDevice) {
  ExpectEach(MakeJax,
             {{"healthy", Set("JAX_PLATFORMS", ""), kWorks, "", "", "no fix"},
              {"the CPU", Set("JAX_PLATFORMS", "cpu"), kFails, kUnavailable,
               "JAX does not use the GPU", "unset JAX_PLATFORMS"},
              {"the CPU first", Set("JAX_PLATFORMS", "cpu,cuda"), kFails, kUnavailable, "",
               "unset JAX_PLATFORMS"},
              {"the GPU first", Set("JAX_PLATFORMS", "cuda,cpu"), kWorks, "", "", "no fix"},
              {"the older name", Set("JAX_PLATFORM_NAME", "cpu"), kFails, kUnavailable, "",
               "unset JAX_PLATFORM_NAME"},
              {"which takes any case", Set("JAX_PLATFORM_NAME", "GPU"), kWorks, "", "", "no fix"}});
}

TEST(RunTime, JaxOverridesXlasFlagBesideNvidiasWheels) {
  FakeHost host;
  MakeJax(host);
  host.Remove(host.site() + "/nvidia/cuda_nvcc");
  host.XlaTools("opt/cuda-12.9");
  host.Library("opt/cuda-12.9/lib64", {.soname = "libcudart.so.12"}, "12.9.79");
  host.variables["XLA_FLAGS"] = "--xla_gpu_cuda_data_dir=/opt/cuda-12.9";
  EXPECT_EQ(host.Examine().verdict(), kWorks) << Messages(host.Examine());

  host.Write(host.site() + "/nvidia/cu13/include/cuda.h", "");
  EXPECT_EQ(host.Examine().cause(), "libdevice-missing");
  EXPECT_THAT(FirstFix(host.Examine()), testing::HasSubstr("export CUDA_ROOT=/opt/cuda-12.9"));
  for (const char* variable : {"CUDA_ROOT", "CUDA_HOME"}) {
    host.variables = {{variable, "/opt/cuda-12.9"}};
    EXPECT_EQ(host.Examine().verdict(), kWorks) << variable;
  }
}

TEST(RunTime, PackagesThatAFrameworkImports) {
  const auto remove = [](FakeHost& host) {
    host.Remove(host.site() + "/ml_dtypes-0.5.1.dist-info");
  };
  ExpectEach(MakeJax, {{"gone", remove, kFails, "package-conflict",
                        "jax 0.6.2 imports ml-dtypes>=0.5.0, but none is installed",
                        "pip install 'ml-dtypes>=0.5.0'"},
                       {"without metadata",
                        [&](FakeHost& host) {
                          remove(host);
                          host.Write(host.site() + "/ml_dtypes/__init__.py", "");
                        },
                        kWorks, "", "", "no fix"},
                       {"too old",
                        [&](FakeHost& host) {
                          remove(host);
                          host.Package("ml_dtypes", "0.4.1");
                        },
                        kLimited, "", "but 0.4.1 is installed", ""}});
}

TEST(RunTime, TheLibraryThatNvrtcOpens) {
  ExpectEach(
      MakeWholeTorch,
      {{"preloaded", [](FakeHost&) {}, kWorks, "", "", "no fix"},
       {"gone",
        [](FakeHost& host) {
          host.Remove(StrCat(host.site(), "/nvidia/cuda_nvrtc/lib/", kBuiltins));
        },
        kFails, "library-missing", kBuiltins, "--force-reinstall nvidia-cuda-nvrtc-cu12==12.4.127"},
       {"beside it, and off the path",
        [](FakeHost& host) { host.Write(host.site() + "/torch/__init__.py", "'/proc/self/maps'"); },
        kFails, "library-missing", kBuiltins, "/nvidia/cuda_nvrtc/lib"}});
  ExpectEach(MakeJax,
             {{"only cuDNN compiles",
               [](FakeHost& host) {
                 AddNvrtc(host);
                 host.Write(host.site() + "/jax_plugins/xla_cuda12/__init__.py",
                            "_load_nvidia_libraries()");
               },
               kLimited, "", "The kernels that cuDNN compiles", "/nvidia/cuda_nvrtc/lib"}});
}

TEST(RunTime, ADamagedWheelIsRestored) {
  constexpr const char* kRestore = "--force-reinstall nvidia-cudnn-cu12==9.1.0.70";
  ExpectEach(MakeWholeTorch,
             {{"cut short",
               [](FakeHost& host) {
                 std::filesystem::resize_file(
                     host.Path(host.site() + "/nvidia/cudnn/lib/libcudnn.so.9"), 100);
               },
               kFails, "library-missing", "not a usable library", kRestore},
              {"the system's part stands in for one that is gone",
               [](FakeHost& host) {
                 host.Remove(host.site() + "/nvidia/cudnn/lib/libcudnn_adv.so.9");
                 host.Cudnn("usr/lib64", "9.0.0");
               },
               kFails, "library-conflict", "Two cuDNN installs are mixed", kRestore}});
}

TEST(RunTime, AnAddOnIsJudgedByTheCudaThatItLoads) {
  for (const auto& [cuda, verdict] : {std::pair("12.4.127", kWorks), {"12.9.79", kLimited}}) {
    FakeHost host;
    host.Driver("550.54.15", {"NVIDIA A100-SXM4-80GB"});
    host.Library(host.site() + "/cupy",
                 {.soname = "core.so", .needed = {"libnvrtc.so.12"}, .fatbin = Fatbin({"sm_80"})});
    RecordWheel(host, "cupy_cuda12x", "13.6.0", "/cupy");
    host.Cuda("usr/lib64", cuda);
    host.Library("usr/lib64", {.soname = "libnvrtc.so.12"}, cuda);
    EXPECT_EQ(host.Examine().verdict(), verdict) << Messages(host.Examine());
  }
}

TEST(RunTime, TritonNeedsACompiler) {
  FakeHost host;
  MakeTorch(host);
  host.Package("torch", "2.6.0", "Requires-Dist: triton==3.2.0\n");
  host.Package("triton", "3.2.0");
  host.variables["PATH"] = "/usr/bin";
  for (const char* tool : {"gcc", "as"}) {
    EXPECT_EQ(host.Examine().verdict(), kLimited);
    EXPECT_THAT(Messages(host.Examine()), testing::HasSubstr(StrCat("`", tool, "` is not found")));
    host.Program(StrCat("usr/bin/", tool), "");
  }
  EXPECT_EQ(host.Examine().verdict(), kWorks) << Messages(host.Examine());
  host.variables["CC"] = "/opt/absent/cc";
  EXPECT_EQ(host.Examine().verdict(), kLimited);
}

TEST(RunTime, LibcudaNeedsItsOwnPtxCompiler) {
  constexpr const char* kCompiler = "libnvidia-ptxjitcompiler.so.1";
  FakeHost host;
  MakeTorch(host);
  host.Library("usr/lib64", {.soname = kCompiler}, "550.54.14");
  EXPECT_EQ(host.Examine().verdict(), kWorks);

  host.Library("opt/compat", {.soname = "libcuda.so.1"}, "575.57.08");
  host.variables["LD_LIBRARY_PATH"] = "/opt/compat";
  EXPECT_EQ(host.Examine().cause(), "driver-mismatch");
  EXPECT_THAT(FirstFix(host.Examine()), testing::HasSubstr("unset LD_LIBRARY_PATH"));
  host.Library("opt/compat", {.soname = kCompiler}, "575.57.08");
  EXPECT_NE(host.Examine().verdict(), kFails) << Messages(host.Examine());
}

}  // namespace
}  // namespace gpucompat::test
