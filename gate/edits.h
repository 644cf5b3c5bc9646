// Fixes in a project's own language: an edit of the line that decides, or its own tool's command.
#pragma once

#include <vector>

#include "absl/functional/function_ref.h"
#include "inspect/project/install/resolution.h"

namespace gpucompat {

// `mends` says whether the subject works on every host once these texts replace its files. An edit
// is offered only then; a fix without one keeps its commands. Puts first any fix that only picks
// another of the project's extras, or compiles for more GPUs.
void RestateAsEdits(const Matrix& matrix, const Subject& subject, const std::vector<Stack>& hosts,
                    const Overlay& overlay, absl::FunctionRef<bool(const Overlay&)> mends,
                    std::vector<v1::Fix>& fixes);

}  // namespace gpucompat
