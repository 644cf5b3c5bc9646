// GPU packages that a project installs and that the matrix's rules cannot judge whole.

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "inspect/project/conventions.h"
#include "inspect/project/install/resolution.h"
#include "matrix/causes.h"
#include "matrix/spec/markers.h"
#include "matrix/spec/names.h"
#include "re2/re2.h"
#include "util/text.h"

namespace gpucompat {
namespace {

// A prebuilt extension's local version says what it was built for: "cu128.torch2.9.0", "pt20cu118".
void CheckLocalVersion(const Matrix& matrix, const PackageTerm& term, const Build& host,
                       Subject& subject) {
  static const LazyRE2 kRelease = {R"(torch(\d)\.(\d+)|torch(\d)(\d+)\d|(?:pt|torch)(\d)(\d+))"};
  static const LazyRE2 kCuda = {R"(cu(1\d))"};
  static const LazyRE2 kAbi = {"cxx11abi(true|false)"};
  std::array<std::string, 6> parts;
  std::string fault;
  std::string found;
  if (RE2::PartialMatch(term.local, *kRelease, parts.data(), &parts[1], &parts[2], &parts[3],
                        &parts[4], &parts[5])) {
    const std::string series =
        absl::StrCat(parts[0], parts[2], parts[4], ".", parts[1], parts[3], parts[5]);
    if (Version::Parse(series) != host.version.Series())
      fault = absl::StrCat(TitleOf(host.framework), " ", series);
  } else {
    return;
  }
  if (host.cuda && RE2::PartialMatch(term.local, *kCuda, &found) &&
      found != absl::StrCat(host.cuda->value[0]))
    fault = "CUDA " + found;
  // Builders keep "false" in the name for releases that were only ever built with the newer ABI.
  const bool had_older_abi =
      std::ranges::any_of(matrix.builds().GpuBuilds(host.framework, host.version, host.platform),
                          [](const Build& build) { return build.abi.value == "pre-cxx11"; });
  if (had_older_abi && !host.abi.value.empty() && RE2::PartialMatch(term.local, *kAbi, &found) &&
      (found == "true") != (host.abi.value == "cxx11"))
    fault = "the other C++ ABI";
  if (fault.empty()) return;
  subject.Add(v1::SEVERITY_ERROR, cause::kExtensionMismatch,
              subject.places[std::string(ProjectOf(term.name))],
              absl::StrCat("By its name, this wheel of ", term.name, " is built for ", fault,
                           ", and does not load beside ", host.Label(), "."));
}

}  // namespace

void NoteUnjudgedPackages(const Matrix& matrix, const Setup& setup, Subject& subject) {
  const Platform platform = subject.stack.platform();
  for (const PackageTerm& host : subject.stack.packages) {
    const auto build =
        Convention("variants", host.name) ? matrix.builds().Find(host, platform) : std::nullopt;
    for (const PackageTerm& term : subject.stack.packages) {
      if (build && !term.local.empty() && !matrix.builds().Find(term, platform))
        CheckLocalVersion(matrix, term, *build, subject);
    }
  }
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
    if (is_pip && Convention("later", name)) {
      subject.Add(
          v1::SEVERITY_WARNING, "", request->place,
          absl::StrCat(
              name, " compiles each of its GPU operations when that is first used, and then needs ",
              *Convention("later", name), ". That was not judged."));
    } else if (!is_pip && IsOfKind(name, NameKind::kGpu) && !Convention("companion", name) &&
               !request->indirect) {
      // conda's solver itself matches a companion to its framework.
      subject.Doubt(
          request->place,
          absl::StrCat(name, " is not judged: the matrix knows only the builds that pip installs."),
          Unresolved::Matters::kAlways);
    } else if (is_pip && !request->locked && !request->without_dependencies &&
               FrameworkOf(name).empty() && !IsOfKind(name, NameKind::kGpu) &&
               matrix.builds().Find(name) == nullptr && !Convention("installer", name)) {
      unread.push_back(name);
    }
  }
  // These variables are set for the sake of a package that is compiled as it is installed.
  const bool compiles = std::ranges::any_of(setup.variables, [](const auto& variable) {
    const std::optional<std::string> meaning = Convention("compiles", variable.first);
    return meaning && *meaning != "compiler";
  });
  for (Unresolved& line : subject.unresolved) {
    if (compiles && line.matters == Unresolved::Matters::kNever &&
        absl::StrContains(line.message, "git+"))
      line.matters = Unresolved::Matters::kAlways;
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
