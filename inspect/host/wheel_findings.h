// What became of the wheels of NVIDIA's libraries that a framework requires.
#pragma once

#include <optional>

#include "inspect/host/examination.h"

namespace gpucompat {

// Adds a finding for each that is overwritten or of another release. Either is only a warning
// unless the framework's process fails in it.
void ExaminePinnedWheels(const HostSurvey& survey, Examination& examination);

// Puts them back as they were, if the stack then works.
std::optional<v1::Fix> RestoreWheels(const HostSurvey& survey, const Examination& examination);

}  // namespace gpucompat
