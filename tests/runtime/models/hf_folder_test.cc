#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "runtime/formats/json_file.h"
#include "runtime/models/model.h"
#include "tests/runtime/formats/test_files.h"

namespace ropewalk::models {
namespace {

using nlohmann::json;
using testing::ElementsAre;
using Shapes = std::map<std::string, std::vector<int64_t>>;

// Each tensor counts up from 0 in BF16, so a value tells where it was stored.
std::string SafetensorsOf(const Shapes& shapes, const std::string& patch = "{}") {
  json header;
  std::string data;
  for (const auto& [name, shape] : shapes) {
    const size_t begin = data.size();
    const formats::TensorInfo info{name, DType::kBF16, shape};
    for (int i = 0; i < info.rows() * info.columns(); ++i) {
      data += formats::BytesOf(static_cast<float>(i)).substr(2);
    }
    header[name] = {{"dtype", "BF16"}, {"shape", shape}, {"data_offsets", {begin, data.size()}}};
  }
  header.merge_patch(json::parse(patch));
  const std::string text = header.dump() + "  ";
  return formats::BytesOf<uint64_t>(text.size()) + text + data;
}

// Width 2 with two heads of 4, so the head size cannot be derived from the width.
Shapes LlamaShapes() {
  Shapes shapes = {{"model.embed_tokens.weight", {3, 2}}, {"model.norm.weight", {2}}};
  const Shapes layer = {
      {"input_layernorm", {2}},     {"post_attention_layernorm", {2}}, {"self_attn.q_proj", {8, 2}},
      {"self_attn.k_proj", {4, 2}}, {"self_attn.v_proj", {4, 2}},      {"self_attn.o_proj", {2, 8}},
      {"mlp.gate_proj", {3, 2}},    {"mlp.up_proj", {3, 2}},           {"mlp.down_proj", {2, 3}}};
  for (const auto& [name, shape] : layer) shapes["model.layers.0." + name + ".weight"] = shape;
  return shapes;
}

std::vector<float> Values(const formats::Checkpoint& model, std::string_view name,
                          int64_t step = 3) {
  const formats::TensorInfo& tensor = *model.Find(name);
  std::vector<float> values(tensor.rows() * tensor.columns());
  DecodeValues(tensor.type, formats::ReadTensor(model, tensor, step).value().data(), values);
  return values;
}

class HfFolder : public testing::Test {
 protected:
  StatusOr<std::unique_ptr<formats::Checkpoint>> Open(const std::string& changes = "{}") {
    return OpenWith(SafetensorsOf(shapes_), changes);
  }

  StatusOr<std::unique_ptr<formats::Checkpoint>> OpenWith(const std::string& weights,
                                                          const std::string& changes = "{}") {
    json config = json::parse(R"({"model_type": "llama", "hidden_size": 2, "head_dim": 4,
        "num_attention_heads": 2, "num_key_value_heads": 1, "num_hidden_layers": 1,
        "intermediate_size": 3, "vocab_size": 3, "tie_word_embeddings": true})");
    config.update(json::parse(changes));
    folder_.Write("config.json", config.dump());
    folder_.Write("model.safetensors", weights);
    return OpenCheckpoint(folder_.path());
  }

  void AddBiases(const Shapes& modules) {
    for (const auto& [name, shape] : modules) {
      shapes_["model.layers.0.self_attn." + name + "_proj.bias"] = shape;
    }
  }

  int64_t Window(const std::string& changes) {
    const auto model = Open(changes).value();
    const std::string architecture = model->metadata().GetString("general.architecture").value();
    return model->metadata().GetInt(architecture + ".attention.sliding_window", 0).value();
  }

