#include <algorithm>
#include <filesystem>
#include <iostream>
#include <set>
#include <tuple>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "cli/commands.h"
#include "cli/gate_output.h"
#include "cli/matrix_source.h"
#include "cli/output.h"
#include "gate/gate.h"
#include "gate/inventory.h"
#include "gate/live_fleet.h"
#include "matrix/spec/terms.h"
#include "service/fleet_client.h"
#include "service/queries.h"
#include "util/files.h"
#include "util/status.h"
#include "util/text.h"

namespace gpucompat {
namespace {

namespace fs = std::filesystem;
using Pairs = std::map<std::string, std::string>;

constexpr absl::Duration kPollInterval = absl::Seconds(2);

absl::Status AddPairs(const Arguments& arguments, const std::string& flag, Pairs& pairs) {
  for (const std::string& text : arguments.All(flag)) {
    const std::size_t mark = text.find('=');
    if (mark == std::string::npos || mark == 0) {
      return absl::InvalidArgumentError(
          absl::StrCat(flag, " needs NAME=VALUE, not ", Quoted(text)));
    }
    pairs[text.substr(0, mark)] = text.substr(mark + 1);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<GateReport>> ReportsOf(const Arguments& arguments) {
  std::vector<std::string> formats = GateFormats();
  std::erase(formats, "text");
  std::vector<GateReport> reports;
  for (const std::string& text : arguments.All("--report")) {
    const std::pair<std::string, std::string> halves =
        absl::StrSplit(text, absl::MaxSplits('=', 1));
    if (std::ranges::count(formats, halves.first) == 0 || halves.second.empty()) {
      return absl::InvalidArgumentError("--report needs FORMAT=FILE, with the format " +
                                        JoinWords(formats, "or"));
    }
    reports.push_back({halves.first, halves.second});
  }
  return reports;
}

// The file that is named, or else the one beside the first path or in the working folder.
absl::StatusOr<GateSettings> ReadSettings(const Arguments& arguments,
                                          const std::string& first_path) {
  std::string file = arguments.Get("--policy");
  std::error_code ignored;
  const std::string beside =
      fs::is_directory(first_path, ignored) ? first_path : NormalPath(first_path, "..");
  for (const std::string& folder : {beside, std::string(".")}) {
    const std::string path = NormalPath(folder, std::string(kSettingsFile));
    if (file.empty() && fs::exists(path, ignored)) file = path;
  }
  if (file.empty()) return GateSettings();
  ASSIGN_OR_RETURN(const SourceText source, ReadSource(file));
  return ParseSettings(source);
}

bool UsesLivePools(const Arguments& arguments, const GateSettings& settings) {
  return settings.fleet_file.empty() && (!settings.pools.empty() || arguments.Has("--all-pools"));
}

// A typed --server outranks the file's `fleet` as the source of pools. Without live pools it can
// only be meant as the source of the matrix, and outranks the file's `matrix`.
void ChooseSources(const Arguments& arguments, GateSettings& settings) {
  if (!arguments.Typed("--server")) return;
  if (!arguments.Has("--fleet") && (!settings.pools.empty() || arguments.Has("--all-pools")))
    settings.fleet_file.clear();
  if (!UsesLivePools(arguments, settings)) settings.matrix_file.clear();
}

absl::Status ApplyFlags(const Arguments& arguments, GateSettings& settings) {
  Policy& policy = settings.policy;
  if (arguments.Has("--unknown")) policy.allow_unknown = arguments.Get("--unknown") == "allow";
  if (arguments.Has("--require"))
    policy.require_verified = arguments.Get("--require") == "verified";
  for (const auto& [on, off, setting] :
       {std::tuple("--strict", "--no-strict", &policy.strict),
        std::tuple("--dry-run", "--no-dry-run", &policy.dry_run)}) {
    if (arguments.Has(on) && arguments.Has(off))
      return absl::InvalidArgumentError(absl::StrCat("give ", on, " or ", off, ", not both"));
    if (arguments.Has(on) || arguments.Has(off)) *setting = arguments.Has(on);
  }
  for (const auto& [flag, span] :
       {std::pair("--wait", &settings.wait), std::pair("--max-fleet-age", &policy.max_fleet_age)}) {
    if (!arguments.Has(flag)) continue;
    const absl::StatusOr<absl::Duration> given = ParseSpan(arguments.Get(flag));
    RETURN_IF_ERROR(Annotate(given.status(), flag));
    *span = *given;
  }
  for (const auto& [flag, text] :
       {std::pair("--fleet", &settings.fleet_file), std::pair("--stage", &settings.project.stage),
        std::pair("--context", &settings.project.context),
        std::pair("--matrix-revision", &settings.matrix_revision)}) {
    // An unset variable in a CI file must not switch a check off.
    if (arguments.Typed(flag) && arguments.Get(flag).empty())
      return absl::InvalidArgumentError(absl::StrCat(flag, " is empty"));
    if (arguments.Has(flag)) *text = arguments.Get(flag);
  }
  for (const auto& [flag, list] :
       {std::pair("--pool", &settings.pools), std::pair("--extra", &settings.project.extras)}) {
    if (arguments.Has(flag)) *list = arguments.All(flag);
  }
  if (std::ranges::count(settings.pools, "") > 0)
    return absl::InvalidArgumentError("a pool's name is empty");
  std::ranges::copy(arguments.All("--exclude"), std::back_inserter(settings.project.excludes));
  std::ranges::copy(arguments.All("--keep"), std::back_inserter(policy.keep));
  for (std::string& name : policy.keep) {
    ASSIGN_OR_RETURN(name, CanonicalTermName(name));
  }
  for (const std::string& cause : arguments.All("--waive")) {
    v1::Waiver& waiver = policy.waivers.emplace_back();
    waiver.set_cause(Printable(cause));
    waiver.set_reason(Printable(arguments.Get("--reason")));
    waiver.set_expires(Printable(arguments.Get("--expires")));
    RETURN_IF_ERROR(Annotate(CheckWaiver(waiver), "--waive, --reason and --expires"));
  }
  ChooseSources(arguments, settings);
  return AddPairs(arguments, "--build-arg", settings.project.build_arguments);
}

// A typed term replaces the policy file's terms for the same part, under any of its names.
absl::StatusOr<Stack> MergeTerms(std::vector<std::string> typed,
                                 const std::vector<std::string>& from_file) {
  const auto name_of = [](const std::string& term) {
    const std::string written = term.substr(0, term.find_first_of("=<>~!"));
    const std::string name = CanonicalTermName(written).value_or(written);
    if (!FrameworkOf(name).empty()) return std::string(FrameworkOf(name));
    return name == "instance" ? std::string("gpu") : name;
  };
  const std::vector<std::string> given = typed;
  for (const std::string& term : from_file) {
    if (std::ranges::count(given, name_of(term), name_of) == 0) typed.push_back(term);
  }
  return ParseStack(typed);
}

// Unlike other commands, this one may take its matrix from a file and its pools from a service.
absl::StatusOr<std::shared_ptr<const Matrix>> LoadPinnedMatrix(const Arguments& arguments,
                                                               const GateSettings& settings) {
  if (arguments.Typed("--matrix") && arguments.Get("--matrix").empty())
    return absl::InvalidArgumentError("--matrix is empty");
  const std::string file =
      arguments.Has("--matrix") ? arguments.Get("--matrix") : settings.matrix_file;
  ASSIGN_OR_RETURN(std::shared_ptr<const Matrix> matrix,
                   file.empty() ? LoadMatrix(arguments) : LoadLocalMatrix(file));
  const std::string& revision = matrix->snapshot().revision();
  if (!settings.matrix_revision.empty() && revision != settings.matrix_revision) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the matrix is pinned to revision ", Quoted(settings.matrix_revision), ", but this one is ",
        revision, "; give that snapshot with --matrix, or move the pin"));
  }
  return matrix;
}

// The evidence counts wherever the service is asked anything, or is typed beside a pinned matrix.
bool UsesService(const Arguments& arguments, const GateSettings& settings) {
  const bool has_matrix = arguments.Has("--matrix") || !settings.matrix_file.empty();
  return !arguments.Get("--server").empty() &&
         (arguments.Typed("--server") || !has_matrix || UsesLivePools(arguments, settings));
}

absl::StatusOr<std::vector<PoolMember>> FetchPools(const Arguments& arguments,
                                                   const std::vector<std::string>& pools) {
  if (arguments.Get("--server").empty()) {
    return absl::InvalidArgumentError(
        "pools come from a service or a file: give --server ADDR or --fleet FILE");
  }
  ASSIGN_OR_RETURN(const std::unique_ptr<FleetClient> service, OpenFleet(arguments));
  if (pools.empty()) {
    ASSIGN_OR_RETURN(const std::vector<v1::FleetHost> hosts, service->AllHosts("", true));
    return MembersOf(hosts);
  }
  std::vector<v1::FleetHost> members;
  for (const std::string& pool : std::set(pools.begin(), pools.end())) {
    ASSIGN_OR_RETURN(std::vector<v1::FleetHost> hosts, service->AllHosts(pool, true));
    for (v1::FleetHost& host : hosts) {
      // In its other pools it counts by their own listings.
      host.clear_pools();
      host.add_pools(pool);
      members.push_back(std::move(host));
    }
  }
  return MembersOf(members);
}

struct Hosts {
  std::optional<TargetFleet> fleet;
  HostReports reports;
};

absl::StatusOr<Hosts> LoadHosts(const Matrix& matrix, const Arguments& arguments,
                                const GateSettings& settings, const Stack& terms) {
  const std::vector<std::string> pools =
      arguments.Has("--all-pools") ? std::vector<std::string>() : settings.pools;
  Hosts hosts;
  if (UsesLivePools(arguments, settings)) {
    ASSIGN_OR_RETURN(hosts.reports.members, FetchPools(arguments, pools));
    hosts.fleet = SelectHosts(FleetOf(hosts.reports.members), pools, terms);
  } else if (!settings.fleet_file.empty()) {
    ASSIGN_OR_RETURN(TargetFleet fleet, ReadFleet(matrix, settings.fleet_file));
    hosts.fleet = SelectHosts(std::move(fleet), pools, terms);
  }
  if (UsesService(arguments, settings)) {
    ASSIGN_OR_RETURN(hosts.reports.everywhere, FetchEvidence(arguments));
  }
  return hosts;
}

absl::StatusOr<int> ExportFleet(const Arguments& arguments) {
  if (arguments.Has("PATH"))
    return absl::InvalidArgumentError("--export-fleet gates nothing, and takes no path or term");
  HostReports reports;
  ASSIGN_OR_RETURN(reports.members, FetchPools(arguments, arguments.All("--pool")));
  ASSIGN_OR_RETURN(reports.everywhere, FetchEvidence(arguments));
  TargetFleet fleet = SelectHosts(FleetOf(reports.members), arguments.All("--pool"), {});
  DeclareEvidence(reports, Today(), fleet);
  const std::string text = FormatFleetFile(fleet);
  if (arguments.Get("--export-fleet") == "-") {
    std::cout << text;
  } else {
    RETURN_IF_ERROR(WriteFileAtomically(arguments.Get("--export-fleet"), text));
  }
  return kExitWorks;
}

absl::StatusOr<int> RunGate(const Arguments& arguments) {
  if (arguments.Has("--export-fleet")) return ExportFleet(arguments);
  std::vector<std::string> paths;
  std::vector<std::string> typed_terms;
  std::error_code ignored;
  for (const std::string& word : arguments.All("PATH")) {
    (word.find_first_of("=<>") != std::string::npos && !fs::exists(word, ignored) ? typed_terms
                                                                                  : paths)
        .push_back(word);
  }
  if (paths.empty()) paths.emplace_back(".");
  ASSIGN_OR_RETURN(const std::vector<GateReport> reports, ReportsOf(arguments));
  ASSIGN_OR_RETURN(GateSettings settings, ReadSettings(arguments, paths[0]));
  RETURN_IF_ERROR(ApplyFlags(arguments, settings));
  ASSIGN_OR_RETURN(const Stack terms, MergeTerms(typed_terms, settings.terms));
  settings.project.terms = terms;
  ImageOptions image{.terms = terms, .python = arguments.Get("--python")};
  RETURN_IF_ERROR(AddPairs(arguments, "--env", image.variables));

  ASSIGN_OR_RETURN(const std::shared_ptr<const Matrix> matrix,
                   LoadPinnedMatrix(arguments, settings));
  RETURN_IF_ERROR(CheckNames(*matrix, terms, settings.policy.keep));
  std::vector<Artifacts> per_arch;
  const absl::Time deadline =
      absl::Now() + (UsesLivePools(arguments, settings) ? settings.wait : absl::ZeroDuration());
  v1::GateResponse response;
  for (bool first = true;; first = false) {
    ASSIGN_OR_RETURN(const Hosts hosts, LoadHosts(*matrix, arguments, settings, terms));
    for (const Arch arch : ArchitecturesOf(*matrix, hosts.fleet, terms)) {
      if (std::ranges::count(per_arch, arch, &Artifacts::arch) > 0) continue;
      ASSIGN_OR_RETURN(per_arch.emplace_back(),
                       ReadArtifacts(*matrix, paths, arch, settings.project, image));
    }
    ASSIGN_OR_RETURN(response, Gate(*matrix, per_arch, hosts.fleet, terms, hosts.reports,
                                    settings.policy, absl::Now()));
    if (!response.refused() || !AwaitsEvidence(response) || absl::Now() >= deadline) break;
    if (first)
      std::cerr << "gpucompat: waiting up to " << settings.wait << " for reports from the pools\n";
    absl::SleepFor(std::min(kPollInterval, deadline - absl::Now()));
  }
  *response.mutable_matrix() = DescribeMatrix(matrix->snapshot(), absl::Now());
  RETURN_IF_ERROR(PrintGateAnswer(response, arguments.Get("--format"), reports));
  return GateExitCode(response);
}

OptionSpec Valued(std::string name, std::string value, std::string help, bool repeated = false) {
  return {.name = std::move(name),
          .value_name = std::move(value),
          .help = std::move(help),
          .repeated = repeated};
}

OptionSpec WithChoices(OptionSpec option, std::vector<std::string> choices) {
  option.choices = std::move(choices);
  return option;
}

}  // namespace

