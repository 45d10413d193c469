// The C++ client for tensors and modules.
//
//   remote::TensorClient client(Client("localhost:50051"));
//   RW_ASSIGN_OR_RETURN(auto x, client.Put(remote::Array::Of<float>({2, 2}, {1, 2, 3, 4})));
//   RW_ASSIGN_OR_RETURN(auto sums, client.Apply({"sum", {x}, {{"axes", {0}}}}));
//   RW_ASSIGN_OR_RETURN(remote::Array result, client.Get(sums));
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "client/cpp/client.h"
#include "client/cpp/tensor/values.h"

namespace ropewalk::remote {

struct CompileOptions {
  std::optional<int> device_id = {};
  int num_replicas = 1;
  int num_partitions = 1;
  bool use_spmd = false;
  std::string name = {};  // also keeps the executable on the server under this name
};

struct Executable {
  Handle handle;
  v1::CompileResponse info;  // its results, placements and text
};

// Thread-safe, and cheap to copy. Handles belong to one server, so its calls go to the client's
// first address and are not retried. Tensors may outlive it.
class TensorClient {
 public:
  using Inputs = std::vector<Input>;
  using Tensors = std::vector<Tensor>;

  explicit TensorClient(const Client& client);

  // An empty `device` is the default one.
  StatusOr<Tensor> Put(const Array& array, std::string_view device = {},
                       const CallOptions& options = {}) const;
  StatusOr<Array> Get(const Tensor& tensor, const CallOptions& options = {}) const;
  // A copy on `device`.
  StatusOr<Tensor> Transfer(const Tensor& tensor, std::string_view device,
                            const CallOptions& options = {}) const;
  // Frees it now, for all its copies.
  Status Free(const Handle& handle, const CallOptions& options = {}) const;
  // A loaded model's matrix, by its GGUF name. An empty `model` is the first.
  StatusOr<Tensor> OpenWeight(std::string_view name, std::string_view model = {},
                              const CallOptions& options = {}) const;
  StatusOr<std::vector<v1::TensorDevice>> ListDevices(const CallOptions& options = {}) const;

  // For an op with one result.
  StatusOr<Tensor> Apply(Op op, const CallOptions& options = {}) const;
  // Runs the ops in one call, and gives the results of those that are kept, in order.
  StatusOr<Tensors> ApplyAll(const OpList& list, const CallOptions& options = {}) const;
  // The same, as arrays. Small ones come in the same call.
  StatusOr<std::vector<Array>> ApplyAndGet(const OpList& list,
                                           const CallOptions& options = {}) const;
  // What the op would give. Only the specs of its inputs are sent.
  StatusOr<std::vector<Spec>> Infer(const Op& op, int num_replicas = 1,
                                    const CallOptions& options = {}) const;

  // `main` comes from a FunctionBuilder, and becomes the module's main whatever its name.
  StatusOr<Executable> Compile(const Function& main, const CompileOptions& compile = {},
                               const CallOptions& options = {}) const;
  StatusOr<Tensors> Execute(const Executable& executable, const Inputs& arguments,
                            const CallOptions& options = {}) const;
  // Takes each replica's arguments, and gives each replica's results.
  StatusOr<std::vector<Tensors>> ExecuteReplicas(const Executable& executable,
                                                 const std::vector<Inputs>& arguments,
                                                 const CallOptions& options = {}) const;
  StatusOr<Tensors> ExecuteNamed(std::string_view name, const Inputs& arguments,
                                 const CallOptions& options = {}) const;
  // False if no executable had the name.
  StatusOr<bool> Unpublish(std::string_view name, const CallOptions& options = {}) const;

 private:
  struct Session;

  Handle Adopt(const std::string& handle) const;
  Tensor Adopt(const v1::TensorResult& result) const;
  StatusOr<v1::ApplyResponse> Send(const OpList& list, v1::Keep keep,
                                   const CallOptions& options) const;
  StatusOr<std::vector<Tensors>> Send(v1::ExecuteRequest request,
                                      const std::vector<Inputs>& arguments,
                                      const CallOptions& options) const;

  std::shared_ptr<Session> session_;
};

}  // namespace ropewalk::remote
