#include "runtime/text/jinja/arguments.h"

#include <algorithm>

#include "runtime/text/jinja/error.h"
#include "runtime/text/jinja/repr.h"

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

}  // namespace ropewalk::jinja
