#include "gate/fleet.h"

#include <algorithm>
#include <map>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "inspect/project/formats/node.h"
#include "matrix/spec/terms.h"
#include "util/status.h"
#include "util/text.h"

namespace gpucompat {
namespace {

using absl::StrCat;

constexpr int kMaxHostsInGroup = 1'000'000;
// With its quotes doubled, a name must still fit in the 1,024 characters of a YAML key.
constexpr std::size_t kMaxPoolNameBytes = 500;

class FleetParser {
 public:
  explicit FleetParser(std::string file) : file_(std::move(file)) {}

  absl::StatusOr<TargetFleet> Parse(const Node& root) const {
    if (!root["version"])
      return Error(root, StrCat("a fleet file starts with `version: ", kFleetFileVersion, "`"));
    if (root["version"].text != StrCat(kFleetFileVersion)) {
      return Error(root["version"], StrCat("this gpucompat reads fleet files of version ",
                                           kFleetFileVersion, " only"));
    }
    RETURN_IF_ERROR(CheckKeys(root, {"version", "pools"}, file_));
    if (root["pools"] && !root["pools"].is_table())
      return Error(root["pools"], "`pools` must map each pool's name to a list of hosts");
    TargetFleet fleet{.place = {file_}, .format = "fleet-file"};
    absl::flat_hash_set<std::string> pools;
    for (const Node& pool : root["pools"].children) {
      const std::string name = Printable(pool.key);
      if (name.size() > kMaxPoolNameBytes)
        return Error(
            pool, StrCat("a pool's name is too long: the limit is ", kMaxPoolNameBytes, " bytes"));
      if (pools.insert(name).second) fleet.pools.push_back(name);
      if (fleet.pools.size() > kMaxHostGroups) return TooMany(pool, "pools");
      for (const Node* entry : pool.Items()) {
        if (fleet.groups.size() >= kMaxHostGroups) return TooMany(*entry, "kinds of host");
        ASSIGN_OR_RETURN(HostGroup group, ParseGroup(*entry));
        group.pool = name;
        if (group.hosts > 0) fleet.groups.push_back(std::move(group));
      }
    }
    return fleet;
  }

 private:
  absl::Status Error(const Node& node, absl::string_view message) const {
    return ErrorAt({file_, node.line}, message);
  }

  absl::Status TooMany(const Node& node, absl::string_view what) const {
    return Error(node, StrCat("there are too many ", what, ": the limit is ", kMaxHostGroups));
  }

  absl::StatusOr<Stack> ParseSoftware(const Node& terms) const {
    absl::StatusOr<Stack> stack = ParseStack(absl::StrSplit(terms.text, ' ', absl::SkipEmpty()));
    if (stack.ok() &&
        std::ranges::any_of(stack->packages, [](const auto& one) { return one.range.has_value(); }))
      return Error(terms, "what ran has one version of each package, not a range");
    return stack.ok() ? stack : Error(terms, stack.status().message());
  }

