// What can be known of a model before its weights are downloaded.
#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <vector>

#include "base/status.h"
#include "runtime/formats/checkpoint.h"
#include "runtime/formats/gguf_header.h"
#include "runtime/formats/hf_architectures.h"

namespace ropewalk {

// It has the model's settings and tokenizer, and no rows.
class Outline final : public Checkpoint {
 public:
  // For a GGUF model, whose parts are then added in order.
  Outline() = default;
  // Of a folder's tensors, it has the token embedding and those that config.json holds.
  Outline(const std::filesystem::path& folder, const HfModel& model);

  Status Add(GgufHeader part);

  const Metadata& metadata() const override { return metadata_; }
  std::span<const TensorInfo> tensors() const override { return tensors_; }
  std::optional<std::filesystem::path> folder() const override { return folder_; }
  Status ReadRows(const TensorInfo& tensor, int64_t /*first_row*/,
                  std::span<std::byte> /*out*/) const override {
    return FailedPrecondition("{} has not been downloaded", tensor.name);
  }

 private:
  Metadata metadata_;
  std::vector<TensorInfo> tensors_;
  std::optional<std::filesystem::path> folder_;
};

}  // namespace ropewalk
