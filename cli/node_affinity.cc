#include "cli/node_affinity.h"

#include <algorithm>
#include <map>
#include <set>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"

namespace gpucompat {
namespace {

using absl::StrCat;

// A node matches a term if it meets all its expressions, and is selected if it matches any term.
using Term = std::vector<std::string>;

template <typename Values>
std::string Expression(absl::string_view key, absl::string_view relation, const Values& values) {
  return StrCat("{key: ", key, ", operator: ", relation, ", values: [\"",
                absl::StrJoin(values, "\", \""), "\"]}");
}

std::string OnDriver(int part, absl::string_view relation, std::int64_t value) {
  constexpr std::array kParts = {"major", "minor", "revision"};
  return Expression(
      StrCat("nvidia.com/cuda.driver-version.", kParts.at(static_cast<std::size_t>(part))),
      relation, std::array{value});
}

// Labels compare only as whole numbers, so a version takes a term for each of its parts. Equality
// is two bounds, since a label may have a leading zero.
std::vector<Term> Bound(const std::string& text, bool is_lower) {
  if (text.empty()) return {{}};
  const Version bound = VersionCell(text);
  const int last = bound[2] > 0 ? 2 : bound[1] > 0 ? 1 : 0;
  std::vector<Term> terms;
  Term equal;
  for (int part = 0; part <= last; ++part) {
    const std::int64_t value = bound[part];
    terms.push_back(equal);
    terms.back().push_back(is_lower ? OnDriver(part, "Gt", part == last ? value - 1 : value)
                                    : OnDriver(part, "Lt", value));
    if (part == 0) equal.push_back(OnDriver(part, "In", value));
    if (part > 0)
      equal.insert(equal.end(), {OnDriver(part, "Gt", value - 1), OnDriver(part, "Lt", value + 1)});
  }
  return terms;
}

// Majors that have the same minors share a term.
std::vector<Term> GpuTerms(const Matrix& matrix, const v1::HostRange& range) {
  std::map<std::uint32_t, std::set<std::uint32_t>> minors;
  for (const std::string& text : range.compute_capabilities())
    minors[VersionCell(text)[0]].insert(VersionCell(text)[1]);
  std::set<std::uint32_t> partial;
  for (const Hardware& known : matrix.gpus().discrete()) {
    const Version& capability = known.board->capability;
    if (minors.contains(capability[0]) && !minors[capability[0]].contains(capability[1]))
      partial.insert(capability[0]);
  }
  std::map<std::set<std::uint32_t>, std::vector<std::uint32_t>> majors;
  for (const auto& [major, own] : minors)
    majors[partial.contains(major) ? own : std::set<std::uint32_t>()].push_back(major);
  std::set<std::string> others;
  for (const Gpu& board : matrix.gpus().boards()) {
    if (!range.data_centre_only() || board.brand == kDataCentreBrand || board.is_jetson() ||
        std::ranges::count(range.compute_capabilities(), board.capability.ToString()) == 0)
      continue;
    const std::string label =
        absl::StrReplaceAll(board.name, {{" ", "-"}, {"(", ""}, {")", ""}, {"/", "-"}});
    others.insert(absl::StartsWith(label, "NVIDIA") || absl::StartsWith(label, "Quadro")
                      ? label
                      : "NVIDIA-" + label);
  }
  std::vector<Term> terms;
  for (const auto& [own, list] : majors) {
    Term& term = terms.emplace_back(
        Term{Expression("kubernetes.io/arch", "In",
                        std::array{range.arch() == "aarch64" ? "arm64" : "amd64"}),
             Expression("nvidia.com/gpu.compute.major", "In", list)});
    if (!own.empty()) term.push_back(Expression("nvidia.com/gpu.compute.minor", "In", own));
    if (!others.empty()) term.push_back(Expression("nvidia.com/gpu.product", "NotIn", others));
  }
  return terms;
}

}  // namespace

std::string NodeAffinity(const Matrix& matrix, const v1::NeedsResponse& needs) {
  std::string text =
      "affinity:\n  nodeAffinity:\n    requiredDuringSchedulingIgnoredDuringExecution:\n      "
      "nodeSelectorTerms:\n";
  for (const v1::HostRange& range : needs.hosts()) {
    for (const Term& gpu : GpuTerms(matrix, range)) {
      for (const Term& from : Bound(range.driver_from(), true)) {
        for (const Term& below : Bound(range.driver_below(), false)) {
          text += "        - matchExpressions:\n";
          for (const Term* part : {&gpu, &from, &below}) {
            for (const std::string& expression : *part)
              absl::StrAppend(&text, "            - ", expression, "\n");
          }
        }
      }
    }
  }
  return text;
}

}  // namespace gpucompat
