#include <yaml-cpp/depthguard.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "inspect/project/formats/node.h"
#include "re2/re2.h"
#include "util/marks.h"
#include "util/status.h"

namespace gpucompat {
namespace {

constexpr int kMaxDepth = 64;
// Aliases can multiply a small file.
constexpr std::int64_t kMaxTreeBytes = std::int64_t{64} << 20U;
constexpr std::size_t kMaxMarks = 500'000;

bool Convert(const YAML::Node& from, int first_line, int depth, std::int64_t& budget, Node& to) {
  to.line = first_line + std::max(from.Mark().line, 0);
  if (from.IsScalar()) {
    to.kind = Node::Kind::kText;
    to.text = from.Scalar();
  }
  budget -= static_cast<std::int64_t>(sizeof(Node) + to.text.size() + to.key.size());
  if (depth > kMaxDepth || budget < 0) return false;
  if (!from.IsMap() && !from.IsSequence()) return true;
  to.kind = from.IsMap() ? Node::Kind::kTable : Node::Kind::kList;
  for (const auto& member : from) {
    Node& child = to.children.emplace_back();
    if (to.is_table()) child.key = member.first.Scalar();
    const YAML::Node value = to.is_table() ? member.second : static_cast<const YAML::Node&>(member);
    if (!Convert(value, first_line, depth + 1, budget, child)) return false;
    if (to.is_table()) child.line = first_line + std::max(member.first.Mark().line, 0);
  }
  // A merge key adds the members that the table lacks.
  const auto merge = std::ranges::find(to.children, "<<", &Node::key);
  if (merge == to.children.end()) return true;
  const Node merged = std::move(*merge);
  to.children.erase(merge);
  for (const Node* table : merged.Items()) {
    for (const Node& member : table->children) {
      budget -= std::ssize(to.children);
      if (budget < 0) return false;
      if (!to[member.key]) to.children.push_back(member);
    }
  }
  return true;
}

absl::StatusOr<Node> ParseDocument(const SourceText& source, std::int64_t& budget) {
  absl::Status too_large =
      ErrorAt(source.start, absl::StrCat("it is too large or nested too deeply: the limit is ",
                                         kMaxDepth, " levels, and ", kMaxTreeBytes >> 20U,
                                         " MiB with its aliases spelt out"));
  try {
    Node root;
    if (Convert(YAML::Load(source.text), source.start.line, 0, budget, root)) return root;
    return too_large;
  } catch (const YAML::DeepRecursion&) {
    return too_large;
  } catch (const YAML::Exception& error) {
    return SyntaxError(source, std::max(error.mark.line, 0),
                       absl::StrCat("not valid YAML: ", error.msg));
  }
}

}  // namespace

absl::StatusOr<Node> ParseYaml(const SourceText& source) {
  if (CountMarks(source.text, ",:-[{?&!") > kMaxMarks) {
    return ErrorAt({source.start.file}, absl::StrCat("over the limit of ", kMaxMarks,
                                                     " of the marks , : - [ { ? & ! in YAML"));
  }
  // The parser would read the first and drop the rest.
  static const LazyRE2 kTwoDocuments = {
      R"((?ms)^ *(?:[^#%\s-]|- ).*^(?:---|\.\.\.)\s(?:.*^)? *(?:[^#%.\s-]|- ))", RE2::Latin1};
  if (RE2::PartialMatch(source.text, *kTwoDocuments)) {
    return ErrorAt({source.start.file}, "it holds several YAML documents; join them into one");
  }
  std::int64_t budget = kMaxTreeBytes;
  return ParseDocument(source, budget);
}

absl::StatusOr<std::vector<Node>> ParseYamlDocuments(const SourceText& source) {
  constexpr std::size_t kMaxDocuments = 10'000;
  if (CountMarks(source.text, ",:-[{?&!") > kMaxMarks) return ParseYaml(source).status();
  std::vector<SourceText> texts = {{"", source.start}};
  int lines_down = 0;
  for (const absl::string_view line : absl::StrSplit(source.text, '\n')) {
    ++lines_down;
    if (absl::StartsWith(line, "---") || absl::StripAsciiWhitespace(line) == "...") {
      texts.push_back({"", source.At(lines_down)});
    } else {
      absl::StrAppend(&texts.back().text, line, "\n");
    }
    if (texts.size() > kMaxDocuments)
      return ErrorAt({source.start.file},
                     absl::StrCat("over the limit of ", kMaxDocuments, " YAML documents"));
  }
  std::vector<Node> documents;
  std::int64_t budget = kMaxTreeBytes;
  for (const SourceText& text : texts) {
    ASSIGN_OR_RETURN(documents.emplace_back(), ParseDocument(text, budget));
  }
  return documents;
}

}  // namespace gpucompat
