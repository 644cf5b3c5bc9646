#include "service/grpc_server.h"

#include <grpcpp/alarm.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/grpcpp.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>

#include <chrono>
#include <random>
#include <thread>
#include <utility>

#include "absl/synchronization/notification.h"
#include "absl/time/clock.h"
#include "gpucompat/v1/service.grpc.pb.h"
#include "re2/re2.h"
#include "service/calls.h"
#include "service/load/connections.h"
#include "service/metrics.h"
#include "service/protocol.h"
#include "service/wire_request.h"
#include "util/status.h"
#include "util/text.h"

namespace gpucompat {
namespace {

using std::chrono::system_clock;

constexpr int kMaxCallsPerConnection = 128;
constexpr int kMaxReflectionThreads = 16;
// A last resort, since gRPC then drops anyone's calls. Calls::memory() is well below it.
constexpr std::size_t kMaxBufferBytes = std::size_t{320} << 20U;
constexpr int kHandshakeMilliseconds = 20'000;
// This also ends calls that never arrive whole, and spreads clients over new replicas.
constexpr int kMaxConnectionAgeMilliseconds = 30 * 60'000;
constexpr int kConnectionGraceMilliseconds = 5 * 60'000;
// Few enough for gRPC's own thread to look them up.
constexpr std::size_t kMaxRecalledBytes = 2000;
// An error travels percent-encoded in a header, of which clients take 8 KiB.
constexpr std::size_t kMaxErrorBytes = 2000;
constexpr std::chrono::seconds kShutdownGrace(5);

// Or a client that tries again at once would keep gRPC's threads busy with refusing it. The spread
// keeps its retries from arriving in bursts.
std::chrono::milliseconds RefusalDelay() {
  thread_local std::minstd_rand random(std::random_device{}());
  return std::chrono::milliseconds(std::uniform_int_distribution(250, 1000)(random));
}

// Empty if there is none.
std::string Bearer(const grpc::CallbackServerContext& context) {
  const auto header = context.client_metadata().find("authorization");
  if (header == context.client_metadata().end()) return "";
  return BearerOf({header->second.data(), header->second.size()});
}

std::string Flatten(const grpc::ByteBuffer& buffer) {
  std::vector<grpc::Slice> slices;
  std::string bytes;
  bytes.reserve(buffer.Length());
  if (!buffer.Dump(&slices).ok()) return bytes;
  for (const grpc::Slice& slice : slices) bytes.append(slice.begin(), slice.end());
  return bytes;
}

// A unary call, from its arrival until it is finished, exactly once and on any thread.
struct Exchange {
  void Finish(const absl::Status& status, std::string reply = "") const {
    if (metrics != nullptr)
      metrics->RecordRequest("grpc", name, status.code(), absl::Now() - start);
    if (status.ok()) {
      using Held = std::shared_ptr<const std::string>;
      auto* held = new Held(socket->Hold(std::move(reply)));
      const grpc::Slice slice(
          const_cast<char*>((*held)->data()), (*held)->size(),
          [](void* owner) { delete static_cast<Held*>(owner); }, held);
      *response = grpc::ByteBuffer(&slice, 1);
      return reactor->Finish(grpc::Status::OK);
    }
    // Abseil's codes are gRPC's.
    const grpc::Status error(static_cast<grpc::StatusCode>(status.code()),
                             Printable(status.message().substr(0, kMaxErrorBytes)));
    if (!absl::IsResourceExhausted(status)) return reactor->Finish(error);
    auto* alarm = new grpc::Alarm;
    alarm->Set(system_clock::now() + RefusalDelay(), [alarm, waiting = reactor, error](bool) {
      waiting->Finish(error);
      delete alarm;
    });
  }

  std::string_view name;
  Metrics* metrics;
  std::shared_ptr<ClientSocket> socket;
  grpc::ServerUnaryReactor* reactor;
  grpc::ByteBuffer* response;
  absl::Time start = absl::Now();
};

// Hands each call to its queue, and so never holds up gRPC's own threads.
class Dispatcher {
 public:
  Dispatcher(Calls& calls, const Connections& connections, Metrics* metrics)
      : calls_(calls), connections_(connections), metrics_(metrics) {}

