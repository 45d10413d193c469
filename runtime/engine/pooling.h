// Embeddings and scores: a call's inputs become requests, whose hidden states become vectors.
#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "runtime/engine/mailbox.h"

namespace ropewalk::engine {

// Turns the final hidden states of a prompt's tokens into one vector.
class Pooler {
 public:
  Pooler(models::Pooling pooling, int prompt_size, bool encoder);

  // The token whose state is wanted next. States are added in order, so chunking changes no bit.
  int next() const { return next_; }
  int end() const { return end_; }
  bool done() const { return next_ == end_; }
  // Returns whether the state is finite.
  bool Add(std::span<const float> state);
  std::vector<float> Result() const;

 private:
  bool takes_max_;
  bool sums_in_floats_;  // enough for an encoder's few hundred tokens
  int first_;
  int next_;
  int end_;
  std::vector<double> sum_;
};

struct PoolingCall {
  PoolingRequest request;
  OnPooled done;
  int64_t tokens = 0;
  Vectors results;
  size_t opened = 0;
  int open = 0;
  Status status;  // after an error, no more inputs are opened
  bool holds_place = true;

  bool has_more() const { return status.ok() && opened < request.inputs.size(); }
};

// Opens about one step's worth of each tenant's inputs at a time, from its calls in turn. So a long
// call holds up no short one, and takes one place in the queue. For the engine's thread.
class PoolingCalls {
 public:
  struct Hooks {
    // Starts a request that has no place of its own in the queue.
    std::function<std::shared_ptr<RequestHandle>(EngineRequest)> open;
    // The call waits no longer.
    std::function<void(const PoolingCall&)> leave_queue;
  };

  PoolingCalls(int max_batch_tokens, int max_sequences, Hooks hooks)
      : max_batch_tokens_(max_batch_tokens),
        max_sequences_(max_sequences),
        hooks_(std::move(hooks)) {}

  void Add(PoolingCall call) { tenants_[call.request.tenant].calls.push_back(std::move(call)); }
  // Takes the results of inputs that have ended, opens more, and ends the calls that have none
  // left. Unless `closed` is OK, every call fails with it.
  void Update(const Status& closed);
  // As of the last Update.
  int unopened() const { return unopened_; }

 private:
  struct Input {
    PoolingCall* call;
    size_t index;
    int tokens;
    std::shared_ptr<RequestHandle> handle;
  };
  struct Tenant {
    std::list<PoolingCall> calls;  // the first has the next turn
    std::vector<Input> open;
  };

  static void Collect(Tenant& tenant);
  void OpenMore(Tenant& tenant) const;

  int max_batch_tokens_;
  int max_sequences_;
  Hooks hooks_;
  std::map<std::string, Tenant> tenants_;
  int unopened_ = 0;
};

}  // namespace ropewalk::engine
