#include "matrix/explain/change.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "matrix/explain/wording.h"
#include "matrix/spec/terms.h"
#include "util/text.h"

namespace gpucompat {
namespace {

using absl::StrCat;

std::vector<std::string> OnlyIn(std::vector<std::string> these,
                                const std::vector<std::string>& others) {
  std::erase_if(these,
                [&](const std::string& name) { return std::ranges::count(others, name) > 0; });
  return these;
}

std::vector<PackageTerm> TermsOf(absl::string_view project, const Stack& stack) {
  std::vector<PackageTerm> terms;
  std::ranges::copy_if(stack.packages, std::back_inserter(terms),
                       [&](const PackageTerm& term) { return ProjectOf(term.name) == project; });
  return terms;
}

// Steps are added in the order in which they have to be carried out.
class ChangeWriter {
 public:
  ChangeWriter(Stack before, const Question& after, Medium medium)
      : matrix_(after.matrix()),
        before_(std::move(before)),
        question_(after),
        after_(after.stack()),
        a_(after.newest()),
        os_(a_.platform.os),
        medium_(medium) {}

  v1::Fix Write(const Repairs* repairs) {
    if (repairs != nullptr && a_.SystemBuild() != nullptr) {
      if ((repairs->absent & part::kToolkit) != 0) before_.cuda.reset();
      if ((repairs->absent & part::kCudnn) != 0) before_.cudnn.reset();
    }
    AddHardware();
    AddSystem();
    // No line of a Dockerfile changes the host, so the whole fix is then for a shell.
    if (!steps_.empty()) medium_ = Medium::kShell;
    AddImage();
    AddModules();
    if (after_.python != before_.python && after_.python)
      Step(v1::FIX_KIND_PACKAGE, "use Python " + after_.python->ToString(),
           InstallPython(*after_.python, medium_));
    AddToolkit();
    if (after_.gcc != before_.gcc && after_.gcc) {
      Step(v1::FIX_KIND_PACKAGE, "compile with gcc " + after_.gcc->ToString(),
           CommandsFor("gcc", {*after_.gcc}, medium_), medium_ == Medium::kShell);
    }
    AddCudnn();
    AddPackages();
    if (repairs != nullptr) AddRepairs(*repairs);

    std::string summary = JoinWords(steps_);
    if (fix_.kind() == v1::FIX_KIND_HARDWARE && steps_.size() == 2)
      summary = absl::StrJoin(steps_, ", and ");
    if (!summary.empty()) summary[0] = absl::ascii_toupper(static_cast<unsigned char>(summary[0]));
    fix_.set_summary(std::move(summary));
    for (std::string& command : commands_) fix_.add_commands(std::move(command));
    AddActions();
    return std::move(fix_);
  }

  bool needs_summary = true;  // Its ranges each take a search.

 private:
  void Step(v1::FixKind kind, const std::string& words, const Commands& commands = {},
            bool needs_root = false) {
    // "install CUDA 11.2 and cuDNN 8.1" reads better without the second verb.
    const std::string verb = words.substr(0, words.find(' ') + 1);
    steps_.push_back(verb == last_verb_ ? words.substr(verb.size()) : words);
    last_verb_ = kind == v1::FIX_KIND_HARDWARE ? "" : verb;
    AppendCommands(commands, commands_);
    fix_.set_kind(std::max(fix_.kind(), kind));
    fix_.set_needs_root(fix_.needs_root() || needs_root);
  }

  std::string WhatWorks(Parts part) const {
    return needs_summary ? RequirementOf(matrix_, ValuesThatWork(question_, part)).summary() : "";
  }

  void AddActions() {
    std::vector<std::string> before = ToTerms(before_);
    std::vector<std::string> after = ToTerms(after_);
    const auto action_on = [&](const std::string& term) -> v1::Action& {
      const absl::string_view name =
          ProjectOf(absl::string_view(term).substr(0, term.find_first_of("=<>~!")));
      const auto found = std::ranges::find(*fix_.mutable_actions(), name, &v1::Action::name);
      if (found != fix_.mutable_actions()->end()) return *found;
      v1::Action& action = *fix_.add_actions();
      action.set_name(std::string(name));
      return action;
    };
    for (const std::string& term : after) {
      if (std::ranges::count(before, term) == 0) action_on(term).add_after(term);
    }
    for (const std::string& term : before) {
      if (std::ranges::count(after, term) == 0) action_on(term).add_before(term);
    }
    for (std::string& term : after) fix_.add_stack(std::move(term));
  }

