// A fleet from a fleet file or from any inventory.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "gate/fleet.h"
#include "gpucompat/v1/gate.pb.h"
#include "matrix/matrix.h"

namespace gpucompat {

// The pool of hosts that an inventory puts in none.
inline constexpr absl::string_view kDefaultPool = "default";

// "-" is standard input. Like hosts of a pool are one group. Every failure is InvalidArgument and
// names the file.
absl::StatusOr<TargetFleet> ReadFleet(const Matrix& matrix, const std::string& path);

struct FleetAndHosts {
  TargetFleet fleet;
  v1::Inventory inventory;
};
// The same, and each host as the file states it, for `pools` or if that is empty for all.
absl::StatusOr<FleetAndHosts> ReadFleetAndHosts(const Matrix& matrix, const std::string& path,
                                                const std::vector<std::string>& pools);

absl::StatusOr<TargetFleet> FleetOfInventory(const Matrix& matrix, const v1::Inventory& inventory,
                                             const Place& place);

// The entries of each host, which point into `inventory`.
using HostEntries = std::span<const v1::InventoryHost* const>;
std::vector<HostEntries> EntriesByHost(const v1::Inventory& inventory);

}  // namespace gpucompat
