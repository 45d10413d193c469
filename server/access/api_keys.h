#pragma once

#include <map>
#include <string>
#include <string_view>

#include "base/status.h"
#include "server/access/caller.h"

namespace ropewalk {

// Holds only SHA-256 digests, so the time that a look-up takes says nothing about a key. No error
// quotes a key.
class ApiKeys {
 public:
  struct Holder {
    std::string name;
    Role role = Role::kUser;
    Grants grants;
  };

  // `key` is the secret itself, or "sha256:" and its digest in hex.
  Status Add(Holder holder, std::string_view key);
  // Lines of `NAME KEY [user|admin] [weights] [priority]`, of which there must be one. A # starts a
  // comment.
  Status AddLines(std::string_view text);

  // Null for an unknown key.
  const Holder* Find(std::string_view key) const;
  bool has_several_names() const { return has_several_names_; }
  size_t size() const { return by_digest_.size(); }

 private:
  Status AddLine(std::string_view line);

  std::map<std::string, Holder> by_digest_;
  bool has_several_names_ = false;
};

}  // namespace ropewalk
