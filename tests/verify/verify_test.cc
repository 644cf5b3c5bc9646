// `gpucompat verify` from the outside, on the test driver.
#include <netinet/in.h>
#include <sys/socket.h>

#include <csignal>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "tests/verify/verify_fixture.h"
#include "util/files.h"

namespace gpucompat::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::IsSupersetOf;
using testing::Not;
using testing::UnorderedElementsAre;

const Words kLibraryProbes = {"runtime",  "nvrtc",    "cublas-fp32", "cublas-fp16", "cufft",
                              "cusolver", "cusparse", "cudnn-conv",  "cudnn-lstm",  "curand"};

TEST_F(VerifyTest, PassesAndVouchesForWhatWasLoaded) {
  const VerifyRun run = Verify({});
  EXPECT_EQ(run.exit_code, 0) << run.json;
  EXPECT_THAT(run.ProbesWith(kPass), IsSupersetOf(kLibraryProbes));
  EXPECT_THAT(run.ProbesWith(kPass), IsSupersetOf({"memory", "kernel-baseline", "cudnn-part-adv"}));
  EXPECT_EQ(run.reply.host().driver(), kTestDriverVersion);
  EXPECT_EQ(run.reply.host().driver_cuda(), "13.0");
  EXPECT_EQ(run.reply.host().gpus(0).pci_address(), "0000:3a:00.0");
  EXPECT_THAT(run.Result("memory").stack(),
              UnorderedElementsAre("driver=580.65.06", "gpu=Tesla T4"));
  EXPECT_THAT(run.Result("cufft").stack(),
              UnorderedElementsAre("driver=580.65.06", "gpu=Tesla T4", "cuda=12.4"));
  EXPECT_THAT(run.Result("cudnn-lstm").stack(), Contains("cudnn=9.1.0"));
  EXPECT_THAT(run.Result("cudnn-lstm").files(), Contains(libraries_ / "libcudnn.so.9"));
  EXPECT_THAT(run.Result("cudnn-part-adv", -1).stack(), IsEmpty()) << "it ran on no GPU";
}

TEST_F(VerifyTest, NeverCallsADoubleHardware) {
  for (const char* fault : {"", "wrong-numbers"}) {
    const VerifyRun run = Verify({.fault = fault});
    EXPECT_TRUE(run.reply.host().test_double());
    EXPECT_NE(run.reply.verdict(), v1::VERDICT_COMPATIBLE);
    EXPECT_THAT(run.json, Not(HasSubstr("BASIS_VERIFIED")));
  }
  EXPECT_THAT(RunGpucompat({"verify"}, Variables({})).out, HasSubstr("nothing ran on hardware"));
  EXPECT_EQ(RunGpucompat({"verify", "--strict"}, Variables({})).exit_code, 1);
}

TEST_F(VerifyTest, EveryProbeNoticesWrongNumbers) {
  const VerifyRun run = Verify({.fault = "wrong-numbers"});
  EXPECT_EQ(run.exit_code, 1);
  EXPECT_EQ(run.reply.cause(), "wrong-result");
  Words computing(kLibraryProbes.begin() + 1, kLibraryProbes.end());
  computing.emplace_back("kernel-baseline");
  EXPECT_THAT(run.ProbesWith(kFail), IsSupersetOf(computing));
  EXPECT_GT(run.Result("cufft").error(), run.Result("cufft").tolerance());
}

