// Faults that were observed on a host or in a log, and that no change of version mends.
#pragma once

#include <vector>

#include "matrix/search/question.h"

namespace gpucompat {

struct Repairs {
  // `grounds` are those of the observed stack.
  Repairs(const Matrix& matrix, const Stack& observed, const std::vector<Ground>& grounds);

  Stack repaired;              // As it would be with nothing missing or shadowed.
  Parts absent = 0;            // The toolkit or cuDNN, where no version of it is found.
  std::optional<Version> gcc;  // Set if nvcc refuses the stack's: the newest that it accepts.
  bool wrong_libcuda = false;
  bool compat_libcuda = false;
  std::vector<PackageTerm> damaged;  // Packages whose own libraries are missing or replaced.
};

}  // namespace gpucompat
