// A mixture of experts, routed on the device. A slot is one token's use of one expert. Slots are
// sorted by expert into whole tiles of eight, and the ordinary products take each tile's weights
// from its expert. The launches depend on the number of tokens alone, so they can be a graph.
#include <algorithm>

#include "kernels/cuda/model/prepare.h"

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
  int run;  // each expert gets a multiple of so many slots
  bool operator==(const Routing&) const = default;
};

struct RouteParams {
  Routing routing;
  Rows scores;
  const float* scales;
  uint32_t* counter;
  bool operator==(const RouteParams&) const = default;
};

struct RouteMemory {
  uint32_t arrivals;  // for ArrivesLast
  float best_score;
  float weights[kMaxUsedExperts];
  uint32_t counts[kMaxExperts];
  uint32_t next_slots[kMaxExperts];
};

// A thread takes one expert. The weights are those of WeighExperts.
RW_DEVICE void RouteToken(const RouteParams& p, RouteMemory& shared) {
  const float* scores = p.scores[blockIdx.x];
  const int used = p.routing.used;
  int rank = Thread() < p.scores.width ? 0 : used;
  for (int other = 0; other < p.scores.width && rank < used; ++other) {
    rank += RoutesBefore(scores, other, Thread());
  }
  const bool chosen = rank < used;
  shared.counts[Thread()] = chosen;
  if (rank == 0) shared.best_score = scores[Thread()];
  __syncthreads();
  int place = 0;
  if (chosen) {
    for (int other = 0; other < Thread(); ++other) place += shared.counts[other];
    shared.weights[place] = BoundedExp(scores[Thread()] - shared.best_score);
  }
  __syncthreads();
  if (!chosen) return;
  float total = 0;
  for (int i = 0; i < used; ++i) total += shared.weights[i];
  p.routing.chosen[blockIdx.x * used + place] = Thread();
  p.routing.weights[blockIdx.x * used + place] =
      shared.weights[place] / total * (p.scales != nullptr ? p.scales[Thread()] : 1);
}

// An expert's slots are filled in any order, since no result depends on its place.
RW_DEVICE void SortChoices(const Routing& r, RouteMemory& shared) {
  const int choices = r.tokens * r.used;
  const int threads = blockDim.x;
  shared.counts[Thread()] = 0;
  __syncthreads();
  for (int i = Thread(); i < choices; i += threads) {
    atomicAdd(&shared.counts[LoadFresh(r.chosen + i)], 1);
  }
  __syncthreads();
  int first = 0;
  int all = 0;
  for (int expert = 0; expert < threads; ++expert) {
    if (expert == Thread()) first = all;
    all += (shared.counts[expert] + r.run - 1) & -r.run;
  }
  shared.next_slots[Thread()] = first;
  int slot = first + shared.counts[Thread()];
  for (; slot % r.run != 0; ++slot) r.token_of[slot] = -1;
  for (int tile = first / kTileTokens; tile < slot / kTileTokens; ++tile)
    r.expert_of[tile] = Thread();
  for (int tile = all / kTileTokens + Thread(); tile < r.tiles; tile += threads)
    r.expert_of[tile] = -1;
  __syncthreads();
  for (int i = Thread(); i < choices; i += threads) {
    const int taken = atomicAdd(&shared.next_slots[LoadFresh(r.chosen + i)], 1);
    r.slot_of[i] = taken;
    r.token_of[taken] = i / r.used;
  }
}

// A block takes one token, and the last one sorts them all.
__global__ void __launch_bounds__(kMaxExperts) RouteKernel(RouteParams p) {
  auto& shared = Shared<RouteMemory>();
  RouteToken(p, shared);
  if (ArrivesLast(*p.counter, p.routing.tokens)) SortChoices(p.routing, shared);
}

struct MoveParams {
  Routing routing;
  Rows tokens, slots;
  bool add;
  Preparation into;
  bool operator==(const MoveParams&) const = default;
};

__global__ void GatherKernel(MoveParams p) {
  const int slot = blockIdx.x;
  if (p.routing.expert_of[slot / kTileTokens] < 0) return;
  const int token = p.routing.token_of[slot];
  for (int chunk = Warp(); chunk * kChunkColumns < p.slots.width; chunk += kRowThreads / kWarp) {
    const InputChunk values(p.slots, slot, chunk,
                            [&](int i) { return token < 0 ? 0 : p.tokens[token][i]; });
    values.Store();
    values.Prepare(p.into);
  }
}

