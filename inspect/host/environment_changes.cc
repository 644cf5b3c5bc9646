#include "inspect/host/environment_changes.h"

#include <algorithm>
#include <set>
#include <tuple>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "inspect/host/loader/library_version.h"
#include "inspect/host/system/hardware.h"
#include "inspect/host/system/modules.h"
#include "inspect/host/system/pattern.h"
#include "util/text.h"

namespace gpucompat {
namespace {

using absl::StrCat;
using Changes = std::vector<EnvironmentChange>;
using Names = std::vector<std::string>;

constexpr const char* kLibraryPath = "LD_LIBRARY_PATH";

void AddOnce(std::string name, Names& names) {
  if (!absl::c_linear_search(names, name)) names.push_back(std::move(name));
}

EnvironmentChange Assign(const Host& host, const std::string& variable, const std::string& value,
                         std::string summary) {
  EnvironmentChange change{.summary = std::move(summary), .after = host.variables};
  if (value.empty()) {
    change.after.erase(variable);
    change.commands = {"unset " + variable};
  } else {
    change.after[variable] = value;
    change.commands = {StrCat("export ", variable, "=", ShellQuote(value))};
  }
  return change;
}

EnvironmentChange Prepend(const Host& host, const std::string& variable, const Names& folders) {
  const std::string added = absl::StrJoin(folders, ":");
  const std::string old = host.Get(variable);
  EnvironmentChange change = Assign(
      host, variable, old.empty() ? added : StrCat(added, ":", old),
      StrCat("put ", folders.size() == 1 ? folders[0] : "NVIDIA's wheels", " on ", variable));
  change.commands = {PrependCommand(variable, added)};
  return change;
}

void AddRemoval(const Host& host, const std::string& variable, absl::string_view separators,
                const std::function<bool(const std::string&)>& unwanted, Changes& changes) {
  Names kept;
  Names removed;
  const std::string value = host.Get(variable);
  if (value.empty()) return;
  for (const absl::string_view entry : absl::StrSplit(value, absl::ByAnyChar(separators))) {
    if (unwanted(std::string(entry))) {
      AddOnce(entry.empty() ? "the empty entry" : std::string(entry), removed);
    } else {
      kept.emplace_back(entry);
    }
  }
  if (removed.empty()) return;
  changes.push_back(Assign(host, variable, absl::StrJoin(kept, ":"),
                           StrCat("take ", JoinWords(removed), " off ", variable)));
}

// The libraries that fail, then those whose version the rules may object to.
Names Suspects(const Examination& examination) {
  Names names;
  for (const ExaminedProcess& process : examination.processes) {
    const FrameworkProcess& loaded = process.loaded;
    for (const LoadFailure& failure : loaded.failures) AddOnce(failure.name, names);
    for (const LoadFailure& failure : loaded.part_failures) AddOnce(failure.name, names);
    if (loaded.builtins_failure) AddOnce(loaded.builtins_failure->name, names);
    for (const Location& part : loaded.foreign_parts) AddOnce(BaseName(part.path), names);
    if (!loaded.required_call.empty()) {
      for (const std::string& name : loaded.requested) AddOnce(name, names);
    }
    for (const LoadedLibrary& library : loaded.libraries) {
      if (library.release) AddOnce(library.name, names);
    }
  }
  for (const LoadFailure& failure : examination.add_on_failures) AddOnce(failure.name, names);
  AddOnce(kDriverLibrary, names);
  return names;
}

void AddRemovals(const Host& host, const std::string& name, Changes& changes) {
  const auto holds = [&](const std::string& entry) {
    return host.files->Exists(JoinPath(JoinPath(host.working_folder, entry), name));
  };
  const std::string value = host.Get(kLibraryPath);
  const Names entries = absl::StrSplit(value, absl::ByAnyChar(":;"));
  // The folder that wins, then that one with the next, and so on.
  Names holders;
  for (const std::string& entry : entries) {
    if (!holds(entry) || absl::c_linear_search(holders, entry)) continue;
    holders.push_back(entry);
    AddRemoval(
        host, kLibraryPath, ":;",
        [&](const std::string& other) { return absl::c_linear_search(holders, other); }, changes);
  }
  AddRemoval(
      host, "LD_PRELOAD", ": ",
      [&](const std::string& file) { return LibraryStem(BaseName(file)) == LibraryStem(name); },
      changes);
}

void AddFolders(const Host& host, const Names& roots, const Names& suspects, Changes& changes) {
  Names folders;
  Names wheels;
  for (const std::string& name : suspects) {
    for (const std::string& copy : FindCopies(*host.files, roots, name)) {
      const std::string folder = ParentOf(copy);
      // Whether cuda-compat is safe is for the container runtime to decide.
      if (name == kDriverLibrary && IsDriverCompat(*host.files, copy)) continue;
      AddOnce(folder, folders);
      if (BaseName(ParentOf(ParentOf(folder))) == "nvidia") AddOnce(folder, wheels);
    }
  }
  for (const std::string& folder : folders)
    changes.push_back(Prepend(host, kLibraryPath, {folder}));
  if (wheels.size() > 1) changes.push_back(Prepend(host, kLibraryPath, wheels));
}

void AddTools(const Host& host, const Names& roots, const ExaminedProcess& process,
              Changes& changes) {
  if (!process.build || process.build->tools.empty()) return;
  for (const std::string& copy : FindCopies(*host.files, roots, "libdevice")) {
    const std::string root = FirstMatch(copy, "^(.+)/nvvm/libdevice/[^/]+$");
    if (!root.empty()) changes.push_back(PointXlaAt(host, *process.framework, root));
  }
  for (const std::string& copy : FindCopies(*host.files, roots, "ptxas")) {
    changes.push_back(Prepend(host, "PATH", {ParentOf(copy)}));
  }
}

std::string FamilyOf(const std::string& module) { return module.substr(0, module.rfind('/')); }

// Lower is likelier. The name is only a hint; the module's effect is what counts.
std::tuple<bool, bool, bool> Unlikelihood(const HostSurvey& survey, const ExaminedProcess& process,
                                          const std::string& name) {
  const std::optional<Build>& build = process.build;
  const std::optional<Module> module = survey.matrix->modules().Find(name);
  const LoadedLibrary* cudart = process.loaded.Find("cudart");
  bool wrong = false;
  if (module && module->cuda && build && build->cuda) {
    const auto runtime = [&](const Version& cuda) {
      const Toolkit* toolkit = survey.matrix->cuda().FindToolkit(cuda);
      const auto* file = toolkit == nullptr ? nullptr : toolkit->File("cudart", Os::kLinux);
      return file == nullptr ? "" : file->value;
    };
    wrong = runtime(*module->cuda) != runtime(build->cuda->value);
  }
  if (module && module->cudnn && build) wrong |= !build->AcceptsCudnn(*module->cudnn);
  std::optional<Version> cuda = cudart == nullptr ? std::nullopt : cudart->release;
  if (!cuda && build && build->cuda) cuda = build->cuda->value;
  const bool same_cuda =
      cuda && (absl::StrContains(name, cuda->Series().ToString()) ||
               (module && module->cuda && module->cuda->Series() == cuda->Series()));
  const bool is_cudnn = absl::StrContains(absl::AsciiStrToLower(name), "cudnn");
  return {wrong, is_cudnn != (process.loaded.Find("cudnn") == nullptr) && cudart != nullptr,
          !same_cuda};
}

}  // namespace

std::string PrependCommand(const std::string& variable, const std::string& entries) {
  return StrCat("export ", variable, "=", ShellQuote(entries), "\"${", variable, ":+:$", variable,
                "}\"");
}

EnvironmentChange PointXlaAt(const Host& host, const Framework& framework,
                             const std::string& root) {
  Names flags = AllMatches(host.Get("XLA_FLAGS"), R"(((?:'[^']*'|"[^"]*"|\S)+))");
  std::erase_if(flags,
                [](const std::string& flag) { return absl::StartsWith(flag, kXlaDataFlag); });
  // XLA splits its flags at spaces outside quotes.
  flags.push_back(
      StrCat(kXlaDataFlag, absl::StrContains(root, ' ') ? StrCat("\"", root, "\"") : root));
  EnvironmentChange change =
      Assign(host, "XLA_FLAGS", absl::StrJoin(flags, " "), "point XLA at " + root);
  for (const std::string& word : framework.Words("data-dir")) {
    if (!word.starts_with('$')) continue;
    change.after[word.substr(1)] = root;
    change.commands.push_back(StrCat("export ", word.substr(1), "=", ShellQuote(root)));
  }
  return change;
}

