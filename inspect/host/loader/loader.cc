#include "inspect/host/loader/loader.h"

#include <elf.h>

#include <algorithm>
#include <set>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace gpucompat {
namespace {

constexpr std::size_t kMaxObjects = 2048;
constexpr std::size_t kMaxFailures = 256;
constexpr std::size_t kMaxFolders = 1024;  // In one list.

// Takes "$NAME" or "${NAME}" off the front of `text`.
bool ConsumeToken(absl::string_view& text, absl::string_view name) {
  if (absl::ConsumePrefix(&text, absl::StrCat("${", name, "}"))) return true;
  absl::string_view rest = text;
  if (!absl::ConsumePrefix(&rest, absl::StrCat("$", name))) return false;
  if (!rest.empty() &&
      (absl::ascii_isalnum(static_cast<unsigned char>(rest[0])) || rest[0] == '_')) {
    return false;
  }
  text = rest;
  return true;
}

}  // namespace

Loader::Loader(const Host& host, std::shared_ptr<const SystemLibraries> system,
               const std::string& program)
    : host_(&host),
      system_(std::move(system)),
      default_path_(WithSubfolders(system_->default_folders)) {
  // The program's $ORIGIN has no links in it; a library's keeps them.
  const std::string real = host.files->RealPath(program).value_or(program);
  Add({.location = {real}, .real_path = real, .elf = host.files->Elf(real).value_or(nullptr)});
  library_path_ = ExpandFolders(host.Get("LD_LIBRARY_PATH"), ":;", ParentOf(real));
  const std::string preloads = absl::StrCat(
      host.Get("LD_PRELOAD"), " ", host.files->ReadText("/etc/ld.so.preload").value_or(""));
  for (const absl::string_view name :
       absl::StrSplit(preloads, absl::ByAnyChar(": \t\n"), absl::SkipEmpty())) {
    Map(std::string(name), kProgram, kProgram);  // The loader ignores one that fails.
  }
  MapNeeds(0, start_failures_);
}

std::string Loader::ExpandTokens(absl::string_view text, const std::string& origin) const {
  std::string expanded;
  while (!text.empty()) {
    if (text.front() == '$' && ConsumeToken(text, "ORIGIN")) {
      expanded += origin;
    } else if (text.front() == '$' && ConsumeToken(text, "LIB")) {
      expanded += system_->lib_token;
    } else if (text.front() == '$' && ConsumeToken(text, "PLATFORM")) {
      expanded += system_->platform_token;
    } else {
      expanded += text.front();
      text.remove_prefix(1);
    }
  }
  return JoinPath(host_->working_folder, expanded);
}

std::vector<std::string> Loader::ExpandFolders(absl::string_view list, absl::string_view separators,
                                               const std::string& origin) const {
  std::vector<std::string> folders;
  if (list.empty()) return folders;
  std::set<absl::string_view> seen;
  for (const absl::string_view entry : absl::StrSplit(list, absl::ByAnyChar(separators))) {
    if (!seen.insert(entry).second) continue;
    std::string folder = ExpandTokens(entry, origin);
    if (absl::IsNotFound(host_->files->Stat(folder).status())) continue;
    if (folders.size() == kMaxFolders) break;
    if (!absl::c_linear_search(folders, folder)) folders.push_back(std::move(folder));
  }
  return WithSubfolders(folders);
}

std::vector<std::string> Loader::WithSubfolders(const std::vector<std::string>& folders) const {
  std::vector<std::string> all;
  for (const std::string& folder : folders) {
    absl::string_view absent;  // Those that start alike stand together, and few folders have any.
    for (const absl::string_view subfolder : system_->subfolders) {
      const absl::string_view start = subfolder.substr(0, subfolder.find('/'));
      if (start == absent || !host_->files->IsFolder(JoinPath(folder, start))) {
        absent = start;
      } else {
        all.push_back(JoinPath(folder, subfolder));
      }
    }
    all.push_back(folder);
  }
  return all;
}

