#include "crawler/json.h"

#include <algorithm>

#include "nlohmann/json.hpp"
#include "util/marks.h"
#include "util/status.h"

namespace gpucompat {
namespace {

constexpr int kMaxJsonDepth = 64;
constexpr std::size_t kMaxMarks = 1'000'000;

absl::Status Convert(const nlohmann::json& value, int depth, Json& out) {
  if (depth > kMaxJsonDepth) return absl::OutOfRangeError("its JSON is nested too deeply");
  if (value.is_structured()) {
    for (auto child = value.begin(); child != value.end(); ++child) {
      out.children.push_back({.name = value.is_object() ? child.key() : ""});
      RETURN_IF_ERROR(Convert(*child, depth + 1, out.children.back()));
    }
  } else if (!value.is_null()) {
    out.text = value.is_string() ? value.get<std::string>() : value.dump();
  }
  return absl::OkStatus();
}

}  // namespace

const Json& Json::operator[](absl::string_view member) const {
  static const Json* const kAbsent = new Json;
  const auto found = std::ranges::find(children, member, &Json::name);
  return found == children.end() ? *kAbsent : *found;
}

std::vector<std::string> Json::Texts() const {
  std::vector<std::string> texts;
  if (!text.empty()) texts.push_back(text);
  for (const Json& child : children) std::ranges::move(child.Texts(), std::back_inserter(texts));
  return texts;
}

absl::StatusOr<Json> ParseJson(absl::string_view text) {
  if (CountMarks(text, ",[{") > kMaxMarks) {
    return absl::OutOfRangeError(
        absl::StrCat("over the limit of ", kMaxMarks, " of the marks , [ { in JSON"));
  }
  try {
    Json root;
    RETURN_IF_ERROR(Convert(nlohmann::json::parse(text.begin(), text.end()), 0, root));
    return root;
  } catch (const nlohmann::json::parse_error& error) {
    if (error.byte > text.size()) return absl::DataLossError("truncated: its JSON does not end");
    return absl::DataLossError(absl::StrCat("not JSON from byte ", error.byte, " on"));
  } catch (const nlohmann::json::exception&) {
    return absl::DataLossError("not JSON: a number is out of range");
  }
}

}  // namespace gpucompat
