#include "server/kserve/kserve_service.h"

#include <utility>

#include "server/kserve/inference.h"
#include "server/kserve/inference.pb.h"
#include "server/kserve/module_model.h"

namespace ropewalk::server::kserve {
namespace {

void ServeInference(const rpc::Call& call, const rpc::Payload& request) {
  const auto inference = std::make_shared<Inference>(call.server(), call.record(), call.deadline(),
                                                     /*may_stream=*/false);
  inference->Start(request, [call](const Inference::Reply& reply) {
    reply.status.ok() ? call.Reply(reply.response, reply.summary)
                      : call.Finish(reply.status, reply.summary);
  });
  call.OnAbandoned([inference](const Status& why) { inference->Cancel(why); });
}

// Whether a request for `name` would be served, and if not, why.
Status CheckAvailable(const api::ServiceContext& server, const std::string& name,
                      const std::string& version) {
  RW_RETURN_IF_ERROR(CheckVersion(version));
  if (NamesModule(server, name)) return OkStatus();
  for (const registry::ModelRegistry::Listing& listing : server.models.Catalog()) {
    if (listing.available && (name.empty() || listing.name == name)) return OkStatus();
  }
  RW_RETURN_IF_ERROR(server.models.Readiness());
  return NotFound("there is no model or module \"{}\"", Excerpt(name));
}

Status Describe(const api::ServiceContext& server, const std::string& name,
                const std::string& version, inference::ModelMetadataResponse& metadata) {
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

void List(const api::ServiceContext& server, bool only_ready,
          inference::RepositoryIndexResponse& index) {
  const auto add = [&](const std::string& name, const char* state) {
    auto& entry = *index.add_models();
    entry.set_name(name);
    entry.set_version(kModelVersion);
    entry.set_state(state);
  };
  for (const registry::ModelRegistry::Listing& listing : server.models.Catalog()) {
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

inference::ServerLiveResponse ServerLive(const rpc::Call& call,
                                         const inference::ServerLiveRequest& /*request*/) {
  inference::ServerLiveResponse response;
  response.set_live(call.server().models.Health().ok());
  return response;
}

inference::ServerReadyResponse ServerReady(const rpc::Call& call,
                                           const inference::ServerReadyRequest& /*request*/) {
  inference::ServerReadyResponse response;
  response.set_ready(call.server().models.Readiness().ok());
  return response;
}

inference::ModelReadyResponse ModelReady(const rpc::Call& call,
                                         const inference::ModelReadyRequest& request) {
  inference::ModelReadyResponse response;
  response.set_ready(call.server().models.Readiness().ok() &&
                     CheckAvailable(call.server(), request.name(), request.version()).ok());
  return response;
}

inference::ServerMetadataResponse ServerMetadata(
    const rpc::Call& /*call*/, const inference::ServerMetadataRequest& /*request*/) {
  inference::ServerMetadataResponse response;
  response.set_name("ropewalk");
  response.set_version(ROPEWALK_VERSION);
  response.add_extensions("model_configuration");
  response.add_extensions("parameters");
  return response;
}

StatusOr<inference::ModelMetadataResponse> ModelMetadata(
    const rpc::Call& call, const inference::ModelMetadataRequest& request) {
  inference::ModelMetadataResponse response;
  RW_RETURN_IF_ERROR(Describe(call.server(), request.name(), request.version(), response));
  return response;
}

StatusOr<inference::ModelConfigResponse> ConfigOfModel(
    const rpc::Call& call, const inference::ModelConfigRequest& request) {
  inference::ModelMetadataResponse metadata;
  RW_RETURN_IF_ERROR(Describe(call.server(), request.name(), request.version(), metadata));
  inference::ModelConfigResponse response;
  Configure(metadata, *response.mutable_config());
  return response;
}

inference::RepositoryIndexResponse RepositoryIndex(
    const rpc::Call& call, const inference::RepositoryIndexRequest& request) {
  inference::RepositoryIndexResponse response;
  List(call.server(), request.ready(), response);
  return response;
}

std::vector<rpc::Method> Methods() {
  using enum rpc::Access;
  return {rpc::Quick<inference::ServerLiveRequest>("ServerLive", kAnyone, ServerLive),
          rpc::Quick<inference::ServerReadyRequest>("ServerReady", kAnyone, ServerReady),
          rpc::Quick<inference::ModelReadyRequest>("ModelReady", kKey, ModelReady),
          rpc::Quick<inference::ServerMetadataRequest>("ServerMetadata", kKey, ServerMetadata),
          rpc::Quick<inference::ModelMetadataRequest>("ModelMetadata", kKey, ModelMetadata),
          rpc::Quick<inference::ModelConfigRequest>("ModelConfig", kKey, ConfigOfModel),
          rpc::Quick<inference::RepositoryIndexRequest>("RepositoryIndex", kKey, RepositoryIndex),
          rpc::OneMessage("ModelInfer", kUser, ServeInference),
          rpc::Method{"ModelStreamInfer", kKey, ServeInferStream, /*may_idle=*/true}};
}

}  // namespace

rpc::Service KServeService() { return {"inference.GRPCInferenceService", Methods()}; }

}  // namespace ropewalk::server::kserve
