#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "runtime/text/jinja/value.h"

namespace ropewalk::jinja {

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
