// Variables that keep a sound stack from using the GPU.
#pragma once

#include "inspect/host/examination.h"

namespace gpucompat {

// Adds their findings, and their names to `harmful_variables`. The stack must be complete.
void ExamineVariables(const HostSurvey& survey, Examination& examination);

}  // namespace gpucompat
