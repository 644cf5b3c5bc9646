#include "inspect/host/python/add_on_process.h"

#include <utility>

#include "absl/algorithm/container.h"
#include "inspect/host/loader/library_version.h"
#include "inspect/host/python/recipes.h"
#include "inspect/host/system/pattern.h"
#include "inspect/wheel/habits.h"
#include "inspect/wheel/needs.h"

namespace gpucompat {
namespace {

class AddOnImport {
 public:
  AddOnImport(const Loader& process, const AddOn& add_on,
              const std::vector<RecordedLibrary>& recorded)
      : loader_(process), first_(process.objects().size()), add_on_(add_on), recorded_(recorded) {}

  // Python code often loads a library of another package, or of its own, before the one that needs
  // it. NVIDIA's wheels are taken to be found in that way only by packages that know of them.
  void Open(const std::string& name, int caller = kProgram) {
    constexpr int kMostPreloads = 16;
    std::vector<std::string> preloads;
    for (int round = 0;; ++round) {
      Loader trial = loader_;
      for (auto path = preloads.rbegin(); path != preloads.rend(); ++path) trial.Open(*path);
      std::vector<LoadFailure> failures = trial.Open(name, caller);
      std::erase_if(failures, [](const LoadFailure& one) { return one.name == kDriverLibrary; });
      const std::size_t before = preloads.size();
      for (const LoadFailure& failure : failures) {
        const RecordedLibrary* copy = PreloadFor(failure);
        if (copy != nullptr && !absl::c_linear_search(preloads, copy->path))
          preloads.push_back(copy->path);
      }
      if (preloads.size() > before && round < kMostPreloads) continue;
      loader_ = std::move(trial);
      for (LoadFailure& failure : failures) {
        if (std::ranges::count(load_.failures, failure.name, &LoadFailure::name) == 0 &&
            (PreloadFor(failure) == nullptr || !loader_.Find(PreloadFor(failure)->path)))
          load_.failures.push_back(std::move(failure));
      }
      return;
    }
  }

  // From the library that is linked to it, whose search path counts, or else by name.
  void OpenSoname(const std::string& soname, const std::string& main) {
    if (loader_.Find(soname)) return;
    const auto user = absl::c_find_if(add_on_.libraries, [&](const AddOnLibrary& library) {
      return absl::c_any_of(library.facts.linked,
                            [&](const NvidiaLibrary& one) { return one.Soname() == soname; });
    });
    const std::string& path = user == add_on_.libraries.end() ? main : user->path;
    Loader trial = loader_;
    trial.Open(path);
    const std::optional<int> caller = trial.Find(path);
    const std::vector<Location> found = trial.Candidates(soname, caller.value_or(kProgram));
    Open(found.empty() ? soname : found.front().path, loader_.Find(main).value_or(kProgram));
  }

  AddOnLoad Finish() && {
    // Whatever is not found might define them.
    const bool is_whole = absl::c_none_of(load_.failures, [](const LoadFailure& failure) {
      return failure.kind != LoadFailure::Kind::kVersion && !IsGpuLibrary(failure.name);
    });
    for (std::size_t i = first_; i < loader_.objects().size() && is_whole; ++i)
      LookUpSymbols(loader_.objects()[i]);
    for (std::size_t i = first_; i < loader_.objects().size() && !load_.cuda; ++i) {
      const std::string& path = loader_.objects()[i].location.path;
      if (MatchesAny(LibraryStem(BaseName(path)), {"cudart", "nvrtc"}))
        load_.cuda = ReleaseOf(loader_.files(), path);
    }
    return std::move(load_);
  }

 private:
  const RecordedLibrary* PreloadFor(const LoadFailure& failure) const {
    if (failure.kind != LoadFailure::Kind::kNotFound) return nullptr;
    const bool is_own_need = absl::c_any_of(add_on_.libraries, [&](const AddOnLibrary& library) {
      return library.facts.file_name == BaseName(failure.needed_by);
    });
    if (IsGpuLibrary(failure.name) && is_own_need && !add_on_.finds_wheels) return nullptr;
    return FindRecorded(recorded_, failure.name);
  }

  void LookUpSymbols(const LoadedObject& user) {
    if (user.elf == nullptr || add_on_.needs.bound_to().empty() ||
        IsGpuLibrary(BaseName(user.real_path)))
      return;
    for (const ImportedSymbol& symbol :
         user.elf->Imports({""}, kMaxImports).value_or(std::vector<ImportedSymbol>())) {
      if (!HasWheelHabit("imports-c++", symbol.name) &&
          !HasWheelHabit("imports-stable", symbol.name)) {
        continue;
      }
      load_.takes_symbols = true;
      if (IsDefined(symbol.name)) continue;
      if (!load_.missing) load_.missing = {user.location.path, symbol.name};
      if (load_.missing->library == user.location.path) ++load_.missing->count;
    }
  }

  // Nearly all come from the same few libraries, which are therefore asked first.
  bool IsDefined(const std::string& symbol) {
    const auto defines = [&](const ElfFile* elf) {
      return elf != nullptr && elf->Defines(symbol).value_or(true);
    };
    if (absl::c_any_of(providers_, defines)) return true;
    const auto found = absl::c_find_if(
        loader_.objects(), [&](const LoadedObject& object) { return defines(object.elf); });
    // Python code may have loaded another of the package's libraries for all to see.
    if (found == loader_.objects().end()) {
      return absl::c_any_of(add_on_.libraries, [&](const AddOnLibrary& library) {
        return defines(loader_.files().Elf(library.path).value_or(nullptr));
      });
    }
    providers_.push_back(found->elf);
    return true;
  }

  Loader loader_;
  const std::size_t first_;
  const AddOn& add_on_;
  const std::vector<RecordedLibrary>& recorded_;
  std::vector<const ElfFile*> providers_;
  AddOnLoad load_;
};

}  // namespace

AddOnLoad SimulateAddOn(const Loader& process, const AddOn& add_on,
                        const std::vector<std::string>& sonames,
                        const std::vector<RecordedLibrary>& recorded) {
  std::optional<AddOnLoad> best;
  for (const AddOnLibrary& library : add_on.libraries) {
    if (!library.is_main) continue;
    AddOnImport import(process, add_on, recorded);
    import.Open(library.path);
    for (const std::string& soname : sonames) import.OpenSoname(soname, library.path);
    AddOnLoad load = std::move(import).Finish();
    if (load.ok()) return load;
    if (!best || load.failures.size() < best->failures.size()) best = std::move(load);
  }
  return best.value_or(AddOnLoad());
}

std::optional<MissingSymbols> FindUnresolvedPart(const Loader& process, const AddOn& add_on,
                                                 const std::vector<RecordedLibrary>& recorded) {
  for (const AddOnLibrary& library : add_on.libraries) {
    if (library.is_main || library.facts.binding == Binding::kNone ||
        !FirstMatch(library.facts.file_name, "(" + library.facts.bound_to + R"(_?\d))").empty() ||
        SiblingSeries(library.facts.file_name)) {
      continue;
    }
    AddOnImport import(process, add_on, recorded);
    import.Open(library.path);
    AddOnLoad load = std::move(import).Finish();
    if (load.missing) return std::move(load.missing);
  }
  return std::nullopt;
}

}  // namespace gpucompat
