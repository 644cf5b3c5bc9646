// A reader for each format of inventory. Every failure is InvalidArgument.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "inspect/fleet/host_list.h"
#include "inspect/project/formats/node.h"

namespace gpucompat {

absl::Status ReadKubernetesNode(const Node& node, HostList& hosts);

// DRA's slices. Only the newest generation of a pool counts, and it may come last.
class ResourceSlices {
 public:
  absl::Status Add(const Node& slice);
  absl::Status MoveTo(HostList& hosts);

 private:
  struct Pool {
    double generation = 0;
    std::string host;
    std::vector<std::pair<std::string, SeenGpus>> gpus;  // By UUID.
  };
  std::map<std::string, Pool> pools_;
  std::size_t devices_ = 0;
};

// A node of `scontrol show nodes --json`.
absl::Status ReadSlurmNode(const Node& node, HostList& hosts);
// `scontrol show nodes`, with or without --oneliner.
absl::Status ReadSlurmText(absl::string_view text, HostList& hosts);

// The labels of one of the DCGM exporter's series. `host` stands in if they name none.
absl::Status ReadSeries(const Node& labels, const std::string& host, HostList& hosts);
// The labels of a line of Prometheus's text format; absent if it is no sample of DCGM's.
absl::StatusOr<Node> ParseSample(absl::string_view line);

// The lines that one host's `nvidia-smi --query-gpu` printed, in order.
class QueryOutput {
 public:
  enum class Kind : std::uint8_t { kOther, kHeader, kGpu, kFailure };
  struct Line {
    Kind kind = Kind::kOther;
    std::string id;
    SeenGpus gpu;
  };
  Line Read(absl::string_view line, HostList& hosts);

 private:
  // From the header; -1 for a column that it lacks.
  int columns_ = 0;
  int name_ = -1;
  int driver_ = -1;
  int capability_ = -1;
};

// What nvidia-smi or the DCGM exporter printed on one host, or on many through pdsh or clush.
// Returns the format's name; empty if it is neither.
absl::StatusOr<std::string> ReadHostOutput(absl::string_view text, HostList& hosts);

}  // namespace gpucompat
