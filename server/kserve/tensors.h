// The protocol's tensors, whose data may travel as raw bytes or in typed lists.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "server/kserve/inference.pb.h"

namespace ropewalk::server::kserve {

struct Datatype {
  std::string_view name;         // the protocol's
  std::string_view tensor_type;  // the tensor service's, if it has one
  size_t bytes;                  // 0 for strings
};

const Datatype* FindDatatype(std::string_view name);
const Datatype* DatatypeOfTensorType(std::string_view tensor_type);

// An input whose data fits its type and its shape.
struct Input {
  std::string name;
  const Datatype* type = nullptr;
  std::vector<int64_t> shape;
  std::string data;                  // of numbers, little-endian
  std::vector<std::string> strings;  // of BYTES
};

// Moves the data out of `request`. No two of the results have one name.
StatusOr<std::vector<Input>> TakeInputs(inference::ModelInferRequest& request);

// The places in `offered` of the outputs that the request asks for; all if it names none.
StatusOr<std::vector<size_t>> ChooseOutputs(const inference::ModelInferRequest& request,
                                            std::span<const std::string> offered);

void AddOutput(inference::ModelInferResponse& response, std::string_view name,
               std::string_view datatype, std::span<const int64_t> shape, std::string data);

// One more element of a BYTES tensor's raw data.
void AppendString(std::string_view text, std::string& data);

void Describe(inference::ModelMetadataResponse::TensorMetadata& tensor, std::string_view name,
              std::string_view datatype, std::span<const int64_t> shape);

}  // namespace ropewalk::server::kserve
