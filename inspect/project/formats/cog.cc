// Cog chooses a CUDA image, and the variant of a framework, to suit the versions that it is given.

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "inspect/project/formats/deployments.h"
#include "inspect/project/formats/node.h"
#include "inspect/project/shell/command_words.h"
#include "inspect/project/shell/shell.h"
#include "util/status.h"

namespace gpucompat {

absl::StatusOr<Workload> ReadCog(const SourceText& source, const BuildOptions& options) {
  ASSIGN_OR_RETURN(const Node root, ParseYaml(source));
  const Node& build = root["build"];
  const std::string& file = source.start.file;
  Shell shell{
      .setup = {.name = file, .place = {file}, .platform = options.platform, .files = {file}},
      .files = FileView::OfDisk(options.overlay),
      .scope = {NormalPath(file, "..")}};
  Setup& setup = shell.setup;
  if (const std::optional<Version> python = ParsePython(build["python_version"].text))
    setup.python = {Specifier::Series(python->Series()), {file, build["python_version"].line}};
  const std::optional<Version> cuda = ParseCuda(build["cuda"].text);
  if (cuda) {
    Request toolkit = setup.NextStep(Installer::kSystem);
    toolkit.name = absl::StrCat("cuda-toolkit-", (*cuda)[0], "-", (*cuda)[1]);
    toolkit.place = {file, build["cuda"].line};
    setup.requests.push_back(std::move(toolkit));
  }
  std::vector<Mention> lines;
  for (const Node& package : build["python_packages"].children)
    lines.push_back({package.text, {file, package.line}});
  if (const Node& list = build["python_requirements"])
    lines.push_back({"-r " + list.text, {file, list.line}});
  Request model = setup.NextStep(Installer::kPip);
  model.newest_variant = cuda.value_or(Version{99});
  ReadRequirementLines(lines, std::move(model), shell.Context());
  for (const Node& step : build["run"].children)
    RunScript({step.text + step["command"].text, {file, step.line}}, shell);
  shell.Finish();
  const bool has_gpu = IsOneOf(absl::AsciiStrToLower(build["gpu"].text), "true yes on y");
  return Workload{.setup = std::move(setup), .asks_for_gpu = has_gpu, .is_built = true};
}

}  // namespace gpucompat
