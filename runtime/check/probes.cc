#include "runtime/check/probes.h"

#include <algorithm>
#include <array>
#include <numeric>

namespace ropewalk::check {
namespace {

// One for each tile count that has a kernel, the largest first. None fills its last tile.
constexpr int kBatchSizes[] = {125, 70, 30, 20, 13, 1};
// Over eight chunks of 256, so that a segment has several.
constexpr int kProductColumns = 2304;
// A wrong rounding in one term of a long sum shows in only a few rows.
constexpr int kNormRows = 64;
constexpr int kSampledVocab = 16411;  // for a block of 1,024 threads
constexpr int kSampledRows = 9;
constexpr ExpertShape kProbedExperts = {.count = 40, .used = 3, .hidden = 256};

void ProbeRows(Rig& rig) {
  for (const auto& [size, runs] : {std::pair{20, 3}, {4500, 1}}) {
    for (const bool centered : {false, true}) {
      rig.Begin(fmt::format("{} of {}", centered ? "LayerNorm" : "RmsNorm", size));
      const Rows x = rig.RandomRows(kNormRows, size * runs);
      const Rows gains = rig.RandomRows(2, size);
      rig.Run([&](kernels::Backend& backend) {
        backend.Normalize(x, {size, gains[0], centered ? gains[1] : nullptr, 1e-5F, centered}, x);
      });
      rig.Keep(x);
    }
  }
  rig.Begin("pointwise");
  const Rows y = rig.RandomRows(6, 303);
  for (const Pointwise::Op op : {Pointwise::kScale, Pointwise::kSoftCap, Pointwise::kAddScaled,
                                 Pointwise::kMultiply, Pointwise::kTimesSigmoid}) {
    const Rows x = rig.RandomRows(6, 300);
    rig.Run([&](kernels::Backend& backend) {
      backend.ApplyPointwise(x, {op, 1.5F, /*first_column=*/3}, y);
    });
    rig.Keep(x);
  }
  rig.Begin("keep rows");
  rig.Run([&](kernels::Backend& backend) { backend.KeepRows(std::array{1, 2, 5}, y); });
  rig.Keep(y.Slice(0, 3));
}

// A spare graph is rewritten, and a step that comes often enough gets its own.
void ProbeGraphs(Rig& rig) {
  rig.Begin("graph replay");
  const Matrix* table = rig.RandomMatrix({DType::kF32}, 20, 40);
  const Rows out = rig.BlankRows(2, 40);
  const PageId page = 0;
  const PageId* pages = &page;
  const StepSequence sequences[] = {{0, 1, 0, &pages}, {1, 1, 0, &pages}};
  for (const int count : {2, 1, 2, 1, 1, 1, 1, 1, 1, 2, 1}) {
    const int32_t ids[] = {Between(rig.random(), 0, 19), Between(rig.random(), 0, 19)};
    rig.Run([&](kernels::Backend& backend) {
      backend.BeginStep({.sequences = std::span(sequences).first(count)});
      backend.Embed(*table, std::span(ids).first(count), /*add=*/false, out.Slice(0, count));
      // So that either step's graph gives the other a wrong first row.
      backend.ApplyPointwise(out.Slice(0, count), {Pointwise::kScale, count == 1 ? 2.0F : 3.0F});
    });
    rig.Keep(out.Slice(0, count));
  }
}

void ProbeWeights(Rig& rig, WeightKind kind) {
  const DType type = kind.type;
  const std::string name = kind.Name();
  // The last chunk is short, where the type allows it.
  const int columns = kProductColumns + (IsQuantized(type) ? Info(type).block_size % 256 : 27);
  const Matrix* first = rig.RandomMatrix(kind, 21, columns);
  const Matrix* second = rig.RandomMatrix(kind, 21, columns);
  const Rows x = rig.RandomRows(kBatchSizes[0], columns);
  const Rows bias = rig.RandomRows(1, 21);

  Rows whole;
  for (const int tokens : kBatchSizes) {
    rig.Begin(fmt::format("matmul {}, batch of {}", name, tokens));
    const Rows out = rig.BlankRows(tokens, 21);
    rig.Run([&](kernels::Backend& backend) {
      backend.MatMul(x.Slice(0, tokens), std::array{Projection{first, bias.data, out}});
    });
    rig.Keep(out);
    if (whole.count == 0) whole = out;
    rig.RequireSameBits(out, whole.Slice(0, tokens));
  }

  for (const int tokens : {70, 30}) {
    rig.Begin(fmt::format("matmul {}, other tilings of {}", name, tokens));
    for (int tiling = 1; tiling < rig.tilings(); ++tiling) {
      const Rows out = rig.BlankRows(tokens, 21);
      rig.Run([&](kernels::Backend& backend) {
        backend.UseTiling(kernels::ProductShape::Of(*first, tokens), tiling);
        backend.MatMul(x.Slice(0, tokens), std::array{Projection{first, bias.data, out}});
      });
      rig.RequireSameBits(out, whole.Slice(0, tokens));
    }
  }

  rig.Begin(fmt::format("matmul {}, fused", name));
  const Rows outs[] = {rig.RandomRows(3, 21), rig.BlankRows(3, 21), rig.BlankRows(3, 21)};
  rig.Run([&](kernels::Backend& backend) {
    const Projection projections[] = {{first, nullptr, outs[0], Epilogue::kAdd},
                                      {second, nullptr, outs[1], Epilogue::kGelu},
                                      {first, bias.data, outs[2], Epilogue::kGeluErf}};
    backend.MatMul(x.Slice(0, 3), projections);
  });
  for (const Rows out : outs) rig.Keep(out);

  rig.Begin(fmt::format("matmul {}, gated", name));
  for (const Gating gating : {Gating::kSilu, Gating::kGelu, Gating::kClamped}) {
    rig.Run([&](kernels::Backend& backend) {
      backend.GatedMatMul(x.Slice(0, 3), {first}, {second, bias.data, outs[0]}, gating);
    });
    rig.Keep(outs[0]);
  }

  rig.Begin(fmt::format("embed {}", name));
  const Rows embedded = rig.BlankRows(3, columns);
  rig.Run([&](kernels::Backend& backend) {
    backend.Embed(*first, std::array{20, 0, 9}, /*add=*/false, embedded);
    backend.Embed(*second, std::array{15, 16, 3}, /*add=*/true, embedded);
  });
  rig.Keep(embedded);
}

// Kernels that prepare the next product's input, and a value matrix of another type.
void ProbeChain(Rig& rig, WeightKind kind) {
  rig.Begin(fmt::format("matmul {}, in a chain", kind.Name()));
  const int hidden_width = Info(kind.type).block_size == 256 ? 256 : 288;
  const Matrix* up = rig.RandomMatrix(kind, hidden_width, 256);
  const Matrix* down = rig.RandomMatrix(kind, 21, hidden_width);
  const Matrix* other =
      rig.RandomMatrix({hidden_width == 256 ? DType::kQ6_K : kind.type}, 9, hidden_width);
  const Rows gains = rig.RandomRows(1, hidden_width);
  for (const int tokens : {2, 66}) {
    const Rows x = rig.RandomRows(tokens, 256);
    const Rows hidden = rig.BlankRows(tokens, hidden_width);
    const Rows outs[] = {rig.BlankRows(tokens, 21), rig.BlankRows(tokens, 9)};
    rig.Run([&](kernels::Backend& backend) {
      backend.Normalize(x, {256, gains.data, nullptr, 1e-5F}, x);
      backend.GatedMatMul(x, {up, gains.data}, {up, nullptr, hidden});
      backend.MatMul(hidden, {{{down, nullptr, outs[0]}, {other, nullptr, outs[1]}}});
    });
    for (const Rows out : outs) rig.Keep(out);
  }
}

void ProbeExperts(Rig& rig, WeightKind kind) {
  rig.Begin(fmt::format("experts {}", kind.Name()));
  const int size = std::max(Info(kind.type).block_size, 32);
  const ExpertShape shape = {kProbedExperts.count, kProbedExperts.used, size};
  const Matrix* first = rig.RandomMatrix(kind, shape.count * size, size);
  const Matrix* second = rig.RandomMatrix(kind, shape.count * size, size);
  const ExpertSet experts = {shape,         {first, rig.RandomRows(shape.count, size, 0.1F).data},
                             {second},      {first},
                             Gating::kSilu, rig.RandomRows(1, shape.count).data};
  constexpr int kTokens = 10;
  std::vector<float> scores = Normal(rig.random(), kTokens * shape.count);
  // One expert gets more than a tile of tokens.
  for (int token = 0; token < kTokens; ++token) scores[token * shape.count + 33] = 2.5F;
  const Rows device_scores = rig.PutRows(scores, shape.count);
  const Rows x = rig.RandomRows(kTokens, size);
  const Rows out = rig.BlankRows(kTokens + 1, size);
  rig.Run([&](kernels::Backend& backend) {
    backend.MixExperts(x, device_scores, experts, /*add=*/false, out.Slice(0, kTokens));
    backend.MixExperts(x.Slice(0, 1), device_scores.Slice(0, 1), experts, /*add=*/false,
                       out.Slice(kTokens, 1));
  });
  rig.Keep(out);
  rig.RequireSameBits(out.Slice(kTokens, 1), out.Slice(0, 1));

  rig.Begin(fmt::format("experts {}, with many tokens each", kind.Name()));
  ExpertSet few = experts;
  few.shape.count = 3;
  few.shape.used = 2;
  const Rows many = rig.RandomRows(26, size);
  const Rows few_scores = rig.RandomRows(many.count, few.shape.count);
  rig.Run([&](kernels::Backend& backend) {
    backend.MixExperts(many, few_scores, few, /*add=*/true, many);
  });
  rig.Keep(many);
}

// One sequence in shuffled pages, which start as NaN.
class AttentionProbe {
 public:
  // Two segments, and a last page that is part empty.
  static constexpr int kTokens = 140;

