#include "inspect/host/python/pinned_wheels.h"

#include <set>
#include <utility>

#include "absl/algorithm/container.h"
#include "matrix/spec/markers.h"
#include "matrix/spec/names.h"

namespace gpucompat {
namespace {

class WheelInspector {
 public:
  WheelInspector(const FileSystem& files, const PythonEnvironment& python,
                 const std::vector<RecordedLibrary>& recorded, Platform platform)
      : files_(files), python_(python), recorded_(recorded), platform_(platform) {}

  std::vector<WheelFault> Run(const Distribution& package) && {
    std::vector<std::pair<const Distribution*, std::optional<std::vector<std::string>>>> queue = {
        {&package, std::nullopt}};
    std::set<std::string> seen;
    for (std::size_t i = 0; i < queue.size(); ++i) {
      const MarkerContext context{platform_, python_.version, queue[i].second};
      for (PackageRequirement& required : RequirementsOf(files_, *queue[i].first)) {
        if (!IsOfKind(required.name, NameKind::kLibrary)) continue;
        const std::optional<bool> holds = MarkerHolds(required.marker, context);
        const Distribution* installed = python_.Find(required.name);
        if (!holds.value_or(installed != nullptr) || !seen.insert(required.name).second) continue;
        if (installed != nullptr) queue.emplace_back(installed, required.extras);
        Inspect({.required = std::move(required), .installed = installed}, holds.has_value());
      }
    }
    return std::move(faults_);
  }

 private:
  void Inspect(WheelFault fault, bool is_certain) {
    if (fault.installed != nullptr) {
      for (const RecordedLibrary& library : recorded_) {
        if (library.owner == fault.installed) InspectFile(library, fault);
      }
      const std::optional<Version> version = Version::Parse(fault.installed->version);
      if (fault.paths.empty()) {
        if (!is_certain || !version || fault.required.specifier.Contains(*version)) return;
        fault.kind = WheelFault::Kind::kOtherRelease;
      }
    }
    faults_.push_back(std::move(fault));
  }

  // A size that no other wheel accounts for is a packager's stripping, unless the file is damaged.
  void InspectFile(const RecordedLibrary& library, WheelFault& fault) const {
    const absl::StatusOr<std::shared_ptr<const Bytes>> bytes = files_.Open(library.path);
    if (absl::IsNotFound(bytes.status())) fault.paths.push_back(library.path);
    if (!bytes.ok() || library.size == (*bytes)->size()) return;
    const auto other = absl::c_find_if(recorded_, [&](const RecordedLibrary& one) {
      return one.path == library.path && one.size == (*bytes)->size();
    });
    if (other == recorded_.end()) {
      if (absl::IsInvalidArgument(files_.Elf(library.path).status()))
        fault.paths.push_back(library.path);
      return;
    }
    fault.kind = WheelFault::Kind::kOverwritten;
    fault.overwriter = other->owner;
    fault.paths.push_back(library.path);
  }

  const FileSystem& files_;
  const PythonEnvironment& python_;
  const std::vector<RecordedLibrary>& recorded_;
  const Platform platform_;
  std::vector<WheelFault> faults_;
};

}  // namespace

std::string WheelFault::Requirement() const {
  const std::optional<Version> version =
      installed == nullptr ? std::nullopt : Version::Parse(installed->version);
  const bool suits = version && required.specifier.Contains(*version);
  return required.name + (suits ? "==" + installed->version : required.specifier.text());
}

std::vector<WheelFault> FindWheelFaults(const FileSystem& files, const PythonEnvironment& python,
                                        const std::vector<RecordedLibrary>& recorded,
                                        const Distribution& package, Platform platform) {
  return WheelInspector(files, python, recorded, platform).Run(package);
}

}  // namespace gpucompat
