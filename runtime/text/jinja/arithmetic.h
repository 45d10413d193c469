// Python's arithmetic operators. Integers have 64 bits, and overflow is an error.
#pragma once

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

}  // namespace ropewalk::jinja
