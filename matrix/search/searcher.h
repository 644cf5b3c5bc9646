// The state of one search. search.cc has its steps; the three *_choices.cc have the values that it
// tries.
#pragma once

#include <algorithm>
#include <cstdint>

#include "matrix/rules/rules.h"
#include "matrix/search/search.h"

namespace gpucompat {

// Visits ordered values until `visit` returns true: from the last, or with an `origin` the nearest
// first and newer before older. Returns whether it left out any that are over `most_back` before.
template <typename Values, typename Key>
bool Walk(const Values& values, const Version* origin, Key key, auto visit,
          std::ptrdiff_t most_back = PTRDIFF_MAX) {
  const auto size = std::ssize(values);
  const auto start =
      origin == nullptr
          ? size
          : std::ranges::lower_bound(values, origin->Series(), {}, key) - values.begin();
  const auto at = [&](std::ptrdiff_t index) {
    return visit(values[static_cast<std::size_t>(index)]);
  };
  if (origin == nullptr) most_back = size;
  for (std::ptrdiff_t step = 0; start + step < size || step <= std::min(start, most_back); ++step) {
    if (start + step < size && at(start + step)) return false;
    if (step > 0 && step <= std::min(start, most_back) && at(start - step)) return false;
  }
  return start > most_back;
}

// Each Choose tries values for one part, and returns nothing if a solution ended the search, or
// else the conflict.
class Searcher {
 public:
  Searcher(Assignment given, const Goal& goal, Effort& effort, OnSolution visit);
  Searcher(const Searcher&) = delete;
  Searcher& operator=(const Searcher&) = delete;
  Result Run();

 private:
  friend Assignment Pick(const Assignment& asked);
  friend bool Installs(const Assignment& picked);
  friend Assignment CompleteAnyway(const Assignment& picked, Report& report);
  class Attempts;

  bool Frees(Parts parts) const { return (goal_.free & parts) != 0; }
  // Whether an installer takes this build when it is asked for `name` without a variant.
  static bool IsPlain(const Build& build, const std::string& name, const Stack& stack);

  // Applies the rules to the values that `added` now has, and goes on if they hold.
  std::optional<Parts> Try(Parts added);
  bool LastHoldsWith(Parts added);
  std::optional<Parts> Visit();
  Parts NextPart() const;
  void AddRequired(Parts package);

  std::optional<Parts> Choose(Parts next);
  std::optional<Parts> ChooseBuild(std::size_t position);
  void TryReleases(std::size_t position, Attempts& attempts);
  std::optional<Parts> ChooseImage();
  std::optional<Parts> TryImage(const ImageContents* image, Parts with = 0);
  std::optional<Parts> TryImageWith(const ImageContents& image, const Build& own);
  std::optional<Parts> ChooseModule();
  std::optional<Parts> ChoosePython();
  std::optional<Parts> ChooseToolkit();
  std::optional<Parts> ChooseCudnn();
  std::optional<Parts> ChooseDriver();
  std::optional<Parts> ChooseGpu();

  Solution found_;
  Assignment& a_ = found_.a;
  const Goal& goal_;
  Effort& effort_;
  OnSolution visit_;
  std::vector<ImageChoice> images_;  // The goal's, less those that fail with any packages.
  Parts images_conflict_ = 0;        // Of those that were dropped.
  Parts by_name_ = 0;                // What is named or free, and so not the image's to decide.
  bool image_first_ = true;          // It may decide a package.
  bool installs_only_ = false;       // Only packages and Python, by an installer's rules.
  bool stops_early_ = false;         // One more value is a solution.
  Parts last_free_ = 0;              // Of those that have a value.
  // The last solution, which mostly holds with the next value of `reusable_with_` too.
  std::optional<Solution> last_;
  Parts reusable_with_ = 0;
  v1::Severity least_refused_ = v1::SEVERITY_ERROR;
};

// The conflicts of the values that were tried for one part.
class Searcher::Attempts {
 public:
  // `reads` are the parts that decided which values there are.
  explicit Attempts(Parts own, Parts reads = 0) : own_(own), conflict_(own | reads) {}

  // Returns whether no further value is worth trying.
  bool Add(const std::optional<Parts>& outcome) {
    if (over_) return true;
    over_ = !outcome || (*outcome & own_) == 0;
    conflict_ = over_ ? outcome : *conflict_ | *outcome;
    return over_;
  }
  void Read(Parts parts) { Add(own_ | parts); }
  bool over() const { return over_; }
  const std::optional<Parts>& outcome() const { return conflict_; }

 private:
  Parts own_;
  std::optional<Parts> conflict_;
  bool over_ = false;
};

}  // namespace gpucompat
