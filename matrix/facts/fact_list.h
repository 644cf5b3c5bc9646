// A snapshot's facts by kind: what every index is built from.
#pragma once

#include <array>
#include <atomic>
#include <compare>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/types/span.h"
#include "gpucompat/v1/snapshot_index.pb.h"
#include "matrix/spec/stack.h"
#include "util/lazy.h"

namespace re2 {
class RE2;
}  // namespace re2

namespace gpucompat {

using FactRef = const v1::Fact*;  // Lives as long as its snapshot. May be null.

// A value and the fact that states it.
template <typename T>
struct Sourced {
  T value;
  FactRef fact = nullptr;
  // By value alone.
  bool operator==(const Sourced& other) const { return value == other.value; }
  auto operator<=>(const Sourced& other) const
    requires std::three_way_comparable<T>
  {
    return value <=> other.value;
  }
};
using SourcedVersion = std::optional<Sourced<Version>>;
using SourcedRange = std::optional<Sourced<VersionRange>>;

using FactGroups = std::vector<const v1::FactGroup*>;

// Facts are decoded when they are first asked for, unless the snapshot is decoded already.
class FactList {
 public:
  explicit FactList(std::shared_ptr<const v1::Snapshot> snapshot);
  // `indexed` is from SerializeWithIndex, and outlives the list.
  explicit FactList(absl::string_view indexed);

  const v1::SnapshotIndex& index() const { return *index_; }
  const v1::Snapshot& snapshot() const;

  // Curated facts come first, so an index in which the first of two wins applies corrections.
  const std::vector<FactRef>& Of(v1::Fact::KindCase kind) const;
  // In that order too. Each call may decode them anew.
  std::vector<FactRef> In(absl::Span<const v1::FactGroup* const> groups) const;
  FactGroups GroupsOf(v1::Fact::KindCase kind) const;
  const v1::Document& DocumentOf(FactRef fact) const;
  bool IsCurated(FactRef fact) const;

 private:
  template <typename Message>
  Message& Decode(absl::string_view bytes) const;

  mutable google::protobuf::Arena arena_;
  std::shared_ptr<const v1::Snapshot> decoded_;  // Null if it is `encoded_`.
  absl::string_view encoded_;
  const v1::SnapshotIndex* index_;
  Lazy<const v1::Snapshot*> whole_;
  mutable std::vector<std::atomic<const v1::FactSet*>> documents_;  // Each holds one, once read.
  static constexpr std::size_t kKindNumbers = 64;
  std::array<Lazy<std::vector<FactRef>>, kKindNumbers> by_kind_;
};

// A fact's regular expression. Compiling all of them would take longer than most checks.
class LazyPattern {
 public:
  explicit LazyPattern(const std::string* text);
  ~LazyPattern();
  const re2::RE2& Get() const;
  bool Matches(const std::string& text) const;  // The whole text.

 private:
  const std::string* text_;
  Lazy<std::unique_ptr<const re2::RE2>> compiled_;
};

// Conversions of cells that ValidateFact has passed.
Version VersionCell(const std::string& cell);
VersionRange RangeCell(const std::string& cell);
SourcedVersion OptionalVersionCell(const std::string& cell, FactRef fact);
SourcedRange OptionalRangeCell(const std::string& cell, FactRef fact);
inline Os OsCell(const std::string& cell) { return cell == "windows" ? Os::kWindows : Os::kLinux; }
inline Arch ArchCell(const std::string& cell) {
  return cell == "aarch64" ? Arch::kAarch64 : Arch::kX86_64;
}

template <typename T>
const T* PointerTo(const std::optional<T>& value) {
  return value ? &*value : nullptr;
}

// Sets `field` unless an earlier fact has.
template <typename T>
void FillIn(std::optional<T>& field, const std::optional<T>& value) {
  if (!field) field = value;
}

}  // namespace gpucompat
