#include "util/text.h"

#include <algorithm>
#include <cstddef>
#include <numeric>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "util/escape.h"
#include "util/secrets.h"

namespace gpucompat {
namespace {

std::size_t EditDistance(absl::string_view from, absl::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j < row.size(); ++j) {
      const std::size_t replaced = diagonal + (letter == to[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::string Printable(absl::string_view text) { return EscapeControls(MaskSecrets(text)); }

std::uint64_t CharactersOf(absl::string_view text) {
  constexpr unsigned kBits = 61;
  std::uint64_t bits = 0;
  for (const char letter : text)
    bits |= std::uint64_t{1} << (static_cast<unsigned char>(letter) % kBits);
  return bits;
}

std::string ShellQuote(absl::string_view word) {
  const bool plain = !word.empty() && std::ranges::all_of(word, [](char letter) {
    return absl::ascii_isalnum(static_cast<unsigned char>(letter)) ||
           absl::StrContains("@%+=:,./_-", letter);
  });
  if (plain) return std::string(word);
  return absl::StrCat("'", absl::StrReplaceAll(word, {{"'", "'\\''"}}), "'");
}

std::string JoinWords(const std::vector<std::string>& words, absl::string_view last) {
  std::string result;
  for (std::size_t i = 0; i < words.size(); ++i) {
    if (i > 0) result += i + 1 == words.size() ? absl::StrCat(" ", last, " ") : ", ";
    result += words[i];
  }
  return result;
}

std::string ClosestWord(absl::string_view word, const std::vector<std::string>& choices,
                        std::size_t most_edits) {
  std::string closest;
  std::size_t nearest =
      (most_edits > 0 ? most_edits : std::max<std::size_t>(2, word.size() / 3)) + 1;
  for (const std::string& choice : choices) {
    const std::size_t distance = EditDistance(word, choice);
    if (distance < nearest && distance < choice.size()) {
      nearest = distance;
      closest = choice;
    }
  }
  return closest;
}

}  // namespace gpucompat