  formats::ScratchFolder folder_;
  Shapes shapes_ = LlamaShapes();
};

TEST_F(HfFolder, LlamaPairsTheHalvesOfEachRotaryHead) {
  AddBiases({{"q", {8}}, {"k", {4}}, {"v", {4}}, {"o", {2}}});
  const auto model = Open(R"({"attention_bias": true})").value();
  EXPECT_EQ(model->metadata().GetInt("llama.attention.key_length").value(), 4);
  EXPECT_THAT(Values(*model, "blk.0.attn_k.weight"), ElementsAre(0, 1, 4, 5, 2, 3, 6, 7));
  EXPECT_THAT(Values(*model, "blk.0.attn_q.bias"), ElementsAre(0, 2, 1, 3, 4, 6, 5, 7));
  EXPECT_THAT(Values(*model, "blk.0.attn_v.bias"), ElementsAre(0, 1, 2, 3));
  EXPECT_EQ(model->Find("blk.0.attn_q.bias")->type, DType::kF32);
  EXPECT_EQ(model->Find("blk.0.attn_q.weight")->type, DType::kBF16);
}

TEST_F(HfFolder, QwenKeepsItsRowOrder) {
  AddBiases({{"q", {8}}, {"k", {4}}, {"v", {4}}});
  EXPECT_THAT(Values(*Open(R"({"model_type": "qwen2"})").value(), "blk.0.attn_k.weight"),
              ElementsAre(0, 1, 2, 3, 4, 5, 6, 7));
}

TEST_F(HfFolder, Gpt2IsTransposedAndItsMaskIsSkipped) {
  shapes_ = {{"wte.weight", {3, 2}}, {"wpe.weight", {4, 2}}, {"h.0.attn.bias", {1, 1, 4, 4}}};
  const Shapes modules = {{"ln_f", {2}},
                          {"h.0.ln_1", {2}},
                          {"h.0.ln_2", {2}},
                          {"h.0.attn.c_attn", {2, 6}},
                          {"h.0.attn.c_proj", {2, 2}},
                          {"h.0.mlp.c_fc", {2, 4}},
                          {"h.0.mlp.c_proj", {4, 2}}};
  for (const auto& [name, shape] : modules) {
    shapes_[name + ".weight"] = shape;
    shapes_[name + ".bias"] = {shape.back()};
  }
  const auto model =
      Open(R"({"model_type": "gpt2", "n_layer": 1, "n_embd": 2, "n_head": 1, "n_inner": 4})")
          .value();
  EXPECT_THAT(model->Find("blk.0.ffn_up.weight")->shape, ElementsAre(4, 2));
  EXPECT_THAT(Values(*model, "blk.0.ffn_up.weight"), ElementsAre(0, 4, 1, 5, 2, 6, 3, 7));
  EXPECT_THAT(Values(*model, "position_embd.weight"), ElementsAre(0, 1, 2, 3, 4, 5, 6, 7));
}

TEST_F(HfFolder, TiedEmbeddingsAreHeldOnceWhicheverCopiesAreStored) {
  EXPECT_EQ(Open().value()->Find("output.weight"), nullptr);
  const auto headless = Open(R"({"tie_word_embeddings": false})").value();
  EXPECT_TRUE(headless->metadata().GetBool("llama.ropewalk.headless").value());
  shapes_["lm_head.weight"] = {3, 2};
  EXPECT_EQ(Open().value()->Find("output.weight"), nullptr);
  EXPECT_NE(Open(R"({"tie_word_embeddings": false})").value()->Find("output.weight"), nullptr);

  std::string different = SafetensorsOf(shapes_);
  different[different.find("}}  ") + 4] = 1;  // the first byte of lm_head
  EXPECT_NE(OpenWith(different).value()->Find("output.weight"), nullptr);

  shapes_.erase("model.embed_tokens.weight");
  EXPECT_THAT(Values(*Open().value(), "token_embd.weight"), ElementsAre(0, 1, 2, 3, 4, 5));
}

TEST_F(HfFolder, BothFormsOfRopeSettingsAreRead) {
  const std::string scaling = R"("rope_type": "llama3", "factor": 8, "low_freq_factor": 1,
      "high_freq_factor": 4, "original_max_position_embeddings": 64)";
  for (const std::string& changes :
       {R"({"rope_theta": 500, "rope_scaling": {)" + scaling + "}}",
        R"({"rope_parameters": {"rope_theta": 500, )" + scaling + "}}"}) {
    const auto model = Open(changes).value();
    EXPECT_EQ(model->metadata().GetFloat("llama.rope.freq_base").value(), 500);
    EXPECT_THAT(Values(*model, "rope_freqs.weight"), ElementsAre(1, 8));
  }
  const auto yarn = Open(R"({"rope_scaling": {"type": "yarn", "factor": 4}})").value();
  EXPECT_EQ(yarn->metadata().GetString("llama.rope.scaling.type").value(), "yarn");
}

