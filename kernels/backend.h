// The interface between models and a device: memory, copies, and the ops that layers need.
//
// Every op gives each row a result that depends on that row alone, to the bit: not on how many
// rows there are, on threads or on addresses.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "base/status.h"
#include "kernels/dtype.h"
#include "kernels/math.h"
#include "kernels/sampling.h"
#include "kernels/step.h"

namespace ropewalk {

// Raised whenever a change to any kernel alters a result's bits. It is part of the fingerprint.
inline constexpr int kNumericsVersion = 1;

// Device memory, freed with its last copy.
using Buffer = std::shared_ptr<std::byte>;

// Floats in device memory. Each row is followed by padding, which ops may read and overwrite.
struct Rows {
  float* data = nullptr;
  int count = 0;
  int width = 0;

  static int64_t Stride(int width) { return RoundUp(width, 32); }
  float* operator[](int row) const { return data + row * Stride(width); }
  Rows Slice(int first, int rows) const { return {(*this)[first], rows, width}; }
};

// A weight matrix in the backend's own packed form. y = x * transpose(matrix).
struct Matrix {
  DType type = DType::kF32;
  int rows = 0;
  int columns = 0;
  Buffer packed;
};

// Fills `out` with whole rows as GGUF stores them. May be called from several threads at once.
using RowReader = std::function<Status(int64_t first_row, std::span<std::byte> out)>;

enum class Epilogue { kStore, kAdd, kGelu };

struct Projection {
  const Matrix* weight = nullptr;
  const float* bias = nullptr;  // optional; padded like a row
  Rows out;
  Epilogue epilogue = Epilogue::kStore;
};

struct Norm {
  // Each run of `size` values in a row is normalized by itself.
  int size = 0;
  const float* weight = nullptr;
  const float* bias = nullptr;  // optional
  float epsilon = 0;
  bool centered = false;  // LayerNorm subtracts the mean; RmsNorm does not
};

enum class RopePairing { kNeighbours, kHalves };

struct Rope {
  RopePairing pairing = RopePairing::kNeighbours;
  // One row for each token, from RopeAngles. With a width of 0 nothing is rotated.
  Rows angles;
};

// The most that any later call will ask for.
struct ScratchLimits {
  int rows = 0;
  int matmul_columns = 0;
  int vocab_size = 0;
};

struct DeviceInfo {
  std::string device;
  std::string simd_target;
  int threads = 0;
  int64_t memory_bytes = 0;
};

// One thread uses a backend at a time. The ops allocate nothing and cannot fail.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual const DeviceInfo& info() const = 0;

  // Zeroed, and aligned to 64 bytes.
  virtual StatusOr<Buffer> Allocate(int64_t bytes) = 0;
  virtual void Upload(std::span<const std::byte> host, void* device) = 0;
  virtual void Download(const void* device, std::span<std::byte> host) = 0;
  virtual StatusOr<Matrix> LoadMatrix(DType type, int rows, int columns, const RowReader& read) = 0;

  virtual int64_t ScratchBytes(const ScratchLimits& limits) const = 0;
  virtual Status ReserveScratch(const ScratchLimits& limits) = 0;

  // Row i of `out` becomes, or with `add` gains, row ids[i] of the table.
  virtual void Embed(const Matrix& table, std::span<const int32_t> ids, bool add, Rows out) = 0;
  // Moves row rows[i] of x to row i. `rows` is ascending.
  virtual void KeepRows(std::span<const int32_t> rows, Rows x) = 0;
  // `out` may be x.
  virtual void Normalize(Rows x, const Norm& norm, Rows out) = 0;
  // Several products of one input, which no output may overlap.
  virtual void MatMul(Rows x, std::span<const Projection> projections) = 0;
  // up.out = silu(gate(x)) * up(x). gate.out and both epilogues are not used.
  virtual void GatedMatMul(Rows x, const Projection& gate, const Projection& up) = 0;

  // Row i becomes the cosines, then the sines, of positions[i] times each frequency. Frequencies
  // are in device memory, as 64-bit fractions of a turn.
  virtual void RopeAngles(std::span<const int32_t> positions, const uint64_t* frequencies,
                          Rows angles) = 0;
  // Rotates q and k in place, and writes k and v to the cache.
  virtual void RopeAndStore(const Step& step, KvSlot slot, const Rope& rope, Rows q, Rows k,
                            Rows v) = 0;
  // Causal attention of each row of q over its sequence's cached keys and values.
  virtual void Attend(const Step& step, KvSlot slot, Rows q, Rows out) = 0;

  // One task and one result for each row of logits.
  virtual void Sample(Rows logits, std::span<const SampleTask> tasks,
                      std::span<SampleResult> results) = 0;
};

}  // namespace ropewalk
