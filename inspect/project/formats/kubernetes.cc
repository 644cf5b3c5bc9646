#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "inspect/project/formats/deployments.h"
#include "inspect/project/formats/node.h"
#include "util/status.h"
#include "util/text.h"

namespace gpucompat {
namespace {

bool ClaimsGpu(const Node& container) {
  const Node& resources = container["resources"];
  for (const char* kind : {"limits", "requests"}) {
    for (const Node& resource : resources[kind].children) {
      if (absl::StartsWith(resource.key, "nvidia.com/") && resource.text != "0") return true;
    }
  }
  return static_cast<bool>(resources["claims"]);
}

absl::StatusOr<Workload> ReadContainer(const Node& container, const Node& pod,
                                       const std::string& file, BuildOptions options) {
  for (const Node& variable : container["env"].children) {
    if (variable["value"])
      options.variables[variable["name"].text] = {variable["value"].text, {file, variable.line}};
  }
  std::string script;
  for (const char* key : {"command", "args"}) {
    for (const std::string& word : container[key].Texts())
      absl::StrAppend(&script, ShellQuote(word), " ");
  }
  const Node& start = container[container["args"] ? "args" : "command"];
  if (start)
    options.script = {script,
                      {file, start.children.empty() ? start.line : start.children.back().line}};
  const Node& image = container["image"];
  ASSIGN_OR_RETURN(
      Setup setup,
      BuildImage(file, {{.keyword = "FROM", .rest = {image.text, {file, image.line}}}}, options));
  if (const Node& product = pod["nodeSelector"]["nvidia.com/gpu.product"])
    setup.gpus.push_back(product.text);
  setup.place = {file, container.line};
  return Workload{std::move(setup),
                  ClaimsGpu(container) || pod["runtimeClassName"].text == "nvidia"};
}

absl::Status FindContainers(const Node& node, std::string owner, const std::string& file,
                            const BuildOptions& options, std::vector<Workload>& workloads) {
  if (node["kind"] && node["metadata"]["name"]) owner = node["metadata"]["name"].text;
  for (const Node& child : node.children) {
    if (!child.is_list() || (child.key != "containers" && child.key != "initContainers")) {
      RETURN_IF_ERROR(FindContainers(child, owner, file, options, workloads));
      continue;
    }
    for (const Node& container : child.children) {
      if (container["image"].text.empty()) continue;
      if (workloads.size() == kMaxWorkloads)
        return ErrorAt({file}, absl::StrCat("over the limit of ", kMaxWorkloads, " containers"));
      ASSIGN_OR_RETURN(workloads.emplace_back(), ReadContainer(container, node, file, options));
      workloads.back().setup.name =
          absl::StrCat(file, "[", owner, "/", container["name"].text, "]");
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<Workload>> ReadKubernetes(const SourceText& source,
                                                     const BuildOptions& options) {
  ASSIGN_OR_RETURN(const std::vector<Node> documents, ParseYamlDocuments(source));
  BuildOptions pulled = options;
  pulled.stage.clear();
  std::vector<Workload> workloads;
  for (const Node& document : documents)
    RETURN_IF_ERROR(FindContainers(document, "", source.start.file, pulled, workloads));
  return workloads;
}

}  // namespace gpucompat
