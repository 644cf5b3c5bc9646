#include "matrix/search/alternatives.h"

#include <algorithm>
#include <cstdlib>
#include <ranges>
#include <tuple>

#include "absl/strings/match.h"
#include "matrix/facts/platforms.h"
#include "matrix/spec/names.h"

namespace gpucompat {
namespace {

// Orders versions by how far they are from `origin`, a higher one before an equally near lower one.
std::int64_t Distance(const Version& version, const Version& origin) {
  constexpr std::int64_t kMajor = 1 << 20;
  const auto number = [](const Version& one) {
    return (one[0] * kMajor) + std::min<std::int64_t>(one[1], kMajor / 4);
  };
  const std::int64_t apart = number(version) - number(origin);
  const std::int64_t majors = std::abs(std::int64_t{version[0]} - origin[0]);
  return (majors * 4 * kMajor) + (2 * (std::abs(apart) - (majors * kMajor))) + (apart < 0 ? 1 : 0) +
         kMajor;
}

template <typename Item>
void SortBy(std::vector<Item>& items, auto key) {
  std::vector<std::pair<decltype(key(items[0])), std::size_t>> order;
  order.reserve(items.size());
  for (const Item& item : items) order.emplace_back(key(item), order.size());
  // Such lists come in long runs, which suit a merge sort.
  std::ranges::stable_sort(order, {}, [](const auto& one) -> const auto& { return one.first; });
  const std::vector<Item> unsorted = items;
  for (std::size_t i = 0; i < items.size(); ++i) items[i] = unsorted[order[i].second];
}

}  // namespace

Alternatives::Alternatives(const Question* question, const std::vector<std::string>* keep)
    : question_(*question), present_(question->newest()), keep_(*keep) {
  const Stack& stack = question_.stack();
  const auto add = [&](Parts change, bool applies, absl::string_view name) {
    if (applies && !Keeps(name)) changes_.push_back(change);
  };
  const auto& asked = question_.scenario(0).asked.slots;
  for (std::size_t i = 0; i < asked.size(); ++i)
    add(part::OfSlot(i), asked[i].term != nullptr && asked[i].package != nullptr, asked[i].name);
  const bool has_packages = !stack.packages.empty();
  const bool provided = has_packages && (!stack.image.empty() || !stack.modules.empty());
  add(part::kFarBack, has_packages, "");
  add(part::kDependencies,
      present_.slots.size() > asked.size() ||
          std::ranges::any_of(asked,
                              [](const Slot& slot) {
                                return slot.is_open || std::ranges::any_of(slot.builds[0]->needs(),
                                                                           &Need::followed);
                              }),
      "");
  add(part::kModule, !stack.modules.empty(), "module");
  add(part::kPython, has_packages && (stack.python || provided), "python");
  // The toolkits and cuDNNs that a fix installs are not those for Jetson.
  add(part::kCudnn, (stack.cudnn || provided) && !present_.on_jetpack, "cudnn");
  add(part::kToolkit, (stack.cuda || provided) && !present_.on_jetpack, "cuda");
  const bool may_contain = has_packages && stack.modules.empty() && stack.os != Os::kWindows &&
                           (stack.glibc || (stack.cuda && present_.SystemBuild() != nullptr));
  add(part::kImage, (!stack.image.empty() || may_contain) && !Keeps("cuda") && !Keeps("cudnn"),
      "image");
  add(part::kDriver, present_.driver && !present_.on_jetpack && !Keeps("platform"), "driver");
  add(part::kGlibc, stack.glibc && stack.image.empty(), "glibc");
  add(part::kGpu,
      !present_.gpus.empty() && !present_.on_jetpack && !Keeps("instance") &&
          stack.platform().arch == present_.platform.arch,
      "gpu");
}

bool Alternatives::Keeps(absl::string_view name) const {
  return std::ranges::any_of(
      keep_, [&](const std::string& kept) { return ProjectOf(kept) == ProjectOf(name); });
}

Goal Alternatives::GoalFor(Parts free) {
  const Parts fresh = free & ~std::exchange(listed_, listed_ | free);
  if ((fresh & part::kImage) != 0) ListImages();
  if ((fresh & part::kModule) != 0) ListModules();
  if ((fresh & part::kDriver) != 0) ListDrivers();
  if ((fresh & part::kGpu) != 0) ListHardware();
  const Matrix& matrix = question_.matrix();
  // With another package or Python, an installer picks anew.
  if ((free & (part::kPackages | part::kPython)) != 0) free |= part::kDependencies;
  return {.free = free,
          .replaces = true,
          .ignored = part::kReleases,
          .toolkits = matrix.cuda().toolkit_versions(),
          .cudnns = matrix.cuda().cudnn_versions(),
          .pythons = matrix.builds().pythons(),
          .drivers = drivers_,
          .hardware = hardware_,
          .images = images_,
          .modules = modules_};
}

void Alternatives::ListImages() {
  const Matrix& matrix = question_.matrix();
  const ImageContents none;
  const ImageContents& present = present_.image != nullptr ? *present_.image : none;
  const bool uses_own = std::ranges::any_of(present_.slots, &Slot::from_image);
  const bool keeps_release = uses_own && Keeps(present.framework);
  const std::vector<ImageContents>& all =
      uses_own ? matrix.ImagesHolding(present.framework) : matrix.images().bases();
  std::vector<const ImageContents*> images;
  images.reserve(all.size());
  for (const ImageContents& image : all) {
    // An image with the maths libraries, or with a compiler, was chosen for them.
    const bool has_less =
        image.toolkit ? image.toolkit < present.toolkit : present.toolkit == ToolkitLevel::kDevel;
    if (!has_less && image.name != present.name &&
        !(keeps_release && image.framework_version != present.framework_version))
      images.push_back(&image);
  }
  const Build* user = present_.SystemBuild();
  Version wanted = present.cuda.value_or(Version{99});
  for (const Slot& slot : present_.slots) {
    if ((!present.cuda || !question_.stack().source_builds.empty()) && !slot.builds.empty() &&
        slot.builds[0]->cuda)
      wanted = slot.builds[0]->cuda->value;
  }
  if (user != nullptr && user->cuda) wanted = user->cuda->value;
  const absl::string_view system =
      absl::string_view(present.name).substr(present.name.rfind('-') + 1);
  const bool wants_cudnn = present.has_cudnn || uses_own || (user != nullptr && user->NeedsCudnn());
  const Version release = present.framework_version.value_or(Version{99});
  SortBy(images, [&](const ImageContents* image) {
    const std::int64_t distance =
        uses_own ? Distance(image->framework_version.value_or(Version()), release)
                 : Distance(*image->cuda, wanted);
    const std::int64_t unlike = (image->listed ? 0 : 8) +
                                (image->repository == present.repository ? 0 : 4) +
                                (image->framework_version == present.framework_version ? 0 : 2) +
                                (present.has_cudnn && !image->has_cudnn ? 1 : 0);
    return (unlike << 56) + (std::min(distance, std::int64_t{1} << 50) << 3) +
           (image->toolkit != present.toolkit ? 4 : 0) +
           (image->has_cudnn && !wants_cudnn ? 1 : 0) +
           (!uses_own && !absl::EndsWith(image->name, system) ? 2 : 0);
  });
  images_ = ChoicesOf(images);
}

void Alternatives::ListModules() {
  const Build* user = present_.SystemBuild();
  const Version present = present_.named_cuda.value_or(Version());
  const Version wanted = user != nullptr && user->cuda ? user->cuda->value : present;
  const bool needs_cudnn = user != nullptr && user->NeedsCudnn();
  for (const auto& [name, module] : question_.matrix().modules().listed()) {
    if (module.cuda && (!Keeps("cuda") || module.cuda->Series() == present.Series()) &&
        (module.cudnn ? !Keeps("cudnn") : !needs_cudnn))
      modules_.push_back(&module);
  }
  SortBy(modules_, [&](const Module* module) {
    return std::tuple(module->cuda->Series() != present.Series(), Distance(*module->cuda, wanted),
                      module->cuda != present, !needs_cudnn && module->cudnn,
                      Distance(module->cudnn.value_or(Version()), Version{99}));
  });
}

// Upgrades come before downgrades, and supported branches before ended and short-lived ones.
void Alternatives::ListDrivers() {
  const Version& present = *present_.driver;
  const Matrix& matrix = question_.matrix();
  std::vector<DriverIndex::Offer> offers = matrix.drivers().Offers(present_.platform.driver_os());
  if (!question_.stack().driver) {
    // On a managed platform, the driver comes with another node image.
    const std::vector<DriverIndex::Offer> branches = std::exchange(offers, {});
    for (const FactRef fact : std::views::reverse(
             std::views::all(NodeImagesFor(matrix.facts(), matrix.gpus(), question_.stack())))) {
      if (fact->platform_driver().release().empty()) continue;
      const Version driver = VersionCell(fact->platform_driver().driver());
      const auto branch =
          std::ranges::find(branches, driver[0], [](const auto& offer) { return offer.driver[0]; });
      if (branch != branches.end())
        offers.push_back({driver.size() > 1 ? driver : branch->driver, branch->tier});
    }
  }
  SortBy(offers, [&](const DriverIndex::Offer& offer) {
    return std::tuple(offer.driver < present, offer.tier, Distance(offer.driver, present));
  });
  for (const DriverIndex::Offer& offer : offers) drivers_.push_back(offer.driver);
}

void Alternatives::ListHardware() {
  const GpuIndex& gpus = question_.matrix().gpus();
  const std::vector<std::string>& instances = question_.stack().instances;
  const Instance* present = instances.empty() ? nullptr : gpus.FindInstance(instances[0]);
  std::ranges::copy_if(gpus.offered(), std::back_inserter(hardware_), [&](const Hardware& one) {
    return one.instance == nullptr || (present != nullptr && one.instance->cloud == present->cloud);
  });
  SortBy(hardware_, [&](const Hardware& one) {
    return std::tuple(one.instance == nullptr, !one.is_rented,
                      Distance(one.gpu().capability, present_.gpus[0]->capability));
  });
}

}  // namespace gpucompat
