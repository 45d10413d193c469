#include "runtime/tensor/options.h"

#include <algorithm>
#include <cmath>

#include "runtime/tensor/function.h"

namespace ropewalk::tensor {
namespace {

Status Refuse(std::string_view name, const Value* value, std::string_view expected) {
  if (value == nullptr) return InvalidArgument("option `{}` is required: {}", name, expected);
  std::string text = ToString(*value);
  if (constexpr size_t kMostShown = 200; text.size() > kMostShown) {
    text = text.substr(0, kMostShown) + "...";
  }
  return InvalidArgument("option `{}` must be {}, but is {}", name, expected, text);
}

Status InOption(std::string_view name, const Status& status) {
  return WithContext(status, fmt::format("option `{}`", name));
}

template <typename T>
const T* As(const Value* value) {
  return value != nullptr ? value->As<T>() : nullptr;
}

bool AppendInts(const Value* value, Ints& ints) {
  const auto* list = As<Value::List>(value);
  if (list == nullptr) return false;
  for (const Value& item : *list) {
    if (item.As<int64_t>() == nullptr) return false;
    ints.push_back(*item.As<int64_t>());
  }
  return true;
}

std::string Quoted(std::string_view text) {
  std::string quoted = "\"";
  for (const unsigned char c : text) {
    if (c < ' ' || c > '~' || c == '"' || c == '\\') {
      quoted += fmt::format("\\x{:02x}", c);
    } else {
      quoted += static_cast<char>(c);
    }
  }
  return quoted + '"';
}

}  // namespace

Value::Value(uint64_t value) : data(value) {
  if (value <= INT64_MAX) data = static_cast<int64_t>(value);
}

std::string ToString(const Value& value) {
  if (const auto* flag = value.As<bool>()) return *flag ? "true" : "false";
  if (const auto* number = value.As<int64_t>()) return std::to_string(*number);
  if (const auto* number = value.As<uint64_t>()) return std::to_string(*number);
  if (const auto* number = value.As<double>()) {
    const std::string text = fmt::format("{}", *number);
    return text.find_first_not_of("-0123456789") == std::string::npos ? text + ".0" : text;
  }
  if (const auto* text = value.As<std::string>()) return Quoted(*text);
  if (const auto* function = value.As<Value::FunctionPtr>()) {
    return fmt::format("@{}", *function != nullptr ? (*function)->name() : "");
  }
  std::string text = "[";
  for (const Value& item : *value.As<Value::List>()) {
    text += (text.size() > 1 ? ", " : "") + ToString(item);
  }
  return text + "]";
}

Options::Options(std::initializer_list<Entry> entries) {
  for (const auto& [name, value] : entries) Set(name, value);
}

void Options::Set(std::string name, Value value) {
  const auto place = std::ranges::lower_bound(entries_, name, {}, &Entry::first);
  if (place != entries_.end() && place->first == name) {
    place->second = std::move(value);
  } else {
    entries_.emplace(place, std::move(name), std::move(value));
  }
}

void Options::Erase(std::string_view name) {
  std::erase_if(entries_, [&](const Entry& entry) { return entry.first == name; });
}

const Value* Options::Find(std::string_view name) const {
  for (const Entry& entry : entries_) {
    if (entry.first == name) return &entry.second;
  }
  return nullptr;
}

StatusOr<bool> Options::GetBool(std::string_view name, std::optional<bool> fallback) const {
  const Value* value = Find(name);
  if (value == nullptr && fallback) return *fallback;
  if (const auto* flag = As<bool>(value)) return *flag;
  return Refuse(name, value, "true or false");
}

StatusOr<int64_t> Options::GetInt(std::string_view name, std::optional<int64_t> fallback) const {
  const Value* value = Find(name);
  if (value == nullptr && fallback) return *fallback;
  if (const auto* number = As<int64_t>(value)) return *number;
  return Refuse(name, value, "an integer");
}

StatusOr<double> Options::GetFloat(std::string_view name, std::optional<double> fallback) const {
  const Value* value = Find(name);
  if (value == nullptr && fallback) return *fallback;
  if (const auto* number = As<double>(value)) return *number;
  if (const auto* number = As<int64_t>(value)) return static_cast<double>(*number);
  if (const auto* number = As<uint64_t>(value)) return static_cast<double>(*number);
  if (const auto* text = As<std::string>(value)) {
    if (*text == "nan") return std::nan("");
    if (*text == "inf" || *text == "-inf") return *text == "inf" ? HUGE_VAL : -HUGE_VAL;
  }
  return Refuse(name, value, "a number");
}

StatusOr<Type> Options::GetType(std::string_view name, std::optional<Type> fallback) const {
  const Value* value = Find(name);
  if (value == nullptr && fallback) return *fallback;
  const auto* text = As<std::string>(value);
  if (text == nullptr) return Refuse(name, value, "a type, such as \"f32\"");
  StatusOr<Type> type = ParseType(*text);
  return type.ok() ? type : InOption(name, type.status());
}

StatusOr<int> Options::GetChoice(std::string_view name,
                                 std::initializer_list<std::string_view> choices) const {
  const Value* value = Find(name);
  if (value == nullptr) return 0;
  if (const auto* text = value->As<std::string>()) {
    const auto* found = std::ranges::find(choices, *text);
    if (found != choices.end()) return static_cast<int>(found - choices.begin());
  }
  std::string expected;
  for (const std::string_view choice : choices) {
    expected += (expected.empty() ? "" : " or ") + Quoted(choice);
  }
  return Refuse(name, value, expected);
}

StatusOr<Ints> Options::GetInts(std::string_view name, std::optional<Ints> fallback) const {
  const Value* value = Find(name);
  if (value == nullptr && fallback) return *std::move(fallback);
  if (Ints ints; AppendInts(value, ints)) return ints;
  return Refuse(name, value, "a list of integers");
}

StatusOr<Ints> Options::GetIntRows(std::string_view name, int rows, int width) const {
  const Value* value = Find(name);
  const auto* list = As<Value::List>(value);
  Ints ints;
  bool fits = list != nullptr && std::ssize(*list) == rows;
  for (int row = 0; fits && row < rows; ++row) {
    fits = AppendInts(&(*list)[row], ints) && std::ssize(ints) == (row + 1) * width;
  }
  if (fits) return ints;
  return Refuse(name, value, fmt::format("a list of {} lists of {} integers", rows, width));
}

StatusOr<Ints> Options::GetSteps(std::string_view name, int count) const {
  const Value* value = Find(name);
  if (value == nullptr) return Ints(count, 1);
  const auto in_range = [](int64_t step) { return step > 0 && step <= kMaxBytes; };
  if (const auto* step = value->As<int64_t>(); step != nullptr && in_range(*step)) {
    return Ints(count, *step);
  }
  if (Ints steps; AppendInts(value, steps) && std::ssize(steps) == count &&
                  std::ranges::all_of(steps, in_range)) {
    return steps;
  }
  return Refuse(name, value, fmt::format("a positive integer up to 2^56, or a list of {}", count));
}

StatusOr<int> Options::GetAxis(std::string_view name, int rank,
                               std::optional<int64_t> fallback) const {
  RW_ASSIGN_OR_RETURN(const int64_t given, GetInt(name, fallback));
  StatusOr<int> axis = ResolveAxis(given, rank);
  return axis.ok() ? axis : InOption(name, axis.status());
}

StatusOr<Ints> Options::GetAxes(std::string_view name, int rank,
                                std::optional<Ints> fallback) const {
  RW_ASSIGN_OR_RETURN(const Ints given, GetInts(name, std::move(fallback)));
  StatusOr<Ints> axes = ResolveAxes(given, rank);
  return axes.ok() ? axes : InOption(name, axes.status());
}

StatusOr<Ints> Options::GetPadding(std::string_view name, std::span<const int64_t> extents) const {
  const Value* value = Find(name);
  const auto* text = As<std::string>(value);
  if (value == nullptr || (text != nullptr && *text == "valid")) return Ints(2 * extents.size(), 0);
  if (text != nullptr && *text == "same") {
    Ints padding;
    for (const int64_t extent : extents)
      padding.insert(padding.end(), {(extent - 1) / 2, extent / 2});
    return padding;
  }
  StatusOr<Ints> pairs = GetIntRows(name, extents.size(), 2);
  const auto in_range = [](int64_t amount) { return amount >= -kMaxBytes && amount <= kMaxBytes; };
  if (pairs.ok() && std::ranges::all_of(*pairs, in_range)) return pairs;
  return Refuse(
      name, value,
      fmt::format("\"valid\", \"same\" or {} pairs [low, high] within 2^56", extents.size()));
}

StatusOr<const Function*> Options::GetFunction(std::string_view name) const {
  const Value* value = Find(name);
  const auto* function = As<Value::FunctionPtr>(value);
  if (function != nullptr && *function != nullptr) return function->get();
  return Refuse(name, value, "a function of a module");
}

StatusOr<int64_t> GetIntWithin(const Options& options, std::string_view name, int64_t fallback,
                               int64_t lowest, int64_t highest) {
  RW_ASSIGN_OR_RETURN(const int64_t value, options.GetInt(name, fallback));
  if (value >= lowest && value <= highest) return value;
  if (lowest == highest)
    return InvalidArgument("{} is {}, but must be {} here", name, value, lowest);
  return InvalidArgument("{} is {}, but must be from {} to {}", name, value, lowest, highest);
}

}  // namespace ropewalk::tensor
