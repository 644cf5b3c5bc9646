#include "matrix/needs.h"

#include <algorithm>
#include <deque>
#include <map>

#include "matrix/check.h"
#include "matrix/explain/wording.h"
#include "matrix/search/search.h"
#include "matrix/search/verdict.h"
#include "matrix/spec/terms.h"

namespace gpucompat {
namespace {

// Tries each kind of GPU with each driver at which an answer can change.
class HostGrid {
 public:
  HostGrid(const Matrix& matrix, const std::vector<Stack>& stacks)
      : matrix_(matrix), platform_(matrix.PlatformOf(stacks[0])) {
    const std::vector<Version>& releases = matrix.drivers().Thresholds(platform_.driver_os());
    std::set<Version> drivers(releases.begin(), releases.end());
    for (const Version& release : releases) drivers.insert({release[0], 0});
    drivers_.assign(drivers.begin(), drivers.end());
    for (const Hardware& hardware : matrix.gpus().discrete()) gpus_.push_back(*hardware.board);
    for (const Stack& stack : stacks) {
      Stack software = WithoutHost(stack);
      if (platform_.arch != Arch::kX86_64) software.arch = platform_.arch;
      if (std::ranges::count(questions_, software, &Question::stack) > 0) continue;
      if (!Works(Judge(questions_.emplace_back(matrix, std::move(software)))))
        questions_.pop_back();
    }
    if (questions_.empty()) return;
    works_ = Try(gpus_);
    std::vector<Gpu> consumer = gpus_;
    for (Gpu& gpu : consumer) gpu.brand = "geforce";
    const bool has_image =
        std::ranges::any_of(questions_, [](const Question& one) { return one.image() != nullptr; });
    works_anywhere_ = has_image ? Try(consumer) : works_;
  }

  v1::NeedsResponse Describe() const {
    v1::NeedsResponse needs;
    std::vector<std::size_t> served;
    for (std::size_t gpu = 0; gpu < works_.size(); ++gpu) {
      if (std::ranges::count(works_[gpu], true) == 0) continue;
      served.push_back(gpu);
      needs.add_compute_capabilities(gpus_[gpu].capability.ToString());
    }
    if (served.empty()) return needs;
    BoundDrivers(gpus_[served.front()], needs);
    for (const auto& [name, edge, beyond] :
         {std::tuple("oldest_gpu", served.front(), served.front() - 1),
          {"newest_gpu", served.back(), served.back() + 1}}) {
      if (beyond < gpus_.size()) {
        AddBound(name, gpus_[edge].capability, {.gpus = {gpus_[beyond].capability.ToString()}},
                 v1::SEVERITY_UNKNOWN, needs);
      }
    }
    BoundGlibc(needs);
    ListRanges(served, needs);
    return needs;
  }

 private:
  using Grid = std::vector<std::vector<bool>>;  // By GPU, then driver.

  Grid Try(const std::vector<Gpu>& gpus) const {
    std::vector<Hardware> hardware;
    std::ranges::transform(gpus, std::back_inserter(hardware),
                           [](const Gpu& gpu) { return Hardware{.board = &gpu}; });
    const Goal goal{.free = part::kDriver | part::kGpu,
                    .replaces = true,
                    .drivers = drivers_,
                    .hardware = hardware};
    Grid all(gpus.size(), std::vector<bool>(drivers_.size(), true));
    for (const Question& question : questions_) {
      Grid own(gpus.size(), std::vector<bool>(drivers_.size()));
      Effort effort;
      SearchAll({&question}, goal, effort, [&](const Solution& found) {
        const auto gpu = static_cast<std::size_t>(found.hardware - hardware.data());
        const std::size_t driver = PositionOf(*found.a.driver);
        own[gpu][driver] = all[gpu][driver];
        return std::optional(found.decided);
      });
      all = std::move(own);
    }
    return all;
  }

  std::size_t PositionOf(const Version& driver) const {
    return static_cast<std::size_t>(std::ranges::lower_bound(drivers_, driver) - drivers_.begin());
  }

  bool RunsOnSomeGpu(std::size_t driver) const {
    return std::ranges::any_of(works_, [&](const auto& row) { return row[driver]; });
  }

