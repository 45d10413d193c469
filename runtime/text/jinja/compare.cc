#include "runtime/text/jinja/compare.h"

#include <algorithm>
#include <functional>
#include <map>

#include "runtime/text/jinja/access.h"
#include "runtime/text/jinja/error.h"
#include "runtime/text/jinja/strings.h"

namespace ropewalk::jinja {
namespace {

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
