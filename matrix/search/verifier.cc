#include "matrix/search/verifier.h"

#include <algorithm>

#include "matrix/search/searcher.h"

namespace gpucompat {
namespace {

using namespace part;  // NOLINT(google-build-using-namespace): nearly every line names some.

bool IsReplaced(const Assignment& found, const Slot& slot, Parts free) {
  return (free & found.PartOf(slot)) != 0 || (slot.from_image && (free & kImage) != 0);
}

// The scenario with the values that a solution of another has for the free parts.
Assignment Overlay(Assignment given, const Assignment& found, Parts free, bool reopens) {
  if ((free & (kImage | kModule)) != 0) {
    given.image = found.image;
    given.container = found.container;
    given.named_cuda = found.named_cuda;
    given.named_cudnn = found.named_cudnn;
  }
  if ((free & kToolkit) != 0) given.named_cuda = found.cuda->version;
  if ((free & kCudnn) != 0) given.named_cudnn = found.cudnn;
  if ((free & kDriver) != 0) given.driver = found.driver;
  if ((free & kPython) != 0) given.python = found.python;
  if ((free & kGpu) != 0) given.gpus = found.gpus;
  if ((free & (kGlibc | kImage)) != 0) given.glibc = found.glibc;
  given.named |= free & (kDriver | kPython | kGpu);
  for (const Slot& slot : found.slots) {
    const auto position = static_cast<std::size_t>(&slot - found.slots.data());
    const bool is_changed = IsReplaced(found, slot, free);

    const bool is_required = slot.term == nullptr || slot.is_open;
    if (!is_changed && (!is_required || (free & kDependencies) == 0 || reopens)) continue;
    if (position > given.slots.size()) break;
    if (position == given.slots.size()) given.slots.emplace_back();
    Slot& own = given.slots[position] = slot;
    own.builds = {std::exchange(own.build, nullptr)};
    own.is_open = false;
  }
  return given;
}

// Scenarios that differ only in the meaning of such a package are one.
Parts ReplacedPackages(const Assignment& found, Parts free) {
  Parts replaced = 0;
  for (const Slot& slot : found.slots)
    replaced |= IsReplaced(found, slot, free) ? found.PartOf(slot) : 0;
  return replaced;
}

// Gives a solution the builds of `given`, and returns the parts that have changed. Nothing if
// other builds would decide which packages there are, or which of the system's libraries are tried.
std::optional<Parts> TakeBuilds(const Assignment& given, Assignment& solution) {
  if (given.slots.size() != solution.slots.size()) return std::nullopt;
  const auto role = [](const Slot& slot) {
    return std::tie(slot.package, slot.name, slot.required_by, slot.is_secondary, slot.from_image);
  };
  Parts changed = 0;
  for (const Slot& slot : given.slots) {
    Slot& own = solution.slots[static_cast<std::size_t>(&slot - given.slots.data())];
    if (slot.is_open || slot.builds.empty() || role(slot) != role(own)) return std::nullopt;
    const bool stays = std::ranges::count(slot.builds, own.build) > 0;
    if (stays && slot.origin == own.origin) continue;
    const Build* build = stays ? own.build : slot.builds[0];
    const auto is_absent = [&](const Need& need) {
      return need.followed != nullptr && slot.Takes(need) &&
             given.FindSlot(need.project) == nullptr;
    };
    if (build->UsesSystemLibraries() || own.build->UsesSystemLibraries() ||
        std::ranges::any_of(build->needs(), is_absent))
      return std::nullopt;
    own = slot;
    own.build = build;
    changed |= given.PartOf(slot) | kEnvironment | kLenders;
  }
  return changed;
}

}  // namespace

const Assignment& Given(const Question& question, std::size_t scenario, Parts free) {
  const Scenario& own = question.scenario(scenario);
  return (free & kDependencies) != 0 ? own.asked : own.picked;
}

bool HoldsIn(const Question& question, std::size_t scenario, const Assignment* given,
             const Goal& goal, Assignment& solution) {
  const std::optional<Parts> builds = given == nullptr ? 0 : TakeBuilds(*given, solution);
  if (!builds || question.has_ambiguous_python()) return false;
  const Parts kept = goal.free | ((goal.free & (kImage | kModule)) != 0 ? kToolkit | kCudnn : 0);
  const Parts host = question.ambiguous_host_parts() & ~kept;
  question.SetHost(scenario, host, solution);
  Report report;
  return !ApplyRules(solution, host | *builds, goal.tolerated, false, report);
}

std::optional<Parts> Verifier::Refute(const Solution& found) {
  moved_.reset();
  const Parts replaced =
      questions_[0]->has_ambiguous_packages() ? ReplacedPackages(found.a, goal_.free) : 0;
  if (refuter_.first != nullptr && (refuter_.first->VariedIn(refuter_.second) & replaced) == 0) {
    if (const auto conflict = RefuteIn(*refuter_.first, refuter_.second, found)) return conflict;
  }
  for (const Question* question : questions_) {
    for (std::size_t i = question == questions_[0] ? 1 : 0; i < question->size(); ++i) {
      if ((question->VariedIn(i) & replaced) != 0 || refuter_ == std::pair(question, i)) continue;
      if (const auto conflict = RefuteIn(*question, i, found)) return conflict;
    }
  }
  return std::nullopt;
}

std::optional<Parts> Verifier::RefuteIn(const Question& question, std::size_t index,
                                        const Solution& found) {
  if (&question == questions_[0] && CarriesOver(index, found)) return std::nullopt;
  std::optional<Parts> conflict = SearchAgain(question, index, found, false);
  // Another meaning of a package may work with the releases that an installer takes for it.
  if (conflict && (goal_.free & kDependencies) != 0 && question.VariedIn(index) != 0) {
    const std::optional<Parts> reopened = SearchAgain(question, index, found, true);
    if (!reopened) return std::nullopt;
    const Parts named = OfSlot(Given(question, index, goal_.free).slots.size()) - 1;
    *conflict |= *reopened & (named | ReleasesOf(named) | kBuildLibraries | kBuildPythons);
  }
  if (conflict) refuter_ = {&question, index};
  return conflict;
}

// Without a search: only the rules that read what differs run again.
bool Verifier::CarriesOver(std::size_t index, const Solution& found) {
  const Question& question = *questions_[0];
  if (!moved_) {
    moved_ = found.a;
    moved_to_ = 0;
  }
  std::optional<Assignment> builds;
  if (!question.DifferOnlyInHost(std::exchange(moved_to_, index), index))
    builds = Overlay(Given(question, index, goal_.free), found.a, goal_.free, false);
  if (!HoldsIn(question, index, PointerTo(builds), goal_, *moved_)) moved_.reset();
  return moved_.has_value();
}

std::optional<Parts> Verifier::SearchAgain(const Question& question, std::size_t index,
                                           const Solution& found, bool reopens) {
  const Goal fixed{.tolerated = goal_.tolerated};
  const auto keep = [&](const Solution& other) {
    if (&question == questions_[0]) moved_ = other.a;
    return std::optional<Parts>();
  };
  return Searcher(Overlay(Given(question, index, goal_.free), found.a, goal_.free, reopens), fixed,
                  effort_, keep)
      .Run()
      .conflict;
}

}  // namespace gpucompat
