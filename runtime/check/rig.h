// One backend's side of a probe: its seeded inputs, and the results that it gives.
#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <random>
#include <span>
#include <string>
#include <vector>

#include "kernels/backend.h"
#include "kernels/quant/dtype.h"

namespace ropewalk::check {

// Random data that is the same with any compiler and standard library.
using Random = std::mt19937;

// Bell-shaped, within three deviations.
std::vector<float> Normal(Random& random, size_t count, float deviation = 1);
// Both ends are included.
int Between(Random& random, int least, int most);

// Rows of `width` values at Rows::Stride. The padding is NaN, which no result may depend on.
std::vector<float> PadRows(std::span<const float> values, int width);

// As a GGUF file stores them. Quantized blocks are random bytes with sane scales, so every code and
// extreme turns up.
std::vector<std::byte> RandomWeights(Random& random, DType type, int rows, int columns);
// Makes the scales of quantized blocks small and finite.
void TameScales(Random& random, DType type, std::span<std::byte> blocks);

struct WeightKind {
  DType type = DType::kF32;
  bool rounded = false;  // as in Matrix
  auto operator<=>(const WeightKind&) const = default;

  static std::vector<WeightKind> All();
  std::string Name() const;
};

// The first error sticks, and no op runs after it. So a probe is a plain list of steps.
class Rig {
 public:
  struct Result {
    std::string kernel;
    Status status;
    std::vector<double> values;
  };

  explicit Rig(kernels::Backend& backend) : backend_(backend) {}

  Random& random() { return random_; }
  int tilings() const { return backend_.tilings(); }
  const std::vector<Result>& results() const { return results_; }

  // Device memory, which lasts as long as the rig.
  template <typename T>
  T* Put(const std::vector<T>& values) {
    return reinterpret_cast<T*>(PutBytes(std::as_bytes(std::span(values))));
  }
  Rows PutRows(std::span<const float> values, int width);
  Rows RandomRows(int count, int width, float deviation = 1);
  Rows BlankRows(int count, int width);
  const Matrix* RandomMatrix(WeightKind kind, int rows, int columns);

  // Starts a result. Whatever fails from here until the next one is laid to this kernel.
  void Begin(std::string kernel);
  // Runs the ops and waits.
  void Run(const std::function<void(kernels::Backend&)>& ops);
  // These add to the result.
  void Keep(double value) { results_.back().values.push_back(value); }
  void Keep(Rows rows);
  // Fails the result unless the rows have the bits that they got in another batch.
  void RequireSameBits(Rows rows, Rows earlier);

 private:
  std::byte* PutBytes(std::span<const std::byte> bytes);
  std::vector<float> Read(Rows rows);

  kernels::Backend& backend_;
  Random random_{1};
  Status status_;
  std::vector<Buffer> buffers_;
  std::deque<Matrix> matrices_;
  std::vector<Result> results_;
};

}  // namespace ropewalk::check
