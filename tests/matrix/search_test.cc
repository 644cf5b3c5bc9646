// The search against trying every stack, on small random matrices.
#include <algorithm>
#include <map>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "matrix/solve.h"
#include "matrix/spec/terms.h"
#include "tests/matrix/ask.h"
#include "tests/matrix/small_matrix.h"

namespace gpucompat {
namespace {

using test::Must;

using Terms = std::map<std::string, std::string>;  // A value for each name that has one.

// Cheapest first. A step back of more than two series comes after a toolkit.
enum Rank { kPackage = 1, kImage, kToolkit, kFarBack, kDriver, kHardware };

class BruteForce : public testing::Test {
 protected:
  void NewMatrix() {
    matrix_ = test::MatrixOfRows(test::RandomRows(random_));
    values_ = {{"cuda", {"11.8", "12.1", "12.8"}},
               {"cudnn", {"8.9", "9.1"}},
               {"driver", {"450.1", "470.1", "525.1", "570.1"}},
               {"gpu", {"Board A", "Board B", "Board C", "Board D"}}};
    for (const Version& python : matrix_->builds().pythons())
      values_["python"].push_back(python.ToString());
    for (const ImageContents& image : matrix_->images().bases())
      values_["image"].push_back(image.reference);
    for (const char* package : {"engine", "addon", "kernels"})
      values_[package] = {"1.0.0", "1.1.0", "1.1.1", "1.2.0", "1.3.0"};
  }

  Terms RandomTerms(const std::vector<std::string>& names) {
    Terms terms;
    for (const std::string& name : names)
      terms[name] = values_[name][random_() % values_[name].size()];
    return terms;
  }

  std::vector<std::string> RandomNames() {
    const std::vector<std::vector<std::string>> choices = {
        {"engine", "addon"},          {"addon"},
        {"kernels", "cuda", "cudnn"}, {"engine", "kernels", "cuda", "cudnn"},
        {"kernels", "image"},         {"addon", "image"},
        {"kernels", "addon", "cuda"}};
    std::vector<std::string> names = choices[random_() % choices.size()];
    names.insert(names.end(), {"python", "driver", "gpu"});
    return names;
  }

  static Stack StackOf(const Terms& terms) {
    std::vector<std::string> words;
    words.reserve(terms.size());
    for (const auto& [name, value] : terms) words.push_back(absl::StrCat(name, "=", value));
    return Must(ParseStack(words));
  }
  static std::string Show(const Terms& terms) {
    return absl::StrJoin(terms, " ", absl::PairFormatter("="));
  }
  bool Passes(const Terms& terms) const { return Works(Judge(*matrix_, StackOf(terms))); }

  // Visits `terms` with every value, or as it is, for each of `names`.
  void ForEach(Terms terms, absl::Span<const std::string> names,
               const std::function<void(const Terms&)>& visit) {
    if (names.empty()) return visit(terms);
    const std::string present = terms.contains(names[0]) ? terms[names[0]] : "";
    if (std::ranges::count(values_[names[0]], present) == 0)
      ForEach(terms, names.subspan(1), visit);
    for (const std::string& value : values_[names[0]]) {
      terms[names[0]] = value;
      ForEach(terms, names.subspan(1), visit);
    }
  }

  // The dearest kind of change, and the parts that changed. Pinning what a changed package or
  // Python requires is no further part.
  static std::pair<int, std::set<std::string>> CostOf(const Terms& before, const Terms& after) {
    std::pair<int, std::set<std::string>> cost;
    for (const auto& [name, value] : after) {
      const bool is_new = !before.contains(name);
      if (!is_new && before.at(name) == value) continue;
      int rank = name == "gpu"      ? kHardware
                 : name == "driver" ? kDriver
                 : name == "cuda"   ? kToolkit
                 : name == "image"  ? kImage
                                    : kPackage;
      if (name == "cudnn" && after.contains("image")) rank = kToolkit;
      if (IsPackageName(name) && !is_new && before.at(name)[2] - value[2] > 2) {
        rank = kFarBack;
        cost.second.insert("");
      }
      cost.first = std::max(cost.first, rank);
      cost.second.insert(name);
    }
    if (!before.contains("engine") &&
        (cost.second.contains("addon") || cost.second.contains("python")))
      cost.second.erase("engine");
    return cost;
  }
  static std::size_t Count(const std::set<std::string>& parts) {
    return parts.size() - parts.count("");
  }

