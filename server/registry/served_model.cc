#include "server/registry/served_model.h"

#include <utility>

#include "base/log.h"
#include "server/registry/generation_support.h"

namespace ropewalk::server::registry {
namespace {

StatusOr<chat::ChatTemplate> ParseChatTemplate(const std::string& name,
                                               const text::Tokenizer& tokenizer) {
  if (tokenizer.chat_template().empty()) {
    return FailedPrecondition("{} has no chat template; send a raw prompt instead", name);
  }
  auto parsed = chat::ChatTemplate::Parse(tokenizer.chat_template(), tokenizer.template_tokens());
  if (parsed.ok()) return parsed;
  Status error =
      FailedPrecondition("{} takes raw prompts only, as its chat template is unusable: {}", name,
                         Message(parsed.status()));
  LogWarning("{}", Message(error));
  return error;
}

std::optional<chat::ChatTemplate> ParseToolTemplate(const std::string& name,
                                                    const text::Tokenizer& tokenizer) {
  if (tokenizer.tool_template().empty()) return std::nullopt;
  auto parsed = chat::ChatTemplate::Parse(tokenizer.tool_template(), tokenizer.template_tokens());
  if (parsed.ok()) return *std::move(parsed);
  LogWarning("{} gets tools through its default template, as its tool_use one is unusable: {}",
             name, Message(parsed.status()));
  return std::nullopt;
}

}  // namespace

std::string ServedModel::fingerprint() const {
  if (generation) return generation->fingerprint.ToString();
  return fmt::format("{}-{:08x}", info().fingerprint, tokenizer->digest() >> 32);
}

int64_t ServedModel::memory_bytes() const { return info().memory_bytes; }

std::shared_ptr<ServedModel> AssembleModel(std::string name,
                                           std::unique_ptr<text::Tokenizer> tokenizer,
                                           std::unique_ptr<engine::Engine> engine,
                                           GenerationSettings settings) {
  const int vocab_size = engine->info().vocab_size;
  if (tokenizer->vocab_size() > vocab_size) {
    LogWarning("the tokenizer has {} tokens and the model {}; prompts with the rest are refused",
               tokenizer->vocab_size(), vocab_size);
  }
  auto model = std::make_shared<ServedModel>();
  for (const TokenId id : tokenizer->end_ids()) {
    if (id < vocab_size) model->end_tokens.push_back(id);
  }
  if (settings.chat_template) {
    model->chat_template = *std::move(settings.chat_template);
  } else {
    model->chat_template = ParseChatTemplate(name, *tokenizer);
    model->tool_template = ParseToolTemplate(name, *tokenizer);
  }
  model->sampling_defaults = std::move(settings.sampling_defaults);
  model->name = std::move(name);
  model->tokenizer = std::move(tokenizer);
  model->engine = std::move(engine);
  model->generation = std::make_shared<GenerationSupport>(*model, settings.grammar_cache_bytes);
  return model;
}

std::shared_ptr<ServedModel> AssembleEncoder(std::string name,
                                             std::unique_ptr<text::Tokenizer> tokenizer,
                                             std::unique_ptr<engine::Engine> engine) {
  auto model = std::make_shared<ServedModel>();
  model->chat_template = FailedPrecondition("{} is an encoder and has no chat template", name);
  model->name = std::move(name);
  model->tokenizer = std::move(tokenizer);
  model->engine = std::move(engine);
  return model;
}

}  // namespace ropewalk::server::registry
