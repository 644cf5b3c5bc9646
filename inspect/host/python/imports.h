// Whether the Python packages that a framework imports as it starts are installed.
#pragma once

#include <vector>

#include "inspect/host/python/framework.h"

namespace gpucompat {

struct UnmetImport {
  const Distribution* requirer = nullptr;
  PackageRequirement required;
  const Distribution* installed = nullptr;  // Null if it is absent; otherwise of another release.
};

// Of those that its recipe lists under `imports`, and that its own metadata requires.
std::vector<UnmetImport> FindUnmetImports(const FileSystem& files, const PythonEnvironment& python,
                                          const Framework& framework, Platform platform);

}  // namespace gpucompat
