#include "gate/common_fixes.h"

#include <algorithm>

#include "matrix/spec/terms.h"
#include "util/status.h"

namespace gpucompat {

absl::StatusOr<std::vector<v1::Fix>> CommonFixes(const Artifact& artifact,
                                                 const std::vector<JudgedRow>& rows,
                                                 CheckOptions options) {
  if (rows.size() == 1)
    return std::vector(rows[0].row->fixes().begin(), rows[0].row->fixes().end());
  const auto failing = std::ranges::find(rows, v1::VERDICT_INCOMPATIBLE,
                                         [](const JudgedRow& one) { return one.row->verdict(); });
  std::set<std::vector<std::string>> seen;
  for (const JudgedRow& other : rows) {
    const auto& terms = other.row->stack();
    absl::StatusOr<Stack> stack = ParseStack({terms.begin(), terms.end()});
    // A host that is not known would rule out every fix.
    if (stack.ok() && other.row->verdict() != v1::VERDICT_UNKNOWN &&
        seen.insert(ToTerms(*stack)).second)
      options.other_hosts.push_back(*std::move(stack));
  }
  ASSIGN_OR_RETURN(const v1::CheckResponse response, artifact.Judge(failing->host, options));
  std::vector<v1::Fix> fixes;
  std::ranges::copy_if(response.fixes(), std::back_inserter(fixes),
                       [](const v1::Fix& fix) { return fix.kind() < v1::FIX_KIND_DRIVER; });
  return fixes;
}

}  // namespace gpucompat