TEST_F(HfFolder, OnlyASlidingWindowInEffectIsReported) {
  EXPECT_EQ(Window(R"({"model_type": "mistral"})"), 4096);
  EXPECT_EQ(Window(R"({"model_type": "mistral", "sliding_window": null})"), 0);
  // RoPE flags may yet make the context longer than the window.
  EXPECT_EQ(Window(R"({"model_type": "mistral", "max_position_embeddings": 4096})"), 4096);
  AddBiases({{"q", {8}}, {"k", {4}}, {"v", {4}}});
  const std::string qwen = R"({"model_type": "qwen2", "sliding_window": 16, )";
  EXPECT_EQ(Window(qwen + R"("max_window_layers": 0})"), 0);
  EXPECT_EQ(Window(qwen + R"("use_sliding_window": true, "max_window_layers": 1})"), 0);
  EXPECT_EQ(Window(qwen + R"("use_sliding_window": true, "max_window_layers": 0})"), 16);
  EXPECT_EQ(Window(qwen + R"("use_sliding_window": true, "layer_types": ["sliding_attention"]})"),
            16);
}

TEST_F(HfFolder, WhatWouldChangeTheArithmeticIsRefusedByName) {
  const std::pair<const char*, const char*> cases[] = {
      {R"({"model_type": "gemma"})", "gemma"},
      {R"({"architectures": ["LlamaForSequenceClassification"]})", "ForSequenceClassification"},
      {R"({"hidden_act": "gelu"})", R"(hidden_act "gelu" is not supported)"},
      {R"({"quantization_config": {"quant_method": "awq"}})", R"(quant_method "awq")"},
      {R"({"rope_parameters": {"partial_rotary_factor": 0.5}})", "partial_rotary_factor 0.5"},
      {R"({"rope_interleaved": true})", "rope_interleaved true"},
      {R"({"rope_scaling": {"factor": 2}})", "no rope_type"},
      {R"({"rope_scaling": "linear"})", "rope_scaling: expected an object"},
      {R"({"model_type": "qwen3", "layer_types": ["linear_attention"]})", "linear_attention"},
      {R"({"model_type": "gpt2", "scale_attn_weights": false})", "scale_attn_weights false"},
      {R"({"model_type": "gpt2", "activation_function": "relu"})", R"("relu")"},
      {R"({"num_attention_heads": 0})", "num_attention_heads: expected a whole number"},
      {R"({"num_hidden_layers": 1000000000})", "num_hidden_layers"},
      {R"({"hidden_size": "2"})", R"(found "2")"},
      {R"({"rms_norm_eps": -1})", "rms_norm_eps: expected a positive number"},
      {R"({"head_dim": 3})", "head_dim is 3"},
      {R"({"head_dim": 2})", "q_proj.weight: expected 4 rows (2 heads of 2), found shape [8, 2]"},
      {R"({"num_hidden_layers": 2})", "model.layers.1.input_layernorm.weight, which is missing"},
      {R"({"mlp_bias": true})", "gate_proj.bias, which is missing"},
  };
  for (const auto& [changes, message] : cases)
    EXPECT_THAT(Open(changes), formats::FailsWith(message));
  AddBiases({{"v", {4}}});
  EXPECT_THAT(Open(), formats::FailsWith("v_proj.bias is not part of the model"));
}

TEST_F(HfFolder, EachLieInASafetensorsHeaderIsNamed) {
  const std::pair<const char*, const char*> cases[] = {
      {R"({"dtype": "F8_E4M3"})", "dtype F8_E4M3 is not supported"},
      {R"({"dtype": "F32"})", "takes 8 bytes, but data_offsets span 4"},
      {R"({"shape": [-2]})", "shape holds -2"},
      {R"({"shape": [4294967296, 4294967296]})", "2^40 values"},
      {R"({"data_offsets": [0, 4]})", "overlaps"},
      {R"({"data_offsets": [4, 0]})", "span -4"},
      {R"({"data_offsets": [9000, 9004]})", "truncated"},
      {R"({"data_offsets": [0]})", "not a pair"},
      {"7", "data_offsets is missing"},
  };
  for (const auto& [entry, message] : cases) {
    const std::string patch = fmt::format(R"({{"model.norm.weight": {}}})", entry);
    EXPECT_THAT(OpenWith(SafetensorsOf(shapes_, patch)), formats::FailsWith(message));
  }
  std::string bytes = SafetensorsOf(shapes_);
  --bytes[0];
  EXPECT_THAT(OpenWith(bytes), formats::FailsWith("its header describes"));
  bytes[7] = 1;
  EXPECT_THAT(OpenWith(bytes), formats::FailsWith("the header's length"));
}

