#include "inspect/project/selection.h"

#include <algorithm>
#include <filesystem>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "inspect/project/conventions.h"
#include "inspect/project/shell/command_words.h"
#include "matrix/spec/names.h"

namespace gpucompat {
namespace {

namespace fs = std::filesystem;

bool UsesEngine(const Candidate& candidate) {
  const Setup& setup = candidate.subject.setup;
  return Convention("engine", setup.image.text) ||
         std::ranges::any_of(setup.requests, [](const Request& request) {
           return !request.indirect && Convention("engine", request.name);
         });
}

class SubjectChooser {
 public:
  SubjectChooser(const Matrix& matrix, std::vector<Candidate> candidates, Project& project)
      : matrix_(matrix), candidates_(std::move(candidates)), project_(project) {}

  void Run(const std::function<Subject(const Setup&)>& resolve) {
    DropIdleWorkloads();
    DropIncluded();
    DropBases();
    DropAside();
    DropForDevelopers();
    DropAlternatives();
    DropUnused([](const Candidate& one, const Candidate&) { return UsesEngine(one); });
    JoinAdditions(resolve);
    DropSuperseded();
    JoinEnvironments(resolve);
    DropUnused([](const Candidate& one, const Candidate& main) {
      return one.is_environment() && !main.is_environment() && one.subject.has_gpu_stack;
    });
    const bool any = Any([](const Candidate& one) { return one.subject.has_gpu_stack; });
    Drop([&](const Candidate& one) {
      return any && !one.subject.has_gpu_stack ? "it holds no GPU stack" : "";
    });
    for (Candidate& one : candidates_)
      project_.subjects.push_back({std::move(one.subject), std::move(one.origins)});
  }

 private:
  using ByFolder = std::map<std::string, std::vector<Candidate*>>;
  static constexpr const char* kUnlisted = "-";  // As a reason: another subject stands for it.

  bool Any(auto holds) const { return std::ranges::any_of(candidates_, holds); }

  // `why` is empty for a candidate that stays, and sees all of them.
  void Drop(auto why) {
    std::vector<std::string> reasons;
    std::ranges::transform(candidates_, std::back_inserter(reasons), why);
    std::vector<Candidate> kept;
    for (std::size_t i = 0; i < reasons.size(); ++i) {
      if (reasons[i].empty()) {
        kept.push_back(std::move(candidates_[i]));
      } else if (reasons[i] != kUnlisted) {
        project_.skipped.push_back({reasons[i], {candidates_[i].subject.name}});
      }
    }
    candidates_ = std::move(kept);
  }

  // The same where the project's layout is all the evidence, so that a failure is still reported.
  void DropAsUnused(auto why) {
    Drop([&](const Candidate& one) {
      std::string reason = one.is_named() ? "" : why(one);
      if (!reason.empty() && one.subject.has_framework && !IsCpuOnly(one))
        project_.unused.push_back({one.subject, one.origins});
      return reason;
    });
  }

  bool IsOnCudaImage(const Candidate& candidate) const {
    const std::optional<ImageContents> image = matrix_.images().Find(candidate.subject.stack.image);
    return candidate.asks_for_gpu == true || (image && image->cuda && !image->cpu_only);
  }

  bool IsCpuOnly(const Candidate& candidate) const {
    const Stack& stack = candidate.subject.stack;
    const auto any_build = [&](auto holds) {
      return std::ranges::any_of(stack.packages, [&](const PackageTerm& term) {
        const auto build =
            term.range ? std::nullopt : matrix_.builds().Find(term, stack.platform());
        return build && holds(*build);
      });
    };
    if (IsOnCudaImage(candidate) || stack.cuda) return false;
    if (any_build([](const Build& build) {
          return build.is_cpu_build && !FrameworkOf(build.package).empty();
        }))
      return true;
    // Its packages serve the processor too, and nothing gives them CUDA.
    return !stack.image.empty() && any_build([](const Build& build) {
      return Convention("either", build.package).has_value();
    }) && !any_build([](const Build& build) { return build.UsesWheels(); });
  }

  // A database or proxy beside the GPU's services, and an image that the project itself builds.
  void DropIdleWorkloads() {
    std::set<std::string> with_gpus;
    for (const Candidate& one : candidates_) {
      if (one.asks_for_gpu == true) with_gpus.insert(one.file().path);
    }
    const bool builds = Any([](const Candidate& one) {
      return !one.is_pulled && one.subject.kind == Setup::Kind::kContainer &&
             one.subject.has_framework;
    });
    Drop([&](const Candidate& one) {
      if (one.asks_for_gpu == false &&
          (with_gpus.contains(one.file().path) || one.file().kind == FileKind::kCog ||
           (one.is_pulled && !IsOnCudaImage(one))))
        return "it asks for no GPU";
      if (!one.is_pulled || !builds || one.is_named() || !one.subject.stack.image.empty() ||
          IsOthersImage(one.subject.setup.image.text))
        return "";
      pulls_own_image_ = true;
      return "its image is not known, and is taken to be the one that the project builds";
    });
  }

