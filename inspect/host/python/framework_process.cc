#include "inspect/host/python/framework_process.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "inspect/host/loader/library_version.h"
#include "inspect/host/system/pattern.h"
#include "inspect/wheel/library.h"

namespace gpucompat {
namespace {

// The name that a loaded library answers to.
std::string NameOf(const LoadedObject& object) {
  const bool has_soname = object.elf != nullptr && !object.elf->linkage().soname.empty();
  const bool by_path = object.location.route == Route::kPath;
  return by_path && has_soname ? object.elf->linkage().soname : BaseName(object.location.path);
}

void AddNew(std::vector<LoadFailure> failures, std::vector<LoadFailure>& all) {
  for (LoadFailure& failure : failures) {
    const bool known = absl::c_any_of(all, [&](const LoadFailure& other) {
      return other.kind == failure.kind && other.name == failure.name;
    });
    if (!known) all.push_back(std::move(failure));
  }
}

// Symbols that `user` takes from a GPU library and that nothing loaded defines. This is how an
// older library of the same soname fails.
std::vector<LoadFailure> UndefinedSymbols(const Loader& loader, const LoadedObject& user,
                                          ResolvedLinks& resolved_links) {
  std::vector<LoadFailure> failures;
  if (user.elf == nullptr) return failures;
  std::vector<std::string> providers;
  for (const std::string& name : user.elf->linkage().needed) {
    if (name == kDriverLibrary) continue;  // It may be on another machine.
    if (!loader.Find(name)) return failures;
    if (IsGpuLibrary(name)) providers.push_back(name);
  }
  if (providers.empty()) return failures;
  std::vector<const ElfFile*> link = {user.elf};
  for (const std::string& name : providers) link.push_back(loader.object(*loader.Find(name)).elf);
  if (resolved_links.contains(link)) return failures;
  bool needs_others = false;
  std::vector<std::string> owners = providers;
  // NCCL's symbols have no version, and neither have those that NVIDIA's libraries share.
  const bool is_nvidias = IsGpuLibrary(NameOf(user));
  const bool has_unversioned = absl::c_any_of(providers, [&](const std::string& name) {
    return loader.object(*loader.Find(name)).elf->linkage().versions.empty();
  });
  if (is_nvidias || has_unversioned) owners.emplace_back();
  std::vector<std::string> stems;
  std::ranges::transform(providers, std::back_inserter(stems), LibraryStem);
  for (const ImportedSymbol& symbol :
       user.elf->Imports(owners, kMaxImports).value_or(std::vector<ImportedSymbol>{})) {
    // NVIDIA's symbols carry their library's name.
    const auto stem = std::ranges::find_if(stems, [&](const std::string& one) {
      return is_nvidias ? absl::StrContains(symbol.name, one) : symbol.name.starts_with(one);
    });
    if (symbol.library.empty() && stem == stems.end()) continue;
    const std::string& name = symbol.library.empty()
                                  ? providers[static_cast<std::size_t>(stem - stems.begin())]
                                  : symbol.library;
    const auto defines = [&](const LoadedObject& object) {
      return object.elf != nullptr && object.elf->Defines(symbol.name).value_or(true);
    };
    const LoadedObject& provider = loader.object(*loader.Find(name));
    if (defines(provider)) continue;
    needs_others = true;
    if (absl::c_any_of(loader.objects(), defines)) continue;
    return {
        {LoadFailure::Kind::kSymbol, name, user.real_path, provider.location.path, symbol.name}};
  }
  if (!needs_others) resolved_links.insert(std::move(link));
  return failures;
}

class Simulation {
 public:
  Simulation(const Host& host, std::shared_ptr<const SystemLibraries> system,
             const PythonEnvironment& python, const Framework& framework, const LibraryNeeds& needs,
             ResolvedLinks& resolved_links)
      : files_(*host.files),
        python_(python),
        framework_(framework),
        needs_(needs),
        resolved_links_(resolved_links),
        process_{.loader = Loader(host, std::move(system), python.executable)} {}

  FrameworkProcess Run(bool takes_offer) && {
    Loader& loader = process_.loader;
    process_.failures = loader.start_failures();
    // Every framework imports zlib, so Python's copy is there before cuDNN asks for one.
    if (!python_.standard_library.empty()) {
      for (const std::string& path :
           files_.Glob(python_.standard_library, "lib-dynload/zlib.*so")) {
        TryOpen(path);
      }
    }
    for (const RecipeRow& row : Recipes()) {
      if (!framework_.Follows(row)) continue;
      if (row.step == "preload" || (row.step == "offer" && takes_offer)) Preload(row.words);
      if (row.step == "load") Load(row.words);
    }
    OpenByName();
    for (LoadFailure& failure : loader.Open(kDriverLibrary, process_.caller)) {
      if (failure.name == kDriverLibrary) process_.driver_failure = std::move(failure);
    }
    std::erase_if(process_.failures,
                  [](const LoadFailure& failure) { return failure.name == kDriverLibrary; });
    Record(loader, 0, process_.failures);
    OpenNvrtcBuiltins();
    OpenCudnnParts();
    return std::move(process_);
  }

