#include "gate/gate.h"

#include <fnmatch.h>

#include <algorithm>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "gate/common_fixes.h"
#include "gate/reports.h"
#include "gate/since.h"
#include "gate/target.h"
#include "matrix/needs.h"
#include "matrix/spec/terms.h"
#include "util/command_line.h"
#include "util/status.h"
#include "util/text.h"

namespace gpucompat {
namespace {

using absl::StrCat;

constexpr absl::string_view kWaivedMark = "Waived until ";

using FindingKey = std::tuple<std::uint32_t, std::string, std::string>;
FindingKey KeyOf(const v1::Finding& finding) {
  return {finding.line(), finding.file(), finding.message()};
}

std::string Day(absl::Time time) { return absl::FormatTime("%Y-%m-%d", time, absl::UTCTimeZone()); }

class Decision {
 public:
  Decision(const Matrix& matrix, const std::optional<TargetFleet>& fleet, const Stack& terms,
           const HostReports& reports, const Policy& policy, absl::Time now)
      : matrix_(matrix),
        fleet_(fleet),
        policy_(policy),
        options_{.keep = policy.keep, .today = Day(now)} {
    groups_ =
        fleet ? fleet->groups : std::vector<HostGroup>{{.host = OnHost({}, terms), .hosts = 0}};
    for (const HostGroup& group : groups_)
      targets_.emplace_back(matrix, group, fleet ? &*fleet : nullptr, reports, policy, now);
    for (v1::Waiver waiver : policy.waivers) {
      waiver.set_state(waiver.expires() < options_.today ? v1::WAIVER_STATE_EXPIRED
                                                         : v1::WAIVER_STATE_UNUSED);
      *response_.add_waivers() = std::move(waiver);
    }
  }

  absl::StatusOr<v1::GateResponse> Run(const std::vector<Artifacts>& per_arch) && {
    for (const Artifacts& artifacts : per_arch) {
      for (std::size_t i = 0; i < artifacts.items.size(); ++i)
        RETURN_IF_ERROR(AddArtifact(artifacts, i));
    }
    if (std::ranges::any_of(per_arch,
                            [](const Artifacts& artifacts) { return artifacts.items.empty(); })) {
      AddGap("",
             "No GPU stack was found: no file here describes an image, an environment or a job.");
    }
    if (fleet_ && fleet_->pools.empty()) AddGap("", "The fleet has no pools.");
    std::set<std::string> with_hosts;
    for (const HostGroup& group : groups_) with_hosts.insert(group.pool);
    for (const std::string& pool : fleet_ ? fleet_->pools : std::vector<std::string>()) {
      if (!with_hosts.contains(pool)) AddGap(pool, StrCat("The pool ", pool, " has no hosts."));
    }
    ListSkipped(per_arch);
    GatherFindings();
    response_.set_dry_run(policy_.dry_run);
    response_.set_hosts(CountHosts([](const HostGroup&) { return true; }));
    response_.set_passing_hosts(response_.hosts() - CountHosts([&](const HostGroup& group) {
                                  return failing_.contains(&group) ||
                                         std::ranges::any_of(per_arch, [](const Artifacts& one) {
                                           return one.items.empty();
                                         });
                                }));
    std::vector<Stack> software;
    for (const auto& artifact : per_arch.front().items) software.push_back(artifact->software());
    *response_.mutable_needs() = NeedsOf(matrix_, software);
    return std::move(response_);
  }

 private:
  void AddGap(const std::string& pool, const std::string& message) {
    v1::GateRow& row = *response_.add_rows();
    row.set_pool(pool);
    *row.add_findings() =
        MakeFinding(v1::SEVERITY_UNKNOWN, "", pool.empty() ? Place() : fleet_->place, message);
    if (!pool.empty()) row.mutable_findings(0)->add_subjects(kPoolSubject);
    Decide(row, false);
  }

  // A file that is judged for one architecture is not skipped.
  void ListSkipped(const std::vector<Artifacts>& per_arch) {
    std::set<std::string> listed;
    if (per_arch.size() > 1) {
      for (const v1::GateRow& row : response_.rows()) listed.insert(row.subject());
    }
    for (const Artifacts& artifacts : per_arch) {
      for (const Mention& skipped : artifacts.skipped) {
        if (!listed.insert(Printable(skipped.place.file)).second) continue;
        v1::SkippedFile& file = *response_.add_skipped();
        file.set_file(Printable(skipped.place.file));
        file.set_reason(Printable(skipped.text));
      }
    }
  }

  // A host that is in several pools counts once.
  unsigned CountHosts(absl::FunctionRef<bool(const HostGroup&)> counts) const {
    std::set<absl::string_view> names;
    std::size_t unnamed = 0;
    for (const HostGroup& group : groups_) {
      if (!counts(group)) continue;
      names.insert(group.names.begin(), group.names.end());
      unnamed += static_cast<std::size_t>(
          std::max<std::ptrdiff_t>(0, group.hosts - std::ssize(group.names)));
    }
    return static_cast<unsigned>(names.size() + unnamed);
  }

