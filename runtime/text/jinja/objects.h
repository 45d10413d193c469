// A call's arguments, and the objects that need nothing from the evaluator.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>

#include "runtime/text/jinja/value.h"

namespace ropewalk::jinja {

struct Arguments {
  std::string_view callee;  // for errors
  Vector<Value> positional;
  Dict named;

  void RequireEmpty() const;
};

// A built-in's arguments, matched by position or name to its parameters.
class Parameters {
 public:
  // The first `required` of `names` must be given.
  Parameters(const Arguments& arguments, std::initializer_list<std::string_view> names,
             size_t required = 0);

  bool Has(size_t index) const { return values_[index] != nullptr; }
  // None if it was not given.
  const Value& operator[](size_t index) const;
  int64_t IntegerOr(size_t index, int64_t fallback) const;

 private:
  std::array<const Value*, 4> values_{};
};

// What namespace() returns: the one thing that a template can change.
class Namespace : public Object {
 public:
  explicit Namespace(Dict attributes) : attributes(std::move(attributes)) {}

  // The Budget owns the namespace and the value merely points to it, so cycles are harmless.
  static Value Make(Dict attributes) {
    auto owner = MakeMetered<Namespace>(std::move(attributes));
    Budget::Keep(owner);
    return std::shared_ptr<Object>(std::shared_ptr<Object>(), owner.get());
  }

  std::string_view type_name() const override { return "Namespace"; }
  std::optional<Value> Attribute(const Value& name) override {
    const Value* found = attributes.Find(name);
    return found ? std::optional(*found) : std::nullopt;
  }

  Dict attributes;
};

// What map, select and their kin return. It is true even when empty, has no length, and yields
// each item once; templates written against Python show all three.
class Generator : public Object {
 public:
  explicit Generator(List items) : rest_(std::move(items)) {}
  static Value Make(Vector<Value> items) {
    return {MakeMetered<Generator>(List(std::move(items)))};
  }

  std::string_view type_name() const override { return "generator"; }
  int depth() const override { return rest_.depth(); }

  List Take(size_t most) {
    List taken = rest_.Slice(0, std::min(most, rest_.size()));
    rest_ = rest_.Slice(taken.size(), rest_.size());
    return taken;
  }

 private:
  List rest_;
};

// A function, or a method with the value that it was looked up on.
class Function : public Object {
 public:
  using Body = Value (*)(const Value& self, const Arguments& arguments);

  Function(Body body, Value self) : body_(body), self_(std::move(self)) {}
  static Value Make(Body body, Value self = {}) {
    return {MakeMetered<Function>(body, std::move(self))};
  }

  std::string_view type_name() const override { return "function"; }
  int depth() const override { return self_.depth() + 1; }
  bool is_callable() const override { return true; }
  Value Call(const Arguments& arguments) override { return body_(self_, arguments); }

 private:
  Body body_;
  Value self_;
};

// An integer of a request's JSON that needs more than 64 bits. It can only be printed.
class BigInteger : public Object {
 public:
  explicit BigInteger(Text digits) : digits(std::move(digits)) {}
  std::string_view type_name() const override { return "integer of more than 64 bits"; }

  Text digits;
};

// The state of a for loop, which its body sees as `loop`.
class Loop : public Object, public std::enable_shared_from_this<Loop> {
 public:
  // As in Jinja, the condition of `for x in xs if condition` sees an item only when the loop, or an
  // attribute such as loop.last, needs it. So it sees what the body has done to a namespace.
  using Condition = std::function<bool(const Value&)>;

  // `condition` may be empty.
  Loop(List items, Condition condition)
      : items_(std::move(items)), condition_(std::move(condition)) {}

  // Moves to the next item and returns it, or null after the last.
  const Value* Advance() { return At(++index_); }
  // Call it before what the condition refers to is gone; the loop may live on in a namespace.
  void Finish() { unseen_ = items_.size(); }

  std::string_view type_name() const override { return "LoopContext"; }
  int depth() const override { return items_.depth() + 1; }
  std::optional<Value> Attribute(const Value& name) override;

 private:
  const Value* At(int64_t index);
  int64_t Count();
  static Value Cycle(const Value& self, const Arguments& arguments);
  static Value Changed(const Value& self, const Arguments& arguments);

  List items_;
  Condition condition_;
  Vector<const Value*> accepted_;  // by the condition
  size_t unseen_ = 0;              // the first item that the condition has not seen
  int64_t index_ = -1;
  Value last_changed_;  // as text, since the value itself could be this loop
};

}  // namespace ropewalk::jinja
