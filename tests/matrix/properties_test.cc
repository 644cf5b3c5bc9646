// Laws that hold for every stack, tried on seeded random ones.
#include <algorithm>
#include <random>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "data/bundled.h"
#include "matrix/causes.h"
#include "matrix/listing.h"
#include "matrix/rules/rules.h"
#include "matrix/solve.h"
#include "matrix/spec/terms.h"
#include "tests/matrix/ask.h"

namespace gpucompat {
namespace {

using test::Bundled;
using test::Messages;
using test::Must;
using test::StackOf;

class Properties : public testing::Test {
 protected:
  bool OneIn(unsigned chances) { return random_() % chances == 0; }

  std::string RandomTerm(const std::string& name) {
    std::vector<v1::Component>& components = components_[name];
    if (components.empty()) components = Must(ListComponents(Bundled(), name));
    const v1::Component& component = components[random_() % components.size()];
    return component.name() + "=" + component.value();
  }

  // Each name but those in `without` is there by its own chance.
  Stack RandomStack(const std::vector<std::string>& without = {}) {
    const std::pair<const char*, unsigned> chances[] = {
        {"tensorflow", 3}, {"torch", 4},    {"jax", 8},    {"onnxruntime", 8}, {"cuda", 3},
        {"cudnn", 4},      {"driver", 2},   {"gpu", 2},    {"gpu", 9},         {"python", 4},
        {"image", 7},      {"instance", 9}, {"module", 12}};
    Stack stack;
    for (const auto& [name, chance] : chances) {
      if (OneIn(chance) && std::ranges::count(without, name) == 0)
        Must(AddTerm(RandomTerm(name), stack));
    }
    if (OneIn(6)) stack.os = OneIn(2) ? Os::kWindows : Os::kWsl;
    if (OneIn(20)) stack.arch = Arch::kAarch64;
    return stack;
  }

  static std::string Show(const Stack& stack) { return absl::StrJoin(ToTerms(stack), ";"); }

