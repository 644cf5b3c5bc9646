// CUDA toolkits and cuDNN releases: what each provides and asks for.
#pragma once

#include <array>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/string_view.h"
#include "matrix/facts/fact_list.h"

namespace gpucompat {

// One major.minor series of CUDA.
struct Toolkit {
  Version series;
  std::vector<Version> releases;  // Oldest first.
  SourcedVersion min_capability;
  SourcedVersion max_capability;
  // By library: "cudart", "cublasLt". A library that the series lacks has no entry.
  absl::flat_hash_map<std::string, Sourced<std::string>> linux_files;
  absl::flat_hash_map<std::string, Sourced<std::string>> windows_files;
  // The same by CudaIndex::PositionOf, for Linux and for Windows.
  std::vector<std::array<const Sourced<std::string>*, 2>> by_position;

  // The soname or DLL name; null if not known.
  const Sourced<std::string>* File(absl::string_view library, Os os) const;
  const Sourced<std::string>* File(std::size_t position, Os os) const {
    return position < by_position.size() ? by_position[position][os == Os::kWindows ? 1 : 0]
                                         : nullptr;
  }
  // Whether it has the library under that name; nothing if that is not known.
  std::optional<bool> Provides(absl::string_view library, absl::string_view file, Os os) const {
    const Sourced<std::string>* own = File(library, os);
    return own == nullptr ? std::nullopt : std::optional(own->value == file);
  }
};

// One major.minor series of cuDNN.
struct CudnnSeries {
  Version series;
  std::vector<Version> releases;            // Oldest first.
  std::vector<Sourced<Version>> built_for;  // CUDA lines: "11", or "10.2".

  bool IsBuiltFor(const Version& cuda) const;
  std::string DescribeLines() const;  // "10.2 and 11"
};

// What one cuDNN build asks of the host. What is null is not known.
struct CudnnDemands {
  const Sourced<Version>* min_capability = nullptr;
  const Sourced<Version>* max_capability = nullptr;
  const Sourced<Version>* driver = nullptr;
  bool forward_compatible = false;
};

// A library that a file name belongs to, and the releases that ship it under that name.
struct FileProviders {
  std::string library;
  bool is_cudnn = false;
  std::vector<Version> series;  // Of cuDNN or else of CUDA, oldest first.
};

inline bool IsCudnnLibrary(absl::string_view library) { return library.substr(0, 5) == "cudnn"; }

class CudaIndex {
 public:
  explicit CudaIndex(const FactList& facts);

  const std::map<Version, Toolkit>& toolkits() const { return toolkits_; }
  const std::map<Version, CudnnSeries>& cudnn_series() const { return cudnn_; }
  // Their keys, oldest first.
  const std::vector<Version>& toolkit_versions() const { return toolkit_versions_; }
  const std::vector<Version>& cudnn_versions() const { return cudnn_versions_; }
  // By major.minor; null if the matrix lacks that series.
  const Toolkit* FindToolkit(const Version& cuda) const {
    const auto found = by_series_.find(SeriesKey(cuda));
    return found == by_series_.end() ? nullptr : found->second;
  }
  const CudnnSeries* FindCudnn(const Version& cudnn) const {
    const auto found = cudnn_by_series_.find(SeriesKey(cudnn));
    return found == cudnn_by_series_.end() ? nullptr : found->second;
  }
  // Of a library among those that toolkits have; past their end for any other.
  std::size_t PositionOf(absl::string_view library) const;

  // The file name of "cudnn" or of a part such as "cudnn_adv_train"; null if not known.
  const Sourced<std::string>* CudnnFile(absl::string_view library, const Version& cudnn,
                                        Os os) const;
  // The file names of all the parts that the front library opens.
  std::vector<std::string> CudnnSublibraryFiles(const Version& cudnn, Os os) const;
  CudnnDemands DemandsOf(const Version& cudnn, const Version& cuda, Os driver_os) const;

  // Who ships "libcusolver.so.10" or "cudart64_110.dll"; nothing if no known release does.
  std::optional<FileProviders> ProvidersOf(absl::string_view file) const;

 private:
  struct CudnnFileRow {
    std::string library;
    VersionRange versions;
    Os os;
    Sourced<std::string> file;
  };
  struct SupportRow {
    VersionRange versions;
    std::optional<Version> single;  // `versions`, where that is one version, as it mostly is.
    std::optional<Version> cuda;
    bool forward_compatible;
    SourcedVersion min_capability, max_capability, linux_driver, windows_driver;
  };
  // Nearly every rule looks into these, and small numbers need no hash.
  template <typename Value>
  using BySeries = std::unordered_map<std::uint64_t, Value>;
  static std::uint64_t SeriesKey(const Version& version) {
    return std::uint64_t{version[0]} << 32U | version[1];
  }
  Toolkit& AddRelease(const Version& release);
  void IndexFiles(const FactList& facts);
  void IndexCudnn(const FactList& facts);

  std::map<Version, Toolkit> toolkits_;
  BySeries<const Toolkit*> by_series_;
  std::map<Version, CudnnSeries> cudnn_;
  BySeries<const CudnnSeries*> cudnn_by_series_;
  std::vector<Version> toolkit_versions_, cudnn_versions_;
  std::vector<std::string> libraries_;
  std::vector<CudnnFileRow> cudnn_files_;
  std::vector<SupportRow> support_;  // The most specific first.
  // The rows that may apply to a series of cuDNN. Those of 0 serve any other series.
  BySeries<std::vector<const SupportRow*>> support_by_series_;
};

}  // namespace gpucompat
