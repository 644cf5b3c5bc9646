#include "matrix/search/fixes.h"

#include <algorithm>
#include <bit>
#include <ranges>
#include <set>

#include "absl/container/flat_hash_set.h"
#include "matrix/search/alternatives.h"
#include "matrix/search/verdict.h"
#include "matrix/spec/terms.h"

namespace gpucompat {
namespace {

using namespace part;  // NOLINT(google-build-using-namespace): nearly every line names some.

constexpr std::size_t kMostOfOneKind = 3;

enum class Rank : std::uint8_t {
  kNone,
  kModule,
  kPackage,
  kImage,
  kToolkit,
  kFarBack,
  kSystem,
  kHardware
};

struct Cost {
  Rank rank;
  int parts;
  Parts set;
  auto operator<=>(const Cost&) const = default;
};

struct Found {
  Cost cost;
  std::int64_t distance;
  Change change;
};

bool Contains(Parts set, Parts subset) { return (set & subset) == subset; }

// What was changed from `before`, on the host of `other`.
Stack OnHostOf(const Stack& other, const Stack& before, Stack changed) {
  std::tie(changed.driver, changed.gpus, changed.instances, changed.os, changed.arch,
           changed.runtime) =
      std::tie(other.driver, other.gpus, other.instances, other.os, other.arch, other.runtime);
  changed.node_image = other.node_image;
  const bool keeps_libraries = changed.image == before.image && changed.modules == before.modules;
  if (keeps_libraries && changed.cuda == before.cuda && other.cuda) changed.cuda = other.cuda;
  if (keeps_libraries && changed.cudnn == before.cudnn && other.cudnn) changed.cudnn = other.cudnn;
  return changed;
}

// The stacks in which one package that nothing requires has its name for another CUDA major, the
// newest major first, at the nearest release.
std::vector<Stack> WithOtherCudaNames(const Question& question, auto keeps) {
  const BuildIndex& builds = question.matrix().builds();
  const Assignment& present = question.newest();
  std::vector<Stack> stacks;
  for (const Slot& slot : present.slots) {
    if (slot.term == nullptr || slot.package == nullptr || slot.builds.empty() ||
        !IsOfKind(slot.name, NameKind::kByCuda) || keeps(slot.package->name()) ||
        std::ranges::any_of(present.slots, [&](const Slot& other) {
          return !other.builds.empty() &&
                 std::ranges::count(other.builds[0]->needs(), slot.package->name(),
                                    &Need::project) > 0;
        }))
      continue;
    const std::vector<std::string> projects = builds.Projects();
    for (const std::string& name : std::views::reverse(projects)) {
      if (!AreOneForTwoCudas(name, slot.package->name()) || builds.Releases(name).empty() ||
          present.FindSlot(name) != nullptr)
        continue;
      const std::set<Version>& releases = builds.Releases(name);
      const auto nearest = releases.lower_bound(slot.builds[0]->version);
      Stack& stack = stacks.emplace_back(question.stack());
      *std::ranges::find(stack.packages, *slot.term) = {
          name + slot.term->name.substr(WithoutExtras(slot.name).size()),
          nearest == releases.end() ? *releases.rbegin() : *nearest};
      if (!Works(Judge(Question(question.matrix(), stack)))) stacks.pop_back();
    }
  }
  return stacks;
}

class FixFinder {
 public:
  // `base` is the rank of what `question` has changed already. `known` are the fixes so far.
  FixFinder(const Question& question, const std::vector<std::string>& keep,
            const std::vector<Stack>& hosts, Rank base, Effort& effort, std::vector<Found>& known)
      : question_(question),
        hosts_(hosts),
        alternatives_(&question, &keep),
        base_(base),
        effort_(effort),
        found_(known) {
    for (const Stack& host : hosts) {
      on_hosts_.push_back(std::make_unique<Question>(
          question.matrix(), OnHostOf(host, question.stack(), question.stack())));
      questions_.push_back(on_hosts_.back().get());
    }
    for (const Found& earlier : found_) working_.push_back(earlier.cost.set);
  }

  void Run(Parts first) {
    std::set<Cost> queue = {CostOf(first)};
    absl::flat_hash_set<std::uint64_t> seen;
    while (!queue.empty() && !effort_.spent()) {
      const Cost turn = queue.extract(queue.begin()).value();
      const Parts set = turn.set;
      if (std::ranges::any_of(working_, [&](Parts fix) { return Contains(set, fix); })) continue;
      if (IsOutdone(turn)) {
        if (const std::optional<Cost> later = NextTurn(turn)) queue.insert(*later);
        continue;
      }
      const std::optional<Parts> wanted = Try(set);
      if (!wanted && base_ != Rank::kNone) return;
      for (const Parts change : alternatives_.changes()) {
        if (wanted && (change & *wanted) != 0 && GoTogether(set | change) &&
            seen.insert(static_cast<std::uint64_t>(set | change)).second)
          queue.insert(CostOf(set | change));
      }
    }
  }

