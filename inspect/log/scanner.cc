#include "inspect/log/scanner.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <string_view>

#include "absl/strings/match.h"
#include "inspect/log/text/unpaste.h"
#include "util/files.h"
#include "util/secrets.h"
#include "util/status.h"
#include "util/text.h"

namespace gpucompat {
namespace {

using Role = Signature::Role;

constexpr std::size_t kBlockBytes = std::size_t{128} << 10U;
constexpr std::size_t kMaxHeldBytes = std::size_t{4} << 20U;
constexpr std::size_t kLookAhead = 8192;  // Room for the longest value, a search path.
constexpr std::size_t kLookBack = 1024;
static_assert(kLookBack > Alarms::kMaxLead + Pattern::kReachBack);
constexpr std::size_t kMaxPerSignature = 40;
constexpr std::size_t kFrameReach = 800;  // How far before a failure its last frame may be.
static_assert(kLookBack > kFrameReach + 2 * Pattern::kReachBack);
constexpr std::size_t kMaxGroupBytes = 400;
constexpr std::size_t kMaxRemembered = 20000;
constexpr std::uint32_t kFollowingLines = 60;
constexpr int kNotKept = -1;
constexpr int kNoMatch = -2;

// Whether `folded` is the start of a failure's words, and not all of them.
bool BeginsFailure(const Catalogue& catalogue, absl::string_view folded) {
  return std::ranges::any_of(catalogue.signatures, [&](const auto& signature) {
    const bool fails = signature->role == Role::kFault || signature->role == Role::kCrash;
    return fails && std::ranges::any_of(signature->patterns, [&](const auto& pattern) {
             return pattern->key().size() > folded.size() &&
                    absl::StartsWith(pattern->key(), folded);
           });
  });
}

using Groups = std::vector<re2::StringPiece>;

// Visits the matches in order, until `visit` returns false.
void ForEachMatch(const RE2& expression, absl::string_view text,
                  absl::FunctionRef<bool(const Groups&)> visit) {
  Groups groups(static_cast<std::size_t>(expression.NumberOfCapturingGroups()) + 1);
  std::size_t at = 0;
  while (at <= text.size() &&
         expression.Match(ToPiece(text), at, text.size(), RE2::UNANCHORED, groups.data(),
                          static_cast<int>(groups.size())) &&
         visit(groups)) {
    at = std::max(at + 1, static_cast<std::size_t>(groups[0].end() - text.data()));
  }
}

// Adds the named groups of the first match that reaches past `start`. A name may come again in
// another alternative, with a digit after it.
void ReadGroups(const RE2& expression, absl::string_view text, const char* start,
                LogValues& values) {
  ForEachMatch(expression, text, [&](const Groups& groups) {
    if (groups[0].end() <= start) return true;
    for (const auto& [name, index] : expression.NamedCapturingGroups()) {
      const re2::StringPiece value = groups[static_cast<std::size_t>(index)];
      if (value.empty()) continue;
      values.emplace_back(name.substr(0, name.find_first_of("0123456789")),
                          MaskSecrets(std::string(value)).substr(0, kMaxGroupBytes));
    }
    return false;
  });
}

std::string LastModuleIn(const Catalogue& catalogue, absl::string_view text) {
  std::string module;
  ForEachMatch(*catalogue.module, text, [&](const Groups& groups) {
    if (RE2::PartialMatch(groups[0], *catalogue.dispatch)) return true;
    for (std::size_t i = 1; i < groups.size(); ++i) {
      if (!groups[i].empty()) module = std::string(groups[i].substr(0, kMaxGroupBytes));
    }
    return true;
  });
  return module;
}

void AddValue(const std::string& name, const std::string& value, v1::Sighting& sighting) {
  v1::LogValue& added = *sighting.add_values();
  added.set_name(name);
  added.set_value(Printable(value));
}

}  // namespace

LogScanner::LogScanner(const Catalogue& catalogue)
    : catalogue_(catalogue),
      decoder_([this](const LineDecoder::Piece& piece) { AddPiece(piece); }),
      prefixes_(catalogue.prefix.get()),
      alarms_(window_, *catalogue.gpu_words) {}

void LogScanner::AddPiece(const LineDecoder::Piece& piece) {
  absl::string_view text = Unpaste(piece.text, buffer_);
  const std::size_t prefix = mid_line_ ? 0 : prefixes_.Length(text);
  text.remove_prefix(prefix);
  mid_line_ = piece.cut;
  window_.Append(text, {piece.line, static_cast<std::uint32_t>(prefix), piece.cut});
  unsearched_bytes_ += piece.text.size();
  if (unsearched_bytes_ >= kBlockBytes) Search(/*last=*/window_.bytes_held() > kMaxHeldBytes);
}

void LogScanner::Search(bool last) {
  unsearched_bytes_ = 0;
  const absl::string_view folded = window_.folded();
  const std::size_t end = folded.size() - std::min(folded.size(), last ? 0 : kLookAhead);
  const auto attempt = [this](const KeyIndex::Entry& entry, std::size_t at) { Try(entry, at); };
  catalogue_.keys->ForEachKey(folded, searched_, end, attempt);
  for (std::size_t line = 0; line < window_.lines(); ++line) {
    const std::size_t at = window_.StartOfLine(line);
    if (at >= searched_ && at < end) catalogue_.keys->ForEachShortKey(folded, at, attempt);
  }
  KeepLast();
  searched_ = std::max(searched_, end);
  const std::size_t settled = last ? folded.size() : searched_ - std::min(searched_, kLookBack);
  alarms_.Settle(settled, [this](const Signature& signature, std::size_t at) {
    if (sightings_[&signature].size() >= kMaxAlarms) return;
    Count(Record(signature, at, {{"line", std::to_string(window_.LineNumber(at))}}), at);
  });
  const std::size_t moved = window_.DropBefore(std::min(settled, searched_));
  searched_ -= moved;
  for (std::size_t* position : {&known_until_, &harmless_.begin, &harmless_.end}) {
    *position -= std::min(*position, moved);
  }
  alarms_.MoveDown(moved);
}

void LogScanner::Try(const KeyIndex::Entry& entry, std::size_t position) {
  const Signature& signature = *entry.signature;
  if (signature.only_last) {
    maybe_last_.emplace_back(&entry, position);
    return;
  }
  const bool alarm = signature.role == Role::kAlarm || signature.role == Role::kCrash;
  if (alarm && sightings_[&signature].size() >= kMaxAlarms) return;
  if (signature.heading != nullptr) {
    const auto line = last_heading_line_.find(signature.heading);
    if (line == last_heading_line_.end() ||
        window_.LineNumber(position) - line->second > kFollowingLines)
      return;
  }
  const std::optional<Pattern::Span> span = entry.pattern->MatchAt(window_, position);
  if (!span) return;
  // A harmless message may quote what is a failure elsewhere.
  if (span->begin > harmless_.begin && span->end <= harmless_.end && signature.role != Role::kFact)
    return;
  if (alarm) return alarms_.AddWord(signature, span->begin);
  if (!signature.Accepts(window_, span->begin)) return;
  if (signature.is_heading) last_heading_line_[&signature] = window_.LineNumber(position);
  for (const Signature* heading : signature.ends) last_heading_line_.erase(heading);
  const int index = Read(entry, *span);
  if (index == kNoMatch) return;
  Count(index == kNotKept ? Record(*catalogue_.Find("too-many-messages"), span->begin, {}) : index,
        span->begin);
  known_until_ = std::max(known_until_, span->end);
  Pattern::Span own = *span;
  const bool passes = signature.role == Role::kHarmless || signature.role == Role::kLimit;
  // What a pattern skips on another line may be another message.
  if (passes && entry.pattern->skips_text()) own.end = window_.UnbrokenEnd(own.begin, own.end);
  if (signature.role == Role::kHarmless) harmless_ = own;
  alarms_.AddMessage(signature, own);
}

// The index of the match's sighting, kNotKept or kNoMatch.
int LogScanner::Read(const KeyIndex::Entry& entry, Pattern::Span span) {
  // Folding would hide what tells "torch>=2.1" from "torch==2.1", and "+cpu" lies past the match.
  const RE2* const reads = entry.signature->reads.get();
  const absl::string_view own =
      entry.pattern->captures() || reads != nullptr ? window_.Around(span.begin, span.end) : "";
  const absl::string_view text =
      reads != nullptr ? window_.WrittenLines(span.begin, span.end) : own;
  if (remembered_.size() >= kMaxRemembered) remembered_.clear();
  const auto [known, is_new] = remembered_.try_emplace(
      {entry.pattern, std::hash<std::string_view>()({text.data(), text.size()}) +
                          static_cast<std::size_t>(own.data() - text.data())});
  if (is_new && overflowed_.contains(entry.signature)) {
    known->second = kNotKept;
  } else if (is_new) {
    std::optional<LogValues> values = entry.pattern->Read(window_, span);
    if (values && reads != nullptr) ReadGroups(*reads, text, own.data(), *values);
    known->second = values ? Record(*entry.signature, span.begin, *values) : kNoMatch;
    if (known->second == kNotKept) overflowed_.insert(entry.signature);
  }
  return known->second;
}

// Going backwards, a block costs one match however many it holds.
void LogScanner::KeepLast() {
  std::set<const Signature*> found;
  std::size_t refused_line = std::string::npos;
  for (auto key = maybe_last_.rbegin(); key != maybe_last_.rend(); ++key) {
    const auto& [entry, position] = *key;
    const Signature& signature = *entry->signature;
    if (found.contains(&signature) || window_.LineStart(position) == refused_line ||
        !entry->pattern->MatchAt(window_, position))
      continue;
    if (!signature.Accepts(window_, position)) {
      refused_line = window_.LineStart(position);
      continue;
    }
    found.insert(&signature);
    const int index = Record(signature, position, {});
    if (index == kNotKept) continue;
    v1::Sighting& sighting = *digest_.mutable_sightings(index);
    sighting.set_line(window_.LineNumber(position));
    sighting.set_text(Printable(window_.Quote(position)));
    sighting.set_count(1);
  }
  maybe_last_.clear();
}

// Whose code failed: the module that the message's line names, and that of the frame before it.
void LogScanner::NoteModules(std::size_t position, v1::Sighting& sighting) const {
  // The place of an earlier Python warning is no frame of this message's traceback.
  static const LazyRE2 kWarningsPlace = {R"(\S+\.py:\d+: \w*Warning:)"};
  const absl::string_view own = window_.WrittenLines(position, position + 1);
  std::string frames(window_.Around(position - std::min(position, kFrameReach), position + 1));
  if (!RE2::PartialMatch(ToPiece(own), *kWarningsPlace))
    RE2::GlobalReplace(&frames, *kWarningsPlace, "");
  const std::pair<const char*, absl::string_view> places[] = {{"named_module", own},
                                                              {"frame", frames}};
  for (const auto& [name, text] : places) {
    const std::string module = LastModuleIn(catalogue_, text);
    if (!module.empty()) AddValue(name, module, sighting);
  }
}

void LogScanner::Count(int index, std::size_t position) {
  if (index == kNotKept) return;
  v1::Sighting& sighting = *digest_.mutable_sightings(index);
  sighting.set_count(sighting.count() + 1);
  sighting.set_last_line(std::max(sighting.last_line(), window_.LineNumber(position)));
}

// Whether the last line only announces a message, or breaks off in the words of a failure.
bool LogScanner::EndsInMidMessage() const {
  constexpr std::size_t kTelling = 6;  // Fewer letters begin too many words.
  const absl::string_view folded = window_.folded();
  if (folded.empty()) return false;
  const std::size_t start = window_.LineStart(folded.size() - 1);
  const bool ended = window_.LineNumber(start) != decoder_.line();
  if (known_until_ <= start &&
      RE2::PartialMatch(absl::StrCat(window_.WrittenLine(start), ended ? "\n" : ""),
                        *catalogue_.Find("cut-short")->line)) {
    return true;
  }
  if (ended) return false;
  int words = 0;
  const std::size_t first =
      std::max({start, known_until_, folded.size() - std::min(folded.size(), Pattern::kReachBack)});
  for (std::size_t at = folded.size(); at-- > first;) {
    if (!window_.StartsWord(at)) continue;
    if ((++words > 1 || at == start) && folded.size() - at >= kTelling &&
        BeginsFailure(catalogue_, folded.substr(at))) {
      return true;
    }
  }
  return false;
}

int LogScanner::Record(const Signature& signature, std::size_t position, const LogValues& values) {
  std::map<LogValues, int>& known = sightings_[&signature];
  if (const auto found = known.find(values); found != known.end()) return found->second;
  // Room is kept for the first sighting of every signature.
  const auto reserved = static_cast<int>(known.empty() ? 0 : catalogue_.signatures.size());
  if (known.size() >= kMaxPerSignature || digest_.sightings_size() + reserved >= kMaxSightings) {
    return kNotKept;
  }
  v1::Sighting& sighting = *digest_.add_sightings();
  sighting.set_signature(signature.id);
  sighting.set_line(window_.LineNumber(position));
  sighting.set_text(Printable(window_.Quote(position)));
  for (const auto& [name, value] : values) AddValue(name, value, sighting);
  if (signature.role == Role::kFault) NoteModules(position, sighting);
  return known[values] = digest_.sightings_size() - 1;
}

absl::StatusOr<v1::LogDigest> LogScanner::Finish() {
  RETURN_IF_ERROR(decoder_.Finish());
  Search(/*last=*/true);
  if (EndsInMidMessage()) {
    const std::size_t end = window_.folded().size() - 1;
    Count(Record(*catalogue_.Find("cut-short"), end, {}), end);
  }
  auto& sightings = *digest_.mutable_sightings();
  std::stable_sort(
      sightings.pointer_begin(), sightings.pointer_end(),
      [](const v1::Sighting* a, const v1::Sighting* b) { return a->line() < b->line(); });
  return std::move(digest_);
}

absl::StatusOr<v1::LogDigest> ScanLog(absl::string_view bytes) {
  LogScanner scanner;
  RETURN_IF_ERROR(scanner.Feed(bytes));
  return scanner.Finish();
}

absl::StatusOr<v1::LogDigest> ScanLogFile(const std::string& path) {
  const std::string name = path == "-" ? "standard input" : Printable(path);
  const auto unreadable = [&] {
    return absl::InvalidArgumentError(ErrnoStatus(errno, name).message());
  };
  const UniqueFd file(path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.valid()) return unreadable();
  LogScanner scanner;
  std::string block(kBlockBytes, '\0');
  while (const ssize_t size = read(file.get(), block.data(), block.size())) {
    if (size < 0 && errno == EINTR) continue;
    if (size < 0) return unreadable();
    RETURN_IF_ERROR(Annotate(scanner.Feed({block.data(), static_cast<std::size_t>(size)}), name));
  }
  absl::StatusOr<v1::LogDigest> digest = scanner.Finish();
  RETURN_IF_ERROR(Annotate(digest.status(), name));
  return digest;
}

}  // namespace gpucompat
