#include "inspect/project/formats/pipfile.h"

#include "absl/strings/str_cat.h"
#include "inspect/project/formats/python_project.h"
#include "matrix/spec/markers.h"
#include "matrix/spec/requirement.h"

namespace gpucompat {

bool ReadPipfile(Request model, const ReadContext& context) {
  Setup& setup = *context.setup;
  TomlFile file = ReadToml("Pipfile", context);
  std::set<std::string> declared;
  for (const Node& entry : file.root["packages"].children)
    declared.insert(CanonicalName(entry.key));
  model.may_be_direct = file.name.empty();
  if (const std::optional<SourceText> source = context.Read("Pipfile.lock")) {
    absl::StatusOr<Node> lock = ParseYaml(*source);
    if (!lock.ok())
      setup.Doubt({source->start.file}, absl::StrCat(lock.status().message(), "."),
                  Unresolved::Matters::kAlways);
    file = {source->start.file, std::move(lock).value_or(Node())};
    model.locked = true;
  }
  model.tool = "pipenv";
  const Node& settings = model.locked ? file.root["_meta"] : file.root;
  const Node& sources = settings[model.locked ? "sources" : "source"];
  for (const char* key : {"python_version", "python_full_version"}) {
    const Node& python = settings["requires"][key];
    if (const std::optional<Version> version = ParsePython(python.text))
      setup.python = {Specifier::Series(version->Series()), {file.name, python.line}};
  }
  for (const Node& entry : file.root[model.locked ? "default" : "packages"].children) {
    if (!context.files->budget().Spend(Budget::kPerRequirement +
                                       Budget::kPerItem * sources.children.size()))
      break;
    Request request = model;
    request.place = {file.name, entry.line};
    request.indirect = !declared.contains(CanonicalName(entry.key));
    // A package comes from the source that it names, or else from the first.
    for (const Node& source : sources.children) {
      if (source["name"].text != entry["index"].text && &source != sources.children.data())
        continue;
      request.index = source["url"].text;
      request.index_place = {file.name, source["url"].line};
    }
    std::string marker = entry["markers"].text;
    for (const char* key : {"sys_platform", "platform_machine", "platform_system", "os_name"}) {
      if (entry[key]) marker = BothMarkers(marker, absl::StrCat(key, " ", entry[key].text));
    }
    if (entry["file"].text + entry["path"].text == ".") {
      ReadPythonProject({.extras = entry["extras"].Texts()}, request, context);
      continue;
    }
    AddRequirement(absl::StrCat(RequirementOfEntry(entry), ";", marker), std::move(request), setup);
  }
  return !file.name.empty();
}

}  // namespace gpucompat
