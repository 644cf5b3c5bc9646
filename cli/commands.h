// The subcommands of `gpucompat`, one file each.
#pragma once

#include "util/command_line.h"

namespace gpucompat {

CommandSpec CheckCommand();
CommandSpec SolveCommand();
CommandSpec NeedsCommand();
CommandSpec DiagnoseCommand();
CommandSpec DoctorCommand();
CommandSpec VerifyCommand();
CommandSpec AgentCommand();
CommandSpec FleetCommand();
CommandSpec GateCommand();
CommandSpec ListCommand();
CommandSpec SnapshotCommand();

}  // namespace gpucompat
