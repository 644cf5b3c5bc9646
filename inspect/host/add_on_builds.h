// Installed add-ons as builds that the rules can judge.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "inspect/host/python/add_ons.h"
#include "matrix/matrix.h"

namespace gpucompat {

struct JudgedAddOn {
  AddOn files;
  const Framework* owner = nullptr;  // The judged framework that it is bound to, if any.
  // Set if the matrix describes these very files. The add-on is then part of the stack.
  std::optional<PackageTerm> term;
  std::vector<std::string> sonames;  // NVIDIA's libraries that it needs, if it has no owner.
};

// `owner` must outlive the result.
JudgedAddOn MatchAddOn(const Matrix& matrix, AddOn add_on, const Framework* owner,
                       Platform platform);

// The facts about GPUs, drivers and CUDA, with no packages but a build for the kernels of each
// add-on that has no `term`. Null if there is no such add-on.
std::shared_ptr<const Matrix> MatrixOfKernels(const Matrix& matrix,
                                              const std::vector<JudgedAddOn>& add_ons,
                                              Platform platform);
// One add-on of that matrix, alone on the hardware of `host`.
Stack KernelsOn(const Stack& host, const AddOn& add_on);

}  // namespace gpucompat
