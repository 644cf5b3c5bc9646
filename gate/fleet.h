// The hosts that a project is gated against, and the file that describes them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "inspect/project/formats/source_text.h"
#include "matrix/spec/stack.h"

namespace gpucompat {

inline constexpr int kFleetFileVersion = 1;
inline constexpr std::size_t kMaxHostGroups = 10000;

// Software that was tried on some hosts and did not run.
struct FailedRun {
  Stack software;
  std::string cause;
  bool operator==(const FailedRun&) const = default;
};

// Hosts of one pool that are alike.
struct HostGroup {
  std::string pool;
  Stack host;  // Driver or node image, GPUs, instance, os and arch, and any libraries of its own.
  int hosts = 1;
  std::optional<absl::Time> seen;  // The last report; unset for what a person wrote.
  std::vector<Stack> verified;     // Software that ran on them.
  std::vector<FailedRun> failed;
  // Of as many of the hosts as have one. A host in several pools is in a group of each.
  std::vector<std::string> names;
};

struct TargetFleet {
  std::vector<std::string> pools;  // Empty ones too.
  std::vector<HostGroup> groups;
  Place place;         // The file that it was read from, if any.
  std::string format;  // Of that file, as in v1::Inventory.
};

// InvalidArgument names the line at fault, and refuses a key or a version that it does not know.
absl::StatusOr<TargetFleet> ParseFleetFile(const SourceText& source);
std::string FormatFleetFile(const TargetFleet& fleet);

// Those of `pools`, or all if that is empty, with the host's parts of `terms` in place of their
// own, and with one group for each pool and kind of host. A pool that the fleet lacks is empty.
// A platform with a release replaces every driver; a bare one stands in where none is stated.
TargetFleet SelectHosts(TargetFleet fleet, const std::vector<std::string>& pools,
                        const Stack& terms);

// `software` on `host`. The host's CUDA, cuDNN, glibc and gcc count only outside an image, and
// where the software names none.
Stack OnHost(Stack software, const Stack& host);

}  // namespace gpucompat
