#include "matrix/search/solutions.h"

#include <algorithm>
#include <deque>
#include <ranges>
#include <set>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "matrix/search/verdict.h"
#include "matrix/spec/terms.h"

namespace gpucompat {
namespace {

using absl::StrCat;
using Name = Solutions::Name;

constexpr std::size_t kMaxNames = 8;

Parts HostPartNamed(absl::string_view name) {
  for (const auto& [own, part] : {std::pair("cuda", part::kToolkit),
                                  {"cudnn", part::kCudnn},
                                  {"driver", part::kDriver},
                                  {"python", part::kPython},
                                  {"gpu", part::kGpu},
                                  {"instance", part::kGpu},
                                  {"image", part::kImage},
                                  {"module", part::kModule}}) {
    if (name == own) return part;
  }
  return 0;
}

// The terms of the project become one range, under the name that is asked for.
void OpenPackage(const std::string& name, Stack& stack) {
  PackageTerm open{.name = name, .range = Specifier()};
  for (const PackageTerm& term : stack.packages) {
    if (ProjectOf(term.name) != ProjectOf(name)) continue;
    const std::string covered =
        StrCat("==", term.version.ToString(), term.version.is_final() ? ".*" : "");
    open.range = term.range ? term.range : Specifier::Parse(covered);
    open.local = term.local;
  }
  stack = WithPackage(std::move(stack), std::move(open));
}

class Solver {
 public:
  Solver(const Matrix& matrix, Solutions& result, Effort& effort,
         const std::function<bool(const Stack&)>& vetoes)
      : matrix_(matrix), result_(result), effort_(effort), vetoes_(vetoes) {}

  void Run(Stack stack, std::size_t limit) {
    for (Name& name : result_.names) {
      if (name.part == 0) OpenPackage(name.name, stack);
    }
    for (Name& name : result_.names) ListValues(name, stack);
    result_.fixed = stack;
    std::erase_if(result_.fixed.packages,
                  [](const PackageTerm& term) { return term.range.has_value(); });
    question_.emplace(matrix_, std::move(stack));
    for (Name& name : result_.names) {
      if (name.part == 0) ListBuilds(name);
      name.works.resize(name.terms.size());
      for (const std::string& term : name.terms)
        positions_.try_emplace(term, &term - name.terms.data());
      goal_.free |= name.part | ((name.part & part::kPackages) != 0 ? part::kDependencies : 0);
      goal_.order.push_back(name.part);
    }
    if (std::ranges::any_of(result_.names, [](const Name& name) { return name.terms.empty(); })) {
      if (!question_->unjudged().empty()) result_.example = question_->stack();
      return;
    }
    if (question_->size() <= Question::kMaxScenarios) ListChoices(limit);
    if (result_.choices.empty()) return ChooseExample();
    for (Name& name : result_.names) {
      if (result_.truncated) MarkTheRest(name);
    }
  }

 private:
  absl::Span<const Version> ListVersions(Name& name, const std::vector<Version>& all,
                                         std::optional<Version>& named) {
    std::vector<Version>& values = versions_.emplace_back();
    std::ranges::copy_if(all, std::back_inserter(values), [&](const Version& value) {
      return !named || named->Covers(value) || value.Covers(*named);
    });
    named.reset();
    for (const Version& value : std::views::reverse(values))
      name.terms.push_back(StrCat(name.name, "=", value.ToString()));
    if (name.part == part::kDriver) std::ranges::reverse(values);
    return values;
  }

  // Images that hold the framework which is named come before those it can be installed on.
  void ListImages(Name& name, Stack& stack) {
    stack.image.clear();
    for (const std::string& framework : FrameworkNames()) {
      const auto named = std::ranges::find(
          stack.packages, framework, [](const PackageTerm& term) { return ProjectOf(term.name); });
      if (!stack.packages.empty() && (named == stack.packages.end() || named->range)) continue;
      for (const ImageContents& image : matrix_.ImagesHolding(framework)) {
        if (stack.packages.empty() || NamesImagesOwn({framework, named->version}, image))
          images_.push_back(&image);
      }
    }
    for (const ImageContents& image : matrix_.images().bases()) images_.push_back(&image);
    for (const ImageContents* image : images_) name.terms.push_back("image=" + image->reference);
    goal_.images = image_choices_ = ChoicesOf(images_);
  }

  void ListHardware(Name& name) {
    std::vector<Hardware> own;
    if (name.name == "gpu") {
      for (const Hardware& best : std::views::reverse(matrix_.gpus().discrete()))
        own.push_back({.board = matrix_.gpus().Find(best.board->capability.ToString()).front()});
    } else {
      for (const auto& [key, instance] : matrix_.gpus().instances()) {
        if (!instance.boards.empty()) own.push_back({.instance = &instance});
      }
    }
    std::vector<Hardware> both;
    for (const Hardware& one : own) {
      name.terms.push_back(TermOf(name, one));
      for (const Hardware& other : hardware_) both.push_back({other.instance, one.board});
    }
    hardware_ = hardware_.empty() ? own : both;
    goal_.hardware = hardware_;
  }

