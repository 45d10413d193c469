#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "tests/kernels/conformance.h"
#include "tests/reference/naive.h"

namespace ropewalk {
namespace {

struct Shape {
  int heads, kv_heads, head_dim, rotary_dim;
  RopePairing pairing;
  DType kv_type;
  // Several segments, the last of them short.
  int tokens = 270;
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
    const KvLayout layout = {2, 2, shape_.kv_heads, shape_.head_dim, shape_.kv_type};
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
    std::vector<int32_t> positions(shape_.tokens);
    std::iota(positions.begin(), positions.end(), 0);
    for (int first = 0, i = 0, count = 0; first < shape_.tokens; first += count) {
      count = std::min(chunks[i++ % chunks.size()], shape_.tokens - first);
      const StepSequence sequence = {0, count, first, tables};
      const auto ids = std::span(positions).subspan(first, count);
      const Step step = {ids, ids, {&sequence, 1}, {}, {layout, pool.get()}};
      const Rope rope = {shape_.pairing, angles->Slice(0, count)};
      backend.BeginStep(step);
      backend.RopeAngles(ids, reinterpret_cast<const uint64_t*>(frequencies.get()), rope.angles);
      backend.RopeAndStore(step, {1, 1}, rope, q->Slice(first, count), k->Slice(first, count),
                           v->Slice(first, count));
      backend.Attend(step, {1, 1}, q->Slice(first, count), out->Slice(first, count));
      EXPECT_EQ(backend.EndStep(), OkStatus());
    }
    return out.Read();
  }

  naive::Vector Head(const std::vector<float>& x, int token, int head, bool rotate) const {
    naive::Vector angles;
    for (const double radians : radians_) angles.push_back(rotate ? token * radians : 0);
    const size_t first = token * (x.size() / shape_.tokens) + head * shape_.head_dim;
    return naive::Rotate(std::span(x).subspan(first, shape_.head_dim), angles,
                         shape_.pairing == RopePairing::kNeighbours);
  }

  std::vector<double> Expected() const {
    std::vector<double> out(q_.size());
    for (int head = 0; head < shape_.heads; ++head) {
      const int kv_head = head / (shape_.heads / shape_.kv_heads);
      std::vector<naive::Vector> keys;
      std::vector<naive::Vector> values;
      for (int token = 0; token < shape_.tokens; ++token) {
        keys.push_back(Head(k_, token, kv_head, true));
        values.push_back(Head(v_, token, kv_head, false));
        std::ranges::copy(naive::Attend(Head(q_, token, head, true), keys, values),
                          &out[token * query_width_ + head * shape_.head_dim]);
      }
    }
    return out;
  }

  const Shape shape_ = GetParam();
  const int query_width_ = shape_.heads * shape_.head_dim;
  const int kv_width_ = shape_.kv_heads * shape_.head_dim;
  Random random_{11};
  std::vector<float> q_ = Normal(random_, shape_.tokens* query_width_, 2);
  std::vector<float> k_ = Normal(random_, shape_.tokens* kv_width_);
  std::vector<float> v_ = Normal(random_, shape_.tokens* kv_width_);
  naive::Vector radians_;
};

TEST_P(Attention, MatchesTheNaiveRotationAndSoftmax) {
  const std::vector<double> expected = Expected();
  ForEachTarget([&](Backend& backend) {
    EXPECT_TRUE(AllNear(Run(backend, {100}, std::byte{0}), expected,
                        shape_.kv_type == DType::kF32 ? 3e-5 : 1e-2));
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
                    Shape{7, 1, 16, 8, RopePairing::kNeighbours, DType::kF32}),
    [](const auto& test) {
      return fmt::format("{}Over{}By{}{}", test.param.heads, test.param.kv_heads,
                         test.param.head_dim, Info(test.param.kv_type).name);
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
}  // namespace ropewalk
