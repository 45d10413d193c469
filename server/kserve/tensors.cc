#include "server/kserve/tensors.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <type_traits>
#include <utility>

#include "server/access/limits.h"

namespace ropewalk::server::kserve {
namespace {

constexpr size_t kMaxInputs = 1024;
constexpr size_t kMaxRank = 32;
constexpr size_t kMaxStrings = 1024;

constexpr Datatype kDatatypes[] = {{"BOOL", "", 1},      {"UINT8", "u8", 1},   {"UINT16", "u16", 2},
                                   {"UINT32", "u32", 4}, {"UINT64", "u64", 8}, {"INT8", "s8", 1},
                                   {"INT16", "s16", 2},  {"INT32", "s32", 4},  {"INT64", "s64", 8},
                                   {"FP16", "f16", 2},   {"BF16", "bf16", 2},  {"FP32", "f32", 4},
                                   {"FP64", "f64", 8},   {"BYTES", "", 0}};

template <typename Element, typename Wide>
Status Pack(const google::protobuf::RepeatedField<Wide>& values, Input& input) {
  for (const Wide value : values) {
    const auto element = static_cast<Element>(value);
    if constexpr (!std::is_same_v<Element, Wide>) {
      if (element != value) return InvalidArgument("{} is no {}", value, input.type->name);
    }
    input.data.append(reinterpret_cast<const char*>(&element), sizeof(element));
  }
  return OkStatus();
}

Status ReadTyped(const inference::InferTensorContents& contents, Input& input) {
  const std::string_view type = input.type->name;
  if (type == "BOOL") return Pack<bool>(contents.bool_contents(), input);
  if (type == "UINT8") return Pack<uint8_t>(contents.uint_contents(), input);
  if (type == "UINT16") return Pack<uint16_t>(contents.uint_contents(), input);
  if (type == "UINT32") return Pack<uint32_t>(contents.uint_contents(), input);
  if (type == "UINT64") return Pack<uint64_t>(contents.uint64_contents(), input);
  if (type == "INT8") return Pack<int8_t>(contents.int_contents(), input);
  if (type == "INT16") return Pack<int16_t>(contents.int_contents(), input);
  if (type == "INT32") return Pack<int32_t>(contents.int_contents(), input);
  if (type == "INT64") return Pack<int64_t>(contents.int64_contents(), input);
  if (type == "FP32") return Pack<float>(contents.fp32_contents(), input);
  if (type == "FP64") return Pack<double>(contents.fp64_contents(), input);
  if (type != "BYTES") return InvalidArgument("{} data must be in raw_input_contents", type);
  RW_RETURN_IF_ERROR(access::CheckEntries("it", contents.bytes_contents_size(), kMaxStrings));
  input.strings.assign(contents.bytes_contents().begin(), contents.bytes_contents().end());
  return OkStatus();
}

Status ReadRaw(std::string& raw, Input& input) {
  if (input.type->bytes != 0) {
    input.data = std::move(raw);
    return OkStatus();
  }
  for (std::string_view rest = raw; !rest.empty();) {
    uint32_t length = 0;
    std::memcpy(&length, rest.data(), std::min(rest.size(), sizeof(length)));
    if (sizeof(length) + length > rest.size()) {
      return InvalidArgument("a string runs past the data; each follows its length in four bytes");
    }
    input.strings.emplace_back(rest.substr(sizeof(length), length));
    rest.remove_prefix(sizeof(length) + length);
    RW_RETURN_IF_ERROR(access::CheckEntries("it", input.strings.size(), kMaxStrings));
  }
  return OkStatus();
}

Status CheckSize(const Input& input) {
  // Exact for any count that a message can hold, and it cannot wrap around.
  double elements = 1;
  for (const int64_t size : input.shape) {
    if (size < 0) return InvalidArgument("its shape has the size {}", size);
    elements = size == 0 ? 0 : elements * static_cast<double>(size);
  }
  const bool strings = input.type->bytes == 0;
  const double expected = strings ? elements : elements * static_cast<double>(input.type->bytes);
  const size_t found = strings ? input.strings.size() : input.data.size();
  if (expected == static_cast<double>(found)) return OkStatus();
  return InvalidArgument("{} of shape [{}] takes {} {}, but there are {}", input.type->name,
                         fmt::join(input.shape, ", "), expected, strings ? "strings" : "bytes",
                         found);
}

Status Read(const inference::ModelInferRequest::InferInputTensor& given, std::string* raw,
            Input& input) {
  input.type = FindDatatype(given.datatype());
  if (input.type == nullptr) {
    return InvalidArgument("\"{}\" is not a datatype", Excerpt(given.datatype()));
  }
  if (given.parameters().contains("shared_memory_region")) {
    return Unimplemented("shared memory is not supported");
  }
  if (raw != nullptr && given.contents().ByteSizeLong() > 0) {
    return InvalidArgument("it has contents, but the request has raw_input_contents");
  }
  RW_RETURN_IF_ERROR(access::CheckEntries("its shape", given.shape_size(), kMaxRank));
  input.shape.assign(given.shape().begin(), given.shape().end());
  RW_RETURN_IF_ERROR(raw != nullptr ? ReadRaw(*raw, input) : ReadTyped(given.contents(), input));
  return CheckSize(input);
}

}  // namespace

const Datatype* FindDatatype(std::string_view name) {
  const auto* found = std::ranges::find(kDatatypes, name, &Datatype::name);
  return found == std::end(kDatatypes) ? nullptr : found;
}

const Datatype* DatatypeOfTensorType(std::string_view tensor_type) {
  const auto* found = std::ranges::find(kDatatypes, tensor_type, &Datatype::tensor_type);
  return found == std::end(kDatatypes) ? nullptr : found;
}

StatusOr<std::vector<Input>> TakeInputs(inference::ModelInferRequest& request) {
  RW_RETURN_IF_ERROR(access::CheckEntries("inputs", request.inputs_size(), kMaxInputs));
  const bool raw = request.raw_input_contents_size() > 0;
  if (raw && request.raw_input_contents_size() != request.inputs_size()) {
    return InvalidArgument("there are {} inputs, but {} raw_input_contents", request.inputs_size(),
                           request.raw_input_contents_size());
  }
  std::vector<Input> inputs;
  for (int i = 0; i < request.inputs_size(); ++i) {
    Input input{request.inputs(i).name()};
    const std::string context = fmt::format("input \"{}\"", Excerpt(input.name));
    if (std::ranges::count(inputs, input.name, &Input::name) > 0) {
      return InvalidArgument("{} is given twice", context);
    }
    std::string* data = raw ? request.mutable_raw_input_contents(i) : nullptr;
    RW_RETURN_IF_ERROR(WithContext(Read(request.inputs(i), data, input), context));
    inputs.push_back(std::move(input));
  }
  return inputs;
}

StatusOr<std::vector<size_t>> ChooseOutputs(const inference::ModelInferRequest& request,
                                            std::span<const std::string> offered) {
  std::vector<size_t> chosen;
  for (const auto& output : request.outputs()) {
    const size_t place = std::ranges::find(offered, output.name()) - offered.begin();
    if (place == offered.size()) {
      return InvalidArgument("there is no output \"{}\"; there are {}", Excerpt(output.name()),
                             fmt::join(offered, ", "));
    }
    for (const char* extension : {"classification", "shared_memory_region"}) {
      if (output.parameters().contains(extension)) {
        return Unimplemented("the output parameter {} is not supported", extension);
      }
    }
    if (std::ranges::count(chosen, place) == 0) chosen.push_back(place);
  }
  if (chosen.empty()) {
    for (size_t place = 0; place < offered.size(); ++place) chosen.push_back(place);
  }
  return chosen;
}

void AddOutput(inference::ModelInferResponse& response, std::string_view name,
               std::string_view datatype, std::span<const int64_t> shape, std::string data) {
  auto& output = *response.add_outputs();
  output.set_name(std::string(name));
  output.set_datatype(std::string(datatype));
  output.mutable_shape()->Add(shape.begin(), shape.end());
  response.add_raw_output_contents(std::move(data));
}

void AppendString(std::string_view text, std::string& data) {
  const auto length = static_cast<uint32_t>(text.size());
  data.append(reinterpret_cast<const char*>(&length), sizeof(length)).append(text);
}

void Describe(inference::ModelMetadataResponse::TensorMetadata& tensor, std::string_view name,
              std::string_view datatype, std::span<const int64_t> shape) {
  tensor.set_name(std::string(name));
  tensor.set_datatype(std::string(datatype));
  tensor.mutable_shape()->Add(shape.begin(), shape.end());
}

}  // namespace ropewalk::server::kserve
