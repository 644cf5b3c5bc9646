// Each extractor on a page written for this test, with the publisher's columns and invented
// figures.
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "crawler/page_reader.h"
#include "matrix/facts/fact_schema.h"
#include "tests/support/support.h"

namespace gpucompat {
namespace {

using testing::HasSubstr;

struct Case {
  const char* name;
  PageRule rule;
  const char* body;
  // A line for each fact: its kind and its cells, with "-" for an empty one before the last.
  const char* facts;
  std::vector<std::string> problems;
};

void PrintTo(const Case& test_case, std::ostream* out) { *out << test_case.name; }

std::string Outline(const v1::Fact& fact) {
  std::vector<std::string> cells = FactCells(fact);
  while (cells.back().empty()) cells.pop_back();
  std::ranges::replace(cells, std::string(), std::string("-"));
  return KindOf(fact)->name + " " + absl::StrJoin(cells, " ");
}

class ExtractorTest : public testing::TestWithParam<Case> {};

TEST_P(ExtractorTest, YieldsTheFactsAndReportsTheRest) {
  const auto& [name, rule, body, facts, problems] = GetParam();
  const PageReading reading = test::Must(ReadPage(rule, rule.url, body));
  std::vector<std::string> found;
  found.reserve(reading.facts.size());
  for (const v1::Fact& fact : reading.facts) found.push_back(Outline(fact));
  const std::vector<std::string> wanted = absl::StrSplit(facts, '\n', absl::SkipEmpty());
  EXPECT_THAT(found, testing::UnorderedElementsAreArray(wanted));
  ASSERT_THAT(reading.problems, testing::SizeIs(problems.size()));
  for (std::size_t i = 0; i < problems.size(); ++i) {
    EXPECT_THAT(reading.problems[i], HasSubstr(problems[i]));
  }
}

std::string NameOf(const testing::TestParamInfo<Case>& info) { return info.param.name; }

const Case kFrameworks[] = {
    {"TensorFlowBuilds",
     {.extractor = "tensorflow-builds", .options = {{"os", "linux"}}},
     R"(# Tested
## CPU
|Python version|Version|
|-|-|
|3.5|tensorflow-7.0.0|
|3.6|tensorflow-7.0.0|
## GPU
|CUDA|Version|cuDNN|Python version|
|-|-|-|-|
|20|tensorflow_gpu-7.1.0|6|2.7, 3.3-3.10|
|soon|tensorflow-7.2.0|6|3.9|
## GPU, without the toolkit
|Version|Python version|
|-|-|
|tensorflow-7.3.0|3.9|
## macOS
|Version|Python version|
|-|-|
|tensorflow-7.4.0|3.9|
)",
     R"(
build tensorflow 7.0.0 cpu linux x86_64 - - 3.5 yes
build tensorflow 7.1.0 gpu linux x86_64 20.0 6 2.7|>=3.3,<=3.10 yes
release tensorflow 7.0.0
release tensorflow 7.1.0)",
     {"the row: soon", "the table with the columns", "an earlier row gives another python"}},
    {"TensorFlowReleases",
     {.extractor = "tensorflow-releases", .options = {{"versions", ">=1"}}},
     "# Release 7.2.0\n## Changes\n* <WRITE THEM HERE, PLEASE>\n# Release 7.1.1\nA fix.\n"
     "# Release 7.1.0.post1\n# Release 7.x\n# Release 0.5.0\n",
     "release tensorflow 7.1.1\nrelease tensorflow 7.1.0",
     {"the heading: Release 7.x"}},
    {"TorchMatrix",
     {.extractor = "torch-matrix"},
     R"(|PyTorch version|Python|Stable CUDA|Experimental CUDA|
|-|-|-|-|
|7.1|>=3.9, <=3.12, (3.13t experimental)|CUDA 20.1, CUDA 20.4 (CUDNN 9.1.0.7)|--|
|7.0|>=3.8, <=3.11|CUDA 20.0, CUDA 20.1, CUDNN 8.1|None|
|6.9|>=3.8, <=3.11|to be decided|None|
)",
     R"(
build torch 7.1 cpu linux x86_64 - - >=3.9,<=3.13
build torch 7.1 cpu windows x86_64 - - >=3.9,<=3.13
build torch 7.1 cu201 linux x86_64 20.1 - >=3.9,<=3.13
build torch 7.1 cu201 windows x86_64 20.1 - >=3.9,<=3.13
build torch 7.1 cu204 linux x86_64 20.4 9.1.0.7 >=3.9,<=3.13
build torch 7.1 cu204 windows x86_64 20.4 - >=3.9,<=3.13
build torch 7.0 cpu linux x86_64 - - >=3.8,<=3.11
build torch 7.0 cpu windows x86_64 - - >=3.8,<=3.11
build torch 7.0 cu200 linux x86_64 20.0 8.1 >=3.8,<=3.11
build torch 7.0 cu200 windows x86_64 20.0 - >=3.8,<=3.11
build torch 7.0 cu201 linux x86_64 20.1 8.1 >=3.8,<=3.11
build torch 7.0 cu201 windows x86_64 20.1 - >=3.8,<=3.11)",
     {"the row: 6.9"}},
    {"TorchArchitectures",
     {.extractor = "torch-matrix"},
     R"(For release 7.1 these hold:

|CUDA|architectures in Linux and Windows wheels|notes|
|-|-|-|
|20.1.2|Old(7.5), New(9.0, 12.0+PTX)|PTX on Linux only|

|CUDA|architectures in Linux aarch64 wheels|
|-|-|
|20.1.2|New(9.0)|
)",
     R"(
