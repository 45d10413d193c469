#include "server/cli/engine_settings.h"

#include <absl/strings/ascii.h>

#include "kernels/devices.h"

namespace ropewalk {
namespace {

constexpr bool kServeOnly = true;

Status ReadDevice(SettingValue value, EngineOptions& engine) {
  engine.device = absl::AsciiStrToLower(value);
  return ParseDevice(engine.device).status();
}

Status ReadKvType(SettingValue value, EngineOptions& engine) {
  const std::string type = absl::AsciiStrToLower(value);
  if (type == "q8_0") return Unimplemented("a q8_0 KV cache is not supported yet; use f16 or f32");
  if (type != "f16" && type != "f32") return InvalidArgument("it must be f16 or f32");
  engine.kv_type = type == "f16" ? DType::kF16 : DType::kF32;
  return OkStatus();
}

constexpr Setting<EngineOptions> kSettings[] = {
    {"device", ReadDevice, "auto, cpu or cuda[:N] (default: auto, a GPU if there is one)"},
    {"threads", IntMember<&EngineOptions::threads, 0, 1024>,
     "Compute threads (default: the cores that the process may use)"},
    {"max-context", IntMember<&EngineOptions::max_context, 0, 1 << 24>,
     "Tokens of prompt and output together (default: the model's own)"},
    {"kv-cache-size", SizeMember<&EngineOptions::kv_cache_bytes>,
     "Memory for the KV cache, such as 2GiB (default: planned from what is free)"},
    {"kv-type", ReadKvType, "f16 or f32 (default: f16)"},
    {"max-batch-tokens", IntMember<&EngineOptions::max_batch_tokens, 1, 1 << 16>,
     "Tokens in one step (default: 512)"},
    {"max-sequences", IntMember<&EngineOptions::max_sequences, 1, 4096>,
     "Sequences that run at once (default: 64)", kServeOnly},
    {"max-queue", IntMember<&EngineOptions::max_queue, 0, 1 << 20>,
     "Sequences that may wait; more are refused (default: 1024)", kServeOnly},
};

}  // namespace

std::span<const Setting<EngineOptions>> EngineSettings() { return kSettings; }

}  // namespace ropewalk
