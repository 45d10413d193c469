// A seeded load, and the clients that send it. Nothing here knows a protocol.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "base/status.h"

namespace ropewalk::bench {

// The logit bias of a banned token: the lowest that OpenAI's API allows.
inline constexpr int kBanBias = -100;

struct Load {
  int clients = 1;
  int requests = 4;
  int warmup_requests = 1;
  int prompt_tokens = 128;
  int output_tokens = 128;
  int64_t seed = 0;
  double temperature = 0;
  int top_k = 0;
  double top_p = 1;
  std::vector<int32_t> prompt_ids;  // what prompts are drawn from
  std::vector<int32_t> banned_ids;
};

Status Check(const Load& load);

// Reads a list such as "3,10-20", in which ranges include both ends.
StatusOr<std::vector<int32_t>> ParseIdList(std::string_view text);

struct Request {
  std::vector<int32_t> prompt;
  int output_tokens = 0;
  uint32_t seed = 0;
};

// Depends on the load's seed and `index` alone. Warm-up requests have negative indexes.
Request MakeRequest(const Load& load, int index);

// As the server reports it.
struct Usage {
  int64_t prompt_tokens = 0;
  int64_t output_tokens = 0;
  int64_t cached_tokens = 0;
};

// One client's way to a server.
class Target {
 public:
  virtual ~Target() = default;

  // Streams one answer, calling `on_output` for each piece that carries tokens.
  virtual StatusOr<Usage> Send(const Request& request, const std::function<void()>& on_output) = 0;
};

using TargetFactory = std::function<StatusOr<std::unique_ptr<Target>>()>;

// What one request saw. Times are seconds since it was sent.
struct Sample {
  Status status;
  Usage usage;
  std::vector<double> output_times;  // not empty if the status is OK
  double latency = 0;
};

struct Run {
  std::vector<Sample> samples;
  double seconds = 0;
};

// Each client sends its next request as soon as its last has ended. A failed warm-up request
// fails the run; later failures are samples.
StatusOr<Run> RunLoad(const Load& load, const TargetFactory& make_target);

}  // namespace ropewalk::bench
