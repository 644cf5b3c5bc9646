#include <algorithm>

#include "absl/strings/str_split.h"
#include "matrix/search/question.h"
#include "tests/matrix/ask.h"
#include "util/files.h"

namespace gpucompat {
namespace {

using test::Bundled;
using test::Messages;
using test::Outcome;
using test::StackOf;
using testing::HasSubstr;

struct Case {
  const char* stack;
  const char* outcome;
  const char* says = "";
};

void Expect(std::initializer_list<Case> cases) {
  for (const Case& row : cases) {
    const v1::CheckResponse answer =
        Check(Bundled(), StackOf(row.stack), {.fixes = false, .requirements = false});
    EXPECT_EQ(Outcome(answer), row.outcome) << row.stack << "\n" << Messages(answer.findings());
    EXPECT_THAT(Messages(answer.findings()), HasSubstr(row.says)) << row.stack;
  }
}

TEST(Meanings, AnAddOnIsPickedBeforeItsFramework) {
  const auto picked = [](const char* terms) {
    const Question question(Bundled(), StackOf(terms));
    return question.newest().FindSlot("vllm")->origin;
  };
  EXPECT_EQ(picked("torch;vllm;python=3.11"), picked("vllm;python=3.11"));
}

TEST(Meanings, AlikeReleasesAreJudgedOnceAndAllNamed) {
  EXPECT_EQ(Question(Bundled(), StackOf("torch=2.0")).size(), 1);
  Expect({{"torch=2;python=3.12", "unknown", "but not 2.0.0 to 2.1.2"},
          {"torch=2.0;torchvision=0.15.2", "unknown", "2.0.1 can work, but not 2.0.0"}});
}

TEST(Rules, SonamesDecideWhichToolkitsFit) {
  Expect({{"tensorflow=2.3.0;cuda=10.0", "cuda-mismatch", "libcudart.so.10.1"},
          {"tensorflow=2.11.0;cuda=11.8;cudnn=8.8;driver=520.61.05;gpu=RTX A6000", "compatible"},
          {"tensorflow=2.4.1;cuda=11.1", "cuda-mismatch", "libcusolver.so.10"},
          {"tensorflow=2.10.0;cuda=12.1;os=windows", "cuda-mismatch", "cudart64_110.dll"},
          {"torch=2.3.1;cuda=10.0;cudnn=7.6", "compatible", "does not use the system's"}});
}

TEST(Rules, CudnnNeedsTheSameMajorAndNoOlderMinor) {
  Expect({{"tensorflow=2.12.0;cudnn=8.5", "cudnn-mismatch"},
          {"tensorflow=2.12.0;cudnn=8.6", "compatible"},
          {"tensorflow=2.12.0;cudnn=9.1", "cudnn-mismatch", "libcudnn.so.8"},
          {"cuda=12.1;cudnn=8.1", "cudnn-mismatch", "is built for CUDA 10.2 and 11"},
          {"tensorflow-gpu=1.15.0;cudnn=7.4", "cudnn-mismatch", "table gives cuDNN 7.4"}});
}

TEST(Rules, TheDriverVerdictChangesExactlyAtEachFloor) {
  Expect({{"cuda=12.4;driver=525.60.12", "driver-too-old"},
          {"cuda=12.4;driver=525.60.13", "conditional", "minor-version compatibility"},
          {"cuda=12.4;driver=550.54.13", "conditional"},
          {"cuda=12.4;driver=550.54.14", "compatible"},
          {"cuda=12.4;driver=550.120", "compatible"},
          {"cuda=12.4;driver=999.1", "compatible"},
          {"cuda=10.2;driver=440.32", "driver-too-old"},
          {"cuda=10.2;driver=440.33", "compatible"},
          {"cuda=12.0;driver=526.98;os=wsl", "driver-too-old", "527.41"}});
}

TEST(Rules, EachGpuNeedsCodeAndADriverThatKnowsIt) {
  Expect({{"tensorflow=2.3.0;gpu=5.0", "gpu-too-old"},
          {"tensorflow=2.3.0;gpu=A100", "gpu-too-new", "CUDA 10.1 has no code"},
          {"tensorflow=2.15.0;gpu=H100", "conditional", "only PTX"},
          {"tensorflow=2.15.0;gpu=H100;driver=525.85.12", "ptx-too-new"},
          {"torch=2.6.0+cu124;gpu=T4;gpu=RTX 5090", "gpu-too-new", "RTX 5090"},
          {"cuda=11.8;gpu=K80;gpu=RTX 4090", "gpu-too-old", "no such driver"},
          {"cuda=11.4;gpu=K80;driver=475.14;os=windows", "compatible"},
          {"cuda=11.8;gpu=L40S;driver=525.85.12", "driver-too-old", "R535"},
          {"torch=2.1.0;gpu=GTX 980;os=wsl", "gpu-too-old", "WSL"},
          {"driver=535.104.05;gpu=K80", "gpu-too-old"}});
}

TEST(Rules, AGapIsUnknownButAFailureOutranksIt) {
  Expect({{"tensorflow=9.9", "unknown"},
          {"tensorflow=2.11.0;cuda=12.7", "unknown"},
          {"torch=2.1.0+cu124", "unknown", "It has torch=2.1.0+cu121"},
          {"tensorflow=2.11.0;gpu=RTX 3O90", "unknown", "Did you mean"},
          {"tensorflow=2.11.0;instance=t3.micro", "unknown"},
          {"tensorflow=2.11.0;image=example.org/ours:1", "unknown"},
          {"tensorflow=2.11.0;module=site/gpu", "unknown"},
          {"cuda=11.8;python=3.99", "unknown"},
          {"", "unknown", "nothing to check"},
          {"image=ubuntu:22.04;gpu=T4", "unknown", "nothing to check"},
          {"tensorflow=2.11.0;cuda=12.1;gpu=Voodoo", "cuda-mismatch"},
          {"tensorflow=2.11.9;cuda=11.8", "compatible", "the rest of its series"}});
}

TEST(Rules, AShortOrAmbiguousNameStandsForAllThatItCovers) {
  Expect({{"tensorflow=2.11;cuda=11", "unknown", "11.1 to 11.8 can work, but not 11.0"},
          {"tensorflow=2.11;cuda=12", "cuda-mismatch"},
          {"tensorflow=2.18;cuda=12;cudnn=9.3", "compatible"},
          {"tensorflow[and-cuda]=2.16", "unknown", "but not 2.16.1"},
          {"cuda=11.2;driver=450", "unknown", "450.80.02"},
          {"torch=2.6.0;driver=R535", "conditional"},
          {"torch=1.13.1;gpu=RTX 6000", "compatible"},
          {"torch=2.12.0;gpu=Titan X", "gpu-too-old"},
          {"tensorflow=2.18.0;gpu=Titan X", "unknown", "(5.2)"}});
}

TEST(Rules, ImagesHoldOnlyWhatTheirTagSays) {
  Expect({{"tensorflow=2.11.0;image=python:3.10-slim", "library-missing"},
          {"tensorflow=2.11.0;image=python:3.10-slim;cuda=11.2;cudnn=8.1", "compatible"},
          {"tensorflow=2.15.0;image=python:3.12", "python-unsupported"},
          {"torch=2.6.0;image=python:3.11-slim", "compatible"},
          {"tensorflow=2.10.0;image=nvidia/cuda:11.8.0-base-ubuntu22.04;cudnn=8.6",
           "library-missing", "libcublas.so.11"},
          {"tensorflow=2.10.0;image=nvidia/cuda:11.8.0-devel-ubuntu22.04", "library-missing",
           "no cuDNN"},
          {"tensorflow=2.10.0;image=nvidia/cuda:11.8.0-cudnn8-runtime-ubuntu22.04", "compatible"},
          {"tensorflow=2.12.0;image=nvidia/cuda:11.8.0-cudnn8-runtime-ubuntu22.04",
           "libdevice-missing"},
          {"image=tensorflow/tensorflow:2.11.0", "cpu-only-build"},
          {"image=nvcr.io/nvidia/tensorflow:22.10-tf2-py3;gpu=K80", "gpu-too-old"},
          {"image=tensorflow/tensorflow:2.20.0-gpu", "unknown"},
          {"image=base:12.8.1-gpu-py312-cu128-ubuntu24.04-ec2;driver=450.80.02", "driver-too-old"},
          {"image=tensorflow/tensorflow:2.11.0-gpu;gpu=T4", "compatible"},
          {"image=tensorflow/tensorflow:2.11.0-gpu;tensorflow=2.15.0", "cuda-mismatch"},
          {"image=tensorflow-training:2.2.0-gpu-py37-cu102-ubuntu18.04;tensorflow=2.2.0",
           "compatible"},
          {"image=tensorflow-training:2.2.0-gpu-py37-cu102-ubuntu18.04;tensorflow=2.3.0",
           "cuda-mismatch"}});
}

TEST(Rules, AnImageStartsOnlyWhereItsRequirementHolds) {
  Expect({{"image=nvidia/cuda:12.8.0-base-ubuntu22.04;driver=570.26;gpu=RTX 3090", "compatible"},
          {"image=nvidia/cuda:12.8.0-base-ubuntu22.04;driver=535.104.05;gpu=RTX 3090",
           "driver-too-old", "refuses to start"},
          {"image=nvidia/cuda:12.8.0-base-ubuntu22.04;driver=535.104.05;gpu=T4", "conditional",
           "cuda-compat"},
          {"image=nvidia/cuda:12.8.0-base-ubuntu22.04;driver=545.23.06;gpu=T4", "driver-too-old"},
          {"image=nvidia/cuda:12.1.1-base-ubuntu22.04;driver=470.82.01;gpu=RTX 3090",
           "forward-compat-unsupported"}});
}

TEST(Rules, FrameworksShareOneEnvironment) {
  Expect({{"torch=2.3.1;tensorflow[and-cuda]=2.18.0", "library-conflict"},
          {"torch=2.6.0;tensorflow[and-cuda]=2.18.0", "package-conflict", "one copy of each"},
          {"torch=2.9.0;tensorflow=2.4.0", "python-unsupported", "No Python suits both"},
          {"onnxruntime=1.19.2;onnxruntime-gpu=1.19.2", "unknown", "same files"},
          {"jax[cuda12]=0.4.35;gpu=GTX 1080", "conditional", "held back"}});
}

TEST(Rules, HardwareImpliesItsArchitecture) {
  Expect({{"torch=2.6.0;gpu=GH200", "cpu-only-build", "aarch64"},
          {"torch=2.6.0;gpu=GB200", "cpu-only-build"},
          {"torch=2.6.0;gpu=GB10", "cpu-only-build"},
          {"torch=2.6.0;instance=g5g.xlarge", "cpu-only-build"},
          {"torch=2.6.0;gpu=H200", "compatible"},
          {"torch=2.11.0;gpu=GH200;driver=580.95.05", "compatible"},
          {"torch=2.6.0;gpu=GH200;arch=x86_64", "unknown", "is aarch64"}});
}

TEST(Rules, BoardsAreKnownAsCloudsAndSchedulersNameThem) {
  Expect({{"torch=2.8.0;instance=g7.2xlarge;driver=580.95.05", "driver-too-old", "Server Edition"},
          {"torch=2.8.0;instance=g7.2xlarge;driver=595.71.05", "compatible"},
          {"torch=2.8.0;gpu=Tesla-T4-SHARED", "compatible", "T4"}});
}

TEST(Rules, WhatIsNotJudgedIsUnknownByName) {
  Expect({{"tensorflow=2.11.0;tensorrt=8.6", "unknown", "TensorRT 8.6"},
          {"tensorrt=10.0;gpu=A100", "unknown", "TensorRT 10.0"},
          {"torch=2.5.1;mamba-ssm=2.2.4", "unknown", "crawl --package mamba-ssm"},
          {"torch=2.5.1;torchvision=0.99.0", "unknown", "torchvision 0.99.0"},
          {"torch=2.5.1;mamba-ssm=2.2.4;gpu=RTX 5090", "gpu-too-new", "mamba-ssm 2.2.4"}});
}

TEST(Rules, AnyPackageIsJudgedByItsRows) {
  Expect({{"torch=2.5.1;torchvision=0.20.1;gpu=A100", "compatible"},
          {"torch=2.6.0;torchvision=0.20.1", "package-conflict", "torch==2.5.1"},
          {"torchvision=0.21.0;gpu=RTX 5090", "gpu-too-new", "requires PyTorch 2.6.0"},
          {"cupy-cuda12x=13.3.0;cuda=12.4;driver=550.54.14;gpu=A100", "compatible"},
          {"torchvision=0.22.1+cu128;gpu=RTX 5090", "compatible", "2.7.1+cu128"},
          {"triton=2.1.0;gpu=T4", "compatible"},
          {"flashinfer-python=0.6.0;torch=2.9.1;gpu=V100", "gpu-too-old"},
          {"flash-attn=2.8.3;torch=2.9.1", "unknown", "would compile it"},
          {"cupy-cuda12x=13.3.0;cuda=11.8", "cuda-mismatch"}});
}

TEST(Rules, ARangeOrABareNameIsWhatAnInstallerPicks) {
  Expect({{"torch>=2.4,<2.7;gpu=A100", "compatible", "2.6.0"},
          {"torch>=2.4,<2.7;gpu=RTX 5090", "gpu-too-new", "2.6.0"},
          {"torch=2.5.1;torchvision", "compatible", "0.20.1"},
          {"torch=2.5.1;torchvision>=0.21", "package-conflict"}});
}

TEST(Rules, ADependencyThatIsNotFollowedBringsItsPins) {
  Expect({{"unsloth=2025.3.19;faster-whisper=1.0.1", "package-conflict", "tokenizers>=0.19"},
          {"vllm=0.11.0;faster-whisper=1.0.2;gpu=A100", "compatible", "compared only in part"},
          {"flashinfer-python=0.7.1;numba-cuda=0.27.0", "package-conflict", "cuda-core>=1.0"},
          {"vllm=0.31.0;numba-cuda=0.27.0", "package-conflict"},
          {"vllm=0.18.0;numpy=2.4.0;python=3.12", "package-conflict"},
          {"sglang=0.5.10;tensorflow=2.19.0", "package-conflict", "protobuf>=6.31.1"}});
}

TEST(Rules, AnInstallerPassesOverAReleaseThatRequiresWhatTheIndexLacks) {
  Expect({{"vllm=0.8.2", "package-conflict", "xgrammar"},
          {"vllm>=0.7,<0.8.3;gpu=A100", "compatible", "pick vllm 0.7.3"}});
}

TEST(Rules, AnInstallerPassesOverAReleaseThatOnlyAnotherNameHas) {
  Expect({{"onnxruntime-gpu<1.18;gpu=A100", "conditional", "pick onnxruntime-gpu 1.17.1"}});
}

TEST(Rules, AWheelNeedsItsGlibc) {
  Expect({{"torch=2.7.0;glibc=2.28", "compatible"},
          {"torch=2.7.0;glibc=2.26", "platform-too-old", "2.28"},
          {"torch=2.7.0;image=amazonlinux:2;python=3.11", "platform-too-old"}});
}

TEST(Rules, PackagesThatCannotBeInstalledFail) {
  Expect({{"jax[cuda12]=0.9.0.1;jax-cuda12-plugin=0.9.2", "package-conflict", "0.9.0.1, not"},
          {"jax[cuda12]=0.9.2;jax-cuda12-plugin=0.9.2;gpu=A100", "compatible"},
          {"tensorflow[and-cuda]=2.14.1;python=3.11", "python-unsupported", "tensorrt"},
          {"tensorflow[and-cuda]=2.15.0", "package-conflict"},
          {"tensorflow[and-cuda]=2.15.0.post1;gpu=A100", "compatible", "2.15.0.post1"},
          {"tensorflow[and-cuda]=2.14.1", "unknown", "python="},
          {"tensorflow[and-cuda]=2.14.1;python=3.10;gpu=A100", "compatible"}});
}

TEST(Rules, PublishersWarningsAreConditions) {
  Expect({{"torch=2.12.1;cudnn=9.24;gpu=A100", "conditional", "come before the system's"},
          {"torch=2.12.1;cudnn=9.20;gpu=A100", "compatible"},
          {"onnxruntime-gpu=1.26.0;cuda=12.4;cudnn=9.1;gpu=A100", "conditional", "12.8 or later"},
          {"onnxruntime-gpu=1.26.0;cuda=12.8;cudnn=9.8;gpu=A100", "compatible"}});
}

TEST(Rules, OnlyTheLegacyRuntimeHasAStartCheck) {
  const std::string on_555 =
      "image=nvidia/cuda:12.9.1-runtime-ubuntu22.04;torch=2.8.0;gpu=A100;driver=555.42.06";
  Expect({{on_555.c_str(), "unknown", "runtime=cdi can work"},
          {(on_555 + ";runtime=cdi").c_str(), "conditional"},
          {(on_555 + ";runtime=legacy").c_str(), "driver-too-old", "refuses to start"}});
}

TEST(Rules, ObservationsOutrankTheMatrix) {
  Stack stack = StackOf("tensorflow=2.11.0;cuda=11.7");
  stack.packages[0].libraries = {.missing = {"libcudnn.so.8"}};
  EXPECT_EQ(Outcome(Check(Bundled(), stack)), "library-missing");
  stack.cudnn = {9, 1};
  EXPECT_EQ(Outcome(Check(Bundled(), stack)), "cudnn-mismatch");

  stack = StackOf("tensorflow=2.2.0;cuda=10.2;gpu=GTX 680");
  stack.packages[0].build = {.cuda = {{10, 2}}, .cubins = {{{3, 0}}}};
  EXPECT_EQ(Outcome(Check(Bundled(), stack)), "compatible");

  stack = StackOf("cuda=10.1;driver=440.64");
  stack.libcuda = {418, 87};
  stack.libcuda_is_compat = true;
  EXPECT_EQ(Outcome(Check(Bundled(), stack)), "driver-mismatch");
}

TEST(Rules, OnlyThePublishersOwnCombinationCountsAsTested) {
  const auto tested = [](const std::string& terms) {
    const v1::CheckResponse answer = Check(Bundled(), StackOf(terms));
    EXPECT_EQ(answer.verdict(), v1::VERDICT_COMPATIBLE) << terms;
    return std::ranges::count(answer.findings(), v1::BASIS_TESTED, &v1::Finding::basis) > 0;
  };
  EXPECT_TRUE(tested("tensorflow=2.11.0;cuda=11.2;cudnn=8.1"));
  EXPECT_FALSE(tested("tensorflow=2.11.0;cuda=11.8"));
  EXPECT_FALSE(tested("tensorflow=2.11.0;cuda=11.2;cudnn=8.2"));
}

TEST(Rules, AToolkitThatIsLeftOutBringsNoLimitOfItsOwn) {
  const v1::CheckResponse answer =
      Check(Bundled(),
            StackOf("numba-cuda=0.30.4;torch=2.11.0+cu130;torchaudio=2.8.0;driver=580.178.04"));
  EXPECT_EQ(answer.verdict(), v1::VERDICT_INCOMPATIBLE);
  EXPECT_THAT(Messages(answer.findings()), testing::Not(HasSubstr("minor-version")));
}

TEST(Rules, AGpuThatIsLeftOutIsNotBlamed) {
  const v1::CheckResponse limited = Check(Bundled(), StackOf("tensorflow=2.11;flash-attn=2.7"));
  EXPECT_THAT(Messages(limited.findings()), testing::Not(HasSubstr("predates a GPU")));
  Expect({{"jax[cuda12]=0.11.1;driver=398.26;image=nvidia/cuda:13.0.1-cudnn-runtime-ubuntu24.04",
           "driver-too-old"}});
}

TEST(Rules, AnAnswerSaysWhatThePartsLeftOutMustBe) {
  std::map<std::string, std::string> summaries;
  const v1::CheckResponse answer = Check(Bundled(), StackOf("tensorflow=2.11.0;gpu=K80"));
  for (const v1::Requirement& requirement : answer.requirements())
    summaries[requirement.name()] = requirement.summary();
  EXPECT_EQ(summaries["cuda"], "11.1 to 11.8");
  EXPECT_EQ(summaries["python"], "3.7 to 3.10");
  EXPECT_THAT(summaries["driver"], testing::StartsWith("450.80.02 to R470"));
  EXPECT_FALSE(summaries.contains("gpu"));
  EXPECT_EQ(answer.findings(0).basis(), v1::BASIS_TESTED);
  EXPECT_THAT(answer.findings(0).sources(0).url(), HasSubstr("install/source.md"));
}

TEST(Rules, EndOfLifeIsARemarkThatDependsOnTheDay) {
  const Stack stack = StackOf("cuda=12.2;driver=535.104.05");
  EXPECT_THAT(Messages(Check(Bundled(), stack, {.today = "2026-06-01"}).findings()),
              testing::Not(HasSubstr("end of life")));
  const v1::CheckResponse later = Check(Bundled(), stack, {.today = "2026-07-01"});
  EXPECT_THAT(Messages(later.findings()), HasSubstr("end of life"));
  EXPECT_EQ(Outcome(later), "compatible");
}

TEST(Rules, KnownIssueAppliesToAPackageWithoutGpuCode) {
  const v1::CheckResponse answer = Check(Bundled(), StackOf("faster-whisper=1.0.1;gpu=T4"));
  EXPECT_EQ(Outcome(answer), "conditional");
  EXPECT_THAT(Messages(answer.findings()), testing::HasSubstr("only where av compiles"));
  EXPECT_EQ(Outcome(Check(Bundled(), StackOf("faster-whisper=1.0.2;gpu=T4"))), "compatible");
}

// The tables hold model-labelled stacks: the stack, "works", "fails" or "unknown", and the causes.
TEST(Rules, LabelledStacksGetTheirVerdictCauseAndAFix) {
  int rows = 0;
  for (const auto& file : std::filesystem::directory_iterator(test::SourcePath("tests/matrix"))) {
    if (file.path().extension() != ".tsv") continue;
    const std::string table = test::Must(ReadFile(file.path()));
    for (const absl::string_view line : absl::StrSplit(table, '\n', absl::SkipEmpty())) {
      const std::vector<std::string> cells = absl::StrSplit(line, '\t');
      if (cells[0] == "stack" || line[0] == '#') continue;
      ++rows;
      const v1::CheckResponse answer = Check(Bundled(), StackOf(cells[0]));
      const std::vector<std::string> allowed =
          absl::StrSplit(cells[1] == "works"   ? "compatible|conditional"
                         : cells[1] == "fails" ? cells[2]
                                               : cells[1],
                         '|');
      EXPECT_THAT(allowed, testing::Contains(Outcome(answer))) << cells[0] << "\n"
                                                               << Messages(answer.findings());
      EXPECT_EQ(answer.fixes().empty(), cells[1] != "fails") << cells[0];
    }
  }
  EXPECT_GE(rows, 67);
}

}  // namespace
}  // namespace gpucompat
