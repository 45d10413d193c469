// Runs the passes, and remembers what they gave.
#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>

#include "base/status.h"
#include "runtime/tensor/graph/passes.h"

namespace ropewalk::tensor::graph {

struct CompileOptions {
  int num_replicas = 1;
  int num_partitions = 1;
  bool use_spmd = false;
};

// Tied to no device and to no bound tensor, so equal modules share one.
struct CompiledModule {
  Module module;
  BufferPlan plan;  // for main
  CompileOptions options;
  std::string source_text;
  std::string compiled_text;
  int64_t host_bytes = 0;  // about what all of this takes
};

// `context` limits the time; its device is not used.
StatusOr<std::shared_ptr<const CompiledModule>> Compile(const SourceModule& source,
                                                        const CompileOptions& options,
                                                        const Context& context);

// Keeps the most recently used results. Thread-safe, and no compile waits for another.
class CompileCache {
 public:
  struct Found {
    std::shared_ptr<const CompiledModule> compiled;
    bool was_cached = false;
  };

  explicit CompileCache(int64_t max_bytes) : max_bytes_(max_bytes) {}

  // Callers with different scopes learn nothing of each other's modules.
  StatusOr<Found> Compile(const SourceModule& source, const CompileOptions& options,
                          std::string_view scope, const Context& context);

 private:
  struct Entry {
    std::string key;
    std::shared_ptr<const CompiledModule> compiled;

    int64_t bytes() const { return std::ssize(key) + compiled->host_bytes; }
  };

  const int64_t max_bytes_;
  std::mutex mutex_;
  std::list<Entry> entries_;  // the newest first
  std::unordered_map<std::string_view, std::list<Entry>::iterator> index_;
  int64_t bytes_ = 0;
};

}  // namespace ropewalk::tensor::graph
