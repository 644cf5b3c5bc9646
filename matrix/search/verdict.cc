#include "matrix/search/verdict.h"

#include <algorithm>

#include "matrix/rules/rules.h"
#include "matrix/search/search.h"
#include "matrix/spec/terms.h"

namespace gpucompat {
namespace {

// How good one scenario can be.
struct Best {
  std::size_t scenario;
  v1::Severity severity;
  std::optional<Assignment> completion;  // Unset for an error.
  Parts conflict = 0;                    // Of an error.
};

// With the least severity from `least` on that some completion has.
Best BestOf(const Question& question, std::size_t scenario, v1::Severity least, Effort& effort) {
  Best best{scenario, least};
  while (best.severity < v1::SEVERITY_ERROR) {
    const Goal goal{.tolerated = best.severity};
    const Result result = Search(question, scenario, goal, effort, [&](const Solution& found) {
      best.completion = found.a;
      return std::optional<Parts>();
    });
    if (!result.conflict) break;
    best.severity = result.least_refused;
    best.conflict = *result.conflict;
  }
  return best;
}

// Whether what was found for another scenario shows that this one is as good as `least`, or fails.
bool CarriesOver(const Question& question, std::size_t scenario, v1::Severity least, Best& other) {
  const bool same_builds = question.DifferOnlyInHost(other.scenario, scenario);
  if (!other.completion)
    return same_builds && (other.conflict & question.ambiguous_host_parts()) == 0;
  other.scenario = scenario;
  return other.severity == least &&
         HoldsIn(question, scenario, same_builds ? nullptr : &question.scenario(scenario).picked,
                 {.tolerated = least}, *other.completion);
}

bool HasSomethingToCheck(const Assignment& a) {
  return a.named_cuda || a.named_cudnn || (a.image != nullptr && a.image->cuda) ||
         (a.driver && !a.gpus.empty()) || !a.stack->source_builds.empty() ||
         std::ranges::any_of(a.slots, [](const Slot& slot) {
           return slot.builds.empty() || slot.builds[0]->has_gpu_code ||
                  slot.builds[0]->is_cpu_build || slot.builds[0]->is_unread ||
                  IsOfKind(slot.name, NameKind::kGpu);
         });
}

// An open package whose oldest known release already asks for more than another's version. The
// installer would go on to releases that the matrix lacks. Null if there is none.
const Slot* OlderThanKnown(const Assignment& a) {
  for (const Slot& slot : a.slots) {
    if (!slot.is_open || slot.term == nullptr || !slot.term->range || slot.package == nullptr ||
        slot.package->releases().empty())
      continue;
    const Version& oldest = *slot.package->releases().begin();
    if (slot.term->range->Lowest() >= oldest) continue;
    for (const Build& build : *slot.package->Listed(oldest, a.platform)) {
      for (const Need& need : build.needs()) {
        const Slot* other = a.FindSlot(need.project);
        if (other != nullptr && !other->is_open && slot.Takes(need) &&
            need.specifier.Lowest() > other->builds[0]->version)
          return &slot;
      }
    }
  }
  return nullptr;
}

// Says how each package that was not named came in, and leaves out what is well with the lesser.
void TracePackages(const Assignment& a, std::vector<Ground>& grounds) {
  const auto requirer = [&](const Slot& slot) {
    return std::ranges::find(a.slots, slot.required_by,
                             [&](const Slot& one) { return a.PartOf(one); });
  };
  // What a package's companions add to a failure is said only if it is another kind of failure.
  const v1::Severity worst =
      grounds.empty() ? v1::SEVERITY_INFO
                      : std::ranges::max_element(grounds, {}, &Ground::severity)->severity;
  std::vector<absl::string_view> causes;
  std::erase_if(grounds, [&](Ground& ground) {
    const bool is_repeated = std::ranges::count(causes, ground.cause) > 0;
    if (ground.severity == v1::SEVERITY_ERROR) causes.push_back(ground.cause);
    for (const Argument& subject : ground.subjects) {
      const auto* build = std::get_if<const Build*>(&subject);
      if (build == nullptr || *build == nullptr) continue;
      const Slot* slot = std::ranges::find(a.slots, *build, &Slot::build);
      if (slot == a.slots.end() || slot->required_by == 0) continue;
      if (ground.severity == v1::SEVERITY_INFO) return slot->is_secondary;
      if (slot->is_secondary && worst == v1::SEVERITY_ERROR &&
          (ground.severity < worst || is_repeated))
        return true;
      for (; slot != a.slots.end(); slot = requirer(*slot))
        ground.chain.insert(ground.chain.begin(), slot->build);
      break;
    }
    return false;
  });
  Report report(&grounds);
  for (const Slot& slot : a.slots) {
    if (slot.build == nullptr || slot.build->part_of_image) continue;
    if (slot.term != nullptr && slot.term->range) {
      report.Note("picked", {slot.build->fact}, slot.build, ToTerm(*slot.term));
    } else if (slot.required_by != 0 && !slot.is_secondary) {
      report.Note("brings", {requirer(slot)->build->fact}, requirer(slot)->build, slot.build);
    }
  }
}

void Explain(const Question& question, std::size_t scenario, std::optional<Assignment> best,
             std::vector<Ground>& grounds) {
  Report report(&grounds);
  if (!best) best = CompleteAnyway(question.scenario(scenario).picked, report);
  ExplainRules(*best, report);
  // Beside a limit that holds anyway, the search had no reason to look for a better GPU.
  const auto is_of_gpu = [](const Ground& ground) { return ground.reason == "only-ptx"; };
  if (!best->Names(part::kGpu) && std::ranges::any_of(grounds, [&](const Ground& ground) {
        return ground.severity >= v1::SEVERITY_WARNING && !is_of_gpu(ground);
      }))
    std::erase_if(grounds, is_of_gpu);
  TracePackages(*best, grounds);
}

// Says which meanings of the ambiguous parts work.
void ReportAmbiguity(const Question& question, const std::vector<v1::Severity>& severities,
                     Report& report) {
  const std::vector<Ambiguity> parts = question.Ambiguities();
  if (std::ranges::min(severities) > v1::SEVERITY_WARNING) {
    const bool by_runtime = parts.size() == 1 && parts[0].title == "container runtime";
    return report.Gap(by_runtime ? "depends-on-runtime" : "fails-or-unknown", {});
  }
  std::vector<std::pair<const Ambiguity*, std::vector<bool>>> deciding;
  std::vector<std::pair<const Ambiguity*, std::vector<bool>>> others;
  for (const Ambiguity& part : parts) {
    std::vector<bool> passes(part.count);
    std::vector<bool> fails(part.count);
    for (std::size_t i = 0; i < severities.size(); ++i)
      (severities[i] <= v1::SEVERITY_WARNING ? passes : fails)[i / part.stride % part.count] = true;
    const bool decides = std::ranges::count(passes, false) + std::ranges::count(fails, false) > 0;
    std::vector<bool> works;
    works.reserve(part.meanings.size());
    for (const std::size_t meaning : part.meanings) works.push_back(passes[meaning]);
    (decides ? deciding : others).emplace_back(&part, works);
  }
  for (auto& [part, works] : deciding.empty() ? others : deciding) {
    const Selection working{part->labels, works, part->is_ordered};
    works.flip();
    report.Gap("depends-on-meaning", {}, part->title, working,
               Selection{part->labels, works, part->is_ordered});
  }
}

}  // namespace

v1::Verdict VerdictOf(v1::Severity worst) {
  switch (worst) {
    case v1::SEVERITY_ERROR:
      return v1::VERDICT_INCOMPATIBLE;
    case v1::SEVERITY_WARNING:
      return v1::VERDICT_CONDITIONAL;
    case v1::SEVERITY_INFO:
      return v1::VERDICT_COMPATIBLE;
    default:
      return v1::VERDICT_UNKNOWN;
  }
}

v1::Verdict Judge(const Question& question, std::vector<Ground>* grounds) {
  Report report(grounds);
  for (const Ground& ground : question.grounds()) {
    report.Foresee(ground.severity);
    if (grounds != nullptr && ground.severity > v1::SEVERITY_INFO) grounds->push_back(ground);
  }
  if (question.size() > Question::kMaxScenarios) return VerdictOf(report.worst());
  if (report.worst() < v1::SEVERITY_UNKNOWN && !HasSomethingToCheck(question.scenario(0).picked))
    report.Gap("nothing-to-check", {});

  if (const Slot* open = OlderThanKnown(question.scenario(0).picked)) {
    Stack rest = question.stack();
    std::erase(rest.packages, *open->term);
    if (Judge(Question(question.matrix(), std::move(rest))) != v1::VERDICT_INCOMPATIBLE) {
      report.Gap("older-than-known", {}, open->name, *open->package->releases().begin());
      return VerdictOf(report.worst());
    }
  }
  Effort effort;
  std::vector<v1::Severity> severities(question.size(), v1::SEVERITY_INFO);
  std::size_t worst = question.size() - 1;  // The newest of those that are as bad.
  std::optional<Assignment> example;
  std::optional<Best> last;
  for (std::size_t i = question.size(); i-- > 0;) {
    // Once one has a limit, it does not matter whether the others have.
    const v1::Severity least = std::min(severities[worst], v1::SEVERITY_WARNING);
    if (!last || !CarriesOver(question, i, least, *last)) last = BestOf(question, i, least, effort);
    severities[i] = last->severity;
    if (i != worst && severities[i] <= severities[worst]) continue;
    worst = i;
    if (grounds != nullptr) example = last->completion;
  }
  if (effort.spent()) {
    report.Gap("search-cut-off", {});
    return VerdictOf(report.worst());
  }
  bool is_hearsay = severities[worst] == v1::SEVERITY_ERROR && question.has_uncertain_driver();
  if (is_hearsay) {
    Stack any_driver = question.stack();
    any_driver.node_image.clear();
    if (any_driver.gpus.empty() && any_driver.instances.empty()) {
      for (const Gpu* gpu : question.newest().gpus) any_driver.gpus.push_back(gpu->name);
    }
    is_hearsay = Judge(Question(question.matrix(), any_driver)) != v1::VERDICT_INCOMPATIBLE;
  }
  const bool is_mixed = is_hearsay || (severities[worst] >= v1::SEVERITY_UNKNOWN &&
                                       std::ranges::min(severities) < severities[worst]);
  report.Foresee(is_mixed ? v1::SEVERITY_UNKNOWN : severities[worst]);
  if (grounds == nullptr) return VerdictOf(report.worst());

  if (is_hearsay) report.Gap("platform-uncertain", {}, question.stack().node_image);
  if (is_mixed && !is_hearsay) ReportAmbiguity(question, severities, report);
  std::vector<Ground> own;
  Explain(question, worst, std::move(example), own);
  for (Ground& ground : own) {
    // The failure of one of several meanings is not the verdict.
    if (is_mixed && ground.severity < v1::SEVERITY_UNKNOWN) continue;
    if (is_mixed) ground.severity = v1::SEVERITY_INFO;
    if (is_mixed) ground.cause = "";
    grounds->push_back(std::move(ground));
  }
  std::ranges::copy_if(question.grounds(), std::back_inserter(*grounds), [&](const Ground& ground) {
    return ground.severity == v1::SEVERITY_INFO && (!is_mixed || ground.reason == "platform-has");
  });
  return VerdictOf(report.worst());
}

WorkingValues ValuesThatWork(const Question& question, Parts part) {
  const Matrix& matrix = question.matrix();
  Goal goal{.free = part,
            .replaces = true,
            .order = {part::kPython},  // One mostly serves with every value.
            .toolkits = matrix.cuda().toolkit_versions(),
            .cudnns = matrix.cuda().cudnn_versions(),
            .pythons = matrix.builds().pythons(),
            .hardware = matrix.gpus().discrete()};
  if (part == part::kDriver)
    goal.drivers = matrix.drivers().Thresholds(question.platform().driver_os());
  const absl::Span<const Version> values = part == part::kToolkit  ? goal.toolkits
                                           : part == part::kCudnn  ? goal.cudnns
                                           : part == part::kPython ? goal.pythons
                                                                   : goal.drivers;
  WorkingValues result{part, {values.begin(), values.end()}};
  if (part == part::kGpu) {
    for (const Hardware& hardware : goal.hardware)
      result.values.push_back(hardware.board->capability);
  }
  result.works.resize(result.values.size());
  Effort effort;
  SearchAll({&question}, goal, effort, [&](const Solution& found) {
    const Assignment& a = found.a;
    const Version value = part == part::kToolkit  ? a.cuda->version
                          : part == part::kCudnn  ? a.cudnn->Series()
                          : part == part::kPython ? *a.python
                          : part == part::kDriver ? *a.driver
                                                  : a.gpus[0]->capability;
    const auto position = std::ranges::lower_bound(result.values, value) - result.values.begin();
    result.works[static_cast<std::size_t>(position)] = true;
    return std::optional(part);
  });
  // What a package requires may differ by Python, and the search kept one Python's releases.
  const auto& slots = question.newest().slots;
  if (part == part::kPython &&
      std::ranges::none_of(question.stack().packages,
                           [](const PackageTerm& term) { return term.range.has_value(); }) &&
      std::ranges::any_of(slots, [](const Slot& slot) { return slot.required_by != 0; })) {
    for (std::size_t i = 0; i < values.size(); ++i) {
      const auto& own = slots[0].builds;
      if (result.works[i] ||
          (!own.empty() && own[0]->python && !own[0]->python->value.Contains(values[i])))
        continue;
      Stack stack = question.stack();
      stack.python = values[i];
      result.works[i] = Works(Judge(Question(matrix, std::move(stack))));
    }
  }
  if (part != part::kDriver) return result;
  goal.tolerated = v1::SEVERITY_INFO;
  goal.drivers.remove_prefix(
      static_cast<std::size_t>(std::ranges::find(result.works, true) - result.works.begin()));
  SearchAll({&question}, goal, effort, [&](const Solution& found) {
    result.unlimited = found.a.driver;
    return std::optional<Parts>();
  });
  return result;
}

std::vector<WorkingValues> WhatIsLeftOut(const Question& question) {
  const Assignment& a = question.newest();
  const auto any_build = [&](auto holds) {
    return std::ranges::any_of(
        a.slots, [&](const Slot& slot) { return std::ranges::any_of(slot.builds, holds); });
  };
  const bool on_host = a.image == nullptr;
  const auto takes_cudnn = [](const Build* build) {
    return build->UsesSystemLibraries() && build->NeedsCudnn();
  };
  const auto takes_python = [](const Build* build) {
    return build->python && !build->part_of_image && build->observed == nullptr;
  };
  std::vector<WorkingValues> all;
  for (const auto& [part, matters] :
       {std::pair(part::kToolkit,
                  on_host && !a.named_cuda && (a.slots.empty() || a.SystemBuild() != nullptr)),
        {part::kCudnn, on_host && !a.named_cudnn && any_build(takes_cudnn)},
        {part::kDriver, !a.driver},
        {part::kGpu, a.gpus.empty()},
        {part::kPython, !a.python && any_build(takes_python) &&
                            (on_host || !a.image->python || a.image->python->size() == 1)}}) {
    if (!matters) continue;
    all.push_back(ValuesThatWork(question, part));
    if (std::ranges::count(all.back().works, true) == 0) all.pop_back();
  }
  return all;
}

}  // namespace gpucompat