  void AddHardware() {
    if (before_.arch && after_.arch != before_.arch)
      Step(v1::FIX_KIND_HARDWARE, StrCat("use an ", ArchName(a_.platform.arch), " host"));
    std::vector<std::string> added = OnlyIn(after_.instances, before_.instances);
    const bool is_instance = !added.empty();
    if (!is_instance) added = OnlyIn(after_.gpus, before_.gpus);
    if (added.empty()) {
      std::vector<std::string> dropped = OnlyIn(before_.gpus, after_.gpus);
      std::ranges::copy(OnlyIn(before_.instances, after_.instances), std::back_inserter(dropped));
      if (!dropped.empty()) Step(v1::FIX_KIND_HARDWARE, "do without the " + JoinWords(dropped));
      return;
    }
    Step(v1::FIX_KIND_HARDWARE,
         StrCat("use a GPU of ", WhatWorks(part::kGpu),
                is_instance ? ", such as that of " : ", such as the ", added[0]));
  }

  void AddSystem() {
    if (after_.os != before_.os) {
      Step(v1::FIX_KIND_DRIVER,
           os_ == Os::kWsl ? "run the Linux build under WSL 2" : "run it on Linux",
           os_ == Os::kWsl ? CommandsFor("wsl") : Commands(), true);
    }
    if (after_.glibc && after_.glibc != before_.glibc)
      Step(v1::FIX_KIND_DRIVER,
           StrCat("move to a Linux with glibc ", after_.glibc->ToString(), " or later"), {}, true);
    if (after_.node_image != before_.node_image) {
      const v1::PlatformDriver& row = matrix_.NodeImagesOf(after_).back()->platform_driver();
      Step(v1::FIX_KIND_DRIVER,
           StrCat(row.setting().empty() ? "move to " + after_.node_image
                                        : StrCat("set ", row.setting(), " to ", row.release()),
                  ", which has driver ", row.driver()));
    }
    if (after_.driver == before_.driver || !after_.driver) return;
    Step(v1::FIX_KIND_DRIVER,
         StrCat(before_.driver > after_.driver ? "change the " : "upgrade the ",
                os_ == Os::kLinux ? "" : "Windows ", "driver to ", WhatWorks(part::kDriver)),
         InstallDriver(matrix_, after_), true);
  }

  void AddImage() {
    if (after_.image == before_.image || a_.image == nullptr) return;
    const ImageContents& image = *a_.image;
    std::vector<std::string> holds;
    if (image.framework_version)
      holds.push_back(StrCat(TitleOf(image.framework), " ", image.framework_version->ToString()));
    if (image.cuda) holds.push_back("CUDA " + image.cuda->Series().ToString());
    if (image.cudnn)
      holds.push_back("cuDNN " + image.cudnn->Prefix(std::min(image.cudnn->size(), 2)).ToString());
    fix_.set_unconfirmed(!image.listed);
    Step(v1::FIX_KIND_IMAGE,
         StrCat("use the image ", image.name, holds.empty() ? "" : ", with " + JoinWords(holds),
                image.listed ? "" : " (tag unconfirmed)"),
         CommandsFor("image", {ShellQuote(after_.image)}, medium_));
  }

  void AddModules() {
    const std::vector<std::string> added = OnlyIn(after_.modules, before_.modules);
    const std::vector<std::string> removed = OnlyIn(before_.modules, after_.modules);
    if (added.empty()) return;
    Commands commands;
    for (const auto& [verb, names] : {std::pair("unload", &removed), {"load", &added}}) {
      const auto quote = [](std::string* out, const std::string& name) {
        *out += ShellQuote(name);
      };
      if (!names->empty())
        AppendCommands(
            CommandsFor("module", {std::string(verb), absl::StrJoin(*names, " ", quote)}, medium_),
            commands);
    }
    Step(v1::FIX_KIND_ENVIRONMENT,
         StrCat("load ", JoinWords(added),
                removed.empty() ? "" : " in place of " + JoinWords(removed)),
         commands);
  }

  void AddToolkit() {
    if (after_.cuda == before_.cuda || !after_.cuda) return;
    const Build* build = a_.SystemBuild();
    const bool compiles = !after_.source_builds.empty() || (after_.gcc && a_.slots.empty());
    const bool whole =
        (compiles || (build != nullptr && !build->tools.empty())) &&
        (!CondaToolkitHasCompiler(*after_.cuda) || (compiles && medium_ == Medium::kDockerfile));
    Step(v1::FIX_KIND_TOOLKIT,
         StrCat("install CUDA ", after_.cuda->ToString(), whole ? " from NVIDIA's repository" : ""),
         (whole ? InstallCudaToolkit : InstallCudaLibraries)(*after_.cuda, os_, medium_), whole);
  }