TEST_F(VerifyTest, TellsTheStacksFaultsFromItsOwnAndFromABusyGpu) {
  const struct {  // NOLINT(clang-analyzer-optin.performance.Padding): in reading order.
    const char* why;
    TestDriver driver;
    const char* probe;
    v1::ProbeOutcome outcome;
    const char* cause;
    int exit_code;
  } cases[] = {
      {"a flipped bit", {.fault = "bad-memory"}, "memory", kFail, "wrong-result", 1},
      {"output that is never written",
       {.fault = "idle"},
       "kernel-baseline",
       kFail,
       "wrong-result",
       1},
      {"an abort that nothing explains",
       {.fault = "abort"},
       "kernel-baseline",
       kFail,
       "probe-failed",
       1},
      {"an abort that diagnose explains",
       {.fault = "abort",
        .message = "CUDA error: the provided PTX was compiled with an unsupported toolchain"},
       "kernel-baseline",
       kFail,
       "ptx-too-new",
       1},
      {"exit code 0 is no pass", {.fault = "quit"}, "kernel-baseline", kFail, "probe-failed", 1},
      {"broken hardware",
       {.fault = "launch", .status = 214},
       "kernel-baseline",
       kFail,
       "probe-failed",
       1},
      {"no JIT compiler",
       {.fault = "load", .status = 221},
       "kernel-baseline",
       kFail,
       "library-missing",
       1},
      {"a crash may be our call", {.fault = "crash"}, "kernel-baseline", kError, "", 3},
      {"our PTX is refused", {.fault = "load", .status = 218}, "kernel-baseline", kError, "", 3},
      {"our argument is refused", {.fault = "cublas", .status = 7}, "cublas-fp32", kError, "", 3},
      {"exclusive mode", {.fault = "context", .status = 46}, "memory", kSkipped, "", 3},
      {"MPS is restarting", {.fault = "context", .status = 807}, "memory", kSkipped, "", 3},
      {"MPS is out of reach", {.fault = "context", .status = 805}, "memory", kSkipped, "", 3},
      {"no room for a context", {.fault = "context", .status = 2}, "memory", kSkipped, "", 3},
      {"little memory is free", {.fault = "full"}, "cudnn-lstm", kSkipped, "", 3},
      {"no halves before 5.3",
       {.name = "Tesla M60", .capability = 52},
       "cublas-fp16",
       kSkipped,
       "",
       0},
      {"halves from 5.3", {.name = "X1", .capability = 53}, "cublas-fp16", kPass, "", 0},
      {"our nvcc is too new",
       {.driver_cuda = 10020, .cuda = 10020},
       "kernel-cubin",
       kSkipped,
       "",
       0},
      {"the runtime is too new", {.driver_cuda = 11040}, "runtime", kFail, "driver-too-old", 1},
  };
  for (const auto& [why, driver, probe, outcome, cause, exit_code] : cases) {
    const VerifyRun run = Verify(driver, {"--probe", probe, "--probe", "memory"});
    EXPECT_EQ(run.Result(probe).outcome(), outcome) << why;
    EXPECT_EQ(run.Result(probe).cause(), cause) << why;
    EXPECT_EQ(run.reply.cause(), cause) << why;
    EXPECT_EQ(run.exit_code, exit_code) << why;
  }
}

TEST_F(VerifyTest, NamesWhyTheDriverDoesNotStart) {
  const std::map<int, std::string> causes = {
      {34, "driver-unavailable"}, {803, "driver-mismatch"}, {804, "forward-compat-unsupported"}};
  for (const auto& [status, cause] : causes) {
    const VerifyRun run = Verify({.fault = "init", .status = status});
    EXPECT_EQ(run.reply.cause(), cause);
    EXPECT_TRUE(run.Result("driver", -1).host_fault());
    EXPECT_EQ(run.exit_code, 1);
  }
}

TEST_F(VerifyTest, IsUnknownWithoutAGpu) {
  const VerifyRun run = Verify({.gpus = 0});
  EXPECT_EQ(run.exit_code, 3);
  EXPECT_EQ(run.Result("driver", -1).outcome(), kSkipped);
  EXPECT_EQ(Verify({.gpus = 2}, {}, {{"CUDA_VISIBLE_DEVICES", ""}}).exit_code, 3);
  EXPECT_EQ(Verify({.gpus = 0}, {"--probe", "cudnn-part-*"}).exit_code, 3);
  EXPECT_EQ(Verify({}, {"--probe", "driver"}).exit_code, 3) << "a GPU that did no work";
}

TEST_F(VerifyTest, AHangEndsThatGpusProbesAndNoOthers) {
  const VerifyRun run = Verify({.gpus = 2, .fault = "hang", .faulty_gpu = 0}, {"--timeout", "5"});
  EXPECT_EQ(run.reply.cause(), "probe-hung");
  EXPECT_THAT(run.Result("kernel-baseline").message(), HasSubstr("cuLaunchKernel"));
  EXPECT_THAT(run.Result("kernel-baseline").files(), Contains(EndsWith("libcuda.so.580.65.06")));
  EXPECT_EQ(run.Result("cufft").outcome(), kSkipped);
  EXPECT_EQ(run.Result("cufft", 1).outcome(), kPass);
}

