#include "server/metrics/metrics.h"

#include <absl/strings/ascii.h>
#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include <list>
#include <mutex>
#include <utility>

namespace ropewalk::server::metrics {
namespace {

using prometheus::Family;

std::vector<double> PowersOfTwo(int largest) {
  std::vector<double> buckets;
  for (int bound = 1; bound <= largest; bound *= 2) buckets.push_back(bound);
  return buckets;
}

}  // namespace

std::string OutcomeName(absl::StatusCode code) {
  return absl::AsciiStrToLower(absl::StatusCodeToString(code));
}

struct Metrics::Series {
  using Counter = prometheus::Counter;
  using Histogram = prometheus::Histogram;

  template <typename T>
  Family<T>& Declare(prometheus::detail::Builder<T> builder, const char* name, const char* help) {
    return builder.Name(std::string("ropewalk_") + name).Help(help).Register(registry);
  }
  Counter& NewCounter(const char* name, const char* help) {
    return Declare(prometheus::BuildCounter(), name, help).Add({});
  }
  Histogram& NewHistogram(const char* name, const char* help,
                          const std::vector<double>& buckets = SecondsBuckets()) {
    return Declare(prometheus::BuildHistogram(), name, help).Add({}, buckets);
  }

  Counter& Requests(const char* rpc, absl::StatusCode outcome) {
    return requests.Add({{"rpc", rpc}, {"outcome", OutcomeName(outcome)}});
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
  Counter& cache_queries =
      NewCounter("prefix_cache_query_tokens_total", "Tokens of the prompts that have been read.");
  Counter& cache_hits =
      NewCounter("prefix_cache_hit_tokens_total", "Of those, the ones that came from the cache.");
  Counter& evicted = NewCounter("kv_pages_evicted_total", "Cached KV pages that made room.");
  Counter& spilled = NewCounter("kv_pages_spilled_total", "KV pages saved outside the pool.");
  Counter& restored = NewCounter("kv_pages_restored_total", "Saved KV pages that were read back.");
  Counter& drafted = NewCounter("draft_tokens_total", "Tokens that speculation proposed.");
  Counter& accepted = NewCounter("draft_tokens_accepted_total", "Of those, the ones that held.");
  Counter& dropped =
      NewCounter("context_shift_dropped_tokens_total", "Tokens that context shifts dropped.");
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

  std::mutex updates_mutex;
  std::list<std::function<void()>> updates;
};

Metrics::Metrics(Collector collector)
    : series_(std::make_unique<Series>()), collector_(std::move(collector)) {
  Gauge("build_info", "Always 1.", {{"version", ROPEWALK_VERSION}}).Set(1);
}

Metrics::~Metrics() = default;

prometheus::Counter& Metrics::Counter(const char* name, const char* help, const Labels& labels) {
  return series_->Declare(prometheus::BuildCounter(), name, help).Add(labels);
}

prometheus::Gauge& Metrics::Gauge(const char* name, const char* help, const Labels& labels) {
  return series_->Declare(prometheus::BuildGauge(), name, help).Add(labels);
}

prometheus::Histogram& Metrics::Histogram(const char* name, const char* help,
                                          const std::vector<double>& buckets,
                                          const Labels& labels) {
  return series_->Declare(prometheus::BuildHistogram(), name, help).Add(labels, buckets);
}

std::vector<double> Metrics::SecondsBuckets() {
  return {0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300};
}

std::shared_ptr<void> Metrics::OnScrape(std::function<void()> update) {
  const std::lock_guard lock(series_->updates_mutex);
  const auto place = series_->updates.insert(series_->updates.end(), std::move(update));
  return {series_.get(), [place](Series* series) {
            const std::lock_guard held(series->updates_mutex);
            series->updates.erase(place);
          }};
}

void Metrics::DeclareRpc(const char* rpc) {
  using enum absl::StatusCode;
  for (const auto outcome :
       {kOk, kCancelled, kInvalidArgument, kDeadlineExceeded, kNotFound, kPermissionDenied,
        kResourceExhausted, kFailedPrecondition, kInternal, kUnavailable, kUnauthenticated}) {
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

void Metrics::OnPromptDone(int prompt_tokens, int cached_tokens) {
  series_->cache_queries.Increment(prompt_tokens);
  series_->cache_hits.Increment(cached_tokens);
}

void Metrics::OnPagesEvicted(int pages) { series_->evicted.Increment(pages); }

void Metrics::OnPagesSpilled(int pages) { series_->spilled.Increment(pages); }

void Metrics::OnPagesRestored(int pages) { series_->restored.Increment(pages); }

void Metrics::OnDrafts(int drafted, int accepted) {
  series_->drafted.Increment(drafted);
  series_->accepted.Increment(accepted);
}

void Metrics::OnContextShift(int dropped_tokens) { series_->dropped.Increment(dropped_tokens); }

std::string Metrics::Scrape() {
  {
    const std::lock_guard lock(series_->updates_mutex);
    for (const auto& update : series_->updates) update();
  }
  std::vector<prometheus::MetricFamily> families = series_->registry.Collect();
  if (collector_) collector_(families);
  return prometheus::TextSerializer().Serialize(families);
}

}  // namespace ropewalk::server::metrics
