// Every layer's table of settings, as one list.
#pragma once

#include <functional>
#include <vector>

#include "server/cli/setting.h"
#include "server/cli/settings.h"

namespace ropewalk {

struct SettingRow {
  const char* name;
  const char* help;
  bool serve_only;
  bool per_model;  // it changes only Settings::model
  std::function<Status(SettingValue, Settings&)> read;
};

// "model" comes first.
const std::vector<SettingRow>& SettingRows();

// Such as ROPEWALK_GRPC_PORT.
std::string VariableName(const std::string& setting);
// How the values start that Kubernetes gives to variables named after services.
inline constexpr char kServiceLink[] = "tcp://";

}  // namespace ropewalk
