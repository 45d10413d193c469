// Reads the keywords of a JSON Schema, and follows its references.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/text/grammar/dfa.h"
#include "runtime/text/grammar/json.h"

namespace ropewalk::grammar {

// A value has to satisfy each of these.
using Schemas = std::vector<const Json*>;

// What a keyword's value must be.
enum class Shape { kAny, kBoolean, kCount, kNumber, kString, kStrings, kList, kMap, kSchema };

class SchemaDocument {
 public:
  // Unless it is `strict`, keywords that are malformed or not supported count as absent.
  SchemaDocument(const Json& root, bool strict, Budget& budget);

  // Adds what $ref and allOf lead to, and leaves objects alone. False if one of them is `false`.
  bool Flatten(Schemas& schemas);

  // Null if the schema does not have the keyword.
  const Json* Find(const Json& schema, std::string_view keyword, Shape shape) const;
  // The tightest of the schemas' bounds.
  Count Bounds(const Schemas& schemas, std::string_view least, std::string_view most) const;

  // The strings that a `pattern` finds a match in, or that have a `format`. Null if any will do.
  const Dfa* PatternLanguage(const Json& schema, const std::string& pattern);
  const Dfa* FormatLanguage(const Json& schema);

  // Refuses the document if it is strict, naming the place of `schema` in it.
  void Reject(const Json& schema, std::string_view cause) const;

  Budget& budget() { return budget_; }

 private:
  void CheckKeywords(const Json& schema) const;
  const Json* Resolve(const Json& schema, std::string_view reference);
  void IndexAnchors(const Json& value);

  const Json& root_;
  bool strict_;
  Budget& budget_;
  std::map<std::string, const Json*, std::less<>> targets_;  // by the fragment that names them
  const Json* inner_id_ = nullptr;
  std::map<std::string, Dfa> patterns_;
  std::map<std::string, Dfa> formats_;
};

}  // namespace ropewalk::grammar
