// The rules: one function for each kind of need. rules.cc lists them with the parts that they read.
#pragma once

#include <optional>

#include "matrix/causes.h"
#include "matrix/rules/report.h"

namespace gpucompat {

// A rule's finding that is worse than can be tolerated, and the parts that it follows from.
struct Refusal {
  Parts parts;
  v1::Severity severity;
};
// Runs the rules that `added`, which is chosen, gives the last of their parts. With
// `installer_only`, only those by which an installer picks releases.
std::optional<Refusal> ApplyRules(const Assignment& a, Parts added, v1::Severity tolerated,
                                  bool installer_only, Report& report);
// Runs every rule whose parts have a value. A library that does not fit is left out of later rules.
void ExplainRules(Assignment a, Report& report);

// What one package's process loads; or, where no package uses the GPU, the system's libraries.
struct GpuProcess {
  const Slot* slot = nullptr;
  const Build* build = nullptr;
  const Version* cuda = nullptr;
  const Version* cudnn = nullptr;
  const Build* cuda_lender = nullptr;  // The package whose libraries it finds loaded, if any.
  const Build* cudnn_lender = nullptr;
};

using ProcessRule = void(const Assignment&, const GpuProcess&, Report&);
ProcessRule CheckBuild, CheckNeighbours, CheckKnowledge, CheckPython, CheckManylinux, CheckGlibc;
ProcessRule CheckSonames, CheckToolkitLevel, CheckCudnn, CheckCudnnToolkit;
ProcessRule CheckCudnnDriver, CheckDriverRunsCuda;
ProcessRule CheckGpuCode, CheckCudaReach, CheckLibrariesReach, CheckPtx, CheckJetsonBuild;

using PairRule = void(const Assignment&, const Slot&, const Slot&, Report&);
PairRule CheckSharedPython, CheckSharedWheels, CheckRequirements, CheckRequirementsByPython;
PairRule CheckBinding, CheckCudnnFiles;

using HostRule = void(const Assignment&, Report&);
HostRule CheckLibcudaMatches, CheckDriverKnowsGpus, CheckImage, CheckImageServesGpus;
HostRule CheckImageAdmitsDriver, CheckImageStarts, CheckCompilers, CheckCompiledTargets;
HostRule CheckImageArch, CheckJetsonImage, CheckPlatformHasGpus;

void CheckKnownIssue(const Assignment& a, const GpuProcess& process, const KnownIssue& issue,
                     Report& report);

// Machine code serves later minors of its major; PTX serves every later GPU.
bool Serves(const std::vector<GpuTarget>& targets, const Version& capability, bool is_ptx);

// Whether the host runs what is made for Arm servers with this CUDA. Any does but a JetPack, which
// at most runs those of its own CUDA major.
bool TakesServerBuilds(const Assignment& a, const std::optional<Version>& cuda);

// The libcuda that programs load: the driver's own, or a newer one from cuda-compat.
const Version& LoadedLibcuda(const Assignment& a);
// Whether the container runtime puts the image's cuda-compat in place of the driver's libcuda.
bool LoadsImageCompat(const Assignment& a);

inline FactRef FactOf(const auto& sourced) { return sourced ? sourced->fact : nullptr; }

}  // namespace gpucompat
