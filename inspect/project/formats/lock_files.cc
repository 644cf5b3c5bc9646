// uv.lock, poetry.lock and pylock.toml.
#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "inspect/project/conventions.h"
#include "inspect/project/formats/python_project.h"
#include "matrix/spec/markers.h"
#include "matrix/spec/terms.h"

namespace gpucompat {
namespace {

std::string AnyMarker(const std::vector<std::string>& markers) {
  return markers.empty() ? "" : absl::StrCat("(", absl::StrJoin(markers, ") or ("), ")");
}

// Nothing for a package whose version cannot be read, which no framework's is.
std::optional<Request> PinOf(const Node& package, Request model) {
  const std::optional<Specifier> specifier = Specifier::Parse("==" + package["version"].text);
  if (!specifier) return std::nullopt;
  model.name = CanonicalName(package["name"].text);
  model.specifier = *specifier;
  model.place.line = package["version"].line;
  model.index = package["source"]["registry"].text + package["source"]["url"].text;
  model.locked = true;
  return model;
}

// Follows dependencies from the project down, since a lock also holds the packages of other
// platforms and of extras that were not asked for.
class UvWalk {
 public:
  UvWalk(const Node& lock, const ProjectSelection& selection, const Request& model,
         Platform platform)
      : packages_(lock["package"].children),
        selection_(selection),
        model_(model),
        context_{.platform = platform, .extras = std::vector<std::string>()} {
    for (const Node& package : packages_) by_name_.emplace(package["name"].text, &package);
  }

  std::vector<Request> Run() && {
    std::vector<const Node*> roots;
    for (const Node& package : packages_) {
      const Node& source = package["source"];
      if (source["editable"].text == "." || source["virtual"].text == ".")
        roots.push_back(&package);
    }
    for (const Node* root : roots) FollowProject(*root);
    while (!pending_.empty()) {
      const Node* edge = pending_.back();
      pending_.pop_back();
      Follow(*edge);
    }
    std::vector<Request> requests;
    for (const Node& package : packages_) {
      std::optional<Request> pin = PinOf(package, model_);
      const auto reached = reached_.find(&package);
      const bool is_own = package["source"]["editable"] || package["source"]["virtual"];
      if (!pin || is_own || (!reached_.empty() && reached == reached_.end())) continue;
      pin->marker = AnyMarker(package["resolution-markers"].Texts());
      if (reached != reached_.end())
        pin->extras.assign(reached->second.begin(), reached->second.end());
      requests.push_back(*std::move(pin));
    }
    return requests;
  }

 private:
  void Queue(const Node& edges) {
    for (const Node& edge : edges.children) pending_.push_back(&edge);
  }

  void FollowProject(const Node& root) {
    reached_[&root];
    Queue(root["dependencies"]);
    const std::string& name = root["name"].text;
    for (const auto& [table, kind] :
         {std::pair("optional-dependencies", "extra"), std::pair("dev-dependencies", "group")}) {
      for (const Node& extra : root[table].children) {
        if (!selection_.Selects(extra.key)) continue;
        Queue(extra);
        // How uv's markers name one of several extras that exclude each other.
        context_.extras->push_back(absl::StrCat(kind, "-", name.size(), "-", name, "-", extra.key));
      }
    }
  }

  void Follow(const Node& edge) {
    if (MarkerHolds(edge["marker"].text, context_) == false) return;
    for (auto [match, end] = by_name_.equal_range(edge["name"].text); match != end; ++match) {
      const Node& package = *match->second;
      const std::string& registry = edge["source"]["registry"].text;
      if ((edge["version"] && edge["version"].text != package["version"].text) ||
          (!registry.empty() && registry != package["source"]["registry"].text)) {
        continue;
      }
      const auto [extras, is_new] = reached_.try_emplace(&package);
      if (is_new) Queue(package["dependencies"]);
      for (const std::string& extra : edge["extra"].Texts()) {
        if (extras->second.insert(extra).second) Queue(package["optional-dependencies"][extra]);
      }
    }
  }

