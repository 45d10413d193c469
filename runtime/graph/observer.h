#pragma once

#include <chrono>
#include <string_view>

#include "runtime/tensor/op.h"

namespace ropewalk::graph {

// The op table's families, and then these.
inline constexpr int kFusedFamily = tensor::kFamilyCount;
inline constexpr int kCollectiveFamily = tensor::kFamilyCount + 1;
inline constexpr int kObservedFamilies = tensor::kFamilyCount + 2;

inline std::string_view FamilyName(int family) {
  if (family == kFusedFamily) return "fused";
  return family == kCollectiveFamily ? "collective" : Name(static_cast<tensor::Family>(family));
}

// Told of each op that ran, from any thread.
class OpObserver {
 public:
  virtual ~OpObserver() = default;
  virtual void OnOp(int family, std::chrono::duration<double> time) = 0;
};

}  // namespace ropewalk::graph
