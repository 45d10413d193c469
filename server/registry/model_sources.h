#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"

namespace ropewalk {

// Where LoadModel may read from. With neither, models cannot be loaded or unloaded by RPC.
struct ModelSources {
  std::string folder;
  // "owner/name" or "owner/*". Either allows main, or with "@REVISION" or "@*" those revisions.
  std::vector<std::string> hub_ids;

  bool enabled() const { return !folder.empty() || !hub_ids.empty(); }

  // Turns a client's `source` into a path inside the folder, or an allowed hub id. No error says
  // anything about a file outside the folder.
  StatusOr<std::string> Confine(std::string_view source) const;
};

// Whether `pattern` can be one of ModelSources::hub_ids.
bool IsHubPattern(std::string_view pattern);

}  // namespace ropewalk
