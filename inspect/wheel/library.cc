#include "inspect/wheel/library.h"

#include <algorithm>
#include <array>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "inspect/wheel/cuda_release.h"
#include "inspect/wheel/habits.h"

namespace gpucompat {
namespace {

constexpr std::size_t kMaxNamed = 256;
constexpr std::uint64_t kScanBytes = std::uint64_t{1} << 20U;
constexpr std::uint64_t kLongestName = 64;

absl::Status ReadNamed(const ElfFile& file, std::set<NvidiaLibrary>& named) {
  static const LazyRE2 kName = {R"((lib\w{1,24}\.so(?:\.\d{1,3}){0,3})\x00)", RE2::Latin1};
  const absl::StatusOr<FileRange> section = file.Section(".rodata");
  if (absl::IsNotFound(section.status())) return absl::OkStatus();
  RETURN_IF_ERROR(section.status());
  for (std::uint64_t done = 0; done < section->size; done += kScanBytes) {
    ASSIGN_OR_RETURN(const std::string text,
                     file.bytes().Read(section->offset + done,
                                       std::min(kScanBytes + kLongestName, section->size - done)));
    re2::StringPiece rest = text;
    for (std::string name; named.size() < kMaxNamed && RE2::FindAndConsume(&rest, *kName, &name);) {
      if (const auto library = NvidiaLibrary::Parse(name)) named.insert(*library);
    }
  }
  return absl::OkStatus();
}

Binding BindingOfCppSymbol(const std::string& symbol) {
  // "Ss" is the old std::string, here as a parameter and not as part of a name.
  static const LazyRE2 kOldString = {"(?:RK?|[EIO_])Ss(?:[^a-z]|[bijlm]?$)"};
  if (absl::StrContains(symbol, "cxx11")) return Binding::kCxx11;
  return RE2::PartialMatch(symbol, *kOldString) ? Binding::kPreCxx11 : Binding::kCpp;
}

absl::Status ReadBinding(const ElfFile& file, WheelLibrary& library) {
  std::vector<std::string> owners = file.linkage().needed;
  owners.emplace_back();
  ASSIGN_OR_RETURN(const std::vector<ImportedSymbol> imports, file.Imports(owners, kMaxImports));
  for (const ImportedSymbol& symbol : imports) {
    library.uses_cxx11 |= absl::StrContains(symbol.name, "cxx11");
    const WheelHabit* cpp = FindWheelHabit("imports-c++", symbol.name);
    const WheelHabit* habit = cpp != nullptr ? cpp : FindWheelHabit("imports-stable", symbol.name);
    if (habit == nullptr) continue;
    library.bound_to = habit->value;
    library.binding = std::max(library.binding,
                               cpp != nullptr ? BindingOfCppSymbol(symbol.name) : Binding::kStable);
  }
  for (const WheelHabit& habit : WheelHabits("exports")) {
    ASSIGN_OR_RETURN(const bool defined, file.Defines(habit.pattern->pattern()));
    if (defined) library.exported_abi = habit.value;
  }
  return absl::OkStatus();
}

}  // namespace

std::optional<NvidiaLibrary> NvidiaLibrary::Parse(const std::string& file_name) {
  static const LazyRE2 kName = {
      R"(lib([\w-]+?)((?:[.-][0-9a-f]{8})*)\.so(?:\.(\d{1,4}(?:\.\d{1,4}){0,3}))?)"};
  static constexpr std::array kHabits = {"toolkit", "cudnn", "cudnn-part", "driver",
                                         "other-nvidia"};
  NvidiaLibrary library;
  std::string hash;
  if (!RE2::FullMatch(file_name, *kName, &library.stem, &hash, &library.version) ||
      std::ranges::none_of(kHabits,
                           [&](const char* habit) { return HasWheelHabit(habit, library.stem); })) {
    return std::nullopt;
  }
  library.renamed = !hash.empty();
  return library;
}

absl::StatusOr<WheelLibrary> ReadWheelLibrary(const std::string& file_name, const ElfFile& file,
                                              const DeviceCode& widest) {
  WheelLibrary library{.file_name = file_name};
  for (const VersionNeed& need : file.linkage().version_needs) {
    absl::string_view number = need.version;
    if (need.weak || !absl::ConsumePrefix(&number, "GLIBC_")) continue;
    library.glibc = std::max(library.glibc, Version::Parse(number));
  }
  for (const std::string& name : file.linkage().needed) {
    if (const auto linked = NvidiaLibrary::Parse(name)) library.linked.insert(*linked);
  }
  ASSIGN_OR_RETURN(library.code, ReadDeviceCode(file));
  if (library.code.sample && IsWider(library.code, widest))
    library.cuda = CudaReleaseOf(file.bytes(), *library.code.sample);
  RETURN_IF_ERROR(ReadNamed(file, library.named));
  RETURN_IF_ERROR(ReadBinding(file, library));
  return library;
}

}  // namespace gpucompat
