#include "service/calls.h"

#include <sched.h>

#include <algorithm>
#include <type_traits>

#include "service/fleet/fleet.h"
#include "service/live_queries.h"
#include "service/source_history.h"
#include "util/status.h"

namespace gpucompat {
namespace {

constexpr std::size_t kKiB = 1024;
constexpr std::size_t kMemoryForRequests = 128 * kKiB * kKiB;

std::size_t Cores() {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof(allowed), &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
}

// A check cannot yield, and the hardest take a good part of a second, so there are turns to spare.
WorkQueue::Limits ForChecks() {
  return {.at_work = std::min<std::size_t>(4 * Cores(), 64),
          .under_way = 1024,
          .waiting_per_connection = 1024,
          .working_bytes = 16 * kKiB};
}

// Leaves a core to all else, and gives way on the others. The lowest priority would starve it on a
// machine that has other work.
WorkQueue::Limits ForLongWork() {
  return {.at_work = std::clamp<std::size_t>(Cores() - 1, 1, 16),
          .under_way = 256,
          .waiting_per_connection = 64,
          .working_bytes = 256 * kKiB,
          .niceness = 5};
}

WorkQueue::Limits ForDatabase(std::size_t at_work) {
  return {.at_work = at_work,
          .under_way = 512,
          .waiting_per_connection = 512,
          .working_bytes = 16 * kKiB};
}

// The bytes by which a solve grows until it next asks whether to stop, as measured on wide ones.
// They grow fastest while they gather their choices.
std::size_t GrowthOfSolve(std::size_t times_asked) {
  constexpr std::size_t kWhileGathering = 1024;
  return (times_asked < kWhileGathering ? 12 : 4) * kKiB;
}

}  // namespace

// `answer` gives a Response, or the same encoded.
template <typename Response, typename Request, typename Answer>
void Calls::Add(const char* name, WorkQueue& queue, Answer answer) {
  const auto encoded = [answer](const google::protobuf::Message& request, const std::string& secret,
                                Job& job) -> absl::StatusOr<std::string> {
    ASSIGN_OR_RETURN(auto response, answer(static_cast<const Request&>(request), secret, job));
    if constexpr (std::is_same_v<decltype(response), Response>) {
      return response.SerializeAsString();
    } else {
      return response;
    }
  };
  calls_[name] = {&queue, &Request::default_instance(), Response::descriptor(), encoded};
}

Calls::Calls(const LiveQueries& queries, Fleet& fleet, SourceHistory& history)
    : queries_(queries),
      memory_(std::make_shared<Quota>(kMemoryForRequests)),
      checks_(ForChecks(), *memory_),
      long_work_(ForLongWork(), *memory_),
      uploads_(ForDatabase(48), *memory_),
      database_reads_(ForDatabase(16), *memory_) {
  const auto add_listing = [&]<typename Response, typename Request>(
                               const char* name, WorkQueue& queue,
                               absl::StatusOr<Response> (Queries::*list)(const Request&) const) {
    Add<Response, Request>(name, queue, [&queries, list](const Request& request, auto&, Job&) {
      return std::invoke(list, *queries.Current(), request);
    });
  };
  const auto add_fleet_call = [&]<typename Response, typename Request>(
                                  const char* name, WorkQueue& queue,
                                  absl::StatusOr<Response> (Fleet::*call)(const std::string&,
                                                                          const Request&)) {
    Add<Response, Request>(name, queue, [&fleet, call](const Request& request, auto& secret, Job&) {
      return std::invoke(call, fleet, secret, request);
    });
  };

  Add<v1::CheckResponse, v1::CheckRequest>("Check", checks_, [&](auto& request, auto&, Job&) {
    return queries.Current()->checker().Check(request, Today());
  });
  add_listing("ListComponents", checks_, &Queries::ListComponents);

  Add<v1::BatchCheckResponse, v1::BatchCheckRequest>(
      "BatchCheck", long_work_, [&](auto& request, auto&, Job& job) {
        return queries.Current()->checker().BatchCheck(request, Today(),
                                                       [&] { return job.MustStop(); });
      });
  Add<v1::SolveResponse, v1::SolveRequest>("Solve", long_work_,
                                           [&](auto& request, auto&, Job& job) {
                                             absl::Status room;
                                             std::size_t asked = 0;
                                             auto response = queries.Current()->Solve(request, [&] {
                                               room.Update(job.Reserve(GrowthOfSolve(asked++)));
                                               return !room.ok() || job.MustStop();
                                             });
                                             return room.ok() ? std::move(response) : room;
                                           });
  Add<v1::DiagnoseResponse, v1::DiagnoseRequest>(
      "Diagnose", long_work_, [&](auto& request, auto&, Job& job) {
        return queries.Current()->Diagnose(request, [&] { return job.MustStop(); });
      });
  add_listing("Needs", long_work_, &Queries::Needs);
  add_listing("ListFacts", long_work_, &Queries::ListFacts);
  add_listing("GetSnapshot", long_work_, &Queries::GetSnapshot);

  add_fleet_call("Enrol", uploads_, &Fleet::Enrol);
  add_fleet_call("UploadReport", uploads_, &Fleet::UploadReport);

  add_fleet_call("ListResults", database_reads_, &Fleet::ListResults);
  add_fleet_call("ListHosts", database_reads_, &Fleet::ListHosts);
  add_fleet_call("ListPools", database_reads_, &Fleet::ListPools);
  Add<v1::ListSourcesResponse, v1::ListSourcesRequest>(
      "ListSources", database_reads_,
      [&](auto& request, auto&, Job&) { return history.List(*queries.Current(), request); });
}

std::optional<std::string> Calls::RecallCheck(const std::string& request) const {
  return queries_.Current()->checker().Recall(request, Today());
}

}  // namespace gpucompat
