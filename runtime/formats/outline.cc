#include "runtime/formats/outline.h"

#include <utility>

namespace ropewalk {

Outline::Outline(const std::filesystem::path& folder, const HfModel& model)
    : metadata_(model.metadata), folder_(folder) {
  const auto size = [&](const char* key) { return metadata_.GetInt(model.Key(key)).value_or(1); };
  tensors_.push_back(
      {"token_embd.weight", DType::kF32, {size("vocab_size"), size("embedding_length")}});
  for (const auto& [name, values] : model.computed) {
    tensors_.push_back({name, DType::kF32, {std::ssize(values)}});
  }
}

Status Outline::Add(GgufHeader part) {
  if (metadata_.entries().empty()) metadata_ = std::move(part.metadata);
  for (StoredTensor& tensor : part.tensors) tensors_.push_back(std::move(tensor.info));
  if (std::ssize(tensors_) <= kMaxTensors) return OkStatus();
  return InvalidArgument("the model has more than {} tensors", kMaxTensors);
}

}  // namespace ropewalk
