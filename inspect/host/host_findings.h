// The findings that only a host shows. Verdicts on versions, drivers and GPUs are Check's.
#pragma once

#include <string>
#include <vector>

#include "inspect/host/examination.h"

namespace gpucompat {

std::vector<v1::Finding> FindHostFaults(const HostSurvey& survey, const Examination& examination);

v1::Finding ExplainLoadFailure(const LoadFailure& failure);

v1::Finding HostFinding(v1::Severity severity, absl::string_view cause, std::string message,
                        std::string file = "");

// "through LD_LIBRARY_PATH".
absl::string_view DescribeRoute(Route route);

}  // namespace gpucompat
