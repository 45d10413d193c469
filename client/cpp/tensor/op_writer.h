#pragma once

#include <set>
#include <vector>

#include "client/cpp/tensor/tensor_client.h"

namespace ropewalk::remote {

// Writes the ops of one request or function. An array that is too large to travel in it is
// uploaded first.
struct OpWriter {
  Status Write(const Input& input, const std::string& device, v1::Operand& message);
  Status Write(const Op& op, const std::string& device, v1::Op& message);

  TensorClient client;
  CallOptions options;
  // What the messages name.
  std::vector<FunctionPtr> functions = {};
  std::vector<Handle> tensors = {};
  size_t inline_bytes = 0;
};

// Appends `functions`, and those that they name, once each.
void WriteFunctions(const std::vector<FunctionPtr>& functions,
                    google::protobuf::RepeatedPtrField<v1::Function>& messages);

}  // namespace ropewalk::remote
