// The settings that say how a model is run.
#include <absl/strings/ascii.h>

#include <algorithm>
#include <array>

#include "kernels/discovery/devices.h"
#include "runtime/engine/validate.h"
#include "runtime/hub/hub.h"
#include "runtime/models/model.h"
#include "server/cli/setting_rows.h"

namespace ropewalk::server::cli {
namespace {

template <int engine::EngineOptions::* kOption>
Status ReadInRange(SettingValue value, engine::EngineOptions& engine) {
  constexpr engine::OptionRange kRange =
      *std::ranges::find(engine::kOptionRanges, kOption, &engine::OptionRange::option);
  return ReadInt(value, kRange.least, kRange.most, engine.*kOption);
}

Status ReadDevice(SettingValue value, engine::EngineOptions& engine) {
  engine.device = absl::AsciiStrToLower(value);
  return kernels::discovery::ParseDevice(engine.device).status();
}

Status ReadKvType(SettingValue value, engine::EngineOptions& engine) {
  RW_ASSIGN_OR_RETURN(const int type, ReadWord(value, {"f16", "f32", "q8_0"}));
  engine.kv_type = std::array{DType::kF16, DType::kF32, DType::kQ8_0}[type];
  return OkStatus();
}

Status ReadStreamStep(SettingValue value, engine::EngineOptions& engine) {
  engine.stream_step_ms.reset();
  if (absl::AsciiStrToLower(value) == "auto") return OkStatus();
  const Status read = ReadInt(value, 0, 60'000, engine.stream_step_ms.emplace());
  return read.ok() ? read : InvalidArgument("{}, or auto", Message(read));
}

Status ReadDraftModel(SettingValue value, engine::EngineOptions& engine) {
  engine.open_draft_model = nullptr;
  const std::string word = absl::AsciiStrToLower(value);
  engine.own_drafts = word == "auto" ? std::nullopt : std::optional(word == "own");
  if (word == "auto" || word == "own" || word == "none") return OkStatus();
  engine.open_draft_model =
      [source = value](
          const engine::EngineOptions& options) -> StatusOr<std::unique_ptr<formats::Checkpoint>> {
    hub::HubOptions hub;
    hub.cancelled = options.abandon_load;
    hub.check = [](const formats::Checkpoint& outline) {
      return models::ReadModelConfig(outline).status();
    };
    RW_ASSIGN_OR_RETURN(const hub::FoundModel found, hub::ResolveModel(source, hub));
    return models::OpenCheckpoint(found.path);
  };
  return OkStatus();
}

Status ReadRopeScaling(SettingValue value, engine::EngineOptions& engine) {
  engine.rope.scaling = absl::AsciiStrToLower(value);
  return ReadWord(value, {"none", "linear", "yarn", "llama3", "longrope"}).status();
}

template <double models::RopeOverrides::* kMember,
          int64_t kMost = models::RopeOverrides::kMaxFactor>
Status ReadRopeNumber(SettingValue value, engine::EngineOptions& engine) {
  return ReadNumber(value, 1, kMost, engine.rope.*kMember);
}

Status ReadRopeContext(SettingValue value, engine::EngineOptions& engine) {
  return ReadInt(value, 1, models::RopeOverrides::kMaxContext, engine.rope.original_context);
}

constexpr Setting<engine::EngineOptions> kSettings[] = {
    {"device", ReadDevice, "auto, cpu or cuda[:N] (default: auto, a GPU if there is one)"},
    {"threads", ReadInRange<&engine::EngineOptions::threads>,
     "Compute threads (default: the cores that the process may use)"},
    {"max-context", IntMember<&engine::EngineOptions::max_context, 0, 1 << 24>,
     "Tokens of prompt and output together (default: the model's own)"},
    {"kv-cache-size", SizeMember<&engine::EngineOptions::kv_cache_bytes>,
     "Memory for the KV cache, such as 2GiB (default: planned from what is free)"},
    {"kv-type", ReadKvType, "f16, f32 or q8_0 (default: f16)"},
    {"max-batch-tokens", ReadInRange<&engine::EngineOptions::max_batch_tokens>,
     "Tokens in one step (default: 512)"},
    {"stream-step-ms", ReadStreamStep,
     "While streams are open, cut prompts so that a step takes about this long; 0 is no limit "
     "(default: auto, from 25 to 100 by the model's speed)",
     kServeOnly},
    {"max-sequences", ReadInRange<&engine::EngineOptions::max_sequences>,
     "Sequences that run at once (default: 64)", kServeOnly},
    {"max-queue", ReadInRange<&engine::EngineOptions::max_queue>,
     "Sequences that may wait; more are refused (default: 1024)", kServeOnly},
    {"prefix-cache", BoolMember<&engine::EngineOptions::prefix_cache>,
     "Whether requests reuse the pages of a common prefix (default: on)", kServeOnly},
    {"spill-memory", SizeMember<&engine::EngineOptions::spill_memory_bytes>,
     "Host memory for pages evicted from the KV cache (default: 0)", kServeOnly},
    {"spill-dir", TextMember<&engine::EngineOptions::spill_folder>,
     "A folder for pages evicted from the KV cache, which survives a restart", kServeOnly},
    {"spill-dir-size", SizeMember<&engine::EngineOptions::spill_folder_bytes>,
     "The most that the spill folder holds (default: 4GiB)", kServeOnly},
    {"prompt-lookup", BoolMember<&engine::EngineOptions::prompt_lookup>,
     "Whether to speculate on text that repeats earlier text, or that a format forces (default: "
     "on)",
     kServeOnly},
    {"draft-model", ReadDraftModel,
     "A smaller model with the same tokenizer to speculate with, own for the model's "
     "prediction head, or none (default: auto, the head if there is one)",
     kServeOnly},
    {"draft-tokens", ReadInRange<&engine::EngineOptions::max_draft_tokens>,
     "The most tokens that a sequence guesses in a step (default: 15)", kServeOnly},
    {"rope-scaling", ReadRopeScaling,
     "none, linear, yarn, llama3 or longrope (default: the model's own)"},
    {"rope-factor", ReadRopeNumber<&models::RopeOverrides::factor>,
     "How many times longer the scaling makes the context"},
    {"rope-original-context", ReadRopeContext, "The context before scaling"},
    {"rope-base", ReadRopeNumber<&models::RopeOverrides::base, models::RopeOverrides::kMaxBase>,
     "The base of RoPE's frequencies"},
    {"rope-alpha", ReadRopeNumber<&models::RopeOverrides::alpha>, "NTK scaling of that base"},
};

}  // namespace

std::span<const Setting<engine::EngineOptions>> EngineSettings() { return kSettings; }

}  // namespace ropewalk::server::cli
