#include "runtime/nn/needs.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

namespace ropewalk::nn {
namespace {

// Caches of one kind fill groups together. All groups share one pool, so their pages are of one
// size: the largest that wastes nothing.
struct Grouping {
  // The window, and the values in one position's keys. So those that see everything come first.
  using Kind = std::pair<int, int64_t>;

  explicit Grouping(const std::vector<Paged>& caches) {
    std::map<Kind, std::vector<int>> kinds;
    for (int i = 0; i < std::ssize(caches); ++i) {
      const auto& cache = caches[i];
      kinds[{cache.window, int64_t{cache.heads} * RoundUp(cache.head_dim, 32)}].push_back(i);
    }
    for (const auto& [kind, members] : kinds) {
      page_values = std::gcd(page_values, std::ssize(members) * kind.second);
    }
    for (const auto& [kind, members] : kinds) page_values = std::max(page_values, kind.second);

    slots.resize(caches.size());
    for (const auto& [kind, members] : kinds) {
      const auto per_group = static_cast<int>(page_values / kind.second);
      const auto count = static_cast<int>(members.size());
      for (int i = 0; i < count; ++i) {
        slots[members[i]] = {layout.groups + i / per_group, i % per_group};
      }
      layout.groups += DivideUp(count, per_group);
      layout.layers_per_group = std::max(layout.layers_per_group, per_group);
      if (kind.first > 0) layout.windowed_groups += DivideUp(count, per_group);
      layout.window = kind.first;
    }
  }

  int64_t page_values = 0;
  KvLayout layout = {.groups = 0};
  std::vector<KvSlot> slots;
};

}  // namespace

PagedCache Needs::AddCache(const Paged& shape) {
  caches_.push_back(shape);
  return {shape, static_cast<int>(caches_.size()) - 1};
}

int Needs::AddState(const StateLayout& shape) {
  states_.push_back(shape);
  return static_cast<int>(states_.size()) - 1;
}

Scratch Needs::Place(Lifetime lifetime, int64_t& next, int width) {
  const Scratch scratch = {lifetime, next, width};
  next += Rows::Stride(width);
  floats_[static_cast<int>(lifetime)] = std::max(floats(lifetime), next);
  return scratch;
}

void Needs::AddProduct(int columns) {
  limits_.matmul_columns = std::max(limits_.matmul_columns, columns);
}

void Needs::AddExperts(const ExpertShape& shape, int width) {
  ExpertShape& most = limits_.experts;
  most = {std::max(most.count, shape.count), std::max(most.used, shape.used),
          std::max(most.hidden, shape.hidden)};
  limits_.expert_width = std::max(limits_.expert_width, width);
}

Status Needs::Check() const {
  const int window = Grouping(caches_).layout.window;
  const auto fits = [&](const Paged& cache) { return cache.window == 0 || cache.window == window; };
  if (!caches_.empty() && std::ranges::all_of(caches_, fits) &&
      std::ranges::adjacent_find(states_, std::not_equal_to()) == states_.end()) {
    return OkStatus();
  }
  return Unimplemented("a model needs attention, with at most one window and one shape of state");
}

bool Needs::Covers(const Needs& other) const {
  return caches_ == other.caches_ && states_ == other.states_ && floats_ == other.floats_;
}

KvLayout Needs::kv_layout(DType type) const {
  const Grouping grouping(caches_);
  KvLayout layout = grouping.layout;
  // Each layer puts its own in their place.
  const Paged& widest_sight = *std::ranges::min_element(caches_, {}, &Paged::window);
  layout.kv_heads = widest_sight.heads;
  layout.head_dim = widest_sight.head_dim;
  layout.type = type;
  if (!states_.empty()) layout.state = states_[0];
  layout.state.layers = static_cast<int>(states_.size());
  int64_t scale_bytes = 0;
  for (size_t i = 0; i < caches_.size(); ++i) {
    const KvLayout own = {1, grouping.slots[i].layer + 1, caches_[i].heads, caches_[i].head_dim,
                          type};
    layout.fixed_code_bytes = std::max(layout.fixed_code_bytes, own.code_bytes());
    scale_bytes = std::max(scale_bytes, own.page_bytes() - own.code_bytes());
  }
  layout.fixed_page_bytes =
      std::max(layout.fixed_code_bytes + scale_bytes, layout.state.head_bytes());
  return layout;
}

std::vector<KvSlot> Needs::kv_slots() const { return Grouping(caches_).slots; }

kernels::ScratchLimits Needs::scratch_limits(int rows, int logit_rows, int logit_width) const {
  kernels::ScratchLimits limits = limits_;
  limits.rows = rows;
  limits.logit_rows = logit_rows;
  limits.vocab_size = logit_width;
  return limits;
}

}  // namespace ropewalk::nn