 private:
  bool TryOpen(const std::string& path) {
    Loader trial = process_.loader;
    if (!trial.Open(path).empty()) return false;
    process_.loader = std::move(trial);
    return true;
  }

  void Preload(const std::vector<std::string>& stems) {
    for (const std::string& stem : stems) {
      for (const std::string& site : python_.sites) {
        std::vector<std::string> paths =
            files_.Glob(site, absl::StrCat("nvidia/*/lib/lib", stem, ".so.*[0-9]"));
        // A wheel's own folder comes before the one that the wheels of a CUDA major share.
        absl::c_stable_partition(paths, [](const std::string& path) {
          return FirstMatch(path, R"(/nvidia/(cu\d+)/lib/[^/]+$)").empty();
        });
        for (const std::string& path : paths) TryOpen(path);
        if (!paths.empty()) break;
      }
    }
  }

  void Load(const std::vector<std::string>& patterns) {
    if (framework_.distribution.site.empty()) return;
    for (const std::string& pattern : patterns) {
      for (const std::string& path : files_.Glob(framework_.distribution.site, pattern)) {
        if (TryOpen(path)) continue;
        if (!std::exchange(has_loaded_, true)) Preload(framework_.Words("rescue"));
        AddNew(process_.loader.Open(path), process_.failures);
      }
      has_loaded_ = true;
    }
  }

  // The GPU libraries that the framework's own files are linked to.
  std::set<std::string> Linked() const {
    std::set<std::string> names;
    for (const LoadedObject& object : process_.loader.objects()) {
      if (object.elf == nullptr || IsGpuLibrary(NameOf(object))) continue;
      for (const std::string& name : object.elf->linkage().needed) {
        if (IsGpuLibrary(name) && name != kDriverLibrary) names.insert(name);
      }
    }
    return names;
  }

  void OpenByName() {
    Loader& loader = process_.loader;
    const bool links_all = !framework_.Words("links").empty();
    std::optional<int> caller;
    for (const std::string& path : framework_.Files(files_, links_all ? "links" : "opens")) {
      AddNew(loader.Open(path), process_.failures);
      caller = loader.Find(path);
      if (caller) break;
    }
    process_.requested = Linked();
    std::set<std::string> linked;
    for (const std::string& name : process_.requested) linked.insert(LibraryStem(name));
    // Such a build that is linked to nothing says nothing of its search path either.
    if (!caller || (links_all && linked.empty())) {
      caller = loader.AddStandIn(JoinPath(framework_.distribution.site, framework_.name),
                                 framework_.Files(files_, "assume"));
    }
    process_.caller = *caller;
    if (links_all && !linked.empty()) return;
    for (const std::string& soname : needs_.sonames) {
      if (linked.contains(LibraryStem(soname))) continue;
      process_.requested.insert(soname);
      AddNew(loader.Open(soname, *caller), process_.failures);
    }
  }

  // Notes the objects from position `first` on, and checks their symbols.
  void Record(const Loader& loader, std::size_t first, std::vector<LoadFailure>& failures) {
    for (std::size_t i = first; i < loader.objects().size(); ++i) {
      const LoadedObject& object = loader.objects()[i];
      // cuDNN's parts load the same few libraries again and again.
      if (!resolved_.contains(object.identity)) {
        std::vector<LoadFailure> undefined = UndefinedSymbols(loader, object, resolved_links_);
        if (undefined.empty() && failures.empty()) resolved_.insert(object.identity);
        AddNew(std::move(undefined), failures);
      }
      const std::string name = NameOf(object);
      if (object.elf == nullptr || (!IsGpuLibrary(name) && LibraryStem(name) != "z")) continue;
      if (!recorded_.insert(object.identity).second) continue;
      LoadedLibrary library{.name = name,
                            .needed_by = loader.object(object.requester).real_path,
                            .winner = object.location,
                            .release = ReleaseOf(files_, object.location.path)};
      const int asker = object.location.route == Route::kPath ? process_.caller : object.requester;
      for (Location& other : loader.Candidates(name, asker)) {
        if (files_.Stat(other.path)->identity != object.identity) {
          library.shadowed.push_back(std::move(other));
        }
      }
      process_.libraries.push_back(std::move(library));
    }
  }

