#include "absl/strings/str_join.h"
#include "tests/matrix/ask.h"

namespace gpucompat {
namespace {

using test::Bundled;
using test::StackOf;
using testing::HasSubstr;
using testing::Not;

std::string Text(const v1::Fix& fix) {
  return fix.summary() + "\n" + absl::StrJoin(fix.commands(), "\n");
}

std::string AllFixes(const v1::CheckResponse& answer) {
  std::string text;
  for (const v1::Fix& fix : answer.fixes()) text += Text(fix) + "\n";
  return text;
}

TEST(Fixes, NoneRestsOnAGlibcFloorThatWasNotRead) {
  const auto on = [](const char* terms) { return Check(Bundled(), StackOf(terms)); };
  EXPECT_EQ(on("onnxruntime-gpu=1.20.1;glibc=2.17").verdict(), v1::VERDICT_UNKNOWN);
  EXPECT_EQ(on("onnxruntime-gpu=1.20.1;glibc=2.28").verdict(), v1::VERDICT_COMPATIBLE);
  EXPECT_EQ(on("tensorflow=2.3.0;glibc=2.17").verdict(), v1::VERDICT_COMPATIBLE);
  const v1::CheckResponse failing = on("onnxruntime-gpu=1.21.0;glibc=2.17");
  EXPECT_THAT(AllFixes(failing), HasSubstr("glibc 2.27"));
  EXPECT_THAT(AllFixes(failing), Not(HasSubstr("1.20.1")));
}

TEST(Requirements, HoldAPythonForWhichOtherDependenciesArePicked) {
  const v1::CheckResponse answer = Check(Bundled(), StackOf("vllm=0.9.1"));
  const auto python = std::ranges::find(answer.requirements(), "python", &v1::Requirement::name);
  ASSERT_NE(python, answer.requirements().end());
  EXPECT_EQ(python->summary(), "3.9 to 3.12");
}

TEST(Fixes, TheCheapestComesFirst) {
  const std::pair<const char*, const char*> cases[] = {
      {"torch=2.6.0;gpu=RTX 5090", "pip install torch==2.7.1+cu128"},
      {"tensorflow=2.2.0;cuda=10.0;instance=ml.p2.xlarge",
       "pip uninstall -y tensorflow\npip install tensorflow-gpu==2.0.4"},
      {"torch=2.11.0+cu128;gpu=V100",
       "pip install torch==2.11.0+cu126 --index-url https://download.pytorch.org/whl/cu126"},
      {"torch=2.11.0+cu126;gpu=RTX 5090", "pip install --force-reinstall torch==2.11.0"},
      {"tensorflow=2.4.1;module=fosscuda/2019b",
       "module unload fosscuda/2019b\nmodule load fosscuda/2020a cuDNN/8.0.4.30-CUDA-11.0.2"},
      {"torch=2.6.0;torchvision=0.21.0;gpu=RTX 5090",
       "pip install torch==2.7.1+cu128 torchvision==0.22.1+cu128 --index-url"},
      {"torch=2.6.0;torchvision=0.20.1", "pip install torchvision==0.21.0"},
      {"cupy-cuda12x=13.3.0;cuda=11.8",
       "uninstall -y cupy-cuda12x\npip install cupy-cuda11x==13.3.0"},
      {"cupy-cuda13x=13.6.0;driver=550.54.15", "pip install cupy-cuda12x==13.6.0"},
      {"tensorflow[and-cuda]=2.16.1", "tensorflow[and-cuda]==2.16.2"},
      {"tensorflow=2.12.0;cudnn=8.5", "'cudnn>=8.6,<8.10'"},
      {"tensorflow=2.10.0;cudnn=8.0.5;os=windows", "\"cudnn>=8.1,<8.10\""},
      {"tensorflow=2.17.0;cuda=11.8", "pip install 'tensorflow[and-cuda]==2.17.0'"},
      {"jax[cuda12]=0.9.0.1;jax-cuda12-plugin=0.9.2", "--force-reinstall 'jax[cuda12]==0.9.0.1'"},
      {"cuda=12.8;driver=550.144.03;gpu=B200", "nvidia-driver-580-open\n"},
      {"cuda=12.4;driver=470.82.01;gpu=GH200", "-open\n"},
      {"cuda=11.4;driver=535.104.05;gpu=K80", "nvidia-driver-470\n"}};
  for (const auto& [stack, wanted] : cases) {
    const v1::CheckResponse answer = Check(Bundled(), StackOf(stack));
    ASSERT_FALSE(answer.fixes().empty()) << stack;
    EXPECT_THAT(Text(answer.fixes(0)), HasSubstr(wanted)) << stack;
  }
}

TEST(Fixes, AnotherBuildOfAnImagesOwnReleaseIsForcedOverIt) {
  const Stack stack =
      StackOf("image=pytorch/pytorch:2.4.0-cuda12.4-cudnn9-devel;torchaudio=2.4.0;gpu=H100");
  EXPECT_THAT(AllFixes(Check(Bundled(), stack, {.keep = {"torchaudio"}})),
              HasSubstr("pip install --force-reinstall torch==2.4.0\n"));
}

TEST(Fixes, AShortVersionHasTheFixesOfItsReleases) {
  const v1::CheckResponse answer = Check(Bundled(), StackOf("bitsandbytes=0.48;driver=525.60.13"));
  ASSERT_FALSE(answer.fixes().empty()) << answer.no_fix_reason();
  EXPECT_THAT(Text(answer.fixes(0)), HasSubstr("pip install torch=="));
}

// Each has several faults, and packages that bring others or borrow their libraries.
TEST(Fixes, AreFoundWithinTheSearchsLimit) {
  for (const char* stack : {"flash-attn=2.7;driver=451.22;gpu=Quadro M5500M",
                            "bitsandbytes=0.43.2;jax[cuda13-local]=0.8",
                            "jax[cuda13-local]=0.7.2;torch;cupy-cuda12x=13.4;driver=460.106.00",
                            "torch=1.7;bitsandbytes;gpu=GeForce GTX 760A;python=3.6"}) {
    const v1::CheckResponse answer = Check(Bundled(), StackOf(stack));
    ASSERT_FALSE(answer.fixes().empty()) << stack << ": " << answer.no_fix_reason();
    const auto& terms = answer.fixes(0).stack();
    EXPECT_THAT(Judge(Bundled(), StackOf(absl::StrJoin(terms, ";"))),
                testing::AnyOf(v1::VERDICT_COMPATIBLE, v1::VERDICT_CONDITIONAL))
        << stack;
  }
}

TEST(Fixes, AFarStepBackComesAfterImagesAndToolkits) {
  const v1::CheckResponse answer =
      Check(Bundled(), StackOf("tensorflow=2.3.0;cuda=10.0;instance=ml.p2.xlarge"));
  const auto back = std::ranges::find_if(answer.fixes(), &v1::Fix::far_step_back);
  ASSERT_NE(back, answer.fixes().end()) << AllFixes(answer);
  EXPECT_THAT(Text(*back), HasSubstr("tensorflow-gpu==2.0.4"));
  ASSERT_NE(back, answer.fixes().begin());
  EXPECT_EQ(std::prev(back)->kind(), v1::FIX_KIND_TOOLKIT);
}

TEST(Fixes, AnImageKeepsWhatItWasFor) {
  for (const auto& [stack, wanted] : {
           std::pair("image=nvidia/cuda:12.8.1-cudnn-devel-ubuntu22.04", "-cudnn[0-9]*-devel-"),
           std::pair("image=nvidia/cuda:12.8.1-runtime-ubuntu22.04", "-runtime-"),
       }) {
    const v1::CheckResponse answer =
        Check(Bundled(), StackOf(absl::StrCat(stack, ";gpu=RTX 3090;driver=535.104.05")));
    const auto fix = std::ranges::find(answer.fixes(), v1::FIX_KIND_IMAGE, &v1::Fix::kind);
    ASSERT_NE(fix, answer.fixes().end()) << stack;
    EXPECT_THAT(Text(*fix), testing::ContainsRegex(wanted)) << stack;
  }
}

TEST(Fixes, OtherHardwareIsAGpuThatCloudsOffer) {
  EXPECT_THAT(AllFixes(Check(Bundled(), StackOf("torch=2.6.0;gpu=B200"), {.keep = {"torch"}})),
              testing::ContainsRegex("such as the NVIDIA H[12]00"));
}

TEST(Fixes, OtherHardwareMayMeanAnotherArchitectureOrOneGpuLess) {
  EXPECT_THAT(AllFixes(Check(Bundled(), StackOf("ctranslate2=4.8.5;arch=aarch64;gpu=GH200"))),
              HasSubstr("x86_64 host"));
  EXPECT_THAT(AllFixes(Check(Bundled(), StackOf("torch=2.1.2;gpu=GTX 670;instance=a2-highgpu-1g"))),
              HasSubstr("without the GTX 670"));
}

TEST(Fixes, AnImageWithoutCudnnGivesWayToOneWithIt) {
  const v1::CheckResponse answer =
      Check(Bundled(), StackOf("tensorflow=2.10.0;image=nvidia/cuda:11.8.0-base-ubuntu20.04"),
            {.keep = {"tensorflow"}});
  ASSERT_FALSE(answer.fixes().empty());
  EXPECT_THAT(
      Text(answer.fixes(0)),
      testing::ContainsRegex("docker pull nvidia/cuda:11[.0-9]+-cudnn8-[a-z]+-ubuntu20.04"));
  EXPECT_FALSE(answer.fixes(0).unconfirmed());
}

TEST(Fixes, ATagThatIsNotKnownToExistComesLast) {
  const v1::CheckResponse answer =
      Check(Bundled(), StackOf("tensorflow=2.2.0;image=nvidia/cuda:10.1-base-ubuntu18.04"));
  ASSERT_GT(answer.fixes_size(), 1);
  EXPECT_THAT(Text(*answer.fixes().rbegin()),
              HasSubstr("nvidia/cuda:10.1-cudnn7-devel-ubuntu18.04"));
  EXPECT_TRUE(answer.fixes().rbegin()->unconfirmed());
}

TEST(Fixes, WhatIsKeptStays) {
  const Stack stack = StackOf("torch=2.11.0;driver=570.133.07;gpu=T4");
  const v1::CheckResponse driver_only = Check(Bundled(), stack, {.keep = {"torch"}});
  EXPECT_THAT(AllFixes(driver_only), Not(HasSubstr("pip install")));
  EXPECT_TRUE(driver_only.fixes(0).needs_root());

  const v1::CheckResponse none = Check(Bundled(), stack, {.keep = {"torch", "driver"}});
  EXPECT_TRUE(none.fixes().empty());
  EXPECT_EQ(none.no_fix_reason(), "No known change works while torch and driver are kept.");
}

TEST(Fixes, SeveralFaultsGetOneFix) {
  const v1::CheckResponse answer = Check(
      Bundled(), StackOf("tensorflow=2.15.0;python=3.12;cuda=11.8;cudnn=8.6;driver=470.82.01"),
      {.keep = {"tensorflow"}});
  ASSERT_FALSE(answer.fixes().empty());
  EXPECT_THAT(Text(answer.fixes(0)),
              testing::AllOf(HasSubstr("driver"), HasSubstr("Python 3.11"), HasSubstr("CUDA 12.2"),
                             HasSubstr("cuDNN 8.9")));
}

TEST(Fixes, ACudnnSeriesIsOfferedOnlyIfEachOfItsReleasesWorks) {
  // The build takes cuDNN from 8.0.5 on.
  const v1::CheckResponse answer =
      Check(Bundled(), StackOf("jax[cuda11-cudnn82]=0.3.25;cuda=11.4;cudnn=7.6"));
  EXPECT_THAT(AllFixes(answer), HasSubstr("cuDNN 8.1 to 8.9"));
}

TEST(Findings, AConflictOfPackagesIsNotBlamedOnAPythonThatWasLeftOut) {
  const v1::CheckResponse answer =
      Check(Bundled(), StackOf("triton=3.7.1;torchvision=0.20.0+cu121"));
  EXPECT_EQ(answer.cause(), "package-conflict");
  EXPECT_THAT(answer.findings(0).message(), HasSubstr("requires triton==3.1.0"));
}

TEST(Fixes, AnUnknownPartIsTheReasonForNone) {
  EXPECT_THAT(
      Check(Bundled(), StackOf("tensorflow=2.3.0;cuda=10.0;module=site/gpu;instance=t3.micro"))
          .no_fix_reason(),
      HasSubstr("does not know"));
}

TEST(Fixes, ALibrarySeenMissingIsInstalledNotAssumed) {
  Stack stack = StackOf("tensorflow=2.11.0;cuda=11.7;driver=520.61.05");
  stack.packages[0].libraries = {.missing = {"libcudnn.so.8"}};
  const v1::CheckResponse answer = Check(Bundled(), stack);
  ASSERT_FALSE(answer.fixes().empty());
  EXPECT_THAT(answer.fixes(0).summary(), testing::StartsWith("Install cuDNN 8.1"));
  EXPECT_THAT(AllFixes(answer), Not(HasSubstr("nvidia-driver")));
}

}  // namespace
}  // namespace gpucompat
