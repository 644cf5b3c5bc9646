// A stack with its names looked up. A short version or an ambiguous name has several meanings, each
// combination of which is a scenario that has to work.
#pragma once

#include <list>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "matrix/rules/report.h"

namespace gpucompat {

struct Scenario {
  Assignment asked;   // Ranges are open, and what packages require is not there yet.
  Assignment picked;  // With the releases that an installer takes; as `asked` if it finds none.
};

// One named part with several meanings. Scenario N has the meaning N / stride % count.
struct Ambiguity {
  std::string title;
  std::vector<std::string> labels;
  std::vector<std::size_t> meanings;  // Of each label. Releases that are alike share one.
  bool is_ordered;
  std::size_t stride, count;
};

// Not for sharing between threads. Assignments point into it.
class Question {
 public:
  static constexpr std::size_t kMaxScenarios = 20000;

  Question(const Matrix& matrix, Stack stack);
  Question(const Question&) = delete;
  Question& operator=(const Question&) = delete;

  const Matrix& matrix() const { return *base_.matrix; }
  const Stack& stack() const { return stack_; }
  Platform platform() const { return base_.platform; }
  const ImageContents* image() const { return base_.image; }

  std::size_t size() const { return size_; }  // More than kMaxScenarios are not counted.
  const Scenario& scenario(std::size_t index) const;
  // Frees them; each is made again if it is asked for.
  void ForgetScenarios() { scenarios_ = decltype(scenarios_)(scenarios_.size()); }
  const Assignment& newest() const { return scenario(std::min(size_, kMaxScenarios) - 1).picked; }
  std::vector<Ambiguity> Ambiguities() const;
  bool has_ambiguous_packages() const;
  bool has_ambiguous_python() const { return python_.size() > 1; }
  bool has_uncertain_driver() const;  // See v1::PlatformDriver.
  // The packages for which a scenario has another meaning than the first has.
  Parts VariedIn(std::size_t index) const { return varied_[index]; }
  // Whether two scenarios have the same packages and Python, and so the same picks.
  bool DifferOnlyInHost(std::size_t one, std::size_t other) const {
    return !has_ambiguous_python() && one % package_meanings_ == other % package_meanings_;
  }
  Parts ambiguous_host_parts() const { return ambiguous_host_parts_; }
  // Gives those of the host's parts their meaning in a scenario.
  void SetHost(std::size_t index, Parts parts, Assignment& a) const;

  // What follows from the names alone: gaps in the matrix, and what a name was taken to mean.
  const std::vector<Ground>& grounds() const { return grounds_; }
  // The terms that the matrix knows no build of. Their gaps have kReleases in Ground::about.
  const std::vector<const PackageTerm*>& unjudged() const { return unjudged_; }

 private:
  using Builds = absl::InlinedVector<const Build*, 2>;
  void AddImage();
  void AddPackages();
  void AddPackage(const PackageTerm& term);
  // Visits the releases that a short version covers, newest first, with the one judged for each.
  void ForEachCovered(
      const Package& package, const PackageTerm& term,
      absl::FunctionRef<void(const Version& own, const Version& judged)> visit) const;
  Builds BuildsOf(const Package& package, const PackageTerm& term, const Version& release);
  void ReportUnjudged(const Package* package, const PackageTerm& term);
  void AddLibraries();
  void AddGpus();
  void AddNodeImage();

  Stack stack_;
  Assignment base_;
  std::optional<ImageContents> image_;
  Container container_;
  std::vector<FactRef> node_images_;
  std::list<Build> made_;                      // Those that the matrix does not list.
  std::vector<std::vector<Builds>> releases_;  // For each slot.
  std::vector<Version> cuda_, cudnn_, driver_, python_;
  std::vector<std::vector<const Gpu*>> gpus_;
  std::vector<ContainerRuntime> runtimes_;
  std::vector<Ground> grounds_;
  Report report_{&grounds_};
  std::vector<const PackageTerm*> unjudged_;
  std::size_t size_ = 1;
  std::size_t package_meanings_ = 1;
  Parts ambiguous_host_parts_ = 0;
  absl::InlinedVector<std::uint64_t, 2> varied_;
  mutable std::vector<std::unique_ptr<Scenario>> scenarios_;
};

// Conflicts and gaps among several terms of one framework.
void CheckTermsOfOneFramework(const Matrix& matrix, const std::vector<const PackageTerm*>& terms,
                              Platform platform, Report& report);

// The build of an image's own framework, which its publisher put together with its libraries.
// Nothing if too little is known. A tag that names no CUDA gets that of the build.
std::optional<Build> BuildInImage(const Matrix& matrix, ImageContents& image, Platform platform);
// Whether the term only repeats which framework the image holds.
bool NamesImagesOwn(const PackageTerm& term, const ImageContents& image);
// Whether a name that stands for any GPU build may stand for this one, beside the stack's
// libraries.
bool IsMeantByPlainName(const Build& build, const Stack& stack);

}  // namespace gpucompat
