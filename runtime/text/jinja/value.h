// The values of a template, which behave as their Python namesakes do.
//
// Reference counts are enough to free them. Lists and dicts are immutable and hold only values of
// smaller depth, so they form no cycle and no long chain. Namespaces can do both, and belong to the
// Budget instead.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>
#include <variant>

#include "runtime/text/jinja/budget.h"
#include "runtime/text/jinja/text.h"

namespace ropewalk::jinja {

class Dict;
class Object;
class Value;
struct Arguments;

struct None {};

struct Undefined {
  Text name;  // what was looked up, for the error
};

// A view of a shared buffer, as Text is and for the same reason.
class List {
 public:
  enum Kind : uint8_t { kList, kTuple, kRange, kKeys, kValues, kItems };

  List() = default;
  explicit List(Vector<Value> items, Kind kind = kList);

  Kind kind() const { return kind_; }
  bool is_dict_view() const { return kind_ >= kKeys; }
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  int depth() const;
  const Value* begin() const;
  const Value* end() const;
  const Value& operator[](size_t index) const;

  List As(Kind kind) const;
  List Slice(size_t begin, size_t end) const;
  List Concat(const List& other) const;

 private:
  struct Buffer;

  std::shared_ptr<Buffer> buffer_;
  uint32_t offset_ = 0;
  uint32_t size_ = 0;
  Kind kind_ = kList;
};

class Value {
 public:
  // NOLINTBEGIN(google-explicit-constructor): each of these is a value.
  Value() = default;
  Value(Undefined value) : data_(std::move(value)) {}
  Value(bool value) : data_(value) {}
  Value(int64_t value) : data_(value) {}
  Value(double value) : data_(value) {}
  Value(Text value) : data_(std::move(value)) {}
  Value(List value) : data_(std::move(value)) {}
  Value(Dict value);
  Value(std::shared_ptr<Object> value);
  Value(const char*) = delete;
  // NOLINTEND(google-explicit-constructor)

  // Out of line, because inlining a variant's dispatch everywhere doubles the time to compile.
  Value(const Value& other);
  Value(Value&& other) noexcept;
  Value& operator=(const Value& other);
  Value& operator=(Value&& other) noexcept;
  ~Value();

  bool is_none() const { return std::holds_alternative<None>(data_); }
  bool is_undefined() const { return std::holds_alternative<Undefined>(data_); }
  bool is_bool() const { return std::holds_alternative<bool>(data_); }
  bool is_int() const { return std::holds_alternative<int64_t>(data_); }
  bool is_float() const { return std::holds_alternative<double>(data_); }
  // As in Python, a bool counts as an integer.
  bool is_integral() const { return is_int() || is_bool(); }
  bool is_number() const { return is_integral() || is_float(); }

  // Null for a value of another type.
  const Text* text() const { return std::get_if<Text>(&data_); }
  const List* list() const { return std::get_if<List>(&data_); }
  const Dict* dict() const;
  Object* object() const;
  template <typename T>
  T* object_as() const {
    return dynamic_cast<T*>(object());
  }

  // These fail for a value of another type.
  int64_t AsInteger() const;
  double AsNumber() const;
  const Text& AsText() const;
  const Dict& AsDict() const;
  void RequireDefined() const;
  [[noreturn]] void FailExpected(std::string_view expected) const;

  bool IsTrue() const;
  std::string_view type_name() const;
  int depth() const;

 private:
  std::variant<None, Undefined, bool, int64_t, double, Text, List, std::shared_ptr<const Dict>,
               std::shared_ptr<Object>>
      data_;
};

inline const Value* List::end() const { return begin() + size_; }
inline const Value& List::operator[](size_t index) const { return begin()[index]; }

// Keeps the order in which keys were first set.
class Dict {
 public:
  struct Entry {
    Value key;
    Value value;
  };

  const Value* Find(const Value& key) const;
  void Set(Value key, Value value);

  const Vector<Entry>& entries() const { return entries_; }
  int depth() const { return depth_; }
  // `kind` is kKeys, kValues or kItems.
  List View(List::Kind kind) const;

 private:
  std::optional<size_t> IndexOf(const Value& key) const;

  Vector<Entry> entries_;
  // From a key's hash to its entry. Empty while the dict is small.
  std::unordered_multimap<size_t, size_t, std::hash<size_t>, std::equal_to<>,
                          MeteredAllocator<std::pair<const size_t, size_t>>>
      index_;
  int depth_ = 1;
};

// Anything else: a function, a macro, a loop, a namespace.
class Object {
 public:
  virtual ~Object() = default;

  virtual std::string_view type_name() const = 0;
  // More than the depth of any value that it owns.
  virtual int depth() const { return 0; }
  virtual std::optional<Value> Attribute(const Value& /*name*/) { return std::nullopt; }
  virtual bool is_callable() const { return false; }
  virtual Value Call(const Arguments& arguments);
};

}  // namespace ropewalk::jinja
