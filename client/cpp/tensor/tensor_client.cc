#include "client/cpp/tensor/tensor_client.h"

#include <grpcpp/channel.h>

#include <utility>

#include "client/cpp/connection.h"
#include "client/cpp/tensor/leases.h"
#include "client/cpp/tensor/op_writer.h"
#include "ropewalk/v1/tensor.grpc.pb.h"

namespace ropewalk::remote {
namespace {

using Stub = v1::TensorService::Stub;

constexpr size_t kChunkBytes = size_t{1} << 20;

void Fill(const Leases::Handles& handles, google::protobuf::RepeatedPtrField<std::string>* field) {
  field->Add(handles.begin(), handles.end());
}

std::string NameOf(const Handle& handle) { return handle ? *handle : ""; }

}  // namespace

struct TensorClient::Session {
  explicit Session(const Client& origin)
      : client(origin),
        stub(client.connection().pinned_channel()),
        leases({[this](auto& handles, auto& options) { Free(handles, options).IgnoreError(); },
                [this](auto& handles, auto& options) { return Renew(handles, options); }}) {}

  template <typename Request, typename Reply>
  StatusOr<Reply> Unary(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&, Reply*),
                        const Request& request, const CallOptions& options) {
    ClientCall call(client.connection(), options);
    Reply reply;
    RW_RETURN_IF_ERROR(call.Translate((stub.*method)(&call.context, request, &reply)));
    return reply;
  }

  Status Free(const Leases::Handles& handles, const CallOptions& options) {
    v1::FreeRequest request;
    Fill(handles, request.mutable_handles());
    return Unary(&Stub::Free, request, options).status();
  }

  StatusOr<Seconds> Renew(const Leases::Handles& handles, const CallOptions& options) {
    v1::RenewRequest request;
    Fill(handles, request.mutable_handles());
    RW_ASSIGN_OR_RETURN(const auto reply, Unary(&Stub::Renew, request, options));
    return Seconds(reply.lease_seconds());
  }

  const Client client;
  Stub stub;
  Leases leases;
};

TensorClient::TensorClient(const Client& client) : session_(std::make_shared<Session>(client)) {}

Handle TensorClient::Adopt(const std::string& handle) const {
  session_->leases.Hold(handle);
  return {new std::string(handle), [session = session_](const std::string* name) {
            session->leases.Drop(*name);
            delete name;
          }};
}

Tensor TensorClient::Adopt(const v1::TensorResult& result) const {
  return {Adopt(result.handle()), ReadSpec(result.spec()), result.device()};
}

StatusOr<Tensor> TensorClient::Put(const Array& array, std::string_view device,
                                   const CallOptions& options) const {
  session_->leases.Flush(options);
  ClientCall call(session_->client.connection(), options);
  v1::PutResponse reply;
  const auto writer = session_->stub.Put(&call.context, &reply);
  v1::PutRequest chunk;
  WriteSpec(array.spec, *chunk.mutable_spec());
  chunk.set_device(std::string(device));
  for (size_t at = 0; at == 0 || at < array.bytes.size(); at += kChunkBytes) {
    chunk.mutable_data()->assign(array.bytes, at, kChunkBytes);
    if (!writer->Write(chunk)) break;  // Finish says why
    chunk.Clear();
  }
  writer->WritesDone();
  RW_RETURN_IF_ERROR(call.Translate(writer->Finish()));
  return Adopt(reply.tensor());
}

StatusOr<Array> TensorClient::Get(const Tensor& tensor, const CallOptions& options) const {
  ClientCall call(session_->client.connection(), options);
  v1::GetRequest request;
  request.set_handle(NameOf(tensor.handle));
  const auto reader = session_->stub.Get(&call.context, request);
  Array array;
  for (v1::GetResponse chunk; reader->Read(&chunk);) {
    if (chunk.has_spec()) array.spec = ReadSpec(chunk.spec());
    array.bytes += chunk.data();
  }
  RW_RETURN_IF_ERROR(call.Translate(reader->Finish()));
  return array;
}

