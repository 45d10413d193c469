// Every layer's table of settings, as one list.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "server/cli/config_file.h"
#include "server/cli/setting.h"
#include "server/cli/settings.h"

namespace ropewalk::server::cli {

struct SettingRow {
  const char* name;
  const char* help;
  bool serve_only;
  bool per_model;  // it changes only Settings::model
  std::function<Status(SettingValue, Settings&)> read;
};

// Each model in a config file may have its own.
std::span<const Setting<engine::EngineOptions>> EngineSettings();

// "model" comes first.
const std::vector<SettingRow>& SettingRows();

// Such as ROPEWALK_GRPC_PORT.
std::string VariableName(const std::string& setting);
// How the values start that Kubernetes gives to variables named after services.
inline constexpr char kServiceLink[] = "tcp://";

// Looks at what was given but set nothing: blank values, and ROPEWALK_ variables of no setting. One
// that was meant to protect the server is an error, unless another setting does so. Other unknown
// variables add a warning. No message has a value.
Status CheckUnusedSettings(const std::string& config_path, const ConfigEntries& config,
                           const Environment& environment, Settings& settings);

}  // namespace ropewalk::server::cli
