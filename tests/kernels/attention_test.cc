#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "tests/kernels/conformance.h"
#include "tests/reference/naive.h"

namespace ropewalk::kernels {
namespace {

struct Shape {
  int heads, kv_heads, head_dim, rotary_dim;
  RopePairing pairing;
  DType kv_type;
  // Several segments, the last of them short.
  int tokens = 270;
  int window = 0;
  // From position `shift_from` on, each 100 tokens drop another `drop` after the first `kept`.
  int kept = 0, drop = 0, shift_from = 0;
  bool causal = true;

  int DroppedAt(int position) const {
    return position < shift_from ? 0 : drop * ((position - shift_from) / 100 + 1);
  }
  // What it reads, oldest first. A token's place in this list is its shifted position.
  std::vector<int> Context(int position) const {
    std::vector<int> context(causal ? position + 1 : tokens);
    std::iota(context.begin(), context.end(), 0);
    context.erase(context.begin() + std::min(kept, position),
                  context.begin() + std::min(kept, position) + DroppedAt(position));
    return context;
  }
};

class Attention : public testing::TestWithParam<Shape> {
 protected:
  Attention() {
    for (int i = 0; i < shape_.rotary_dim / 2; ++i) {
      radians_.push_back(std::pow(10000.0, -2.0 * i / shape_.rotary_dim));
    }
  }

  // Feeds the sequence in chunks of these sizes, in turn, through shuffled pages.
  std::vector<float> Run(Backend& backend, const std::vector<int>& chunks, std::byte stale) {
    const KvLayout layout = {
        2, 2, shape_.kv_heads, shape_.head_dim, shape_.kv_type, 1, shape_.window};
    std::vector<PageId> table(DivideUp(shape_.tokens, kPageTokens));
    std::iota(table.begin(), table.end(), 0);
    std::ranges::shuffle(table, random_);
    const std::vector<PageId> other_group(table.size());
    const PageId* tables[] = {other_group.data(), table.data()};
    const std::vector<std::byte> filling(table.size() * layout.page_bytes(), stale);
    const Buffer pool = backend.Allocate(std::ssize(filling)).value();
    backend.Upload(filling, pool.get());

    std::vector<uint64_t> turns;
    for (const double radians : radians_) turns.push_back(radians / std::numbers::pi * 0x1p63);
    const Buffer frequencies = backend.Allocate(8 * std::ssize(turns)).value();
    backend.Upload(std::as_bytes(std::span(turns)), frequencies.get());

    const DeviceRows q(backend, q_, query_width_);
    const DeviceRows k(backend, k_, kv_width_);
    const DeviceRows v(backend, v_, kv_width_);
    const DeviceRows out(backend, shape_.tokens, query_width_);
    const DeviceRows angles(backend, shape_.tokens, shape_.rotary_dim);
    const DeviceRows kept_q(backend, shape_.tokens, query_width_);
    const DeviceRows kept_angles(backend, shape_.tokens, shape_.rotary_dim);
    std::vector<int32_t> positions(shape_.tokens);
    std::iota(positions.begin(), positions.end(), 0);
    for (int first = 0, i = 0, count = 0; first < shape_.tokens; first += count) {
      count = shape_.causal ? std::min(chunks[i++ % chunks.size()], shape_.tokens - first)
                            : shape_.tokens;
      std::vector<StepSequence> runs;
      std::vector<int32_t> kept_positions;
      for (int row = 0; row < count; ++row) {
        const int dropped = shape_.DroppedAt(first + row);
        if (runs.empty() || runs.back().dropped != dropped) {
          runs.push_back({row, 0, first + row, tables, shape_.kept, dropped});
        }
        ++runs.back().tokens;
        kept_positions.push_back(first + row - dropped);
      }
      const auto ids = std::span(positions).subspan(first, count);
      const Step step = {ids, ids, runs, {}, {layout, pool.get()}, shape_.causal};
      const Rope rope = {shape_.pairing, angles->Slice(0, count), kept_angles->Slice(0, count),
                         kept_q->Slice(0, count)};
      const auto* device_turns = reinterpret_cast<const uint64_t*>(frequencies.get());
      backend.BeginStep(step);
      backend.RopeAngles(ids, device_turns, rope.angles);
      backend.RopeAngles(kept_positions, device_turns, rope.kept_angles);
      backend.RopeAndStore(step, {1, 1}, rope, q->Slice(first, count), k->Slice(first, count),
                           v->Slice(first, count));
      backend.Attend(step, {1, 1}, q->Slice(first, count), out->Slice(first, count), rope.kept_q);
      EXPECT_EQ(backend.EndStep(), OkStatus());
    }
    return out.Read();
  }

