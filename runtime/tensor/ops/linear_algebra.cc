// cholesky, lu, qr, eigh and triangular_solve. Every type is worked as f64 or c128.
#include <algorithm>

#include "kernels/ops/tensor/range_kernels.h"
#include "runtime/tensor/ops/families.h"

namespace ropewalk::tensor::ops {
namespace {

Type WorkingType(Type type) { return IsComplex(type) ? Type::kC128 : Type::kF64; }

Shape WithMatrix(Shape shape, int64_t rows, int64_t columns) {
  shape[shape.size() - 2] = rows;
  shape.back() = columns;
  return shape;
}

int64_t MatrixRows(const Shape& shape) { return shape[shape.size() - 2]; }

// The tensor as [batch, rows, columns].
Tensor Flattened(const Tensor& tensor) {
  const Shape& shape = tensor.shape();
  return tensor.Reshaped(
      {ElementCount(std::span(shape).first(shape.size() - 2)), MatrixRows(shape), shape.back()});
}

// `stored` is [batch, columns, rows].
Matrices AsMatrices(const Tensor& stored) {
  const Shape& shape = stored.shape();
  return {stored.data<double>(), shape[0], shape[2], shape[1], IsComplex(stored.type())};
}

// Copies [batch, rows, columns] into `stored` for AsMatrices, or with `transpose` its transposes.
Status StoreByColumns(const Context& context, const Tensor& tensor, bool transpose,
                      const Tensor& stored) {
  RW_ASSIGN_OR_RETURN(const Tensor turned,
                      Permute(context, tensor, transpose ? Ints{0, 1, 2} : Ints{0, 2, 1}));
  return ConvertInto(context, turned, stored);
}

StatusOr<Tensor> ByColumns(const Context& context, const Tensor& tensor, Type type,
                           bool transpose = false) {
  const Tensor flat = Flattened(tensor);
  Shape shape = flat.shape();
  if (!transpose) std::swap(shape[1], shape[2]);
  RW_ASSIGN_OR_RETURN(Tensor stored, context.Allocate({WorkingType(type), shape}));
  RW_RETURN_IF_ERROR(StoreByColumns(context, flat, transpose, stored));
  return stored;
}

Status Take(const Context& context, const Tensor& stored, TakeFactor::Part part, const Tensor& out,
            const int32_t* failed = nullptr) {
  if (out.elements() == 0) return OkStatus();
  return Produce(context, {stored.type(), out.shape()}, {}, out, [&](const Tensor& to) {
    return context.Run(TakeFactor{AsMatrices(stored), to.data<double>(), MatrixRows(out.shape()),
                                  out.shape().back(), part, failed},
                       out.elements(), 20);
  });
}

enum class Kind : uint8_t { kHermitian, kGeneral };

// Has `factor` work on finite values alone. Gives a word for each matrix, 0 unless it failed.
StatusOr<Tensor> FactorFinite(const Context& context, const Matrices& a, Kind kind,
                              absl::FunctionRef<Status(int32_t* failed)> factor) {
  const bool hermitian = kind == Kind::kHermitian;
  RW_ASSIGN_OR_RETURN(Tensor failed, context.Allocate({Type::kS32, {a.batch}}));
  RW_ASSIGN_OR_RETURN(const Tensor had_any, context.Allocate({Type::kU8, {a.batch, a.columns}}));
  RW_RETURN_IF_ERROR(
      context.Run(SetAsideNonFinite{a, hermitian, had_any.data<uint8_t>(), failed.data<int32_t>()},
                  had_any.elements(), a.rows));
  RW_RETURN_IF_ERROR(factor(failed.data<int32_t>()));
  RW_RETURN_IF_ERROR(context.Run(FailNonFinite{a, had_any.data<uint8_t>(), failed.data<int32_t>()},
                                 a.batch, a.rows));
  return failed;
}

Status CheckSquare(const Spec& a) {
  if (a.rank() >= 2 && MatrixRows(a.shape) == a.shape.back()) return OkStatus();
  return InvalidArgument("{} is not a square matrix or a batch of them", ToString(a.shape));
}

StatusOr<Specs> InferCholesky(const Signature& call) {
  RW_RETURN_IF_ERROR(CheckSquare(call.inputs[0]));
  return Specs{{ToFloating(call.inputs[0].type), call.inputs[0].shape}};
}

Status EvaluateCholesky(const Call& call) {
  RW_ASSIGN_OR_RETURN(const Tensor a,
                      ByColumns(call.context, call.inputs[0], call.inputs[0].type()));
  RW_ASSIGN_OR_RETURN(
      const Tensor failed,
      FactorFinite(call.context, AsMatrices(a), Kind::kHermitian, [&](int32_t* info) {
        return call.context.Compute(Cholesky{AsMatrices(a), info});
      }));
  return Take(call.context, a, TakeFactor::kLower, call.outputs[0], failed.data<int32_t>());
}

StatusOr<Specs> InferLu(const Signature& call) {
  const Spec& a = call.inputs[0];
  RW_RETURN_IF_ERROR(CheckSquare(a));
  return Specs{a, {ToFloating(a.type), a.shape}, {ToFloating(a.type), a.shape}};
}

Status EvaluateLu(const Call& call) {
  RW_ASSIGN_OR_RETURN(const Tensor a,
                      ByColumns(call.context, call.inputs[0], call.inputs[0].type()));
  const Matrices matrices = AsMatrices(a);
  RW_ASSIGN_OR_RETURN(const Tensor swaps,
                      call.context.Allocate({Type::kS32, {matrices.batch, matrices.rows}}));
  RW_ASSIGN_OR_RETURN(const Tensor failed,
                      FactorFinite(call.context, matrices, Kind::kGeneral, [&](int32_t*) {
                        return call.context.Compute(Lu{matrices, swaps.data<int32_t>()});
                      }));
  RW_RETURN_IF_ERROR(
      Produce(call.context, {Type::kU8, a.shape()}, {}, call.outputs[0], [&](const Tensor& p) {
        return call.context.Run(
            PermutationFromSwaps{swaps.data<int32_t>(), p.data<uint8_t>(), matrices.rows},
            swaps.elements(), 4 * matrices.rows);
      }));
  RW_RETURN_IF_ERROR(
      Take(call.context, a, TakeFactor::kUnitLower, call.outputs[1], failed.data<int32_t>()));
  return Take(call.context, a, TakeFactor::kUpper, call.outputs[2], failed.data<int32_t>());
}

StatusOr<Specs> InferQr(const Signature& call) {
  const Spec& a = call.inputs[0];
  if (a.rank() < 2)
    return InvalidArgument("{} is not a matrix or a batch of them", ToString(a.shape));
  RW_ASSIGN_OR_RETURN(const int complete, call.options.GetChoice("mode", {"reduced", "complete"}));
  const int64_t m = MatrixRows(a.shape);
  const int64_t n = a.shape.back();
  const int64_t k = complete != 0 ? m : std::min(m, n);
  return Specs{{ToFloating(a.type), WithMatrix(a.shape, m, k)},
               {ToFloating(a.type), WithMatrix(a.shape, k, n)}};
}

Status EvaluateQr(const Call& call) {
  const Tensor& out = call.outputs[0];
  if (call.inputs[0].elements() == 0) {
    RW_ASSIGN_OR_RETURN(
        const Tensor identity,
        Apply(call.context, "eye", {}, {{"shape", out.shape()}, {"type", out.type()}}));
    return identity.CopyTo(out);
  }
  RW_ASSIGN_OR_RETURN(const Tensor a, ByColumns(call.context, call.inputs[0], out.type()));
  RW_ASSIGN_OR_RETURN(
      const Tensor q,
      call.context.Allocate({a.type(), {a.shape()[0], out.shape().back(), a.shape()[2]}}));
  RW_RETURN_IF_ERROR(call.context.Compute(Qr{AsMatrices(a), AsMatrices(q)}));
  RW_RETURN_IF_ERROR(Take(call.context, q, TakeFactor::kWhole, out));
  return Take(call.context, a, TakeFactor::kUpper, call.outputs[1]);
}

StatusOr<Specs> InferEigh(const Signature& call) {
  const Spec& a = call.inputs[0];
  RW_RETURN_IF_ERROR(CheckSquare(a));
  return Specs{{ToFloating(a.type), {a.shape.begin(), a.shape.end() - 1}},
               {ToFloating(a.type), a.shape}};
}

Status EvaluateEigh(const Call& call) {
  const Context& context = call.context;
  RW_ASSIGN_OR_RETURN(const Tensor a, ByColumns(context, call.inputs[0], call.inputs[0].type()));
  const Matrices matrices = AsMatrices(a);
  RW_ASSIGN_OR_RETURN(const Tensor values,
                      context.Allocate({Type::kF64, {matrices.batch, matrices.rows}}));
  RW_ASSIGN_OR_RETURN(const Tensor failed,
                      FactorFinite(call.context, matrices, Kind::kHermitian, [&](int32_t* info) {
                        return call.context.Compute(Eigh{matrices, values.data<double>(), info});
                      }));
  return Produce(context, values.spec(), {}, call.outputs[0], [&](const Tensor& ordered) {
    return Produce(context, a.spec(), {}, call.outputs[1], [&](const Tensor& vectors) {
      return call.context.Run(
          OrderEigenpairs{matrices, values.data<double>(), failed.data<int32_t>(),
                          ordered.data<double>(), vectors.data<double>()},
          values.elements(), 10 * matrices.rows);
    });
  });
}

struct System {
  bool lower, left_side, transpose;
  bool vectors;  // b has one axis fewer than a
};

StatusOr<System> ReadSystem(const Spec& a, const Spec& b, const Options& options) {
  RW_RETURN_IF_ERROR(CheckSquare(a));
  RW_ASSIGN_OR_RETURN(const bool lower, options.GetBool("lower", true));
  RW_ASSIGN_OR_RETURN(const bool left_side, options.GetBool("left_side", true));
  RW_ASSIGN_OR_RETURN(const int transform, options.GetChoice("transform_a", {"none", "transpose"}));
  const bool vectors = b.rank() == a.rank() - 1;
  Shape expected = a.shape;
  if (vectors) {
    expected.pop_back();
  } else if (b.rank() == a.rank()) {
    const int free = a.rank() - (left_side ? 1 : 2);
    expected[free] = b.shape[free];
  }
  if (b.shape != expected) {
    return InvalidArgument("b must have a's batch axes, and then be {0}, or a matrix with {0} {1}",
                           a.shape.back(), left_side ? "rows" : "columns");
  }
  return System{lower, left_side, transform != 0, vectors};
}

StatusOr<Specs> InferSolve(const Signature& call) {
  const Spec& b = call.inputs[1];
  RW_RETURN_IF_ERROR(ReadSystem(call.inputs[0], b, call.options).status());
  return Specs{{ToFloating(Promote(call.inputs[0].type, b.type)), b.shape}};
}

// x a = b is solved as a' x' = b'.
Status Solve(const Call& call) {
  const Tensor& out = call.outputs[0];
  RW_ASSIGN_OR_RETURN(const System system,
                      ReadSystem(call.inputs[0].spec(), call.inputs[1].spec(), call.options));
  const bool transpose = system.transpose == system.left_side;
  RW_ASSIGN_OR_RETURN(const Tensor a,
                      ByColumns(call.context, call.inputs[0], out.type(), transpose));
  const int64_t batch = a.shape()[0];
  const int64_t size = a.shape()[1];
  const Shape shape = {batch, out.elements() / (batch * size), size};
  const bool in_rows = system.vectors || !system.left_side;
  const Ints axes = in_rows ? Ints{0, 1, 2} : Ints{0, 2, 1};
  return Produce(call.context, {a.type(), shape}, axes, out, [&](const Tensor& x) {
    RW_RETURN_IF_ERROR(
        StoreByColumns(call.context, call.inputs[1].Reshaped(Pick(shape, axes)), in_rows, x));
    return call.context.Compute(
        TriangularSolve{AsMatrices(a), system.lower != transpose, AsMatrices(x)});
  });
}

}  // namespace

void AddLinearAlgebraOps(OpRows& table) {
  constexpr Family kFamily = Family::kLinearAlgebra;
  table.Add("cholesky", kFamily, "a", {},
            "The lower `L` of `a = L L*`, from a's lower triangle. It is NaN if `a` is not "
            "positive definite.",
            InferCholesky, EvaluateCholesky);
  table.Add("lu", kFamily, "a", {},
            "`P`, `L` and `U` of a square `a = P L U`, by partial pivoting. `P` has a's type.",
            InferLu, EvaluateLu);
  table.Add("qr", kFamily, "a", {{"mode", "reduced"}},
            "`Q` and `R` of `a = Q R`. With the mode `complete`, `Q` is square.", InferQr,
            EvaluateQr);
  table.Add("eigh", kFamily, "a", {},
            "A Hermitian matrix's eigenvalues by falling magnitude, and its eigenvectors as "
            "columns, from its lower triangle.",
            InferEigh, EvaluateEigh);
  table.Add("triangular_solve", kFamily, "a, b",
            {{"lower", "true"}, {"left_side", "true"}, {"transform_a", "none"}},
            "`x` of `a x = b`, or without `left_side` of `x a = b`. Only the named triangle "
            "of `a` is read; `transform_a` may be `transpose`.",
            InferSolve, Solve);
}

}  // namespace ropewalk::tensor::ops
