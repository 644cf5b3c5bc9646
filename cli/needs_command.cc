#include <algorithm>
#include <filesystem>
#include <iostream>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "cli/commands.h"
#include "cli/hosts.h"
#include "cli/node_affinity.h"
#include "cli/output.h"
#include "cli/project_input.h"
#include "cli/wheel_terms.h"
#include "gate/gate.h"
#include "gate/reports.h"
#include "matrix/check.h"
#include "matrix/needs.h"
#include "matrix/search/verdict.h"
#include "matrix/spec/terms.h"
#include "service/queries.h"
#include "util/status.h"
#include "util/text.h"

namespace gpucompat {
namespace {

// A project's files, or else terms alone.
struct Software {
  std::shared_ptr<const Matrix> matrix;
  std::vector<std::string> paths;
  Stack terms;
  GateSettings settings;

  absl::StatusOr<Artifacts> For(Arch arch) const {
    Stack own = WithoutHost(terms);
    if (arch != Arch::kX86_64) own.arch = arch;
    Artifacts artifacts{.arch = arch};
    if (paths.empty()) {
      artifacts.items.push_back(MakeTermsArtifact(*matrix, own));
      return artifacts;
    }
    ProjectOptions project = settings.project;
    project.terms = own;
    return ReadArtifacts(*matrix, paths, arch, std::move(project), {.terms = own});
  }

  absl::StatusOr<v1::GateResponse> JudgeOn(const Hosts& hosts, const Stack& host) const {
    std::vector<Artifacts> per_arch;
    for (const Arch arch : ArchitecturesOf(*matrix, hosts.fleet, host)) {
      ASSIGN_OR_RETURN(per_arch.emplace_back(), For(arch));
    }
    return Gate(*matrix, per_arch, hosts.fleet, host, hosts.reports, {}, absl::Now());
  }

