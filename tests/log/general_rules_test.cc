// Failures that no message of their own explains: where they arose and how the run ended decide.
#include "tests/log/ask.h"

namespace gpucompat {
namespace {

using test::logs::Ask;
using test::logs::FirstFixes;
using test::logs::Words;
using testing::HasSubstr;
using testing::Not;

std::string Frame(const std::string& file, const std::string& function = "run") {
  return absl::StrCat("  File \"/env/site-packages/", file, "\", line 7, in ", function, "\n");
}

// Tells an error of the program from other unknown answers.
std::string Cause(const v1::DiagnoseResponse& response) {
  const bool is_programs =
      !response.findings().empty() && response.findings(0).cause() == "not-the-stack";
  return is_programs ? "not-the-stack" : test::logs::Outcome(response);
}

TEST(GeneralRules, AMessageGoesOnUnderALoggersRepeatedHead) {
  const std::string head = "(EngineCore pid=7) ERROR 10-02 11:12:13 [core.py:708] ";
  EXPECT_EQ(Cause(Ask(head + "RuntimeError: CUDA driver version is insufficient\n" + head +
                      "for CUDA runtime version\n")),
            "driver-too-old");
}

TEST(GeneralRules, AFamilysTargetNeedsALaterNvccThanItsGpu) {
  const std::string error = "nvcc fatal   : Unsupported gpu architecture 'compute_120";
  EXPECT_THAT(Ask(error + "f'\n").fixes(0).summary(), HasSubstr("CUDA 12.9 or newer"));
  EXPECT_THAT(Ask(error + "'\n").fixes(0).summary(), HasSubstr("CUDA 12.8 or newer"));
}

TEST(GeneralRules, AnEarlierWarningsPlaceIsNotTheFailingFrame) {
  const std::string warning = "/env/site-packages/xformers/ops/a.py:21: FutureWarning: old call\n";
  const std::string error =
      "RuntimeError: CUDA error: no kernel image is available for execution on the device\n";
  EXPECT_THAT(Ask(warning + error).fixes(0).summary(), Not(HasSubstr("xformers")));
  EXPECT_THAT(Ask(Frame("xformers/ops/a.py") + error).fixes(0).summary(), HasSubstr("xformers"));
}

TEST(GeneralRules, WhereAndWhenAFailureAroseDecides) {
  const std::string begins = "Traceback (most recent call last):\n";
  const std::string importing = begins + Frame("torchaudio/__init__.py", "<module>");
  const std::string shapes = "RuntimeError: mat1 and mat2 shapes cannot be multiplied\n";
  const std::string plug_in = "ImportError: /a/ops.so: undefined symbol: _ZN2at4viewEv\n";
  const std::string started = "To see the GUI go to: http://127.0.0.1:8188\n";
  const std::string argument = "TypeError: plan() got an unexpected keyword argument 'split'\n";
  const std::string source = "a.cu(3): error: expected a name\n";
  const std::string wheel = "ERROR: Failed building wheel for flash-attn\n";
  const struct {
    const char* why;
    std::string log;
    const char* want;
  } cases[] = {
      {"an add-on's import", importing + "OSError: no luck\n", "extension-mismatch"},
      {"no work was given yet", importing + "TypeError: no luck\n", "package-conflict"},
      {"a later traceback", importing + begins + "TypeError: no luck\n", "not-the-stack"},
      {"the run went on", importing + "OSError: no luck\n\n\n" + begins + shapes, "not-the-stack"},
      {"the disk is full", importing + "OSError: No space left on device\n", "not-the-stack"},
      {"a known message", importing + "OSError: version `GLIBC_2.32' not found\n",
       "platform-too-old"},
      {"an engine's call", Frame("vllm/layer.py") + argument, "package-conflict"},
      {"the user's call", argument, "not-the-stack"},
      {"a plug-in failed first", plug_in + started + shapes, "not-the-stack"},
      {"only the plug-in failed", plug_in + started, "extension-mismatch"},
      {"published source", source + wheel, "compiler-mismatch"},
      {"the user's source", source, "unknown"},
      {"no compiler's error is shown", wheel, "unknown"},
      {"memory ran out", "Killed\n" + source + wheel, "not-the-stack"},
      {"NCCL warns of its errors", "NCCL WARN Duplicate GPU detected : rank 0\n", "not-the-stack"},
      {"an ordinary module", "ModuleNotFoundError: No module named 'yaml'\n", "not-the-stack"},
      {"one that a framework imports",
       begins + Frame("jax/__init__.py", "<module>") + Frame("jax/_src/dtypes.py", "<module>") +
           "ModuleNotFoundError: No module named 'ml_dtypes'\n",
       "package-conflict"},
      {"an add-on's library, opened through ctypes",
       begins + Frame("torch/_ops.py", "load_library") +
           "OSError: libcudart.so.12: cannot open shared object file: No such file or directory\n" +
           importing + "OSError: Could not load this library: " +
           "/env/site-packages/torchaudio/lib/libtorchaudio.so\n",
       "extension-mismatch"},
      {"a report that nothing failed",
       "Is CUDA available: True\n    Remapping Failure Occurred     : No\n", "works"},
      {"a report that something did",
       "Is CUDA available: True\n    Remapping Failure Occurred     : Yes\n", "unknown"},
      {"a module of the stack", "ModuleNotFoundError: No module named 'cupy'\n", "unknown"},
      {"a program's guess", "Not Enough GPU memory? cudaGetErrorString symbol not found.\n",
       "cuda-mismatch"},
  };
  for (const auto& [why, log, want] : cases) EXPECT_EQ(Cause(Ask(log)), want) << why;
}

TEST(GeneralRules, OneFrameworksGpuDoesNotMakeAnothersPackageTheGpuOne) {
  const v1::DiagnoseResponse reply =
      Ask("PyTorch version: 2.11.0+cu130\nIs CUDA available: True\n"
          "[pip3] onnxruntime==1.30.0\n[pip3] torch==2.11.0\n");
  EXPECT_THAT(reply.stack(), Not(testing::Contains(HasSubstr("onnxruntime-gpu"))));
  EXPECT_EQ(Cause(reply), "works");
}

TEST(GeneralRules, TheGpuSaysWhichSideOfAKernelItIsOn) {
  for (const char* log : {"RuntimeError: Assertion error (a.hpp:2): Unsupported architecture\n",
                          "RuntimeError: this kernel only supports sm90 and above\n",
                          "RuntimeError: FlashInfer requires GPUs with sm75 or higher\n"}) {
    EXPECT_EQ(Cause(Ask(log, {"gpu=V100"})), "gpu-too-old") << log;
    EXPECT_EQ(Cause(Ask(log, {"gpu=RTX 5090"})), "gpu-too-new") << log;
  }
}

TEST(GeneralRules, TheFixChangesThePackageThatFailed) {
  const std::string no_code = "CUDA error: no kernel image is available for execution\n";
  const struct {
    std::string log;
    Words terms;
    const char* fix;
  } cases[] = {
      {"torch.AcceleratorError: " + no_code, {"gpu=GTX 1080 Ti"}, "pip install torch=="},
      {Frame("sgl_kernel/norm.py") + no_code, {"gpu=T4"}, "Downgrade sgl-kernel"},
      {"cudaErrorInsufficientDriver\n",
       {"cupy-cuda13x=13.6.0", "driver=550.54.15"},
       "pip install cupy-cuda12x"},
      {"CUDNN failure 5003\n",
       {"onnxruntime-gpu=1.22.0", "gpu=GTX 1070"},
       "nvidia-cudnn-cu12==9.10.*"},
      {"ImportError: /env/site-packages/torchcodec/a.so: undefined symbol: _ZN2at4viewEv\n",
       {"torch=2.8.0"},
       "torchcodec==0.7.0"},
      {"ImportError: cannot import name 'cudart' from 'cuda'\n", {}, "--upgrade cuda-python"},
      {"a.h:3:10: fatal error: cudnn.h: No such file or directory\n", {}, "-name cudnn.h"},
  };
  for (const auto& [log, terms, fix] : cases) {
    EXPECT_THAT(FirstFixes(Ask(log, terms)), HasSubstr(fix)) << log;
  }
  // The public index has another project under this name.
  EXPECT_THAT(FirstFixes(Ask("ImportError: /a/amp_C.abi3.so: undefined symbol: _ZN2at4viewEv\n")),
              testing::AllOf(HasSubstr("apex"), Not(HasSubstr("pip install"))));
}

}  // namespace
}  // namespace gpucompat
