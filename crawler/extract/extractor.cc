#include "crawler/extract/extractor.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "crawler/pattern.h"
#include "matrix/spec/version.h"

namespace gpucompat {

std::string Page::Option(const std::string& name) const {
  const auto found = options.find(name);
  return found == options.end() ? "" : found->second;
}

bool Page::Admits(const std::string& name, const std::string& version) const {
  if (Option(name).empty()) return true;
  const auto range = VersionRange::Parse(Option(name));
  const auto parsed = Version::Parse(version);
  return range && parsed && range->Contains(*parsed);
}

void Findings::Add(std::string kind, Cells cells) {
  if (statements.size() < kMaxStatements) statements.push_back({std::move(kind), std::move(cells)});
}

void Findings::Unreadable(absl::string_view what) {
  constexpr std::size_t kShownBytes = 240;
  problems.push_back(absl::StrCat("cannot read ", what.substr(0, kShownBytes)));
}

void Findings::ReadRows(const Table& table, const std::function<bool(const TableRow&)>& read) {
  for (const TableRow& row : table.rows) {
    const std::size_t before = statements.size();
    if (read(row)) continue;
    statements.resize(before);
    Unreadable("the row: " + ReplaceAll(absl::StrJoin(row, " | "), "\n", " "));
  }
}

const std::vector<Extractor>& Extractors() {
  static const auto* const kExtractors = new std::vector<Extractor>{
      {"tensorflow-builds", false, ExtractTensorFlowBuilds},
      {"tensorflow-releases", false, ExtractTensorFlowReleases},
      {"torch-matrix", false, ExtractTorchMatrix},
      {"torch-published", true, ExtractTorchPublished},
      {"torch-previous", false, ExtractTorchPrevious},
      {"jax-releases", false, ExtractJaxReleases},
      {"jax-targets", false, ExtractJaxTargets},
      {"onnxruntime-builds", false, ExtractOnnxRuntimeBuilds},
      {"cuda-drivers", false, ExtractCudaDrivers},
      {"cuda-manifest", true, ExtractCudaManifest},
      {"cudnn-manifest", true, ExtractCudnnManifest},
      {"cudnn-support", false, ExtractCudnnSupport},
      {"driver-releases", true, ExtractDriverReleases},
      {"driver-notes", false, ExtractDriverNotes},
      {"gpu-chips", false, ExtractGpuChips},
      {"dlc-images", false, ExtractDlcImages},
      {"dlc-changelog", false, ExtractDlcChangelog},
      {"dlc-regions", false, ExtractDlcRegions},
      {"karpenter-instances", false, ExtractKarpenterInstances},
      {"ec2-guide-instances", false, ExtractEc2GuideInstances},
      {"gcp-machines", true, ExtractGcpMachines},
      {"gpu-operator-driver", false, ExtractGpuOperatorDriver, true},
      {"ecs-drivers", false, ExtractEcsDrivers, true},
      {"aks-drivers", true, ExtractAksDrivers},
      {"eks-drivers", false, ExtractEksDrivers},
  };
  return *kExtractors;
}

const Extractor* FindExtractor(absl::string_view name) {
  const auto found = std::ranges::find(Extractors(), name, &Extractor::name);
  return found == Extractors().end() ? nullptr : &*found;
}

std::string CudaOfVariant(absl::string_view variant) {
  const Groups digits = FindGroups(variant, R"(^cu(\d{1,2})(\d)$)");
  return digits.empty() ? "" : digits[1] + "." + digits[2];
}

std::string DriverBound(absl::string_view cell) {
  return Capture(cell, R"(^(?:>=|≥)?\s*[rR]?(\d{3,4}(?:\.\d+){0,2})$)");
}

bool IsBlank(absl::string_view cell) { return Matches(cell, "(?i)^(|n/?a|none|[-–—]+)$"); }

}  // namespace gpucompat