  // NVRTC 13.0's wheel has no search path of its own, so lying beside it is not enough. Before 12,
  // its file's name does not tell the series.
  void OpenNvrtcBuiltins() {
    const LoadedLibrary* nvrtc = process_.Find("nvrtc");
    if (nvrtc == nullptr || !nvrtc->release || nvrtc->release->size() < 2 ||
        (*nvrtc->release)[0] < 12 || !nvrtc->name.starts_with("libnvrtc.so"))
      return;
    Loader& loader = process_.loader;
    const std::size_t before = loader.objects().size();
    std::vector<LoadFailure> failures =
        loader.Open("libnvrtc-builtins.so." + nvrtc->release->Series().ToString(),
                    loader.Find(nvrtc->name).value_or(process_.caller));
    Record(loader, before, failures);
    if (!failures.empty()) process_.builtins_failure = std::move(failures.front());
  }

  void FindForeignParts(const Version& release, int front) {
    for (const RecipeRow& row : Recipes()) {
      if (row.subject != "cudnn" || row.step != "foreign" || !row.versions.Contains(release))
        continue;
      for (const std::string& name : row.words) {
        const std::vector<Location> found = process_.loader.Candidates(name, front);
        if (!found.empty()) process_.foreign_parts.push_back(found.front());
      }
    }
  }

  void OpenCudnnParts() {
    const LoadedLibrary* cudnn = process_.Find("cudnn");
    if (cudnn == nullptr || !needs_.cudnn_parts) return;
    std::optional<Version> release = cudnn->release;
    if (!release) release = Version::Parse(FirstMatch(cudnn->name, R"(\.so\.(\d+))"));
    const std::optional<int> front = process_.loader.Find(cudnn->name);
    if (!release || !front) return;
    std::vector<std::string> parts = needs_.cudnn_parts(*release);
    const std::vector<std::string> first_parts = RecipeWords("cudnn", "first");
    const auto place = [&](const std::string& part) {
      return absl::c_find(first_parts, LibraryStem(part));
    };
    std::ranges::stable_sort(parts, {}, place);
    for (const std::string& part : parts) {
      Loader alone = process_.loader;
      const std::size_t before = alone.objects().size();
      AddNew(alone.Open(part, *front), process_.part_failures);
      Record(alone, before, process_.part_failures);
      if (place(part) != first_parts.end()) process_.loader = std::move(alone);
    }
    FindForeignParts(*release, *front);
    std::erase_if(process_.part_failures, [&](const LoadFailure& failure) {
      return failure.name == kDriverLibrary ||
             absl::c_any_of(process_.failures,
                            [&](const LoadFailure& other) { return other.name == failure.name; });
    });
  }

  const FileSystem& files_;
  const PythonEnvironment& python_;
  const Framework& framework_;
  const LibraryNeeds& needs_;
  ResolvedLinks& resolved_links_;
  FrameworkProcess process_;
  std::set<std::string> recorded_;
  std::set<std::string> resolved_;  // Those whose symbols were all found.
  bool has_loaded_ = false;         // Only the first file to be loaded is rescued.
};

}  // namespace

const LoadedLibrary* FrameworkProcess::Find(absl::string_view stem) const {
  // Wheels for two CUDA majors can both be preloaded; the one that counts is asked for by name.
  const LoadedLibrary* found = nullptr;
  for (const LoadedLibrary& library : libraries) {
    if (LibraryStem(library.name) != stem) continue;
    if (found == nullptr || requested.contains(library.name)) found = &library;
  }
  return found;
}

const LoadedLibrary* FrameworkProcess::MixedCudnnPart() const {
  const LoadedLibrary* front = Find("cudnn");
  if (front == nullptr || !front->release) return nullptr;
  const auto mixed = absl::c_find_if(libraries, [&](const LoadedLibrary& part) {
    if (!absl::StartsWith(LibraryStem(part.name), "cudnn_") || !part.release) return false;
    const int digits = std::min({front->release->size(), part.release->size(), 3});
    return part.release->Prefix(digits) != front->release->Prefix(digits);
  });
  return mixed == libraries.end() ? nullptr : &*mixed;
}

FrameworkProcess SimulateFramework(const Host& host, std::shared_ptr<const SystemLibraries> system,
                                   const PythonEnvironment& python, const Framework& framework,
                                   const LibraryNeeds& needs, ResolvedLinks& resolved_links) {
  FrameworkProcess plain =
      Simulation(host, system, python, framework, needs, resolved_links).Run(false);
  if (plain.failures.empty() || framework.Words("offer").empty()) return plain;
  FrameworkProcess helped =
      Simulation(host, std::move(system), python, framework, needs, resolved_links).Run(true);
  if (!helped.failures.empty()) return plain;
  helped.required_call = framework.Words("call").front();
  return helped;
}

}  // namespace gpucompat
