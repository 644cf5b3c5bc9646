// The images that the search tries, and those that a failure lets it pass over.
#include <algorithm>

#include "matrix/search/searcher.h"

namespace gpucompat {
namespace {

using namespace part;  // NOLINT(google-build-using-namespace): nearly every line names some.

// The parts of an image in which two differ, but for the release of their framework.
std::uint64_t DifferencesBesideRelease(const ImageContents& one, const ImageContents& other) {
  const ImageContents::Digests& a = one.digests;
  const ImageContents::Digests& b = other.digests;
  return static_cast<std::uint64_t>(kImageName | (a.series == b.series ? 0 : kImageSeries) |
                                    (a.start == b.start ? 0 : kImageStart) |
                                    (a.libraries == b.libraries ? 0 : kImageLibraries) |
                                    (a.system == b.system ? 0 : kImageSystem));
}

// An image with a framework, as the rules see it.
struct ImageWithBuild {
  ImageWithBuild(const Assignment& a, ImageContents listed)
      : image(std::move(listed)), build(BuildInImage(*a.matrix, image, a.platform)) {}

  ImageContents image;
  std::optional<Build> build;
};

// Whether the conflict that `failed` met holds for an image with another release of its framework.
bool FailsAlike(const Assignment& a, const ImageWithBuild& failed, Parts conflict,
                const ImageWithBuild& other) {
  const Slot* slot = a.FindSlot(failed.image.framework);
  const Parts own = slot == nullptr ? OfSlot(a.slots.size()) : a.PartOf(*slot);
  if ((conflict & (ReleasesOf(own) | DifferencesBesideRelease(failed.image, other.image))) != 0 ||
      failed.build->targets_assumed != other.build->targets_assumed)
    return false;
  for (std::size_t trait = 0; trait < Build::kTraits; ++trait) {
    if (!failed.build->AsksSameAs(*other.build, static_cast<Build::Trait>(trait))) return false;
  }
  return slot == nullptr || slot->term == nullptr ||
         NamesImagesOwn(*slot->term, failed.image) == NamesImagesOwn(*slot->term, other.image);
}

}  // namespace

std::vector<ImageChoice> ChoicesOf(absl::Span<const ImageContents* const> images) {
  std::vector<ImageChoice> choices;
  choices.reserve(images.size());
  for (const ImageContents* image : images) {
    const ImageContents* before = choices.empty() ? nullptr : choices.back().image;
    const Parts differences =
        before == nullptr
            ? kImage
            : DifferencesBesideRelease(*before, *image) |
                  (before->digests.release == image->digests.release ? 0 : kImageSeries);
    choices.push_back({image, static_cast<std::uint64_t>(differences)});
  }
  return choices;
}

// The image decides Python and glibc, unless they are named.
std::optional<Parts> Searcher::TryImage(const ImageContents* image, Parts with) {
  a_.image = image;
  Parts added = with | kImage | (kGlibc & ~a_.chosen);
  if ((by_name_ & kGlibc) == 0)
    a_.glibc = image == nullptr || Frees(kGlibc) ? std::nullopt : image->glibc;
  if ((by_name_ & kPython) == 0) {
    const bool has_python = image != nullptr && image->python && image->python->size() > 1;
    a_.python = has_python ? std::optional(image->python->Series()) : std::nullopt;
    a_.named = has_python ? a_.named | kPython : a_.named & ~kPython;
    if (has_python) added |= kPython;
  }
  const std::optional<Parts> outcome = Try(added);
  if (!outcome) return outcome;
  const auto if_read = [&](Parts parts, Parts of_image) {
    return (*outcome & parts) != 0 ? of_image : 0;
  };
  return *outcome | if_read((kPython | kGlibc) & ~by_name_, kImageSystem) |
         if_read(kToolkit, kImageSeries) | if_read(kCudnn, kImageLibraries);
}

// The image's own build serves unless a term names another.
std::optional<Parts> Searcher::TryImageWith(const ImageContents& image, const Build& own) {
  const Container container = ResolveContainer(*a_.matrix, *a_.stack, &image);
  a_.container = &container;
  const auto slots = a_.slots;
  const Slot* present = a_.FindSlot(image.framework);
  const auto position =
      present == nullptr ? slots.size() : static_cast<std::size_t>(present - a_.slots.data());
  if (present == nullptr) a_.slots.push_back({.name = own.framework, .package = own.owner});
  if (Slot& slot = a_.slots[position];
      slot.term == nullptr || slot.from_image ||
      (!Frees(OfSlot(position)) && NamesImagesOwn(*slot.term, image))) {
    slot.builds = {&own};
    slot.from_image = true;
    slot.is_open = false;
  }
  std::optional<Parts> outcome = TryImage(&image);
  if (outcome) *outcome |= kImageSeries;
  a_.slots = slots;
  return outcome;
}

std::optional<Parts> Searcher::ChooseImage() {
  if (!Frees(kImage)) return TryImage(a_.image);
  if (goal_.replaces) a_.named_cuda = a_.named_cudnn = std::nullopt;
  if (std::exchange(images_conflict_, images_conflict_ | kImage) == 0)
    images_.assign(goal_.images.begin(), goal_.images.end());
  Attempts attempts(kImage, images_conflict_);
  // Of the last image that was tried: what it failed from, whether it would with any packages, and
  // the image itself if it has a framework.
  Parts failure = kImage;
  bool is_hopeless = false;
  std::unique_ptr<ImageWithBuild> failed;
  auto since_tried = static_cast<std::uint64_t>(kImage);
  const auto fail = [&](Parts conflict) {
    failure = conflict;
    is_hopeless =
        (conflict & (kPackages | kEnvironment | kLenders | kReleases | kDependencies)) == 0;
    if (is_hopeless) images_conflict_ |= conflict;
  };
  // Once it is over, the rest are only kept.
  const auto add = [&](const std::optional<Parts>& outcome) {
    attempts.Add(outcome) ? fail(kEnvironment) : fail(*outcome);
  };
  const auto attempt = [&](const ImageContents& image) {
    since_tried = 0;
    if (image.framework.empty()) {
      const Container container = ResolveContainer(*a_.matrix, *a_.stack, &image);
      a_.container = &container;
      failed.reset();
      return add(TryImage(&image));
    }
    auto held = std::make_unique<ImageWithBuild>(a_, image);
    if (!held->build) {
      failed.reset();
      return fail(kImageSeries);
    }
    if (failed != nullptr && FailsAlike(a_, *failed, failure, *held)) return;
    add(TryImageWith(held->image, *held->build));
    failed = std::move(held);
  };
  std::uint64_t since_kept = 0;
  std::size_t kept = 0;
  for (const auto [image, differences] : images_) {  // A copy, since those that are kept move up.
    since_tried |= differences;
    since_kept |= differences;
    if ((since_tried & failure) != 0) attempt(*image);
    if (!is_hopeless) images_[kept++] = {image, std::exchange(since_kept, 0)};
  }
  images_.resize(kept);
  a_.image = nullptr;
  return attempts.outcome();
}

}  // namespace gpucompat
