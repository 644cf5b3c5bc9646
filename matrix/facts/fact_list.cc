#include "matrix/facts/fact_list.h"

#include <algorithm>

#include "matrix/facts/snapshot_index.h"
#include "re2/re2.h"

namespace gpucompat {

template <typename Message>
Message& FactList::Decode(absl::string_view bytes) const {
  auto* message = google::protobuf::Arena::CreateMessage<Message>(&arena_);
  message->ParseFromArray(bytes.data(), static_cast<int>(bytes.size()));
  return *message;
}

FactList::FactList(std::shared_ptr<const v1::Snapshot> snapshot)
    : decoded_(std::move(snapshot)),
      index_(&Decode<v1::SnapshotIndex>(IndexSnapshot(*decoded_).SerializeAsString())) {}

FactList::FactList(absl::string_view indexed)
    : encoded_(indexed),
      index_(&Decode<v1::SnapshotIndex>(IndexIn(indexed))),
      documents_(static_cast<std::size_t>(std::max(index_->document_offsets_size() - 1, 0))) {}

const v1::Snapshot& FactList::snapshot() const {
  if (decoded_ != nullptr) return *decoded_;
  return *whole_.Get([this] {
    auto& snapshot = Decode<v1::Snapshot>(encoded_);
    snapshot.clear_index();
    return &snapshot;
  });
}

FactGroups FactList::GroupsOf(v1::Fact::KindCase kind) const {
  FactGroups groups;
  for (const v1::FactGroup& group : index_->groups()) {
    if (group.kind() == kind) groups.push_back(&group);
  }
  return groups;
}

const std::vector<FactRef>& FactList::Of(v1::Fact::KindCase kind) const {
  return by_kind_.at(kind).Get([&] { return In(GroupsOf(kind)); });
}

std::vector<FactRef> FactList::In(absl::Span<const v1::FactGroup* const> groups) const {
  std::vector<const v1::FactRun*> runs;
  for (const v1::FactGroup* group : groups) {
    for (const v1::FactRun& run : group->runs()) runs.push_back(&run);
  }
  std::ranges::sort(
      runs, {}, [](const v1::FactRun* run) { return std::pair(!run->curated(), run->first()); });
  std::vector<FactRef> facts;
  for (const v1::FactRun* run : runs) {
    if (decoded_ != nullptr) {
      const auto first = decoded_->contents().facts().pointer_begin() + run->first();
      facts.insert(facts.end(), first, first + run->count());
    } else {
      const auto& own =
          Decode<v1::FactSet>(absl::ClippedSubstr(encoded_, run->offset(), run->size())).facts();
      facts.insert(facts.end(), own.pointer_begin(), own.pointer_end());
    }
  }
  return facts;
}

const v1::Document& FactList::DocumentOf(FactRef fact) const {
  const auto position = static_cast<int>(fact->document());
  if (decoded_ != nullptr) return decoded_->contents().documents(position);
  if (fact->document() >= documents_.size()) return v1::Document::default_instance();
  const v1::FactSet* set = documents_[fact->document()];
  // Two threads may both decode it, and either result serves.
  if (set == nullptr) {
    const std::uint32_t start = index_->document_offsets(position);
    documents_[fact->document()] = set = &Decode<v1::FactSet>(
        absl::ClippedSubstr(encoded_, start, index_->document_offsets(position + 1) - start));
  }
  return set->documents().empty() ? v1::Document::default_instance() : set->documents(0);
}

bool FactList::IsCurated(FactRef fact) const {
  return fact->document() < static_cast<unsigned>(index_->curated_size()) &&
         index_->curated(static_cast<int>(fact->document()));
}

LazyPattern::LazyPattern(const std::string* text) : text_(text) {}
LazyPattern::~LazyPattern() = default;

const RE2& LazyPattern::Get() const {
  // With the anchor, RE2 compares a literal start before it runs the rest.
  return *compiled_.Get([this] { return std::make_unique<const RE2>("^" + *text_, RE2::Quiet); });
}

bool LazyPattern::Matches(const std::string& text) const { return RE2::FullMatch(text, Get()); }

Version VersionCell(const std::string& cell) { return Version::Parse(cell).value_or(Version()); }

VersionRange RangeCell(const std::string& cell) {
  return VersionRange::Parse(cell).value_or(VersionRange());
}

SourcedVersion OptionalVersionCell(const std::string& cell, FactRef fact) {
  if (cell.empty()) return std::nullopt;
  return Sourced<Version>{VersionCell(cell), fact};
}

SourcedRange OptionalRangeCell(const std::string& cell, FactRef fact) {
  if (cell.empty()) return std::nullopt;
  return Sourced<VersionRange>{RangeCell(cell), fact};
}

}  // namespace gpucompat