bool IsInJob(const Host& host) {
  return absl::c_any_of(RecipeWords("host", "jobs"),
                        [&](const std::string& name) { return host.variables.contains(name); });
}

Changes VariableChanges(const HostSurvey& survey, const Examination& examination) {
  const Host& host = *examination.host;
  Changes changes;
  // In a job the scheduler has set it, and undoing that would take another job's GPU.
  if (host.variables.contains(kVisibleDevices) && !IsInJob(host)) {
    changes.push_back(Assign(host, kVisibleDevices, "", "unset CUDA_VISIBLE_DEVICES"));
  }
  for (const std::string& name : examination.harmful_variables)
    changes.push_back(Assign(host, name, "", "unset " + name));
  const Names suspects = Suspects(examination);
  for (const std::string& name : suspects) AddRemovals(host, name, changes);
  const Names roots = examination.CopyRoots(survey.python);
  AddFolders(host, roots, suspects, changes);
  for (const ExaminedProcess& process : examination.processes)
    AddTools(host, roots, process, changes);
  std::set<Names> seen;
  std::erase_if(changes, [&](const auto& change) { return !seen.insert(change.commands).second; });
  return changes;
}

Names PromisingModules(const HostSurvey& survey, const Examination& examination) {
  const auto broken = absl::c_find_if(examination.processes, [](const ExaminedProcess& process) {
    return !process.loaded.failures.empty();
  });
  const ExaminedProcess& process =
      broken == examination.processes.end() ? examination.processes.front() : *broken;
  std::vector<std::pair<std::tuple<bool, bool, bool>, std::string>> ranked;
  for (std::string& name : GpuModules(*examination.host)) {
    ranked.emplace_back(Unlikelihood(survey, process, name), std::move(name));
  }
  absl::c_stable_sort(ranked, [](const auto& a, const auto& b) { return a.first < b.first; });
  // Where nothing is missing, a module that is loaded may be what hides the right library.
  Names names;
  for (const std::string& loaded : LoadedModules(*examination.host)) {
    const bool none_missing = absl::c_none_of(process.loaded.failures, [](const auto& failure) {
      return failure.kind == LoadFailure::Kind::kNotFound;
    });
    if (none_missing &&
        MatchesAny(absl::AsciiStrToLower(FamilyOf(loaded)), RecipeWords("host", "modules"))) {
      names.push_back(loaded);
    }
  }
  for (auto& [rank, name] : ranked) names.push_back(std::move(name));
  return names;
}

std::optional<EnvironmentChange> ModuleChange(const Host& host, const std::string& module) {
  const Names loaded = LoadedModules(host);
  std::vector<Names> attempts = {
      {absl::c_linear_search(loaded, module) ? "unload" : "load", module}};
  // Lmod replaces another version by itself; Environment Modules has to be told.
  for (const std::string& other : loaded) {
    if (other != module && FamilyOf(other) == FamilyOf(module)) {
      attempts.push_back({"swap", other, module});
    }
  }
  for (const Names& words : attempts) {
    std::optional<Variables> after = AfterModuleCommand(host, words);
    if (!after) continue;
    std::string command = "module";
    for (const std::string& word : words) absl::StrAppend(&command, " ", ShellQuote(word));
    return EnvironmentChange{
        StrCat(words[0] == "unload" ? "unload" : "load", " the module ", module),
        {command},
        *std::move(after)};
  }
  return std::nullopt;
}

}  // namespace gpucompat
