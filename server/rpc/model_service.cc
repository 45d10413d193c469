#include <absl/strings/ascii.h>

#include "ropewalk/v1/model.grpc.pb.h"
#include "server/rpc/call.h"
#include "server/rpc/services.h"

namespace ropewalk {
namespace {

void Describe(const ServedModel& model, v1::Model& message) {
  const EngineInfo& info = model.engine->info();
  message.set_name(model.name);
  message.set_architecture(info.architecture);
  message.set_fingerprint(info.fingerprint);
  message.set_parameters(info.parameters);
  message.set_weight_bytes(info.weight_bytes);
  message.set_vocab_size(info.vocab_size);
  message.set_max_context(info.max_context);
  message.set_kv_cache_bytes(info.kv_cache_bytes);
  message.set_kv_cache_tokens(info.kv_cache_tokens);
  message.set_kv_type(absl::AsciiStrToLower(std::string(Info(info.kv_type).name)));
  message.set_has_chat_template(model.chat_template.ok());
  message.mutable_end_token_ids()->Add(model.end_tokens.begin(), model.end_tokens.end());
}

class ModelService final : public v1::ModelService::CallbackService {
 public:
  explicit ModelService(const ServiceContext& context) : server_(context) {
    for (const char* rpc : {"GetServerInfo", "ListModels"}) server_.metrics.DeclareRpc(rpc);
  }

  grpc::ServerUnaryReactor* GetServerInfo(grpc::CallbackServerContext* context,
                                          const v1::GetServerInfoRequest* /*request*/,
                                          v1::GetServerInfoResponse* response) override {
    const Call call("GetServerInfo", *context, server_.metrics);
    response->set_version(ROPEWALK_VERSION);
    response->set_ready(server_.models.Readiness().ok());
    if (const std::vector<ModelHandle> models = server_.models.List(); !models.empty()) {
      const EngineInfo& info = models.front()->engine->info();
      response->set_device(info.device);
      *(info.device == "cpu" ? response->mutable_simd_target() : response->mutable_gpu_name()) =
          info.device_name;
      response->set_threads(info.threads);
    }
    return Succeed(call, *context);
  }

  grpc::ServerUnaryReactor* ListModels(grpc::CallbackServerContext* context,
                                       const v1::ListModelsRequest* /*request*/,
                                       v1::ListModelsResponse* response) override {
    const Call call("ListModels", *context, server_.metrics);
    for (const ModelHandle& model : server_.models.List()) {
      Describe(*model, *response->add_models());
    }
    return Succeed(call, *context);
  }

 private:
  static grpc::ServerUnaryReactor* Succeed(const Call& call, grpc::CallbackServerContext& context) {
    grpc::ServerUnaryReactor* reactor = context.DefaultReactor();
    reactor->Finish(call.End(OkStatus()));
    return reactor;
  }

  const ServiceContext server_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeModelService(const ServiceContext& context) {
  return std::make_unique<ModelService>(context);
}

}  // namespace ropewalk