  std::mt19937 random_{20261225};
  std::map<std::string, std::vector<v1::Component>> components_;
};

TEST_F(Properties, UnderAQuarterOfTheFactsAboutPackagesAreCurated) {
  using Kind = v1::Fact;
  int all = 0;
  int curated = 0;
  for (const Kind::KindCase kind : {Kind::kWheel, Kind::kRelease, Kind::kPackage, Kind::kBuild,
                                    Kind::kBuildNeeds, Kind::kBuildTargets, Kind::kPin}) {
    for (const FactRef fact : Bundled().facts().Of(kind)) {
      ++all;
      curated += Bundled().facts().IsCurated(fact) ? 1 : 0;
    }
  }
  EXPECT_LT(4 * curated, all);
}

TEST_F(Properties, EveryTestedGpuRowWorksUnlessASourcedExceptionSaysOtherwise) {
  int rows = 0;
  for (const FactRef fact : Bundled().facts().Of(v1::Fact::kBuild)) {
    const v1::Build& row = fact->build();
    if (!row.tested() || row.variant() == "cpu" || Bundled().facts().IsCurated(fact)) continue;
    ++rows;
    const Version version = VersionCell(row.version());
    const std::string package = row.framework() == "tensorflow" && version < Version{2, 1}
                                    ? "tensorflow-gpu"
                                    : row.framework();
    Stack stack =
        StackOf(package + "=" + row.version() + ";cuda=" + row.cuda() + ";os=" + row.os());
    const Build build = Must(Bundled().builds().Find(stack.packages[0], stack.platform()));
    // A table's bare cuDNN major means the minor that was current then.
    stack.cudnn = VersionCell(row.cudnn()).size() == 1 ? build.cudnn->value.Series()
                                                       : VersionCell(row.cudnn());
    const v1::CheckResponse answer =
        Check(Bundled(), stack, {.fixes = false, .requirements = false});
    const bool excepted = (answer.cause() == cause::kCudnnMismatch && !build.corrections.empty()) ||
                          (Works(answer.verdict()) && build.works_with != nullptr);
    EXPECT_TRUE(answer.verdict() == v1::VERDICT_COMPATIBLE || excepted)
        << Show(stack) << "\n"
        << Messages(answer.findings());
  }
  EXPECT_GT(rows, 50);
}

TEST_F(Properties, AnAnswerAgreesWithItsGroundsAndEveryFixPassesCheck) {
  int fixes = 0;
  for (int round = 0; round < 600; ++round) {
    const Stack stack = RandomStack();
    SCOPED_TRACE(Show(stack));
    ASSERT_EQ(Must(ParseStack(ToTerms(stack))), stack);
    const v1::CheckResponse answer = Check(Bundled(), stack);
    ASSERT_EQ(answer.verdict(), Judge(Bundled(), stack)) << Messages(answer.findings());
    if (answer.verdict() != v1::VERDICT_INCOMPATIBLE) continue;
    ASSERT_THAT(cause::kByPrecedence, testing::Contains(absl::string_view(answer.cause())));
    ASSERT_FALSE(answer.findings(0).sources().empty());
    ASSERT_NE(answer.fixes().empty(), answer.no_fix_reason().empty());
    for (const v1::Fix& fix : answer.fixes()) {
      ++fixes;
      const Stack after = StackOf(fix.stack());
      ASSERT_TRUE(Works(Judge(Bundled(), after))) << Show(after);
      // A fix leaves out only what it says that it did not judge.
      ASSERT_TRUE(after.packages.size() >= stack.packages.size() ||
                  absl::StrContains(fix.summary(), "may have to change with it"));
      ASSERT_TRUE(after.driver || !stack.driver);
    }
  }
  EXPECT_GT(fixes, 300);
}

TEST_F(Properties, AnAnswerDoesNotDependOnEarlierQuestions) {
  for (const char* terms :
       {"torch=2.6.0", "torch=2.6.00", "torch=2.6.0+cu118", "torch=2.6.0;os=windows",
        "torch=2.6.0;arch=aarch64", "jax=0.4.20", "jax=0.4.20;cudnn=8.9", "jax=0.4.20;cuda=11.2",
        "jax=0.4.20;cuda=12.0"}) {
    const auto fresh = Must(Matrix::Create({std::shared_ptr<void>(), &Bundled().snapshot()}));
    EXPECT_EQ(Check(Bundled(), StackOf(terms)).DebugString(),
              Check(*fresh, StackOf(terms)).DebugString());
  }
}

TEST_F(Properties, FactsThatAreLeftEncodedGiveTheSameAnswers) {
  const auto partly = Matrix::Open(EncodedBundledSnapshot());
  for (int round = 0; round < 100; ++round) {
    const Stack stack = round == 0 ? StackOf("vllm;flash-attn;gpu=T4") : RandomStack();
    ASSERT_EQ(Check(*partly, stack).DebugString(), Check(Bundled(), stack).DebugString());
  }
}

TEST_F(Properties, EverySolutionPassesCheck) {
  const std::vector<std::string> names = {"tensorflow", "torch", "jax",      "onnxruntime",
                                          "cuda",       "cudnn", "driver",   "python",
                                          "gpu",        "image", "instance", "module"};
  int solutions = 0;
  for (std::size_t round = 0; round < 144; ++round) {
    std::vector<std::string> asked = {names[round % names.size()]};
    if (asked[0] != "cuda" && OneIn(8)) asked.emplace_back("cuda");
    const v1::SolveResponse answer = Must(Solve(Bundled(), asked, RandomStack(asked), 30));
    for (const v1::Solution& solution : answer.solutions()) {
      ++solutions;
      ASSERT_TRUE(Works(Judge(Bundled(), StackOf(solution.stack()))))
          << absl::StrJoin(solution.stack(), ";");
    }
  }
  EXPECT_GT(solutions, 300);
}

TEST_F(Properties, NamingAPartThatWasLeftOutNeverMendsAStack) {
  int broken = 0;
  for (int round = 0; round < 6000; ++round) {
    const std::string name =
        std::vector{"driver", "gpu", "python"}[static_cast<std::size_t>(round % 3)];
    // An image or module that brings a Python has not left it out.
    const Stack stack = RandomStack(name == "python" ? std::vector<std::string>{name, "image"}
                                                     : std::vector<std::string>{name});
    if (Judge(Bundled(), stack) != v1::VERDICT_INCOMPATIBLE) continue;
    ++broken;
    for (int attempt = 0; attempt < 10; ++attempt) {
      Stack named = stack;
      Must(AddTerm(RandomTerm(name), named));
      ASSERT_FALSE(Works(Judge(Bundled(), named))) << Show(stack) << " became " << Show(named);
    }
  }
  EXPECT_GT(broken, 1000);
}

// The rules take a variant of these, which is not read, to serve the GPUs of its torch.
TEST(Companions, DefaultWheelsServeEveryGpuOfTheirTorch) {
  int compared = 0;
  for (const char* name : {"torchvision", "torchaudio"}) {
    for (const Version& release : Bundled().builds().Releases(name)) {
      const std::optional<Build> build = Bundled().builds().Find({name, release}, {});
      if (!build || !build->gpu_code) continue;
      for (const Need& need : build->needs()) {
        if (need.project != "torch" || !need.specifier.Exact()) continue;
        const Build torch = Must(Bundled().builds().Find({"torch", *need.specifier.Exact()}, {}));
        for (const GpuTarget& target : torch.gpu_code->cubins) {
          EXPECT_TRUE(Serves(build->gpu_code->cubins, target.capability, false))
              << name << " " << release.ToString() << " " << target.capability.ToString();
        }
        ++compared;
      }
    }
  }
  EXPECT_GT(compared, 30);
}

}  // namespace
}  // namespace gpucompat
