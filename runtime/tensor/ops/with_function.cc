#include "runtime/tensor/function.h"
#include "runtime/tensor/movement.h"
#include "runtime/tensor/ops/families.h"
#include "runtime/tensor/ops/folding.h"

namespace ropewalk::tensor::ops {
namespace {

// Checks that the function takes a scalar for each input and gives one, and returns its type.
StatusOr<Type> ResultType(const Signature& call) {
  RW_ASSIGN_OR_RETURN(const Function* function, call.options.GetFunction("function"));
  const std::span<const Spec> arguments = function->arguments();
  const std::span<const Spec> results = function->results();
  if (arguments.size() != call.inputs.size() || results.size() != 1) {
    return InvalidArgument("function {} must take {} scalars and give 1, but takes {} and gives {}",
                           function->name(), call.inputs.size(), arguments.size(), results.size());
  }
  RW_RETURN_IF_ERROR(RequireScalar(results[0], "the function's result"));
  for (size_t i = 0; i < arguments.size(); ++i) {
    RW_RETURN_IF_ERROR(RequireScalar(arguments[i], "the function's argument"));
    if (Promote(call.inputs[i].type, arguments[i].type) != arguments[i].type) {
      return InvalidArgument("argument {} of function {} is {}, which {} does not promote to", i,
                             function->name(), Name(arguments[i].type), Name(call.inputs[i].type));
    }
  }
  if (arguments.size() == 2) {
    RW_RETURN_IF_ERROR(RequireScalar(call.inputs[1], "the accumulator"));
    if (results[0].type != arguments[1].type) {
      return InvalidArgument("function {} takes an accumulator of {}, but gives {}",
                             function->name(), Name(arguments[1].type), Name(results[0].type));
    }
  }
  return call.options.GetType("type", results[0].type);
}

Tensor ElementAt(const Tensor& tensor, int64_t offset) {
  return tensor.View({tensor.type(), {}}, offset * SizeOf(tensor.type()));
}

int64_t OffsetOf(int64_t index, const Shape& shape, const Ints& strides) {
  int64_t offset = 0;
  for (size_t axis = shape.size(); axis-- > 0; index /= shape[axis]) {
    offset += index % shape[axis] * strides[axis];
  }
  return offset;
}

// For a function that is no Program. A second argument is the result so far.
Status CallForEach(const Context& context, const Function& function, const Tensor& tensor,
                   const Folding& folding, const Tensor& results) {
  const int64_t folds = ElementCount(folding.fold_shape);
  for (int64_t index = 0; index < results.elements(); ++index) {
    const int64_t start = OffsetOf(index, folding.shape, folding.strides);
    for (int64_t fold = 0; fold < folds; ++fold) {
      RW_RETURN_IF_ERROR(context.Check());
      const Tensor arguments[] = {
          ElementAt(tensor, start + OffsetOf(fold, folding.fold_shape, folding.fold_strides)),
          ElementAt(results, index)};
      RW_ASSIGN_OR_RETURN(
          const Tensors value,
          function.Call(context, std::span(arguments, function.arguments().size())));
      RW_RETURN_IF_ERROR(value[0].CopyTo(arguments[1]));
    }
  }
  return OkStatus();
}

// `tensor` has the type of the function's first argument.
Status RunFunction(const Call& call, const Function& function, const Tensor& tensor,
                   const Folding& folding) {
  const Context& context = call.context;
  const Tensor& output = call.outputs[0];
  const Type type = function.results()[0].type;
  RW_ASSIGN_OR_RETURN(const Tensor results,
                      type == output.type() ? output : context.Allocate({type, output.shape()}));
  const bool folds = call.inputs.size() == 2;
  if (folds) RW_RETURN_IF_ERROR(ConvertInto(context, call.inputs[1], results));
  if (const Program* program = function.program()) {
    RW_RETURN_IF_ERROR(folds ? Fold(context, program->code(), tensor, folding, results)
                             : program->Run(context, std::span(&tensor, 1), results));
  } else if (tensor.elements() > 0) {
    RW_RETURN_IF_ERROR(CallForEach(context, function, tensor, folding, results));
  }
  return type == output.type() ? OkStatus() : ConvertInto(context, results, output);
}

StatusOr<Specs> InferMap(const Signature& call) {
  RW_ASSIGN_OR_RETURN(const Type type, ResultType(call));
  return One(type, call.inputs[0].shape);
}

StatusOr<Specs> InferReduce(const Signature& call) {
  RW_ASSIGN_OR_RETURN(const Type type, ResultType(call));
  RW_ASSIGN_OR_RETURN(Shape shape, ReducedShape(call.inputs[0].shape, call.options));
  return One(type, std::move(shape));
}

// map is a fold over no axes.
Status EvaluateOverAxes(const Call& call) {
  RW_ASSIGN_OR_RETURN(const Function* function, call.options.GetFunction("function"));
  RW_ASSIGN_OR_RETURN(const Tensor tensor,
                      Convert(call.context, call.inputs[0], function->arguments()[0].type));
  RW_ASSIGN_OR_RETURN(const Ints axes, call.inputs.size() == 1
                                           ? Ints()
                                           : GetReducedAxes(call.options, tensor.rank()));
  const Ints others = AllAxes(tensor.rank(), axes);
  const Shape& shape = tensor.shape();
  const Ints strides = StridesOf(shape);
  return RunFunction(
      call, *function, tensor,
      {Pick(shape, others), Pick(strides, others), Pick(shape, axes), Pick(strides, axes)});
}

StatusOr<Specs> InferWindowReduce(const Signature& call) {
  RW_ASSIGN_OR_RETURN(const Type type, ResultType(call));
  RW_ASSIGN_OR_RETURN(const Windows windows, PlanWindows(call.inputs[0], call.options));
  return One(type, windows.folding.shape);
}

Status EvaluateWindowReduce(const Call& call) {
  RW_ASSIGN_OR_RETURN(const Function* function, call.options.GetFunction("function"));
  RW_ASSIGN_OR_RETURN(const Windows windows, PlanWindows(call.inputs[0].spec(), call.options));
  RW_ASSIGN_OR_RETURN(const Tensor padded,
                      PadForWindows(call.context, call.inputs[0], windows, call.inputs[1],
                                    function->arguments()[0].type));
  return RunFunction(call, *function, padded, windows.folding);
}

}  // namespace

void AddFunctionOps(OpRows& table) {
  const OptionDoc type = {"type", "the function's"};
  table.Add("map", Family::kFunction, "tensor", {{"function"}, type},
            "`function(x)` of each element.", InferMap, EvaluateOverAxes);
  table.Add("reduce", Family::kFunction, "tensor, accumulator",
            {{"function"}, {"axes", "all"}, {"keep_axes", "false"}, type},
            "Folds `accumulator = function(x, accumulator)` over the axes, in row-major order.",
            InferReduce, EvaluateOverAxes);
  std::vector<OptionDoc> options = WindowOptions();
  options.insert(options.begin(), {"function"});
  options.push_back(type);
  table.Add("window_reduce", Family::kFunction, "tensor, accumulator", options,
            "The same fold over each window. Padding holds the first accumulator.",
            InferWindowReduce, EvaluateWindowReduce);
}

}  // namespace ropewalk::tensor::ops
