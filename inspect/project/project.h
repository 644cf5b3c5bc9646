// Finds the files of a project that say what it runs on, and reads each with what it includes.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "inspect/project/discovery.h"
#include "inspect/project/install/resolution.h"

namespace gpucompat {

struct ProjectOptions {
  Stack terms;  // As ResolveSetup takes them, with the os and arch to install for.
  std::map<std::string, std::string> build_arguments;
  std::string stage;
  std::string context;                // The build context of Dockerfiles; empty to look for it.
  std::vector<std::string> extras;    // Of Python projects; if empty, each that is for GPUs.
  std::vector<std::string> excludes;  // Shell patterns for files that are found in folders.
  std::map<std::string, std::string> image_aliases;
  Overlay overlay;
  // If set, it may pin what each setup asks for. The subject is what was made of it offline.
  std::function<Setup(const Subject&)> pin;
};

// A subject, with the files that it is read from.
struct ProjectSubject {
  Subject subject;
  std::vector<ProjectFile> origins;
};

struct Project {
  std::vector<ProjectSubject> subjects;
  std::vector<Mention> skipped;  // Files that were found and not judged, each with the reason.
  // Those of them that are for NVIDIA GPUs, and are left out only because nothing seems to use
  // them.
  std::vector<ProjectSubject> unused;
};

// `paths` are files and folders. A file that another includes is judged only as part of that one,
// and a Dockerfile or job script that installs no framework takes the environment beside it.
// InvalidArgument for a path that cannot be read, or a named file of no known kind.
absl::StatusOr<Project> ReadProject(const Matrix& matrix, const std::vector<std::string>& paths,
                                    const ProjectOptions& options);

// The same subject under other options, as with an edit; nothing if it can no longer be read.
std::optional<Subject> ReadAgain(const Matrix& matrix, const ProjectSubject& earlier,
                                 const ProjectOptions& options);

}  // namespace gpucompat
