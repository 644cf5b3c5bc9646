#include "inspect/log/diagnose.h"

#include "absl/strings/str_join.h"
#include "google/protobuf/struct.pb.h"
#include "google/protobuf/util/json_util.h"
#include "inspect/log/scanner.h"
#include "matrix/causes.h"
#include "matrix/spec/terms.h"
#include "tests/log/ask.h"
#include "tests/log/pastes.h"
#include "tests/support/support.h"
#include "util/files.h"

namespace gpucompat {
namespace {

using test::Must;
using test::logs::Ask;
using test::logs::Bundled;
using test::logs::FirstFixes;
using test::logs::Outcome;
using test::logs::Words;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsSupersetOf;
using testing::Not;

std::string Tried(const std::string& file) {
  return absl::StrCat("W dso_loader.cc:64] Could not load dynamic library '", file,
                      "'; dlerror: ", file,
                      ": cannot open shared object file: No such file or directory\n");
}

const std::string kNoise =
    "W tensorflow/compiler/tf2tensorrt/utils/py_utils.cc:38] TF-TRT Warning: Could not find "
    "TensorRT\n";
const std::string kNoKernel =
    "RuntimeError: CUDA error: no kernel image is available for execution on the device\n";
const std::string kHandle =
    "E cuda_dnn.cc:328] Could not create cudnn handle: CUDNN_STATUS_INTERNAL_ERROR\n";

TEST(Diagnose, FindsTheCauseAndItsFix) {
  const struct {
    const char* why;
    std::string log;
    Words terms;
    const char* outcome;
    const char* fix = "";
  } cases[] = {
      {"the installed CUDA has the file",
       Tried("libcublas.so.11"),
       {"cuda=11.2"},
       "library-missing",
       "LD_LIBRARY_PATH"},
      {"the installed CUDA has another",
       Tried("libcublas.so.11"),
       {"cuda=12.2"},
       "cuda-mismatch",
       "11.8"},
      {"the search path names the CUDA",
       Tried("libcudart.so.10.1") + "LD_LIBRARY_PATH=/usr/local/cuda-11.2/lib64\n",
       {},
       "cuda-mismatch",
       "10.1"},
      {"what loaded outranks the terms",
       "Successfully opened dynamic library libcudart.so.10.1\n" + Tried("libcublas.so.10"),
       {"cuda=11.2"},
       "library-missing"},
      {"another major of cuDNN",
       Tried("libcudnn.so.8"),
       {"cudnn=9.1"},
       "cudnn-mismatch",
       "cuDNN 8"},
      {"no driver explains the rest",
       Tried("libcudart.so.11.0") + Tried("libcuda.so.1"),
       {},
       "driver-unavailable",
       "--gpus"},
      {"TensorRT is optional for TensorFlow", Tried("libnvinfer.so.7"), {}, "works"},
      {"but not for a program that links it",
       "ImportError: libnvinfer.so.8: cannot open shared object file\n",
       {},
       "library-missing",
       "libnvinfer.so.8"},
      {"a sub-library's own need",
       "Could not load library libcudnn_cnn_infer.so.8. Error: libcuda.so: cannot open shared "
       "object file\n",
       {"os=wsl"},
       "cudnn-sublibrary-missing",
       "/usr/lib/wsl/lib"},
      {"no code for an old GPU", kNoKernel, {"gpu=GTX 780"}, "gpu-too-old"},
      {"no code for a new GPU", kNoKernel, {"gpu=RTX 5090"}, "gpu-too-new", "12.8"},
      {"a vague error on a sound stack",
       kHandle,
       {"tensorflow=2.3.1", "gpu=T4"},
       "out-of-memory",
       "growth"},
      {"the stack settles a vague error",
       kHandle,
       {"tensorflow-gpu=1.15", "gpu=RTX 3090"},
       "gpu-too-new"},
      {"the stack does not overrule a clear one",
       "CUDA out of memory.\n",
       {"tensorflow=2.3.0", "cuda=10.0"},
       "out-of-memory"},
      {"804 within one branch is an update",
       "Error 804: forward compatibility was attempted on non supported HW\nkernel version "
       "535.54.3 does not match DSO version 535.86.5\n",
       {},
       "driver-mismatch",
       "reboot"},
      {"the container's demand",
       "unsatisfied condition: cuda>=12.4, please update your driver\n",
       {},
       "driver-too-old",
       "550.54.14"},
      {"a driver known by its CUDA level",
       "The NVIDIA driver on your system is too old (found version 11040).\n",
       {"torch=2.1.0"},
       "driver-too-old",
       "cu118"},
      {"ptxas is absent, but not needed",
       "Couldn't invoke ptxas --version\nRelying on driver to perform ptx compilation.\n",
       {},
       "works"},
      {"an empty list after harmless lines",
       kNoise + "[]\n",
       {"tensorflow=2.10", "cuda=12.1"},
       "cuda-mismatch",
       "11.2"},
      {"harmless lines from a broken stack",
       kNoise,
       {"tensorflow=2.10", "cuda=12.1"},
       "cuda-mismatch"},
      {"a listed GPU outranks the terms",
       kNoise + "Num GPUs Available: 1\n",
       {"tensorflow=2.10", "cuda=12.1"},
       "works"},
      {"a CPU build where no GPU is named", kNoise, {"tensorflow=2.15", "os=windows"}, "works"},
      {"a listing is judged as a stack", "torch 2.1.0+cpu\nnumpy 1.26.4\n", {}, "cpu-only-build"},
      {"a crash among harmless lines",
       kNoise + "Segmentation fault (core dumped)\n",
       {},
       "unknown"},
      {"novel trouble among harmless lines",
       kNoise + "the GPU frobnicator failed\n",
       {},
       "unknown"},
      {"trouble with something else", kNoise + "failed to fetch the weather\n", {}, "unknown"},
      {"a warning about something else",
       kNoise + "WARNING: failed to fetch the weather\n",
       {},
       "works"},
      {"the program's own bug",
       "CUDA error: an illegal memory access was encountered\n",
       {},
       "unknown"},
      {"cut short in the middle of a name",
       kNoise + Tried("libcudnn.so.8").substr(0, 59),
       {},
       "unknown"},
      {"cut short after the name", Tried("libcudnn.so.8").substr(0, 67), {}, "library-missing"},
      {"a stub stands in for the driver",
       "cuInit: UNKNOWN ERROR (34)\n",
       {},
       "driver-unavailable",
       "/stubs"},
      {"JAX needs its extra, not a part of it",
       "but a CUDA-enabled jaxlib is not installed\n",
       {"jax=0.4.30"},
       "cpu-only-build",
       "'jax[cuda12]==0.4.30'"},
      {"error 35 on a driver that suffices",
       "CUDA failure 35\n",
       {"driver=550.78", "cuda=12.2"},
       "driver-unavailable",
       "--gpus"},
      {"error 35 where the program may bring its own CUDA",
       "CUDA failure 35\n",
       {"driver=510.85.02", "cuda=11.6"},
       "driver-too-old"},
      {"the log shows that the GPU package ran",
       "InternalError: Blas GEMM launch failed\n",
       {"tensorflow=1.14", "gpu=RTX 3090"},
       "gpu-too-new"},
      {"or that the build is not the default one for the CPU",
       "RuntimeError: No CUDA GPUs are available\n",
       {"torch=2.5.1", "os=windows"},
       "driver-unavailable"},
      {"a bound is not an installed version", kNoise + "tensorflow >=2.0\n", {"gpu=T4"}, "works"},
      {"a stale folder is not held against a working GPU",
       kNoise + "LD_LIBRARY_PATH=/opt/cudnn-8.0/lib64\nNum GPUs Available: 1\n",
       {"tensorflow=2.10"},
       "works"},
      {"nor is a cuDNN that it cannot have opened",
       kNoise + "Num GPUs Available: 1\n",
       {"tensorflow=2.10", "cudnn=9.1"},
       "works"},
      {"but one that fails only at first use is",
       kNoise + "Num GPUs Available: 1\n",
       {"tensorflow=2.10", "cudnn=8.0.5"},
       "cudnn-mismatch"},
      {"a GPU that is listed may still lack code",
       "CUDA available: True\n",
       {"torch=2.5.1", "gpu=RTX 5090"},
       "gpu-too-new"},
      {"but not one that computed",
       "tensor([0.5], device='cuda:0')\n",
       {"torch=2.5.1", "gpu=RTX 5090"},
       "works"},
      {"a GPU that started has a driver for the build",
       "CUDA available: True\n",
       {"torch=2.4.0", "driver=470.82.01"},
       "works"},
      {"a traceback without its head or end",
       kNoise + "  File \"train.py\", line 9, in main\n",
       {},
       "unknown"},
      {"a failure after a working GPU",
       "Num GPUs Available: 1\nRuntimeError: tensors are not all on device cuda:0\n",
       {},
       "unknown"},
      {"cut short before the loader's complaint",
       kNoise + "W tensorflow/stream_executor/platform/default/dso_loader.cc:64] Cou",
       {},
       "unknown"},
      {"cut short before the file", kNoise + "Could not load library c", {}, "unknown"},
      {"a message of several lines under pytest",
       "E   Outdated cuDNN installation found.\nE   Version JAX was built against: 8907\n"
       "E   Minimum supported: 9100\nE   Installed version: 8907\n",
       {},
       "cudnn-mismatch",
       "cuDNN 9.1"},
      {"cut short before the answer", kNoise + "Num GPUs Available:", {}, "unknown"},
      {"nothing about the GPU", "epoch 1 done\n", {}, "unknown"},
      {"nothing at all", "", {}, "unknown"},
  };
  for (const auto& [why, log, terms, outcome, fix] : cases) {
    const v1::DiagnoseResponse response = Ask(log, terms);
    EXPECT_EQ(Outcome(response), outcome) << why;
    EXPECT_THAT(FirstFixes(response), HasSubstr(fix)) << why;
  }
}

TEST(Diagnose, ACodeMeansTheSameByNameNumberAndWording) {
  const struct {
    Words logs;
    const char* cause;
  } cases[] = {
      {{"cudaErrorInsufficientDriver", "CUDA failure 35", "cudaGetDeviceCount returned 35",
        "CUDA driver version is insufficient for CUDA runtime version"},
       "driver-too-old"},
      {{"CUDA_ERROR_SYSTEM_DRIVER_MISMATCH", "cuInit returned 803", "cuInit: UNKNOWN ERROR (803)"},
       "driver-mismatch"},
      {{"cudaErrorCompatNotSupportedOnDevice", "CUDA error 804"}, "forward-compat-unsupported"},
      {{"cudaErrorUnsupportedPtxVersion", "cuda runtime error (222)"}, "ptx-too-new"},
      {{"CUDNN_STATUS_VERSION_MISMATCH", "CUDNN failure 14", "CUDNN failure 1002"},
       "library-conflict"},
      {{"CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED", "cudnn status: 11", "cudnn status: 1008"},
       "cudnn-sublibrary-missing"},
      {{"CUDNN_STATUS_ARCH_MISMATCH", "cuDNN error 6", "cuDNN error 3007"}, "gpu-too-old"},
      {{"NVML_ERROR_LIB_RM_VERSION_MISMATCH", "NVML error 18"}, "driver-mismatch"},
      {{"CUDA error 0", "CUDA error 8030"}, "unknown"},
  };
  for (const auto& [logs, cause] : cases) {
    for (const std::string& log : logs) EXPECT_EQ(Outcome(Ask(log)), cause) << log;
  }
}

TEST(Diagnose, EverySampleOfAFailureFailsWithAFixAndNoHarmlessOneDoes) {
  using Role = Signature::Role;
  for (const auto& signature : Catalogue::Bundled().signatures) {
    for (const WeightedCause& weighted : signature->causes) {
      EXPECT_EQ(std::ranges::count(cause::kByPrecedence, weighted.cause), 1) << signature->id;
    }
    for (const std::string& sample : signature->samples) {
      const v1::DiagnoseResponse response = Ask(kNoise + sample);
      if (signature->role == Role::kFault) {
        EXPECT_EQ(response.verdict(), v1::VERDICT_INCOMPATIBLE) << sample;
        EXPECT_FALSE(response.fixes().empty()) << sample;
        EXPECT_THAT(response.DebugString(), Not(HasSubstr("(not shown)"))) << sample;
      } else if (signature->role == Role::kHarmless || signature->role == Role::kLimit) {
        EXPECT_EQ(Outcome(response), "works") << sample;
      } else if (signature->role != Role::kFact) {
        EXPECT_NE(Outcome(response), "works") << sample;
      }
      if (signature->role == Role::kFault && signature->patterns.empty()) {
        EXPECT_EQ(response.cause(), signature->causes[0].cause) << sample;
      }
    }
  }
}

TEST(Diagnose, ExtractsTheStackFromPastedOutput) {
  const v1::DiagnoseResponse response =
      Ask("| NVIDIA-SMI 520.61.05    Driver Version: 520.61.05    CUDA Version: 11.8     |\n"
          "|   0  NVIDIA RTX A6000    On   | 00000000:C1:00.0 Off |                  Off |\n"
          "Currently Loaded Modules:\n"
          "  1) GCCcore/11.3.0   2) CUDA/11.7.0   3) cuDNN/8.4.1.50-CUDA-11.7.0\n"
          "Python 3.10.4\n"
          "tensorflow                   2.11.0\n"
          "tensorflow-estimator         2.12.0\n");
  EXPECT_THAT(response.stack(),
              IsSupersetOf({"tensorflow=2.11.0", "python=3.10.4", "cuda=11.7.0", "cudnn=8.4.1.50",
                            "driver=520.61.05", "gpu=NVIDIA RTX A6000"}));
  EXPECT_EQ(Outcome(response), "works");
}

TEST(Diagnose, ShowsTheLinesAndSetsTheHarmlessOnesApart) {
  const v1::DiagnoseResponse response =
      Ask(kNoise + Tried("libnvinfer.so.7") + Tried("libcudnn.so.8") +
          "LD_LIBRARY_PATH=/opt/a:/opt/cuda-11.7/lib64\n");
  EXPECT_EQ(response.findings(0).file(), "a.log");
  EXPECT_EQ(response.findings(0).line(), 3);
  EXPECT_THAT(response.candidates(0).evidence(0).text(), HasSubstr("libcudnn.so.8"));
  EXPECT_THAT(response.missing_libraries(), ElementsAre("libcudnn.so.8"));
  EXPECT_THAT(response.library_folders(), ElementsAre("/opt/cuda-11.7/lib64"));
  ASSERT_EQ(response.harmless_size(), 2);
  EXPECT_EQ(response.harmless(1).line(), 2);
}

TEST(Diagnose, RanksTheCausesThatALogAllows) {
  const v1::DiagnoseResponse response = Ask("cuDNN error: CUDNN_STATUS_NOT_INITIALIZED\n");
  ASSERT_GE(response.candidates_size(), 2);
  EXPECT_EQ(response.candidates(0).cause(), response.cause());
  EXPECT_EQ(response.candidates(1).cause(), "driver-too-old");
  EXPECT_THAT(response.candidates(1).distinguish(), HasSubstr("nvidia-smi"));
}

TEST(Diagnose, NoFixChangesWhatIsKept) {
  const std::string log = "The NVIDIA driver on your system is too old (found version 11040).\n";
  const auto kinds = [&](const Words& keep) {
    const v1::DiagnoseResponse response = Ask(log, {"torch=2.1.0"}, {.keep = keep});
    std::vector<v1::FixKind> found;
    for (const v1::Fix& fix : response.fixes()) found.push_back(fix.kind());
    return found;
  };
  EXPECT_THAT(kinds({}), IsSupersetOf({v1::FIX_KIND_PACKAGE, v1::FIX_KIND_DRIVER}));
  EXPECT_THAT(kinds({"driver"}), Not(Contains(v1::FIX_KIND_DRIVER)));
  EXPECT_THAT(kinds({"torch"}), Not(Contains(v1::FIX_KIND_PACKAGE)));
}

TEST(Diagnose, APathFromTheLogIsQuotedInACommand) {
  EXPECT_THAT(FirstFixes(Ask("libdevice not found\nLD_LIBRARY_PATH=/opt/$(id)/cuda-11.8/lib64\n")),
              HasSubstr("--xla_gpu_cuda_data_dir='/opt/$(id)/cuda-11.8'"));
}

TEST(Diagnose, ADigestWithoutItsValuesIsStillAnswered) {
  for (const auto& signature : Catalogue::Bundled().signatures) {
    v1::LogDigest digest;
    v1::Sighting& sighting = *digest.add_sightings();
    sighting.set_signature(signature->id);
    sighting.add_values()->set_name("series");
    EXPECT_TRUE(Diagnose(Bundled(), digest, {}).ok()) << signature->id;
  }
}

TEST(Diagnose, TheSharedCasesGiveTheSameAnswerHoweverTheyArePasted) {
  const auto folder = test::SharedPath("cases");
  if (!folder) GTEST_SKIP() << "the shared folder is absent";
  using Folder = std::filesystem::directory_iterator;
  std::vector<std::filesystem::directory_entry> entries(Folder{*folder}, Folder{});
  if (const auto more = test::SharedPath("acceptance/logs"))
    entries.insert(entries.end(), Folder(*more), Folder());
  for (const auto& entry : entries) {
    google::protobuf::Struct label;
    ASSERT_TRUE(google::protobuf::util::JsonStringToMessage(
                    Must(ReadFile(entry.path() / "case.json")), &label)
                    .ok());
    const auto list = [&](const char* name) {
      Words words;
      for (const auto& value : label.fields().at(name).list_value().values())
        words.push_back(value.string_value());
      return words;
    };
    Words right = list("also_acceptable");
    const std::string cause = label.fields().at("cause").string_value();
    right.push_back(cause == "none" ? "works" : cause);
    if (cause == cause::kNotTheStack) right.emplace_back("unknown");
    const std::string log = Must(ReadFile(entry.path() / "log.txt"));
    const std::string clean = Outcome(Ask(log, list("stack")));
    EXPECT_THAT(right, Contains(clean)) << entry.path();
    for (const auto& [name, apply] : test::Pastes()) {
      const std::string pasted = Outcome(Ask(apply(log), list("stack"), {.fixes = false}));
      // These logs also hang on which lines are warnings, so new lines may only never pass them.
      if (entry.path().parent_path() != *folder && pasted != "works" &&
          RE2::FullMatch(name, "CR|wrapped.*"))
        continue;
      EXPECT_EQ(pasted, clean) << entry.path() << ", " << name;
    }
  }
}

TEST(Diagnose, OffersTheCudnnThatGoesWithTheCudaThatLoaded) {
  const std::string opened =
      "I dso_loader.cc:44] Successfully opened dynamic library libcudart.so.";
  for (const std::string cuda : {"10.0", "10.1"}) {
    EXPECT_THAT(FirstFixes(Ask(absl::StrCat(opened, cuda, "\n", Tried("libcudnn.so.7")))),
                HasSubstr("cudatoolkit=" + cuda));
  }
}

}  // namespace
}  // namespace gpucompat
