// The values that the search tries for the host, the likeliest first.
#include <algorithm>
#include <ranges>

#include "matrix/search/searcher.h"

namespace gpucompat {
namespace {

using namespace part;  // NOLINT(google-build-using-namespace): nearly every line names some.

constexpr std::uint32_t kLatestInBranch =
    9999;  // Stands for the newest release of a driver branch.

// The newest that the driver knows and the CUDA of each build has code for; null if there is none.
const Gpu* LikeliestGpu(const Assignment& a, const Version* driver,
                        const std::vector<Gpu>& oldest_first) {
  const Version* newest = nullptr;
  for (const Slot& slot : a.slots) {
    if (slot.build == nullptr || !slot.build->cuda) continue;
    const Toolkit* toolkit = a.matrix->cuda().FindToolkit(slot.build->cuda->value);
    if (toolkit != nullptr && toolkit->max_capability &&
        (newest == nullptr || toolkit->max_capability->value < *newest))
      newest = &toolkit->max_capability->value;
  }
  for (const Gpu& gpu : std::views::reverse(oldest_first)) {
    if ((newest == nullptr || gpu.capability <= *newest) &&
        (driver == nullptr || !gpu.first_driver || gpu.first_driver->value[0] <= (*driver)[0]))
      return &gpu;
  }
  return nullptr;
}

}  // namespace

std::optional<Parts> Searcher::ChooseModule() {
  const std::optional<Version> cuda = goal_.replaces ? std::nullopt : a_.stack->cuda;
  Attempts attempts(kModule | kToolkit | kCudnn);
  for (const Module* module : goal_.modules) {
    found_.module = module;
    a_.named_cuda = cuda ? a_.named_cuda : module->cuda;
    if (module->cudnn && (goal_.replaces || !a_.stack->cudnn)) {
      a_.named_cudnn = module->cudnn;
    } else if (!a_.stack->cudnn) {
      a_.named_cudnn.reset();
    }
    if (attempts.Add(Try(kModule))) break;
  }
  return attempts.outcome();
}

std::optional<Parts> Searcher::ChoosePython() {
  const std::optional<Version> present = a_.python;
  const std::vector<Version>& known = a_.matrix->builds().pythons();
  if (!Frees(kPython) && (known.empty() || a_.slots.empty())) return Try(kPython);
  Attempts attempts(kPython);
  const Version* origin = present ? &*present : nullptr;
  if (origin == nullptr && a_.image != nullptr && a_.image->python) origin = &*a_.image->python;
  const auto attempt = [&](const Version& python) {
    a_.python = python;
    return attempts.Add(Try(kPython));
  };
  const auto is_likely = [&](const Version& python) {
    return std::ranges::all_of(a_.slots, [&](const Slot& slot) {
      return slot.build == nullptr || !slot.build->python ||
             slot.build->python->value.Contains(python);
    });
  };
  const auto likeliest =
      Frees(kPython) ? known.rend() : std::find_if(known.rbegin(), known.rend(), is_likely);
  if (likeliest == known.rend() || !attempt(*likeliest))
    Walk(Frees(kPython) ? goal_.pythons : known, goal_.replaces ? origin : nullptr, std::identity(),
         attempt);
  a_.python = present;
  return attempts.outcome();
}

std::optional<Parts> Searcher::ChooseToolkit() {
  const std::optional<Version> named = a_.named_cuda;
  const ImageContents* image = a_.image;
  const Slot* slot = a_.SystemUser();
  const Build* user = slot == nullptr ? nullptr : slot->build;
  Attempts attempts(kToolkit, slot == nullptr ? 0 : a_.PartOf(*slot));
  const auto attempt = [&](const std::optional<SystemCuda>& cuda) {
    a_.cuda = cuda;
    return attempts.over() || attempts.Add(Try(kToolkit));
  };
  const auto attempt_each = [&](absl::Span<const Version> toolkits, bool nearest) {
    const Version* made_with = user != nullptr && user->cuda ? &user->cuda->value : nullptr;
    const Version* origin = made_with != nullptr ? made_with : named ? &*named : nullptr;
    // A later one would bring a limit that nothing in the stack calls for.
    std::optional<Version> drivers;
    if (origin == nullptr && !Frees(kToolkit) && a_.stack->driver)
      drivers = a_.matrix->drivers().CudaLevelOf(*a_.stack->driver);
    if (drivers) origin = &*drivers;
    Walk(toolkits, nearest ? origin : nullptr, std::identity(), [&](const Version& series) {
      if (made_with != nullptr && series[0] != (*made_with)[0]) return false;
      if (Frees(kToolkit)) a_.named_cuda = series;
      return attempt(SystemCuda{series});
    });
  };
  if (Frees(kToolkit)) {
    attempt_each(goal_.toolkits, goal_.replaces);
  } else if (named) {
    attempt(SystemCuda{*named});
    // Without a package to need the image's toolkit, one installed on top is what gets used.
    if (user != nullptr && image != nullptr && image->toolkit && image->cuda) {
      attempt(SystemCuda{*image->cuda, *image->toolkit, true});
    }
  } else if (image != nullptr && image->toolkit &&
             (image->cuda || image->toolkit == ToolkitLevel::kNone)) {
    attempt(SystemCuda{image->cuda.value_or(Version()), *image->toolkit, true});
  } else if (user != nullptr && user->cuda &&
             a_.matrix->cuda().FindToolkit(user->cuda->value) == nullptr) {
    attempt(SystemCuda{user->cuda->value.Series()});
  } else if (user != nullptr ||
             (a_.named_cudnn && a_.slots.empty() && (image == nullptr || !image->cuda))) {
    attempt_each(a_.matrix->cuda().toolkit_versions(), true);
  } else if (image != nullptr && image->cuda) {
    attempt(SystemCuda{*image->cuda, ToolkitLevel::kRuntime, true});
  } else {
    attempt(std::nullopt);
  }
  a_.cuda.reset();
  a_.named_cuda = named;
  return attempts.outcome();
}

std::optional<Parts> Searcher::ChooseCudnn() {
  const std::optional<Version> named = a_.named_cudnn;
  const ImageContents* image = a_.image;
  const Slot* slot = a_.SystemUser(true);
  const Build* user = slot == nullptr ? nullptr : slot->build;
  const bool has_range = user != nullptr && (user->cudnn || user->accepted_cudnn);
  Attempts attempts(kCudnn, slot == nullptr ? 0 : a_.PartOf(*slot));
  const auto attempt = [&](const std::optional<Version>& cudnn) {
    a_.cudnn = cudnn;
    return attempts.over() || attempts.Add(Try(kCudnn));
  };
  const CudaIndex& index = a_.matrix->cuda();
  const Version* origin = has_range && user->cudnn ? &user->cudnn->value
                          : named                  ? &*named
                                                   : nullptr;
  const auto attempt_series = [&](const Version& series) {
    if (has_range && user->cudnn && !user->accepted_cudnn && series[0] != user->cudnn->value[0])
      return false;
    const std::vector<Version>& releases = index.FindCudnn(series)->releases;
    if (has_range && !user->AcceptsCudnn(releases.back())) return false;
    if (!Frees(kCudnn)) return attempt(releases.back());
    // A series that is proposed stands for each of its releases, which differ by known issues.
    if (has_range && !user->AcceptsCudnn(releases.front())) return false;
    for (const Version& release : releases) {
      if (user == nullptr || user->issues.empty() || &release == &releases.back()) break;
      a_.named_cudnn = a_.cudnn = release;
      Report report;
      a_.chosen |= kCudnn;
      const auto refusal = ApplyRules(a_, kCudnn, goal_.tolerated, false, report);
      a_.chosen &= ~kCudnn;
      if (refusal) return attempts.Add(refusal->parts);
    }
    a_.named_cudnn = releases.back();
    return attempt(releases.back());
  };
  if (Frees(kCudnn)) {
    Walk(goal_.cudnns, goal_.replaces ? origin : nullptr, std::identity(), attempt_series);
  } else if (named) {
    attempt(named);
    // One installed on top hides the image's only if they share a soname.
    if (user != nullptr && image != nullptr && image->cudnn && (*image->cudnn)[0] != (*named)[0])
      attempt(image->cudnn);
  } else if (image != nullptr && (image->cudnn || !image->has_cudnn)) {
    attempt(image->cudnn);
  } else if (has_range && user->cudnn && index.FindCudnn(user->cudnn->value) == nullptr &&
             user->cudnn->value.size() > 1 && user->AcceptsCudnn(user->cudnn->value) &&
             attempt(user->cudnn->value)) {
    // The release that it was built with is not listed, and has settled it.
  } else if (has_range) {
    Walk(index.cudnn_versions(), origin, std::identity(), attempt_series);
  } else {
    attempt(std::nullopt);
  }
  a_.cudnn.reset();
  a_.named_cudnn = named;
  return attempts.outcome();
}

std::optional<Parts> Searcher::ChooseDriver() {
  const std::optional<Version> present = a_.driver;
  Attempts attempts(kDriver);
  const auto attempt = [&](const Version& driver) {
    a_.driver = driver;
    return attempts.Add(Try(kDriver));
  };
  if (Frees(kDriver)) {
    (void)std::ranges::any_of(goal_.drivers, attempt);
    a_.driver = present;
    return attempts.outcome();
  }
  // A newer driver is never worse, until it drops a GPU.
  std::uint32_t newest = kLatestInBranch;
  for (const Gpu* gpu : a_.gpus) {
    if (gpu->last_driver) newest = std::min(newest, gpu->last_driver->value[0]);
  }
  if (newest != kLatestInBranch) attempts.Read(kGpu | kImageStart);
  attempt({newest, kLatestInBranch});
  if ((a_.chosen & kGpu) == 0) {
    for (const Gpu& gpu : std::views::reverse(a_.matrix->gpus().best_cases())) {
      if (attempts.over() || !gpu.last_driver || gpu.last_driver->value[0] >= newest) continue;
      attempt({newest = gpu.last_driver->value[0], kLatestInBranch});
    }
  } else if (newest != kLatestInBranch && a_.image != nullptr) {
    // An image's start-up check can admit one old branch and refuse the next.
    for (const std::uint32_t branch : std::views::reverse(a_.matrix->drivers().branches())) {
      if (branch < newest && !attempts.over()) attempt({branch, kLatestInBranch});
    }
  }
  a_.driver = present;
  return attempts.outcome();
}

std::optional<Parts> Searcher::ChooseGpu() {
  const std::size_t named = a_.gpus.size();
  const std::vector<Gpu>& best_cases = a_.matrix->gpus().best_cases();
  if (!Frees(kGpu) && best_cases.empty()) return Try(kGpu);
  Attempts attempts(kGpu);
  const auto attempt = [&](const Hardware& hardware) {
    if (hardware.instance != nullptr) a_.gpus.push_back(hardware.instance->boards.data());
    if (hardware.board != nullptr) a_.gpus.push_back(hardware.board);
    found_.hardware = &hardware;
    attempts.Add(Try(kGpu));
    a_.gpus.resize(named);
    return attempts.over();
  };
  // A driver that is too old for the stack is not to be explained by a GPU as old as itself.
  const Version* driver = goal_.tolerated == v1::SEVERITY_ERROR ? nullptr : PointerTo(a_.driver);
  if (Frees(kGpu)) {
    (void)std::ranges::any_of(goal_.hardware, attempt);
  } else if (const Gpu* likeliest = LikeliestGpu(a_, driver, best_cases);
             likeliest == nullptr || !attempt({.board = likeliest})) {
    (void)std::ranges::any_of(std::views::reverse(best_cases), [&](const Gpu& gpu) {
      return &gpu != likeliest && attempt({.board = &gpu});
    });
  }
  return attempts.outcome();
}

}  // namespace gpucompat
