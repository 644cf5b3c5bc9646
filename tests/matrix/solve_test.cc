#include "matrix/solve.h"

#include <algorithm>

#include "matrix/listing.h"
#include "tests/matrix/ask.h"

namespace gpucompat {
namespace {

using test::Bundled;
using test::IsError;
using test::Must;
using test::StackOf;
using testing::HasSubstr;

v1::SolveResponse Ask(std::vector<std::string> names, const std::string& terms,
                      std::size_t limit = 1000) {
  return Must(Solve(Bundled(), std::move(names), StackOf(terms), limit));
}

TEST(Solve, FindsBuildsThatCoverEveryGpu) {
  const v1::SolveResponse answer = Ask({"torch"}, "gpu=V100;gpu=RTX 5090");
  EXPECT_EQ(answer.solutions(0).terms(0), "torch=2.10.0+cu128");
  EXPECT_THAT(answer.ranges(0).values(), testing::Each(testing::ContainsRegex("cu12[89]")));
}

TEST(Solve, GivesRanges) {
  const v1::SolveResponse answer = Ask({"cuda", "cudnn"}, "tensorflow=2.11", 3);
  EXPECT_EQ(answer.ranges(0).summary(), "11.1 to 11.8");
  EXPECT_EQ(answer.ranges(1).summary(), "8.1 to 8.9");
  EXPECT_EQ(answer.solutions_size(), 3);
  EXPECT_TRUE(answer.truncated());
}

TEST(Solve, PassesOverNoImageThatWorks) {
  for (const std::string host : {"gpu=K80", "gpu=V100;driver=470.82.01", "gpu=RTX 5090",
                                 "gpu=A100;driver=535.104.05", "gpu=H100;python=3.10"}) {
    const v1::SolveResponse answer = Ask({"image"}, host, 1);
    ASSERT_EQ(answer.ranges_size(), 1) << host;
    for (const char* framework : {"tensorflow", "torch"}) {
      for (const ImageContents& image : Bundled().ImagesHolding(framework)) {
        const v1::Verdict verdict = Judge(Bundled(), StackOf(host + ";image=" + image.reference));
        EXPECT_EQ(std::ranges::count(answer.ranges(0).values(), image.reference) > 0,
                  verdict == v1::VERDICT_COMPATIBLE || verdict == v1::VERDICT_CONDITIONAL)
            << host << " " << image.reference;
      }
    }
  }
}

TEST(Solve, RanksUnconfirmedTagsLast) {
  const v1::SolveResponse answer = Ask({"image"}, "tensorflow=2.3;instance=ml.p2.xlarge");
  EXPECT_FALSE(answer.solutions(0).unconfirmed());
  EXPECT_THAT(answer.ranges(0).values(),
              testing::Contains(HasSubstr("tensorflow-training:2.3.1-gpu")));
  EXPECT_TRUE(std::ranges::is_sorted(answer.solutions(), {}, &v1::Solution::unconfirmed));
  for (const v1::Solution& solution : answer.solutions()) {
    EXPECT_EQ(solution.unconfirmed(),
              !Must(Bundled().images().Find(StackOf(solution.stack()).image)).listed);
  }
}

TEST(Solve, ATermOfTheSameNameNarrowsTheChoice) {
  EXPECT_THAT(Ask({"torch"}, "torch=2.7;gpu=RTX 5090").ranges(0).values(),
              testing::ElementsAre("2.7.0+cu128", "2.7.1+cu128"));
}

TEST(Solve, SaysWhyThereIsNoSolution) {
  const v1::SolveResponse none = Ask({"cuda"}, "tensorflow=2.18.0;gpu=K80");
  EXPECT_EQ(none.verdict(), v1::VERDICT_INCOMPATIBLE);
  EXPECT_EQ(none.findings(0).cause(), "gpu-too-old");
  EXPECT_EQ(Ask({"torch"}, "gpu=Voodoo").verdict(), v1::VERDICT_UNKNOWN);
  EXPECT_THAT(Solve(Bundled(), {"os"}, {}, 1).status(),
              IsError(absl::StatusCode::kInvalidArgument, "cannot solve for os"));
}

TEST(Listing, ACorrectionAndTheRowItOverridesBothStayVisible) {
  v1::ListFactsRequest request;
  request.set_kind("build");
  for (const char* filter : {"framework=tensorflow", "version=1.15", "variant=gpu", "os=linux"})
    request.add_filters(filter);
  std::map<std::string, bool> overridden;
  for (const v1::ListedFact& listed :
       WithProvenance(Bundled(), Must(SelectFacts(Bundled(), request)))) {
    overridden[listed.fact().build().cudnn().substr(0, 3)] = listed.overridden();
  }
  EXPECT_TRUE(overridden.at("7.4"));
  EXPECT_FALSE(overridden.at("7.6"));
  request.add_filters("colour=red");
  EXPECT_THAT(SelectFacts(Bundled(), request).status(),
              IsError(absl::StatusCode::kInvalidArgument, "unknown column \"colour\""));
}

}  // namespace
}  // namespace gpucompat
