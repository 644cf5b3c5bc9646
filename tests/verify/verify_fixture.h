// Running `gpucompat verify` on the test driver.
#pragma once

#include "tests/verify/reply.h"
#include "tests/verify/test_driver.h"
#include "util/files.h"

namespace gpucompat::test {

using Words = std::vector<std::string>;

inline constexpr auto kPass = v1::PROBE_OUTCOME_PASS;
inline constexpr auto kFail = v1::PROBE_OUTCOME_FAIL;
inline constexpr auto kSkipped = v1::PROBE_OUTCOME_SKIPPED;
inline constexpr auto kError = v1::PROBE_OUTCOME_ERROR;

// The doubles come first on the path, so they hide any toolkit that this machine has.
class VerifyTest : public testing::Test {
 protected:
  std::map<std::string, std::string> Variables(TestDriver driver) const {
    if (!std::filesystem::exists(libraries_)) {
      WriteTestLibraries(libraries_, driver.cudnn / (driver.cudnn < 10000 ? 1000 : 10000));
    }
    driver.libraries = libraries_;
    driver.trace = folder_.path() / "trace";
    return TestDriverVariables(driver);
  }

  VerifyRun Verify(const TestDriver& driver, const Words& arguments = {},
                   std::map<std::string, std::string> variables = {}) const {
    variables.merge(Variables(driver));
    return RunVerify(ProgramPath("gpucompat"), arguments, variables);
  }

  // Puts an nvidia-smi with these commands on the PATH that it returns.
  std::string Smi(const std::string& script) const {
    const auto path = folder_.Write("smi/nvidia-smi", "#!/bin/sh\n" + script + "\n");
    std::filesystem::permissions(path, std::filesystem::perms::owner_all);
    return path.parent_path();
  }

  // Runs with no CUDA_VISIBLE_DEVICES at all.
  ProcessResult RunUnconfined(const TestDriver& driver, Words arguments,
                              std::map<std::string, std::string> variables) const {
    variables.merge(Variables(driver));
    variables.erase("CUDA_VISIBLE_DEVICES");
    arguments.insert(arguments.begin(), ProgramPath("gpucompat"));
    return Must(RunProcess(
        {.arguments = arguments, .environment = variables, .inherit_environment = false}));
  }

  std::string Trace() const { return ReadFile(folder_.path() / "trace").value_or(""); }

  TempDir folder_;
  std::filesystem::path libraries_ = folder_.path() / "lib";
};

}  // namespace gpucompat::test