build_targets torch 7.1 cu201 linux x86_64 7.5,9.0,12.0 12.0
build_targets torch 7.1 cu201 windows x86_64 7.5,9.0,12.0
build_targets torch 7.1 cu201 linux aarch64 9.0
build torch 7.1 cu201 linux x86_64 20.1
build torch 7.1 cu201 windows x86_64 20.1
build torch 7.1 cu201 linux aarch64 20.1)"},
    {"TorchPublished",
     {.extractor = "torch-published"},
     R"({"versions": {
       "preview": {"linux": {"pip": {"accnone": {"command": "pip3 install --pre torch"}}}},
       "7.0.1": {
         "linux": {
           "pip": {"cuda.x": {"command": "pip3 install torch"},
                   "cuda.y": {"command": "pip3 install torch -i https://example.org/whl/cu204"},
                   "cuda.z": {"command": "pip3 install torch"},
                   "rocm5.x": {"command": "pip3 install torch"}},
           "libtorch": {"cuda.x": {"versions": {"zip": "https://example.org/cu201/lib.zip"}}}},
         "windows": {"pip": {"accnone": {"command": "pip3 install torch"},
                             "cuda.x": {"command": null}}}}}})",
     R"(
release torch 7.0.1
package torch 7.0.1 linux x86_64 torch cu201
package torch 7.0.1 windows x86_64 torch cpu
build torch 7.0.1 cu201 linux x86_64 20.1
build torch 7.0.1 cu204 linux x86_64 20.4
build torch 7.0.1 cpu windows x86_64)",
     {"the command for 7.0.1"}},
    {"TorchPrevious",
     {.extractor = "torch-previous",
      .options = {{"versions", ">=7"}, {"windows_versions", "<7.1"}}},
     R"(## OSX
    pip install torch==7.5.0
## Linux and Windows
    # ROCm 4.0
    pip install torch==7.0.0 -f https://example.org/whl/all.html
    # CUDA 20.2
    pip install torch==7.0.0
    # CUDA 9.2
    pip install torch==7.0.0+cu92 -f https://example.org/whl/all.html
    pip install torch==6.0.0+cu92 -f https://example.org/whl/all.html
    # CPU only
    pip install torch==7.1.0 --index-url https://example.org/whl/cpu
)",
     R"(
