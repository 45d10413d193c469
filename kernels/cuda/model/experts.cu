// A mixture of experts, routed on the device. A slot is one token's use of one expert. Slots are
// sorted by expert into tiles of eight, and the ordinary products take each tile's weights from
// its expert. The launches depend on the number of tokens alone, so they can be a graph.
#include <algorithm>

#include "kernels/cuda/model/tiles.h"

namespace ropewalk::kernels::cuda::model {
namespace {

constexpr int kRowThreads = 256;

struct Routing {
  // For each of each token's choices, which are in order of expert.
  int32_t* chosen;
  int32_t* slot_of;
  float* weights;
  int32_t* token_of;   // for each slot, or -1
  int32_t* expert_of;  // for each tile, or -1
  int tokens, used, tiles;
  bool operator==(const Routing&) const = default;
};

struct RouteParams {
  Routing routing;
  Rows scores;
  const float* scales;
  bool operator==(const RouteParams&) const = default;
};

struct ForEachExpert {
  int values[kMaxExperts];
};

// A block takes one token, and a thread one expert.
__global__ void __launch_bounds__(kMaxExperts) RouteKernel(RouteParams p) {
  const float* scores = p.scores[blockIdx.x];
  const int used = p.routing.used;
  int* is_chosen = Shared<ForEachExpert>().values;
  if (Thread() < p.scores.width) {
    int rank = 0;
    for (int other = 0; other < p.scores.width; ++other)
      rank += RoutesBefore(scores, other, Thread());
    is_chosen[Thread()] = rank < used;
  }
  __syncthreads();
  if (Thread() != 0) return;
  int32_t* chosen = p.routing.chosen + blockIdx.x * used;
  for (int expert = 0, count = 0; count < used; ++expert) {
    if (is_chosen[expert] != 0) chosen[count++] = expert;
  }
  WeighExperts(scores, p.scales, chosen, used, p.routing.weights + blockIdx.x * used);
}

// One block, in which a thread takes one expert.
__global__ void __launch_bounds__(kMaxExperts) SortKernel(Routing r) {
  const int choices = r.tokens * r.used;
  const int experts = blockDim.x;
  int* tiles = Shared<ForEachExpert>().values;
  int count = 0;
  for (int i = 0; i < choices; ++i) count += r.chosen[i] == Thread();
  tiles[Thread()] = DivideUp(count, int{kTileTokens});
  __syncthreads();
  int first_tile = 0;
  int all_tiles = 0;
  for (int expert = 0; expert < experts; ++expert) {
    first_tile += expert < Thread() ? tiles[expert] : 0;
    all_tiles += tiles[expert];
  }
  int slot = first_tile * kTileTokens;
  for (int i = 0; i < choices; ++i) {
    if (r.chosen[i] != Thread()) continue;
    r.slot_of[i] = slot;
    r.token_of[slot++] = i / r.used;
  }
  for (; slot % kTileTokens != 0; ++slot) r.token_of[slot] = -1;
  for (int tile = first_tile; tile < slot / kTileTokens; ++tile) r.expert_of[tile] = Thread();
  for (int tile = all_tiles + Thread(); tile < r.tiles; tile += experts) r.expert_of[tile] = -1;
}

struct MoveParams {
  Routing routing;
  Rows tokens, slots;
  bool add;
  bool operator==(const MoveParams&) const = default;
};

__global__ void GatherKernel(MoveParams p) {
  const int slot = blockIdx.x;
  const int token = p.routing.expert_of[slot / kTileTokens] < 0 ? -1 : p.routing.token_of[slot];
  for (int i = Thread(); i < p.slots.width; i += kRowThreads) {
    p.slots[slot][i] = token < 0 ? 0 : p.tokens[token][i];
  }
}

__global__ void CombineKernel(MoveParams p) {
  const Routing& r = p.routing;
  const int first = blockIdx.x * r.used;
  for (int i = Thread(); i < p.tokens.width; i += kRowThreads) {
    float& out = p.tokens[blockIdx.x][i];
    float sum = p.add ? out : 0;
    for (int c = first; c < first + r.used; ++c)
      sum = fmaf(p.slots[r.slot_of[c]][i], r.weights[c], sum);
    out = sum;
  }
}

// Every expert's last tile may be nearly empty.
int MostTiles(int choices, int experts) {
  return std::min(choices, (choices + (kTileTokens - 1) * experts) / kTileTokens);
}

// Cuts the scratch memory up. With a null pointer it only counts.
struct Scratch {
  Scratch(std::byte* memory, int tokens, int width, const ExpertShape& shape) {
    const auto take = [&]<typename T>(T*& part, int64_t count) {
      part = memory != nullptr ? reinterpret_cast<T*>(memory + bytes) : nullptr;
      bytes += RoundUp<int64_t>(count * sizeof(T), 256);
    };
    const int choices = tokens * shape.used;
    routing = {.tokens = tokens, .used = shape.used, .tiles = MostTiles(choices, shape.count)};
    const int slots = routing.tiles * kTileTokens;
    wide = {nullptr, slots, width};
    hidden = {nullptr, slots, shape.hidden};
    take(routing.chosen, choices);
    take(routing.slot_of, choices);
    take(routing.weights, choices);
    take(routing.token_of, slots);
    take(routing.expert_of, routing.tiles);
    take(wide.data, slots * Rows::Stride(width));
    take(hidden.data, slots * Rows::Stride(shape.hidden));
    take(prepared, PreparedBytes(slots, std::max(width, shape.hidden)));
  }

