#include "tests/kernels/scenarios.h"

#include <gtest/gtest.h>

#include "kernels/numeric/half.h"
#include "kernels/ops/tensor/range_kernels.h"
#include "kernels/ops/tensor/unfold.h"

namespace ropewalk::kernels {

void* Rig::PutBytes(std::span<const std::byte> bytes) {
  std::byte* to = buffers_.emplace_back(device.Allocate(std::ssize(bytes)).value()).get();
  EXPECT_EQ(device.Upload(bytes, to), OkStatus());
  return to;
}

void Rig::GetBytes(const void* from, std::span<std::byte> to) {
  EXPECT_EQ(device.Download(from, to), OkStatus());
}

namespace {

constexpr int kBatch = 2;

bool HasDoubles(tensor::Type type) {
  return type == tensor::Type::kF64 || type == tensor::Type::kC128;
}

const void* RandomOperand(Rig& rig, tensor::Type type, int64_t count) {
  const int64_t bytes = count * tensor::SizeOf(type);
  if (tensor::IsInteger(type)) return rig.Random<int8_t>(bytes);
  if (HasDoubles(type)) return rig.Random<double>(bytes / 8);
  if (type >= tensor::Type::kF32) return rig.Random<float>(bytes / 4);
  std::vector<uint16_t> bits(count);
  for (uint16_t& value : bits) {
    value = (type == tensor::Type::kF16 ? FloatToHalf
                                        : FloatToBFloat)(static_cast<float>(rig.Uniform()));
  }
  return rig.Put(bits);
}

Status Multiply(Rig& rig, tensor::Type type, int64_t m, int64_t n, int64_t k, bool transposed) {
  const int64_t bytes = kBatch * m * n * tensor::SizeOf(tensor::TypeOfSums(type));
  tensor::MatrixProduct product = {
      type,
      kBatch,
      m,
      n,
      k,
      tensor::ProductOperand::Dense(RandomOperand(rig, type, kBatch * m * k), m, k, transposed),
      tensor::ProductOperand::Dense(RandomOperand(rig, type, kBatch * k * n), k, n, transposed),
      rig.Random<int8_t>(bytes),
      m * n,
      n};
  if (type == tensor::Type::kS8) {
    product.a.zero_point = transposed ? 127 : -128;
    product.b.zero_point = transposed ? 0 : 127;
  }
  RW_RETURN_IF_ERROR(rig.Compute(product));
  if (tensor::IsInteger(type)) {
    rig.Report(static_cast<int32_t*>(product.c), bytes / 4);
  } else if (HasDoubles(type)) {
    rig.Report(static_cast<double*>(product.c), bytes / 8);
  } else {
    rig.Report(static_cast<float*>(product.c), bytes / 4);
  }
  return OkStatus();
}

// A heavy, real diagonal makes them positive definite.
tensor::Matrices RandomMatrices(Rig& rig, int64_t rows, int64_t columns, bool complex,
                                double diagonal = 0) {
  tensor::Matrices a = {nullptr, kBatch, rows, columns, complex};
  std::vector<double> values(kBatch * rows * columns * a.parts());
  for (double& value : values) value = rig.Uniform();
  a.data = values.data();
  for (int64_t i = 0; i < kBatch * rows && rows == columns; ++i) {
    double* element = a.At(i / rows, i % rows, i % rows);
    element[0] += diagonal;
    if (complex) element[1] = 0;
  }
  a.data = rig.Put(values);
  return a;
}

Status ReportPart(Rig& rig, const tensor::Matrices& a, tensor::TakeFactor::Part part,
                  const int32_t* failed = nullptr) {
  const int64_t count = a.batch * a.rows * a.columns;
  auto* to = rig.Random<double>(count * a.parts());
  RW_RETURN_IF_ERROR(rig.Run(tensor::TakeFactor{a, to, a.rows, a.columns, part, failed}, count, 1));
  rig.Report(to, count * a.parts());
  return OkStatus();
}

void AddAlgebra(int n, bool complex, std::vector<Scenario>& all) {
  const std::string kind = complex ? "Complex" : "Real";
  all.push_back({"Cholesky" + kind, 1e-10, [=](Rig& rig) {
                   const tensor::Matrices a = RandomMatrices(rig, n, n, complex, 2.0 * n);
                   auto* failed = rig.Random<int32_t>(kBatch);
                   RW_RETURN_IF_ERROR(rig.Compute(tensor::Cholesky{a, failed}));
                   return ReportPart(rig, a, tensor::TakeFactor::kLower, failed);
                 }});
  all.push_back({"Lu" + kind, 1e-10, [=](Rig& rig) {
                   const tensor::Matrices a = RandomMatrices(rig, n, n, complex);
                   auto* swaps = rig.Random<int32_t>(kBatch * n);
                   auto* p = rig.Random<uint8_t>(kBatch * n * n);
                   RW_RETURN_IF_ERROR(rig.Compute(tensor::Lu{a, swaps}));
                   RW_RETURN_IF_ERROR(
                       rig.Run(tensor::PermutationFromSwaps{swaps, p, n}, kBatch * n, n));
                   rig.Report(p, kBatch * n * n);
                   return ReportPart(rig, a, tensor::TakeFactor::kWhole);
                 }});
  all.push_back({"Solve" + kind, 1e-10, [=](Rig& rig) {
                   const tensor::Matrices a = RandomMatrices(rig, n, n, complex, n);
                   const tensor::Matrices b = RandomMatrices(rig, n, n + 3, complex);
                   RW_RETURN_IF_ERROR(rig.Compute(tensor::TriangularSolve{a, complex, b}));
                   return ReportPart(rig, b, tensor::TakeFactor::kWhole);
                 }});
  all.push_back({"Qr" + kind, 1e-10,
                 [=](Rig& rig) {
                   const tensor::Matrices a = RandomMatrices(rig, n + 2, n, complex);
                   const tensor::Matrices q = RandomMatrices(rig, n + 2, n, complex);
                   RW_RETURN_IF_ERROR(rig.Compute(tensor::Qr{a, q}));
                   RW_RETURN_IF_ERROR(ReportPart(rig, a, tensor::TakeFactor::kUpper));
                   return ReportPart(rig, q, tensor::TakeFactor::kWhole);
                 },
                 true});
  all.push_back({"Eigh" + kind, 1e-8,
                 [=](Rig& rig) {
                   const tensor::Matrices a = RandomMatrices(rig, n, n, complex);
                   const tensor::OrderEigenpairs order = {
                       a, rig.Random<double>(kBatch * n), rig.Random<int32_t>(kBatch),
                       rig.Random<double>(kBatch * n), RandomMatrices(rig, n, n, complex).data};
                   RW_RETURN_IF_ERROR(rig.Compute(tensor::Eigh{
                       a, const_cast<double*>(order.values), const_cast<int32_t*>(order.failed)}));
                   RW_RETURN_IF_ERROR(rig.Run(order, kBatch * n, n));
                   rig.Report(order.ordered_values, kBatch * n);
                   // A complex vector has a free phase.
                   if (!complex) rig.Report(order.ordered_vectors, kBatch * n * n);
                   return OkStatus();
                 },
                 true});
}

template <typename T>
void AddRuns(int n, const std::string& kind, double tolerance, std::vector<Scenario>& all) {
  constexpr bool kDoubles = sizeof(T) == 8;
  all.push_back({"Softmax" + kind, tolerance / 1000, [=](Rig& rig) {
                   const tensor::Runs runs = {rig.Random<T>(n * 1100), rig.Random<T>(n * 1100), n,
                                              1100, kDoubles};
                   RW_RETURN_IF_ERROR(rig.Compute(tensor::Softmax{runs}));
                   rig.Report(static_cast<T*>(runs.to), n * 1100);
                   return OkStatus();
                 }});
  all.push_back({"Fft" + kind, tolerance, [=](Rig& rig) {
                   for (const int length : {64, 101}) {
                     const int count = 2 * n * length;
                     const tensor::Runs runs = {rig.Random<T>(count), rig.Random<T>(count), n,
                                                length, kDoubles};
                     RW_RETURN_IF_ERROR(rig.Compute(tensor::Fft{runs, length == 64}));
                     RW_RETURN_IF_ERROR(
                         rig.Run(tensor::DivideValues{runs.to, 3, kDoubles}, count, 1));
                     rig.Report(static_cast<T*>(runs.to), count);
                   }
                   return OkStatus();
                 }});
}

Status RunFunctors(Rig& rig) {
  constexpr int kCount = 600;
  auto* sums = rig.Random<int64_t>(kCount);
  auto* scaled = rig.Random<int16_t>(kCount);
  const int32_t* scales = rig.Put<int32_t>({32767, 47, 12345, 46});
  auto* angles = rig.Random<float>(5 * 32);
  auto* turned = rig.Random<float>(kCount);
  auto* windows = rig.Random<float>(kCount);
  const tensor::ConvAxis axis = {20, 3, 20, 2, 1, 2, 1};
  RW_RETURN_IF_ERROR(rig.Run(tensor::WrapSums{sums}, kCount, 1000));
  const tensor::Rescale rescale = {sums, scaled, scales, 2, 0,    0,    0,
                                   0,    -32768, 32767,  2, true, false};
  RW_RETURN_IF_ERROR(rig.Run(rescale, kCount, 1000));
  RW_RETURN_IF_ERROR(rig.Run(tensor::TurnAngles{rig.Random<float>(20), angles, 4, 32}, 20, 10000));
  const tensor::RotatePairs rotate = {
      rig.Random<float>(kCount), turned, angles, 32, 5, 3, 10, 4, true};
  RW_RETURN_IF_ERROR(rig.Run(rotate, kCount / 2, 1000));
  RW_RETURN_IF_ERROR(
      rig.Run(tensor::Unfold{turned, windows, 7, 50, 2, 4, 2, {{}, {}, axis}, 4}, kCount, 1000));
  rig.Report(sums, kCount);
  rig.Report(scaled, kCount);
  rig.Report(turned, kCount);
  rig.Report(windows, kCount);
  return OkStatus();
}

}  // namespace

std::vector<Scenario> Scenarios(int size) {
  std::vector<Scenario> all;
  using enum tensor::Type;
  for (const tensor::Type type : {kF16, kBF16, kF32, kF64, kC64, kC128, kS8, kS16, kS32, kS64}) {
    all.push_back({fmt::format("Multiply type {}", static_cast<int>(type)),
                   tensor::IsInteger(type) ? 0
                   : HasDoubles(type)      ? 1e-12
                                           : 1e-4,
                   [=](Rig& rig) {
                     RW_RETURN_IF_ERROR(Multiply(rig, type, 5, 1, 1100, false));
                     RW_RETURN_IF_ERROR(Multiply(rig, type, 3, size, 9 * size, true));
                     return Multiply(rig, type, size, 2 * size + 1, 2 * size + 3, false);
                   }});
  }
  for (const bool complex : {false, true}) AddAlgebra(size, complex, all);
  AddRuns<float>(size, "F32", 1e-5, all);
  AddRuns<double>(size, "F64", 1e-12, all);
  all.push_back({"Functors", 0, RunFunctors});
  return all;
}

}  // namespace ropewalk::kernels
