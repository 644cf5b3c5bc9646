// YAML, JSON and TOML as one kind of tree, so that only two files compile their parsers.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "inspect/project/formats/source_text.h"

namespace gpucompat {

struct Node {
  enum class Kind : std::uint8_t { kAbsent, kText, kList, kTable };

  Kind kind = Kind::kAbsent;
  std::string key;   // Its name in the table that holds it.
  std::string text;  // Any scalar. YAML's is as written, so that 3.10 stays "3.10".
  std::vector<Node> children;
  bool is_number = false;  // A TOML float, whose spelling is lost.
  int line = 0;

  explicit operator bool() const { return kind != Kind::kAbsent; }
  bool is_text() const { return kind == Kind::kText; }
  bool is_list() const { return kind == Kind::kList; }
  bool is_table() const { return kind == Kind::kTable; }

  // A table's member; an absent node if there is none.
  const Node& operator[](absl::string_view name) const {
    static const Node kNone;
    for (const Node& child : children) {
      if (child.key == name) return child;
    }
    return kNone;
  }
  // A list's items, or else the node itself.
  std::vector<const Node*> Items() const {
    std::vector<const Node*> items;
    if (!is_list() && *this) items.push_back(this);
    for (std::size_t i = 0; is_list() && i < children.size(); ++i) items.push_back(&children[i]);
    return items;
  }
  std::vector<std::string> Texts() const {
    std::vector<std::string> texts;
    for (const Node* item : Items()) texts.push_back(item->text);
    return texts;
  }
};

// A fault is InvalidArgument, with its place.
absl::StatusOr<Node> ParseYaml(const SourceText& source);
absl::StatusOr<std::vector<Node>> ParseYamlDocuments(const SourceText& source);
absl::StatusOr<Node> ParseToml(const SourceText& source);

// A parser's complaint, with the cause where it is one that pasting leaves.
absl::Status SyntaxError(const SourceText& source, int lines_down, absl::string_view complaint);

// Refuses a key that is not `known`, with a suggestion, so that no misspelling is passed over.
absl::Status CheckKeys(const Node& table, const std::vector<std::string>& known,
                       const std::string& file);

}  // namespace gpucompat
