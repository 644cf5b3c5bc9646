// The changes of variables that might mend a host, each with the shell line that makes it.
#pragma once

#include <string>
#include <vector>

#include "inspect/host/examination.h"

namespace gpucompat {

struct EnvironmentChange {
  std::string summary;  // Starts with a verb in lower case.
  std::vector<std::string> commands;
  Variables after;
};

// Adds no empty entry, which would mean the working folder.
std::string PrependCommand(const std::string& variable, const std::string& entries);
// Sets --xla_gpu_cuda_data_dir, and keeps XLA's other flags. Also sets a variable with which the
// framework would override it.
EnvironmentChange PointXlaAt(const Host& host, const Framework& framework, const std::string& root);
bool IsInJob(const Host& host);

// Those that add a folder with a copy of what is missing, or take away one that hides a better
// copy; the least intrusive first. None is known to help until it is tried.
std::vector<EnvironmentChange> VariableChanges(const HostSurvey& survey,
                                               const Examination& examination);

// The modules that might help, the likeliest first.
std::vector<std::string> PromisingModules(const HostSurvey& survey, const Examination& examination);
// Loads the module in place of any other version of it, or unloads it if it is loaded. Nothing if
// the module system refuses.
std::optional<EnvironmentChange> ModuleChange(const Host& host, const std::string& module);

}  // namespace gpucompat
