#include "server/cli/settings.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <unistd.h>

#include <set>
#include <utility>

#include "base/text.h"
#include "base/trace.h"
#include "server/access/limits.h"
#include "server/cli/config_file.h"
#include "server/cli/setting_rows.h"

namespace ropewalk::server::cli {
namespace {

constexpr char kDefaultModel[] = "HuggingFaceTB/SmolLM2-135M-Instruct";
constexpr char kNoModel[] = "none";

// A value, and where it came from.
struct Given {
  std::string origin;
  std::string value;
};
using GivenByName = std::map<std::string, Given>;

std::string FlagName(const std::string& name) { return name == "model" ? "MODEL" : "--" + name; }

Option OptionFor(const SettingRow& row, Flags& flags) {
  return {FlagName(row.name), &flags[row.name], row.help};
}

std::optional<Given> FromFlagOrEnvironment(const std::string& name, const Flags& flags,
                                           const Environment& environment, Settings& settings) {
  if (const auto flag = flags.find(name); flag != flags.end() && flag->second) {
    return Given{FlagName(name), *flag->second};
  }
  const auto found = environment.find(VariableName(name));
  if (found == environment.end() || found->second.empty()) return std::nullopt;
  const auto& [variable, value] = *found;
  if (value.starts_with(kServiceLink)) {
    settings.warnings.push_back(fmt::format(
        "skipping {}={}: it is a Kubernetes service link, not a setting", variable, value));
    return std::nullopt;
  }
  return Given{variable, value};
}

Status CheckKey(const std::string& name, bool in_model) {
  std::vector<std::string_view> known;
  if (!in_model) known.emplace_back(kModelsKey);
  for (const SettingRow& row : SettingRows()) {
    const bool allowed = row.per_model || !in_model;
    if (allowed && name == row.name) return OkStatus();
    if (name == row.name) return InvalidArgument("{} is the whole server's, not a model's", name);
    if (allowed) known.emplace_back(row.name);
  }
  return InvalidArgument("unknown key \"{}\"; did you mean \"{}\"?", Excerpt(name),
                         NearestName(name, known));
}

StatusOr<GivenByName> FromConfig(const std::string& path, const ConfigEntries& entries,
                                 bool in_model) {
  GivenByName given;
  std::set<std::string> seen;
  for (const ConfigEntry& entry : entries) {
    const std::string name = SettingName(entry.key);
    const std::string place = fmt::format("{}, line {}", path, entry.line);
    RW_RETURN_IF_ERROR(WithContext(CheckKey(name, in_model), place));
    if (!seen.insert(name).second) return InvalidArgument("{}: {} is set twice", place, name);
    if (!entry.value.empty()) given[name] = {place + ": " + entry.key, entry.value};
  }
  return given;
}

Status Apply(const GivenByName& all, Settings& settings) {
  for (const SettingRow& row : SettingRows()) {
    const auto found = all.find(row.name);
    if (found == all.end()) continue;
    const Given& given = found->second;
    const std::string value(absl::StripAsciiWhitespace(given.value));
    if (value.empty()) return InvalidArgument("{} is empty", given.origin);
    if (const Status status = row.read(value, settings); !status.ok()) {
      return {status.code(),
              fmt::format("{} is \"{}\", but {}", given.origin, Excerpt(value), Message(status))};
    }
  }
  return OkStatus();
}

Status ListModels(const std::string& path, const ConfigFile& config, Settings& settings) {
  if (settings.model.source.empty() && !config.models) settings.model.source = kDefaultModel;
  if (!settings.model.source.empty() && settings.model.source != kNoModel) {
    settings.models.push_back(settings.model);
  }
  if (!config.models) return OkStatus();
  for (const ConfigEntries& entries : *config.models) {
    RW_ASSIGN_OR_RETURN(const GivenByName given, FromConfig(path, entries, true));
    if (!given.contains("model")) {
      return InvalidArgument("{}: entry {} of {} has no \"model\"", path,
                             &entries - config.models->data() + 1, kModelsKey);
    }
    Settings one;
    one.model = settings.model;
    one.model.name.clear();
    RW_RETURN_IF_ERROR(Apply(given, one));
    settings.models.push_back(std::move(one.model));
  }
  return OkStatus();
}

}  // namespace

Environment ProcessEnvironment() {
  Environment environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::pair<std::string, std::string> variable =
        absl::StrSplit(*entry, absl::MaxSplits('=', 1));
    environment.insert(variable);
  }
  return environment;
}

std::vector<Option> ServeOptions(Flags& flags) {
  std::vector<Option> options = {
      {"--config", &flags["config"], "A YAML file whose keys are these flags' names"}};
  for (const SettingRow& row : SettingRows()) options.push_back(OptionFor(row, flags));
  return options;
}

std::vector<Option> LoadOptions(Flags& flags) {
  std::vector<Option> options;
  for (const SettingRow& row : SettingRows()) {
    if (!row.serve_only) options.push_back(OptionFor(row, flags));
  }
  options.front().required = true;  // MODEL
  return options;
}

StatusOr<Settings> ResolveSettings(const Flags& flags, const Environment& environment) {
  Settings settings;
  std::string path;
  ConfigFile config;
  if (const auto given = FromFlagOrEnvironment("config", flags, environment, settings)) {
    path = given->value;
    RW_ASSIGN_OR_RETURN(config, ReadConfigFile(path));
  }
  RW_ASSIGN_OR_RETURN(GivenByName all, FromConfig(path, config.entries, false));
  for (const SettingRow& row : SettingRows()) {
    if (auto given = FromFlagOrEnvironment(row.name, flags, environment, settings)) {
      all[row.name] = *std::move(given);
    }
  }
  RW_RETURN_IF_ERROR(Apply(all, settings));
  RW_RETURN_IF_ERROR(CheckUnusedSettings(path, config.entries, environment, settings));
  RW_RETURN_IF_ERROR(ListModels(path, config, settings));
  return settings;
}

Status WithDiagnostics(const Settings& settings, const std::function<Status()>& body) {
  SetLogLevel(settings.log_level);
  SetLogFormat(settings.log_format);
  for (const std::string& warning : settings.warnings) LogLine(LogLevel::kWarning, warning);
  if (!settings.trace.empty()) RW_RETURN_IF_ERROR(StartTrace(settings.trace));
  Status status = body();
  status.Update(StopTrace());
  return status;
}

}  // namespace ropewalk::server::cli
