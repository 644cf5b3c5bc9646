// What is known about logs: the contents of data/signatures/, whose README has the format.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "gpucompat/v1/answer.pb.h"
#include "inspect/log/signatures/key_index.h"
#include "inspect/log/signatures/pattern.h"
#include "inspect/log/signatures/records.h"

namespace gpucompat {

// Things that a log showed, by name. A flag's value is empty.
using Notes = std::map<std::string, std::string, std::less<>>;

// Holds when one of each `when` entry's "a|b" alternatives is noted and nothing in `unless` is.
// An alternative is a name, or "name=value".
struct Condition {
  std::vector<std::string> when;
  std::vector<std::string> unless;
  bool Holds(const Notes& notes) const;
};

inline constexpr int kNamesTheCause = 80;  // From this weight on, a message leaves no real doubt.

struct WeightedCause {
  std::string cause;
  int weight = 0;  // 1 to 100.
};

// A family of messages.
struct Signature {
  enum class Role : std::uint8_t {
    kFault,     // A failure, or a run on the CPU.
    kLimit,     // Works, with a limit.
    kHarmless,  // Looks alarming and is not.
    kFact,      // Tells something of the stack.
    kOther,     // A failure, or a gap in the log, that says nothing of the stack.
    kCrash,     // A sign of failure, unless it is part of a known message.
    kAlarm,     // The same, but only in a line about the GPU.
  };

  std::string id;
  Role role = Role::kFact;
  std::vector<std::unique_ptr<Pattern>> patterns;
  const Signature* heading = nullptr;  // If set, the message counts only just after that one.
  bool is_heading = false;
  std::vector<const Signature*> ends;  // Headings that nothing after this message is under.
  std::unique_ptr<RE2> line;           // If set, the message's line as written must match it,
  std::unique_ptr<RE2> except;         // and must not match this.
  std::unique_ptr<RE2> reads;      // Its named groups are values too, from the lines as written.
  bool only_last = false;          // Only its last occurrence is kept.
  bool label = false;              // A log level, which says no more than the message after it.
  Condition condition;             // Elsewhere the message is ignored.
  Condition raised_in;             // Over what is noted of the package whose code failed.
  bool fallback = false;           // A general rule, which gives way to any message that says more.
  std::vector<std::string> until;  // Notes, any of which ends the message's force if set after it.
  std::vector<WeightedCause> causes;
  std::string says;
  Notes sets;
  std::vector<std::string> refutes;  // Causes that this message rules out.
  // A fault is harmless where `excuse` holds, for the reason in `excused`.
  Condition excuse;
  std::string excused;
  std::string numbering;  // Whose error codes the value "code" is one of.
  std::vector<std::string> samples;
  std::string url;

  bool conditional() const {
    return !condition.when.empty() || !condition.unless.empty() || !until.empty() || fallback;
  }
  // Whether the line at that position is as `line` and `except` ask.
  bool Accepts(const Window& window, std::size_t position) const;
};

// A rule over a file or folder name as written. Named groups are noted.
struct NameRule {
  std::unique_ptr<RE2> pattern;
  Notes sets;
  std::string signature;  // For a library: the signature that stands for its absence.
};

// A fix that follows from the cause alone. "{name}" stands for a note, and the remedy applies only
// if every such note is there.
struct Remedy {
  std::string id;
  std::vector<std::string> causes;
  Condition condition;
  v1::FixKind kind = v1::FIX_KIND_UNSPECIFIED;
  std::string summary;
  std::vector<std::string> commands;
  bool needs_root = false;
  std::vector<std::string> changes;  // The terms that it changes, for --keep.
  bool fallback = false;             // Gives way to a fix of the matrix that does the same.
  bool is_guess = false;             // The log does not point to it, so it never comes first.
};

class Catalogue {
 public:
  // Errors name the record.
  static absl::StatusOr<std::unique_ptr<Catalogue>> Parse(absl::string_view text);
  static const Catalogue& Bundled();

  const Signature* Find(absl::string_view id) const;
  const Signature* FindCode(absl::string_view numbering, absl::string_view number) const;
  // What is noted of a package that fails; nothing for one that is not listed.
  const Notes& HabitsOf(absl::string_view package) const;

  std::vector<std::unique_ptr<Signature>> signatures;
  std::unique_ptr<const KeyIndex> keys;  // Of the signatures' patterns.
  std::vector<NameRule> libraries;       // The first that matches applies.
  std::vector<NameRule> folders;         // All that match apply.
  std::vector<Remedy> remedies;
  Notes distinguish;  // By cause.
  // The packages that are read beside the frameworks, with what is noted of one that fails.
  std::map<std::string, Notes, std::less<>> packages;
  Notes modules;                      // Their packages, where the names differ.
  std::unique_ptr<RE2> module;        // Some group of it is the module that a path belongs to.
  std::unique_ptr<RE2> dispatch;      // Paths of frames that only pass a call on.
  std::unique_ptr<RE2> warning;       // Lines after which a program goes on.
  std::unique_ptr<RE2> import_error;  // Lines that report a failed import.
  std::unique_ptr<RE2> prefix;        // Timestamps and ranks at the start of a line.
  std::unique_ptr<RE2> gpu_words;     // In folded text.
  std::string date;                   // When the sources were read.

 private:
  absl::Status Add(const Record& record);
  absl::Status AddSettings(const Record& record);
  absl::Status AddPatterns(const std::string& source, Signature& signature) const;
  absl::Status AddSignature(const Record& record, Signature::Role role);

  ValueKinds kinds_;
  std::map<std::string, const Signature*, std::less<>> by_name_;  // By id, and by "cuda 803".
};

}  // namespace gpucompat
