#include "matrix/search/search.h"

#include <algorithm>
#include <ranges>

#include "matrix/search/searcher.h"
#include "matrix/search/verifier.h"
#include "matrix/spec/names.h"

namespace gpucompat {
namespace {

using namespace part;  // NOLINT(google-build-using-namespace): nearly every line names some.

constexpr std::array kHostOrder = {kToolkit, kDriver, kCudnn, kGpu, kPython};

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
  Parts given = (a_.named & ~goal_.free) | kRuntime | (Frees(kModule) ? 0 : kModule);
  if (stops_early_ || installs_only_ || a_.image != nullptr || Frees(kImage | kModule))
    return {Try(given), least_refused_};
  // On the host, named libraries are the same for every build, which can so fail in its own step.
  if (a_.named_cuda && !Frees(kToolkit)) {
    a_.cuda = SystemCuda{*a_.named_cuda};
    given |= kToolkit;
  }
  if (a_.named_cudnn && !Frees(kCudnn)) {
    a_.cudnn = a_.named_cudnn;
    given |= kCudnn;
  }
  return {TryImage(nullptr, given), least_refused_};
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

Result SearchAll(absl::Span<const Question* const> questions, const Goal& goal, Effort& effort,
                 OnSolution visit) {
  for (const Question* question : questions) {
    if (const auto refused = RefuseByNames(*question, goal)) return *refused;
  }
  Verifier verifier(questions, goal, effort);
  const auto verify = [&](const Solution& found) {
    const std::optional<Parts> conflict = verifier.Refute(found);
    return conflict ? conflict : visit(found);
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
