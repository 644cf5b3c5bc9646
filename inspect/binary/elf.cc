#include "inspect/binary/elf.h"

#include <elf.h>

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"

namespace gpucompat {
namespace {

constexpr std::size_t kMaxEntries = 4096;  // Of dynamic tags, versions and one hash chain.
constexpr std::size_t kMaxStringBytes = std::size_t{1} << 20U;  // Bazel writes very long RUNPATHs.
constexpr std::size_t kMaxNameBytes = 4096;                     // Of a library or a version.
constexpr std::uint16_t kVersionIndexMask = 0x7fff;

absl::Status Damaged(absl::string_view what) {
  return absl::InvalidArgumentError(absl::StrCat("damaged ELF file: ", what));
}

absl::StatusOr<std::string> Name(absl::StatusOr<std::string> text) {
  if (text.ok() && text->size() > kMaxNameBytes) return Damaged("a name is too long");
  return text;
}

struct GnuHashHeader {
  std::uint32_t buckets;
  std::uint32_t first_hashed;
  std::uint32_t bloom_words;
  std::uint32_t bloom_shift;
};

struct SysvHashHeader {
  std::uint32_t buckets;
  std::uint32_t symbols;
};

// endbr64; push %rbp; mov %rsp,%rbp; mov $CONSTANT,%eax; pop %rbp; ret. The frame is optional.
std::optional<std::uint32_t> ConstantInX86(absl::string_view code) {
  absl::ConsumePrefix(&code, "\xf3\x0f\x1e\xfa");
  absl::ConsumePrefix(&code, "\x55");
  absl::ConsumePrefix(&code, "\x48\x89\xe5");
  std::uint32_t constant = 0;
  if (!absl::ConsumePrefix(&code, "\xb8") || code.size() < sizeof constant) return std::nullopt;
  std::memcpy(&constant, code.data(), sizeof constant);
  code.remove_prefix(sizeof constant);
  absl::ConsumePrefix(&code, "\x48\x89\xe5");
  absl::ConsumePrefix(&code, "\x5d");
  if (!absl::StartsWith(code, "\xc3")) return std::nullopt;
  return constant;
}

}  // namespace

absl::StatusOr<ElfFile> ElfFile::Parse(std::shared_ptr<const Bytes> bytes) {
  if (bytes->size() < sizeof(Elf64_Ehdr)) return absl::InvalidArgumentError("file too short");
  ASSIGN_OR_RETURN(const auto header, bytes->ReadRecord<Elf64_Ehdr>(0));
  if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) {
    return absl::InvalidArgumentError("invalid ELF header");
  }
  if (header.e_ident[EI_CLASS] != ELFCLASS64) return absl::UnimplementedError("not a 64-bit file");
  if (header.e_ident[EI_DATA] != ELFDATA2LSB) return Damaged("it is not little-endian");
  if (header.e_phentsize != sizeof(Elf64_Phdr)) return Damaged("it has no program headers");

  ElfFile file(std::move(bytes));
  file.linkage_.machine = header.e_machine;
  ASSIGN_OR_RETURN(const auto segments,
                   file.bytes_->ReadArray<Elf64_Phdr>(header.e_phoff, header.e_phnum));
  std::optional<Segment> dynamic;
  for (const Elf64_Phdr& segment : segments) {
    const Segment mapped{segment.p_vaddr, {segment.p_offset, segment.p_filesz}};
    if (segment.p_type == PT_DYNAMIC) dynamic = mapped;
    if (segment.p_type != PT_LOAD) continue;
    const std::uint64_t size = file.bytes_->size();
    if (segment.p_offset > size || segment.p_filesz > size - segment.p_offset) {
      return absl::InvalidArgumentError("the file is cut short");
    }
    file.segments_.push_back(mapped);
  }
  if (dynamic) {
    ASSIGN_OR_RETURN(const std::uint64_t offset, file.OffsetOf(dynamic->address));
    RETURN_IF_ERROR(file.ReadDynamic({offset, dynamic->range.size}));
  }
  return file;
}

