#include "runtime/text/grammar/notation.h"

#include <nlohmann/json.hpp>

namespace ropewalk::grammar {

std::vector<std::string> Notation::Spellings(const Json& value) { return {value.dump()}; }

Expr Notation::Key(const std::string& name) {
  Expr& key = keys_[name];
  if (key == kNever)
    key = builder().Sequence({builder().Text(Json(name).dump()), speller_.colon()});
  return key;
}

Expr Notation::KeyIn(const Dfa& names) {
  return builder().Sequence({speller_.JsonString(names), speller_.colon()});
}

Expr Notation::Object(Expr properties, bool may_be_empty) {
  return speller_.Bracketed("{}", properties, may_be_empty);
}

}  // namespace ropewalk::grammar
