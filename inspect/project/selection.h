// Which of the things that a project's files describe ship, and so are judged.
#pragma once

#include <functional>
#include <vector>

#include "inspect/project/candidate.h"
#include "inspect/project/project.h"

namespace gpucompat {

// Adds each candidate to the project's subjects or to its skipped files, unless another includes
// it. A container or job without a framework takes the environment beside it, by way of `resolve`.
void SelectSubjects(const Matrix& matrix, std::vector<Candidate> candidates,
                    const std::function<Subject(const Setup&)>& resolve, Project& project);

}  // namespace gpucompat
