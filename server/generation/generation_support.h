#pragma once

#include <memory>

#include "runtime/text/grammar/grammar_cache.h"
#include "runtime/text/tools/dialect.h"
#include "server/core/served_model.h"
#include "server/generation/fingerprint.h"

namespace ropewalk {

// What generation keeps for one model. Thread-safe.
struct GenerationSupport {
  // The model's tokenizer must outlive this.
  GenerationSupport(const ServedModel& model, size_t grammar_cache_bytes);

  const std::string template_sources;  // of both templates
  const Fingerprint fingerprint;
  const ChatDialect dialect;
  const ChatDialect tool_dialect;
  grammar::GrammarCache grammars;
};

}  // namespace ropewalk
