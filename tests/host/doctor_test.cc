// Whole hosts under a root of their own.
#include "tests/host/faults.h"

namespace gpucompat::test {
namespace {

using testing::HasSubstr;

void MakeHealthy(FakeHost& host) {
  host.Driver("535.104.05", {"NVIDIA A100-SXM4-80GB"});
  host.TensorFlow("2.11.0", "11.2", "8");
  host.Cuda("usr/local/cuda/lib64", "11.8.89");
  host.Cudnn("usr/local/cuda/lib64", "8.6.0");
  host.XlaTools("usr/local/cuda");
  host.variables["LD_LIBRARY_PATH"] = "/usr/local/cuda/lib64";
}

void PutFirst(FakeHost& host, const std::string& folder) {
  std::string& path = host.variables["LD_LIBRARY_PATH"];
  path = path.empty() ? folder : folder + ":" + path;
}

TEST(Doctor, JudgesTheDriverAndGpus) {
  ExpectEach(
      MakeHealthy,
      {
          {"healthy", [](FakeHost&) {}, kWorks, "", "", "no fix"},
          {"a stub comes first",
           [](FakeHost& host) {
             host.Library("usr/local/cuda/lib64/stubs", {.soname = "libcuda.so.1"});
             PutFirst(host, "/usr/local/cuda/lib64/stubs");
           },
           kFails, "driver-unavailable", "stub", "export LD_LIBRARY_PATH=/usr/local/cuda/lib64"},
          {"a stub was copied",
           [](FakeHost& host) {
             host.Library("opt/lib",
                          {.soname = "libcuda.so.1", .exports = {"cuGraphicsMapResources"}});
             host.variables["LD_PRELOAD"] = "/opt/lib/libcuda.so.1";
           },
           kFails, "driver-unavailable", "stub", "unset LD_PRELOAD"},
          {"upgraded without a reboot",
           [](FakeHost& host) {
             host.Library("usr/lib64", {.soname = "libcuda.so.1"}, "550.54.14");
           },
           kFails, "driver-mismatch", "550.54.14", "reboot"},
          {"a newer compat on GeForce",
           [](FakeHost& host) {
             host.Driver("535.104.05", {"NVIDIA GeForce RTX 3090"});
             host.Library("usr/local/cuda/compat", {.soname = "libcuda.so.1"}, "570.86.10");
             PutFirst(host, "/usr/local/cuda/compat");
           },
           kFails, "forward-compat-unsupported", "804",
           "export LD_LIBRARY_PATH=/usr/local/cuda/lib64"},
          {"no libcuda", [](FakeHost& host) { host.Remove("usr/lib64"); }, kFails,
           "driver-unavailable", "libcuda.so.1", "nvidia-driver-535"},
          {"a container without --gpus",
           [](FakeHost& host) {
             host.Remove("dev");
             host.Write(".dockerenv", "");
           },
           kFails, "driver-unavailable", "without access to a GPU", ""},
          {"no module, and only the bus names the GPU",
           [](FakeHost& host) {
             host.Remove("proc/driver");
             host.Remove("usr/lib64");
             for (const auto& [name, value] :
                  {std::pair("vendor", "0x10de"), {"class", "0x030200"}, {"device", "0x20b0"}}) {
               host.Write(std::string("sys/bus/pci/devices/0000:00:04.0/") + name, value);
             }
           },
           kFails, "driver-unavailable", "kernel module is not loaded",
           "sudo apt-get install nvidia-driver-"},
          {"the version cannot be read",
           [](FakeHost& host) { host.Write("proc/driver/nvidia/version", "?"); },
           v1::VERDICT_UNKNOWN, "", "Could not read the driver's version", "no fix"},
          {"every GPU is hidden",
           [](FakeHost& host) { host.variables["CUDA_VISIBLE_DEVICES"] = "1"; }, kFails,
           "driver-unavailable", "hides every GPU", "unset CUDA_VISIBLE_DEVICES"},
          {"the second GPU is too old",
           [](FakeHost& host) {
             host.Driver("535.104.05", {"NVIDIA A100-SXM4-80GB", "Tesla K80"});
           },
           kFails, "gpu-too-old", "K80", ""},
          {"but hidden",
           [](FakeHost& host) {
             host.Driver("535.104.05", {"NVIDIA A100-SXM4-80GB", "Tesla K80"});
             host.variables["CUDA_VISIBLE_DEVICES"] = "GPU-00000000";
           },
           kWorks, "", "", "no fix"},
          {"a Linux driver inside WSL",
           [](FakeHost& host) {
             host.Write("proc/sys/kernel/osrelease", "5.15.0-microsoft-standard-WSL2\n");
           },
           kFails, "driver-mismatch", "hides the one that WSL provides", ""},
      });
}

TEST(Doctor, JudgesTheLibraries) {
  ExpectEach(
      MakeHealthy,
      {
          {"off the path", [](FakeHost& host) { host.variables.clear(); }, kFails,
           "library-missing", "/usr/local/cuda/lib64 holds",
           R"(export LD_LIBRARY_PATH=/usr/local/cuda/lib64"${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}")"},
          {"an older cuDNN shadows",
           [](FakeHost& host) {
             host.Cudnn("opt/old", "8.0.4");
             PutFirst(host, "/opt/old");
           },
           kFails, "cudnn-mismatch", "shadows /usr/local/cuda/lib64/libcudnn.so.8 (8.6.0)",
           "export LD_LIBRARY_PATH=/usr/local/cuda/lib64"},
          {"parts of two cuDNNs",
           [](FakeHost& host) {
             host.Cudnn("opt/old", "8.4.0");
             host.Remove("opt/old/libcudnn_cnn_train.so.8");
             PutFirst(host, "/opt/old");
           },
           kFails, "library-conflict", "mixed", "export LD_LIBRARY_PATH=/usr/local/cuda/lib64"},
          {"a part is gone",
           [](FakeHost& host) { host.Remove("usr/local/cuda/lib64/libcudnn_adv_train.so.8"); },
           kFails, "cudnn-sublibrary-missing", "libcudnn_adv_train.so.8",
           "/env/bin/python -m pip install --no-deps --force-reinstall nvidia-cudnn-cu11=="},
          {"no zlib",
           [](FakeHost& host) {
             host.Library("usr/local/cuda/lib64",
                          {.soname = "libcudnn_cnn_infer.so.8", .needed = {"libz.so.1"}}, "8.6.0");
           },
           kFails, "cudnn-sublibrary-missing", "needs libz.so.1", "zlib"},
          {"a download was cut short",
           [](FakeHost& host) { host.Write("usr/local/cuda/lib64/libcufft.so.10", ""); }, kFails,
           "library-missing", "file too short", ""},
          {"an old libstdc++ comes first",
           [](FakeHost& host) {
             host.Library("usr/local/cuda/lib64",
                          {.soname = "libcufft.so.10",
                           .needed = {"libstdc++.so.6"},
                           .version_needs = {{"libstdc++.so.6", "GLIBCXX_3.4.29"}}});
             host.Library("usr/lib64",
                          {.soname = "libstdc++.so.6", .versions = {"GLIBCXX_3.4.29"}});
             host.Library("opt/gcc", {.soname = "libstdc++.so.6", .versions = {"GLIBCXX_3.4.19"}});
             PutFirst(host, "/opt/gcc");
           },
           kFails, "platform-too-old", "GLIBCXX_3.4.29",
           "export LD_LIBRARY_PATH=/usr/local/cuda/lib64"},
          {"no libdevice anywhere", [](FakeHost& host) { host.Remove("usr/local/cuda/nvvm"); },
           kFails, "libdevice-missing", "libdevice", "nvidia-cuda-nvcc-cu11=="},
          {"no ptxas anywhere", [](FakeHost& host) { host.Remove("usr/local/cuda/bin"); }, kFails,
           "ptxas-unusable", "ptxas", "xla_gpu_cuda_data_dir"},
          {"the ptxas of a later CUDA",
           [](FakeHost& host) {
             host.XlaTools("opt/cuda-13.0");
             host.variables["PATH"] = "/opt/cuda-13.0/bin";
           },
           v1::VERDICT_CONDITIONAL, "", "from CUDA 13.0", "xla_gpu_cuda_data_dir=/usr/local/cuda"},
          {"a cuDNN that hides its release",
           [](FakeHost& host) {
             host.Library("usr/local/cuda/lib64", {.soname = "libcudnn.so.8"});
           },
           v1::VERDICT_CONDITIONAL, "", "only if it is cuDNN 8.1", ""},
          {"a cuDNN for another CUDA",
           [](FakeHost& host) {
             host.Cudnn(host.site() + "/nvidia/cudnn/lib", "8.9.2");
             host.Package("nvidia_cudnn_cu12", "8.9.2.26");
             host.Remove("usr/local/cuda/lib64/libcudnn.so.8");
             PutFirst(host, "/" + host.site() + "/nvidia/cudnn/lib");
           },
           kFails, "cudnn-mismatch", "opens libcublas.so.12", "nvidia-cudnn-cu11=="},
          {"a CPU package has overwritten another framework",
           [](FakeHost& host) {
             host.Package("onnxruntime_gpu", "1.17.1");
             host.Package("onnxruntime", "1.17.1");
             host.Write(host.site() + "/onnxruntime/capi/build_and_package_info.py",
                        "package_name = 'onnxruntime'\n");
           },
           kFails, "cpu-only-build", "has overwritten",
           "--force-reinstall onnxruntime-gpu==1.17.1"},
          {"an image, whose driver comes later",
           [](FakeHost& host) {
             for (const char* folder : {"proc", "sys", "dev", "usr/lib64"}) host.Remove(folder);
           },
           kWorks, "", "", "no fix"},
          {"only metadata",
           [](FakeHost& host) {
             host.Remove(host.site() + "/tensorflow");
             host.Remove("usr/local/cuda/lib64/libcusolver.so.11");
           },
           kFails, "library-missing", "libcusolver.so.11", ""},
          {"a vendor's build for another CUDA",
           [](FakeHost& host) { host.TensorFlow("2.11.0", "12.0", "8"); }, kFails, "cuda-mismatch",
           "libcudart.so.12", ""},
          {"a build for another Python",
           [](FakeHost& host) {
             host.Write(host.site() + "/tensorflow-2.11.0.dist-info/WHEEL",
                        "Tag: cp38-cp38-linux_x86_64\n");
           },
           kFails, "python-unsupported", "built for Python 3.8", ""},
          {"a CPU-only dependency beside it", [](FakeHost& host) { host.Package("jax", "0.4.13"); },
           kWorks, "", "CPU-only", "no fix"},
          {"a CPU-only build alone",
           [](FakeHost& host) {
             host.Write(host.site() + "/tensorflow/python/platform/build_info.py",
                        "is_cuda_build = False\n");
           },
           kFails, "cpu-only-build", "", "pip install"},
      });
}

TEST(Doctor, JudgesAFrameworkThatBringsItsLibraries) {
  ExpectEach(
      MakeTorch,
      {
          {"healthy", [](FakeHost&) {}, kWorks, "", "", "no fix"},
          {"its RPATH outranks the system's CUDA",
           [](FakeHost& host) {
             host.Cuda("opt/cuda/lib64", "12.1.55");
             PutFirst(host, "/opt/cuda/lib64");
           },
           kWorks, "", "", "no fix"},
          {"but a wheel's RUNPATH does not",
           [](FakeHost& host) {
             host.Library("opt/cuda/lib64", {.soname = "libnvJitLink.so.12",
                                             .exports = {"__nvJitLinkComplete_12_1"}});
             PutFirst(host, "/opt/cuda/lib64");
           },
           kFails, "library-conflict", "__nvJitLinkComplete_12_4", "unset LD_LIBRARY_PATH"},
          {"unless it preloads",
           [](FakeHost& host) {
             host.Library("opt/cuda/lib64", {.soname = "libnvJitLink.so.12"});
             PutFirst(host, "/opt/cuda/lib64");
             host.Write(host.site() + "/torch/__init__.py", "open('/proc/self/maps')\n");
           },
           kWorks, "", "", "no fix"},
          {"its own code decides, not the publisher's list",
           [](FakeHost& host) { host.Driver("550.54.14", {"NVIDIA H100 PCIe"}); }, kFails,
           "gpu-too-new", "9.0", ""},
          {"a wheel is gone", [](FakeHost& host) { host.Remove(host.site() + "/nvidia/cudnn"); },
           kFails, "library-missing", "libcudnn.so.9", "pip install"},
          {"only metadata", [](FakeHost& host) { host.Remove(host.site() + "/torch"); }, kWorks, "",
           "", "no fix"},
      });
}

constexpr const char* kLaterPart = "libcudnn_engines_tensor_ir.so.9";

void UseCudnn(FakeHost& host, const std::string& release) {
  host.Cudnn(host.site() + "/nvidia/cudnn/lib", release);
  host.Library("opt/cudnn/lib", {.soname = kLaterPart}, "9.24.0");
}

TEST(Doctor, KnowsWhichCudnnHasWhichParts) {
  ExpectEach(MakeTorch,
             {
                 {"a release before the later parts",
                  [](FakeHost& host) { UseCudnn(host, "9.20.0"); }, kWorks, "", "", "no fix"},
                 {"which finds another install's",
                  [](FakeHost& host) {
                    UseCudnn(host, "9.20.0");
                    PutFirst(host, "/opt/cudnn/lib");
                  },
                  v1::VERDICT_CONDITIONAL, "", "opens another install's", "unset LD_LIBRARY_PATH"},
                 {"an older one never asks for it",
                  [](FakeHost& host) {
                    UseCudnn(host, "9.19.0");
                    PutFirst(host, "/opt/cudnn/lib");
                  },
                  kWorks, "", "", "no fix"},
                 {"a later one needs its own", [](FakeHost& host) { UseCudnn(host, "9.21.0"); },
                  kFails, "cudnn-sublibrary-missing", kLaterPart, ""},
                 {"and no other",
                  [](FakeHost& host) {
                    UseCudnn(host, "9.21.0");
                    host.Library(host.site() + "/nvidia/cudnn/lib", {.soname = kLaterPart},
                                 "9.21.0");
                    PutFirst(host, "/opt/cudnn/lib");
                  },
                  kFails, "library-conflict", "mixed", "unset LD_LIBRARY_PATH"},
             });
}

TEST(Doctor, SaysThatOnnxRuntimeMustBeAskedToPreload) {
  FakeHost host;
  host.Driver("570.86.10", {"Tesla T4"});
  host.Package("onnxruntime_gpu", "1.23.0");
  host.Library(host.site() + "/onnxruntime/capi", {.soname = "libonnxruntime_providers_cuda.so",
                                                   .needed = {"libcudart.so.12", "libcudnn.so.9"}});
  host.Cuda(host.site() + "/nvidia/cuda/lib", "12.4.127");
  host.Cudnn(host.site() + "/nvidia/cudnn/lib", "9.1.0");
  EXPECT_EQ(host.Examine().cause(), "library-missing");
  host.Write(host.site() + "/onnxruntime/__init__.py", "def preload_dlls(): pass\n");
  const v1::DoctorResponse reply = host.Examine();
  EXPECT_EQ(reply.verdict(), v1::VERDICT_CONDITIONAL);
  EXPECT_THAT(Messages(reply), HasSubstr("onnxruntime.preload_dlls()"));
  EXPECT_THAT(FirstFix(reply), HasSubstr("/nvidia/cudnn/lib"));
}

TEST(Doctor, ListsTheWinnerTheShadowedAndThoseOffThePath) {
  FakeHost host;
  MakeHealthy(host);
  host.Cudnn("usr/lib64", "8.9.2");
  host.Remove("usr/local/cuda/lib64/libcufft.so.10");
  host.Library("opt/cuda-11.2/lib64", {.soname = "libcufft.so.10"});
  const v1::DoctorResponse reply = host.Examine();
  const v1::ResolvedLibrary* cudnn = FindLibrary(reply, "libcudnn.so.8");
  ASSERT_NE(cudnn, nullptr);
  EXPECT_EQ(cudnn->winner().real_path(), "/usr/local/cuda/lib64/libcudnn.so.8.6.0");
  EXPECT_EQ(cudnn->winner().route(), v1::LOAD_ROUTE_LD_LIBRARY_PATH);
  ASSERT_EQ(cudnn->shadowed_size(), 1);
  EXPECT_EQ(cudnn->shadowed(0).version(), "8.9.2");
  const v1::ResolvedLibrary* cufft = FindLibrary(reply, "libcufft.so.10");
  ASSERT_NE(cufft, nullptr);
  EXPECT_EQ(cufft->presence(), v1::PRESENCE_ABSENT);
  ASSERT_EQ(cufft->elsewhere_size(), 1);
  EXPECT_EQ(cufft->elsewhere(0).path(), "/opt/cuda-11.2/lib64/libcufft.so.10");
}

TEST(Doctor, GivesCondasLibrariesAFolderWhereTheEnvironmentIsNotCondas) {
  FakeHost host("3.7");
  host.TensorFlow("2.3.0", "10.1", "7");
  host.Cuda("usr/lib64", "10.1.243");
  host.variables["HOME"] = "/u";
  EXPECT_THAT(FirstFix(host.Examine({"driver=440.64"})),
              testing::AllOf(testing::StartsWith("conda create -p /u/cuda-libraries "),
                             HasSubstr("LD_LIBRARY_PATH=/u/cuda-libraries/lib")));
}

TEST(Doctor, TermsStandInForHardware) {
  FakeHost host;
  MakeHealthy(host);
  EXPECT_EQ(host.Examine({"driver=418.87"}).cause(), "driver-too-old") << "not this host's libcuda";
  host.Remove("proc/driver");
  EXPECT_EQ(host.Examine().cause(), "driver-unavailable");
  EXPECT_EQ(host.Examine({"gpu=A100", "driver=550"}).verdict(), kWorks);
  EXPECT_EQ(host.Examine({"gpu=A100", "driver=550", "jax[cuda12-local]=0.4.30"}).cause(),
            "cuda-mismatch");
}

TEST(Doctor, LeavesAJobsDevicesToTheScheduler) {
  FakeHost host;
  MakeHealthy(host);
  host.variables.insert({{"CUDA_VISIBLE_DEVICES", "NoDevFiles"}, {"SLURM_JOB_ID", "7"}});
  const v1::DoctorResponse reply = host.Examine();
  ASSERT_EQ(reply.fixes_size(), 1);
  EXPECT_THAT(reply.fixes(0).summary(), HasSubstr("--gres=gpu"));
}

TEST(Doctor, AFolderThatCannotBeReadIsNotAnAbsence) {
  FakeHost host;
  MakeHealthy(host);
  host.Remove("usr/local/cuda/lib64/libcufft.so.10");
  std::filesystem::create_symlink("loop", host.Path("loop"));  // Root can read all else.
  PutFirst(host, "/loop");
  const v1::DoctorResponse reply = host.Examine();
  EXPECT_EQ(reply.verdict(), v1::VERDICT_UNKNOWN);
  EXPECT_EQ(FindLibrary(reply, "libcufft.so.10")->presence(), v1::PRESENCE_UNREADABLE);
}

}  // namespace
}  // namespace gpucompat::test