TEST_F(VerifyTest, CompilingPtxForTooLongIsNoHang) {
  const std::filesystem::path compiler = folder_.path() / "libnvidia-ptxjitcompiler.so.1";
  std::filesystem::copy_file(WriteTestLibraries(libraries_) / "libcupti.so.12", compiler);
  const VerifyRun run =
      Verify({.fault = "hang"}, {"--timeout", "3", "--probe", "nvrtc"}, {{"LD_PRELOAD", compiler}});
  EXPECT_EQ(run.Result("nvrtc").outcome(), kSkipped);
  EXPECT_EQ(run.exit_code, 3);
}

TEST_F(VerifyTest, KeepsToTheDevicesThatItWasGiven) {
  const VerifyRun run = Verify({.gpus = 4, .fault = "wrong-numbers", .faulty_gpu = 1}, {},
                               {{"CUDA_VISIBLE_DEVICES", "3, 1"}});
  ASSERT_EQ(run.reply.host().gpus_size(), 2);
  EXPECT_EQ(run.Result("cufft", 0).outcome(), kPass);
  EXPECT_EQ(run.Result("cufft", 1).outcome(), kFail);
  for (const char* stray : {"gpu=0", "gpu=2", "visible=2"}) {
    EXPECT_THAT(Trace(), Not(HasSubstr(stray)));
  }
  EXPECT_THAT(Trace(), HasSubstr("gpu=3 visible=1"));
}

TEST_F(VerifyTest, AGpuKeepsItsIdWhateverItsIndexAndAMachineWhateverItsName) {
  const Words quick = {"--probe", "driver"};
  const v1::VerifiedHost both = Verify({.gpus = 2}, quick).reply.host();
  const v1::VerifiedHost second =
      Verify({.gpus = 2}, quick, {{"CUDA_VISIBLE_DEVICES", "1"}, {"HOSTNAME", "b"}}).reply.host();
  const v1::VerifiedHost other = Verify({.machine = "other"}, quick).reply.host();
  EXPECT_NE(both.gpus(0).id(), both.gpus(1).id());
  EXPECT_EQ(second.gpus(0).id(), both.gpus(1).id());
  EXPECT_NE(other.gpus(0).id(), both.gpus(0).id());
  EXPECT_EQ(second.machine_id(), both.machine_id());
  EXPECT_NE(other.machine_id(), both.machine_id());
}

TEST_F(VerifyTest, NamesTheGpusThatCudaDoesNotOffer) {
  const std::string first = "echo '580.65.06, 00000000:3A:00.0, GPU-a, 15360, Tesla T4, 7.5'\n";
  const std::string second = "echo '580.65.06, 00000000:3B:00.0, GPU-b, 15360, Tesla T4, 7.5'\n";
  const std::string instances = R"sh([ "$1" != -L ] || echo '(UUID: MIG-a) (UUID: MIG-b)')sh";
  const struct {
    const char* why;
    TestDriver driver;
    std::string smi;
    int exit_code;
    const char* text;
  } cases[] = {
      {"all are offered", {.gpus = 2}, first + second, 0, ""},
      {"one is not", {}, first + second, 3, "Tesla T4 at 0000:3b:00.0"},
      {"one is lost to nvidia-smi too", {}, first + "echo 'GPU 1 is lost'; exit 15", 3, "is lost"},
      {"one of two instances",
       {.name = "A100 MIG 1g.5gb"},
       first + instances,
       3,
       "2 MIG instances"},
  };
  for (const auto& [why, driver, smi, exit_code, text] : cases) {
    const ProcessResult result = RunUnconfined(
        driver, {"verify", "--probe", "memory", "--format", "json"}, {{"PATH", Smi(smi)}});
    EXPECT_EQ(result.exit_code, exit_code) << why << result.out;
    EXPECT_THAT(result.out, HasSubstr(text)) << why;
  }
  EXPECT_EQ(Verify({}, {"--probe", "memory"}, {{"PATH", Smi(first + second)}}).exit_code, 0)
      << "CUDA_VISIBLE_DEVICES hides the second";
}