  // Visits each stack's grounds of at least that severity, on `host`.
  void VisitGrounds(const Stack& host, v1::Severity least, auto visit) const {
    for (const Question& software : questions_) {
      Stack stack = software.stack();
      std::tie(stack.driver, stack.gpus) = std::tie(host.driver, host.gpus);
      // The stricter of the two, whose reason is then named.
      if (!stack.image.empty() && !stack.runtime) stack.runtime = ContainerRuntime::kLegacy;
      const Question question(matrix_, std::move(stack));
      std::vector<Ground> grounds;
      Judge(question, &grounds);
      for (const Ground& ground : grounds) {
        if (ground.severity >= least) visit(ground, question);
      }
    }
  }

  // A bound is set by whatever is gravest on the first host beyond it, and not among `usual`.
  void AddBound(const std::string& name, const Version& value, const Stack& beyond,
                v1::Severity least, v1::NeedsResponse& needs,
                const std::set<absl::string_view>& usual = {}) const {
    v1::Bound bound;
    std::pair<v1::Severity, bool> gravest{};
    VisitGrounds(beyond, least, [&](const Ground& ground, const Question& question) {
      const Build* build = nullptr;
      for (const Argument& subject : ground.subjects) {
        if (const auto* one = std::get_if<const Build*>(&subject);
            one != nullptr && build == nullptr)
          build = *one;
      }
      // Where no build is named, it is the libraries of the first that loads any.
      const bool names_build = build != nullptr;
      for (const Slot& slot : question.newest().slots) {
        if (build == nullptr && !slot.builds.empty() && slot.builds[0]->has_gpu_code &&
            (question.image() == nullptr || name != "driver"))
          build = slot.builds[0];
      }
      if (usual.contains(ground.reason) || std::pair(ground.severity, names_build) <= gravest)
        return;
      gravest = {ground.severity, names_build};
      bound.set_package(build != nullptr              ? build->framework
                        : question.image() != nullptr ? "image"
                                                      : "cuda");
      bound.set_reason(MessageOf(ground));
    });
    bound.set_name(name);
    bound.set_value(value.ToString());
    if (!bound.reason().empty()) *needs.add_bounds() = std::move(bound);
  }

  void BoundDrivers(const Gpu& oldest, v1::NeedsResponse& needs) const {
    const std::vector<Version>& all = matrix_.drivers().Thresholds(platform_.driver_os());
    std::vector<const Version*> working;
    for (const Version& driver : all) {
      if (RunsOnSomeGpu(PositionOf(driver))) working.push_back(&driver);
    }
    if (working.empty()) return;
    needs.set_driver(working[0]->ToString());
    const auto just_below = [&](const Version* driver) {
      return Stack{.driver = driver[-1], .gpus = {oldest.capability.ToString()}};
    };
    if (working[0] != all.data())
      AddBound("driver", *working[0], just_below(working[0]), v1::SEVERITY_UNKNOWN, needs);
    // The limits that hold on the newest driver are not the driver's.
    std::set<absl::string_view> usual;
    const auto note = [&](const Ground& ground, const Question&) { usual.insert(ground.reason); };
    VisitGrounds({.driver = *working.back()}, v1::SEVERITY_WARNING, note);
    const auto full = std::ranges::partition_point(working, [&](const Version* driver) {
      bool is_limited = false;
      VisitGrounds({.driver = *driver}, v1::SEVERITY_WARNING,
                   [&](const Ground& ground, const Question&) {
                     is_limited |= !usual.contains(ground.reason);
                   });
      return is_limited;
    });
    needs.set_driver_full((*full)->ToString());
    // Nor are those that the oldest GPU still has there.
    VisitGrounds({.driver = **full, .gpus = {oldest.capability.ToString()}}, v1::SEVERITY_WARNING,
                 note);
    if (*full != all.data())
      AddBound("driver_full", **full, just_below(*full), v1::SEVERITY_WARNING, needs, usual);
  }

