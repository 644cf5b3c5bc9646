// The DCGM exporter's series, from its own page or from Prometheus's API.
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "inspect/fleet/formats.h"
#include "re2/re2.h"

namespace gpucompat {
namespace {

std::string HostOfSeries(const Node& labels) {
  for (const char* key : {"hostname", "Hostname", "kubernetes_node", "node"}) {
    if (!labels[key].text.empty()) return labels[key].text;
  }
  static const LazyRE2 kAddress = {R"(\[(.*)\](?::\d+)?|(.*?)(?::\d+)?)"};
  std::string bracketed;
  std::string plain;
  RE2::FullMatch(labels["instance"].text, *kAddress, &bracketed, &plain);
  return bracketed + plain;
}

// Takes a label's value up to its closing quote; nothing if there is none.
std::optional<std::string> TakeLabelValue(absl::string_view& rest) {
  std::string value;
  for (std::size_t i = 0; i < rest.size(); ++i) {
    if (rest[i] == '"') {
      rest.remove_prefix(i + 1);
      return value;
    }
    const bool is_escaped = rest[i] == '\\';
    if (is_escaped) ++i;
    if (i < rest.size()) value += is_escaped && rest[i] == 'n' ? '\n' : rest[i];
  }
  return std::nullopt;
}

}  // namespace

absl::StatusOr<Node> ParseSample(absl::string_view line) {
  const std::size_t brace = line.find('{');
  if (!absl::StartsWithIgnoreCase(line, "DCGM_") || brace == absl::string_view::npos) return Node();
  Node labels{.kind = Node::Kind::kTable};
  absl::string_view rest = line.substr(brace + 1);
  while (true) {
    rest = absl::StripLeadingAsciiWhitespace(absl::StripPrefix(rest, ","));
    if (absl::StartsWith(rest, "}")) return labels;
    const std::size_t mark = rest.find("=\"");
    if (mark == absl::string_view::npos) break;
    std::string key(rest.substr(0, mark));
    rest.remove_prefix(mark + 2);
    std::optional<std::string> value = TakeLabelValue(rest);
    if (!value) break;
    labels.children.push_back({Node::Kind::kText, std::move(key), *std::move(value)});
  }
  return absl::InvalidArgumentError("a sample's labels are cut short");
}

absl::Status ReadSeries(const Node& labels, const std::string& host, HostList& hosts) {
  const std::string named = HostOfSeries(labels);
  const std::string& uuid = labels[labels["UUID"] ? "UUID" : "uuid"].text;
  // The exporter also has series of switches and processors.
  if (!absl::StartsWith(uuid, "GPU-") && !labels["modelName"]) return absl::OkStatus();
  SeenGpus gpu{.model = labels["modelName"].text, .driver = labels["DCGM_FI_DRIVER_VERSION"].text};
  std::string id = uuid.empty() ? labels["gpu"].text : uuid;
  if (id.empty()) {  // A query that sums over the GPUs.
    id = gpu.model;
    gpu.count = 0;
  }
  return hosts.AddGpus(named.empty() ? host : named, std::move(id), std::move(gpu));
}

}  // namespace gpucompat
