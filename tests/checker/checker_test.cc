#include "service/checker.h"

#include "data/bundled.h"
#include "gpucompat/v1/fleet.pb.h"
#include "matrix/check.h"
#include "matrix/evidence/index.h"
#include "matrix/spec/terms.h"
#include "tests/support/support.h"

namespace gpucompat {
namespace {

constexpr absl::CivilDay kToday(2026, 12, 1);
const std::vector<std::string> kWorking = {"torch=2.1.0+cu121", "driver=535.104.05", "gpu=A100"};

std::shared_ptr<const Matrix> SharedMatrix() {
  static const auto kMatrix = *Matrix::Create({&BundledSnapshot(), [](auto*) {}});
  return kMatrix;
}

v1::CheckRequest Request(const std::vector<std::string>& terms) {
  v1::CheckRequest request;
  for (const std::string& term : terms) request.add_terms(term);
  return request;
}

v1::CheckResponse Ask(const Checker& checker, const v1::CheckRequest& request,
                      absl::CivilDay day = kToday) {
  v1::CheckResponse response;
  EXPECT_TRUE(response.ParseFromString(checker.Check(request, day).value()));
  return response;
}

std::shared_ptr<const EvidenceIndex> FailuresOnTwoHosts() {
  v1::StackOutcome outcome;
  for (const std::string& term : kWorking) outcome.add_stack(term);
  outcome.set_cause("no-kernel-image");
  outcome.set_time("2026-11-30T00:00:00Z");
  const std::map<std::string, std::vector<v1::StackOutcome>> outcomes = {{"a", {outcome}},
                                                                         {"b", {outcome}}};
  return std::make_shared<const EvidenceIndex>(outcomes, kToday);
}

TEST(Checker, RecallsExactlyWhatTheRulesSaid) {
  const Checker checker(SharedMatrix(), nullptr);
  const std::vector<std::string> terms = {"tensorflow=2.3.0", "cuda=10.0"};
  EXPECT_EQ(checker.Recall(Request(terms).SerializeAsString(), kToday), std::nullopt);
  v1::CheckResponse first = Ask(checker, Request(terms));
  EXPECT_EQ(checker.Recall(Request(terms).SerializeAsString(), kToday),
            checker.Check(Request(terms), kToday).value());
  EXPECT_EQ(first.matrix().revision(), BundledSnapshot().revision());
  first.clear_matrix();
  EXPECT_EQ(first.DebugString(), Check(*SharedMatrix(), *ParseStack(terms), {}).DebugString());
}

TEST(Checker, TellsApartRequestsThatDifferOnlyInOptions) {
  const Checker checker(SharedMatrix(), nullptr);
  v1::CheckRequest request = Request({"tensorflow=2.3.0", "cuda=10.0"});
  const std::string free = Ask(checker, request).fixes(0).summary();
  request.add_keep("tensorflow");
  EXPECT_NE(Ask(checker, request).fixes(0).summary(), free);
  request.set_verdict_only(true);
  EXPECT_EQ(Ask(checker, request).fixes_size(), 0);
}

TEST(Checker, AgesTheMatrixWithTheDay) {
  const Checker checker(SharedMatrix(), nullptr);
  const absl::CivilDay day(2100, 1, 1);
  const auto age = [&](absl::CivilDay when) {
    return Ask(checker, Request(kWorking), when).matrix().sources(0).age_days();
  };
  EXPECT_EQ(age(day) + 1, age(day + 1));
}

TEST(Checker, NewEvidenceChangesARememberedAnswer) {
  const Checker before(SharedMatrix(), nullptr);
  ASSERT_EQ(Ask(before, Request(kWorking)).verdict(), v1::VERDICT_COMPATIBLE);
  const Checker after = before.WithEvidence(FailuresOnTwoHosts());
  EXPECT_EQ(after.Recall(Request(kWorking).SerializeAsString(), kToday), std::nullopt);
  EXPECT_NE(Ask(after, Request(kWorking)).verdict(), v1::VERDICT_COMPATIBLE);
  EXPECT_EQ(Ask(before, Request(kWorking)).verdict(), v1::VERDICT_COMPATIBLE);
  EXPECT_EQ(Ask(after.WithEvidence(nullptr), Request(kWorking)).verdict(), v1::VERDICT_COMPATIBLE);
}

TEST(Checker, StopsABatchOnceItsCallerHasGone) {
  const Checker checker(SharedMatrix(), nullptr);
  v1::BatchCheckRequest batch;
  *batch.add_requests() = Request({"cuda=11.8"});
  *batch.add_requests() = Request({"cuda=12.1"});
  int asked = 0;
  EXPECT_TRUE(
      absl::IsCancelled(checker.BatchCheck(batch, kToday, [&] { return ++asked > 1; }).status()));
  EXPECT_NE(checker.Recall(batch.requests(0).SerializeAsString(), kToday), std::nullopt);
  EXPECT_EQ(checker.Recall(batch.requests(1).SerializeAsString(), kToday), std::nullopt);
}

TEST(ReplyCache, StaysWithinItsSizeAndKeepsWhatIsAskedFor) {
  ReplyCache cache(100'000);
  cache.Add("favourite", "kept");
  for (int i = 0; i < 1000; ++i) {
    cache.Add(std::to_string(i), std::string(1000, 'x'));
    ASSERT_NE(cache.Find("favourite"), nullptr) << i;
  }
  int held = 0;
  for (int i = 999; i >= 0; --i) held += cache.Find(std::to_string(i)) == nullptr ? 0 : 1;
  EXPECT_GT(held, 0);
  EXPECT_LE(held, 100);
  EXPECT_EQ(cache.Add("huge", std::string(200'000, 'x'))->size(), 200'000U);
  EXPECT_EQ(cache.Find("huge"), nullptr);
}

}  // namespace
}  // namespace gpucompat