  absl::StatusOr<HostGroup> ParseGroup(const Node& entry) const {
    const std::vector<std::string> terms = {"gpu",   "instance", "driver", "platform",
                                            "os",    "arch",     "cuda",   "cudnn",
                                            "glibc", "gcc",      "runtime"};
    std::vector<std::string> keys = {"hosts", "names", "seen", "verified", "failed"};
    keys.insert(keys.end(), terms.begin(), terms.end());
    if (!entry.is_table())
      return Error(entry, "expected a host such as {gpu: A100, driver: 535.104.05}");
    RETURN_IF_ERROR(CheckKeys(entry, keys, file_));
    for (const Node& member : entry.children) {
      // A driver that a template failed to fill in must not pass for any driver.
      if (!member && (member.key == "hosts" || std::ranges::count(terms, member.key) > 0)) {
        return Error(member, StrCat("`", member.key, "` has no value; give one or leave it out"));
      }
    }
    HostGroup group;
    for (const std::string& name : terms) {
      if (std::ssize(entry[name].children) > kMaxTerms)
        return Error(entry[name],
                     StrCat("`", name, "` has more values than the limit of ", kMaxTerms));
      for (const std::string& value : entry[name].Texts()) {
        const absl::Status status = AddTerm(StrCat(name, "=", value), group.host);
        if (!status.ok()) return Error(entry[name], status.message());
      }
    }
    for (const std::string& name : entry["names"].Texts()) group.names.push_back(Printable(name));
    if (std::ranges::count(group.names, "") > 0)
      return Error(entry["names"], "`names` must list hosts' names");
    if (!group.names.empty()) group.hosts = static_cast<int>(group.names.size());
    if (entry["hosts"] && (!absl::SimpleAtoi(entry["hosts"].text, &group.hosts) ||
                           group.hosts < 0 || group.hosts > kMaxHostsInGroup)) {
      return Error(entry["hosts"], "`hosts` must be a whole number");
    }
    if (group.hosts < std::ssize(group.names))
      return Error(entry["hosts"], "there are more `names` than `hosts`");
    if (const Node& seen = entry["seen"]) {
      absl::Time time;
      if (!absl::ParseTime(absl::RFC3339_full, seen.text, &time, nullptr) &&
          !absl::ParseTime("%E4Y-%m-%d", seen.text, &time, nullptr)) {
        return Error(
            seen,
            "`seen` must be a day such as 2026-01-31, or a time such as 2026-01-31T12:00:00Z");
      }
      group.seen = time;
    }
    for (const Node* run : entry["verified"].Items()) {
      ASSIGN_OR_RETURN(group.verified.emplace_back(), ParseSoftware(*run));
    }
    for (const Node* run : entry["failed"].Items()) {
      if (!(*run)["stack"] || !(*run)["cause"])
        return Error(*run, "expected {stack: TERMS, cause: CAUSE}");
      ASSIGN_OR_RETURN(Stack software, ParseSoftware((*run)["stack"]));
      group.failed.push_back({std::move(software), Printable((*run)["cause"].text)});
    }
    return group;
  }