release torch 7.0.0
release torch 7.1.0
package torch 7.0.0 linux x86_64 torch cu202
build torch 7.0.0 cu202 linux x86_64 20.2
build torch 7.0.0 cu92 linux x86_64 9.2
build torch 7.0.0 cu92 windows x86_64 9.2
build torch 7.1.0 cpu linux x86_64)"},
    {"JaxReleases",
     {.extractor = "jax-releases", .options = {{"versions", ">=7"}}},
     "## jax 7.3.0 (unreleased)\n## JAX 7.2.0 (Sept 3, 2031)\n## jaxlib 7.1.5 (May 9, 2031)\n"
     "## jax 7.1.0 (May 4 2031)\nThis release was yanked.\n## jax 7.0.0\n## jax 6.0.0\n",
     "release jax 7.2.0 2031-09-03\nrelease jax 7.0.0"},
    {"JaxTargets",
     {.extractor = "jax-targets"},
     "With CUDA 20, you need a GPU of SM version 8.0 (Ampere) or newer. CUDA 19, too, works.",
     "build_targets jax - cuda20 - - - - >=8.0"},
    {"OnnxRuntime",
     {.extractor = "onnxruntime-builds"},
     R"(|ONNX Runtime|CUDA|cuDNN|
|-|-|-|
|7.12.x|21.x|9.x|
|7.9-7.10|20.4|8.2 (Linux)<br/>8.1 (Windows)|
|7.0|20.0|8.0 (Linux)|
)",
     R"(
build onnxruntime 7.12 cuda21 linux x86_64 - 9
build onnxruntime 7.12 cuda21 windows x86_64 - 9
build onnxruntime 7.9 cuda20 linux x86_64 20.4 8.2
build onnxruntime 7.9 cuda20 windows x86_64 20.4 8.1
build onnxruntime 7.10 cuda20 linux x86_64 20.4 8.2
build onnxruntime 7.10 cuda20 windows x86_64 20.4 8.1)",
     {"the row: 7.0"}},
};
INSTANTIATE_TEST_SUITE_P(Frameworks, ExtractorTest, testing::ValuesIn(kFrameworks), NameOf);

const Case kNvidia[] = {
    {"CudaDrivers",
     {.extractor = "cuda-drivers"},
     R"(<table><tr><th>CUDA Toolkit<th colspan=2>Toolkit Driver Version
<tr><td><td>Windows x86_64 Driver Version<td>Linux x86_64 Driver Version
<tr><td>CUDA 21.1 Update 2<td>N/A<td>&gt;=910.10.02
<tr><td>CUDA 21.1 GA<td>&gt;= 911.1<td rowspan=2>&gt;=910.05*
<tr><td>CUDA 21.0.3 Update 1<td>N/A
<tr><td>CUDA 20.1 (20.1.105 and later)<td>N/A<td>&gt;=810.1
<tr><td>CUDA 20.0 Preview<td>N/A<td>&gt;=800.1
<tr><td>CUDA 19.0 GA<td>&gt;=700.1<td>ask us</table>)",
     R"(
toolkit_driver 21.1.2 linux 910.10.02
toolkit_driver 21.1.0 linux 910.05
toolkit_driver 21.1.0 windows 911.1
toolkit_driver 21.0.3 linux 910.05
toolkit_driver 20.1.105 linux 810.1)",
     {"CUDA 20.0 Preview", "ask us"}},
    {"CudaBranches",
     {.extractor = "cuda-drivers"},
     R"(<table><tr><th>CUDA Toolkit<th>Corresponding Driver Branch
<tr><td>CUDA 21.1<td>R910<tr><td>CUDA 21.0<td>R900<tr><td>CUDA 20.9<td>soon</table>
<table><tr><th>CUDA Toolkit<th>Linux x86_64 Driver Version
<tr><td>CUDA 21.0 GA<td>&gt;=900.10.02</table>)",
     R"(
toolkit_driver 21.0.0 linux 900.10.02
toolkit_driver 21.1.0 linux 910
toolkit_driver 21.1.0 windows 910
toolkit_driver 21.0.0 windows 900)",
     {"soon"}},
    {"CudaFloors",
     {.extractor = "cuda-drivers"},
     R"(<table><tr><th>CTK Version<th colspan=2>Driver range for minor version compatibility
<tr><th><th>Max<th>Min
<tr><td>21.x<td>&lt; 950<td>&gt;= 900</table>
<table><caption>Minor version compatibility</caption>
<tr><th>CUDA Toolkit<th>Linux AArch64 Driver<th>Linux x86_64 Driver<th>Windows x86_64 Driver
<tr><td><p>CUDA 20.2.x<p>CUDA 20.1 (20.1.0)<td>&gt;=801.1<td>&gt;=800.1<td>N/A</table>)",
     R"(
