// How each op can run on shares of its inputs.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "runtime/tensor/graph/ir.h"

namespace ropewalk::tensor::graph {

inline constexpr int kWhole = -1;

// Where a value comes from. Of two operands, a product splits the one that is later here.
enum class Origin : uint8_t { kComputed, kArgument, kFixed };

struct SplitInput {
  Spec spec;
  int axis = kWhole;  // along which it is split already
  Origin origin = Origin::kComputed;
};

struct SplitSite {
  const Node& node;
  std::vector<SplitInput> inputs;
  std::vector<Spec> outputs;
  int partitions = 1;
};

struct Split {
  // One for each input, but for a bias that is added once the partial sums are.
  std::vector<int> input_axes;
  // Of every output. With kWhole, each partition's result is a partial sum.
  int output_axis = kWhole;
  Options options;
};

// The rules only propose. The caller checks that the sizes divide, and that the shapes agree.

// The split that keeps inputs as they are split already, or that shares out a product's weight.
std::optional<Split> ProposeSplit(const SplitSite& site);
// The split that gives just a share of the output, for the ops that prepare a weight.
std::optional<Split> SplitForShare(const SplitSite& site, int output_axis);

struct DotAxes {
  Ints batch;
  Ints contracted;
  Ints free;
};

// For each operand of a dot that has been checked.
std::pair<DotAxes, DotAxes> AxesOfDot(const Spec& a, const Spec& b, const Options& options);

}  // namespace ropewalk::tensor::graph