StatusOr<Tensor> TensorClient::Transfer(const Tensor& tensor, std::string_view device,
                                        const CallOptions& options) const {
  session_->leases.Flush(options);
  v1::TransferRequest request;
  request.set_handle(NameOf(tensor.handle));
  request.set_device(std::string(device));
  RW_ASSIGN_OR_RETURN(const auto reply, session_->Unary(&Stub::Transfer, request, options));
  return Adopt(reply.tensor());
}

Status TensorClient::Free(const Handle& handle, const CallOptions& options) const {
  return session_->Free({NameOf(handle)}, options);
}

StatusOr<Tensor> TensorClient::OpenWeight(std::string_view name, std::string_view model,
                                          const CallOptions& options) const {
  v1::OpenWeightRequest request;
  request.set_model(std::string(model));
  request.set_name(std::string(name));
  RW_ASSIGN_OR_RETURN(const auto reply, session_->Unary(&Stub::OpenWeight, request, options));
  return Adopt(reply.tensor());
}

StatusOr<std::vector<v1::TensorDevice>> TensorClient::ListDevices(
    const CallOptions& options) const {
  session_->leases.Flush(options);
  RW_ASSIGN_OR_RETURN(const auto reply,
                      session_->Unary(&Stub::ListDevices, v1::ListDevicesRequest(), options));
  return std::vector(reply.devices().begin(), reply.devices().end());
}

StatusOr<v1::ApplyResponse> TensorClient::Send(const OpList& list, v1::Keep keep,
                                               const CallOptions& options) const {
  v1::ApplyRequest request;
  request.set_device(list.device);
  OpWriter writer{*this, options};
  for (const Op& op : list.ops) {
    v1::Op& message = *request.add_ops();
    RW_RETURN_IF_ERROR(writer.Write(op, list.device, message));
    message.set_keep(op.keep || &op == &list.ops.back() ? keep : v1::KEEP_NOTHING);
  }
  WriteFunctions(writer.functions, *request.mutable_functions());
  Fill(session_->leases.TakeDropped(), request.mutable_free());
  return session_->Unary(&Stub::Apply, request, options);
}

StatusOr<Tensor> TensorClient::Apply(Op op, const CallOptions& options) const {
  OpList list;
  list.ops.push_back(std::move(op));
  RW_ASSIGN_OR_RETURN(Tensors results, ApplyAll(list, options));
  if (results.size() == 1) return std::move(results[0]);
  return InvalidArgument("{} gives {} results; use ApplyAll", list.ops[0].name, results.size());
}

StatusOr<TensorClient::Tensors> TensorClient::ApplyAll(const OpList& list,
                                                       const CallOptions& options) const {
  RW_ASSIGN_OR_RETURN(const v1::ApplyResponse reply, Send(list, v1::KEEP_HANDLE, options));
  Tensors results;
  for (const v1::TensorResult& result : reply.results()) results.push_back(Adopt(result));
  return results;
}

StatusOr<std::vector<Array>> TensorClient::ApplyAndGet(const OpList& list,
                                                       const CallOptions& options) const {
  RW_ASSIGN_OR_RETURN(const v1::ApplyResponse reply, Send(list, v1::KEEP_DATA, options));
  std::vector<Array> arrays;
  std::map<size_t, Tensor> stored;
  for (const v1::TensorResult& result : reply.results()) {
    if (!result.handle().empty()) stored[arrays.size()] = Adopt(result);
    arrays.push_back({ReadSpec(result.spec()), result.data()});
  }
  for (const auto& [at, tensor] : stored) {
    RW_ASSIGN_OR_RETURN(arrays[at], Get(tensor, options));
  }
  return arrays;
}

