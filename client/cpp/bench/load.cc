#include "client/cpp/bench/load.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <random>
#include <system_error>
#include <thread>

namespace ropewalk::bench {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kMaxClients = 4096;
constexpr int kMaxCount = 1 << 20;                     // of requests, tokens, and ids in a list
constexpr int64_t kMaxTimedTokens = int64_t{1} << 27;  // the time of each is kept
constexpr int kWarmupOutputTokens = 8;

double SecondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

Status CheckRange(std::string_view flag, int value, int low, int high) {
  if (value >= low && value <= high) return OkStatus();
  return InvalidArgument("{} is {}; it must be from {} to {}", flag, value, low, high);
}

Sample Measure(Target& target, const Request& request) {
  Sample sample;
  const Clock::time_point start = Clock::now();
  const StatusOr<Usage> usage = target.Send(request, [&] {
    if (std::ssize(sample.output_times) < request.output_tokens) {
      sample.output_times.push_back(SecondsSince(start));
    }
  });
  sample.latency = SecondsSince(start);
  if (!usage.ok()) {
    sample.status = usage.status();
  } else if (usage->output_tokens != request.output_tokens) {
    sample.status = DataLoss(
        "asked for {} output tokens and got {}; is the context too small, or ignore_eos ignored?",
        request.output_tokens, usage->output_tokens);
  } else {
    sample.usage = *usage;
    // Tokens that have no text may not be streamed at all.
    if (sample.output_times.empty()) sample.output_times.push_back(sample.latency);
  }
  return sample;
}

StatusOr<Run> SendAll(const Load& load, const std::vector<std::unique_ptr<Target>>& targets,
                      int first_index, int count) {
  Run run;
  run.samples.resize(count);
  std::atomic<int> next = 0;
  const Clock::time_point start = Clock::now();
  try {
    std::vector<std::jthread> clients;
    clients.reserve(targets.size());
    for (const std::unique_ptr<Target>& target : targets) {
      clients.emplace_back([&](const std::stop_token& stop) {
        for (int i = next++; i < count && !stop.stop_requested(); i = next++) {
          run.samples[i] = Measure(*target, MakeRequest(load, first_index + i));
        }
      });
    }
    for (std::jthread& client : clients) client.join();
  } catch (const std::system_error& error) {
    return ResourceExhausted("cannot start {} client threads: {}", targets.size(), error.what());
  }
  run.seconds = SecondsSince(start);
  return run;
}

}  // namespace

Status Check(const Load& load) {
  RW_RETURN_IF_ERROR(CheckRange("--clients", load.clients, 1, kMaxClients));
  RW_RETURN_IF_ERROR(CheckRange("--requests", load.requests, load.clients, kMaxCount));
  RW_RETURN_IF_ERROR(CheckRange("--warmup", load.warmup_requests, 0, kMaxCount));
  RW_RETURN_IF_ERROR(CheckRange("--prompt-tokens", load.prompt_tokens, 1, kMaxCount));
  RW_RETURN_IF_ERROR(CheckRange("--output-tokens", load.output_tokens, 1, kMaxCount));
  if (int64_t{load.requests} * load.output_tokens > kMaxTimedTokens) {
    return InvalidArgument("--requests times --output-tokens must be at most {}", kMaxTimedTokens);
  }
  if (!std::isfinite(load.temperature) || !std::isfinite(load.top_p)) {
    return InvalidArgument("--temperature is {} and --top-p is {}; both must be finite",
                           load.temperature, load.top_p);
  }
  if (load.prompt_ids.empty()) return InvalidArgument("--prompt-ids is empty");
  return OkStatus();
}

StatusOr<std::vector<int32_t>> ParseIdList(std::string_view text) {
  std::vector<int32_t> ids;
  const std::vector<std::string> items = absl::StrSplit(std::string(text), ',', absl::SkipEmpty());
  for (const std::string& item : items) {
    const size_t dash = item.find('-');
    int32_t first = 0;
    int32_t last = 0;
    if (!absl::SimpleAtoi(item.substr(0, dash), &first) ||
        !absl::SimpleAtoi(dash == std::string::npos ? item : item.substr(dash + 1), &last) ||
        last < first) {
      return InvalidArgument("'{}' is neither a token id nor a range such as 10-20", item);
    }
    if (std::ssize(ids) + last - first >= kMaxCount) {
      return InvalidArgument("more than {} ids", kMaxCount);
    }
    for (int64_t id = first; id <= last; ++id) ids.push_back(id);
  }
  return ids;
}

Request MakeRequest(const Load& load, int index) {
  // The standard fixes the output of these two, but not that of its distributions.
  std::seed_seq seeds{load.seed, load.seed >> 32, int64_t{index}};
  std::mt19937_64 random(seeds);
  Request request;
  request.seed = random() >> 33;  // some servers take only 31 bits
  request.output_tokens =
      index < 0 ? std::min(load.output_tokens, kWarmupOutputTokens) : load.output_tokens;
  request.prompt.resize(load.prompt_tokens);
  for (int32_t& id : request.prompt) id = load.prompt_ids[random() % load.prompt_ids.size()];
  return request;
}

StatusOr<Run> RunLoad(const Load& load, const TargetFactory& make_target) {
  RW_RETURN_IF_ERROR(Check(load));
  std::vector<std::unique_ptr<Target>> targets(load.clients);
  for (std::unique_ptr<Target>& target : targets) {
    RW_ASSIGN_OR_RETURN(target, make_target());
  }
  RW_ASSIGN_OR_RETURN(const Run warmup,
                      SendAll(load, targets, -load.warmup_requests, load.warmup_requests));
  for (const Sample& sample : warmup.samples) {
    RW_RETURN_IF_ERROR(WithContext(sample.status, "warm-up"));
  }
  return SendAll(load, targets, 0, load.requests);
}

}  // namespace ropewalk::bench
