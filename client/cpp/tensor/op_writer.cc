#include "client/cpp/tensor/op_writer.h"

#include <algorithm>

namespace ropewalk::remote {
namespace {

constexpr size_t kInlineArrayBytes = size_t{1} << 20;
constexpr size_t kInlineRequestBytes = size_t{3} << 20;

}  // namespace

Status OpWriter::Write(const Input& input, const std::string& device, v1::Operand& message) {
  if (const auto* value = std::get_if<Value>(&input)) {
    message = value->operand;
  } else if (const auto* tensor = std::get_if<Tensor>(&input)) {
    if (!tensor->handle) return InvalidArgument("a tensor has no handle");
    message.set_handle(*tensors.emplace_back(tensor->handle));
  } else if (const auto& array = std::get<Array>(input);
             array.bytes.size() <=
             std::min(kInlineArrayBytes, kInlineRequestBytes - inline_bytes)) {
    inline_bytes += array.bytes.size();
    WriteSpec(array.spec, *message.mutable_data()->mutable_spec());
    message.mutable_data()->set_data(array.bytes);
  } else {
    RW_ASSIGN_OR_RETURN(const Tensor uploaded, client.Put(array, device, options));
    return Write(uploaded, device, message);
  }
  return OkStatus();
}

Status OpWriter::Write(const Op& op, const std::string& device, v1::Op& message) {
  std::string place = device;
  for (const Input& input : op.inputs) {
    if (const auto* tensor = std::get_if<Tensor>(&input); tensor && place.empty()) {
      place = tensor->device;
    }
  }
  message.set_name(op.name);
  for (const Input& input : op.inputs)
    RW_RETURN_IF_ERROR(Write(input, place, *message.add_inputs()));
  for (const auto& [name, option] : op.options) {
    (*message.mutable_options())[name] = option.message;
    if (option.function) functions.push_back(option.function);
  }
  return OkStatus();
}

void WriteFunctions(const std::vector<FunctionPtr>& functions,
                    google::protobuf::RepeatedPtrField<v1::Function>& messages) {
  std::set<FunctionPtr> written;
  for (std::vector<FunctionPtr> left = functions; !left.empty();) {
    const FunctionPtr function = std::move(left.back());
    left.pop_back();
    if (!written.insert(function).second) continue;
    *messages.Add() = function->message;
    left.insert(left.end(), function->callees.begin(), function->callees.end());
  }
}

}  // namespace ropewalk::remote
