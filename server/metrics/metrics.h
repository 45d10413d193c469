#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/status.h"
#include "runtime/engine/engine.h"

namespace prometheus {
class Counter;
class Gauge;
class Histogram;
struct MetricFamily;
}  // namespace prometheus

namespace ropewalk::server::metrics {

// A status code as metrics and logs spell it, such as "resource_exhausted".
std::string OutcomeName(absl::StatusCode code);

// The server's Prometheus registry. Thread-safe.
class Metrics final : public engine::EngineObserver {
 public:
  using Labels = std::map<std::string, std::string>;
  // Adds series that are read at each scrape, and not kept in between.
  using Collector = std::function<void(std::vector<prometheus::MetricFamily>&)>;

  explicit Metrics(Collector collector = nullptr);
  ~Metrics() override;

  // The series ropewalk_NAME with these labels, made on first use. A client chooses no label.
  prometheus::Counter& Counter(const char* name, const char* help, const Labels& labels = {});
  prometheus::Gauge& Gauge(const char* name, const char* help, const Labels& labels = {});
  prometheus::Histogram& Histogram(const char* name, const char* help,
                                   const std::vector<double>& buckets = SecondsBuckets(),
                                   const Labels& labels = {});
  static std::vector<double> SecondsBuckets();

  // Runs `update` before each scrape, until the result is dropped. It must be quick.
  [[nodiscard]] std::shared_ptr<void> OnScrape(std::function<void()> update);

  // `rpc` is one of our own names, never a client's. Declaring it starts its series at zero.
  void DeclareRpc(const char* rpc);
  void RecordCall(const char* rpc, absl::StatusCode outcome, double seconds);
  void AddPromptTokens(int count);
  void AddGeneratedTokens(int count);

  void OnStep(int sequences, int tokens, double seconds) override;
  void OnFirstScheduled(double queue_seconds) override;
  void OnFirstToken(double seconds_since_submit) override;
  void OnNextToken(double seconds_since_last) override;
  void OnPreemption() override;
  void OnPromptDone(int prompt_tokens, int cached_tokens) override;
  void OnPagesEvicted(int pages) override;
  void OnPagesSpilled(int pages) override;
  void OnPagesRestored(int pages) override;
  void OnDrafts(int drafted, int accepted) override;
  void OnContextShift(int dropped_tokens) override;

  // Everything, in Prometheus's text format.
  std::string Scrape();

 private:
  struct Series;
  std::unique_ptr<Series> series_;
  const Collector collector_;
};

}  // namespace ropewalk::server::metrics
