// What must a host have to run this software?
#pragma once

#include <vector>

#include "gpucompat/v1/query.pb.h"
#include "matrix/matrix.h"
#include "matrix/spec/stack.h"

namespace gpucompat {

// The hosts that run every one of `stacks`, whatever those say of a driver or GPU. The stacks are
// for one platform. Fills the bounds alone; a stack that works on no host sets none.
v1::NeedsResponse NeedsOf(const Matrix& matrix, const std::vector<Stack>& stacks);

// The same for one stack, with its verdict and findings.
v1::NeedsResponse Needs(const Matrix& matrix, const Stack& stack);

// Makes an answer unknown whose software agrees with itself, but for which no host is known.
void RequireHosts(v1::NeedsResponse& needs);

}  // namespace gpucompat
