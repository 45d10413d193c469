#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <utility>

#include "runtime/tensor/graph/passes.h"

namespace ropewalk::tensor::graph {
namespace {

constexpr int64_t kAlignment = 64;

int64_t Padded(const Spec& spec) {
  return (spec.bytes() + kAlignment - 1) / kAlignment * kAlignment;
}

// Gives out the smallest hole that fits, and grows when none does.
class Arena {
 public:
  int64_t size() const { return size_; }

  int64_t Take(int64_t bytes) {
    if (bytes == 0) return 0;
    if (const auto fit = by_size_.lower_bound({bytes, 0}); fit != by_size_.end()) {
      const auto [length, offset] = *fit;
      Remove(offset);
      if (length > bytes) Insert(offset + bytes, length - bytes);
      return offset;
    }
    const int64_t offset = AbsorbHoleBefore(size_);
    size_ = offset + bytes;
    return offset;
  }

  void Give(int64_t offset, int64_t bytes) {
    if (bytes == 0) return;
    int64_t end = offset + bytes;
    if (holes_.contains(end)) end += Remove(end);
    const int64_t start = AbsorbHoleBefore(offset);
    Insert(start, end - start);
  }

 private:
  // Removes the hole that ends at `end`, if there is one, and returns where it started.
  int64_t AbsorbHoleBefore(int64_t end) {
    const auto after = holes_.lower_bound(end);
    if (after == holes_.begin()) return end;
    const auto [offset, length] = *std::prev(after);
    return offset + length == end ? end - Remove(offset) : end;
  }

  void Insert(int64_t offset, int64_t length) {
    holes_[offset] = length;
    by_size_.insert({length, offset});
  }

  int64_t Remove(int64_t offset) {
    const int64_t length = holes_.extract(offset).mapped();
    by_size_.erase({length, offset});
    return length;
  }

  int64_t size_ = 0;
  std::map<int64_t, int64_t> holes_;
  std::set<std::pair<int64_t, int64_t>> by_size_;
};

class Planner {
 public:
  explicit Planner(const Function& function)
      : function_(function), owners_(function.values.size()), ends_(LastReaders(function)) {
    std::iota(owners_.begin(), owners_.end(), 0);
    for (const Node& node : function.nodes) {
      if (!node.Is(kView)) continue;
      const ValueId owner = owners_[node.outputs[0]] = owners_[node.inputs[0]];
      ends_[owner] = std::max(ends_[owner], ends_[node.outputs[0]]);
    }
    plan_.offsets.assign(function.values.size(), BufferPlan::kNotInArena);
  }

  StatusOr<BufferPlan> Run() && {
    const int count = static_cast<int>(function_.nodes.size());
    for (int at = 0; at < count; ++at) {
      const Node& node = function_.nodes[at];
      if (node.at_load) continue;
      std::set<ValueId> dying;
      for (const ValueId input : node.inputs) {
        if (InArena(owners_[input]) && ends_[owners_[input]] == at) dying.insert(owners_[input]);
      }
      for (const ValueId output : node.outputs) {
        if (owners_[output] != output) continue;
        if (ends_[output] == count) {
          plan_.result_bytes += function_.values[output].bytes();
        } else {
          plan_.offsets[output] = Place(node, output, dying);
          if (ends_[output] < 0) dying.insert(output);
        }
        if (arena_.size() + plan_.result_bytes > kMaxBytes) {
          return ResourceExhausted("the module's values need more than {} bytes", kMaxBytes);
        }
      }
      for (const ValueId id : dying) arena_.Give(plan_.offsets[id], Padded(function_.values[id]));
    }
    plan_.arena_bytes = arena_.size();
    return std::move(plan_);
  }

 private:
  bool InArena(ValueId id) const { return plan_.offsets[id] != BufferPlan::kNotInArena; }

  // An elementwise node writes over an input that it is the last to read.
  int64_t Place(const Node& node, ValueId output, std::set<ValueId>& dying) {
    const Spec& spec = function_.values[output];
    const auto can_overwrite = [&](ValueId owner) {
      return Padded(function_.values[owner]) == Padded(spec) &&
             std::ranges::all_of(node.inputs, [&](ValueId input) {
               return owners_[input] != owner || function_.values[input] == spec;
             });
    };
    if (node.kind == Kind::kFused || node.Is(kElementwise)) {
      if (const auto owner = std::ranges::find_if(dying, can_overwrite); owner != dying.end()) {
        return plan_.offsets[dying.extract(owner).value()];
      }
    }
    return arena_.Take(Padded(spec));
  }

  const Function& function_;
  std::vector<ValueId> owners_;  // a view's is the value whose memory it shows
  std::vector<int> ends_;        // an owner's is the last reader of any view of it
  Arena arena_;
  BufferPlan plan_;
};

}  // namespace

StatusOr<BufferPlan> PlanBuffers(const Function& function) { return Planner(function).Run(); }

}  // namespace ropewalk::tensor::graph
