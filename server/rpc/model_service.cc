#include <absl/strings/ascii.h>

#include <algorithm>

#include "ropewalk/v1/model.grpc.pb.h"
#include "server/core/model_sources.h"
#include "server/rpc/call.h"
#include "server/rpc/services.h"

namespace ropewalk {
namespace {

using grpc::CallbackServerContext;

constexpr size_t kMaxNameBytes = 256;

void Describe(const ServedModel& model, v1::Model& message) {
  const EngineInfo& info = model.info();
  message.set_name(model.name);
  message.set_state("loaded");
  message.set_architecture(info.architecture);
  message.set_fingerprint(info.fingerprint);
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

Status ApplyOverrides(const v1::LoadModelRequest& request, ModelOptions& options) {
  if (request.max_context() < 0 || request.kv_cache_bytes() < 0) {
    return InvalidArgument("max_context is {} and kv_cache_bytes is {}; neither may be negative",
                           request.max_context(), request.kv_cache_bytes());
  }
  if (request.has_max_context()) options.engine.max_context = request.max_context();
  if (request.has_kv_cache_bytes()) options.engine.kv_cache_bytes = request.kv_cache_bytes();
  if (request.has_quantize()) options.quantize.reset();
  if (request.quantize().empty()) return OkStatus();
  const StatusOr<QuantPreset> preset = ParseQuantPreset(request.quantize());
  if (preset.ok()) options.quantize = *preset;
  return WithContext(preset.status(), "quantize");
}

class ModelService final : public v1::ModelService::CallbackService {
 public:
  ModelService(const ServiceContext& context, const ModelSources& sources,
               const ModelOptions& defaults)
      : server_(context), sources_(sources), defaults_(defaults) {
    for (const char* rpc : {"GetServerInfo", "ListModels", "LoadModel", "UnloadModel"}) {
      server_.metrics.DeclareRpc(rpc);
    }
  }

  grpc::ServerUnaryReactor* GetServerInfo(CallbackServerContext* context,
                                          const v1::GetServerInfoRequest* /*request*/,
                                          v1::GetServerInfoResponse* response) override {
    const Call call("GetServerInfo", *context, server_);
    response->set_version(ROPEWALK_VERSION);
    response->set_ready(server_.models.Readiness().ok());
    if (const std::vector<ModelHandle> models = server_.models.List(); !models.empty()) {
      const EngineInfo& info = models.front()->info();
      response->set_device(info.device);
      *(info.device == "cpu" ? response->mutable_simd_target() : response->mutable_gpu_name()) =
          info.device_name;
      response->set_threads(info.threads);
    }
    return AnswerNow(call, *context, call.Authorize());
  }

  grpc::ServerUnaryReactor* ListModels(CallbackServerContext* context,
                                       const v1::ListModelsRequest* /*request*/,
                                       v1::ListModelsResponse* response) override {
    const Call call("ListModels", *context, server_);
    if (const Status allowed = call.Authorize(); !allowed.ok()) {
      return AnswerNow(call, *context, allowed);
    }
    for (const ModelRegistry::Listing& listing : server_.models.Catalog()) {
      v1::Model& message = *response->add_models();
      message.set_name(listing.name);
      message.set_state(listing.loading ? "loading" : listing.available ? "standby" : "unloaded");
      if (listing.model != nullptr) Describe(*listing.model, message);
    }
    return AnswerNow(call, *context, OkStatus());
  }

  grpc::ServerUnaryReactor* LoadModel(CallbackServerContext* context,
                                      const v1::LoadModelRequest* request,
                                      v1::LoadModelResponse* response) override {
    const Call call("LoadModel", *context, server_);
    if (const Status allowed = AdmitControl(call); !allowed.ok()) {
      return AnswerNow(call, *context, allowed);
    }
    grpc::ServerUnaryReactor* reactor = context->DefaultReactor();
    const auto finish = [call, reactor, response](const StatusOr<ModelHandle>& model) {
      if (model.ok()) Describe(**model, *response->mutable_model());
      reactor->Finish(call.End(model.status(), {response->model().name()}));
    };
    // On a worker, since the model folder may be slow to read.
    const Status queued =
        server_.dispatcher.Run(call.caller(), request->ByteSizeLong(), [this, request, finish] {
          StatusOr<ModelOptions> options = OptionsFor(*request);
          if (!options.ok()) return finish(options.status());
          server_.models.Load(*std::move(options), finish);
        });
    if (!queued.ok()) finish(queued);
    return reactor;
  }

  grpc::ServerUnaryReactor* UnloadModel(CallbackServerContext* context,
                                        const v1::UnloadModelRequest* request,
                                        v1::UnloadModelResponse* /*response*/) override {
    const Call call("UnloadModel", *context, server_);
    Status status = AdmitControl(call);
    if (status.ok()) status = server_.models.Unload(request->name());
    return AnswerNow(call, *context, status);
  }

 private:
  Status AdmitControl(const Call& call) const {
    RW_RETURN_IF_ERROR(call.Admit(Role::kAdmin));
    if (sources_.enabled()) return OkStatus();
    return PermissionDenied(
        "loading and unloading by RPC is off; --model-dir or --allowed-hub-models turns it on");
  }

  StatusOr<ModelOptions> OptionsFor(const v1::LoadModelRequest& request) const {
    std::string name = request.name();
    if (name.size() > kMaxNameBytes || std::ranges::any_of(name, absl::ascii_iscntrl)) {
      return InvalidArgument("name must be at most {} bytes, with no control characters",
                             kMaxNameBytes);
    }
    std::string source;
    if (!request.source().empty()) {
      RW_ASSIGN_OR_RETURN(source, sources_.Confine(request.source()));
      if (name.empty()) name = ModelName({source});
    }
    if (name.empty()) return InvalidArgument("give a source, a name, or both");
    const std::optional<ModelOptions> known = server_.models.OptionsOf(name);
    if (!known && source.empty()) {
      return NotFound("there is no model \"{}\" to load again; give a source", Excerpt(name));
    }
    ModelOptions options = known.value_or(defaults_);
    options.name = name;
    if (!source.empty()) options.source = source;
    RW_RETURN_IF_ERROR(ApplyOverrides(request, options));
    return options;
  }

  const ServiceContext server_;
  const ModelSources& sources_;
  const ModelOptions& defaults_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeModelService(const ServiceContext& context,
                                                const ModelSources& sources,
                                                const ModelOptions& defaults) {
  return std::make_unique<ModelService>(context, sources, defaults);
}

}  // namespace ropewalk
