#include "inspect/binary/ld_cache.h"

#include <array>
#include <bit>

#include "absl/strings/match.h"

namespace gpucompat {
namespace {

constexpr absl::string_view kOldMagic = "ld.so-1.7.0";
constexpr absl::string_view kNewMagic = "glibc-ld.so.cache1.1";
constexpr std::uint64_t kOldCountOffset = 12;
constexpr std::uint64_t kOldHeaderSize = 16;
constexpr std::uint64_t kOldEntrySize = 12;
constexpr std::int32_t kX86Flags = 0x0303;
constexpr std::int32_t kAarch64Flags = 0x0a03;
constexpr std::size_t kMaxPathBytes = 4096;

struct Header {
  std::array<char, 20> magic;
  std::uint32_t count;
  std::array<std::uint32_t, 6> unused;
};

struct Entry {
  std::int32_t flags;
  std::uint32_t name;  // Offsets from the start of Header.
  std::uint32_t path;
  std::uint32_t os_version;
  std::uint64_t hardware;
};

absl::StatusOr<std::string> StringAt(absl::string_view table, std::uint32_t offset) {
  const absl::string_view rest = absl::ClippedSubstr(table, offset, kMaxPathBytes);
  const std::size_t end = rest.find('\0');
  if (end == absl::string_view::npos) {
    return absl::InvalidArgumentError("a name lies outside the loader's cache");
  }
  return std::string(rest.substr(0, end));
}

// An entry's hardware field either marks it as one of glibc-hwcaps, or has a bit for each folder.
std::string SubfolderOf(absl::string_view path, std::uint64_t hardware) {
  constexpr std::uint64_t kHwcapsBit = std::uint64_t{1} << 62U;
  const absl::string_view folder = path.substr(0, path.rfind('/'));
  absl::string_view above = folder;
  for (int count = (hardware & kHwcapsBit) != 0 ? 2 : std::popcount(hardware); count > 0; --count)
    above = above.substr(0, above.rfind('/'));
  return std::string(absl::ClippedSubstr(folder, above.size() + 1));
}

}  // namespace

absl::StatusOr<std::vector<LdCacheEntry>> ParseLdCache(const Bytes& bytes, Arch arch) {
  ASSIGN_OR_RETURN(const std::string content, bytes.Read(0, bytes.size()));
  std::uint64_t start = 0;
  if (absl::StartsWith(content, kOldMagic)) {  // Up to glibc 2.31 an old table comes first.
    ASSIGN_OR_RETURN(const auto count, bytes.ReadRecord<std::uint32_t>(kOldCountOffset));
    start = (kOldHeaderSize + kOldEntrySize * count + 7) / 8 * 8;
  }
  const absl::string_view table = absl::ClippedSubstr(content, start);
  if (!absl::StartsWith(table, kNewMagic)) {
    return absl::InvalidArgumentError("not a loader cache of a known format");
  }
  ASSIGN_OR_RETURN(const auto header, bytes.ReadRecord<Header>(start));
  ASSIGN_OR_RETURN(const auto entries, bytes.ReadArray<Entry>(start + sizeof header, header.count));
  const std::int32_t flags = arch == Arch::kAarch64 ? kAarch64Flags : kX86Flags;
  std::vector<LdCacheEntry> found;
  std::uint64_t total = 0;
  for (const Entry& entry : entries) {
    if (entry.flags != flags) continue;
    LdCacheEntry& next = found.emplace_back();
    ASSIGN_OR_RETURN(next.name, StringAt(table, entry.name));
    ASSIGN_OR_RETURN(next.path, StringAt(table, entry.path));
    next.subfolder = SubfolderOf(next.path, entry.hardware);
    total += next.name.size() + next.path.size();
    if (total > kMaxSliceBytes) return absl::InvalidArgumentError("the loader's cache is too big");
  }
  return found;
}

}  // namespace gpucompat