absl::Status ElfFile::ReadDynamic(FileRange range) {
  const std::uint64_t count = range.size / sizeof(Elf64_Dyn);
  if (count > kMaxEntries) return Damaged("too many dynamic entries");
  ASSIGN_OR_RETURN(const auto entries, bytes_->ReadArray<Elf64_Dyn>(range.offset, count));
  std::vector<std::uint64_t> needed;
  for (const Elf64_Dyn& entry : entries) {
    if (entry.d_tag == DT_NULL) break;
    if (entry.d_tag == DT_NEEDED) needed.push_back(entry.d_un.d_val);
    tags_[entry.d_tag] = entry.d_un.d_val;
  }
  for (const std::uint64_t index : needed) {
    ASSIGN_OR_RETURN(linkage_.needed.emplace_back(), Name(String(index)));
  }
  if (tags_.contains(DT_SONAME)) {
    ASSIGN_OR_RETURN(linkage_.soname, Name(String(tags_[DT_SONAME])));
  }
  if (tags_.contains(DT_RUNPATH)) {
    ASSIGN_OR_RETURN(linkage_.runpath, String(tags_[DT_RUNPATH]));
  } else if (tags_.contains(DT_RPATH)) {
    ASSIGN_OR_RETURN(linkage_.rpath, String(tags_[DT_RPATH]));
  }
  linkage_.no_default_folders =
      tags_.contains(DT_FLAGS_1) && (tags_[DT_FLAGS_1] & DF_1_NODEFLIB) != 0;
  if (tags_.contains(DT_VERNEED)) RETURN_IF_ERROR(ReadVersionNeeds());
  if (tags_.contains(DT_VERDEF)) RETURN_IF_ERROR(ReadVersionDefinitions());
  return absl::OkStatus();
}

absl::Status ElfFile::ReadVersionNeeds() {
  ASSIGN_OR_RETURN(std::uint64_t offset, Table(DT_VERNEED));
  while (true) {
    ASSIGN_OR_RETURN(const auto need, bytes_->ReadRecord<Elf64_Verneed>(offset));
    ASSIGN_OR_RETURN(const std::string library, Name(String(need.vn_file)));
    for (std::uint64_t at = offset + need.vn_aux;;) {
      if (linkage_.version_needs.size() == kMaxEntries) return Damaged("too many versions");
      ASSIGN_OR_RETURN(const auto version, bytes_->ReadRecord<Elf64_Vernaux>(at));
      ASSIGN_OR_RETURN(std::string name, Name(String(version.vna_name)));
      linkage_.version_needs.push_back(
          {library, std::move(name), (version.vna_flags & VER_FLG_WEAK) != 0, version.vna_other});
      if (version.vna_next == 0) break;
      at += version.vna_next;
    }
    if (need.vn_next == 0) return absl::OkStatus();
    offset += need.vn_next;
  }
}

absl::Status ElfFile::ReadVersionDefinitions() {
  ASSIGN_OR_RETURN(std::uint64_t offset, Table(DT_VERDEF));
  while (linkage_.versions.size() < kMaxEntries) {
    ASSIGN_OR_RETURN(const auto definition, bytes_->ReadRecord<Elf64_Verdef>(offset));
    ASSIGN_OR_RETURN(const auto name,
                     bytes_->ReadRecord<Elf64_Verdaux>(offset + definition.vd_aux));
    ASSIGN_OR_RETURN(linkage_.versions.emplace_back(), Name(String(name.vda_name)));
    if (definition.vd_next == 0) return absl::OkStatus();
    offset += definition.vd_next;
  }
  return Damaged("too many versions");
}

absl::StatusOr<std::uint64_t> ElfFile::OffsetOf(std::uint64_t address) const {
  for (const Segment& segment : segments_) {
    if (address >= segment.address && address - segment.address < segment.range.size) {
      return segment.range.offset + (address - segment.address);
    }
  }
  return Damaged("an address lies in no segment");
}

absl::StatusOr<std::uint64_t> ElfFile::Table(std::int64_t tag) const {
  const auto found = tags_.find(tag);
  if (found == tags_.end()) return Damaged("a dynamic table is absent");
  return OffsetOf(found->second);
}