  void AddCudnn() {
    const Build* build = a_.SystemBuild();
    // Whatever cuDNN went with the old toolkit is unlikely to suit a new one.
    const bool follows_toolkit = after_.cuda && after_.cuda != before_.cuda && !a_.named_cudnn &&
                                 a_.image == nullptr && build != nullptr && build->cudnn;
    if (!follows_toolkit && (after_.cudnn == before_.cudnn || !after_.cudnn)) return;
    const WorkingValues series = ValuesThatWork(question_, part::kCudnn);
    // The unbroken run of series around the chosen one that all work.
    auto first = static_cast<std::size_t>(
        after_.cudnn
            ? std::ranges::find(series.values, after_.cudnn->Series()) - series.values.begin()
            : std::ranges::find(series.works, true) - series.works.begin());
    if (first == series.values.size()) return;
    std::size_t last = first;
    const auto joins = [&](std::size_t i) {
      return i < series.values.size() && series.works[i] &&
             series.values[i][0] == series.values[last][0];
    };
    while (joins(first - 1)) --first;
    while (joins(last + 1)) ++last;
    std::optional<Version> cuda = a_.named_cuda;
    if (a_.image != nullptr) FillIn(cuda, a_.image->cuda);
    if (build != nullptr && build->cuda) FillIn(cuda, {build->cuda->value});
    Step(a_.image != nullptr ? v1::FIX_KIND_TOOLKIT : v1::FIX_KIND_PACKAGE,
         StrCat("install cuDNN ", series.values[first].ToString(),
                last > first ? " to " + series.values[last].ToString() : ""),
         InstallCudnn(series.values[first], series.values[last], cuda, os_, medium_));
  }

  std::string Remarks(const Slot& slot, bool is_alone) const {
    const Build& build = *slot.builds[0];
    std::vector<std::string> remarks;
    for (const Slot& other : a_.slots) {
      if (other.required_by == a_.PartOf(slot) && !other.builds.empty() &&
          !FrameworkOf(other.name).empty())
        remarks.push_back("brings " + other.builds[0]->Label());
    }
    if (build.own_cuda) {
      remarks.push_back("brings its own CUDA " + build.own_cuda->Series().ToString());
    } else if (build.cuda && build.UsesSystemLibraries()) {
      remarks.push_back(StrCat(
          "for CUDA ", build.cuda->value.Prefix(std::min(build.cuda->value.size(), 2)).ToString(),
          after_.cudnn || !build.NeedsCudnn() ? "" : " and cuDNN " + build.DescribeCudnn()));
    }
    if (!a_.python && build.python && (is_alone || build.source != LibrarySource::kBound) &&
        (a_.image == nullptr || !a_.image->python))
      remarks.push_back("Python " + build.python->value.Describe());
    return remarks.empty() ? "" : " (" + absl::StrJoin(remarks, "; ") + ")";
  }

  // All that change are installed by one command, so that the installer resolves them together.
  void AddPackages() {
    // A new Python or system starts without any.
    const bool starts_anew = after_.python != before_.python || after_.os != before_.os;
    std::vector<const Build*> builds;
    bool reinstall = false;
    for (const Slot& slot : a_.slots) {
      if (slot.term == nullptr || slot.builds.empty() || slot.builds[0]->part_of_image) continue;
      const Build& build = *slot.builds[0];
      const std::vector<PackageTerm> old_terms = TermsOf(build.framework, before_);
      const bool is_changed = old_terms != TermsOf(build.framework, after_);
      if (is_changed || starts_anew) builds.push_back(&build);
      if (!is_changed) continue;
      reinstall |= build.is_default && a_.image != nullptr &&
                   a_.image->framework == build.framework &&
                   a_.image->framework_version == build.version;
      Commands removals;
      for (const PackageTerm& old : before_.packages) {
        if (AreOneForTwoCudas(build.framework, ProjectOf(old.name)))
          AppendCommands(CommandsFor("uninstall", {std::string(ProjectOf(old.name))}, medium_),
                         removals);
      }
      for (const PackageTerm& old : old_terms) {
        // Packages of one framework under different names write the same files, but for its parts.
        const std::string name(WithoutExtras(old.name));
        if (name != WithoutExtras(build.package) && !IsOfKind(build.framework, NameKind::kAnyBuild))
          AppendCommands(CommandsFor("uninstall", {name}, medium_), removals);
        // pip takes any installed variant for the plain version, and would do nothing. The
        // wheels for Jetson have that version too.
        reinstall |= old.name == build.package && old.version == build.version &&
                     (build.is_default || build.jetpack_cuda);
      }
      Step(v1::FIX_KIND_PACKAGE, StrCat("use ", build.Label(), Remarks(slot, builds.size() == 1)),
           removals);
    }
    // An installer left to itself would take the default build of what these bring.
    for (const Slot& slot : a_.slots) {
      if (slot.term != nullptr || slot.builds.empty() || slot.builds[0]->is_default ||
          slot.builds[0]->part_of_image)
        continue;
      if (std::ranges::any_of(a_.slots, [&](const Slot& by) {
            return (slot.required_by & a_.PartOf(by)) != 0 && !by.builds.empty() &&
                   std::ranges::count(builds, by.builds[0]) > 0;
          }))
        builds.push_back(slot.builds[0]);
    }
    if (!builds.empty()) AppendCommands(PipInstall(builds, after_, reinstall, medium_), commands_);
  }