  using Answers = std::map<std::vector<std::string>, v1::CheckResponse>;  // By the host's terms.

  // Pools often have the same kinds of host.
  absl::StatusOr<Answers> JudgeOnHosts(const Artifact& artifact, Arch arch,
                                       const CheckOptions& options) const {
    Answers answers;
    for (const HostGroup& group : groups_) {
      if (matrix_.PlatformOf(group.host).arch != arch) continue;
      const auto [answer, is_new] = answers.try_emplace(ToTerms(group.host));
      if (!is_new) continue;
      ASSIGN_OR_RETURN(answer->second, artifact.Judge(group.host, options));
    }
    return answers;
  }

  absl::Status AddLosses(const Artifacts& artifacts, std::size_t position, Answers& answers) const {
    const Artifact& artifact = *artifacts.items[position];
    const Artifact* earlier = artifacts.predecessors[position];
    std::optional<v1::Finding> remark;
    if (earlier == nullptr) {
      remark = MakeFinding(
          v1::SEVERITY_INFO, "", artifact.place(),
          StrCat("It is new since ", Quoted(artifacts.since), ", and takes nothing away."));
    } else {
      ASSIGN_OR_RETURN(const Answers before, JudgeOnHosts(*earlier, artifacts.arch,
                                                          {.fixes = false, .requirements = false}));
      const auto works = [](const Answers& all, const HostGroup& group) {
        const auto found = all.find(ToTerms(group.host));
        return found != all.end() &&
               std::ranges::none_of(found->second.findings(), [](const v1::Finding& finding) {
                 return finding.severity() > v1::SEVERITY_WARNING;
               });
      };
      const unsigned lost = CountHosts(
          [&](const HostGroup& group) { return works(before, group) && !works(answers, group); });
      remark = DescribeLosses(matrix_, *earlier, artifact, lost,
                              CountHosts([](const HostGroup&) { return true; }));
    }
    if (!remark) return absl::OkStatus();
    remark->add_subjects(kSinceSubject);
    for (auto& [host, answer] : answers) *answer.add_findings() = *remark;
    return absl::OkStatus();
  }

  // What was passed over may be run all the same, so where it would fail, the hosts get a warning.
  absl::Status WarnOfUnused(const Artifacts& artifacts, Answers& answers) const {
    for (const auto& unused : artifacts.unused) {
      ASSIGN_OR_RETURN(Answers own, JudgeOnHosts(*unused, artifacts.arch,
                                                 {.fixes = false, .requirements = false}));
      for (auto& [host, answer] : own) {
        const Conclusion conclusion = Conclude(*answer.mutable_findings());
        if (conclusion.verdict != v1::VERDICT_INCOMPATIBLE) continue;
        *answers.at(host).add_findings() =
            MakeFinding(v1::SEVERITY_WARNING, conclusion.cause, unused->place(),
                        StrCat("It is passed over, and would fail (", conclusion.cause,
                               "). Name it to gate it, or --exclude it."));
      }
    }
    return absl::OkStatus();
  }

  absl::Status AddArtifact(const Artifacts& artifacts, std::size_t position) {
    const Artifact& artifact = *artifacts.items[position];
    ASSIGN_OR_RETURN(Answers answers, JudgeOnHosts(artifact, artifacts.arch, options_));
    if (!artifacts.since.empty()) RETURN_IF_ERROR(AddLosses(artifacts, position, answers));
    if (position == 0) RETURN_IF_ERROR(WarnOfUnused(artifacts, answers));
    std::vector<JudgedRow> rows;
    for (const Target& target : targets_) {
      const Stack& host = target.group().host;
      if (matrix_.PlatformOf(host).arch != artifacts.arch) continue;
      const v1::GateRow& row = AddRow(artifact, target, answers.at(ToTerms(host)));
      if (!Works(row.verdict()) || target.set_aside()) failing_.insert(&target.group());
      if (!target.set_aside()) rows.push_back({host, &row});
    }
    ListUnresolved(artifact, rows);
    if (std::ranges::none_of(rows, [](const JudgedRow& one) {
          return one.row->verdict() == v1::VERDICT_INCOMPATIBLE;
        })) {
      return absl::OkStatus();
    }
    ASSIGN_OR_RETURN(std::vector<v1::Fix> fixes, CommonFixes(artifact, rows, options_));
    std::erase_if(fixes, [&](const v1::Fix& fix) { return HasFailedOnHosts(fix); });
    // What is not known of some hosts stays so, whatever is changed.
    std::vector<Stack> hosts;
    for (const JudgedRow& one : rows) {
      if (one.row->verdict() != v1::VERDICT_UNKNOWN) hosts.push_back(one.host);
    }
    artifact.RestateFixes(hosts, fixes);
    for (v1::Fix& fix : fixes) {
      // Subjects that share a line share its fixes.
      const Place place = artifact.PlaceOf(fix.actions().empty() ? "" : fix.actions(0).name());
      const std::string commands = absl::StrJoin(fix.commands(), "\n");
      if (!commands.empty() &&
          !offered_.emplace(fix.edits().empty() ? place.ToString() : "", commands).second)
        continue;
      fix.set_summary(StrCat(Printable(artifact.name()), ": ", fix.summary()));
      *response_.add_fixes() = std::move(fix);
    }
    if (fixes.empty()) {
      response_.set_no_fix_reason(
          StrCat("No known change to ", Printable(artifact.name()),
                 rows.size() > 1 ? " suits every pool." : " makes it work."));
    }
    return absl::OkStatus();
  }