  AttentionProbe(Rig& rig, const AttentionKind& kind)
      : rig_(rig),
        causal_(kind.causal),
        query_width_(kKvHeads * kind.group * kind.head_dim),
        kv_width_(kKvHeads * kind.head_dim),
        q_(Normal(rig.random(), kTokens * query_width_, 2)),
        k_(Normal(rig.random(), kTokens * kv_width_)),
        v_(Normal(rig.random(), kTokens * kv_width_)),
        turns_(kind.head_dim / 2),
        output_(rig.RandomMatrix(query_width_ % 32 == 0 ? WeightKind{DType::kQ8_0}
                                                        : WeightKind{DType::kF16, /*rounded=*/true},
                                 3, query_width_)) {
    kv_.layout = {1, 1, kKvHeads, kind.head_dim, kind.kv_type, kind.windowed ? 1 : 0, 45};
    kv_.pool = rig.Put(std::vector(std::size(kPages) * kv_.layout.page_bytes(), std::byte{0xFF}));
    for (uint64_t& turn : turns_) turn = uint64_t{rig.random()()} << 28;
  }

  // Stores the tokens from `first` to the last, and gives their attention.
  Rows Attend(int first, RopePairing pairing, int dropped = 0, const float* sinks = nullptr) {
    const int count = kTokens - first;
    const auto put = [&](std::span<const float> values, int width) {
      return rig_.PutRows(values.subspan(first * width), width);
    };
    const Rows q = put(q_, query_width_);
    const Rows k = put(k_, kv_width_);
    const Rows v = put(v_, kv_width_);
    const Rows out = rig_.BlankRows(count, query_width_);
    const int rotary = 2 * static_cast<int>(turns_.size());
    const auto angles = [&] { return rotary > 0 ? rig_.BlankRows(count, rotary) : Rows{}; };
    const Rope rope = {pairing, angles(), angles(), rig_.BlankRows(count, query_width_)};
    const uint64_t* turns = rig_.Put(turns_);

    std::vector<int32_t> positions(count);
    std::vector<int32_t> kept_positions(count);
    std::iota(positions.begin(), positions.end(), first);
    std::iota(kept_positions.begin(), kept_positions.end(), first - dropped);
    const PageId* table = kPages;
    const StepSequence run = {0, count, first, &table, dropped > 0 ? kPageTokens : 0, dropped};
    const Step step = {positions, positions, {&run, 1}, {}, kv_, causal_};
    const Rows projected = rig_.BlankRows(count, output_->rows);
    rig_.Run([&](kernels::Backend& backend) {
      backend.BeginStep(step);
      if (rotary > 0) {
        backend.RopeAngles(positions, turns, rope.angles);
        backend.RopeAngles(kept_positions, turns, rope.kept_angles);
      }
      backend.RopeAndStore(step, {}, rope, q, k, v);
      backend.Attend(step, {}, q, out, rope.kept_q, sinks);
      if (out.width <= kProductColumns) backend.MatMul(out, {{{output_, nullptr, projected}}});
    });
    rig_.Keep(out);
    if (out.width <= kProductColumns) products_.push_back(projected);
    return out;
  }