  naive::Vector Head(const std::vector<float>& x, int token, int head, int position) const {
    naive::Vector angles;
    for (const double radians : radians_) angles.push_back(position * radians);
    const size_t first = token * (x.size() / shape_.tokens) + head * shape_.head_dim;
    return naive::Rotate(std::span(x).subspan(first, shape_.head_dim), angles,
                         shape_.pairing == RopePairing::kNeighbours);
  }

  // A shift is done the plain way: every key is rotated again, at its new position.
  std::vector<double> Expected() const {
    std::vector<double> out(q_.size());
    for (int head = 0; head < shape_.heads; ++head) {
      const int kv_head = head / (shape_.heads / shape_.kv_heads);
      std::vector<naive::Vector> keys;
      std::vector<naive::Vector> values;
      for (int token = 0; token < shape_.tokens; ++token) {
        const std::vector<int> context = shape_.Context(token);
        if (context.size() <= keys.size() && shape_.causal) {
          keys.clear();
          values.clear();
        }
        for (int i = std::ssize(keys); i < std::ssize(context); ++i) {
          keys.push_back(Head(k_, context[i], kv_head, i));
          values.push_back(Head(v_, context[i], kv_head, 0));
        }
        const size_t seen =
            shape_.window > 0 ? std::min<size_t>(shape_.window, keys.size()) : keys.size();
        const naive::Vector query = Head(q_, token, head, token - shape_.DroppedAt(token));
        std::ranges::copy(
            naive::Attend(query, std::span(keys).last(seen), std::span(values).last(seen)),
            &out[token * query_width_ + head * shape_.head_dim]);
      }
    }
    return out;
  }