  bool HasFailedOnHosts(const v1::Fix& fix) const {
    const absl::StatusOr<Stack> after = ParseStack({fix.stack().begin(), fix.stack().end()});
    return after.ok() && fix.kind() < v1::FIX_KIND_DRIVER &&
           std::ranges::any_of(
               targets_,
               [&](const Target& target) {
                 return !target.set_aside() && target.Condemns(*after);
               });
  }

  const v1::GateRow& AddRow(const Artifact& artifact, const Target& target,
                            v1::CheckResponse judged) {
    const HostGroup& group = target.group();
    const bool verified = target.Weigh(artifact.place(), options_, judged);
    v1::GateRow& row = *response_.add_rows();
    row.set_subject(Printable(artifact.name()));
    row.set_pool(group.pool);
    row.set_gpu(
        absl::StrJoin(group.host.gpus.empty() ? group.host.instances : group.host.gpus, ", "));
    if (group.host.driver) row.set_driver(group.host.driver->ToString());
    if (!group.host.driver) row.set_driver(group.host.node_image);
    row.set_hosts(static_cast<std::uint32_t>(group.hosts));
    row.mutable_host_names()->Add(group.names.begin(), group.names.end());
    *row.mutable_stack() = judged.stack();
    *row.mutable_findings() = judged.findings();
    *row.mutable_fixes() = judged.fixes();
    *row.mutable_requirements() = judged.requirements();
    *row.mutable_evidence() = judged.evidence();
    row.set_set_aside(target.set_aside());
    Decide(row, verified);
    return row;
  }

  // Returns whether some waiver accepts the finding.
  bool Waive(v1::Finding& finding, const v1::GateRow& row) {
    for (v1::Waiver& waiver : *response_.mutable_waivers()) {
      const auto names = [&](const std::string& file) {
        return fnmatch(waiver.file().c_str(), file.c_str(), 0) == 0 ||
               absl::EndsWith(file, "/" + waiver.file());
      };
      const bool matches =
          (finding.severity() == v1::SEVERITY_UNKNOWN && waiver.cause() == kUnknownCause) ||
          (finding.severity() != v1::SEVERITY_INFO && waiver.cause() == finding.cause());
      if (!matches || waiver.state() == v1::WAIVER_STATE_EXPIRED ||
          (!waiver.pool().empty() && waiver.pool() != row.pool()) ||
          (!waiver.file().empty() && !names(finding.file()) && !names(row.subject()))) {
        continue;
      }
      waiver.set_state(v1::WAIVER_STATE_APPLIED);
      if (std::ranges::none_of(waiver.waived(), [&](const v1::Finding& other) {
            return KeyOf(other) == KeyOf(finding);
          })) {
        *waiver.add_waived() = finding;
      }
      finding.set_severity(v1::SEVERITY_WARNING);
      finding.set_message(
          StrCat(kWaivedMark, waiver.expires(), " (", waiver.reason(), "): ", finding.message()));
      return true;
    }
    return false;
  }

