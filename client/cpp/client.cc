#include "client/cpp/client.h"

#include <grpcpp/channel.h>
#include <utf8proc.h>

#include <functional>
#include <thread>

#include "base/retry_hint.h"
#include "client/cpp/add_piece.h"
#include "client/cpp/connection.h"
#include "client/cpp/resumption.h"
#include "ropewalk/v1/generation.grpc.pb.h"

namespace ropewalk {
namespace {

constexpr auto kPollInterval = std::chrono::milliseconds(50);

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

template <typename Response>
StatusOr<Response> Unary(const ServerConnection& connection, const char* method,
                         const google::protobuf::MessageLite& request, const CallOptions& options) {
  Response response;
  RW_RETURN_IF_ERROR(connection.Unary(method, request, &response, options));
  return response;
}

CallOptions WithStop(CallOptions options, const std::stop_source& stop) {
  options.stop = stop.get_token();
  return options;
}

}  // namespace

struct GenerationStream::State {
  State(std::shared_ptr<const ServerConnection> server, const v1::GenerateRequest& request,
        const CallOptions& options)
      : connection(std::move(server)),
        on_stop(options.stop, [this] { stop.request_stop(); }),
        attempts(*connection, WithStop(options, stop)),
        resumption(request) {}

  ~State() {
    stop.request_stop();
    while (Read()) {
    }
  }

  void Start() {
    call = std::make_unique<ClientCall>(*connection, attempts.options());
    reader = v1::GenerationService::Stub(attempts.channel())
                 .GenerateStream(&call->context, resumption.NextRequest());
  }

  bool Read() {
    while (reader) {
      if (!reader->Read(&piece)) {
        EndAttempt();
      } else if (resumption.Take(piece)) {
        attempts.NoteProgress();
        resumes += std::exchange(was_cut, false) ? 1 : 0;
        return true;
      }
    }
    return false;
  }

  // Starts the rest of the answer elsewhere, if that may help.
  void EndAttempt() {
    status = call->Translate(reader->Finish());
    reader.reset();
    if (resumption.complete()) status = OkStatus();
    // An answer that has begun also looks past a replica that is full or has another model.
    const auto hint = RetryHint(status);
    const bool elsewhere = resumption.started() && (hint || absl::IsFailedPrecondition(status));
    if (!resumption.possible() || !(call->Transient(status) || elsewhere)) return;
    if (attempts.WaitForNext(*call, status)) {
      was_cut = resumption.started();
      Start();
    } else if (stop.stop_requested()) {
      status = Cancelled("the call was cancelled");
    }
  }

  const std::shared_ptr<const ServerConnection> connection;
  std::stop_source stop;
  std::stop_callback<std::function<void()>> on_stop;
  Attempts attempts;
  Resumption resumption;
  std::unique_ptr<ClientCall> call;
  std::unique_ptr<grpc::ClientReader<v1::GenerateStreamResponse>> reader;  // null once ended
  v1::GenerateStreamResponse piece;
  v1::GenerateResponse received;
  Status status;
  bool was_cut = false;
  int resumes = 0;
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

int GenerationStream::resumes() const { return state_->resumes; }

void GenerationStream::Cancel() { state_->stop.request_stop(); }

Client::Client(std::string_view address, const ClientOptions& options)
    : connection_(std::make_shared<ServerConnection>(address, options)) {}

Client::Client(std::shared_ptr<grpc::Channel> channel, std::string_view address,
               const ClientOptions& options)
    : connection_(std::make_shared<ServerConnection>(std::move(channel), address, options)) {}

const std::string& Client::address() const { return connection_->address(); }

StatusOr<v1::GenerateResponse> Client::Generate(const v1::GenerateRequest& request,
                                                const CallOptions& options) const {
  RW_RETURN_IF_ERROR(CheckUtf8(request));
  return Unary<v1::GenerateResponse>(*connection_, "/ropewalk.v1.GenerationService/Generate",
                                     request, options);
}

GenerationStream Client::Stream(const v1::GenerateRequest& request,
                                const CallOptions& options) const {
  auto state = std::make_unique<GenerationStream::State>(connection_, request, options);
  state->status = CheckUtf8(request);
  if (state->status.ok()) state->Start();
  return GenerationStream(std::move(state));
}

StatusOr<v1::VerifyResponse> Client::Verify(const v1::VerifyRequest& request,
                                            const CallOptions& options) const {
  RW_RETURN_IF_ERROR(CheckUtf8(request.request()));
  RW_RETURN_IF_ERROR(CheckUtf8("the request", request.openai_request_json()));
  RW_RETURN_IF_ERROR(CheckUtf8("the answer", request.answer_json()));
  return Unary<v1::VerifyResponse>(*connection_, "/ropewalk.v1.GenerationService/Verify", request,
                                   options);
}

StatusOr<v1::TokenizeResponse> Client::Tokenize(const v1::TokenizeRequest& request,
                                                const CallOptions& options) const {
  RW_RETURN_IF_ERROR(CheckUtf8("the text", request.text()));
  RW_RETURN_IF_ERROR(CheckUtf8(request.chat()));
  return Unary<v1::TokenizeResponse>(*connection_, "/ropewalk.v1.GenerationService/Tokenize",
                                     request, options);
}

StatusOr<v1::DetokenizeResponse> Client::Detokenize(const v1::DetokenizeRequest& request,
                                                    const CallOptions& options) const {
  return Unary<v1::DetokenizeResponse>(*connection_, "/ropewalk.v1.GenerationService/Detokenize",
                                       request, options);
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
  CallOptions once = options;  // it asks how things are now
  once.max_retries = options.max_retries.value_or(0);
  return Unary<v1::GetServerInfoResponse>(*connection_, "/ropewalk.v1.ModelService/GetServerInfo",
                                          v1::GetServerInfoRequest(), once);
}

StatusOr<std::vector<v1::Model>> Client::ListModels(const CallOptions& options) const {
  RW_ASSIGN_OR_RETURN(
      const v1::ListModelsResponse response,
      Unary<v1::ListModelsResponse>(*connection_, "/ropewalk.v1.ModelService/ListModels",
                                    v1::ListModelsRequest(), options));
  return std::vector<v1::Model>(response.models().begin(), response.models().end());
}

StatusOr<v1::Model> Client::LoadModel(const v1::LoadModelRequest& request,
                                      const CallOptions& options) const {
  v1::LoadModelResponse response;
  RW_RETURN_IF_ERROR(
      connection_->UnaryAtEach("/ropewalk.v1.ModelService/LoadModel", request, &response, options));
  return response.model();
}

Status Client::UnloadModel(std::string_view name, const CallOptions& options) const {
  v1::UnloadModelRequest request;
  request.set_name(std::string(name));
  v1::UnloadModelResponse response;
  return connection_->UnaryAtEach("/ropewalk.v1.ModelService/UnloadModel", request, &response,
                                  options);
}

Status Client::WaitUntilReady(const CallOptions& options) const {
  const auto start = std::chrono::steady_clock::now();
  std::string_view seen = "it did not answer";
  for (CallOptions poll = options;; std::this_thread::sleep_for(kPollInterval)) {
    if (options.timeout) {
      poll.timeout = *options.timeout - (std::chrono::steady_clock::now() - start);
      if (poll.timeout->count() <= 0) {
        return DeadlineExceeded("the server at {} was not ready within {:g} s: {}", address(),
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
