#include "inspect/host/python/python_environment.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "inspect/host/system/pattern.h"

namespace gpucompat {
namespace {

constexpr std::size_t kMaxSites = 256;

// "/env" for "/env/bin/python".
std::string PrefixOf(absl::string_view executable) { return ParentOf(ParentOf(executable)); }

// Any other program would be taken for the system's Python, by the folder that it is in.
bool MayBePython(const Host& host, const std::string& path) {
  if (path.empty() || !host.files->IsFile(path)) return false;
  const std::string names = BaseName(path) + BaseName(*host.files->RealPath(path));
  return absl::StrContains(names, "py") || host.files->ReadText(path, 2).value_or("") == "#!";
}

// A virtual environment that holds nothing but this program, as a tool installer makes it.
bool IsOwnEnvironment(const FileSystem& files, const std::string& prefix) {
  if (!files.IsFile(prefix + "/pyvenv.cfg")) return false;
  const std::vector<std::string> packages = files.Glob(prefix, "lib/*/site-packages/*.dist-info");
  return packages.size() == 1 && absl::StartsWith(BaseName(packages[0]), "gpucompat-");
}

// uvx puts such an environment first on PATH, where its Python would hide the user's.
Host WithUsersPath(Host host) {
  std::vector<std::string> folders = host.Folders("PATH");
  const auto is_own = [&](const std::string& folder) {
    return IsOwnEnvironment(*host.files, ParentOf(folder));
  };
  if (std::erase_if(folders, is_own) > 0) host.variables["PATH"] = absl::StrJoin(folders, ":");
  return host;
}

std::string FindInterpreter(const Host& host, const std::string& python) {
  if (python.empty()) {
    for (const std::string& folder : host.Folders("PATH")) {
      for (const char* name : {"python", "python3"}) {
        if (host.files->IsFile(JoinPath(folder, name))) return JoinPath(folder, name);
      }
    }
    return "";
  }
  const std::string path = JoinPath(host.working_folder, python);
  // The last link is kept: it is what makes a venv's interpreter the venv's.
  const auto resolved = [&](const std::string& file) {
    return JoinPath(*host.files->RealPath(ParentOf(file)), BaseName(file));
  };
  // An environment's folder comes first, since it is often named like a program: "env".
  for (const std::string& candidate : {path + "/bin/python", path + "/bin/python3"}) {
    if (host.files->IsFile(candidate)) return resolved(candidate);
  }
  if (!absl::StrContains(python, '/')) {
    if (std::string found = host.FindProgram(python); MayBePython(host, found)) return found;
  }
  return MayBePython(host, path) ? resolved(path) : "";
}

std::string BehindWrapper(const Host& host, const std::string& executable) {
  if (host.files->ReadText(executable, 2).value_or("") != "#!" ||
      !host.files->Glob(PrefixOf(executable), "lib*/python[23]*").empty()) {
    return executable;
  }
  const auto result = host.Run({executable, "-E", "-S", "-c", "import sys; print(sys.executable)"});
  if (!result.ok()) return executable;
  const std::string named(absl::StripAsciiWhitespace(result->out));
  return host.files->IsFile(named) ? named : executable;
}

std::string Setting(const std::string& config, absl::string_view key) {
  return FirstMatch(config, absl::StrCat("(?mi)^[ \t]*", key, "[ \t]*=[ \t]*(.*\\S)"));
}

// "3.11", or "3.13t" for a free-threaded build.
std::string VersionTag(const Host& host, const std::string& executable, const std::string& prefix,
                       const std::string& config) {
  const std::string pattern = R"(python(\d+\.\d+t?)m?$)";
  const std::string own = FirstMatch(host.files->RealPath(executable).value_or(""), pattern);
  std::string stated = FirstMatch(Setting(config, "version(?:_info)?"), R"(^(\d+\.\d+))");
  if (stated.empty() || absl::StartsWith(own, stated)) stated = own;
  std::vector<std::string> found;
  for (const std::string& folder : host.files->Glob(prefix, "lib*/python[23].*/*-packages")) {
    found.push_back(FirstMatch(host.files->RealPath(ParentOf(folder)).value_or(""), pattern));
  }
  const bool own_folders = !config.empty() || host.files->IsFolder(prefix + "/conda-meta");
  if (found.empty() || absl::c_linear_search(found, stated)) return stated;
  return stated.empty() || own_folders ? found.back() : stated;
}

// The folder of the project that an editable install leaves its modules in; empty for any other.
std::string EditedFolder(const FileSystem& files, const Distribution& package) {
  const std::string origin = files.ReadText(package.metadata + "/direct_url.json").value_or("");
  if (FirstMatch(origin, R"("editable":\s*(true))").empty()) return "";
  std::string project;
  for (const std::string& piece : AllMatches(
           FirstMatch(origin, R"re("url":\s*"file://(/[^"]*)")re"), R"((%[[:xdigit:]]{2}|[^%]+))"))
    project += piece[0] == '%' ? absl::HexStringToBytes(piece.substr(1)) : piece;
  if (project.empty()) return "";
  for (const std::string& module : TopModules(files, package)) {
    for (const std::string& folder : {project, project + "/src", project + "/python"}) {
      if (files.IsFile(absl::StrCat(folder, "/", module, "/__init__.py"))) return folder;
    }
  }
  return "";
}

absl::StatusOr<std::vector<Distribution>> ListDistributions(const FileSystem& files,
                                                            const std::string& site) {
  ASSIGN_OR_RETURN(const std::vector<std::string> names, files.List(site));
  std::vector<Distribution> found;
  for (const std::string& name : names) {
    // An egg is a site of its own, named for its package.
    const std::string label = name == "EGG-INFO" ? BaseName(site) + "-info" : name;
    absl::string_view stem = label;
    if (!absl::ConsumeSuffix(&stem, ".dist-info") && !absl::ConsumeSuffix(&stem, ".egg-info")) {
      continue;
    }
    Distribution& distribution = found.emplace_back();
    distribution.site = site;
    distribution.metadata = JoinPath(site, name);
    distribution.version = FirstMatch(stem, R"(-(\d[^-]*))");
    distribution.name = CanonicalName(distribution.version.empty()
                                          ? stem
                                          : stem.substr(0, stem.find("-" + distribution.version)));
    if (std::string edited = EditedFolder(files, distribution); !edited.empty())
      distribution.site = std::move(edited);
    // `setup.py develop` leaves the version out of the folder's name.
    if (distribution.version.empty()) {
      for (std::string& version : MetadataValues(files, distribution, "Version"))
        distribution.version = std::move(version);
    }
  }
  return found;
}

class SiteList {
 public:
  SiteList(const Host& host, PythonEnvironment& environment)
      : files_(*host.files), environment_(environment) {}

  // A site folder's .pth files name further folders; a plain entry of PYTHONPATH has none.
  void Add(const std::string& folder, bool is_site) {
    const absl::StatusOr<std::string> real = files_.RealPath(folder);
    if (absl::IsNotFound(real.status()) || files_.IsFile(folder)) return;
    if (seen_.size() < kMaxSites && seen_.insert(real.value_or(folder)).second) Read(folder);
    if (!is_site) return;
    for (const std::string& file : files_.Glob(folder, "*.pth")) {
      const std::string text = files_.ReadText(file).value_or("");
      for (absl::string_view line : absl::StrSplit(text, '\n', absl::SkipWhitespace())) {
        line = absl::StripTrailingAsciiWhitespace(line);
        if (!absl::StartsWith(line, "#") && !absl::StartsWith(line, "import ")) {
          Add(JoinPath(folder, line), false);
        }
      }
    }
  }

  // Debian's dist-packages and Red Hat's lib64 and /usr/local, beside the standard layout.
  void AddPrefix(const std::string& prefix, const std::string& tag) {
    for (const char* layout :
         {"local/lib64/python@/site-packages", "local/lib/python@/dist-packages",
          "lib/python@/site-packages", "lib64/python@/site-packages", "lib/python3/dist-packages",
          "lib/python@/dist-packages"}) {
      Add(JoinPath(prefix, absl::StrReplaceAll(layout, {{"@", tag}})), true);
    }
  }

 private:
  void Read(const std::string& folder) {
    auto found = ListDistributions(files_, folder);
    if (!found.ok()) {
      environment_.unreadable.emplace_back(found.status().message());
      return;
    }
    environment_.sites.push_back(folder);
    absl::c_move(*found, std::back_inserter(environment_.distributions));
  }

  const FileSystem& files_;
  PythonEnvironment& environment_;
  std::set<std::string> seen_;
};

}  // namespace

const Distribution* PythonEnvironment::Find(const std::string& pattern) const {
  const std::vector<std::string> patterns = {pattern};
  const auto found = absl::c_find_if(distributions, [&](const Distribution& distribution) {
    return MatchesAny(distribution.name, patterns);
  });
  return found == distributions.end() ? nullptr : &*found;
}

absl::StatusOr<PythonEnvironment> ReadPythonEnvironment(const Host& host,
                                                        const std::string& python) {
  PythonEnvironment environment;
  const Host users = WithUsersPath(host);
  const std::string found = FindInterpreter(users, python);
  if (found.empty() && python.empty()) return environment;
  if (found.empty()) {
    absl::Status status = host.files->Stat(JoinPath(host.working_folder, python)).status();
    if (absl::IsPermissionDenied(status)) return status;
    return absl::InvalidArgumentError(
        absl::StrCat(python, " is neither a Python interpreter nor the folder of an environment"));
  }
  const FileSystem& files = *host.files;
  environment.executable = BehindWrapper(users, found);
  const std::string& executable = environment.executable;
  const std::string near = PrefixOf(executable);
  const std::string config = files.ReadText(near + "/pyvenv.cfg").value_or("");
  const bool venv = files.IsFile(near + "/pyvenv.cfg");
  std::string base = PrefixOf(*files.RealPath(executable));
  if (const std::string home = Setting(config, "home"); !home.empty()) base = ParentOf(home);
  if (!host.Get("PYTHONHOME").empty()) base = host.Folders("PYTHONHOME").front();
  const bool conda = files.IsFolder(near + "/conda-meta");
  environment.prefix = venv || conda ? near : base;
  environment.kind = "system";
  if (files.IsFolder(environment.prefix + "/conda-meta")) environment.kind = "conda";
  if (venv) environment.kind = "venv";

  const std::string tag = VersionTag(host, executable, environment.prefix, config);
  environment.version = Version::Parse(absl::StripSuffix(tag, "t"));
  for (const std::string& folder : files.Glob(base, absl::StrCat("lib*/python", tag, "/os.py"))) {
    environment.standard_library = ParentOf(folder);
  }

  SiteList sites(host, environment);
  for (const std::string& folder : host.Folders("PYTHONPATH")) sites.Add(folder, false);
  if (venv) sites.AddPrefix(near, tag);
  if (venv && !absl::EqualsIgnoreCase(Setting(config, "include-system-site-packages"), "true")) {
    return environment;
  }
  if (host.Get("PYTHONNOUSERSITE").empty()) {
    std::string user = host.Get("PYTHONUSERBASE");
    if (user.empty()) user = host.Get("HOME") + "/.local";
    sites.Add(absl::StrCat(user, "/lib/python", tag, "/site-packages"), true);
  }
  const std::string system = venv ? base : environment.prefix;
  if (system == "/usr" && !files.Exists("/etc/debian_version")) sites.AddPrefix("/usr/local", tag);
  sites.AddPrefix(system, tag);
  return environment;
}

std::vector<std::string> TopModules(const FileSystem& files, const Distribution& distribution) {
  return AllMatches(files.ReadText(distribution.metadata + "/top_level.txt")
                        .value_or(absl::StrReplaceAll(distribution.name, {{"-", "_"}})),
                    R"((?m)^(\w+)$)");
}

std::vector<std::string> MetadataValues(const FileSystem& files, const Distribution& distribution,
                                        absl::string_view header) {
  for (const char* name : {"METADATA", "PKG-INFO", ""}) {
    const absl::StatusOr<std::string> text = files.ReadText(JoinPath(distribution.metadata, name));
    if (!text.ok()) continue;
    std::vector<std::string> values;
    for (absl::string_view line : absl::StrSplit(*text, '\n')) {
      if (line.empty()) break;
      if (!absl::StartsWithIgnoreCase(line, header)) continue;
      line.remove_prefix(header.size());
      if (!absl::ConsumePrefix(&line, ":")) continue;
      line = absl::StripAsciiWhitespace(line);
      if (!line.empty()) values.emplace_back(line);
    }
    return values;
  }
  return {};
}

std::vector<PackageRequirement> RequirementsOf(const FileSystem& files,
                                               const Distribution& distribution) {
  std::vector<PackageRequirement> requirements;
  for (const std::string& line : MetadataValues(files, distribution, "Requires-Dist")) {
    if (auto parsed = PackageRequirement::Parse(line)) requirements.push_back(*std::move(parsed));
  }
  return requirements;
}

}  // namespace gpucompat
