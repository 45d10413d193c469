#include "runtime/tensor/graph/split_rules.h"

#include <algorithm>
#include <array>

namespace ropewalk::tensor::graph {
namespace {

using Proposal = std::optional<Split>;

// Its place in `axes`, or -1.
int Position(const Ints& axes, int axis) {
  const auto found = std::ranges::find(axes, axis);
  return found == axes.end() ? -1 : static_cast<int>(found - axes.begin());
}

Split Make(const SplitSite& site, std::vector<int> input_axes, int output_axis) {
  input_axes.resize(site.inputs.size(), kWhole);
  return {std::move(input_axes), output_axis, site.node.options};
}

int AxisOption(const SplitSite& site, int fallback) {
  return site.node.options.GetAxis("axis", site.inputs[0].spec.rank(), fallback).value_or(kWhole);
}

Ints Permutation(const SplitSite& site) {
  const int rank = site.inputs[0].spec.rank();
  Ints reversed = AllAxes(rank);
  std::ranges::reverse(reversed);
  return site.node.options.GetAxes("axes", rank, reversed).value_or(reversed);
}

Split Elementwise(const SplitSite& site, int output_axis) {
  const Spec& output = site.outputs[0];
  std::vector<int> axes;
  for (const SplitInput& input : site.inputs) {
    const int axis = output_axis - (output.rank() - input.spec.rank());
    axes.push_back(axis >= 0 && input.spec.shape[axis] == output.shape[output_axis] ? axis
                                                                                    : kWhole);
  }
  return Make(site, std::move(axes), output_axis);
}

// A share is the same run of memory on both sides if the axes before it hold as many elements.
Proposal Reshape(const SplitSite& site, int axis) {
  const int64_t runs = ElementCount(std::span(site.inputs[0].spec.shape).first(axis));
  Ints shape = site.outputs[0].shape;
  int64_t before = 1;
  for (int at = 0; at < std::ssize(shape) && before <= runs; before *= shape[at++]) {
    if (before != runs || shape[at] % site.partitions != 0) continue;
    shape[at] /= site.partitions;
    return Split{{axis}, at, {{"shape", shape}}};
  }
  return std::nullopt;
}

Proposal Slice(const SplitSite& site, int axis) {
  const int64_t size = site.inputs[0].spec.shape[axis];
  StatusOr<Ints> lengths = site.node.options.GetInts("lengths");
  if (!lengths.ok() || site.outputs[0].shape[axis] != size) return std::nullopt;
  (*lengths)[axis] = size / site.partitions;
  Split split = Make(site, {axis}, axis);
  split.options.Set("lengths", *lengths);
  return split;
}

Proposal Reduce(const SplitSite& site, int axis) {
  const int rank = site.inputs[0].spec.rank();
  const StatusOr<Ints> axes = site.node.options.GetAxes("axes", rank);
  if (!axes.ok() || Position(*axes, axis) >= 0) return std::nullopt;
  const bool keeps_axes = site.outputs[0].rank() == rank;
  return Make(site, {axis}, keeps_axes ? axis : Position(AllAxes(rank, *axes), axis));
}

// For an op whose input is split along `axis` already.
Proposal Follow(const SplitSite& site, const SplitInput& leader) {
  const Node& node = site.node;
  const int axis = leader.axis;
  const auto alike = [&](size_t count) { return Make(site, std::vector(count, axis), axis); };
  if (node.Is(kElementwise)) {
    return Elementwise(site, axis + site.outputs[0].rank() - leader.spec.rank());
  }
  if (node.Is("concatenate") && axis != AxisOption(site, 0)) return alike(site.inputs.size());
  // These are laid out [batch, position, head, width].
  const bool by_batch_or_head = axis == 0 || axis == 2;
  if (node.Is("attention") && by_batch_or_head) return alike(3);
  if (&leader != site.inputs.data()) return std::nullopt;
  if (node.Is("rope") && by_batch_or_head) return alike(1);
  if (node.Is("rope_qk") && by_batch_or_head) return alike(2);
  if (node.Is("softmax") && axis != AxisOption(site, -1)) return alike(1);
  const bool by_rows = node.Is("layer_norm") || node.Is("rms_norm");
  if (by_rows && axis != leader.spec.rank() - 1) return alike(1);
  if (node.Is("rescale") && node.options.Has("scale")) return alike(1);
  if (node.Is("transpose")) return Make(site, {axis}, Position(Permutation(site), axis));
  if (node.Is("reshape")) return Reshape(site, axis);
  if (node.Is("slice")) return Slice(site, axis);
  if (node.op->family == Family::kReduce) return Reduce(site, axis);
  return std::nullopt;
}

// Splits operand `side` of a product along `axis`, and the other to match.
Split SplitProduct(const SplitSite& site, const std::array<DotAxes, 2>& axes, int side, int axis) {
  const DotAxes& own = axes[side];
  const DotAxes& other = axes[1 - side];
  Split split = Make(site, {}, kWhole);
  split.input_axes[side] = axis;
  if (const int batch = Position(own.batch, axis); batch >= 0) {
    split.input_axes[1 - side] = static_cast<int>(other.batch[batch]);
    split.output_axis = batch;
  } else if (const int pair = Position(own.contracted, axis); pair >= 0) {
    split.input_axes[1 - side] = static_cast<int>(other.contracted[pair]);
  } else {
    const size_t before = own.batch.size() + (side == 1 ? other.free.size() : 0);
    split.output_axis = static_cast<int>(before) + Position(own.free, axis);
  }
  return split;
}

Proposal Product(const SplitSite& site, const std::array<DotAxes, 2>& axes, bool may_sum) {
  const auto& inputs = site.inputs;
  const int weight = inputs[0].origin > inputs[1].origin ? 0 : 1;
  // Shares that exist cost nothing, unless they would leave a weight whole on every partition.
  for (const int side : {0, 1}) {
    const int axis = inputs[side].axis;
    if (axis == kWhole || (!may_sum && Position(axes[side].contracted, axis) >= 0)) continue;
    const bool leaves_other_whole = Position(axes[side].free, axis) >= 0;
    if (leaves_other_whole && inputs[1 - side].origin != Origin::kComputed) continue;
    return SplitProduct(site, axes, side, axis);
  }
  const DotAxes& own = axes[weight];
  for (const Ints& choices : {own.free, own.batch, may_sum ? own.contracted : Ints()}) {
    for (const int64_t axis : choices) {
      if (inputs[weight].spec.shape[axis] % site.partitions != 0) continue;
      return SplitProduct(site, axes, weight, static_cast<int>(axis));
    }
  }
  return std::nullopt;
}

// x[..., in], weight[out, in] and perhaps bias[out].
Proposal Linear(const SplitSite& site) {
  const int last = site.inputs[0].spec.rank() - 1;
  // A quantized row is whole blocks, and so is split by rows alone.
  const bool may_sum = site.node.Is("linear");
  if (may_sum && (site.inputs[0].axis == last || site.inputs[1].spec.shape[0] % site.partitions)) {
    return Split{{last, 1}, kWhole, site.node.options};
  }
  return Make(site, {kWhole, 0, 0}, last);
}

}  // namespace

std::optional<Split> ProposeSplit(const SplitSite& site) {
  const Node& node = site.node;
  if (node.Is("dot")) {
    const auto [a, b] = AxesOfDot(site.inputs[0].spec, site.inputs[1].spec, node.options);
    return Product(site, {a, b}, true);
  }
  if (node.Is("matmul")) {
    // Partial sums of an int48 would not wrap where the whole sum does.
    const bool may_sum = site.inputs[0].spec.type != Type::kS16;
    return Product(site, {DotAxes{{0}, {2}, {1}}, DotAxes{{0}, {1}, {2}}}, may_sum);
  }
  if (node.Is("linear") || node.Is("quantized_matmul")) return Linear(site);
  if (node.Is("embedding")) return Make(site, {kWhole, 1}, site.outputs[0].rank() - 1);
  const auto leader = std::ranges::find_if(
      site.inputs, [](const SplitInput& input) { return input.axis != kWhole; });
  if (node.kind != Kind::kOp || leader == site.inputs.end()) return std::nullopt;
  return Follow(site, *leader);
}

std::optional<Split> SplitForShare(const SplitSite& site, int output_axis) {
  const Node& node = site.node;
  if (node.Is(kElementwise) && !node.inputs.empty()) return Elementwise(site, output_axis);
  if (node.Is("transpose")) {
    return Make(site, {static_cast<int>(Permutation(site)[output_axis])}, output_axis);
  }
  if (node.Is("dequantize") && output_axis == 0) return Make(site, {0}, 0);
  return std::nullopt;
}

std::pair<DotAxes, DotAxes> AxesOfDot(const Spec& a, const Spec& b, const Options& options) {
  const auto read = [&](const Spec& spec, const char* batch, const char* contracted, int usual) {
    const int rank = spec.rank();
    DotAxes axes;
    if (const auto given = options.GetAxes(batch, rank); given.ok()) axes.batch = *given;
    if (const auto given = options.GetAxes(contracted, rank); given.ok()) axes.contracted = *given;
    if (options.empty() && a.rank() > 0 && b.rank() > 0) axes.contracted = {usual};
    Ints taken = axes.batch;
    taken.insert(taken.end(), axes.contracted.begin(), axes.contracted.end());
    axes.free = AllAxes(rank, taken);
    return axes;
  };
  return {read(a, "batch_axes1", "contract_axes1", a.rank() - 1),
          read(b, "batch_axes2", "contract_axes2", std::max(b.rank() - 2, 0))};
}

}  // namespace ropewalk::tensor::graph
