#include "inspect/host/system/file_system.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "util/files.h"

namespace gpucompat {
namespace {

constexpr int kMaxLinks = 40;  // As in Linux.
constexpr std::size_t kMaxFolderEntries = 100000;
constexpr std::size_t kMaxGlobMatches = 4096;

// Adds the parts of `path` to a stack whose top is the next part to resolve.
void PushParts(absl::string_view path, std::vector<std::string>& pending) {
  const std::vector<absl::string_view> parts = absl::StrSplit(path, '/', absl::SkipEmpty());
  for (auto part = parts.rbegin(); part != parts.rend(); ++part) pending.emplace_back(*part);
}

absl::Status DiskError(int error, absl::string_view path) {
  return ErrnoStatus(error == ENOTDIR || error == ENAMETOOLONG ? ENOENT : error, path);
}

class DiskBytes final : public Bytes {
 public:
  DiskBytes(UniqueFd fd, std::uint64_t size) : fd_(std::move(fd)), size_(size) {}
  std::uint64_t size() const override { return size_; }

 private:
  // A walk through an ELF file's tables is thousands of small reads that lie close together.
  static constexpr std::uint64_t kPageBytes = 2048;
  static constexpr std::size_t kPages = 32;
  struct Page {
    std::uint64_t number = UINT64_MAX;
    std::string bytes;
  };

  absl::Status Copy(std::uint64_t offset, std::uint64_t length, void* out) const override {
    if (length > kPageBytes) return ReadAt(offset, length, out);
    for (std::uint64_t done = 0; done < length;) {
      const std::uint64_t number = (offset + done) / kPageBytes;
      const std::uint64_t start = number * kPageBytes;
      Page& page = pages_[number % kPages];
      if (page.number != number) {
        page.number = UINT64_MAX;
        page.bytes.resize(std::min(kPageBytes, size_ - start));
        RETURN_IF_ERROR(ReadAt(start, page.bytes.size(), page.bytes.data()));
        page.number = number;
      }
      done += page.bytes.copy(static_cast<char*>(out) + done, length - done, offset + done - start);
    }
    return absl::OkStatus();
  }

  absl::Status ReadAt(std::uint64_t offset, std::uint64_t length, void* out) const {
    for (std::uint64_t done = 0; done < length;) {
      const ssize_t count = pread(fd_.get(), static_cast<char*>(out) + done, length - done,
                                  static_cast<off_t>(offset + done));
      if (count == 0) return absl::DataLossError("the file shrank while it was read");
      if (count < 0 && errno != EINTR) return ErrnoStatus(errno, "read");
      if (count > 0) done += static_cast<std::uint64_t>(count);
    }
    return absl::OkStatus();
  }

  UniqueFd fd_;
  std::uint64_t size_;
  mutable std::array<Page, kPages> pages_;
};

class Disk final : public FileSystem {
 public:
  explicit Disk(std::string root) : root_(std::move(root)) {
    while (absl::EndsWith(root_, "/")) root_.pop_back();
  }

 private:
  absl::StatusOr<FileInfo> StatEntry(const std::string& path) const override {
    struct stat status{};
    if (lstat((root_ + path).c_str(), &status) != 0) return DiskError(errno, path);
    FileInfo info{.executable = (status.st_mode & (S_IXUSR | S_IXGRP | S_IXOTH)) != 0,
                  .identity = absl::StrCat(status.st_dev, ":", status.st_ino)};
    if (S_ISREG(status.st_mode)) info.type = FileInfo::Type::kFile;
    if (S_ISDIR(status.st_mode)) info.type = FileInfo::Type::kFolder;
    if (S_ISLNK(status.st_mode)) {
      info.type = FileInfo::Type::kLink;
      std::string target(PATH_MAX, '\0');
      const ssize_t length = readlink((root_ + path).c_str(), target.data(), target.size());
      if (length < 0) return DiskError(errno, path);
      info.link_target = target.substr(0, static_cast<std::size_t>(length));
    }
    return info;
  }

  absl::StatusOr<std::vector<std::string>> ListFolder(const std::string& path) const override {
    const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir((root_ + path).c_str()), closedir);
    if (folder == nullptr) return DiskError(errno, path);
    std::vector<std::string> names;
    while (const dirent* entry = readdir(folder.get())) {
      const absl::string_view name = entry->d_name;
      if (name == "." || name == "..") continue;
      if (names.size() == kMaxFolderEntries) {
        return absl::OutOfRangeError(absl::StrCat(path, ": over ", kMaxFolderEntries, " entries"));
      }
      names.emplace_back(name);
    }
    return names;
  }

