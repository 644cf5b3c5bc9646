// What every suite needs: paths, scratch folders, programs and status assertions.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "gmock/gmock.h"
#include "util/process.h"
#include "util/scratch_folder.h"

namespace gpucompat::test {

std::filesystem::path SourcePath(const std::string& relative);
std::string ProgramPath(const std::string& name);  // In the build's bin/.
// A path in the folder `shared` beside the checkout. Without it, tests report a skip.
std::optional<std::filesystem::path> SharedPath(const std::string& relative);

// A fresh folder that other users can enter, removed with its contents at the end.
class TempDir : public ScratchFolder {
 public:
  TempDir();

  // Creates the file and its parents.
  std::filesystem::path Write(const std::string& relative, const std::string& content) const;
};

// Runs bin/gpucompat to its end.
ProcessResult RunGpucompat(const std::vector<std::string>& arguments,
                           const std::map<std::string, std::string>& environment = {},
                           const std::string& input = "");

// Polls until `condition` holds, and says whether it did in time.
bool Eventually(const std::function<bool()>& condition, absl::Duration timeout = absl::Seconds(60));

// The value of a call that must succeed; otherwise the test fails with the status.
inline void Must(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}
template <typename T>
T Must(absl::StatusOr<T> result) {
  Must(result.status());
  return *std::move(result);
}
template <typename T>
T Must(std::optional<T> result) {
  if (!result) throw std::runtime_error("expected a value");
  return *std::move(result);
}

// Matches a Status whose code is `code` and whose message holds `text`.
testing::Matcher<const absl::Status&> IsError(absl::StatusCode code, const std::string& text);

}  // namespace gpucompat::test