TEST_F(VerifyTest, TheAgentLeavesAnExclusiveGpuAloneUnlessItIsGivenIt) {
  const TestDriver exclusive = {.fault = "exclusive"};
  // A port of ours on which nothing listens, so that the report only waits in the spool.
  const UniqueFd port(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof(address);
  ASSERT_EQ(bind(port.get(), reinterpret_cast<sockaddr*>(&address), size), 0);
  ASSERT_EQ(getsockname(port.get(), reinterpret_cast<sockaddr*>(&address), &size), 0);
  const Words agent = {"agent",        "--once",
                       "--token-file", folder_.Write("token", "a-token"),
                       "--server",     absl::StrCat("127.0.0.1:", ntohs(address.sin_port))};
  const std::map<std::string, std::string> home = {{"GPUCOMPAT_HOME", folder_.path() / "home"}};
  EXPECT_THAT(RunUnconfined(exclusive, agent, home).err, HasSubstr("exclusive-process mode"));
  EXPECT_EQ(Trace(), "") << "it made no context";

  auto given = Variables(exclusive);
  given.insert(home.begin(), home.end());
  EXPECT_THAT(RunGpucompat(agent, given).err, Not(HasSubstr("exclusive-process mode")));
  EXPECT_THAT(Trace(), HasSubstr("gpu=0"));
  EXPECT_EQ(RunUnconfined(exclusive, {"verify", "--probe", "memory"}, {}).exit_code, 0);
}

TEST_F(VerifyTest, OneBusyGpuKeepsTheHostFromPassing) {
  const VerifyRun run = Verify({.gpus = 2, .fault = "full", .faulty_gpu = 1});
  EXPECT_EQ(run.Result("cufft", 0).outcome(), kPass);
  EXPECT_THAT(run.Result("cufft", 1).message(), HasSubstr("busy"));
  EXPECT_EQ(run.exit_code, 3);
}

TEST_F(VerifyTest, DrivesEachMajorOfCudnn) {
  for (const auto& [number, term] : {std::pair(7605, "cudnn=7.6.5"), {8101, "cudnn=8.1.1"}}) {
    std::filesystem::remove_all(libraries_);
    const VerifyRun run = Verify({.cudnn = number});
    EXPECT_EQ(run.exit_code, 0) << run.json;
    EXPECT_THAT(run.Result("cudnn-lstm").stack(), Contains(term));
  }
}

TEST_F(VerifyTest, AnLstmThatAbortsInACudnnPartFailsAlone) {
  WriteTestLibraries(libraries_, 8);
  std::filesystem::remove(libraries_ / "libcudnn_adv_train.so.8");
  const VerifyRun run = Verify({.cudnn = 8201});
  EXPECT_THAT(run.ProbesWith(kFail), ElementsAre("cudnn-part-adv-train", "cudnn-lstm"));
  EXPECT_EQ(run.reply.cause(), "cudnn-sublibrary-missing");
  EXPECT_TRUE(run.Result("cudnn-lstm").host_fault());
  EXPECT_THAT(run.Result("cudnn-lstm").log(), HasSubstr("Please make sure"));
  EXPECT_THAT(run.reply.fixes(), Not(IsEmpty()));
}

TEST_F(VerifyTest, ResultsHoldNoHomeFolderOrUserName) {
  libraries_ = folder_.path() / "people/maria/cuda for maria/lib";
  const std::string home = folder_.path() / "people/maria";
  const VerifyRun run = Verify({.fault = "abort", .message = "in " + home + "/x.cu \x1b[2J\xff"},
                               {}, {{"HOME", home}, {"USER", "maria"}, {"TMPDIR", home}});
  EXPECT_THAT(run.Result("cufft").files(), Contains(testing::StartsWith("$HOME/cuda for ")));
  EXPECT_EQ(run.Result("kernel-baseline").log(), "in $HOME/x.cu \\x1b[2J\\xff");
  for (const v1::ProbeResult& result : run.reply.results()) {
    EXPECT_THAT(result.DebugString(), Not(HasSubstr("maria")));
  }
}

TEST_F(VerifyTest, ChosenProbesVouchForNothing) {
  const VerifyRun run = Verify({}, {"--probe", "cublas-*"});
  EXPECT_THAT(run.ProbesWith(kPass), ElementsAre("driver", "cublas-fp32", "cublas-fp16"));
  EXPECT_THAT(run.Result("cublas-fp32").stack(), IsEmpty());
}

TEST_F(VerifyTest, RunsOurCudaKernelsOrSaysHowToGetThem) {
  const VerifyRun run = Verify({.capability = 90, .driver_cuda = 99000}, {"--probe", "kernel-*"});
  for (const char* probe : {"kernel-cubin", "kernel-ptx"}) {
    EXPECT_EQ(run.Result(probe).outcome(), GPUCOMPAT_HAS_KERNELS ? kPass : kSkipped);
    EXPECT_EQ(absl::StrContains(run.Result(probe).message(), "nvcc on PATH"),
              !GPUCOMPAT_HAS_KERNELS);
  }
}

TEST_F(VerifyTest, JudgesPtxasAndLibdevice) {
  const struct {
    const char* script;
    v1::ProbeOutcome outcome;
  } cases[] = {
      {R"(/bin/cp "$2" "$4")", kPass},
      {"echo \"Value 'sm_75' is not defined for option 'gpu-name'\" >&2; exit 1", kSkipped},
      {"exit 0", kFail},
      {"kill -SEGV $$", kFail}};
  folder_.Write("nvvm/libdevice/libdevice.10.bc", "<html>");
  for (const auto& [script, outcome] : cases) {
    std::filesystem::permissions(folder_.Write("bin/ptxas", absl::StrCat("#!/bin/sh\n", script)),
                                 std::filesystem::perms::owner_all);
    const VerifyRun run = Verify({}, {"--probe", "ptxas", "--probe", "libdevice"});
    EXPECT_EQ(run.Result("ptxas").outcome(), outcome) << script;
    EXPECT_EQ(run.Result("ptxas").cause(), outcome == kFail ? "ptxas-unusable" : "");
    EXPECT_EQ(run.Result("libdevice").cause(), "libdevice-missing");
  }
}

TEST_F(VerifyTest, ASignalEndsTheProbeAndLeavesNothing) {
  const TempDir scratch;
  auto variables = Variables({.fault = "hang"});
  variables["TMPDIR"] = scratch.path();
  Process verify = Must(Process::Start(
      {.arguments = {ProgramPath("gpucompat"), "verify", "--probe", "kernel-baseline"},
       .environment = variables}));
  ASSERT_TRUE(Eventually([&] { return absl::EndsWith(Trace(), "\n"); }));
  const int probe = std::stoi(Trace().substr(Trace().find("pid=") + 4));
  verify.Signal(SIGTERM);
  EXPECT_EQ(verify.Wait(absl::Minutes(1)).exit_code, 128 + SIGTERM);
  EXPECT_NE(kill(probe, 0), 0);
  EXPECT_TRUE(std::filesystem::is_empty(scratch.path()));
}

TEST_F(VerifyTest, RefusesBadUsageAndAMissingProbeProgram) {
  const std::map<Words, std::string> cases = {
      {{"verify", "--probe", "cublass"}, "cublas-fp32"},
      {{"verify", "--timeout", "0"}, "--timeout"},
      {{"verify", "--python", "/nonexistent"}, "neither a Python interpreter"}};
  for (const auto& [arguments, text] : cases) {
    const ProcessResult result = RunGpucompat(arguments, Variables({}));
    EXPECT_EQ(result.exit_code, 2);
    EXPECT_THAT(result.err, HasSubstr(text));
  }
  std::filesystem::copy_file(ProgramPath("gpucompat"), folder_.path() / "gpucompat");
  const ProcessResult alone =
      Must(RunProcess({.arguments = {folder_.path() / "gpucompat", "verify"}}));
  EXPECT_EQ(alone.exit_code, 4);
  EXPECT_THAT(alone.err, HasSubstr("gpucompat-probe"));
}

TEST_F(VerifyTest, TheHardwareSuiteRunsFromCopiesAndRefusesADouble) {
  for (const char* name : {"gpucompat", "gpucompat-probe", "gpucompat-hardware-suite"}) {
    std::filesystem::copy_file(ProgramPath(name), folder_.path() / name);
  }
  const ProcessResult suite =
      Must(RunProcess({.arguments = {folder_.path() / "gpucompat-hardware-suite"},
                       .environment = Variables({.gpus = 2})}));
  EXPECT_EQ(suite.exit_code, 1);
  EXPECT_THAT(suite.out, HasSubstr("1 test, listed below:\n[  FAILED  ] Hardware.IsReal"));
}

}  // namespace
}  // namespace gpucompat::test
