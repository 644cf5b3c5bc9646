#include "inspect/host/python/recipes.h"

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "inspect/host/system/pattern.h"
#include "util/embedded.h"
#include "util/table.h"

GPUCOMPAT_EMBEDDED(RecipeTable, gpucompat_host_recipes)

namespace gpucompat {

const std::vector<RecipeRow>& Recipes() {
  static const std::vector<RecipeRow> rows = [] {
    std::vector<RecipeRow> parsed;
    for (const std::vector<absl::string_view>& cells : TableRows(RecipeTable(), 5)) {
      parsed.push_back({std::string(cells[0]), std::string(cells[1]),
                        absl::StrSplit(cells[2], ' ', absl::SkipEmpty()),
                        cells[3].empty() ? VersionRange() : VersionRange::Parse(cells[3]).value(),
                        std::string(cells[4])});
    }
    return parsed;
  }();
  return rows;
}

std::vector<std::string> RecipeWords(absl::string_view subject, absl::string_view step) {
  std::vector<std::string> words;
  for (const RecipeRow& row : Recipes()) {
    if (row.subject == subject && row.step == step) {
      words.insert(words.end(), row.words.begin(), row.words.end());
    }
  }
  return words;
}

std::string LibraryStem(absl::string_view file_name) {
  file_name = absl::StripPrefix(file_name, "lib");
  constexpr absl::string_view kOnlyHyphenated = "nvrtc-builtins";
  if (absl::StartsWith(file_name, kOnlyHyphenated)) return std::string(kOnlyHyphenated);
  return std::string(file_name.substr(0, file_name.find_first_of(".-")));
}

bool IsGpuLibrary(absl::string_view file_name) {
  static const std::vector<std::string> stems = RecipeWords("host", "libraries");
  return MatchesAny(LibraryStem(file_name), stems);
}

}  // namespace gpucompat
