#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/status.h"
#include "runtime/engine/engine.h"
#include "runtime/text/chat/chat_template.h"
#include "runtime/text/tokenizer/tokenizer.h"
#include "server/registry/sampling_fields.h"

namespace ropewalk::server::registry {

struct GenerationSupport;

// Everything that a request needs from a model. Thread-safe.
struct ServedModel {
  std::string name;
  std::string commit;  // empty unless it is from the hub
  std::unique_ptr<text::Tokenizer> tokenizer;
  StatusOr<chat::ChatTemplate> chat_template;       // the error is what a chat request is told
  std::optional<chat::ChatTemplate> tool_template;  // in its place, for a chat with tools
  SamplingFields sampling_defaults;
  std::vector<TokenId> end_tokens;  // those of the tokenizer's that the model can produce
  std::shared_ptr<GenerationSupport> generation;
  std::unique_ptr<engine::Engine> engine;

  const engine::EngineInfo& info() const { return engine->info(); }
  engine::EngineStats stats() const { return engine->stats(); }
  models::ModelJob made_for() const { return info().embedding->made_for; }
  std::string fingerprint() const;
  // What it counts for in the memory budget.
  int64_t memory_bytes() const;
};

// Keeps a model loaded for as long as a request uses it.
using ModelHandle = std::shared_ptr<const ServedModel>;

struct GenerationSettings {
  std::optional<chat::ChatTemplate> chat_template;  // replaces the tokenizer's templates
  SamplingFields sampling_defaults;
  size_t grammar_cache_bytes = 0;  // the newest grammar is kept in any case
};

// A chat template that is missing or broken leaves a model that takes raw prompts only.
std::shared_ptr<ServedModel> AssembleModel(std::string name,
                                           std::unique_ptr<text::Tokenizer> tokenizer,
                                           std::unique_ptr<engine::Engine> engine,
                                           GenerationSettings settings = {});

std::shared_ptr<ServedModel> AssembleEncoder(std::string name,
                                             std::unique_ptr<text::Tokenizer> tokenizer,
                                             std::unique_ptr<engine::Engine> engine);

}  // namespace ropewalk::server::registry
