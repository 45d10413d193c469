#include "server/tensor/tensor_messages.h"

#include <absl/strings/ascii.h>

#include <utility>

#include "server/access/limits.h"

namespace ropewalk::server::tensors {
namespace {

using tensor::Spec;
using tensor::Tensor;
using tensor::Value;

constexpr int kMaxOptions = 32;
constexpr int kMaxListDepth = 4;

std::string PackedName(DType type) { return absl::AsciiStrToLower(std::string(Info(type).name)); }

StatusOr<Value> ReadValue(const v1::OptionValue& message, int depth) {
  switch (message.kind_case()) {
    case v1::OptionValue::kFlag:
      return Value(message.flag());
    case v1::OptionValue::kInteger:
      return Value(int64_t{message.integer()});
    case v1::OptionValue::kUnsignedInteger:
      return Value(uint64_t{message.unsigned_integer()});
    case v1::OptionValue::kReal:
      return Value(message.real());
    case v1::OptionValue::kText:
      return Value(message.text());
    case v1::OptionValue::kList:
      break;
    case v1::OptionValue::KIND_NOT_SET:
      return InvalidArgument("it has no value");
  }
  if (depth == kMaxListDepth) return InvalidArgument("lists nest more than {} deep", depth);
  Value::List list;
  for (const v1::OptionValue& item : message.list().values()) {
    RW_ASSIGN_OR_RETURN(list.emplace_back(), ReadValue(item, depth + 1));
  }
  return Value(std::move(list));
}

Status ReadSpecs(const google::protobuf::RepeatedPtrField<v1::TensorSpec>& messages,
                 std::vector<Spec>& specs) {
  for (const v1::TensorSpec& message : messages) {
    RW_ASSIGN_OR_RETURN(specs.emplace_back(), ReadSpec(message));
  }
  return OkStatus();
}

}  // namespace

Status CheckReplyTensors(size_t count) {
  if (count <= kMaxReplyTensors) return OkStatus();
  return InvalidArgument("the call would return {} tensors, but the limit is {}", count,
                         kMaxReplyTensors);
}

StatusOr<Spec> ReadSpec(const v1::TensorSpec& message) {
  if (message.shape_size() > tensor::kMaxRank) {
    return InvalidArgument("a shape has {} axes, but the limit is {}", message.shape_size(),
                           tensor::kMaxRank);
  }
  Spec spec{.shape = {message.shape().begin(), message.shape().end()}};
  RW_ASSIGN_OR_RETURN(spec.type, tensor::ParseType(message.type()));
  RW_RETURN_IF_ERROR(tensor::Validate(spec));
  if (message.packed().empty()) return spec;
  for (const DTypeInfo& info : AllDTypes()) {
    if (PackedName(info.type) != message.packed() || spec.type != tensor::Type::kF32 ||
        spec.rank() != 2 || spec.elements() == 0 || spec.shape[1] % info.block_size != 0) {
      continue;
    }
    spec.packed = info.type;
    return spec;
  }
  return InvalidArgument("no weight is {} packed from \"{}\"", tensor::ToString(spec),
                         Excerpt(message.packed()));
}

StatusOr<Spec> ReadPlainSpec(const v1::TensorSpec& message) {
  if (message.packed().empty()) return ReadSpec(message);
  return InvalidArgument("only a model's weight is packed; use the op quantize");
}

void WriteSpec(const Spec& spec, v1::TensorSpec& message) {
  message.set_type(std::string(tensor::Name(spec.type)));
  message.mutable_shape()->Add(spec.shape.begin(), spec.shape.end());
  if (spec.packed) message.set_packed(PackedName(*spec.packed));
}

StatusOr<Tensor> ReadTensor(const v1::TensorData& message, kernels::Device& device) {
  RW_ASSIGN_OR_RETURN(Spec spec, ReadPlainSpec(message.spec()));
  if (spec.bytes() != std::ssize(message.data())) {
    return InvalidArgument("{} takes {} bytes, but {} were sent", tensor::ToString(spec),
                           spec.bytes(), message.data().size());
  }
  return Tensor::FromBytes(device, std::move(spec), std::as_bytes(std::span(message.data())));
}

StatusOr<tensor::graph::Operand> SourceReader::Read(const v1::Operand& message) {
  if (++operands_ > tensor::graph::kMaxItems) {
    return InvalidArgument("the request has over {} inputs", tensor::graph::kMaxItems);
  }
  switch (message.source_case()) {
    case v1::Operand::kArgument:
      return tensor::graph::Operand::Argument(message.argument());
    case v1::Operand::kResult:
      return tensor::graph::Operand::Result(message.result().op(), message.result().index());
    case v1::Operand::kData: {
      RW_ASSIGN_OR_RETURN(Tensor literal, ReadTensor(message.data(), tensor::graph::HostDevice()));
      return tensor::graph::Operand::Literal(std::move(literal));
    }
    case v1::Operand::kHandle:
      break;
    case v1::Operand::SOURCE_NOT_SET:
      return InvalidArgument("it is empty");
  }
  RW_ASSIGN_OR_RETURN(Tensor stored, handles_.FindTensor(message.handle()));
  const auto [at, is_new] = bound_indexes_.try_emplace(message.handle(), bound_.size());
  if (is_new) bound_.push_back(std::move(stored));
  return tensor::graph::Operand::Bound(at->second);
}

StatusOr<tensor::graph::SourceOp> SourceReader::Read(const v1::Op& message) {
  if (++ops_ > tensor::graph::kMaxOps)
    return InvalidArgument("there are over {} ops", tensor::graph::kMaxOps);
  tensor::graph::SourceOp op{message.name()};
  for (const v1::Operand& input : message.inputs()) {
    StatusOr<tensor::graph::Operand> operand = Read(input);
    if (!operand.ok()) {
      return WithContext(operand.status(),
                         fmt::format("{}: input {}", Excerpt(op.name), op.inputs.size()));
    }
    op.inputs.push_back(*std::move(operand));
  }
  if (message.options_size() > kMaxOptions) {
    return InvalidArgument("{}: it has over {} options", Excerpt(op.name), kMaxOptions);
  }
  for (const auto& [name, option] : message.options()) {
    StatusOr<Value> value = ReadValue(option, 0);
    if (!value.ok()) {
      return WithContext(value.status(),
                         fmt::format("{}: option {}", Excerpt(op.name), Excerpt(name)));
    }
    op.options.Set(name, *std::move(value));
  }
  return op;
}

StatusOr<tensor::graph::SourceFunction> SourceReader::Read(const v1::Function& message) {
  tensor::graph::SourceFunction function{message.name()};
  RW_RETURN_IF_ERROR(ReadSpecs(message.arguments(), function.arguments));
  RW_RETURN_IF_ERROR(ReadSpecs(message.result_specs(), function.result_specs));
  for (const v1::Op& op : message.ops()) {
    RW_ASSIGN_OR_RETURN(function.ops.emplace_back(), Read(op));
  }
  for (const v1::Operand& result : message.results()) {
    StatusOr<tensor::graph::Operand> operand = Read(result);
    if (!operand.ok()) {
      return WithContext(operand.status(), fmt::format("result {}", function.results.size()));
    }
    function.results.push_back(*std::move(operand));
  }
  return function;
}

StatusOr<std::vector<tensor::graph::SourceFunction>> SourceReader::Read(
    const google::protobuf::RepeatedPtrField<v1::Function>& messages) {
  RW_RETURN_IF_ERROR(
      access::CheckEntries("functions", messages.size(), tensor::graph::kMaxFunctions));
  std::vector<tensor::graph::SourceFunction> functions;
  for (const v1::Function& message : messages) {
    StatusOr<tensor::graph::SourceFunction> function = Read(message);
    if (!function.ok()) return WithContext(function.status(), Excerpt(message.name()));
    functions.push_back(*std::move(function));
  }
  return functions;
}

StatusOr<tensor::graph::SourceModule> SourceReader::Read(const v1::Module& message) {
  tensor::graph::SourceModule module;
  RW_ASSIGN_OR_RETURN(module.functions, Read(message.functions()));
  for (const Tensor& stored : bound_) module.bound.push_back(stored.spec());
  return module;
}

Status ResultWriter::Add(const Tensor& tensor, v1::Keep keep, v1::TensorResult& message) {
  WriteSpec(tensor.spec(), *message.mutable_spec());
  message.set_device(tensor.device().name());
  if (keep == v1::KEEP_DATA && !tensor.spec().packed &&
      tensor.bytes() <= kMaxInlineReplyBytes - inline_bytes_) {
    inline_bytes_ += tensor.bytes();
    message.mutable_data()->resize(tensor.bytes());
    return tensor.Read(std::as_writable_bytes(std::span(*message.mutable_data())));
  }
  to_store_.emplace_back(tensor);
  messages_.push_back(&message);
  return OkStatus();
}

Status ResultWriter::Store(const Handles& handles) {
  RW_ASSIGN_OR_RETURN(std::vector<std::string> names, handles.Add(std::move(to_store_)));
  for (size_t i = 0; i < names.size(); ++i) messages_[i]->set_handle(std::move(names[i]));
  return OkStatus();
}

Status StoreResult(const Tensor& tensor, const Handles& handles, v1::TensorResult& message) {
  ResultWriter writer;
  RW_RETURN_IF_ERROR(writer.Add(tensor, v1::KEEP_HANDLE, message));
  return writer.Store(handles);
}

}  // namespace ropewalk::server::tensors
