// Moves tensors from a checkpoint to a device, by name and with their shapes checked.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "kernels/backend.h"
#include "runtime/formats/checkpoint.h"
#include "runtime/nn/needs.h"

namespace ropewalk::nn {

// Some rows of a tensor that holds several layers' weights: the same ones of each of its runs.
struct RowRange {
  int first = 0;
  int count = 0;
  int total = 0;  // in a run
  int runs = 1;
  // The runs are a dimension of the tensor, and each is padded to Rows::Stride(count) when loaded.
  bool stacked = false;

  static RowRange All(int rows) { return {0, rows, rows}; }
  static RowRange Stacked(int runs, int rows) { return {0, rows, rows, runs, true}; }

  int64_t loaded_run() const { return stacked ? Rows::Stride(count) : count; }
  std::vector<int64_t> shape() const {
    return stacked ? std::vector<int64_t>{runs, total} : std::vector{int64_t{runs} * total};
  }
};

inline const float* AsFloats(const Buffer& buffer) {
  return reinterpret_cast<const float*>(buffer.get());
}

// The first error sticks: later loads do nothing and return empty values, and Finish reports it.
// So a model's constructor is a plain list of its layers.
class WeightStore {
 public:
  // `round_halves` is as in Backend::LoadMatrix. `abandon`, if any, is polled between reads.
  WeightStore(const formats::Checkpoint& checkpoint, kernels::Backend& backend, bool round_halves,
              std::function<bool()> abandon = {});
  // For planning: it reads nothing, and its matrices have only their sizes.
  explicit WeightStore(const formats::Checkpoint& checkpoint) : checkpoint_(checkpoint) {}

  // What the layers that were built from it have declared.
  Needs& needs() { return needs_; }
  bool Has(std::string_view name) const { return checkpoint_.Find(name) != nullptr; }
  // Whether two tensors hold the same bytes. If so, the second counts as loaded.
  bool IsCopy(const std::string& original, const std::string& copy);

  Matrix LoadMatrix(const std::string& name, RowRange rows, int columns);
  // The left (0) or right (1) square of a matrix that is twice as wide as it is high.
  Matrix LoadHalfOfColumns(const std::string& name, int size, int half);
  // Floats, padded like a row.
  Buffer LoadVector(const std::string& name, RowRange range);
  std::vector<float> ReadValues(const std::string& name, const std::vector<int64_t>& shape);
  Buffer UploadRow(std::vector<float> values);
  Buffer Upload(std::span<const std::byte> bytes);

  // The tensors whose names start so are not needed.
  void Skip(std::string_view start);

  void Fail(const Status& error) { status_.Update(error); }

  // Also fails if a tensor was never loaded, since the model would then not be the file's.
  Status Finish() const;

  // Not the parts of a tensor that holds several layers' weights.
  const std::map<std::string, Matrix>& matrices() const { return matrices_; }
  // Of everything loaded so far.
  uint64_t hash() const { return hash_; }
  void RestoreHash(uint64_t earlier) { hash_ = earlier; }
  int64_t parameters() const { return parameters_; }
  int64_t bytes() const { return bytes_; }

 private:
  bool reads() const { return backend_ != nullptr && status_.ok(); }
  const formats::TensorInfo* Take(const std::string& name, const std::vector<int64_t>& shape);
  Status Read(const formats::TensorInfo& tensor, int64_t first_row, std::span<std::byte> out);

  const formats::Checkpoint& checkpoint_;
  kernels::Backend* backend_ = nullptr;
  bool round_halves_ = false;
  Needs needs_;
  std::function<bool()> abandon_;
  Status status_;
  std::set<std::string> loaded_, skipped_;
  std::map<std::string, Matrix> matrices_;
  std::atomic<uint64_t> hash_ = 0;
  int64_t parameters_ = 0;
  int64_t bytes_ = 0;
};

// A prefix of tensor names: scope / "blk" / 3 / "attn_q" holds blk.3.attn_q.weight.
class WeightScope {
 public:
  explicit WeightScope(WeightStore& store) : store_(&store) {}

  WeightScope operator/(std::string_view part) const {
    WeightScope inner = *this;
    inner.prefix_ = Name(part) + ".";
    return inner;
  }
  WeightScope operator/(int index) const { return *this / std::to_string(index); }

  std::string Name(std::string_view leaf) const { return prefix_ + std::string(leaf); }
  bool Has(std::string_view leaf) const { return store_->Has(Name(leaf)); }
  WeightStore& store() const { return *store_; }
  Needs& needs() const { return store_->needs(); }

 private:
  WeightStore* store_;
  std::string prefix_;
};

}  // namespace ropewalk::nn
