// What the tensor client's calls take and give.
#pragma once

#include <complex>
#include <concepts>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "base/status.h"
#include "ropewalk/v1/tensor.pb.h"

namespace ropewalk::remote {

struct Spec {
  std::string type;  // such as "f32"
  std::vector<int64_t> shape = {};
  std::string packed = {};  // the format of a model's weight

  bool operator==(const Spec&) const = default;
};

// The server's name for T. f16 and bf16 have no C++ type, and travel as bytes.
template <typename T>
std::string TypeName() {
  constexpr bool kComplex =
      std::same_as<T, std::complex<float>> || std::same_as<T, std::complex<double>>;
  constexpr bool kFloat = std::same_as<T, float> || std::same_as<T, double>;
  static_assert(kComplex || kFloat || std::integral<T>);
  const char kind = kComplex ? 'c' : kFloat ? 'f' : std::is_signed_v<T> ? 's' : 'u';
  return kind + std::to_string(8 * sizeof(T));
}

// A tensor in the client's memory: row-major and little-endian.
struct Array {
  template <typename T>
  static Array Of(std::vector<int64_t> shape, const std::vector<T>& elements) {
    const auto* start = reinterpret_cast<const char*>(elements.data());
    return {{TypeName<T>(), std::move(shape)}, {start, start + elements.size() * sizeof(T)}};
  }
  template <typename T>
  static Array Scalar(T element) {
    return Of<T>({}, {element});
  }

  template <typename T>
  StatusOr<std::vector<T>> Elements() const {
    if (spec.type != TypeName<T>()) {
      return InvalidArgument("the elements are {}, not {}", spec.type, TypeName<T>());
    }
    std::vector<T> elements(bytes.size() / sizeof(T));
    bytes.copy(reinterpret_cast<char*>(elements.data()), elements.size() * sizeof(T));
    return elements;
  }

  Spec spec;
  std::string bytes;
};

// A handle, whose lease is renewed until the last copy is dropped. Then it is freed.
using Handle = std::shared_ptr<const std::string>;

// A tensor on the server.
struct Tensor {
  Handle handle;
  Spec spec;
  std::string device;
};

// An argument or an op's result, in a function that is being built or in a list of ops.
struct Value {
  // Result `index` of an earlier op in the same list.
  static Value ResultOf(int op, int index = 0);

  v1::Operand operand;
  Spec spec;  // known in a function only
};

using Input = std::variant<Tensor, Array, Value>;

// It keeps the functions that it names, and the stored tensors that it uses, alive.
struct Function {
  v1::Function message;
  std::vector<std::shared_ptr<const Function>> callees;
  std::vector<Handle> tensors;
};
using FunctionPtr = std::shared_ptr<const Function>;

// Written as a literal: 3, "same", {0, 1} or {{1, 1}, {0, 2}}. Braces always make a list.
struct Option {
  // NOLINTBEGIN(google-explicit-constructor)
  Option(bool flag) { message.set_flag(flag); }
  Option(std::signed_integral auto number) { message.set_integer(number); }
  Option(std::unsigned_integral auto number) { message.set_unsigned_integer(number); }
  Option(double number) { message.set_real(number); }
  Option(const char* text) { message.set_text(text); }
  Option(const std::string& text) { message.set_text(text); }
  Option(std::initializer_list<Option> items);
  Option(const std::vector<int64_t>& numbers);
  Option(FunctionPtr named);
  // NOLINTEND(google-explicit-constructor)

  v1::OptionValue message;
  FunctionPtr function;
};
using Options = std::map<std::string, Option>;

struct Op {
  std::string name;
  std::vector<Input> inputs = {};
  Options options = {};
  bool keep = false;  // whether its results are returned; the last op's always are
};

struct OpList {
  std::vector<Op> ops;
  std::string device = {};  // if empty, each op runs where its first stored input is
};

Spec ReadSpec(const v1::TensorSpec& message);
void WriteSpec(const Spec& spec, v1::TensorSpec& message);
const Spec& SpecOf(const Input& input);

}  // namespace ropewalk::remote
