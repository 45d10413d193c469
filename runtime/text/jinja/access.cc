#include "runtime/text/jinja/operations.h"

#include <algorithm>
#include <limits>

#include "runtime/text/jinja/builtins.h"
#include "runtime/text/jinja/error.h"
#include "runtime/text/jinja/objects.h"
#include "runtime/text/jinja/unicode.h"

namespace ropewalk::jinja {
namespace {

std::optional<Value> FindAttribute(const Value& value, const Value& name) {
  if (!name.text()) return std::nullopt;
  if (value.object()) return value.object()->Attribute(name);
  return FindMethod(value, *name.text());
}

std::optional<Value> FindCharacter(const Text& text, int64_t index) {
  const std::string_view bytes = text.view();
  const size_t begin = ByteOffset(bytes, index);
  if (begin == bytes.size()) return std::nullopt;
  if (begin == 0 && index < 0 && index < -CountCodePoints(bytes)) return std::nullopt;
  size_t end = begin;
  NextCodePoint(bytes, end);
  return text.Slice(begin, end);
}

std::optional<Value> FindItem(const Value& value, const Value& key) {
  if (value.dict()) {
    const Value* found = value.dict()->Find(key);
    return found ? std::optional(*found) : std::nullopt;
  }
  if (!key.is_integral()) return std::nullopt;
  const int64_t index = key.AsInteger();
  if (value.text()) return FindCharacter(*value.text(), index);
  if (!value.list() || value.list()->is_dict_view()) return std::nullopt;
  const int64_t size = Length(value);
  if (index < -size || index >= size) return std::nullopt;
  return (*value.list())[index < 0 ? index + size : index];
}

Value Missing(const Value& value, const Value& key) {
  value.RequireDefined();
  return Undefined{key.text() ? *key.text() : Text()};
}

List SliceList(const List& list, const Value& start, const Value& stop, int64_t step) {
  const auto size = static_cast<int64_t>(list.size());
  const int64_t lowest = step > 0 ? 0 : -1;
  const int64_t highest = lowest + size;
  const auto resolve = [&](const Value& bound, int64_t absent) {
    if (bound.is_none()) return absent;
    const int64_t index = bound.AsInteger();
    return std::clamp(index < 0 ? index + size : index, lowest, highest);
  };
  const int64_t first = resolve(start, step > 0 ? lowest : highest);
  const int64_t last = resolve(stop, step > 0 ? highest : lowest);
  if (step == 1) return list.Slice(first, std::max(first, last));
  step = std::clamp(step, -size - 1, size + 1);
  Vector<Value> items;
  for (int64_t i = first; step > 0 ? i < last : i > last; i += step) items.push_back(list[i]);
  return List(std::move(items), list.kind());
}

}  // namespace

Value GetAttribute(const Value& value, const Value& name) {
  if (std::optional<Value> found = FindAttribute(value, name)) return *std::move(found);
  if (std::optional<Value> found = FindItem(value, name)) return *std::move(found);
  return Missing(value, name);
}

Value GetItem(const Value& value, const Value& key) {
  if (std::optional<Value> found = FindItem(value, key)) return *std::move(found);
  if (std::optional<Value> found = FindAttribute(value, key)) return *std::move(found);
  return Missing(value, key);
}

Value GetSlice(const Value& value, const Value& start, const Value& stop, const Value& step) {
  const int64_t stride = step.is_none() ? 1 : step.AsInteger();
  if (stride == 0) Fail("a slice's step cannot be zero");
  if (value.list() && !value.list()->is_dict_view()) {
    return SliceList(*value.list(), start, stop, stride);
  }
  if (!value.text()) value.FailExpected("a string or a list to slice");
  const Text& text = *value.text();
  if (stride == 1) {
    const size_t begin = start.is_none() ? 0 : ByteOffset(text.view(), start.AsInteger());
    const size_t end = stop.is_none() ? text.size() : ByteOffset(text.view(), stop.AsInteger());
    return text.Slice(begin, std::max(begin, end));
  }
  Text result;
  for (const Value& c : SliceList(Iterate(value), start, stop, stride)) result.Append(*c.text());
  return result;
}

bool IsIterable(const Value& value) {
  return value.list() || value.dict() || value.text() || value.is_undefined() ||
         value.object_as<Generator>();
}

List Iterate(const Value& value) {
  if (!IsIterable(value)) value.FailExpected("something to iterate over");
  if (value.list()) return *value.list();
  if (value.dict()) return value.dict()->View(List::kKeys);
  if (auto* generator = value.object_as<Generator>()) {
    return generator->Take(std::numeric_limits<size_t>::max());
  }
  Vector<Value> characters;
  if (const Text* text = value.text()) {
    characters.reserve(Length(value));
    for (size_t end = 0; end < text->size();) {
      const size_t begin = end;
      NextCodePoint(text->view(), end);
      characters.emplace_back(text->Slice(begin, end).AsMarkup(false));
    }
  }
  return List(std::move(characters));
}

int64_t Length(const Value& value) {
  if (value.list()) return value.list()->size();
  if (value.dict()) return value.dict()->entries().size();
  if (value.text()) return CountCodePoints(value.text()->view());
  if (!value.is_undefined()) value.FailExpected("something with a length");
  return 0;
}

}  // namespace ropewalk::jinja
