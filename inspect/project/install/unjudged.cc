// GPU packages that a project installs and that the matrix's rules cannot judge whole.

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "inspect/project/conventions.h"
#include "inspect/project/install/resolution.h"
#include "matrix/spec/markers.h"
#include "matrix/spec/names.h"
#include "util/text.h"

namespace gpucompat {
namespace {

// Of the framework that extensions are built for; nothing if it is not known.
std::optional<Version> HostRelease(const ImageContents* image, const Subject& subject) {
  for (const PackageTerm& term : subject.stack.packages) {
    if (Convention("variants", term.name)) return term.version;
  }
  return image != nullptr && Convention("variants", image->framework) ? image->framework_version
                                                                      : std::nullopt;
}

}  // namespace

void NoteUnjudgedPackages(const Matrix& matrix, const Setup& setup, const ImageContents* image,
                          Subject& subject) {
  const MarkerContext markers{setup.platform, subject.stack.python};
  std::map<std::string, const Request*> installed;
  for (const Request& request : setup.requests) {
    if (request.action == Request::Action::kRemove) {
      installed.erase(request.name);
    } else if (request.action != Request::Action::kConstrain &&
               MarkerHolds(request.marker, markers) != false) {
      installed[request.name] = &request;
    }
  }
  std::vector<std::string> unread;
  for (const auto& [name, request] : installed) {
    const bool is_pip = request->installer == Installer::kPip;
    const std::optional<Version> release = request->specifier.Named();
    const std::optional<std::string> oldest =
        Convention("beside", absl::StrCat(name, " ", release ? release->ToString() : ""));
    if (is_pip && oldest && !request->indirect &&
        HostRelease(image, subject) < Version::Parse(*oldest)) {
      subject.Doubt(request->place,
                    absl::StrCat("Cannot tell whether this release of ", name,
                                 " imports beside a PyTorch before ", *oldest, "."),
                    Unresolved::Matters::kAlways);
    } else if (is_pip && Convention("later", name)) {
      subject.Add(v1::SEVERITY_WARNING, "", request->place,
                  absl::StrCat(name, " ", *Convention("later", name), ". That was not judged."));
    } else if (!is_pip && IsOfKind(name, NameKind::kGpu) && !Convention("companion", name) &&
               !request->indirect) {
      // conda's solver itself matches a companion to its framework.
      subject.Doubt(
          request->place,
          absl::StrCat(name, " is not judged: the matrix knows only the builds that pip installs."),
          Unresolved::Matters::kAlways);
    } else if (is_pip && !request->locked && !request->without_dependencies &&
               FrameworkOf(name).empty() && !IsOfKind(name, NameKind::kGpu) &&
               matrix.builds().Find(name) == nullptr && !Convention("installer", name) &&
               !subject.requests.contains(name)) {
      if (!Convention("for-cuda", name) || IsOfKind(name, NameKind::kOptional)) {
        unread.push_back(name);
        continue;
      }
      subject.Doubt(
          request->place,
          absl::StrCat("By its name, ", name,
                       " is built for CUDA, and the matrix lacks it. --resolve reads its wheel."),
          Unresolved::Matters::kAlways);
    }
  }
  constexpr std::size_t kMostNamed = 40;
  if (unread.empty() || subject.stack.packages.empty()) return;
  if (const std::size_t count = unread.size(); count > kMostNamed + 1) {
    unread.resize(kMostNamed);
    unread.push_back(absl::StrCat(count - kMostNamed, " more"));
  }
  subject.Doubt(setup.place,
                absl::StrCat("Not looked into: ", JoinWords(unread),
                             ". --resolve asks the installer what they bring."),
                Unresolved::Matters::kNever);
}

}  // namespace gpucompat
