// An input is a Hugging Face folder: config.json, the JSON header of model.safetensors, an index of
// shards, and the whole of a second shard.
#include <charconv>
#include <cstdint>

#include "tests/fuzz/model_checks.h"
#include "tests/fuzz/target.h"

namespace ropewalk::fuzz {
namespace {

// The two lengths are worked out here, or nearly every edit of a header would stop at them. The
// data ends at the number after the header's last comma.
std::string FileWithHeader(std::string_view header) {
  const uint64_t size = header.size();
  uint16_t data_bytes = 0;
  const std::string_view last = header.substr(header.rfind(',') + 1);
  std::from_chars(last.data(), last.data() + last.size(), data_bytes);
  return std::string(reinterpret_cast<const char*>(&size), sizeof(size))
      .append(header)
      .append(data_bytes, '\x11');
}

bool Run(std::string_view input) {
  const std::vector<std::string_view> parts = SplitParts(input, 4);
  const std::string weights = FileWithHeader(parts[1]);
  const bool sharded = !parts[2].empty();
  WriteScratchFile("config.json", parts[0]);
  WriteScratchFile("model.safetensors", sharded ? "" : weights);
  WriteScratchFile("model.safetensors.index.json", parts[2]);
  WriteScratchFile("a.safetensors", sharded ? weights : "");
  WriteScratchFile("b.safetensors", parts[3]);
  return CheckModelAt(ScratchFolder());
}

// Names that end in "norm.weight", ".bias" or "ln_N.weight" are vectors; the rest are matrices.
std::string Header(std::string_view type, std::string_view names) {
  std::string header = R"({"__metadata__":{"format":"pt"})";
  int offset = 0;
  for (const std::string& name : SplitWords(names)) {
    const bool vector = name.find("norm") != std::string::npos || name.ends_with(".bias") ||
                        name.find("ln_") != std::string::npos;
    const int end = offset + (vector ? 4 : 16) * (type == "F32" ? 4 : 2);
    header += fmt::format(R"(,"{}":{{"dtype":"{}","shape":[{}],"data_offsets":[{},{}]}})", name,
                          type, vector ? "4" : "4,4", offset, end);
    offset = end;
  }
  return header + "}";
}

std::vector<std::string> Seeds() {
  const std::string llama =
      R"({"model_type":"llama","architectures":["LlamaForCausalLM"],"num_hidden_layers":1,)"
      R"("hidden_size":4,"intermediate_size":4,"num_attention_heads":2,"vocab_size":4,)"
      R"("tie_word_embeddings":true,"rope_scaling":{"rope_type":"llama3","factor":8,)"
      R"("original_max_position_embeddings":16}})";
  const std::string llama_tensors =
      "embed_tokens.weight norm.weight layers.0.input_layernorm.weight "
      "layers.0.post_attention_layernorm.weight layers.0.self_attn.q_proj.weight "
      "layers.0.self_attn.k_proj.weight layers.0.self_attn.v_proj.weight "
      "layers.0.self_attn.o_proj.weight layers.0.mlp.gate_proj.weight "
      "layers.0.mlp.up_proj.weight layers.0.mlp.down_proj.weight";
  std::string gpt2_tensors = "wte.weight wpe.weight ln_f.weight ln_f.bias";
  for (const std::string& module :
       SplitWords("ln_1 ln_2 attn.c_attn attn.c_proj mlp.c_fc mlp.c_proj")) {
    gpt2_tensors += fmt::format(" h.0.{0}.weight h.0.{0}.bias", module);
  }
  return {
      JoinParts({llama, Header("BF16", llama_tensors)}),
      JoinParts({R"({"model_type":"gpt2","n_layer":1,"n_embd":4,"n_head":2,"n_positions":4,)"
                 R"("vocab_size":4})",
                 Header("F32", gpt2_tensors)}),
      JoinParts(
          {llama, Header("F16", llama_tensors),
           R"({"weight_map":{"norm.weight":"a.safetensors","lm_head.weight":"b.safetensors"}})",
           FileWithHeader(Header("F16", "lm_head.weight"))}),
  };
}

}  // namespace

Target SafetensorsTarget() {
  return {
      .run = Run,
      .seeds = Seeds(),
      .words = SplitWords(R"("qwen2" "qwen3" "mistral" "bert" "yarn" "linear" "longrope" "I64"
          "head_dim":2, "rope_theta":1e39, "attention_bias":true, "sliding_window":1, "../a"
          "num_key_value_heads":1, null -1 0 4294967296 18446744073709551615 1e400 [] {} \ud800)"),
  };
}

}  // namespace ropewalk::fuzz