  void Take(const std::string& name, grpc::CallbackServerContext& context, grpc::ByteBuffer& bytes,
            grpc::ServerUnaryReactor* reactor, grpc::ByteBuffer* response) const {
    const Exchange exchange{name, metrics_, SocketOf(context), reactor, response};
    if (exchange.socket == nullptr)
      return exchange.Finish(absl::CancelledError("the caller has gone"));
    if (!bytes.Valid())
      return exchange.Finish(absl::InvalidArgumentError("the call has no request"));
    exchange.socket->RequestArrived(bytes.Length());
    // A copy, so that no request keeps a whole buffer of gRPC's alive.
    std::string wire = Flatten(bytes);
    bytes.Clear();
    if (name == "Check" && wire.size() <= kMaxRecalledBytes) {
      if (std::optional<std::string> reply = calls_.RecallCheck(wire))
        return exchange.Finish(absl::OkStatus(), *std::move(reply));
    }
    const Call& call = calls_[name];
    const auto reply = std::make_shared<std::string>();
    WorkOrder order{.client = exchange.socket->client(), .bytes = wire.size()};
    if (context.deadline() != system_clock::time_point::max())
      order.time_limit = context.deadline() - system_clock::now();
    order.caller_has_gone = [&context] { return context.IsCancelled(); };
    order.work = [&call, &context, reply, wire = std::move(wire)](Job& job) mutable {
      const std::unique_ptr<google::protobuf::Message> request(call.request->New());
      RETURN_IF_ERROR(ReadWireRequest(std::move(wire), job, *request));
      ASSIGN_OR_RETURN(*reply, call.answer(*request, Bearer(context), job));
      return absl::OkStatus();
    };
    order.done = [exchange, reply](const absl::Status& status) {
      exchange.Finish(status, std::move(*reply));
    };
    call.queue->Submit(std::move(order));
  }

 private:
  // gRPC names a peer as "ipv4:127.0.0.1:4000" or "ipv6:%5Bfe80::1%252%5D:4000".
  std::shared_ptr<ClientSocket> SocketOf(const grpc::CallbackServerContext& context) const {
    static const LazyRE2 kPeer = {R"(ipv[46]:(?:%5B|\[)?([[:xdigit:]:.]+)(?:[%\]].*)?:(\d+))"};
    std::string address;
    int port = 0;
    if (!RE2::FullMatch(context.peer(), *kPeer, &address, &port)) return nullptr;
    return connections_.Find(address, port);
  }

  Calls& calls_;
  const Connections& connections_;
  Metrics* metrics_;
};

// Does for every method what the generated WithRawCallbackMethod does for one.
template <typename Generated>
class RawService final : public Generated::Service {
 public:
  explicit RawService(const Dispatcher& dispatcher) {
    const google::protobuf::ServiceDescriptor& service =
        *google::protobuf::DescriptorPool::generated_pool()->FindServiceByName(
            Generated::service_full_name());
    for (int i = 0; i < service.method_count(); ++i) {
      const auto take = [&dispatcher, &name = service.method(i)->name()](
                            grpc::CallbackServerContext* context, const grpc::ByteBuffer* request,
                            grpc::ByteBuffer* response) {
        grpc::ServerUnaryReactor* reactor = context->DefaultReactor();
        // gRPC has no further use for the request, but would hold it until the call ends.
        dispatcher.Take(name, *context, const_cast<grpc::ByteBuffer&>(*request), reactor, response);
        return reactor;
      };
      this->MarkMethodRawCallback(
          i, new grpc::internal::CallbackUnaryHandler<grpc::ByteBuffer, grpc::ByteBuffer>(take));
    }
  }
};

std::shared_ptr<grpc::ServerCredentials> Security(const TlsFiles& tls) {
  if (tls.certificate.empty()) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions options(
      tls.authorities.empty() ? GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE
                              : GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  options.pem_root_certs = tls.authorities;
  options.pem_key_cert_pairs.push_back({.private_key = tls.key, .cert_chain = tls.certificate});
  return grpc::SslServerCredentials(options);
}

void SetLimits(grpc::ServerBuilder& builder) {
  builder.SetMaxReceiveMessageSize(kMaxRequestBytes);
  builder.SetResourceQuota(
      grpc::ResourceQuota().Resize(kMaxBufferBytes).SetMaxThreads(kMaxReflectionThreads));
  builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, kMaxCallsPerConnection);
  builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, kHandshakeMilliseconds);
  builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_AGE_MS, kMaxConnectionAgeMilliseconds);
  builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_AGE_GRACE_MS, kConnectionGraceMilliseconds);
  // gRPC 1.51 would inflate a request whole, to any size, before it looks at the limit.
  builder.AddChannelArgument(GRPC_ARG_ENABLE_PER_MESSAGE_DECOMPRESSION, 0);
}

