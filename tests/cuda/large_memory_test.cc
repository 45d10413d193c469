// Addresses past 4 GiB, where a 32-bit offset would wrap.
#include <array>
#include <numeric>

#include "kernels/cuda/cuda_backend.h"
#include "tests/kernels/conformance.h"

namespace ropewalk {
namespace {

constexpr int64_t kFar = int64_t{9} << 29;

class PastFourGibibytes : public testing::Test {
 protected:
  void SetUp() override {
    if (backend_->device().FreeMemory() < kFar + (256 << 20)) {
      GTEST_SKIP() << "it needs 5 GiB of device memory; the simulator takes that from SIMT_MEMORY";
    }
    ASSERT_EQ(backend_->ReserveScratch({64, 4096, 1, 1}), OkStatus());
  }

  std::unique_ptr<kernels::Backend> backend_ = kernels::cuda::MakeBackend({.threads = 8}).value();
  check::Random random_{1};
};

TEST_F(PastFourGibibytes, AttentionGivesTheSameBitsInTheLastPages) {
  constexpr int kTokens = 40;
  const Buffer pool = backend_->Allocate(kFar).value();
  const std::vector<float> values = check::Normal(random_, kTokens * 64);
  std::vector<int32_t> positions(kTokens);
  std::iota(positions.begin(), positions.end(), 0);
  for (const DType type : {DType::kF16, DType::kQ8_0, DType::kF32}) {
    const KvLayout layout = {1, 1, 1, 64, type};
    const auto attend = [&](PageId first, int offset) {
      const PageId pages[] = {first + 1, first};
      const PageId* table = pages;
      const StepSequence run = {0, kTokens - offset, offset, &table};
      const auto ids = std::span(positions).subspan(offset);
      const Step step = {ids, ids, {&run, 1}, {}, {layout, pool.get()}};
      const DeviceRows x(*backend_, std::span(values).subspan(offset * 64), 64);
      const DeviceRows out(*backend_, run.tokens, 64);
      backend_->BeginStep(step);
      backend_->RopeAndStore(step, {}, {}, *x, *x, *x);
      backend_->Attend(step, {}, *x, *out);
      return Bits(std::span<const float>(out.Read()).last(64));
    };
    const auto last = static_cast<PageId>(kFar / layout.page_bytes() - 2);
    const std::vector<uint32_t> expected = attend(0, 0);
    EXPECT_EQ(attend(last, 0), expected);
    EXPECT_EQ(attend(last, kTokens - 1), expected);
    // A wrapped address would have found what it stored.
    std::vector<std::byte> pages[2];
    for (const int i : {0, 1}) {
      pages[i].resize(layout.page_bytes());
      backend_->Download(pool.get() + (i * last + 1) * layout.page_bytes(), pages[i]);
    }
    EXPECT_EQ(pages[0], pages[1]);
  }
  EXPECT_EQ(backend_->EndStep(), OkStatus());
}

TEST_F(PastFourGibibytes, TheLastRowsOfAMatrixAreEmbeddedAndMultiplied) {
  constexpr int kColumns = 4096;
  for (const DType type : {DType::kBF16, DType::kQ8_0}) {
    // All rows but these are zero.
    const StoredMatrix last(random_, {type, IsHalf(type)}, 16, kColumns);
    const int64_t row_bytes = RowBytes(type, kColumns);
    const auto rows = static_cast<int>(kFar / row_bytes / 16 * 16);
    const auto read = [&](int64_t first_row, std::span<std::byte> out) {
      std::ranges::fill(out, std::byte{0});
      if (first_row == rows - 16) std::ranges::copy(last.bytes, out.begin());
      return OkStatus();
    };
    const Matrix matrix = backend_->LoadMatrix(type, rows, kColumns, last.rounded, read).value();
    const DeviceRows x(*backend_, 1, kColumns);
    backend_->Embed(matrix, std::array{rows - 16}, /*add=*/false, *x);
    EXPECT_EQ(x.Read(), std::vector(&last.values[0], &last.values[kColumns]));
    if (kernels::BackendsAreSimulated()) continue;  // a product this large would take it minutes

    const Matrix small = last.LoadOn(*backend_);
    const DeviceRows out(*backend_, 1, rows);
    const DeviceRows expected(*backend_, 1, 16);
    backend_->MatMul(*x, std::array{Projection{&matrix, nullptr, *out}});
    backend_->MatMul(*x, std::array{Projection{&small, nullptr, *expected}});
    EXPECT_EQ(Bits(std::span<const float>(out.Read()).last(16)), Bits(expected.Read()));
  }
  EXPECT_EQ(backend_->EndStep(), OkStatus());
}

}  // namespace
}  // namespace ropewalk
