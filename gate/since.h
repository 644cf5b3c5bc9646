// What a change takes away: the hosts that could run an artifact before it, and cannot after.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "gate/artifact.h"
#include "gate/revision.h"

namespace gpucompat {

// For each of `present`, the artifact of `earlier` that it was; null for one that is new.
std::vector<const Artifact*> MatchEarlier(const Revision& revision,
                                          const std::vector<std::unique_ptr<Artifact>>& earlier,
                                          const std::vector<std::unique_ptr<Artifact>>& present);

// A warning if the driver's or glibc's floor has risen, or a GPU or a host is lost. `lost_hosts` of
// the fleet's `hosts` ran it before and no longer do.
std::optional<v1::Finding> DescribeLosses(const Matrix& matrix, const Artifact& before,
                                          const Artifact& after, unsigned lost_hosts,
                                          unsigned hosts);

}  // namespace gpucompat