// Until `listener` is shut down. gRPC's own listener takes connections without limit, and never
// takes another once it has run out of files.
void Accept(int listener, Connections& connections,
            grpc::experimental::ExternalConnectionAcceptor& server) {
  pollfd watched{.fd = listener, .events = POLLIN};
  while (poll(&watched, 1, -1) < 0 || (watched.revents & POLLHUP) == 0) {
    const int socket = accept4(listener, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (socket < 0) {
      if (errno == EMFILE || errno == ENFILE) absl::SleepFor(absl::Milliseconds(10));
    } else if (connections.Add(socket) == nullptr) {
      close(socket);
    } else {
      const int on = 1;
      setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
      grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters connection;
      connection.listener_fd = listener;
      connection.fd = socket;
      server.HandleNewConnection(&connection);
    }
  }
}

// After a second without a call, the threads on which gRPC 1.51 runs handlers sleep for 100 ms, and
// the next calls wait for them. So this makes calls within the process, often enough for each
// thread.
void KeepHandlersAwake(const std::shared_ptr<grpc::Channel>& channel,
                       const absl::Notification& stopping) {
  constexpr absl::Duration kInterval = absl::Milliseconds(100);
  grpc::GenericStub stub(channel);
  grpc::CompletionQueue queue;
  const grpc::Slice empty;
  const grpc::ByteBuffer request(&empty, 1);
  while (!stopping.WaitForNotificationWithTimeout(kInterval)) {
    grpc::ClientContext context;
    context.set_deadline(absl::ToChronoTime(absl::Now() + kInterval));
    grpc::ByteBuffer reply;
    grpc::Status status;
    const auto call =
        stub.PrepareUnaryCall(&context, "/grpc.health.v1.Health/Check", request, &queue);
    call->StartCall();
    call->Finish(&reply, &status, &status);
    void* tag = nullptr;
    bool ok = false;
    queue.Next(&tag, &ok);
  }
}

}  // namespace

struct GrpcServer::State {
  State(Calls& calls, Metrics* metrics)
      : connections(calls.memory()), dispatcher(calls, connections, metrics) {}

  Connections connections;
  Dispatcher dispatcher;
  RawService<v1::MatrixService> matrix_service{dispatcher};
  RawService<v1::FleetService> fleet_service{dispatcher};
  std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor> acceptor;
  std::unique_ptr<grpc::Server> server;
  UniqueFd listener;
  std::thread accepting;
  absl::Notification stopping;
  std::thread waking;
};

GrpcServer::GrpcServer(std::unique_ptr<State> state, std::string address)
    : state_(std::move(state)), address_(std::move(address)) {}

absl::StatusOr<std::unique_ptr<GrpcServer>> GrpcServer::Start(const ListenAddress& address,
                                                              const TlsFiles& tls, Calls& calls,
                                                              Metrics* metrics) {
  ASSIGN_OR_RETURN(Listener listener, address.ListenOnBothFamilies());
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  auto state = std::make_unique<State>(calls, metrics);
  grpc::ServerBuilder builder;
  state->acceptor = builder.experimental().AddExternalConnectionAcceptor(
      grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD, Security(tls));
  SetLimits(builder);
  builder.RegisterService(&state->matrix_service);
  builder.RegisterService(&state->fleet_service);
  state->server = builder.BuildAndStart();
  if (state->server == nullptr) return absl::InternalError("cannot start gRPC's server");
  for (const char* name :
       {v1::MatrixService::service_full_name(), v1::FleetService::service_full_name()}) {
    state->server->GetHealthCheckService()->SetServingStatus(name, true);
  }
  state->listener = std::move(listener.socket);
  state->accepting = std::thread(Accept, state->listener.get(), std::ref(state->connections),
                                 std::ref(*state->acceptor));
  state->waking = std::thread(KeepHandlersAwake, state->server->InProcessChannel({}),
                              std::cref(state->stopping));
  return std::unique_ptr<GrpcServer>(
      new GrpcServer(std::move(state), address.ToString(listener.port)));
}

void GrpcServer::StopBeingReady() { state_->server->GetHealthCheckService()->Shutdown(); }

GrpcServer::~GrpcServer() {
  StopBeingReady();
  shutdown(state_->listener.get(), SHUT_RDWR);
  state_->accepting.join();
  state_->stopping.Notify();
  state_->waking.join();
  state_->server->Shutdown(system_clock::now() + kShutdownGrace);
}

}  // namespace gpucompat
