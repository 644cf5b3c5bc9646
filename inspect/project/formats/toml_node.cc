// Debian has no static library of toml++, so it is compiled here from its headers.
#define TOML_HEADER_ONLY 1
#define TOML_ENABLE_FORMATTERS 0
#include <toml++/toml.h>

#include <algorithm>
#include <sstream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "inspect/project/formats/node.h"
#include "util/marks.h"

namespace gpucompat {
namespace {

constexpr int kMaxTomlDepth = 64;
// The parser bounds the nesting of values, but not that of a dotted key.
constexpr int kMaxDotsInLine = 5000;
constexpr std::size_t kMaxTomlMarks = 1'000'000;

std::string TextOf(const toml::node& value) {
  if (value.is_string()) return **value.as_string();
  if (value.is_boolean()) return **value.as_boolean() ? "true" : "false";
  if (value.is_integer()) return absl::StrCat(**value.as_integer());
  if (value.is_floating_point()) return absl::StrCat(**value.as_floating_point());
  std::ostringstream text;
  if (value.is_date()) text << **value.as_date();
  if (value.is_date_time()) text << value.as_date_time()->get().date;
  return text.str();
}

bool Convert(const toml::node& from, int first_line, int depth, Node& to) {
  to.line = first_line + std::max(static_cast<int>(from.source().begin.line), 1) - 1;
  bool fits = depth <= kMaxTomlDepth;
  if (const toml::table* table = from.as_table()) {
    to.kind = Node::Kind::kTable;
    for (const auto& [key, value] : *table) {
      to.children.push_back({.key = std::string(key.str())});
      fits = fits && Convert(value, first_line, depth + 1, to.children.back());
    }
    std::ranges::stable_sort(to.children, {}, &Node::line);
  } else if (const toml::array* array = from.as_array()) {
    to.kind = Node::Kind::kList;
    for (const toml::node& value : *array) {
      fits = fits && Convert(value, first_line, depth + 1, to.children.emplace_back());
    }
  } else {
    to.kind = Node::Kind::kText;
    to.text = TextOf(from);
    to.is_number = from.is_floating_point();
  }
  return fits;
}

}  // namespace

absl::StatusOr<Node> ParseToml(const SourceText& source) {
  if (CountMarks(source.text, ",=[.") > kMaxTomlMarks) {
    return ErrorAt({source.start.file}, absl::StrCat("over the limit of ", kMaxTomlMarks,
                                                     " of the marks , = [ . in TOML"));
  }
  int lines_down = 0;
  for (const absl::string_view line : absl::StrSplit(source.text, '\n')) {
    if (std::ranges::count(line, '.') > kMaxDotsInLine) {
      return ErrorAt(source.At(lines_down),
                     absl::StrCat("over the limit of ", kMaxDotsInLine, " dots in a line"));
    }
    ++lines_down;
  }
  try {
    Node root;
    if (Convert(toml::parse(source.text), source.start.line, 0, root)) return root;
    return ErrorAt(source.start, absl::StrCat("it is nested too deeply: the limit is ",
                                              kMaxTomlDepth, " levels"));
  } catch (const toml::parse_error& error) {
    return SyntaxError(source, static_cast<int>(error.source().begin.line) - 1,
                       absl::StrCat("not valid TOML: ", std::string(error.description())));
  }
}

}  // namespace gpucompat
