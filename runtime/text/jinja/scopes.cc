#include "runtime/text/jinja/scopes.h"

#include "runtime/text/jinja/error.h"

namespace ropewalk::jinja {

Scopes::Guard::Guard(Scopes& scopes, Handle parent) : scopes_(scopes) {
  if (parent.index >= scopes.stack_.size() || scopes.stack_[parent.index].serial != parent.serial) {
    FailUnsupported("calling a macro after the block that defined it is not supported");
  }
  scopes.stack_.push_back({parent.index, ++scopes.last_serial_});
}

Scopes::Scopes(const Program& program, const Dict& variables) : stack_(1) {
  for (const Text& name : program.names) {
    const Value* given = variables.Find(name);
    top_level_.push_back(given ? *given : Undefined{name});
  }
}

const Value& Scopes::Get(Symbol symbol) const {
  for (size_t i = stack_.size() - 1; i > 0; i = stack_[i].parent) {
    Budget::Spend(1 + stack_[i].variables.size() / 16);
    for (const auto& [name, value] : stack_[i].variables) {
      if (name == symbol) return value;
    }
  }
  return top_level_[symbol];
}

void Scopes::Set(Symbol symbol, Value value) {
  if (stack_.size() == 1) {
    top_level_[symbol] = std::move(value);
    return;
  }
  auto& variables = stack_.back().variables;
  Budget::Spend(1 + variables.size() / 16);
  for (auto& [name, old_value] : variables) {
    if (name != symbol) continue;
    old_value = std::move(value);
    return;
  }
  if (variables.empty()) variables.reserve(4);
  variables.emplace_back(symbol, std::move(value));
}

}  // namespace ropewalk::jinja
