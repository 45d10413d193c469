#pragma once

#include <memory>
#include <string>

#include "base/status.h"
#include "runtime/engine/engine.h"

namespace ropewalk {

class ModelRegistry;

// The server's Prometheus registry. Thread-safe.
class Metrics final : public EngineObserver {
 public:
  Metrics();
  ~Metrics() override;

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

  // Reads the gauges from `models`, and returns everything in Prometheus's text format.
  std::string Scrape(const ModelRegistry& models);

 private:
  struct Series;
  std::unique_ptr<Series> series_;
};

}  // namespace ropewalk
