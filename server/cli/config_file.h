#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/status.h"

namespace ropewalk::server::cli {

inline constexpr char kModelsKey[] = "models";

struct ConfigEntry {
  std::string key;
  std::string value;  // empty for null
  int line = 0;
};
using ConfigEntries = std::vector<ConfigEntry>;  // in order, and with any repeats

struct ConfigFile {
  ConfigEntries entries;
  std::optional<std::vector<ConfigEntries>> models;
};

// Reads a YAML file of `key: value` lines, where `models` is a list of further such mappings, or
// of bare sources. Values stay as they were written, so YAML's guesses at types do not apply.
StatusOr<ConfigFile> ReadConfigFile(const std::filesystem::path& path);

// The setting that a key stands for: case does not matter, and _ is -.
std::string SettingName(const std::string& key);

}  // namespace ropewalk::server::cli
