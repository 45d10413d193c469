#include "client/cpp/connection.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/impl/codegen/client_unary_call.h>
#include <grpcpp/impl/codegen/proto_utils.h>
#include <grpcpp/impl/codegen/rpc_method.h>
#include <grpcpp/security/credentials.h>

#include <algorithm>
#include <cmath>
#include <condition_variable>
#include <mutex>
#include <random>
#include <utility>

#include "base/retry_hint.h"

namespace ropewalk {
namespace {

using google::protobuf::MessageLite;

constexpr Seconds kLongestTimeout(1e9);  // much more would overflow the clock
constexpr Seconds kFirstPause(0.05);
constexpr Seconds kLongestPause(2);
// A request may be what killed them, so it is not taken round the whole fleet.
constexpr int kMaxDeaths = 3;
// gRPC's words for a try that reached no server, and for a proxy's 502 or 503. The last is for when
// it meets the proxy's error page before it has reported the status.
constexpr std::string_view kNotSent[] = {"failed to connect", "backends failing", "resol",
                                         "status: 50", "END_STREAM flag"};

constexpr std::pair<const char*, int> kChannelArguments[] = {
    {GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH, -1},
    // gRPC's own backoff grows to two minutes, long after a restarted server is back.
    {GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100},
    {GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000},
    // A machine that loses power closes no connection, so open calls ask if it is still there.
    {GRPC_ARG_KEEPALIVE_TIME_MS, 20'000},
    {GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 10'000},
    {GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0},
};

std::shared_ptr<grpc::Channel> OpenChannel(const std::string& address, const ClientOptions& options,
                                           const char* policy) {
  grpc::ChannelArguments arguments;
  for (const auto& [name, value] : kChannelArguments) arguments.SetInt(name, value);
  arguments.SetLoadBalancingPolicyName(policy);
  const std::optional<TlsOptions>& tls = options.tls;
  return grpc::CreateCustomChannel(address,
                                   tls ? grpc::SslCredentials({tls->ca, tls->key, tls->certificate})
                                       : grpc::InsecureChannelCredentials(),
                                   arguments);
}

std::vector<std::string> SplitAddresses(const std::string& list) {
  // gRPC reads the commas in these itself.
  if (list.starts_with("ipv4:") || list.starts_with("ipv6:")) return {list};
  std::vector<std::string> addresses = absl::StrSplit(list, ',', absl::SkipWhitespace());
  for (std::string& address : addresses) absl::StripAsciiWhitespace(&address);
  if (addresses.empty()) addresses.push_back(list);  // its calls fail, and say so
  return addresses;
}

std::string Authorization(const ClientOptions& options) {
  const std::string key(absl::StripAsciiWhitespace(options.api_key));
  return key.empty() ? key : "Bearer " + key;
}

Status AddHeader(grpc::ClientContext& context, const std::string& name, const std::string& value) {
  const auto plain = [](char c) {
    return absl::ascii_isalnum(c) || c == '-' || c == '_' || c == '.';
  };
  if (name.empty() || !std::ranges::all_of(name, plain) ||
      !std::ranges::all_of(value, absl::ascii_isprint)) {
    return InvalidArgument("the {} header has a character that is not allowed there", name);
  }
  context.AddMetadata(absl::AsciiStrToLower(name), value);
  return OkStatus();
}

Status CallOnce(ClientCall& call, grpc::Channel& channel, const char* method,
                const MessageLite& request, MessageLite* response) {
  const grpc::internal::RpcMethod rpc(method, grpc::internal::RpcMethod::NORMAL_RPC);
  return call.Translate(
      grpc::internal::BlockingUnaryCall(&channel, rpc, &call.context, request, response));
}

}  // namespace

ServerConnection::ServerConnection(std::string_view addresses, const ClientOptions& options)
    : ServerConnection(nullptr, addresses, options) {
  const std::vector<std::string> each = SplitAddresses(address_);
  channels_.clear();
  for (const std::string& one : each) channels_.push_back(OpenChannel(one, options, "round_robin"));
  pinned_ = OpenChannel(each.front(), options, "pick_first");
  turn_ = std::random_device()();
}

ServerConnection::ServerConnection(std::shared_ptr<grpc::Channel> channel, std::string_view address,
                                   const ClientOptions& options)
    : address_(address),
      authorization_(Authorization(options)),
      max_retries_(options.max_retries),
      channels_{channel},
      pinned_(std::move(channel)) {}

Status ServerConnection::Unary(const char* method, const MessageLite& request,
                               MessageLite* response, const CallOptions& options) const {
  for (Attempts attempts(*this, options);;) {
    ClientCall call(*this, attempts.options());
    Status status = CallOnce(call, *attempts.channel(), method, request, response);
    if (!call.Transient(status)) return status;
    if (attempts.WaitForNext(call, status)) continue;
    return options.stop.stop_requested() ? Cancelled("the call was cancelled") : status;
  }
}

Status ServerConnection::UnaryAtEach(const char* method, const MessageLite& request,
                                     MessageLite* response, const CallOptions& options) const {
  const Attempts timer(*this, options);
  for (const auto& channel : channels_) {
    ClientCall call(*this, timer.options());
    RW_RETURN_IF_ERROR(CallOnce(call, *channel, method, request, response));
  }
  return OkStatus();
}

ClientCall::ClientCall(const ServerConnection& connection, const CallOptions& options)
    : connection_(connection), on_stop_(options.stop, [this] { context.TryCancel(); }) {
  if (options.timeout && *options.timeout < kLongestTimeout) {
    using Clock = std::chrono::system_clock;
    const Seconds timeout = std::max(*options.timeout, Seconds(0));
    context.set_deadline(Clock::now() + std::chrono::duration_cast<Clock::duration>(timeout));
    // gRPC sends a call that is already out of time, and a quick answer can beat its timer.
    if (timeout == Seconds(0)) {
      refusal_ = DeadlineExceeded("the deadline passed before the call was sent");
    }
  }
  if (!connection.authorization_.empty()) {
    refusal_.Update(AddHeader(context, "authorization", connection.authorization_));
  }
  for (const auto& [name, value] : options.metadata)
    refusal_.Update(AddHeader(context, name, value));
  if (!refusal_.ok()) context.TryCancel();
}

Status ClientCall::Translate(const grpc::Status& status) const {
  if (status.ok() || !refusal_.ok()) return refusal_;
  Status error(static_cast<absl::StatusCode>(status.error_code()), status.error_message());
  if (absl::IsUnavailable(error)) {
    error =
        Unavailable("the server at {} is unavailable: {}", connection_.address(), Message(error));
  }
  const auto& trailers = context.GetServerTrailingMetadata();
  const auto hint = trailers.find("grpc-retry-pushback-ms");
  int wait = 0;
  if (hint != trailers.end() &&
      absl::SimpleAtoi({hint->second.data(), hint->second.size()}, &wait)) {
    if (wait >= 0) return WithRetryHint(error, std::chrono::milliseconds(wait));
  }
  return error;
}

bool ClientCall::Transient(const Status& status) const {
  if (absl::IsUnavailable(status)) return true;
  // What a proxy or a closing connection may make of a replica's death.
  const bool cut = absl::IsInternal(status) || absl::IsUnknown(status) || absl::IsCancelled(status);
  return cut && !Answered();
}

bool ClientCall::Answered() const {
  return context.GetServerTrailingMetadata().contains("x-request-id");
}

Attempts::Attempts(const ServerConnection& connection, const CallOptions& options)
    : connection_(connection), options_(options), turn_(connection.turn_++) {}

const std::shared_ptr<grpc::Channel>& Attempts::channel() const {
  return connection_.channels_[turn_ % connection_.channels_.size()];
}

CallOptions Attempts::options() const {
  CallOptions options = options_;
  if (options.timeout) *options.timeout -= std::chrono::steady_clock::now() - start_;
  return options;
}

bool Attempts::WaitForNext(const ClientCall& last, const Status& error) {
  const bool sent = std::ranges::none_of(kNotSent, [&](std::string_view words) {
    return Message(error).find(words) != std::string_view::npos;
  });
  if (sent && !last.Answered() && ++deaths_ >= kMaxDeaths) return false;
  const Seconds at_least = RetryHint(error).value_or(std::chrono::milliseconds(0));
  const int addresses = static_cast<int>(connection_.channels_.size());
  const int rounds = ++failures_ / addresses;
  if (rounds > options_.max_retries.value_or(connection_.max_retries_)) return false;
  Seconds pause(0);
  if (failures_ % addresses == 0) {
    std::random_device entropy;
    pause = std::max(std::min(kFirstPause * std::exp2(rounds - 1), kLongestPause), at_least) *
            std::uniform_real_distribution(1.0, 1.25)(entropy);
  }
  if (options().timeout.value_or(kLongestTimeout) <= pause) return false;
  ++turn_;
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, options_.stop, pause, [] { return false; });
  return !options_.stop.stop_requested();
}

}  // namespace ropewalk
