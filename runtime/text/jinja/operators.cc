#include "runtime/text/jinja/operations.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>

#include "runtime/text/jinja/error.h"

namespace ropewalk::jinja {
namespace {

// Fails unless both are numbers.
bool AreIntegers(const Value& a, std::string_view symbol, const Value& b) {
  a.RequireDefined();
  b.RequireDefined();
  if (!a.is_number() || !b.is_number()) {
    Fail("cannot compute {} {} {}", a.type_name(), symbol, b.type_name());
  }
  return a.is_integral() && b.is_integral();
}

void RequireNoOverflow(bool overflowed) {
  if (overflowed) FailUnsupported("integers of more than 64 bits are not supported");
}

int64_t Product(int64_t a, int64_t b) {
  int64_t product = 0;
  RequireNoOverflow(__builtin_mul_overflow(a, b, &product));
  return product;
}

void RequireNonZero(const Value& divisor) {
  if (!divisor.IsTrue()) Fail("division by zero");
}

bool IsListOrTuple(const Value& value) {
  return value.list() && value.list()->kind() <= List::kTuple;
}

Value Repeat(const Value& sequence, int64_t count) {
  if (const Text* text = sequence.text()) return Text().AppendRepeated(*text, count);
  const List& list = *sequence.list();
  Vector<Value> items;
  for (int64_t i = 0; i < count && !list.empty(); ++i) {
    for (const Value& item : list) items.push_back(item);
  }
  return List(std::move(items), list.kind());
}

std::partial_ordering CompareNumbers(const Value& a, const Value& b) {
  if (a.is_integral() && b.is_integral()) return a.AsInteger() <=> b.AsInteger();
  return a.AsNumber() <=> b.AsNumber();
}

bool SameKindOfList(const Value& a, const Value& b) {
  return a.list() && b.list() && a.list()->kind() == b.list()->kind();
}

bool EqualDicts(const Dict& a, const Dict& b) {
  if (&a == &b) return true;
  return a.entries().size() == b.entries().size() &&
         std::all_of(a.entries().begin(), a.entries().end(), [&](const Dict::Entry& entry) {
           const Value* other = b.Find(entry.key);
           return other && Equal(entry.value, *other);
         });
}

}  // namespace

Value Add(const Value& a, const Value& b) {
  if (a.text() && b.text()) {
    if (a.text()->is_markup() || b.text()->is_markup()) {
      return EscapeHtml(*a.text()).Append(EscapeHtml(*b.text()));
    }
    return Text(*a.text()).Append(*b.text());
  }
  if (IsListOrTuple(a) && b.list() && a.list()->kind() == b.list()->kind()) {
    return a.list()->Concat(*b.list());
  }
  if (!AreIntegers(a, "+", b)) return a.AsNumber() + b.AsNumber();
  int64_t sum = 0;
  RequireNoOverflow(__builtin_add_overflow(a.AsInteger(), b.AsInteger(), &sum));
  return sum;
}

Value Subtract(const Value& a, const Value& b) {
  if (!AreIntegers(a, "-", b)) return a.AsNumber() - b.AsNumber();
  int64_t difference = 0;
  RequireNoOverflow(__builtin_sub_overflow(a.AsInteger(), b.AsInteger(), &difference));
  return difference;
}

Value Multiply(const Value& a, const Value& b) {
  if (a.text() || IsListOrTuple(a)) return Repeat(a, b.AsInteger());
  if (b.text() || IsListOrTuple(b)) return Repeat(b, a.AsInteger());
  if (!AreIntegers(a, "*", b)) return a.AsNumber() * b.AsNumber();
  return Product(a.AsInteger(), b.AsInteger());
}

Value Divide(const Value& a, const Value& b) {
  AreIntegers(a, "/", b);
  RequireNonZero(b);
  return a.AsNumber() / b.AsNumber();
}

Value FloorDivide(const Value& a, const Value& b) {
  const bool integers = AreIntegers(a, "//", b);
  RequireNonZero(b);
  if (!integers) return std::round((a.AsNumber() - Modulo(a, b).AsNumber()) / b.AsNumber());
  const int64_t x = a.AsInteger();
  const int64_t y = b.AsInteger();
  if (y == -1) return Negate(a);
  return x / y - (x % y != 0 && (x < 0) != (y < 0) ? 1 : 0);
}

Value Modulo(const Value& a, const Value& b) {
  if (a.text()) return FormatWithPercent(*a.text(), b);
  const bool integers = AreIntegers(a, "%", b);
  RequireNonZero(b);
  // The result has the sign of the divisor.
  const auto adjust = [](auto rest, auto divisor) {
    return rest != 0 && (rest < 0) != (divisor < 0) ? rest + divisor : rest;
  };
  if (!integers) {
    return std::copysign(adjust(std::fmod(a.AsNumber(), b.AsNumber()), b.AsNumber()), b.AsNumber());
  }
  return b.AsInteger() == -1 ? 0 : adjust(a.AsInteger() % b.AsInteger(), b.AsInteger());
}

Value Power(const Value& a, const Value& b) {
  const bool integers = AreIntegers(a, "**", b);
  if (b.AsNumber() < 0) RequireNonZero(a);
  if (!integers || b.AsInteger() < 0) return std::pow(a.AsNumber(), b.AsNumber());
  int64_t result = 1;
  int64_t base = a.AsInteger();
  for (int64_t exponent = b.AsInteger(); exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1) result = Product(result, base);
    if (exponent > 1) base = Product(base, base);
  }
  return result;
}