__global__ void CombineKernel(MoveParams p) {
  const Routing& r = p.routing;
  const int first = blockIdx.x * r.used;
  const int i = blockIdx.y * kRowThreads + Thread();
  if (i >= p.tokens.width) return;
  float& out = p.tokens[blockIdx.x][i];
  float sum = p.add ? out : 0;
  for (int c = first; c < first + r.used; ++c) {
    sum = fmaf(p.slots[r.slot_of[c]][i], r.weights[c], sum);
  }
  out = sum;
}

// Every expert's last run may be nearly empty.
int MostTiles(int choices, int experts, int run) {
  return std::min(choices, (choices + (run - 1) * experts) / run) * (run / kTileTokens);
}

// Cuts the scratch memory up. With a null pointer it only counts.
struct Scratch {
  Scratch(std::byte* memory, int tokens, int width, const ExpertShape& shape, int run_tiles) {
    const auto take = [&]<typename T>(T*& part, int64_t count) {
      part = memory != nullptr ? reinterpret_cast<T*>(memory + bytes) : nullptr;
      bytes += RoundUp<int64_t>(count * sizeof(T), 256);
    };
    const int choices = tokens * shape.used;
    const int run = run_tiles * kTileTokens;
    routing = {.tokens = tokens,
               .used = shape.used,
               .tiles = MostTiles(choices, shape.count, run),
               .run = run};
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
    take(prepared_input, PreparedBytes(slots, width));
    take(prepared_hidden, PreparedBytes(slots, shape.hidden));
  }

  Routing routing = {};
  Rows wide;  // each slot's input, and then its output
  Rows hidden;
  std::byte* prepared_input = nullptr;
  std::byte* prepared_hidden = nullptr;
  int64_t bytes = 0;
};

}  // namespace

int64_t ExpertScratchBytes(int tokens, int width, const ExpertShape& shape) {
  return Scratch(nullptr, tokens, width, shape, kMostExpertTiles).bytes;
}

void MixExperts(Rows x, Rows scores, const ExpertSet& experts, bool add, Rows out,
                std::byte* memory, const Meeting& meeting, const Launcher& launch) {
  if (x.count == 0) return;
  const ExpertShape& shape = experts.shape;
  // Once most experts have over a tile of tokens, two tiles share each reading of the weights.
  const int run_tiles = x.count * shape.used > kTileTokens * shape.count ? kMostExpertTiles : 1;
  const Scratch scratch(memory, x.count, x.width, shape, run_tiles);
  const Routing& routing = scratch.routing;
  const auto target_of = [](const ExpertMatrices& matrices, Rows output) -> MatMulTarget {
    const int64_t expert_bytes =
        Rows::Stride(output.width) / kTileRows * RowTileBytes(*matrices.weight);
    return {matrices.weight->packed.get(), matrices.bias, output.data, expert_bytes, output.width};
  };
  const TileExperts tiles = {routing.expert_of, run_tiles};
  launch({{"route", {}, x.count, scores.width},
          RouteKernel,
          {x.count},
          RoundUp(shape.count, kWarp),
          RouteParams{routing, scores, experts.scales, meeting.counters},
          sizeof(RouteMemory)});
  const Preparation input = {InputForms().Add(*experts.gate.weight).Add(*experts.up.weight),
                             scratch.prepared_input};
  launch({{"gather slots", {}, scratch.wide.count, x.width},
          GatherKernel,
          {scratch.wide.count},
          kRowThreads,
          MoveParams{routing, x, scratch.wide, false, input}});

  const MatMulTarget both[] = {target_of(experts.gate, scratch.hidden),
                               target_of(experts.up, scratch.hidden)};
  const GatedProduct gated(*experts.gate.weight, *experts.up.weight,
                           {scratch.wide, input.memory, both, tiles, meeting}, experts.gating);
  const Preparation hidden = {InputForms().Add(*experts.down.weight), scratch.prepared_hidden};
  gated.Begin(launch);
  launch(gated.Last(hidden));
  if (!gated.prepares()) launch(Prepare(scratch.hidden, hidden));
  const MatMulTarget down = target_of(experts.down, scratch.wide);
  launch(Multiply(*experts.down.weight, {scratch.hidden, hidden.memory, {&down, 1}, tiles}));
  launch({{"combine slots", {}, x.count, x.width},
          CombineKernel,
          {x.count, DivideUp(x.width, kRowThreads)},
          kRowThreads,
          MoveParams{routing, out, scratch.wide, add, {}}});
}

}  // namespace ropewalk::kernels::cuda::model
