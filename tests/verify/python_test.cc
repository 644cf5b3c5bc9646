// `gpucompat verify` with frameworks and add-ons, for which modules on the CPU stand in.
#include <csignal>

#include "absl/strings/match.h"
#include "tests/verify/verify_fixture.h"

namespace gpucompat::test {
namespace {

using testing::Contains;
using testing::EndsWith;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::UnorderedElementsAre;

TEST_F(VerifyTest, UsesTheFrameworksLibrariesAndNotTheSystems) {
  const std::string python = WriteTestPython(folder_, "torch", "2.6.0");
  const VerifyRun run =
      RunVerify(ProgramPath("gpucompat"), {"--python", python}, TestDriverVariables());
  EXPECT_EQ(run.exit_code, 0) << run.json;
  EXPECT_THAT(run.Result("cublas-fp32").files(), Contains(HasSubstr("site-packages/nvidia")));
  EXPECT_THAT(run.Result("cudnn-part-adv", -1).files(),
              Contains(EndsWith("site-packages/nvidia/all/lib/libcudnn_adv.so.9")));
  EXPECT_EQ(run.Result("torch-lstm").level(), v1::PROBE_LEVEL_FRAMEWORK);
  EXPECT_THAT(run.Result("torch-lstm").stack(),
              UnorderedElementsAre("torch=2.6.0+cu124", testing::StartsWith("python=3."),
                                   "driver=580.65.06", "gpu=Tesla T4"));
}

TEST_F(VerifyTest, NvrtcGetsTheLibraryThatTheFrameworkPreloadsForIt) {
  const std::string python =
      WriteTestPython(folder_, "torch", "2.6.0", "# /proc/self/maps, libnvrtc-builtins");
  for (const auto& version : std::filesystem::directory_iterator(folder_.path() / "venv/lib")) {
    const std::filesystem::path wheel = version.path() / "site-packages/nvidia/all/lib";
    std::filesystem::create_directory(version.path() /
                                      "site-packages/nvidia_cuda_nvrtc_cu12-12.4.127.dist-info");
    std::filesystem::copy_file(wheel / "libnvrtc.so.12", wheel / "libnvrtc-builtins.so.12.4");
  }
  const VerifyRun run = RunVerify(ProgramPath("gpucompat"),
                                  {"--python", python, "--probe", "nvrtc"}, TestDriverVariables());
  EXPECT_THAT(run.Result("nvrtc").files(), Contains(EndsWith("libnvrtc-builtins.so.12.4")));
}

TEST_F(VerifyTest, WhatAVariableBreaksIsTheHostsFault) {
  const std::string python =
      WriteTestPython(folder_, "torch", "2.6.0",
                      "def __getattr__(name): raise RuntimeError("
                      "'CUDA error: no kernel image is available for execution on the device')");
  const VerifyRun run =
      Verify({}, {"--python", python, "--probe", "torch-conv"}, {{"CUDA_FORCE_PTX_JIT", "1"}});
  EXPECT_EQ(run.Result("torch-conv").cause(), "driver-unavailable") << run.json;
  EXPECT_TRUE(run.Result("torch-conv").host_fault());
  EXPECT_THAT(run.json, HasSubstr("unset CUDA_FORCE_PTX_JIT"));
}

TEST_F(VerifyTest, JudgesHowAFrameworkEnds) {
  const struct {
    const char* module;
    v1::ProbeOutcome outcome;
    const char* cause;
  } cases[] = {
      {"raise ImportError('libnccl.so.2: cannot open shared object file: No such file or "
       "directory')",
       kFail, "library-missing"},
      {"import os; os.abort()", kFail, "probe-failed"},
      {"pass  # It has none of the functions that we call.", kError, ""},
      {"def __getattr__(name): raise OSError('CUDA out of memory. Tried to allocate 20.00 MiB')",
       kSkipped, ""},
      {"import sys, os\nsys.modules['__main__'].send('end', 'done')\nos._exit(0)", kError, ""},
      {"import sys, os\nsys.modules['__main__'].send('end', 'PROBE_CPU_FALLBACK')\nos._exit(0)",
       kFail, "cpu-fallback"},
  };
  for (const auto& [module, outcome, cause] : cases) {
    const TempDir folder;
    const VerifyRun run = Verify({}, {"--python", WriteTestPython(folder, "torch", "2.6.0", module),
                                      "--probe", "torch-conv"});
    EXPECT_EQ(run.Result("torch-conv").outcome(), outcome) << module;
    EXPECT_EQ(run.Result("torch-conv").cause(), cause) << module;
    EXPECT_NE(run.exit_code, 0) << module;
  }
}

TEST_F(VerifyTest, ACpuOnlyBuildFailsOnlyWhenItIsAskedFor) {
  const std::filesystem::path python = WriteTestPython(
      folder_, "torch", "2.6.0",
      "import sys, os\nsys.modules['__main__'].send('end', 'PROBE_CPU_FALLBACK')\nos._exit(0)");
  const std::filesystem::directory_iterator lib(folder_.path() / "venv/lib");
  Must(WriteFileAtomically(lib->path() / "site-packages/torch/version.py",
                           "__version__ = '2.6.0+cpu'\ncuda = None\n"));
  const VerifyRun asked = Verify({}, {"--python", python});
  EXPECT_EQ(asked.reply.cause(), "cpu-only-build");
  EXPECT_THAT(asked.reply.fixes(), Not(IsEmpty()));
  EXPECT_EQ(Verify({}, {}, {{"PATH", python.parent_path()}}).exit_code, 0);
}

TEST_F(VerifyTest, APythonThatIsStillStartingEndsWhenVerifyIsKilled) {
  const std::string python = WriteTestPython(folder_, "torch", "2.6.0");
  const std::filesystem::directory_iterator lib(folder_.path() / "venv/lib");
  const std::string mark = folder_.path() / "pid";
  Must(WriteFileAtomically(lib->path() / "site-packages/slow.pth",
                           absl::StrCat("import os, time; print(os.getpid(), file=open('", mark,
                                        "', 'w'), flush=True); time.sleep(200)\n")));
  auto variables = Variables({});
  variables["TMPDIR"] = folder_.path();
  const Process verify =
      Must(Process::Start({.arguments = {ProgramPath("gpucompat"), "verify", "--python", python,
                                         "--probe", "torch-conv"},
                           .environment = variables}));
  ASSERT_TRUE(Eventually([&] { return absl::EndsWith(ReadFile(mark).value_or(""), "\n"); }));
  const std::string command_line =
      absl::StrCat("/proc/", std::stoi(Must(ReadFile(mark))), "/cmdline");
  verify.Signal(SIGKILL);
  EXPECT_TRUE(Eventually([&] { return ReadFile(command_line).value_or("").empty(); }));
}

// As much of CuPy as its operation uses. FACTOR spoils the product.
constexpr const char* kCupy = R"(
class array:
    def __init__(self, values, dtype=None, width=1): self.values, self.width = values, width
    def reshape(self, shape): return array(self.values, width=1 if shape == -1 else shape[1])
    def tolist(self): return self.values
    def __add__(self, other):
        return array([x + y for x, y in zip(self.values, other.values)], width=self.width)
    def __matmul__(self, other):
        rows = [self.values[i:i + self.width] for i in range(0, len(self.values), self.width)]
        columns = [other.values[j::other.width] for j in range(other.width)]
        return array([FACTOR * sum(x * y for x, y in zip(r, c)) for r in rows for c in columns])
)";

class AddOnProbes : public VerifyTest {
 protected:
  void Install(const std::string& name, const std::string& version, const std::string& module,
               const std::string& text, const std::string& metadata = "") {
    const std::filesystem::directory_iterator lib(folder_.path() / "venv/lib");
    const std::string site =
        std::filesystem::relative(lib->path(), folder_.path()) / "site-packages/";
    const std::string info = absl::StrCat(site, name, "-", version, ".dist-info/");
    folder_.Write(info + "METADATA", metadata);
    folder_.Write(info + "RECORD", module + "/__init__.py,,\n");
    folder_.Write(site + module + "/__init__.py", text);
  }
  VerifyRun Run(const TestDriver& driver = {}) const {
    return Verify(driver, {"--python", python_}, {{"PYTHONDONTWRITEBYTECODE", "1"}});
  }