Value Negate(const Value& value) {
  if (value.is_integral()) return Product(value.AsInteger(), -1);
  return -value.AsNumber();
}

int64_t Truncate(double number) {
  RequireNoOverflow(!(std::abs(number) < 0x1p63));
  return static_cast<int64_t>(number);
}

bool Equal(const Value& a, const Value& b) {
  if (a.text() && b.text()) {
    const bool same_size = a.text()->size() == b.text()->size();
    Budget::SpendOnCopy(same_size ? a.text()->size() / 4 : 0);
    return same_size && a.text()->view() == b.text()->view();
  }
  Budget::Spend();
  if (a.is_number() && b.is_number()) return std::is_eq(CompareNumbers(a, b));
  if (SameKindOfList(a, b)) {
    return std::equal(a.list()->begin(), a.list()->end(), b.list()->begin(), b.list()->end(),
                      Equal);
  }
  if (a.dict() && b.dict()) return EqualDicts(*a.dict(), *b.dict());
  if (a.object()) return a.object() == b.object();
  return (a.is_none() && b.is_none()) || (a.is_undefined() && b.is_undefined());
}

size_t Hash(const Value& value) {
  Budget::SpendOnCopy(value.text() ? value.text()->size() : 0);
  if (value.text()) return std::hash<std::string_view>()(value.text()->view());
  if (value.is_number()) return std::hash<double>()(value.AsNumber());
  size_t hash = 0;
  if (value.list()) {
    for (const Value& item : *value.list()) hash = hash * 31 + Hash(item);
  }
  return hash;
}

std::partial_ordering Compare(const Value& a, const Value& b) {
  Budget::Spend();
  if (a.is_number() && b.is_number()) return CompareNumbers(a, b);
  if (a.text() && b.text()) {
    Budget::SpendOnCopy(std::min(a.text()->size(), b.text()->size()));
    return a.text()->view() <=> b.text()->view();  // UTF-8 sorts by code point
  }
  if (SameKindOfList(a, b)) {
    const List& left = *a.list();
    const List& right = *b.list();
    const auto [x, y] = std::mismatch(left.begin(), left.end(), right.begin(), right.end(), Equal);
    if (x != left.end() && y != right.end()) return Compare(*x, *y);
    return left.size() <=> right.size();
  }
  a.RequireDefined();
  b.RequireDefined();
  Fail("cannot order {} and {}", a.type_name(), b.type_name());
}

bool In(const Value& item, const Value& container) {
  if (container.text()) return Find(container.text()->view(), item.AsText().view()) != kNotFound;
  if (container.dict()) return container.dict()->Find(item) != nullptr;
  const List items = Iterate(container);
  return std::any_of(items.begin(), items.end(), [&](const Value& x) { return Equal(x, item); });
}

Vector<Value> SortByKeys(const List& items, const List& keys, bool reverse) {
  // A tree stays in bounds when NaN breaks the order; std::sort does not.
  const auto before = [&](const Value* a, const Value* b) {
    return reverse ? Less(*b, *a) : Less(*a, *b);
  };
  std::multimap<const Value*, const Value*, decltype(before),
                MeteredAllocator<std::pair<const Value* const, const Value*>>>
      tree(before);
  for (size_t i = 0; i < items.size(); ++i) tree.emplace(&keys[i], &items[i]);
  Vector<Value> sorted;
  for (const auto& [key, item] : tree) sorted.push_back(*item);
  return sorted;
}

}  // namespace ropewalk::jinja
