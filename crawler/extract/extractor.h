// What an extractor is given and what it hands back. An extractor is a pure function of one page.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "crawler/document.h"
#include "crawler/json.h"

namespace gpucompat {

struct Page {
  std::string Option(const std::string& name) const;  // Empty if the source does not set it.
  // Whether `version` is in the range that option `name` gives. Without the option, any is.
  bool Admits(const std::string& name, const std::string& version) const;

  std::string url;
  std::map<std::string, std::string> options;
  Document document;  // For HTML and Markdown.
  Json json;          // For JSON.
  std::string text;   // For any other format.
};

// A fact's cells by the names of its columns in facts.proto, in the notation of FactCells.
using Cells = std::map<std::string, std::string>;

struct Statement {
  std::string kind;
  Cells cells;
};

struct Findings {
  static constexpr std::size_t kMaxStatements = 100'000;  // Add takes no more.

  void Add(std::string kind, Cells cells);
  // Reports that `what` was passed over because it could not be read.
  void Unreadable(absl::string_view what);
  // Calls `read` for each row. A row for which it returns false is reported and adds nothing.
  void ReadRows(const Table& table, const std::function<bool(const TableRow&)>& read);

  std::vector<Statement> statements;
  std::vector<std::string> problems;
};

struct Extractor {
  absl::string_view name;  // As sources.yaml has it.
  bool reads_json;
  void (*extract)(const Page& page, Findings& out);
  bool reads_text = false;
};

const std::vector<Extractor>& Extractors();
const Extractor* FindExtractor(absl::string_view name);  // Null if there is none.

// Notations that several publishers share. Each gives an empty result for other text.
std::string CudaOfVariant(absl::string_view variant);  // "cu118" is "11.8".
std::string DriverBound(absl::string_view cell);       // ">= 450.51.06" is "450.51.06".
bool IsBlank(absl::string_view cell);                  // "", "N/A", "--", "None".

void ExtractTensorFlowBuilds(const Page& page, Findings& out);
void ExtractTensorFlowReleases(const Page& page, Findings& out);
void ExtractTorchMatrix(const Page& page, Findings& out);
void ExtractTorchPublished(const Page& page, Findings& out);
void ExtractTorchPrevious(const Page& page, Findings& out);
void ExtractJaxReleases(const Page& page, Findings& out);
void ExtractJaxTargets(const Page& page, Findings& out);
void ExtractOnnxRuntimeBuilds(const Page& page, Findings& out);
void ExtractCudaDrivers(const Page& page, Findings& out);
void ExtractCudaManifest(const Page& page, Findings& out);
void ExtractCudnnManifest(const Page& page, Findings& out);
void ExtractCudnnSupport(const Page& page, Findings& out);
void ExtractDriverReleases(const Page& page, Findings& out);
void ExtractDriverNotes(const Page& page, Findings& out);
void ExtractGpuChips(const Page& page, Findings& out);
void ExtractDlcImages(const Page& page, Findings& out);
void ExtractDlcChangelog(const Page& page, Findings& out);
void ExtractDlcRegions(const Page& page, Findings& out);
void ExtractKarpenterInstances(const Page& page, Findings& out);
void ExtractEc2GuideInstances(const Page& page, Findings& out);
void ExtractGcpMachines(const Page& page, Findings& out);
void ExtractGpuOperatorDriver(const Page& page, Findings& out);
void ExtractEcsDrivers(const Page& page, Findings& out);
void ExtractAksDrivers(const Page& page, Findings& out);
void ExtractEksDrivers(const Page& page, Findings& out);

}  // namespace gpucompat
