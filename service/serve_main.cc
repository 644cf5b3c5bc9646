// gpucompat-serve, to which `gpucompat serve` hands over.
#include <grpc/support/log.h>
#include <sys/resource.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <iostream>
#include <optional>

#include "absl/synchronization/mutex.h"
#include "data/bundled.h"
#include "service/calls.h"
#include "service/grpc_server.h"
#include "service/http/http_server.h"
#include "service/metrics.h"
#include "service/replica.h"
#include "service/source_history.h"
#include "store/store.h"
#include "util/command_line.h"
#include "util/event_log.h"
#include "util/option_values.h"
#include "util/status.h"

// For jemalloc, which would otherwise keep what a flood of requests has freed for ten seconds.
const char* malloc_conf = "dirty_decay_ms:250";

namespace gpucompat {
namespace {

constexpr const char* kDefaultGrpcAddress = "127.0.0.1:50051";
constexpr const char* kDefaultHttpAddress = "127.0.0.1:8080";
constexpr int kMaxConnections = 64;
constexpr int kMaxDrainSeconds = 300;
constexpr unsigned kSecondsToStop = 15;  // Each of the two servers may take five.

OptionSpec PlaintextOption() {
  return {.name = "--allow-plaintext",
          .help = "Allow an address other than loopback, without encryption",
          .variable = "GPUCOMPAT_ALLOW_PLAINTEXT"};
}

OptionSpec ReadCredentialOption() {
  return {.name = "--require-read-credential",
          .help = "Ask for a read credential on loopback too, as behind a proxy",
          .variable = "GPUCOMPAT_REQUIRE_READ_CREDENTIAL"};
}

absl::StatusOr<TlsFiles> ChooseTls(const Arguments& arguments) {
  RETURN_IF_ERROR(RefuseEmpty(arguments, {"--tls-client-ca", "--tls-cert", "--tls-key"}));
  if (arguments.Has("--tls-client-ca") && !arguments.Has("--tls-cert")) {
    return absl::InvalidArgumentError("--tls-client-ca needs --tls-cert and --tls-key");
  }
  return ReadTlsFiles(arguments.Get("--tls-client-ca"), arguments.Get("--tls-cert"),
                      arguments.Get("--tls-key"));
}

absl::StatusOr<ListenAddress> ChooseAddress(const Arguments& arguments, const char* flag,
                                            const TlsFiles& tls) {
  const absl::StatusOr<ListenAddress> address = ListenAddress::Parse(arguments.Get(flag));
  RETURN_IF_ERROR(Annotate(address.status(), flag));
  ASSIGN_OR_RETURN(const bool allowed, ReadSwitch(arguments, PlaintextOption()));
  if (!address->is_loopback() && tls.certificate.empty() && !allowed) {
    return absl::InvalidArgumentError(
        absl::StrCat(address->ToString(),
                     " is open to other hosts, without encryption; give --tls-cert and --tls-key, "
                     "or add --allow-plaintext if that is meant"));
  }
  RETURN_IF_ERROR(address->CheckAvailable());
  return *address;
}

// Nothing for no HTTP. A port that nobody asked for is no reason not to start.
absl::StatusOr<std::optional<ListenAddress>> ChooseHttpAddress(const Arguments& arguments,
                                                               const TlsFiles& tls) {
  if (arguments.Get("--http") == "off") return std::nullopt;
  if (arguments.Has("--http")) return ChooseAddress(arguments, "--http", tls);
  if (arguments.Get("--listen") != kDefaultGrpcAddress) return std::nullopt;
  ASSIGN_OR_RETURN(ListenAddress address, ListenAddress::Parse(kDefaultHttpAddress));
  const absl::Status available = address.CheckAvailable();
  if (available.ok()) return address;
  LogEvent(LogLevel::kWarning, "serving no HTTP; choose an address with --http",
           {{"detail", std::string(available.message())}});
  return std::nullopt;
}

HttpHooks HooksFor(Replica& replica, Metrics& metrics, const std::atomic<bool>& stopping,
                   bool guard_reads) {
  return {
      .metrics = [&] { return replica.MetricsText(metrics); },
      .readiness = [&] { return stopping ? absl::UnavailableError("stopping") : absl::OkStatus(); },
      .record = std::bind_front(&Metrics::RecordRequest, &metrics, "http"),
      .check_reader = std::bind_front(&Fleet::CheckReadCredential, &replica.fleet()),
      .any_host = guard_reads};
}

void LogForGrpc(gpr_log_func_args* entry) {
  LogEvent(entry->severity == GPR_LOG_SEVERITY_ERROR ? LogLevel::kWarning : LogLevel::kInfo, "gRPC",
           {{"detail", entry->message}});
}

// A database that neither answers nor hangs up must not keep the program from ending. Nothing is
// lost: an upload that was not acknowledged is sent again.
void ExitWithin(unsigned seconds) {
  std::signal(SIGALRM, [](int) { _exit(kExitFailure); });
  alarm(seconds);
}

void PrepareForLoad() {
  // The soft limit is often 1,024, for the sake of select(), which nothing here uses.
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
  // Debian's Abseil otherwise records the order of all of gRPC's locks, under a lock of its own.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
}

absl::StatusOr<int> Serve(const Arguments& arguments) {
  std::signal(SIGPIPE, SIG_IGN);
  ChooseLogFormat(arguments);
  gpr_set_log_function(LogForGrpc);
  ASSIGN_OR_RETURN(const TlsFiles tls, ChooseTls(arguments));
  ASSIGN_OR_RETURN(const ListenAddress address, ChooseAddress(arguments, "--listen", tls));
  ASSIGN_OR_RETURN(const auto http_address, ChooseHttpAddress(arguments, tls));
  ASSIGN_OR_RETURN(const bool guard_reads, ReadSwitch(arguments, ReadCredentialOption()));
  ASSIGN_OR_RETURN(const std::int64_t connections,
                   arguments.Number("--database-connections", 1, kMaxConnections));
  ASSIGN_OR_RETURN(const std::int64_t drain, arguments.Number("--drain", 0, kMaxDrainSeconds));
  const bool with_simulated = arguments.Has("--test-only-simulated-evidence");
  if (with_simulated) {
    LogEvent(LogLevel::kWarning, "counting simulated results as evidence, which is for tests only");
  }
  ASSIGN_OR_RETURN(const std::unique_ptr<Replica> replica,
                   Replica::Open({.url = arguments.Get("--database"),
                                  .seed = &BundledSnapshot(),
                                  .connections = static_cast<int>(connections),
                                  .open_to_readers = address.is_loopback() && !guard_reads,
                                  .with_simulated = with_simulated}));
  if (const std::string own = replica->store().PrivateAddress(); !own.empty()) {
    Log("using the private database: psql ", ShellQuote(own));
  }

  // Blocked before any thread starts, so that only sigwait receives them.
  sigset_t stop_signals;
  sigemptyset(&stop_signals);
  sigaddset(&stop_signals, SIGINT);
  sigaddset(&stop_signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &stop_signals, nullptr);

  PrepareForLoad();
  replica->StartFollowing();
  Metrics metrics;
  std::atomic<bool> stopping = false;
  SourceHistory history(replica->database());
  Calls calls(replica->queries(), replica->fleet(), history);
  ASSIGN_OR_RETURN(const auto server, GrpcServer::Start(address, tls, calls, &metrics));
  std::unique_ptr<HttpServer> http;
  if (http_address) {
    ASSIGN_OR_RETURN(http, HttpServer::Start(*http_address, tls, calls,
                                             HooksFor(*replica, metrics, stopping, guard_reads)));
  }
  std::cout << "gRPC listening on " << server->address() << '\n';
  if (http) std::cout << "HTTP listening on " << http->url() << '\n';
  std::cout << std::flush;
  sd_notify(0, "READY=1");  // So that `systemctl start` returns only now.

  int received = 0;
  sigwait(&stop_signals, &received);
  // A second signal ends the program at once.
  pthread_sigmask(SIG_UNBLOCK, &stop_signals, nullptr);
  stopping = true;
  server->StopBeingReady();
  Log("stopping");
  absl::SleepFor(absl::Seconds(drain));
  ExitWithin(kSecondsToStop);
  return kExitWorks;
}

CommandSpec ServeCommand() {
  return {.name = "gpucompat serve",
          .summary = "Answer questions over gRPC and HTTP, and take hosts' reports",
          .options = {{.name = "--listen",
                       .value_name = "ADDR",
                       .help = "The HOST:PORT for gRPC; port 0 picks a free one",
                       .variable = "GPUCOMPAT_LISTEN",
                       .default_value = kDefaultGrpcAddress},
                      {.name = "--http",
                       .value_name = "ADDR",
                       .help = "The HOST:PORT for the web page, JSON and metrics, or off; by "
                               "default 127.0.0.1:8080, unless --listen is changed",
                       .variable = "GPUCOMPAT_HTTP"},
                      {.name = "--tls-cert",
                       .value_name = "FILE",
                       .help = "Speak TLS with this PEM certificate and its chain",
                       .variable = "GPUCOMPAT_SERVE_TLS_CERT"},
                      {.name = "--tls-key",
                       .value_name = "FILE",
                       .help = "The private key of --tls-cert",
                       .variable = "GPUCOMPAT_SERVE_TLS_KEY"},
                      {.name = "--tls-client-ca",
                       .value_name = "FILE",
                       .help = "Take only clients whose certificates these authorities signed",
                       .variable = "GPUCOMPAT_SERVE_TLS_CLIENT_CA"},
                      PlaintextOption(),
                      ReadCredentialOption(),
                      {.name = "--test-only-simulated-evidence",
                       .help = "Count a test double's reports as evidence, marked as simulated"},
                      DatabaseOption(),
                      {.name = "--database-connections",
                       .value_name = "N",
                       .help = "The most connections for requests; one more follows changes",
                       .variable = "GPUCOMPAT_DATABASE_CONNECTIONS",
                       .default_value = "8"},
                      {.name = "--drain",
                       .value_name = "SECONDS",
                       .help = "When told to stop, go on answering for this long, but not as ready",
                       .variable = "GPUCOMPAT_DRAIN",
                       .default_value = "0"},
                      LogFormatOption()},
          .examples = {"gpucompat serve",
                       "gpucompat serve --listen 127.0.0.1:0 --database postgresql:///matrix"},
          .run = Serve};
}

}  // namespace
}  // namespace gpucompat

int main(int argc, char** argv) {
  return gpucompat::RunCommandLine(gpucompat::ServeCommand(), argc, argv);
}
