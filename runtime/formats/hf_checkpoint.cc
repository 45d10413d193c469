#include "runtime/formats/hf_checkpoint.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "runtime/formats/embedding_keys.h"
#include "runtime/formats/safetensors.h"

namespace ropewalk::formats {
namespace {

using Stored = Safetensors::Tensor;

constexpr const char* kOutputName = "lm_head.weight";

// Buffers that follow from the config. Some programs save them, and transformers never reads them.
bool IsDerivedBuffer(std::string_view name) {
  return std::ranges::any_of(
      std::array{"inv_freq", ".cos_cached", ".sin_cached", ".embed_scale", ".attn.bias",
                 ".attn.masked_bias", "position_ids", "embeddings.token_type_ids"},
      [name](const char* end) { return name.ends_with(end); });
}

// The parts of a multimodal checkpoint that see and hear.
bool IsOtherModality(std::string_view name) {
  if (name.starts_with("model.")) name.remove_prefix(6);
  return std::ranges::any_of(
      std::array{"visual.", "vision_tower.", "audio_tower.", "embed_vision.", "embed_audio.",
                 "vision_embedder.", "multi_modal_projector."},
      [name](const char* start) { return name.starts_with(start); });
}

// Gives the text model's tensors the names that they would have alone.
Status UnwrapTextModel(Safetensors& stored) {
  std::map<std::string, Stored> renamed;
  for (const auto& [name, tensor] : stored.tensors) {
    std::string own = name;
    for (const std::string_view start : {"", "model."}) {
      if (own.starts_with(std::string(start) + "language_model.")) {
        own.erase(start.size(), std::string_view("language_model.").size());
      }
    }
    if (!renamed.emplace(own, tensor).second) return InvalidArgument("{} is stored twice", own);
  }
  stored.tensors = std::move(renamed);
  return OkStatus();
}

Status AddModuleWeights(const std::filesystem::path& folder, const std::string& module,
                        Safetensors& stored) {
  RW_ASSIGN_OR_RETURN(Safetensors own, OpenSafetensors(folder / module, IsDerivedBuffer));
  for (auto& [name, tensor] : own.tensors) {
    tensor.file += stored.files.size();
    stored.tensors.emplace(fmt::format("{}/{}", module, name), tensor);
  }
  for (File& file : own.files) stored.files.push_back(std::move(file));
  return OkStatus();
}

// The first BERT models call a norm's weight and bias gamma and beta.
std::string OldNormName(const std::string& name) {
  const size_t at = name.rfind("LayerNorm.");
  if (at == std::string::npos) return name;
  return name.substr(0, at) + (name.ends_with("weight") ? "LayerNorm.gamma" : "LayerNorm.beta");
}

// Most tensors have no form of their own, and may be of any size.
StatusOr<Rearrangement> FormOf(const HfTensor& wanted, const TensorInfo& stored,
                               int64_t head_size) {
  if (wanted.form) return *wanted.form;
  const auto mismatch = [&](std::string_view expected) {
    return InvalidArgument("{}: expected {}, found shape [{}]", stored.name, expected,
                           fmt::join(stored.shape, ", "));
  };
  std::vector<int64_t> shape = stored.shape;
  if (shape.size() > 2) return mismatch("1 or 2 dimensions");
  if (wanted.transposed && shape.size() != 2) return mismatch("a matrix");
  if (wanted.transposed) std::ranges::reverse(shape);
  Rearrangement form = {.source_shape = shape, .shape = shape, .as_floats = wanted.as_floats};
  if (wanted.transposed) form.storage = Rearrangement::kTransposed;
  const int64_t rotary_rows = wanted.rotary_heads * head_size;
  if (rotary_rows == 0) return form;
  if (shape[0] != rotary_rows) {
    return mismatch(
        fmt::format("{} rows ({} heads of {})", rotary_rows, wanted.rotary_heads, head_size));
  }
  (shape.size() == 1 ? form.column : form.row) = [head_size](int64_t index) {
    const int64_t within = index % head_size;
    return index - within + within / 2 + within % 2 * (head_size / 2);
  };
  return form;
}

class HfCheckpoint : public Checkpoint {
 public:
  HfCheckpoint(std::filesystem::path folder, HfModel model, Safetensors stored)
      : folder_(std::move(folder)), model_(std::move(model)), stored_(std::move(stored)) {}

  const Metadata& metadata() const override { return model_.metadata; }
  std::span<const TensorInfo> tensors() const override { return tensors_; }
  std::optional<std::filesystem::path> folder() const override { return folder_; }

  // Pairs the stored tensors with those that the config calls for. None may be left over.
  Status Match() {
    std::optional<Stored> output = Take(kOutputName);
    for (size_t i = 0; i < model_.tensors.size(); ++i) {
      const HfTensor& wanted = model_.tensors[i];
      if (!tensors_.empty() && tensors_.back().name == wanted.gguf_name) continue;
      StatusOr<std::vector<Stored>> parts = TakeParts(wanted);
      // Of two tied tensors, safetensors may keep either.
      if (!parts.ok() && i == 0 && model_.may_tie && output)
        parts = std::vector{*std::exchange(output, {})};
      if (parts.ok()) {
        RW_RETURN_IF_ERROR(Add(wanted, *parts));
      } else if (i + 1 == model_.tensors.size() ||
                 model_.tensors[i + 1].gguf_name != wanted.gguf_name) {
        return parts.status();
      }
    }
    for (const auto& [name, tensor] : stored_.tensors) {
      const auto starts_it = [this, &name = name](const std::string& start) {
        return name.starts_with(start) || name.starts_with(std::string(model_.prefix) + start);
      };
      if (taken_.contains(name) || std::ranges::any_of(model_.unused, starts_it)) continue;
      return Unimplemented("tensor {} is not part of the model that config.json describes", name);
    }
    RW_RETURN_IF_ERROR(AddOutput(output));
    for (const auto& [name, values] : model_.computed) {
      tensors_.push_back({name, DType::kF32, {std::ssize(values)}});
    }
    return OkStatus();
  }

