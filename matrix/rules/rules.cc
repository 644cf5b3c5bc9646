#include "matrix/rules/rules.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "matrix/spec/names.h"

namespace gpucompat {
namespace {

using namespace part;  // NOLINT(google-build-using-namespace): the tables below are made of them.

// A rule may read no part but its `reads` and its packages, except to word a finding. Its kReleases
// are those of its own packages.
template <typename Function>
struct Rule {
  Parts reads;
  Function* check;
  bool of_installer = false;
  Parts after = 0;  // It runs once these have their values too, though no other value would help.
};

constexpr Parts kLibcuda = kDriver | kImageStart | kRuntime;

constexpr std::array<Rule<HostRule>, 11> kHostRules = {{
    {kDriver, CheckLibcudaMatches},
    {kDriver | kGpu, CheckDriverKnowsGpus},
    {kGpu, CheckPlatformHasGpus},
    {kImage, CheckImageArch},
    {kImage | kGpu, CheckJetsonImage},
    {kImage, CheckImage},
    {kImageStart | kGpu, CheckImageServesGpus},
    {kLibcuda, CheckImageAdmitsDriver},
    {kLibcuda | kGpu, CheckImageStarts},
    {kEnvironment | kToolkit | kImageLibraries, CheckCompilers},
    {kGpu, CheckCompiledTargets},
}};

// Of the system's toolkit and cuDNN, only a process that takes them reads them.
constexpr std::array<Rule<ProcessRule>, 17> kProcessRules = {{
    {0, CheckBuild},
    {kGpu, CheckJetsonBuild},
    {kGpu, CheckGpuCode},
    {kPython, CheckPython, true},
    {kGlibc, CheckManylinux, true},
    {kGlibc, CheckGlibc},
    {kEnvironment, CheckNeighbours},
    {kReleases, CheckKnowledge, false, kEnvironment},
    {kToolkit | kGpu, CheckCudaReach},
    {kToolkit | kLibcuda, CheckDriverRunsCuda},
    {kToolkit | kBuildLibraries, CheckSonames},
    {kToolkit | kImageLibraries | kBuildLibraries, CheckToolkitLevel},
    {kCudnn | kBuildLibraries, CheckCudnn},
    {kToolkit | kCudnn | kBuildLibraries, CheckCudnnToolkit},
    {kToolkit | kCudnn | kLibcuda | kBuildLibraries, CheckCudnnDriver},
    {kToolkit | kCudnn | kGpu | kBuildLibraries, CheckLibrariesReach},
    {kGpu | kLibcuda, CheckPtx},
}};

constexpr std::array<Rule<PairRule>, 6> kPairRules = {{
    {kBuildPythons, CheckSharedPython, true},
    {kBuildLibraries, CheckSharedWheels, true},
    {kReleases, CheckRequirements, true},
    {kReleases | kPython, CheckRequirementsByPython, true},
    {kBuildLibraries, CheckCudnnFiles},
    {kReleases, CheckBinding},
}};

using Valued = std::uint64_t;   // The parts that have a value of their own.
using RuleSet = std::uint32_t;  // Positions in one of those tables, as bits.

// Which rules of a table wait for which parts of the host. Every step of a search asks this.
class Readers {
 public:
  template <typename Table>
  constexpr explicit Readers(const Table& rules) {
    for (std::size_t i = 0; i < rules.size(); ++i) {
      const auto parts = static_cast<Valued>(rules[i].reads | rules[i].after);
      for (Valued byte = 0; byte < low_.size(); ++byte) {
        low_[byte] |= RuleSet{(parts & byte) != 0} << i;
        high_[byte] |= RuleSet{(parts >> 8U & byte) != 0} << i;
      }
      all |= RuleSet{1} << i;
      of_installer |= RuleSet{rules[i].of_installer} << i;
    }
  }
  constexpr RuleSet Of(Valued parts) const {
    return low_[parts & UINT8_MAX] | high_[parts >> 8U & UINT8_MAX];
  }

  RuleSet all = 0, of_installer = 0;

