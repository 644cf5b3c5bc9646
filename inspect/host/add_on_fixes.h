// Fixes for what an add-on's files show. The versions come from the search.
#pragma once

#include <string>
#include <vector>

#include "inspect/host/examination.h"
#include "matrix/check.h"

namespace gpucompat {

// Check's fixes for the examined stack, which also mend its add-ons' faults.
std::vector<v1::Fix> SearchFixes(const HostSurvey& survey, const Examination& examination,
                                 const CheckOptions& options, std::string& no_fix_reason);

}  // namespace gpucompat
