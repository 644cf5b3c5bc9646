// The GPU hosts in what a scheduler or a monitor printed.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "gpucompat/v1/gate.pb.h"
#include "inspect/project/formats/source_text.h"
#include "matrix/matrix.h"

namespace gpucompat {

inline constexpr std::size_t kMaxInventoryBytes = std::size_t{256} << 20U;
inline constexpr std::size_t kMaxInventoryHosts = 100'000;

// As ReadSource, with the larger limit. "-" is standard input.
absl::StatusOr<SourceText> ReadInventoryText(const std::string& path);

// Whether the text is meant as a fleet file, which gate/ reads, however faulty it is.
bool IsFleetFile(absl::string_view text);

// Tells the format from the text. The entries of a host stand together. A host that may have an
// NVIDIA GPU but does not say which has an entry without `gpu`. All text is Printable, and every
// failure is InvalidArgument and names the file.
absl::StatusOr<v1::Inventory> ParseInventory(const Matrix& matrix, const SourceText& source);

}  // namespace gpucompat