  // Of each output so far.
  const std::vector<Rows>& products() const { return products_; }

  // Of a full page that the last token sees.
  void SaveAndRestorePage() {
    const int64_t page_bytes = kv_.layout.page_bytes();
    std::vector<uint32_t> words(page_bytes / sizeof(uint32_t));
    rig_.Run([&](kernels::Backend& backend) {
      std::byte* page = kv_.pool + kPages[3] * page_bytes;
      backend.DownloadPage(kv_.layout, page, std::as_writable_bytes(std::span(words)));
      backend.UploadPage(kv_.layout, std::as_bytes(std::span(words)), page);
    });
    for (const uint32_t word : words) rig_.Keep(word);
  }

  int heads() const { return query_width_ / kv_.layout.head_dim; }

 private:
  static constexpr int kKvHeads = 2;
  static constexpr PageId kPages[] = {3, 0, 4, 1, 2};

  Rig& rig_;
  bool causal_;
  int query_width_, kv_width_;
  std::vector<float> q_, k_, v_;
  std::vector<uint64_t> turns_;
  const Matrix* output_;  // whose input attention may prepare
  std::vector<Rows> products_;
  KvView kv_;
};

void ProbeAttention(Rig& rig, const AttentionKind& kind) {
  const std::string name =
      fmt::format("attention {}, {} x {}{}", Info(kind.kv_type).name, kind.group, kind.head_dim,
                  kind.windowed ? " in a window" : "");
  const auto begin = [&](std::string_view part) { rig.Begin(fmt::format("{}, {}", name, part)); };
  constexpr int kLast = AttentionProbe::kTokens - 1;
  AttentionProbe probe(rig, kind);
  begin(kind.causal ? "prompt" : "both ways");
  const Rows prompt = probe.Attend(0, RopePairing::kHalves);
  if (kind.causal) {
    begin("decode");
    const Rows decoded = probe.Attend(kLast, RopePairing::kHalves);
    rig.RequireSameBits(decoded, prompt.Slice(kLast, 1));
    begin("saved page");
    probe.SaveAndRestorePage();
    begin("drafts");
    rig.RequireSameBits(probe.Attend(kLast - 4, RopePairing::kHalves), prompt.Slice(kLast - 4, 5));
    begin("shifted, with sinks");
    probe.Attend(kLast - 2, RopePairing::kNeighbours, 3 * kPageTokens,
                 rig.RandomRows(1, probe.heads()).data);
  }
  if (probe.products().empty()) return;
  rig.Begin(fmt::format("matmul after {}{}", name, kind.causal ? "" : ", both ways"));
  for (const Rows product : probe.products()) rig.Keep(product);
}

void ProbeDeltaRule(Rig& rig, StateLayout state) {
  rig.Begin(fmt::format("delta rule of {}", state.head_dim));
  state.layers = 1;
  state.heads = 2;
  KvView kv = {{.fixed_page_bytes = state.head_bytes(), .state = state}};
  kv.pool = rig.Put(std::vector(4 * state.head_bytes(), std::byte{0xFF}));
  const int mixed_width = 4 * state.head_dim;
  DeltaRule rule = {.key_heads = 1,
                    .taps = rig.RandomRows(state.taps, mixed_width, 0.5F).data,
                    .decay_rates = rig.Put(std::vector{-0.1F, -0.02F}),
                    .decay_biases = rig.RandomRows(1, state.heads).data,
                    .norm = rig.RandomRows(1, state.head_dim).data,
                    .epsilon = 1e-6F};
  const PageId pages[] = {2, 0, 3, 1};
  const PageId* table = pages;
  for (const StateRun& run : {StateRun{5, nullptr, pages}, {1, pages, pages + 2}}) {
    rule.mixed = rig.RandomRows(run.tokens, mixed_width);
    rule.decay = rig.RandomRows(run.tokens, state.heads);
    rule.strength = rig.RandomRows(run.tokens, state.heads);
    rule.gate = rig.RandomRows(run.tokens, state.heads * state.head_dim);
    rule.out = rig.BlankRows(run.tokens, rule.gate.width);
    const StepSequence sequence = {
        .tokens = run.tokens, .page_tables = &table, .states = {&run, 1}};
    const Step step = {.sequences = {&sequence, 1}, .kv = kv};
    rig.Run([&](kernels::Backend& backend) {
      backend.BeginStep(step);
      backend.RunDeltaRule(step, rule);
    });
    rig.Keep(rule.out);
  }
}

void ProbeSampling(Rig& rig) {
  const LogitEdit edits[] = {{.token = 7, .bias = 30}, {.token = 9, .bias = 40, .repeated = true}};
  // Beside it, the nucleus is thousands of tiny masses, so that an error in their sum moves its
  // edge.
  const LogitEdit far_ahead[] = {{.token = 3, .bias = 350}};
  const std::vector<uint32_t> allowed(DivideUp(kSampledVocab, 32), 0x00010200);
  const SampleTask tasks[kSampledRows] = {
      {.logprobs = true, .top_tokens = 3},
      {.given_token = 5, .logprobs = true},
      {.edits = edits, .repetition_penalty = 2},
      {.allowed = allowed, .temperature = 1, .seed = 1},
      {.temperature = 2, .top_k = 40, .seed = 2},
      {.temperature = 1, .top_p = 0.5F, .seed = 3},
      {.temperature = 2, .min_p = 0.3F, .seed = 4},
      {.temperature = 3, .top_k = 900, .top_p = 0.3F, .seed = 5, .choice = 1, .output_index = 2},
      {.edits = far_ahead, .temperature = 50, .top_p = 0.2F, .seed = 6},
  };
  SampleResult results[kSampledRows];
  rig.Begin("sample, tokens");
  const Rows logits = rig.RandomRows(kSampledRows, kSampledVocab, 2);
  rig.Run([&](kernels::Backend& backend) { backend.Sample(logits, tasks, results); });
  for (const SampleResult& result : results) rig.Keep(result.finite ? result.token : -1);
  for (int i = 0; i < tasks[0].top_tokens; ++i) rig.Keep(results[0].top_tokens[i]);
  rig.Begin("sample, log-probabilities");
  rig.Keep(results[0].logprob);
  rig.Keep(results[1].logprob);
  for (int i = 0; i < tasks[0].top_tokens; ++i) rig.Keep(results[0].top_logprobs[i]);
}

// Each step reads the token of the one before, which has not been waited for.
void ProbeStepsInFlight(Rig& rig) {
  rig.Begin("steps in flight");
  const Matrix* table = rig.RandomMatrix({DType::kF32}, 40, 40);
  const Rows sum = rig.RandomRows(1, 40);
  SampleResult results[6];
  rig.Run([&](kernels::Backend& backend) {
    for (uint32_t step = 0; step < std::size(results); ++step) {
      const SampleTask task = {.temperature = 4, .output_index = step};
      backend.Embed(*table, std::array{step == 0 ? 3 : ~0}, /*add=*/true, sum);
      backend.Sample(sum, {&task, 1}, {&results[step], 1});
      backend.Submit();
    }
  });
  for (const SampleResult& result : results) rig.Keep(result.token);
  rig.Keep(sum);
}

}  // namespace

KernelUse KernelUse::Everything() {
  KernelUse use = {.states = {{.head_dim = 128, .taps = 4}}, .samples = true};
  for (const WeightKind kind : WeightKind::All()) use.weights.insert(kind);
  // Experts use the same products, of which these are the four kinds.
  use.expert_weights = {
      {DType::kBF16}, {DType::kBF16, /*rounded=*/true}, {DType::kQ4_K}, {DType::kMXFP4}};
  for (const DType type : {DType::kF16, DType::kQ8_0, DType::kF32}) {
    use.attention.insert({{type, 128, 4},
                          {type, 256, 1, /*windowed=*/true},
                          {type, 40, 1, /*windowed=*/false, /*causal=*/false}});
  }
  return use;
}

void KernelUse::AddWeights(const formats::Checkpoint& checkpoint, bool round_halves) {
  for (const formats::TensorInfo& tensor : checkpoint.tensors()) {
    const WeightKind kind = {tensor.type, round_halves && IsHalf(tensor.type)};
    weights.insert(kind);
    if (tensor.shape.size() > 2) expert_weights.insert(kind);
  }
}

std::vector<Probe> ProbesFor(const KernelUse& use) {
  std::vector<Probe> probes = {ProbeRows};
  const auto add = [&](auto probe, const auto& cases) {
    for (const auto& each : cases) probes.push_back([=](Rig& rig) { probe(rig, each); });
  };
  add(ProbeWeights, use.weights);
  add(ProbeChain, use.weights);
  probes.emplace_back(ProbeGraphs);
  add(ProbeExperts, use.expert_weights);
  std::set<AttentionKind> attention;
  for (AttentionKind kind : use.attention) {
    // Any group over a tile of 16 queries takes the same path.
    kind.group = std::min(kind.group, 17);
    attention.insert(kind);
  }
  add(ProbeAttention, attention);
  add(ProbeDeltaRule, use.states);
  if (use.samples) probes.insert(probes.end(), {ProbeSampling, ProbeStepsInFlight});
  return probes;
}

kernels::ScratchLimits ProbeScratch() {
  return {AttentionProbe::kTokens, kProductColumns + 32, kSampledVocab, kSampledRows,
          kProbedExperts,          kProbedExperts.hidden};
}

}  // namespace ropewalk::check
