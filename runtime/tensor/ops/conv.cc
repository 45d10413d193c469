// conv, as products of the kernel with the input's unfolded windows.
#include <algorithm>
#include <limits>

#include "kernels/ops/tensor/unfold.h"
#include "runtime/tensor/ops/families.h"

namespace ropewalk::tensor::ops {
namespace {

constexpr int64_t kLargest = std::numeric_limits<int32_t>::max();

struct Convolution {
  Ints input_axes, kernel_axes, output_axes;
  Shape input, kernel, output;  // as [batch or filter, channel, space...]
  int64_t feature_groups = 1, batch_groups = 1;
  ConvAxis axes[kSpatialAxes];
};

StatusOr<Ints> ReadPermutation(const Options& options, std::string_view name, int rank) {
  RW_ASSIGN_OR_RETURN(Ints axes, options.GetAxes(name, rank, AllAxes(rank)));
  if (std::ssize(axes) == rank) return axes;
  return InvalidArgument("{} is {}, but must name all {} axes", name, ToString(axes), rank);
}

Status CheckSizes(std::string_view name, const Ints& sizes) {
  if (std::ranges::all_of(sizes, [](int64_t size) { return std::abs(size) <= kLargest; })) {
    return OkStatus();
  }
  return InvalidArgument("{} is {}, but none may be beyond {}", name, ToString(sizes), kLargest);
}

Status ReadGroups(const Options& options, Convolution& c) {
  RW_ASSIGN_OR_RETURN(c.feature_groups,
                      GetIntWithin(options, "feature_group_size", 1, 1, kLargest));
  RW_ASSIGN_OR_RETURN(c.batch_groups, GetIntWithin(options, "batch_group_size", 1, 1, kLargest));
  if (c.feature_groups > 1 && c.batch_groups > 1) {
    return InvalidArgument("feature_group_size is {} and batch_group_size is {}, but one must be 1",
                           c.feature_groups, c.batch_groups);
  }
  if (c.input[1] % c.feature_groups != 0 || c.input[1] / c.feature_groups != c.kernel[1]) {
    return InvalidArgument(
        "the input has {} channels, but the kernel takes {} in each of {} groups", c.input[1],
        c.kernel[1], c.feature_groups);
  }
  if (const int64_t groups = c.feature_groups * c.batch_groups; c.kernel[0] % groups != 0) {
    return InvalidArgument("{} filters do not make {} equal groups", c.kernel[0], groups);
  }
  if (c.input[0] % c.batch_groups != 0) {
    return InvalidArgument("a batch of {} does not make {} equal groups", c.input[0],
                           c.batch_groups);
  }
  return OkStatus();
}

Status ReadSpace(const Options& options, Convolution& c) {
  const Ints sizes(c.input.begin() + 2, c.input.end());
  const Ints window(c.kernel.begin() + 2, c.kernel.end());
  const auto count = static_cast<int>(sizes.size());
  RW_RETURN_IF_ERROR(CheckSizes("the input's size", sizes));
  RW_RETURN_IF_ERROR(CheckSizes("the window", window));
  if (std::ranges::count(window, 0) != 0) {
    return InvalidArgument("the window {} is empty", ToString(window));
  }
  const auto read_steps = [&](std::string_view name) -> StatusOr<Ints> {
    RW_ASSIGN_OR_RETURN(Ints steps, options.GetSteps(name, count));
    RW_RETURN_IF_ERROR(CheckSizes(name, steps));
    return steps;
  };
  RW_ASSIGN_OR_RETURN(const Ints strides, read_steps("strides"));
  RW_ASSIGN_OR_RETURN(const Ints spacing, read_steps("input_dilation"));
  RW_ASSIGN_OR_RETURN(const Ints dilation, read_steps("kernel_dilation"));
  Ints extents(count);
  for (int i = 0; i < count; ++i) extents[i] = (window[i] - 1) * dilation[i] + 1;
  RW_RETURN_IF_ERROR(CheckSizes("the dilated window", extents));
  RW_ASSIGN_OR_RETURN(const Ints padding, options.GetPadding("padding", extents));
  RW_RETURN_IF_ERROR(CheckSizes("padding", padding));
  for (int i = 0; i < count; ++i) {
    const int64_t padded =
        std::max<int64_t>((sizes[i] - 1) * spacing[i] + 1, 0) + padding[2 * i] + padding[2 * i + 1];
    if (padded < extents[i]) {
      return InvalidArgument(
          "the window spans {} on spatial axis {}, where the padded input has {}", extents[i], i,
          padded);
    }
    c.output.push_back((padded - extents[i]) / strides[i] + 1);
    const auto narrow = [](int64_t value) { return static_cast<int32_t>(value); };
    c.axes[kSpatialAxes - count + i] = {
        narrow(sizes[i]),       narrow(window[i]),  narrow(c.output.back()), narrow(strides[i]),
        narrow(padding[2 * i]), narrow(spacing[i]), narrow(dilation[i])};
  }
  return CheckSizes("the output's size", {c.output.begin() + 2, c.output.end()});
}

StatusOr<Convolution> ReadConvolution(const Spec& input, const Spec& kernel,
                                      const Options& options) {
  const int rank = input.rank();
  if (rank != kernel.rank() || rank < 3 || rank > 2 + kSpatialAxes) {
    return InvalidArgument("the input and the kernel must have the same rank, from 3 to {}",
                           2 + kSpatialAxes);
  }
  Convolution c;
  RW_ASSIGN_OR_RETURN(c.input_axes, ReadPermutation(options, "input_permutation", rank));
  RW_ASSIGN_OR_RETURN(c.kernel_axes, ReadPermutation(options, "kernel_permutation", rank));
  RW_ASSIGN_OR_RETURN(c.output_axes, ReadPermutation(options, "output_permutation", rank));
  c.input = Pick(input.shape, c.input_axes);
  c.kernel = Pick(kernel.shape, c.kernel_axes);
  RW_RETURN_IF_ERROR(ReadGroups(options, c));
  c.output = {c.input[0] / c.batch_groups, c.kernel[0]};
  RW_RETURN_IF_ERROR(ReadSpace(options, c));
  return c;
}

StatusOr<Specs> InferConv(const Signature& call) {
  RW_ASSIGN_OR_RETURN(const Convolution c,
                      ReadConvolution(call.inputs[0], call.inputs[1], call.options));
  return Specs{{ToFloating(Promote(call.inputs[0].type, call.inputs[1].type)),
                Pick(c.output, Inverse(c.output_axes))}};
}

// `sums` is [filter][image][place]. The windows are unfolded a bounded number at a time.
Status Convolve(const Context& context, const Convolution& c, Type type, const Tensor& input,
                const Tensor& kernel, const Tensor& sums) {
  const int64_t groups = c.feature_groups * c.batch_groups;
  const int64_t filters = c.kernel[0] / groups;
  const int64_t depth = kernel.elements() / c.kernel[0];
  const int64_t total = sums.elements() / c.kernel[0];
  const int64_t budget =
      context.device().is_gpu() ? 16 << 20 : int64_t{context.slices().threads()} << 20;
  const int64_t most = std::min(total, RoundUp<int64_t>(DivideUp(budget, groups * depth), 256));
  RW_ASSIGN_OR_RETURN(const Tensor windows,
                      context.Allocate({input.type(), {groups, depth, most}}));
  Unfold unfold = {.from = input.data(),
                   .to = windows.data(),
                   .group_channels = c.kernel[1],
                   .image_stride = c.input[1],
                   .group_stride = c.batch_groups > 1 ? c.output[0] * c.input[1] : c.kernel[1],
                   .element_bytes = SizeOf(input.type())};
  std::ranges::copy(c.axes, unfold.axes);
  for (; unfold.first_column < total; unfold.first_column += most) {
    RW_RETURN_IF_ERROR(context.Check());
    unfold.columns = std::min(most, total - unfold.first_column);
    RW_RETURN_IF_ERROR(context.Run(unfold, groups * depth * unfold.columns, 3));
    RW_RETURN_IF_ERROR(context.Compute(MatrixProduct{
        type, groups, filters, unfold.columns, depth,
        ProductOperand::Dense(kernel.data(), filters, depth),
        ProductOperand::Dense(windows.data(), depth, unfold.columns),
        sums.data() + unfold.first_column * SizeOf(sums.type()), filters * total, total}));
  }
  return OkStatus();
}

Status Conv(const Call& call) {
  const Tensor& out = call.outputs[0];
  if (call.inputs[1].elements() == 0) return Fill(call.context, 0, out);
  RW_ASSIGN_OR_RETURN(const Convolution c,
                      ReadConvolution(call.inputs[0].spec(), call.inputs[1].spec(), call.options));
  const Type operands = OperandsOf(call.inputs[0].type(), call.inputs[1].type(), out.type());
  RW_ASSIGN_OR_RETURN(const Tensor input,
                      Arrange(call.context, call.inputs[0], c.input_axes, operands));
  RW_ASSIGN_OR_RETURN(const Tensor kernel,
                      Arrange(call.context, call.inputs[1], c.kernel_axes, operands));
  Shape shape = c.output;
  Ints places = c.output_axes;
  std::swap(shape[0], shape[1]);
  std::swap(places[0], places[1]);
  return Produce(
      call.context, {TypeOfSums(operands), shape}, Inverse(places), out,
      [&](const Tensor& sums) { return Convolve(call.context, c, operands, input, kernel, sums); });
}

}  // namespace

void AddConvOp(OpRows& table) {
  table.Add("conv", Family::kProduct, "tensor, kernel",
            {{"strides", "1"},
             {"padding", "valid"},
             {"input_dilation", "1"},
             {"kernel_dilation", "1"},
             {"feature_group_size", "1"},
             {"batch_group_size", "1"},
             {"input_permutation", "none"},
             {"kernel_permutation", "none"},
             {"output_permutation", "none"}},
            "Slides `[filters, channels, ...]` over `[batch, channels, ...]` on 1 to 3 "
            "spatial axes, without flipping it. Integers give f32.",
            InferConv, Conv);
}

}  // namespace ropewalk::tensor::ops