  void Decide(v1::GateRow& row, bool verified) {
    const bool was_sound = Works(Conclude(*row.mutable_findings()).verdict);
    bool has_limit = false;
    for (v1::Finding& finding : *row.mutable_findings()) {
      if (!row.set_aside() && !Waive(finding, row))
        has_limit |= finding.severity() == v1::SEVERITY_WARNING;
    }
    Conclusion conclusion = Conclude(*row.mutable_findings());
    row.set_verdict(conclusion.verdict);
    row.set_cause(std::move(conclusion.cause));
    if (conclusion.verdict != v1::VERDICT_INCOMPATIBLE) row.clear_fixes();
    if (!was_sound) row.clear_requirements();
    const bool tested =
        conclusion.verdict == v1::VERDICT_COMPATIBLE &&
        std::ranges::count(row.findings(), v1::BASIS_TESTED, &v1::Finding::basis) > 0;
    if (conclusion.verdict != v1::VERDICT_UNKNOWN) {
      row.set_basis((verified && was_sound) || row.findings(0).basis() == v1::BASIS_VERIFIED
                        ? v1::BASIS_VERIFIED
                    : tested ? v1::BASIS_TESTED
                             : v1::BASIS_DERIVED);
    }
    // Demanding evidence is pointless if its absence is allowed.
    const bool allows_unknown = policy_.allow_unknown && (verified || !policy_.require_verified);
    row.set_refused(conclusion.verdict == v1::VERDICT_INCOMPATIBLE ||
                    (conclusion.verdict == v1::VERDICT_UNKNOWN && !allows_unknown) ||
                    (policy_.strict && has_limit));
    response_.set_refused(response_.refused() || row.refused());
  }

  void ListUnresolved(const Artifact& artifact, const std::vector<JudgedRow>& rows) {
    for (const Unresolved& doubt : artifact.unresolved()) {
      v1::Finding finding = MakeFinding(v1::SEVERITY_UNKNOWN, "", doubt.place, doubt.message);
      const auto is_it = [&](const v1::Finding& other) {
        return other.line() == finding.line() && other.file() == finding.file() &&
               absl::EndsWith(other.message(), finding.message());
      };
      if (std::ranges::none_of(rows, [&](const JudgedRow& one) {
            return std::ranges::any_of(one.row->findings(), is_it);
          })) {
        finding.set_severity(v1::SEVERITY_INFO);
      }
      if (unresolved_.insert(KeyOf(finding)).second)
        *response_.add_unresolved() = std::move(finding);
    }
  }

  // Each finding once, with its pools if it does not hold for all.
  void GatherFindings() {
    auto& findings = *response_.mutable_findings();
    std::vector<std::set<std::string>> pools;
    std::map<FindingKey, std::size_t> positions;
    for (const v1::GateRow& row : response_.rows()) {
      for (const v1::Finding& finding : row.findings()) {
        const std::size_t at =
            positions.try_emplace(KeyOf(finding), positions.size()).first->second;
        if (at == pools.size()) *findings.Add() = finding;
        pools.resize(static_cast<std::size_t>(findings.size()));
        pools[at].insert(row.pool());
      }
    }
    for (std::size_t i = 0; fleet_ && i < pools.size(); ++i) {
      std::string& message = *findings[static_cast<int>(i)].mutable_message();
      if (pools[i].size() >= fleet_->pools.size() || pools[i].contains("") ||
          IsAboutAPool(findings[static_cast<int>(i)]))
        continue;
      absl::StrAppend(&message, pools[i].size() > 1 ? " (pools " : " (pool ",
                      absl::StrJoin(pools[i], ", "), ")");
    }
    Conclusion conclusion = Conclude(findings);
    response_.set_verdict(conclusion.verdict);
    response_.set_cause(std::move(conclusion.cause));
  }

  const Matrix& matrix_;
  const std::optional<TargetFleet>& fleet_;
  const Policy& policy_;
  CheckOptions options_;
  std::vector<HostGroup> groups_;
  std::vector<Target> targets_;  // One for each group.
  std::set<const HostGroup*> failing_;
  std::set<FindingKey> unresolved_;
  std::set<std::pair<std::string, std::string>> offered_;
  v1::GateResponse response_;
};

}  // namespace

std::set<Arch> ArchitecturesOf(const Matrix& matrix, const std::optional<TargetFleet>& fleet,
                               const Stack& terms) {
  if (!fleet || fleet->groups.empty()) return {matrix.PlatformOf(terms).arch};
  std::set<Arch> found;
  for (const HostGroup& group : fleet->groups) found.insert(matrix.PlatformOf(group.host).arch);
  return found;
}

absl::StatusOr<v1::GateResponse> Gate(const Matrix& matrix, const std::vector<Artifacts>& per_arch,
                                      const std::optional<TargetFleet>& fleet, const Stack& terms,
                                      const HostReports& reports, const Policy& policy,
                                      absl::Time now) {
  return Decision(matrix, fleet, terms, reports, policy, now).Run(per_arch);
}

bool AwaitsEvidence(const v1::GateResponse& response) {
  return response.verdict() == v1::VERDICT_UNKNOWN &&
         std::ranges::all_of(response.findings(), [](const v1::Finding& finding) {
           return finding.severity() != v1::SEVERITY_UNKNOWN || IsAboutAPool(finding);
         });
}

int GateExitCode(const v1::GateResponse& response) {
  if (!response.refused() || response.dry_run()) return kExitWorks;
  return response.verdict() == v1::VERDICT_UNKNOWN ? kExitUnknown : kExitIncompatible;
}

}  // namespace gpucompat
