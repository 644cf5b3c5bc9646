// Add-ons, NVIDIA's wheels and NumPy beside a stand-in for torch 2.6.0 on an A100.
#include "inspect/host/doctor.h"
#include "tests/host/faults.h"

namespace gpucompat::test {
namespace {

using absl::StrCat;

constexpr v1::Verdict kLimited = v1::VERDICT_CONDITIONAL;
constexpr v1::Verdict kUnknown = v1::VERDICT_UNKNOWN;
constexpr const char* kMismatch = "extension-mismatch";
constexpr const char* kStableSymbol = "aoti_torch_get_dim";
constexpr const char* kOtherSymbol = "_ZN3c105Error3whyEi";

// Writes a package's libraries, by their paths under the site, and lists them in its RECORD.
void Install(FakeHost& host, const std::string& name, const std::string& version,
             const std::string& requirement, const std::map<std::string, TinyElf>& libraries) {
  host.Package(name, version, requirement.empty() ? "" : "Requires-Dist: " + requirement + "\n");
  std::string record;
  for (const auto& [path, library] : libraries) {
    host.Write(StrCat(host.site(), "/", path), library.Build());
    absl::StrAppend(&record, path, ",sha256=x,", library.Build().size(), "\r\n");
  }
  host.Write(StrCat(host.site(), "/", name, "-", version, ".dist-info/RECORD"), record);
}

struct Kernels {
  std::string name = "kernels";
  std::string version = "1.0";
  std::string pin = "torch (==2.6.0)";
  std::vector<std::string> needed = {"libc10.so", "libcudart.so.12"};
  std::string symbol = "_ZN3c105Error4whatEv";
  std::vector<std::string> targets = {"sm_70", "sm_80"};
  std::string constants;
  std::map<std::string, std::string> version_needs;
  std::map<std::string, TinyElf> others;

