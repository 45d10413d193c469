// What Llama shares with the families that differ from it in details.
#pragma once

#include "runtime/models/family.h"
#include "runtime/models/transformer.h"

namespace ropewalk::models {

// How a family's folders differ from the others'.
struct Dialect {
  HfSizes defaults;
  RopeDefaults rope;
  bool pairs_neighbours = false;  // GGUF's RoPE for this architecture does
  bool qkv_bias = false;
  bool output_bias = false;
  bool mlp_bias = false;
  bool qk_norm = false;
  bool fused = false;           // one tensor for the query, key and value, and one for gate and up
  uint32_t default_window = 0;  // 0 for an architecture that has none
  uint32_t first_sliding_layer = 0;  // unless layer_types lists them
  bool experts = false;
};

HfSizes TranslateDialect(HfBuilder& out, const Dialect& dialect);

TransformerBlock LoadLlamaBlock(const BlockLoader& load, const AttentionStyle& style = {});

}  // namespace ropewalk::models
