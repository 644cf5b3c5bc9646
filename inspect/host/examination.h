// One look at a host under one set of variables: the stack for the rules to judge, and the faults
// that only a host shows.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "gpucompat/v1/doctor.pb.h"
#include "inspect/host/add_on_builds.h"
#include "inspect/host/loader/places.h"
#include "inspect/host/python/framework_process.h"
#include "inspect/host/python/imports.h"
#include "inspect/host/python/pinned_wheels.h"
#include "matrix/matrix.h"

namespace gpucompat {

// All that does not change when a fix changes variables.
struct HostSurvey {
  const Matrix* matrix = nullptr;
  Stack terms;  // As typed.
  v1::HostInventory inventory;
  PythonEnvironment python;
  std::vector<Framework> frameworks;  // Those to judge.
  std::shared_ptr<const SystemLibraries> system;
  std::vector<RecordedLibrary> recorded;
  std::vector<JudgedAddOn> add_ons;
  std::shared_ptr<const Matrix> kernels;                             // MatrixOfKernels.
  std::map<const Framework*, std::vector<WheelFault>> wheel_faults;  // For each of `frameworks`.
  std::vector<UnmetImport> unmet_imports;

  mutable ResolvedLinks resolved_links;
  bool is_image = false;

  // Whether the hardware is elsewhere, so that its absence is no fault.
  bool HasStandIn() const {
    return is_image || terms.driver || !terms.gpus.empty() || !terms.instances.empty();
  }
};

// One framework's process. Where no GPU build is installed, there is one for Python alone.
struct ExaminedProcess {
  const Framework* framework = nullptr;  // Null for Python alone.
  std::optional<Build> build;
  FrameworkProcess loaded;
  XlaTools tools;  // Empty unless the build needs them.
  std::vector<std::string> missing_tools;
};

// A failure that an add-on's files show.
struct AddOnFault {
  enum class Kind : std::uint8_t { kMismatch, kNumpy, kLibraries, kPlatform, kKernels };
  const JudgedAddOn* add_on = nullptr;
  Kind kind = Kind::kMismatch;
  std::vector<std::string> absent;  // The sonames that are not found.
};

struct Examination {
  std::shared_ptr<const Host> host;
  std::vector<ExaminedProcess> processes;
  Stack stack;
  std::vector<v1::Finding> findings;  // Beyond those that Check gives for `stack`.
  std::vector<AddOnFault> add_on_faults;
  std::vector<LoadFailure> add_on_failures;  // Those that other variables might mend.
  std::vector<std::string> unjudged_add_ons;
  std::vector<std::string> harmful_variables;  // Those that a finding is about.
  int lasting_limits = 0;  // The warnings among `findings` that only an install can end.

  // Where to look for another copy of a library or tool, nearest first.
  std::vector<std::string> CopyRoots(const PythonEnvironment& python) const;
};

// `survey` must outlive the result.
Examination Examine(const HostSurvey& survey, Host host);

}  // namespace gpucompat
