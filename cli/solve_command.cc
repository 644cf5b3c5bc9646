#include <iostream>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "cli/commands.h"
#include "cli/hosts.h"
#include "cli/matrix_source.h"
#include "cli/output.h"
#include "cli/solve_fleet.h"
#include "cli/wheel_terms.h"
#include "matrix/spec/terms.h"
#include "util/status.h"
#include "util/text.h"

namespace gpucompat {
namespace {

// Those that together cover a fleet.
void PrintCover(const v1::SolveResponse& response) {
  for (const v1::Solution& solution : response.solutions()) {
    PrintHeading(absl::StrJoin(solution.terms(), " "));
    for (const std::string& host : solution.hosts()) PrintLine(2, "for " + host);
    for (const std::string& condition : solution.conditions()) PrintLine(2, condition);
    for (const std::string& command : solution.commands()) PrintLine(6, command);
  }
}

void PrintSolutions(const v1::SolveResponse& response) {
  if (!response.solutions(0).hosts().empty()) return PrintCover(response);
  std::vector<std::vector<std::string>> rows;
  for (const v1::Solution& solution : response.solutions()) {
    std::vector<std::string>& row =
        rows.emplace_back(solution.terms().begin(), solution.terms().end());
    row.push_back(absl::StrCat(solution.unconfirmed() ? "(tag unconfirmed) " : "",
                               absl::StrJoin(solution.conditions(), " ")));
  }
  PrintHeading(response.truncated() ? "Choices, newest first (--limit shows more)"
                                    : "Choices, newest first");
  PrintTable(2, rows);
  if (!response.solutions(0).commands().empty()) PrintHeading("To get the first");
  for (const std::string& command : response.solutions(0).commands()) PrintLine(2, command);
}

// The first solution. Without one the file is empty, and the reasons go to standard error.
void PrintRequirementsFile(const v1::SolveResponse& response) {
  for (const v1::Finding& finding : response.findings())
    std::cerr << Printable(finding.message()) << "\n";
  if (response.solutions().empty()) return;
  const v1::Solution& solution = response.solutions(0);
  for (const std::string& host : solution.hosts()) PrintLine(0, "# On " + host);
  if (!solution.hosts().empty() && response.solutions_size() > 1)
    std::cerr << "No one set suits every host. This is the first of " << response.solutions_size()
              << "; choose with --pool.\n";
  PrintLine(0, "# For " + absl::StrJoin(solution.stack(), ", "));
  for (const std::string& condition : solution.conditions()) PrintLine(0, "# " + condition);
  for (const std::string& line : solution.requirements()) PrintLine(0, line);
}

absl::StatusOr<int> RunSolve(const Arguments& arguments) {
  std::vector<std::string> words = arguments.All("NAME|TERM");
  ASSIGN_OR_RETURN(const std::unique_ptr<QueryApi> queries,
                   OpenQueriesWithWheels(arguments, words));
  v1::SolveRequest request;
  for (const std::string& word : words) {
    *(word.find_first_of("=<>~!") == std::string::npos ? request.add_names()
                                                       : request.add_terms()) =
        Printable(absl::StripAsciiWhitespace(word));
  }
  ASSIGN_OR_RETURN(const std::int64_t limit, arguments.Number("--limit", 1, 1000));
  request.set_limit(static_cast<std::uint32_t>(limit));
  v1::SolveResponse response;
  if (NamesHosts(arguments)) {
    ASSIGN_OR_RETURN(const Stack terms,
                     ParseStack({request.terms().begin(), request.terms().end()}));
    ASSIGN_OR_RETURN(const GateSettings settings, HostSettings(arguments));
    ASSIGN_OR_RETURN(const std::shared_ptr<const Matrix> matrix, LoadMatrix(arguments));
    ASSIGN_OR_RETURN(const Hosts hosts, LoadHosts(*matrix, arguments, settings, terms));
    ASSIGN_OR_RETURN(response, SolveForFleet(*queries, request, *hosts.fleet));
  } else {
    ASSIGN_OR_RETURN(response, queries->Solve(request));
  }
  if (WantsJson(arguments)) {
    RETURN_IF_ERROR(PrintJson(response));
  } else if (arguments.Get("--format") == "requirements") {
    PrintRequirementsFile(response);
  } else {
    PrintVerdict(response.verdict(),
                 response.findings().empty() ? "" : response.findings(0).cause());
    PrintFindings(response.findings());
    PrintRequirements("What works", response.ranges());
    if (!response.solutions().empty()) PrintSolutions(response);
    PrintSources(response.findings(), response.matrix());
  }
  return ExitCodeFor(response.verdict(), arguments.Has("--strict"));
}

}  // namespace

CommandSpec SolveCommand() {
  OptionSpec format = FormatOption();
  format.choices.emplace_back("requirements");
  return {.name = "solve",
          .summary = "Which versions of NAME work with these terms, newest first?",
          .options = WithHostOptions(
              {{.name = "NAME|TERM",
                .help = "Up to eight names to solve for, and the terms that are fixed",
                .repeated = true,
                .required = true},
               {.name = "--limit",
                .value_name = "N",
                .help = "The most choices to list",
                .default_value = "20"},
               StrictOption(),
               format}),
          .examples = {"gpucompat solve torch gpu=V100 gpu=\"RTX 5090\"",
                       "gpucompat solve image tensorflow=2.3 instance=ml.p2.xlarge",
                       "gpucompat solve vllm gpu=L4 driver=535.104.05 --format requirements",
                       "gpucompat solve cuda cudnn tensorflow=2.11"},
          .run = RunSolve};
}

}  // namespace gpucompat
