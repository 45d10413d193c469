#include "tests/fuzz/model_checks.h"

#include <vector>

#include "base/utf8.h"
#include "kernels/quant/codec.h"
#include "runtime/formats/describe.h"
#include "runtime/models/model.h"
#include "runtime/text/tokenizer/text_stream.h"
#include "tests/fuzz/target.h"

namespace ropewalk::fuzz {
namespace {

void CheckTensor(const formats::Checkpoint& model, const formats::TensorInfo& tensor) {
  std::vector<std::byte> bytes(tensor.bytes());
  Require(model.ReadRows(tensor, 0, bytes).ok(), "a listed tensor can be read");
  std::vector<float> values(tensor.rows() * tensor.columns());
  DecodeValues(tensor.type, bytes.data(), values);
}

void CheckIds(const text::Tokenizer& tokenizer, std::span<const int32_t> ids) {
  for (const int32_t id : ids) {
    Require(id >= 0 && id < tokenizer.vocab_size(), "ids lie in the vocabulary");
  }
  const std::string whole = tokenizer.Decode(ids);
  Require(ValidateUtf8(whole, "text").ok(), "decoded text is UTF-8");
  text::TextStream stream(tokenizer, {});
  std::string pieces;
  for (const int32_t id : ids) pieces += stream.Push(id);
  Require(pieces + stream.Finish() == whole, "streamed text equals decoded text");
}

}  // namespace

bool CheckModelAt(const std::filesystem::path& path) {
  const auto opened = models::OpenCheckpoint(path);
  if (!Accepted(opened.status())) return false;
  const formats::Checkpoint& model = **opened;
  for (const formats::TensorInfo& tensor : model.tensors()) CheckTensor(model, tensor);
  Require(!formats::DescribeAsText(model, path, /*list_tensors=*/true).empty(),
          "a model is described");
  Require(ValidateUtf8(formats::DescribeAsJson(model, path, /*list_tensors=*/true), "JSON").ok(),
          "a model's JSON is UTF-8");
  if (const auto config = models::ReadModelConfig(model); Accepted(config.status())) {
    for (const nn::Paged& cache : config->needs.caches()) {
      Require(cache.heads > 0 && cache.query_heads % cache.heads == 0 && config->width > 0,
              "settings that pass describe a model");
    }
  }
  if (const auto tokenizer = text::Tokenizer::Load(model); Accepted(tokenizer.status())) {
    CheckTokenizer(**tokenizer, " the <s>cat's 12\n\né");
  }
  return true;
}

void CheckTokenizer(const text::Tokenizer& tokenizer, std::string_view text) {
  CheckIds(tokenizer, tokenizer.end_ids());
  for (const bool special : {true, false}) {
    const auto ids = tokenizer.Encode(text, {.add_special = special, .parse_special = special});
    if (!Accepted(ids.status())) return;
    CheckIds(tokenizer, *ids);
  }
  text::MarkedText prompt{fmt::format("{0}{0}", text)};
  if (!text.empty()) prompt.literal.push_back({text.size(), prompt.text.size()});
  if (const auto ids = tokenizer.Encode(prompt); Accepted(ids.status())) CheckIds(tokenizer, *ids);
}

}  // namespace ropewalk::fuzz
