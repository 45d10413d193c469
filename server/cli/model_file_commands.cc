// The commands that work on model files and need no server.
#include <csignal>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <string>
#include <system_error>
#include <utility>

#include "base/log.h"
#include "base/system.h"
#include "runtime/engine/validate.h"
#include "runtime/formats/checkpoint.h"
#include "runtime/formats/describe.h"
#include "runtime/formats/gguf.h"
#include "runtime/formats/progress.h"
#include "runtime/hub/hub.h"
#include "runtime/quantize/quantize.h"
#include "runtime/text/tokenizer/gguf_conventions.h"
#include "server/cli/commands.h"

namespace ropewalk::server::cli {
namespace {

namespace fs = std::filesystem;

constexpr const char* kModelHelp = "A GGUF file, a Hugging Face folder, or a hub id";

struct InspectArguments {
  std::string model;
  bool json = false;
  bool tensors = false;
};

struct QuantizeArguments {
  std::string model;
  std::string output;
  std::string type = "Q4_K_M";
  int threads = 0;
};

Status Inspect(const InspectArguments& arguments) {
  RW_ASSIGN_OR_RETURN(const hub::FoundModel found, hub::ResolveModel(arguments.model));
  RW_ASSIGN_OR_RETURN(const std::unique_ptr<formats::Checkpoint> model,
                      models::OpenCheckpoint(found.path));
  const auto describe = arguments.json ? formats::DescribeAsJson : formats::DescribeAsText;
  if (std::fputs(describe(*model, found.path, arguments.tensors).c_str(), stdout) < 0 ||
      std::fflush(stdout) != 0) {
    return FailedPrecondition("cannot write to standard output");
  }
  return OkStatus();
}

void WarnOfRareKeys(const formats::Metadata& metadata) {
  const std::string architecture = metadata.GetString("general.architecture").value_or("");
  // These architectures always have a window, so every program reads it.
  if (architecture.starts_with("gemma") || architecture == "gpt-oss") return;
  for (const char* key : {"attention.sliding_window", "rope.scaling.alpha",
                          "rope.scaling.yarn_attn_factor", "rope.scaling.yarn_truncate"}) {
    if (metadata.Find(architecture + "." + key) == nullptr) continue;
    LogWarning("the file has {}, which other programs may ignore for a {} model", key,
               architecture);
  }
}

// The keys of the new file. A Hugging Face model's tokenizer has to move into them.
StatusOr<formats::Metadata> StandaloneMetadata(const formats::Checkpoint& model) {
  formats::Metadata metadata = model.metadata();
  if (!model.folder()) return metadata;
  RW_ASSIGN_OR_RETURN(const std::string architecture, metadata.GetString("general.architecture"));
  RW_ASSIGN_OR_RETURN(const int64_t vocab_size, metadata.GetInt(architecture + ".vocab_size"));
  if (const int64_t rows = model.Find("token_embd.weight")->rows(); rows != vocab_size) {
    return InvalidArgument("vocab_size is {}, but the token embedding has {} rows", vocab_size,
                           rows);
  }
  RW_RETURN_IF_ERROR(text::AddVocabulary(*model.folder(), vocab_size, metadata));
  return metadata;
}

volatile std::sig_atomic_t interrupted = 0;

Status Quantize(const QuantizeArguments& arguments) {
  RW_ASSIGN_OR_RETURN(const quantize::QuantPreset preset,
                      quantize::ParseQuantPreset(arguments.type));
  if (arguments.threads < 0 || arguments.threads > engine::kMaxThreads) {
    return InvalidArgument("--threads is {}; expected 0 to {}", arguments.threads,
                           engine::kMaxThreads);
  }
  hub::HubOptions hub;
  hub.check = [](const formats::Checkpoint& outline) {
    return StandaloneMetadata(outline).status();
  };
  RW_ASSIGN_OR_RETURN(const hub::FoundModel found, hub::ResolveModel(arguments.model, hub));
  if (std::error_code ignored; fs::equivalent(found.path, arguments.output, ignored)) {
    return InvalidArgument("the output {} is the model itself; choose another name",
                           arguments.output);
  }
  RW_ASSIGN_OR_RETURN(std::unique_ptr<formats::Checkpoint> model,
                      models::OpenCheckpoint(found.path));
  model = quantize::Quantized(std::move(model), preset,
                              arguments.threads > 0 ? arguments.threads : UsableCores());
  RW_ASSIGN_OR_RETURN(const formats::Metadata metadata, StandaloneMetadata(*model));
  if (model->folder()) WarnOfRareKeys(metadata);

  // Caught, so that the writer gets to remove its temporary file.
  for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, [](int) { interrupted = 1; });
  formats::ProgressMeter meter(
      fmt::format("writing {} as {}", arguments.output, quantize::QuantPresetName(preset)),
      /*enabled=*/true);
  return formats::WriteGguf(
      arguments.output, metadata, *model, [&meter](int64_t done, int64_t total) {
        meter.Update(done, total);
        return interrupted != 0 ? Cancelled("interrupted; nothing was written") : OkStatus();
      });
}

}  // namespace

Command InspectCommand() {
  const auto arguments = std::make_shared<InspectArguments>();
  return {"inspect",
          "Describe a model's settings and weights",
          {{"MODEL", &arguments->model, kModelHelp, true},
           {"--json", &arguments->json, "Print JSON"},
           {"--tensors", &arguments->tensors, "List every tensor"}},
          [arguments] { return Inspect(*arguments); }};
}

Command QuantizeCommand() {
  const auto arguments = std::make_shared<QuantizeArguments>();
  return {"quantize",
          "Write a model as a quantized GGUF file",
          {{"MODEL", &arguments->model, kModelHelp, true},
           {"OUTPUT", &arguments->output, "The GGUF file to write", true},
           {"--type", &arguments->type,
            "Q8_0, Q6_K, Q5_K_M, Q5_1, Q5_0, Q4_K_M, Q4_1, Q4_0, F16, BF16 or F32"},
           {"--threads", &arguments->threads, "Threads to use; 0 is one for each core"}},
          [arguments] { return Quantize(*arguments); }};
}

}  // namespace ropewalk::server::cli
