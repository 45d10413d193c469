#include "kernels/cuda/cuda_backend.h"
#include "runtime/formats/codec.h"
#include "tests/kernels/conformance.h"

namespace ropewalk {
namespace {

constexpr int kBatch = 3;
constexpr int kM = 5;
constexpr int kN = 7;
constexpr int kK = 300;

std::vector<double> Expected(const DenseProduct& p, std::span<const float> a,
                             std::span<const float> b) {
  std::vector<double> c(kBatch * kM * kN);
  for (int i = 0; i < std::ssize(c); ++i) {
    const int batch = i / (kM * kN);
    const int row = i / kN % kM;
    const int column = i % kN;
    for (int j = 0; j < kK; ++j) {
      c[i] += double{a[batch * kM * kK + (p.transpose_a ? j * kM + row : row * kK + j)]} *
              b[batch * kK * kN + (p.transpose_b ? column * kK + j : j * kN + column)];
    }
  }
  return c;
}

TEST(DenseProduct, MatchesTheNaiveProductInEachTypeAndOrientation) {
  const std::unique_ptr<CudaBackend> backend = cuda::MakeBackend({}).value();
  const auto put = [&](const std::vector<std::byte>& bytes) {
    Buffer buffer = backend->Allocate(std::ssize(bytes)).value();
    backend->Upload(bytes, buffer.get());
    return buffer;
  };
  Random random(1);
  // The results are below 0.25, and are rounded once.
  for (const auto& [type, tolerance] :
       {std::pair{DType::kF32, 1e-6}, {DType::kF16, 7e-5}, {DType::kBF16, 5e-4}}) {
    const StoredMatrix a(random, type, kBatch, kM * kK);
    const StoredMatrix b(random, type, kBatch, kK * kN);
    StoredMatrix c(random, type, kBatch, kM * kN);
    const Buffer buffers[] = {put(a.bytes), put(b.bytes), put(c.bytes)};
    for (int orientation = 0; orientation < 4; ++orientation) {
      const DenseProduct product = {type,
                                    kBatch,
                                    kM,
                                    kN,
                                    kK,
                                    buffers[0].get(),
                                    buffers[1].get(),
                                    buffers[2].get(),
                                    orientation % 2 == 1,
                                    orientation >= 2};
      ASSERT_EQ(backend->Multiply(product), OkStatus());
      backend->Download(product.c, c.bytes);
      DecodeValues(type, c.bytes.data(), c.values);
      EXPECT_TRUE(AllNear(c.values, Expected(product, a.values, b.values), tolerance))
          << orientation;
    }
  }
  EXPECT_FALSE(backend->Multiply({.type = DType::kQ8_0}).ok());
  EXPECT_FALSE(backend->Multiply({.m = -1}).ok());
}

}  // namespace
}  // namespace ropewalk
