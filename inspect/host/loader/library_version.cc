#include "inspect/host/loader/library_version.h"

#include <functional>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "inspect/host/python/recipes.h"
#include "inspect/host/system/pattern.h"

namespace gpucompat {
namespace {

constexpr std::size_t kHeaderBytes = 16384;  // The version follows the licence.
constexpr std::uint64_t kLargestStub = std::uint64_t{1} << 20U;

using Evidence = std::function<std::optional<Version>()>;

std::optional<Version> Suffix(absl::string_view path) {
  return Version::Parse(FirstMatch(path, R"(\.so\.(\d+(?:\.\d+){0,3})$)"));
}

class ReleaseFinder {
 public:
  ReleaseFinder(const FileSystem& files, const std::string& path)
      : files_(files), real_(files.RealPath(path).value_or(path)), name_(BaseName(path)) {
    // From lib64 the toolkit's root is one level up, and from targets/PLATFORM/lib three.
    roots_.push_back(ParentOf(ParentOf(real_)));
    if (BaseName(ParentOf(roots_[0])) == "targets") roots_.push_back(ParentOf(ParentOf(roots_[0])));
  }

  std::optional<Version> Driver() const {
    const auto is_driver = [](const std::optional<Version>& version) {
      return version && version->size() >= 2 && (*version)[0] > 1;
    };
    if (is_driver(Suffix(real_))) return Suffix(real_);
    // Some installers copy the file where others link to it.
    std::vector<Version> beside;
    for (const std::string& file : files_.Glob(ParentOf(real_), "libcuda.so.*")) {
      if (is_driver(Suffix(file))) beside.push_back(*Suffix(file));
    }
    return beside.size() == 1 ? std::optional(beside[0]) : std::nullopt;
  }

