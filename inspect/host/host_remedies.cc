#include "inspect/host/host_remedies.h"

#include <set>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "inspect/host/environment_changes.h"
#include "inspect/host/system/hardware.h"
#include "matrix/causes.h"
#include "matrix/check.h"
#include "matrix/explain/commands.h"
#include "matrix/spec/terms.h"
#include "util/text.h"

namespace gpucompat {
namespace {

using absl::StrCat;

// The releases of one of NVIDIA's wheels that are known to exist, because a package pins them.
std::set<Version> PinnedReleases(const Matrix& matrix, const std::string& wheel) {
  std::set<Version> releases;
  for (const FactRef fact : matrix.facts().Of(v1::Fact::kPin)) {
    absl::string_view specifier = fact->pin().specifier();
    if (fact->pin().dependency() != wheel || !absl::ConsumePrefix(&specifier, "==")) continue;
    if (const auto version = Version::Parse(specifier)) releases.insert(*version);
  }
  return releases;
}

bool IsZlib(const LoadFailure& failure) { return LibraryStem(failure.name) == "z"; }

bool LacksPartOfCudnn(const ExaminedProcess& process) {
  return !absl::c_all_of(process.loaded.part_failures, IsZlib);
}

// cuDNN and XLA's tools from NVIDIA's wheels, which need neither root nor conda.
class WheelRemedy {
 public:
  WheelRemedy(const HostSurvey& survey, const Examination& examination,
              const ExaminedProcess& process)
      : matrix_(*survey.matrix),
        process_(process),
        host_(*examination.host),
        after_(examination.stack),
        wrong_line_(absl::c_any_of(examination.findings, [](const v1::Finding& finding) {
          return finding.cause() == cause::kCudnnMismatch;
        })) {}

  std::optional<v1::Fix> Make() && {
    const std::string& site = process_.framework->distribution.site;
    const LoadedLibrary* cudart = process_.loaded.Find("cudart");
    const auto is_cudnn = [](const LoadFailure& failure) {
      return LibraryStem(failure.name) == "cudnn";
    };
    if (site.empty() || cudart == nullptr || !process_.build->cuda ||
        !absl::c_all_of(process_.loaded.failures, is_cudnn)) {
      return std::nullopt;
    }
    suffix_ = StrCat("-cu", process_.build->cuda->value[0]);
    for (PackageTerm& package : after_.packages) {
      if (package.name == process_.framework->term.name) observed_ = &*package.libraries;
    }
    *observed_ = {.cuda = observed_->cuda, .cudnn = observed_->cudnn};
    const bool unsuitable =
        wrong_line_ || (observed_->cudnn && !process_.build->AcceptsCudnn(*observed_->cudnn));
    if ((unsuitable || !process_.loaded.failures.empty() || LacksPartOfCudnn(process_)) &&
        !AddCudnn(site)) {
      return std::nullopt;
    }
    if (!process_.missing_tools.empty() && !AddTools(site)) return std::nullopt;
    if (what_.empty() || !Works(Judge(matrix_, after_))) return std::nullopt;
    // Their dependencies would be second copies of libraries that load already.
    commands_.insert(commands_.begin(), ReinstallCommand(requirements_));
    return MakeFix(v1::FIX_KIND_PACKAGE,
                   StrCat("Install ", JoinWords(what_), " from NVIDIA's wheels"), commands_,
                   after_);
  }

 private:
  // The oldest that works asks least of the driver and the GPU.
  bool AddCudnn(const std::string& site) {
    const std::string wheel = "nvidia-cudnn" + suffix_;
    for (const Version& release : PinnedReleases(matrix_, wheel)) {
      observed_->cudnn = release;
      if (process_.build->source == LibrarySource::kSystem) after_.cudnn = release.Prefix(3);
      if (!Works(Judge(matrix_, after_))) continue;
      requirements_.push_back(StrCat(wheel, "==", release.ToString()));
      what_.push_back("cuDNN " + release.Series().ToString());
      commands_.push_back(PrependCommand("LD_LIBRARY_PATH", site + "/nvidia/cudnn/lib"));
      return true;
    }
    return false;
  }

  bool AddTools(const std::string& site) {
    const std::string wheel = "nvidia-cuda-nvcc" + suffix_;
    const std::set<Version> releases = PinnedReleases(matrix_, wheel);
    if (releases.empty()) return false;
    const auto fitting = releases.lower_bound(process_.build->cuda->value.Series());
    const Version& release = fitting == releases.end() ? *releases.rbegin() : *fitting;
    requirements_.push_back(StrCat(wheel, "==", release.ToString()));
    absl::c_copy(process_.missing_tools, std::back_inserter(what_));
    AppendCommands(PointXlaAt(host_, *process_.framework, site + "/nvidia/cuda_nvcc").commands,
                   commands_);
    return true;
  }

