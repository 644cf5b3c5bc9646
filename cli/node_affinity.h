// Hosts as a Kubernetes node affinity on the labels of GPU Feature Discovery.
#pragma once

#include <string>

#include "gpucompat/v1/query.pb.h"
#include "matrix/matrix.h"

namespace gpucompat {

// YAML for a pod's spec. `needs.hosts` must not be empty.
std::string NodeAffinity(const Matrix& matrix, const v1::NeedsResponse& needs);

}  // namespace gpucompat
