#include "runtime/tensor/code_builder.h"
#include "runtime/tensor/launch.h"
#include "runtime/tensor/ops/families.h"

namespace ropewalk::tensor::ops {
namespace {

StatusOr<Specs> InferFromOptions(const Options& options) {
  RW_ASSIGN_OR_RETURN(Shape shape, options.GetInts("shape"));
  RW_ASSIGN_OR_RETURN(const Type type, options.GetType("type", Type::kS32));
  return One(type, std::move(shape));
}

// Its value is the index along one axis.
tensor::Operand Coordinate(int rank, int axis) {
  tensor::Operand operand = {nullptr, Ints(rank, 0)};
  operand.strides[axis] = 1;
  return operand;
}

StatusOr<Specs> InferIota(const Signature& call) {
  RW_ASSIGN_OR_RETURN(Specs specs, InferFromOptions(call.options));
  if (call.options.Has("axis"))
    RW_RETURN_IF_ERROR(call.options.GetAxis("axis", specs[0].rank()).status());
  return specs;
}

Status EvaluateIota(const Call& call) {
  const Tensor& output = call.outputs[0];
  const tensor::Operand index[] = {
      call.options.Has("axis")
          ? Coordinate(output.rank(), *call.options.GetAxis("axis", output.rank()))
          : tensor::Operand{nullptr, StridesOf(output.shape())}};
  CodeBuilder builder;
  const Term value = builder.Convert(builder.Input(Type::kS64), output.type());
  return RunCode(call.context, builder.Finish(value), output.shape(), index,
                 Broadcasted(output, output.rank()));
}

StatusOr<Specs> InferEye(const Signature& call) {
  RW_ASSIGN_OR_RETURN(Specs specs, InferFromOptions(call.options));
  if (specs[0].rank() < 2) {
    return InvalidArgument("shape {} has fewer than 2 axes", ToString(specs[0].shape));
  }
  return specs;
}

Status EvaluateEye(const Call& call) {
  const Tensor& output = call.outputs[0];
  const int rank = output.rank();
  const tensor::Operand indexes[] = {Coordinate(rank, rank - 2), Coordinate(rank, rank - 1)};
  CodeBuilder builder;
  const Term row = builder.Input(Type::kS64);
  const Term diagonal = builder.Apply(Opcode::kEqual, row, builder.Input(Type::kS64));
  return RunCode(call.context, builder.Finish(builder.Convert(diagonal, output.type())),
                 output.shape(), indexes, Broadcasted(output, rank));
}

StatusOr<Specs> InferFromBinary(const Signature& call) {
  const Spec& bytes = call.inputs[0];
  RW_ASSIGN_OR_RETURN(const Type type, call.options.GetType("type"));
  if (bytes.type != Type::kU8) return InvalidArgument("the bytes must be a u8 tensor");
  if (bytes.elements() % SizeOf(type) != 0) {
    return InvalidArgument("{} bytes are not a whole number of {} values, of {} bytes each",
                           bytes.elements(), Name(type), SizeOf(type));
  }
  return One(type, {bytes.elements() / SizeOf(type)});
}

}  // namespace

void AddCreateOps(OpRows& table) {
  // Not a view, since a u8 tensor need not be aligned for a wider type.
  table.Add("from_binary", Family::kCreate, "bytes", {{"type"}},
            "A vector read from a u8 tensor, little-endian.", InferFromBinary, CopyBytes);
  table.Add("iota", Family::kCreate, "", {{"shape"}, {"type", "s32"}, {"axis", "flattened"}},
            "Each element's index along the axis.", InferIota, EvaluateIota);
  table.Add("eye", Family::kCreate, "", {{"shape"}, {"type", "s32"}},
            "1 where the last two indexes are equal, and 0 elsewhere.", InferEye, EvaluateEye);
}

}  // namespace ropewalk::tensor::ops
