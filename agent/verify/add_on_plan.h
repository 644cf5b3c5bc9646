// The probes of add-ons: an import of each, and the operations of operations.txt.
#pragma once

#include <vector>

#include "agent/verify/plan.h"

namespace gpucompat {

// One for each add-on of that Python, but those that another requires and that have no operation.
std::vector<Environment> AddOnEnvironments(const Host& host, const std::string& python);

// It needs no GPU.
Task ImportTask(const Environment& add_on);
// Of an add-on, for each GPU; of a framework, for all GPUs together.
std::vector<Task> OperationTasks(const Environment& environment);

}  // namespace gpucompat