void Loader::Add(LoadedObject object) {
  if (object.elf != nullptr) {
    const ElfLinkage& linkage = object.elf->linkage();
    const std::string origin = ParentOf(object.location.path);
    if (!linkage.soname.empty()) object.names.push_back(linkage.soname);
    if (linkage.rpath) object.rpath = ExpandFolders(*linkage.rpath, ":", origin);
    if (linkage.runpath) object.runpath = ExpandFolders(*linkage.runpath, ":", origin);
  }
  objects_.push_back(std::move(object));
}

int Loader::AddStandIn(const std::string& path, const std::vector<std::string>& runpath) {
  Add({.location = {path}, .real_path = path, .runpath = WithSubfolders(runpath)});
  return static_cast<int>(objects_.size()) - 1;
}

std::optional<int> Loader::Find(absl::string_view name) const {
  for (std::size_t i = 0; i < objects_.size(); ++i) {
    if (absl::c_linear_search(objects_[i].names, name)) return static_cast<int>(i);
  }
  return std::nullopt;
}

// The cache has its place in the list as an entry without a path.
std::vector<Location> Loader::SearchFolders(int caller) const {
  std::vector<Location> folders;
  const auto add = [&](const std::vector<std::string>& list, Route route) {
    for (const std::string& folder : list) folders.push_back({folder, route});
  };
  const LoadedObject& asker = object(caller);
  if (!asker.runpath) {
    for (int at = caller; at > kProgram; at = object(at).parent) {
      add(object(at).rpath, Route::kRpath);
    }
    add(object(kProgram).rpath, Route::kRpath);
  }
  add(library_path_, Route::kLibraryPath);
  if (asker.runpath) add(*asker.runpath, Route::kRunpath);
  folders.push_back({"", Route::kCache});
  if (asker.elf == nullptr || !asker.elf->linkage().no_default_folders) {
    add(default_path_, Route::kDefault);
  }
  return folders;
}

std::vector<Location> Loader::SearchPaths(const std::string& name, int caller) const {
  const LoadedObject& asker = object(caller);
  if (absl::StrContains(name, '/')) {
    return {{ExpandTokens(name, ParentOf(asker.location.path)), Route::kPath}};
  }
  std::vector<Location> paths;
  for (const Location& folder : SearchFolders(caller)) {
    if (folder.route != Route::kCache) {
      paths.push_back({JoinPath(folder.path, name), folder.route});
      continue;
    }
    // Only the first entry is tried, even if its file has gone.
    const auto entry = absl::c_find_if(
        system_->cache, [&](const LdCacheEntry& candidate) { return candidate.name == name; });
    if (entry == system_->cache.end()) continue;
    const bool barred = asker.elf != nullptr && asker.elf->linkage().no_default_folders &&
                        absl::c_any_of(system_->default_folders, [&](const std::string& base) {
                          return IsUnder(entry->path, base);
                        });
    if (!barred) paths.push_back({entry->path, Route::kCache});
  }
  return paths;
}

bool Loader::IsForThisMachine(const absl::StatusOr<const ElfFile*>& elf) const {
  if (!elf.ok()) return !absl::IsUnimplemented(elf.status());
  return (*elf)->linkage().machine == (host_->arch == Arch::kAarch64 ? EM_AARCH64 : EM_X86_64);
}