driver_floor 21 linux 900
driver_floor 21 windows 900
driver_floor 20.2 linux 800.1
driver_floor 20.1 linux 800.1)"},
    {"CudaManifest",
     {.url = "https://example.org/redistrib_21.0.1.json",
      .extractor = "cuda-manifest",
      .options = {{"components", "^lib"}}},
     R"({"libcublas": {"version": "21.3.4.5"}, "libcufft": {"version": "new"},
         "nsight": {"version": "1.0"}, "release_date": "2031-01-01"})",
     "cuda_component 21.0.1 libcublas 21.3.4.5",
     {"component=libcufft"}},
    {"CudnnManifest",
     {.extractor = "cudnn-manifest", .options = {{"cuda20", "20.2"}}},
     R"({"cudnn": {"version": "15.1.0.7",
         "linux-x86_64": {"a": {"relative_path": "x_cuda20-archive"},
                          "b": {"relative_path": "x_cuda21-archive"}},
         "linux-sbsa": {"relative_path": "x_cuda21-archive"},
         "linux-aarch64": {"relative_path": "x_cuda22-archive"},
         "windows-x86_64": {"relative_path": "x.zip"}}})",
     R"(
cudnn_build 15.1.0.7 20.2 linux x86_64
cudnn_build 15.1.0.7 21 linux x86_64
cudnn_build 15.1.0.7 21 linux aarch64)",
     {"the windows-x86_64 build"}},
    {"CudnnSupport",
     {.extractor = "cudnn-support", .options = {{"forward_cuda", ">=21"}}},
     R"(<table><tr><th>cuDNN Package<a href=#a>[1]</a><th>CUDA Toolkit Version
<th>Supports static linking?<th>NVIDIA Driver Version for Linux<th>NVIDIA Driver Version for Windows
<th>CUDA Compute Capability
<tr><td>cuDNN 15.1.0 for CUDA 21.x<td><p>21.10<p>21.2<td>21.10<td>&gt;=900.10.01<td>N/A
<td><p>12.0<a href=#b>[3]</a><p>10.0<p>7.5
<tr><td rowspan=2>cuDNN 15.1.0 for CUDA 20.x<td>20.1<td>Yes<td>&gt;=810.1<td>&gt;=811.1
<td rowspan=2>5.0 and later
<tr><td>20.0<td>No<td>&gt;=800.1<td>&gt;=801.1
<tr><td>cuDNN for others<td>20.0<td>No<td>N/A<td>N/A<td>5.0</table>)",
     R"(
cudnn_support 15.1.0 21 7.5 12.0 yes 21.2,21.10 900.10.01
cudnn_support 15.1.0 20 5.0 - - 20.0,20.1 800.1 801.1)",
     {"cuDNN for others"}},
    {"DriverReleases",
     {.extractor = "driver-releases"},
     R"({"900": {"type": "lts branch", "driver_info": [{"release_version": "900.01.02",
         "release_date": "2031-02-03", "release_notes": "https://example.org/n"}]}, "910": {}})",
     "driver_branch 900 lts branch\ndriver_release 900.01.02 linux 2031-02-03 "
     "https://example.org/n",
     {"the branch 910"}},
    {"DriverNotes",
     {.url = "https://example.org/n", .extractor = "driver-notes"},
     "<title>Driver notes</title><h1>Version 900.01.02(Linux)/901.5(Windows)</h1>"
     "<p>Unlike 800.1 (Linux), this needs no CUDA Toolkit 19.0.<li>CUDA Toolkit 21: 21.0.1",
     R"(
driver_release 900.01.02 linux - https://example.org/n 21.0.1
driver_release 901.5 windows - https://example.org/n 21.0.1)"},
    {"GpuChips",
     {.url = "https://example.org/900.01/chips.html",
      .extractor = "gpu-chips",
      .options = {{"legacy_branches", ">=400"}}},
     R"(<table><tr><th>NVIDIA GPU product<th>Device PCI ID*
<tr><td>NVIDIA Z1<td>9a01<tr><td>NVIDIA Z1<td>9A01 10DE 0001<tr><td>Z2<td>none</table>
<p>The 800.xx driver has:<table><tr><th>Product<th>PCI ID<tr><td>Y1<td>8001</table>
<p>The 96.43.xx driver has:<table><tr><th>Product<th>PCI ID<tr><td>X1<td>7001</table>
<p>Older still:<table><tr><th>Product<th>PCI ID<tr><td>W1<td>6001</table>)",
     "gpu_chip 9A01 Z1 900.01\ngpu_chip 8001 Y1 - 800\ndriver_release 900.01 linux",
     {"Z2 | none", "the legacy branch of the table after: Older still"}},
};
INSTANTIATE_TEST_SUITE_P(Nvidia, ExtractorTest, testing::ValuesIn(kNvidia), NameOf);

