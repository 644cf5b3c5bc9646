#include "inspect/log/reading/log_stack.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "matrix/causes.h"
#include "matrix/spec/terms.h"

namespace gpucompat {
namespace {

using Role = Signature::Role;

constexpr std::size_t kMaxFolders = 64;
constexpr std::size_t kMaxGpus = 8;

void ApplyFolderRule(const NameRule& rule, const std::string& folder, Reading& reading) {
  std::vector<re2::StringPiece> groups(
      static_cast<std::size_t>(rule.pattern->NumberOfCapturingGroups()) + 1);
  if (!rule.pattern->Match(folder, 0, folder.size(), RE2::UNANCHORED, groups.data(),
                           static_cast<int>(groups.size()))) {
    return;
  }
  if (reading.folders.size() < kMaxFolders) AppendOnce(reading.folders, folder);
  reading.notes.insert(rule.sets.begin(), rule.sets.end());
  for (const auto& [name, index] : rule.pattern->NamedCapturingGroups()) {
    reading.notes.emplace(name, std::string(groups[static_cast<std::size_t>(index)]));
  }
}

void ReadFolders(Reading& reading) {
  for (const std::string& path : reading.All("search_path")) {
    for (const absl::string_view folder : absl::StrSplit(path, ':', absl::SkipEmpty())) {
      for (const NameRule& rule : reading.catalogue->folders) {
        ApplyFolderRule(rule, std::string(folder), reading);
      }
    }
  }
}

// A failure names its framework. Otherwise the user does, since one framework often imports
// another for a side job.
void ChooseFramework(const Stack& typed, Reading& reading) {
  const bool from_failure = std::ranges::any_of(reading.messages, [](const LogMessage& message) {
    return message.role() == Role::kFault && message.Sets("framework");
  });
  const auto is_noted = [&](const PackageTerm& package) {
    return FrameworkOf(package.name) == reading.Get("framework");
  };
  if (from_failure || std::ranges::any_of(typed.packages, is_noted)) return;
  if (!typed.packages.empty()) {
    reading.notes["framework"] = std::string(FrameworkOf(typed.packages[0].name));
    return;
  }
  for (const LogMessage& message : reading.messages) {
    const auto framework = message.signature->sets.find("framework");
    if (message.role() == Role::kFact && framework != message.signature->sets.end()) {
      reading.notes["framework"] = framework->second;
    }
  }
}

std::vector<PackageTerm> ShownPackages(const Reading& reading) {
  Stack shown;
  for (const auto& [name, value] : reading.notes) {
    const absl::string_view framework = FrameworkOf(name);
    // Without its CUDA mark, jaxlib's version says nothing that jax's does not.
    if (framework.empty() || (name == "jaxlib" && !absl::StrContains(value, "cuda")) ||
        (reading.Has("framework") && framework != reading.Get("framework"))) {
      continue;
    }
    const std::string version = absl::StrReplaceAll(value, {{"%2B", "+"}});
    const bool bundled = name == "tensorflow" && reading.Has("nvidia_wheels") &&
                         !reading.Has("torch") && !reading.Has("cuda");
    // A version that is no term is left out, like one that the log did not show.
    AddTerm(absl::StrCat(name, bundled ? "[and-cuda]=" : "=", version), shown).IgnoreError();
  }
  return shown.packages;
}

void ExtractPackages(Reading& reading) {
  std::vector<PackageTerm>& packages = reading.stack.packages;
  const std::vector<PackageTerm> typed = packages;
  for (const PackageTerm& shown : ShownPackages(reading)) {
    const auto same = [&](const PackageTerm& other) {
      return FrameworkOf(other.name) == FrameworkOf(shown.name) &&
             std::ranges::count(typed, other) > 0;
    };
    const auto named = std::ranges::find_if(packages, same);
    if (named != packages.end() && named->version.Covers(shown.version) && shown.local.empty()) {
      continue;  // The term agrees, and may name the variant too.
    }
    std::erase_if(packages, same);
    packages.push_back(shown);
  }
  for (PackageTerm& package : packages) {
    package.installed = true;
    if (!FrameworkOf(package.name).empty())
      reading.notes.emplace("framework", FrameworkOf(package.name));
  }
  PackageTerm* package = reading.package();
  if (package == nullptr || package->name != "torch" || !package->local.empty()) return;
  const std::optional<Version> cuda = reading.VersionOf("build_cuda");
  if (reading.Has("cpu_build")) {
    package->local = "cpu";
  } else if (cuda && cuda->size() > 1) {
    package->local = absl::StrCat("cu", (*cuda)[0], (*cuda)[1]);
  }
}

// People say "tensorflow" or "onnxruntime" for the GPU package too; the log shows which one ran.
void PreferGpuPackage(const Matrix& matrix, Reading& reading) {
  PackageTerm* package = reading.package();
  if (package == nullptr || !reading.Refutes(cause::kCpuOnlyBuild)) return;
  const auto is_another = [&](const PackageTerm& term) {
    return !FrameworkOf(term.name).empty() && FrameworkOf(term.name) != FrameworkOf(package->name);
  };
  // The GPU may have been that one's.
  if (std::ranges::any_of(reading.stack.packages, is_another)) return;
  const auto named = FrameworkBuild(matrix, reading);
  if (!named || named->has_gpu_code) return;
  PackageTerm other = *package;
  other.name += "-gpu";
  if (FrameworkOf(other.name).empty()) return;
  const auto build = matrix.builds().Find(other, matrix.PlatformOf(reading.stack));
  if (build && build->has_gpu_code) *package = other;
}

// Takes the first of the notes that the log has, unless the term says the same more exactly.
void Overlay(const Reading& reading, std::initializer_list<absl::string_view> names,
             std::optional<Version>& part) {
  for (const absl::string_view name : names) {
    if (const std::optional<Version> shown = reading.VersionOf(name)) {
      if (!part || !shown->Covers(*part)) part = shown;
      return;
    }
  }
}

void ExtractLibraries(Reading& reading) {
  Stack& stack = reading.stack;
  Overlay(reading, {"loaded_cuda", "cuda", "module_cuda"}, stack.cuda);
  Overlay(reading, {"cudnn", "module_cudnn"}, stack.cudnn);
  if (stack.image.empty()) stack.image = reading.Get("image");
  // A folder on the search path may be stale, and nvcc need not be from the toolkit that loads.
  // Such guesses can explain a failure, but must not be held against a GPU that works.
  if (reading.ShowsWorkingGpu()) return;
  if (!stack.cuda) Overlay(reading, {"folder_cuda"}, stack.cuda);
  if (!stack.cudnn) Overlay(reading, {"folder_cudnn"}, stack.cudnn);
  const bool own_libraries = reading.Has("nvidia_wheels") || reading.Get("framework") == "jax";
  if ((!stack.cuda && !own_libraries) || reading.Has("extension")) {
    Overlay(reading, {"nvcc"}, stack.cuda);
  }
}

void ExtractDriver(const Matrix& matrix, Reading& reading) {
  Stack& stack = reading.stack;
  Overlay(reading, {"driver", "smi_driver"}, stack.driver);
  if (const auto level = reading.VersionOf("driver_cuda"); level && !stack.driver) {
    for (const std::uint32_t branch : matrix.drivers().branches()) {
      if (matrix.drivers().CudaLevelOf({branch}) == level->Series()) stack.driver = {branch};
    }
  }
  const std::optional<Version> libcuda = reading.VersionOf("libcuda");
  if (libcuda && reading.Has("driver") && stack.driver && !libcuda->Covers(*stack.driver) &&
      *libcuda != *stack.driver) {
    stack.libcuda = libcuda;
    stack.libcuda_is_compat = reading.Has("compat_folder");
  }
}

std::vector<const Gpu*> GpusOf(const Matrix& matrix, const Stack& stack) {
  std::vector<std::string> names = stack.gpus;
  for (const std::string& name : stack.instances) {
    if (const Instance* instance = matrix.gpus().FindInstance(name)) names.push_back(instance->gpu);
  }
  std::vector<const Gpu*> gpus;
  for (const std::string& name : names) {
    for (const Gpu* gpu : matrix.gpus().Find(name)) gpus.push_back(gpu);
  }
  return gpus;
}

void ExtractGpus(const Matrix& matrix, Reading& reading) {
  Stack& stack = reading.stack;
  const auto has = [&](const std::string& capability) {
    return std::ranges::any_of(GpusOf(matrix, stack), [&](const Gpu* gpu) {
      return gpu->capability == Version::Parse(capability);
    });
  };
  const std::vector<std::string> capabilities = reading.All("capability");
  if (!capabilities.empty() && std::ranges::none_of(capabilities, has)) {
    stack.gpus.clear();
    stack.instances.clear();
  }
  const auto add = [&](const std::string& name) {
    if (stack.gpus.size() < kMaxGpus) return stack.gpus.push_back(name);
    reading.Add({.signature = reading.catalogue->Find("too-many-messages"), .text = name});
  };
  if (stack.gpus.empty() && stack.instances.empty()) {
    for (const std::string& name : reading.All("gpu")) {
      if (!matrix.gpus().Find(name).empty()) add(name);
    }
  }
  for (const std::string& capability : capabilities) {
    if (!has(capability) && Version::Parse(capability)) add(capability);
  }
  if (const std::vector<const Gpu*> gpus = GpusOf(matrix, stack); !gpus.empty()) {
    reading.notes.emplace("capability", gpus[0]->capability.ToString());
    if (gpus[0]->is_jetson()) reading.notes.emplace("jetson", "");
  }
}

}  // namespace

void ExtractStack(const Matrix& matrix, const Stack& typed, Reading& reading) {
  Stack& stack = reading.stack = typed;
  ReadFolders(reading);
  ChooseFramework(OnlyFrameworks(typed), reading);
  // WSL's logs hold Windows paths too, so a typed system stands unless the log shows WSL.
  if (reading.Get("os") == "wsl" && stack.os != Os::kWindows) stack.os = Os::kWsl;
  if (reading.Get("os") == "windows" && !stack.os) stack.os = Os::kWindows;
  if (reading.Get("arch") == "aarch64") stack.arch = Arch::kAarch64;
  ExtractPackages(reading);
  PreferGpuPackage(matrix, reading);
  ExtractLibraries(reading);
  ExtractDriver(matrix, reading);
  ExtractGpus(matrix, reading);
  Overlay(reading, {"python"}, stack.python);
  if (!stack.python) Overlay(reading, {"path_python"}, stack.python);
  Overlay(reading, {"glibc"}, stack.glibc);
  Overlay(reading, {"gcc"}, stack.gcc);
  if (reading.Has("nvcc_differs") && reading.package() != nullptr && stack.cuda)
    stack.source_builds.push_back({.name = "An extension", .bound_to = reading.Get("framework")});
  for (const std::string& needed : reading.All("needed_glibc")) {
    if (Version::Parse(needed) > reading.VersionOf("needed_glibc"))
      reading.notes["needed_glibc"] = needed;
  }

  if (reading.package() != nullptr) reading.notes.emplace("release", "");
  if (stack.cuda) reading.notes["cuda_major"] = stack.cuda->Prefix(1).ToString();
  if (stack.os) reading.notes["os"] = std::string(OsName(*stack.os));
  if (stack.cuda)
    reading.notes["cuda"] = stack.cuda->Prefix(std::min(2, stack.cuda->size())).ToString();
  if (stack.driver) reading.notes.emplace("driver", stack.driver->ToString());
  if (stack.python) reading.notes["python"] = stack.python->Series().ToString();
  if (!stack.image.empty()) reading.notes.emplace("container", "");
  if (!stack.modules.empty()) reading.notes.emplace("modules", "");
}

std::optional<Build> FrameworkBuild(const Matrix& matrix, const Reading& reading) {
  const PackageTerm* package = reading.package();
  if (package == nullptr) return std::nullopt;
  return matrix.builds().Find(*package, matrix.PlatformOf(reading.stack));
}

std::vector<GpuTarget> ListedTargets(const Reading& reading) {
  static const LazyRE2 kTarget = {R"((\d+)\.?(\d))"};
  std::vector<GpuTarget> targets;
  for (const std::string& list : reading.All("targets")) {
    re2::StringPiece rest(list);
    std::uint32_t major = 0;
    std::uint32_t minor = 0;
    while (RE2::FindAndConsume(&rest, *kTarget, &major, &minor)) {
      AppendOnce(targets, GpuTarget{{major, minor}});
    }
  }
  std::ranges::sort(targets, {}, &GpuTarget::capability);
  return targets;
}

void AttachObservations(Reading& reading) {
  PackageTerm* package = reading.package();
  if (package == nullptr) return;
  ObservedLibraries libraries{.cudnn = reading.VersionOf("loaded_cudnn")};
  for (const LogMessage& message : reading.messages) {
    if (message.role() != Role::kFault || message.Sets("add_on_cuda")) continue;
    // Only these are the matrix's business: it knows nothing of the driver's files or of zlib.
    if (message.values.contains("series") && message.values.contains("file") &&
        message.Get("culprit").empty())
      AppendOnce(libraries.missing, message.values.at("file"));
    const std::string& cause = message.signature->causes[0].cause;
    if (cause == cause::kLibdeviceMissing) AppendOnce(libraries.missing_tools, {"libdevice"});
    if (cause == cause::kPtxasUnusable) AppendOnce(libraries.missing_tools, {"ptxas"});
  }
  if (libraries != ObservedLibraries()) package->libraries = libraries;
  if (libraries.cudnn) package->build.cudnn = reading.VersionOf("build_cudnn");
  // Two targets are the ends of a range, not a list.
  if (const auto targets = ListedTargets(reading); targets.size() > 2)
    package->build.cubins = targets;
}

}  // namespace gpucompat
