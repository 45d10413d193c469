#include "server/registry/model_metrics.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>

#include "server/registry/model_registry.h"

namespace ropewalk::server::registry {
namespace {

using prometheus::ClientMetric;
using prometheus::MetricFamily;
using prometheus::MetricType;

// Of one model or of several.
struct Usage {
  double running = 0;
  double waiting = 0;
  double kv_ratio = 0;      // of the fullest
  double cached_ratio = 0;  // likewise
  double memory_bytes = 0;
  double spill_memory_bytes = 0;
  double spill_folder_bytes = 0;  // the largest, since models may share a folder
  double lists_replayed = 0;
  double lists_single = 0;
  double graphs_built = 0;
  double graphs_failed = 0;

  void Add(const ServedModel& model, const engine::EngineStats& stats) {
    running += stats.running;
    waiting += stats.waiting;
    if (stats.kv_pages > 0) {
      kv_ratio = std::max(kv_ratio, static_cast<double>(stats.kv_pages_used) / stats.kv_pages);
      cached_ratio =
          std::max(cached_ratio, static_cast<double>(stats.kv_pages_cached) / stats.kv_pages);
    }
    spill_memory_bytes += static_cast<double>(stats.spill_memory_bytes);
    spill_folder_bytes =
        std::max(spill_folder_bytes, static_cast<double>(stats.spill_folder_bytes));
    memory_bytes += static_cast<double>(model.memory_bytes());
    lists_replayed += static_cast<double>(stats.graphs.replayed);
    lists_single += static_cast<double>(stats.graphs.single);
    graphs_built += static_cast<double>(stats.graphs.built);
    graphs_failed += static_cast<double>(stats.graphs.failed);
  }
};

struct Sample {
  double value;
  std::vector<ClientMetric::Label> labels;
};

MetricFamily FamilyOf(MetricType type, const char* name, const char* help,
                      const std::vector<Sample>& samples) {
  MetricFamily family{std::string("ropewalk_") + name, help, type};
  for (const Sample& sample : samples) {
    ClientMetric& metric = family.metric.emplace_back();
    metric.label = sample.labels;
    metric.counter.value = metric.gauge.value = sample.value;
  }
  return family;
}

// A GPU's figure covers every model loaded until then; the CPU's, only the one.
std::pair<double, double> DeviceMemory(const std::vector<ModelHandle>& models) {
  std::map<std::string, std::pair<int64_t, int64_t>> devices;
  for (const ModelHandle& model : models) {
    const engine::EngineInfo& info = model->info();
    auto& [size, used] = devices[info.device];
    size = info.device_memory_bytes;
    used = info.device_memory_used_bytes + (info.device == "cpu" ? used : 0);
  }
  std::pair<double, double> total;
  for (const auto& [device, memory] : devices) {
    total.first += static_cast<double>(memory.first);
    total.second += static_cast<double>(memory.second);
  }
  return total;
}

}  // namespace

void CollectModelMetrics(const ModelRegistry& models, std::vector<MetricFamily>& families) {
  const std::vector<ModelHandle> in_memory = models.InMemory();
  Usage all;
  std::map<std::string, Usage> by_name;  // during a swap, two models have one name
  for (const ModelHandle& model : in_memory) {
    const engine::EngineStats stats = model->stats();
    all.Add(*model, stats);
    by_name[model->name].Add(*model, stats);
  }
  const auto gauge = [&](const char* name, const char* help, auto value) {
    families.push_back(FamilyOf(MetricType::Gauge, name, help, {{static_cast<double>(value)}}));
  };
  const auto for_each_model = [&](const char* name, const char* help, double Usage::* value) {
    std::vector<Sample> samples;
    samples.reserve(by_name.size());
    for (const auto& [model, usage] : by_name)
      samples.push_back({usage.*value, {{"model", model}}});
    if (!samples.empty()) families.push_back(FamilyOf(MetricType::Gauge, name, help, samples));
  };

  gauge("sequences_running", "Sequences that are being computed.", all.running);
  gauge("sequences_waiting", "Sequences that are queued or preempted.", all.waiting);
  gauge("kv_cache_usage_ratio", "Share of KV pages in use in the fullest model, from 0 to 1.",
        all.kv_ratio);
  gauge("kv_cache_cached_ratio", "Share of KV pages that are idle and kept for reuse.",
        all.cached_ratio);
  families.push_back(FamilyOf(MetricType::Gauge, "kv_spill_bytes",
                              "KV pages saved outside the pool.",
                              {{all.spill_memory_bytes, {{"tier", "memory"}}},
                               {all.spill_folder_bytes, {{"tier", "folder"}}}}));
  for_each_model("model_sequences_running", "Sequences that are being computed.", &Usage::running);
  for_each_model("model_sequences_waiting", "Sequences that are queued or preempted.",
                 &Usage::waiting);
  for_each_model("model_kv_cache_usage_ratio", "Share of KV pages in use, from 0 to 1.",
                 &Usage::kv_ratio);
  for_each_model("model_memory_bytes", "What the model takes of the memory budget.",
                 &Usage::memory_bytes);

  std::vector<Sample> lists;
  std::vector<Sample> graphs;
  for (const auto& [model, usage] : by_name) {
    if (usage.lists_replayed + usage.lists_single == 0) continue;
    lists.push_back({usage.lists_replayed, {{"model", model}, {"started", "graph"}}});
    lists.push_back({usage.lists_single, {{"model", model}, {"started", "singly"}}});
    graphs.push_back({usage.graphs_built, {{"model", model}, {"outcome", "ok"}}});
    graphs.push_back({usage.graphs_failed, {{"model", model}, {"outcome", "failed"}}});
  }
  if (!lists.empty()) {
    families.push_back(FamilyOf(MetricType::Counter, "gpu_launch_lists_total",
                                "Lists of kernels that a GPU has run, about one a step.", lists));
    families.push_back(FamilyOf(MetricType::Counter, "gpu_graphs_total",
                                "CUDA graphs that were built, or could not be.", graphs));
  }

  const auto [memory, memory_used] = DeviceMemory(in_memory);
  gauge("device_memory_bytes", "Memory that the models' devices have.", memory);
  gauge("device_memory_used_bytes", "Of that, what was in use after the loads.", memory_used);
  gauge("ready", "1 while the server takes requests.", models.Readiness().ok());

  const ModelRegistry::Totals totals = models.totals();
  gauge("models_loaded", "Models in memory, with those that only open calls still use.",
        in_memory.size());
  gauge("memory_budget_bytes", "Memory that all models together may take.",
        totals.memory_budget_bytes);
  families.push_back(
      FamilyOf(MetricType::Counter, "model_loads_total", "Loads, by outcome.",
               {{static_cast<double>(totals.loads), {{"outcome", "ok"}}},
                {static_cast<double>(totals.failed_loads), {{"outcome", "failed"}}}}));
  families.push_back(FamilyOf(MetricType::Counter, "model_unloads_total",
                              "Models whose memory has been freed.",
                              {{static_cast<double>(totals.unloads)}}));
}

}  // namespace ropewalk::server::registry
