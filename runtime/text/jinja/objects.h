// The objects that need nothing from the evaluator.
#pragma once

#include <algorithm>
#include <optional>
#include <utility>

#include "runtime/text/jinja/value.h"

namespace ropewalk::jinja {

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

}  // namespace ropewalk::jinja
