#include "runtime/text/jinja/value.h"

#include <algorithm>
#include <array>

#include "runtime/text/jinja/error.h"
#include "runtime/text/jinja/operations.h"

namespace ropewalk::jinja {
namespace {

constexpr size_t kLargestUnindexedDict = 8;

int CheckedDepth(int depth) {
  if (depth > kMaxValueDepth) FailOverLimit("values are nested more than {} deep", kMaxValueDepth);
  return depth;
}

int DepthAbove(std::span<const Value> items) {
  Budget::Spend(items.size());
  int deepest = 0;
  for (const Value& item : items) deepest = std::max(deepest, item.depth());
  return CheckedDepth(deepest + 1);
}

}  // namespace

struct List::Buffer {
  Vector<Value> items;  // never reallocated
  int depth = 1;        // never changed
};

List::List(Vector<Value> items, Kind kind)
    : buffer_(MakeMetered<Buffer>()), size_(items.size()), kind_(kind) {
  buffer_->depth = DepthAbove(items);
  buffer_->items = std::move(items);
}

int List::depth() const { return buffer_ ? buffer_->depth : 1; }

const Value* List::begin() const { return buffer_ ? buffer_->items.data() + offset_ : nullptr; }

List List::As(Kind kind) const {
  List copy = *this;
  copy.kind_ = kind;
  return copy;
}

List List::Slice(size_t begin, size_t end) const {
  List slice = *this;
  slice.offset_ += begin;
  slice.size_ = end - begin;
  return slice;
}

List List::Concat(const List& other) const {
  const size_t total = size() + other.size();
  if (buffer_ && offset_ + size_ == buffer_->items.size() &&
      offset_ + total <= buffer_->items.capacity() &&
      DepthAbove({other.begin(), other.size()}) <= buffer_->depth) {
    for (const Value& item : other) buffer_->items.push_back(item);
    return Slice(0, total);
  }
  Vector<Value> items;
  items.reserve(total + size() / 2);
  for (const Value& item : *this) items.push_back(item);
  for (const Value& item : other) items.push_back(item);
  return List(std::move(items), kind_);
}

Value::Value(Dict value) {
  CheckedDepth(value.depth());
  data_.emplace<std::shared_ptr<const Dict>>(MakeMetered<Dict>(std::move(value)));
}

Value::Value(std::shared_ptr<Object> value) : data_(std::move(value)) { CheckedDepth(depth()); }

Value::Value(const Value& other) = default;
Value::Value(Value&& other) noexcept = default;
Value& Value::operator=(Value&& other) noexcept = default;
Value::~Value() = default;

// Copies first, since `other` may be an item of this value.
Value& Value::operator=(const Value& other) { return *this = Value(other); }

const Dict* Value::dict() const {
  const auto* dict = std::get_if<std::shared_ptr<const Dict>>(&data_);
  return dict ? dict->get() : nullptr;
}

Object* Value::object() const {
  const auto* object = std::get_if<std::shared_ptr<Object>>(&data_);
  return object ? object->get() : nullptr;
}

int64_t Value::AsInteger() const {
  if (!is_integral()) FailExpected("an integer");
  return is_bool() ? std::get<bool>(data_) : std::get<int64_t>(data_);
}

double Value::AsNumber() const {
  if (!is_number()) FailExpected("a number");
  return is_float() ? std::get<double>(data_) : static_cast<double>(AsInteger());
}

const Text& Value::AsText() const {
  if (!text()) FailExpected("a string");
  return *text();
}

const Dict& Value::AsDict() const {
  if (!dict()) FailExpected("a mapping");
  return *dict();
}

void Value::RequireDefined() const {
  if (!is_undefined()) return;
  const Text& name = std::get<Undefined>(data_).name;
  Fail("{} is undefined", name.empty() ? "a value" : Quoted(name.view()));
}

void Value::FailExpected(std::string_view expected) const {
  RequireDefined();
  Fail("expected {}, found {}", expected, type_name());
}

bool Value::IsTrue() const {
  if (is_number()) return AsNumber() != 0;
  if (text()) return !text()->empty();
  if (list()) return !list()->empty();
  if (dict()) return !dict()->entries().empty();
  return object() != nullptr;
}

std::string_view Value::type_name() const {
  constexpr std::array kLists = {"list",      "tuple",       "range",
                                 "dict_keys", "dict_values", "dict_items"};
  constexpr std::array kOthers = {"None", "Undefined", "bool", "int", "float", "str", "", "dict"};
  if (object()) return object()->type_name();
  return list() ? kLists[list()->kind()] : kOthers[data_.index()];
}

int Value::depth() const {
  if (list()) return list()->depth();
  if (dict()) return dict()->depth();
  return object() ? object()->depth() : 0;
}

std::optional<size_t> Dict::IndexOf(const Value& key) const {
  if (index_.empty()) {
    for (size_t i = 0; i < entries_.size(); ++i) {
      if (Equal(entries_[i].key, key)) return i;
    }
    return std::nullopt;
  }
  const size_t bucket = index_.bucket(Hash(key));
  // Walks the bucket itself, so that keys chosen to collide are paid for in steps.
  for (auto it = index_.begin(bucket); it != index_.end(bucket); ++it) {
    if (Equal(entries_[it->second].key, key)) return it->second;
  }
  return std::nullopt;
}

const Value* Dict::Find(const Value& key) const {
  const std::optional<size_t> index = IndexOf(key);
  return index ? &entries_[*index].value : nullptr;
}

void Dict::Set(Value key, Value value) {
  if (key.dict() || (key.list() && key.list()->kind() != List::kTuple)) {
    Fail("a {} cannot be a key", key.type_name());
  }
  depth_ = std::max({depth_, key.depth() + 1, value.depth() + 1});
  if (const std::optional<size_t> index = IndexOf(key)) {
    entries_[*index].value = std::move(value);
    return;
  }
  entries_.push_back({std::move(key), std::move(value)});
  if (entries_.size() <= kLargestUnindexedDict) return;
  for (size_t i = index_.size(); i < entries_.size(); ++i) index_.emplace(Hash(entries_[i].key), i);
}

List Dict::View(List::Kind kind) const {
  Vector<Value> items;
  items.reserve(entries_.size());
  for (const auto& [key, value] : entries_) {
    if (kind == List::kItems) {
      items.emplace_back(List({key, value}, List::kTuple));
    } else {
      items.push_back(kind == List::kKeys ? key : value);
    }
  }
  return List(std::move(items), kind);
}

Value Object::Call(const Arguments& /*arguments*/) { Fail("a {} cannot be called", type_name()); }

}  // namespace ropewalk::jinja
