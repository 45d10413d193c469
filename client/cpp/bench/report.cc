#include "client/cpp/bench/report.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <numeric>

namespace ropewalk::bench {
namespace {

using OrderedJson = nlohmann::ordered_json;

struct Row {
  const char* label;
  const char* key;
  std::optional<Distribution> Report::* figures;
};

constexpr std::array<Row, 5> kRows = {{
    {"prefill per stream, tokens/s", "prefill_tokens_per_second", &Report::prefill_rate},
    {"decode per stream, tokens/s", "decode_tokens_per_second", &Report::decode_rate},
    {"time to first token, ms", "time_to_first_token_ms", &Report::time_to_first_token},
    {"time between tokens, ms", "time_between_tokens_ms", &Report::time_between_tokens},
    {"latency, ms", "latency_ms", &Report::latency},
}};

}  // namespace

std::optional<Distribution> Describe(std::vector<double> values) {
  if (values.empty()) return std::nullopt;
  std::sort(values.begin(), values.end());
  const auto percentile = [&](double share) {
    const double rank = share * (values.size() - 1);
    const auto below = static_cast<size_t>(rank);
    const size_t above = std::min(below + 1, values.size() - 1);
    return values[below] + (values[above] - values[below]) * (rank - below);
  };
  return Distribution{.mean = std::accumulate(values.begin(), values.end(), 0.0) / values.size(),
                      .min = values.front(),
                      .p50 = percentile(0.5),
                      .p90 = percentile(0.9),
                      .p99 = percentile(0.99),
                      .max = values.back()};
}

Report Summarize(const Run& run) {
  Report report;
  report.seconds = run.seconds;
  std::vector<double> prefill, decode, first, between, latency;
  for (const Sample& sample : run.samples) {
    if (!sample.status.ok()) {
      ++report.failed;
      ++report.errors[std::string(Message(sample.status))];
      continue;
    }
    ++report.completed;
    report.total.prompt_tokens += sample.usage.prompt_tokens;
    report.total.output_tokens += sample.usage.output_tokens;
    report.total.cached_tokens += sample.usage.cached_tokens;
    const std::vector<double>& times = sample.output_times;
    prefill.push_back(sample.usage.prompt_tokens / times.front());
    if (times.back() > times.front()) {
      decode.push_back((sample.usage.output_tokens - 1) / (times.back() - times.front()));
    }
    first.push_back(1000 * times.front());
    for (size_t i = 1; i < times.size(); ++i) between.push_back(1000 * (times[i] - times[i - 1]));
    latency.push_back(1000 * sample.latency);
  }
  report.prefill_rate = Describe(std::move(prefill));
  report.decode_rate = Describe(std::move(decode));
  report.time_to_first_token = Describe(std::move(first));
  report.time_between_tokens = Describe(std::move(between));
  report.latency = Describe(std::move(latency));
  return report;
}

std::string FormatTable(std::string_view server, const Load& load, const Report& report) {
  std::string table = fmt::format("server    {}\nload      {} at once, {} tokens in, {} out\n",
                                  server, load.clients, load.prompt_tokens, load.output_tokens);
  table += fmt::format("requests  {} completed and {} failed in {:.2f} s\n", report.completed,
                       report.failed, report.seconds);
  table += fmt::format("tokens    {} in ({} cached), {} out\n", report.total.prompt_tokens,
                       report.total.cached_tokens, report.total.output_tokens);
  table +=
      fmt::format("output    {:.2f} tokens/s\n\n", report.total.output_tokens / report.seconds);
  table += fmt::format("{:28} {:>10} {:>10} {:>10} {:>10} {:>10} {:>10}\n", "", "mean", "min",
                       "p50", "p90", "p99", "max");
  for (const Row& row : kRows) {
    if (const std::optional<Distribution>& d = report.*row.figures) {
      table += fmt::format("{:28} {:10.2f} {:10.2f} {:10.2f} {:10.2f} {:10.2f} {:10.2f}\n",
                           row.label, d->mean, d->min, d->p50, d->p90, d->p99, d->max);
    }
  }
  for (const auto& [message, count] : report.errors) {
    table += fmt::format("{} failed: {}\n", count, message);
  }
  return table;
}

std::string FormatJson(std::string_view server, const Load& load, const Report& report) {
  OrderedJson json = {{"server", server},
                      {"load",
                       {{"clients", load.clients},
                        {"requests", load.requests},
                        {"warmup", load.warmup_requests},
                        {"prompt_tokens", load.prompt_tokens},
                        {"output_tokens", load.output_tokens},
                        {"seed", load.seed},
                        {"temperature", load.temperature},
                        {"top_k", load.top_k},
                        {"top_p", load.top_p}}},
                      {"completed", report.completed},
                      {"failed", report.failed},
                      {"errors", report.errors},
                      {"seconds", report.seconds},
                      {"prompt_tokens", report.total.prompt_tokens},
                      {"cached_tokens", report.total.cached_tokens},
                      {"output_tokens", report.total.output_tokens},
                      {"output_tokens_per_second", report.total.output_tokens / report.seconds},
                      {"requests_per_second", report.completed / report.seconds}};
  for (const Row& row : kRows) {
    OrderedJson& entry = json[row.key];
    if (const std::optional<Distribution>& d = report.*row.figures) {
      entry = {{"mean", d->mean}, {"min", d->min}, {"p50", d->p50},
               {"p90", d->p90},   {"p99", d->p99}, {"max", d->max}};
    }
  }
  return json.dump(-1, ' ', false, OrderedJson::error_handler_t::replace) + "\n";
}

}  // namespace ropewalk::bench
