#include "runtime/engine/memory_plan.h"

#include <algorithm>
#include <string>

namespace ropewalk {
namespace {

// For the program itself, the tokenizer and requests in flight, or on a GPU for code and graphs.
constexpr int64_t kReserveBytes = 128 << 20;
constexpr int64_t kMaxPages = 1 << 24;

std::string Mebibytes(int64_t bytes) { return fmt::format("{:.1f} MiB", bytes / 0x1p20); }

StatusOr<int> WantedContext(const ModelConfig& config, const EngineOptions& options) {
  if (options.max_context > config.context) {
    return InvalidArgument("--max-context is {}, but the model was trained for {} tokens",
                           options.max_context, config.context);
  }
  const int context = options.max_context > 0 ? options.max_context : config.context;
  if (config.sliding_window > 0 && context > config.sliding_window) {
    return Unimplemented(
        "a sliding window of {0} tokens is not supported; with --max-context {0} it has no effect",
        config.sliding_window);
  }
  return context;
}

}  // namespace

StatusOr<MemoryPlan> PlanMemory(const ModelConfig& config, const EngineOptions& options,
                                const MemoryNeeds& needs) {
  RW_ASSIGN_OR_RETURN(const int context, WantedContext(config, options));
  const KvLayout layout = config.kv_layout(options.kv_type);
  // A run is one page in every group.
  const int64_t run_bytes = layout.page_bytes() * layout.groups;
  const int64_t context_runs = DivideUp(context, kPageTokens);
  const int64_t left = needs.available - needs.weights - needs.buffers - kReserveBytes;

  int64_t runs = options.kv_cache_bytes / run_bytes;
  if (options.kv_cache_bytes == 0) {
    const int64_t offered = needs.dedicated ? left / 10 * 9 : left / 2;
    // That, or more if one full context needs it, and never more than can be used.
    const int64_t share = std::max(offered / run_bytes, std::min(context_runs, left / run_bytes));
    runs = std::clamp<int64_t>(share, 1, context_runs * options.max_sequences);
  } else if (runs == 0) {
    return InvalidArgument("--kv-cache-size is {} bytes, but {} tokens, the least, take {}",
                           options.kv_cache_bytes, kPageTokens, run_bytes);
  }
  if (runs * run_bytes > left) {
    return ResourceExhausted(
        "the model does not fit in {} of memory: weights take {}, buffers {}, the server {} and "
        "the "
        "KV cache {}; try --quantize, or lower --kv-cache-size or --max-batch-tokens",
        Mebibytes(needs.available), Mebibytes(needs.weights), Mebibytes(needs.buffers),
        Mebibytes(kReserveBytes), Mebibytes(runs * run_bytes));
  }
  runs = std::min(runs, kMaxPages / layout.groups);
  return MemoryPlan{static_cast<int>(runs * layout.groups),
                    static_cast<int>(std::min<int64_t>(context, runs * kPageTokens))};
}

}  // namespace ropewalk