  const std::vector<Node>& packages_;
  const ProjectSelection& selection_;
  const Request& model_;
  MarkerContext context_;
  std::multimap<std::string, const Node*> by_name_;
  std::map<const Node*, std::set<std::string>> reached_;  // With the extras asked of each.
  std::vector<const Node*> pending_;
};

// Older locks tell an entry for another platform only by the names of its files.
bool HasFileFor(const Node& package, Platform platform) {
  const bool windows = platform.program_os() == Os::kWindows;
  const std::vector<Node>& files = package["files"].children;
  return files.empty() || std::ranges::any_of(files, [&](const Node& entry) {
           const std::string& file = entry["file"].text;
           return !absl::EndsWith(file, ".whl") || absl::EndsWith(file, "-any.whl") ||
                  (windows ? absl::StrContains(file, "-win")
                           : absl::StrContains(file, "linux") &&
                                 absl::StrContains(file, ArchName(platform.arch)));
         });
}

bool IsSelected(const Node& lock, const Node& package, const ProjectSelection& selection) {
  const std::vector<std::string> groups = package["groups"].Texts();
  const bool ships = std::ranges::any_of(groups, [&](const std::string& group) {
    return selection.Selects(group) || !HasConventionalWord("aside", group);
  });
  if ((!groups.empty() && !ships) || package["category"].text == "dev") return false;
  if (package["optional"].text != "true") return true;
  bool in_some_extra = false;
  for (const Node& extra : lock["extras"].children) {
    if (std::ranges::count(extra.Texts(), package["name"].text) == 0) continue;
    if (selection.Selects(extra.key)) return true;
    in_some_extra = true;
  }
  return !in_some_extra && (selection.all_extras || !selection.extras.empty());
}

}  // namespace

void ReadPylock(const SourceText& source, const Request& model, Setup& setup) {
  const absl::StatusOr<Node> lock = ParseToml(source);
  if (!lock.ok() || !(*lock)["lock-version"]) {
    return setup.Doubt(
        {source.start.file},
        absl::StrCat(lock.ok() ? "This is no pylock.toml" : lock.status().message(), "."),
        Unresolved::Matters::kAlways);
  }
  for (const Node& package : (*lock)["packages"].children) {
    std::optional<Request> pin = PinOf(package, model);
    Request unpinned = model;
    unpinned.place = {source.start.file, package.line};
    if (!pin) {
      AddRequirement(absl::StrCat(package["name"].text, " @ ", package["archive"]["url"].text,
                                  package["vcs"] ? "git+" : "", package["vcs"]["url"].text,
                                  package["directory"]["path"].text, ";", package["marker"].text),
                     unpinned, setup);
      continue;
    }
    pin->place.file = source.start.file;
    pin->marker = package["marker"].text;
    pin->index = package["index"].text;
    pin->indirect = pin->may_be_direct = true;
    setup.requests.push_back(*std::move(pin));
  }
  if (const auto allowed = Specifier::Parse((*lock)["requires-python"].text);
      allowed && !allowed->is_any())
    setup.allowed_python = {*allowed, {source.start.file, (*lock)["requires-python"].line}};
}

std::vector<Request> UvLockRequests(const Node& lock, const ProjectSelection& selection,
                                    const Request& model, Platform platform) {
  return UvWalk(lock, selection, model, platform).Run();
}

std::vector<Request> PoetryLockRequests(const Node& lock, const ProjectSelection& selection,
                                        const Request& model, Platform platform) {
  MarkerContext context{.platform = platform};
  if (!selection.all_extras) context.extras = selection.extras;
  std::vector<Request> requests;
  for (const Node& package : lock["package"].children) {
    std::optional<Request> pin = PinOf(package, model);
    if (!pin || !IsSelected(lock, package, selection) || !HasFileFor(package, platform)) continue;
    const Node& markers = package["markers"];
    pin->marker = markers.is_table() ? markers["main"].text : markers.text;
    if (MarkerHolds(pin->marker, context) != false) requests.push_back(*std::move(pin));
  }
  return requests;
}

}  // namespace gpucompat
