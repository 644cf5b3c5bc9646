// Versions and sets of versions.
#pragma once

#include <algorithm>
#include <array>
#include <compare>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <ostream>
#include <span>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/strings/string_view.h"

namespace gpucompat {

// A public version of PEP 440 with one to four numbers: 11.8, 535.104.05, 2.2.0rc2, 2.15.0.post1.
//
// Versions are ordered as there, by number and with absent numbers as 0: 11.8 == 11.8.0,
// 535.54.03 < 535.104.05, 2.2.dev1 < 2.2rc2 < 2.2 < 2.2.post1 < 1!0.1. `Parse(v.ToString())` gives
// v back with the same length and leading zeros.
class Version {
 public:
  Version() = default;  // "0"
  Version(std::initializer_list<std::uint32_t> numbers)
      : size_(static_cast<std::uint8_t>(std::clamp<std::size_t>(numbers.size(), 1, 4))) {
    std::copy_n(numbers.begin(), std::min<std::size_t>(numbers.size(), 4), numbers_.begin());
  }

  // Also takes a leading "v" and PEP 440's other spellings ("2.2.0-RC2", "1.0-1").
  static std::optional<Version> Parse(absl::string_view text);

  int size() const { return size_; }  // How many numbers were written.
  std::uint32_t operator[](int index) const { return numbers_[static_cast<std::size_t>(index)]; }
  bool is_prerelease() const { return stage_ != Stage::kRelease || dev_ != kNoDev; }
  bool is_postrelease() const { return post_ > 0; }
  bool is_final() const { return !is_prerelease() && !is_postrelease(); }

  // The first `count` numbers, padded with zeros, as a final release.
  [[gnu::always_inline]] Version Prefix(int count) const {
    Version prefix;
    prefix.epoch_ = epoch_;
    prefix.size_ = static_cast<std::uint8_t>(std::clamp(count, 1, 4));
    prefix.numbers_ = {numbers_[0], count > 1 ? numbers_[1] : 0, count > 2 ? numbers_[2] : 0,
                       count > 3 ? numbers_[3] : 0};
    prefix.widths_ = widths_;
    for (std::size_t i = 1; i < widths_.size(); ++i) prefix.widths_[i] *= i < prefix.size_ ? 1 : 0;
    return prefix;
  }
  [[gnu::always_inline]] Version Series() const { return Prefix(2); }
  // Whether this is `other` or a shorter form of it: 11 covers 11.8.89, and 2.2.0 covers 2.2.0rc2
  // and 2.2.0.post1.
  [[gnu::always_inline]] bool Covers(const Version& other) const {
    if (numbers_[0] != other.numbers_[0] || (size_ > 1 && numbers_[1] != other.numbers_[1]))
      return false;
    if (!is_final() || epoch_ != other.epoch_) return *this == other;
    return (size_ < 3 || numbers_[2] == other.numbers_[2]) &&
           (size_ < 4 || numbers_[3] == other.numbers_[3]);
  }

  std::string ToString() const;

  [[gnu::always_inline]] bool operator==(const Version& other) const {
    return Pair(0) == other.Pair(0) && Pair(2) == other.Pair(2) && epoch_ == other.epoch_ &&
           Suffixes() == other.Suffixes();
  }
  [[gnu::always_inline]] std::weak_ordering operator<=>(const Version& other) const {
    if (epoch_ != other.epoch_) return epoch_ <=> other.epoch_;
    if (Pair(0) != other.Pair(0)) return Pair(0) <=> other.Pair(0);
    if (Pair(2) != other.Pair(2)) return Pair(2) <=> other.Pair(2);
    return Suffixes() <=> other.Suffixes();
  }
  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const Version& version) {
    return Hash::combine(std::move(hash), version.Pair(0) ^ (version.Pair(2) >> 16U));
  }
  friend std::ostream& operator<<(std::ostream& out, const Version& version) {
    return out << version.ToString();
  }

 private:
  // kDev is a development release of the final release, which comes before every alpha.
  enum class Stage : std::uint8_t { kDev, kAlpha, kBeta, kCandidate, kRelease };
  static constexpr std::uint32_t kNoDev = UINT32_MAX;
  bool ParseSuffixes(absl::string_view text);
  std::uint64_t Pair(std::size_t first) const {
    return std::uint64_t{numbers_[first]} << 32U | numbers_[first + 1];
  }
  __uint128_t Suffixes() const {
    const std::uint64_t first = static_cast<std::uint64_t>(stage_) << 32U | stage_number_;
    return __uint128_t{first} << 64U | std::uint64_t{post_} << 32U | dev_;
  }

  std::array<std::uint32_t, 4> numbers_{};
  std::array<std::uint8_t, 4> widths_{};  // Digits written, since file names keep leading zeros.
  std::uint32_t stage_number_ = 0;
  std::uint32_t post_ = 0;  // One more than the post-release's number.
  std::uint32_t dev_ = kNoDev;
  std::uint16_t epoch_ = 0;
  Stage stage_ = Stage::kRelease;
  std::uint8_t size_ = 1;
};

// Each scheme as people write it. All give nothing for text that is not such a version.
std::optional<Version> ParseCuda(absl::string_view text);        // 11, 11.8.89, cu118, 11080
std::optional<Version> ParseCudnn(absl::string_view text);       // 8.6.0.163, 8801, 90100
std::optional<Version> ParseDriver(absl::string_view text);      // 535.104.05, 535, R535
std::optional<Version> ParsePython(absl::string_view text);      // 3.10, py310, cp310
std::optional<Version> ParseCapability(absl::string_view text);  // 8.6, sm_86, compute_120

// A set of versions: bounds joined by ",", alternatives by "|", as in "2.7|>=3.5,<=3.8,!=3.6".
// A bound stands for all that it covers: "3.8" and "<=3.8" hold 3.8.10, and ">=2.2" holds 2.2.0rc2.
class VersionRange {
 public:
  VersionRange() = default;  // Every version; its text is empty.
  static std::optional<VersionRange> Parse(absl::string_view text);

  bool is_any() const { return bounds_ == nullptr; }
  bool Contains(const Version& version) const { return is_any() || BoundsAdmit(version); }
  // The least version that a bound admits; nothing if the range has no lower end.
  std::optional<Version> Lowest() const;
  std::vector<Version> Mentioned() const;  // The version of every bound.

  bool operator==(const VersionRange& other) const {
    return bounds_ == other.bounds_ || std::ranges::equal(bounds(), other.bounds());
  }
  std::string ToString() const;  // Parses back.
  std::string Describe() const;  // For people: "2.7 or 3.5 to 3.8".

 private:
  enum class Relation : std::uint8_t { kAtLeast, kAtMost, kExcept, kAbove, kBelow, kWithin };
  struct Bound {
    Relation relation;
    bool ends_alternative;
    Version version;
    bool Admits(const Version& other) const;
    bool operator==(const Bound&) const = default;
  };
  bool BoundsAdmit(const Version& version) const;
  std::vector<std::vector<Bound>> Alternatives() const;
  using Bounds = absl::InlinedVector<Bound, 2>;
  std::span<const Bound> bounds() const { return is_any() ? std::span<const Bound>() : *bounds_; }
  std::shared_ptr<const Bounds> bounds_;  // Thousands of builds hold copies of a few ranges.
};

}  // namespace gpucompat
