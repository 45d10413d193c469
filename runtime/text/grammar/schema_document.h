// Reads the keywords of a JSON Schema, and follows its references.
#pragma once

#include <functional>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/text/grammar/dfa.h"
#include "runtime/text/grammar/json.h"

namespace ropewalk::grammar {

// A `format` of JSON Schema, between two regular expressions.
struct StringFormat {
  std::string written;   // all that it matches whole is valid, but it may leave out rare spellings
  std::string possible;  // it finds a match in all that is valid
};

// Null for any other name, which by the standard is only a note.
const StringFormat* FindFormat(std::string_view name);

// A value has to satisfy each of these.
using Schemas = std::vector<const Json*>;

// What a keyword's value must be.
enum class Shape { kAny, kBoolean, kCount, kNumber, kString, kStrings, kList, kMap, kSchema };

// The keywords that only derived schemas have.
inline constexpr char kTypeBits[] = "typeBits";  // a set of JsonTypes
inline constexpr char kNotEnum[] = "notEnum";    // has no arrays or objects
inline constexpr char kNotPattern[] = "notPattern";
inline constexpr char kNotMultipleOf[] = "notMultipleOf";

class SchemaDocument {
 public:
  // Unless it is `strict`, keywords that are malformed, not supported or too complex count as
  // absent.
  SchemaDocument(const Json& root, bool strict, Budget& budget);

  // Adds what $ref and allOf lead to, and leaves objects alone. False if one of them is `false`.
  bool Flatten(Schemas& schemas);
  // Null if the schema does not have the keyword.
  const Json* Find(const Json& schema, std::string_view keyword, Shape shape);
  // The tightest of the schemas' bounds.
  Count Bounds(const Schemas& schemas, std::string_view least, std::string_view most);
  // The strings that a `pattern` finds a match in, or that have a `format`. Null if any will do.
  const Dfa* PatternLanguage(const Json& schema, const std::string& pattern);
  const Dfa* FormatLanguage(const Json& schema);

  // Whether they have the same text.
  bool AreAlike(const Json& one, const Json& other) { return TextId(one) == TextId(other); }

  // Keeps a schema that follows from the document's. Equal ones have one address. It limits what is
  // valid, and says nothing of which types or properties are meant.
  const Json& Derive(Json&& schema);
  bool IsDerived(const Json& schema) const { return derived_parts_.contains(&schema); }
  // Reads one of the keywords that only derived schemas have.
  const Json* FindDerived(const Json& schema, std::string_view keyword);
  // A part of a derived schema, for the values that do not fit `schema`.
  Json Opposite(const Json& schema);
  // The schema that a value of this one must not fit, or null.
  const Json* OppositeOf(const Json& schema);

  // Refuses the document if it is strict, naming the place of `schema` in it. Otherwise that is
  // added to the warnings.
  void Reject(const Json& schema, std::string_view cause);
  // Does the work that enforces one keyword, and rejects `what` if that is too much.
  bool Enforce(const Json& schema, std::string_view what, const std::function<void()>& work);
  const std::vector<std::string>& warnings() const { return warnings_; }
  Budget& budget() { return budget_; }

 private:
  void CheckKeywords(const Json& schema);
  const Json* Resolve(const Json& schema, std::string_view reference);
  void IndexAnchors(const Json& value);
  size_t TextId(const Json& schema);
  void IndexDerived(const Json& value);

  const Json& root_;
  bool strict_;
  Budget& budget_;
  std::map<std::string, const Json*, std::less<>> targets_;  // by the fragment that names them
  const Json* inner_id_ = nullptr;
  std::map<std::string, std::optional<Dfa>> patterns_;
  std::map<std::string, Dfa> formats_;
  std::map<std::string, size_t> texts_;
  std::map<const Json*, size_t> text_ids_;
  std::map<std::string, Json> derived_;  // by their text
  std::set<const Json*> derived_parts_;
  std::map<const Json*, size_t> opposite_ids_;
  std::vector<const Json*> opposites_;
  std::set<std::pair<const Json*, std::string>> rejected_;
  std::vector<std::string> warnings_;
};

}  // namespace ropewalk::grammar
