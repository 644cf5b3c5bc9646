// One thing that ships, which can be judged on any host.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "gpucompat/v1/query.pb.h"
#include "inspect/project/install/resolution.h"
#include "inspect/project/project.h"
#include "matrix/check.h"

namespace gpucompat {

class Artifact {
 public:
  virtual ~Artifact() = default;

  virtual const Place& place() const = 0;
  virtual const std::string& name() const = 0;
  // Every finding has its file, and its line where there is one. The verdict is left to the caller.
  virtual absl::StatusOr<v1::CheckResponse> Judge(const Stack& host,
                                                  const CheckOptions& options) const = 0;
  // The line that decides a package or the image; place() if there is none.
  virtual Place PlaceOf(const std::string& /*part*/) const { return place(); }
  // What it runs, without a host's parts.
  virtual Stack software() const = 0;
  // Restates fixes that work on all of `hosts` as changes to the project's own files, where it can,
  // and adds any that only those files show.
  virtual void RestateFixes(const std::vector<Stack>& /*hosts*/,
                            std::vector<v1::Fix>& /*fixes*/) const {}
  // The lines that could not be resolved, whether or not they matter.
  virtual std::vector<Unresolved> unresolved() const { return {}; }
};

// `matrix` must outlive either.
std::unique_ptr<Artifact> MakeProjectArtifact(const Matrix& matrix, ProjectSubject read,
                                              std::shared_ptr<const ProjectOptions> options);
// Software that is named by terms alone.
std::unique_ptr<Artifact> MakeTermsArtifact(const Matrix& matrix, const Stack& terms);

struct ImageOptions {
  Stack terms;
  std::string python;                            // As `doctor --python`; empty to look for one.
  std::map<std::string, std::string> variables;  // As `docker run --env`.
};
absl::StatusOr<std::unique_ptr<Artifact>> OpenImageArtifact(const Matrix& matrix,
                                                            const std::string& path,
                                                            const ImageOptions& options);

}  // namespace gpucompat