 private:
  std::array<RuleSet, 256> low_{}, high_{};
};
constexpr Readers kHostReaders(kHostRules);
constexpr Readers kProcessReaders(kProcessRules);

// Where the system lacks a library, one that another package brings and has loaded will do.
void Borrow(const Assignment& a, GpuProcess& process) {
  const Build& build = *process.build;
  const bool has_cuda =
      !a.cuda || !build.cuda ||
      (a.cuda->version[0] == build.cuda->value[0] && a.cuda->level >= ToolkitLevel::kRuntime);
  const bool has_cudnn =
      !build.NeedsCudnn() ||
      (a.cudnn ? build.AcceptsCudnn(*a.cudnn) : a.image == nullptr || a.image->has_cudnn);
  for (const Slot& slot : a.slots) {
    const Build* other = slot.build;
    if (other == nullptr || !slot.MayLend() || !other->own_cuda || !build.cuda ||
        (*other->own_cuda)[0] != build.cuda->value[0] ||
        (!other->UsesWheels() && !other->part_of_image))
      continue;
    if (!has_cuda) process.cuda_lender = other;
    if (!has_cudnn && other->own_cudnn && build.AcceptsCudnn(*other->own_cudnn))
      process.cudnn_lender = other;
  }
  if (process.cuda_lender != nullptr) process.cuda = &*process.cuda_lender->own_cuda;
  if (process.cudnn_lender != nullptr) process.cudnn = &*process.cudnn_lender->own_cudnn;
}

GpuProcess ProcessOf(const Assignment& a, const Slot* slot) {
  GpuProcess process{slot, slot == nullptr ? nullptr : slot->build};
  const Build* build = process.build;
  if (build != nullptr && !build->UsesSystemLibraries()) {
    if (build->has_gpu_code) process.cuda = PointerTo(build->own_cuda);
    if (build->has_gpu_code) process.cudnn = PointerTo(build->own_cudnn);
    return process;
  }
  // Without a fitting toolkit, the host is judged against the one that the build asks for.
  if (build != nullptr && build->cuda) process.cuda = &build->cuda->value;
  if (a.cuda && a.cuda->level != ToolkitLevel::kNone) process.cuda = &a.cuda->version;
  if (build == nullptr || build->NeedsCudnn()) process.cudnn = PointerTo(a.cudnn);
  if (build != nullptr && build->may_borrow) Borrow(a, process);
  return process;
}

class RuleRunner {
 public:
  RuleRunner(const Assignment& a, Parts added, v1::Severity tolerated, bool installer_only,
             Report& report)
      : a_(a),
        added_(static_cast<Valued>(added)),
        open_(~static_cast<Valued>(a.chosen)),
        tolerated_(tolerated),
        only_(installer_only),
        report_(report) {}

  [[gnu::always_inline]] std::optional<Refusal> Run() {
    const bool adds_host = (added_ & ~kPackages) != 0;
    for (RuleSet due = only_ ? 0 : kHostReaders.Of(added_) & ~kHostReaders.Of(open_); due != 0;
         due &= due - 1) {
      const Rule<HostRule>& rule = kHostRules[std::countr_zero(due)];
      rule.check(a_, report_);
      if (Refuses(rule.reads, 0)) return refusal_;
    }
    bool uses_gpu = false;
    for (const Slot& slot : a_.slots) {
      const Parts own = a_.PartOf(slot);
      if ((open_ & own) != 0) continue;
      uses_gpu |= slot.build->has_gpu_code || slot.build->is_cpu_build;
      if (((adds_host || (added_ & own) != 0) && RefusesProcess(&slot)) ||
          ((added_ & (kPackages | kPython)) != 0 && RefusesPairs(slot)))
        return refusal_;
    }
    if (!uses_gpu && adds_host && RefusesProcess(nullptr)) return refusal_;
    return std::nullopt;
  }

 private:
  bool IsDue(Parts reads) const {
    return (static_cast<Valued>(reads) & added_) != 0 && (static_cast<Valued>(reads) & open_) == 0;
  }

  // After a rule has run.
  bool Refuses(Parts reads, Parts packages) {
    if (report_.worst() <= tolerated_) return false;
    refusal_ = {reads & ~(kReleases ^ ReleasesOf(packages)), report_.worst()};
    return true;
  }