  void BoundGlibc(v1::NeedsResponse& needs) const {
    const Build* newest = nullptr;
    for (const Question& question : questions_) {
      for (const Slot& slot : question.newest().slots) {
        const Build* build = slot.builds.empty() ? nullptr : slot.builds[0];
        if (question.stack().image.empty() && build != nullptr && build->glibc &&
            (newest == nullptr || build->glibc > newest->glibc))
          newest = build;
      }
    }
    if (newest == nullptr) return;
    needs.set_glibc(newest->glibc->value.ToString());
    v1::Bound& bound = *needs.add_bounds();
    bound.set_name("glibc");
    bound.set_value(needs.glibc());
    bound.set_package(newest->framework);
    bound.set_reason(Fill("{0} needs glibc {1} or later.", {newest, newest->glibc->value}));
  }

  // No host has a driver that predates its GPU, so those count as the software's other GPUs have
  // them, and GPUs that are otherwise alike share a range.
  void ListRanges(const std::vector<std::size_t>& served, v1::NeedsResponse& needs) const {
    std::map<std::tuple<bool, std::size_t, std::size_t>, std::vector<std::string>> ranges;
    for (const std::size_t gpu : served) {
      const SourcedVersion& first = gpus_[gpu].first_driver;
      const std::size_t known = first ? PositionOf(first->value) : 0;
      // 0 fails, 1 needs a data-centre GPU, and 2 works on any.
      const auto state = [&](std::size_t driver) {
        int best = 0;
        for (const std::size_t one : served) {
          if ((one == gpu || driver < known) && driver < drivers_.size())
            best = std::max(best, works_anywhere_[one][driver] ? 2 : int{works_[one][driver]});
        }
        return best;
      };
      for (std::size_t from = 0, end = 0; from < drivers_.size(); from = end) {
        while (end < drivers_.size() && state(end) == state(from)) ++end;
        if (state(from) > 0 && end > known)
          ranges[{state(from) == 1, from, end}].push_back(gpus_[gpu].capability.ToString());
      }
    }
    for (const auto& [key, capabilities] : ranges) {
      const auto& [data_centre_only, from, end] = key;
      v1::HostRange& range = *needs.add_hosts();
      range.mutable_compute_capabilities()->Add(capabilities.begin(), capabilities.end());
      if (from > 0) range.set_driver_from(drivers_[from].ToString());
      if (end < drivers_.size()) range.set_driver_below(drivers_[end].ToString());
      range.set_data_centre_only(data_centre_only);
      range.set_arch(std::string(ArchName(platform_.arch)));
    }
  }

  const Matrix& matrix_;
  Platform platform_;
  std::deque<Question> questions_;  // Those that work on some host.
  std::vector<Version> drivers_;
  std::vector<Gpu> gpus_;
  Grid works_;           // On a data-centre GPU.
  Grid works_anywhere_;  // On any other.
};

}  // namespace

v1::NeedsResponse NeedsOf(const Matrix& matrix, const std::vector<Stack>& stacks) {
  return stacks.empty() ? v1::NeedsResponse() : HostGrid(matrix, stacks).Describe();
}

v1::NeedsResponse Needs(const Matrix& matrix, const Stack& stack) {
  Stack software = WithoutHost(stack);
  if (const Arch arch = matrix.PlatformOf(stack).arch; arch != Arch::kX86_64) software.arch = arch;
  v1::NeedsResponse needs = NeedsOf(matrix, {software});
  v1::CheckResponse judged = Check(matrix, software, {.fixes = false, .requirements = false});
  needs.set_verdict(judged.verdict());
  needs.set_cause(judged.cause());
  needs.mutable_findings()->Swap(judged.mutable_findings());
  RequireHosts(needs);
  return needs;
}

void RequireHosts(v1::NeedsResponse& needs) {
  if (!Works(needs.verdict()) || !needs.hosts().empty()) return;
  needs.set_verdict(v1::VERDICT_UNKNOWN);
  needs.clear_cause();
  v1::Finding& finding = *needs.add_findings();
  finding.set_severity(v1::SEVERITY_UNKNOWN);
  finding.set_message("The matrix knows no GPU and driver on which all of this runs.");
}

}  // namespace gpucompat
