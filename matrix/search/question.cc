// The host's side of a question, and its scenarios. question_packages.cc has the packages.
#include "matrix/search/question.h"

#include <algorithm>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "matrix/facts/platforms.h"
#include "matrix/search/search.h"
#include "matrix/spec/terms.h"

namespace gpucompat {
namespace {

// A short version stands for all the known ones that it covers.
std::vector<Version> Covered(const std::vector<Version>& known, const Version& version) {
  std::vector<Version> covered;
  for (const Version& series : known) {
    if (version.size() == 1 ? version.Covers(series) : series == version.Series())
      covered.push_back(version.size() == 1 ? series : version);
  }
  return covered;
}

// A release that was never built for the CUDA beside it is not one the user can have.
std::vector<Version> CoveredCudnn(const CudaIndex& index, const Version& cudnn,
                                  const Version* cuda) {
  std::vector<Version> covered;
  if (cudnn.size() > 2 && index.FindCudnn(cudnn) != nullptr) return {cudnn};
  for (const auto& [series, known] : index.cudnn_series()) {
    if (cudnn.size() <= 2 && cudnn.Covers(series) &&
        (cudnn.size() > 1 || cuda == nullptr || known.IsBuiltFor(*cuda)))
      covered.insert(covered.end(), known.releases.begin(), known.releases.end());
  }
  return covered;
}

std::vector<Version> CoveredDrivers(const DriverIndex& drivers, const Version& driver, Os os) {
  std::vector<Version> covered;
  if (driver.size() == 1) {
    std::ranges::copy_if(drivers.Known(os), std::back_inserter(covered), [&](const Version& known) {
      return known[0] == driver[0] || drivers.BranchOf(known) == driver[0];
    });
  }
  if (covered.empty()) covered.push_back(driver);
  return covered;
}

// Of the boards that a name may mean, one of each kind that the rules tell apart.
std::vector<const Gpu*> DistinctBoards(std::vector<const Gpu*> boards) {
  const auto traits = [](const Gpu* gpu) {
    return std::tie(gpu->capability, gpu->first_driver, gpu->brand);
  };
  std::ranges::stable_sort(boards, {}, traits);
  boards.erase(std::ranges::unique(boards, {}, traits).begin(), boards.end());
  return boards;
}

}  // namespace

Question::Question(const Matrix& matrix, Stack stack)
    : stack_(std::move(stack)),
      base_{.matrix = &matrix, .stack = &stack_, .platform = matrix.PlatformOf(stack_)},
      node_images_(matrix.NodeImagesOf(stack_)) {
  if (!node_images_.empty()) base_.node_image = node_images_[0];
  AddGpus();
  AddNodeImage();
  AddImage();
  AddPackages();
  container_ = ResolveContainer(matrix, stack_, base_.image);
  base_.container = &container_;
  AddLibraries();
  if (stack_.driver)
    driver_ = CoveredDrivers(matrix.drivers(), *stack_.driver, platform().driver_os());
  if (stack_.glibc) base_.glibc = {*stack_.glibc};
  for (const auto& [part, is_named] : {std::pair(part::kDriver, !driver_.empty()),
                                       {part::kPython, !python_.empty()},
                                       {part::kGpu, !gpus_.empty()},
                                       {part::kGlibc, stack_.glibc.has_value()}}) {
    if (is_named) base_.named |= part;
  }

  // Both runtimes have to work, but they differ only over an older driver or a variable.
  const bool runtimes_differ =
      container_.legacy_fault ||
      (!driver_.empty() &&
       (container_.compat
            ? driver_.front() < container_.compat->libcuda || !container_.requirements.empty()
            : container_.keeps_image_requirement || !container_.requirements.empty()));
  runtimes_ = {stack_.runtime.value_or(ContainerRuntime::kLegacy)};
  if (runtimes_differ && !stack_.runtime)
    runtimes_.insert(runtimes_.begin(), ContainerRuntime::kCdi);

  const auto count = [&](const auto& meanings, Parts of_host) {
    size_ = std::min(size_ * std::max<std::size_t>(meanings.size(), 1), kMaxScenarios + 1);
    if (meanings.size() > 1) ambiguous_host_parts_ |= of_host;
  };
  for (const std::vector<Builds>& releases : releases_) count(releases, 0);
  package_meanings_ = size_;
  count(cuda_, part::kToolkit);
  count(cudnn_, part::kCudnn);
  count(driver_, part::kDriver);
  count(python_, part::kPython);
  for (const std::vector<const Gpu*>& boards : gpus_) count(boards, part::kGpu);
  count(runtimes_, part::kRuntime);
  if (size_ > kMaxScenarios) report_.Gap("too-many-meanings", {});
  scenarios_.resize(size_);
  varied_.resize(size_);
  for (std::size_t i = 0, stride = 1; i < releases_.size() && stride < size_; ++i) {
    const std::size_t meanings = std::max<std::size_t>(releases_[i].size(), 1);
    for (std::size_t index = 0; meanings > 1 && index < size_; ++index)
      varied_[index] |=
          index / stride % meanings == 0 ? 0 : static_cast<std::uint64_t>(part::OfSlot(i));
    stride *= meanings;
  }
}

void Question::AddGpus() {
  const GpuIndex& index = matrix().gpus();
  const auto add = [&](const std::string& name, std::vector<const Gpu*> boards) {
    if (boards.empty()) return report_.Gap("gpu-not-known", {}, name, index.ClosestName(name));
    gpus_.push_back(DistinctBoards(std::move(boards)));
  };
  for (const std::string& name : stack_.gpus) add(name, index.Find(name));
  for (const std::string& name : stack_.instances) {
    const Instance* instance = index.FindInstance(name);
    if (instance == nullptr) {
      report_.Gap("instance-not-known", {}, name);
      continue;
    }
    report_.Note("instance-has", {instance->fact}, name, instance->gpu);
    std::vector<const Gpu*> boards;
    boards.reserve(instance->boards.size());
    for (const Gpu& board : instance->boards) boards.push_back(&board);
    add(instance->gpu, std::move(boards));
  }
  if (stack_.gpus.empty() && stack_.instances.empty() && base_.node_image != nullptr &&
      !base_.node_image->platform_driver().gpus().empty())
    add(stack_.node_image, BoardsOf(base_.node_image->platform_driver(), index));
  const auto tied = std::ranges::find_if(gpus_, [](const std::vector<const Gpu*>& boards) {
    return std::ranges::all_of(boards, [](const Gpu* gpu) { return gpu->arch.has_value(); });
  });
  if (tied == gpus_.end()) return;
  const Gpu& gpu = *tied->front();
  if (!stack_.arch) {
    report_.Note("arch-implied", {gpu.fact}, gpu.name, ArchName(*gpu.arch));
  } else if (stack_.arch != gpu.arch) {
    report_.Gap("arch-differs", {}, gpu.name, ArchName(*gpu.arch), ArchName(*stack_.arch));
    report_.last().about = part::kGpu;
  }
}

void Question::AddNodeImage() {
  base_.on_jetpack = !node_images_.empty() && !node_images_[0]->platform_driver().cuda().empty();
  if (stack_.node_image.empty() || stack_.driver) return;
  if (node_images_.empty()) return report_.Gap("platform-not-known", {}, stack_.node_image);
  std::set<Version> drivers;
  for (const FactRef fact : node_images_) {
    const v1::PlatformDriver& row = fact->platform_driver();
    const SourcedVersion driver =
        row.driver().empty()
            ? matrix().drivers().LevelsFor(VersionCell(row.cuda()), Os::kLinux).full
            : OptionalVersionCell(row.driver(), fact);
    if (!driver) return report_.Gap("platform-not-known", {}, stack_.node_image);
    if (!base_.on_jetpack)
      report_.Note("platform-has", {fact}, NodeImageName(row), DriverName{driver->value});
    for (const Version& one : CoveredDrivers(matrix().drivers(), driver->value, Os::kLinux))
      drivers.insert(one);
  }
  driver_.assign(drivers.begin(), drivers.end());
}

bool Question::has_uncertain_driver() const {
  return !stack_.driver && std::ranges::any_of(node_images_, [](FactRef fact) {
    return fact->platform_driver().uncertain();
  });
}

void Question::AddImage() {
  if (stack_.image.empty()) return;
  image_ = matrix().images().Find(stack_.image);
  if (image_) {
    base_.image = &*image_;
    return;
  }
  report_.Gap("image-not-known", {}, stack_.image);
  report_.last().about = part::kImage;
}

void Question::AddLibraries() {
  // As in a shell, a later module replaces an earlier one.
  std::optional<Version> cuda;
  std::optional<Version> cudnn;
  std::optional<Version> python;
  if (base_.on_jetpack && stack_.image.empty()) {
    cuda = Version::Parse(node_images_[0]->platform_driver().cuda());
    cudnn = Version::Parse(node_images_[0]->platform_driver().cudnn());
  }
  for (const std::string& name : stack_.modules) {
    const std::optional<Module> module = matrix().modules().Find(name);
    if (!module) {
      report_.Gap("module-not-known", {}, name);
      continue;
    }
    if (module->cuda) report_.Note("module-loads", {module->fact}, name, cuda = module->cuda);
    if (module->cudnn) cudnn = module->cudnn;
    if (module->python) python = module->python;
  }
  const auto not_known = [&](absl::string_view title, const Version& version, Parts about) {
    report_.Gap("not-known", {}, title, version);
    report_.last().about = about;
  };
  const CudaIndex& index = matrix().cuda();
  if (stack_.cuda) cuda = stack_.cuda;
  if (cuda) cuda_ = Covered(index.toolkit_versions(), *cuda);
  if (cuda && cuda_.empty()) not_known("CUDA", *cuda, part::kToolkit);

  if (stack_.cudnn) cudnn = stack_.cudnn;
  const Version* beside = cuda_.size() == 1 ? cuda_.data() : nullptr;
  // A tag that gives only the major leaves every release that is built for its CUDA.
  if (!cudnn && image_ && image_->cudnn && image_->cudnn->size() == 1) {
    cudnn = image_->cudnn;
    beside = image_->cuda ? &*image_->cuda : nullptr;
  }
  if (cudnn) cudnn_ = CoveredCudnn(index, *cudnn, beside);
  if (cudnn && cudnn_.empty()) {
    // The major alone settles the soname, and so can still show a mismatch.
    const bool major_known = !Covered(index.cudnn_versions(), cudnn->Prefix(1)).empty();
    if (major_known) cudnn_ = {*cudnn};
    if (!major_known || cudnn->size() > 1) not_known("cuDNN", *cudnn, part::kCudnn);
  }

  if (stack_.python) python = stack_.python;
  if (!python) return;
  python_ = Covered(matrix().builds().pythons(), python->Prefix(std::min(python->size(), 2)));
  if (!python_.empty()) return;
  not_known("Python", *python, part::kPython);
  python_ = {python->Series()};
}

void Question::SetHost(std::size_t index, Parts parts, Assignment& a) const {
  index /= package_meanings_;
  const auto take = [&](Parts part, const auto& meanings, auto& value) {
    if (meanings.empty()) return false;
    if ((parts & part) != 0) value = meanings[index % meanings.size()];
    index /= meanings.size();
    return (parts & part) != 0;
  };
  // A solution may have taken the image's libraries in place of those that are named.
  const bool took_cudnn = a.cudnn && a.cudnn == a.named_cudnn;
  if (take(part::kToolkit, cuda_, a.named_cuda) && a.cuda && !a.cuda->from_image)
    a.cuda->version = *a.named_cuda;
  if (take(part::kCudnn, cudnn_, a.named_cudnn) && took_cudnn) a.cudnn = a.named_cudnn;
  take(part::kDriver, driver_, a.driver);
  take(part::kPython, python_, a.python);
  if (a.gpus.size() < gpus_.size() && (parts & part::kGpu) != 0) a.gpus.resize(gpus_.size());
  for (std::size_t i = 0; i < gpus_.size(); ++i) {
    const Gpu* unused = nullptr;
    take(part::kGpu, gpus_[i], i < a.gpus.size() ? a.gpus[i] : unused);
  }
  take(part::kRuntime, runtimes_, a.runtime);
}

const Scenario& Question::scenario(std::size_t index) const {
  std::unique_ptr<Scenario>& scenario = scenarios_[index];
  if (scenario != nullptr) return *scenario;
  Assignment a = base_;
  SetHost(index, ~Parts{0}, a);
  for (std::size_t i = 0; i < releases_.size(); ++i) {
    if (releases_[i].empty()) continue;
    a.slots[i].builds = releases_[i][index % releases_[i].size()];
    index /= releases_[i].size();
  }
  for (Slot& slot : a.slots) {
    if (!slot.builds.empty()) slot.origin = slot.builds[0]->version;
  }
  scenario = std::make_unique<Scenario>(Scenario{a, Pick(a)});
  for (std::size_t i = 0; i < a.slots.size(); ++i)
    scenario->asked.slots[i].origin = scenario->picked.slots[i].origin;
  return *scenario;
}

bool Question::has_ambiguous_packages() const {
  return std::ranges::any_of(releases_, [](const auto& meanings) { return meanings.size() > 1; });
}

std::vector<Ambiguity> Question::Ambiguities() const {
  std::vector<Ambiguity> all;
  std::size_t stride = 1;
  const auto add = [&](absl::string_view title, const auto& meanings, bool ordered, auto label) {
    if (meanings.size() < 2) return;
    Ambiguity& part =
        all.emplace_back(Ambiguity{std::string(title), {}, {}, ordered, stride, meanings.size()});
    for (const auto& meaning : meanings) {
      part.meanings.push_back(part.labels.size());
      part.labels.push_back(std::invoke(label, meaning));
    }
    stride *= meanings.size();
  };
  for (std::size_t i = 0; i < releases_.size(); ++i) {
    const Slot& slot = base_.slots[i];
    const std::vector<Builds>& judged = releases_[i];
    if (judged.size() < 2) continue;
    Ambiguity& part = all.emplace_back(
        Ambiguity{std::string(TitleOf(ProjectOf(slot.name))), {}, {}, true, stride, judged.size()});
    ForEachCovered(*slot.package, *slot.term, [&](const Version& own, const Version& alike) {
      const auto meaning =
          std::ranges::find(judged, alike, [](const Builds& builds) { return builds[0]->version; });
      if (meaning == judged.end()) return;
      part.labels.insert(part.labels.begin(), own.ToString());
      part.meanings.insert(part.meanings.begin(),
                           static_cast<std::size_t>(meaning - judged.begin()));
    });
    stride *= judged.size();
  }
  add("CUDA", cuda_, true, &Version::ToString);
  add("cuDNN", cudnn_, true, &Version::ToString);
  add("driver", driver_, true, &Version::ToString);
  add("Python", python_, true, &Version::ToString);
  for (const std::vector<const Gpu*>& boards : gpus_) add("GPU", boards, false, &Gpu::Label);
  add("container runtime", runtimes_, false,
      [](ContainerRuntime runtime) { return absl::StrCat("runtime=", RuntimeName(runtime)); });
  return all;
}

}  // namespace gpucompat
