// An input is "config" or "keys", then that file.
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>

#include "base/text.h"
#include "server/access/credentials.h"
#include "server/cli/config_file.h"
#include "server/cli/settings.h"
#include "tests/fuzz/target.h"

namespace ropewalk::fuzz {
namespace {

// Each returns the number of models or of keys.
StatusOr<size_t> ReadConfig(std::string_view text) {
  const std::string path = WriteScratchFile("config.yaml", text);
  RW_ASSIGN_OR_RETURN(const server::cli::Settings settings,
                      server::cli::ResolveSettings({{"config", path}}));
  const server::access::CredentialOptions& access = settings.gate.credentials;
  const bool open =
      access.api_key.empty() && access.admin_api_key.empty() && access.api_keys_file.empty();
  const server::cli::ConfigFile file = server::cli::ReadConfigFile(path).value();
  for (const server::cli::ConfigEntry& entry : file.entries) {
    Require(!open || server::cli::SettingName(entry.key).find("api-key") == std::string::npos,
            "a file that speaks of keys does not leave the server open");
  }
  return settings.models.size();
}

StatusOr<size_t> ReadKeys(std::string_view text) {
  RW_ASSIGN_OR_RETURN(const std::string lines, FromSavedText(text));
  server::access::ApiKeys keys;
  RW_RETURN_IF_ERROR(keys.AddLines(lines));
  Require(keys.size() > 0, "a file of keys has one");
  // A digest may be of any word.
  if (absl::StrContains(absl::AsciiStrToLower(lines), "sha256:")) return keys.size();
  for (const char* word : {"", "admin", "weights", "#"}) {
    Require(keys.Find(word) == nullptr, "a word of the file's own syntax is no key");
  }
  return keys.size();
}

bool RunSettings(std::string_view input) {
  const std::vector<std::string_view> parts = SplitParts(input, 2);
  const auto read = parts[0] == "keys" ? ReadKeys : ReadConfig;
  const std::string text(parts[1]);
  const StatusOr<size_t> result = read(text);
  const bool clean = !text.empty() && FromSavedText(text).value_or("") == text;
  if (clean) {
    const StatusOr<size_t> saved =
        read("\xEF\xBB\xBF" + absl::StrReplaceAll(text, {{"\n", " \r\n"}}));
    Require(saved.value_or(SIZE_MAX) == result.value_or(SIZE_MAX), "Notepad's copy means the same");
  }
  return Accepted(result.status());
}

}  // namespace

Target SettingsTarget() {
  return {
      .run = RunSettings,
      .seeds = {JoinParts({"config",
                           "model: m.gguf # one\nHost: '[::1]'\nkv_cache_size: 1.5GiB\n"
                           "api-key: \"s3cret\"\ndrain-timeout: 5m\nrequest-memory: 1G\n"}),
                JoinParts({"config",
                           "allowed-origins: https://a.example,http://b:1\n"
                           "models:\n  - a.gguf\n  - model: o/b\n    max-context: 64\n"
                           "    quantize: q4_k_m\n    load: on-demand\n"}),
                JoinParts({"config",
                           "{rope-scaling: yarn, rope-factor: 4, prompt-lookup: on,\n"
                           " admin-api-key: x, spill-memory: 2k, kv-type: q8_0}\n"}),
                JoinParts(
                    {"keys",
                     "# staff\nann one weights\n\nann two # next\nbob\tthree user priority\n"}),
                JoinParts({"keys", "ops sha256:" + std::string(64, 'a') + " admin\n"})},
      .words = {"\n",
                "\r\n",
                "\t",
                ": ",
                "- ",
                "---\n",
                "null",
                "~",
                "#",
                "${KEY}",
                "<<: *t\n",
                "|\n",
                "!!binary ",
                "api-keys-file: ",
                "tls-cert: ",
                "device: ",
                "\xEF\xBB\xBF",
                "\xFF\xFE",
                "\xC2\xA0",
                "“",
                "1e400",
                "-1",
                "9223372036854775807",
                "nan",
                "TB",
                "[",
                "{"},
  };
}

}  // namespace ropewalk::fuzz
