#include "server/core/metrics.h"

#include <absl/strings/ascii.h>
#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include <vector>

#include "server/core/model_registry.h"

namespace ropewalk {
namespace {

using prometheus::Counter;
using prometheus::Family;
using prometheus::Gauge;
using prometheus::Histogram;

std::vector<double> SecondsBuckets() {
  return {0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300};
}

std::vector<double> PowersOfTwo(int largest) {
  std::vector<double> buckets;
  for (int bound = 1; bound <= largest; bound *= 2) buckets.push_back(bound);
  return buckets;
}

}  // namespace

struct Metrics::Series {
  template <typename T>
  Family<T>& Declare(prometheus::detail::Builder<T> builder, const char* name, const char* help) {
    return builder.Name(std::string("ropewalk_") + name).Help(help).Register(registry);
  }
  Counter& NewCounter(const char* name, const char* help) {
    return Declare(prometheus::BuildCounter(), name, help).Add({});
  }
  Gauge& NewGauge(const char* name, const char* help, const prometheus::Labels& labels = {}) {
    return Declare(prometheus::BuildGauge(), name, help).Add(labels);
  }
  Histogram& NewHistogram(const char* name, const char* help,
                          const std::vector<double>& buckets = SecondsBuckets()) {
    return Declare(prometheus::BuildHistogram(), name, help).Add({}, buckets);
  }

  Counter& Requests(const char* rpc, absl::StatusCode outcome) {
    return requests.Add(
        {{"rpc", rpc}, {"outcome", absl::AsciiStrToLower(absl::StatusCodeToString(outcome))}});
  }
  Histogram& Duration(const char* rpc) { return durations.Add({{"rpc", rpc}}, SecondsBuckets()); }

  prometheus::Registry registry;
  Family<Counter>& requests =
      Declare(prometheus::BuildCounter(), "requests_total", "Calls that have ended, by outcome.");
  Family<Histogram>& durations = Declare(prometheus::BuildHistogram(), "request_duration_seconds",
                                         "Time from a call's arrival to its end.");
  Counter& prompt_tokens =
      NewCounter("prompt_tokens_total", "Prompt tokens of the requests that were accepted.");
  Counter& generated_tokens = NewCounter("generated_tokens_total", "Tokens put into answers.");
  Counter& preemptions =
      NewCounter("preemptions_total", "Times that a sequence had to give up its KV pages.");
  Histogram& queue_time =
      NewHistogram("queue_time_seconds", "Time from joining the queue to the first step.");
  Histogram& first_token = NewHistogram("time_to_first_token_seconds",
                                        "Time from joining the queue to the first token.");
  Histogram& between_tokens =
      NewHistogram("time_between_tokens_seconds", "Time between two tokens of a sequence.");
  Histogram& step_duration = NewHistogram("step_duration_seconds", "Time that a step took.");
  Histogram& batch_sequences =
      NewHistogram("batch_sequences", "Sequences in a step.", PowersOfTwo(256));
  Histogram& batch_tokens = NewHistogram("batch_tokens", "Tokens in a step.", PowersOfTwo(8192));
  Gauge& running = NewGauge("sequences_running", "Sequences that are being computed.");
  Gauge& waiting = NewGauge("sequences_waiting", "Sequences that are queued or preempted.");
  Gauge& kv_usage = NewGauge("kv_cache_usage_ratio", "Share of KV pages in use, from 0 to 1.");
  Gauge& memory = NewGauge("device_memory_bytes", "Memory that the device has.");
  Gauge& memory_used =
      NewGauge("device_memory_used_bytes", "Of that, what was in use after the load.");
  Gauge& ready = NewGauge("ready", "1 while the server takes requests.");
  Gauge& build_info = NewGauge("build_info", "Always 1.", {{"version", ROPEWALK_VERSION}});
};

Metrics::Metrics() : series_(std::make_unique<Series>()) { series_->build_info.Set(1); }

Metrics::~Metrics() = default;

void Metrics::DeclareRpc(const char* rpc) {
  using enum absl::StatusCode;
  for (const auto outcome : {kOk, kCancelled, kInvalidArgument, kDeadlineExceeded, kNotFound,
                             kResourceExhausted, kFailedPrecondition, kInternal, kUnavailable}) {
    series_->Requests(rpc, outcome);
  }
  series_->Duration(rpc);
}

void Metrics::RecordCall(const char* rpc, absl::StatusCode outcome, double seconds) {
  series_->Requests(rpc, outcome).Increment();
  series_->Duration(rpc).Observe(seconds);
}

void Metrics::AddPromptTokens(int count) { series_->prompt_tokens.Increment(count); }

void Metrics::AddGeneratedTokens(int count) { series_->generated_tokens.Increment(count); }

void Metrics::OnStep(int sequences, int tokens, double seconds) {
  series_->batch_sequences.Observe(sequences);
  series_->batch_tokens.Observe(tokens);
  series_->step_duration.Observe(seconds);
}

void Metrics::OnFirstScheduled(double queue_seconds) { series_->queue_time.Observe(queue_seconds); }

void Metrics::OnFirstToken(double seconds_since_submit) {
  series_->first_token.Observe(seconds_since_submit);
}

void Metrics::OnNextToken(double seconds_since_last) {
  series_->between_tokens.Observe(seconds_since_last);
}

void Metrics::OnPreemption() { series_->preemptions.Increment(); }

std::string Metrics::Scrape(const ModelRegistry& models) {
  EngineStats total;
  for (const ModelHandle& model : models.List()) {
    const EngineStats stats = model->engine->stats();
    total.running += stats.running;
    total.waiting += stats.waiting;
    total.kv_pages_used += stats.kv_pages_used;
    total.kv_pages += stats.kv_pages;
    series_->memory.Set(static_cast<double>(model->engine->info().device_memory_bytes));
    series_->memory_used.Set(static_cast<double>(model->engine->info().device_memory_used_bytes));
  }
  series_->running.Set(total.running);
  series_->waiting.Set(total.waiting);
  series_->kv_usage.Set(
      total.kv_pages > 0 ? static_cast<double>(total.kv_pages_used) / total.kv_pages : 0);
  series_->ready.Set(models.Readiness().ok() ? 1 : 0);
  return prometheus::TextSerializer().Serialize(series_->registry.Collect());
}

}  // namespace ropewalk