  // Every stack that a fix may lead to and that works.
  std::vector<Terms> AllFixes(const Terms& broken, const std::vector<std::string>& keep) {
    std::vector<std::string> names;
    for (const auto& [name, unused] : values_) {
      const bool applies = broken.contains(name) ||
                           (name == "engine" && broken.contains("addon")) ||
                           (broken.contains("image") && (name == "cuda" || name == "cudnn"));
      if (applies && name != "image" && std::ranges::count(keep, name) == 0) names.push_back(name);
    }
    std::vector<Terms> fixes;
    const auto add = [&](const Terms& terms) {
      if (Passes(terms)) fixes.push_back(terms);
    };
    ForEach(broken, names, add);
    if (!broken.contains("image") && !broken.contains("cuda")) return fixes;
    if (broken.contains("cuda"))
      std::erase_if(names, [](const std::string& name) { return name.starts_with("cud"); });
    for (const std::string& image : values_["image"]) {
      const bool has_less = broken.contains("image") &&
                            absl::StrContains(broken.at("image"), "-devel-") &&
                            absl::StrContains(image, "-base-");
      Terms moved = broken;
      moved.erase("cuda");
      moved.erase("cudnn");
      moved["image"] = image;
      if (!has_less) ForEach(moved, names, add);
    }
    return fixes;
  }