  bool RefusesProcess(const Slot* slot) {
    const Build* build = slot == nullptr ? nullptr : slot->build;
    const Valued unread =
        build != nullptr && !build->UsesSystemLibraries() ? kToolkit | kCudnn | kImageLibraries : 0;
    const Valued borrowed = build != nullptr && build->may_borrow ? kLenders | kImageLibraries : 0;
    // What was seen to be missing is told from a wrong version by what is installed.
    const auto always = static_cast<Valued>(
        build == nullptr ? kEnvironment
                         : a_.PartOf(*slot) | (build->observed == nullptr ? 0 : kToolkit | kCudnn));
    if ((always & open_) != 0) return false;
    const auto scope = [=](Parts reads) {
      const Parts own = reads & ~Parts{unread};
      return own | always | ((own & (kToolkit | kCudnn)) != 0 ? borrowed : 0);
    };
    const auto readers = [=](Valued parts) {
      return kProcessReaders.Of((parts & ~unread) |
                                ((parts & borrowed) != 0 ? Valued{kToolkit | kCudnn} : 0));
    };
    const bool is_new = (always & added_) != 0;
    RuleSet due = (is_new ? kProcessReaders.all : readers(added_)) & ~readers(open_);
    if (only_) due &= kProcessReaders.of_installer;
    const GpuProcess process = ProcessOf(a_, slot);
    for (; due != 0; due &= due - 1) {
      const Rule<ProcessRule>& rule = kProcessRules[std::countr_zero(due)];
      rule.check(a_, process, report_);
      if (report_.worst() > tolerated_) return Refuses(scope(rule.reads), always);
    }
    const auto refuses = [&](const KnownIssue& issue) {
      const Parts reads = scope(issue.reads) | (issue.system_cudnn.is_any() ? 0 : kCudnn);
      if (!IsDue(reads)) return false;
      // An installer passes over a release whose requirements it cannot find.
      if (only_ && (issue.reads != 0 || issue.row().cause() != cause::kPackageConflict))
        return false;
      CheckKnownIssue(a_, process, issue, report_);
      return Refuses(reads | kBuildLibraries, 0);
    };
    const auto may_be_due =
        [woken = is_new ? ~Valued{0} : added_ & (borrowed | kCudnn), added = added_ & ~unread,
         open = (open_ & ~unread) |
                (a_.image == nullptr ? Valued{kImageName} : 0)](const KnownIssue& issue) {
          const auto reads = static_cast<Valued>(issue.reads);
          return ((reads & added) | woken) != 0 && (reads & open) == 0;
        };
    if (!only_ && (build == nullptr || build->has_gpu_code)) {
      for (const KnownIssue& issue : a_.matrix->builds().general_issues()) {
        if (may_be_due(issue) && refuses(issue)) return true;
      }
    }
    return build != nullptr && std::ranges::any_of(build->issues, [&](const KnownIssue* issue) {
             return may_be_due(*issue) && refuses(*issue);
           });
  }

  bool RefusesPairs(const Slot& slot) {
    for (const Slot* other = a_.slots.data(); other != &slot; ++other) {
      const Parts both = a_.PartOf(slot) | a_.PartOf(*other);
      if ((added_ & (both | kPython)) == 0) continue;
      for (const Rule<PairRule>& rule : kPairRules) {
        if (!IsDue(rule.reads | both) || (only_ && !rule.of_installer)) continue;
        rule.check(a_, *other, slot, report_);
        if (Refuses(rule.reads | both, both)) return true;
      }
    }
    return false;
  }

  const Assignment& a_;
  Valued added_, open_;
  v1::Severity tolerated_;
  bool only_;
  Report& report_;
  Refusal refusal_{};
};

}  // namespace

bool Slot::Takes(const Need& need) const {
  return need.if_extras.empty() ||
         (name.back() == ']' &&
          std::ranges::find_first_of(need.if_extras, ExtrasOf(name)) != need.if_extras.end());
}

const Slot* Assignment::FindSlot(absl::string_view project) const {
  const auto* found = std::ranges::find_if(slots, [&](const Slot& slot) {
    return (slot.package != nullptr ? slot.package->name() : ProjectOf(slot.name)) == project;
  });
  return found == slots.end() ? nullptr : found;
}

const Slot* Assignment::SystemUser(bool of_cudnn) const {
  const auto* found = std::ranges::find_if(slots, [&](const Slot& slot) {
    return slot.build != nullptr && slot.build->UsesSystemLibraries() &&
           (!of_cudnn || slot.build->NeedsCudnn());
  });
  return found == slots.end() ? nullptr : found;
}

const Build* Assignment::SystemBuild() const {
  for (const Slot& slot : slots) {
    const auto* user = std::ranges::find_if(slot.builds, &Build::UsesSystemLibraries);
    if (user != slot.builds.end()) return *user;
  }
  return nullptr;
}

std::optional<Refusal> ApplyRules(const Assignment& a, Parts added, v1::Severity tolerated,
                                  bool installer_only, Report& report) {
  return RuleRunner(a, added, tolerated, installer_only, report).Run();
}

void ExplainRules(Assignment a, Report& report) {
  const Parts valued = std::exchange(a.chosen, 0);
  for (const Parts step :
       {kImage | kPackages | kEnvironment | kLenders | kPython | kGlibc | kRuntime, kToolkit,
        kDriver, kCudnn, kGpu}) {
    a.chosen |= step & valued;
    ApplyRules(a, step, v1::SEVERITY_ERROR, false, report);
    Report alone;
    if ((step & (kToolkit | kCudnn)) == 0 ||
        !ApplyRules(a, step, v1::SEVERITY_UNKNOWN, false, alone))
      continue;
    if (step == kToolkit) a.cuda.reset();
    if (step == kCudnn) a.cudnn.reset();
  }
}

}  // namespace gpucompat
