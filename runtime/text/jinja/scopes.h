#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "runtime/text/jinja/syntax.h"

namespace ropewalk::jinja {

// The variables of one rendering. Scoping is lexical, and setting a variable hides an outer one.
class Scopes {
 public:
  // Names a scope without keeping it alive, so that a macro forms no cycle with its scope.
  struct Handle {
    size_t index = 0;
    uint64_t serial = 0;
  };

  // A new innermost scope, for as long as this lives.
  class Guard {
   public:
    explicit Guard(Scopes& scopes) : Guard(scopes, scopes.current()) {}
    Guard(Scopes& scopes, Handle parent);
    ~Guard() { scopes_.stack_.pop_back(); }
    Guard(const Guard&) = delete;
    Guard& operator=(const Guard&) = delete;

   private:
    Scopes& scopes_;
  };

  Scopes(const Program& program, const Dict& variables);

  Handle current() const { return {stack_.size() - 1, stack_.back().serial}; }
  const Value& Get(Symbol symbol) const;
  void Set(Symbol symbol, Value value);

 private:
  struct Scope {
    size_t parent = 0;
    uint64_t serial = 0;
    Vector<std::pair<Symbol, Value>> variables;
  };

  std::vector<Scope> stack_;  // the first stands for top_level_
  Vector<Value> top_level_;   // by symbol
  uint64_t last_serial_ = 0;
};

}  // namespace ropewalk::jinja
