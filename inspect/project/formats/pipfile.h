// Pipenv's Pipfile, with Pipfile.lock beside it.
#pragma once

#include "inspect/project/formats/pip.h"

namespace gpucompat {

// Installs the default packages of the context's folder. False if it has neither file.
bool ReadPipfile(Request model, const ReadContext& context);

}  // namespace gpucompat