  std::mt19937 random_{20261231};
  std::shared_ptr<const Matrix> matrix_;
  std::map<std::string, std::vector<std::string>> values_;
};

TEST_F(BruteForce, FindsAFixOfEveryKindThatHasOneAndNoneIsCheaper) {
  int with_fixes = 0;
  int without = 0;
  for (int round = 0; round < 150; ++round) {
    NewMatrix();
    const std::vector<std::string> names = RandomNames();
    Terms broken = RandomTerms(names);
    // A short version, which stands for two patches that require different releases.
    if (round % 3 == 0) broken[names[0]] = "1.1";
    std::vector<std::string> keep;
    std::ranges::copy_if(names, std::back_inserter(keep), [&](const std::string& name) {
      return name != "image" && !name.starts_with("cud") && random_() % 5 < 2;
    });
    const v1::CheckResponse answer = Check(*matrix_, StackOf(broken), {.keep = keep});
    if (answer.verdict() != v1::VERDICT_INCOMPATIBLE) continue;
    SCOPED_TRACE(
        absl::StrCat("round ", round, ": ", Show(broken), ", keeping ", absl::StrJoin(keep, " ")));

    std::set<std::pair<int, std::set<std::string>>> costs;
    const std::vector<Terms> fixes = AllFixes(broken, keep);
    for (const Terms& fix : fixes) costs.insert(CostOf(broken, fix));
    // Of each kind, the fewest parts in a fix that holds no other.
    std::map<int, std::size_t> wanted;
    for (const auto& [rank, parts] : costs) {
      const auto is_within = [&, &all = parts](const auto& other) {
        return other.second != all && std::ranges::includes(all, other.second);
      };
      if (std::ranges::any_of(costs, is_within)) continue;
      std::size_t& fewest = wanted.try_emplace(rank, Count(parts)).first->second;
      fewest = std::min(fewest, Count(parts));
    }

    std::map<int, std::size_t> offered;
    for (const v1::Fix& fix : answer.fixes()) {
      Terms after;
      for (const std::string& term : fix.stack())
        after[term.substr(0, term.find('='))] = term.substr(term.find('=') + 1);
      ASSERT_TRUE(Passes(after)) << Show(after);
      const auto [rank, parts] = CostOf(broken, after);
      ASSERT_TRUE(offered.empty() || rank >= offered.rbegin()->first) << Show(after);
      offered.try_emplace(rank, Count(parts));
      // One package by itself moves to the nearest series that works.
      const std::string& name = *parts.begin();
      if (parts.size() > 1 || !IsPackageName(name) || !broken.contains(name)) continue;
      const auto steps = [&](const Terms& terms) {
        return std::abs(terms.at(name)[2] - broken.at(name)[2]);
      };
      for (const Terms& other : fixes) {
        ASSERT_TRUE(CostOf(broken, other).second != parts || steps(after) <= steps(other))
            << Show(other);
      }
    }
    ASSERT_EQ(offered, wanted) << answer.DebugString();
    ++(fixes.empty() ? without : with_fixes);
  }
  EXPECT_GT(with_fixes, 40);
  EXPECT_GT(without, 3);
}

TEST_F(BruteForce, APartThatIsLeftOutMayBeAnyThatWorks) {
  int working = 0;
  for (int round = 0; round < 1500; ++round) {
    if (round % 10 == 0) NewMatrix();
    Terms terms = RandomTerms({"engine", "kernels", "cuda", "cudnn", "python", "driver", "gpu"});
    if (round % 2 == 0) terms.erase("engine");
    std::vector<std::string> left_out;
    for (const char* name : {"cuda", "cudnn", "python", "driver", "gpu"}) {
      if (random_() % 3 > 0 && terms.erase(name) > 0) left_out.emplace_back(name);
    }
    bool some_work = false;
    ForEach(terms, left_out, [&](const Terms& whole) {
      some_work = some_work || (whole.size() == terms.size() + left_out.size() && Passes(whole));
    });
    ASSERT_EQ(Passes(terms), some_work) << "round " << round << ": " << Show(terms);
    working += some_work ? 1 : 0;
  }
  EXPECT_GT(working, 200);
}

TEST_F(BruteForce, AShortVersionWorksOnlyIfEachOfItsReleasesDoes) {
  int all_work = 0;
  int some_work = 0;
  for (int round = 0; round < 1500; ++round) {
    if (round % 5 == 0) NewMatrix();
    std::vector<std::string> names = RandomNames();
    const std::string varied = names[0];
    std::erase_if(names, [&](const std::string& /*name*/) { return random_() % 3 > 0; });
    Terms terms = RandomTerms(names);
    const std::string line = round % 2 == 0 ? "1" : "1.1";
    std::set<bool> outcomes;
    for (const std::string& release : values_[varied]) {
      terms[varied] = release;
      if (release.starts_with(line)) outcomes.insert(Passes(terms));
    }
    terms[varied] = line;
    ASSERT_EQ(Passes(terms), !outcomes.contains(false)) << "round " << round << ": " << Show(terms);
    if (outcomes.contains(true)) ++(outcomes.contains(false) ? some_work : all_work);
  }
  EXPECT_GT(all_work, 100);
  EXPECT_GT(some_work, 100);
}

TEST_F(BruteForce, SolveListsExactlyWhatWorks) {
  std::size_t solutions = 0;
  for (int round = 0; round < 100; ++round) {
    NewMatrix();
    const std::vector<std::string> asked =
        std::vector<std::vector<std::string>>{{"engine", "addon"},
                                              {"kernels", "cuda", "cudnn"},
                                              {"kernels", "image", "python"}}[round % 3];
    const Terms fixed = RandomTerms({"driver", "gpu"});
    std::set<std::vector<std::string>> wanted;
    std::set<std::string> wanted_terms;
    ForEach(fixed, asked, [&](const Terms& whole) {
      if (whole.size() < fixed.size() + asked.size() || !Passes(whole)) return;
      std::vector<std::string> terms;
      terms.reserve(asked.size());
      for (const std::string& name : asked) terms.push_back(name + "=" + whole.at(name));
      wanted_terms.insert(terms.begin(), terms.end());
      wanted.insert(std::move(terms));
    });
    std::set<std::vector<std::string>> found;
    const v1::SolveResponse all = Must(Solve(*matrix_, asked, StackOf(fixed), 1000));
    for (const v1::Solution& solution : all.solutions())
      found.emplace(solution.terms().begin(), solution.terms().end());
    ASSERT_EQ(found, wanted) << "round " << round << ": " << Show(fixed);
    // The ranges are whole, however few solutions are listed.
    std::set<std::string> in_ranges;
    const v1::SolveResponse first = Must(Solve(*matrix_, asked, StackOf(fixed), 1));
    for (const v1::Requirement& range : first.ranges()) {
      for (const std::string& value : range.values()) in_ranges.insert(range.name() + "=" + value);
    }
    ASSERT_EQ(in_ranges, wanted_terms) << "round " << round << ": " << Show(fixed);
    solutions += found.size();
  }
  EXPECT_GT(solutions, 150U);
}

}  // namespace
}  // namespace gpucompat