std::optional<LoadFailure> Loader::Map(const std::string& name, int caller, int parent) {
  if (Find(name)) return std::nullopt;
  LoadFailure failure{.name = name, .needed_by = object(caller).real_path};
  for (Location& location : SearchPaths(name, caller)) {
    absl::StatusOr<const ElfFile*> elf = host_->files->Elf(location.path);
    if (absl::IsNotFound(elf.status()) || !IsForThisMachine(elf)) continue;
    if (objects_.size() >= kMaxObjects) elf = absl::OutOfRangeError("too many libraries");
    if (!elf.ok()) {
      const bool invalid = absl::IsInvalidArgument(elf.status());
      failure.kind = invalid ? LoadFailure::Kind::kInvalid : LoadFailure::Kind::kUnreadable;
      failure.path = location.path;
      failure.detail = std::string(elf.status().message());
      if (invalid) return failure;
      continue;
    }
    std::string identity = host_->files->Stat(location.path)->identity;
    const auto same = absl::c_find_if(
        objects_, [&](const LoadedObject& loaded) { return loaded.identity == identity; });
    if (same != objects_.end()) {
      same->names.push_back(name);
      return std::nullopt;
    }
    std::string real = *host_->files->RealPath(location.path);
    Add({.location = std::move(location),
         .real_path = std::move(real),
         .identity = std::move(identity),
         .names = {name},
         .elf = *elf,
         .requester = caller,
         .parent = parent});
    return std::nullopt;
  }
  return failure;
}

// Breadth first, like the real loader: the order decides whose search path finds a shared need.
void Loader::MapNeeds(std::size_t first, std::vector<LoadFailure>& failures) {
  for (std::size_t i = first; i < objects_.size(); ++i) {
    const ElfFile* elf = objects_[i].elf;
    if (elf == nullptr) continue;
    for (const std::string& name : elf->linkage().needed) {
      if (failures.size() >= kMaxFailures) return;
      const int user = static_cast<int>(i);
      if (auto failure = Map(name, user, user)) failures.push_back(*std::move(failure));
    }
  }
  for (std::size_t i = first; i < objects_.size(); ++i) CheckVersions(objects_[i], failures);
}

void Loader::CheckVersions(const LoadedObject& user, std::vector<LoadFailure>& failures) const {
  if (user.elf == nullptr) return;
  for (const VersionNeed& need : user.elf->linkage().version_needs) {
    const std::optional<int> index = Find(need.library);
    if (need.weak || !index || failures.size() >= kMaxFailures) continue;
    const LoadedObject& provider = object(*index);
    const std::vector<std::string>& versions = provider.elf->linkage().versions;
    // A library without any versions draws only a warning.
    if (versions.empty() || absl::c_linear_search(versions, need.version)) continue;
    failures.push_back({LoadFailure::Kind::kVersion, need.library, user.real_path,
                        provider.location.path, need.version});
  }
}

std::vector<LoadFailure> Loader::Open(const std::string& name, int caller) {
  const std::size_t first = objects_.size();
  if (auto failure = Map(name, caller, -1)) return {*std::move(failure)};
  std::vector<LoadFailure> failures;
  MapNeeds(first, failures);
  return failures;
}

std::vector<Location> Loader::Candidates(const std::string& name, int caller) const {
  std::vector<Location> paths = SearchPaths(name, caller);
  for (const LdCacheEntry& entry : system_->cache) {
    if (entry.name == name) paths.push_back({entry.path, Route::kCache});
  }
  std::vector<Location> candidates;
  std::set<std::string> seen;
  for (Location& location : paths) {
    const absl::StatusOr<const ElfFile*> elf = host_->files->Elf(location.path);
    if (elf.ok() && IsForThisMachine(elf) &&
        seen.insert(host_->files->Stat(location.path)->identity).second) {
      candidates.push_back(std::move(location));
    }
  }
  return candidates;
}

std::vector<Location> Loader::CandidatesStartingWith(const std::string& prefix, int caller) const {
  std::vector<Location> found;
  for (const Location& folder : SearchFolders(caller)) {
    if (folder.route == Route::kCache) {
      for (const LdCacheEntry& entry : system_->cache) {
        if (absl::StartsWith(entry.name, prefix)) found.push_back({entry.path, Route::kCache});
      }
      continue;
    }
    for (std::string& path : host_->files->Glob(folder.path, prefix + "*")) {
      found.push_back({std::move(path), folder.route});
    }
  }
  std::erase_if(found, [&](const Location& location) {
    const absl::StatusOr<const ElfFile*> elf = host_->files->Elf(location.path);
    return !elf.ok() || !IsForThisMachine(elf);
  });
  return found;
}

}  // namespace gpucompat
