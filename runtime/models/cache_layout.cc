// Where each layer of a model lies in the KV cache.
#include <algorithm>
#include <numeric>

#include "runtime/models/config.h"

namespace ropewalk {
namespace {

// The layers of one kind that store keys and values.
struct StoringLayers {
  int count = 0;
  int64_t values = 0;  // in one position's keys
  int per_group = 1;

  int groups() const { return DivideUp(count, per_group); }
};

// All groups share one pool, so their pages are of one size: the largest that wastes nothing.
struct Grouping {
  explicit Grouping(const ModelConfig& config) {
    for (int layer = 0; layer < config.layers + (config.predicts ? 1 : 0); ++layer) {
      if (config.KvSource(layer) != layer) continue;
      StoringLayers& kind = config.Slides(layer) ? sliding : full;
      const auto [kv_heads, head_dim] = config.HeadsOf(layer);
      kind.values = int64_t{kv_heads} * RoundUp(head_dim, 32);
      ++kind.count;
    }
    page_values = std::max({std::gcd(full.count * full.values, sliding.count * sliding.values),
                            full.values, sliding.values});
    for (StoringLayers* kind : {&full, &sliding}) {
      if (kind->count > 0) kind->per_group = static_cast<int>(page_values / kind->values);
    }
  }

  StoringLayers full, sliding;
  int64_t page_values = 0;
};

}  // namespace

bool ModelConfig::Slides(int layer) const {
  return sliding_window > 0 && !std::ranges::binary_search(full_layers, layer);
}

KvHeads ModelConfig::HeadsOf(int layer) const {
  if (!Slides(layer) || sliding_head_dim == 0) return {kv_heads, head_dim};
  return {sliding_kv_heads, sliding_head_dim};
}

int ModelConfig::KvSource(int layer) const {
  if (!recurrent.empty()) return recurrent[layer] ? -1 : layer;
  int source = std::min(layer, layers - shared_kv_layers - 1);
  while (source >= 0 && Slides(source) != Slides(layer)) --source;
  return source;
}

KvLayout ModelConfig::kv_layout(DType type) const {
  const Grouping grouping(*this);
  const int64_t kv_bytes = 2 * RowBytes(type, kPageTokens * grouping.page_values);
  return {.groups = grouping.full.groups() + grouping.sliding.groups(),
          .layers_per_group = std::max(grouping.full.per_group, grouping.sliding.per_group),
          .kv_heads = kv_heads,
          .head_dim = head_dim,
          .type = type,
          .windowed_groups = grouping.sliding.groups(),
          .window = sliding_window,
          .fixed_page_bytes = std::max(kv_bytes, delta_net.state.head_bytes()),
          .state = delta_net.state};
}

KvSlot ModelConfig::kv_slot(int layer) const {
  const int source = KvSource(layer);
  int index = 0;
  for (int earlier = 0; earlier < source; ++earlier) {
    index += KvSource(earlier) == earlier && Slides(earlier) == Slides(layer) ? 1 : 0;
  }
  const Grouping grouping(*this);
  const int per_group = (Slides(layer) ? grouping.sliding : grouping.full).per_group;
  return {(Slides(layer) ? grouping.full.groups() : 0) + index / per_group, index % per_group};
}

}  // namespace ropewalk
