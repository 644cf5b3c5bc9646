// The questions that the matrix answers, whether here or on a server.
#pragma once

#include "absl/status/statusor.h"
#include "gpucompat/v1/diagnose.pb.h"
#include "gpucompat/v1/query.pb.h"

namespace gpucompat {

// A bad request is InvalidArgument and names what is wrong with it. All four verdicts are answers.
class QueryApi {
 public:
  virtual ~QueryApi() = default;

  virtual absl::StatusOr<v1::CheckResponse> Check(const v1::CheckRequest& request) const = 0;
  virtual absl::StatusOr<v1::BatchCheckResponse> BatchCheck(
      const v1::BatchCheckRequest& request) const = 0;
  virtual absl::StatusOr<v1::SolveResponse> Solve(const v1::SolveRequest& request) const = 0;
  virtual absl::StatusOr<v1::NeedsResponse> Needs(const v1::NeedsRequest& request) const = 0;
  virtual absl::StatusOr<v1::DiagnoseResponse> Diagnose(
      const v1::DiagnoseRequest& request) const = 0;
  virtual absl::StatusOr<v1::ListComponentsResponse> ListComponents(
      const v1::ListComponentsRequest& request) const = 0;
  virtual absl::StatusOr<v1::ListFactsResponse> ListFacts(
      const v1::ListFactsRequest& request) const = 0;
  virtual absl::StatusOr<v1::GetSnapshotResponse> GetSnapshot(
      const v1::GetSnapshotRequest& request) const = 0;
};

}  // namespace gpucompat
