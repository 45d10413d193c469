// Reaching into values. What is not there is Undefined; reaching into Undefined is an error.
#pragma once

#include <cstdint>

#include "runtime/text/jinja/value.h"

namespace ropewalk::jinja {

// `value.name`: a method wins over a key of the same name.
Value GetAttribute(const Value& value, const Value& name);
// `value[key]`: a key wins over a method of the same name.
Value GetItem(const Value& value, const Value& key);
// `value[start:stop:step]`, where each may be None.
Value GetSlice(const Value& value, const Value& start, const Value& stop, const Value& step);

bool IsIterable(const Value& value);
// A list's items, a dict's keys or a string's characters. Uses up a generator.
List Iterate(const Value& value);
int64_t Length(const Value& value);

}  // namespace ropewalk::jinja
