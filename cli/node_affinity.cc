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

using Bound = std::optional<Version>;

// Adds the drivers from `from` to below `below` whose parts before `part` are fixed by `equal`.
// Labels compare only as whole numbers, so each part of a bound takes a term of its own.
void AddDriverTerms(const Bound& from, const Bound& below, int part, const Term& equal,
                    std::vector<Term>& terms) {
  const auto has_more = [&](const Bound& bound) {
    return bound && *bound > bound->Prefix(part + 1) && part < 2;
  };
  const auto descend = [&](const Bound& low, const Bound& high) {
    const std::int64_t value = (*(low ? low : high))[part];
    Term longer = equal;
    // A later part may have a leading zero, and then equals no plain number.
    longer.push_back(part == 0 ? OnDriver(part, "In", value) : OnDriver(part, "Lt", value + 1));
    if (part > 0 && value > 0) longer.push_back(OnDriver(part, "Gt", value - 1));
    AddDriverTerms(low, high, part + 1, longer, terms);
  };
  if (from && below && part < 2 && (*from)[part] == (*below)[part]) return descend(from, below);
  const std::int64_t first = !from ? 0 : std::int64_t{(*from)[part]} + (has_more(from) ? 1 : 0);
  if (!below || first < (*below)[part]) {
    Term& term = terms.emplace_back(equal);
    if (first > 0) term.push_back(OnDriver(part, "Gt", first - 1));
    if (below) term.push_back(OnDriver(part, "Lt", (*below)[part]));
  }
  if (has_more(from)) descend(from, std::nullopt);
  if (has_more(below)) descend(std::nullopt, below);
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
    const bool has_maker = absl::StartsWith(label, "NVIDIA") || absl::StartsWith(label, "Quadro");
    for (const char* slicing : {"", "-SHARED"})
      others.insert(StrCat(has_maker ? "" : "NVIDIA-", label, slicing));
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
    std::vector<Term> drivers;
    AddDriverTerms(Version::Parse(range.driver_from()), Version::Parse(range.driver_below()), 0, {},
                   drivers);
    for (const Term& gpu : GpuTerms(matrix, range)) {
      for (const Term& driver : drivers) {
        text += "        - matchExpressions:\n";
        for (const Term* part : {&gpu, &driver}) {
          for (const std::string& expression : *part)
            absl::StrAppend(&text, "            - ", expression, "\n");
        }
      }
    }
  }
  return text;
}

}  // namespace gpucompat