StatusOr<std::vector<Spec>> TensorClient::Infer(const Op& op, int num_replicas,
                                                const CallOptions& options) const {
  v1::InferRequest request;
  request.set_num_replicas(num_replicas);
  OpWriter writer{*this, options};
  RW_RETURN_IF_ERROR(writer.Write(Op{op.name, {}, op.options}, "", *request.mutable_op()));
  for (const Input& input : op.inputs) {
    request.mutable_op()->add_inputs()->set_argument(request.arguments_size());
    WriteSpec(SpecOf(input), *request.add_arguments());
  }
  for (const FunctionPtr& function : writer.functions) {
    v1::Function& declared = *request.add_functions();
    declared.set_name(function->message.name());
    *declared.mutable_arguments() = function->message.arguments();
    *declared.mutable_result_specs() = function->message.result_specs();
  }
  RW_ASSIGN_OR_RETURN(const auto reply, session_->Unary(&Stub::Infer, request, options));
  std::vector<Spec> specs;
  for (const v1::TensorSpec& spec : reply.results()) specs.push_back(ReadSpec(spec));
  return specs;
}

StatusOr<Executable> TensorClient::Compile(const Function& main, const CompileOptions& compile,
                                           const CallOptions& options) const {
  v1::CompileRequest request;
  auto& functions = *request.mutable_module()->mutable_functions();
  (*functions.Add() = main.message).set_name("main");
  WriteFunctions(main.callees, functions);
  if (compile.device_id) request.set_device_id(*compile.device_id);
  request.set_num_replicas(compile.num_replicas);
  request.set_num_partitions(compile.num_partitions);
  request.set_use_spmd(compile.use_spmd);
  request.set_name(compile.name);
  request.set_include_text(true);
  session_->leases.Flush(options);
  RW_ASSIGN_OR_RETURN(auto reply, session_->Unary(&Stub::Compile, request, options));
  return Executable{Adopt(reply.handle()), std::move(reply)};
}

StatusOr<std::vector<TensorClient::Tensors>> TensorClient::Send(
    v1::ExecuteRequest request, const std::vector<Inputs>& arguments,
    const CallOptions& options) const {
  OpWriter writer{*this, options};
  for (const Inputs& inputs : arguments) {
    v1::ReplicaArguments& replica = *request.add_replicas();
    for (const Input& input : inputs) {
      RW_RETURN_IF_ERROR(writer.Write(input, "", *replica.add_arguments()));
    }
  }
  Fill(session_->leases.TakeDropped(), request.mutable_free());
  RW_ASSIGN_OR_RETURN(const auto reply, session_->Unary(&Stub::Execute, request, options));
  std::vector<Tensors> results;
  for (const v1::ReplicaResults& replica : reply.replicas()) {
    Tensors& tensors = results.emplace_back();
    for (const v1::TensorResult& result : replica.results()) tensors.push_back(Adopt(result));
  }
  if (results.size() == arguments.size()) return results;
  return Internal("the server answered for {} of {} replicas", results.size(), arguments.size());
}

StatusOr<std::vector<TensorClient::Tensors>> TensorClient::ExecuteReplicas(
    const Executable& executable, const std::vector<Inputs>& arguments,
    const CallOptions& options) const {
  v1::ExecuteRequest request;
  request.set_handle(NameOf(executable.handle));
  return Send(std::move(request), arguments, options);
}

StatusOr<TensorClient::Tensors> TensorClient::Execute(const Executable& executable,
                                                      const Inputs& arguments,
                                                      const CallOptions& options) const {
  RW_ASSIGN_OR_RETURN(auto results, ExecuteReplicas(executable, {arguments}, options));
  return std::move(results[0]);
}

StatusOr<TensorClient::Tensors> TensorClient::ExecuteNamed(std::string_view name,
                                                           const Inputs& arguments,
                                                           const CallOptions& options) const {
  v1::ExecuteRequest request;
  request.set_name(std::string(name));
  RW_ASSIGN_OR_RETURN(auto results, Send(std::move(request), {arguments}, options));
  return std::move(results[0]);
}

StatusOr<bool> TensorClient::Unpublish(std::string_view name, const CallOptions& options) const {
  v1::FreeRequest request;
  request.add_names(std::string(name));
  RW_ASSIGN_OR_RETURN(const auto reply, session_->Unary(&Stub::Free, request, options));
  return reply.freed() > 0;
}

}  // namespace ropewalk::remote
