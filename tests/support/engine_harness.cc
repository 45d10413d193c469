#include "tests/support/engine_harness.h"

#include <bit>
#include <utility>

#include "runtime/models/config.h"

namespace ropewalk {

std::vector<TokenId> Answer::ids() const {
  std::vector<TokenId> ids;
  ids.reserve(tokens.size());
  for (const ScoredToken& token : tokens) ids.push_back(token.id);
  return ids;
}

std::vector<uint32_t> Answer::AllBits() const {
  std::vector<uint32_t> bits;
  const auto add = [&](TokenId id, float logprob) {
    bits.insert(bits.end(), {static_cast<uint32_t>(id), std::bit_cast<uint32_t>(logprob)});
  };
  for (const std::vector<ScoredToken>* part : {&prompt, &tokens}) {
    for (const ScoredToken& token : *part) {
      add(token.id, token.logprob);
      for (const TokenLogprob& top : token.top) add(top.id, top.logprob);
    }
  }
  return bits;
}

Call::Call(Engine& engine, EngineRequest request)
    : handle_(engine.Submit(std::move(request), [told = told_] { told->Ring(); }).value()) {}

Answer Call::Finish() {
  Answer answer;
  while (true) {
    told_->WaitUntil(Clock::time_point::max());
    const EngineOutput output = handle_->Read();
    answer.prompt.insert(answer.prompt.end(), output.prompt.begin(), output.prompt.end());
    answer.tokens.insert(answer.tokens.end(), output.tokens.begin(), output.tokens.end());
    if (output.end) {
      answer.end = *output.end;
      return answer;
    }
  }
}

std::vector<TokenId> RandomTokens(Random& random, int count, int vocab_size) {
  std::vector<TokenId> tokens(count);
  for (TokenId& token : tokens) token = Between(random, 0, vocab_size - 1);
  return tokens;
}

int64_t KvBytes(const Checkpoint& model, int tokens, DType kv_type) {
  return ReadModelConfig(model).value().kv_layout(kv_type).page_bytes() *
         DivideUp(tokens, kPageTokens);
}

}  // namespace ropewalk
