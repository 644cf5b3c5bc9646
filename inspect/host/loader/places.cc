#include "inspect/host/loader/places.h"

#include <set>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "inspect/host/system/pattern.h"

namespace gpucompat {
namespace {

constexpr const char* kLibdeviceFolder = "nvvm/libdevice";
constexpr const char* kLibdeviceFile = "libdevice.10.bc";
constexpr std::size_t kMaxRoots = 512;

// The folders that one word of a recipe names.
std::vector<std::string> Expand(const Host& host, const PythonEnvironment& python,
                                absl::string_view word) {
  std::vector<std::string> bases = python.sites;
  if (absl::StartsWith(word, "/")) bases = {"/"};
  if (absl::StartsWith(word, "./")) bases = {host.working_folder};
  if (absl::ConsumePrefix(&word, "$")) {
    const std::string name(word.substr(0, word.find('/')));
    word.remove_prefix(name.size());
    bases = {name == "PREFIX" ? python.prefix : host.Get(name)};
    // An environment's neighbours count only where they are conda's other environments.
    if (absl::ConsumePrefix(&word, "/..")) {
      bases = {ParentOf(bases[0])};
      if (BaseName(bases[0]) != "envs") return {};
    }
  }
  std::vector<std::string> folders;
  for (const std::string& base : bases) {
    if (host.files->IsFolder(base)) {
      absl::c_move(host.files->Glob(base, word), std::back_inserter(folders));
    }
  }
  return folders;
}

// "/opt/cuda" for "/opt/cuda/lib64", "/opt/cuda/bin" and "/opt/cuda/targets/x86_64-linux/lib".
std::string RootOf(const std::string& folder) {
  const std::string root = FirstMatch(folder, R"(^(.+?)(?:/targets/[^/]+)?/(?:lib|lib64|bin)/*$)");
  return root.empty() ? folder : root;
}

// Other versions of a toolkit lie beside it: /opt/cuda-11.8, or /apps/CUDA/11.8.0.
std::vector<std::string> Neighbours(const FileSystem& files, const std::string& root) {
  const auto is_toolkit = [](const std::string& folder) {
    return absl::StrContains(absl::AsciiStrToLower(BaseName(folder)), "cud");
  };
  const std::string parent = ParentOf(root);
  if (is_toolkit(root)) return files.Glob(parent, "*[cC][uU][dD]*");
  if (is_toolkit(parent)) return files.Glob(ParentOf(parent), "*[cC][uU][dD]*/*");
  return {};
}

}  // namespace

XlaTools FindXlaTools(const Host& host, const PythonEnvironment& python, const Framework& framework,
                      const std::optional<Version>& cuda) {
  std::vector<std::string> roots;  // The toolkit folders that XLA tries, in order.
  for (const std::string& word : framework.Words("data-dir")) {
    if (roots.empty()) roots = Expand(host, python, word);
  }
  const std::vector<std::string> named =
      AllMatches(host.Get("XLA_FLAGS"), absl::StrCat(kXlaDataFlag, R"(('[^']*'|"[^"]*"|\S+))"));
  if (roots.empty() && !named.empty()) {
    const std::string folder = FirstMatch(named.back(), R"(^['"]?(.*?)['"]?$)");
    roots.push_back(JoinPath(host.working_folder, folder));
  }
  const std::string series = cuda ? cuda->Series().ToString() : "none";
  const std::string built_in = FirstMatch(framework.headers, R"re(TF_CUDA_TOOLKIT_PATH "(/.*)")re");
  for (const std::string& word : framework.Words("toolkit")) {
    if (word == "{built-in}") {
      if (!built_in.empty()) roots.push_back(built_in);
      continue;
    }
    absl::c_move(Expand(host, python, absl::StrReplaceAll(word, {{"{cuda}", series}})),
                 std::back_inserter(roots));
  }
  // XLA settles on the first folder that exists, whatever it holds.
  const auto root = absl::c_find_if(roots, [&](const std::string& folder) {
    return host.files->IsFolder(JoinPath(folder, kLibdeviceFolder));
  });
  const std::string libdevice =
      JoinPath(root == roots.end() ? host.working_folder : JoinPath(*root, kLibdeviceFolder),
               kLibdeviceFile);
  XlaTools tools;
  if (host.files->IsFile(libdevice)) tools.libdevice = libdevice;

  std::vector<std::string> places;
  places.reserve(roots.size() + 1);
  for (const std::string& folder : roots) places.push_back(JoinPath(folder, "bin/ptxas"));
  // Only a folder that the user or the framework names comes before PATH.
  const bool names_first = !named.empty() || (framework.name == "jax" && !places.empty());
  places.insert(places.begin() + (names_first ? 1 : 0), host.FindProgram("ptxas"));
  const auto ptxas =
      absl::c_find_if(places, [&](const std::string& path) { return host.files->IsFile(path); });
  if (ptxas != places.end()) tools.ptxas = *ptxas;
  return tools;
}

std::vector<std::string> InstallRoots(const Host& host, const PythonEnvironment& python,
                                      const std::vector<std::string>& loaded) {
  std::vector<std::string> found;
  for (const std::string& path : loaded) {
    // A search path can spell a folder as "python/..", which nobody wants to paste.
    const std::string folder = ParentOf(path);
    found.push_back(RootOf(HasPathPart(folder, "..") ? *host.files->RealPath(folder) : folder));
    found.push_back(RootOf(ParentOf(*host.files->RealPath(path))));
  }
  for (const std::string& folder : host.Folders("LD_LIBRARY_PATH")) found.push_back(RootOf(folder));
  if (const std::string nvcc = host.FindProgram("nvcc"); !nvcc.empty()) {
    found.push_back(RootOf(ParentOf(*host.files->RealPath(nvcc))));
  }
  const std::vector<std::string> in_use = found;
  for (const std::string& word : RecipeWords("host", "copies")) {
    absl::c_move(Expand(host, python, word), std::back_inserter(found));
  }
  for (const std::string& root : in_use) {
    absl::c_move(Neighbours(*host.files, root), std::back_inserter(found));
  }
  std::vector<std::string> roots;
  std::set<std::string> seen;
  for (std::string& root : found) {
    if (roots.size() < kMaxRoots && host.files->IsFolder(root) &&
        seen.insert(*host.files->RealPath(root)).second) {
      roots.push_back(std::move(root));
    }
  }
  return roots;
}

std::vector<std::string> FindCopies(const FileSystem& files, const std::vector<std::string>& roots,
                                    const std::string& name) {
  std::vector<std::string> folders = RecipeWords("host", "library-folders");
  std::string file = name;
  if (name == "ptxas") folders = {"bin"};
  if (name == "libdevice") {
    folders = {kLibdeviceFolder, absl::StrCat("lib/", kLibdeviceFolder), "lib"};
    file = kLibdeviceFile;
  }
  std::vector<std::string> copies;
  std::set<std::string> seen;
  for (const std::string& root : roots) {
    for (const std::string& pattern : folders) {
      for (const std::string& folder : files.Glob(root, pattern)) {
        std::string path = JoinPath(folder, file);
        if (files.IsFile(path) && !HasPathPart(path, "stubs") &&
            seen.insert(files.Stat(path)->identity).second) {
          copies.push_back(std::move(path));
        }
      }
    }
  }
  return copies;
}

}  // namespace gpucompat