  Routing routing = {};
  Rows wide;  // each slot's input, and then its output
  Rows hidden;
  std::byte* prepared = nullptr;
  int64_t bytes = 0;
};

}  // namespace

int64_t ExpertScratchBytes(int tokens, int width, const ExpertShape& shape) {
  return Scratch(nullptr, tokens, width, shape).bytes;
}

void MixExperts(Rows x, Rows scores, const ExpertSet& experts, bool add, Rows out,
                std::byte* memory, const Launcher& launch) {
  if (x.count == 0) return;
  const Scratch scratch(memory, x.count, x.width, experts.shape);
  const Routing& routing = scratch.routing;
  const auto multiply = [&](Rows input, const ExpertMatrices& matrices, Rows output, bool gated) {
    const MatMulTarget target = {matrices.weight->packed.get(),
                                 matrices.bias,
                                 output.data,
                                 output.width,
                                 Epilogue::kStore,
                                 gated,
                                 experts.gating};
    const TileExperts tiles = {
        routing.expert_of, Rows::Stride(output.width) / kTileRows * RowTileBytes(*matrices.weight)};
    launch(Multiply(*matrices.weight, {input, scratch.prepared, {&target, 1}, tiles}));
  };
  const int threads = RoundUp(experts.shape.count, kWarp);
  launch({{"route", {}, x.count, scores.width},
          RouteKernel,
          {x.count},
          threads,
          RouteParams{routing, scores, experts.scales},
          sizeof(ForEachExpert)});
  launch({{"sort by expert", {}, x.count, routing.used},
          SortKernel,
          {1},
          threads,
          routing,
          sizeof(ForEachExpert)});
  launch({{"gather slots", {}, scratch.wide.count, x.width},
          GatherKernel,
          {scratch.wide.count},
          kRowThreads,
          MoveParams{routing, x, scratch.wide}});
  Prepare(InputForms().Add(*experts.gate.weight).Add(*experts.up.weight), scratch.wide,
          scratch.prepared, launch);
  multiply(scratch.wide, experts.gate, scratch.hidden, /*gated=*/false);
  multiply(scratch.wide, experts.up, scratch.hidden, /*gated=*/true);
  Prepare(InputForms().Add(*experts.down.weight), scratch.hidden, scratch.prepared, launch);
  multiply(scratch.hidden, experts.down, scratch.wide, /*gated=*/false);
  launch({{"combine slots", {}, x.count, x.width},
          CombineKernel,
          {x.count},
          kRowThreads,
          MoveParams{routing, out, scratch.wide, add}});
}

}  // namespace ropewalk::kernels::cuda::model