  UniqueFd OpenFd(const std::string& path) const {
    return UniqueFd(open((root_ + path).c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
  }

  absl::StatusOr<std::shared_ptr<const Bytes>> OpenFile(const std::string& path) const override {
    UniqueFd fd = OpenFd(path);
    struct stat status{};
    if (!fd.valid() || fstat(fd.get(), &status) != 0) return DiskError(errno, path);
    // Headers lie far apart, so reading ahead would fetch most of a library that is not cached.
    posix_fadvise(fd.get(), 0, 0, POSIX_FADV_RANDOM);
    return std::make_shared<DiskBytes>(std::move(fd), static_cast<std::uint64_t>(status.st_size));
  }

  absl::StatusOr<std::string> ReadStart(const std::string& path,
                                        std::size_t max_bytes) const override {
    const UniqueFd fd = OpenFd(path);
    if (!fd.valid()) return DiskError(errno, path);
    std::string text;
    std::string block(std::min<std::size_t>(max_bytes, 16384), '\0');
    while (text.size() < max_bytes) {
      const ssize_t count =
          read(fd.get(), block.data(), std::min(block.size(), max_bytes - text.size()));
      if (count == 0) break;
      if (count < 0 && errno != EINTR) return DiskError(errno, path);
      if (count > 0) text.append(block, 0, static_cast<std::size_t>(count));
    }
    return text;
  }

  std::string root_;
};

}  // namespace

const absl::StatusOr<FileInfo>& FileSystem::Entry(const std::string& path) const {
  auto found = entries_.find(path);
  if (found == entries_.end()) found = entries_.emplace(path, StatEntry(path)).first;
  return found->second;
}

absl::StatusOr<std::string> FileSystem::RealPath(absl::string_view path) const {
  if (!absl::StartsWith(path, "/") || absl::StrContains(path, '\0')) {
    return ErrnoStatus(ENOENT, path);
  }
  // Most paths share their folder with an earlier one, so that is resolved only once.
  const std::size_t slash = path.rfind('/');
  if (slash == 0 || slash + 1 == path.size()) return Resolve("/", path);
  const std::string folder(path.substr(0, slash));
  auto found = folders_.find(folder);
  if (found == folders_.end()) found = folders_.emplace(folder, Resolve("/", folder + "/.")).first;
  absl::StatusOr<std::string> real =
      found->second.ok() ? Resolve(*found->second, path.substr(slash)) : found->second;
  // Any other error is shown, and so must name the whole path.
  return real.ok() || absl::IsNotFound(real.status()) ? real : Resolve("/", path);
}

absl::StatusOr<std::string> FileSystem::Resolve(std::string resolved,
                                                absl::string_view path) const {
  std::vector<std::string> pending;
  PushParts(path, pending);
  for (int links = 0; !pending.empty();) {
    const std::string part = std::move(pending.back());
    pending.pop_back();
    if (part == "..") resolved = ParentOf(resolved);
    if (part == "." || part == "..") continue;
    std::string next = JoinPath(resolved, part);
    const absl::StatusOr<FileInfo>& info = Entry(next);
    RETURN_IF_ERROR(info.status());
    if (info->type == FileInfo::Type::kLink) {
      if (++links > kMaxLinks) return ErrnoStatus(ELOOP, path);
      if (absl::StartsWith(info->link_target, "/")) resolved.resize(1);
      PushParts(info->link_target, pending);
      continue;
    }
    if (info->type != FileInfo::Type::kFolder && !pending.empty()) return ErrnoStatus(ENOENT, path);
    resolved = std::move(next);
  }
  return resolved;
}

absl::StatusOr<FileInfo> FileSystem::Stat(absl::string_view path) const {
  ASSIGN_OR_RETURN(const std::string real, RealPath(path));
  return Entry(real);
}

bool FileSystem::IsFile(absl::string_view path) const {
  const absl::StatusOr<FileInfo> info = Stat(path);
  return info.ok() && info->type == FileInfo::Type::kFile;
}

bool FileSystem::IsFolder(absl::string_view path) const {
  const absl::StatusOr<FileInfo> info = Stat(path);
  return info.ok() && info->type == FileInfo::Type::kFolder;
}

absl::StatusOr<std::vector<std::string>> FileSystem::List(absl::string_view folder) const {
  ASSIGN_OR_RETURN(const std::string real, RealPath(folder));
  auto found = listings_.find(real);
  if (found == listings_.end()) {
    found = listings_.emplace(real, ListFolder(real)).first;
    if (found->second.ok()) std::sort(found->second->begin(), found->second->end());
  }
  return found->second;
}

std::vector<std::string> FileSystem::Glob(absl::string_view folder,
                                          absl::string_view pattern) const {
  std::vector<std::string> matches = {std::string(folder)};
  const std::vector<std::string> parts = absl::StrSplit(pattern, '/', absl::SkipEmpty());
  for (const std::string& part : parts) {
    std::vector<std::string> next;
    for (const std::string& parent : matches) {
      const bool literal = part.find_first_of("*?[") == std::string::npos;
      const std::vector<std::string> names =
          literal ? std::vector{part} : List(parent).value_or(std::vector<std::string>{});
      for (const std::string& name : names) {
        if (!literal && fnmatch(part.c_str(), name.c_str(), FNM_PERIOD) != 0) continue;
        std::string path = name == "." ? parent : JoinPath(parent, name);
        if (next.size() < kMaxGlobMatches && Exists(path)) next.push_back(std::move(path));
      }
    }
    matches = std::move(next);
  }
  return matches;
}

absl::StatusOr<std::string> FileSystem::RegularFile(absl::string_view path) const {
  ASSIGN_OR_RETURN(std::string real, RealPath(path));
  if (!IsFile(real)) return absl::InvalidArgumentError("not a regular file");
  return real;
}

absl::StatusOr<std::shared_ptr<const Bytes>> FileSystem::Open(absl::string_view path) const {
  ASSIGN_OR_RETURN(const std::string real, RegularFile(path));
  return OpenFile(real);
}

absl::StatusOr<std::string> FileSystem::ReadStart(const std::string& path,
                                                  std::size_t max_bytes) const {
  ASSIGN_OR_RETURN(const auto bytes, OpenFile(path));
  return bytes->ReadUpTo(0, max_bytes);
}

absl::StatusOr<std::string> FileSystem::ReadText(absl::string_view path,
                                                 std::size_t max_bytes) const {
  ASSIGN_OR_RETURN(const std::string real, RegularFile(path));
  ASSIGN_OR_RETURN(std::string text, ReadStart(real, max_bytes));
  if (absl::StartsWith(text, "\xef\xbb\xbf")) text.erase(0, 3);
  if (absl::StrContains(text, '\r')) std::erase(text, '\r');
  return text;
}

absl::StatusOr<const ElfFile*> FileSystem::Elf(absl::string_view path) const {
  ASSIGN_OR_RETURN(const std::string real, RegularFile(path));
  auto found = elf_files_.find(real);
  if (found == elf_files_.end()) {
    ASSIGN_OR_RETURN(auto bytes, OpenFile(real));
    found = elf_files_.emplace(real, ElfFile::Parse(std::move(bytes))).first;
  }
  RETURN_IF_ERROR(found->second.status());
  return &*found->second;
}

std::unique_ptr<FileSystem> OpenDisk(std::string root) {
  return std::make_unique<Disk>(std::move(root));
}

std::string JoinPath(absl::string_view folder, absl::string_view name) {
  if (absl::StartsWith(name, "/")) return std::string(name);
  if (name.empty()) return std::string(folder);
  return absl::StrCat(absl::StripSuffix(folder, "/"), "/", name);
}

std::string ParentOf(absl::string_view path) {
  const std::size_t slash = path.rfind('/');
  if (slash == 0 || slash == absl::string_view::npos) return "/";
  return std::string(path.substr(0, slash));
}

std::string BaseName(absl::string_view path) {
  return std::string(path.substr(path.rfind('/') + 1));
}

bool IsUnder(absl::string_view path, absl::string_view folder) {
  return !folder.empty() && absl::ConsumePrefix(&path, absl::StripSuffix(folder, "/")) &&
         (path.empty() || path.front() == '/');
}

bool HasPathPart(absl::string_view path, absl::string_view part) {
  return absl::StrContains(absl::StrCat(path, "/"), absl::StrCat("/", part, "/"));
}

}  // namespace gpucompat
