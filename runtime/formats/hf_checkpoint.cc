#include "runtime/formats/hf_checkpoint.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "runtime/formats/codec.h"
#include "runtime/formats/hf_architectures.h"
#include "runtime/formats/safetensors.h"

namespace ropewalk {
namespace {

using Stored = Safetensors::Tensor;

constexpr const char* kOutputName = "lm_head.weight";

// Buffers that older versions of transformers saved, and that follow from the config.
bool IsDerivedBuffer(std::string_view name) {
  return name.ends_with("rotary_emb.inv_freq") || name.ends_with(".attn.bias") ||
         name.ends_with(".attn.masked_bias") || name.ends_with("embeddings.position_ids");
}

// The first BERT models call a norm's weight and bias gamma and beta.
std::string OldNormName(const std::string& name) {
  const size_t at = name.rfind("LayerNorm.");
  if (at == std::string::npos) return name;
  return name.substr(0, at) + (name.ends_with("weight") ? "LayerNorm.gamma" : "LayerNorm.beta");
}

// Where the half-split layout keeps what GGUF has at `index`.
int64_t HalfSplitIndex(int64_t index, int64_t head_size) {
  const int64_t within = index % head_size;
  return index - within + within / 2 + within % 2 * (head_size / 2);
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
    for (const HfTensor& wanted : model_.tensors) {
      const std::string name = std::string(model_.prefix) + wanted.stored_name;
      std::optional<Stored> found = Take(name);
      for (const std::string& other :
           {wanted.stored_name, OldNormName(name), OldNormName(wanted.stored_name)}) {
        if (!found) found = Take(other);
      }
      // Of two tied tensors, safetensors may keep either.
      if (!found && tensors_.empty() && model_.may_tie) found = std::exchange(output, {});
      if (!found) return InvalidArgument("config.json calls for {}, which is missing", name);
      RW_RETURN_IF_ERROR(Add(wanted, *found));
    }
    for (const std::string_view start : model_.unused) {
      std::erase_if(stored_.tensors,
                    [&](const auto& entry) { return entry.first.starts_with(start); });
    }
    if (!stored_.tensors.empty()) {
      return Unimplemented("tensor {} is not part of the model that config.json describes",
                           stored_.tensors.begin()->first);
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
    const Source& source = sources_[i];
    if (source.transposed) return ReadColumns(source.stored, first_row, out);
    if (tensor.shape.size() == 1 || tensor.type != source.stored.info.type) {
      return ReadAsFloats(source, first_row, out);
    }
    const int64_t row_bytes = RowBytes(tensor.type, tensor.columns());
    if (!source.half_split) return Read(source.stored, first_row * row_bytes, out);
    for (int64_t row = 0; row < std::ssize(out) / row_bytes; ++row) {
      RW_RETURN_IF_ERROR(Read(source.stored,
                              HalfSplitIndex(first_row + row, model_.head_size) * row_bytes,
                              out.subspan(row * row_bytes, row_bytes)));
    }
    return OkStatus();
  }

 private:
  struct Source {
    Stored stored;
    bool transposed;
    bool half_split;
  };

  std::optional<Stored> Take(const std::string& name) {
    const auto node = stored_.tensors.extract(name);
    return node ? std::optional(node.mapped()) : std::nullopt;
  }

  Status Add(const HfTensor& wanted, const Stored& stored) {
    TensorInfo info = stored.info;
    const int64_t rotary_rows = wanted.rotary_heads * model_.head_size;
    const auto mismatch = [&](std::string_view expected) {
      return InvalidArgument("{}: expected {}, found shape [{}]", stored.info.name, expected,
                             fmt::join(stored.info.shape, ", "));
    };
    if (info.shape.size() > 2) return mismatch("1 or 2 dimensions");
    if (wanted.transposed && info.shape.size() != 2) return mismatch("a matrix");
    if (rotary_rows != 0 && info.shape[0] != rotary_rows) {
      return mismatch(fmt::format("{} rows ({} heads of {})", rotary_rows, wanted.rotary_heads,
                                  model_.head_size));
    }
    info.name = wanted.gguf_name;
    if (wanted.transposed) std::ranges::reverse(info.shape);
    if (info.shape.size() == 1 || info.name == "position_embd.weight" ||
        info.name == "token_types.weight")
      info.type = DType::kF32;
    tensors_.push_back(std::move(info));
    sources_.push_back({stored, wanted.transposed, rotary_rows != 0});
    return OkStatus();
  }

  // As in transformers, a stored output matrix that differs from the embedding wins over the
  // config. A copy of the embedding is dropped, so that the table is held once.
  Status AddOutput(const std::optional<Stored>& output) {
    if (!output) {
      if (model_.may_tie) return OkStatus();
      return InvalidArgument("tie_word_embeddings is false, but {} is missing", kOutputName);
    }
    if (model_.may_tie) {
      RW_ASSIGN_OR_RETURN(const bool same, AreEqual(*output, sources_[0].stored));
      if (same) return OkStatus();
    }
    return Add({kOutputName, "output.weight"}, *output);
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

  Status ReadColumns(const Stored& stored, int64_t first, std::span<std::byte> out) const {
    const int64_t size = Info(stored.info.type).block_bytes;
    const int64_t rows = stored.info.rows();
    const int64_t count = std::ssize(out) / size / rows;
    std::vector<std::byte> piece(count * size);
    for (int64_t row = 0; row < rows; ++row) {
      RW_RETURN_IF_ERROR(Read(stored, (row * stored.info.columns() + first) * size, piece));
      for (int64_t i = 0; i < count; ++i) {
        std::memcpy(&out[(i * rows + row) * size], &piece[i * size], size);
      }
    }
    return OkStatus();
  }

  Status ReadAsFloats(const Source& source, int64_t first_row, std::span<std::byte> out) const {
    const TensorInfo& info = source.stored.info;
    std::vector<float> values(out.size() / sizeof(float));
    std::vector<std::byte> bytes(RowBytes(info.type, std::ssize(values)));
    RW_RETURN_IF_ERROR(Read(source.stored, first_row * RowBytes(info.type, info.columns()), bytes));
    DecodeValues(info.type, bytes.data(), values);
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      const int64_t from = source.half_split ? HalfSplitIndex(i, model_.head_size) : i;
      std::memcpy(&out[i * sizeof(float)], &values[from], sizeof(float));
    }
    return OkStatus();
  }

  std::filesystem::path folder_;
  HfModel model_;
  Safetensors stored_;
  std::vector<TensorInfo> tensors_;
  std::vector<Source> sources_;  // for each of tensors_, but for rope_freqs, which comes last
};

}  // namespace

StatusOr<std::unique_ptr<Checkpoint>> OpenHfFolder(const std::filesystem::path& folder) {
  RW_ASSIGN_OR_RETURN(HfModel model, ReadHfModel(folder));
  RW_ASSIGN_OR_RETURN(Safetensors stored, OpenSafetensors(folder, IsDerivedBuffer));
  auto checkpoint = std::make_unique<HfCheckpoint>(folder, std::move(model), std::move(stored));
  RW_RETURN_IF_ERROR(WithContext(checkpoint->Match(), folder.string()));
  return checkpoint;
}

}  // namespace ropewalk
