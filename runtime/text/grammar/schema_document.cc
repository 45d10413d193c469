#include "runtime/text/grammar/schema_document.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "base/utf8.h"
#include "runtime/text/grammar/grammar.h"
#include "runtime/text/grammar/pattern.h"

namespace ropewalk::grammar {
namespace {

// Every keyword of drafts 3 to 2020-12 that limits values and is not enforced here. By the
// standard, words that it does not define are notes.
constexpr std::string_view kUnsupported[] = {"$dynamicRef",      "$recursiveRef",        "contains",
                                             "disallow",         "divisibleBy",          "extends",
                                             "unevaluatedItems", "unevaluatedProperties"};

constexpr char kOpposite[] = "opposite";  // in a derived schema, an index into opposites_
// Of what is left. Spelling a language out costs up to twice as much again.
constexpr size_t kKeywordPercent = 33;

std::string Shown(std::string_view text) { return Utf8Stream().Push(text.substr(0, 120)); }

// Empty if the value has the shape, and otherwise what it should have been.
std::string_view Mismatch(const Json& value, Shape shape) {
  const auto unless = [](bool good, std::string_view wanted) { return good ? "" : wanted; };
  switch (shape) {
    case Shape::kAny:
      return "";
    case Shape::kBoolean:
      return unless(value.is_boolean(), "true or false");
    case Shape::kCount:
      return unless(value.is_number() && value.get<double>() >= 0 &&
                        value.get<double>() == std::floor(value.get<double>()),
                    "a whole number of at least 0");
    case Shape::kNumber:
      return unless(value.is_number(), "a number");
    case Shape::kString:
      return unless(value.is_string(), "a string");
    case Shape::kStrings:
      return unless(value.is_array() && std::all_of(value.begin(), value.end(),
                                                    [](const Json& v) { return v.is_string(); }),
                    "an array of strings");
    case Shape::kList:
      return unless(value.is_array(), "an array");
    case Shape::kMap:
      return unless(value.is_object(), "an object");
    case Shape::kSchema:
      return unless(value.is_object() || value.is_boolean(), "a schema");
  }
  return "";
}

// Appends the way from `from` down to `target`, if there is one.
bool AppendPath(const Json& from, const Json& target, std::string& path) {
  if (&from == &target) return true;
  if (!from.is_structured()) return false;
  const size_t size = path.size();
  for (const auto& item : from.items()) {
    path.append("/").append(Shown(item.key()));
    if (AppendPath(item.value(), target, path)) return true;
    path.resize(size);
  }
  return false;
}

std::string PercentDecoded(std::string_view text) {
  std::string decoded;
  for (size_t i = 0; i < text.size(); ++i) {
    uint8_t byte = text[i];
    if (byte == '%' && i + 2 < text.size()) {
      const char* end = text.data() + i + 3;
      if (std::from_chars(end - 2, end, byte, 16).ptr == end) i += 2;
    }
    decoded += static_cast<char>(byte);
  }
  return decoded;
}

}  // namespace

SchemaDocument::SchemaDocument(const Json& root, bool strict, Budget& budget)
    : root_(root), strict_(strict), budget_(budget) {
  IndexAnchors(root);
}

void SchemaDocument::IndexAnchors(const Json& value) {
  if (!value.is_structured()) return;
  for (const auto& item : value.items()) {
    IndexAnchors(item.value());
    if (!value.is_object() || !item.value().is_string()) continue;
    const auto& name = item.value().get_ref<const std::string&>();
    if (item.key() == "$anchor") targets_[name] = &value;
    if (item.key() != "$id") continue;
    if (!name.starts_with('#') && &value != &root_) inner_id_ = &value;
    if (name.starts_with('#') && name.size() > 1 && name[1] != '/') {
      targets_[name.substr(1)] = &value;
    }
  }
}

size_t SchemaDocument::TextId(const Json& schema) {
  budget_.Spend(4);
  if (const auto known = text_ids_.find(&schema); known != text_ids_.end()) return known->second;
  std::string text = schema.dump();
  budget_.Spend(16 + text.size() / 4);
  return text_ids_[&schema] = texts_.try_emplace(std::move(text), texts_.size()).first->second;
}

void SchemaDocument::IndexDerived(const Json& value) {
  if (value.is_object()) derived_parts_.insert(&value);
  if (!value.is_structured()) return;
  for (const Json& part : value) IndexDerived(part);
}

const Json& SchemaDocument::Derive(Json&& schema) {
  std::string text = schema.dump();
  budget_.Spend(32 + text.size());
  const auto [entry, added] = derived_.try_emplace(std::move(text), std::move(schema));
  if (added) IndexDerived(entry->second);
  return entry->second;
}

const Json* SchemaDocument::FindDerived(const Json& schema, std::string_view keyword) {
  return IsDerived(schema) ? Find(schema, keyword, Shape::kAny) : nullptr;
}

Json SchemaDocument::Opposite(const Json& schema) {
  const auto [entry, added] = opposite_ids_.try_emplace(&schema, opposites_.size());
  if (added) opposites_.push_back(&schema);
  return {{kOpposite, entry->second}};
}

const Json* SchemaDocument::OppositeOf(const Json& schema) {
  const Json* id = FindDerived(schema, kOpposite);
  return id != nullptr ? opposites_[id->get<size_t>()] : Find(schema, "not", Shape::kSchema);
}

void SchemaDocument::Reject(const Json& schema, std::string_view cause) {
  if (warnings_.size() > kMaxWarnings || !rejected_.emplace(&schema, cause).second) return;
  std::string path = "#";
  AppendPath(root_, schema, path);
  if (strict_) Refuse("{} (at {})", cause, path);
  warnings_.push_back(fmt::format("{} (at {})", cause, path));
}

bool SchemaDocument::Enforce(const Json& schema, std::string_view what,
                             const std::function<void()>& work) {
  const std::string cause = fmt::format("{} is too complex", what);
  if (rejected_.contains({&schema, cause})) return false;
  if (budget_.Attempt(strict_ ? 100 : kKeywordPercent, work)) return true;
  Reject(schema, cause);
  return false;
}

const Json* SchemaDocument::Find(const Json& schema, std::string_view keyword, Shape shape) {
  budget_.Spend(1 + schema.size() / 8);
  const auto found = schema.find(std::string(keyword));
  if (found == schema.end()) return nullptr;
  if (shape == Shape::kStrings) budget_.Spend(found->size());
  const std::string_view wanted = Mismatch(*found, shape);
  if (wanted.empty()) return &*found;
  Reject(schema, fmt::format("\"{}\" must be {}", keyword, wanted));
  return nullptr;
}

Count SchemaDocument::Bounds(const Schemas& schemas, std::string_view least,
                             std::string_view most) {
  // Generators write 2^31 - 1 for no bound at all.
  const auto read = [](const Json& value) {
    return value.get<double>() >= INT32_MAX ? kUnbounded : value.get<uint32_t>();
  };
  Count count;
  for (const Json* schema : schemas) {
    if (const Json* value = Find(*schema, least, Shape::kCount)) {
      count.least = std::max(count.least, std::min<uint32_t>(read(*value), INT32_MAX));
    }
    if (const Json* value = Find(*schema, most, Shape::kCount)) {
      count.most = std::min(count.most, read(*value));
    }
  }
  return count;
}

void SchemaDocument::CheckKeywords(const Json& schema) {
  budget_.Spend(4 + 2 * schema.size());
  for (const auto& item : schema.items()) {
    if (std::ranges::count(kUnsupported, item.key()) == 0) continue;
    Reject(schema, fmt::format("the keyword \"{}\" is not supported", item.key()));
  }
}

bool SchemaDocument::Flatten(Schemas& schemas) {
  Schemas pending(schemas.rbegin(), schemas.rend());
  schemas.clear();
  std::set<const Json*> seen;
  while (!pending.empty()) {
    budget_.Spend(4);
    const Json& schema = *pending.back();
    pending.pop_back();
    if (schema.is_boolean() && !schema.get<bool>()) return false;
    if (schema.is_boolean() || !seen.insert(&schema).second) continue;
    if (!schema.is_object()) {
      Reject(schema, "a schema must be an object, true or false");
      continue;
    }
    CheckKeywords(schema);
    schemas.push_back(&schema);
    if (const Json* all = Find(schema, "allOf", Shape::kList)) {
      for (size_t i = all->size(); i-- > 0;) pending.push_back(&(*all)[i]);
    }
    if (const Json* reference = Find(schema, "$ref", Shape::kString)) {
      const Json* target = Resolve(schema, reference->get_ref<const std::string&>());
      if (target != nullptr) pending.push_back(target);
    }
  }
  return true;
}

const Json* SchemaDocument::Resolve(const Json& schema, std::string_view reference) {
  const auto reject = [&](std::string_view cause) -> const Json* {
    Reject(schema, fmt::format("\"$ref\" is \"{}\", {}", Shown(reference), cause));
    return nullptr;
  };
  budget_.Spend(reference.size() / 4);
  if (inner_id_ != nullptr) return reject("but \"$id\" inside a schema is not supported");
  const std::string_view base = reference.substr(0, reference.find('#'));
  if (!base.empty()) {
    const Json* id = Find(root_, "$id", Shape::kString);
    if (id == nullptr || id->get_ref<const std::string&>() != base) {
      return reject("but other documents are not fetched");
    }
  }
  const std::string fragment =
      PercentDecoded(reference.substr(std::min(base.size() + 1, reference.size())));
  if (const auto known = targets_.find(fragment); known != targets_.end()) return known->second;
  try {
    budget_.Spend(kMaxJsonKeys / 16);
    return targets_[fragment] = &root_.at(Json::json_pointer(fragment));
  } catch (const Json::exception&) {
    return reject("which names nothing");
  }
}

const Dfa* SchemaDocument::PatternLanguage(const Json& schema, const std::string& pattern) {
  budget_.Spend(pattern.size() / 4);
  if (!patterns_.contains(pattern)) {
    const std::string what = fmt::format("the pattern \"{}\"", Shown(pattern));
    std::optional<Dfa> language;
    std::string fault;
    Enforce(schema, what, [&] {
      try {
        language = CompilePattern(pattern, Match::kAnywhere, budget_);
      } catch (const TooComplex&) {
        throw;
      } catch (const Refusal& refusal) {
        fault = refusal.what();
      }
    });
    if (!fault.empty()) Reject(schema, fmt::format("{}: {}", what, fault));
    patterns_[pattern] = std::move(language);
  }
  const std::optional<Dfa>& language = patterns_[pattern];
  return language ? &*language : nullptr;
}

const Dfa* SchemaDocument::FormatLanguage(const Json& schema) {
  const Json* format = Find(schema, "format", Shape::kString);
  if (format == nullptr) return nullptr;
  const auto& name = format->get_ref<const std::string&>();
  if (const auto known = formats_.find(name); known != formats_.end()) return &known->second;
  const StringFormat* known = FindFormat(name);
  if (known == nullptr) return nullptr;
  Dfa language = CompilePattern(known->written, Match::kWhole, budget_);
  return &(formats_[name] = std::move(language));
}

StatusOr<Json> ParseJson(std::string_view text, std::string_view what) {
  RW_ASSIGN_OR_RETURN(const JsonDocument document, ReadEmbeddedJson(text, what));
  return document.root().Tree();
}

}  // namespace ropewalk::grammar
