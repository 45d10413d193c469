// The C++ client. Requests and replies are the API's own messages; gRPC stays behind this header.
//
//   Client client("localhost:50051");
//   v1::GenerateRequest request;
//   request.set_prompt("Once upon a time");
//   GenerationStream stream = client.Stream(request);
//   while (const auto* piece = stream.Next()) Show(*piece);
//   RW_ASSIGN_OR_RETURN(v1::GenerateResponse answer, stream.Finish());
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "ropewalk/v1/generation.pb.h"
#include "ropewalk/v1/model.pb.h"

namespace grpc {
class Channel;
}

namespace ropewalk {

inline constexpr std::string_view kDefaultServerAddress = "localhost:50051";

using Seconds = std::chrono::duration<double>;

struct CallOptions {
  std::optional<Seconds> timeout;               // for the whole call, streamed or not
  std::stop_token stop;                         // a request to stop cancels the call
  std::map<std::string, std::string> metadata;  // such as traceparent and x-request-id
  std::optional<int> max_retries;               // in place of the client's
};

// The contents of PEM files.
struct TlsOptions {
  std::string ca;           // empty: the system's authorities
  std::string certificate;  // with `key`, for mutual TLS
  std::string key;
};

struct ClientOptions {
  std::string api_key;
  std::optional<TlsOptions> tls;
  // A call that finds a server away goes on at the next address, for this many further rounds of
  // them. A stream's count starts again whenever it gains something.
  int max_retries = 5;
};

class ServerConnection;

// A streamed answer. Destroying it cancels the request. It may outlive its client. If its
// server goes away, it goes on at another.
class GenerationStream {
 public:
  GenerationStream(GenerationStream&&) noexcept;
  GenerationStream& operator=(GenerationStream&&) noexcept;
  ~GenerationStream();

  // Waits for the next piece, which is valid until the next call. Null means that the stream has
  // ended, and Finish() says how.
  const v1::GenerateStreamResponse* Next();

  // Reads what is left, and returns the whole answer or the error that cut it short.
  StatusOr<v1::GenerateResponse> Finish();

  // The pieces so far, added up. After an error, it has what a resumed request needs.
  const v1::GenerateResponse& received() const;

  // How often the answer was cut and went on.
  int resumes() const;

  // The only method that may be called while another thread is in Next() or Finish().
  void Cancel();

 private:
  friend class Client;
  struct State;
  explicit GenerationStream(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

// Thread-safe, and cheap to copy; copies share one connection, which opens on the first call.
// An error has the server's code and message; base/retry_hint.h reads how long to wait after one.
class Client {
 public:
  // `address` may list several replicas, with commas, which then take calls in turn. Replies may
  // have any size.
  explicit Client(std::string_view address = kDefaultServerAddress,
                  const ClientOptions& options = {});

  // Uses a channel that the caller has set up, and not `options.tls`. `address` names the server in
  // errors.
  Client(std::shared_ptr<grpc::Channel> channel, std::string_view address,
         const ClientOptions& options = {});

  StatusOr<v1::GenerateResponse> Generate(const v1::GenerateRequest& request,
                                          const CallOptions& options = {}) const;
  GenerationStream Stream(const v1::GenerateRequest& request,
                          const CallOptions& options = {}) const;

  // An answer that is wrong is no error: see the reply's `verified`.
  StatusOr<v1::VerifyResponse> Verify(const v1::VerifyRequest& request,
                                      const CallOptions& options = {}) const;

  StatusOr<v1::TokenizeResponse> Tokenize(const v1::TokenizeRequest& request,
                                          const CallOptions& options = {}) const;
  StatusOr<v1::DetokenizeResponse> Detokenize(const v1::DetokenizeRequest& request,
                                              const CallOptions& options = {}) const;

  // The two above, with default settings.
  StatusOr<std::vector<int32_t>> Tokenize(std::string_view text,
                                          const CallOptions& options = {}) const;
  StatusOr<std::string> Detokenize(std::span<const int32_t> token_ids,
                                   const CallOptions& options = {}) const;

  StatusOr<v1::GetServerInfoResponse> GetServerInfo(const CallOptions& options = {}) const;
  StatusOr<std::vector<v1::Model>> ListModels(const CallOptions& options = {}) const;

  // These two act at each address in turn.
  StatusOr<v1::Model> LoadModel(const v1::LoadModelRequest& request,
                                const CallOptions& options = {}) const;
  Status UnloadModel(std::string_view name, const CallOptions& options = {}) const;

  // Waits until the server is up and has loaded its model.
  Status WaitUntilReady(const CallOptions& options = {}) const;

  const std::string& address() const;
  const ServerConnection& connection() const { return *connection_; }

 private:
  std::shared_ptr<const ServerConnection> connection_;
};

}  // namespace ropewalk
