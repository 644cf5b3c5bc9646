// A model of glibc's dynamic loader: which file each name resolves to, without running anything.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "inspect/binary/elf.h"
#include "inspect/host/loader/system_libraries.h"
#include "inspect/host/system/host.h"

namespace gpucompat {

// How a file was reached, in the order of the search.
enum class Route : std::uint8_t { kPath, kRpath, kLibraryPath, kRunpath, kCache, kDefault };

struct Location {
  std::string path;
  Route route = Route::kPath;
};

// The program itself, as an index into Loader::objects().
inline constexpr int kProgram = 0;

struct LoadedObject {
  Location location;  // As the loader spells it, which decides $ORIGIN.
  std::string real_path;
  std::string identity;
  std::vector<std::string> names;  // By which a later request finds it without a search.
  const ElfFile* elf = nullptr;    // Null for a program that is not ELF, and for a stand-in.
  int requester = kProgram;        // The object that first asked for it.
  int parent = -1;                 // Whose RPATH it inherits: none if it came through dlopen.
  std::vector<std::string> rpath;
  std::optional<std::vector<std::string>> runpath;
};

struct LoadFailure {
  enum class Kind : std::uint8_t {
    kNotFound,
    kUnreadable,  // Not found, but `path` could not be read and may be it.
    kInvalid,     // The search ended at `path`, which is no library.
    kVersion,     // `path` lacks the symbol version in `detail`.
    kSymbol,      // `path` lacks the symbol in `detail`.
  };
  Kind kind = Kind::kNotFound;
  std::string name;
  std::string needed_by;  // A real path.
  std::string path;
  std::string detail;
};

// One process. A copy is a fork of it. `host` must outlive every copy.
class Loader {
 public:
  // Starts `program` with LD_PRELOAD, /etc/ld.so.preload and all that they need.
  Loader(const Host& host, std::shared_ptr<const SystemLibraries> system,
         const std::string& program);

  const FileSystem& files() const { return *host_->files; }
  const std::vector<LoadedObject>& objects() const { return objects_; }
  const LoadedObject& object(int index) const { return objects_[static_cast<std::size_t>(index)]; }
  const std::vector<LoadFailure>& start_failures() const { return start_failures_; }
  std::optional<int> Find(absl::string_view name) const;  // Among those loaded.

  // dlopen(name), called from `caller`. Where the real loader stops at the first failure and
  // unloads what it had added, this goes on, so that every failure is seen; copy it first to undo.
  std::vector<LoadFailure> Open(const std::string& name, int caller = kProgram);
  // Adds a caller with this RUNPATH, in place of a file that is not there.
  int AddStandIn(const std::string& path, const std::vector<std::string>& runpath);

  // Every distinct file that a search from `caller` could reach under `name`, in order.
  std::vector<Location> Candidates(const std::string& name, int caller) const;
  // The same for all names that start with `prefix`.
  std::vector<Location> CandidatesStartingWith(const std::string& prefix, int caller) const;

 private:
  std::vector<std::string> ExpandFolders(absl::string_view list, absl::string_view separators,
                                         const std::string& origin) const;
  std::vector<std::string> WithSubfolders(const std::vector<std::string>& folders) const;
  std::string ExpandTokens(absl::string_view text, const std::string& origin) const;
  std::vector<Location> SearchFolders(int caller) const;
  std::vector<Location> SearchPaths(const std::string& name, int caller) const;
  std::optional<LoadFailure> Map(const std::string& name, int caller, int parent);
  void Add(LoadedObject object);
  void MapNeeds(std::size_t first, std::vector<LoadFailure>& failures);
  void CheckVersions(const LoadedObject& user, std::vector<LoadFailure>& failures) const;
  bool IsForThisMachine(const absl::StatusOr<const ElfFile*>& elf) const;

  const Host* host_;
  std::shared_ptr<const SystemLibraries> system_;
  std::vector<std::string> library_path_;  // Like every list of folders, with their subfolders.
  std::vector<std::string> default_path_;
  std::vector<LoadedObject> objects_;
  std::vector<LoadFailure> start_failures_;
};

}  // namespace gpucompat
