#include "runtime/tensor/graph/ir.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "runtime/tensor/movement.h"

namespace ropewalk::tensor::graph {
namespace {

int64_t LeafCount(const Value& value) {
  int64_t count = 1;
  if (const auto* text = value.As<std::string>()) count += std::ssize(*text) / 32;
  if (const auto* list = value.As<Value::List>()) {
    for (const Value& item : *list) count += LeafCount(item);
  }
  return count;
}

StatusOr<Value> OnlyElement(const Context& context, const Tensor& scalar) {
  const Type type = scalar.type();
  const Type wide = IsUnsigned(type) ? Type::kU64 : IsInteger(type) ? Type::kS64 : Type::kC128;
  RW_ASSIGN_OR_RETURN(const Tensor widened, Convert(context, scalar, wide));
  if (IsUnsigned(type)) return Value(*widened.data<uint64_t>());
  if (IsInteger(type)) return Value(*widened.data<int64_t>());
  const double* parts = widened.data<double>();
  return IsComplex(type) ? Value(Value::List{parts[0], parts[1]}) : Value(parts[0]);
}

}  // namespace

kernels::Device& HostDevice() {
  static const auto device = devices::MakeCpuDevice(1, kMaxBytes);
  return *device;
}

std::string_view Node::name() const {
  constexpr std::string_view kNames[] = {
      "",           "literal",    "bound",      "call",  "batch_matmul",
      "all_reduce", "all_gather", "replica_id", "shard", "fused"};
  return kind == Kind::kOp ? op->name : kNames[static_cast<int>(kind)];
}

std::vector<Spec> Function::SpecsOf(std::span<const ValueId> ids) const {
  std::vector<Spec> specs;
  specs.reserve(ids.size());
  for (const ValueId id : ids) specs.push_back(values[id]);
  return specs;
}

Function Function::Header() const {
  return {name, is_public, {arguments().begin(), arguments().end()}, argument_count, {}, {}};
}

const std::vector<ValueId>& Function::Add(Node node, std::span<const Spec> specs) {
  node.outputs.clear();
  for (const Spec& spec : specs) {
    node.outputs.push_back(static_cast<ValueId>(values.size()));
    values.push_back(spec);
  }
  return nodes.emplace_back(std::move(node)).outputs;
}

ValueId Function::Add(Node node, const Spec& spec) {
  return Add(std::move(node), std::span(&spec, 1)).front();
}

const Function* Module::Find(std::string_view name) const {
  const auto found = std::ranges::find(functions, name, &Function::name);
  return found == functions.end() ? nullptr : &*found;
}

Function& Module::main() { return functions[Find("main") - functions.data()]; }

std::vector<int> Producers(const Function& function) {
  std::vector<int> producers(function.values.size(), -1);
  for (int at = 0; at < std::ssize(function.nodes); ++at) {
    for (const ValueId output : function.nodes[at].outputs) producers[output] = at;
  }
  return producers;
}

std::vector<int> LastReaders(const Function& function) {
  std::vector<int> readers(function.values.size(), -1);
  const int count = static_cast<int>(function.nodes.size());
  for (int at = 0; at < count; ++at) {
    for (const ValueId input : function.nodes[at].inputs) readers[input] = at;
  }
  for (const ValueId result : function.results) readers[result] = count;
  return readers;
}

int64_t ItemCount(const Node& node) {
  int64_t count = std::ssize(node.inputs) + std::ssize(node.outputs);
  for (const auto& [name, value] : node.options) count += LeafCount(value);
  return count;
}

std::optional<ProgramStep> ConstantStep(const Node& node) {
  if (node.Is("constant")) return ProgramStep{node.op, {}, node.options};
  if (node.kind != Kind::kLiteral || node.literal.elements() != 1) return std::nullopt;
  const Context context(HostDevice());
  const StatusOr<Value> scalar = OnlyElement(context, node.literal);
  if (!scalar.ok()) return std::nullopt;
  Options options = {{"scalar", *scalar}, {"shape", Ints{}}, {"type", node.literal.type()}};
  // An option cannot hold every NaN.
  const StatusOr<Tensor> remade = ops::Apply(context, "constant", {}, options);
  if (!remade.ok() || std::memcmp(remade->data(), node.literal.data(), remade->bytes()) != 0) {
    return std::nullopt;
  }
  return ProgramStep{&KnownOp("constant"), {}, std::move(options)};
}

const Op& KnownOp(std::string_view name) { return *ops::FindOp(name).value(); }

}  // namespace ropewalk::tensor::graph
