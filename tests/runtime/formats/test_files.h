// Files and models for the tests of formats and of what reads them.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "kernels/quant/codec.h"
#include "runtime/formats/checkpoint.h"

namespace ropewalk::formats {

MATCHER_P(FailsWith, text, "") {
  *result_listener << arg.status();
  return !arg.ok() && Message(arg.status()).find(text) != std::string_view::npos;
}

class ScratchFolder {
 public:
  ScratchFolder() {
    std::string pattern = testing::TempDir() + "ropewalk-XXXXXX";
    EXPECT_NE(mkdtemp(pattern.data()), nullptr);
    path_ = pattern;
  }
  ~ScratchFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;

  const std::filesystem::path& path() const { return path_; }

  std::filesystem::path Write(const std::string& name, std::string_view bytes) const {
    // Rewriting a file in place makes ext4 flush it, which is slow.
    std::filesystem::remove(path_ / name);
    std::ofstream(path_ / name, std::ios::binary) << bytes;
    return path_ / name;
  }

 private:
  std::filesystem::path path_;
};

template <typename T>
std::string BytesOf(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

inline std::vector<float> NormalValues(int64_t count, unsigned seed) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal;
  std::vector<float> values(count);
  for (float& value : values) value = normal(random);
  return values;
}

// Changes one to three of the first `limit` bytes.
inline std::string Mutated(std::string bytes, size_t limit, std::string_view likely,
                           std::mt19937& random) {
  for (unsigned edits = 1 + random() % 3; edits > 0; --edits) {
    const auto any = static_cast<char>(random());
    bytes[random() % limit] = random() % 3 == 0 ? any : likely[random() % likely.size()];
  }
  return bytes;
}

// Reads `step` rows at a time.
inline StatusOr<std::vector<std::byte>> ReadTensor(const Checkpoint& model,
                                                   const TensorInfo& tensor,
                                                   int64_t step = 1 << 20) {
  std::vector<std::byte> bytes(tensor.bytes());
  const int64_t row_bytes = RowBytes(tensor.type, tensor.columns());
  for (int64_t row = 0; row < tensor.rows(); row += step) {
    const int64_t count = std::min(step, tensor.rows() - row) * row_bytes;
    RW_RETURN_IF_ERROR(
        model.ReadRows(tensor, row, std::span(bytes).subspan(row * row_bytes, count)));
  }
  return bytes;
}

// Returns whether the model opened. If it did, all of it must be readable.
inline bool OpenedAndReads(const StatusOr<std::unique_ptr<Checkpoint>>& model) {
  if (!model.ok()) return false;
  for (const TensorInfo& tensor : (*model)->tensors()) {
    EXPECT_EQ(ReadTensor(**model, tensor).status(), OkStatus());
  }
  return true;
}

class MemoryCheckpoint : public Checkpoint {
 public:
  void Add(const TensorInfo& tensor) {
    Add(tensor, NormalValues(tensor.rows() * tensor.columns(), tensors_.size()));
  }

  void Add(const TensorInfo& tensor, const std::vector<float>& values) {
    tensors_.push_back(tensor);
    data_[tensor.name].resize(tensor.bytes());
    EncodeValues(tensor.type, values, data_[tensor.name].data());
  }

  const Metadata& metadata() const override { return metadata_; }
  std::span<const TensorInfo> tensors() const override { return tensors_; }

  Status ReadRows(const TensorInfo& tensor, int64_t first_row,
                  std::span<std::byte> out) const override {
    const int64_t offset = first_row * RowBytes(tensor.type, tensor.columns());
    std::memcpy(out.data(), &data_.at(tensor.name)[offset], out.size());
    return OkStatus();
  }

 private:
  Metadata metadata_;
  std::vector<TensorInfo> tensors_;
  std::map<std::string, std::vector<std::byte>> data_;
};

}  // namespace ropewalk::formats