  // Whether the matrix knows other tags of it, as for "latest".
  bool IsOthersImage(const std::string& reference) const {
    return std::ranges::any_of(matrix_.images().listed(), [&](const ImageContents& image) {
      return absl::StrContains(absl::StrCat("/", reference, ":"),
                               absl::StrCat("/", image.repository, ":"));
    });
  }

  // Of two files that include each other, the first stays.
  void DropIncluded() {
    std::multimap<std::string, const Candidate*> users;
    // A setup.py that only passes a requirements file on says nothing of its own.
    std::set<std::string> lists;
    for (const Candidate& one : candidates_) {
      if (one.file().kind == FileKind::kRequirements) lists.insert(one.file().path);
    }
    Drop([&](const Candidate& one) {
      const bool passes_on =
          one.file().kind == FileKind::kSetupScript && one.subject.setup.compilations.empty() &&
          std::ranges::all_of(one.subject.setup.requests, [&](const Request& request) {
            return lists.contains(request.place.file);
          });
      return passes_on && !one.is_named() && !one.subject.setup.requests.empty() ? kUnlisted : "";
    });
    for (const Candidate& outer : candidates_) {
      if (!MayShip(outer)) continue;
      for (const std::string& file : outer.subject.setup.files) {
        if (file != outer.file().path) users.emplace(file, &outer);
      }
    }
    const auto is_used = [&](const std::string& file, auto by) {
      const auto [first, last] = users.equal_range(file);
      return std::any_of(first, last, [&](const auto& entry) { return by(*entry.second); });
    };
    Drop([&](const Candidate& inner) {
      const bool included = is_used(inner.file().path, [&](const Candidate& outer) {
        return (!inner.subject.setup.files.contains(outer.file().path) || &outer < &inner) &&
               (!inner.is_named() || inner.file().kind != FileKind::kDockerfile ||
                outer.is_named());
      });
      // `pip install .` reads a project but not its lock, which is then no second thing to ship.
      const bool unused_lock =
          inner.file().kind == FileKind::kLock && !inner.is_named() &&
          is_used(NormalPath(inner.file().path, "../pyproject.toml"),
                  [](const Candidate& outer) { return !outer.is_environment(); });
      return included || unused_lock ? kUnlisted : "";
    });
  }

  // A service that another extends or adds to may well be started too, unless only the other has a
  // GPU, or its name says that it is a base.
  void DropBases() {
    std::multimap<std::string, const Candidate*> users;
    for (const Candidate& one : candidates_) {
      for (const std::string& base : one.bases) {
        if (MayShip(one)) users.emplace(base, &one);
      }
    }
    Drop([&](const Candidate& base) {
      const std::string& name = base.subject.name;
      for (auto [user, end] = users.equal_range(name); user != end; ++user) {
        if ((user->second->asks_for_gpu == true && base.asks_for_gpu == false) ||
            (user->second->asks_for_gpu >= base.asks_for_gpu &&
             HasConventionalWord("base", name.substr(name.rfind('/') + 1))))
          return "it is only a base for " + user->second->subject.name;
      }
      return std::string();
    });
  }

  // A name alone never sets aside what is built on a CUDA image.
  std::string WhyAside(const Candidate& candidate) const {
    if (IsNamedAs("elsewhere", candidate) && !IsNamedAs("nvidia", candidate) &&
        !IsOnCudaImage(candidate))
      return "its name says that it is not for NVIDIA GPUs";
    for (const Request& request : candidate.subject.setup.requests) {
      if (request.marker.empty() && !request.locked && Convention("apple", request.name))
        return absl::StrCat("it installs ", request.name, ", which is for Apple's GPUs");
    }
    if (candidate.subject.stack.platform().arch != Arch::kAarch64 && IsNamedAs("arm", candidate))
      return "its name says that it is for Arm; give arch=aarch64";
    if (candidate.subject.framework_is_implied && candidate.is_environment())
      return "it names no framework itself";
    return "";
  }

  bool MayShip(const Candidate& candidate) const {
    return candidate.is_named() || (WhyAside(candidate).empty() && !IsForDevelopers(candidate));
  }

  // One that ships a framework, or is named for NVIDIA GPUs; null if there is none.
  const Candidate* FindShipping() const {
    const auto found = std::ranges::find_if(candidates_, [&](const Candidate& one) {
      return MayShip(one) && one.subject.has_gpu_stack &&
             (one.subject.has_framework || IsNamedAs("nvidia", one));
    });
    return found == candidates_.end() ? nullptr : &*found;
  }

