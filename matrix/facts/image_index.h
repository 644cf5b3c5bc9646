// Container images: what is inside, read from listings and from the names of tags.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "matrix/facts/cuda_index.h"
#include "matrix/spec/start_check.h"

namespace gpucompat {

// How much of a CUDA toolkit is there; each level holds those before it.
enum class ToolkitLevel { kNone, kBase, kRuntime, kDevel };

// An image's NVIDIA_REQUIRE_CUDA.
struct ImageRequirement {
  absl::string_view text;
  FactRef fact = nullptr;
  Lazy<StartCheck> parsed;
  std::optional<bool> Admits(const StartCheckHost& host) const {
    return parsed.Get([this] { return StartCheck(text); }).Admits(host);
  }
};

struct ImageContents {
  std::string name;       // "repository:tag", without a host that does not matter.
  std::string reference;  // What to pull.
  std::string repository;
  bool listed = false;  // Whether the tag was seen to exist.
  bool cpu_only = false;
  FactRef platform = nullptr;                // Its v1::ImagePlatform; null if it has none.
  std::optional<VersionRange> jetpack_cuda;  // Set if it is made for Jetson.
  std::string framework;
  std::optional<Version> framework_version;
  std::optional<Version> python;
  SourcedVersion glibc;
  std::optional<Version> cuda;
  std::optional<ToolkitLevel> toolkit;  // Unset if not known.
  bool has_cudnn = false;
  std::optional<Version> cudnn;  // Unset with has_cudnn: some cuDNN, but not known which.
  bool start_check = false;      // Whether it has NVIDIA_REQUIRE_CUDA and cuda-compat.
  const ImageRequirement* require = nullptr;  // Null if not known.
  std::optional<VersionRange> capabilities;
  FactRef fact = nullptr;

  // Hashes of what the rules read of it, so that a search can pass over thousands that are alike.
  struct Digests {
    std::uint64_t series, start, libraries, system, release;
  } digests{};
};
ImageContents::Digests DigestsOf(const ImageContents& image);

class ImageIndex {
 public:
  ImageIndex(const FactList* facts, const CudaIndex* cuda);
  ~ImageIndex();

  // Takes a reference with any registry host, AWS region or digest. Nothing if it is not known.
  std::optional<ImageContents> Find(absl::string_view reference) const;
  // Every listed image that Find knows, by name.
  const std::vector<ImageContents>& listed() const;
  // The GPU images that are meant to be built on, and hold no framework; the newest first. Tags
  // that only follow a naming scheme come last.
  const std::vector<ImageContents>& bases() const;
  // The same for those that hold a framework. Its `releases` must be the same in every call.
  const std::vector<ImageContents>& Holding(const std::string& framework,
                                            const std::set<Version>& releases) const;
  bool CompatListsBranches(const Version& cuda) const;  // See v1::CudaImage.

 private:
  struct Family;
  struct Repository;
  struct Rows;
  struct Tables;
  const Rows* RowsOf(const std::string& repository) const;  // Null if it has none.
  const Tables& tables() const;  // Most questions name no image, so it is built on first use.
  std::vector<const Family*> FamiliesOf(const std::string& repository) const;
  std::optional<ImageContents> Read(const std::string& repository, const std::string& tag,
                                    absl::Span<const FactRef> rows,
                                    const std::vector<const Family*>& families) const;
  ImageContents Complete(ImageContents image) const;  // With what its name and its CUDA imply.
  void AddPlatform(ImageContents& image) const;
  void AddCudaImageFacts(ImageContents& image) const;
  std::vector<ImageContents> ReadListed(absl::FunctionRef<bool(absl::string_view)> wanted,
                                        absl::FunctionRef<bool(const ImageContents&)> keeps) const;
  void AddUnconfirmed(absl::string_view framework, const std::set<Version>& values,
                      std::vector<ImageContents>& images) const;

  const FactList* facts_;
  const CudaIndex* cuda_;
  Lazy<std::unique_ptr<const Tables>> tables_;
  Lazy<std::vector<ImageContents>> listed_, bases_;
  mutable std::mutex mutex_;
  mutable std::map<std::string, std::vector<ImageContents>> holding_;
};

}  // namespace gpucompat
