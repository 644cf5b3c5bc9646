#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "inspect/project/formats/dockerfile.h"
#include "inspect/project/formats/node.h"
#include "inspect/project/shell/command_words.h"
#include "inspect/project/shell/shell_syntax.h"
#include "re2/re2.h"

namespace gpucompat {
namespace {

bool IsBlankOrComment(absl::string_view line) {
  line = absl::StripAsciiWhitespace(line);
  return line.empty() || line[0] == '#';
}

Instruction SplitInstruction(const std::string& text, const Place& place) {
  static const LazyRE2 kKeyword = {R"([\s\x01]*([^\s\x01]*))"};
  static const LazyRE2 kFlag = {R"([\s\x01]*(--[^\s\x01]+))"};
  static const LazyRE2 kBlanks = {R"([\s\x01]*)"};
  Instruction instruction;
  re2::StringPiece rest(text);
  RE2::Consume(&rest, *kKeyword, &instruction.keyword);
  instruction.is_trigger = absl::EqualsIgnoreCase(instruction.keyword, "ONBUILD");
  if (instruction.is_trigger) RE2::Consume(&rest, *kKeyword, &instruction.keyword);
  absl::AsciiStrToUpper(&instruction.keyword);
  for (std::string flag; RE2::Consume(&rest, *kFlag, &flag);) instruction.flags.push_back(flag);
  RE2::Consume(&rest, *kBlanks);
  const auto lines_down = static_cast<int>(std::count(text.data(), rest.data(), kSoftBreak));
  instruction.rest = {rest.ToString(), {place.file, place.line + lines_down}};
  return instruction;
}

}  // namespace

std::string Instruction::Flag(const std::string& name) const {
  for (absl::string_view flag : flags) {
    if (absl::ConsumePrefix(&flag, name + "=")) return std::string(flag);
  }
  return "";
}

std::optional<std::vector<std::string>> Instruction::JsonWords() const {
  static const LazyRE2 kOpening = {R"(^\[[\s\x01]*")"};
  if (!RE2::PartialMatch(rest.text, *kOpening)) return std::nullopt;
  SourceText json = rest;
  std::erase(json.text, kSoftBreak);
  const absl::StatusOr<Node> list = ParseYaml(json);
  return list.ok() && list->is_list() ? std::optional(list->Texts()) : std::nullopt;
}

std::vector<Instruction> ParseDockerfile(const SourceText& source) {
  static const LazyRE2 kBacktick = {R"((?i)^(?:#[^\n]*\n)*#\s*escape\s*=\s*`)"};
  static const LazyRE2 kDocument = {R"((?:^|[^<])<<-?["']?([A-Za-z_][\w.]*))"};
  const absl::string_view escape = RE2::PartialMatch(source.text, *kBacktick) ? "`" : "\\";
  const std::vector<absl::string_view> lines = absl::StrSplit(source.text, '\n');
  std::vector<Instruction> instructions;
  for (std::size_t i = 0; i < lines.size();) {
    if (IsBlankOrComment(lines[i])) {
      ++i;
      continue;
    }
    const Place place = source.At(static_cast<int>(i));
    std::string text;
    for (bool continues = true; continues && i < lines.size(); ++i) {
      absl::string_view line = absl::StripTrailingAsciiWhitespace(lines[i]);
      if (IsBlankOrComment(line)) {
        line = "";
      } else {
        continues = absl::ConsumeSuffix(&line, escape);
      }
      absl::StrAppend(&text, line);
      if (continues) text += kSoftBreak;
    }
    Instruction& instruction = instructions.emplace_back(SplitInstruction(text, place));
    if (!IsOneOf(instruction.keyword, "RUN COPY ADD")) continue;
    re2::StringPiece rest(instruction.rest.text);
    for (std::string end; RE2::FindAndConsume(&rest, *kDocument, &end);) {
      std::size_t last = i;
      while (last < lines.size() && absl::StripAsciiWhitespace(lines[last]) != end) ++last;
      if (last == lines.size()) break;  // It was a shift, or part of a string.
      SourceText document{"", source.At(static_cast<int>(i))};
      for (; i < last; ++i) absl::StrAppend(&document.text, lines[i], "\n");
      ++i;
      absl::StrAppend(&instruction.document_lines, document.text, end, "\n");
      instruction.documents.push_back(std::move(document));
    }
  }
  return instructions;
}

}  // namespace gpucompat
