#include "gate/inventory.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/str_join.h"
#include "inspect/fleet/inventory.h"
#include "matrix/spec/terms.h"
#include "util/status.h"
#include "util/text.h"

namespace gpucompat {
namespace {

// Beside GPUs that are known, one that is not must keep the host from passing.
constexpr absl::string_view kUnreadGpu = "unidentified";

// Its name, unless only its compute capability tells what it is.
std::string GpuTermOf(const Matrix& matrix, const v1::InventoryHost& entry) {
  const std::optional<Version> capability = ParseCapability(entry.compute_capability());
  if (!capability) return entry.gpu();
  const std::vector<const Gpu*> boards = matrix.gpus().Find(entry.gpu());
  const bool agree = !boards.empty() && std::ranges::all_of(boards, [&](const Gpu* board) {
    return board->capability == *capability;
  });
  return agree ? entry.gpu() : entry.compute_capability();
}

Stack StackOfHost(const Matrix& matrix, HostEntries entries) {
  const v1::InventoryHost& first = *entries[0];
  Stack host;
  bool has_gap = false;
  for (const v1::InventoryHost* entry : entries)
    has_gap |= !AddTerm("gpu=" + GpuTermOf(matrix, *entry), host).ok();
  if (has_gap && !host.gpus.empty()) host.gpus.emplace_back(kUnreadGpu);
  // It may pick the platform's driver, or need a newer one than its GPU does elsewhere.
  if (matrix.gpus().FindInstance(first.instance()) != nullptr) host.instances = {first.instance()};
  host.driver = ParseDriver(first.driver());
  if (!host.driver) host.node_image = first.platform();
  if (!first.arch().empty()) AddTerm("arch=" + first.arch(), host).IgnoreError();
  return host;
}

absl::StatusOr<v1::Inventory> InventoryOfFleet(const Matrix& matrix, const TargetFleet& fleet) {
  v1::Inventory inventory;
  inventory.set_format(fleet.format);
  std::map<std::vector<std::string>, std::vector<v1::InventoryHost*>> named;
  for (const HostGroup& group : fleet.groups) {
    const Stack& host = group.host;
    std::vector<std::string> gpus = host.gpus;
    const Instance* const instance =
        host.instances.empty() ? nullptr : matrix.gpus().FindInstance(host.instances[0]);
    if (gpus.empty()) gpus = {instance == nullptr ? "" : instance->gpu};
    std::vector<std::string> key = ToTerms(host);
    key.emplace_back();
    for (std::size_t i = 0; std::cmp_less(i, group.hosts); ++i) {
      key.back() = i < group.names.size() ? group.names[i] : "";
      std::vector<v1::InventoryHost*> unnamed;
      std::vector<v1::InventoryHost*>& entries = key.back().empty() ? unnamed : named[key];
      while (entries.size() < gpus.size()) {
        if (std::cmp_greater_equal(inventory.hosts_size(), kMaxInventoryHosts)) {
          return ErrorAt(fleet.place, absl::StrCat("over the limit of ", kMaxInventoryHosts,
                                                   " hosts that can be listed"));
        }
        v1::InventoryHost& entry = *inventory.add_hosts();
        entry.set_name(key.back());
        if (gpus[entries.size()] != kUnreadGpu) entry.set_gpu(gpus[entries.size()]);
        if (host.driver) entry.set_driver(host.driver->ToString());
        if (host.arch) entry.set_arch(std::string(ArchName(*host.arch)));
        if (!host.instances.empty()) entry.set_instance(host.instances[0]);
        entry.set_platform(host.node_image);
        entries.push_back(&entry);
      }
      for (v1::InventoryHost* entry : entries) entry->add_pools(group.pool);
    }
  }
  return inventory;
}

}  // namespace

std::vector<HostEntries> EntriesByHost(const v1::Inventory& inventory) {
  std::vector<HostEntries> hosts;
  const HostEntries all(inventory.hosts().data(), static_cast<std::size_t>(inventory.hosts_size()));
  std::set<std::pair<std::string, std::string>> models;
  for (std::size_t i = 0; i < all.size(); ++i) {
    const v1::InventoryHost& entry = *all[i];
    const std::pair model(entry.gpu(), entry.compute_capability());
    if (i > 0 && entry.name() == all[i - 1]->name() && entry.driver() == all[i - 1]->driver() &&
        std::ranges::equal(entry.pools(), all[i - 1]->pools()) && !models.contains(model)) {
      hosts.back() = all.subspan(i - hosts.back().size(), hosts.back().size() + 1);
    } else {
      hosts.push_back(all.subspan(i, 1));
      models.clear();
    }
    models.insert(model);
  }
  return hosts;
}

absl::StatusOr<TargetFleet> FleetOfInventory(const Matrix& matrix, const v1::Inventory& inventory,
                                             const Place& place) {
  TargetFleet fleet{.place = place, .format = inventory.format()};
  std::set<std::string> pools;
  std::map<std::pair<std::string, std::string>, std::size_t> groups;  // By pool and kind.
  for (const HostEntries entries : EntriesByHost(inventory)) {
    const v1::InventoryHost& first = *entries[0];
    const Stack host = StackOfHost(matrix, entries);
    const std::string kind = absl::StrJoin(ToTerms(host), "\n");
    std::set<std::string> own(first.pools().begin(), first.pools().end());
    if (own.empty()) own.emplace(kDefaultPool);
    for (const std::string& pool : own) {
      const auto [at, is_new] = groups.try_emplace({pool, kind}, fleet.groups.size());
      if (groups.size() > kMaxHostGroups) {
        return ErrorAt(
            place, absl::StrCat("there are too many kinds of host: the limit is ", kMaxHostGroups));
      }
      if (is_new) fleet.groups.push_back({.pool = pool, .host = host, .hosts = 0});
      HostGroup& group = fleet.groups[at->second];
      ++group.hosts;
      if (!first.name().empty()) group.names.push_back(first.name());
      pools.insert(pool);
    }
  }
  fleet.pools.assign(pools.begin(), pools.end());
  std::ranges::stable_sort(fleet.groups, {}, &HostGroup::pool);
  return fleet;
}

absl::StatusOr<TargetFleet> ReadFleet(const Matrix& matrix, const std::string& path) {
  ASSIGN_OR_RETURN(const SourceText source, ReadInventoryText(path));
  if (IsFleetFile(source.text)) return ParseFleetFile(source);
  ASSIGN_OR_RETURN(const v1::Inventory inventory, ParseInventory(matrix, source));
  return FleetOfInventory(matrix, inventory, {source.start.file});
}

absl::StatusOr<FleetAndHosts> ReadFleetAndHosts(const Matrix& matrix, const std::string& path,
                                                const std::vector<std::string>& pools) {
  ASSIGN_OR_RETURN(const SourceText source, ReadInventoryText(path));
  FleetAndHosts read;
  if (IsFleetFile(source.text)) {
    ASSIGN_OR_RETURN(read.fleet, ParseFleetFile(source));
    ASSIGN_OR_RETURN(read.inventory, InventoryOfFleet(matrix, read.fleet));
  } else {
    ASSIGN_OR_RETURN(read.inventory, ParseInventory(matrix, source));
    ASSIGN_OR_RETURN(read.fleet, FleetOfInventory(matrix, read.inventory, {source.start.file}));
  }
  read.fleet = SelectHosts(std::move(read.fleet), pools, {});
  const std::set<std::string> chosen(read.fleet.pools.begin(), read.fleet.pools.end());
  const auto is_chosen = [&](const std::string& pool) { return chosen.contains(pool); };
  auto& entries = *read.inventory.mutable_hosts();
  entries.erase(std::remove_if(entries.begin(), entries.end(),
                               [&](const v1::InventoryHost& entry) {
                                 return entry.pools().empty()
                                            ? !is_chosen(std::string(kDefaultPool))
                                            : std::ranges::none_of(entry.pools(), is_chosen);
                               }),
                entries.end());
  return read;
}

}  // namespace gpucompat
