// The hosts that a command is asked about: a fleet file, an inventory, or a service's pools.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "gate/live_fleet.h"
#include "gate/policy.h"
#include "util/command_line.h"

namespace gpucompat {

struct Hosts {
  std::optional<TargetFleet> fleet;
  HostReports reports;
};

// `options` followed by --fleet, --pool, --all-pools and WithFleetOptions.
std::vector<OptionSpec> WithHostOptions(std::vector<OptionSpec> options);
bool NamesHosts(const Arguments& arguments);
// Settings with only what those options say.
absl::StatusOr<GateSettings> HostSettings(const Arguments& arguments);

bool UsesLivePools(const Arguments& arguments, const GateSettings& settings);

// Every pool, if `pools` is empty.
absl::StatusOr<std::vector<PoolMember>> FetchPools(const Arguments& arguments,
                                                   const std::vector<std::string>& pools);

// The fleet has been through SelectHosts.
absl::StatusOr<Hosts> LoadHosts(const Matrix& matrix, const Arguments& arguments,
                                const GateSettings& settings, const Stack& terms);

}  // namespace gpucompat
