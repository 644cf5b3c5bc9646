// The parsers of what users, their hosts and their clients bring.
#include <google/protobuf/stubs/logging.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <csignal>

#include "absl/strings/str_split.h"
#include "agent/spool/spool.h"
#include "agent/verify/child.h"
#include "data/bundled.h"
#include "data/data_folder.h"
#include "gate/fleet.h"
#include "gate/inventory.h"
#include "gate/policy.h"
#include "inspect/binary/fatbin.h"
#include "inspect/binary/ld_cache.h"
#include "inspect/host/doctor.h"
#include "inspect/host/system/hardware.h"
#include "inspect/image/image.h"
#include "inspect/image/layered_files.h"
#include "inspect/log/diagnose.h"
#include "inspect/log/scanner.h"
#include "inspect/project/discovery.h"
#include "inspect/project/formats/conda.h"
#include "inspect/project/formats/deployments.h"
#include "inspect/project/formats/ignore_file.h"
#include "inspect/project/formats/pipfile.h"
#include "inspect/project/formats/pixi.h"
#include "inspect/project/formats/python_project.h"
#include "inspect/project/install/resolution.h"
#include "inspect/project/shell/shell.h"
#include "matrix/spec/markers.h"
#include "matrix/spec/start_check.h"
#include "matrix/spec/terms.h"
#include "service/calls.h"
#include "service/fleet/fleet.h"
#include "service/http/http_server.h"
#include "service/live_queries.h"
#include "service/source_history.h"
#include "store/database.h"
#include "tests/fuzz/driver.h"
#include "tests/support/tiny_elf.h"
#include "util/files.h"
#include "util/sha256.h"
#include "util/text.h"

