#include "client/cpp/tensor/values.h"

namespace ropewalk::remote {

Value Value::ResultOf(int op, int index) {
  Value value;
  value.operand.mutable_result()->set_op(op);
  value.operand.mutable_result()->set_index(index);
  return value;
}

Option::Option(std::initializer_list<Option> items) {
  v1::OptionList& list = *message.mutable_list();
  for (const Option& item : items) *list.add_values() = item.message;
}

Option::Option(const std::vector<int64_t>& numbers) {
  v1::OptionList& list = *message.mutable_list();
  for (const int64_t number : numbers) list.add_values()->set_integer(number);
}

Option::Option(FunctionPtr named) : function(std::move(named)) {
  if (function) message.set_text(function->message.name());
}

Spec ReadSpec(const v1::TensorSpec& message) {
  return {message.type(), {message.shape().begin(), message.shape().end()}, message.packed()};
}

void WriteSpec(const Spec& spec, v1::TensorSpec& message) {
  message.set_type(spec.type);
  message.mutable_shape()->Add(spec.shape.begin(), spec.shape.end());
  message.set_packed(spec.packed);
}

const Spec& SpecOf(const Input& input) {
  return std::visit([](const auto& value) -> const Spec& { return value.spec; }, input);
}

}  // namespace ropewalk::remote