  // Where the versions are fine and only files are missing: other ways of getting them.
  void SupplyFiles() {
    for (const Parts change : alternatives_.changes()) {
      if ((change & (kModule | kImage | kPackages)) == 0) continue;
      Goal goal = alternatives_.GoalFor(change);
      goal.system_libraries = false;
      if ((change & kPackages) == 0 || SlotOf(change).builds[0]->UsesSystemLibraries())
        Offer(change, goal);
    }
  }

  Parts absent = 0;  // Libraries for which a version must be named, if they are still needed.

 private:
  const Slot& SlotOf(Parts package) const {
    const auto position = part::SlotOf(package);
    return question_.scenario(0).picked.slots[position];
  }

  Cost CostOf(Parts set) const {
    const bool in_image = question_.image() != nullptr || (set & kImage) != 0;
    Rank rank = base_;
    for (const auto& [parts, own] : {std::pair(kModule, Rank::kModule),
                                     {kPackages | kDependencies | kPython | kCudnn, Rank::kPackage},
                                     {kImage, Rank::kImage},
                                     {kToolkit | (in_image ? kCudnn : 0), Rank::kToolkit},
                                     {kFarBack, Rank::kFarBack},
                                     {kDriver | kGlibc, Rank::kSystem},
                                     {kGpu, Rank::kHardware}}) {
      if ((set & parts) != 0) rank = std::max(rank, own);
    }
    return {rank,
            std::popcount(static_cast<std::uint64_t>(set & ~(kFarBack | (kImage ^ kImageName)))),
            set};
  }

  // Whether a fix of this cost would not be offered, beside one of its kind with fewer parts.
  bool IsOutdone(const Cost& cost) const {
    return cost.parts > 1 && std::ranges::any_of(found_, [&](const Found& fix) {
             return fix.cost.rank == cost.rank && fix.cost.parts < cost.parts;
           });
  }

  // Such a set matters only as part of a dearer one, so it waits for the cheapest of those.
  std::optional<Cost> NextTurn(const Cost& turn) const {
    std::optional<Cost> next;
    for (const Parts change : alternatives_.changes()) {
      Cost larger = CostOf(turn.set | change);
      larger.set = turn.set;
      if (larger.rank > turn.rank && (!next || larger < *next)) next = larger;
    }
    return next;
  }

  // A module replaces the libraries, as does an image where there was none.
  bool GoTogether(Parts set) const {
    const bool replaces =
        (set & kModule) != 0 || ((set & kImage) != 0 && question_.stack().image.empty());
    return !Contains(set, kModule | kImage) &&
           (!replaces || (set & (kToolkit | kCudnn | kGlibc)) == 0) &&
           ((set & kFarBack) == 0 || (set & kPackages) != 0) &&
           ((set & kDependencies) == 0 || (set & (kPackages | kPython)) == 0);
  }

  // All that a known failure of the set follows from; nothing if none is known.
  std::optional<Parts> KnownFailure(Parts set) const {
    for (const auto& [freed, wanted] : failures_) {
      if (Contains(set, freed) && (set & wanted) == 0) return freed | wanted;
    }
    return std::nullopt;
  }

  // Returns the changes of which one more is needed; nothing if the set is a fix.
  std::optional<Parts> Try(Parts set) {
    if (const std::optional<Parts> known = KnownFailure(set)) return *known & ~set;
    Goal goal = alternatives_.GoalFor(set);
    // Beside a second free package, a nearer release may yet work with a far one of that.
    const std::optional<Parts> nearer =
        std::has_single_bit(static_cast<std::uint64_t>(set & kPackages))
            ? KnownFailure(set & ~kFarBack)
            : std::nullopt;
    goal.only_far_back = nearer.has_value();
    const std::optional<Parts> conflict = Offer(set, goal);
    if (conflict) {
      Parts wanted = *conflict;
      const Assignment& present = question_.scenario(0).picked;
      for (const Slot& slot : present.slots) {
        if (slot.term == nullptr || slot.term->range)
          wanted |= (wanted & present.PartOf(slot)) != 0 ? kDependencies : 0;
      }
      if ((wanted & kPackages & ~(OfSlot(present.slots.size()) - 1)) != 0) wanted |= kDependencies;
      // Python moves what an installer picks, and another package makes it pick anew.
      if ((wanted & kDependencies & ~goal.free) != 0) wanted |= kPackages | kPython;
      if ((wanted & (kToolkit | kCudnn)) != 0) wanted |= kModule;
      if ((wanted & (kToolkit | kCudnn | kGlibc | kImage)) != 0) wanted |= kImage;
      wanted |= nearer.value_or(0);
      return failures_.emplace_back(set & wanted, wanted & ~set).second;
    }
    working_.push_back(set);
    // A package that takes the system's libraries may go on doing so, or bring its own.
    if ((set & (set - 1)) == 0 && (set & kPackages) != 0 && base_ == Rank::kNone &&
        !SlotOf(set).builds.empty() && SlotOf(set).builds[0]->UsesSystemLibraries() &&
        !is_same_release_) {
      goal.system_libraries = !took_system_;
      Offer(set, goal);
    }
    return std::nullopt;
  }

