#include <cctype>

#include "runtime/tensor/op.h"

namespace ropewalk::tensor {
namespace {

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

}  // namespace ropewalk::tensor
