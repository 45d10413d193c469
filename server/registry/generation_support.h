#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

#include "base/status.h"
#include "runtime/engine/engine.h"
#include "runtime/text/chat/dialect.h"
#include "runtime/text/grammar/matcher.h"
#include "runtime/text/tokenizer/tokenizer.h"
#include "server/registry/served_model.h"

namespace ropewalk::server::registry {

// What an answer's bits depend on, beside its request. A resume gives it back, and is then exact.

// As text, ENGINE-TOKENIZER-TEMPLATE-cCONTEXT, and then -dTIME if there is one.
struct Fingerprint {
  std::string model;  // the engine's, and that of the tokenizer and the sampling defaults
  std::string chat_template;
  int context = 0;
  // What the template was told, in local time: 20260301, or 20260301T093000 if it shows the hour.
  std::string time;

  static Fingerprint Of(const engine::EngineInfo& engine, const text::Tokenizer& tokenizer,
                        const std::string& templates, const std::string& sampling_defaults);
  static std::optional<Fingerprint> Parse(std::string_view text);
  std::string ToString() const;
};

// The present, as finely as this template can show it. Empty if it never asks.
std::string TemplateTime(std::string_view chat_template);
// The moment at which this machine's clock shows that time.
StatusOr<std::chrono::system_clock::time_point> ReadTemplateTime(const std::string& time);

// What generation keeps for one model. Thread-safe.
struct GenerationSupport {
  // The model's tokenizer must outlive this.
  GenerationSupport(const ServedModel& model, size_t grammar_cache_bytes);

  const std::string template_sources;  // of both templates
  const Fingerprint fingerprint;
  const chat::ChatDialect dialect;
  const chat::ChatDialect tool_dialect;
  grammar::GrammarCache grammars;
};

}  // namespace ropewalk::server::registry