  std::optional<Version> Cuda(const std::string& wheel,
                              const std::vector<std::string>& conda) const {
    const std::optional<Version> own = Suffix(real_);
    return First({
        [&] { return own && own->size() >= 3 ? own : std::nullopt; },
        [&] { return FromRecords(wheel, conda); },
        [&] { return ParseCuda(FromRoots("version.json", R"re("version"\s*:\s*"([\d.]+))re")); },
        [&] { return ParseCuda(FromRoots("version.txt", R"(CUDA Version ([\d.]+))")); },
        [&] {
          return ParseCuda(
              FromRoots("include/cuda_runtime_api.h", R"(#define\s+CUDART_VERSION\s+(\d+))"));
        },
        [&] {
          return FromFolders(R"(.*cuda(?:core|toolkit|/toolkit)?[-_/]?(\d+\.\d+(?:\.\d+)?))");
        },
    });
  }

  std::optional<Version> Cudnn() const {
    return First({
        [&] { return Suffix(real_); },
        [&] {
          const auto number = Constant("cudnnGetVersion");
          return number ? ParseCudnn(absl::StrCat(*number)) : std::nullopt;
        },
        [&] { return CudnnVersionInHeader(Beside("include/cudnn_version.h")); },
        [&] { return CudnnVersionInHeader(Beside("include/cudnn.h")); },
        [&] { return FromRecords("nvidia_cudnn", {"libcudnn", "cudnn"}); },
        [&] { return FromFolders(R"(.*cudnn(?:-linux-\w+)?[-_/]?v?(\d+\.\d+(?:\.\d+){0,2}))"); },
    });
  }

  std::optional<std::uint32_t> CudaLine() const {
    if (const auto runtime = Constant("cudnnGetCudartVersion")) return *runtime / 1000;
    // The wheels for two majors overwrite each other, so only a lone record tells.
    const std::vector<std::string> wheels = WheelRecords("nvidia_cudnn_cu");
    const auto major =
        Version::Parse(FirstMatch(wheels.size() == 1 ? wheels[0] : "", R"(_cu(\d+)-[^/]*$)"));
    return major ? std::optional((*major)[0]) : std::nullopt;
  }

 private:
  // A wheel unpacks to SITE/nvidia/NAME/lib.
  std::vector<std::string> WheelRecords(const std::string& wheel) const {
    if (BaseName(ParentOf(roots_[0])) != "nvidia") return {};
    return files_.Glob(ParentOf(ParentOf(roots_[0])), wheel + "*.dist-info");
  }

  bool Fits(const std::optional<Version>& version) const {
    const std::optional<Version> soname = Suffix(name_);
    return version && version->size() >= 2 && (!soname || (*soname)[0] == (*version)[0]);
  }

  std::optional<Version> First(const std::vector<Evidence>& sources) const {
    for (const Evidence& source : sources) {
      if (std::optional<Version> version = source(); Fits(version)) return version;
    }
    return std::nullopt;
  }

  std::string FromRoots(const std::string& file, const std::string& pattern) const {
    return FirstMatch(Beside(file), pattern);
  }

  std::string Beside(const std::string& file) const {
    for (const std::string& root : roots_) {
      const absl::StatusOr<std::string> text = files_.ReadText(JoinPath(root, file), kHeaderBytes);
      if (text.ok()) return *text;
    }
    return "";
  }

  std::optional<Version> FromRecords(const std::string& wheel,
                                     const std::vector<std::string>& conda) const {
    std::vector<std::string> records = WheelRecords(wheel);
    for (const std::string& package : conda) {
      if (!records.empty()) break;
      records = files_.Glob(roots_.back(), absl::StrCat("conda-meta/", package, "-[0-9]*.json"));
    }
    for (const std::string& record : records) {
      const auto version = Version::Parse(FirstMatch(BaseName(record), R"(-(\d+(?:\.\d+){1,3}))"));
      if (Fits(version)) return version;
    }
    return std::nullopt;
  }

  std::optional<Version> FromFolders(const std::string& pattern) const {
    return Version::Parse(FirstMatch(absl::AsciiStrToLower(ParentOf(real_)), pattern));
  }

  // The front library forwards such a function to the first part, which may simply return it.
  std::optional<std::uint32_t> Constant(absl::string_view function) const {
    std::vector<std::string> paths = {real_};
    for (const std::string& part : RecipeWords("cudnn", "first")) {
      paths.push_back(
          absl::StrCat(ParentOf(real_), "/lib", part, FirstMatch(name_, R"((\.so\.\d+))")));
    }
    for (const std::string& path : paths) {
      const absl::StatusOr<const ElfFile*> elf = files_.Elf(path);
      const auto number = elf.ok() ? (*elf)->ConstantReturnedBy(function) : std::nullopt;
      if (number) return number;
    }
    return std::nullopt;
  }

  const FileSystem& files_;
  std::string real_;
  std::string name_;
  std::vector<std::string> roots_;
};

bool IsInFolderNamed(const FileSystem& files, const std::string& path, const std::string& pattern) {
  // Container runtimes keep the copy that they enable in compat/lib or compat/lib.real.
  const std::string folder = absl::StrCat("(/", pattern, ")(?:/lib[^/]*)?/[^/]+$");
  return !FirstMatch(path, folder).empty() ||
         !FirstMatch(files.RealPath(path).value_or(""), folder).empty();
}

}  // namespace

std::optional<Version> ReleaseOf(const FileSystem& files, const std::string& path) {
  const std::string stem = LibraryStem(BaseName(path));
  const ReleaseFinder finder(files, path);
  if (stem == "cuda") return finder.Driver();
  if (stem == "cudart") return finder.Cuda("nvidia_cuda_runtime", {"cuda-cudart", "cudatoolkit"});
  if (stem == "nvrtc") return finder.Cuda("nvidia_cuda_nvrtc", {"cuda-nvrtc"});
  if (stem == "ptxas") return finder.Cuda("nvidia_cuda_nvcc", {"cuda-nvcc*"});
  if (absl::StartsWith(stem, "cudnn")) return finder.Cudnn();
  return std::nullopt;
}

std::optional<std::uint32_t> CudaLineOfCudnn(const FileSystem& files, const std::string& path) {
  return ReleaseFinder(files, path).CudaLine();
}

std::optional<Version> CudnnVersionInHeader(absl::string_view header) {
  const auto number = [&](absl::string_view name) {
    return FirstMatch(header, absl::StrCat(R"(#define\s+CUDNN_)", name, R"(\s+(\d+))"));
  };
  std::string text = absl::StrCat(number("MAJOR"), ".", number("MINOR"));
  if (const std::string patch = number("PATCHLEVEL"); !patch.empty()) {
    absl::StrAppend(&text, ".", patch);
  }
  return Version::Parse(text);
}

bool IsDriverStub(const FileSystem& files, const std::string& path) {
  if (IsInFolderNamed(files, path, "stubs")) return true;
  // A copy elsewhere: small, without a release, and offering the whole API while needing nothing
  // with which to reach a driver. WSL's small libcuda forwards through libdl.
  const absl::StatusOr<const ElfFile*> elf = files.Elf(path);
  if (!elf.ok() || (*elf)->bytes().size() > kLargestStub || ReleaseOf(files, path)) return false;
  return (*elf)->linkage().needed.size() <= 1 && !IsUnder(path, "/usr/lib/wsl") &&
         (*elf)->Defines("cuGraphicsMapResources").value_or(false);
}

bool IsDriverCompat(const FileSystem& files, const std::string& path) {
  return IsInFolderNamed(files, path, R"((?:cuda-)?compat[-.\d]*)");
}

}  // namespace gpucompat
