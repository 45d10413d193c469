#include "client/cpp/client.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>
#include <utf8proc.h>

#include <algorithm>
#include <functional>
#include <thread>

#include "ropewalk/v1/generation.grpc.pb.h"
#include "ropewalk/v1/model.grpc.pb.h"

namespace ropewalk {
namespace {

using GenerationStub = v1::GenerationService::Stub;
using ModelStub = v1::ModelService::Stub;

constexpr auto kPollInterval = std::chrono::milliseconds(50);
constexpr Seconds kLongestTimeout(1e9);  // much more would overflow the clock

std::shared_ptr<grpc::Channel> OpenChannel(std::string_view address) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  // gRPC's own backoff grows to two minutes, long after a restarted server is back.
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000);
  return grpc::CreateCustomChannel(std::string(address), grpc::InsecureChannelCredentials(),
                                   arguments);
}

// One call's gRPC context, with its options applied.
struct Call {
  explicit Call(const CallOptions& options)
      : on_stop(options.stop, [this] { context.TryCancel(); }) {
    if (options.timeout && *options.timeout < kLongestTimeout) {
      using Clock = std::chrono::system_clock;
      const Seconds timeout = std::max(*options.timeout, Seconds(0));
      context.set_deadline(Clock::now() + std::chrono::duration_cast<Clock::duration>(timeout));
    }
  }

  grpc::ClientContext context;
  std::stop_callback<std::function<void()>> on_stop;
};

Status FromGrpc(const grpc::Status& status, const std::string& address) {
  if (status.error_code() == grpc::StatusCode::UNAVAILABLE) {
    return Unavailable("the server at {} is unavailable: {}", address, status.error_message());
  }
  return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
}

// Protobuf sends a string that is not UTF-8, and the server can then say only that parsing failed.
Status CheckUtf8(std::string_view name, std::string_view text) {
  const auto* bytes = reinterpret_cast<const utf8proc_uint8_t*>(text.data());
  for (utf8proc_ssize_t at = 0; at < std::ssize(text);) {
    utf8proc_int32_t code_point = 0;
    const utf8proc_ssize_t length =
        utf8proc_iterate(bytes + at, std::ssize(text) - at, &code_point);
    if (length < 0) return InvalidArgument("{} is not valid UTF-8 at byte {}", name, at);
    at += length;
  }
  return OkStatus();
}

Status CheckUtf8(const v1::Chat& chat) {
  for (const v1::ChatMessage& message : chat.messages()) {
    RW_RETURN_IF_ERROR(CheckUtf8("a message", message.content()));
  }
  return OkStatus();
}

Status CheckUtf8(const v1::GenerateRequest& request) {
  RW_RETURN_IF_ERROR(CheckUtf8("the prompt", request.prompt()));
  for (const std::string& stop : request.stop()) {
    RW_RETURN_IF_ERROR(CheckUtf8("a stop string", stop));
  }
  return CheckUtf8(request.chat());
}

template <typename Stub, typename Request, typename Response>
StatusOr<Response> Unary(const std::shared_ptr<grpc::Channel>& channel, const std::string& address,
                         grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                                      Response*),
                         const Request& request, const CallOptions& options) {
  Stub stub(channel);
  Call call(options);
  Response response;
  RW_RETURN_IF_ERROR(FromGrpc((stub.*method)(&call.context, request, &response), address));
  return response;
}

void AddPiece(const v1::GenerateStreamResponse& piece, v1::GenerateResponse& total) {
  if (piece.has_seed()) total.set_seed(piece.seed());
  if (piece.has_usage()) *total.mutable_usage() = piece.usage();
  if (!piece.fingerprint().empty()) total.set_fingerprint(piece.fingerprint());
  if (!piece.model().empty()) total.set_model(piece.model());
  total.mutable_prompt_logprobs()->MergeFrom(piece.prompt_logprobs());
  for (const v1::Choice& part : piece.choices()) {
    auto& choices = *total.mutable_choices();
    auto choice = std::partition_point(choices.begin(), choices.end(),
                                       [&](const auto& c) { return c.index() < part.index(); });
    if (choice == choices.end() || choice->index() != part.index()) {
      int position = choices.size();
      *choices.Add() = part;
      for (; position > 0 && choices[position - 1].index() > part.index(); --position) {
        choices.SwapElements(position - 1, position);
      }
      continue;
    }
    choice->mutable_text()->append(part.text());
    choice->mutable_token_ids()->MergeFrom(part.token_ids());
    choice->mutable_logprobs()->MergeFrom(part.logprobs());
    choice->set_finish_reason(part.finish_reason());
  }
}

}  // namespace

struct GenerationStream::State {
  State(const CallOptions& options, std::string server)
      : call(options), address(std::move(server)) {}

  ~State() {
    if (!reader) return;
    call.context.TryCancel();
    while (Read()) {
    }
  }

  bool Read() {
    if (!reader) return false;
    if (reader->Read(&piece)) return true;
    status = FromGrpc(reader->Finish(), address);
    reader.reset();
    return false;
  }

