// One HTTP/2 stream as a gRPC call. It is here, and not left to the gRPC library, because that
// holds a whole message before it looks at the size or lets us look at the key.
#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "server/grpc/call.h"
#include "server/grpc/grpc_wire.h"
#include "server/net/port.h"

namespace ropewalk::server::rpc {

class GrpcConnection;

using GrpcHeaders = std::map<std::string, std::string, std::less<>>;

inline access::HeaderLookup LookUpIn(const GrpcHeaders& headers) {
  return [&headers](std::string_view name) -> std::string_view {
    const auto found = headers.find(name);
    return found != headers.end() ? std::string_view(found->second) : "";
  };
}

struct OutgoingMessage {
  std::string bytes;  // with the prefix
  access::CallMemory memory;
  Task written;
};

// The part of a call that any thread may touch.
struct Call::State {
  ~State();

  void Count(const Status& status, const api::CallSummary& summary = {});
  void Abandon(const Status& why);
  void Settle(const Status& status, const api::CallSummary& summary);

  const std::shared_ptr<void> lease;  // the server waits for it, so it goes last
  const api::ServiceContext server;
  const GrpcHeaders headers;
  const api::CallRecord record;
  const Clock::time_point deadline;
  const std::weak_ptr<GrpcStream> stream;
  const std::function<void(Task)> post;
  std::atomic<bool> counted;
  access::CallMemory request_memory;

  std::mutex mutex;
  Status reason;
  bool finished = false;
  std::function<void(const Status&)> on_abandoned;
};

// For the port's thread alone. It lasts from the first header until HTTP/2 closes the stream.
class GrpcStream : public std::enable_shared_from_this<GrpcStream> {
 public:
  static constexpr size_t kMaxHeaderBytes = size_t{16} << 10;

  GrpcStream(GrpcConnection& connection, int32_t id) : connection_(connection), id_(id) {}

  // From the connection.
  void OnHeader(std::string_view name, std::string_view value);
  void OnHeadersEnd();
  void OnData(std::string_view bytes);
  void OnClientEnd();
  void OnClosed();
  void Tick(Clock::time_point now);
  // Moves waiting bytes into `frame`, and returns how many.
  size_t Fill(std::span<uint8_t> frame);
  // Whether the answer has ended. If so, its trailers follow the frame that was just filled.
  bool SubmitTrailersIfEnded();

  // From the call.
  void Read(Call::Reader reader);
  void Write(OutgoingMessage message);
  void End(const Status& status);
  // Ends it against the method's will.
  void Abort(const Status& reason);

 private:
  Status Admit();
  void Refuse(const Status& refusal);
  // Returns what is left of `bytes` once nobody is reading.
  std::string_view TakeMessageFrom(std::string_view bytes);
  Status StartMessage();
  void Deliver();
  void ReadBacklog();
  void Release(const Status& reason);
  void Reset(uint32_t code);

  GrpcConnection& connection_;
  const int32_t id_;
  GrpcHeaders headers_;
  size_t header_bytes_ = 0;
  const Method* method_ = nullptr;
  std::shared_ptr<Call::State> call_;  // until the last byte has left, or the call is cut off
  std::string request_id_;
  bool busy_ = false;
  std::optional<access::CallMemory> as_stranger_;
  std::optional<Status> slow_refusal_;

  Call::Reader reader_;
  std::string prefix_;
  std::string message_;
  access::CallMemory message_memory_;
  // What came while nobody was reading. The client gets no window for it until it is read.
  std::string backlog_;
  size_t backlog_read_ = 0;
  access::CallMemory backlog_memory_;
  bool client_ended_ = false;
  // When a read, or a slow refusal, has waited long enough.
  Clock::time_point read_by_ = Clock::time_point::max();

  std::deque<OutgoingMessage> outgoing_;
  size_t bytes_sent_ = 0;  // of the first
  bool responded_ = false;
  std::optional<Status> ending_;
  Clock::time_point write_by_ = Clock::time_point::max();
};

}  // namespace ropewalk::server::rpc
