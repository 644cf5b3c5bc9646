// Whether a solution of one scenario also is one of every other, in every question.
#pragma once

#include <optional>
#include <utility>

#include "matrix/search/search.h"

namespace gpucompat {

// The assignment from which a search of that scenario starts.
const Assignment& Given(const Question& question, std::size_t scenario, Parts free);

class Verifier {
 public:
  // All three must outlive it.
  Verifier(absl::Span<const Question* const> questions, const Goal& goal, Effort& effort)
      : questions_(questions), goal_(goal), effort_(effort) {}

  // The conflict of a scenario in which `found`, a solution of the first question's first, fails.
  std::optional<Parts> Refute(const Solution& found);

 private:
  std::optional<Parts> RefuteIn(const Question& question, std::size_t index, const Solution& found);
  bool CarriesOver(std::size_t index, const Solution& found);
  std::optional<Parts> SearchAgain(const Question& question, std::size_t index,
                                   const Solution& found, bool reopens);

  absl::Span<const Question* const> questions_;
  const Goal& goal_;
  Effort& effort_;
  // The scenario that refuted one solution is the likeliest to refute the next.
  std::pair<const Question*, std::size_t> refuter_{};
  // The solution that is being verified, as it holds in scenario `moved_to_` of the first question.
  std::optional<Assignment> moved_;
  std::size_t moved_to_ = 0;
};

}  // namespace gpucompat
