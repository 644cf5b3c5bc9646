#include "service/checker.h"

#include <array>
#include <utility>

#include "absl/time/time.h"
#include "google/protobuf/io/coded_stream.h"
#include "matrix/check.h"
#include "matrix/evidence/evidence.h"
#include "matrix/spec/terms.h"
#include "service/queries.h"
#include "util/status.h"
#include "util/text.h"

namespace gpucompat {
namespace {

constexpr int kMaxBatch = 1000;
constexpr std::size_t kCacheBytes = std::size_t{32} << 20U;

// The key of what holds for the whole day, and the start of every other key.
std::string DayKey(absl::CivilDay today) { return absl::StrCat(today - absl::CivilDay(), ":"); }

std::string RequestKey(const std::string& encoded, absl::CivilDay today) {
  return absl::StrCat(DayKey(today), "?", encoded);
}

// Appends a string, or an encoded message, as a field of the encoded `message`.
void AppendField(int field, const std::string& value, std::string& message) {
  using google::protobuf::io::CodedOutputStream;
  constexpr std::uint32_t kLengthDelimited = 2;
  std::array<std::uint8_t, 16> header{};
  std::uint8_t* end = CodedOutputStream::WriteTagToArray(
      static_cast<std::uint32_t>(field) << 3U | kLengthDelimited, header.data());
  end = CodedOutputStream::WriteVarint64ToArray(value.size(), end);
  message.append(header.data(), end);
  message += value;
}

}  // namespace

Checker::Checker(std::shared_ptr<const Matrix> matrix,
                 std::shared_ptr<const EvidenceIndex> evidence)
    : matrix_(std::move(matrix)),
      evidence_(std::move(evidence)),
      published_(std::make_shared<ReplyCache>(kCacheBytes)),
      weighed_(!HasEvidence() ? published_ : std::make_shared<ReplyCache>(kCacheBytes)) {}

Checker Checker::WithEvidence(std::shared_ptr<const EvidenceIndex> evidence) const {
  Checker checker(matrix_, std::move(evidence));
  checker.published_ = published_;
  if (!checker.HasEvidence()) checker.weighed_ = published_;
  return checker;
}

bool Checker::HasEvidence() const {
  return evidence_ != nullptr && !evidence_->by_project().empty();
}

absl::StatusOr<ReplyCache::Bytes> Checker::Answer(const v1::CheckRequest& request,
                                                  absl::CivilDay today) const {
  const std::string key = RequestKey(request.SerializeAsString(), today);
  if (ReplyCache::Bytes known = weighed_->Find(key)) return known;

  ASSIGN_OR_RETURN(const Stack stack, ParseStack({request.terms().begin(), request.terms().end()}));
  absl::StatusOr<std::vector<std::string>> keep = CanonicalNames(request.keep());
  RETURN_IF_ERROR(Annotate(keep.status(), "keep"));
  RETURN_IF_ERROR(CheckNames(*matrix_, stack, *keep));
  const CheckOptions options{.keep = *std::move(keep),
                             .fixes = !request.verdict_only(),
                             .requirements = !request.verdict_only(),
                             .today = absl::FormatCivilTime(today)};
  v1::CheckResponse response;
  ReplyCache::Bytes published = HasEvidence() ? published_->Find(key) : nullptr;
  if (published == nullptr || !response.ParseFromString(*published)) {
    response = gpucompat::Check(*matrix_, stack, options);
    published = published_->Add(key, response.SerializeAsString());
  }
  if (!HasEvidence()) return published;
  ApplyEvidence(*matrix_, *evidence_, stack, options, response);
  return weighed_->Add(key, response.SerializeAsString());
}

std::string Checker::WithMatrixInfo(int field, absl::CivilDay today,
                                    const std::string& message) const {
  const std::string key = DayKey(today);
  ReplyCache::Bytes info = published_->Find(key);
  if (info == nullptr) {
    const absl::Time start = absl::FromCivil(today, absl::UTCTimeZone());
    info = published_->Add(key, DescribeMatrix(matrix_->summary(), start).SerializeAsString());
  }
  std::string last;
  AppendField(field, *info, last);
  return absl::StrCat(message, last);
}

absl::StatusOr<std::string> Checker::Check(const v1::CheckRequest& request,
                                           absl::CivilDay today) const {
  ASSIGN_OR_RETURN(const ReplyCache::Bytes answer, Answer(request, today));
  return WithMatrixInfo(v1::CheckResponse::kMatrixFieldNumber, today, *answer);
}

std::optional<std::string> Checker::Recall(const std::string& request, absl::CivilDay today) const {
  const ReplyCache::Bytes answer = weighed_->Find(RequestKey(request, today));
  if (answer == nullptr) return std::nullopt;
  return WithMatrixInfo(v1::CheckResponse::kMatrixFieldNumber, today, *answer);
}

absl::StatusOr<std::string> Checker::BatchCheck(const v1::BatchCheckRequest& request,
                                                absl::CivilDay today,
                                                absl::FunctionRef<bool()> abandoned) const {
  if (request.requests_size() > kMaxBatch) {
    return absl::InvalidArgumentError(
        absl::StrCat(request.requests_size(), " requests are more than the limit of ", kMaxBatch));
  }
  std::string reply;
  std::string result;
  for (const v1::CheckRequest& question : request.requests()) {
    if (abandoned()) return absl::CancelledError("the caller has gone");
    result.clear();
    if (const absl::StatusOr<ReplyCache::Bytes> answer = Answer(question, today); answer.ok()) {
      AppendField(v1::BatchCheckResult::kResponseFieldNumber, **answer, result);
    } else {
      AppendField(v1::BatchCheckResult::kErrorFieldNumber, Printable(answer.status().message()),
                  result);
    }
    AppendField(v1::BatchCheckResponse::kResultsFieldNumber, result, reply);
  }
  return WithMatrixInfo(v1::BatchCheckResponse::kMatrixFieldNumber, today, reply);
}

}  // namespace gpucompat
