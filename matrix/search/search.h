// The one search. It gives a value to each part in turn, and applies each rule as soon as the parts
// that it reads have theirs.
//
// A failure is a conflict: the parts whose values it follows from. The search goes straight back to
// the last of them, and passes over every build or image that is alike in what was read of it.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "matrix/search/question.h"

namespace gpucompat {

namespace part {
// Not parts, but freedoms that a conflict can name as it names parts.
inline constexpr Parts kDependencies = 1U << 15U;  // Ranges and required packages take any release.
inline constexpr Parts kFarBack = 1U << 16U;       // A package goes back more than two series.
}  // namespace part

// An image to try, with the parts in which it differs from the one before it.
struct ImageChoice {
  const ImageContents* image;
  std::uint64_t differences;
};
std::vector<ImageChoice> ChoicesOf(absl::Span<const ImageContents* const> images);

// What a search may do. A part that is named and not free keeps its value, and one that was left
// out takes any that helps.
struct Goal {
  Parts free = 0;  // These take the values below; packages, any build that may be offered.
  v1::Severity tolerated = v1::SEVERITY_WARNING;
  // A fix tries the nearest value first, and its image, module or GPU replaces what was named.
  // Otherwise the newest comes first, and is added to it.
  bool replaces = false;
  Parts ignored = 0;  // Of Question::grounds, those that are about these.
  std::function<bool(const Slot&, const Build&)> admits;  // Narrows free packages, if set.
  bool keeps_release = false;                             // So does this, to their origin.
  bool only_far_back = false;            // And this, to the releases that kFarBack adds.
  std::optional<bool> system_libraries;  // And this, to those that take them or not.
  std::vector<Parts> order;              // Of the parts below, if it matters.

  absl::Span<const Version> toolkits, cudnns, pythons;  // Oldest first.
  absl::Span<const Version> drivers;                    // These and the rest in the order to try.
  absl::Span<const Hardware> hardware;
  absl::Span<const ImageChoice> images;
  absl::Span<const Module* const> modules;
};

// An assignment on which the search has decided, with what was chosen for it by name.
struct Solution {
  Assignment a;
  const Hardware* hardware = nullptr;
  const Module* module = nullptr;
  Parts decided = 0;  // All that was chosen up to the last free part.
};

// How a search ended.
struct Result {
  std::optional<Parts> conflict;  // Unset if a solution ended it.
  // The least severity that it refused: what must be tolerated for any other outcome.
  v1::Severity least_refused = v1::SEVERITY_ERROR;
};

// Returns nothing to end the search, or else a conflict with which it goes on. The solution is
// valid only during the call.
using OnSolution = absl::FunctionRef<std::optional<Parts>(const Solution&)>;

// Bounds the work on one question. Once it is spent, every search ends with an empty conflict.
struct Effort {
  std::int64_t steps = 3000000;
  std::function<bool()> must_stop;  // If set, it is asked often, and spends the rest.
  bool spent() const { return steps <= 0; }
};

// Visits the solutions of one scenario, in order, whatever Question::grounds says.
Result Search(const Question& question, std::size_t scenario, const Goal& goal, Effort& effort,
              OnSolution visit);
// Gives a solution the host of another scenario, and with `given` the builds of that, and returns
// whether it still is one. If not, it is spoilt, and the scenario may have another. `given` may be
// null if the two differ only in their host.
bool HoldsIn(const Question& question, std::size_t scenario, const Assignment* given,
             const Goal& goal, Assignment& solution);
// Visits the values of the free parts that work in every scenario of every question. The questions
// must have the same packages.
Result SearchAll(absl::Span<const Question* const> questions, const Goal& goal, Effort& effort,
                 OnSolution visit);

// Whether a free package that is not being fixed may become this build.
bool MayBeChosen(const Slot& slot, const Build& build);

// The stack that a solution amounts to, with the terms that make an installer pick the same.
std::unique_ptr<Question> Restate(const Question& question, const Goal& goal,
                                  const Solution& found);

// The assignment with the releases that an installer takes for its open slots and for what they
// require; unchanged if there are none that go together.
Assignment Pick(const Assignment& asked);
// Whether there are such releases.
bool Installs(const Assignment& picked);

// For a scenario without a solution: the likeliest value for each part, as far as it fails no
// sooner than it must, so that the rules can say all that is wrong.
Assignment CompleteAnyway(const Assignment& picked, Report& report);

}  // namespace gpucompat
