// Checkpoints that live in memory.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "runtime/formats/checkpoint.h"

namespace ropewalk {

class MemoryCheckpoint : public formats::Checkpoint {
 public:
  // Replaces a tensor of the same name. A type that cannot be written gets random blocks.
  void Put(const formats::TensorInfo& tensor, std::span<const float> values);
  void Erase(const std::string& name);
  std::vector<float> Values(const std::string& name) const;
  formats::Metadata& settings() { return metadata_; }

  const formats::Metadata& metadata() const override { return metadata_; }
  std::span<const formats::TensorInfo> tensors() const override { return tensors_; }
  Status ReadRows(const formats::TensorInfo& tensor, int64_t first_row,
                  std::span<std::byte> out) const override;

 private:
  formats::Metadata metadata_;
  std::vector<formats::TensorInfo> tensors_;
  std::map<std::string, std::vector<std::byte>> bytes_;
};

struct RandomModelShape {
  std::string architecture = "llama";
  // Matrices take these types in turn.
  std::vector<DType> types = {DType::kQ8_0};
  int layers = 2;
  int width = 64;
  int hidden = 96;
  int heads = 4;
  int kv_heads = 2;
  int head_dim = 16;
  int vocab_size = 203;
  int context = 640;
  bool has_head = false;  // for predicting

  std::string TestName() const { return architecture == "gpt-oss" ? "gpt_oss" : architecture; }
};

// Every architecture and every writable weight type, between them.
std::vector<RandomModelShape> EveryKindOfModel();

// Has an output matrix of its own.
MemoryCheckpoint RandomModel(const RandomModelShape& shape = {}, int seed = 1);

}  // namespace ropewalk
