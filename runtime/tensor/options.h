// An op's arguments that are not tensors.
#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "base/status.h"
#include "runtime/tensor/spec.h"

namespace ropewalk::tensor {

class Function;  // in function.h

// A complex number is the list [re, im]. uint64_t is held only above the range of int64_t.
struct Value {
  using List = std::vector<Value>;
  using FunctionPtr = std::shared_ptr<const Function>;

  // NOLINTBEGIN(google-explicit-constructor): options are written as literals.
  Value(bool value = false) : data(value) {}
  Value(int value) : data(int64_t{value}) {}
  Value(int64_t value) : data(value) {}
  Value(uint64_t value);
  Value(double value) : data(value) {}
  Value(const char* value) : data(std::string(value)) {}
  Value(std::string value) : data(std::move(value)) {}
  Value(List value) : data(std::move(value)) {}
  Value(FunctionPtr value) : data(std::move(value)) {}
  Value(Type type) : data(std::string(Name(type))) {}
  Value(const Ints& ints) : data(List(ints.begin(), ints.end())) {}
  // NOLINTEND(google-explicit-constructor)

  // Null if it holds something else.
  template <typename T>
  const T* As() const {
    return std::get_if<T>(&data);
  }

  std::variant<bool, int64_t, uint64_t, double, std::string, List, FunctionPtr> data;
};

// Whole and exact, with text quoted and escaped. A function is "@" and its name.
std::string ToString(const Value& value);
inline std::string ToString(const Ints& ints) { return ToString(std::span<const int64_t>(ints)); }

// Sorted by name. A reader without a fallback refuses a missing option; errors name the option.
class Options {
 public:
  using Entry = std::pair<std::string, Value>;

  Options() = default;
  Options(std::initializer_list<Entry> entries);

  void Set(std::string name, Value value);
  void Erase(std::string_view name);
  const Value* Find(std::string_view name) const;
  bool Has(std::string_view name) const { return Find(name) != nullptr; }
  bool empty() const { return entries_.empty(); }
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }

  StatusOr<bool> GetBool(std::string_view name, std::optional<bool> fallback = {}) const;
  StatusOr<int64_t> GetInt(std::string_view name, std::optional<int64_t> fallback = {}) const;
  // Takes integers too, and "nan", "inf" and "-inf".
  StatusOr<double> GetFloat(std::string_view name, std::optional<double> fallback = {}) const;
  StatusOr<Type> GetType(std::string_view name, std::optional<Type> fallback = {}) const;
  // The index of the option's text among `choices`; 0 if it is missing.
  StatusOr<int> GetChoice(std::string_view name,
                          std::initializer_list<std::string_view> choices) const;
  StatusOr<Ints> GetInts(std::string_view name, std::optional<Ints> fallback = {}) const;
  // A list of `rows` lists of `width` integers, flattened.
  StatusOr<Ints> GetIntRows(std::string_view name, int rows, int width) const;
  // Strides or dilations: one positive number, or one for each of `count` axes; 1 if missing.
  StatusOr<Ints> GetSteps(std::string_view name, int count) const;
  // These two give axes from 0 to rank - 1.
  StatusOr<int> GetAxis(std::string_view name, int rank,
                        std::optional<int64_t> fallback = {}) const;
  StatusOr<Ints> GetAxes(std::string_view name, int rank, std::optional<Ints> fallback = {}) const;
  // "valid" (if missing), "same" or pairs, as low, high, low, high... for windows that span
  // `extents` elements once dilated. No amount is beyond kMaxBytes.
  StatusOr<Ints> GetPadding(std::string_view name, std::span<const int64_t> extents) const;
  StatusOr<const Function*> GetFunction(std::string_view name) const;

 private:
  std::vector<Entry> entries_;
};

// An option that must lie from `lowest` to `highest`.
StatusOr<int64_t> GetIntWithin(const Options& options, std::string_view name, int64_t fallback,
                               int64_t lowest, int64_t highest);

}  // namespace ropewalk::tensor