  Call call;
  std::string address;
  std::unique_ptr<grpc::ClientReader<v1::GenerateStreamResponse>> reader;  // null once ended
  v1::GenerateStreamResponse piece;
  v1::GenerateResponse received;
  Status status;
};

GenerationStream::GenerationStream(std::unique_ptr<State> state) : state_(std::move(state)) {}
GenerationStream::GenerationStream(GenerationStream&&) noexcept = default;
GenerationStream& GenerationStream::operator=(GenerationStream&&) noexcept = default;
GenerationStream::~GenerationStream() = default;

const v1::GenerateStreamResponse* GenerationStream::Next() {
  if (!state_->Read()) return nullptr;
  AddPiece(state_->piece, state_->received);
  return &state_->piece;
}

StatusOr<v1::GenerateResponse> GenerationStream::Finish() {
  while (Next() != nullptr) {
  }
  RW_RETURN_IF_ERROR(state_->status);
  return state_->received;
}

const v1::GenerateResponse& GenerationStream::received() const { return state_->received; }

void GenerationStream::Cancel() { state_->call.context.TryCancel(); }

Client::Client(std::string_view address) : Client(OpenChannel(address), address) {}

Client::Client(std::shared_ptr<grpc::Channel> channel, std::string_view address)
    : channel_(std::move(channel)), address_(address) {}

StatusOr<v1::GenerateResponse> Client::Generate(const v1::GenerateRequest& request,
                                                const CallOptions& options) const {
  RW_RETURN_IF_ERROR(CheckUtf8(request));
  return Unary(channel_, address_, &GenerationStub::Generate, request, options);
}

GenerationStream Client::Stream(const v1::GenerateRequest& request,
                                const CallOptions& options) const {
  auto state = std::make_unique<GenerationStream::State>(options, address_);
  state->status = CheckUtf8(request);
  if (state->status.ok()) {
    state->reader = GenerationStub(channel_).GenerateStream(&state->call.context, request);
  }
  return GenerationStream(std::move(state));
}

StatusOr<v1::TokenizeResponse> Client::Tokenize(const v1::TokenizeRequest& request,
                                                const CallOptions& options) const {
  RW_RETURN_IF_ERROR(CheckUtf8("the text", request.text()));
  RW_RETURN_IF_ERROR(CheckUtf8(request.chat()));
  return Unary(channel_, address_, &GenerationStub::Tokenize, request, options);
}

StatusOr<v1::DetokenizeResponse> Client::Detokenize(const v1::DetokenizeRequest& request,
                                                    const CallOptions& options) const {
  return Unary(channel_, address_, &GenerationStub::Detokenize, request, options);
}

StatusOr<std::vector<int32_t>> Client::Tokenize(std::string_view text,
                                                const CallOptions& options) const {
  v1::TokenizeRequest request;
  request.set_text(std::string(text));
  RW_ASSIGN_OR_RETURN(const v1::TokenizeResponse response, Tokenize(request, options));
  return std::vector<int32_t>(response.token_ids().begin(), response.token_ids().end());
}

StatusOr<std::string> Client::Detokenize(std::span<const int32_t> token_ids,
                                         const CallOptions& options) const {
  v1::DetokenizeRequest request;
  request.mutable_token_ids()->Add(token_ids.begin(), token_ids.end());
  RW_ASSIGN_OR_RETURN(const v1::DetokenizeResponse response, Detokenize(request, options));
  return response.text();
}

StatusOr<v1::GetServerInfoResponse> Client::GetServerInfo(const CallOptions& options) const {
  return Unary(channel_, address_, &ModelStub::GetServerInfo, v1::GetServerInfoRequest(), options);
}

StatusOr<std::vector<v1::Model>> Client::ListModels(const CallOptions& options) const {
  RW_ASSIGN_OR_RETURN(
      const v1::ListModelsResponse response,
      Unary(channel_, address_, &ModelStub::ListModels, v1::ListModelsRequest(), options));
  return std::vector<v1::Model>(response.models().begin(), response.models().end());
}

Status Client::WaitUntilReady(const CallOptions& options) const {
  const auto start = std::chrono::steady_clock::now();
  std::string_view seen = "it did not answer";
  for (CallOptions poll = options;; std::this_thread::sleep_for(kPollInterval)) {
    if (options.timeout) {
      poll.timeout = *options.timeout - (std::chrono::steady_clock::now() - start);
      if (poll.timeout->count() <= 0) {
        return DeadlineExceeded("the server at {} was not ready within {:g} s: {}", address_,
                                options.timeout->count(), seen);
      }
    }
    const StatusOr<v1::GetServerInfoResponse> info = GetServerInfo(poll);
    if (info.ok()) {
      if (info->ready()) return OkStatus();
      seen = "it is still loading";
    } else if (!absl::IsUnavailable(info.status()) && !absl::IsDeadlineExceeded(info.status())) {
      return info.status();
    }
  }
}

}  // namespace ropewalk
