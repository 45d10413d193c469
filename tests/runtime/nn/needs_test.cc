#include "runtime/nn/needs.h"

#include <gtest/gtest.h>

#include <set>
#include <utility>

#include "kernels/cpu/cpu_backend.h"
#include "runtime/nn/pass.h"

namespace ropewalk::nn {
namespace {

TEST(Needs, EveryLayerHasASlotOfItsOwnInAGroupOfItsKind) {
  Needs needs;
  for (int layer = 0; layer < 6; ++layer) needs.AddCache({1, 8, layer % 3 == 2 ? 0 : 9});
  const KvLayout layout = needs.kv_layout(DType::kF16);
  EXPECT_EQ(layout.groups * layout.layers_per_group, 6);
  std::set<std::pair<int, int>> slots;
  for (int layer = 0; layer < 6; ++layer) {
    const KvSlot slot = needs.kv_slots()[layer];
    EXPECT_EQ(layout.window_of(slot.group), layer % 3 == 2 ? 0 : 9);
    EXPECT_LT(slot.group, layout.groups);
    slots.emplace(slot.group, slot.layer);
  }
  EXPECT_EQ(slots.size(), 6);
}

TEST(Needs, RefusesWhatNoLayoutDescribes) {
  Needs needs;
  EXPECT_FALSE(needs.Check().ok());
  needs.AddCache({1, 8, 9});
  needs.AddState({.heads = 1, .head_dim = 32});
  EXPECT_TRUE(needs.Check().ok());
  Needs two_windows = needs;
  two_windows.AddCache({1, 8, 10});
  EXPECT_FALSE(two_windows.Check().ok());
  needs.AddState({.heads = 2, .head_dim = 32});
  EXPECT_FALSE(needs.Check().ok());
}

TEST(Workspace, OnlyTheScratchOfDifferentLayersOverlaps) {
  constexpr int kRows = 3;
  Needs needs;
  const auto [first] = needs.AddScratch(Lifetime::kPass, 40);
  const auto [q, k] = needs.AddScratch(Lifetime::kLayer, 64, 1);
  const auto [branch] = needs.AddScratch(Lifetime::kBranch, 32);
  const auto [hidden] = needs.AddScratch(Lifetime::kLayer, 96);
  const auto [second] = needs.AddScratch(Lifetime::kPass, 32);
  Workspace workspace(needs, kRows);
  EXPECT_EQ(workspace.bytes(), kRows * (64 + 32 + 32 + 96) * sizeof(float));

  const std::unique_ptr<kernels::Backend> backend = kernels::cpu::MakeCpuBackend(1).value();
  ASSERT_TRUE(workspace.Allocate(*backend).ok());
  const float* next = workspace.At(first, kRows).data;
  for (const Scratch& scratch : {first, second, branch, q, k}) {
    EXPECT_EQ(workspace.At(scratch, kRows).data, next);
    next = workspace.At(scratch, kRows)[kRows];
  }
  EXPECT_EQ(workspace.At(hidden, kRows).data, workspace.At(q, kRows).data);
}

}  // namespace
}  // namespace ropewalk::nn