const Case kClouds[] = {
    {"DlcImages",
     {.extractor = "dlc-images", .options = {{"exclude", "neuron"}}},
     R"(|Framework|CPU/GPU|Python|Example URL|
|-|-|-|-|
|Wrapper 1.0|GPU|3.9 (py39)|111122223333.dkr.ecr.r.amazonaws.com/x-pytorch:7.1.0-gpu-py310-cu201|
|Wrapper 1.0|CPU|3.9 (py39)|&lt;id>.dkr.ecr.r.amazonaws.com/wrapper:1.0.0-full|
|CUDA 20.1.3|GPU|py3|111122223333.dkr.ecr.r.amazonaws.com/base:devel-cu201|
|PyTorch 7.1|||111122223333.dkr.ecr.r.amazonaws.com/pytorch-neuron:7.1.0-py39|
|Server|GPU||111122223333.dkr.ecr.r.amazonaws.com/server:31.`<XY>`|
|PyTorch 7.2|GPU||coming|
)",
     R"(
image x-pytorch 7.1.0-gpu-py310-cu201 torch 7.1.0 3.10 gpu 20.1 - - - - 111122223333.dkr.ecr.{region}.amazonaws.com
image wrapper 1.0.0-full - - 3.9 cpu
image base devel-cu201 - - - gpu 20.1.3 - - - - 111122223333.dkr.ecr.{region}.amazonaws.com)",
     {"coming"}},
    {"DlcChangelog",
     {.extractor = "dlc-changelog", .options = {{"repository", "tensorflow-training"}}},
     "## TensorFlow 7.1\n**Tags:** `7.1-gpu-cu201` · `7.1-cpu-py39`\n### News\n"
     "- No more CUDA 19.0: TensorFlow 7.1.2, CUDA 20.1.1, cuDNN 15.0.0.4, Python 3.9.4\n"
     "## Earlier\ncuDNN 14.0\n",
     R"(
image tensorflow-training 7.1-gpu-cu201 tensorflow 7.1.2 3.9.4 gpu 20.1.1 15.0.0.4
image tensorflow-training 7.1-cpu-py39 tensorflow 7.1.2 3.9.4 cpu)"},
    {"DlcRegions",
     {.extractor = "dlc-regions"},
     "## Deep Learning Containers\n|Code|Account ID|\n|-|-|\n|xx-north-1|111122223333|\n"
     "|xx-south-1|soon|\n## Others\n|Code|Account ID|\n|-|-|\n|xx-east-1|444455556666|\n",
     "image_registry xx-north-1 111122223333",
     {"xx-south-1"}},
    {"KarpenterInstances",
     {.extractor = "karpenter-instances"},
     R"(|Label|Value|
|-|-|
|a/instance-gpu-manufacturer|nvidia|
|a/instance-gpu-name|rtx-z1|
|a/instance-gpu-count|4|
|b/instance-type|g9.large|

|Label|Value|
|-|-|
|a/instance-gpu-manufacturer|amd|
|a/instance-gpu-name|y1|
|b/instance-type|g9ad.large|
)",
     "instance aws g9.large RTX Z1 4"},
    {"Ec2GuideInstances",
     {.extractor = "ec2-guide-instances", .options = {{"types", "^[gp]"}}},
     // A paragraph about one generation runs into the description of the next.
     "G8 instances are gone. **G9 instances**\\\nThey have NVIDIA Tesla Z1 GPUs.\n\n"
     "|Instance type|Accelerators|\n|-|-|\n|g9s.large|2 GPUs|\n|g8.large|1 GPUs|\n|f1.large|1|\n",
     "instance aws g9s.large Tesla Z1 2",
     {"g8.large"}},
    {"GcpMachines",
     {.extractor = "gcp-machines", .options = {{"z1-80gb", "Z1"}}},
     R"({"machine_family_to_label_map": {"a9-high": "nvidia-z1-80gb", "t9-high": "tpu-v9"},
         "accelerator_shorthand_map": {"z1-4": "a9-high-48", "z1-1/2": "a9-high-6",
                                       "v9-1": "t9-high-1t", "y1-1": "b9-low-1"}})",
     "instance gcp a9-high-48 Z1 4\ninstance gcp a9-high-6 Z1",
     {"b9-low-1"}},
    {"GpuOperatorDriver",
     {.url = "https://example.org/v99.1.0/values.yaml", .extractor = "gpu-operator-driver"},
     R"(toolkit:
  version: 100.1.1
driver:
  manager:
    version: 200.1.1

  # version: 300.1.1
  version: "900.10.01"
gds:
  version: 400.1.1
)",
     "platform_driver gpu-operator 99.1.0 - - - 900.10.01"},
    {"EcsDrivers",
     {.extractor = "ecs-drivers", .options = {{"al9", "ecs"}}},
     R"(# nvidia_driver_version_al9 = "100.1.1"
nvidia_driver_version_al9 = "900.10.01"
nvidia_driver_version_al10 = "910.10.01"
cuda_version_al9 = "99.1.1"
)",
     "platform_driver ecs - - - - 900.10.01",
     {"al10"}},
    {"AksDrivers",
     {.extractor = "aks-drivers", .options = {{"a", "others"}, {"b", "nv.*"}, {"c", "none"}}},
     R"({"GPUContainerImages": [
         {"downloadURL": "example.org/a:*", "gpuVersion": {"latestVersion": "900.10.01-2099"}},
         {"downloadURL": "example.org/b:*", "gpuVersion": {"latestVersion": "910.10-2099"}},
         {"downloadURL": "example.org/c:*", "gpuVersion": {"latestVersion": "920.10.01-2099"}},
         {"downloadURL": "example.org/d:*", "gpuVersion": {"latestVersion": "930.10.01-2099"}}]})",
     "platform_driver aks - a - - 900.10.01\nplatform_driver aks - b nv.* - 910.10",
     {"example.org/d"}},
    {"EksDrivers",
     {.extractor = "eks-drivers"},
     R"(# AMI Release v20990101

<h2>AMI Details</h2>
<table><tr><th>AMI Names<th>Release version<tr><td>a<td>1.91.0-20990101</table>
<table><tr><th>Package<th>AL2023_x86_64_STANDARD<th>AL2023_x86_64_NVIDIA<th>AL2023_ARM_64_NVIDIA
<tr><td>kmod-nvidia-latest-dkms<td>—<td colspan="2">3:900.10.01-1.amzn2023
<tr><td>kernel<td colspan="3">100.1.1-1</table>
<table><tr><th>AMI Names<th>Release version<tr><td>a<td>1.90.4-20990101</table>
<table><tr><th>Package<th>AL2_x86_64_GPU<th>AL2023_x86_64_NVIDIA
<tr><td>nvidia-driver-latest-dkms<td>800.10-1.el7<td>900.10.01-1.amzn2023
<tr><td>kmod-nvidia-latest-dkms<td>soon<td>—</table>
)",
     R"(
platform_driver eks v20990101 Kubernetes 1.90-1.91 - x86_64 900.10.01
platform_driver eks v20990101 Kubernetes 1.91 - aarch64 900.10.01
platform_driver eks-al2 v20990101 Kubernetes 1.90 - x86_64 800.10)",
     {"soon"}},
};
INSTANTIATE_TEST_SUITE_P(Clouds, ExtractorTest, testing::ValuesIn(kClouds), NameOf);

}  // namespace
}  // namespace gpucompat