CommandSpec GateCommand() {
  return {
      .name = "gate",
      .summary = "May this project or image ship to those hosts?",
      .options = WithFleetOptions({
          {.name = "PATH",
           .help = "Files, folders or images (default: the working folder), and terms such as "
                   "driver=535 or gpu=A100",
           .repeated = true},
          Valued("--fleet", "FILE", "Gate against the pools in this file"),
          Valued("--pool", "NAME",
                 "Gate against this pool of the service or of --fleet; may be repeated", true),
          {.name = "--all-pools", .help = "Gate against every pool"},
          Valued("--export-fleet", "FILE",
                 "Write the service's pools as a fleet file, and gate nothing"),
          Valued("--policy", "FILE", "Read settings from this file instead of gpucompat.toml"),
          WithChoices(
              Valued("--unknown", "WHAT", "What to do if the answer is unknown (default: block)"),
              {"block", "allow"}),
          WithChoices(Valued("--require", "LEVEL",
                             "With `verified`, demand that the stack has run on each kind of host"),
                      {"compatible", "verified"}),
          Valued("--wait", "TIME", "Wait this long for the pools' reports, such as 10m"),
          Valued("--max-fleet-age", "TIME",
                 "Call a pool stale after this long without a report (default: 7d)"),
          Valued("--waive", "CAUSE",
                 "Accept this cause, or `unknown`; needs --reason and --expires", true),
          Valued("--reason", "TEXT", "Why --waive is given"),
          Valued("--expires", "DAY", "The last day of --waive, as YYYY-MM-DD"),
          {.name = "--dry-run", .help = "Report, but do not block"},
          {.name = "--no-dry-run", .help = "Block, whatever the policy file says"},
          StrictOption(),
          {.name = "--no-strict", .help = "Let conditional through, whatever the policy file says"},
          KeepOption(),
          Valued("--build-arg", "NAME=VALUE", "Set a Dockerfile's ARG; may be repeated", true),
          Valued("--stage", "NAME", "Judge this stage of a Dockerfile instead of the last"),
          Valued("--context", "FOLDER", "The build context of Dockerfiles"),
          Valued("--extra", "NAME",
                 "Install this extra or group of a Python project; may be repeated", true),
          Valued("--exclude", "PATTERN", "Leave out these files of a folder; may be repeated",
                 true),
          Valued("--python", "PATH", "The interpreter or environment to judge in a built image"),
          Valued("--env", "NAME=VALUE", "Set a variable of a built image; may be repeated", true),
          WithChoices(FormatOption(), GateFormats()),
          Valued("--report", "FORMAT=FILE", "Also write the answer to a file; may be repeated",
                 true),
          Valued("--matrix-revision", "REVISION", "Refuse to answer from any other matrix"),
      }),
      .examples = {"gpucompat gate .", "gpucompat gate Dockerfile driver=535.104.05 gpu=A100",
                   "gpucompat gate . --fleet fleet.yml --report sarif=gate.sarif",
                   "gpucompat gate . --server gpucompat.example.org:50051 --pool prod driver=580"},
      .run = RunGate};
}

}  // namespace gpucompat
