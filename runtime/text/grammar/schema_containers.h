// Arrays and objects: which schemas apply inside them, and their grammars.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "runtime/text/grammar/schema_document.h"
#include "runtime/text/grammar/spelling.h"

namespace ropewalk::grammar {

// What one schema says about an array's items.
struct ItemRules {
  ItemRules(SchemaDocument& document, const Json& schema);

  uint32_t listed() const;
  // Null if any item will do.
  const Json* At(size_t index) const;

  const Json* first = nullptr;  // a list
  const Json* rest = nullptr;
};

// What flattened schemas say about an object's properties. The document must outlive it.
class ObjectShape {
 public:
  ObjectShape(SchemaDocument& document, const Schemas& schemas);

  Schemas DeclaredSchemas(const std::string& name) const;
  // For a key that is in this pattern alone, or with null in none.
  Schemas UndeclaredSchemas(const Dfa* pattern) const;
  std::vector<const Dfa*> Patterns() const;
  // Whether the object's grammar has a place for this key.
  bool MayWrite(const std::string& name) const;

  Count count;
  std::vector<std::string> names;
  std::set<std::string> required;
  bool open = false;  // whether keys that are neither declared nor in a pattern are written

 private:
  struct Rules {
    std::map<std::string_view, const Json*> declared;
    std::vector<std::pair<const Dfa*, const Json*>> patterns;
    const Json* others = nullptr;
  };

  void AddName(const std::string& name);
  // For a key that has this `name`, if any, and is in the patterns that `matches` says.
  Schemas ValueSchemas(const std::string* name,
                       const std::function<bool(const Dfa&)>& matches) const;

  Budget& budget_;
  std::vector<Rules> rules_;
  std::set<std::string> known_;
};

// An object that has the key must have the listed ones too, or fit the schema.
struct Dependency {
  const std::string* key;
  const Json* needs;
};
std::vector<Dependency> DependenciesOf(SchemaDocument& document, const Json& schema);

// Gives the expression for an item or a property's value. `key` is null unless it is declared.
using ValueMaker = std::function<Expr(Schemas, const std::string* key)>;

Expr ArrayExpr(SchemaDocument& document, Speller& speller, const Schemas& schemas,
               const ValueMaker& value);

// Unless in `any_order`, declared properties come first, in the schemas' order. Others are written
// only where a schema speaks of them, or declares none.
Expr ObjectExpr(SchemaDocument& document, Notation& notation, const Schemas& schemas,
                bool any_order, const ValueMaker& value);

}  // namespace ropewalk::grammar
