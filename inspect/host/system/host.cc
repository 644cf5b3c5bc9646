#include "inspect/host/system/host.h"

#include <sys/auxv.h>
#include <unistd.h>

#include <filesystem>
#include <utility>

#include "absl/strings/str_split.h"

namespace gpucompat {
namespace {

// nvidia-smi can take many seconds to wake several GPUs, and hangs when one has failed.
constexpr absl::Duration kProgramTimeout = absl::Seconds(20);

}  // namespace

std::string Host::Get(const std::string& variable) const {
  const auto found = variables.find(variable);
  return found == variables.end() ? "" : found->second;
}

std::vector<std::string> Host::Folders(const std::string& variable) const {
  std::vector<std::string> folders;
  const std::string value = Get(variable);
  if (value.empty()) return folders;
  for (const absl::string_view entry : absl::StrSplit(value, ':')) {
    folders.push_back(JoinPath(working_folder, entry));
  }
  return folders;
}

std::string Host::FindProgram(absl::string_view name) const {
  for (const std::string& folder : Folders("PATH")) {
    std::string path = JoinPath(folder, name);
    if (files->IsFile(path) && files->Stat(path)->executable) return path;
  }
  return "";
}

absl::StatusOr<ProcessResult> Host::Run(std::vector<std::string> arguments) const {
  if (!run) return absl::UnimplementedError("programs cannot be run here");
  return run(
      {.arguments = std::move(arguments), .environment = variables, .inherit_environment = false});
}

Host ThisHost(const FileSystem& files) {
  Host host{.files = &files};
  for (char** entry = environ; *entry != nullptr; ++entry) {
    host.variables.insert(
        std::pair<std::string, std::string>(absl::StrSplit(*entry, absl::MaxSplits('=', 1))));
  }
  std::error_code error;
  const std::filesystem::path folder = std::filesystem::current_path(error);
  if (!error) host.working_folder = folder.string();
#ifdef __aarch64__
  host.arch = Arch::kAarch64;
  if ((getauxval(AT_HWCAP) & HWCAP_ATOMICS) != 0) host.processor_feature = "atomics";
#else
  if (__builtin_cpu_supports("x86-64-v4")) host.processor_levels.emplace_back("x86-64-v4");
  if (__builtin_cpu_supports("x86-64-v3")) host.processor_levels.emplace_back("x86-64-v3");
  if (__builtin_cpu_supports("x86-64-v2")) host.processor_levels.emplace_back("x86-64-v2");
  if (__builtin_cpu_is("intel")) {
    if (__builtin_cpu_supports("x86-64-v3")) host.processor_name = "haswell";
    if (__builtin_cpu_supports("x86-64-v4")) host.processor_feature = "avx512_1";
  }
#endif
  host.run = [](const Command& command) { return RunProcess(command, kProgramTimeout); };
  return host;
}

}  // namespace gpucompat
