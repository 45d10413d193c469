#include <pwd.h>
#include <strings.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "base/file.h"
#include "runtime/formats/json_file.h"
#include "runtime/hub/http.h"
#include "runtime/hub/hub.h"

namespace ropewalk::hub {
namespace {

// The first of the variables that is set and not empty.
std::string Variable(std::initializer_list<const char*> names, const std::string& fallback = "") {
  for (const char* name : names) {
    const char* value = std::getenv(name);
    if (value != nullptr && *value != '\0') return value;
  }
  return fallback;
}

bool Switch(std::initializer_list<const char*> names) {
  const std::string value = Variable(names);
  return std::ranges::any_of(std::array{"1", "on", "yes", "true"}, [&value](const char* word) {
    return strcasecmp(value.c_str(), word) == 0;
  });
}

int Seconds(const char* name, int fallback) {
  const double seconds = std::strtod(Variable({name}).c_str(), nullptr);
  return seconds > 0 ? static_cast<int>(std::clamp(seconds, 1.0, 86400.0)) : fallback;
}

std::string Home() {
  passwd entry = {};
  passwd* found = nullptr;
  std::array<char, 4096> buffer = {};
  getpwuid_r(getuid(), &entry, buffer.data(), buffer.size(), &found);
  return Variable({"HOME"}, found != nullptr ? found->pw_dir : ".");
}

std::filesystem::path PathVariable(std::initializer_list<const char*> names,
                                   const std::string& fallback) {
  const std::string value = Variable(names, fallback);
  return value == "~" || value.starts_with("~/") ? Home() + value.substr(1) : value;
}

std::filesystem::path HfHome() {
  return PathVariable({"HF_HOME"}, PathVariable({"XDG_CACHE_HOME"}, "~/.cache") / "huggingface");
}

}  // namespace

std::string DefaultHubEndpoint() { return Variable({"HF_ENDPOINT"}, "https://huggingface.co"); }

std::filesystem::path DefaultHubCache() {
  return PathVariable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, HfHome() / "hub");
}

std::filesystem::path DefaultAssetsCache() {
  return PathVariable({"HF_ASSETS_CACHE"}, HfHome() / "assets");
}

std::string DefaultHubToken() {
  if (Switch({"HF_HUB_DISABLE_IMPLICIT_TOKEN"})) return "";
  std::string token = Variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
  if (token.empty()) {
    token = formats::ReadSavedText(PathVariable({"HF_TOKEN_PATH"}, HfHome() / "token"), 65536)
                .value_or("");
  }
  constexpr const char* kSpace = " \t\r\n";
  token.erase(token.find_last_not_of(kSpace) + 1);
  return token.erase(0, token.find_first_not_of(kSpace));
}

bool DefaultHubOffline() { return Switch({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}); }

bool DefaultHubProgress() { return !Switch({"HF_HUB_DISABLE_PROGRESS_BARS"}); }

HttpSettings DefaultHttpSettings() {
  return {.plain_proxy = Variable({"http_proxy", "HTTP_PROXY"}),
          .ca_file = Variable({"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"}),
          .ca_folder = Variable({"SSL_CERT_DIR"}),
          .query_seconds = Seconds("HF_HUB_ETAG_TIMEOUT", 10),
          .stall_seconds = Seconds("HF_HUB_DOWNLOAD_TIMEOUT", 30)};
}

}  // namespace ropewalk::hub
