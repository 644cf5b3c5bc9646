// What became of the wheels that a framework requires: NVIDIA's libraries, and those that it
// imports.
#pragma once

#include <optional>

#include "inspect/host/examination.h"

namespace gpucompat {

// Adds a finding for each that is overwritten or of another release. Either is only a warning
// unless the framework's process fails in it.
void ExaminePinnedWheels(const HostSurvey& survey, Examination& examination);

// Puts them back as they were, if the stack then works.
std::optional<v1::Fix> RestoreWheels(const HostSurvey& survey, const Examination& examination);

// Adds a finding for each of `survey.unmet_imports`. Only one that is absent is an error.
void ExamineImports(const HostSurvey& survey, Examination& examination);
std::optional<v1::Fix> InstallImports(const HostSurvey& survey, const Examination& examination);

}  // namespace gpucompat
