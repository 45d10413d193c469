#include "server/generation/generation_support.h"

namespace ropewalk {

GenerationSupport::GenerationSupport(const ServedModel& model, size_t grammar_cache_bytes)
    : fingerprint(Fingerprint::Of(model.info(), *model.tokenizer)),
      dialect(model.chat_template.ok()
                  ? DetectDialect(*model.chat_template, model.tokenizer->chat_template())
                  : ChatDialect()),
      grammars(*model.tokenizer, model.engine ? model.engine->info().vocab_size : 0,
               grammar_cache_bytes) {}

}  // namespace ropewalk
