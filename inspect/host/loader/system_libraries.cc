#include "inspect/host/loader/system_libraries.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "inspect/host/system/pattern.h"
#include "matrix/spec/terms.h"

namespace gpucompat {
namespace {

// From its banner. Its symbol versions would give 2.30 for 2.31, which added no symbol.
std::optional<Version> GlibcRelease(const ElfFile& libc) {
  const absl::StatusOr<FileRange> constants = libc.Section(".rodata");
  if (!constants.ok()) return std::nullopt;
  const std::string text = libc.bytes().Read(constants->offset, constants->size).value_or("");
  const std::size_t banner = text.find("GNU C Library ");
  if (banner == std::string::npos) return std::nullopt;
  return Version::Parse(FirstMatch(text.substr(banner, 256), R"(release version (\d+\.\d+))"));
}

// Before 2.37, glibc tried every choice among a few names, each nested in the one before.
std::vector<std::string> LegacySubfolders(const Host& host, const std::string& platform) {
  std::vector<std::string> subfolders;
  for (const std::string& name : std::vector<std::string>{
           host.arch == Arch::kX86_64 ? "x86_64" : "", host.processor_feature, platform, "tls"}) {
    if (name.empty()) continue;
    std::vector<std::string> nested;
    nested.reserve(subfolders.size() + 1);
    for (const std::string& inner : subfolders) nested.push_back(absl::StrCat(name, "/", inner));
    nested.push_back(name);
    subfolders.insert(subfolders.begin(), nested.begin(), nested.end());
  }
  return subfolders;
}

}  // namespace

std::shared_ptr<const SystemLibraries> ReadSystemLibraries(const Host& host,
                                                           const std::string& cache_file) {
  auto system = std::make_shared<SystemLibraries>();
  const std::string multiarch = absl::StrCat("lib/", ArchName(host.arch), "-linux-gnu");
  if (host.files->IsFolder("/usr/" + multiarch) || host.files->IsFolder("/" + multiarch)) {
    system->default_folders = {"/" + multiarch, "/usr/" + multiarch, "/lib", "/usr/lib"};
    system->lib_token = multiarch;
  } else {
    system->default_folders = {"/lib64", "/usr/lib64"};
    system->lib_token = "lib64";
  }
  system->platform_token =
      host.processor_name.empty() ? std::string(ArchName(host.arch)) : host.processor_name;
  for (const std::string& folder : system->default_folders) {
    const auto libc = host.files->Elf(JoinPath(folder, "libc.so.6"));
    if (!libc.ok()) continue;
    system->glibc = GlibcRelease(**libc);
    break;
  }
  std::vector<std::string>& subfolders = system->subfolders;
  if (system->glibc >= Version{2, 33}) {
    for (const std::string& level : host.processor_levels)
      subfolders.push_back("glibc-hwcaps/" + level);
  }
  const std::ptrdiff_t levels = std::ssize(subfolders);
  if (system->glibc < Version{2, 37})
    std::ranges::move(LegacySubfolders(host, system->platform_token),
                      std::back_inserter(subfolders));

  const auto bytes = host.files->Open(cache_file);
  auto cache = bytes.ok() ? ParseLdCache(**bytes, host.arch) : bytes.status();
  if (!cache.ok()) {
    if (!absl::IsNotFound(cache.status())) system->cache_status = cache.status();
    return system;
  }
  const auto position = [&](const LdCacheEntry& entry) {
    return std::ranges::find(subfolders, entry.subfolder) - subfolders.begin();
  };
  std::erase_if(*cache, [&](const LdCacheEntry& entry) {
    return !entry.subfolder.empty() && position(entry) == std::ssize(subfolders);
  });
  // The loader ranks the levels itself, and leaves the order of the rest to ldconfig.
  std::ranges::stable_sort(
      *cache, {}, [&](const LdCacheEntry& entry) { return std::min(position(entry), levels); });
  system->cache = *std::move(cache);
  return system;
}

}  // namespace gpucompat