namespace gpucompat::fuzz {
namespace {

// Fixes are left to the target `requests`, since they take most of a check's time.
const CheckOptions kVerdictOnly{.fixes = false, .requirements = false};

const std::shared_ptr<const Matrix>& BundledMatrix() {
  static const auto kMatrix = Matrix::Create({std::shared_ptr<void>(), &BundledSnapshot()}).value();
  return kMatrix;
}

template <typename Reply>
void RequireSendable(const absl::StatusOr<Reply>& reply) {
  if (!reply.ok()) return;
  Require(Reply().ParseFromString(reply->SerializeAsString()), "a reply holds only valid UTF-8");
}

std::vector<std::string> Lines(const std::string& input) {
  return absl::StrSplit(input, '\n', absl::SkipEmpty());
}

void FuzzElf(const std::string& input) {
  const absl::StatusOr<ElfFile> file = ElfFile::Parse(std::make_shared<MemoryBytes>(input));
  if (!file.ok()) return;
  std::vector<std::string> libraries = file->linkage().needed;
  libraries.emplace_back();
  file->Imports(libraries).IgnoreError();
  if (file->ConstantReturnedBy("cudnnGetVersion")) {
    Require(file->Defines("cudnnGetVersion").value_or(false), "a function that returns is defined");
  }
  ReadDeviceCode(*file).IgnoreError();
}

void FuzzFatbin(const std::string& input) {
  const std::string library = test::TinyElf{.fatbin = input}.Build();
  const absl::StatusOr<DeviceCode> code =
      ReadDeviceCode(ElfFile::Parse(std::make_shared<MemoryBytes>(library)).value());
  if (!code.ok()) return;
  Require(std::ranges::is_sorted(code->cubins, {}, &GpuTarget::capability), "targets ascend");
}

void FuzzLdCache(const std::string& input) {
  const auto entries = ParseLdCache(MemoryBytes(input), Arch::kX86_64);
  if (!entries.ok()) return;
  for (const LdCacheEntry& entry : *entries) {
    Require(absl::StrContains(input, entry.path), "a path comes from the cache");
  }
}

void Walk(const FileSystem& files, const std::string& folder, int& left) {
  for (const std::string& name : files.List(folder).value_or(std::vector<std::string>())) {
    if (--left < 0) return;
    const std::string path = JoinPath(folder, name);
    const std::string real = files.RealPath(path).value_or("/");
    Require(real[0] == '/' && !HasPathPart(real, ".."), "no path leaves an image");
    files.ReadText(path, 4096).IgnoreError();
    if (real == path) Walk(files, path, left);
  }
}

std::unique_ptr<LayeredFiles> Unpacked(const std::string& input, int layers) {
  const auto archive = std::make_shared<MemoryBytes>(AsArchive(input, Format::kTar));
  auto files = std::make_unique<LayeredFiles>();
  while (layers-- > 0) {
    files->AddLayer(archive, [](const std::string&, std::uint64_t) { return true; }).IgnoreError();
  }
  return files;
}

// Twice, as two layers, so that whiteouts have something to hide.
void FuzzLayers(const std::string& input) {
  int left = 200;
  Walk(*Unpacked(input, 2), "/", left);
}

void FuzzImage(const std::string& input) {
  const absl::StatusOr<BuiltImage> image =
      OpenBuiltImage(WriteScratch("image.tar", AsArchive(input, Format::kTar)), Arch::kX86_64);
  int left = 200;
  if (image.ok()) Walk(*image->files, "/", left);
}

// A host's files: /proc, Python's environment and metadata, modules and libraries.
void FuzzHost(const std::string& input) {
  const std::unique_ptr<LayeredFiles> files = Unpacked(input, 1);
  const Host host{.files = files.get(),
                  .variables = {{"PATH", "/env/bin"}, {"LD_LIBRARY_PATH", "/cuda/lib64"}}};
  RequireSendable(Doctor(*BundledMatrix(), host, {.check = kVerdictOnly}));
}

// The first line is CUDA_VISIBLE_DEVICES.
void FuzzNvidiaSmi(const std::string& input) {
  static const auto kFiles = Unpacked("--- bin/nvidia-smi\n", 1);
  const std::pair<std::string, std::string> parts = SplitFirstLine(input);
  const v1::HostInventory inventory =
      ReadHardware({.files = kFiles.get(),
                    .variables = {{"PATH", "/bin"}, {"CUDA_VISIBLE_DEVICES", parts.first}},
                    .run = [&](const Command&) { return ProcessResult{.out = parts.second}; }});
  Require(inventory.gpus().empty() || ParseDriver(inventory.driver().version()),
          "GPUs come with a driver's version");
}

void FuzzText(const std::string& input) {
  v1::Finding finding;
  finding.set_message(Printable(input) + Quoted(input));
  RequireSendable<v1::Finding>(finding);
  Require(!absl::StrContains(finding.message(), '\x1b'), "printable text has no escapes");
  const absl::StatusOr<std::string> text = DecodeText(input);
  if (!text.ok()) return;
  Require(!absl::StrContains(*text, '\r'), "decoded text has plain line ends");
  KindOf("file", *text, true);
}

// The first file is read as `name`, and can include the others. None is on disk.
template <typename Reader>
void ReadProjectFile(const std::string& input, const std::string& name, const Reader& read) {
  const absl::StatusOr<std::string> text = DecodeText(input);
  if (!text.ok() || text->empty()) return;
  const Overlay none;
  FileView files = FileView::OfContainer(&none);
  const std::vector<Member> members = SplitMembers(*text, name);
  for (const Member& member : members) {
    files.Write(NormalPath("/", member.name), {member.content, {member.name, 1}});
  }
  Setup setup{.name = name, .place = {name}};
  read(SourceText{members[0].content, {name, 1}}, ReadContext{&files, &setup, "/"});
  files.budget().NoteIfExhausted(setup);
  const Subject subject = ResolveSetup(*BundledMatrix(), setup, {}, {});
  Require(!files.budget().exhausted() || !subject.unresolved.empty(), "giving up is reported");
}

void FuzzRequirements(const std::string& input) {
  ReadProjectFile(input, "requirements.txt", [](const SourceText& text, const ReadContext& where) {
    ReadRequirementLines(RequirementLines(text), where.setup->NextStep(Installer::kPip), where);
  });
}

void FuzzConda(const std::string& input) {
  ReadProjectFile(input, "environment.yml", [](const SourceText& text, const ReadContext& where) {
    ReadCondaFile(text, where.setup->NextStep(Installer::kConda), where).IgnoreError();
  });
}

// With the lock files, setup.py and setup.cfg.
void FuzzPythonProject(const std::string& input) {
  ReadProjectFile(input, "pyproject.toml", [](const SourceText& text, const ReadContext& where) {
    ReadPythonProject({.extras = ProjectExtras(where), .locked = true},
                      where.setup->NextStep(Installer::kPip), where);
    ReadPixiEnvironment("default", where);
    ReadPipfile(where.setup->NextStep(Installer::kPip), where);
    ReadPylock(text, where.setup->NextStep(Installer::kPip), *where.setup);
  });
}

void FuzzDockerfile(const std::string& input) {
  ReadProjectFile(input, "Dockerfile", [](const SourceText& text, const ReadContext& where) {
    const Overlay none;
    *where.setup = ReadDockerfile(text, {.overlay = &none}).value_or(Setup());
  });
}

void FuzzIgnoreFile(const std::string& input) {
  const auto file = IgnoreFile::Parse({input + "\na\n!a/b", {".dockerignore", 1}}, "/context");
  if (!file.ok()) return;
  file->Excludes("/context/x/y/requirements.txt");
  Require(file->Excludes("/context/a/c") && !file->Excludes("/context/a/b/c"),
          "the last line that matches decides");
}

void FuzzDeployment(const std::string& input) {
  ReadProjectFile(input, "/absent/file", [](const SourceText& text, const ReadContext& where) {
    const Overlay none;
    const BuildOptions options{.overlay = &none};
    *where.setup = ReadApptainer(text, options).value_or(Setup());
    if (const auto cog = ReadCog(text, options); cog.ok()) where.setup->Append(cog->setup);
    for (const auto read : {ReadCompose, ReadKubernetes}) {
      const absl::StatusOr<std::vector<Workload>> workloads = read(text, options);
      if (workloads.ok() && !workloads->empty()) *where.setup = workloads->front().setup;
    }
  });
}

void FuzzJobScript(const std::string& input) {
  ReadProjectFile(input, "job.sh", [](const SourceText& text, const ReadContext& where) {
    Shell shell{.setup = {.kind = Setup::Kind::kJob}, .files = *where.files, .scope = {"/"}};
    RunScript(text, shell);
    shell.Finish();
    *where.setup = shell.setup;
  });
}

// Every notation for a version, a set of them, or a condition.
void FuzzVersions(const std::string& input) {
  const Version probe{2, 4, 1};
  for (const auto parse :
       {Version::Parse, ParseCuda, ParseCudnn, ParseDriver, ParsePython, ParseCapability}) {
    if (const std::optional<Version> version = parse(input)) {
      Require(Version::Parse(version->ToString()) == version, "a version parses back");
    }
  }
  if (const std::optional<VersionRange> range = VersionRange::Parse(input)) {
    const std::optional<VersionRange> again = VersionRange::Parse(range->ToString());
    Require(again && again->Contains(probe) == range->Contains(probe), "a range parses back");
    range->Describe();
  }
  using enum Specifier::Notation;
  for (const Specifier::Notation notation : {kPip, kPoetry, kConda}) {
    if (const std::optional<Specifier> specifier = Specifier::Parse(input, notation)) {
      Require(!specifier->Contains(probe) || specifier->Overlaps(probe.Series()),
              "a specifier overlaps the series of what it contains");
    }
  }
  MarkerHolds(input, {.python = Version{3, 10}, .extras = std::vector<std::string>{"gpu"}});
}

// An image's NVIDIA_REQUIRE_CUDA.
void FuzzStartCheck(const std::string& input) {
  const StartCheck check(input);
  const std::optional<bool> vaguely = check.Admits({.driver = {470, 82}});
  const std::optional<bool> exactly =
      check.Admits({.cuda = {{11, 4}}, .driver = {470, 82}, .arch = {{7, 5}}, .brand = "tesla"});
  Require(!vaguely || vaguely == exactly, "knowing more of a host changes no certain outcome");
}

void FuzzTerms(const std::string& input) {
  const absl::StatusOr<Stack> stack = ParseStack(Lines(input));
  if (!stack.ok()) return;
  const absl::StatusOr<Stack> again = ParseStack(ToTerms(*stack));
  Require(again.ok() && *again == *stack, "canonical terms parse back");
  RequireSendable<v1::CheckResponse>(Check(*BundledMatrix(), *stack, kVerdictOnly));
}

void FuzzLog(const std::string& input) {
  const absl::StatusOr<v1::LogDigest> digest = ScanLog(input);
  RequireSendable(digest);
  if (!digest.ok()) return;
  LogScanner scanner;
  const std::size_t cut = input.size() / 3;
  Require(scanner.Feed(input.substr(0, cut)).ok() && scanner.Feed(input.substr(cut)).ok() &&
              scanner.Finish()->SerializeAsString() == digest->SerializeAsString(),
          "a digest does not depend on how the bytes were divided");
  const auto reply = Diagnose(*BundledMatrix(), *digest, {}, "", kVerdictOnly);
  Require(reply.ok(), "the scanner's digest is accepted");
  RequireSendable(reply);
}

void FuzzSignatures(const std::string& input) { Catalogue::Parse(input).IgnoreError(); }

template <typename Request, typename Reply>
void Ask(absl::StatusOr<Reply> (QueryApi::*call)(const Request&) const, const std::string& bytes) {
  static const Queries kQueries(BundledMatrix());
  const google::protobuf::LogSilencer silencer;
  Request request;
  if (request.ParseFromString(bytes)) RequireSendable((kQueries.*call)(request));
}

// The first line names a call, and the rest is its request on the wire.
void FuzzRequests(const std::string& input) {
  const auto [call, bytes] = SplitFirstLine(input);
  if (call == "check") Ask(&QueryApi::Check, bytes);
  if (call == "solve") Ask(&QueryApi::Solve, bytes);
  if (call == "diagnose") Ask(&QueryApi::Diagnose, bytes);
  if (call == "components") Ask(&QueryApi::ListComponents, bytes);
  if (call == "facts") Ask(&QueryApi::ListFacts, bytes);
}

// A server in this process, on loopback, with an empty matrix and a database that is away.
struct HttpService {
  HttpService() {
    std::signal(SIGPIPE, SIG_IGN);
    queries.Set(Queries(Matrix::Create(std::make_shared<v1::Snapshot>()).value()));
    server = HttpServer::Start(ListenAddress::Parse("127.0.0.1:0").value(), {}, calls, {}).value();
  }
  std::string empty_folder = WriteScratch("database/none", "").parent_path();
  std::unique_ptr<Database> database =
      Database::Pool("postgresql:///none?host=" + empty_folder, empty_folder, {}).value();
  Fleet fleet{*database, true};
  SourceHistory history{*database};
  LiveQueries queries;
  Calls calls{queries, fleet, history};
  std::unique_ptr<HttpServer> server;
};

// All that a client sends on one connection.
void FuzzHttp(const std::string& input) {
  static HttpService service;
  const google::protobuf::LogSilencer silencer;
  const std::string& url = service.server->url();
  const sockaddr_in address{.sin_family = AF_INET,
                            .sin_port = htons(std::stoi(url.substr(url.rfind(':') + 1))),
                            .sin_addr = {htonl(INADDR_LOOPBACK)}};
  const UniqueFd client(socket(AF_INET, SOCK_STREAM, 0));
  Require(connect(client.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0,
          "the server takes connections");
  send(client.get(), input.data(), input.size(), 0);
  shutdown(client.get(), SHUT_WR);
  std::string replies;
  std::array<char, 4096> block{};
  for (ssize_t size = 0; (size = recv(client.get(), block.data(), block.size(), 0)) > 0;) {
    replies.append(block.data(), static_cast<std::size_t>(size));
  }
  Require(!absl::StartsWith(replies, "HTTP/1.1 500"), "bad input is no fault of the server's");
}

void JudgeWith(absl::StatusOr<v1::Snapshot> snapshot) {
  if (!snapshot.ok()) return;
  const std::string file = EncodeSnapshotFile(*snapshot);
  const auto opened = Matrix::Open(IndexedBodyOf(file).value());
  const auto whole = Matrix::Create(std::make_shared<v1::Snapshot>(*std::move(snapshot))).value();
  for (const char* terms : {"tensorflow=2.3.0\ncuda=10.1\ngpu=V100", "torch=2.5.1\ndriver=535"}) {
    const Stack stack = ParseStack(Lines(terms)).value();
    Require(Check(*opened, stack).SerializeAsString() == Check(*whole, stack).SerializeAsString(),
            "a file's index changes no answer");
  }
}

// As a file, and as the content of one whose checksum is right.
void FuzzSnapshot(const std::string& input) {
  const google::protobuf::LogSilencer silencer;
  DecodeSnapshotFile(input).IgnoreError();
  JudgeWith(DecodeSnapshotFile(absl::StrCat("gpucompat-matrix 1 ", Sha256Hex(input), "\n", input)));
}

// The first line names the kind of fact.
void FuzzFactTable(const std::string& input) {
  const auto [kind, table] = SplitFirstLine(input);
  if (kind.empty() || kind.size() > 40 || !std::ranges::all_of(kind, [](char letter) {
        return letter == '_' || absl::ascii_islower(static_cast<unsigned char>(letter));
      })) {
    return;
  }
  const std::filesystem::path file = WriteScratch("curated/" + kind + ".tsv", table);
  const absl::StatusOr<SourceFacts> source = ReadCuratedFolder(file.parent_path());
  std::filesystem::remove(file);
  if (source.ok()) JudgeWith(AssembleSnapshot({*source}));
}

void FuzzFleet(const std::string& input) {
  const absl::StatusOr<std::string> text = DecodeText(input);
  if (!text.ok()) return;
  const absl::StatusOr<TargetFleet> fleet = ParseFleetFile({*text, {"fleet.yml", 1}});
  if (!fleet.ok()) return;
  const TargetFleet selected = SelectHosts(*fleet, {}, {});
  const absl::StatusOr<TargetFleet> again = ParseFleetFile({FormatFleetFile(selected)});
  Require(again.ok() && again->groups.size() == selected.groups.size(), "a fleet parses back");
}

void FuzzInventory(const std::string& input) {
  const absl::StatusOr<FleetAndHosts> read =
      ReadFleetAndHosts(*BundledMatrix(), WriteScratch("inventory", input), {});
  if (!read.ok()) return;
  RequireSendable<v1::Inventory>(read->inventory);
  std::size_t places = 0;
  for (const HostGroup& group : read->fleet.groups) places += static_cast<std::size_t>(group.hosts);
  Require(places >= EntriesByHost(read->inventory).size(), "no host is lost");
  constexpr std::size_t kFewHosts = 1000;  // A fleet file has limits of its own.
  if (places > kFewHosts) return;
  const absl::StatusOr<TargetFleet> again = ParseFleetFile({FormatFleetFile(read->fleet)});
  Require(again.ok() && again->groups.size() == read->fleet.groups.size(), "a fleet parses back");
}

void FuzzPolicy(const std::string& input) {
  const absl::StatusOr<GateSettings> settings = ParseSettings({input, {"gpucompat.toml", 1}});
  if (!settings.ok()) return;
  for (const v1::Waiver& waiver : settings->policy.waivers) {
    Require(CheckWaiver(waiver).ok(), "a waiver has a cause, a reason and an end");
  }
}

void FuzzSpool(const std::string& input) {
  const std::filesystem::path file =
      WriteScratch("spool/0000000000000001-0123456789abcdef.report", input);
  const absl::StatusOr<std::string> report = Spool(file.parent_path()).Read(file.filename());
  if (report.ok()) Require(absl::StrContains(input, Sha256Hex(*report)), "a report is intact");
}

void FuzzProbeResults(const std::string& input) {
  Observation seen;
  ReadResults(input, seen);
  for (const Comparison& comparison : seen.comparisons) {
    Require(comparison.error >= 0, "no error is negative or not a number");
  }
}

}  // namespace

Targets AllTargets() {
  return {{"conda", FuzzConda},
          {"deployment", FuzzDeployment},
          {"dockerfile", FuzzDockerfile},
          {"dockerignore", FuzzIgnoreFile},
          {"elf", FuzzElf},
          {"fact_table", FuzzFactTable},
          {"fatbin", FuzzFatbin},
          {"fleet", FuzzFleet},
          {"host", FuzzHost},
          {"http", FuzzHttp},
          {"image", FuzzImage},
          {"inventory", FuzzInventory},
          {"job_script", FuzzJobScript},
          {"layers", FuzzLayers},
          {"ld_cache", FuzzLdCache},
          {"log", FuzzLog},
          {"nvidia_smi", FuzzNvidiaSmi},
          {"policy", FuzzPolicy},
          {"probe_results", FuzzProbeResults},
          {"python_project", FuzzPythonProject},
          {"requests", FuzzRequests},
          {"requirements", FuzzRequirements},
          {"signatures", FuzzSignatures},
          {"snapshot", FuzzSnapshot},
          {"spool", FuzzSpool},
          {"start_check", FuzzStartCheck},
          {"terms", FuzzTerms},
          {"text", FuzzText},
          {"versions", FuzzVersions}};
}

}  // namespace gpucompat::fuzz
