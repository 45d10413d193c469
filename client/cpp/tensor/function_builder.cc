#include "client/cpp/tensor/function_builder.h"

#include <utility>

namespace ropewalk::remote {

FunctionBuilder::FunctionBuilder(const TensorClient& client, const std::string& name,
                                 int num_replicas, const CallOptions& options)
    : writer_{client, options}, num_replicas_(num_replicas) {
  message_.set_name(name);
}

Value FunctionBuilder::Argument(const Spec& spec) {
  Value value{{}, spec};
  value.operand.set_argument(message_.arguments_size());
  WriteSpec(spec, *message_.add_arguments());
  return value;
}

Value FunctionBuilder::Apply(const Op& op) {
  std::vector<Value> results = ApplyAll(op);
  if (results.size() == 1) return std::move(results[0]);
  status_.Update(InvalidArgument("{} gives {} results; use ApplyAll", op.name, results.size()));
  return {};
}

std::vector<Value> FunctionBuilder::ApplyAll(const Op& op) {
  if (!status_.ok()) return {};
  StatusOr<std::vector<Value>> results = Add(op);
  status_ = results.status();
  return std::move(results).value_or(std::vector<Value>());
}

StatusOr<FunctionPtr> FunctionBuilder::Return(const std::vector<Input>& results) {
  RW_RETURN_IF_ERROR(status_);
  v1::Function message = message_;
  for (const Input& result : results) {
    RW_RETURN_IF_ERROR(writer_.Write(result, "", *message.add_results()));
    WriteSpec(SpecOf(result), *message.add_result_specs());
  }
  return std::make_shared<const Function>(
      Function{std::move(message), writer_.functions, writer_.tensors});
}

StatusOr<std::vector<Value>> FunctionBuilder::Add(const Op& op) {
  RW_ASSIGN_OR_RETURN(const std::vector<Spec> specs,
                      writer_.client.Infer(op, num_replicas_, writer_.options));
  std::vector<Value> results;
  for (const Spec& spec : specs) {
    results.push_back(Value::ResultOf(message_.ops_size(), static_cast<int>(results.size())));
    results.back().spec = spec;
  }
  RW_RETURN_IF_ERROR(writer_.Write(op, "", *message_.add_ops()));
  return results;
}

}  // namespace ropewalk::remote
