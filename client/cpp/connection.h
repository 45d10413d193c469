// What a Client's calls share: its channels, its key, and the rules for trying again. For code that
// adds calls to the client; it includes gRPC.
#pragma once

#include <grpcpp/client_context.h>

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "client/cpp/client.h"

namespace ropewalk {

// Thread-safe.
class ServerConnection {
 public:
  ServerConnection(std::string_view addresses, const ClientOptions& options);
  ServerConnection(std::shared_ptr<grpc::Channel> channel, std::string_view address,
                   const ClientOptions& options);

  const std::string& address() const { return address_; }
  // For calls that must all reach the same server.
  const std::shared_ptr<grpc::Channel>& pinned_channel() const { return pinned_; }

  // A call that any replica may answer, and that may safely run twice. `method` is a path such as
  // "/ropewalk.v1.GenerationService/Tokenize".
  Status Unary(const char* method, const google::protobuf::MessageLite& request,
               google::protobuf::MessageLite* response, const CallOptions& options) const;
  // The same call at each address in turn, until one fails.
  Status UnaryAtEach(const char* method, const google::protobuf::MessageLite& request,
                     google::protobuf::MessageLite* response, const CallOptions& options) const;

 private:
  friend class Attempts;
  friend class ClientCall;

  std::string address_;
  std::string authorization_;
  int max_retries_;
  std::vector<std::shared_ptr<grpc::Channel>> channels_;  // one for each address
  std::shared_ptr<grpc::Channel> pinned_;
  mutable std::atomic<size_t> turn_ = 0;
};

// One try's gRPC context, with the key and the options applied. The connection outlives it.
class ClientCall {
 public:
  ClientCall(const ServerConnection& connection, const CallOptions& options);

  // Call it once the try has ended. The result has the server's retry hint, if it gave one.
  Status Translate(const grpc::Status& status) const;
  // Whether a try that ended so found the server away, as opposed to getting its answer.
  bool Transient(const Status& status) const;
  // Whether the status is the server's own.
  bool Answered() const;

  grpc::ClientContext context;

 private:
  const ServerConnection& connection_;
  Status refusal_;  // of a header that gRPC would abort on
  std::stop_callback<std::function<void()>> on_stop_;
};

// One call's tries. A round goes through the addresses without a pause.
class Attempts {
 public:
  Attempts(const ServerConnection& connection, const CallOptions& options);

  const std::shared_ptr<grpc::Channel>& channel() const;
  // The call's options, with the time that is left.
  CallOptions options() const;

  void NoteProgress() { failures_ = deaths_ = 0; }
  // Moves to the next address. False if the tries or the time are up, or the call was stopped.
  bool WaitForNext(const ClientCall& last, const Status& error);

 private:
  const ServerConnection& connection_;
  const CallOptions options_;
  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  size_t turn_;
  int failures_ = 0;
  int deaths_ = 0;
};

}  // namespace ropewalk
