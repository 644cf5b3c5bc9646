#include "agent/verify/environment.h"

#include <set>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "inspect/host/loader/library_version.h"
#include "inspect/host/loader/loader.h"
#include "inspect/host/loader/places.h"
#include "inspect/host/python/recipes.h"
#include "inspect/host/system/pattern.h"
#include "matrix/spec/names.h"

namespace gpucompat {
namespace {

// As many as the probe program's RPATH can name.
constexpr std::size_t kMaxRpathFolders = 4;

bool IsCudnnPart(absl::string_view file) { return absl::StartsWith(file, "libcudnn_"); }

// The soname that a CUDA release gives a library; empty if not known.
std::string SonameIn(const Matrix& matrix, const std::optional<Version>& cuda,
                     const std::string& stem) {
  const Toolkit* toolkit = cuda ? matrix.cuda().FindToolkit(*cuda) : nullptr;
  const Sourced<std::string>* file = toolkit ? toolkit->File(stem, Os::kLinux) : nullptr;
  return file == nullptr ? "" : file->value;
}

// libNVVM is in nvvm/lib64 in a toolkit, and beside libdevice in conda's older layout.
void AddNvvm(const FileSystem& files, Environment& environment) {
  const auto libdevice = environment.tools.find("libdevice");
  if (libdevice == environment.tools.end() || libdevice->second.empty()) return;
  const std::string folder = ParentOf(files.RealPath(libdevice->second).value_or(""));
  for (const char* pattern : {"../lib64/libnvvm.so*", "libnvvm.so*", "../../lib/libnvvm.so*"}) {
    for (const std::string& path : files.Glob(folder, pattern)) {
      environment.tools.try_emplace("nvvm", path);
    }
  }
}

void AddResolved(const v1::ResolvedLibrary& library, const std::string& preferred_soname,
                 Environment& environment) {
  const std::string& name = library.name();
  const std::string& path = library.winner().path();
  if (name == "ptxas" || name == "libdevice") {
    environment.tools[name] = path;
    return;
  }
  // A part that cuDNN opens itself is left for it to find.
  const bool opened_by_cudnn =
      IsCudnnPart(name) && absl::StartsWith(BaseName(library.needed_by()), "libcudnn");
  if (!path.empty() && !opened_by_cudnn) environment.loaded[name] = path;
  const std::string stem = LibraryStem(name);
  if (name == preferred_soname || !environment.libraries.contains(stem)) {
    environment.libraries[stem] = path.empty() ? name : path;
  }
  environment.needs_preload_call |= environment.framework == "onnxruntime" &&
                                    library.winner().route() == v1::LOAD_ROUTE_PATH &&
                                    absl::StrContains(path, "/nvidia/");
}

void AddWithNeeds(const FileSystem& files, const Environment& environment, const std::string& path,
                  std::set<std::string>& visited, std::vector<std::string>& order) {
  if (!visited.insert(path).second) return;
  if (const absl::StatusOr<const ElfFile*> elf = files.Elf(path); elf.ok()) {
    for (const std::string& needed : (*elf)->linkage().needed) {
      const auto found = environment.loaded.find(needed);
      if (found != environment.loaded.end()) {
        AddWithNeeds(files, environment, found->second, visited, order);
      }
    }
  }
  order.push_back(path);
}

}  // namespace

std::vector<std::string> Environment::LoadedBefore(const FileSystem& files,
                                                   const std::string& stem) const {
  std::set<std::string> visited;
  std::vector<std::string> order;
  std::vector<std::string> opened;  // By name, at the library's first use.
  if (stem == "cudnn") opened = {"z", "cublas", "cublasLt", "nvrtc*", "cudnn_*"};
  if (stem == "nvrtc") opened = {"nvrtc-builtins"};
  for (const auto& [name, path] : loaded) {
    if (MatchesAny(LibraryStem(name), opened)) AddWithNeeds(files, *this, path, visited, order);
  }
  AddWithNeeds(files, *this, libraries.at(stem), visited, order);
  std::erase(order, libraries.at(stem));
  return order;
}

std::vector<Environment> FrameworkEnvironments(const Matrix& matrix, const Host& host,
                                               const v1::DoctorResponse& doctor) {
  const v1::PythonInventory& python = doctor.inventory().python();
  std::vector<Environment> environments;
  for (const v1::FrameworkInventory& framework : python.frameworks()) {
    if (!absl::c_linear_search(doctor.stack(), framework.term())) continue;
    Environment& environment = environments.emplace_back(Environment{
        .framework =
            std::string(FrameworkOf(framework.term().substr(0, framework.term().find('=')))),
        .term = framework.term(),
        .python = python.executable()});
    const Loader loader(host, ReadSystemLibraries(host), python.executable());
    for (const std::string& folder : loader.object(kProgram).rpath) {
      if (!loader.object(kProgram).runpath && host.files->IsFolder(folder) &&
          environment.rpath.size() < kMaxRpathFolders) {
        environment.rpath.push_back(folder);
      }
    }
    for (const v1::ResolvedLibrary& library : doctor.libraries()) {
      if (library.framework() != environment.framework) continue;
      // Wheels for two CUDA majors can both be loaded.
      AddResolved(library,
                  SonameIn(matrix, ParseCuda(framework.cuda()), LibraryStem(library.name())),
                  environment);
    }
    environment.libraries.try_emplace("cuda", kDriverLibrary);
    AddNvvm(*host.files, environment);
  }
  return environments;
}

Environment SystemEnvironment(const Matrix& matrix, const Host& host) {
  const FileSystem& files = *host.files;
  const Loader loader(host, ReadSystemLibraries(host), "");
  Environment environment{.libraries = {{"cuda", kDriverLibrary}}};
  std::optional<Version> cuda;
  for (const std::string stem :
       {"cudart", "nvrtc", "cublas", "cufft", "curand", "cusolver", "cusparse", "cudnn"}) {
    const std::string soname = SonameIn(matrix, cuda, stem);
    const std::vector<Location> found =
        soname.empty() ? loader.CandidatesStartingWith(absl::StrCat("lib", stem, ".so."), kProgram)
                       : loader.Candidates(soname, kProgram);
    if (found.empty()) continue;
    environment.libraries[stem] = found.front().path;
    if (stem == "cudart") cuda = ReleaseOf(files, found.front().path);
  }

  if (const auto cudnn = environment.libraries.find("cudnn");
      cudnn != environment.libraries.end()) {
    std::optional<Version> release = ReleaseOf(files, cudnn->second);
    if (!release) release = Version::Parse(FirstMatch(BaseName(cudnn->second), R"(\.so\.(\d+))"));
    const std::string folder = ParentOf(cudnn->second);
    for (const std::string& part :
         matrix.cuda().CudnnSublibraryFiles(release.value_or(Version()), Os::kLinux)) {
      // The front library also looks beside itself.
      const bool only_beside =
          loader.Candidates(part, kProgram).empty() && files.Exists(JoinPath(folder, part));
      environment.libraries[LibraryStem(part)] = only_beside ? JoinPath(folder, part) : part;
    }
  }

  std::string ptxas = host.FindProgram("ptxas");
  std::vector<std::string> roots;
  if (!ptxas.empty()) roots.push_back(ParentOf(ParentOf(files.RealPath(ptxas).value_or(ptxas))));
  if (environment.libraries.contains("cudart")) {
    roots.push_back(ParentOf(ParentOf(environment.libraries["cudart"])));
  }
  if (!ptxas.empty()) environment.tools["ptxas"] = std::move(ptxas);
  for (const std::string tool : {"ptxas", "libdevice"}) {
    for (const std::string& path : FindCopies(files, roots, tool)) {
      environment.tools.try_emplace(tool, path);
    }
  }
  AddNvvm(files, environment);
  return environment;
}

}  // namespace gpucompat
