// Runs a BERT model: batches the inputs of all requests, on a thread of its own. An input's result
// depends on that input alone, to the bit.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/status.h"
#include "runtime/engine/engine.h"
#include "runtime/formats/checkpoint.h"

namespace ropewalk {

struct EncoderInput {
  std::vector<TokenId> tokens;
  size_t second_text = SIZE_MAX;  // in a pair, the index of its first token
};

struct EncoderRequest {
  std::vector<EncoderInput> inputs;
  EncoderOutput output = EncoderOutput::kMean;
  std::string tenant;  // tenants take turns, and so do each tenant's requests
  // May be null. Setting it ends the request before the next batch.
  std::shared_ptr<const std::atomic<bool>> cancelled;
};

// One for each input. They are not normalized.
using Vectors = std::vector<std::vector<float>>;

// Thread-safe. Destroying it ends the open requests with an Unavailable status.
class Encoder {
 public:
  static constexpr int64_t kMaxWaitingTokens = int64_t{4} << 20;

  // `observer` may be null, and otherwise outlives the encoder. The checkpoint need not.
  static StatusOr<std::unique_ptr<Encoder>> Load(const Checkpoint& checkpoint,
                                                 const EngineOptions& options,
                                                 EngineObserver* observer = nullptr);
  virtual ~Encoder() = default;

  // Checks the request and queues it. If that succeeds, `done` is called once, on the encoder's
  // thread, which it must not block.
  virtual Status Submit(EncoderRequest request, std::function<void(StatusOr<Vectors>)> done) = 0;

  virtual const EngineInfo& info() const = 0;
  // Counts inputs as sequences.
  virtual EngineStats stats() const = 0;
};

}  // namespace ropewalk
