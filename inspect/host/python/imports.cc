#include "inspect/host/python/imports.h"

#include <map>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "inspect/host/system/pattern.h"
#include "matrix/spec/markers.h"

namespace gpucompat {
namespace {

// Systems' own packagers leave out some packages' metadata, or name it otherwise.
bool HasModule(const FileSystem& files, const PythonEnvironment& python, const std::string& path) {
  return absl::c_any_of(python.sites, [&](const std::string& site) {
    return files.IsFolder(JoinPath(site, path)) || files.IsFile(JoinPath(site, path + ".py"));
  });
}

}  // namespace

std::vector<UnmetImport> FindUnmetImports(const FileSystem& files, const PythonEnvironment& python,
                                          const Framework& framework, Platform platform) {
  std::map<std::string, std::string> modules;  // By package.
  for (const std::string& word : framework.Words("imports")) {
    const auto [name, path] = std::pair<std::string, std::string>(absl::StrSplit(word, ':'));
    modules[name] = path.empty() ? absl::StrReplaceAll(name, {{"-", "_"}}) : path;
  }
  const std::vector<std::string> own = framework.Words("packages");
  const MarkerContext context{platform, python.version, std::vector<std::string>()};
  std::vector<UnmetImport> unmet;
  for (const Distribution& requirer : python.distributions) {
    if (!MatchesAny(requirer.name, own) || python.Find(requirer.name) != &requirer) continue;
    for (PackageRequirement& required : RequirementsOf(files, requirer)) {
      const auto module = modules.find(required.name);
      if (module == modules.end() || !MarkerHolds(required.marker, context).value_or(false))
        continue;
      const Distribution* installed = python.Find(required.name);
      const std::optional<Version> version =
          installed == nullptr ? std::nullopt : Version::Parse(installed->version);
      if (installed == nullptr ? HasModule(files, python, module->second)
                               : !version || required.specifier.Contains(*version))
        continue;
      modules.erase(module);
      unmet.push_back({&requirer, std::move(required), installed});
    }
  }
  return unmet;
}

}  // namespace gpucompat
