#include <absl/strings/ascii.h>

#include <algorithm>

#include "ropewalk/v1/model.pb.h"
#include "server/grpc/services.h"
#include "server/registry/model_options.h"

namespace ropewalk::server::rpc {
namespace {

constexpr size_t kMaxNameBytes = 256;

void Describe(const registry::ServedModel& model, v1::Model& message) {
  const engine::EngineInfo& info = model.info();
  message.set_name(model.name);
  message.set_state("loaded");
  message.set_commit(model.commit);
  message.set_architecture(info.architecture);
  message.set_fingerprint(model.fingerprint());
  message.set_parameters(info.parameters);
  message.set_weight_bytes(info.weight_bytes);
  message.set_memory_bytes(model.memory_bytes());
  message.set_vocab_size(info.vocab_size);
  message.set_max_context(info.max_context);
  message.set_kv_cache_bytes(info.kv_cache_bytes);
  message.set_kv_cache_tokens(info.kv_cache_tokens);
  message.set_kv_type(absl::AsciiStrToLower(std::string(Info(info.kv_type).name)));
  message.set_has_chat_template(model.chat_template.ok());
  message.mutable_end_token_ids()->Add(model.end_tokens.begin(), model.end_tokens.end());
}

Status ApplyOverrides(const v1::LoadModelRequest& request, registry::ModelOptions& options) {
  if (request.max_context() < 0 || request.kv_cache_bytes() < 0) {
    return InvalidArgument("max_context is {} and kv_cache_bytes is {}; neither may be negative",
                           request.max_context(), request.kv_cache_bytes());
  }
  if (request.has_max_context()) options.engine.max_context = request.max_context();
  if (request.has_kv_cache_bytes()) options.engine.kv_cache_bytes = request.kv_cache_bytes();
  if (request.has_quantize()) options.quantize.reset();
  if (request.quantize().empty()) return OkStatus();
  const StatusOr<quantize::QuantPreset> preset = quantize::ParseQuantPreset(request.quantize());
  if (preset.ok()) options.quantize = *preset;
  return WithContext(preset.status(), "quantize");
}

v1::GetServerInfoResponse GetServerInfo(const Call& call,
                                        const v1::GetServerInfoRequest& /*request*/) {
  v1::GetServerInfoResponse response;
  response.set_version(ROPEWALK_VERSION);
  response.set_ready(call.server().models.Readiness().ok());
  if (const std::vector<registry::ModelHandle> models = call.server().models.List();
      !models.empty()) {
    const engine::EngineInfo& info = models.front()->info();
    response.set_device(info.device);
    *(info.device == "cpu" ? response.mutable_simd_target() : response.mutable_gpu_name()) =
        info.device_name;
    response.set_threads(info.threads);
  }
  return response;
}

v1::ListModelsResponse ListModels(const Call& call, const v1::ListModelsRequest& /*request*/) {
  v1::ListModelsResponse response;
  for (const registry::ModelRegistry::Listing& listing : call.server().models.Catalog()) {
    v1::Model& message = *response.add_models();
    message.set_name(listing.name);
    message.set_state(listing.loading ? "loading" : listing.available ? "standby" : "unloaded");
    if (listing.model != nullptr) Describe(*listing.model, message);
  }
  return response;
}

Status CheckControl(const registry::ModelSources& sources) {
  if (sources.enabled()) return OkStatus();
  return PermissionDenied(
      "loading and unloading by RPC is off; --model-dir or --allowed-hub-models turns it on");
}

StatusOr<registry::ModelOptions> OptionsFor(const v1::LoadModelRequest& request,
                                            registry::ModelRegistry& models,
                                            const registry::ModelSources& sources,
                                            const registry::ModelOptions& defaults) {
  std::string name = request.name();
  if (name.size() > kMaxNameBytes || std::ranges::any_of(name, absl::ascii_iscntrl)) {
    return InvalidArgument("name must be at most {} bytes, with no control characters",
                           kMaxNameBytes);
  }
  std::string source;
  if (!request.source().empty()) {
    RW_ASSIGN_OR_RETURN(source, sources.Confine(request.source()));
    if (name.empty()) name = registry::ModelName({source});
  }
  if (name.empty()) return InvalidArgument("give a source, a name, or both");
  const std::optional<registry::ModelOptions> known = models.OptionsOf(name);
  if (!known && source.empty()) {
    return NotFound("there is no model \"{}\" to load again; give a source", Excerpt(name));
  }
  registry::ModelOptions options = known.value_or(defaults);
  options.name = name;
  if (!known) options.chat_template.clear();  // it was written for another model
  if (!source.empty()) options.source = source;
  RW_RETURN_IF_ERROR(ApplyOverrides(request, options));
  return options;
}

// For a worker thread, since the model folder may be slow to read.
Status StartLoad(const Call& call, const Payload& payload, const registry::ModelSources& sources,
                 const registry::ModelOptions& defaults) {
  registry::ModelRegistry& models = call.server().models;
  RW_RETURN_IF_ERROR(CheckControl(sources));
  RW_ASSIGN_OR_RETURN(const auto request, payload.Parse<v1::LoadModelRequest>());
  RW_ASSIGN_OR_RETURN(registry::ModelOptions options,
                      OptionsFor(request, models, sources, defaults));
  models.Load(std::move(options), [call](const StatusOr<registry::ModelHandle>& model) {
    if (!model.ok()) return call.Finish(model.status());
    v1::LoadModelResponse response;
    Describe(**model, *response.mutable_model());
    call.Reply(response, {(*model)->name});
  });
  return OkStatus();
}

}  // namespace

Service ModelService(const registry::ModelSources& sources,
                     const registry::ModelOptions& defaults) {
  const auto load = [&](const Call& call, const Payload& payload) {
    call.server().dispatcher.Run(call.caller(), payload.size(), [&, call, payload] {
      const Status started = StartLoad(call, payload, sources, defaults);
      if (!started.ok()) call.Finish(started);
    });
  };
  const auto unload =
      [&](const Call& call,
          const v1::UnloadModelRequest& request) -> StatusOr<v1::UnloadModelResponse> {
    RW_RETURN_IF_ERROR(CheckControl(sources));
    RW_RETURN_IF_ERROR(call.server().models.Unload(request.name()));
    return v1::UnloadModelResponse();
  };
  return {"ropewalk.v1.ModelService",
          {Quick<v1::GetServerInfoRequest>("GetServerInfo", Access::kKey, GetServerInfo),
           Quick<v1::ListModelsRequest>("ListModels", Access::kKey, ListModels),
           OneMessage("LoadModel", Access::kAdmin, load),
           Quick<v1::UnloadModelRequest>("UnloadModel", Access::kAdmin, unload)}};
}

}  // namespace ropewalk::server::rpc