  void DropAside() {
    if (FindShipping() == nullptr) return;
    const auto ships = [&](const Candidate& one) {
      return MayShip(one) && one.subject.has_gpu_stack;
    };
    const auto for_gpus = std::ranges::find_if(candidates_, [&](const Candidate& one) {
      return ships(one) && (IsNamedAs("nvidia", one) || one.asks_for_gpu == true) &&
             !IsCpuOnly(one);
    });
    // By folder, an image that installs one of its files.
    std::map<std::string, std::string> chosen_in;
    for (const Candidate& one : candidates_) {
      for (const Request& request : one.subject.setup.requests) {
        if (one.subject.kind == Setup::Kind::kContainer && one.subject.has_framework &&
            (absl::EndsWith(request.place.file, ".txt") || request.locked) &&
            !chosen_in.contains(NormalPath(request.place.file, "..")) && ships(one))
          chosen_in[NormalPath(request.place.file, "..")] = one.subject.name;
      }
    }
    Drop([&](const Candidate& one) {
      if (one.is_named()) return std::string();
      if (for_gpus != candidates_.end() && !IsNamedAs("nvidia", one) && IsCpuOnly(one))
        return absl::StrCat("it has no CUDA build, and ", for_gpus->subject.name, " has");
      return WhyAside(one);
    });
    DropAsUnused([&](const Candidate& one) {
      const auto user = chosen_in.find(HomeOf(one));
      const bool is_sibling =
          user != chosen_in.end() && one.file().kind == FileKind::kRequirements &&
          !HasConventionalWord("role", fs::path(one.file().path).filename().string());
      return is_sibling ? user->second + " ships, and installs other files of that folder" : "";
    });
  }

  // What ships has taken in all that it uses by now. A project's only image stays.
  void DropForDevelopers() {
    const Candidate* main = FindShipping();
    if (main == nullptr) return;
    const bool has_image = Any([&](const Candidate& one) {
      return MayShip(one) && one.subject.has_gpu_stack &&
             one.subject.kind == Setup::Kind::kContainer;
    });
    DropAsUnused([&](const Candidate& one) {
      return IsForDevelopers(one) && (has_image || one.subject.kind != Setup::Kind::kContainer)
                 ? main->subject.name + " ships, and does not use it"
                 : "";
    });
  }

  // Beside a plain Dockerfile that ships for GPUs: the same for another CUDA or Python, and one
  // that Compose leaves out and that is no service by its name or its command.
  void DropAlternatives() {
    std::map<std::string, const Candidate*> plain;  // By folder.
    for (const Candidate& one : candidates_) {
      if (!one.subject.has_framework || one.subject.stack.image.empty() || !IsOnCudaImage(one))
        continue;
      for (const std::string& file : one.subject.setup.files) {
        if (IsOneOf(fs::path(file).filename().string(), "Dockerfile Containerfile"))
          plain.try_emplace(NormalPath(file, ".."), &one);
      }
    }
    Drop([&](const Candidate& one) {
      const auto main = plain.find(HomeOf(one));
      const std::string name = absl::AsciiStrToLower(fs::path(one.file().path).filename().string());
      if (one.is_named() || one.file().kind != FileKind::kDockerfile || main == plain.end())
        return std::string();
      if (Convention("edition", name))
        return "it is another edition of " + main->second->subject.name;
      const bool is_service = pulls_own_image_ || one.subject.setup.starts_program ||
                              HasConventionalWord("role", name) ||
                              HasConventionalWord("nvidia", name);
      return main->second->asks_for_gpu != true || is_service
                 ? ""
                 : main->second->subject.name + " ships, and builds another file of that folder";
    });
  }

  // Beside what ships from the project's top, what is optional, lies in another folder, and is
  // neither used nor started.
  void DropUnused(auto is_optional) {
    const auto main = std::ranges::find_if(candidates_, [&](const Candidate& one) {
      return !one.is_named() && one.subject.has_framework && IsAtTop(one) && !IsCpuOnly(one) &&
             (IsOnCudaImage(one) || (one.is_environment() && !one.subject.framework_is_open));
    });
    if (main == candidates_.end()) return;
    DropAsUnused([&](const Candidate& one) {
      const fs::path path = PathInProject(one);
      const bool is_started =
          one.subject.setup.starts_program || one.asks_for_gpu.has_value() ||
          one.subject.kind == Setup::Kind::kJob ||
          HasConventionalWord("role", (one.is_environment() ? path : path.parent_path()).string());
      return is_optional(one, *main) && !is_started && !IsAtTop(one)
                 ? main->subject.name + " ships, and does not use it"
                 : "";
    });
  }