  std::string python_ = WriteTestPython(folder_, "torch", "2.6.0");
};

TEST_F(AddOnProbes, AnOperationIsComparedWithTheCpuOnEachGpu) {
  Install("cupy_cuda12x", "99.0", "cupy", absl::StrCat("FACTOR = 1", kCupy));
  const VerifyRun run = Run({.gpus = 2});
  EXPECT_EQ(run.exit_code, 0) << run.json;
  EXPECT_EQ(run.Result("cupy-cuda12x-import", -1).outcome(), kPass);
  EXPECT_EQ(run.Result("cupy-cuda12x-matmul", 1).outcome(), kPass);
  EXPECT_THAT(run.Result("cupy-cuda12x-matmul").stack(), Contains("cupy-cuda12x=99.0"));
  EXPECT_THAT(run.Result("cupy-cuda12x-matmul").stack(), Not(Contains(HasSubstr("torch"))));
  EXPECT_THAT(run.json, Not(HasSubstr("No probe runs")));
  EXPECT_EQ(run.Result("torch-all-reduce", -1).outcome(), kPass);

  Install("cupy_cuda12x", "99.0", "cupy", absl::StrCat("FACTOR = 1.1", kCupy));
  const VerifyRun wrong = Run();
  EXPECT_EQ(wrong.reply.cause(), "wrong-result");
  EXPECT_THAT(wrong.ProbesWith(kFail), testing::ElementsAre("cupy-cuda12x-matmul"));
  EXPECT_THAT(wrong.json, Not(HasSubstr("all-reduce"))) << "it takes two GPUs";
}

TEST_F(AddOnProbes, WithoutAFrameworkTheSystemsCudnnIsOnlyALimit) {
  Install("cupy_cuda12x", "99.0", "cupy", absl::StrCat("FACTOR = 1", kCupy));
  const std::filesystem::directory_iterator lib(folder_.path() / "venv/lib");
  for (const char* name : {"torch", "torch-2.6.0.dist-info"})
    std::filesystem::remove_all(lib->path() / "site-packages" / name);
  WriteTestLibraries(libraries_, 8);
  std::filesystem::remove(libraries_ / "libcudnn_adv_train.so.8");
  const VerifyRun run = Run({.cudnn = 8201});
  EXPECT_EQ(run.Result("cudnn-lstm").outcome(), kFail);
  EXPECT_EQ(run.reply.verdict(), v1::VERDICT_CONDITIONAL) << run.json;
}

TEST_F(AddOnProbes, AnAbsentImportIsNamedAndIsNoEvidenceAgainstAnAddOn) {
  Install("torchvision", "0.21.0", "torchvision", "import torch");
  Install("torch", "2.6.0", "torch", "import absent_module", "Requires-Dist: typing-extensions\n");
  const VerifyRun run = Run();
  EXPECT_EQ(run.Result("torch-conv").cause(), "package-conflict");
  EXPECT_TRUE(run.Result("torchvision-roi-align").host_fault()) << run.json;
}

TEST_F(AddOnProbes, TheRestAreOnlyImported) {
  Install("pycuda", "2025.1", "pycuda", "");
  const VerifyRun run = Run();
  EXPECT_EQ(run.Result("pycuda-import", -1).outcome(), kPass);
  EXPECT_THAT(run.Result("pycuda-import", -1).stack(), IsEmpty());
  EXPECT_THAT(run.json, HasSubstr("No probe runs pycuda 2025.1"));

  Install("pycuda", "2025.1", "pycuda", "raise ImportError('libcuda.so.1: cannot open')");
  EXPECT_EQ(Run().Result("pycuda-import", -1).outcome(), kFail);
  EXPECT_EQ(Run({.gpus = 0}).Result("pycuda-import", -1).outcome(), kSkipped);
}

TEST_F(AddOnProbes, AFailedImportTakesDoctorsCauseAndFix) {
  Install("torchvision", "0.20.1", "torchvision", "raise RuntimeError('no such operator')",
          "Requires-Dist: torch==2.5.1\n");
  const VerifyRun run = Run();
  EXPECT_EQ(run.reply.cause(), "extension-mismatch") << run.json;
  EXPECT_THAT(run.ProbesWith(kFail),
              testing::ElementsAre("torchvision-import", "torchvision-roi-align"));
  EXPECT_THAT(run.Result("torchvision-roi-align").stack(),
              testing::IsSupersetOf({"torch=2.6.0+cu124", "torchvision=0.20.1", "gpu=Tesla T4"}));
  ASSERT_THAT(run.reply.fixes(), Not(IsEmpty()));
  EXPECT_THAT(run.reply.fixes(0).commands(0), HasSubstr("torchvision==0.21.0"));
}

TEST_F(AddOnProbes, AnImportThatSucceedsDoesNotOverruleDoctor) {
  Install("torchaudio", "2.5.1", "torchaudio", "", "Requires-Dist: torch==2.5.1\n");
  EXPECT_EQ(Run().exit_code, 3);
}

TEST_F(AddOnProbes, AFailureOfWhatTheFrameworkBringsIsALimit) {
  Install("triton", "3.2.0", "triton", "raise RuntimeError('no C compiler')");
  EXPECT_EQ(Run().exit_code, 1);
  const std::filesystem::directory_iterator lib(folder_.path() / "venv/lib");
  Must(WriteFileAtomically(lib->path() / "site-packages/torch-2.6.0.dist-info/METADATA",
                           "Version: 2.6.0\nRequires-Dist: triton==3.2.0\n"));
  const VerifyRun run = Run();
  EXPECT_EQ(run.Result("triton-import", -1).outcome(), kFail);
  EXPECT_THAT(run.Result("triton-kernel").stack(), Contains("torch=2.6.0+cu124"));
  EXPECT_EQ(run.exit_code, 0);
}

TEST_F(AddOnProbes, TheActiveEnvironmentRunsUnasked) {
  EXPECT_THAT(Verify({}, {}, {{"VIRTUAL_ENV", folder_.path() / "venv"}}).ProbesWith(kPass),
              Contains("torch-matmul"));
  for (const char* name : {"gpucompat", "gpucompat-probe"})
    std::filesystem::copy_file(ProgramPath(name), folder_.path() / "venv/bin" / name);
  EXPECT_THAT(RunVerify(folder_.path() / "venv/bin/gpucompat", {}, Variables({})).ProbesWith(kPass),
              Contains("torch-matmul"));
}

}  // namespace
}  // namespace gpucompat::test
