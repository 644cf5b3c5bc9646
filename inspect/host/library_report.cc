#include "inspect/host/library_report.h"

#include <map>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "inspect/host/host_findings.h"
#include "inspect/host/loader/library_version.h"
#include "util/text.h"

namespace gpucompat {
namespace {

using absl::StrCat;

constexpr int kMaxCopies = 8;

static_assert(static_cast<int>(Route::kPath) + 1 == v1::LOAD_ROUTE_PATH &&
              static_cast<int>(Route::kDefault) + 1 == v1::LOAD_ROUTE_DEFAULT);

class Reporter {
 public:
  Reporter(const HostSurvey& survey, const Examination& examination, v1::DoctorResponse& response)
      : survey_(survey),
        examination_(examination),
        files_(*examination.host->files),
        response_(response) {}

  void Run() {
    for (const ExaminedProcess& process : examination_.processes) {
      framework_ = process.framework == nullptr ? "" : process.framework->name;
      const FrameworkProcess& loaded = process.loaded;
      for (const LoadedLibrary& library : loaded.libraries) {
        if (process.framework != nullptr || IsGpuLibrary(library.name)) AddLoaded(library);
      }
      if (process.framework != nullptr) {
        for (const LoadFailure& failure : loaded.failures) AddFailed(failure);
      }
      for (const LoadFailure& failure : loaded.part_failures) AddFailed(failure);
      if (loaded.builtins_failure) AddFailed(*loaded.builtins_failure);
      if (loaded.driver_failure) AddFailed(*loaded.driver_failure);
      if (!process.build) continue;
      for (const std::string& tool : process.build->tools)
        AddTool(tool, process.tools.PathOf(tool));
    }
    for (const auto& [folder, names] : off_path_) {
      Note(StrCat(folder, " holds ", JoinWords(names), ", but the search does not reach it."),
           folder);
    }
  }

 private:
  v1::LibraryFile Describe(const std::string& path, std::optional<Route> route) const {
    v1::LibraryFile file;
    file.set_path(path);
    file.set_real_path(files_.RealPath(path).value_or(path));
    if (route) file.set_route(static_cast<v1::LoadRoute>(static_cast<int>(*route) + 1));
    if (const auto release = ReleaseOf(files_, path)) file.set_version(release->ToString());
    return file;
  }

  v1::ResolvedLibrary& Add(const std::string& name, const std::string& needed_by,
                           v1::Presence presence) {
    v1::ResolvedLibrary& entry = *response_.add_libraries();
    entry.set_name(name);
    entry.set_framework(framework_);
    entry.set_needed_by(needed_by);
    entry.set_presence(presence);
    return entry;
  }

  void Note(std::string message, const std::string& file) {
    const auto same = [&](const v1::Finding& other) { return other.message() == message; };
    if (absl::c_any_of(response_.findings(), same)) return;
    *response_.add_findings() = HostFinding(v1::SEVERITY_INFO, "", std::move(message), file);
  }

  void AddLoaded(const LoadedLibrary& library) {
    v1::ResolvedLibrary& entry = Add(library.name, library.needed_by, v1::PRESENCE_PRESENT);
    *entry.mutable_winner() = Describe(library.winner.path, library.winner.route);
    for (const Location& other : library.shadowed) {
      *entry.add_shadowed() = Describe(other.path, other.route);
    }
    // A wheel that passes over the system's copy does what it is meant to.
    if (library.shadowed.empty() || library.winner.route != Route::kLibraryPath ||
        absl::StartsWith(library.name, "libcudnn_") ||
        entry.winner().version() == entry.shadowed(0).version()) {
      return;
    }
    const auto label = [](const v1::LibraryFile& file) {
      return file.version().empty() ? file.path() : StrCat(file.path(), " (", file.version(), ")");
    };
    Note(StrCat(label(entry.winner()), " comes first ", DescribeRoute(library.winner.route),
                ", and shadows ", label(entry.shadowed(0)), "."),
         library.winner.path);
  }

  void AddFailed(const LoadFailure& failure) {
    using Kind = LoadFailure::Kind;
    const bool loads = failure.kind == Kind::kVersion || failure.kind == Kind::kSymbol;
    if (loads && IsGpuLibrary(failure.name)) return;  // It is listed as loaded.
    v1::ResolvedLibrary& entry = Add(failure.name, failure.needed_by, v1::PRESENCE_PRESENT);
    if (failure.kind == Kind::kUnreadable) {
      entry.set_presence(v1::PRESENCE_UNREADABLE);
    } else if (failure.kind == Kind::kNotFound) {
      MarkAbsent(entry);
    } else {
      *entry.mutable_winner() = Describe(failure.path, std::nullopt);
    }
  }

  void AddTool(const std::string& name, const std::string& path) {
    v1::ResolvedLibrary& entry = Add(name, "", v1::PRESENCE_PRESENT);
    if (path.empty()) return MarkAbsent(entry);
    *entry.mutable_winner() = Describe(path, std::nullopt);
  }

  void MarkAbsent(v1::ResolvedLibrary& entry) {
    entry.set_presence(v1::PRESENCE_ABSENT);
    if (entry.name() == kDriverLibrary && survey_.inventory.driver().version().empty()) return;
    if (!roots_) roots_ = examination_.CopyRoots(survey_.python);
    for (const std::string& copy : FindCopies(files_, *roots_, entry.name())) {
      if (entry.elsewhere_size() < kMaxCopies)
        *entry.add_elsewhere() = Describe(copy, std::nullopt);
    }
    if (entry.elsewhere().empty()) return;
    std::vector<std::string>& names = off_path_[ParentOf(entry.elsewhere(0).path())];
    if (!absl::c_linear_search(names, entry.name())) names.push_back(entry.name());
  }

  const HostSurvey& survey_;
  const Examination& examination_;
  const FileSystem& files_;
  v1::DoctorResponse& response_;
  std::string framework_;
  std::optional<std::vector<std::string>> roots_;
  std::map<std::string, std::vector<std::string>> off_path_;  // Names by folder.
};

}  // namespace

void ReportLibraries(const HostSurvey& survey, const Examination& examination,
                     v1::DoctorResponse& response) {
  Reporter(survey, examination, response).Run();
}

}  // namespace gpucompat
