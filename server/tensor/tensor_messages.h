// Between the tensor API's messages and the runtime's own types.
#pragma once

#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/status.h"
#include "ropewalk/v1/tensor.pb.h"
#include "runtime/tensor/graph/source.h"
#include "server/tensor/handle_store.h"

namespace ropewalk::server::tensors {

inline constexpr int64_t kMaxInlineReplyBytes = int64_t{2} << 20;
inline constexpr size_t kMaxReplyTensors = 8192;

Status CheckReplyTensors(size_t count);

// The result is valid.
StatusOr<tensor::Spec> ReadSpec(const v1::TensorSpec& message);
// The same, for a tensor whose elements the client sends.
StatusOr<tensor::Spec> ReadPlainSpec(const v1::TensorSpec& message);
void WriteSpec(const tensor::Spec& spec, v1::TensorSpec& message);

StatusOr<tensor::Tensor> ReadTensor(const v1::TensorData& message, kernels::Device& device);

// Reads the parts of one request. Each stored tensor that they name becomes one bound operand.
class SourceReader {
 public:
  explicit SourceReader(Handles handles) : handles_(std::move(handles)) {}

  StatusOr<tensor::graph::SourceOp> Read(const v1::Op& message);
  StatusOr<std::vector<tensor::graph::SourceFunction>> Read(
      const google::protobuf::RepeatedPtrField<v1::Function>& messages);
  StatusOr<tensor::graph::SourceModule> Read(const v1::Module& message);

  std::vector<tensor::Tensor>& bound() { return bound_; }

 private:
  StatusOr<tensor::graph::Operand> Read(const v1::Operand& message);
  StatusOr<tensor::graph::SourceFunction> Read(const v1::Function& message);

  const Handles handles_;
  std::unordered_map<std::string, int> bound_indexes_;
  std::vector<tensor::Tensor> bound_;
  int64_t ops_ = 0;
  int64_t operands_ = 0;
};

// Fills in the tensors of one reply, and stores those that do not travel in it.
class ResultWriter {
 public:
  Status Add(const tensor::Tensor& tensor, v1::Keep keep, v1::TensorResult& message);
  // Gives them their handles, all or none.
  Status Store(const Handles& handles);

 private:
  std::vector<HandleStore::Object> to_store_;
  std::vector<v1::TensorResult*> messages_;
  int64_t inline_bytes_ = 0;
};

// Stores the tensor, and describes it in `message`.
Status StoreResult(const tensor::Tensor& tensor, const Handles& handles, v1::TensorResult& message);

}  // namespace ropewalk::server::tensors
