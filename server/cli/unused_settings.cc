#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

#include <algorithm>
#include <vector>

#include "base/text.h"
#include "server/access/limits.h"
#include "server/cli/setting_rows.h"

namespace ropewalk::server::cli {
namespace {

constexpr char kPrefix[] = "ROPEWALK_";
// Read by the kernels, and by our tests.
constexpr const char* kOtherVariables[] = {"ROPEWALK_CUDA_", "ROPEWALK_SIMD_", "ROPEWALK_TEST_"};

// What the server lacks of the protection that a setting of this name would give, or nothing.
std::string_view MissingProtection(const std::string& variable,
                                   const access::CredentialOptions& given) {
  const auto mentions = [&](std::initializer_list<const char*> words) {
    return std::ranges::any_of(words,
                               [&](const char* word) { return absl::StrContains(variable, word); });
  };
  if (mentions({"CLIENT_CA", "CLIENTCA", "MTLS"})) {
    return given.tls_client_ca.empty() ? "client certificates" : "";
  }
  if (mentions({"TLS", "SSL", "CERT"})) return given.tls_cert.empty() ? "TLS" : "";
  const bool keyless =
      given.api_key.empty() && given.admin_api_key.empty() && given.api_keys_file.empty();
  const bool about_keys =
      mentions({"KEY", "AUTH", "SECRET", "PASSWORD", "_API"}) || variable == "ROPEWALK_TOKEN";
  return keyless && about_keys ? "API keys" : "";
}

// Kubernetes sets these for a service whose name starts with "ropewalk".
bool IsServiceLink(const std::string& variable, const std::string& value) {
  return value.starts_with(kServiceLink) || absl::StrContains(variable, "_SERVICE_") ||
         (absl::StrContains(variable, "_PORT_") && absl::StrContains(variable, "_TCP"));
}

}  // namespace

Status CheckUnusedSettings(const std::string& config_path, const ConfigEntries& config,
                           const Environment& environment, Settings& settings) {
  const access::CredentialOptions& given = settings.gate.credentials;
  for (const ConfigEntry& entry : config) {
    const std::string_view missing = MissingProtection(VariableName(SettingName(entry.key)), given);
    if (!entry.value.empty() || missing.empty()) continue;
    return InvalidArgument(
        "{}, line {}: {} is blank, which would leave the server without {}; give it a value, in "
        "quotes if that starts with #, or remove the line",
        config_path, entry.line, entry.key, missing);
  }

  std::vector<std::string> names = {VariableName("config")};
  for (const SettingRow& row : SettingRows()) names.push_back(VariableName(row.name));
  const std::vector<std::string_view> known(names.begin(), names.end());
  for (const auto& [typed, value] : environment) {
    const std::string variable = absl::AsciiStrToUpper(typed);
    const auto opens = [&](const char* start) { return variable.starts_with(start); };
    if (!opens(kPrefix) || std::ranges::any_of(kOtherVariables, opens)) continue;
    const std::string_view missing = MissingProtection(variable, given);
    if (std::ranges::count(known, typed) > 0) {
      if (!value.empty() || missing.empty()) continue;
      return InvalidArgument(
          "{} is empty, which would leave the server without {}; give it a value, or unset it",
          typed, missing);
    }
    if (IsServiceLink(variable, value)) continue;
    const std::string unknown = fmt::format("{} is no setting; did you mean {}?", Excerpt(typed),
                                            NearestName(variable, known));
    if (!missing.empty()) {
      return InvalidArgument("{} As it is, the server would be without {}", unknown, missing);
    }
    settings.warnings.push_back(unknown);
  }
  return OkStatus();
}

}  // namespace ropewalk::server::cli
