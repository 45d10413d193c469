#include "server/kserve/kserve_service.h"

#include <algorithm>
#include <utility>

#include "server/kserve/infer_stream.h"
#include "server/kserve/inference.grpc.pb.h"
#include "server/kserve/inference.h"
#include "server/kserve/module_model.h"
#include "server/rpc/call.h"

namespace ropewalk::kserve {
namespace {

using grpc::ByteBuffer;
using grpc::CallbackServerContext;
using grpc::ServerUnaryReactor;

class InferReactor final : public ServerUnaryReactor {
 public:
  InferReactor(const Call& call, const ServiceContext& server)
      : call_(call),
        inference_(
            std::make_shared<Inference>(server, call, call.deadline(), /*may_stream=*/false)) {}

  void Start(const ByteBuffer& request, ByteBuffer& response) {
    inference_->Start(request, [this, &response](const Inference::Reply& reply) {
      const Status status =
          reply.status.ok() ? SerializeMessage(reply.response, response) : reply.status;
      Finish(call_.End(status, reply.summary));
    });
  }

  void OnCancel() override { inference_->Cancel(call_.Abandoned()); }
  void OnDone() override { delete this; }

 private:
  const Call call_;
  const std::shared_ptr<Inference> inference_;
};

// Whether a request for `name` would be served, and if not, why.
Status CheckAvailable(const ServiceContext& server, const std::string& name,
                      const std::string& version) {
  RW_RETURN_IF_ERROR(CheckVersion(version));
  if (NamesModule(server, name)) return OkStatus();
  for (const ModelRegistry::Listing& listing : server.models.Catalog()) {
    if (listing.available && (name.empty() || listing.name == name)) return OkStatus();
  }
  RW_RETURN_IF_ERROR(server.models.Readiness());
  return NotFound("there is no model or module \"{}\"", Excerpt(name));
}

Status Describe(const ServiceContext& server, const std::string& name, const std::string& version,
                inference::ModelMetadataResponse& metadata) {
  RW_RETURN_IF_ERROR(CheckAvailable(server, name, version));
  metadata.set_name(name);
  metadata.add_versions(kModelVersion);
  if (NamesModule(server, name)) return DescribeModule(server, name, metadata);
  DescribeTextModel(metadata);
  return OkStatus();
}

template <typename Tensor>
void Configure(const inference::ModelMetadataResponse::TensorMetadata& metadata, Tensor& tensor) {
  auto type = inference::ModelConfigResponse::TYPE_STRING;  // which the metadata calls BYTES
  inference::ModelConfigResponse::DataType_Parse("TYPE_" + metadata.datatype(), &type);
  tensor.set_name(metadata.name());
  tensor.set_data_type(type);
  *tensor.mutable_dims() = metadata.shape();
}

void Configure(const inference::ModelMetadataResponse& metadata,
               inference::ModelConfigResponse::Config& config) {
  const bool text = metadata.platform() == kTextPlatform;
  config.set_name(metadata.name());
  config.set_platform(metadata.platform());
  config.mutable_model_transaction_policy()->set_decoupled(text);
  for (const auto& input : metadata.inputs()) {
    auto& configured = *config.add_input();
    Configure(input, configured);
    configured.set_optional(text && input.name() != kTextInput);
  }
  for (const auto& output : metadata.outputs()) Configure(output, *config.add_output());
}

void List(const ServiceContext& server, bool only_ready,
          inference::RepositoryIndexResponse& index) {
  const auto add = [&](const std::string& name, const char* state) {
    auto& entry = *index.add_models();
    entry.set_name(name);
    entry.set_version(kModelVersion);
    entry.set_state(state);
  };
  for (const ModelRegistry::Listing& listing : server.models.Catalog()) {
    if (listing.available) {
      add(listing.name, "READY");
    } else if (!only_ready) {
      add(listing.name, listing.loading ? "LOADING" : "UNAVAILABLE");
    }
  }
  for (const std::string& name : ModuleNames(server)) {
    if (NamesModule(server, name)) add(name, "READY");
  }
}

using Api = inference::GRPCInferenceService;
using Probes = Api::WithCallbackMethod_ServerLive<
    Api::WithCallbackMethod_ServerReady<Api::WithCallbackMethod_ModelReady<Api::Service>>>;
using Descriptions = Api::WithCallbackMethod_ServerMetadata<Api::WithCallbackMethod_ModelMetadata<
    Api::WithCallbackMethod_ModelConfig<Api::WithCallbackMethod_RepositoryIndex<Probes>>>>;
using Base = Api::WithRawCallbackMethod_ModelInfer<
    Api::WithRawCallbackMethod_ModelStreamInfer<Descriptions>>;

class Service final : public Base {
 public:
  explicit Service(const ServiceContext& context) : server_(context) {
    server_.metrics.DeclareRpc("ModelInfer");
  }

