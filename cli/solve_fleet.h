// One solution for all of a fleet's hosts, or else the fewest that cover them.
#pragma once

#include "gate/fleet.h"
#include "service/query_api.h"

namespace gpucompat {

// Each solution names its hosts, and every kind of host has one. A kind for which there is none, or
// of which too little is known, gives a finding and the verdict.
absl::StatusOr<v1::SolveResponse> SolveForFleet(const QueryApi& queries,
                                                const v1::SolveRequest& request,
                                                const TargetFleet& fleet);

}  // namespace gpucompat
