#include "inspect/log/causes/add_ons.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "inspect/log/causes/libraries.h"
#include "inspect/log/reading/log_stack.h"
#include "matrix/causes.h"
#include "matrix/check.h"
#include "matrix/spec/requirement.h"
#include "matrix/spec/terms.h"
#include "util/demangle.h"

namespace gpucompat {
namespace {

using Role = Signature::Role;

// A package's compiled modules are often named after it: flash_attn_2_cuda.
std::string PackageOfModule(const Catalogue& catalogue, const std::string& module) {
  for (std::string name = CanonicalName(module);; name.resize(name.rfind('-'))) {
    if (const auto other = catalogue.modules.find(name); other != catalogue.modules.end())
      return other->second;
    if (catalogue.packages.contains(name)) return name;
    if (!absl::StrContains(name, '-')) return "";
  }
}

std::optional<Version> CudaOfFramework(const Matrix& matrix, const Reading& reading) {
  const std::optional<Build> build = FrameworkBuild(matrix, reading);
  return build && build->cuda ? build->cuda->value : reading.VersionOf("build_cuda");
}

// cuDNN aborts the process, so no frame shows the package that opened it. Where the log shows no
// framework either, it is the one that is known to open cuDNN by itself.
std::string OpenerOfCudnn(const Reading& reading, const LogMessage& fault) {
  const bool is_bare = !reading.Has("framework") && fault.Allows(cause::kCudnnSublibraryMissing);
  for (const auto& [name, habits] : reading.catalogue->packages) {
    const auto opener = habits.find("opens_cudnn");
    if (opener != habits.end() &&
        (is_bare || std::ranges::count(reading.stack.packages, name, &PackageTerm::name) > 0))
      return opener->second;
  }
  return reading.Get("opens_cudnn");
}

// A paste may be too short to show who failed, and the terms may then name a single package with
// GPU code of its own. They also say which package holds a module, as cupy-cuda12x holds cupy.
void SuspectByTerms(Reading& reading) {
  std::vector<std::string> suspects;
  for (const PackageTerm& term : reading.stack.packages) {
    const Notes& habits = reading.catalogue->HabitsOf(term.name);
    if (habits.contains("add_on") || habits.contains("own_kernels")) suspects.push_back(term.name);
  }
  for (LogMessage& message : reading.messages) {
    if (message.role() != Role::kFault) continue;
    if (const auto culprit = message.values.find("culprit"); culprit != message.values.end()) {
      for (const std::string& name : suspects) {
        if (absl::StartsWith(name, culprit->second + "-cu")) culprit->second = name;
      }
      continue;
    }
    if (message.values.contains("named_module")) continue;
    const std::string& cause = message.signature->causes[0].cause;
    const bool is_of_one_build = cause == cause::kExtensionMismatch ||
                                 cause == cause::kCudaMismatch ||
                                 ((message.Sets("no_code") || message.Sets("insufficient_driver") ||
                                   cause == cause::kPtxTooNew) &&
                                  !message.Sets("framework"));
    std::string suspect;
    if (reading.Has("cudnn_missing")) {
      suspect = OpenerOfCudnn(reading, message);
    } else if (suspects.size() == 1 && !message.values.contains("frame") && is_of_one_build) {
      suspect = suspects[0];
    }
    if (!suspect.empty()) message.values["culprit"] = suspect;
  }
}

// An add-on takes its CUDA libraries from the framework, so one that it misses is another CUDA's.
void JudgeMissingCuda(const Matrix& matrix, Reading& reading) {
  const std::optional<Version> cuda = CudaOfFramework(matrix, reading);
  if (const PackageTerm* framework = reading.package(); framework && framework->local == "cpu")
    reading.notes["cpu_variant"] = "";
  if (cuda && cuda->size() > 1) {
    reading.notes["framework_cuda"] = cuda->Series().ToString();
    reading.notes["torch_index"] = absl::StrCat("cu", (*cuda)[0], (*cuda)[1]);
  }
  // The loader's error may come through ctypes, and only the one raised from it name the package.
  std::string unloaded;
  for (const LogMessage& message : reading.messages) {
    if (message.role() == Role::kFault &&
        message.signature->causes[0].cause == cause::kExtensionMismatch)
      unloaded = message.Get("culprit");
  }
  for (LogMessage& message : reading.messages) {
    const std::string culprit = message.Get("culprit").empty() ? unloaded : message.Get("culprit");
    const Notes& habits = reading.catalogue->HabitsOf(culprit);
    const std::vector<Version> series = SeriesProviding(matrix, {message.Get("file")}, false);
    if (message.role() != Role::kFault || series.empty()) continue;
    reading.notes.emplace("wanted_major", series.back().Prefix(1).ToString());
    if (!habits.contains("add_on") || reading.Has("cpu_build") ||
        (cuda && (*cuda)[0] == series.back()[0]))
      continue;
    message =
        message.As(reading.catalogue->Find("add-on-for-other-cuda"),
                   {{"provider", "CUDA " + DescribeSeries(series, false)}, {"culprit", culprit}});
    reading.notes.insert(message.signature->sets.begin(), message.signature->sets.end());
  }
}

// A symbol's strings show the C++ ABI of the code that asks for it. If the framework has the same
// one, it is the release that differs.
void JudgeSymbol(const Matrix& matrix, const LogMessage& fault, Reading& reading) {
  static const LazyRE2 kOldString = {R"((?:E|RK|R|PK?|_)Ss)"};
  const std::string symbol = fault.Get("symbol");
  if (symbol.empty()) return;
  const char* abi = "";
  if (RE2::PartialMatch(symbol, *kOldString)) abi = "pre-cxx11";
  if (absl::StrContains(symbol, "cxx11")) abi = "cxx11";
  const std::optional<Build> build = FrameworkBuild(matrix, reading);
  const absl::string_view own = build ? build->abi.value : "";
  const char* signature = "symbol-of-other-release";
  if (*abi != '\0' && own != abi)
    signature = own.empty() ? "symbol-of-one-abi" : "symbol-of-other-abi";
  reading.Add(
      fault.As(reading.catalogue->Find(signature), {{"symbol", Demangled(symbol)}, {"abi", abi}}));
}

void NoteCulprit(const LogMessage& fault, Reading& reading) {
  // A symptom may name the package where the message that gives the cause does not.
  std::string culprit = fault.Get("culprit");
  for (const LogMessage& other : reading.messages) {
    if (culprit.empty() && !fault.values.contains("named_module") && other.role() == Role::kFault &&
        other.Allows(fault.signature->causes[0].cause))
      culprit = other.Get("culprit");
  }
  for (const char* name : {"culprit", "named_module"}) reading.notes.erase(name);
  const std::string module = fault.Get("named_module");
  if (!module.empty()) reading.notes["named_module"] = module;
  const std::string lacking = fault.Get("lacking");
  if (const std::string user = fault.Get("frame"); !user.empty() && user != lacking)
    reading.notes["user"] = user;
  // A remedy installs the package, which need not be named like its module.
  if (const std::string package = PackageOfModule(*reading.catalogue, lacking); !package.empty())
    reading.notes["lacking"] = package;
  if (culprit.empty()) return;
  reading.notes["culprit"] = culprit;
  const Notes& habits = reading.catalogue->HabitsOf(culprit);
  reading.notes.insert(habits.begin(), habits.end());
}

// The verdict on the framework and one other package, on whatever GPU and driver suit them.
v1::Verdict JudgePair(const Matrix& matrix, const Reading& reading, const PackageTerm& term) {
  Stack pair = {.python = reading.stack.python, .os = reading.stack.os};
  pair.arch = matrix.PlatformOf(reading.stack).arch;
  if (const PackageTerm* framework = reading.package()) {
    pair.packages.push_back(*framework);
    pair.packages[0].libraries.reset();
  }
  pair.packages.push_back(term);
  return Judge(matrix, pair);
}

std::optional<PackageTerm> ShownTerm(const Matrix& matrix, const Reading& reading,
                                     const std::string& name) {
  Stack shown;
  const std::string version = absl::StrReplaceAll(reading.Get(name), {{"%2B", "+"}});
  if (version.empty() || !AddTerm(absl::StrCat(name, "=", version), shown).ok() ||
      shown.packages.empty())
    return std::nullopt;
  PackageTerm term = shown.packages[0];
  term.installed = true;
  // conda's packages do not show their variant, which is then the framework's.
  const PackageTerm* framework = reading.package();
  if (term.local.empty() && framework != nullptr && !framework->local.empty() &&
      name != reading.Get("culprit") && !Works(JudgePair(matrix, reading, term))) {
    PackageTerm variant = term;
    variant.local = framework->local;
    if (Works(JudgePair(matrix, reading, variant))) return variant;
  }
  return term;
}

// Environments hold broken packages that the run never loads. Beside a failure that is explained
// otherwise, those would only mislead the verdict and the fixes.
bool IsBystander(const Matrix& matrix, const Reading& reading, const PackageTerm& term) {
  if (term.name == reading.Get("culprit")) return false;
  const Notes& habits = reading.catalogue->HabitsOf(term.name);
  const auto framework = habits.find("framework");
  if (framework != habits.end() && reading.Has("framework") &&
      framework->second != reading.Get("framework"))
    return true;
  const bool is_known = matrix.builds().Find(ProjectOf(term.name)) != nullptr;
  if (!IsOfKind(term.name, NameKind::kGpu) && (!is_known || reading.package() == nullptr))
    return true;
  const LogMessage* fault = reading.MainFault();
  if (fault == nullptr && !reading.Has("program_error")) return false;
  if (fault != nullptr && fault->Allows(cause::kExtensionMismatch) && !reading.Has("culprit") &&
      !reading.Has("named_module"))
    return !is_known;
  return !is_known || IsOfKind(term.name, NameKind::kOptional) ||
         (reading.package() == nullptr && framework != habits.end() && reading.Has("culprit")) ||
         !Works(JudgePair(matrix, reading, term));
}

void AddShownPackages(const Matrix& matrix, Reading& reading) {
  for (const auto& [name, habits] : reading.catalogue->packages) {
    const std::optional<PackageTerm> term = ShownTerm(matrix, reading, name);
    if (!term) continue;
    const auto typed = std::ranges::find(reading.stack.packages, name, &PackageTerm::name);
    if (typed != reading.stack.packages.end()) {
      if (!typed->version.Covers(term->version) || !term->local.empty()) *typed = *term;
    } else if (IsBystander(matrix, reading, *term)) {
      reading.bystanders.push_back(*term);
    } else {
      reading.stack.packages.push_back(*term);
    }
  }
}

}  // namespace

void NameCulprits(Reading& reading) {
  for (LogMessage& message : reading.messages) {
    if (message.role() != Role::kFault) continue;
    message.values.erase("culprit");
    // A signature's own word for the module comes before any path.
    std::string module = message.Get("module");
    if (module.empty() && message.Sets("module")) module = message.signature->sets.at("module");
    if (!module.empty()) message.values["named_module"] = module;
    module = message.Get(message.values.contains("named_module") ? "named_module" : "frame");
    const std::string package = PackageOfModule(*reading.catalogue, module);
    if (package.empty()) continue;
    message.values["culprit"] = package;
    const Notes& habits = reading.catalogue->HabitsOf(package);
    if (const auto framework = habits.find("framework"); framework != habits.end())
      reading.notes.insert(*framework);
  }
}

void JudgeAddOns(const Matrix& matrix, Reading& reading) {
  SuspectByTerms(reading);
  JudgeMissingCuda(matrix, reading);
  const LogMessage* main = reading.MainFault();
  if (main == nullptr) return AddShownPackages(matrix, reading);
  const LogMessage fault = *main;
  NoteCulprit(fault, reading);
  JudgeSymbol(matrix, fault, reading);
  AddShownPackages(matrix, reading);
  const std::string& cause = fault.signature->causes[0].cause;
  if (cause != cause::kExtensionMismatch && cause != cause::kPackageConflict) return;
  // A broken pin is harmless among installed packages, but not once it has done harm.
  for (PackageTerm& term : reading.stack.packages) {
    if (term.name == reading.Get("culprit") || !FrameworkOf(term.name).empty())
      term.installed = false;
  }
}

}  // namespace gpucompat
