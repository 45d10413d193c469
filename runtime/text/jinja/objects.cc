
#include "runtime/text/jinja/objects.h"

#include <algorithm>
#include <limits>

#include "runtime/text/jinja/error.h"
#include "runtime/text/jinja/operations.h"

namespace ropewalk::jinja {

void Arguments::RequireEmpty() const {
  if (!positional.empty() || !named.entries().empty()) Fail("'{}' takes no arguments", callee);
}

Parameters::Parameters(const Arguments& arguments, std::initializer_list<std::string_view> names,
                       size_t required) {
  if (arguments.positional.size() > names.size()) {
    Fail("'{}' takes at most {} arguments", arguments.callee, names.size());
  }
  for (size_t i = 0; i < arguments.positional.size(); ++i) values_.at(i) = &arguments.positional[i];
  for (const auto& [key, value] : arguments.named.entries()) {
    const std::string_view name = key.AsText().view();
    const size_t index = std::find(names.begin(), names.end(), name) - names.begin();
    if (index == names.size() || Has(index)) {
      Fail("'{}' got the unexpected argument {}", arguments.callee, Quoted(name));
    }
    values_.at(index) = &value;
  }
  for (size_t i = 0; i < required; ++i) {
    if (!Has(i)) Fail("'{}' needs the argument '{}'", arguments.callee, names.begin()[i]);
  }
}

const Value& Parameters::operator[](size_t index) const {
  static const Value kNone;
  return Has(index) ? *values_[index] : kNone;
}

int64_t Parameters::IntegerOr(size_t index, int64_t fallback) const {
  return (*this)[index].is_none() ? fallback : (*this)[index].AsInteger();
}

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