  ServerUnaryReactor* ServerLive(CallbackServerContext* context,
                                 const inference::ServerLiveRequest* /*request*/,
                                 inference::ServerLiveResponse* response) override {
    response->set_live(server_.models.Health().ok());
    return AnswerProbe(*context);
  }

  ServerUnaryReactor* ServerReady(CallbackServerContext* context,
                                  const inference::ServerReadyRequest* /*request*/,
                                  inference::ServerReadyResponse* response) override {
    response->set_ready(server_.models.Readiness().ok());
    return AnswerProbe(*context);
  }

  ServerUnaryReactor* ModelReady(CallbackServerContext* context,
                                 const inference::ModelReadyRequest* request,
                                 inference::ModelReadyResponse* response) override {
    return Answer("ModelReady", *context, [&] {
      response->set_ready(server_.models.Readiness().ok() &&
                          CheckAvailable(server_, request->name(), request->version()).ok());
      return OkStatus();
    });
  }

  ServerUnaryReactor* ServerMetadata(CallbackServerContext* context,
                                     const inference::ServerMetadataRequest* /*request*/,
                                     inference::ServerMetadataResponse* response) override {
    return Answer("ServerMetadata", *context, [&] {
      response->set_name("ropewalk");
      response->set_version(ROPEWALK_VERSION);
      response->add_extensions("model_configuration");
      response->add_extensions("parameters");
      return OkStatus();
    });
  }

  ServerUnaryReactor* ModelMetadata(CallbackServerContext* context,
                                    const inference::ModelMetadataRequest* request,
                                    inference::ModelMetadataResponse* response) override {
    return Answer("ModelMetadata", *context, [&] {
      return Describe(server_, request->name(), request->version(), *response);
    });
  }

  ServerUnaryReactor* ModelConfig(CallbackServerContext* context,
                                  const inference::ModelConfigRequest* request,
                                  inference::ModelConfigResponse* response) override {
    return Answer("ModelConfig", *context, [&] {
      inference::ModelMetadataResponse metadata;
      RW_RETURN_IF_ERROR(Describe(server_, request->name(), request->version(), metadata));
      Configure(metadata, *response->mutable_config());
      return OkStatus();
    });
  }

  ServerUnaryReactor* RepositoryIndex(CallbackServerContext* context,
                                      const inference::RepositoryIndexRequest* request,
                                      inference::RepositoryIndexResponse* response) override {
    return Answer("RepositoryIndex", *context, [&] {
      List(server_, request->ready(), *response);
      return OkStatus();
    });
  }

  ServerUnaryReactor* ModelInfer(CallbackServerContext* context, const ByteBuffer* request,
                                 ByteBuffer* response) override {
    auto* reactor = new InferReactor(Call("ModelInfer", *context, server_), server_);
    reactor->Start(*request, *response);
    return reactor;
  }

  BidiReactor* ModelStreamInfer(CallbackServerContext* context) override {
    return ServeInferStream(*context, server_);
  }

 private:
  // Like the other probes, these need no key and are not counted.
  static ServerUnaryReactor* AnswerProbe(CallbackServerContext& context) {
    ServerUnaryReactor* reactor = context.DefaultReactor();
    reactor->Finish(grpc::Status::OK);
    return reactor;
  }

  ServerUnaryReactor* Answer(const char* rpc, CallbackServerContext& context,
                             const std::function<Status()>& answer) const {
    const Call call(rpc, context, server_);
    const Status allowed = call.Authorize();
    return AnswerNow(call, context, allowed.ok() ? answer() : allowed);
  }

  const ServiceContext server_;
};

}  // namespace
}  // namespace ropewalk::kserve

namespace ropewalk {

std::unique_ptr<grpc::Service> MakeKServeService(const ServiceContext& context) {
  return std::make_unique<kserve::Service>(context);
}

}  // namespace ropewalk