TEST_F(HfFolder, TruncatedWeightsAreRefusedAndMutatedOnesAreRefusedOrReadInFull) {
  const std::string bytes = SafetensorsOf(shapes_);
  ASSERT_TRUE(Open().ok());
  for (size_t size = 0; size < bytes.size(); ++size) {
    folder_.Write("model.safetensors", bytes.substr(0, size));
    EXPECT_THAT(OpenCheckpoint(folder_.path()), formats::FailsWith("truncated")) << size;
  }
  std::mt19937 random(1);
  int opened = 0;
  for (int i = 0; i < 3000; ++i) {
    folder_.Write("model.safetensors",
                  formats::Mutated(bytes, bytes.size(), "01289-,[]\"", random));
    opened += formats::OpenedAndReads(OpenCheckpoint(folder_.path()));
  }
  EXPECT_THAT(opened, testing::AllOf(testing::Gt(10), testing::Lt(2900)));
}

TEST_F(HfFolder, ShardsAreJoinedAndMustLieInTheFolder) {
  ASSERT_TRUE(Open().ok());
  std::filesystem::remove(folder_.path() / "model.safetensors");
  shapes_.erase("model.norm.weight");
  folder_.Write("a.safetensors", SafetensorsOf(shapes_));
  folder_.Write("b.safetensors", SafetensorsOf({{"model.norm.weight", {2}}}));
  folder_.Write("c.safetensors", SafetensorsOf(shapes_));
  const auto open = [this](const char* second) {
    const json index = {{"weight_map", {{"x", "a.safetensors"}, {"model.norm.weight", second}}}};
    folder_.Write("model.safetensors.index.json", index.dump());
    return OpenCheckpoint(folder_.path());
  };
  EXPECT_THAT(Values(*open("b.safetensors").value(), "output_norm.weight"), ElementsAre(0, 1));
  EXPECT_THAT(open("c.safetensors"), formats::FailsWith("in another shard too"));
  EXPECT_THAT(open("d.safetensors"), formats::FailsWith("d.safetensors: No such file"));
  EXPECT_THAT(open("../b.safetensors"), formats::FailsWith("in the same folder"));
}

TEST(JsonFile, ReadsWhatPythonAndWindowsWrite) {
  EXPECT_EQ(
      formats::ParseJson("\xEF\xBB\xBF[NaN, -Infinity, \"NaN \\\" Infinity\"]\r\n").value().dump(),
      R"([null,null,"NaN \" Infinity"])");
}

TEST(JsonFile, EnforcesItsLimitsAndLocatesErrors) {
  EXPECT_TRUE(formats::ParseJson(std::string(64, '[') + std::string(64, ']')).ok());
  EXPECT_TRUE(formats::ParseJson('"' + std::string(100, '[') + '"').ok());
  EXPECT_THAT(formats::ParseJson(std::string(65, '[')), formats::FailsWith("nested more than 64"));
  EXPECT_THAT(formats::ParseJson(std::string(formats::kMaxJsonValues + 1, ',')),
              formats::FailsWith("8000000 values"));
  EXPECT_THAT(formats::ParseJson("{\n\"a\": 1,}"), formats::FailsWith("line 2"));
  EXPECT_THAT(formats::ParseJson("\"\\"), formats::FailsWith("not valid JSON"));
  const formats::ScratchFolder folder;
  const auto path = folder.Write("list.json", "[]");
  EXPECT_THAT(formats::ReadJsonFile(path), formats::FailsWith("list.json: expected a JSON object"));
  std::filesystem::resize_file(path, formats::kMaxJsonBytes + 1);
  EXPECT_THAT(formats::ReadJsonFile(path), formats::FailsWith("the limit is"));
}

}  // namespace
}  // namespace ropewalk::models
