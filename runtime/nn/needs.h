// What a model needs besides its weights. Each layer declares its own part when it is constructed,
// and the KV layout, the workspace and the backend's scratch follow from that.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "base/status.h"
#include "kernels/backend.h"

namespace ropewalk::nn {

// A key and a value for each position and head. The kernels take one size for both.
struct Paged {
  int heads = 0;
  int head_dim = 0;
  int window = 0;  // 0: none
  int query_heads = heads;
  bool causal = true;
  bool operator==(const Paged&) const = default;
};

// Layers that have the same one share their keys and values.
struct PagedCache {
  Paged shape;
  int index = 0;  // in Needs::kv_slots()
};

// How long rows of scratch keep their values. All but those of kPass share memory with others.
enum class Lifetime {
  kPass,    // until the next Forward
  kBranch,  // while the layer runs, though it calls layers that have scratch
  kLayer,   // until it calls one
};

// Floats for each row of a step.
struct Scratch {
  Lifetime lifetime = Lifetime::kPass;
  int64_t offset = 0;
  int width = 0;
};

class Needs {
 public:
  PagedCache AddCache(const Paged& shape);
  // One layer's recurrent state. Returns its place among them.
  int AddState(const StateLayout& shape);
  // All that one layer has of a lifetime comes from one call.
  template <typename... Widths>
  std::array<Scratch, sizeof...(Widths)> AddScratch(Lifetime lifetime, Widths... widths) {
    int64_t next = lifetime == Lifetime::kPass ? floats(lifetime) : 0;
    return {Place(lifetime, next, widths)...};
  }
  void AddProduct(int columns);
  void AddExperts(const ExpertShape& shape, int width);

  // Refuses caches that no KvLayout can describe.
  Status Check() const;
  // Whether all that `other` has handed out is valid in memory that was planned from this.
  bool Covers(const Needs& other) const;

  const std::vector<Paged>& caches() const { return caches_; }
  KvLayout kv_layout(DType type) const;
  std::vector<KvSlot> kv_slots() const;
  // In a row, with padding.
  int64_t floats(Lifetime lifetime) const { return floats_[static_cast<int>(lifetime)]; }
  kernels::ScratchLimits scratch_limits(int rows, int logit_rows, int logit_width) const;

 private:
  Scratch Place(Lifetime lifetime, int64_t& next, int width);

  std::vector<Paged> caches_;
  std::vector<StateLayout> states_;
  std::array<int64_t, 3> floats_ = {};
  kernels::ScratchLimits limits_;
};

}  // namespace ropewalk::nn