  // Adds the first solution that passes when it is judged again.
  std::optional<Parts> Offer(Parts set, const Goal& goal) {
    std::optional<Change> change;
    std::int64_t distance = 0;
    const Result result = SearchAll(questions_, goal, effort_, [&](const Solution& solution) {
      for (const Slot& slot : solution.a.slots) {
        if (IsKeptAndMoved(slot)) return std::optional(solution.a.PartOf(slot) | kReleases);
      }
      change = Confirm(question_, goal, solution);
      if (!change) return std::optional(solution.decided | solution.a.named | kToolkit | kCudnn);
      distance = DistanceOf(set, solution.a);
      return std::optional<Parts>();
    });
    if (result.conflict) return result.conflict;
    if (change->verdict == v1::VERDICT_CONDITIONAL && (set & (kPackages | kDriver)) != 0)
      LiftLimits(set, *change);
    if ((set & kGpu) != 0) KeepWorkingGpus(*change);
    change->far_step_back = (set & kFarBack) != 0;
    if (std::ranges::none_of(found_, [&](const Found& earlier) {
          return earlier.change.after->stack() == change->after->stack();
        }))
      found_.push_back({CostOf(set), distance, *std::move(change)});
    return std::nullopt;
  }

  bool IsKeptAndMoved(const Slot& slot) const {
    if (!alternatives_.Keeps(slot.name) || slot.build->part_of_image) return false;
    const Slot* before = question_.scenario(0).picked.FindSlot(slot.build->framework);
    return before != nullptr && !before->builds.empty() &&
           (slot.term == nullptr || slot.term->range) &&
           std::ranges::count(before->builds, slot.build) == 0;
  }

  std::optional<Change> Confirm(const Question& question, const Goal& goal,
                                const Solution& solution) {
    constexpr std::int64_t kStepsOfJudging = 50;
    effort_.steps -= kStepsOfJudging;
    std::unique_ptr<Question> after = Restate(question, goal, solution);
    const Assignment& a = solution.a;
    if (absent != 0 && a.SystemUser() != nullptr && (goal.free & (kImage | kModule)) == 0) {
      Stack stack = after->stack();
      if ((absent & kToolkit) != 0 && a.cuda && !stack.cuda) stack.cuda = a.cuda->version.Series();
      if ((absent & kCudnn) != 0 && a.cudnn && !stack.cudnn) stack.cudnn = a.cudnn->Series();
      after = std::make_unique<Question>(question.matrix(), std::move(stack));
    }
    const v1::Verdict verdict = Judge(*after);
    if (!Works(verdict) || !std::ranges::all_of(hosts_, [&](const Stack& host) {
          return Works(
              Judge(Question(question.matrix(), OnHostOf(host, question.stack(), after->stack()))));
        })) {
      return std::nullopt;
    }
    return Change{std::move(after), verdict};
  }

  // Another build of the same release comes first, then cuDNN, the nearest release, and Python.
  std::int64_t DistanceOf(Parts set, const Assignment& a) {
    constexpr std::int64_t kOfPython = 1000;
    std::int64_t distance =
        ((set & (kCudnn | kDependencies)) != 0 ? 1 : 0) + ((set & kPython) != 0 ? kOfPython : 0);
    for (const Slot& slot : a.slots) {
      if ((set & a.PartOf(slot)) == 0) continue;
      const auto position = [&](const Version& version) {
        return std::ranges::lower_bound(slot.package->series(), version.Series(), {},
                                        &Package::Series::version);
      };
      const std::int64_t apart = position(slot.build->version) - position(slot.origin);
      is_same_release_ = slot.origin.Covers(slot.build->version);
      took_system_ = slot.build->UsesSystemLibraries();
      distance += (is_same_release_ ? 0 : 2) + (2 * std::abs(apart)) + (apart < 0 ? 1 : 0);
    }
    return distance;
  }

  // Another build of the same release, or another driver, may work without a limit.
  void LiftLimits(Parts set, Change& change) {
    if (!hosts_.empty() ||
        change.after->scenario(0).asked.slots.size() != question_.scenario(0).asked.slots.size())
      return;
    Goal goal = alternatives_.GoalFor(set & (kPackages | kDriver));
    goal.free &= ~kDependencies;
    goal.tolerated = v1::SEVERITY_INFO;
    goal.keeps_release = true;
    std::optional<Change> better;
    SearchAll({change.after.get()}, goal, effort_, [&](const Solution& solution) {
      better = Confirm(*change.after, goal, solution);
      return std::optional<Parts>();
    });
    if (better) change = *std::move(better);
  }

