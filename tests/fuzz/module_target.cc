// An input is a module in a short notation, which survives edits better than a message does. It is
// turned into the API's message, and then read, compiled, loaded and run.
//
//   fn NAME SPEC...            starts a function; a spec is like f32:2:3
//   OP OPERAND... KEY=VALUE... an operand is a0, r1, r1.2, or #SPEC for a literal
//   ret OPERAND SPEC           adds a result
//   on REPLICAS PARTITIONS
#include <charconv>
#include <nlohmann/json.hpp>
#include <sstream>

#include "runtime/tensor/graph/executable.h"
#include "runtime/tensor/op.h"
#include "runtime/tensor/ops/table.h"
#include "server/tensor/tensor_messages.h"
#include "tests/fuzz/target.h"

namespace ropewalk::fuzz {
namespace {

constexpr int64_t kQuotaBytes = 1 << 20;
constexpr size_t kMaxOptionBytes = 80;  // which bounds the depth of its lists
constexpr std::chrono::milliseconds kTimeLimit{2000};

template <typename T>
T Number(std::string_view text) {
  T number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

void ParseSpec(std::string_view word, v1::TensorSpec& spec) {
  spec.set_type(std::string(word.substr(0, word.find(':'))));
  for (size_t at = word.find(':'); at != std::string_view::npos; at = word.find(':', at + 1)) {
    spec.add_shape(Number<int64_t>(word.substr(at + 1)));
  }
}

// Small values, so that some are valid indices.
std::string Filling(int64_t bytes) {
  std::string data(std::min(bytes, kQuotaBytes), '\0');
  for (size_t at = 0; at < data.size(); at += 8) data[at] = 1;
  return data;
}

void ParseOperand(std::string_view word, v1::Operand& operand) {
  const std::string_view rest = word.substr(1);
  if (word[0] == 'a') return operand.set_argument(Number<int>(rest));
  if (word[0] == 'r') {
    const size_t dot = rest.find('.');
    operand.mutable_result()->set_op(Number<int>(rest));
    if (dot != std::string_view::npos) {
      operand.mutable_result()->set_index(Number<int>(rest.substr(dot + 1)));
    }
    return;
  }
  if (word[0] != '#') return operand.set_handle(std::string(word));
  ParseSpec(rest, *operand.mutable_data()->mutable_spec());
  const auto spec = server::tensors::ReadSpec(operand.data().spec());
  if (spec.ok()) operand.mutable_data()->set_data(Filling(spec->bytes()));
}

void ConvertOption(const nlohmann::json& json, v1::OptionValue& value) {
  if (json.is_boolean()) value.set_flag(json.get<bool>());
  if (json.is_number_float()) value.set_real(json.get<double>());
  if (json.is_number_integer()) value.set_integer(json.get<int64_t>());
  if (!json.is_array()) return;
  v1::OptionList& list = *value.mutable_list();
  for (const nlohmann::json& item : json) ConvertOption(item, *list.add_values());
}

void ParseOp(const std::vector<std::string>& words, v1::Op& op) {
  op.set_name(words[0]);
  for (const std::string& word : std::span(words).subspan(1)) {
    const size_t equals = word.find('=');
    if (equals == std::string::npos) {
      ParseOperand(word, *op.add_inputs());
      continue;
    }
    v1::OptionValue& value = (*op.mutable_options())[word.substr(0, equals)];
    const std::string text = word.substr(equals + 1, kMaxOptionBytes);
    value.set_text(text);
    ConvertOption(nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false), value);
  }
}

v1::Module ParseModule(std::string_view input, tensor::graph::CompileOptions& options) {
  v1::Module module;
  v1::Function* function = nullptr;
  std::istringstream lines{std::string(input)};
  for (std::string line; std::getline(lines, line);) {
    const std::vector<std::string> words = SplitWords(line);
    if (words.size() < 2) continue;
    if (words[0] == "on") {
      options = {1 + Number<uint8_t>(words[1]) % 2, 1 + Number<uint8_t>(words.back()) % 3};
    } else if (words[0] == "fn" || function == nullptr) {
      function = module.add_functions();
      function->set_name(words[1]);
      for (size_t i = 2; i < words.size(); ++i) ParseSpec(words[i], *function->add_arguments());
    } else if (words[0] == "ret") {
      ParseOperand(words[1], *function->add_results());
      ParseSpec(words.back(), *function->add_result_specs());
    } else {
      ParseOp(words, *function->add_ops());
    }
  }
  return module;
}

Status CompileAndRun(std::string_view input, const tensor::devices::DeviceSet& devices,
                     server::tensors::HandleStore& handles) {
  tensor::graph::CompileOptions options;
  RW_ASSIGN_OR_RETURN(const tensor::graph::SourceModule source,
                      server::tensors::SourceReader(server::tensors::Handles(handles, {}))
                          .Read(ParseModule(input, options)));
  const tensor::Context context(devices[0], tensor::Context::Clock::now() + kTimeLimit);
  RW_ASSIGN_OR_RETURN(const auto compiled, tensor::graph::Compile(source, options, context));
  RW_ASSIGN_OR_RETURN(const auto module, tensor::graph::Executable::Load(compiled, {}, devices,
                                                                         std::nullopt, context));

  tensor::Tensors arguments;
  for (const tensor::Spec& spec : module->arguments()) {
    const std::string data = Filling(spec.bytes());
    RW_ASSIGN_OR_RETURN(
        arguments.emplace_back(),
        tensor::Tensor::FromBytes(devices[0], spec, std::as_bytes(std::span(data))));
  }
  RW_ASSIGN_OR_RETURN(const auto replicas,
                      module->Run(std::vector(options.num_replicas, arguments), context));
  for (const tensor::Tensors& results : replicas) {
    Require(std::ranges::equal(results, module->results(), {}, &tensor::Tensor::spec),
            "a run gives the results that the module declares");
  }
  return OkStatus();
}

// Ends with the sum of the last op's result, whose spec an edit above seldom changes.
std::string Main(std::string_view arguments, const std::vector<std::string>& ops) {
  std::string text = fmt::format("fn main {}\n", arguments);
  for (const std::string& op : ops) text += op + "\n";
  return text + fmt::format("as_type r{} type=f32\nsum r{}\nret r{} f32\n", ops.size() - 1,
                            ops.size(), ops.size() + 1);
}

std::vector<std::string> Seeds() {
  const std::string pair = "fn f f32 f32\nmax a0 a1\nret r0 f32\n";
  std::vector<std::string> seeds = {
      "on 0 1\n" + Main("f32:4:8", {"linear a0 #f32:6:8 #f32:6", "tanh r0", "dot r1 #f32:6:2"}),
      "on 1 0\n" + Main("s32:3", {"all_reduce a0", "all_gather r0"}),
      pair + Main("f32 f32:2", {"call a0 #f32 function=f", "add r0 a1", "multiply r1 r1"}),
      pair + Main("f32:2:3", {"reduce a0 #f32 function=f axes=[1]"}),
      pair + Main("f32:4", {"window_reduce a0 #f32 function=f window_dimensions=[2]"}),
      Main("", {"iota shape=[2,3] axis=1", "eye shape=[2,3] type=u8", "pow r0 r1", "exp r2"}),
      Main("f32:1:2:4:4", {"conv a0 #f32:2:2:2:2 strides=[1,2] padding=same"}),
      Main("f32:1:3:2:4", {"rope a0 offset=5", "attention r0 a0 a0", "softmax r1 axis=-1"}),
      Main("f32:2:32", {"quantize a0 format=q8_0", "quantized_matmul a0 r0"}),
      Main("s8:1:2:4", {"matmul a0 #s8:1:4:2", "rescale r0 scale=0.5"}),
  };
  for (const char* op :
       {"slice a0 start_indices=[1,0] lengths=[2,3] strides=[1,2]",
        "put_slice a0 #f32:1:2 start_indices=[1,1]",
        "pad a0 #f32 padding_config=[[1,-1,1],[0,2,0]]",
        "window_sum a0 window_dimensions=[2,2] padding=[[1,0],[0,1]] window_dilations=[1,2]",
        "gather a0 #s32:2:1 axes=[1]",
        "take a0 #s64:2 axis=1",
        "indexed_add a0 #s32:1:2 #f32:1",
        "concatenate a0 a0 axis=-1",
        "broadcast a0 shape=[2,3,3] axes=[0,2]",
        "argmax a0 axis=0",
        "argsort a0 direction=desc",
        "to_batched a0 batch_size=2",
        "reshape a0 shape=[9,1]",
        "transpose a0 axes=[1,0]",
        "bitcast a0 type=s32",
        "lu a0",
        "qr a0 mode=complete",
        "fft a0 length=5",
        "clip a0 #f16 #u8",
        "rms_norm a0 #f32:3"}) {
    seeds.push_back(Main("f32:3:3", {op}));
  }
  return seeds;
}

std::vector<std::string> Words() {
  std::vector<std::string> words = SplitWords(
      "u8 s8 s64 u64 f16 bf16 f64 c64 :0 :1 -1 2147483648 4611686018427387904 9223372036854775807 "
      "1e308 true [] a1 r0.1 call map replica_id batch_matmul function=main");
  for (const tensor::Op& op : tensor::ops::AllOps()) {
    words.emplace_back(op.name);
    for (const auto& option : op.options) words.push_back(fmt::format(" {}=1", option.name));
  }
  return words;
}

}  // namespace

Target ModuleTarget() {
  const std::shared_ptr<tensor::devices::DeviceSet> devices =
      tensor::devices::DeviceSet::Open({"cpu", /*threads=*/1, /*cpu_devices=*/6, kQuotaBytes})
          .value();
  const auto handles = std::make_shared<server::tensors::HandleStore>(std::chrono::hours(1));
  const auto run = [devices, handles](std::string_view input) {
    const bool accepted = Accepted(CompileAndRun(input, *devices, *handles));
    for (int id = 0; id < devices->size(); ++id) {
      Require((*devices)[id].held_bytes() == 0, "a module leaves nothing on a device");
    }
    return accepted;
  };
  return {run, Seeds(), Words()};
}

}  // namespace ropewalk::fuzz
