// Builds a function of a module, op by op.
//
//   FunctionBuilder builder(client, "main");
//   const Value x = builder.Argument({"f32", {8, 64}});
//   const Value y = builder.Apply({"tanh", {builder.Apply({"dot", {x, weight}})}});
//   RW_ASSIGN_OR_RETURN(FunctionPtr main, builder.Return({y}));
//   RW_ASSIGN_OR_RETURN(Executable executable, client.Compile(*main));
#pragma once

#include <string>
#include <vector>

#include "client/cpp/tensor/op_writer.h"

namespace ropewalk::remote {

// The server's rules give each value's spec. After an error nothing more is built, and Return
// gives that error. To call another function, apply "call" with it as the option "function".
class FunctionBuilder {
 public:
  FunctionBuilder(const TensorClient& client, const std::string& name, int num_replicas = 1,
                  const CallOptions& options = {});

  Value Argument(const Spec& spec);
  // For an op with one result.
  Value Apply(const Op& op);
  std::vector<Value> ApplyAll(const Op& op);
  StatusOr<FunctionPtr> Return(const std::vector<Input>& results);

 private:
  StatusOr<std::vector<Value>> Add(const Op& op);

  OpWriter writer_;
  const int num_replicas_;
  v1::Function message_;
  Status status_;
};

}  // namespace ropewalk::remote
