#include "runtime/text/grammar/schema_shapes.h"

#include <algorithm>

namespace ropewalk::grammar {

ItemRules::ItemRules(SchemaDocument& document, const Json& schema) {
  const Json* items = document.Find(schema, "items", Shape::kAny);
  const bool old_tuple = items != nullptr && items->is_array();  // as in draft 7
  first = old_tuple ? items : document.Find(schema, "prefixItems", Shape::kList);
  rest = document.Find(schema, old_tuple ? "additionalItems" : "items", Shape::kSchema);
}

uint32_t ItemRules::listed() const { return first != nullptr ? first->size() : 0; }

const Json* ItemRules::At(size_t index) const { return index < listed() ? &(*first)[index] : rest; }

ObjectShape::ObjectShape(SchemaDocument& document, const Schemas& schemas)
    : count(document.Bounds(schemas, "minProperties", "maxProperties")),
      budget_(document.budget()) {
  bool declares = false;
  for (const Json* schema : schemas) {
    Rules& own = rules_.emplace_back();
    own.others = document.Find(*schema, "additionalProperties", Shape::kSchema);
    open = open || own.others != nullptr;
    if (const Json* properties = document.Find(*schema, "properties", Shape::kMap)) {
      declares = declares || !document.IsDerived(*schema);
      for (const auto& [name, value] : properties->get_ref<const Json::object_t&>()) {
        own.declared[name] = &value;
        AddName(name);
      }
    }
    if (const Json* patterns = document.Find(*schema, "patternProperties", Shape::kMap)) {
      declares = true;
      for (const auto& [pattern, value] : patterns->get_ref<const Json::object_t&>()) {
        if (const Dfa* keys = document.PatternLanguage(*schema, pattern)) {
          own.patterns.emplace_back(keys, &value);
        } else {  // any other key may be one of its
          own.others = nullptr;
          open = true;
        }
      }
    }
  }
  for (const Json* schema : schemas) {
    const Json* list = document.Find(*schema, "required", Shape::kStrings);
    for (size_t i = 0; list != nullptr && i < list->size(); ++i) {
      required.insert((*list)[i].get<std::string>());
      AddName((*list)[i].get<std::string>());
    }
  }
  open = open || !declares || count.least > names.size();
  for (const Rules& own : rules_) open = open && (own.others == nullptr || *own.others != false);
}

void ObjectShape::AddName(const std::string& name) {
  budget_.Spend(16 + name.size() / 4);
  if (known_.insert(name).second) names.push_back(name);
}

Schemas ObjectShape::ValueSchemas(const std::string* name,
                                  const std::function<bool(const Dfa&)>& matches) const {
  Schemas schemas;
  for (const Rules& own : rules_) {
    budget_.Spend(2 + own.patterns.size() * (4 + (name != nullptr ? name->size() : 0)));
    const size_t before = schemas.size();
    const auto declared = name != nullptr ? own.declared.find(*name) : own.declared.end();
    if (declared != own.declared.end()) schemas.push_back(declared->second);
    for (const auto& [keys, value] : own.patterns) {
      if (matches(*keys)) schemas.push_back(value);
    }
    if (schemas.size() == before && own.others != nullptr) schemas.push_back(own.others);
  }
  return schemas;
}

Schemas ObjectShape::DeclaredSchemas(const std::string& name) const {
  return ValueSchemas(&name, [&](const Dfa& keys) { return keys.Matches(name); });
}

Schemas ObjectShape::UndeclaredSchemas(const Dfa* pattern) const {
  return ValueSchemas(nullptr, [pattern](const Dfa& keys) { return &keys == pattern; });
}

std::vector<const Dfa*> ObjectShape::Patterns() const {
  std::vector<const Dfa*> all;
  for (const Rules& own : rules_) {
    for (const auto& pattern : own.patterns) all.push_back(pattern.first);
  }
  return all;
}

bool ObjectShape::MayWrite(const std::string& name) const {
  const auto has_it = [&](const Dfa* keys) { return keys->Matches(name); };
  if (!open && !known_.contains(name) && std::ranges::none_of(Patterns(), has_it)) return false;
  return std::ranges::none_of(DeclaredSchemas(name), [](const Json* s) { return *s == false; });
}

std::vector<Dependency> DependenciesOf(SchemaDocument& document, const Json& schema) {
  std::vector<Dependency> all;
  for (const char* keyword : {"dependencies", "dependentRequired", "dependentSchemas"}) {
    const Json* map = document.Find(schema, keyword, Shape::kMap);
    if (map == nullptr) continue;
    for (const auto& [key, needs] : map->get_ref<const Json::object_t&>()) {
      document.budget().Spend(2 + needs.size());
      const auto is_string = [](const Json& name) { return name.is_string(); };
      if (needs.is_object() || needs.is_boolean() ||
          (needs.is_array() && std::all_of(needs.begin(), needs.end(), is_string))) {
        all.push_back({&key, &needs});
      } else {
        document.Reject(schema, fmt::format("\"{}\" must hold schemas or lists of names", keyword));
      }
    }
  }
  return all;
}

}  // namespace ropewalk::grammar
