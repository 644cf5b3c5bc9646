// The one way in which the host readers reach files. Every path is absolute and is resolved under
// an explicit root, symbolic links included, so the same readers serve a live host and an image.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "inspect/binary/bytes.h"
#include "inspect/binary/elf.h"

namespace gpucompat {

inline constexpr std::size_t kMaxTextBytes = std::size_t{1} << 20U;

struct FileInfo {
  enum class Type : std::uint8_t { kFile, kFolder, kLink, kOther };
  Type type = Type::kOther;
  bool executable = false;
  std::string link_target;
  std::string identity;  // Equal for two hard links to one file.
};

// Absence is always NotFound; any other failure means "could not read". What was read once is
// remembered, so use a new instance to see changes. Not thread-safe.
class FileSystem {
 public:
  virtual ~FileSystem() = default;

  // The path without links, "." and "..". As at a real root, ".." cannot leave it.
  absl::StatusOr<std::string> RealPath(absl::string_view path) const;
  absl::StatusOr<FileInfo> Stat(absl::string_view path) const;  // Follows links.
  bool Exists(absl::string_view path) const { return Stat(path).ok(); }
  bool IsFile(absl::string_view path) const;
  bool IsFolder(absl::string_view path) const;

  absl::StatusOr<std::vector<std::string>> List(absl::string_view folder) const;  // Sorted names.
  // The paths that exist under `folder` and match a shell pattern such as "nvidia/*/lib". Only
  // `pattern` can hold wildcards.
  std::vector<std::string> Glob(absl::string_view folder, absl::string_view pattern) const;

  absl::StatusOr<std::shared_ptr<const Bytes>> Open(absl::string_view path) const;
  // The first `max_bytes` of a regular file, without a byte-order mark or carriage returns.
  absl::StatusOr<std::string> ReadText(absl::string_view path,
                                       std::size_t max_bytes = kMaxTextBytes) const;
  // The result lives as long as this object.
  absl::StatusOr<const ElfFile*> Elf(absl::string_view path) const;

 private:
  // These get paths in which only the last part can be a link, and never follow it.
  virtual absl::StatusOr<FileInfo> StatEntry(const std::string& path) const = 0;
  virtual absl::StatusOr<std::vector<std::string>> ListFolder(const std::string& path) const = 0;
  virtual absl::StatusOr<std::shared_ptr<const Bytes>> OpenFile(const std::string& path) const = 0;
  // Overridden where files do not know their size, as in /proc.
  virtual absl::StatusOr<std::string> ReadStart(const std::string& path,
                                                std::size_t max_bytes) const;

  // `path` from the folder `resolved`, which has no links in it.
  absl::StatusOr<std::string> Resolve(std::string resolved, absl::string_view path) const;
  const absl::StatusOr<FileInfo>& Entry(const std::string& path) const;
  absl::StatusOr<std::string> RegularFile(absl::string_view path) const;

  mutable std::unordered_map<std::string, absl::StatusOr<FileInfo>> entries_;
  mutable std::unordered_map<std::string, absl::StatusOr<std::string>> folders_;
  mutable std::map<std::string, absl::StatusOr<std::vector<std::string>>> listings_;
  mutable std::map<std::string, absl::StatusOr<ElfFile>> elf_files_;
};

// The files under a folder of this machine; "/" for the machine itself.
std::unique_ptr<FileSystem> OpenDisk(std::string root = "/");

// Paths as text. None of these looks at a file.
std::string JoinPath(absl::string_view folder, absl::string_view name);  // An absolute name wins.
std::string ParentOf(absl::string_view path);
std::string BaseName(absl::string_view path);
bool IsUnder(absl::string_view path, absl::string_view folder);
bool HasPathPart(absl::string_view path, absl::string_view part);

}  // namespace gpucompat
