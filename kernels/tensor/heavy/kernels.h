// What products, linear algebra, transforms and the model ops need from a device.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/status.h"
#include "kernels/backend.h"
#include "kernels/tensor/heavy/index_kernels.h"
#include "kernels/tensor/heavy/product.h"
#include "kernels/tensor/heavy/runs.h"

namespace ropewalk::heavy {

// The caller's side of one op. Only the calling thread uses it.
class Call {
 public:
  virtual ~Call() = default;
  // An error once the work should stop.
  virtual Status Check() = 0;
  // Device memory that counts against the quota, with any contents.
  virtual StatusOr<Buffer> Allocate(int64_t bytes) = 0;
};

inline constexpr int64_t kMaxFftLength = int64_t{1} << 26;

// Pointers are to device memory, and no batch or matrix is empty unless a function says so. Results
// are ordered with the device's other tensor work. Several threads may call at once.
class Kernels {
 public:
  virtual ~Kernels() = default;

  // k may be 0.
  virtual Status Multiply(const Product& product, Call& call) = 0;
  // `cost` is about the CPU's cycles for an item. There may be no items.
  virtual Status Run(const IndexKernel& kernel, int64_t items, int64_t cost, Call& call) = 0;
  virtual Status Softmax(const Runs& runs, Call& call) = 0;
  // Neither direction scales.
  virtual Status Fft(const Runs& runs, bool inverse, Call& call) = 0;

  // These work in place, with LAPACK's conventions. `failed` gets a word for each matrix.
  // Reads and writes the lower triangle.
  virtual Status Cholesky(const Matrices& a, int32_t* failed, Call& call) = 0;
  virtual Status Lu(const Matrices& a, int32_t* swaps, Call& call) = 0;
  // Leaves R in a's upper triangle. q has a's rows, and at least as many columns as reflections.
  virtual Status Qr(const Matrices& a, const Matrices& q, Call& call) = 0;
  // Reads the lower triangle, and leaves the eigenvectors, in any order.
  virtual Status Eigh(const Matrices& a, double* values, int32_t* failed, Call& call) = 0;
  // b becomes x of a x = b.
  virtual Status SolveTriangular(const Matrices& a, bool lower, const Matrices& b, Call& call) = 0;

  // Packs rows that are stored as in a GGUF file, for the backend.
  virtual StatusOr<Matrix> Pack(DType type, int rows, int columns, const std::byte* stored,
                                Call& call) = 0;
  // Lends generation's kernels to `use`, with scratch for `limits`, and waits for what it starts.
  virtual Status WithBackend(const ScratchLimits& limits,
                             const std::function<void(Backend&)>& use) = 0;
};

}  // namespace ropewalk::heavy
