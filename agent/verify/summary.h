// From the probes' results to a verdict, its grounds and its fixes.
#pragma once

#include <vector>

#include "agent/verify/judge.h"

namespace gpucompat {

struct ExaminedEnvironment {
  Environment environment;
  v1::DoctorResponse doctor;  // Of this environment alone, on the GPUs that the driver offered.
};

struct RunRecord {
  std::vector<ExaminedEnvironment> environments;
  std::vector<ExaminedEnvironment> add_ons;
  std::vector<Judgement> judgements;
  std::vector<std::string> unreached;  // As UnreachedGpus gives it.
  bool frameworks_wanted = false;
  bool partial = false;  // Some probes were left out by name.
};

// Sets the verdict, cause, findings and fixes. `response.host` must be filled.
void Summarise(const RunRecord& run, v1::VerifyResponse& response);

}  // namespace gpucompat
