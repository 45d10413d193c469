#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "base/status.h"

namespace ropewalk {

struct ConfigEntry {
  std::string key;
  std::string value;  // empty for null
  int line = 0;
};

// Reads a YAML file of `key: value` lines, in order and with any repeats. Values stay as they
// were written, so YAML's guesses at types do not apply.
StatusOr<std::vector<ConfigEntry>> ReadConfigFile(const std::filesystem::path& path);

}  // namespace ropewalk