  std::string file_;
};

std::string YamlString(const std::string& text) {
  return StrCat("'", absl::StrReplaceAll(Printable(text), {{"'", "''"}}), "'");
}

std::string YamlList(const std::vector<std::string>& items) {
  return StrCat(
      "[",
      absl::StrJoin(items, ", ",
                    [](std::string* out, const std::string& item) { *out += YamlString(item); }),
      "]");
}

std::string KeyOfStack(const Stack& stack) { return absl::StrJoin(ToTerms(stack), "\n"); }

template <typename Run, typename KeyOf>
void DropRepeats(std::vector<Run>& runs, const KeyOf& key_of) {
  absl::flat_hash_set<std::string> seen;
  for (Run& run : std::exchange(runs, {})) {
    if (seen.insert(key_of(run)).second) runs.push_back(std::move(run));
  }
}

void MergeGroup(HostGroup group, HostGroup& into) {
  into.hosts = std::min(into.hosts + group.hosts, kMaxHostsInGroup);
  // An entry without `seen` never goes stale.
  into.seen = into.seen && group.seen ? std::max(into.seen, group.seen) : std::nullopt;
  std::ranges::move(group.verified, std::back_inserter(into.verified));
  std::ranges::move(group.failed, std::back_inserter(into.failed));
  std::ranges::move(group.names, std::back_inserter(into.names));
}

// The libraries among the terms belong to the software.
Stack WithTerms(Stack host, const Stack& terms) {
  Stack typed = terms;
  typed.cuda = typed.cudnn = typed.glibc = typed.gcc = std::nullopt;
  if (absl::StrContains(typed.node_image, ':')) {
    host.driver.reset();
  } else if (host.driver || absl::StartsWith(host.node_image, typed.node_image + ":")) {
    typed.node_image.clear();
  }
  return OnHost(std::move(host), typed);
}

void AppendGroup(const HostGroup& group, std::string& text) {
  absl::StrAppend(&text, "    - hosts: ", group.hosts, "\n");
  std::map<std::string, std::vector<std::string>> values;
  for (const std::string& term : ToTerms(group.host)) {
    values[term.substr(0, term.find('='))].push_back(term.substr(term.find('=') + 1));
  }
  if (group.seen)
    values["seen"] = {absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", *group.seen, absl::UTCTimeZone())};
  if (!group.names.empty()) values["names"] = group.names;
  for (const Stack& stack : group.verified)
    values["verified"].push_back(absl::StrJoin(ToTerms(stack), " "));
  for (const auto& [key, list] : values) {
    absl::StrAppend(&text, "      ", key, ": ",
                    list.size() == 1 ? YamlString(list[0]) : YamlList(list), "\n");
  }
  if (!group.failed.empty()) text += "      failed:\n";
  for (const auto& [software, cause] : group.failed) {
    absl::StrAppend(&text, "        - {stack: ", YamlString(absl::StrJoin(ToTerms(software), " ")),
                    ", cause: ", YamlString(cause), "}\n");
  }
}

}  // namespace

absl::StatusOr<TargetFleet> ParseFleetFile(const SourceText& source) {
  if (source.text.size() > kMaxSourceBytes)
    return ErrorAt({source.start.file},
                   StrCat("larger than the limit of ", kMaxSourceBytes, " bytes"));
  ASSIGN_OR_RETURN(const Node root, ParseYaml(source));
  return FleetParser(source.start.file).Parse(root);
}

std::string FormatFleetFile(const TargetFleet& fleet) {
  std::string text = StrCat("version: ", kFleetFileVersion, "\npools:\n");
  absl::flat_hash_map<std::string, std::string> groups;
  for (const HostGroup& group : fleet.groups) AppendGroup(group, groups[group.pool]);
  for (const std::string& pool : fleet.pools)
    absl::StrAppend(&text, "  ", YamlString(pool), ":\n", groups[pool]);
  return text;
}

TargetFleet SelectHosts(TargetFleet fleet, const std::vector<std::string>& pools,
                        const Stack& terms) {
  if (!pools.empty()) fleet.pools.clear();
  absl::flat_hash_set<std::string> chosen(fleet.pools.begin(), fleet.pools.end());
  for (const std::string& pool : pools) {
    if (chosen.insert(Printable(pool)).second) fleet.pools.push_back(Printable(pool));
  }
  absl::flat_hash_map<std::pair<std::string, std::string>, std::size_t> kinds;
  for (HostGroup& group : std::exchange(fleet.groups, {})) {
    if (!chosen.contains(group.pool)) continue;
    // What ran on the hosts as they are says nothing of the hosts as they would be.
    if (Stack changed = WithTerms(group.host, terms); changed != group.host) {
      group.host = std::move(changed);
      group.verified.clear();
      group.failed.clear();
    }
    const auto [kind, is_new] =
        kinds.try_emplace({group.pool, KeyOfStack(group.host)}, fleet.groups.size());
    if (is_new) {
      fleet.groups.push_back(std::move(group));
    } else {
      MergeGroup(std::move(group), fleet.groups[kind->second]);
    }
  }
  for (HostGroup& group : fleet.groups) {
    DropRepeats(group.verified, KeyOfStack);
    DropRepeats(group.failed, [](const FailedRun& run) {
      return StrCat(run.cause, "\n", KeyOfStack(run.software));
    });
  }
  return fleet;
}

Stack OnHost(Stack software, const Stack& host) {
  if (host.driver) software.driver = host.driver;
  if (!host.node_image.empty()) software.node_image = host.node_image;
  if (host.os) software.os = host.os;
  if (host.arch) software.arch = host.arch;
  if (host.runtime) software.runtime = host.runtime;
  if (!host.gpus.empty() || !host.instances.empty()) {
    software.gpus = host.gpus;
    software.instances = host.instances;
  }
  if (!software.image.empty()) return software;
  if (!software.glibc) software.glibc = host.glibc;
  if (!software.gcc) software.gcc = host.gcc;
  if (software.modules.empty()) {
    if (!software.cuda) software.cuda = host.cuda;
    if (!software.cudnn) software.cudnn = host.cudnn;
  }
  return software;
}

}  // namespace gpucompat
