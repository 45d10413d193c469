// BERT: learned positions, attention in both directions, and a norm after each sum.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/status.h"
#include "runtime/encoder/encoder.h"
#include "runtime/nn/attention.h"
#include "runtime/nn/layers.h"

namespace ropewalk {

struct BertConfig {
  int layers = 0;
  int width = 0;
  int hidden_width = 0;
  int heads = 0;
  int vocab_size = 0;
  int positions = 0;
  int token_types = 0;  // 0: the model has no table of them
  float norm_epsilon = 0;
  bool sigmoid = false;  // of a score
  EmbeddingUsage usage;

  static StatusOr<BertConfig> Read(const Checkpoint& checkpoint);
  // Every setting that changes a result, for the fingerprint.
  std::string Describe() const;
};

class Bert {
 public:
  // Errors are left in the store.
  Bert(const BertConfig& config, const WeightScope& root);

  // Leaves every token's hidden state in act.x. The step's cache needs room for one layer, and
  // act.normed must be act.x.
  void Forward(const Step& step, std::span<const int32_t> token_types, Activations& act) const;

  // A cross-encoder's head is classifier(tanh(pooler(first token))).
  const std::optional<Linear>& pooler() const { return pooler_; }
  const Linear& classifier() const { return *classifier_; }

 private:
  struct Block {
    Attention attention;
    LayerNorm attention_norm;
    Mlp mlp;
    LayerNorm mlp_norm;
  };

  Embedding tokens_;
  Embedding positions_;
  std::optional<Embedding> token_types_;
  LayerNorm embedding_norm_;
  std::vector<Block> blocks_;
  std::optional<Linear> pooler_;
  std::optional<Linear> classifier_;
};

}  // namespace ropewalk
