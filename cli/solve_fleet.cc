#include "cli/solve_fleet.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "matrix/search/verdict.h"
#include "matrix/spec/terms.h"
#include "util/status.h"

namespace gpucompat {
namespace {

constexpr std::size_t kMaxKinds = 200;
constexpr std::uint32_t kChoicesForEachKind = 200;

struct HostKind {
  Stack host;
  std::string label;
};

struct Choice {
  v1::Solution solution;
  std::set<std::size_t> serves;  // Positions among the kinds.
};

// Adds to `chosen` at most `room` choices that serve all of `wanted`, each time the newest.
bool Cover(const std::vector<Choice>& choices, const std::set<std::size_t>& wanted,
           std::size_t room, std::vector<const Choice*>& chosen) {
  if (wanted.empty() || room == 0) return wanted.empty();
  for (const Choice& choice : choices) {
    if (!choice.serves.contains(*wanted.begin())) continue;
    std::set<std::size_t> rest;
    std::ranges::set_difference(wanted, choice.serves, std::inserter(rest, rest.end()));
    chosen.push_back(&choice);
    if (Cover(choices, rest, room - 1, chosen)) return true;
    chosen.pop_back();
  }
  return false;
}

class FleetSolver {
 public:
  FleetSolver(const QueryApi& queries, const v1::SolveRequest& request, std::vector<HostKind> kinds)
      : queries_(queries), request_(request), kinds_(std::move(kinds)) {}

  absl::StatusOr<v1::SolveResponse> Run() && {
    response_.set_verdict(v1::VERDICT_COMPATIBLE);
    ASSIGN_OR_RETURN(fixed_, ParseStack({request_.terms().begin(), request_.terms().end()}));
    for (std::size_t i = 0; i < kinds_.size(); ++i) RETURN_IF_ERROR(AddChoicesFor(i));
    std::vector<const Choice*> chosen;
    for (std::size_t room = 1; !Cover(choices_, wanted_, room, chosen);) ++room;
    for (const Choice* choice : chosen) {
      v1::Solution& solution = *response_.add_solutions() = choice->solution;
      for (const std::size_t kind : choice->serves) {
        if (wanted_.erase(kind) > 0) solution.add_hosts(kinds_[kind].label);
      }
      Worsen(solution.verdict());
    }
    return std::move(response_);
  }

 private:
  void Worsen(v1::Verdict verdict) {
    if (response_.verdict() != v1::VERDICT_INCOMPATIBLE)
      response_.set_verdict(
          verdict == v1::VERDICT_INCOMPATIBLE ? verdict : std::max(verdict, response_.verdict()));
  }

  absl::Status AddChoicesFor(std::size_t position) {
    const HostKind& kind = kinds_[position];
    v1::SolveRequest request = request_;
    request.clear_terms();
    for (std::string& term : ToTerms(OnHost(fixed_, kind.host))) request.add_terms(std::move(term));
    request.set_limit(kChoicesForEachKind);
    ASSIGN_OR_RETURN(v1::SolveResponse own, queries_.Solve(request));
    *response_.mutable_matrix() = own.matrix();
    const bool is_described = (kind.host.driver || !kind.host.node_image.empty()) &&
                              !(kind.host.gpus.empty() && kind.host.instances.empty());
    if (!is_described && Works(own.verdict())) {
      own.set_verdict(v1::VERDICT_UNKNOWN);
      own.add_findings()->set_severity(v1::SEVERITY_UNKNOWN);
      own.mutable_findings()->rbegin()->set_message(
          "The driver or GPU is not known. Name it with driver= or gpu=.");
    }
    if (!Works(own.verdict())) Worsen(own.verdict());
    for (v1::Finding& finding : *own.mutable_findings()) {
      finding.set_message(absl::StrCat(kind.label, ": ", finding.message()));
      *response_.add_findings() = std::move(finding);
    }
    if (!own.solutions().empty()) wanted_.insert(position);
    for (v1::Solution& solution : *own.mutable_solutions())
      RETURN_IF_ERROR(AddChoice(std::move(solution), position));
    return absl::OkStatus();
  }

  // A choice that serves no more kinds than an earlier, and so newer, one is of no use.
  absl::Status AddChoice(v1::Solution solution, std::size_t origin) {
    ASSIGN_OR_RETURN(Stack software,
                     ParseStack({solution.stack().begin(), solution.stack().end()}));
    software = WithoutHost(std::move(software));
    std::tie(software.arch, software.os) = std::tie(fixed_.arch, fixed_.os);
    const auto [known, is_new] = seen_.insert(ToTerms(software));
    if (!is_new) return absl::OkStatus();
    v1::BatchCheckRequest batch;
    for (const HostKind& kind : kinds_) {
      v1::CheckRequest& one = *batch.add_requests();
      for (std::string& term : ToTerms(OnHost(software, kind.host))) one.add_terms(std::move(term));
      one.set_verdict_only(true);
    }
    ASSIGN_OR_RETURN(const v1::BatchCheckResponse answers, queries_.BatchCheck(batch));
    Choice choice{std::move(solution), {origin}};
    for (std::size_t i = 0; i < kinds_.size(); ++i) {
      const v1::CheckResponse& answer = answers.results(static_cast<int>(i)).response();
      if (!Works(answer.verdict())) continue;
      choice.serves.insert(i);
      choice.solution.set_verdict(std::max(choice.solution.verdict(), answer.verdict()));
      for (const v1::Finding& finding : answer.findings()) {
        if (finding.severity() == v1::SEVERITY_WARNING &&
            std::ranges::count(choice.solution.conditions(), finding.message()) == 0)
          choice.solution.add_conditions(finding.message());
      }
    }
    choice.solution.mutable_stack()->Assign(known->begin(), known->end());
    if (std::ranges::none_of(choices_, [&](const Choice& other) {
          return std::ranges::includes(other.serves, choice.serves);
        }))
      choices_.push_back(std::move(choice));
    return absl::OkStatus();
  }

  const QueryApi& queries_;
  const v1::SolveRequest& request_;
  std::vector<HostKind> kinds_;
  Stack fixed_;
  std::set<std::vector<std::string>> seen_;
  std::vector<Choice> choices_;
  std::set<std::size_t> wanted_;  // The kinds that some choice serves.
  v1::SolveResponse response_;
};

}  // namespace

absl::StatusOr<v1::SolveResponse> SolveForFleet(const QueryApi& queries,
                                                const v1::SolveRequest& request,
                                                const TargetFleet& fleet) {
  for (const char* name : {"driver", "gpu", "instance"}) {
    if (std::ranges::count(request.names(), name) > 0)
      return absl::InvalidArgumentError(
          absl::StrCat("a fleet's hosts have their ", name, "; `needs` says which would do"));
  }
  std::map<std::vector<std::string>, std::pair<const Stack*, std::set<std::string>>> pools;
  for (const HostGroup& group : fleet.groups) {
    auto& [host, names] = pools[ToTerms(group.host)];
    host = &group.host;
    names.insert(group.pool);
  }
  if (pools.empty() || pools.size() > kMaxKinds)
    return absl::InvalidArgumentError(absl::StrCat(
        "solve takes 1 to ", kMaxKinds, " kinds of host, and these pools have ", pools.size()));
  std::vector<HostKind> kinds;
  kinds.reserve(pools.size());
  for (const auto& [terms, kind] : pools)
    kinds.push_back({*kind.first, absl::StrCat(absl::StrJoin(kind.second, ", "), " (",
                                               absl::StrJoin(terms, " "), ")")});
  return FleetSolver(queries, request, std::move(kinds)).Run();
}

}  // namespace gpucompat
