// Small runs of each of a backend's kernels, at sizes that reach all of its variants and edges.
#pragma once

#include <functional>
#include <set>
#include <vector>

#include "kernels/ops/step.h"
#include "runtime/check/rig.h"
#include "runtime/formats/checkpoint.h"

namespace ropewalk::check {

struct AttentionKind {
  DType kv_type = DType::kF16;
  int head_dim = 0;
  int group = 1;  // query heads for each KV head
  bool windowed = false;
  bool causal = true;
  auto operator<=>(const AttentionKind&) const = default;
};

// What decides which kernels a model runs.
struct KernelUse {
  static KernelUse Everything();
  void AddWeights(const formats::Checkpoint& checkpoint, bool round_halves);

  std::set<WeightKind> weights;
  std::set<WeightKind> expert_weights;
  std::set<AttentionKind> attention;
  std::vector<StateLayout> states;
  bool samples = false;
};

// It makes the same calls on any rig.
using Probe = std::function<void(Rig&)>;

std::vector<Probe> ProbesFor(const KernelUse& use);
// Enough for any probe.
kernels::ScratchLimits ProbeScratch();

}  // namespace ropewalk::check
