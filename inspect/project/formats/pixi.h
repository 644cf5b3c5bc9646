// Pixi's workspaces: pixi.toml or [tool.pixi], with pixi.lock beside it.
#pragma once

#include <string>
#include <vector>

#include "inspect/project/formats/pip.h"

namespace gpucompat {

// The names of the environments in the context's folder, "default" first; none without a workspace.
std::vector<std::string> PixiEnvironments(const ReadContext& context);

// Installs one of them. False if there is no workspace.
bool ReadPixiEnvironment(const std::string& environment, const ReadContext& context);

}  // namespace gpucompat
