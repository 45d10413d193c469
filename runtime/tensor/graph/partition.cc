#include <algorithm>
#include <map>
#include <utility>

#include "runtime/tensor/graph/passes.h"
#include "runtime/tensor/graph/split_rules.h"

namespace ropewalk::tensor::graph {
namespace {

// How many of the ops that prepare a weight may be redone on a share of it.
constexpr int kMaxPreparingOps = 4;

// Copies a function node by node, and makes each form of a value when it is first needed.
class Partitioner {
 public:
  Partitioner(const Function& source, int partitions)
      : source_(source),
        partitions_(partitions),
        producers_(Producers(source)),
        born_split_(source.values.size(), kWhole),
        origins_(source.values.size(), Origin::kArgument),
        result_(source.Header()) {
    for (ValueId id = 0; id < source.argument_count; ++id) forms_[{id, kWhole}] = id;
  }

  Function Run() && {
    for (const Node& node : source_.nodes) {
      const std::optional<Split> split = ProposeSplit(SiteOf(node));
      if (!split || !AddSplit(node, *split, kMaxPreparingOps)) AddWhole(node);
      const Origin origin = OriginOf(node);
      for (const ValueId output : node.outputs) {
        origins_[output] = origin;
        if (!forms_.contains({output, kWhole})) born_split_[output] = split->output_axis;
      }
    }
    for (const ValueId result : source_.results) result_.results.push_back(Form(result, kWhole));
    return std::move(result_);
  }

 private:
  SplitSite SiteOf(const Node& node) const {
    SplitSite site{node, {}, source_.SpecsOf(node.outputs), partitions_};
    for (const ValueId id : node.inputs) {
      site.inputs.push_back({source_.values[id], born_split_[id], origins_[id]});
    }
    return site;
  }

  // An argument that was only converted or rearranged still counts as one.
  Origin OriginOf(const Node& node) const {
    if (node.IsCollective()) return Origin::kComputed;
    const auto unfixed = std::ranges::count_if(
        node.inputs, [&](ValueId id) { return origins_[id] != Origin::kFixed; });
    if (unfixed == 0) return Origin::kFixed;
    const bool prepares =
        node.Is("transpose") || node.Is("as_type") || node.Is("dequantize") || node.Is(kView);
    return prepares ? origins_[node.inputs[0]] : Origin::kComputed;
  }

  // None if the value cannot be shared out along that axis.
  std::optional<Spec> ShareSpec(ValueId id, int axis) const {
    Spec spec = source_.values[id];
    if (axis == kWhole) return spec;
    if (spec.packed || spec.elements() == 0 || axis >= spec.rank()) return std::nullopt;
    if (spec.shape[axis] % partitions_ != 0) return std::nullopt;
    spec.shape[axis] /= partitions_;
    return spec;
  }

  // The op's own rule has the last word on whether the shares fit together.
  std::optional<Specs> ShareResults(const Node& node, const Split& split) const {
    std::vector<Spec> inputs;
    for (size_t i = 0; i < split.input_axes.size(); ++i) {
      const std::optional<Spec> share = ShareSpec(node.inputs[i], split.input_axes[i]);
      if (!share) return std::nullopt;
      inputs.push_back(*share);
    }
    StatusOr<Specs> results = Infer(*node.op, inputs, split.options);
    if (!results.ok() || results->size() != node.outputs.size()) return std::nullopt;
    for (size_t i = 0; i < results->size(); ++i) {
      if (ShareSpec(node.outputs[i], split.output_axis) != (*results)[i]) return std::nullopt;
    }
    const bool has_bias = inputs.size() < node.inputs.size();
    if (has_bias && source_.values[node.inputs.back()].type != results->front().type) {
      return std::nullopt;
    }
    return *std::move(results);
  }

  bool AddSplit(const Node& node, const Split& split, int reach) {
    const std::optional<Specs> results = ShareResults(node, split);
    if (!results) return false;
    Node share{.op = node.op, .options = split.options};
    for (size_t i = 0; i < split.input_axes.size(); ++i) {
      share.inputs.push_back(Form(node.inputs[i], split.input_axes[i], reach));
    }
    std::vector<ValueId> outputs = result_.Add(std::move(share), *results);
    if (split.output_axis == kWhole) {
      const Spec& spec = results->front();
      outputs[0] = result_.Add(
          {.kind = Kind::kAllReduce, .inputs = outputs, .across_partitions = true}, spec);
      if (split.input_axes.size() < node.inputs.size()) {
        const ValueId bias = Form(node.inputs.back(), kWhole);
        outputs[0] = result_.Add({.op = &KnownOp("add"), .inputs = {outputs[0], bias}}, spec);
      }
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      forms_[{node.outputs[i], split.output_axis}] = outputs[i];
    }
    return true;
  }

  void AddWhole(const Node& node) {
    Node copy = node;
    for (ValueId& input : copy.inputs) input = Form(input, kWhole);
    const auto& outputs = result_.Add(std::move(copy), source_.SpecsOf(node.outputs));
    for (size_t i = 0; i < outputs.size(); ++i) forms_[{node.outputs[i], kWhole}] = outputs[i];
  }

  // The value, whole or as this partition's share of `axis`.
  ValueId Form(ValueId id, int axis, int reach = 0) {
    if (const auto known = forms_.find({id, axis}); known != forms_.end()) return known->second;
    if (axis != kWhole && reach > 0 && origins_[id] != Origin::kComputed && producers_[id] >= 0) {
      const Node& producer = source_.nodes[producers_[id]];
      const std::optional<Split> split = SplitForShare(SiteOf(producer), axis);
      if (split && AddSplit(producer, *split, reach - 1)) return forms_.at({id, axis});
    }
    const bool gathers = axis == kWhole;
    Node node{.kind = gathers ? Kind::kAllGather : Kind::kShard,
              .inputs = {gathers ? forms_.at({id, born_split_[id]}) : Form(id, kWhole)},
              .options = {{"axis", gathers ? born_split_[id] : axis}},
              .across_partitions = gathers};
    return forms_[{id, axis}] = result_.Add(std::move(node), *ShareSpec(id, axis));
  }

  const Function& source_;
  const int partitions_;
  const std::vector<int> producers_;
  std::vector<int> born_split_;  // the axis along which a value's own node leaves it split
  std::vector<Origin> origins_;
  std::map<std::pair<ValueId, int>, ValueId> forms_;
  Function result_;
};

}  // namespace

void Partition(Function& function, int partitions) {
  function = Partitioner(function, partitions).Run();
}

}  // namespace ropewalk::tensor::graph
