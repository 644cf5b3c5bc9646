#include "tests/support/support.h"

#include <cstdlib>

#include "absl/time/clock.h"
#include "util/files.h"

namespace gpucompat::test {

namespace fs = std::filesystem;

fs::path SourcePath(const std::string& relative) {
  return fs::path(GPUCOMPAT_SOURCE_DIR) / relative;
}

std::string ProgramPath(const std::string& name) {
  return (fs::path(GPUCOMPAT_BUILD_DIR) / "bin" / name).string();
}

std::optional<fs::path> SharedPath(const std::string& relative) {
  fs::path path = fs::path(GPUCOMPAT_SOURCE_DIR).parent_path() / "shared" / relative;
  if (!fs::exists(path)) return std::nullopt;
  return path;
}

TempDir::TempDir() {
  Must(status());
  fs::permissions(path(), fs::perms::group_exec | fs::perms::others_exec, fs::perm_options::add);
}

fs::path TempDir::Write(const std::string& relative, const std::string& content) const {
  fs::path file = path() / relative;
  fs::create_directories(file.parent_path());
  Must(WriteFileAtomically(file, content));
  return file;
}

ProcessResult RunGpucompat(const std::vector<std::string>& arguments,
                           const std::map<std::string, std::string>& environment,
                           const std::string& input) {
  Command command{
      .arguments = {ProgramPath("gpucompat")}, .environment = environment, .input = input};
  command.arguments.insert(command.arguments.end(), arguments.begin(), arguments.end());
  return Must(RunProcess(command, absl::Minutes(8)));
}

bool Eventually(const std::function<bool()>& condition, absl::Duration timeout) {
  const absl::Time deadline = absl::Now() + timeout;
  while (!condition()) {
    if (absl::Now() > deadline) return false;
    absl::SleepFor(absl::Milliseconds(20));
  }
  return true;
}

testing::Matcher<const absl::Status&> IsError(absl::StatusCode code, const std::string& text) {
  return testing::AllOf(
      testing::Property(&absl::Status::code, code),
      testing::ResultOf([](const absl::Status& status) { return std::string(status.message()); },
                        testing::HasSubstr(text)));
}

}  // namespace gpucompat::test
