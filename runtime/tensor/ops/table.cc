#include "runtime/tensor/ops/table.h"

#include <algorithm>
#include <cctype>
#include <list>
#include <unordered_map>

#include "base/text.h"
#include "runtime/tensor/ops/families.h"

namespace ropewalk::tensor::ops {
namespace {

constexpr int kAnyCount = 1 << 16;

struct Table {
  Table() {
    for (const auto add :
         {AddElementwiseOps, AddCreateOps,  AddRandomOps,   AddMoveOps,          AddReduceOps,
          AddIndexOps,       AddShapeOps,   AddSliceOps,    AddOrderOps,         AddWindowOps,
          AddFunctionOps,    AddProductOps, AddConvOp,      AddLinearAlgebraOps, AddFftOps,
          AddLayerOps,       AddRopeOps,    AddAttentionOp, AddQuantizedOps,     AddRescaleOp}) {
      add(rows);
    }
    std::list<Op> ops(rows.ops.begin(), rows.ops.end());  // its sort is stable
    ops.sort([](const Op& a, const Op& b) { return a.family < b.family; });
    rows.ops.assign(ops.begin(), ops.end());
    for (const Op& op : rows.ops) by_name[op.name] = &op;
  }

  OpRows rows;
  std::unordered_map<std::string_view, const Op*> by_name;
};

const Table& TheTable() {
  static const auto* const table = new Table;
  return *table;
}

std::string Title(Family family) {
  if (family == Family::kFunction) return "With a function";
  if (family == Family::kLinearAlgebra) return "Linear algebra";
  std::string title(Name(family));
  title[0] = static_cast<char>(std::toupper(title[0]));
  return title;
}

std::string OptionList(const Op& op) {
  std::string list;
  for (const OptionDoc& option : op.options) {
    list += fmt::format("{}`{}`", list.empty() ? "" : ", ", option.name);
    if (!option.fallback.empty()) list += fmt::format(" ({})", option.fallback);
  }
  return list;
}

}  // namespace

Op& OpRows::Add(std::string_view name, Family family, std::string_view inputs,
                std::vector<OptionDoc> options, std::string_view doc, decltype(Op::infer) infer,
                decltype(Op::evaluate) evaluate, uint8_t traits, int variant) {
  const int named = inputs.empty() ? 0 : static_cast<int>(std::ranges::count(inputs, ',')) + 1;
  const int optional = inputs.starts_with("optionally ") ? named : inputs.ends_with(" (optional)");
  return ops.emplace_back(Op{name, family, inputs, std::move(options), doc, infer, evaluate, traits,
                             variant, named - optional, inputs == "tensors" ? kAnyCount : named});
}

std::span<const Op> AllOps() { return TheTable().rows.ops; }

StatusOr<const Op*> FindOp(std::string_view name) {
  const auto& by_name = TheTable().by_name;
  if (const auto found = by_name.find(name); found != by_name.end()) return found->second;
  return InvalidArgument("there is no op \"{}\"", Printable(name.substr(0, 64)));
}

StatusOr<Tensor> Apply(const Context& context, std::string_view name,
                       std::initializer_list<Tensor> inputs, const Options& options) {
  RW_ASSIGN_OR_RETURN(const Op* op, FindOp(name));
  RW_ASSIGN_OR_RETURN(Tensors outputs, tensor::Apply(context, *op, inputs, options));
  return std::move(outputs[0]);
}

std::string OpReference() {
  std::string text;
  const Op* previous = nullptr;
  for (const Op& op : AllOps()) {
    if (previous == nullptr || previous->family != op.family) {
      text += fmt::format(
          "\n### {}\n\n| Op | Inputs | Options (default) | Result |\n|---|---|---|---|\n",
          Title(op.family));
    }
    text += fmt::format("| `{}` | {} | {} | {} |\n", op.name, op.inputs, OptionList(op), op.doc);
    previous = &op;
  }
  return text;
}

}  // namespace ropewalk::tensor::ops
