#include "gate/package_edits.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "gate/requirement_edits.h"
#include "inspect/project/conventions.h"
#include "inspect/project/install/installs.h"
#include "matrix/explain/commands.h"
#include "matrix/spec/markers.h"
#include "matrix/spec/names.h"
#include "matrix/spec/requirement.h"

namespace gpucompat {
namespace {

using absl::StrCat;

// Returns whether the request then has the index that the build needs.
bool ChangeIndex(const Request& request, const Build& build, LineEditor& editor) {
  std::vector<std::string> indexes = request.other_indexes;
  indexes.push_back(request.index);
  return absl::StartsWith(build.variant, "cu") &&
         std::ranges::any_of(indexes, [&](const std::string& index) {
           const std::string variant = VariantOfIndex(index);
           return !variant.empty() && !absl::StrContains(index, ".whl") &&
                  !absl::EndsWith(index, ".html") &&
                  editor.Replace(request.index_place, "/" + variant, "/" + build.variant);
         });
}

// A project may state the release in several files, and each would bring the old one back.
void ChangeOtherPins(const Request& lead, const Build& build, const std::string& line,
                     LineEditor& editor) {
  const Setup& setup = editor.subject().setup;
  for (const Request& other : setup.requests) {
    if (other.name != lead.name || other.place == lead.place ||
        other.installer != Installer::kPip || other.locked ||
        other.specifier.Contains(build.version) ||
        MarkerHolds(other.marker, {setup.platform, editor.subject().python}) == false)
      continue;
    const bool is_plain =
        NamesNoIndex(other) || (!ChangeIndex(other, build, editor) && other.step > lead.step);
    ChangeRequirement(other, build.version,
                      is_plain ? StrCat(other.name, "==", build.version.ToString()) : line, editor);
  }
}

bool HoldsBack(const Request& other, const Build& build) {
  const std::optional<Version> pinned = other.specifier.Exact();
  if (other.specifier.is_any()) return false;
  if (FrameworkOf(other.name) == build.framework) return !other.specifier.Contains(build.version);
  if (build.UsesWheels() &&
      (IsOfKind(other.name, NameKind::kLibrary) || Convention("bindings", other.name)))
    return true;
  return pinned && FrameworkOf(other.name).empty() &&
         std::ranges::any_of(build.needs(), [&](const Need& need) {
           return need.name == other.name && need.if_extras.empty() &&
                  !need.specifier.Contains(*pinned);
         });
}

}  // namespace

std::string PublishersIndex(const Build& build) {
  return absl::StartsWith(build.pip_options, "--")
             ? build.pip_options.substr(build.pip_options.rfind(' ') + 1)
             : "";
}

const Request* RequestFor(const Build& build, const Subject& subject) {
  const Request* found = nullptr;
  for (const auto& [project, request] : subject.requests) {
    if (project == build.framework) return &request;
    if (AreOneForTwoCudas(project, build.framework)) found = &request;
  }
  return found;
}

std::vector<const Request*> StalePins(const std::vector<const Build*>& builds,
                                      const Subject& subject) {
  std::vector<const Request*> stale;
  for (const Request& other : subject.setup.requests) {
    bool is_changed = false;
    bool holds_back = false;
    for (const Build* build : builds) {
      const Request* lead = RequestFor(*build, subject);
      is_changed |= other.name == (lead == nullptr ? build->framework : lead->name);
      holds_back |= lead != nullptr && other.installer == Installer::kPip &&
                    other.step == lead->step && HoldsBack(other, *build);
    }
    if (holds_back && !is_changed && !other.indirect) stale.push_back(&other);
  }
  return stale;
}

bool ChangePackages(const std::vector<const Build*>& builds, const Stack& stack,
                    LineEditor& editor) {
  const Subject& subject = editor.subject();
  std::vector<std::string> unnamed;  // They need a line of their own.
  std::string index;
  const Request* anchor = nullptr;
  for (const Build* build : builds) {
    const Request* request = RequestFor(*build, subject);
    if (request != nullptr && request->locked) return false;
    const bool is_named = request != nullptr && request->installer == Installer::kPip;
    const bool has_index = is_named && ChangeIndex(*request, *build, editor);
    if (!has_index && index.empty()) index = PublishersIndex(*build);
    const std::string line = RequirementLines({build}, stack).back();
    if (is_named) {
      if (!ChangeRequirement(*request, build->version, line, editor)) return false;
      ChangeOtherPins(*request, *build, line, editor);
    } else {
      unnamed.push_back(line);
      // pip would take conda's build of the same release for the wheel.
      if (request != nullptr && build->is_default && request->specifier.Contains(build->version))
        RemoveRequirement(*request, editor);
    }
    if (anchor == nullptr) anchor = request;
  }
  for (const Request* pin : StalePins(builds, subject)) RemoveRequirement(*pin, editor);
  if (anchor == nullptr && !subject.requests.empty()) anchor = &subject.requests.begin()->second;
  if (!index.empty()) unnamed.insert(unnamed.begin(), "--extra-index-url " + index);
  return unnamed.empty() ||
         (anchor != nullptr && AddRequirements(*anchor, std::move(unnamed), editor));
}

}  // namespace gpucompat