absl::StatusOr<std::string> ElfFile::String(std::uint64_t index) const {
  ASSIGN_OR_RETURN(const std::uint64_t table, Table(DT_STRTAB));
  if (index > bytes_->size()) return Damaged("a string lies outside the file");
  for (std::size_t length = 256; length <= kMaxStringBytes; length *= 4) {
    ASSIGN_OR_RETURN(std::string text, bytes_->ReadUpTo(table + index, length));
    if (const std::size_t end = text.find('\0'); end != std::string::npos) {
      text.resize(end);
      return text;
    }
  }
  return Damaged("a string has no end");
}

absl::StatusOr<std::vector<ImportedSymbol>> ElfFile::Imports(
    const std::vector<std::string>& libraries, std::size_t limit) const {
  std::vector<ImportedSymbol> imports;
  std::uint32_t count = 0;
  if (tags_.contains(DT_GNU_HASH)) {  // Undefined symbols come before the first hashed one.
    ASSIGN_OR_RETURN(const std::uint64_t table, Table(DT_GNU_HASH));
    ASSIGN_OR_RETURN(const auto header, bytes_->ReadRecord<GnuHashHeader>(table));
    count = header.first_hashed;
  } else if (tags_.contains(DT_HASH)) {
    ASSIGN_OR_RETURN(const std::uint64_t table, Table(DT_HASH));
    ASSIGN_OR_RETURN(const auto header, bytes_->ReadRecord<SysvHashHeader>(table));
    count = header.symbols;
  }
  if (count == 0) return imports;
  ASSIGN_OR_RETURN(const std::uint64_t table, Table(DT_SYMTAB));
  ASSIGN_OR_RETURN(const auto symbols, bytes_->ReadArray<Elf64_Sym>(table, count));
  std::vector<std::uint16_t> versions(count);
  if (tags_.contains(DT_VERSYM)) {
    ASSIGN_OR_RETURN(const std::uint64_t offset, Table(DT_VERSYM));
    ASSIGN_OR_RETURN(versions, bytes_->ReadArray<std::uint16_t>(offset, count));
  }
  std::map<std::uint16_t, absl::string_view> owners;
  for (const VersionNeed& need : linkage_.version_needs) owners[need.index] = need.library;
  std::vector<std::pair<std::uint32_t, std::size_t>> names;  // Where each is, and whose.
  for (std::size_t i = 1; i < count; ++i) {
    if (symbols[i].st_shndx != SHN_UNDEF || ELF64_ST_BIND(symbols[i].st_info) != STB_GLOBAL) {
      continue;
    }
    const absl::string_view owner = owners[versions[i] & kVersionIndexMask];
    if (std::find(libraries.begin(), libraries.end(), owner) == libraries.end()) continue;
    if (imports.size() == limit) return Damaged("too many imports");
    names.emplace_back(symbols[i].st_name, imports.size());
    imports.push_back({.library = std::string(owner)});
  }
  // In the order of the file, in which neighbours share a read.
  std::ranges::sort(names);
  for (const auto& [index, position] : names) {
    ASSIGN_OR_RETURN(imports[position].name, Name(String(index)));
  }
  return imports;
}

absl::StatusOr<std::vector<std::uint32_t>> ElfFile::GnuHashCandidates(
    absl::string_view symbol) const {
  std::uint32_t hash = 5381;
  for (const char letter : symbol) hash = hash * 33 + static_cast<unsigned char>(letter);
  ASSIGN_OR_RETURN(const std::uint64_t table, Table(DT_GNU_HASH));
  ASSIGN_OR_RETURN(const auto header, bytes_->ReadRecord<GnuHashHeader>(table));
  std::vector<std::uint32_t> candidates;
  if (header.buckets == 0) return candidates;
  const std::uint64_t buckets = table + sizeof header + std::uint64_t{8} * header.bloom_words;
  const std::uint64_t chains = buckets + std::uint64_t{4} * header.buckets;
  ASSIGN_OR_RETURN(std::uint32_t index, bytes_->ReadRecord<std::uint32_t>(
                                            buckets + std::uint64_t{4} * (hash % header.buckets)));
  if (index == 0 || index < header.first_hashed) return candidates;
  for (std::size_t step = 0; step < kMaxEntries; ++step, ++index) {
    ASSIGN_OR_RETURN(const auto link,
                     bytes_->ReadRecord<std::uint32_t>(chains + std::uint64_t{4} *
                                                                    (index - header.first_hashed)));
    if ((link | 1U) == (hash | 1U)) candidates.push_back(index);
    if ((link & 1U) != 0) return candidates;
  }
  return Damaged("a hash chain has no end");
}

