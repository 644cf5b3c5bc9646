#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "inspect/project/formats/deployments.h"
#include "inspect/project/formats/node.h"
#include "inspect/project/formats/pip.h"
#include "inspect/project/shell/shell_syntax.h"
#include "util/status.h"
#include "util/text.h"

namespace gpucompat {
namespace {

class ComposeFile {
 public:
  ComposeFile(const Node& root, std::string file, const BuildOptions& options)
      : root_(root), file_(std::move(file)), folder_(NormalPath(file_, "..")), options_(options) {
    const absl::StatusOr<SourceText> env =
        ReadSource(NormalPath(folder_, ".env"), *options.overlay);
    for (const Mention& line : env.ok() ? RequirementLines(*env) : std::vector<Mention>()) {
      const std::pair<std::string, std::string> halves =
          absl::StrSplit(line.text, absl::MaxSplits('=', 1));
      variables_[halves.first] = {ExpandWord(halves.second, {}), line.place};
    }
  }

  absl::StatusOr<Workload> Read(const Node& service) const {
    const Node& build = Key(service, "build");
    BuildOptions options = options_;
    options.variables = Pairs(Key(service, "environment"));
    if (const Node& command = Key(service, "command")) {
      const auto quote = [&](std::string* out, const Node* word) {
        *out += command.is_list() ? ShellQuote(Text(*word)) : Text(*word);
      };
      options.script = {absl::StrJoin(command.Items(), " ", quote), {file_, command.line}};
    }
    Workload workload{.asks_for_gpu = AsksForGpu(service), .is_built = static_cast<bool>(build)};
    if (build) {
      ASSIGN_OR_RETURN(workload.setup, Build(build, std::move(options)));
    } else {
      const Node& image = Key(service, "image");
      const Place place = Place{file_, image ? image.line : service.line}.Expanding(image.text);
      ASSIGN_OR_RETURN(
          workload.setup,
          BuildImage(file_, {{.keyword = "FROM", .rest = {image ? Text(image) : "$image", place}}},
                     options));
    }
    workload.setup.name = absl::StrCat(file_, "[", service.key, "]");
    workload.setup.place = {file_, service.line};
    workload.setup.files.insert(file_);
    if (service["extends"]["file"]) {
      workload.setup.Doubt(
          {file_, service["extends"].line},
          "A service of another file is not followed. Gate what `docker compose config` prints.",
          Unresolved::Matters::kAlways);
    }
    return workload;
  }

 private:
  // The service's own, or else that of one which it extends.
  const Node& Key(const Node& service, absl::string_view key) const {
    constexpr int kMostExtended = 8;
    const Node* own = &service;
    for (int i = 0; i < kMostExtended && !(*own)[key] && (*own)["extends"]; ++i) {
      const Node& extends = (*own)["extends"];
      own = &root_["services"][extends.text + extends["service"].text];
    }
    return (*own)[key];
  }

  std::string Text(const Node& node) const { return ExpandDocument(node.text, variables_); }

  // From a table, or a list of NAME=VALUE. A name alone takes its value from .env.
  std::map<std::string, Mention> Pairs(const Node& node) const {
    std::map<std::string, Mention> pairs;
    for (const Node& entry : node.children) {
      const std::string text =
          node.is_list() ? Text(entry) : entry.key + (entry ? "=" + Text(entry) : "");
      const std::size_t mark = text.find('=');
      if (mark != std::string::npos) {
        pairs[text.substr(0, mark)] = {text.substr(mark + 1),
                                       Place{file_, entry.line}.Expanding(entry.text)};
      } else if (variables_.contains(text)) {
        pairs[text] = variables_.at(text);
      }
    }
    return pairs;
  }

  bool AsksForGpu(const Node& service) const {
    const auto is_gpu = [](const Node& device) {
      return device["driver"].text == "nvidia" ||
             std::ranges::count(device["capabilities"].Texts(), "gpu") > 0 ||
             absl::StrContains(device.text, "nvidia") || device["driver"].text == "cdi";
    };
    return Key(service, "gpus") || Text(Key(service, "runtime")) == "nvidia" ||
           std::ranges::any_of(Key(service, "devices").children, is_gpu) ||
           std::ranges::any_of(
               Key(service, "deploy")["resources"]["reservations"]["devices"].children, is_gpu);
  }

  absl::StatusOr<Setup> Build(const Node& build, BuildOptions options) const {
    const std::string context =
        NormalPath(folder_, Text(build.is_text() ? build : build["context"]));
    options.contexts = {context};
    if (options.stage.empty()) options.stage = Text(build["target"]);
    for (const auto& [name, value] : Pairs(build["args"])) {
      if (options.arguments.try_emplace(name, value.text).second)
        options.argument_places[name] = value.place;
    }
    if (const Node& text = build["dockerfile_inline"])
      return ReadDockerfile({Text(text), {file_, text.line + 1}}, options);
    const std::string name = build["dockerfile"] ? Text(build["dockerfile"]) : "Dockerfile";
    const absl::StatusOr<SourceText> source =
        ReadSource(NormalPath(context, name), *options.overlay);
    if (source.ok()) return ReadDockerfile(*source, options);
    Setup setup{.platform = options.platform};
    setup.Doubt({file_, build.line}, absl::StrCat("Cannot read the service's ", Quoted(name), "."),
                Unresolved::Matters::kAlways);
    return setup;
  }

  const Node& root_;
  std::string file_;
  std::string folder_;
  const BuildOptions& options_;
  ShellVariables variables_;
};

}  // namespace

absl::StatusOr<std::vector<Workload>> ReadCompose(const SourceText& source,
                                                  const BuildOptions& options) {
  ASSIGN_OR_RETURN(const Node root, ParseYaml(source));
  const Node& services = root["services"];
  if (services.children.size() > kMaxWorkloads)
    return ErrorAt({source.start.file},
                   absl::StrCat("over the limit of ", kMaxWorkloads, " services"));
  const ComposeFile file(root, source.start.file, options);
  std::vector<Workload> workloads;
  for (const Node& service : services.children) {
    // An override file's service only adds to that of another file.
    if (!service["image"] && !service["build"] && !service["extends"]) continue;
    ASSIGN_OR_RETURN(workloads.emplace_back(), file.Read(service));
  }
  return workloads;
}

}  // namespace gpucompat
