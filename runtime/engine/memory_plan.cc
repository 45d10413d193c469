#include "runtime/engine/loader.h"

#include <algorithm>
#include <string>

#include "runtime/engine/errors.h"

namespace ropewalk::engine {
namespace {

constexpr int64_t kMaxPages = 1 << 24;

std::string Mebibytes(int64_t bytes) { return fmt::format("{:.1f} MiB", bytes / 0x1p20); }

// A run is one page in every group. Windowed groups need fewer pages, and leave theirs to others.
int64_t RunsFor(const KvLayout& layout, int context) {
  int64_t pages = int64_t{kv::kStatesToRun} * layout.state_pages();
  for (int group = 0; group < layout.groups; ++group) {
    pages += kv::MostPagesInReach(layout.window_of(group), context);
  }
  return DivideUp<int64_t>(pages, layout.groups);
}

int LongestContext(const KvLayout& layout, int64_t runs, int wanted) {
  int fits = 0;
  for (int too_long = wanted + 1; too_long - fits > 1;) {
    const int middle = fits + (too_long - fits) / 2;
    (RunsFor(layout, middle) <= runs ? fits : too_long) = middle;
  }
  return fits;
}

}  // namespace

StatusOr<MemoryPlan> PlanMemory(const models::ModelConfig& config, const EngineOptions& options,
                                const MemoryNeeds& needs) {
  if (options.max_context > config.context) {
    return InvalidArgument("--max-context is {}, but the model was trained for {} tokens",
                           options.max_context, config.context);
  }
  const int context = options.max_context > 0 ? options.max_context : config.context;
  const KvLayout layout = config.needs.kv_layout(options.kv_type);
  const int64_t own_run_bytes = layout.page_bytes() * layout.groups;
  const int64_t run_bytes = own_run_bytes + needs.draft_run_bytes;
  const int64_t budget = options.BudgetOn(needs.dedicated);
  const int64_t for_server = needs.reserve + options.ReserveOn(needs.dedicated);
  const bool budgeted = budget > 0 && budget < needs.available - for_server;
  const int64_t memory = budgeted ? budget : needs.available;
  const int64_t reserve = budgeted ? 0 : for_server;
  const int64_t left = memory - needs.weights - needs.buffers - reserve;

  const int64_t fewest = RunsFor(layout, 1);
  int64_t runs = options.kv_cache_bytes / own_run_bytes;
  if (options.kv_cache_bytes == 0) {
    const int64_t offered = needs.dedicated ? left / 10 * 9 : left / 2;
    // That, or more if one full context needs it, and never more than all sequences can fill.
    // Within a budget or beside others the context is not cut, or it would depend on them.
    const int64_t least = RunsFor(layout, context);
    const int64_t share = std::max(
        offered / run_bytes, budgeted || needs.shared ? least : std::min(least, left / run_bytes));
    // Twice the states that they need to run, so that some stay cached.
    const int64_t most = DivideUp(context, kPageTokens) + 2 * RunsFor(layout, 0);
    runs = std::clamp<int64_t>(share, fewest, most * options.max_sequences);
  } else if (runs < fewest) {
    return InvalidArgument("--kv-cache-size is {} bytes, but {} tokens, the least, take {}",
                           options.kv_cache_bytes, kPageTokens, fewest * own_run_bytes);
  }
  if (left < 0 || runs > left / run_bytes) {
    const bool can_be_cut = options.kv_cache_bytes == 0 && options.memory_budget_bytes == 0;
    const int64_t bytes = std::min(runs, kMaxPages) * run_bytes - left;
    const Shortfall lack = {needs.dedicated, bytes, can_be_cut ? fewest * run_bytes - left : bytes};
    const Status error = ResourceExhausted(
        "the model does not fit in {} of {}: weights take {}, buffers {}{} and the KV cache {}; "
        "try --quantize, or lower --max-context, --kv-cache-size, --max-batch-tokens or "
        "--request-memory",
        Mebibytes(memory),
        budgeted       ? "the memory budget"
        : needs.shared ? "memory that other models and tensors leave"
                       : "memory",
        Mebibytes(needs.weights), Mebibytes(needs.buffers),
        budgeted ? "" : ", the server " + Mebibytes(reserve),
        Mebibytes(std::min(runs, kMaxPages) * run_bytes));
    return WithShortfall(error, lack);
  }
  runs = std::min(runs, kMaxPages / layout.groups);
  return MemoryPlan{static_cast<int>(runs * layout.groups), LongestContext(layout, runs, context),
                    needs.weights + needs.buffers + runs * run_bytes};
}

}  // namespace ropewalk::engine