  absl::StatusOr<v1::NeedsResponse> NeedsOn(Arch arch) const {
    ASSIGN_OR_RETURN(
        v1::GateResponse judged,
        JudgeOn({}, {.arch = arch == Arch::kX86_64 ? std::nullopt : std::optional(arch)}));
    v1::NeedsResponse needs =
        judged.verdict() == v1::VERDICT_INCOMPATIBLE ? v1::NeedsResponse() : judged.needs();
    needs.set_verdict(judged.verdict());
    needs.set_cause(judged.cause());
    needs.mutable_findings()->Swap(judged.mutable_findings());
    RequireHosts(needs);
    *needs.mutable_matrix() = DescribeMatrix(matrix->summary(), absl::Now());
    return needs;
  }
};

absl::StatusOr<Software> ReadSoftware(const Arguments& arguments) {
  auto [paths, terms] = SortPathsAndTerms(arguments.All("PATH|TERM"));
  // A wheel and a package's bare name are terms.
  std::erase_if(paths, [&, &words = terms](const std::string& word) {
    std::error_code ignored;
    const bool is_term = absl::EndsWithIgnoreCase(word, ".whl") ||
                         (word != "-" && word.find_first_of("./") == std::string::npos &&
                          !std::filesystem::exists(word, ignored));
    if (is_term) words.push_back(word);
    return is_term;
  });
  if (paths.empty() && terms.empty()) paths.emplace_back(".");
  Software software{.paths = paths};
  if (!paths.empty()) {
    ASSIGN_OR_RETURN(software.settings, ReadSettings(arguments, paths[0]));
    ASSIGN_OR_RETURN(software.settings.project.overlay, ReadStandardInput(paths));
    RETURN_IF_ERROR(AddPairs(arguments, "--build-arg", software.settings.project.build_arguments));
    if (arguments.Has("--extra")) software.settings.project.extras = arguments.All("--extra");
  }
  ASSIGN_OR_RETURN(software.matrix,
                   WithWheels(LoadPinnedMatrix(arguments, software.settings), terms));
  ASSIGN_OR_RETURN(software.terms, MergeTerms(terms, software.settings.terms));
  RETURN_IF_ERROR(CheckNames(*software.matrix, software.terms));
  return software;
}

struct Nodes {
  std::set<std::string> use;
  std::set<std::string> exclude;
  std::set<std::string> without_driver;  // Their GPUs would do.
};

// A node of which too little is known is excluded, like one that fails.
absl::StatusOr<Nodes> SortNodes(const Arguments& arguments, const Software& software) {
  ASSIGN_OR_RETURN(const GateSettings settings, HostSettings(arguments));
  ASSIGN_OR_RETURN(const Hosts hosts,
                   LoadHosts(*software.matrix, arguments, settings, software.terms));
  ASSIGN_OR_RETURN(const v1::GateResponse judged, software.JudgeOn(hosts, software.terms));
  Nodes nodes;
  for (const v1::GateRow& row : judged.rows()) {
    // Slurm states no driver, and to exclude every node for that would help nobody.
    const bool only_driver =
        row.driver().empty() && !row.gpu().empty() &&
        std::ranges::all_of(row.findings(), [](const v1::Finding& finding) {
          return finding.severity() < v1::SEVERITY_UNKNOWN || IsAboutAPool(finding);
        });
    (Works(row.verdict()) ? nodes.use
     : only_driver        ? nodes.without_driver
                          : nodes.exclude)
        .insert(row.host_names().begin(), row.host_names().end());
  }
  for (std::set<std::string>* names : {&nodes.use, &nodes.without_driver})
    std::erase_if(*names, [&](const std::string& name) { return nodes.exclude.contains(name); });
  if (nodes.use.empty() && nodes.exclude.empty() && nodes.without_driver.empty())
    return absl::InvalidArgumentError("the fleet names no hosts; give an inventory");
  return nodes;
}

void PrintNeeds(const v1::NeedsResponse& needs, const std::optional<Nodes>& nodes) {
  PrintVerdict(needs.verdict(), needs.cause());
  google::protobuf::RepeatedPtrField<v1::Finding> findings;
  std::ranges::copy_if(
      needs.findings(), google::protobuf::RepeatedFieldBackInserter(&findings),
      [](const v1::Finding& finding) { return finding.severity() > v1::SEVERITY_INFO; });
  PrintFindings(findings);
  if (!needs.driver().empty()) PrintHeading("A host must have");
  PrintTable(2, DescribeNeeds(needs));
  std::vector<std::vector<std::string>> bounds;
  for (const v1::Bound& bound : needs.bounds())
    bounds.push_back({bound.name(), bound.value(), bound.package(), bound.reason()});
  if (!bounds.empty()) PrintHeading("What sets each bound");
  PrintTable(2, bounds);
  if (nodes) {
    PrintHeading("Nodes");
    PrintTable(2, {{"use", absl::StrJoin(nodes->use, ",")},
                   {"exclude", absl::StrJoin(nodes->exclude, ",")},
                   {"driver not stated", absl::StrJoin(nodes->without_driver, ",")}});
  }
  PrintSources(needs.findings(), needs.matrix());
}

absl::StatusOr<int> RunNeeds(const Arguments& arguments) {
  const std::string format = arguments.Get("--format");
  if (NamesHosts(arguments) ? format != "text" && format != "slurm" : format == "slurm")
    return absl::InvalidArgumentError(
        "--format slurm needs --fleet, which goes only with that format and with text");
  ASSIGN_OR_RETURN(const Software software, ReadSoftware(arguments));
  const Arch arch = software.matrix->PlatformOf(software.terms).arch;
  ASSIGN_OR_RETURN(v1::NeedsResponse needs, software.NeedsOn(arch));
  std::optional<Nodes> nodes;
  if (NamesHosts(arguments)) {
    ASSIGN_OR_RETURN(nodes, SortNodes(arguments, software));
  }
  if (format == "json") RETURN_IF_ERROR(PrintJson(needs));
  if (format == "text") PrintNeeds(needs, nodes);
  const bool lacks_drivers = nodes && !nodes->without_driver.empty() && Works(needs.verdict());
  if (lacks_drivers) {
    std::cerr << "gpucompat: some nodes' drivers are not stated, and must be " << needs.driver()
              << " or later; give driver=\n";
  }
  if (format == "json" || format == "text")
    return lacks_drivers ? kExitUnknown : ExitCodeFor(needs.verdict(), false);

  // A selector for software that was not judged whole might pick nodes that cannot run it.
  for (const v1::Finding& finding : needs.findings()) {
    if (finding.severity() >= v1::SEVERITY_UNKNOWN)
      std::cerr << Printable(finding.message()) << "\n";
  }
  if (!Works(needs.verdict())) return ExitCodeFor(needs.verdict(), false);
  if (nodes) {
    if (!nodes->exclude.empty())
      PrintLine(0, "--exclude=" + ShellQuote(absl::StrJoin(nodes->exclude, ",")));
    if (lacks_drivers) return kExitUnknown;
    return nodes->use.empty() ? kExitIncompatible : kExitWorks;
  }
  if (!software.terms.arch && arch == Arch::kX86_64) {
    ASSIGN_OR_RETURN(const v1::NeedsResponse on_arm, software.NeedsOn(Arch::kAarch64));
    if (Works(on_arm.verdict())) needs.mutable_hosts()->MergeFrom(on_arm.hosts());
  }
  std::cout << NodeAffinity(*software.matrix, needs);
  return kExitWorks;
}

}  // namespace

CommandSpec NeedsCommand() {
  OptionSpec format = FormatOption();
  format.choices.insert(format.choices.end(), {"kubernetes", "slurm"});
  return {.name = "needs",
          .summary = "What must a host have to run this project, image, wheel or stack?",
          .options = WithHostOptions(
              {{.name = "PATH|TERM",
                .help = "Files, folders, images or wheels (default: the working folder), or terms",
                .repeated = true},
               {.name = "--policy",
                .value_name = "FILE",
                .help = "Read settings from this file instead of gpucompat.toml"},
               {.name = "--build-arg",
                .value_name = "NAME=VALUE",
                .help = "Set a Dockerfile's ARG; may be repeated",
                .repeated = true},
               {.name = "--extra",
                .value_name = "NAME",
                .help = "Install this extra or group of a Python project; may be repeated",
                .repeated = true},
               format}),
          .examples = {"gpucompat needs vllm=0.11.0", "gpucompat needs . --format kubernetes",
                       "gpucompat needs . --fleet nodes.txt --format slurm"},
          .run = RunNeeds};
}

}  // namespace gpucompat