  void ListValues(Name& name, Stack& stack) {
    if (name.part == part::kToolkit)
      goal_.toolkits = ListVersions(name, matrix_.cuda().toolkit_versions(), stack.cuda);
    if (name.part == part::kCudnn)
      goal_.cudnns = ListVersions(name, matrix_.cuda().cudnn_versions(), stack.cudnn);
    if (name.part == part::kPython)
      goal_.pythons = ListVersions(name, matrix_.builds().pythons(), stack.python);
    if (name.part == part::kDriver)
      goal_.drivers = ListVersions(name, matrix_.drivers().Thresholds(stack.platform().driver_os()),
                                   stack.driver);
    if (name.part == part::kImage) ListImages(name, stack);
    if (name.part == part::kGpu) ListHardware(name);
    if (name.part != part::kModule) return;
    for (const auto& [key, module] : matrix_.modules().listed()) {
      if (module.cuda) modules_.push_back(&module);
    }
    std::ranges::stable_sort(modules_, std::greater(), [](const Module* module) {
      return std::pair(module->cuda, module->cudnn);
    });
    for (const Module* module : modules_) name.terms.push_back("module=" + module->name);
    goal_.modules = modules_;
  }

  void ListBuilds(Name& name) {
    const Assignment& asked = question_->scenario(0).asked;
    const Slot* slot = asked.FindSlot(ProjectOf(name.name));
    if (slot == nullptr || slot->package == nullptr) return;
    name.part = asked.PartOf(*slot);
    for (const Version& release : std::views::reverse(slot->package->releases())) {
      if (!slot->term->range->Contains(release)) continue;
      for (const Build& build : *slot->package->Listed(release, asked.platform)) {
        if (!MayBeChosen(*slot, build)) continue;
        std::string term = ToTerm(TermFor(build));
        if (name.terms.empty() || name.terms.back() != term) name.terms.push_back(std::move(term));
      }
    }
  }

  static std::string TermOf(const Name& name, const Hardware& hardware) {
    return StrCat(
        name.name, "=",
        name.name == "gpu" ? hardware.board->capability.ToString() : hardware.instance->name);
  }

  static std::string TermOf(const Name& name, const Solution& found) {
    const Assignment& a = found.a;
    switch (name.part) {
      case part::kToolkit:
        return "cuda=" + a.cuda->version.ToString();
      case part::kCudnn:
        return "cudnn=" + a.cudnn->Series().ToString();
      case part::kDriver:
        return "driver=" + a.driver->ToString();
      case part::kPython:
        return "python=" + a.python->ToString();
      case part::kImage:
        return "image=" + a.image->reference;
      case part::kModule:
        return "module=" + found.module->name;
      case part::kGpu:
        return TermOf(name, *found.hardware);
      default:
        return ToTerm(TermFor(*a.FindSlot(ProjectOf(name.name))->build));
    }
  }

  // Judges the solution again, and marks its values if it works.
  std::optional<Solutions::Choice> Confirm(const Solution& found) {
    constexpr std::int64_t kStepsOfJudging = 50;
    effort_.steps -= kStepsOfJudging;
    Solutions::Choice choice{.whole = Restate(*question_, goal_, found)};
    choice.verdict = Judge(*choice.whole, result_.truncated ? nullptr : &choice.grounds);
    if (!Works(choice.verdict) || (vetoes_ && vetoes_(choice.whole->stack()))) return std::nullopt;
    if (choice.whole->size() > 1) choice.whole->ForgetScenarios();
    for (Name& name : result_.names) {
      choice.terms.push_back(TermOf(name, found));
      name.works[positions_.at(choice.terms.back())] = true;
    }
    return choice;
  }

  void ListChoices(std::size_t limit) {
    std::set<std::vector<std::string>> seen;
    for (const bool listed : {true, false}) {
      std::vector<const ImageContents*> images;
      std::ranges::copy_if(images_, std::back_inserter(images),
                           [&](const auto* image) { return image->listed == listed; });
      if (result_.truncated || (!listed && images.empty())) break;
      const std::vector<ImageChoice> choices = ChoicesOf(images);
      Goal goal = goal_;
      goal.images = choices;
      SearchAll({&*question_}, goal, effort_, [&](const Solution& found) -> std::optional<Parts> {
        std::vector<std::string> terms;
        terms.reserve(result_.names.size());
        for (const Name& name : result_.names) terms.push_back(TermOf(name, found));
        if (seen.contains(terms)) return goal.free | part::kReleases;
        std::optional<Solutions::Choice> choice = Confirm(found);
        if (!choice) return found.decided;
        result_.truncated = result_.choices.size() == limit;
        if (result_.truncated) return std::nullopt;
        seen.insert(std::move(terms));
        result_.choices.push_back(*std::move(choice));
        return goal.free | part::kReleases;
      });
    }
    result_.truncated |= effort_.spent();
  }