  void operator()(FakeHost& host) const {
    std::map<std::string, TinyElf> libraries = others;
    libraries[name + "/_C.so"] = {.needed = needed,
                                  .version_needs = version_needs,
                                  .imports = {symbol},
                                  .fatbin = targets.empty() ? "" : Fatbin(targets),
                                  .constants = constants};
    Install(host, name, version, pin, libraries);
  }
};

std::function<void(FakeHost&)> Both(std::function<void(FakeHost&)> first,
                                    std::function<void(FakeHost&)> second) {
  return [first = std::move(first), second = std::move(second)](FakeHost& host) {
    first(host);
    second(host);
  };
}

std::function<void(FakeHost&)> Named(const char* name, const char* version,
                                     const char* requirement = "") {
  return [=](FakeHost& host) { Install(host, name, version, requirement, {}); };
}

TEST(AddOns, OneWithoutARecordIsFoundByItsModules) {
  const std::string stale = TinyElf{.needed = {"libc10.so"}, .imports = {kOtherSymbol}}.Build();
  const auto in = [&](const std::string& folder, const std::string& metadata,
                      const std::pair<std::string, std::string>& link) {
    return [=](FakeHost& host) {
      const auto path = [&](const std::string& name) {
        return name[0] == '/' ? name.substr(1) : StrCat(host.site(), "/", name);
      };
      host.Write(path(folder + "/kern/__init__.py"), "");
      host.Write(path(folder + "/kern/ops/__init__.py"), "");
      host.Write(path(folder + "/kern/ops/_C.so"), stale);
      host.Write(path(metadata + "/top_level.txt"), "kern\n");
      host.Write(path(metadata + "/PKG-INFO"), "Name: kernels\nVersion: 1.0\n");
      host.Write(path(link.first), link.second);
    };
  };
  const char* message = "_C.so needs c10::Error::why";
  ExpectEach(MakeTorch, {{"conda's", in(".", "kernels-1.0-py3.10.egg-info", {"README", ""}), kFails,
                          kMismatch, message, ""},
                         {"an egg",
                          in("kernels-1.0-py3.10.egg", "kernels-1.0-py3.10.egg/EGG-INFO",
                             {"easy-install.pth", "./kernels-1.0-py3.10.egg\n"}),
                          kFails, kMismatch, message, ""},
                         {"setup.py develop",
                          in("/work", "/work/kernels.egg-info", {"easy-install.pth", "/work\n"}),
                          kFails, kMismatch, message, ""},
                         {"an editable install",
                          in("/my code/src", "kernels-1.0.dist-info",
                             {"kernels-1.0.dist-info/direct_url.json",
                              R"({"dir_info": {"editable": true}, "url": "file:///my%20code"})"}),
                          kFails, kMismatch, message, ""}});
}

TEST(AddOns, AnUnknownOneIsJudgedAgainstTheTorchBesideIt) {
  const TinyElf stale{.needed = {"libc10.so"}, .imports = {kOtherSymbol}};
  ExpectEach(
      MakeTorch,
      {
          {"built for this torch, CUDA and GPU", Kernels{}, kWorks, "", "finds every symbol",
           "no fix"},
          {"for another series", Kernels{.pin = "torch==2.5.1"}, kFails, kMismatch,
           "requires torch==2.5.1", "pip install torch==2.5.1"},
          {"for another patch, which does no harm", Kernels{.pin = "torch==2.6.1"}, kLimited, "",
           "requires torch==2.6.1", "no fix"},
          {"its pin holds, but torch lacks a symbol", Kernels{.symbol = kOtherSymbol}, kFails,
           kMismatch, "_C.so needs c10::Error::why, which torch=2.6.0+cu124 does not export", ""},
          {"the foot of an open pin is its torch",
           Kernels{.pin = "torch>=2.4.1", .symbol = kOtherSymbol}, kFails, kMismatch, "",
           "pip install torch==2.4.1"},
          {"only a library without kernels lacks one",
           Kernels{.others = {{"kernels/io.so", stale}}}, kFails, kMismatch, "io.so needs", ""},
          {"that library is meant for another torch",
           Kernels{.others = {{"kernels/io_torch24.so", stale}}}, kWorks, "", "", "no fix"},
          {"the package defines it itself",
           Kernels{.symbol = kOtherSymbol,
                   .others = {{"kernels/base.so",
                               {.needed = {"libc10.so"}, .exports = {kOtherSymbol}}}}},
           kWorks, "", "", "no fix"},
          {"for another CUDA", Kernels{.needed = {"libc10.so", "libcudart.so.11.0"}}, kFails,
           kMismatch, "CUDA 11", ""},
          {"for another minor", Kernels{.version = "1.0+cu126"}, kLimited, "", "CUDA 12.6", ""},
          {"for the CPU", Kernels{.version = "1.0+cpu", .needed = {"libc10.so"}, .targets = {}},
           kUnknown, "", "CPU-only", ""},
          {"as all builds of that package are",
           Kernels{
               .name = "torchtext", .version = "1.0+cpu", .needed = {"libc10.so"}, .targets = {}},
           kWorks, "", "finds every symbol", "no fix"},
          {"an open pin on C++ symbols", Kernels{.pin = "torch>=2.4"}, kLimited, "", "which torch",
           "no fix"},
          {"an open pin on the stable ABI", Kernels{.pin = "torch>=2.4", .symbol = kStableSymbol},
           kWorks, "", "", "no fix"},
          {"which needs a later torch", Kernels{.pin = "torch>=2.9", .symbol = kStableSymbol},
           kFails, kMismatch, "", "torch==2.9."},
          {"only an extra pins it", Kernels{.pin = "torch==2.5.1; extra == 'test'"}, kLimited, "",
           "which torch", ""},
          {"without torch",
           Both(Kernels{},
                [](FakeHost& host) { host.Remove(host.site() + "/torch-2.6.0.dist-info"); }),
           kFails, "library-missing", "torch, which is not installed", ""},
      });
}

TEST(AddOns, TheirKernelsLibrariesAndGlibcAreJudged) {
  const Kernels alone{.pin = "", .needed = {"libcudart.so.12"}, .symbol = "cudaMalloc"};
  Kernels finder = alone;
  finder.pin = "nvidia-cuda-runtime-cu12";
  const auto record_runtime = [](FakeHost& host) {
    host.Write(host.site() + "/nvidia_cuda_runtime_cu12-12.4.127.dist-info/RECORD",
               "nvidia/cuda/lib/libcudart.so.12,,\n");
  };
  const auto drop_torch = [](FakeHost& host) {
    host.Remove(host.site() + "/torch-2.6.0.dist-info");
  };
  const auto old_glibc = [](FakeHost& host) {
    host.Library("usr/lib64",
                 {.soname = "libc.so.6",
                  .versions = {"GLIBC_2.17"},
                  .constants = "GNU C Library (GNU libc) stable release version 2.17."});
  };
  const Kernels later{.needed = {"libc10.so", "libcudart.so.12", "libc.so.6"},
                      .version_needs = {{"libc.so.6", "GLIBC_2.34"}}};
  const Kernels requirer{.name = "server", .pin = "tools", .symbol = kStableSymbol};
  ExpectEach(
      MakeTorch,
      {
          {"for later GPUs", Kernels{.targets = {"sm_90"}}, kFails, "gpu-too-old",
           "kernels 1.0 has no code for the NVIDIA A100", ""},
          {"for earlier GPUs", Kernels{.targets = {"sm_70"}}, kFails, "gpu-too-new", "", ""},
          {"only PTX reaches it", Kernels{.targets = {"sm_70", "compute_70"}}, kLimited, "", "PTX",
           ""},
          {"another add-on brings it, and may never call it",
           Both(Both(requirer, Named("tools", "1.0", "kernels")), Kernels{.targets = {"sm_90"}}),
           kWorks, "", "may do without it", "no fix"},
          {"a library is nowhere", Kernels{.needed = {"libc10.so", "libmpi.so.40"}}, kFails,
           "library-missing", "needs libmpi.so.40", ""},
          {"another package holds it",
           Both(Kernels{.needed = {"libc10.so", "libmpi.so.40"}},
                [](FakeHost& host) {
                  Install(host, "mpi", "1", "", {{"mpi/libmpi.so.40", {.soname = "libmpi.so.40"}}});
                }),
           kWorks, "", "", "no fix"},
          {"glibc is too old", Both(later, old_glibc), kFails, "platform-too-old", "GLIBC_2.34",
           ""},
          {"it borrows torch's runtime", Both(alone, record_runtime), kLimited, "",
           "only if torch is imported first", "/nvidia/cuda/lib"},
          {"there is none to borrow", Both(Both(alone, record_runtime), drop_torch), kFails,
           "library-missing", "libcudart.so.12", "/nvidia/cuda/lib"},
          {"it requires the wheel, and so finds it", Both(Both(finder, record_runtime), drop_torch),
           kWorks, "", "has code for 7.0 and 8.0", "no fix"},
          {"its library is damaged",
           Both(Kernels{.name = "xformers"},
                [](FakeHost& host) { host.Write(host.site() + "/xformers/_C.so", "?"); }),
           kUnknown, "", "cannot be read", ""},
      });
}

TEST(AddOns, NoneIsPassedInSilence) {
  ExpectEach(MakeTorch,
             {
                 {"GPU code for a CUDA that nothing names",
                  Kernels{.pin = "", .needed = {}, .symbol = "f"}, kUnknown, "", "kernels 1.0", ""},
                 {"compiled, but not for the GPU", Kernels{.needed = {}, .targets = {}}, kWorks, "",
                  "", "no fix"},
                 {"known by name alone", Named("flash_attn", "0.0.1"), kUnknown, "",
                  "flash-attn 0.0.1", ""},
                 {"the triton that torch asks for",
                  Both(Named("torch", "2.6.0", "triton==3.2.0; platform_system == 'Linux'"),
                       [](FakeHost& host) {
                         Named("triton", "3.2.0")(host);
                         host.Program("opt/cc", "");
                         host.variables["CC"] = "/opt/cc";
                       }),
                  kWorks, "", "triton 3.2.0", "no fix"},
                 {"another triton",
                  Both(Named("torch", "2.6.0", "triton==3.2.0"), Named("triton", "3.1.0")),
                  kLimited, "", "requires triton==3.2.0", ""},
                 {"a JAX plugin of another release",
                  [](FakeHost& host) {
                    host.Package("jaxlib", "0.4.35");
                    host.Package("jax_cuda12_plugin", "0.4.38");
                    host.Package("nvidia_cuda_runtime_cu12", "12.4.127");
                    host.XlaTools(host.site() + "/nvidia/cuda_nvcc");
                  },
                  kUnknown, "", "beside jaxlib 0.4.35", ""},
             });
}

TEST(AddOns, FixesComeFromTheSearch) {
  const Kernels numpy1{.constants = "numpy.core._multiarray_umath"};
  const Kernels numpy2{.constants = "numpy._core._multiarray_umath numpy.core._multiarray_umath"};
  const auto made_by_uv = [](FakeHost& host) {
    host.Write("env/pyvenv.cfg", "home = /usr/bin\nuv = 0.5.0\nversion_info = 3.10.1\n");
  };
  const Kernels stale{
      .name = "torchvision", .version = "0.20.1", .pin = "torch==2.5.1", .symbol = kOtherSymbol};
  ExpectEach(
      MakeTorch,
      {
          {"the release for this torch", stale, kFails, kMismatch, "",
           "/env/bin/python -m pip install torchvision==0.21.0"},
          {"where there is no pip", Both(stale, made_by_uv), kFails, kMismatch, "",
           "uv pip install torchvision==0.21.0 --python /env/bin/python"},
          {"the right release, but not the publisher's files",
           Kernels{.name = "torchvision", .version = "0.21.0", .symbol = kOtherSymbol}, kFails,
           kMismatch, "",
           "pip uninstall -y torchvision\n/env/bin/python -m pip install torchvision==0.21.0"},
          {"the matrix knows what has no list of files", Named("torchvision", "0.21.0"), kWorks, "",
           "torchvision 0.21.0 has code", "no fix"},
          {"NumPy 2 under a module for NumPy 1", Both(numpy1, Named("numpy", "2.1.3")), kFails,
           kMismatch, "compiled with NumPy 1", "numpy==1.26.4"},
          {"its twin", Both(numpy1, Named("numpy", "1.26.4")), kWorks, "", "", "no fix"},
          {"a module for both", Both(numpy2, Named("numpy", "2.1.3")), kWorks, "", "", "no fix"},
      });
}

void MakeTorchWithNccl(FakeHost& host) {
  MakeTorch(host);
  host.Package("torch", "2.6.0", "Requires-Dist: nvidia-nccl-cu12==2.21.5\n");
  host.Library(host.site() + "/torch/lib", {.soname = "libtorch_cuda_linalg.so",
                                            .needed = {"libnccl.so.2"},
                                            .rpath = "$ORIGIN/../../nvidia/nccl/lib",
                                            .imports = {"ncclCommRegister"}});
  Install(host, "nvidia_nccl_cu12", "2.21.5", "",
          {{"nvidia/nccl/lib/libnccl.so.2", {.exports = {"ncclCommRegister"}}}});
}

std::function<void(FakeHost&)> Nccl(const char* name, const char* version,
                                    std::vector<std::string> exports) {
  return [=, exports = std::move(exports)](FakeHost& host) {
    Install(host, name, version, "",
            {{"nvidia/nccl/lib/libnccl.so.2", {.exports = exports, .constants = name}}});
  };
}

TEST(PinnedWheels, AreComparedWithWhatTheyInstalled) {
  const char* restore =
      "pip uninstall -y nvidia-nccl-cu11\n"
      "/env/bin/python -m pip install --no-deps --force-reinstall nvidia-nccl-cu12==2.21.5";
  const auto drop = [](FakeHost& host) {
    host.Remove(host.site() + "/nvidia_nccl_cu12-2.21.5.dist-info");
  };
  ExpectEach(
      MakeTorchWithNccl,
      {
          {"intact", [](FakeHost&) {}, kWorks, "", "", "no fix"},
          {"overwritten by an older one", Nccl("nvidia_nccl_cu11", "2.14.3", {}), kFails,
           "library-conflict", "nvidia-nccl-cu11 2.14.3 has overwritten libnccl.so.2", restore},
          {"by one that serves", Nccl("nvidia_nccl_cu11", "2.21.5", {"ncclCommRegister"}), kLimited,
           "", "has overwritten", restore},
          {"it was itself installed last",
           Both(Nccl("nvidia_nccl_cu11", "2.14.3", {}), MakeTorchWithNccl), kWorks, "", "",
           "no fix"},
          {"uninstalling the other took its file",
           [](FakeHost& host) { host.Remove(host.site() + "/nvidia/nccl"); }, kFails,
           "library-missing", "libnccl.so.2", "--force-reinstall nvidia-nccl-cu12==2.21.5"},
          {"another release that serves",
           Both(drop, Nccl("nvidia_nccl_cu12", "2.27.3", {"ncclCommRegister"})), kLimited, "",
           "but 2.27.3 is installed", "no fix"},
          {"one that does not", Both(drop, Nccl("nvidia_nccl_cu12", "2.18.1", {})), kFails,
           "library-conflict", "ncclCommRegister", "nvidia-nccl-cu12==2.21.5"},
      });
}

TEST(DefaultEnvironment, IsTheActiveOneAndThenThatOfTheProgram) {
  FakeHost host;
  host.Program("env/bin/gpucompat", "");
  host.Program("usr/bin/gpucompat", "");
  EXPECT_EQ(DefaultEnvironment(host.Rooted(), "/env/bin/gpucompat"), "") << "it has no framework";
  MakeTorch(host);
  EXPECT_EQ(DefaultEnvironment(host.Rooted(), "/env/bin/gpucompat"), "/env");
  EXPECT_EQ(DefaultEnvironment(host.Rooted(), "/usr/bin/gpucompat"), "");
  host.variables["VIRTUAL_ENV"] = "/env";
  EXPECT_EQ(DefaultEnvironment(host.Rooted(), "/usr/bin/gpucompat"), "/env");
  host.variables["VIRTUAL_ENV"] = "/other";
  EXPECT_EQ(DefaultEnvironment(host.Rooted(), "/env/bin/gpucompat"), "");
}

TEST(DefaultEnvironment, IsCondasWhileItsPythonComesFirst) {
  FakeHost host;
  host.Program("conda/bin/python", "");
  host.Write("conda/conda-meta/history", "");
  host.Write("conda/lib/python3.10/site-packages/cupy_cuda12x-13.3.0.dist-info/METADATA", "");
  host.variables["CONDA_PREFIX"] = "/conda";
  host.variables["PATH"] = "/conda/bin:/env/bin";
  EXPECT_EQ(DefaultEnvironment(host.Rooted(), "/usr/bin/gpucompat"), "/conda");
  host.variables["PATH"] = "/env/bin:/conda/bin";
  EXPECT_EQ(DefaultEnvironment(host.Rooted(), "/usr/bin/gpucompat"), "");
}

}  // namespace
}  // namespace gpucompat::test