  const Shape shape_ = GetParam();
  const int query_width_ = shape_.heads * shape_.head_dim;
  const int kv_width_ = shape_.kv_heads * shape_.head_dim;
  check::Random random_{11};
  std::vector<float> q_ = check::Normal(random_, shape_.tokens* query_width_, 2);
  std::vector<float> k_ = check::Normal(random_, shape_.tokens* kv_width_);
  std::vector<float> v_ = check::Normal(random_, shape_.tokens* kv_width_);
  naive::Vector radians_;
};

TEST_P(Attention, MatchesTheNaiveRotationAndSoftmax) {
  const std::vector<double> expected = Expected();
  ForEachTarget([&](Backend& backend) {
    EXPECT_TRUE(AllNear(Run(backend, {100}, std::byte{0}), expected,
                        shape_.kv_type == DType::kF32   ? 3e-5
                        : shape_.kv_type == DType::kF16 ? (shape_.head_dim > 256 ? 2e-2 : 1e-2)
                                                        : 6e-2));
  });
}

TEST_P(Attention, GivesTheSameBitsForAnyChunksPagesTargetOrStaleNaNs) {
  std::vector<uint32_t> expected;
  ForEachTarget([&](Backend& backend) {
    if (expected.empty()) expected = Bits(Run(backend, {300}, std::byte{0}));
    const std::vector<int> singles =
        BackendsAreSimulated() ? std::vector{1, 1, 1, 123, 1, 1, 1} : std::vector{1};
    for (const std::vector<int>& chunks : {singles, {2, 3, 5, 7, 31, 64}}) {
      ASSERT_EQ(Bits(Run(backend, chunks, std::byte{0xFF})), expected);
    }
  });
}

// A GPU then has room for the states of only a few segments at a time, or of none.
TEST_P(Attention, GivesTheSameBitsWithLittleScratch) {
  std::vector<uint32_t> expected;
  ForEachTarget([&](Backend& backend) {
    if (expected.empty()) expected = Bits(Run(backend, {300}, std::byte{0}));
    const int block_queries = std::min(16 * kMaxHeadDim / RoundUp(shape_.head_dim, 32), 64);
    const int block_floats = block_queries * shape_.kv_heads * (shape_.head_dim + 2);
    for (const int blocks : {3, 0}) {
      ASSERT_EQ(backend.ReserveScratch({300, blocks * block_floats / 512 + 1, 1, 1}), OkStatus());
      ASSERT_EQ(Bits(Run(backend, {261, 1, 8}, std::byte{0xFF})), expected);
    }
  });
}

TEST_P(Attention, ZeroTinyAndNonFiniteVectorsGiveOneResultEverywhere) {
  const int last = shape_.tokens - 1;
  const auto fill = [](std::vector<float>& x, int width, int token, float value) {
    std::fill_n(&x[token * width], width, value);
  };
  for (const int token : {0, 3, 6}) {
    const float value = token == 0 ? 0 : token == 3 ? 1e-23F : -1e-39F;
    fill(k_, kv_width_, token, value);
    fill(v_, kv_width_, token, value);
    fill(v_, kv_width_, token + 1, value);
    fill(q_, query_width_, token + 2, value);
  }
  if (shape_.causal) {
    fill(v_, kv_width_, last - 1, NAN);
    fill(k_, kv_width_, last, INFINITY);
  }
  std::vector<uint32_t> expected;
  ForEachTarget([&](Backend& backend) {
    std::vector<float> out = Run(backend, {300}, std::byte{0xFF});
    for (size_t i = 0; i < out.size(); ++i) {
      ASSERT_EQ(std::isnan(out[i]), shape_.causal && static_cast<int>(i) / query_width_ >= last - 1)
          << i;
    }
    out.resize((last - 1) * query_width_);
    if (expected.empty()) expected = Bits(out);
    EXPECT_EQ(Bits(out), expected);
  });
}

TEST_P(Attention, HugeKeysAndValuesStayFinite) {
  k_[5 * kv_width_] = 1e5;
  v_[9 * kv_width_] = -1e5;
  ForEachTarget([&](Backend& backend) {
    EXPECT_TRUE(std::ranges::all_of(Run(backend, {300}, std::byte{0}),
                                    [](float value) { return std::isfinite(value); }));
  });
}

INSTANTIATE_TEST_SUITE_P(
    Shapes, Attention,
    testing::Values(Shape{4, 1, 64, 64, RopePairing::kNeighbours, DType::kF16, 530},
                    Shape{3, 1, 96, 96, RopePairing::kNeighbours, DType::kF16},
                    Shape{2, 1, 128, 128, RopePairing::kHalves, DType::kF16},
                    Shape{1, 1, 256, 256, RopePairing::kHalves, DType::kF16},
                    Shape{1, 1, 512, 128, RopePairing::kHalves, DType::kF16},
                    Shape{1, 1, 512, 512, RopePairing::kHalves, DType::kF32, 70},
                    Shape{20, 1, 10, 10, RopePairing::kHalves, DType::kF16, 140},
                    Shape{6, 2, 20, 20, RopePairing::kHalves, DType::kF32},
                    Shape{2, 2, 80, 32, RopePairing::kHalves, DType::kF16},
                    Shape{7, 1, 16, 8, RopePairing::kNeighbours, DType::kF32},
                    Shape{4, 2, 64, 64, RopePairing::kHalves, DType::kQ8_0},
                    Shape{1, 1, 150, 64, RopePairing::kNeighbours, DType::kQ8_0},
                    Shape{3, 1, 32, 32, RopePairing::kHalves, DType::kF32, 400, 45},
                    Shape{2, 1, 64, 64, RopePairing::kHalves, DType::kF16, 560, 270},
                    Shape{1, 1, 32, 32, RopePairing::kHalves, DType::kF16, 270, 3},
                    Shape{2, 1, 32, 16, RopePairing::kNeighbours, DType::kF32, 500, 0, 32, 96, 190},
                    Shape{3, 1, 64, 64, RopePairing::kHalves, DType::kF16, 560, 0, 288, 64, 370},
                    Shape{2, 1, 32, 32, RopePairing::kHalves, DType::kQ8_0, 400, 0, 0, 96, 128},
                    Shape{2, 1, 32, 32, RopePairing::kHalves, DType::kF32, 400, 70, 64, 96, 170},
                    Shape{2, 1, 32, 32, RopePairing::kHalves, DType::kF16, 400, 70, 64, 96, 170},
                    Shape{2, 2, 32, 2, RopePairing::kHalves, DType::kF32, 270, 0, 0, 0, 0, false},
                    Shape{2, 1, 32, 32, RopePairing::kHalves, DType::kF16, 270, 0, 0, 0, 0, false}),
    [](const auto& test) {
      const Shape& shape = test.param;
      return fmt::format("{}Over{}By{}{}{}{}{}", shape.heads, shape.kv_heads, shape.head_dim,
                         Info(shape.kv_type).name, shape.window > 0 ? "Windowed" : "",
                         shape.drop > 0 ? "Shifted" : "", shape.causal ? "" : "BothWays");
    });

TEST(RopeAngles, StayAccurateAtPositionTenMillion) {
  ForEachTarget([](Backend& backend) {
    const auto one_radian = static_cast<uint64_t>(0x1p63 / std::numbers::pi);
    const Buffer frequency = backend.Allocate(8).value();
    backend.Upload(std::as_bytes(std::span(&one_radian, 1)), frequency.get());
    const int32_t position = 10'000'001;
    const DeviceRows angles(backend, 1, 2);
    backend.RopeAngles({&position, 1}, reinterpret_cast<const uint64_t*>(frequency.get()), *angles);
    EXPECT_TRUE(AllNear(angles.Read(), std::vector{std::cos(position), std::sin(position)}, 1e-7));
  });
}

}  // namespace
}  // namespace ropewalk::kernels