absl::StatusOr<std::vector<std::uint32_t>> ElfFile::SysvHashCandidates(
    absl::string_view symbol) const {
  std::uint32_t hash = 0;
  for (const char letter : symbol) {
    hash = (hash << 4U) + static_cast<unsigned char>(letter);
    hash = (hash ^ ((hash & 0xf0000000U) >> 24U)) & 0x0fffffffU;
  }
  ASSIGN_OR_RETURN(const std::uint64_t table, Table(DT_HASH));
  ASSIGN_OR_RETURN(const auto header, bytes_->ReadRecord<SysvHashHeader>(table));
  std::vector<std::uint32_t> candidates;
  if (header.buckets == 0) return candidates;
  for (std::uint64_t slot = hash % header.buckets; candidates.size() < kMaxEntries;) {
    ASSIGN_OR_RETURN(const auto index,
                     bytes_->ReadRecord<std::uint32_t>(table + sizeof header + 4 * slot));
    if (index == STN_UNDEF) return candidates;
    candidates.push_back(index);
    slot = std::uint64_t{header.buckets} + index;
  }
  return Damaged("a hash chain has no end");
}

absl::StatusOr<std::optional<std::uint64_t>> ElfFile::Lookup(absl::string_view symbol) const {
  const bool gnu = tags_.contains(DT_GNU_HASH);
  if (!gnu && !tags_.contains(DT_HASH)) return std::nullopt;
  ASSIGN_OR_RETURN(const auto candidates,
                   gnu ? GnuHashCandidates(symbol) : SysvHashCandidates(symbol));
  ASSIGN_OR_RETURN(const std::uint64_t table, Table(DT_SYMTAB));
  for (const std::uint32_t index : candidates) {
    ASSIGN_OR_RETURN(const auto entry,
                     bytes_->ReadRecord<Elf64_Sym>(table + sizeof(Elf64_Sym) * index));
    if (entry.st_shndx == SHN_UNDEF) continue;
    ASSIGN_OR_RETURN(const std::string name, String(entry.st_name));
    if (name == symbol) return entry.st_value;
  }
  return std::nullopt;
}

absl::StatusOr<bool> ElfFile::Defines(absl::string_view symbol) const {
  ASSIGN_OR_RETURN(const auto address, Lookup(symbol));
  return address.has_value();
}

std::optional<std::uint32_t> ElfFile::ConstantReturnedBy(absl::string_view function) const {
  if (linkage_.machine != EM_X86_64) return std::nullopt;
  const auto address = Lookup(function);
  if (!address.ok() || !*address) return std::nullopt;
  const auto offset = OffsetOf(**address);
  if (!offset.ok()) return std::nullopt;
  return ConstantInX86(bytes_->ReadUpTo(*offset, 24).value_or(""));
}

absl::StatusOr<FileRange> ElfFile::Section(absl::string_view name) const {
  ASSIGN_OR_RETURN(const auto header, bytes_->ReadRecord<Elf64_Ehdr>(0));
  ASSIGN_OR_RETURN(const auto sections,
                   bytes_->ReadArray<Elf64_Shdr>(header.e_shoff, header.e_shnum));
  if (header.e_shstrndx < sections.size()) {
    const Elf64_Shdr& table = sections[header.e_shstrndx];
    ASSIGN_OR_RETURN(const std::string names, bytes_->Read(table.sh_offset, table.sh_size));
    for (const Elf64_Shdr& section : sections) {
      if (section.sh_name < names.size() && section.sh_type != SHT_NOBITS &&
          names.compare(section.sh_name, name.size() + 1, std::string(name) + '\0') == 0) {
        return FileRange{section.sh_offset, section.sh_size};
      }
    }
  }
  return absl::NotFoundError(absl::StrCat("no section ", name));
}

}  // namespace gpucompat
