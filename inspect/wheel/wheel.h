// What a wheel needs, read from the file itself. docs/crawling.md gives the rules and limits.
#pragma once

#include <filesystem>
#include <vector>

#include "absl/status/statusor.h"
#include "gpucompat/v1/facts.pb.h"

namespace gpucompat {

// One valid row, or one for each CUDA release if the wheel has a library for each. `python` and
// `manylinux` are those of this one file. Of a Windows wheel only the metadata counts.
//
// Runs nothing from the wheel, and keeps one library at a time in a temporary file. Errors name the
// file and the cause: InvalidArgument for a damaged wheel or one for another platform, and
// OutOfRange past a limit.
absl::StatusOr<std::vector<v1::Wheel>> ReadWheel(const std::filesystem::path& path);

}  // namespace gpucompat
