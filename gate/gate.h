// The gate's decision: every artifact on every kind of host, under a policy.
#pragma once

#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "gate/artifact.h"
#include "gate/live_fleet.h"
#include "gate/policy.h"
#include "gpucompat/v1/gate.pb.h"

namespace gpucompat {

// What ships to hosts of one architecture. Markers, wheels and base images differ between them.
struct Artifacts {
  Arch arch = Arch::kX86_64;
  std::vector<std::unique_ptr<Artifact>> items;
  std::vector<Mention> skipped;
  // With --since: what was read at that revision, and for each item what it was then, or null.
  std::string since;
  std::vector<std::unique_ptr<Artifact>> earlier;
  std::vector<const Artifact*> predecessors;
};

// Those of the fleet's hosts, or else the one that `terms` imply.
std::set<Arch> ArchitecturesOf(const Matrix& matrix, const std::optional<TargetFleet>& fleet,
                               const Stack& terms);

// Sorts `paths` into built images and a project's files, and reads them.
absl::StatusOr<Artifacts> ReadArtifacts(const Matrix& matrix, const std::vector<std::string>& paths,
                                        Arch arch, ProjectOptions project, ImageOptions image);

// Reads the same paths as they were at `ref`, but for built images.
absl::Status ReadEarlier(const Matrix& matrix, const std::vector<std::string>& paths,
                         const std::string& ref, ProjectOptions project, Artifacts& artifacts);

// Without a fleet, the host's parts of `terms` are the one target. A fleet has been through
// SelectHosts. `per_arch` has one entry for each of ArchitecturesOf. Fills every field but
// `matrix`.
absl::StatusOr<v1::GateResponse> Gate(const Matrix& matrix, const std::vector<Artifacts>& per_arch,
                                      const std::optional<TargetFleet>& fleet, const Stack& terms,
                                      const HostReports& reports, const Policy& policy,
                                      absl::Time now);

// Whether only hardware evidence, or hosts to give it, could still change a refusal.
bool AwaitsEvidence(const v1::GateResponse& response);

int GateExitCode(const v1::GateResponse& response);

}  // namespace gpucompat
