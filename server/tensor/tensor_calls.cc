#include "server/tensor/tensor_calls.h"

#include <utility>

#include "runtime/tensor/graph/executable.h"
#include "runtime/tensor/graph/module_ops.h"
#include "server/tensor/tensor_messages.h"

namespace ropewalk::server::tensors {
namespace {

using tensor::Tensor;
using tensor::Tensors;

Status CheckMayName(const access::Caller& caller) {
  if (caller.role == access::Role::kAdmin) return OkStatus();
  return PermissionDenied("giving or freeing an executable's name needs an admin's key");
}

StatusOr<v1::Keep> ReadKeep(v1::Keep keep, v1::Keep usual) {
  if (!v1::Keep_IsValid(keep)) return InvalidArgument("keep is {}", static_cast<int>(keep));
  return keep == v1::KEEP_UNSPECIFIED ? usual : keep;
}

int CountOrOne(int count) { return count == 0 ? 1 : count; }

StatusOr<Tensor> ReadArgument(const v1::Operand& operand, const Handles& handles) {
  if (operand.has_handle()) return handles.FindTensor(operand.handle());
  if (operand.has_data()) return ReadTensor(operand.data(), tensor::graph::HostDevice());
  return InvalidArgument("it must be a handle or data");
}

void Describe(const tensor::graph::Executable& executable, v1::CompileResponse& reply) {
  for (const tensor::Spec& spec : executable.arguments()) WriteSpec(spec, *reply.add_arguments());
  for (const tensor::Spec& spec : executable.results()) WriteSpec(spec, *reply.add_results());
  reply.set_device_id(executable.device_id());
  reply.set_num_replicas(executable.num_replicas());
  reply.set_num_partitions(executable.num_partitions());
  reply.set_buffer_bytes(executable.buffer_bytes());
  for (const tensor::graph::Placement& placement : executable.placements()) {
    v1::Placement& message = *reply.add_placements();
    message.set_replica(placement.replica);
    message.set_partition(placement.partition);
    message.set_device(placement.device->name());
    message.set_resident_bytes(placement.resident_bytes());
  }
}

}  // namespace

StatusOr<PlannedApply> PlanApply(const TensorCall& call, const v1::ApplyRequest& request) {
  for (const std::string& handle : request.free()) call.handles().Free(handle);
  tensor::graph::OpListSource source;
  if (!request.device().empty()) {
    RW_ASSIGN_OR_RETURN(source.device, call.host.FindDevice(request.device()));
  }
  SourceReader reader(call.handles());
  RW_ASSIGN_OR_RETURN(source.functions, reader.Read(request.functions()));
  std::vector<v1::Keep> keep;
  for (const v1::Op& op : request.ops()) {
    RW_ASSIGN_OR_RETURN(source.ops.emplace_back(), reader.Read(op));
    const bool is_last = std::ssize(source.ops) == request.ops_size();
    RW_ASSIGN_OR_RETURN(keep.emplace_back(),
                        ReadKeep(op.keep(), is_last ? v1::KEEP_HANDLE : v1::KEEP_NOTHING));
    source.keep.push_back(keep.back() != v1::KEEP_NOTHING);
  }
  source.stored = std::move(reader.bound());
  RW_ASSIGN_OR_RETURN(tensor::graph::OpList ops,
                      tensor::graph::OpList::Plan(std::move(source), call.context));
  RW_RETURN_IF_ERROR(CheckReplyTensors(ops.kept_count()));
  return PlannedApply{std::move(ops), std::move(keep)};
}

StatusOr<v1::ApplyResponse> RunApply(const TensorCall& call, PlannedApply planned) {
  RW_ASSIGN_OR_RETURN(const std::vector<Tensors> kept,
                      std::move(planned.ops).Run(call.context, call.host.observer()));
  v1::ApplyResponse reply;
  ResultWriter writer;
  for (size_t op = 0; op < kept.size(); ++op) {
    reply.add_result_counts(static_cast<int>(kept[op].size()));
    for (const Tensor& result : kept[op]) {
      RW_RETURN_IF_ERROR(writer.Add(result, planned.keep[op], *reply.add_results()));
    }
  }
  RW_RETURN_IF_ERROR(call.context.Check());
  RW_RETURN_IF_ERROR(writer.Store(call.handles()));
  return reply;
}

StatusOr<v1::ApplyResponse> Answer(const TensorCall& call, const v1::ApplyRequest& request) {
  RW_ASSIGN_OR_RETURN(PlannedApply planned, PlanApply(call, request));
  return RunApply(call, std::move(planned));
}

StatusOr<v1::InferResponse> Answer(const TensorCall& call, const v1::InferRequest& request) {
  SourceReader reader(call.handles());
  RW_ASSIGN_OR_RETURN(const auto functions, reader.Read(request.functions()));
  RW_RETURN_IF_ERROR(tensor::graph::CheckDeclarations(functions));
  RW_ASSIGN_OR_RETURN(const tensor::graph::SourceOp op, reader.Read(request.op()));
  std::vector<tensor::Spec> inputs;
  for (const tensor::graph::Operand& operand : op.inputs) {
    using enum tensor::graph::Operand::Kind;
    if (operand.kind == kLiteral || operand.kind == kBound) {
      inputs.push_back((operand.literal ? operand.literal : reader.bound()[operand.index]).spec());
    } else if (operand.kind == kArgument && operand.index >= 0 &&
               operand.index < request.arguments_size()) {
      RW_ASSIGN_OR_RETURN(inputs.emplace_back(), ReadSpec(request.arguments(operand.index)));
    } else {
      return InvalidArgument("input {} is no handle, data or one of the {} arguments",
                             inputs.size(), request.arguments_size());
    }
  }
  if (request.num_replicas() < 0) {
    return InvalidArgument("num_replicas is {}, but it must be positive", request.num_replicas());
  }
  RW_ASSIGN_OR_RETURN(const tensor::graph::CheckedOp checked,
                      tensor::graph::CheckOp(op.name, inputs, op.options, functions,
                                             CountOrOne(request.num_replicas())));
  RW_RETURN_IF_ERROR(CheckReplyTensors(checked.results.size()));
  v1::InferResponse reply;
  for (const tensor::Spec& spec : checked.results) WriteSpec(spec, *reply.add_results());
  return reply;
}

StatusOr<v1::CompileResponse> Answer(const TensorCall& call, const v1::CompileRequest& request) {
  const std::string& name = request.name();
  if (!name.empty()) {
    RW_RETURN_IF_ERROR(CheckMayName(call.caller));
    RW_RETURN_IF_ERROR(tensor::graph::CheckName("the executable", name));
  }
  SourceReader reader(call.handles());
  RW_ASSIGN_OR_RETURN(const tensor::graph::SourceModule source, reader.Read(request.module()));
  const tensor::graph::CompileOptions options = {
      CountOrOne(request.num_replicas()), CountOrOne(request.num_partitions()), request.use_spmd()};
  std::optional<int> device_id;
  if (request.has_device_id()) device_id = request.device_id();
  RW_ASSIGN_OR_RETURN(const TensorHost::Compiled compiled,
                      call.host.Compile(source, reader.bound(), options, device_id,
                                        call.caller.tenant, call.context));
  const tensor::graph::Executable& executable = *compiled.executable;
  RW_RETURN_IF_ERROR(CheckReplyTensors(executable.results().size() * executable.num_replicas()));
  RW_RETURN_IF_ERROR(call.context.Check());

  v1::CompileResponse reply;
  Describe(executable, reply);
  reply.set_cached(compiled.was_cached);
  if (request.include_text()) {
    reply.set_source_text(executable.compiled().source_text);
    reply.set_compiled_text(executable.compiled().compiled_text);
  }
  RW_ASSIGN_OR_RETURN(*reply.mutable_handle(), call.handles().Add(compiled.executable));
  Status published = name.empty() ? OkStatus() : call.host.Publish(name, compiled.executable);
  if (published.ok()) return reply;
  call.handles().Free(reply.handle());
  return published;
}

StatusOr<v1::ExecuteResponse> Answer(const TensorCall& call, const v1::ExecuteRequest& request) {
  const Handles handles = call.handles();
  for (const std::string& handle : request.free()) handles.Free(handle);
  RW_ASSIGN_OR_RETURN(const v1::Keep keep, ReadKeep(request.keep(), v1::KEEP_HANDLE));
  RW_ASSIGN_OR_RETURN(const ExecutablePtr executable,
                      request.has_name() ? call.host.FindPublished(request.name())
                                         : handles.FindExecutable(request.handle()));
  RW_RETURN_IF_ERROR(executable->CheckReplicaCount(request.replicas_size()));
  std::vector<Tensors> arguments;
  for (const v1::ReplicaArguments& replica : request.replicas()) {
    RW_RETURN_IF_ERROR(executable->CheckArgumentCount(replica.arguments_size()));
    Tensors& given = arguments.emplace_back();
    for (const v1::Operand& operand : replica.arguments()) {
      StatusOr<Tensor> argument = ReadArgument(operand, handles);
      if (!argument.ok()) {
        return WithContext(argument.status(), fmt::format("argument {}", given.size()));
      }
      given.push_back(*std::move(argument));
    }
  }
  RW_ASSIGN_OR_RETURN(const std::vector<Tensors> results,
                      executable->Run(arguments, call.context, call.host.observer()));
  v1::ExecuteResponse reply;
  ResultWriter writer;
  for (const Tensors& replica : results) {
    v1::ReplicaResults& message = *reply.add_replicas();
    if (keep == v1::KEEP_NOTHING) continue;
    for (const Tensor& result : replica) {
      RW_RETURN_IF_ERROR(writer.Add(result, keep, *message.add_results()));
    }
  }
  RW_RETURN_IF_ERROR(call.context.Check());
  RW_RETURN_IF_ERROR(writer.Store(handles));
  return reply;
}

StatusOr<v1::TransferResponse> Answer(const TensorCall& call, const v1::TransferRequest& request) {
  const Handles handles = call.handles();
  RW_ASSIGN_OR_RETURN(const Tensor source, handles.FindTensor(request.handle()));
  RW_ASSIGN_OR_RETURN(kernels::Device * device, call.host.FindDevice(request.device()));
  RW_ASSIGN_OR_RETURN(const Tensor copy, source.To(*device));
  RW_RETURN_IF_ERROR(device->Wait());
  RW_RETURN_IF_ERROR(call.context.Check());
  v1::TransferResponse reply;
  RW_RETURN_IF_ERROR(StoreResult(copy, handles, *reply.mutable_tensor()));
  if (request.free_source()) handles.Free(request.handle());
  return reply;
}

StatusOr<v1::FreeResponse> Answer(const TensorCall& call, const v1::FreeRequest& request) {
  if (!request.names().empty()) RW_RETURN_IF_ERROR(CheckMayName(call.caller));
  int freed = 0;
  for (const std::string& handle : request.handles()) freed += call.handles().Free(handle);
  for (const std::string& name : request.names()) freed += call.host.Unpublish(name);
  v1::FreeResponse reply;
  reply.set_freed(freed);
  return reply;
}

StatusOr<v1::RenewResponse> Answer(const TensorCall& call, const v1::RenewRequest& request) {
  v1::RenewResponse reply;
  reply.set_lease_seconds(call.handles().lease_seconds());
  for (int at = 0; at < request.handles_size(); ++at) {
    if (!call.handles().Renew(request.handles(at))) reply.add_missing(at);
  }
  return reply;
}

StatusOr<v1::OpenWeightResponse> Answer(const TensorCall& call,
                                        const v1::OpenWeightRequest& request) {
  if (!call.caller.grants.weights) {
    return PermissionDenied(
        "a model's weights need an admin's key, or the word \"weights\" after the key of \"{}\" in "
        "the keys file",
        call.caller.tenant);
  }
  RW_ASSIGN_OR_RETURN(const Tensor weight, call.host.OpenWeight(request.model(), request.name()));
  v1::OpenWeightResponse reply;
  RW_RETURN_IF_ERROR(StoreResult(weight, call.handles(), *reply.mutable_tensor()));
  return reply;
}

StatusOr<v1::ListDevicesResponse> Answer(const TensorCall& call,
                                         const v1::ListDevicesRequest& /*request*/) {
  v1::ListDevicesResponse reply;
  reply.set_lease_seconds(call.handles().lease_seconds());
  for (int id = 0; id < call.host.devices().size(); ++id) {
    const kernels::Device& device = call.host.devices()[id];
    v1::TensorDevice& message = *reply.add_devices();
    message.set_id(id);
    message.set_name(device.name());
    message.set_description(device.info().name);
    message.set_quota_bytes(device.quota_bytes());
    message.set_used_bytes(device.held_bytes());
    message.set_is_default(id == 0);
  }
  return reply;
}

}  // namespace ropewalk::server::tensors
