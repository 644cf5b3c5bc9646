#include "gate/artifacts.h"

#include <algorithm>

#include "gate/since.h"
#include "inspect/image/image.h"
#include "util/status.h"

namespace gpucompat {

absl::StatusOr<Artifacts> ReadArtifacts(const Matrix& matrix, const std::vector<std::string>& paths,
                                        Arch arch, ProjectOptions project, ImageOptions image) {
  Artifacts artifacts{.arch = arch};
  if (matrix.PlatformOf(project.terms).arch != arch) project.terms.arch = image.terms.arch = arch;
  std::vector<std::string> files;
  for (const std::string& path : paths) {
    if (IsBuiltImage(path)) {
      ASSIGN_OR_RETURN(artifacts.items.emplace_back(), OpenImageArtifact(matrix, path, image));
    } else {
      files.push_back(path);
    }
  }
  ASSIGN_OR_RETURN(Project read, ReadProject(matrix, files, project));
  const auto options = std::make_shared<const ProjectOptions>(std::move(project));
  for (ProjectSubject& subject : read.subjects)
    artifacts.items.push_back(MakeProjectArtifact(matrix, std::move(subject), options));
  for (ProjectSubject& subject : read.unused)
    artifacts.unused.push_back(MakeProjectArtifact(matrix, std::move(subject), nullptr));
  artifacts.skipped = std::move(read.skipped);
  return artifacts;
}

absl::Status ReadEarlier(const Matrix& matrix, const std::vector<std::string>& paths,
                         const std::string& ref, ProjectOptions project, Artifacts& artifacts) {
  if (std::ranges::any_of(
          paths, [](const std::string& path) { return path == "-" || IsBuiltImage(path); }))
    return absl::InvalidArgumentError(
        "--since compares a repository's files, not standard input or a built image");
  ASSIGN_OR_RETURN(const std::unique_ptr<Revision> revision, Revision::Open(ref, paths[0]));
  std::vector<std::string> copies;
  std::ranges::transform(paths, std::back_inserter(copies),
                         [&](const std::string& path) { return revision->CopyOf(path); });
  std::erase(copies, "");
  if (!project.context.empty()) project.context = revision->CopyOf(project.context);
  // A file that could not be read then ran on no host, and so loses none.
  absl::StatusOr<Artifacts> earlier =
      ReadArtifacts(matrix, copies, artifacts.arch, std::move(project), {});
  if (earlier.ok()) artifacts.earlier = std::move(earlier->items);
  artifacts.since = ref;
  artifacts.predecessors = MatchEarlier(*revision, artifacts.earlier, artifacts.items);
  return absl::OkStatus();
}

}  // namespace gpucompat
