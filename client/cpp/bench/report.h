// The figures of one run. Failed requests count as failures and in nothing else.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "client/cpp/bench/load.h"

namespace ropewalk::bench {

struct Distribution {
  double mean, min, p50, p90, p99, max;
};

// Percentiles interpolate between neighbours. No values give no distribution.
std::optional<Distribution> Describe(std::vector<double> values);

struct Report {
  int completed = 0;
  int failed = 0;
  std::map<std::string, int> errors;  // how often each message came
  double seconds = 0;
  Usage total;
  // For each request, in tokens a second:
  std::optional<Distribution> prefill_rate;  // its prompt, over the time to its first token
  std::optional<Distribution> decode_rate;   // its later tokens, over the time from first to last
  // In milliseconds:
  std::optional<Distribution> time_to_first_token;
  std::optional<Distribution> time_between_tokens;
  std::optional<Distribution> latency;
};

Report Summarize(const Run& run);

std::string FormatTable(std::string_view server, const Load& load, const Report& report);
std::string FormatJson(std::string_view server, const Load& load, const Report& report);

}  // namespace ropewalk::bench
