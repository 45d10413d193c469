#include "runtime/text/jinja/loop.h"

#include <limits>

#include "runtime/text/jinja/arguments.h"
#include "runtime/text/jinja/compare.h"
#include "runtime/text/jinja/error.h"
#include "runtime/text/jinja/objects.h"
#include "runtime/text/jinja/repr.h"

namespace ropewalk::jinja {

const Value* Loop::At(int64_t index) {
  if (index < 0) return nullptr;
  const size_t wanted = index;
  if (!condition_) return wanted < items_.size() ? &items_[wanted] : nullptr;
  while (wanted >= accepted_.size() && unseen_ < items_.size()) {
    const Value& item = items_[unseen_++];
    if (condition_(item)) accepted_.push_back(&item);
  }
  return wanted < accepted_.size() ? accepted_[wanted] : nullptr;
}

int64_t Loop::Count() {
  At(std::numeric_limits<int64_t>::max());
  return condition_ ? accepted_.size() : items_.size();
}

std::optional<Value> Loop::Attribute(const Value& name) {
  const std::string_view word = name.AsText().view();
  if (word == "index0") return index_;
  if (word == "index") return index_ + 1;
  if (word == "first") return index_ == 0;
  if (word == "last") return At(index_ + 1) == nullptr;
  if (word == "length") return Count();
  if (word == "revindex") return Count() - index_;
  if (word == "revindex0") return Count() - index_ - 1;
  if (word == "depth") return int64_t{1};
  if (word == "depth0") return int64_t{0};
  if (word == "previtem" || word == "nextitem") {
    const Value* item = At(word == "previtem" ? index_ - 1 : index_ + 1);
    return item ? std::optional(*item) : std::nullopt;
  }
  if (word != "cycle" && word != "changed") return std::nullopt;
  return Function::Make(word == "cycle" ? Cycle : Changed, {shared_from_this()});
}

Value Loop::Cycle(const Value& self, const Arguments& arguments) {
  if (arguments.positional.empty()) Fail("'cycle' needs values");
  return arguments.positional[self.object_as<Loop>()->index_ % arguments.positional.size()];
}

Value Loop::Changed(const Value& self, const Arguments& arguments) {
  const Value now = Repr(List(arguments.positional));
  return !Equal(std::exchange(self.object_as<Loop>()->last_changed_, now), now);
}

}  // namespace ropewalk::jinja
