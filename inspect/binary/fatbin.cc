#include "inspect/binary/fatbin.h"

#include <map>
#include <set>
#include <tuple>

namespace gpucompat {
namespace {

constexpr std::uint32_t kMagic = 0xba55ed50;
constexpr std::uint16_t kPtx = 1;
constexpr std::uint16_t kCubin = 2;
constexpr std::uint64_t kOneGpuOnly = 1U << 20U;  // sm_90a
constexpr std::uint64_t kOneFamily = 1U << 21U;   // sm_100f
constexpr std::uint64_t kAlignment = 8;
constexpr int kMaxHeaders = 1 << 20;
constexpr std::size_t kMaxKinds = 1024;  // Of fat binaries with different targets.

struct ContainerHeader {
  std::uint32_t magic;
  std::uint16_t version;
  std::uint16_t header_size;
  std::uint64_t body_size;
};

struct EntryHeader {
  std::uint16_t kind;
  std::uint16_t version;
  std::uint32_t header_size;
  std::uint64_t body_size;
  std::uint32_t compressed_size;
  std::uint32_t options_offset;
  std::uint32_t code_version;
  std::uint32_t architecture;  // 86 for sm_86.
  std::uint32_t name_offset;
  std::uint32_t name_size;
  std::uint64_t flags;
};

// It follows the header of a compressed entry.
struct Compression {
  std::uint64_t unused;
  std::uint64_t unpacked_size;
};

using Target = std::tuple<std::uint16_t, std::uint32_t, char>;  // Kind, architecture, suffix.

absl::Status DamagedFatbin(absl::string_view what) {
  return absl::InvalidArgumentError(absl::StrCat("damaged fat binary: ", what));
}

// The extent of a header and its body, which must fit in the `left` bytes that remain.
template <typename Header>
absl::StatusOr<std::uint64_t> Extent(const Header& header, std::uint64_t left) {
  if (header.header_size < sizeof header || header.header_size > left ||
      header.body_size > left - header.header_size) {
    return DamagedFatbin("a size runs over its container");
  }
  return header.header_size + header.body_size;
}

struct Entries {
  std::set<Target> targets;
  std::uint64_t smallest_cubin = 0;  // The offset of its header; 0 if there is none.
};

absl::StatusOr<Entries> ReadEntries(const Bytes& bytes, std::uint64_t at, std::uint64_t end,
                                    int& headers) {
  Entries entries;
  std::uint64_t smallest = UINT64_MAX;
  while (at < end) {
    if (++headers > kMaxHeaders) return DamagedFatbin("too many entries");
    ASSIGN_OR_RETURN(const auto entry, bytes.ReadRecord<EntryHeader>(at));
    ASSIGN_OR_RETURN(const std::uint64_t extent, Extent(entry, end - at));
    if (entry.kind == kCubin && extent < smallest) {
      smallest = extent;
      entries.smallest_cubin = at;
    }
    at += extent;
    if (entry.kind != kPtx && entry.kind != kCubin) continue;
    if (entry.architecture >= 1000) return DamagedFatbin("no such architecture");
    char suffix = '\0';
    if ((entry.flags & kOneFamily) != 0) suffix = 'f';
    if ((entry.flags & kOneGpuOnly) != 0) suffix = 'a';
    entries.targets.emplace(entry.kind, entry.architecture, suffix);
  }
  return entries;
}

absl::StatusOr<CubinPlace> PlaceOf(const Bytes& bytes, std::uint64_t at) {
  ASSIGN_OR_RETURN(const auto entry, bytes.ReadRecord<EntryHeader>(at));
  CubinPlace place{.range = {at + entry.header_size, entry.body_size}};
  if (entry.compressed_size != 0 && entry.header_size >= sizeof entry + sizeof(Compression)) {
    ASSIGN_OR_RETURN(const auto compression, bytes.ReadRecord<Compression>(at + sizeof entry));
    place.range.size = entry.compressed_size;
    place.unpacked_size = compression.unpacked_size;
  }
  return place;
}

absl::StatusOr<DeviceCode> CodeOf(const Bytes& bytes, const Entries& entries) {
  DeviceCode code;
  for (const auto& [kind, architecture, suffix] : entries.targets) {
    (kind == kPtx ? code.ptx : code.cubins)
        .push_back({Version{architecture / 10, architecture % 10}, suffix});
  }
  if (entries.smallest_cubin != 0) {
    ASSIGN_OR_RETURN(code.sample, PlaceOf(bytes, entries.smallest_cubin));
  }
  return code;
}

std::size_t Width(const DeviceCode& code) {
  std::set<Version> capabilities;
  for (const GpuTarget& target : code.cubins) capabilities.insert(target.capability);
  return capabilities.size();
}

}  // namespace

absl::StatusOr<DeviceCode> ReadDeviceCode(const ElfFile& file) {
  const absl::StatusOr<FileRange> section = file.Section(".nv_fatbin");
  if (absl::IsNotFound(section.status())) return DeviceCode{};
  RETURN_IF_ERROR(section.status());
  const Bytes& bytes = file.bytes();
  if (section->offset > bytes.size() || section->size > bytes.size() - section->offset) {
    return DamagedFatbin("its section lies outside the file");
  }
  std::map<std::set<Target>, DeviceCode> kinds;
  int headers = 0;
  const std::uint64_t end = section->offset + section->size;
  for (std::uint64_t at = section->offset; at + sizeof(ContainerHeader) <= end;) {
    if (++headers > kMaxHeaders) return DamagedFatbin("too many entries");
    ASSIGN_OR_RETURN(const auto container, bytes.ReadRecord<ContainerHeader>(at));
    if (container.magic == 0) {  // The linker's padding.
      at += kAlignment - at % kAlignment;
      continue;
    }
    if (container.magic != kMagic) return DamagedFatbin("a header has the wrong magic number");
    ASSIGN_OR_RETURN(const std::uint64_t extent, Extent(container, end - at));
    ASSIGN_OR_RETURN(const Entries entries,
                     ReadEntries(bytes, at + container.header_size, at + extent, headers));
    at += extent;
    if (entries.targets.empty()) continue;
    if (!kinds.contains(entries.targets)) {
      if (kinds.size() == kMaxKinds) return DamagedFatbin("too many different sets of targets");
      ASSIGN_OR_RETURN(kinds[entries.targets], CodeOf(bytes, entries));
    }
    ++kinds[entries.targets].fat_binaries;
  }
  DeviceCode widest;
  for (const auto& [targets, code] : kinds) {
    if (IsWider(code, widest)) widest = code;
  }
  return widest;
}

bool IsWider(const DeviceCode& first, const DeviceCode& second) {
  return std::pair(Width(first), first.fat_binaries) >
         std::pair(Width(second), second.fat_binaries);
}

std::vector<std::string> TargetNames(const std::vector<GpuTarget>& targets) {
  std::vector<std::string> names;
  for (const GpuTarget& target : targets) {
    names.push_back(target.capability.ToString());
    if (target.suffix != '\0') names.back() += target.suffix;
  }
  return names;
}

}  // namespace gpucompat
