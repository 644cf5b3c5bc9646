#include "matrix/facts/image_index.h"

#include <algorithm>
#include <deque>
#include <map>
#include <ranges>

#include "absl/container/inlined_vector.h"
#include "absl/hash/hash.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "re2/re2.h"
#include "re2/set.h"
#include "util/text.h"

namespace gpucompat {
namespace {

// The region in the references that are offered. Every region holds the same images.
constexpr absl::string_view kOfferedRegion = "us-east-1";

// The named groups of a tag. One that took no part in the match is null.
struct Groups {
  absl::string_view version, python, cuda, cudnn, toolkit;
};

std::optional<ToolkitLevel> ToolkitCell(absl::string_view cell) {
  if (cell == "none") return ToolkitLevel::kNone;
  if (cell == "base") return ToolkitLevel::kBase;
  if (cell == "runtime") return ToolkitLevel::kRuntime;
  if (cell == "devel") return ToolkitLevel::kDevel;
  return std::nullopt;
}

// Nothing unless the whole tag matches.
std::optional<Groups> MatchTag(const RE2& pattern, const std::string& tag) {
  // Without groups, a mismatch is found several times faster.
  if (!RE2::FullMatch(tag, pattern)) return std::nullopt;
  std::vector<re2::StringPiece> pieces(static_cast<std::size_t>(pattern.NumberOfCapturingGroups()) +
                                       1);
  pattern.Match(tag, 0, tag.size(), RE2::ANCHOR_BOTH, pieces.data(),
                static_cast<int>(pieces.size()));
  Groups groups;
  for (const auto& [name, position] : pattern.NamedCapturingGroups()) {
    const re2::StringPiece piece = pieces[static_cast<std::size_t>(position)];
    const absl::string_view text(piece.data(), piece.size());
    if (name == "version") groups.version = text;
    if (name == "python") groups.python = text;
    if (name == "cuda") groups.cuda = text;
    if (name == "cudnn") groups.cudnn = text;
    if (name == "toolkit") groups.toolkit = text;
  }
  return groups;
}

void ApplyRow(FactRef fact, ImageContents& image) {
  const v1::Image& row = fact->image();
  if (image.fact == nullptr) image.fact = fact;
  image.listed = true;
  image.cpu_only |= row.accelerator() == "cpu";
  if (image.framework.empty()) image.framework = row.framework();
  // A listing may give a series where a changelog gives the release.
  for (const auto& [field, cell] : {std::pair(&image.framework_version, &row.framework_version()),
                                    std::pair(&image.cuda, &row.cuda())}) {
    const std::optional<Version> value = Version::Parse(*cell);
    if (value && (!*field || (*field)->Covers(*value))) *field = value;
  }
  FillIn(image.python, Version::Parse(row.python()));
  FillIn(image.cudnn, Version::Parse(row.cudnn()));
  FillIn(image.toolkit, ToolkitCell(row.toolkit()));
  if (!row.capabilities().empty()) FillIn(image.capabilities, {RangeCell(row.capabilities())});
  if (image.reference.empty() && !row.registry().empty()) {
    image.reference = absl::StrCat(
        absl::StrReplaceAll(row.registry(), {{"{region}", kOfferedRegion}}), "/", image.name);
  }
}

void ApplyFamily(FactRef fact, const Groups& groups, ImageContents& image) {
  const v1::ImageFamily& row = fact->image_family();
  if (image.fact == nullptr) image.fact = fact;
  image.cpu_only |= row.accelerator() == "cpu";
  image.start_check = row.start_check();
  image.has_cudnn = row.has_cudnn() || groups.cudnn.data() != nullptr;
  if (image.framework.empty()) image.framework = row.framework();
  FillIn(image.framework_version, Version::Parse(groups.version));
  FillIn(image.python, ParsePython(groups.python));
  FillIn(image.cuda, ParseCuda(groups.cuda));
  FillIn(image.cudnn, ParseCudnn(groups.cudnn));
  FillIn(image.toolkit, ToolkitCell(groups.toolkit));
  FillIn(image.toolkit, ToolkitCell(row.toolkit()));
}

// Without the hosts under which one repository has several names.
absl::string_view CanonicalRepository(absl::string_view repository) {
  const std::size_t slash = repository.find('/');
  const absl::string_view host = repository.substr(0, slash);
  const bool docker_hub = host == "docker.io" || absl::EndsWith(host, ".docker.io");
  const bool aws =
      absl::StrContains(host, ".dkr.ecr.") || absl::StrContains(host, ".dkr.ecr-fips.");
  if (slash != absl::string_view::npos && (docker_hub || aws)) repository.remove_prefix(slash + 1);
  repository = absl::StripPrefix(repository, "public.ecr.aws/deep-learning-containers/");
  return absl::StripPrefix(absl::StripPrefix(repository, "public.ecr.aws/docker/"), "library/");
}

// One way in which an image's name tells its distribution.
struct Spelling {
  std::string_view text;
  std::uint64_t characters;
  FactRef fact;
};

SourcedVersion GlibcOf(std::string_view name, const std::vector<Spelling>& spellings) {
  const std::uint64_t absent = ~CharactersOf({name.data(), name.size()});
  for (const auto& [text, characters, fact] : spellings) {
    const std::size_t at = (characters & absent) != 0 ? std::string_view::npos : name.find(text);
    if (at == std::string_view::npos) continue;
    const std::string_view rest = name.substr(at + text.size());
    if (rest.empty() || !absl::ascii_isdigit(static_cast<unsigned char>(rest[0])))
      return OptionalVersionCell(fact->distribution().glibc(), fact);
  }
  return std::nullopt;
}

void AddRequirement(const std::string& text, FactRef fact,
                    std::map<FactRef, ImageRequirement>& requirements) {
  if (text.empty()) return;
  requirements[fact].text = text;
  requirements[fact].fact = fact;
}

template <typename... Cells>
std::uint64_t Digest(const Cells&... cells) {
  return absl::Hash<std::tuple<const Cells&...>>()(std::tie(cells...));
}

// An image's versions are plain numbers.
auto Numbers(const std::optional<Version>& version) {
  return version ? std::array{1U, (*version)[0], (*version)[1], (*version)[2], (*version)[3]}
                 : std::array<std::uint32_t, 5>{};
}

// Of equals, one that anyone can pull without an account comes first.
void SortNewestFirst(std::vector<ImageContents>& images) {
  std::vector<ImageContents*> order;
  order.reserve(images.size());
  for (ImageContents& image : images) order.push_back(&image);
  std::ranges::stable_sort(order, std::greater(), [](const ImageContents* image) {
    return std::tuple(image->framework_version, image->cuda.value_or(Version()).Series(),
                      image->reference.find('.') > image->reference.find('/'), image->cuda,
                      image->cudnn, std::string_view(image->name));
  });
  std::vector<ImageContents> sorted;
  sorted.reserve(images.size());
  for (ImageContents* image : order) sorted.push_back(std::move(*image));
  images = std::move(sorted);
}

}  // namespace

ImageContents::Digests DigestsOf(const ImageContents& image) {
  const auto cuda = Numbers(image.cuda);
  const auto cudnn = Numbers(image.cudnn);
  const std::string capabilities = image.capabilities ? "=" + image.capabilities->ToString() : "";
  const std::uint64_t own_build =
      image.framework.empty() ? 0
                              : Digest(image.framework, cuda, cudnn, image.has_cudnn,
                                       image.cpu_only, image.listed, image.platform, capabilities);
  const int toolkit = image.toolkit ? static_cast<int>(*image.toolkit) : -1;
  return {.series = Digest(cuda[0], cuda[1], cuda[2], std::min(toolkit, 1), own_build),
          .start = Digest(cuda, image.require, image.start_check, capabilities),
          .libraries = Digest(toolkit, image.has_cudnn, cudnn),
          .system = Digest(Numbers(image.python),
                           Numbers(image.glibc ? std::optional(image.glibc->value) : std::nullopt)),
          .release = Digest(Numbers(image.framework_version))};
}

struct ImageIndex::Family {
  explicit Family(FactRef row)
      : fact(row), repository(&row->image_family().repository()), tag(&row->image_family().tag()) {}
  FactRef fact;
  LazyPattern repository;
  LazyPattern tag;
};

struct ImageIndex::Rows {
  // By the tag in lower case; curated rows first.
  std::map<std::string, absl::InlinedVector<FactRef, 1>> by_tag;
  std::vector<const Family*> families;
  std::set<absl::string_view> frameworks;  // Those that any of these names.
  std::map<FactRef, ImageRequirement> requirements;
};

struct ImageIndex::Repository {
  const v1::FactGroup* group = nullptr;
  Lazy<Rows> rows;
};

struct ImageIndex::Tables {
  std::vector<FactRef> platforms;
  RE2::Set platform_images{RE2::Quiet, RE2::ANCHOR_BOTH};  // In the same order.
  std::deque<Family> families;
  std::vector<Spelling> spellings;
  std::map<absl::string_view, Repository> repositories;
  std::vector<Sourced<Version>> cuda_images;  // The most specific first.
  std::map<FactRef, ImageRequirement> requirements;
  std::vector<Version> listing_branches;  // See CompatListsBranches.
};

ImageIndex::ImageIndex(const FactList* facts, const CudaIndex* cuda) : facts_(facts), cuda_(cuda) {}
ImageIndex::~ImageIndex() = default;

const ImageIndex::Tables& ImageIndex::tables() const {
  return *tables_.Get([this] {
    auto made = std::make_unique<Tables>();
    for (const FactRef fact : facts_->Of(v1::Fact::kImageFamily)) made->families.emplace_back(fact);
    for (const FactRef fact : facts_->Of(v1::Fact::kDistribution)) {
      for (const std::string& text : fact->distribution().spellings())
        made->spellings.push_back({text, CharactersOf(text), fact});
    }
    for (const FactRef fact : facts_->Of(v1::Fact::kImagePlatform)) {
      if (made->platform_images.Add(fact->image_platform().image(), nullptr) >= 0)
        made->platforms.push_back(fact);
    }
    if (!made->platform_images.Compile()) made->platforms.clear();
    for (const v1::FactGroup* group : facts_->GroupsOf(v1::Fact::kImage))
      made->repositories[group->name()].group = group;
    for (const FactRef fact : facts_->Of(v1::Fact::kCudaImage)) {
      made->cuda_images.push_back({VersionCell(fact->cuda_image().cuda()), fact});
      AddRequirement(fact->cuda_image().require(), fact, made->requirements);
      if (!fact->cuda_image().compat_lists_branches().empty())
        made->listing_branches.push_back(made->cuda_images.back().value);
    }
    std::ranges::stable_sort(made->cuda_images, std::greater(),
                             [](const Sourced<Version>& row) { return row.value.size(); });
    return std::unique_ptr<const Tables>(std::move(made));
  });
}

const ImageIndex::Rows* ImageIndex::RowsOf(const std::string& repository) const {
  const auto found = tables().repositories.find(repository);
  if (found == tables().repositories.end()) return nullptr;
  return &found->second.rows.Get([&] {
    Rows rows{.families = FamiliesOf(repository)};
    for (const Family* family : rows.families)
      rows.frameworks.insert(family->fact->image_family().framework());
    for (const FactRef fact : facts_->In({found->second.group})) {
      rows.frameworks.insert(fact->image().framework());
      rows.by_tag[absl::AsciiStrToLower(fact->image().tag())].push_back(fact);
      AddRequirement(fact->image().require(), fact, rows.requirements);
    }
    return rows;
  });
}

std::vector<const ImageIndex::Family*> ImageIndex::FamiliesOf(const std::string& repository) const {
  std::vector<const Family*> families;
  for (const Family& family : tables().families) {
    if (family.repository.Matches(repository)) families.push_back(&family);
  }
  return families;
}

std::optional<ImageContents> ImageIndex::Find(absl::string_view reference) const {
  const std::string lower = absl::AsciiStrToLower(absl::StripPrefix(reference, "docker://"));
  const std::string name = lower.substr(0, lower.find('@'));
  const std::size_t colon = name.rfind(':');
  const bool tagged = colon != std::string::npos && name.find('/', colon) == std::string::npos;
  // A digest alone could be any tag.
  if (!tagged && name.size() < lower.size()) return std::nullopt;
  const std::string repository(
      CanonicalRepository(absl::string_view(name).substr(0, tagged ? colon : name.size())));
  const std::string tag = tagged ? name.substr(colon + 1) : "latest";
  const Rows* rows = RowsOf(repository);
  absl::Span<const FactRef> own;
  if (rows != nullptr && rows->by_tag.contains(tag)) own = rows->by_tag.at(tag);
  std::optional<ImageContents> image =
      Read(repository, tag, own, rows == nullptr ? FamiliesOf(repository) : rows->families);
  return image ? std::optional(Complete(*std::move(image))) : std::nullopt;
}

std::optional<ImageContents> ImageIndex::Read(const std::string& repository, const std::string& tag,
                                              absl::Span<const FactRef> rows,
                                              const std::vector<const Family*>& families) const {
  ImageContents image{.name = absl::StrCat(repository, ":", tag), .repository = repository};
  for (const FactRef fact : rows) {
    ApplyRow(fact, image);
    if (image.require == nullptr && !fact->image().require().empty())
      image.require = &RowsOf(repository)->requirements.at(fact);
  }
  for (const Family* family : families) {
    const std::optional<Groups> groups = MatchTag(family->tag.Get(), tag);
    if (!groups) continue;
    if (family->fact->image_family().listed_only() && !image.listed) return std::nullopt;
    ApplyFamily(family->fact, *groups, image);
    break;
  }
  if (image.fact == nullptr) return std::nullopt;
  image.has_cudnn |= image.cudnn.has_value();
  if (image.cpu_only) {
    image.toolkit = ToolkitLevel::kNone;
    image.has_cudnn = image.start_check = false;
  }
  return image;
}

ImageContents ImageIndex::Complete(ImageContents image) const {
  if (image.reference.empty()) image.reference = image.name;
  AddPlatform(image);
  image.glibc = GlibcOf(image.name, tables().spellings);
  if (image.start_check && image.cuda) AddCudaImageFacts(image);
  image.start_check |= image.require != nullptr;
  image.digests = DigestsOf(image);
  return image;
}

void ImageIndex::AddPlatform(ImageContents& image) const {
  std::vector<int> matches;
  if (tables().platforms.empty() || !tables().platform_images.Match(image.name, &matches)) return;
  image.platform = tables().platforms[static_cast<std::size_t>(std::ranges::min(matches))];
  const std::string& cell = image.platform->image_platform().jetpack_cuda();
  if (!cell.empty()) image.jetpack_cuda = RangeCell(cell);
}

bool ImageIndex::CompatListsBranches(const Version& cuda) const {
  return std::ranges::any_of(tables().listing_branches,
                             [&](const Version& line) { return line.Covers(cuda); });
}

void ImageIndex::AddCudaImageFacts(ImageContents& image) const {
  for (const auto& [cuda, fact] : tables().cuda_images) {
    if (!cuda.Covers(*image.cuda)) continue;
    const v1::CudaImage& row = fact->cuda_image();
    if (image.require == nullptr && !row.require().empty())
      image.require = &tables().requirements.at(fact);
    // An image with a framework brings the cuDNN of its own choice.
    if (!image.has_cudnn || !image.framework.empty()) continue;
    for (const std::string& cell : row.cudnn()) {
      const Version cudnn = VersionCell(cell);
      const bool refines = image.cudnn ? image.cudnn->size() == 1 && image.cudnn->Covers(cudnn)
                                       : row.cudnn_size() == 1;
      if (refines) image.cudnn = cudnn;
    }
  }
}

std::vector<ImageContents> ImageIndex::ReadListed(
    absl::FunctionRef<bool(absl::string_view)> wanted,
    absl::FunctionRef<bool(const ImageContents&)> keeps) const {
  std::vector<ImageContents> images;
  for (const auto& [name, unused] : tables().repositories) {
    if (!wanted(name)) continue;
    const std::string repository(name);
    const Rows& rows = *RowsOf(repository);
    for (const auto& [tag, own] : rows.by_tag) {
      std::optional<ImageContents> image = Read(repository, tag, own, rows.families);
      if (image && keeps(*image)) images.push_back(Complete(*std::move(image)));
    }
  }
  return images;
}

const std::vector<ImageContents>& ImageIndex::listed() const {
  return listed_.Get([this] {
    return ReadListed([](absl::string_view) { return true; },
                      [](const ImageContents&) { return true; });
  });
}

// A family's examples have "{version}" for a framework's release or "{cuda}" for a CUDA release.
void ImageIndex::AddUnconfirmed(absl::string_view framework, const std::set<Version>& values,
                                std::vector<ImageContents>& images) const {
  for (const Family& family : tables().families) {
    const v1::ImageFamily& row = family.fact->image_family();
    if (row.framework() != framework) continue;
    for (const absl::string_view example : absl::StrSplit(row.example(), ' ', absl::SkipEmpty())) {
      const std::set<Version> each = absl::StrContains(example, '{') ? values : std::set{Version()};
      for (const Version& value : std::views::reverse(each)) {
        const std::string text = value.ToString();
        auto image = Find(absl::StrReplaceAll(example, {{"{version}", text}, {"{cuda}", text}}));
        if (image && !image->listed) images.push_back(*std::move(image));
      }
    }
  }
}

// Images that serve some other program hold CUDA too, but only families with examples are bases.
const std::vector<ImageContents>& ImageIndex::bases() const {
  return bases_.Get([this] {
    const auto has_examples = [this](absl::string_view repository) {
      return std::ranges::any_of(tables().families, [&](const Family& family) {
        const v1::ImageFamily& row = family.fact->image_family();
        return row.framework().empty() &&
               absl::StartsWith(row.example(), absl::StrCat(repository, ":"));
      });
    };
    std::vector<ImageContents> images = ReadListed(has_examples, [](const ImageContents& image) {
      return image.framework.empty() && image.cuda && image.toolkit;
    });
    SortNewestFirst(images);
    // Naming schemes change over the years, so one is trusted only where the listed tags end.
    std::set<Version> later;
    for (const auto& [series, toolkit] : cuda_->toolkits()) {
      if ((images.empty() || series > images[0].cuda) && !toolkit.releases.empty())
        later.insert(toolkit.releases.back());
    }
    AddUnconfirmed("", later, images);
    return images;
  });
}

const std::vector<ImageContents>& ImageIndex::Holding(const std::string& framework,
                                                      const std::set<Version>& releases) const {
  const std::lock_guard lock(mutex_);
  const auto [entry, is_new] = holding_.try_emplace(framework);
  std::vector<ImageContents>& images = entry->second;
  if (!is_new) return images;
  const auto may_hold = [&](absl::string_view repository) {
    return RowsOf(std::string(repository))->frameworks.contains(framework);
  };
  images = ReadListed(may_hold, [&](const ImageContents& image) {
    return image.framework == framework && !image.cpu_only;
  });
  SortNewestFirst(images);
  AddUnconfirmed(framework, releases, images);
  return images;
}

}  // namespace gpucompat
