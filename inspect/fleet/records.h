// A large JSON or YAML listing, one record at a time.
#pragma once

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "inspect/project/formats/node.h"

namespace gpucompat {

using RecordVisitor = absl::FunctionRef<absl::Status(const Node&)>;

// Reads every document in `text` from byte `start` on. `visit` gets each table of a document that
// is a list, or of its list `items`, `nodes`, `result` or `data`; then the document without them,
// if it is a table. Bulky members that no reader wants are left out, and no node has its line.
// Syntax errors name theirs.
absl::Status ForEachJsonRecord(absl::string_view text, std::size_t start, RecordVisitor visit);
absl::Status ForEachYamlRecord(absl::string_view text, std::size_t start, RecordVisitor visit);

}  // namespace gpucompat