  // A further requirements file that takes any release of the framework goes on top of the one
  // beside it that settles the release.
  void JoinAdditions(const std::function<Subject(const Setup&)>& resolve) {
    std::map<std::string, const Candidate*> settling;
    for (const Candidate& one : candidates_) {
      if (one.is_environment() && one.subject.has_framework && !one.subject.framework_is_open)
        settling.try_emplace(HomeOf(one), &one);
    }
    for (Candidate& one : candidates_) {
      const auto base = settling.find(HomeOf(one));
      if (one.is_named() || one.file().kind != FileKind::kRequirements ||
          !one.subject.framework_is_open || base == settling.end() ||
          std::ranges::any_of(one.subject.requests, [](const auto& entry) {
            return !FrameworkOf(entry.first).empty() || Convention("follows", entry.first);
          }))
        continue;
      Setup setup = base->second->subject.setup;
      setup.Append(one.subject.setup);
      absl::StrAppend(&setup.name, " + ", one.subject.name);
      one.subject = resolve(setup);
      one.origins.push_back(base->second->file());
    }
  }

  // A project's ranges only say what it could run on, where an image or a pinned file beside them
  // says what it does run on.
  void DropSuperseded() {
    ByFolder settled;
    std::map<std::string, std::string> recipes;  // Of Apptainer, by the stem of their names.
    for (Candidate& one : candidates_) {
      if (one.subject.kind == Setup::Kind::kContainer) {
        for (const std::string& folder : FoldersAbove(one.file())) settled[folder].push_back(&one);
      } else if (one.is_environment() && !one.subject.framework_is_open) {
        settled[HomeOf(one)].push_back(&one);
      }
      if (one.file().kind == FileKind::kApptainer)
        recipes[fs::path(one.file().path).stem()] = one.subject.name;
    }
    Drop([&](const Candidate& open) {
      const std::string& image_file = open.subject.setup.image_file;
      const auto recipe =
          recipes.size() == 1 ? recipes.begin() : recipes.find(fs::path(image_file).stem());
      if (!image_file.empty() && recipe != recipes.end())
        return absl::StrCat("it is taken to run in the image that ", recipe->second, " builds");
      if (open.is_named() || !open.is_environment() || !open.subject.framework_is_open)
        return std::string();
      for (const Candidate* other : settled[HomeOf(open)]) {
        const bool same_frameworks =
            std::ranges::any_of(open.subject.stack.packages, [&](const PackageTerm& package) {
              return other->subject.places.contains(std::string(ProjectOf(package.name))) ||
                     (other->subject.stack.packages.empty() && other->subject.has_framework);
            });
        const bool is_library =
            open.file().kind == FileKind::kPyproject || open.file().kind == FileKind::kSetupScript;
        if (same_frameworks && other->file().path != open.file().path &&
            (!other->is_environment() || is_library))
          return other->subject.name + " settles which framework ships";
      }
      return std::string();
    });
  }

  // With the environments that are nearest above it, or were named with it.
  void JoinEnvironments(const std::function<Subject(const Setup&)>& resolve) {
    ByFolder environments;
    for (Candidate& one : candidates_) {
      if (!one.is_environment() || !one.subject.has_framework || one.file().kind == FileKind::kCog)
        continue;
      const std::string home = HomeOf(one);
      environments[home].push_back(&one);
      if (one.is_named()) environments[""].push_back(&one);
      if (fs::path(home).filename() == "requirements")
        environments[NormalPath(home, "..")].push_back(&one);
    }
    std::vector<Candidate> joined;
    std::set<const Candidate*> taken;
    for (const Candidate& user : candidates_) {
      const bool wants = user.subject.has_gpu_stack || user.is_named() ||
                         user.subject.places.contains("unknown module");
      if (user.is_environment() || user.subject.has_framework || user.is_pulled || !wants) continue;
      for (const std::string& folder :
           user.is_named() ? std::vector<std::string>{""} : FoldersAbove(user.file())) {
        for (const Candidate* environment : environments[folder]) {
          Setup setup = user.subject.setup;
          setup.Append(environment->subject.setup);
          absl::StrAppend(&setup.name, " + ", environment->subject.name);
          joined.push_back({{user.file(), environment->file()}, resolve(setup)});
          taken.insert({&user, environment});
        }
        if (taken.contains(&user)) break;
      }
    }
    Drop([&](const Candidate& one) { return taken.contains(&one) ? kUnlisted : ""; });
    std::ranges::move(joined, std::back_inserter(candidates_));
  }

  const Matrix& matrix_;
  std::vector<Candidate> candidates_;
  Project& project_;
  bool pulls_own_image_ = false;  // Some workload may run any of the project's images.
};

}  // namespace

void SelectSubjects(const Matrix& matrix, std::vector<Candidate> candidates,
                    const std::function<Subject(const Setup&)>& resolve, Project& project) {
  SubjectChooser(matrix, std::move(candidates), project).Run(resolve);
}

}  // namespace gpucompat