  void AddRepairs(const Repairs& repairs) {
    std::vector<std::string> labels;
    Commands reinstall;
    for (const PackageTerm& package : repairs.damaged) {
      const std::optional<Build> build = matrix_.builds().Find(package, a_.platform);
      if (!build || std::ranges::count(after_.packages, package) == 0) continue;
      labels.push_back(build->Label());
      AppendCommands(PipInstall({&*build}, after_, true, medium_), reinstall);
    }
    if (!labels.empty()) {
      Step(v1::FIX_KIND_PACKAGE,
           StrCat("reinstall ", JoinWords(labels), labels.size() == 1 ? " with its" : " with their",
                  " own libraries, and keep other copies off LD_LIBRARY_PATH"),
           reinstall);
    }
    if (repairs.wrong_libcuda && repairs.compat_libcuda) {
      Step(v1::FIX_KIND_ENVIRONMENT,
           "take the compat folder off LD_LIBRARY_PATH, so that the driver's own libcuda loads",
           CommandsFor("no-compat", {}, medium_));
    } else if (repairs.wrong_libcuda && after_.driver == before_.driver) {
      Step(v1::FIX_KIND_DRIVER, "reboot, so that the kernel module matches the installed libcuda",
           CommandsFor("reboot"), true);
    }
  }

  const Matrix& matrix_;
  Stack before_;
  const Question& question_;
  const Stack& after_;
  const Assignment& a_;
  Os os_;
  Medium medium_;
  std::vector<std::string> steps_;
  std::string last_verb_;
  Commands commands_;
  v1::Fix fix_;
};

}  // namespace

v1::Fix DescribeChange(const Stack& before, const Question& after, Medium medium,
                       const Repairs* repairs) {
  return ChangeWriter(before, after, medium).Write(repairs);
}

v1::Fix OutlineChange(const Stack& before, const Question& after) {
  ChangeWriter writer(before, after, Medium::kShell);
  writer.needs_summary = false;
  v1::Fix fix = writer.Write(nullptr);
  fix.clear_summary();
  return fix;
}

void AppendLimit(const Question& after, v1::Fix& fix) {
  std::vector<Ground> grounds;
  Judge(after, &grounds);
  const auto limit = std::ranges::find(grounds, v1::SEVERITY_WARNING, &Ground::severity);
  if (limit != grounds.end())
    absl::StrAppend(fix.mutable_summary(), ". ", absl::StripSuffix(MessageOf(*limit), "."));
}

std::vector<const Build*> BuildsToInstall(const Question& question) {
  std::vector<const Build*> builds;
  for (const Slot& slot : question.newest().slots) {
    if (slot.package != nullptr && !slot.builds.empty() && !slot.builds[0]->part_of_image &&
        (slot.term != nullptr || slot.builds[0]->has_gpu_code))
      builds.push_back(slot.builds[0]);
  }
  return builds;
}

void SortFixes(std::vector<v1::Fix>& fixes) {
  std::ranges::stable_sort(fixes, {}, [](const v1::Fix& fix) {
    const v1::FixKind least = fix.far_step_back() ? v1::FIX_KIND_TOOLKIT : v1::FIX_KIND_UNSPECIFIED;
    return std::tuple(fix.unconfirmed(), std::max(fix.kind(), least), fix.far_step_back());
  });
}

}  // namespace gpucompat
