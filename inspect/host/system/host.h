// A machine or an image, as a process that is started there finds it.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "inspect/host/system/file_system.h"
#include "matrix/spec/stack.h"
#include "util/process.h"

namespace gpucompat {

using Variables = std::map<std::string, std::string>;

// Cheap to copy, so that a fix can be tried on a copy with other variables.
struct Host {
  const FileSystem* files = nullptr;  // Not owned.
  Variables variables;
  std::string working_folder = "/";
  Arch arch = Arch::kX86_64;
  // The processor's subfolders of glibc-hwcaps, best first.
  std::vector<std::string> processor_levels;
  // What glibc calls the processor, if not `arch`; and a feature that had a subfolder before 2.37.
  std::string processor_name;
  std::string processor_feature;
  // Runs one of the host's programs. Unset where none may run, as in an image.
  std::function<absl::StatusOr<ProcessResult>(const Command&)> run;

  // An image has no running kernel: its driver and GPUs come only when it is started.
  bool IsImage() const { return !run && !files->Exists("/proc/self"); }
  std::string Get(const std::string& variable) const;  // Empty if it is not set.
  // The entries of a list such as PATH, made absolute. An empty entry is the working folder.
  std::vector<std::string> Folders(const std::string& variable) const;
  std::string FindProgram(absl::string_view name) const;  // On PATH; empty if it is not there.
  // Runs with exactly `variables`. Unimplemented if `run` is unset.
  absl::StatusOr<ProcessResult> Run(std::vector<std::string> arguments) const;
};

// This process's surroundings. `files` must be rooted at "/".
Host ThisHost(const FileSystem& files);

}  // namespace gpucompat
