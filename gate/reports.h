// The gate's answer in the forms that CI systems read. In each, users' text stays text.
#pragma once

#include <string>
#include <vector>

#include "gpucompat/v1/gate.pb.h"

namespace gpucompat {

std::string SarifReport(const v1::GateResponse& response);
std::string JunitReport(const v1::GateResponse& response);
std::string GithubAnnotations(const v1::GateResponse& response);
std::string MarkdownSummary(const v1::GateResponse& response);

// Wording that the forms share.
std::string VerdictWord(v1::Verdict verdict);
std::string PlaceOf(const v1::Finding& finding);  // "Dockerfile:3"; empty for none.
// Whether a finding is about the hosts of a pool, and names it.
inline constexpr const char* kPoolSubject = "pool";
bool IsAboutAPool(const v1::Finding& finding);
inline constexpr const char* kSinceSubject = "since";  // Of what --since finds.
std::string TargetOf(const v1::GateRow& row);          // "prod, A100, driver 535"
std::string DescribeWaiver(const v1::Waiver& waiver);
std::string DescribeOutcome(const v1::GateResponse& response);
// The unresolved lines that do not matter, and the files that were not judged.
std::vector<std::string> PassedOver(const v1::GateResponse& response);
// What a host must have, as a name and a value each; none if no target is missing or at fault.
std::vector<std::vector<std::string>> HostsMustHave(const v1::GateResponse& response);
std::vector<std::vector<std::string>> DescribeNeeds(const v1::NeedsResponse& needs);
// The rows under a heading, without the columns that are empty throughout.
std::vector<std::vector<std::string>> RowTable(const v1::GateResponse& response);

}  // namespace gpucompat