  Status ReadRows(const TensorInfo& tensor, int64_t first_row,
                  std::span<std::byte> out) const override {
    RW_ASSIGN_OR_RETURN(const size_t i, LocateRows(tensors_, tensor, first_row, out.size()));
    if (out.empty()) return OkStatus();
    if (i >= sources_.size()) {
      std::memcpy(out.data(), model_.computed[i - sources_.size()].values.data(), out.size());
      return OkStatus();
    }
    return ReadRearranged(sources_[i].form, sources_[i].parts, stored_, tensor, first_row, out);
  }

 private:
  struct Source {
    Rearrangement form;
    std::vector<Stored> parts;
  };

  std::optional<Stored> Take(const std::string& name) {
    const auto found = stored_.tensors.find(name);
    if (found == stored_.tensors.end()) return std::nullopt;
    taken_.insert(name);
    return found->second;
  }

  StatusOr<std::vector<Stored>> TakeParts(const HfTensor& wanted) {
    std::vector<Stored> parts;
    for (const std::string& bare : wanted.form ? StoredParts(wanted.stored_name, *wanted.form)
                                               : std::vector{wanted.stored_name}) {
      const std::string name = std::string(model_.prefix) + bare;
      std::optional<Stored> found;
      for (const std::string& spelling : {name, bare, OldNormName(name), OldNormName(bare)}) {
        if (!found) found = Take(spelling);
      }
      if (!found) return InvalidArgument("config.json calls for {}, which is missing", name);
      parts.push_back(*found);
    }
    return parts;
  }

  Status Add(const HfTensor& wanted, const std::vector<Stored>& parts) {
    RW_ASSIGN_OR_RETURN(Rearrangement form, FormOf(wanted, parts[0].info, model_.head_size));
    RW_ASSIGN_OR_RETURN(TensorInfo info, DescribeRearranged(form, parts));
    info.name = wanted.gguf_name;
    tensors_.push_back(std::move(info));
    sources_.push_back({std::move(form), parts});
    return OkStatus();
  }

  // As in transformers, a stored output matrix that differs from the embedding wins over the
  // config. A copy of the embedding is dropped, so that the table is held once.
  Status AddOutput(const std::optional<Stored>& output) {
    if (!output) {
      if (!model_.may_tie) model_.Set(kHeadlessKey, true);
      return OkStatus();
    }
    if (model_.may_tie) {
      RW_ASSIGN_OR_RETURN(const bool same, AreEqual(*output, sources_[0].parts[0]));
      if (same) return OkStatus();
    }
    return Add({kOutputName, "output.weight"}, {*output});
  }

  StatusOr<bool> AreEqual(const Stored& a, const Stored& b) const {
    if (a.info.type != b.info.type || a.info.shape != b.info.shape) return false;
    std::vector<std::byte> left;
    std::vector<std::byte> right;
    for (int64_t at = 0; at < a.info.bytes() && left == right; at += std::ssize(left)) {
      left.resize(std::min<int64_t>(1 << 20, a.info.bytes() - at));
      right.resize(left.size());
      RW_RETURN_IF_ERROR(Read(a, at, left));
      RW_RETURN_IF_ERROR(Read(b, at, right));
    }
    return left == right;
  }

  Status Read(const Stored& stored, int64_t offset, std::span<std::byte> out) const {
    return stored_.files[stored.file].ReadAt(stored.offset + offset, out);
  }

  std::filesystem::path folder_;
  HfModel model_;
  Safetensors stored_;
  std::set<std::string> taken_;
  std::vector<TensorInfo> tensors_;
  std::vector<Source> sources_;  // for each of tensors_, but for rope_freqs, which comes last
};

}  // namespace

StatusOr<std::unique_ptr<Checkpoint>> OpenHfFolder(const std::filesystem::path& folder,
                                                   HfModelReader read) {
  RW_ASSIGN_OR_RETURN(HfModel model, read(folder, /*has_prediction_head=*/false));
  const auto skip = [](std::string_view name) {
    return IsDerivedBuffer(name) || IsOtherModality(name);
  };
  RW_ASSIGN_OR_RETURN(Safetensors stored, OpenSafetensors(folder, skip));
  RW_RETURN_IF_ERROR(WithContext(UnwrapTextModel(stored), folder.string()));
  if (stored.tensors.contains(model.prediction_head)) {
    RW_ASSIGN_OR_RETURN(model, read(folder, /*has_prediction_head=*/true));
  }
  for (const std::string& module : model.module_weights) {
    RW_RETURN_IF_ERROR(AddModuleWeights(folder, module, stored));
  }
  auto checkpoint = std::make_unique<HfCheckpoint>(folder, std::move(model), std::move(stored));
  RW_RETURN_IF_ERROR(WithContext(checkpoint->Match(), folder.string()));
  return checkpoint;
}

}  // namespace ropewalk::formats
