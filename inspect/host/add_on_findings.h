// Whether the installed add-ons load and run, as far as their files decide it.
#pragma once

#include "inspect/host/examination.h"

namespace gpucompat {

// Adds to the stack those that the matrix describes, and to the findings what only the files show.
// The frameworks' processes must be there already. No add-on is passed in silence.
void ExamineAddOns(const HostSurvey& survey, Examination& examination);

}  // namespace gpucompat
