// What a project's files ask for, as written. Every reader fills a Setup, and resolution.h turns it
// into a stack.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "inspect/project/formats/source_text.h"
#include "matrix/spec/specifier.h"
#include "matrix/spec/stack.h"

namespace gpucompat {

enum class Installer : std::uint8_t { kPip, kConda, kSystem };

// One package that is asked of an installer.
struct Request {
  enum class Action : std::uint8_t {
    kInstall,
    kUpgrade,
    kReinstall,
    kConstrain,
    kOverride,
    kRemove
  };

  Installer installer = Installer::kPip;
  std::string name;   // In lower case, with hyphens, like `extras`.
  std::string alias;  // The name that is written, if that only stands for this one.
  std::vector<std::string> extras;
  Specifier specifier;
  std::string marker;
  std::string build;  // conda's build string, or apt's whole version.
  // The one index or channel to take it from, and others that are searched too.
  std::string index;
  std::vector<std::string> other_indexes;
  Place index_place;  // Where the last of them is named.
  // Set for a tool that chooses the publisher's variant itself: the newest CUDA that it may take.
  std::optional<Version> newest_variant;
  Action action = Action::kInstall;
  bool without_dependencies = false;
  bool locked = false;         // From a lock file, which is installed exactly, whatever is there.
  bool indirect = false;       // Only the lock names it.
  bool may_be_direct = false;  // And no manifest says whether the project asks for it.
  bool lowest = false;         // The installer takes the oldest release, not the newest.
  bool carried = false;        // It was installed in another stage of the build.
  std::string tool;            // "uv", "poetry", "pixi" or "pipenv"; empty for pip.
  std::string section;         // That tool's option for its extra or group: "--optional gpu".
  int step = 0;                // Requests of one step are resolved together, and later steps later.
  std::string prefix;          // The folder that it is installed into; empty for the default.
  Place place;
};

// Something that could not be worked out.
struct Unresolved {
  enum class Matters : std::uint8_t {
    kNever,
    kWithoutFramework,  // It might be what installs the framework.
    kForLibraries,      // It might supply a CUDA library that is otherwise missing.
    kAlways,
  };
  Place place;
  std::string message;
  Matters matters = Matters::kNever;
};

struct Mention {
  std::string text;
  Place place;
};

// A folder that the loader is told to search.
struct LoaderFolder {
  enum class Through : std::uint8_t { kVariable, kCache, kLoginShell };
  std::string path;
  Place place;
  Through through = Through::kVariable;
};

// Files that are copied out of another image.
struct ImageCopy {
  std::string image;
  std::string from;
  std::string to;
  Place place;
};

// GPU code that an installer compiles.
struct Compilation {
  std::string name;
  std::string bound_to;  // The package whose extension it is; empty for none.
  Place place;
  int step = 0;
  // Whether the project's own setup.py leaves the choice of GPUs to TORCH_CUDA_ARCH_LIST.
  bool follows_arch_list = false;
  Mention arch_list;                 // That variable then; empty if it was not set.
  std::optional<std::string> image;  // Of the stage that compiled it, unless that is this one.
};

struct PythonChoice {
  Specifier specifier;
  Place place;
};

struct Setup {
  enum class Kind : std::uint8_t { kEnvironment, kContainer, kJob };

  Kind kind = Kind::kEnvironment;
  std::string name;  // "Dockerfile", "pyproject.toml[gpu]"
  Place place;
  Platform platform;
  Mention image;
  std::vector<Mention> modules;
  std::vector<std::string> gpus;  // The types that a job asks its scheduler for.
  std::vector<Request> requests;
  std::vector<ImageCopy> copies;
  std::vector<Compilation> compilations;
  Mention compiler;                            // The gcc that was chosen, as "gcc-13".
  std::string image_file;                      // The Apptainer image that a job runs in.
  std::vector<Mention> extras_used;            // The project's extras and groups that a line names.
  std::vector<std::string> extras_offered;     // All that the project has.
  std::map<std::string, Mention> assigned;     // Every variable that was ever set, as it was last.
  std::optional<PythonChoice> python;          // The interpreter that was chosen.
  std::optional<PythonChoice> allowed_python;  // What the project says it supports.
  bool has_own_python = false;                 // Whether one was installed besides the system's.
  bool starts_program = false;                 // Whether an image starts anything but a shell.
  std::set<std::string> environments;  // Virtual environments that do not see the image's packages.
  std::vector<LoaderFolder> loader_folders;  // In the order of the search.
  std::map<std::string, Mention> variables;  // Those that the program starts with.
  std::vector<Unresolved> unresolved;
  std::set<std::string> files;  // Every file that went into it.
  int steps = 0;

  // Ties requests that are added from now on together.
  Request NextStep(Installer installer) { return {.installer = installer, .step = ++steps}; }
  void Doubt(Place where, std::string message, Unresolved::Matters matters) {
    unresolved.push_back({std::move(where), std::move(message), matters});
  }
  // Adds the entries of a list such as LD_LIBRARY_PATH.
  void AddLoaderPath(const Mention& list,
                     LoaderFolder::Through through = LoaderFolder::Through::kVariable);
  // Goes on to install all that `other` does.
  void Append(const Setup& other);
};

}  // namespace gpucompat
