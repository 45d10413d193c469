#pragma once

#include <map>
#include <string>
#include <vector>

#include "runtime/text/grammar/json.h"
#include "runtime/text/grammar/spelling.h"

namespace ropewalk::grammar {

// How the values under a schema are written. This one is JSON; some models write a tool's arguments
// in another. Numbers and arrays are the same in all. The speller must outlive it.
class Notation {
 public:
  explicit Notation(Speller& speller) : speller_(speller) {}
  virtual ~Notation() = default;

  virtual Expr StringIn(const Dfa& language) { return speller_.JsonString(language); }
  virtual Expr StringOfLength(Count length) { return speller_.JsonString(length); }
  // The ways to write a value that is no array or object, of which there may be none.
  virtual std::vector<std::string> Spellings(const Json& value);

  // A property, up to its value.
  virtual Expr Key(const std::string& name);
  virtual Expr KeyIn(const Dfa& names);
  // Between one property's value and the next property.
  virtual Expr Separator() { return speller_.comma(); }
  virtual Expr Object(Expr properties, bool may_be_empty);

  // The notation of a declared property's value, or with null that of any other property or item.
  virtual Notation& Inside(const std::string* /*key*/) { return *this; }

  Speller& speller() { return speller_; }
  GrammarBuilder& builder() { return speller_.builder(); }

 private:
  Speller& speller_;
  std::map<std::string, Expr> keys_;  // every case of an object asks for them again
};

}  // namespace ropewalk::grammar
