#include "tests/support/engine_harness.h"

#include <bit>
#include <cstdlib>
#include <filesystem>
#include <latch>
#include <utility>

#include "runtime/kv/kv_cache.h"
#include "runtime/models/model.h"

namespace ropewalk {

std::vector<TokenId> Answer::ids() const {
  std::vector<TokenId> ids;
  ids.reserve(tokens.size());
  for (const engine::ScoredToken& token : tokens) ids.push_back(token.id);
  return ids;
}

std::vector<uint32_t> Answer::AllBits() const {
  std::vector<uint32_t> bits;
  const auto add = [&](TokenId id, float logprob) {
    bits.insert(bits.end(), {static_cast<uint32_t>(id), std::bit_cast<uint32_t>(logprob)});
  };
  for (const std::vector<engine::ScoredToken>* part : {&prompt, &tokens}) {
    for (const engine::ScoredToken& token : *part) {
      add(token.id, token.logprob);
      for (const engine::TokenLogprob& top : token.top) add(top.id, top.logprob);
    }
  }
  for (const float value : embedding) bits.push_back(std::bit_cast<uint32_t>(value));
  return bits;
}

Call::Call(engine::Engine& engine, engine::EngineRequest request)
    : handle_(engine.Submit(std::move(request), [told = told_] { told->Ring(); }).value()) {}

Answer Call::Finish() {
  Answer answer;
  while (true) {
    told_->WaitUntil(Clock::time_point::max());
    const engine::EngineOutput output = handle_->Read();
    answer.prompt.insert(answer.prompt.end(), output.prompt.begin(), output.prompt.end());
    answer.tokens.insert(answer.tokens.end(), output.tokens.begin(), output.tokens.end());
    if (output.end) {
      answer.end = *output.end;
      answer.embedding = output.embedding;
      answer.cached_tokens = output.cached_tokens;
      answer.dropped_tokens = output.dropped_tokens;
      return answer;
    }
  }
}

std::vector<Answer> GenerateTogether(engine::Engine& engine,
                                     const std::vector<engine::EngineRequest>& requests) {
  std::vector<Call> calls;
  const auto sent = std::make_shared<std::latch>(1);
  const auto send = [&, sent] {
    for (const engine::EngineRequest& request : requests) calls.emplace_back(engine, request);
    sent->count_down();
  };
  const auto first = engine.Submit({.prompt = {0}, .max_tokens = 1}, send).value();
  sent->wait();
  std::vector<Answer> answers;
  answers.reserve(calls.size());
  for (Call& call : calls) answers.push_back(call.Finish());
  return answers;
}

void SlideEverySecondLayer(MemoryCheckpoint& model, int window) {
  const models::ModelConfig config = models::ReadModelConfig(model).value();
  std::vector<bool> slides(model.metadata().GetInt(config.architecture + ".block_count").value());
  for (size_t layer = 0; layer < slides.size(); layer += 2) slides[layer] = true;
  model.settings().Set(config.architecture + ".attention.sliding_window", window);
  model.settings().Set(config.architecture + ".attention.sliding_window_pattern", slides);
}

ModelPair::ModelPair(RandomModelShape shape, int target_layers) {
  shape.layers = shape.architecture.starts_with("qwen35") ? 2 : 1;
  const bool has_head = std::exchange(shape.has_head, false);
  draft = RandomModel(shape);
  shape.has_head = has_head;
  shape.layers = target_layers;
  target = RandomModel(shape);
  for (const formats::TensorInfo& tensor :
       std::vector(target.tensors().begin(), target.tensors().end())) {
    std::vector<float> values = target.Values(tensor.name);
    const auto is = [&](const char* part) { return tensor.name.find(part) != std::string::npos; };
    if (const formats::TensorInfo* own = draft.Find(tensor.name)) {
      if (own->shape == tensor.shape) draft.Put(tensor, values);
    } else if (is("attn_output") || is("ffn_down") || is("ssm_out") || is("post_")) {
      for (float& value : values) value /= 32;
      target.Put(tensor, values);
    }
  }
}

Status RotatingConstraint::FillMask(std::span<uint32_t> mask) {
  if (before_mask_) RW_RETURN_IF_ERROR(before_mask_());
  for (int token = 0; token < 32 * std::ssize(mask); ++token) {
    if (token % 3 != banned_) mask[token / 32] |= 1U << token % 32;
  }
  return OkStatus();
}

Status RotatingConstraint::Accept(int32_t token) {
  if (left_-- == 0 || token % 3 == banned_) return InvalidArgument("{} is not allowed", token);
  banned_ = token % 3;
  return OkStatus();
}

TemporaryFolder::TemporaryFolder() : path(std::filesystem::temp_directory_path() / "rw-XXXXXX") {
  if (mkdtemp(path.data()) == nullptr) std::abort();
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path, ignored);
}

std::vector<TokenId> RandomTokens(check::Random& random, int count, int vocab_size) {
  std::vector<TokenId> tokens(count);
  for (TokenId& token : tokens) token = check::Between(random, 0, vocab_size - 1);
  return tokens;
}

int64_t KvBytes(const formats::Checkpoint& model, int tokens, DType kv_type) {
  const KvLayout layout = models::ReadModelConfig(model).value().needs.kv_layout(kv_type);
  const int for_states = DivideUp(kv::kStatesToRun * layout.state_pages(), layout.groups);
  return layout.page_bytes() * layout.groups * (DivideUp(tokens, kPageTokens) + for_states);
}

}  // namespace ropewalk
