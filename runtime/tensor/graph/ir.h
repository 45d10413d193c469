// A checked module, which the passes rewrite.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/tensor/function.h"
#include "runtime/tensor/graph/source.h"

namespace ropewalk::tensor::graph {

// An index into its function's `values`. Each is an argument, or is set by one node.
using ValueId = int;

enum class Kind : uint8_t {
  kOp,  // from the op table
  kLiteral,
  kBound,
  kCall,
  kBatchMatmul,
  kAllReduce,
  kAllGather,
  kReplicaId,
  kShard,  // this partition's share of the option "axis"
  kFused,
};

struct Fusion {
  std::vector<ProgramStep> steps;
  Program program;
};

struct Node {
  Kind kind = Kind::kOp;
  const Op* op = nullptr;
  std::vector<ValueId> inputs;
  Options options;
  std::vector<ValueId> outputs;
  std::string callee;  // of a call, or of an op that takes a function
  Tensor literal;
  int bound = 0;
  bool across_partitions = false;  // for a collective; otherwise it links the replicas
  bool at_load = false;            // runs once, and not in every execution
  std::shared_ptr<const Fusion> fusion;

  std::string_view name() const;
  bool Is(Trait trait) const { return kind == Kind::kOp && op->Is(trait); }
  bool Is(std::string_view op_name) const { return kind == Kind::kOp && op->name == op_name; }
  bool IsCollective() const {
    return kind == Kind::kAllReduce || kind == Kind::kAllGather || kind == Kind::kReplicaId;
  }
};

struct Function {
  std::string name;
  bool is_public = false;
  std::vector<Spec> values;
  int argument_count = 0;   // the first values
  std::vector<Node> nodes;  // each after those that set its inputs
  std::vector<ValueId> results;

  std::span<const Spec> arguments() const { return std::span(values).first(argument_count); }
  std::vector<Spec> SpecsOf(std::span<const ValueId> ids) const;
  // The same name and arguments, with no body.
  Function Header() const;
  // Appends the node, with a new value for each of `specs`. The result lasts until the next call.
  const std::vector<ValueId>& Add(Node node, std::span<const Spec> specs);
  ValueId Add(Node node, const Spec& spec);
};

struct Module {
  std::vector<Function> functions;  // each after those that it names
  std::vector<Spec> bound;

  // Null if there is none.
  const Function* Find(std::string_view name) const;
  Function& main();
  const Function& main() const { return *Find("main"); }
};

// For each value, the index of the node that sets it, or -1.
std::vector<int> Producers(const Function& function);
// For each value, the index of the last node that reads it: -1 for none, and the count of nodes for
// a result.
std::vector<int> LastReaders(const Function& function);

// What the node counts towards kMaxItems.
int64_t ItemCount(const Node& node);

// The node as a step with no operands, if all its elements are one known value.
std::optional<ProgramStep> ConstantStep(const Node& node);

// An op that the table is known to have.
const Op& KnownOp(std::string_view name);

// The op table's families, and then these.
inline constexpr int kFusedFamily = kFamilyCount;
inline constexpr int kCollectiveFamily = kFamilyCount + 1;
inline constexpr int kObservedFamilies = kFamilyCount + 2;

inline std::string_view FamilyName(int family) {
  if (family == kFusedFamily) return "fused";
  return family == kCollectiveFamily ? "collective" : Name(static_cast<Family>(family));
}

// Told of each op that ran, from any thread.
class OpObserver {
 public:
  virtual ~OpObserver() = default;
  virtual void OnOp(int family, std::chrono::duration<double> time) = 0;
};

}  // namespace ropewalk::tensor::graph
