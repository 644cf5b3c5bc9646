// Which probes there are, and how each is started in an environment.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "agent/verify/environment.h"
#include "gpucompat/v1/verify.pb.h"

namespace gpucompat {

inline constexpr const char* kImportWork = "import";

struct Task {
  enum class Kind : std::uint8_t {
    kProbe,        // `arguments` are for the probe program.
    kFramework,    // `arguments` are for workloads.py.
    kAddOn,        // The same, for an import or for the operation in `code`.
    kUnused,       // The environment has no use for `subject`.
    kMissingTool,  // It needs `subject`, and does not find it.
  };
  std::string name;
  v1::ProbeLevel level = v1::PROBE_LEVEL_DRIVER;
  Kind kind = Kind::kProbe;
  std::string subject;  // The library or tool under test, or a framework's work.
  std::vector<std::string> arguments;
  const Environment* environment = nullptr;
  std::string code;

  bool RunsInPython() const { return kind == Kind::kFramework || kind == Kind::kAddOn; }
};

// Each task points to `environment`.
Task DriverStartTask(const Environment& environment);
std::vector<Task> DriverTasks(const Environment& environment);
std::vector<Task> LibraryTasks(const FileSystem& files, const Environment& environment);
std::vector<Task> CudnnPartTasks(const FileSystem& files, const Environment& environment);
std::vector<Task> FrameworkTasks(const Environment& environment);

// The inputs, the reference outputs and the tolerance of a framework's work, for workloads.py.
std::string ProblemJson(const std::string& work);
absl::string_view WorkloadsScript();

}  // namespace gpucompat
