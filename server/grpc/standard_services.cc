#include "server/grpc/services.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/descriptor.pb.h>

#include <set>
#include <utility>

#include "grpc/health/v1/health.pb.h"
#include "grpc/reflection/v1alpha/reflection.pb.h"

namespace ropewalk::server::rpc {
namespace {

using google::protobuf::FileDescriptor;
using grpc::health::v1::HealthCheckRequest;
using grpc::health::v1::HealthCheckResponse;
using grpc::reflection::v1alpha::ServerReflectionRequest;
using grpc::reflection::v1alpha::ServerReflectionResponse;
using ServiceNames = std::shared_ptr<const std::vector<std::string>>;

HealthCheckResponse HealthOf(bool serving) {
  HealthCheckResponse response;
  response.set_status(serving ? HealthCheckResponse::SERVING : HealthCheckResponse::NOT_SERVING);
  return response;
}

void AddWithImports(const FileDescriptor& file, std::set<const FileDescriptor*>& added,
                    ServerReflectionResponse& response) {
  if (!added.insert(&file).second) return;
  google::protobuf::FileDescriptorProto description;
  file.CopyTo(&description);
  response.mutable_file_descriptor_response()->add_file_descriptor_proto(
      description.SerializeAsString());
  for (int i = 0; i < file.dependency_count(); ++i) {
    AddWithImports(*file.dependency(i), added, response);
  }
}

// None of our messages has extensions.
ServerReflectionResponse Reflect(const ServerReflectionRequest& request,
                                 const ServiceNames& names) {
  const auto& pool = *google::protobuf::DescriptorPool::generated_pool();
  ServerReflectionResponse response;
  response.set_valid_host(request.host());
  *response.mutable_original_request() = request;
  const FileDescriptor* file =
      request.has_file_by_filename()
          ? pool.FindFileByName(request.file_by_filename())
          : pool.FindFileContainingSymbol(request.file_containing_symbol());
  if (file != nullptr) {
    std::set<const FileDescriptor*> added;
    AddWithImports(*file, added, response);
  } else if (request.has_list_services()) {
    for (const std::string& name : *names) {
      response.mutable_list_services_response()->add_service()->set_name(name);
    }
  } else if (const auto* type =
                 pool.FindMessageTypeByName(request.all_extension_numbers_of_type())) {
    response.mutable_all_extension_numbers_response()->set_base_type_name(type->full_name());
  } else {
    response.mutable_error_response()->set_error_code(
        static_cast<int>(absl::StatusCode::kNotFound));
    response.mutable_error_response()->set_error_message("there is no such file or symbol");
  }
  return response;
}

void ServeReflection(const Call& call, const ServiceNames& names) {
  call.Read([call, names](const std::optional<Payload>& payload) {
    if (!payload) return call.Finish(call.abandoned());
    const auto request = payload->Parse<ServerReflectionRequest>();
    if (!request.ok()) return call.Finish(request.status());
    call.Write(Reflect(*request, names), [call, names] { ServeReflection(call, names); });
  });
}

}  // namespace

Service HealthService::Methods() {
  const auto check = [this](const Call& /*call*/,
                            const HealthCheckRequest& request) -> StatusOr<HealthCheckResponse> {
    const std::lock_guard lock(mutex_);
    const auto found = serving_.find(request.service());
    if (found == serving_.end()) return NotFound("there is no such service");
    return HealthOf(found->second);
  };
  const auto watch = [this](const Call& call, const Payload& payload) {
    const auto request = payload.Parse<HealthCheckRequest>();
    request.ok() ? StartWatch(call, request->service()) : call.Finish(request.status());
  };
  return {"grpc.health.v1.Health",
          {Quick<HealthCheckRequest>("Check", Access::kAnyone, check),
           OneMessage("Watch", Access::kAnyone, watch)}};
}

void HealthService::Set(const std::string& service, bool serving) {
  const std::lock_guard lock(mutex_);
  const auto [entry, added] = serving_.try_emplace(service, serving);
  if (!added && std::exchange(entry->second, serving) == serving) return;
  for (const auto& [number, watch] : watches_) {
    if (watch.service == service) Tell(watch);
  }
}

void HealthService::EndWatches() {
  const std::lock_guard lock(mutex_);
  for (const auto& [number, watch] : std::exchange(watches_, {})) {
    watch.call.Finish(Unavailable("the server is shutting down"));
  }
}

void HealthService::StartWatch(const Call& call, const std::string& service) {
  std::unique_lock lock(mutex_);
  const uint64_t number = ++watches_started_;
  Tell(watches_.emplace(number, Watch{call, service}).first->second);
  lock.unlock();
  call.OnAbandoned([this, number](const Status& /*reason*/) {
    const std::lock_guard erasing(mutex_);
    watches_.erase(number);
  });
}

// A service's health changes only a few times, so nothing waits for these to leave.
void HealthService::Tell(const Watch& watch) const {
  const auto found = serving_.find(watch.service);
  HealthCheckResponse response = HealthOf(found != serving_.end() && found->second);
  if (found == serving_.end()) response.set_status(HealthCheckResponse::SERVICE_UNKNOWN);
  watch.call.Write(response, [] {});
}

std::vector<Service> ReflectionServices(std::vector<std::string> service_names) {
  // Only this one is listed, since it is the one that we can describe.
  constexpr char kDescribed[] = "grpc.reflection.v1alpha.ServerReflection";
  service_names.emplace_back(kDescribed);
  const auto names = std::make_shared<const std::vector<std::string>>(std::move(service_names));
  const Method method = {"ServerReflectionInfo", Access::kAnyone,
                         [names](const Call& call) { ServeReflection(call, names); },
                         /*may_idle=*/true};
  return {{kDescribed, {method}}, {"grpc.reflection.v1.ServerReflection", {method}}};
}

}  // namespace ropewalk::server::rpc
