// Python's operators. Integers have 64 bits, and overflow is an error.
#pragma once

#include <compare>
#include <cstddef>

#include "runtime/text/jinja/value.h"

namespace ropewalk::jinja {

Value Add(const Value& a, const Value& b);
Value Subtract(const Value& a, const Value& b);
Value Multiply(const Value& a, const Value& b);
Value Divide(const Value& a, const Value& b);
Value FloorDivide(const Value& a, const Value& b);
Value Modulo(const Value& a, const Value& b);
Value Power(const Value& a, const Value& b);
Value Negate(const Value& value);

// Rounds toward zero.
int64_t Truncate(double number);

bool Equal(const Value& a, const Value& b);
// Equal values have equal hashes.
size_t Hash(const Value& value);
// Fails for types that have no order between them.
std::partial_ordering Compare(const Value& a, const Value& b);
bool In(const Value& item, const Value& container);

inline bool NotIn(const Value& item, const Value& container) { return !In(item, container); }
inline bool NotEqual(const Value& a, const Value& b) { return !Equal(a, b); }
inline bool Less(const Value& a, const Value& b) { return std::is_lt(Compare(a, b)); }
inline bool LessOrEqual(const Value& a, const Value& b) { return std::is_lteq(Compare(a, b)); }
inline bool Greater(const Value& a, const Value& b) { return Less(b, a); }
inline bool GreaterOrEqual(const Value& a, const Value& b) { return LessOrEqual(b, a); }

// Returns `items` in the order of `keys`, which has a key for each. Ties keep their order.
Vector<Value> SortByKeys(const List& items, const List& keys, bool reverse);

}  // namespace ropewalk::jinja
