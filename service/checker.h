// Check and BatchCheck in protobuf's wire format, from memory where they were asked before.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/civil_time.h"
#include "gpucompat/v1/query.pb.h"
#include "service/reply_cache.h"

namespace gpucompat {

class EvidenceIndex;
class Matrix;

// An answer follows from the request, the matrix, the evidence and the day, and from nothing else.
// The matrix and the evidence never change here and the day is part of each key, so nothing that
// is remembered can go stale. Safe to share between threads.
class Checker {
 public:
  // `evidence` is null where there is none, as offline.
  Checker(std::shared_ptr<const Matrix> matrix, std::shared_ptr<const EvidenceIndex> evidence);
  // For the same matrix. What the published facts said, the costly part, stays remembered.
  Checker WithEvidence(std::shared_ptr<const EvidenceIndex> evidence) const;

  // An encoded CheckResponse.
  absl::StatusOr<std::string> Check(const v1::CheckRequest& request, absl::CivilDay today) const;
  // The same for an encoded request, if it is remembered in that encoding. It takes a microsecond.
  std::optional<std::string> Recall(const std::string& request, absl::CivilDay today) const;
  // An encoded BatchCheckResponse. Cancelled once `abandoned` says that nobody waits for it.
  absl::StatusOr<std::string> BatchCheck(const v1::BatchCheckRequest& request, absl::CivilDay today,
                                         absl::FunctionRef<bool()> abandoned) const;

  const EvidenceIndex* evidence() const { return evidence_.get(); }

 private:
  bool HasEvidence() const;
  // Without the field `matrix`.
  absl::StatusOr<ReplyCache::Bytes> Answer(const v1::CheckRequest& request,
                                           absl::CivilDay today) const;
  std::string WithMatrixInfo(int field, absl::CivilDay today, const std::string& message) const;

  std::shared_ptr<const Matrix> matrix_;
  std::shared_ptr<const EvidenceIndex> evidence_;
  std::shared_ptr<ReplyCache> published_;
  std::shared_ptr<ReplyCache> weighed_;  // With the evidence; `published_` if there is none.
};

}  // namespace gpucompat