  void KeepWorkingGpus(Change& change) const {
    const Stack& before = question_.stack();
    if (before.gpus.size() + before.instances.size() < 2) return;
    for (const auto list : {&Stack::gpus, &Stack::instances}) {
      for (const std::string& name : before.*list) {
        Stack stack = change.after->stack();
        if (std::ranges::count(stack.*list, name) > 0) continue;
        (stack.*list).insert((stack.*list).begin(), name);
        auto with_it = std::make_unique<Question>(question_.matrix(), std::move(stack));
        if (const v1::Verdict verdict = Judge(*with_it); Works(verdict))
          change = {std::move(with_it), verdict};
      }
    }
  }

  const Question& question_;
  const std::vector<Stack>& hosts_;
  std::vector<std::unique_ptr<Question>> on_hosts_;
  std::vector<const Question*> questions_ = {&question_};
  Alternatives alternatives_;
  Rank base_;
  Effort& effort_;
  std::vector<Found>& found_;
  std::vector<Parts> working_;
  // With the first parts free, no set works that has none of the second.
  std::vector<std::pair<Parts, Parts>> failures_;
  bool is_same_release_ = false;  // Of the package that the last fix changed.
  bool took_system_ = false;
};

}  // namespace

FoundChanges FindChanges(const Question& question, const Repairs& repairs,
                         const std::vector<std::string>& keep, const std::vector<Stack>& hosts) {
  std::vector<std::string> kept = keep;
  if (!hosts.empty()) kept.insert(kept.end(), {"driver", "gpu", "os", "glibc"});
  const auto keeps = [&](absl::string_view name) { return std::ranges::count(kept, name) > 0; };
  Effort effort;
  std::vector<Found> found;
  const auto search = [&](const Question& changed, Rank base, Parts first) {
    if (changed.size() > Question::kMaxScenarios) return;
    FixFinder finder(changed, kept, hosts, base, effort, found);
    finder.absent = repairs.absent;
    finder.Run(first);
    if (base == Rank::kNone && repairs.absent != 0 && !found.empty() && found[0].cost.set == 0)
      finder.SupplyFiles();
  };
  search(question, Rank::kNone, 0);
  for (const Stack& renamed : WithOtherCudaNames(question, keeps)) {
    const std::size_t before = found.size();
    search(Question(question.matrix(), renamed), Rank::kPackage, 0);
    if (found.size() == before) continue;
    // It is one change, which comes after those within the name unless the release stays.
    constexpr std::int64_t kOfAnotherRelease = 100;
    ++found.back().cost.parts;
    if (!std::ranges::equal(renamed.packages, question.stack().packages, {}, &PackageTerm::version,
                            &PackageTerm::version))
      found.back().distance += kOfAnotherRelease;
    break;
  }
  // The newest gcc that the toolkit accepts.
  if (Stack older = question.stack(); repairs.gcc && !keeps("gcc")) {
    older.gcc = repairs.gcc;
    search(Question(question.matrix(), older), Rank::kPackage, 0);
  }
  // Windows gives way to WSL, on the same driver; WSL to Linux, whose drivers differ.
  Stack stack = question.stack();
  if (stack.os.value_or(Os::kLinux) != Os::kLinux && !keeps("os")) {
    stack.os = stack.os == Os::kWindows ? Os::kWsl : Os::kLinux;
    search(Question(question.matrix(), stack), Rank::kSystem, 0);
  }
  // Other hardware takes its architecture with it.
  stack = question.stack();
  if (question.platform().arch != Arch::kX86_64 && !question.newest().gpus.empty() &&
      std::ranges::none_of(question.newest().gpus, &Gpu::is_jetson) && !keeps("gpu") &&
      !keeps("instance") && !keeps("arch")) {
    stack.arch = Arch::kX86_64;
    search(Question(question.matrix(), stack), Rank::kHardware, kGpu);
  }

  std::ranges::stable_sort(found, {}, [](const Found& one) {
    return std::tuple(one.cost.rank, one.cost.parts, one.distance);
  });
  FoundChanges changes{.cut_off = effort.spent()};
  std::size_t first = 0;
  for (std::size_t i = 0; i < found.size(); ++i) {
    if (found[i].cost.rank != found[first].cost.rank) first = i;
    const bool is_alone = found[i].cost.parts <= 1;
    if (i == first || (is_alone && i - first < kMostOfOneKind))
      changes.cheapest_first.push_back(std::move(found[i].change));
  }
  return changes;
}

}  // namespace gpucompat
