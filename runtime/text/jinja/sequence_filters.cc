// Filters on lists and dicts.
#include <algorithm>
#include <charconv>

#include "runtime/text/jinja/builtins.h"
#include "runtime/text/jinja/error.h"
#include "runtime/text/jinja/operations.h"
#include "runtime/text/jinja/unicode.h"

namespace ropewalk::jinja {
namespace {

template <typename Transform>
Vector<Value> Each(const List& items, const Transform& transform) {
  Budget::Spend(items.size());
  Vector<Value> result;
  result.reserve(items.size());
  for (const Value& item : items) result.emplace_back(transform(item));
  return result;
}

// Follows a path such as "function.name" or "parts.0". None is the empty path.
Value Follow(Value item, const Value& path, const Value& fallback = {}) {
  if (!path.text()) return path.is_none() ? item : GetItem(item, path);
  for (const Value& part : Split(*path.text(), Text("."), -1, Side::kLeft)) {
    const std::string_view name = part.AsText().view();
    uint32_t index = 0;
    const auto parsed = std::from_chars(name.data(), name.data() + name.size(), index);
    const bool is_index = parsed.ec == std::errc() && parsed.ptr == name.data() + name.size();
    item = GetItem(item, is_index ? int64_t{index} : part);
    if (item.is_undefined() && !fallback.is_none()) item = fallback;
  }
  return item;
}

Value SortKey(const Value& item, const Value& case_sensitive, const Value& path) {
  Value key = Follow(item, path);
  return key.text() && !case_sensitive.IsTrue() ? ChangeCase(*key.text(), Case::kLower) : key;
}

// The arguments for the filter or test that is named at `index`.
Arguments Forward(const Arguments& arguments, size_t index) {
  if (index >= arguments.positional.size()) Fail("'{}' needs more arguments", arguments.callee);
  return {arguments.positional[index].AsText().view(),
          {arguments.positional.begin() + index + 1, arguments.positional.end()},
          arguments.named};
}

// Jinja's map and select take None for an empty list.
List ItemsOrNothing(const Value& value) { return value.IsTrue() ? Iterate(value) : List(); }

Value LengthFilter(const Value& value, const Arguments& arguments) {
  arguments.RequireEmpty();
  return Length(value);
}

Value ToList(const Value& value, const Arguments& arguments) {
  arguments.RequireEmpty();
  return Iterate(value).As(List::kList);
}

Value First(const Value& value, const Arguments& arguments) {
  arguments.RequireEmpty();
  if (value.text()) return GetItem(value, int64_t{0});
  auto* generator = value.object_as<Generator>();
  const List items = generator ? generator->Take(1) : Iterate(value);
  return items.empty() ? Undefined{} : items[0];
}

Value Last(const Value& value, const Arguments& arguments) {
  arguments.RequireEmpty();
  return GetItem(value.text() ? value : Iterate(value).As(List::kList), int64_t{-1});
}

Value Reverse(const Value& value, const Arguments& arguments) {
  arguments.RequireEmpty();
  const Value sequence = value.text() ? value : Iterate(value).As(List::kList);
  Value reversed = GetSlice(sequence, {}, {}, int64_t{-1});
  if (value.text() || value.object()) return reversed;
  return {MakeMetered<Generator>(*reversed.list())};
}

Value Items(const Value& value, const Arguments& arguments) {
  arguments.RequireEmpty();
  return {
      MakeMetered<Generator>(value.is_undefined() ? List() : value.AsDict().View(List::kItems))};
}

Value JoinFilter(const Value& value, const Arguments& arguments) {
  const Parameters p(arguments, {"d", "attribute"});
  const auto text = [&](const Value& item) { return ToText(Follow(item, p[1])); };
  return Join(p.Has(0) ? ToText(p[0]) : Text(), List(Each(Iterate(value), text)));
}

Value Map(const Value& value, const Arguments& arguments) {
  const List items = ItemsOrNothing(value);
  if (arguments.positional.empty()) {
    const Parameters p(arguments, {"attribute", "default"}, 1);
    return Generator::Make(Each(items, [&](const Value& x) { return Follow(x, p[0], p[1]); }));
  }
  // Each map('map', ...) recurses, and a string is made of strings.
  thread_local int depth = 0;
  const DepthGuard guard(depth, kMaxValueDepth, "'map' is nested");
  const Arguments rest = Forward(arguments, 0);
  return Generator::Make(
      Each(items, [&](const Value& x) { return RequireFilter(rest.callee)(x, rest); }));
}

template <bool kKeep, bool kByAttribute>
Value Select(const Value& value, const Arguments& arguments) {
  if (kByAttribute && arguments.positional.empty()) Fail("'{}' needs a name", arguments.callee);
  const size_t test_index = kByAttribute ? 1 : 0;
  const bool has_test = arguments.positional.size() > test_index;
  const Arguments rest = has_test ? Forward(arguments, test_index) : Arguments();
  Vector<Value> kept;
  for (const Value& item : ItemsOrNothing(value)) {
    Budget::Spend(2);
    Value subject = kByAttribute ? Follow(item, arguments.positional[0]) : item;
    if (has_test) subject = RequireTest(rest.callee)(subject, rest);
    if (subject.IsTrue() == kKeep) kept.push_back(item);
  }
  return Generator::Make(std::move(kept));
}

Value Sort(const Value& value, const Arguments& arguments) {
  const Parameters p(arguments, {"reverse", "case_sensitive", "attribute"});
  const List paths =
      p[2].text() ? Split(*p[2].text(), Text(","), -1, Side::kLeft) : List(Vector<Value>(1, p[2]));
  const auto key = [&](const Value& item) {
    return List(Each(paths, [&](const Value& path) { return SortKey(item, p[1], path); }));
  };
  const List items = Iterate(value);
  return List(SortByKeys(items, List(Each(items, key)), p[0].IsTrue()));
}

Value DictSort(const Value& value, const Arguments& arguments) {
  const Parameters p(arguments, {"case_sensitive", "by", "reverse"});
  const std::string_view by = p.Has(1) ? p[1].AsText().view() : "key";
  if (by != "key" && by != "value") Fail("'dictsort' sorts by 'key' or 'value'");
  const auto key = [&](const Value& pair) { return SortKey(pair, p[0], int64_t{by == "value"}); };
  const List pairs = value.AsDict().View(List::kItems);
  return List(SortByKeys(pairs, List(Each(pairs, key)), p[2].IsTrue()));
}

Value Unique(const Value& value, const Arguments& arguments) {
  const Parameters p(arguments, {"case_sensitive", "attribute"});
  Dict firsts;
  for (const Value& item : Iterate(value)) {
    Value key = SortKey(item, p[0], p[1]);
    if (!firsts.Find(key)) firsts.Set(std::move(key), item);
  }
  return {MakeMetered<Generator>(firsts.View(List::kValues))};
}

template <bool kLargest>
Value Extreme(const Value& value, const Arguments& arguments) {
  const Parameters p(arguments, {"case_sensitive", "attribute"});
  const List items = Iterate(value);
  if (items.empty()) return Undefined{};
  const Vector<Value> keys = Each(items, [&](const Value& x) { return SortKey(x, p[0], p[1]); });
  const auto better = kLargest ? Greater : Less;
  return items[std::min_element(keys.begin(), keys.end(), better) - keys.begin()];
}

Value Sum(const Value& value, const Arguments& arguments) {
  const Parameters p(arguments, {"attribute", "start"});
  Value sum = p.Has(1) ? p[1] : int64_t{0};
  for (const Value& item : Iterate(value)) {
    Budget::Spend();
    sum = Add(sum, Follow(item, p[0]));
  }
  return sum;
}

Value Batch(const Value& value, const Arguments& arguments) {
  const Parameters p(arguments, {"linecount", "fill_with"}, 1);
  if (p[0].AsInteger() < 1) Fail("'batch' needs a size of at least 1");
  const size_t size = p[0].AsInteger();
  const List items = Iterate(value);
  Vector<Value> batches;
  for (size_t i = 0; i < items.size(); i += size) {
    Vector<Value> batch(items.begin() + i, items.begin() + std::min(items.size(), i + size));
    while (!p[1].is_none() && batch.size() < size) batch.push_back(p[1]);
    batches.emplace_back(List(std::move(batch)));
  }
  return Generator::Make(std::move(batches));
}

constexpr Builtin kSequenceFilters[] = {
    {"batch", Batch},
    {"count", LengthFilter},
    {"dictsort", DictSort},
    {"first", First},
    {"items", Items},
    {"join", JoinFilter},
    {"last", Last},
    {"length", LengthFilter},
    {"list", ToList},
    {"map", Map},
    {"max", Extreme<true>},
    {"min", Extreme<false>},
    {"reject", Select<false, false>},
    {"rejectattr", Select<false, true>},
    {"reverse", Reverse},
    {"select", Select<true, false>},
    {"selectattr", Select<true, true>},
    {"sort", Sort},
    {"sum", Sum},
    {"unique", Unique},
};

}  // namespace

Function::Body FindSequenceFilter(std::string_view name) { return FindIn(kSequenceFilters, name); }

}  // namespace ropewalk::jinja
