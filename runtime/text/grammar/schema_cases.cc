#include "runtime/text/grammar/schema_cases.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

namespace ropewalk::grammar {

Case Case::With(const Json& branch) const {
  Case narrower = *this;
  narrower.schemas.push_back(&branch);
  return narrower;
}

std::optional<Alternatives> Undecided(SchemaDocument& document, const Case& own) {
  for (const Json* schema : own.schemas) {
    for (const std::string_view keyword : {"anyOf", "oneOf"}) {
      const Json* branches = document.Find(*schema, keyword, Shape::kList);
      if (branches == nullptr) continue;
      document.budget().Spend(own.decided.size() / 8);
      if (std::ranges::count(own.decided, branches) > 0) continue;
      return Alternatives{schema, branches, keyword == "oneOf"};
    }
  }
  return std::nullopt;
}

std::vector<Schemas> DecidedCases(SchemaDocument& document, Schemas schemas) {
  std::vector<Schemas> decided;
  std::vector<Case> pending = {Case{std::move(schemas)}};
  while (!pending.empty()) {
    Case own = std::move(pending.back());
    pending.pop_back();
    if (!document.Flatten(own.schemas)) continue;
    const std::optional<Alternatives> alternatives = Undecided(document, own);
    if (!alternatives) {
      decided.push_back(std::move(own.schemas));
      continue;
    }
    own.decided.push_back(alternatives->branches);
    for (const Json& branch : *alternatives->branches) {
      document.budget().Spend(16 + own.schemas.size() + own.decided.size());
      pending.push_back(own.With(branch));
    }
  }
  return decided;
}

}  // namespace ropewalk::grammar
