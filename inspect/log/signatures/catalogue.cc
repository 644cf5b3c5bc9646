#include "inspect/log/signatures/catalogue.h"

#include <algorithm>
#include <iterator>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "util/embedded.h"
#include "util/status.h"

GPUCOMPAT_EMBEDDED(BundledSignatures, gpucompat_signatures)

namespace gpucompat {
namespace {

using Role = Signature::Role;

absl::StatusOr<std::unique_ptr<RE2>> Compile(const std::string& expression) {
  RE2::Options options(RE2::Latin1);
  options.set_log_errors(false);
  auto compiled = std::make_unique<RE2>(expression, options);
  if (!compiled->ok()) return absl::InvalidArgumentError(compiled->error());
  return compiled;
}

// Any of the values of a key that may be repeated; null if it is absent.
absl::StatusOr<std::unique_ptr<RE2>> CompileAny(const Record& record, absl::string_view key) {
  const std::vector<std::string> choices = record.All(key);
  if (choices.empty()) return nullptr;
  return Compile(absl::StrCat("(?:", absl::StrJoin(choices, ")|(?:"), ")"));
}

Notes ReadSets(const Record& record, absl::string_view key = "sets") {
  Notes notes;
  for (const std::string& word : record.Words(key)) {
    notes.insert(std::pair<std::string, std::string>(absl::StrSplit(word, '=')));
  }
  return notes;
}

absl::StatusOr<std::vector<WeightedCause>> ReadCauses(const Record& record, const Notes& known) {
  const std::vector<std::string> words = record.Words("causes");
  std::vector<WeightedCause> causes;
  for (std::size_t i = 0; i < words.size(); i += 2) {
    WeightedCause& cause = causes.emplace_back(WeightedCause{words[i]});
    if (!known.contains(cause.cause) || i + 1 == words.size() ||
        !absl::SimpleAtoi(words[i + 1], &cause.weight)) {
      return absl::InvalidArgumentError(absl::StrCat("not a cause and its weight: ", words[i]));
    }
  }
  return causes;
}

bool AnyNoted(absl::string_view alternatives, const Notes& notes) {
  for (const absl::string_view alternative : absl::StrSplit(alternatives, '|')) {
    const std::pair<std::string, std::string> parts = absl::StrSplit(alternative, '=');
    const auto note = notes.find(parts.first);
    if (note != notes.end() && (parts.second.empty() || note->second == parts.second)) return true;
  }
  return false;
}

}  // namespace

bool Condition::Holds(const Notes& notes) const {
  const auto noted = [&](const std::string& entry) { return AnyNoted(entry, notes); };
  return std::ranges::all_of(when, noted) && std::ranges::none_of(unless, noted);
}

bool Signature::Accepts(const Window& window, std::size_t position) const {
  if (!line && !except) return true;
  const re2::StringPiece own = ToPiece(window.WrittenLine(position));
  const re2::StringPiece unwrapped = ToPiece(window.WrittenMessage(position));
  return (!line || RE2::PartialMatch(own, *line) ||
          (unwrapped.size() > own.size() && RE2::PartialMatch(unwrapped, *line))) &&
         !(except && RE2::PartialMatch(own, *except));
}

absl::StatusOr<std::unique_ptr<Catalogue>> Catalogue::Parse(absl::string_view text) {
  ASSIGN_OR_RETURN(const std::vector<Record> records, ParseRecords(text));
  auto catalogue = std::make_unique<Catalogue>();
  for (const Record& record : records) {
    RETURN_IF_ERROR(
        Annotate(catalogue->Add(record), absl::StrCat("[", record.type, " ", record.id, "]")));
  }
  if (!catalogue->prefix) return absl::InvalidArgumentError("there is no [settings] record");
  for (const NameRule& rule : catalogue->libraries) {
    if (catalogue->Find(rule.signature) == nullptr) {
      return absl::InvalidArgumentError(absl::StrCat("no signature \"", rule.signature, "\""));
    }
  }
  catalogue->keys = std::make_unique<const KeyIndex>(catalogue->signatures);
  return catalogue;
}

const Catalogue& Catalogue::Bundled() {
  // The data is part of the build, and a test parses it.
  static const Catalogue* const catalogue = Parse(BundledSignatures()).value().release();
  return *catalogue;
}

const Signature* Catalogue::Find(absl::string_view id) const {
  const auto found = by_name_.find(id);
  return found == by_name_.end() ? nullptr : found->second;
}

const Signature* Catalogue::FindCode(absl::string_view numbering, absl::string_view number) const {
  return Find(absl::StrCat(numbering, " ", number));
}

const Notes& Catalogue::HabitsOf(absl::string_view package) const {
  static const Notes kNone;
  const auto found = packages.find(package);
  return found == packages.end() ? kNone : found->second;
}

absl::Status Catalogue::Add(const Record& record) {
  static constexpr std::pair<const char*, Role> kRoles[] = {
      {"fault", Role::kFault}, {"limit", Role::kLimit}, {"harmless", Role::kHarmless},
      {"fact", Role::kFact},   {"other", Role::kOther}, {"crash", Role::kCrash},
      {"alarm", Role::kAlarm}};
  for (const auto& [type, role] : kRoles) {
    if (record.type == type) return AddSignature(record, role);
  }
  if (record.type == "settings") return AddSettings(record);
  if (record.type == "packages") {
    RETURN_IF_ERROR(record.Expect({"names"}, {"modules", "sets"}));
    for (const std::string& name : record.Words("names")) packages[name].merge(ReadSets(record));
    modules.merge(ReadSets(record, "modules"));
  } else if (record.type == "value") {
    RETURN_IF_ERROR(record.Expect({"finds", "reads"}, {"spaced", "lead"}));
    ValueKind& kind = kinds_[record.id];
    kind.finds = absl::StrReplaceAll(record.Get("finds"), {{" ", ""}, {"(", "(?:"}});
    ASSIGN_OR_RETURN(kind.reads, Compile(record.Get("reads")));
    kind.spaced = record.Get("spaced") == "yes";
    kind.lead = record.Get("lead") == "yes";
  } else if (record.type == "cause") {
    RETURN_IF_ERROR(record.Expect({"distinguish"}, {}));
    distinguish[record.id] = record.Get("distinguish");
  } else if (record.type == "library" || record.type == "folder") {
    RETURN_IF_ERROR(record.Expect({"name"}, {"sets", "signature"}));
    NameRule rule{nullptr, ReadSets(record), record.Get("signature")};
    ASSIGN_OR_RETURN(rule.pattern, Compile(absl::StrCat("(?i)", record.Get("name"))));
    (record.type == "library" ? libraries : folders).push_back(std::move(rule));
  } else if (record.type == "remedy") {
    RETURN_IF_ERROR(record.Expect({"for", "kind", "summary"}, {"when", "unless", "command", "root",
                                                               "changes", "fallback", "guess"}));
    v1::FixKind kind{};
    if (!v1::FixKind_Parse("FIX_KIND_" + absl::AsciiStrToUpper(record.Get("kind")), &kind)) {
      return absl::InvalidArgumentError("has an unknown kind");
    }
    remedies.push_back({record.id,
                        record.Words("for"),
                        {record.Words("when"), record.Words("unless")},
                        kind,
                        record.Get("summary"),
                        record.All("command"),
                        record.Get("root") == "yes",
                        record.Words("changes"),
                        record.Get("fallback") == "yes",
                        record.Get("guess") == "yes"});
  } else {
    return absl::InvalidArgumentError("is not a type of record");
  }
  return absl::OkStatus();
}

absl::Status Catalogue::AddSettings(const Record& record) {
  RETURN_IF_ERROR(record.Expect(
      {"date", "prefix", "gpu-words", "module", "dispatch", "warning", "import-error"}, {}));
  date = record.Get("date");
  ASSIGN_OR_RETURN(
      prefix, Compile(absl::StrCat("(?: *(?:", absl::StrJoin(record.All("prefix"), "|"), "))+ ?")));
  ASSIGN_OR_RETURN(gpu_words, Compile(absl::StrJoin(record.Words("gpu-words"), "|")));
  ASSIGN_OR_RETURN(module, CompileAny(record, "module"));
  ASSIGN_OR_RETURN(dispatch, CompileAny(record, "dispatch"));
  ASSIGN_OR_RETURN(import_error, CompileAny(record, "import-error"));
  ASSIGN_OR_RETURN(warning, CompileAny(record, "warning"));
  return absl::OkStatus();
}

absl::Status Catalogue::AddPatterns(const std::string& source, Signature& signature) const {
  std::vector<absl::string_view> names;
  if (!absl::StrContains(source, Pattern::kAnyPackage)) {
    names.emplace_back();
  } else {
    for (const auto& [name, sets] : packages) names.emplace_back(name);
  }
  for (const absl::string_view name : names) {
    ASSIGN_OR_RETURN(auto patterns, Pattern::Parse(source, kinds_, name));
    std::ranges::move(patterns, std::back_inserter(signature.patterns));
  }
  return absl::OkStatus();
}

absl::Status Catalogue::AddSignature(const Record& record, Role role) {
  // The reader's own remarks quote no program, and so have no source.
  const bool remark = role == Role::kOther && record.Get("match").empty();
  std::vector<absl::string_view> required;
  if (!remark) required.emplace_back("sample");
  if (role != Role::kFact) required.emplace_back("says");
  if (role != Role::kCrash && role != Role::kAlarm && !remark) required.emplace_back("url");
  if (role == Role::kFault) required.emplace_back("causes");
  RETURN_IF_ERROR(record.Expect(
      required, {"match",   "code", "numbering", "under",   "causes",       "sets",
                 "refutes", "when", "unless",    "excused", "excused-when", "excused-unless",
                 "sample",  "url",  "until",     "line",    "except",       "label",
                 "reads",   "last", "says",      "ends",    "in",           "fallback"}));
  Signature& signature = *signatures.emplace_back(std::make_unique<Signature>());
  signature.id = record.id;
  signature.role = role;
  for (const std::string& source : record.All("match"))
    RETURN_IF_ERROR(AddPatterns(source, signature));
  ASSIGN_OR_RETURN(signature.causes, ReadCauses(record, distinguish));
  const auto earlier = [&](absl::string_view id) -> absl::StatusOr<const Signature*> {
    const auto heading =
        std::ranges::find_if(signatures, [&](const auto& s) { return s->id == id; });
    if (heading == signatures.end())
      return absl::InvalidArgumentError(absl::StrCat("no earlier signature \"", id, "\""));
    (*heading)->is_heading = true;
    return heading->get();
  };
  if (!record.Get("under").empty()) {
    ASSIGN_OR_RETURN(signature.heading, earlier(record.Get("under")));
  }
  for (const std::string& id : record.Words("ends")) {
    ASSIGN_OR_RETURN(signature.ends.emplace_back(), earlier(id));
  }
  signature.raised_in.when = record.Words("in");
  signature.fallback = record.Get("fallback") == "yes";
  signature.condition = {record.Words("when"), record.Words("unless")};
  signature.until = record.Words("until");
  ASSIGN_OR_RETURN(signature.line, CompileAny(record, "line"));
  ASSIGN_OR_RETURN(signature.except, CompileAny(record, "except"));
  ASSIGN_OR_RETURN(signature.reads, CompileAny(record, "reads"));
  signature.only_last = record.Get("last") == "yes";
  signature.label = record.Get("label") == "yes";
  signature.says = record.Get("says");
  signature.sets = ReadSets(record);
  signature.refutes = record.Words("refutes");
  signature.excuse = {record.Words("excused-when"), record.Words("excused-unless")};
  signature.excused = record.Get("excused");
  signature.numbering = record.Get("numbering");
  for (const std::string& sample : record.All("sample")) {
    signature.samples.push_back(absl::StrReplaceAll(sample, {{" // ", "\n"}}));
  }
  signature.url = record.Get("url");
  std::vector<std::string> names = record.All("code");
  names.push_back(record.id);
  for (const std::string& name : names) {
    if (!by_name_.emplace(name, &signature).second) {
      return absl::InvalidArgumentError(absl::StrCat("\"", name, "\" is taken"));
    }
  }
  return absl::OkStatus();
}

}  // namespace gpucompat
