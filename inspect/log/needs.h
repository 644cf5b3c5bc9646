// What the matrix says a failing stack needs: the figures and commands that remedies quote.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "inspect/log/reading.h"
#include "matrix/explain/commands.h"
#include "matrix/matrix.h"

namespace gpucompat {

struct Needs {
  Notes notes;  // The reading's, and those worked out here.
  std::map<std::string, Commands, std::less<>> commands;
  std::vector<std::string> working_stack;  // With the build that FindWorkingBuild names.
};

Needs WorkOutNeeds(const Matrix& matrix, const Reading& reading, const std::string& cause);

}  // namespace gpucompat
