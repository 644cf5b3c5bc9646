#include "matrix/spec/version.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

namespace gpucompat {
namespace {

constexpr std::size_t kMaxDigits = 9;

// In the order of VersionRange::Relation, which puts each operator before its own prefixes.
constexpr std::array<absl::string_view, 6> kOperators = {">=", "<=", "!=", ">", "<", ""};

bool IsDigit(char letter) { return letter >= '0' && letter <= '9'; }

// Removes the leading number and returns how many digits it had; 0 if none or too many.
std::size_t TakeNumber(absl::string_view& text, std::uint32_t& number) {
  std::size_t digits = 0;
  for (number = 0; digits < text.size() && IsDigit(text[digits]); ++digits) {
    if (digits == kMaxDigits) return 0;
    number = (number * 10) + static_cast<std::uint32_t>(text[digits] - '0');
  }
  text.remove_prefix(digits);
  return digits;
}

// Removes the first of `words` that `text` starts with, in any letter case.
bool TakeWord(absl::string_view& text, std::initializer_list<absl::string_view> words) {
  if (text.empty() || IsDigit(text[0])) return std::ranges::count(words, "") > 0;
  for (const absl::string_view word : words) {
    if (absl::StartsWithIgnoreCase(text, word)) {
      text.remove_prefix(word.size());
      return true;
    }
  }
  return false;
}

// Removes a part such as "-rc.2", whose separators and number are optional.
bool TakeSuffix(absl::string_view& text, std::initializer_list<absl::string_view> words,
                std::uint32_t& number) {
  absl::string_view rest = text;
  TakeWord(rest, {".", "-", "_"});
  if (!TakeWord(rest, words)) return false;
  if (rest.size() < 2 || IsDigit(rest[1])) TakeWord(rest, {".", "-", "_"});
  TakeNumber(rest, number);
  text = rest;
  return true;
}

std::optional<Version> ParseRelease(absl::string_view text, int most_numbers) {
  if (absl::EndsWith(text, ".*") || absl::EndsWithIgnoreCase(text, ".x")) text.remove_suffix(2);
  const std::optional<Version> version = Version::Parse(text);
  if (!version || !version->is_final() || version->size() > most_numbers) return std::nullopt;
  return version;
}

}  // namespace

std::optional<Version> Version::Parse(absl::string_view text) {
  if (!text.empty() && (text[0] == 'v' || text[0] == 'V')) text.remove_prefix(1);
  Version version;
  std::uint32_t epoch = 0;
  if (absl::string_view rest = text;
      TakeNumber(rest, epoch) > 0 && absl::ConsumePrefix(&rest, "!")) {
    if (epoch > UINT16_MAX) return std::nullopt;
    version.epoch_ = static_cast<std::uint16_t>(epoch);
    text = rest;
  }
  for (version.size_ = 0;; text.remove_prefix(1)) {
    if (version.size_ == version.numbers_.size()) return std::nullopt;
    const std::size_t digits = TakeNumber(text, version.numbers_[version.size_]);
    if (digits == 0) return std::nullopt;
    version.widths_[version.size_++] = static_cast<std::uint8_t>(digits);
    if (text.size() < 2 || text[0] != '.' || !IsDigit(text[1])) break;
  }
  if (!text.empty() && !version.ParseSuffixes(text)) return std::nullopt;
  return version;
}

bool Version::ParseSuffixes(absl::string_view text) {
  if (TakeSuffix(text, {"alpha", "a"}, stage_number_)) {
    stage_ = Stage::kAlpha;
  } else if (TakeSuffix(text, {"beta", "b"}, stage_number_)) {
    stage_ = Stage::kBeta;
  } else if (TakeSuffix(text, {"rc", "c", "preview", "pre"}, stage_number_)) {
    stage_ = Stage::kCandidate;
  }
  const bool bare_post = text.size() > 1 && text[0] == '-' && IsDigit(text[1]);
  if (TakeSuffix(text, {"post", "rev", "r"}, post_) || (bare_post && TakeSuffix(text, {""}, post_)))
    ++post_;
  if (TakeSuffix(text, {"dev"}, dev_) && stage_ == Stage::kRelease && post_ == 0)
    stage_ = Stage::kDev;
  return text.empty();
}

std::string Version::ToString() const {
  constexpr std::size_t kLongest = 4 * (kMaxDigits + 2);
  std::array<char, kLongest> numbers;  // NOLINT(*-member-init): only what is written is read.
  char* end = numbers.data();
  for (std::size_t i = 0; i < size_; ++i) {
    if (i > 0) *end++ = '.';
    for (std::uint32_t digits = widths_[i], rest = numbers_[i]; digits > 1; --digits) {
      if (rest /= 10; rest == 0) *end++ = '0';
    }
    end = std::to_chars(end, numbers.data() + numbers.size(), numbers_[i]).ptr;
  }
  std::string text(numbers.data(), end);
  if (epoch_ != 0) text = absl::StrCat(epoch_, "!", text);
  if (stage_ != Stage::kDev && stage_ != Stage::kRelease) {
    constexpr std::array<absl::string_view, 4> kStages = {"", "a", "b", "rc"};
    absl::StrAppend(&text, kStages[static_cast<std::size_t>(stage_)], stage_number_);
  }
  if (is_postrelease()) absl::StrAppend(&text, ".post", post_ - 1);
  if (dev_ != kNoDev) absl::StrAppend(&text, ".dev", dev_);
  return text;
}

std::optional<Version> ParseCuda(absl::string_view text) {
  TakeWord(text, {"cuda-", "cuda", "cu"});
  const std::optional<Version> version = ParseRelease(text, 4);
  if (!version || version->size() > 1) return version;
  const std::uint32_t number = (*version)[0];
  if (number >= 1000) return Version{number / 1000, number % 1000 / 10};
  // A wheel's tag, such as cu92 or cu118. Lower numbers are majors.
  if (number >= 70) return Version{number / 10, number % 10};
  return version;
}

std::optional<Version> ParseCudnn(absl::string_view text) {
  TakeWord(text, {"cudnn"});
  const std::optional<Version> version = ParseRelease(text, 4);
  if (!version || version->size() > 1) return version;
  const std::uint32_t number = (*version)[0];
  if (number >= 10000) return Version{number / 10000, number % 10000 / 100, number % 100};
  if (number >= 1000) return Version{number / 1000, number % 1000 / 100, number % 100};
  return version;
}

std::optional<Version> ParseDriver(absl::string_view text) {
  TakeWord(text, {"r"});
  const std::optional<Version> version = ParseRelease(text, 3);
  // "12.4" is the CUDA level that nvidia-smi prints beside the driver, not a driver.
  if (version && (*version)[0] < 70) return std::nullopt;
  return version;
}

std::optional<Version> ParsePython(absl::string_view text) {
  TakeWord(text, {"python", "py", "cp"});
  if (absl::EndsWith(text, "t")) text.remove_suffix(1);  // A free-threaded build.
  const std::optional<Version> version = Version::Parse(text);
  if (!version || version->is_prerelease()) return version;
  if (version->size() > 1) return ParseRelease(text, 3);
  const std::uint32_t number = (*version)[0];
  if (number >= 1000) return std::nullopt;
  if (number >= 100) return Version{number / 100, number % 100};
  if (number >= 10) return Version{number / 10, number % 10};
  return version;
}

std::optional<Version> ParseCapability(absl::string_view text) {
  const bool tagged = TakeWord(text, {"sm_", "sm-", "sm", "compute_", "cc"});
  if (tagged && (absl::EndsWith(text, "a") || absl::EndsWith(text, "f"))) text.remove_suffix(1);
  const std::optional<Version> version = ParseRelease(text, 2);
  if (!version || version->size() == 2) return version;
  const std::uint32_t number = (*version)[0];
  if (!tagged || number < 10 || number >= 1000) return std::nullopt;
  return Version{number / 10, number % 10};
}

[[gnu::always_inline]] inline bool VersionRange::Bound::Admits(const Version& other) const {
  if (version.Covers(other)) {
    return relation == Relation::kWithin || relation == Relation::kAtLeast ||
           relation == Relation::kAtMost;
  }
  if (relation == Relation::kAtLeast || relation == Relation::kAbove) return other > version;
  if (relation == Relation::kAtMost || relation == Relation::kBelow) return other < version;
  return relation == Relation::kExcept;
}

std::optional<VersionRange> VersionRange::Parse(absl::string_view text) {
  VersionRange range;
  if (text.empty()) return range;
  auto bounds = std::make_shared<Bounds>();
  for (bool is_last = false; !is_last;) {
    const auto* end =
        std::ranges::find_if(text, [](char mark) { return mark == ',' || mark == '|'; });
    const auto size = static_cast<std::size_t>(end - text.begin());
    absl::string_view bound = absl::StripAsciiWhitespace(text.substr(0, size));
    std::size_t relation = 0;
    while (!absl::ConsumePrefix(&bound, kOperators[relation])) ++relation;
    const std::optional<Version> version = Version::Parse(bound);
    if (!version) return std::nullopt;
    is_last = end == text.end();
    bounds->push_back({static_cast<Relation>(relation), is_last || *end == '|', *version});
    text.remove_prefix(is_last ? size : size + 1);
  }
  range.bounds_ = std::move(bounds);
  return range;
}

bool VersionRange::BoundsAdmit(const Version& version) const {
  bool admitted = true;
  for (const Bound& bound : *bounds_) {
    admitted = admitted && bound.Admits(version);
    if (bound.ends_alternative && std::exchange(admitted, true)) return true;
  }
  return false;
}

std::vector<std::vector<VersionRange::Bound>> VersionRange::Alternatives() const {
  std::vector<std::vector<Bound>> alternatives;
  bool starts = true;
  for (const Bound& bound : bounds()) {
    if (std::exchange(starts, bound.ends_alternative)) alternatives.emplace_back();
    alternatives.back().push_back(bound);
  }
  return alternatives;
}

std::optional<Version> VersionRange::Lowest() const {
  std::optional<Version> lowest;
  for (const std::vector<Bound>& bounds : Alternatives()) {
    const auto lower = std::ranges::find_if(bounds, [](const Bound& bound) {
      return bound.relation == Relation::kAtLeast || bound.relation == Relation::kAbove ||
             bound.relation == Relation::kWithin;
    });
    if (lower == bounds.end()) return std::nullopt;
    if (!lowest || lower->version < *lowest) lowest = lower->version;
  }
  return lowest;
}

std::vector<Version> VersionRange::Mentioned() const {
  std::vector<Version> versions;
  versions.reserve(bounds().size());
  for (const Bound& bound : bounds()) versions.push_back(bound.version);
  return versions;
}

std::string VersionRange::ToString() const {
  return absl::StrJoin(Alternatives(), "|", [](std::string* out, const std::vector<Bound>& bounds) {
    *out += absl::StrJoin(bounds, ",", [](std::string* text, const Bound& bound) {
      absl::StrAppend(text, kOperators[static_cast<std::size_t>(bound.relation)],
                      bound.version.ToString());
    });
  });
}

std::string VersionRange::Describe() const {
  if (is_any()) return "any version";
  const auto describe = [](std::string* out, const std::vector<Bound>& bounds) {
    if (bounds.size() == 2 && bounds[0].relation == Relation::kAtLeast &&
        bounds[1].relation == Relation::kAtMost) {
      absl::StrAppend(out, bounds[0].version.ToString(), " to ", bounds[1].version.ToString());
      return;
    }
    if (bounds.size() == 2 && bounds[0].relation == Relation::kAtLeast &&
        bounds[1].relation == Relation::kBelow &&
        bounds[1].version == Version{bounds[0].version[0] + 1}) {
      const Version& least = bounds[0].version;
      absl::StrAppend(out, least == least.Prefix(1) ? "" : least.ToString() + " or a later ",
                      least[0], ".x");
      return;
    }
    *out += absl::StrJoin(bounds, ", ", [](std::string* text, const Bound& bound) {
      constexpr std::array<std::pair<absl::string_view, absl::string_view>, 6> kWords = {
          {{"", " or later"},
           {"up to ", ""},
           {"not ", ""},
           {"after ", ""},
           {"before ", ""},
           {"", ""}}};
      const auto& [before, after] = kWords[static_cast<std::size_t>(bound.relation)];
      absl::StrAppend(text, before, bound.version.ToString(), after);
    });
  };
  return absl::StrJoin(Alternatives(), " or ", describe);
}

}  // namespace gpucompat
