#include "runtime/formats/importance.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "runtime/formats/codec.h"
#include "runtime/formats/quant_mix.h"

namespace ropewalk {

// A column's input is about as large as the last norm's gain for it, and in GPT-2 a few gains are
// ten times the rest. That is only half believed, since a small gain often tames a huge channel.
StatusOr<std::vector<float>> ColumnImportance(const Checkpoint& model, const TensorInfo& matrix) {
  const TensorInfo* norm = model.Find("output_norm.weight");
  if (matrix.name != OutputMatrixName(model) || norm == nullptr ||
      norm->shape != std::vector{matrix.columns()})
    return std::vector<float>();
  std::vector<std::byte> bytes(norm->bytes());
  RW_RETURN_IF_ERROR(model.ReadRows(*norm, 0, bytes));
  std::vector<float> gains(matrix.columns());
  DecodeValues(norm->type, bytes.data(), gains);
  for (float& gain : gains) gain *= gain;
  const double mean = std::accumulate(gains.begin(), gains.end(), 0.0) / std::ssize(gains);
  if (!std::isnormal(mean)) return std::vector<float>();
  for (float& gain : gains) gain = static_cast<float>(1 + gain / mean);
  return gains;
}

}  // namespace ropewalk
