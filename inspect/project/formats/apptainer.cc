// A definition file's sections, as the instructions of a Dockerfile.

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "inspect/project/formats/deployments.h"
#include "inspect/project/formats/pip.h"
#include "re2/re2.h"

namespace gpucompat {
namespace {

// With each {{ NAME }} as a build argument.
std::string WithArguments(std::string text) {
  static const LazyRE2 kArgument = {R"(\{\{\s*(\w+)\s*\}\})"};
  RE2::GlobalReplace(&text, *kArgument, R"(${\1})");
  return text;
}

struct DefinitionStage {
  std::map<std::string, Mention> header;
  std::vector<std::pair<std::string, SourceText>> sections;  // Each under its whole first line.
};

std::vector<DefinitionStage> SplitStages(const SourceText& source) {
  static const LazyRE2 kHeader = {R"(\s*(\w+)\s*:\s*([^#]*?)\s*(?:#.*)?)"};
  static const LazyRE2 kSection = {R"(\s*%([a-z]+(?:\s+[^#\s]+)*)\s*(?:#.*)?)"};
  std::vector<DefinitionStage> stages(1);
  int lines_down = 0;
  for (const absl::string_view view : absl::StrSplit(source.text, '\n')) {
    const std::string line(view);
    const Place place = source.At(lines_down++);
    std::string key;
    std::string value;
    const bool is_header = RE2::FullMatch(line, *kHeader, &key, &value);
    absl::AsciiStrToLower(&key);
    if (is_header && key == "bootstrap" && stages.back().header.contains(key))
      stages.emplace_back();
    DefinitionStage& stage = stages.back();
    if (RE2::FullMatch(line, *kSection, &key)) {
      stage.sections.emplace_back(key, SourceText{"", source.At(lines_down)});
    } else if (!stage.sections.empty()) {
      absl::StrAppend(&stage.sections.back().second.text, line, "\n");
    } else if (is_header) {
      stage.header[key] = {value, place};
    }
  }
  return stages;
}

// Apptainer copies files, then runs %post, whatever the order of the sections.
void AddStage(DefinitionStage& stage, const std::vector<Instruction>& arguments,
              std::vector<Instruction>& out) {
  static const LazyRE2 kAssignment = {R"((?:export\s+)?(\w+=.*))"};
  const std::string& bootstrap = stage.header["bootstrap"].text;
  const Mention& from = stage.header["from"];
  const std::string origin = bootstrap == "docker" ? "" : bootstrap + "://";
  out.push_back(
      {.keyword = "FROM",
       .rest = {absl::StrCat(origin, from.text, " AS ", stage.header["stage"].text), from.place}});
  out.insert(out.end(), arguments.begin(), arguments.end());
  for (const char* wanted : {"files", "post", "environment", "runscript"}) {
    for (const auto& [title, body] : stage.sections) {
      const std::vector<std::string> words =
          absl::StrSplit(title, absl::ByAnyChar(" \t"), absl::SkipEmpty());
      if (words[0] != wanted) continue;
      if (words[0] == "post") out.push_back({.keyword = "RUN", .rest = body});
      if (words[0] == "runscript") out.push_back({.keyword = "CMD", .rest = body});
      for (const Mention& line : RequirementLines(body)) {
        std::string assignment;
        if (words[0] == "environment" && RE2::FullMatch(line.text, *kAssignment, &assignment))
          out.push_back({.keyword = "ENV", .rest = {assignment, line.place}});
        if (words[0] != "files") continue;
        const bool has_destination = line.text.find_first_of(" \t") != std::string::npos;
        out.push_back(
            {.keyword = "COPY",
             .flags = {"--from=" + (words.size() > 2 ? words[2] : "")},
             .rest = {has_destination ? line.text : absl::StrCat(line.text, " /", line.text),
                      line.place}});
      }
    }
  }
}

}  // namespace

absl::StatusOr<Setup> ReadApptainer(const SourceText& source, const BuildOptions& options) {
  constexpr std::size_t kMaxDefinitionBytes = std::size_t{1} << 20U;
  constexpr std::size_t kMostArguments = 10'000;  // Counted once for each stage.
  if (source.text.size() > kMaxDefinitionBytes)
    return ErrorAt({source.start.file}, "over the limit of 1 MiB for a definition file");
  std::vector<DefinitionStage> stages = SplitStages({WithArguments(source.text), source.start});
  std::vector<Instruction> arguments;
  arguments.reserve(options.arguments.size());
  for (const auto& [name, value] : options.arguments)
    arguments.push_back({.keyword = "ARG", .rest = {name, source.start}});
  for (const DefinitionStage& stage : stages) {
    if (!stage.header.contains("bootstrap") || !stage.header.contains("from"))
      return ErrorAt({source.start.file}, "a definition file needs Bootstrap: and From:");
    for (const auto& [title, body] : stage.sections) {
      for (const Mention& line :
           title == "arguments" ? RequirementLines(body) : std::vector<Mention>())
        arguments.push_back({.keyword = "ARG", .rest = {line.text, line.place}});
    }
  }
  if (arguments.size() * stages.size() > kMostArguments)
    return ErrorAt({source.start.file},
                   absl::StrCat("over the limit of ", kMostArguments, " arguments in all stages"));
  std::vector<Instruction> instructions = arguments;
  for (DefinitionStage& stage : stages) AddStage(stage, arguments, instructions);
  return BuildImage(source.start.file, instructions, options);
}

}  // namespace gpucompat
