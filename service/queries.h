// The request layer: the service and the offline command line both answer through it.
#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/time/time.h"
#include "service/checker.h"
#include "service/query_api.h"

namespace gpucompat {

class EvidenceIndex;
class Matrix;

// Answers from one revision of the matrix. Safe to share between threads.
class Queries final : public QueryApi {
 public:
  // `evidence` is null where there is none, as offline.
  explicit Queries(std::shared_ptr<const Matrix> matrix,
                   std::shared_ptr<const EvidenceIndex> evidence = nullptr)
      : matrix_(std::move(matrix)), checker_(matrix_, std::move(evidence)) {}
  // For the same matrix, and cheaper than starting anew: see Checker.
  Queries WithEvidence(std::shared_ptr<const EvidenceIndex> evidence) const;

  absl::StatusOr<v1::CheckResponse> Check(const v1::CheckRequest& request) const override;
  absl::StatusOr<v1::BatchCheckResponse> BatchCheck(
      const v1::BatchCheckRequest& request) const override;
  absl::StatusOr<v1::SolveResponse> Solve(const v1::SolveRequest& request) const override;
  absl::StatusOr<v1::NeedsResponse> Needs(const v1::NeedsRequest& request) const override;
  absl::StatusOr<v1::DiagnoseResponse> Diagnose(const v1::DiagnoseRequest& request) const override;
  absl::StatusOr<v1::ListComponentsResponse> ListComponents(
      const v1::ListComponentsRequest& request) const override;
  absl::StatusOr<v1::ListFactsResponse> ListFacts(
      const v1::ListFactsRequest& request) const override;
  absl::StatusOr<v1::GetSnapshotResponse> GetSnapshot(
      const v1::GetSnapshotRequest& request) const override;

  // These ask `must_stop` often, and are Cancelled once it says so.
  absl::StatusOr<v1::SolveResponse> Solve(const v1::SolveRequest& request,
                                          absl::FunctionRef<bool()> must_stop) const;
  absl::StatusOr<v1::DiagnoseResponse> Diagnose(const v1::DiagnoseRequest& request,
                                                absl::FunctionRef<bool()> must_stop) const;

  const Checker& checker() const { return checker_; }
  const Matrix& matrix() const { return *matrix_; }
  const v1::Snapshot& snapshot() const;

 private:
  std::shared_ptr<const Matrix> matrix_;
  Checker checker_;
};

// The `matrix` field of an answer given at `now`.
v1::MatrixInfo DescribeMatrix(const v1::Snapshot& snapshot, absl::Time now);
absl::CivilDay Today();  // In UTC.

// CanonicalTermName of each.
absl::StatusOr<std::vector<std::string>> CanonicalNames(
    const google::protobuf::RepeatedPtrField<std::string>& names);

}  // namespace gpucompat
