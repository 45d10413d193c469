#include "server/generation/generation_support.h"

#include "runtime/text/tools/template_probes.h"

namespace ropewalk {

GenerationSupport::GenerationSupport(const ServedModel& model, size_t grammar_cache_bytes)
    : template_sources((model.chat_template.ok() ? model.chat_template->source() : "") +
                       (model.tool_template ? model.tool_template->source() : "")),
      fingerprint(Fingerprint::Of(model.info(), *model.tokenizer, template_sources,
                                  model.sampling_defaults.ToString())),
      dialect(model.chat_template.ok() ? DetectDialect(*model.chat_template) : ChatDialect()),
      tool_dialect(model.tool_template ? DetectDialect(*model.tool_template) : ChatDialect()),
      grammars(*model.tokenizer, model.engine ? model.engine->info().vocab_size : 0,
               grammar_cache_bytes) {}

}  // namespace ropewalk
