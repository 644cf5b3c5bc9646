// From what a wheel's libraries and requirements hold to what the wheel needs.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "gpucompat/v1/facts.pb.h"
#include "inspect/wheel/contents.h"

namespace gpucompat {

// The CUDA series of a library that is named like "libname_cuda124.so".
std::optional<Version> SiblingSeries(const std::string& file_name);

// `row` with `code` and the columns from `glibc` on; several copies of it, told apart by
// `for_cuda`, if the wheel has a library for each of several CUDA releases.
std::vector<v1::Wheel> AddWheelNeeds(const v1::Wheel& row, const WheelContents& contents,
                                     const std::vector<std::string>& requirements);

}  // namespace gpucompat