  const Matrix& matrix_;
  const ExaminedProcess& process_;
  const Host& host_;
  Stack after_;
  bool wrong_line_;  // Its cuDNN is built for another CUDA.
  ObservedLibraries* observed_ = nullptr;
  std::string suffix_;
  std::vector<std::string> requirements_;
  std::vector<std::string> what_;
  Commands commands_;
};

void AddLibraryRemedies(const HostSurvey& survey, const Examination& examination,
                        const ExaminedProcess& process, std::vector<v1::Fix>& fixes) {
  const Stack& stack = examination.stack;
  if (std::optional<v1::Fix> fix = WheelRemedy(survey, examination, process).Make()) {
    fixes.push_back(*std::move(fix));
  }
  const LoadedLibrary* cudnn = process.loaded.Find("cudnn");
  if (LacksPartOfCudnn(process) && process.build->cuda && process.build->cudnn) {
    const Version release = cudnn->release.value_or(process.build->cudnn->value);
    fixes.push_back(MakeFix(
        v1::FIX_KIND_PACKAGE,
        StrCat("Install a complete cuDNN ", release.Series().ToString(), " with conda"),
        InstallCudnn(release, release, stack.cuda.value_or(process.build->cuda->value), Os::kLinux),
        stack));
  }
  if (absl::c_any_of(process.loaded.part_failures, IsZlib) ||
      absl::c_any_of(process.loaded.failures, IsZlib)) {
    fixes.push_back(
        MakeFix(v1::FIX_KIND_PACKAGE, "Install zlib", {"sudo apt-get install zlib1g"}, stack));
  }
}

// Removing the rival removes the files that the two share, so the other is installed again.
void AddOverwriteRemedy(const HostSurvey& survey, const Examination& examination,
                        const Framework& framework, std::vector<v1::Fix>& fixes) {
  if (framework.term.build.has_gpu_code != false || framework.rivals.empty()) return;
  Stack after = examination.stack;
  for (PackageTerm& package : after.packages) {
    if (package.name == framework.term.name) package.build = {};
  }
  if (!Works(Judge(*survey.matrix, after))) return;
  Commands commands;
  for (const std::string& rival : framework.rivals)
    AppendCommands(CommandsFor("uninstall", {ShellQuote(rival)}), commands);
  const Distribution& own = framework.distribution;
  commands.push_back(ReinstallCommand({StrCat(own.name, "==", own.version)}));
  fixes.push_back(MakeFix(v1::FIX_KIND_PACKAGE, StrCat("Keep only ", own.name), commands, after));
}

std::optional<v1::Fix> HardwareRemedy(const HostSurvey& survey, const Examination& examination) {
  const v1::HostInventory& inventory = survey.inventory;
  const v1::DriverInventory& driver = inventory.driver();
  Stack after = examination.stack;
  if (IsInJob(*examination.host) && HidesEveryGpu(*examination.host, inventory.gpus())) {
    return MakeFix(v1::FIX_KIND_ENVIRONMENT,
                   "Ask the scheduler for a GPU, with --gres=gpu:1 under Slurm", {}, after);
  }
  if (survey.HasStandIn() || driver.presence() == v1::PRESENCE_UNREADABLE) return std::nullopt;
  const bool has_driver = driver.presence() == v1::PRESENCE_PRESENT;
  if (has_driver && !inventory.container().empty() &&
      (driver.device_files() == v1::PRESENCE_ABSENT ||
       examination.processes[0].loaded.driver_failure)) {
    return MakeFix(
        v1::FIX_KIND_ENVIRONMENT,
        "Start the container with the GPU: `docker run --gpus all` with compute among "
        "NVIDIA_DRIVER_CAPABILITIES, `apptainer exec --nv`, or a pod's nvidia.com/gpu limit",
        {}, after);
  }
  if (inventory.gpus().empty() &&
      (!has_driver || inventory.gpu_presence() == v1::PRESENCE_ABSENT)) {
    return MakeFix(v1::FIX_KIND_HARDWARE, "Run it on a machine with an NVIDIA GPU", {}, after);
  }
  if (has_driver && !examination.processes[0].loaded.driver_failure) return std::nullopt;
  if (!has_driver) {
    const v1::CheckResponse checked = Check(*survey.matrix, after, {.fixes = false});
    for (const v1::Requirement& requirement : checked.requirements()) {
      if (requirement.name() != "driver" || requirement.values().empty()) continue;
      after.driver = ParseDriver(*requirement.values().rbegin());
    }
  }
  if (!after.driver) return MakeFix(v1::FIX_KIND_DRIVER, "Install NVIDIA's driver", {}, after);
  return MakeFix(v1::FIX_KIND_DRIVER,
                 StrCat("Install driver ", after.driver->ToString(), " with its libraries"),
                 InstallDriver(*survey.matrix, after), after);
}

// An environment that uv made has no pip. Unlike pip, uv stops at the first index with a package.
std::string ForUv(const std::string& pip, const PythonEnvironment& python) {
  return StrCat(
      "uv ", absl::StrReplaceAll(pip, {{"uninstall -y", "uninstall"}}),
      absl::StrContains(pip, "--extra-index-url") ? " --index-strategy unsafe-best-match" : "",
      " --python ", ShellQuote(python.executable));
}

}  // namespace

v1::Fix MakeFix(v1::FixKind kind, std::string summary, const Commands& commands,
                const Stack& after) {
  v1::Fix fix;
  fix.set_kind(kind);
  fix.set_summary(std::move(summary));
  for (const std::string& command : commands) fix.add_commands(command);
  fix.set_needs_root(absl::c_any_of(
      commands, [](const std::string& command) { return absl::StartsWith(command, "sudo "); }));
  for (std::string& term : ToTerms(after)) fix.add_stack(std::move(term));
  return fix;
}

std::string ReinstallCommand(const std::vector<std::string>& requirements) {
  std::string command = "pip install --no-deps --force-reinstall";
  for (const std::string& requirement : requirements)
    absl::StrAppend(&command, " ", ShellQuote(requirement));
  return command;
}

std::vector<v1::Fix> HostRemedies(const HostSurvey& survey, const Examination& examination) {
  std::vector<v1::Fix> fixes;
  for (const Framework& framework : survey.frameworks) {
    AddOverwriteRemedy(survey, examination, framework, fixes);
  }
  for (const ExaminedProcess& process : examination.processes) {
    if (process.build) AddLibraryRemedies(survey, examination, process, fixes);
  }
  if (std::optional<v1::Fix> fix = HardwareRemedy(survey, examination)) {
    fix->set_needs_root(fix->kind() == v1::FIX_KIND_DRIVER);
    fixes.push_back(*std::move(fix));
  }
  return fixes;
}

void AimAtEnvironment(const PythonEnvironment& python, const Host& host, v1::Fix& fix) {
  if (python.executable.empty()) return;
  // Outside conda, its libraries go into an environment of their own.
  bool exists = python.kind == "conda";
  const std::string home = host.Get("HOME").empty() ? host.working_folder : host.Get("HOME");
  const std::string prefix = exists ? python.prefix : JoinPath(home, "cuda-libraries");
  exists |= host.files->IsFolder(prefix + "/conda-meta");
  const std::string config = host.files->ReadText(python.prefix + "/pyvenv.cfg").value_or("");
  const bool uses_uv = python.Find("pip") == nullptr && absl::StrContains(config, "\nuv = ");
  for (std::string& command : *fix.mutable_commands()) {
    if (absl::StartsWith(command, "conda activate ")) return;
    if (absl::StartsWith(command, "pip "))
      command =
          uses_uv ? ForUv(command, python) : StrCat(ShellQuote(python.executable), " -m ", command);
    if (absl::string_view rest = command; absl::ConsumePrefix(&rest, "conda install ")) {
      command = StrCat("conda ", std::exchange(exists, true) ? "install" : "create", " -p ",
                       ShellQuote(prefix), " ", rest);
    } else if (absl::StartsWith(command, "export LD_LIBRARY_PATH=\"$CONDA_PREFIX/lib")) {
      command = PrependCommand("LD_LIBRARY_PATH", prefix + "/lib");
    }
  }
}

void PutFirst(const v1::Fix& first, v1::Fix& fix) {
  std::string rest = fix.summary();
  rest[0] = absl::ascii_tolower(static_cast<unsigned char>(rest[0]));
  fix.set_summary(StrCat(first.summary(), ", then ", rest));
  Commands commands(first.commands().begin(), first.commands().end());
  AppendCommands({fix.commands().begin(), fix.commands().end()}, commands);
  fix.mutable_commands()->Assign(commands.begin(), commands.end());
}

}  // namespace gpucompat