  // Seeks one solution for each value that none so far has.
  void MarkTheRest(Name& name) {
    Goal goal = goal_;
    // After a solution, it goes on with another value for `next`, if there is one.
    const auto search = [&](std::optional<Parts> next) {
      SearchAll({&*question_}, goal, effort_,
                [&](const Solution& found) { return Confirm(found) ? next : found.decided; });
    };
    if ((name.part & part::kPackages) != 0) {
      goal.admits = [&](const Slot& slot, const Build& build) {
        if (slot.name != name.name) return true;
        const auto position = positions_.find(ToTerm(TermFor(build)));
        return position != positions_.end() && !name.works[position->second];
      };
      return search(name.part | part::kReleases);
    }
    if (name.part == part::kImage) {
      std::vector<const ImageContents*> rest;
      for (std::size_t i = 0; i < images_.size(); ++i) {
        if (!name.works[i]) rest.push_back(images_[i]);
      }
      const std::vector<ImageChoice> choices = ChoicesOf(rest);
      goal.images = choices;
      return search(part::kImageName);
    }
    for (std::size_t i = 0; i < name.terms.size(); ++i) {
      if (name.works[i]) continue;
      const std::size_t from_oldest = name.terms.size() - 1 - i;
      std::vector<Hardware> hardware;
      if (name.part == part::kGpu) {
        std::ranges::copy_if(hardware_, std::back_inserter(hardware), [&](const Hardware& one) {
          return TermOf(name, one) == name.terms[i];
        });
        goal.hardware = hardware;
      }
      if (name.part == part::kToolkit) goal.toolkits = goal_.toolkits.subspan(from_oldest, 1);
      if (name.part == part::kCudnn) goal.cudnns = goal_.cudnns.subspan(from_oldest, 1);
      if (name.part == part::kPython) goal.pythons = goal_.pythons.subspan(from_oldest, 1);
      if (name.part == part::kDriver) goal.drivers = goal_.drivers.subspan(i, 1);
      if (name.part == part::kModule) goal.modules = goal_.modules.subspan(i, 1);
      search(std::nullopt);
    }
  }

  void ChooseExample() {
    Goal goal = goal_;
    goal.tolerated = v1::SEVERITY_UNKNOWN;
    if (question_->size() <= Question::kMaxScenarios) {
      SearchAll({&*question_}, goal, effort_, [&](const Solution& found) {
        result_.example = Restate(*question_, goal, found)->stack();
        return std::optional<Parts>();
      });
    }
    const bool may_work = result_.example || effort_.spent();
    if (!result_.example) {
      result_.example = result_.fixed;
      for (const Name& name : result_.names) {
        AddTerm(name.terms[0], *result_.example).IgnoreError();  // It is the matrix's own.
        if (Judge(Question(matrix_, *result_.example)) == v1::VERDICT_INCOMPATIBLE) break;
      }
    }
    result_.all_fail =
        !may_work && Judge(Question(matrix_, *result_.example)) == v1::VERDICT_INCOMPATIBLE;
  }

  const Matrix& matrix_;
  Solutions& result_;
  Effort& effort_;
  const std::function<bool(const Stack&)>& vetoes_;
  std::optional<Question> question_;
  Goal goal_;
  std::deque<std::vector<Version>> versions_;
  std::vector<const ImageContents*> images_;
  std::vector<ImageChoice> image_choices_;
  std::vector<const Module*> modules_;
  std::vector<Hardware> hardware_;
  absl::flat_hash_map<std::string, std::size_t> positions_;  // Of each term, among its name's.
};

}  // namespace

absl::StatusOr<Solutions> FindSolutions(const Matrix& matrix, std::vector<std::string> names,
                                        Stack stack, std::size_t limit, Effort& effort,
                                        const std::function<bool(const Stack&)>& vetoes) {
  for (const PackageTerm& term : stack.packages) {
    if (term.range && std::ranges::count(names, ProjectOf(term.name), ProjectOf) == 0)
      names.push_back(term.name);
  }
  if (names.empty() || names.size() > kMaxNames) {
    return absl::InvalidArgumentError(
        StrCat("name 1 to ", kMaxNames, " things to solve for, as in `solve cuda gpu=V100`"));
  }
  // What the rest depends on is chosen first.
  std::ranges::stable_sort(names, {}, [](const std::string& name) {
    return IsPackageName(name)                                         ? 0
           : name == "image" || name == "module" || name == "instance" ? 1
                                                                       : 2;
  });
  Solutions result;
  for (const std::string& name : names) {
    if (std::ranges::count(names, ProjectOf(name), ProjectOf) > 1)
      return absl::InvalidArgumentError(StrCat(name, " is asked for twice"));
    result.names.push_back({name, HostPartNamed(name)});
    if (result.names.back().part == 0 && !IsPackageName(name)) {
      return absl::InvalidArgumentError(StrCat(
          "cannot solve for ", name,
          "; ask for a package, cuda, cudnn, driver, python, gpu, image, instance or module"));
    }
  }
  Solver(matrix, result, effort, vetoes).Run(std::move(stack), limit);
  return result;
}

}  // namespace gpucompat
