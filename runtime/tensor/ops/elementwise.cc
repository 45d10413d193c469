// The ops that a Program can hold.
#include <array>

#include "kernels/cpu/tensor/loops.h"
#include "runtime/tensor/code_builder.h"
#include "runtime/tensor/launch.h"
#include "runtime/tensor/ops/families.h"

namespace ropewalk::tensor::ops {
namespace {

// What is done to the operands before the functor, and to its value after.
enum Rule : uint8_t {
  kPromoted,
  kFloating,    // integers become f32
  kRounding,    // integers stay as they are
  kToRealType,  // a complex operand gives a float
  kPart,        // both kFloating and kToRealType
  kToComplexType,
  kLogical,  // each operand is first compared with zero
  kClip,
  kChoice,
  kConversion,
  kLiteral,
};

struct Row {
  std::string_view name;
  Opcode opcode;
  Rule rule;
  std::string_view doc;
};

using enum Opcode;

constexpr Row kUnaryRows[] = {
    {"abs", kAbs, kToRealType, "Magnitude; a float for complex input."},
    {"acos", kAcos, kFloating, "Inverse cosine."},
    {"acosh", kAcosh, kFloating, "Inverse hyperbolic cosine."},
    {"asin", kAsin, kFloating, "Inverse sine."},
    {"asinh", kAsinh, kFloating, "Inverse hyperbolic sine."},
    {"atan", kAtan, kFloating, "Inverse tangent."},
    {"atanh", kAtanh, kFloating, "Inverse hyperbolic tangent."},
    {"bitwise_not", kBitwiseNot, kPromoted, "Each bit of an integer flipped."},
    {"cbrt", kCbrt, kFloating, "Cube root; the principal one for complex input."},
    {"ceil", kCeil, kRounding, "Rounded up. Not complex."},
    {"conjugate", kConjugate, kToComplexType, "Complex conjugate; c64 or c128 for real input too."},
    {"cos", kCos, kFloating, "Cosine."},
    {"cosh", kCosh, kFloating, "Hyperbolic cosine."},
    {"count_leading_zeros", kCountLeadingZeros, kPromoted,
     "Zero bits above an integer's highest one."},
    {"erf", kErf, kFloating, "Error function. Not complex."},
    {"erfc", kErfc, kFloating, "`1 - erf(x)`. Not complex."},
    {"erf_inv", kErfInv, kFloating, "Inverse of `erf`. Not complex."},
    {"exp", kExp, kFloating, "`e^x`."},
    {"expm1", kExpm1, kFloating, "`e^x - 1`, accurate near 0."},
    {"floor", kFloor, kRounding, "Rounded down. Not complex."},
    {"imag", kImag, kPart, "Imaginary part, as a float."},
    {"is_infinity", kIsInfinity, kPromoted, "u8: whether either part is infinite."},
    {"is_nan", kIsNan, kPromoted, "u8: whether either part is NaN."},
    {"log", kLog, kFloating, "Natural logarithm."},
    {"log1p", kLog1p, kFloating, "`log(1 + x)`, accurate near 0."},
    {"negate", kNegate, kPromoted, "`-x`."},
    {"population_count", kPopulationCount, kPromoted, "One bits in an integer."},
    {"real", kRealPart, kPart, "Real part, as a float."},
    {"round", kRound, kRounding, "Nearest whole number, halves away from zero. Not complex."},
    {"rsqrt", kRsqrt, kFloating, "`1 / sqrt(x)`."},
    {"sigmoid", kSigmoid, kFloating, "`1 / (1 + e^-x)`."},
    {"sign", kSign, kPromoted, "-1, 0, 1 or NaN; `x / abs(x)` for complex input."},
    {"sin", kSin, kFloating, "Sine."},
    {"sinh", kSinh, kFloating, "Hyperbolic sine."},
    {"sqrt", kSqrt, kFloating, "Square root."},
    {"tan", kTan, kFloating, "Tangent."},
    {"tanh", kTanh, kFloating, "Hyperbolic tangent."},
};

constexpr Row kBinaryRows[] = {
    {"add", kAdd, kPromoted, "`a + b`."},
    {"subtract", kSubtract, kPromoted, "`a - b`."},
    {"multiply", kMultiply, kPromoted, "`a * b`."},
    {"divide", kDivide, kFloating, "`a / b`; f32 for integers."},
    {"min", kMin, kPromoted, "The smaller, or NaN. Not complex."},
    {"max", kMax, kPromoted, "The larger, or NaN. Not complex."},
    {"atan2", kAtan2, kFloating, "The angle of the point `(b, a)`. Not complex."},
    {"pow", kPow, kPromoted, "`a^b`. An integer to a negative power is an error."},
    {"quotient", kQuotient, kPromoted, "Integer division toward zero. By zero, it is an error."},
    {"remainder", kRemainder, kPromoted,
     "Has the sign of `a`. By an integer zero, it is an error. Not complex."},
    {"bitwise_and", kBitwiseAnd, kPromoted, "Bits set in both integers."},
    {"bitwise_or", kBitwiseOr, kPromoted, "Bits set in either integer."},
    {"bitwise_xor", kBitwiseXor, kPromoted, "Bits set in just one integer."},
    {"left_shift", kLeftShift, kPromoted,
     "`a << b`; 0 from the type's width on. A negative `b` is an error."},
    {"right_shift", kRightShift, kPromoted,
     "`a >> b`, keeping the sign. A negative `b` is an error."},
    {"equal", kEqual, kPromoted, "u8: `a == b`."},
    {"not_equal", kNotEqual, kPromoted, "u8: `a != b`."},
    {"greater", kGreater, kPromoted, "u8: `a > b`. Not complex."},
    {"greater_equal", kGreaterEqual, kPromoted, "u8: `a >= b`. Not complex."},
    {"less", kLess, kPromoted, "u8: `a < b`. Not complex."},
    {"less_equal", kLessEqual, kPromoted, "u8: `a <= b`. Not complex."},
    {"logical_and", kMin, kLogical, "u8: whether neither is zero."},
    {"logical_or", kMax, kLogical, "u8: whether either is not zero."},
    {"logical_xor", kNotEqual, kLogical, "u8: whether just one is zero."},
};

constexpr int Variant(Rule rule, Opcode opcode = kSelect) {
  return rule << 8 | static_cast<int>(opcode);
}
Rule RuleOf(const Op& op) { return static_cast<Rule>(op.variant >> 8); }

StatusOr<Term> LowerLiteral(CodeBuilder& builder, const Options& options) {
  RW_ASSIGN_OR_RETURN(const Type type, options.GetType("type", Type::kS32));
  const Value none;
  const Value& scalar = options.Has("scalar") ? *options.Find("scalar") : none;
  if (const auto* integer = scalar.As<int64_t>()) {
    return builder.Convert(builder.Constant(Type::kS64, *integer), type);
  }
  if (const auto* integer = scalar.As<uint64_t>()) {
    return builder.Convert(builder.Constant(Type::kU64, *integer), type);
  }
  if (const auto* parts = scalar.As<Value::List>(); parts != nullptr && parts->size() == 2) {
    std::array<double, 2> number;
    for (int i = 0; i < 2; ++i) {
      RW_ASSIGN_OR_RETURN(number[i], Options{{"scalar", (*parts)[i]}}.GetFloat("scalar"));
    }
    return builder.Convert(builder.Constant(Type::kC128, number), type);
  }
  RW_ASSIGN_OR_RETURN(const double number, options.GetFloat("scalar"));
  if (type == Type::kF32) return builder.Constant(type, static_cast<float>(number));
  return builder.Convert(builder.Constant(Type::kF64, number), type);
}

StatusOr<Term> LowerFunctor(CodeBuilder& builder, Opcode opcode, Rule rule,
                            std::span<const Term> inputs) {
  Type type = Promote(inputs.front().type, inputs.back().type);
  if (rule == kRounding && IsInteger(type)) return inputs[0];
  if (rule == kFloating || rule == kPart) type = ToFloating(type);
  if (rule == kToComplexType) type = ToComplex(type);
  if (!kernels::cpu::tensors::Describe(opcode, type).takes) {
    return InvalidArgument(
        "it takes {}, not {}",
        kernels::cpu::tensors::Describe(opcode, Type::kF32).takes ? "real numbers" : "integers",
        Name(type));
  }
  const Term x = builder.Convert(inputs[0], type);
  const Term value =
      builder.Apply(opcode, x, inputs.size() > 1 ? builder.Convert(inputs[1], type) : x);
  const bool to_real = IsComplex(type) && (rule == kToRealType || rule == kPart);
  return to_real ? builder.Convert(value, ToReal(type)) : value;
}

StatusOr<Shape> InferShape(const Signature& call) {
  const std::span<const Spec> inputs = call.inputs;
  const Rule rule = RuleOf(call.op);
  if (rule == kLiteral) return call.options.GetInts("shape");
  if (rule == kClip) {
    RW_RETURN_IF_ERROR(RequireScalar(inputs[1], "min"));
    RW_RETURN_IF_ERROR(RequireScalar(inputs[2], "max"));
  }
  Shape shape = inputs[0].shape;
  for (const Spec& input : inputs.subspan(1)) {
    RW_ASSIGN_OR_RETURN(shape, BroadcastShapes(shape, input.shape));
  }
  if (rule == kChoice && inputs[0].rank() > 0 && shape != inputs[0].shape) {
    return InvalidArgument("the choices must broadcast to the predicate's shape");
  }
  return shape;
}

StatusOr<Term> Lower(CodeBuilder& builder, const Op& op, std::span<const Term> inputs,
                     const Options& options) {
  const auto opcode = static_cast<Opcode>(op.variant & 0xFF);
  switch (RuleOf(op)) {
    case kLiteral:
      return LowerLiteral(builder, options);
    case kConversion: {
      RW_ASSIGN_OR_RETURN(const Type type, options.GetType("type"));
      return builder.Convert(inputs[0], type);
    }
    case kLogical: {
      const Term a = builder.Apply(kNonZero, inputs[0]);
      return builder.Apply(opcode, a, builder.Apply(kNonZero, inputs[1]));
    }
    case kClip: {
      const Type type = Promote(inputs[0].type, Promote(inputs[1].type, inputs[2].type));
      RW_RETURN_IF_ERROR(RequireOrdered(type));
      const Term x = builder.Convert(inputs[0], type);
      const Term raised = builder.Apply(kMax, x, builder.Convert(inputs[1], type));
      return builder.Apply(kMin, raised, builder.Convert(inputs[2], type));
    }
    case kChoice: {
      const Type type = Promote(inputs[1].type, inputs[2].type);
      const Term flag =
          inputs[0].type == Type::kU8 ? inputs[0] : builder.Apply(kNonZero, inputs[0]);
      const Term on_true = builder.Convert(inputs[1], type);
      return builder.Select(flag, on_true, builder.Convert(inputs[2], type));
    }
    default:
      return LowerFunctor(builder, opcode, RuleOf(op), inputs);
  }
}

template <typename Input, typename GetType>
StatusOr<Term> LowerCall(CodeBuilder& builder, const Op& op, std::span<const Input> inputs,
                         const Options& options, GetType type_of) {
  Term terms[3];
  for (size_t i = 0; i < inputs.size(); ++i)
    terms[i] = builder.Input(std::invoke(type_of, inputs[i]));
  return Lower(builder, op, std::span(terms, inputs.size()), options);
}

StatusOr<Specs> InferElementwise(const Signature& call) {
  CodeBuilder builder;
  RW_ASSIGN_OR_RETURN(const Term result,
                      LowerCall(builder, call.op, call.inputs, call.options, &Spec::type));
  RW_ASSIGN_OR_RETURN(Shape shape, InferShape(call));
  return One(result.type, std::move(shape));
}

Status EvaluateElementwise(const Call& call) {
  CodeBuilder builder;
  RW_ASSIGN_OR_RETURN(const Term result,
                      LowerCall(builder, call.op, call.inputs, call.options, &Tensor::type));
  return RunCode(call.context, builder.Finish(result), call.inputs, call.outputs[0]);
}

}  // namespace

void AddElementwiseOps(OpRows& table) {
  const auto add = [&](std::string_view name, Family family, std::string_view inputs, int variant,
                       std::string_view doc, std::vector<OptionDoc> options = {}) {
    table
        .Add(name, family, inputs, std::move(options), doc, InferElementwise, EvaluateElementwise,
             kElementwise, variant)
        .lower = Lower;
  };
  for (const Row& row : kUnaryRows) {
    add(row.name, Family::kUnary, "x", Variant(row.rule, row.opcode), row.doc);
  }
  for (const Row& row : kBinaryRows) {
    add(row.name, Family::kBinary, "a, b", Variant(row.rule, row.opcode), row.doc);
  }
  add("clip", Family::kTernary, "tensor, min, max", Variant(kClip),
      "`min(max(tensor, min), max)`. The bounds are scalars. Not complex.");
  add("select", Family::kTernary, "predicate, on_true, on_false", Variant(kChoice),
      "`on_true` where the predicate is not zero. It has the predicate's shape, unless that is a "
      "scalar.");
  add("constant", Family::kCreate, "", Variant(kLiteral),
      "One number everywhere, converted as by `as_type`. A complex one is `[re, im]`.",
      {{"shape"}, {"type", "s32"}, {"scalar"}});
  add("as_type", Family::kShape, "tensor", Variant(kConversion),
      "Integers wrap. A float becomes an integer by truncating and saturating, and NaN becomes 0. "
      "An imaginary part is dropped.",
      {{"type"}});
}

}  // namespace ropewalk::tensor::ops
