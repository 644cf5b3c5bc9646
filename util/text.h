// Keeping users' text harmless, and wording.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace gpucompat {

// Valid UTF-8 that cannot steer a terminal: control characters (line breaks too), direction
// overrides and invalid bytes become \xNN escapes. Secrets are masked.
std::string Printable(absl::string_view text);

// One word for a POSIX shell; quoted only where needed.
std::string ShellQuote(absl::string_view word);

// "a", "a and b", "a, b and c".
std::string JoinWords(const std::vector<std::string>& words, absl::string_view last = "and");

// The choice that `word` is most likely a misspelling of; empty if none is near. `most_edits`
// is by default a third of its letters, and at least two.
std::string ClosestWord(absl::string_view word, const std::vector<std::string>& choices,
                        std::size_t most_edits = 0);

// A bit for each character. A text can hold only a word that has no other bits.
std::uint64_t CharactersOf(absl::string_view text);

}  // namespace gpucompat
