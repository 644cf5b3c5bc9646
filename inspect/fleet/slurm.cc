// `scontrol show nodes`. Slurm knows no driver, and a GPU's type is whatever its site wrote.
#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "inspect/fleet/formats.h"
#include "re2/re2.h"
#include "util/status.h"

namespace gpucompat {
namespace {

constexpr std::size_t kMaxSlurmField = std::size_t{64} << 10U;

std::vector<std::string> CommaItems(const Node& field) {
  std::vector<std::string> items;
  for (const std::string& text : field.Texts()) {
    for (const absl::string_view item : absl::StrSplit(text, ',', absl::SkipEmpty())) {
      if (item != "(null)") items.emplace_back(item);
    }
  }
  return items;
}

bool IsOtherMakers(const std::string& type) {
  static const LazyRE2 kOther = {
      R"((?i)(?:^|[^a-z])(?:amd|radeon|instinct|mi\d\d|gfx\d|intel|pvc|gaudi|max_?1\d{3}))"};
  return RE2::PartialMatch(type, *kOther);
}

// The model that the node's features name, if they agree. Short names are as often a rack's or a
// server's, so only those of data-centre boards and of the RTX and GTX lines count.
std::string ModelInFeatures(const Node& features, HostList& hosts) {
  static const LazyRE2 kPrefix = {"(?i)^gpu(?:[-_]?(?:sku|model|type))?[-_:=]"};
  static const LazyRE2 kProductLine = {"(?i)nvidia|tesla|rtx|gtx"};
  std::string model;
  for (std::string feature : CommaItems(features)) {
    const bool is_marked =
        RE2::Replace(&feature, *kPrefix, "") || RE2::PartialMatch(feature, *kProductLine);
    const std::vector<const Gpu*> boards = hosts.Boards(feature);
    if (boards.empty() ||
        (!is_marked && (feature.size() < 3 || boards[0]->brand != kDataCentreBrand))) {
      continue;
    }
    if (!model.empty() && hosts.Boards(model)[0]->capability != boards[0]->capability) return "";
    if (feature.size() > model.size()) model = feature;
  }
  return model;
}

// "a100" of "ampere_a100_large"; the whole type unless one word names a data-centre board.
std::string BoardWithin(const std::string& type, HostList& hosts) {
  std::vector<std::string> words = absl::StrSplit(type, absl::ByAnyChar("-_."));
  std::erase_if(words, [&](const std::string& word) {
    const std::vector<const Gpu*> boards = hosts.Boards(word);
    return boards.empty() || boards[0]->brand != kDataCentreBrand;
  });
  return words.size() == 1 ? words[0] : type;
}

// One entry of Gres, such as "gpu:nvidia_a100_3g.20gb:4", without its brackets.
SeenGpus GpusOfGres(const std::string& entry) {
  static const LazyRE2 kMigProfile = {R"((?i)(?:^|[-_.])(?:mig[-_]?)?(?:\dc\.)?\dg[._]\d+gb.*)"};
  std::vector<std::string> parts = absl::StrSplit(entry, ':');
  std::erase(parts, "no_consume");
  SeenGpus gpus;
  if (parts.size() > 1 && std::ranges::all_of(parts.back(), absl::ascii_isdigit)) {
    gpus.count = GpuCount(parts.back());
    parts.pop_back();
  }
  if (parts.size() > 1) gpus.model = parts[1];
  if (RE2::Replace(&gpus.model, *kMigProfile, "")) gpus.count = 0;
  return gpus;
}

std::vector<std::string> GpuEntries(const Node& node) {
  static const LazyRE2 kBrackets = {R"(\([^)]*\))"};
  static const LazyRE2 kTres = {R"((?:^|,)gres/gpu=(\d+))"};
  std::string gres = node["gres"].text;
  RE2::GlobalReplace(&gres, *kBrackets, "");
  std::vector<std::string> entries = absl::StrSplit(gres, ',');
  std::erase_if(entries, [](const std::string& entry) {
    return entry != "gpu" && !absl::StartsWith(entry, "gpu:");
  });
  if (std::string count; entries.empty() && RE2::PartialMatch(node["tres"].text, *kTres, &count))
    entries.push_back("gpu:" + count);
  std::erase_if(entries, [](const std::string& entry) { return absl::EndsWith(entry, ":0"); });
  return entries;
}

// Adds the fields of a line of text to `node`, under their names in Slurm's JSON.
void AddSlurmFields(absl::string_view line, Node& node) {
  static const auto& kNames = *new std::map<absl::string_view, std::string>{
      {"NodeName", "name"},     {"Arch", "architecture"},         {"Gres", "gres"},
      {"CfgTRES", "tres"},      {"Partitions", "partitions"},     {"AvailableFeatures", "features"},
      {"Features", "features"}, {"InstanceType", "instance_type"}};
  for (const absl::string_view word :
       absl::StrSplit(line, absl::ByAnyChar(" \t"), absl::SkipEmpty())) {
    const std::pair<absl::string_view, absl::string_view> field =
        absl::StrSplit(word, absl::MaxSplits('=', 1));
    // Free text fills the rest of the line.
    if (field.first == "Reason" || field.first == "Comment" || field.first == "Extra") return;
    const auto name = kNames.find(field.first);
    if (name == kNames.end() || node[name->second]) continue;
    node.children.push_back({Node::Kind::kText, name->second, std::string(field.second)});
  }
}

}  // namespace

absl::Status ReadSlurmNode(const Node& node, HostList& hosts) {
  const std::string& name = node["name"].text;
  if (name == "DEFAULT" || absl::StrContains(name, '[')) {
    return absl::InvalidArgumentError(
        "it is Slurm's configuration; give what `scontrol show nodes` prints");
  }
  for (const char* field : {"gres", "partitions", "features"}) {
    if (node[field].text.size() > kMaxSlurmField) {
      return absl::InvalidArgumentError(
          absl::StrCat("a node's ", field, " are over the limit of ", kMaxSlurmField, " bytes"));
    }
  }
  RETURN_IF_ERROR(hosts.Describe(name, {.arch = node["architecture"].text,
                                        .instance = node["instance_type"].text,
                                        .pools = CommaItems(node["partitions"])}));
  if (!node["gres"] && !node["tres"]) return hosts.AddUnreadable(name);
  const std::vector<std::string> entries = GpuEntries(node);
  std::optional<std::string> featured;
  for (std::size_t i = 0; i < entries.size(); ++i) {
    SeenGpus gpus = GpusOfGres(entries[i]);
    const bool is_known = !hosts.Boards(gpus.model).empty();
    if (!is_known && IsOtherMakers(gpus.model)) continue;
    if (!is_known) gpus.model = BoardWithin(gpus.model, hosts);
    // A type such as "tesla" or "volta" names no model.
    if (!is_known && std::ranges::none_of(gpus.model, absl::ascii_isdigit)) {
      if (!featured) featured = ModelInFeatures(node["features"], hosts);
      gpus.model = entries.size() == 1 || gpus.count == 0 ? *featured : "";
    }
    RETURN_IF_ERROR(hosts.AddGpus(name, std::to_string(i), std::move(gpus)));
  }
  return absl::OkStatus();
}

absl::Status ReadSlurmText(absl::string_view text, HostList& hosts) {
  Node node;
  std::size_t margin = absl::string_view::npos;
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    const std::size_t indent = line.find_first_not_of(" \t");
    if (indent == absl::string_view::npos) continue;
    // The lines of a Reason are indented further.
    if (indent <= margin && absl::StartsWith(line.substr(indent), "NodeName=")) {
      if (node) RETURN_IF_ERROR(ReadSlurmNode(node, hosts));
      node = {.kind = Node::Kind::kTable};
      margin = std::max<std::size_t>(indent, 2);
    }
    if (node) AddSlurmFields(line, node);
  }
  return node ? ReadSlurmNode(node, hosts) : absl::OkStatus();
}

}  // namespace gpucompat
