#include "matrix/search/search.h"

#include <algorithm>
#include <ranges>

#include "matrix/search/searcher.h"
#include "matrix/spec/names.h"

namespace gpucompat {
namespace {

using namespace part;  // NOLINT(google-build-using-namespace): nearly every line names some.

constexpr std::array kHostOrder = {kToolkit, kDriver, kCudnn, kGpu, kPython};

bool IsReplaced(const Assignment& found, const Slot& slot, Parts free) {
  return (free & found.PartOf(slot)) != 0 || (slot.from_image && (free & kImage) != 0);
}

// What decides which libraries there are to borrow.
Parts Lenders(const Assignment& a, Parts free) {
  Parts parts = kBuildLibraries;
  for (const Slot& slot : a.slots) {
    const Parts own = slot.MayLend() ? a.PartOf(slot) : 0;
    parts |= own;
    if (own == 0 || slot.package == nullptr || (!slot.is_open && (free & own) == 0)) continue;
    for (const Package* brought : slot.package->LendersRequired(a.platform)) {
      const Slot* present = a.FindSlot(brought->name());
      if (present == nullptr || !present->MayLend()) parts |= ReleasesOf(own);
    }
  }
  return parts;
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

// What follows from the names alone fails before any value is chosen.
std::optional<Result> RefuseByNames(const Question& question, const Goal& goal) {
  Parts free = goal.free;
  if (goal.replaces && (free & (kImage | kModule)) != 0) free |= kToolkit | kCudnn;
  free |= goal.ignored;
  for (const Ground& ground : question.grounds()) {
    if (ground.severity > goal.tolerated && (ground.about & free) == 0)
      return Result{ground.about, ground.severity};
  }
  return std::nullopt;
}

const Assignment& Given(const Question& question, std::size_t index, Parts free) {
  const Scenario& scenario = question.scenario(index);
  return (free & kDependencies) != 0 ? scenario.asked : scenario.picked;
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

// A failure that a rule only foresees is explained once the other parts have values.
bool ExplainsFailure(const Assignment& a) {
  std::vector<Ground> grounds;
  Report report(&grounds);
  return ApplyRules(a, a.chosen, v1::SEVERITY_UNKNOWN, false, report).has_value();
}

}  // namespace

Searcher::Searcher(Assignment given, const Goal& goal, Effort& effort, OnSolution visit)
    : found_{std::move(given)}, goal_(goal), effort_(effort), visit_(visit) {
  if (Frees(kGlibc) || (Frees(kImage) && goal.replaces)) {
    a_.glibc.reset();
    a_.named &= ~kGlibc;
  }
  if (Frees(kGpu) && goal.replaces) a_.gpus.clear();
  a_.named |= goal.free & (kDriver | kPython | kGpu);
  by_name_ = a_.named;
  image_first_ = !Frees(kImage) || std::ranges::any_of(goal.images, [](const ImageChoice& one) {
    return !one.image->framework.empty();
  });
}

Result Searcher::Run() {
  const Parts given = (a_.named & ~goal_.free) | kRuntime | (Frees(kModule) ? 0 : kModule);
  return {Try(given), least_refused_};
}

std::optional<Parts> Searcher::Try(Parts added) {
  constexpr std::int64_t kStepsBetweenAsking = 256;
  if (--effort_.steps % kStepsBetweenAsking == 0 && effort_.must_stop && effort_.must_stop())
    effort_.steps = 0;
  if (effort_.spent()) return 0;
  if (added == reusable_with_ && LastHoldsWith(added)) {
    // A conflict that names a later part asks for another value of that.
    const std::optional<Parts> outcome = visit_(*last_);
    if (!outcome || (*outcome & last_->a.chosen & ~(a_.chosen | added)) == 0) return outcome;
  }
  const Parts before = std::exchange(a_.chosen, a_.chosen | added);
  const Parts decided = found_.decided;
  if ((added & goal_.free) != 0) {
    found_.decided = a_.chosen | kReleases | kDependencies;
    last_free_ = added;
  }
  const std::size_t slots = a_.slots.size();
  Report report;
  std::optional<Parts> outcome;
  if (const auto refusal = ApplyRules(a_, added, goal_.tolerated, installs_only_, report)) {
    least_refused_ = std::min(least_refused_, refusal->severity);
    outcome = refusal->parts;
  } else {
    if ((added & kPackages) != 0) AddRequired(added);
    outcome = stops_early_ ? visit_(found_) : Choose(NextPart());
  }
  while (a_.slots.size() > slots) a_.slots.pop_back();
  a_.chosen = before;
  found_.decided = decided;
  return outcome;
}

// Only the rules that read the part need run again.
bool Searcher::LastHoldsWith(Parts added) {
  Assignment& a = last_->a;
  if (added == kToolkit) std::tie(a.cuda, a.named_cuda) = std::tie(a_.cuda, a_.named_cuda);
  if (added == kCudnn) std::tie(a.cudnn, a.named_cudnn) = std::tie(a_.cudnn, a_.named_cudnn);
  if (added == kDriver) a.driver = a_.driver;
  if (added == kPython) a.python = a_.python;
  if (added == kGpu) std::tie(a.gpus, last_->hardware) = std::tie(a_.gpus, found_.hardware);
  Report report;
  return !ApplyRules(a, added, goal_.tolerated, false, report);
}

std::optional<Parts> Searcher::Visit() {
  const std::optional<Parts> outcome = visit_(found_);
  if (outcome && (*outcome & last_free_) != 0 && std::ranges::count(kHostOrder, last_free_) > 0) {
    last_ = found_;
    reusable_with_ = last_free_;
  }
  return outcome;
}

// Parts with one value come before those with many, and free ones before those left out.
Parts Searcher::NextPart() const {
  const Parts open = ~a_.chosen;
  if ((open & kImageName) != 0 && image_first_) return kImage;
  Parts varied = 0;
  Parts add_on = 0;
  for (const Slot& slot : a_.slots) {
    const Parts own = a_.PartOf(slot) & open;
    if (own != 0 && !slot.is_open && !Frees(own)) return own;
    if (varied == 0) varied = own;
    if (installs_only_ && add_on == 0 && slot.term != nullptr && slot.package != nullptr &&
        !slot.package->is_framework())
      add_on = own;
  }
  // An installer takes an add-on's newest release, and the framework that it pins.
  if (add_on != 0) return add_on;
  if (varied != 0) return varied;
  if ((open & kEnvironment) != 0) return kEnvironment;
  if (installs_only_) return open & kPython;
  if ((open & kImageName) != 0) return kImage;
  if ((open & kModule) != 0) return kModule;
  const bool has_image = a_.image != nullptr;
  if ((open & kToolkit & ~goal_.free) != 0 && (a_.named_cuda || has_image)) return kToolkit;
  if ((open & kCudnn & ~goal_.free) != 0 && (a_.named_cudnn || has_image)) return kCudnn;
  for (const Parts wanted : goal_.order) {
    if ((open & wanted) != 0) return wanted;
  }
  if ((open & kPython & goal_.free) != 0) return kPython;
  for (const Parts among : {goal_.free, ~Parts{0}}) {
    for (const Parts wanted : kHostOrder) {
      if ((open & wanted & among) != 0) return wanted;
    }
  }
  return 0;
}

std::optional<Parts> Searcher::Choose(Parts next) {
  if (Frees(next)) reusable_with_ = 0;
  switch (next) {
    case 0:
      return Visit();
    case kEnvironment: {
      std::optional<Parts> outcome = Try(kEnvironment | kLenders);
      if (!outcome) return outcome;
      if ((*outcome & kEnvironment) != 0) *outcome |= (a_.chosen & kPackages) | kReleases;
      if ((*outcome & kLenders) != 0) *outcome |= Lenders(a_, goal_.free);
      return outcome;
    }
    case kImage:
      return ChooseImage();
    case kModule:
      return ChooseModule();
    case kPython:
      return ChoosePython();
    case kToolkit:
      return ChooseToolkit();
    case kCudnn:
      return ChooseCudnn();
    case kDriver:
      return ChooseDriver();
    case kGpu:
      return ChooseGpu();
    default:
      return ChooseBuild(part::SlotOf(next));
  }
}

Result Search(const Question& question, std::size_t scenario, const Goal& goal, Effort& effort,
              OnSolution visit) {
  return Searcher(Given(question, scenario, goal.free), goal, effort, visit).Run();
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

Result SearchAll(absl::Span<const Question* const> questions, const Goal& goal, Effort& effort,
                 OnSolution visit) {
  for (const Question* question : questions) {
    if (const auto refused = RefuseByNames(*question, goal)) return *refused;
  }
  const Goal fixed{.tolerated = goal.tolerated};
  const bool reopens = questions[0]->has_ambiguous_packages();
  // The scenario that refuted one solution is the likeliest to refute the next.
  std::pair<const Question*, std::size_t> refuter{};
  // The solution that is being verified, as it holds in the scenario `moved_to` of the first
  // question.
  std::optional<Assignment> moved;
  std::size_t moved_to = 0;
  const auto refute = [&](const Question* question, std::size_t index,
                          const Solution& found) -> std::optional<Parts> {
    const bool is_first = question == questions[0];
    const auto overlay = [&](bool reopened) {
      return Overlay(Given(*question, index, goal.free), found.a, goal.free, reopened);
    };
    if (is_first) {
      if (!moved) {
        moved = found.a;
        moved_to = 0;
      }
      const auto builds = question->DifferOnlyInHost(std::exchange(moved_to, index), index)
                              ? std::nullopt
                              : std::optional(overlay(false));
      if (HoldsIn(*question, index, PointerTo(builds), goal, *moved)) return std::nullopt;
      moved.reset();
    }
    const auto keep = [&](const Solution& other) {
      if (is_first) moved = other.a;
      return std::optional<Parts>();
    };
    const auto search = [&](bool reopened) {
      return Searcher(overlay(reopened), fixed, effort, keep).Run().conflict;
    };
    std::optional<Parts> conflict = search(false);
    // Another meaning of a package may work with the releases that an installer takes for it.
    if (conflict && (goal.free & kDependencies) != 0 && question->VariedIn(index) != 0) {
      const std::optional<Parts> reopened = search(true);
      const Parts named = OfSlot(Given(*question, index, goal.free).slots.size()) - 1;
      conflict = reopened
                     ? std::optional(*conflict | (*reopened & (named | ReleasesOf(named) |
                                                               kBuildLibraries | kBuildPythons)))
                     : std::nullopt;
    }
    if (conflict) refuter = {question, index};
    return conflict;
  };
  const auto verify = [&](const Solution& found) -> std::optional<Parts> {
    moved.reset();
    const Parts replaced = reopens ? ReplacedPackages(found.a, goal.free) : 0;
    if (refuter.first != nullptr && (refuter.first->VariedIn(refuter.second) & replaced) == 0) {
      if (const auto conflict = refute(refuter.first, refuter.second, found)) return conflict;
    }
    for (const Question* question : questions) {
      for (std::size_t i = question == questions[0] ? 1 : 0; i < question->size(); ++i) {
        if ((question->VariedIn(i) & replaced) != 0 || refuter == std::pair(question, i)) continue;
        if (const auto conflict = refute(question, i, found)) return conflict;
      }
    }
    return visit(found);
  };
  return Searcher(Given(*questions[0], 0, goal.free), goal, effort, verify).Run();
}

Assignment Pick(const Assignment& asked) {
  Assignment picked = asked;
  const auto is_open = [](const Slot& slot) {
    return slot.is_open || std::ranges::any_of(slot.builds[0]->needs(), &Need::followed);
  };
  if (std::ranges::none_of(asked.slots, is_open)) return picked;
  const Goal goal{.tolerated = v1::SEVERITY_UNKNOWN};
  Effort effort;
  const auto keep = [&](const Solution& found) {
    picked.slots = found.a.slots;
    for (Slot& slot : picked.slots) {
      const Build& build = *std::exchange(slot.build, nullptr);
      slot.origin = build.version;
      if (!std::exchange(slot.is_open, false) || build.part_of_image) continue;
      // An installer picks a file, whatever libraries then come with it or load from it.
      slot.from_image = false;
      slot.builds.clear();
      const std::string name = slot.package->InstallName(std::string(slot.name));
      const bool is_plain = Searcher::IsPlain(build, name, *asked.stack);
      for (const Build& other : *slot.package->Listed(build.version, asked.platform)) {
        if (is_plain ? Searcher::IsPlain(other, name, *asked.stack)
                     : other.variant == build.variant && other.package == name)
          slot.builds.push_back(&other);
      }
    }
    return std::optional<Parts>();
  };
  Searcher searcher(asked, goal, effort, keep);
  searcher.installs_only_ = true;
  searcher.Run();
  return picked;
}

bool Installs(const Assignment& picked) {
  const Goal goal{.tolerated = v1::SEVERITY_UNKNOWN};
  Effort effort;
  const auto stop = [](const Solution&) { return std::optional<Parts>(); };
  Searcher searcher(picked, goal, effort, stop);
  searcher.installs_only_ = true;
  return !searcher.Run().conflict;
}

Assignment CompleteAnyway(const Assignment& picked, Report& report) {
  Assignment a = picked;
  // Of a wheel's several libraries, the one that its host selects is the one to speak of.
  for (Slot& slot : a.slots) {
    const Slot* host = slot.builds.empty() ? nullptr : a.FindSlot(slot.builds[0]->bound_to);
    if (host == nullptr || host->builds.empty() || !host->builds[0]->cuda) continue;
    const auto* own = std::ranges::find_if(slot.builds, [&](const Build* build) {
      return build->for_cuda && build->for_cuda->Contains(host->builds[0]->cuda->value.Series());
    });
    if (own != slot.builds.end()) slot.builds = {*own};
  }
  const auto keep = [&](const Solution& found) {
    a = found.a;
    return std::optional<Parts>();
  };
  Effort effort;
  Parts skipped = 0;
  bool has_failed = false;
  for (Parts next = kRuntime; next != 0;) {
    bool has_value = false;
    for (const v1::Severity tolerated :
         {v1::SEVERITY_WARNING, v1::SEVERITY_UNKNOWN, v1::SEVERITY_ERROR}) {
      // A Python or GPU that was left out is worth naming only if nothing else is at fault.
      if (has_value || (has_failed && (next & (kPython | kGpu)) != 0)) break;
      const Goal goal{.tolerated = tolerated};
      Searcher searcher(a, goal, effort, keep);
      searcher.stops_early_ = true;
      has_value = !(next == kRuntime ? searcher.Run().conflict : searcher.Choose(next));
      has_failed |= has_value && tolerated == v1::SEVERITY_ERROR && ExplainsFailure(a);
    }
    if (!has_value && (next & kPackages) != 0) {
      const auto position = part::SlotOf(next);
      if (!std::exchange(has_failed, true))
        report.Fail(cause::kPackageConflict, "no-release-left", {}, a.slots[position].name);
    }
    if (!has_value) skipped |= next;
    const Goal none;
    Searcher searcher(a, none, effort, keep);
    searcher.a_.chosen |= skipped;
    next = effort.spent() ? 0 : searcher.NextPart();
  }
  return a;
}

}  // namespace gpucompat
