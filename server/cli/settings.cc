#include "server/cli/settings.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "base/trace.h"
#include "kernels/devices.h"
#include "server/cli/config_file.h"
#include "server/core/limits.h"

namespace ropewalk {
namespace {

// Values arrive trimmed and never empty. An error finishes the sentence `NAME is "VALUE", but `.
using Value = const std::string&;

Status ReadInt(Value value, int least, int most, int& out) {
  if (absl::SimpleAtoi(value, &out) && out >= least && out <= most) return OkStatus();
  return InvalidArgument("it must be a whole number from {} to {}", least, most);
}

Status ReadText(Value value, std::string& out) {
  out = value;
  return OkStatus();
}

Status ReadHost(Value value, Settings& settings) {
  const bool bracketed = value.size() > 2 && value.front() == '[' && value.back() == ']';
  return ReadText(bracketed ? value.substr(1, value.size() - 2) : value, settings.host);
}

Status ReadDevice(Value value, Settings& settings) {
  const std::string device = absl::AsciiStrToLower(value);
  RW_RETURN_IF_ERROR(ParseDevice(device).status());
  return ReadText(device, settings.model.engine.device);
}

Status ReadKvType(Value value, Settings& settings) {
  const std::string type = absl::AsciiStrToLower(value);
  if (type == "q8_0") return Unimplemented("a q8_0 KV cache is not supported yet; use f16 or f32");
  if (type != "f16" && type != "f32") return InvalidArgument("it must be f16 or f32");
  settings.model.engine.kv_type = type == "f16" ? DType::kF16 : DType::kF32;
  return OkStatus();
}

Status ReadQuantize(Value value, Settings& settings) {
  RW_ASSIGN_OR_RETURN(settings.model.quantize, ParseQuantPreset(value));
  return OkStatus();
}

Status ReadKvCacheSize(Value value, Settings& settings) {
  RW_ASSIGN_OR_RETURN(settings.model.engine.kv_cache_bytes, ParseByteSize(value));
  return OkStatus();
}

Status ReadDrainTimeout(Value value, Settings& settings) {
  int seconds = 0;
  RW_RETURN_IF_ERROR(ReadInt(value, 0, 3600, seconds));
  settings.drain_timeout = std::chrono::seconds(seconds);
  return OkStatus();
}

Status ReadLogLevel(Value value, Settings& settings) {
  using enum LogLevel;
  const std::map<std::string, LogLevel> levels = {{"debug", kDebug},
                                                  {"info", kInfo},
                                                  {"warn", kWarning},
                                                  {"warning", kWarning},
                                                  {"error", kError}};
  const auto level = levels.find(absl::AsciiStrToLower(value));
  if (level == levels.end()) return InvalidArgument("it must be debug, info, warning or error");
  settings.log_level = level->second;
  return OkStatus();
}

template <int Settings::* kPort>
Status ReadPort(Value value, Settings& settings) {
  return ReadInt(value, 0, 65535, settings.*kPort);
}

template <int EngineOptions::* kCount, int kLeast, int kMost>
Status ReadCount(Value value, Settings& settings) {
  return ReadInt(value, kLeast, kMost, settings.model.engine.*kCount);
}

enum class Scope { kLoad, kServe };

struct Setting {
  const char* name;
  Scope scope;
  Status (*read)(Value, Settings&);
  const char* help;
};

constexpr Setting kSettings[] = {
    {"model", Scope::kLoad, [](Value v, Settings& s) { return ReadText(v, s.model.source); },
     "A GGUF file, a Hugging Face folder, or a hub id such as owner/name or owner/name:Q4_K_M"},
    {"model-name", Scope::kServe, [](Value v, Settings& s) { return ReadText(v, s.model.name); },
     "The name that clients see (default: the hub id or the file's name)"},
    {"host", Scope::kServe, ReadHost, "The address to listen on (default: 127.0.0.1)"},
    {"grpc-port", Scope::kServe, ReadPort<&Settings::grpc_port>,
     "The gRPC port; 0 picks a free one (default: 50051)"},
    {"http-port", Scope::kServe, ReadPort<&Settings::http_port>,
     "The port for probes and metrics; 0 picks a free one (default: 8000)"},
    {"device", Scope::kLoad, ReadDevice,
     "auto, cpu or cuda[:N] (default: auto, a GPU if there is one)"},
    {"threads", Scope::kLoad, ReadCount<&EngineOptions::threads, 0, 1024>,
     "Compute threads (default: the cores that the process may use)"},
    {"quantize", Scope::kLoad, ReadQuantize,
     "Convert the weights at load, such as to Q8_0 or Q4_K_M"},
    {"max-context", Scope::kLoad, ReadCount<&EngineOptions::max_context, 0, 1 << 24>,
     "Tokens of prompt and output together (default: the model's own)"},
    {"kv-cache-size", Scope::kLoad, ReadKvCacheSize,
     "Memory for the KV cache, such as 2GiB (default: planned from what is free)"},
    {"kv-type", Scope::kLoad, ReadKvType, "f16 or f32 (default: f16)"},
    {"max-batch-tokens", Scope::kLoad, ReadCount<&EngineOptions::max_batch_tokens, 1, 1 << 16>,
     "Tokens in one step (default: 512)"},
    {"max-sequences", Scope::kServe, ReadCount<&EngineOptions::max_sequences, 1, 4096>,
     "Sequences that run at once (default: 64)"},
    {"max-queue", Scope::kServe, ReadCount<&EngineOptions::max_queue, 0, 1 << 20>,
     "Sequences that may wait; more are refused (default: 1024)"},
    {"drain-timeout", Scope::kServe, ReadDrainTimeout,
     "Seconds that open requests get to finish at shutdown (default: 5)"},
    {"trace", Scope::kLoad, [](Value v, Settings& s) { return ReadText(v, s.trace); },
     "Write each layer's timing to this file, for Perfetto"},
    {"log-level", Scope::kLoad, ReadLogLevel, "debug, info, warning or error (default: info)"},
};

// A value, and where it came from.
struct Given {
  std::string origin;
  std::string value;
};

std::string FlagName(const std::string& name) { return name == "model" ? "MODEL" : "--" + name; }

Option OptionFor(const Setting& setting, Flags& flags) {
  return {FlagName(setting.name), &flags[setting.name], setting.help};
}

std::optional<Given> FromFlagOrEnvironment(const std::string& name, const Flags& flags,
                                           const Environment& environment) {
  if (const auto flag = flags.find(name); flag != flags.end() && flag->second) {
    return Given{FlagName(name), *flag->second};
  }
  std::string variable = "ROPEWALK_" + absl::AsciiStrToUpper(name);
  std::ranges::replace(variable, '-', '_');
  const char* value = environment ? environment(variable.c_str()) : nullptr;
  if (value == nullptr || *value == '\0') return std::nullopt;
  if (std::string_view(value).starts_with("tcp://")) {
    LogWarning("skipping {}={}: it is a Kubernetes service link, not a setting", variable, value);
    return std::nullopt;
  }
  return Given{variable, value};
}

StatusOr<std::map<std::string, Given>> FromConfigFile(const std::string& path) {
  RW_ASSIGN_OR_RETURN(const std::vector<ConfigEntry> entries, ReadConfigFile(path));
  std::map<std::string, Given> given;
  std::set<std::string> seen;
  for (const ConfigEntry& entry : entries) {
    std::string name = entry.key;
    std::ranges::replace(name, '_', '-');
    const std::string place = fmt::format("{}, line {}", path, entry.line);
    if (std::ranges::find(kSettings, name, &Setting::name) == std::end(kSettings)) {
      std::string known;
      for (const Setting& setting : kSettings) known += std::string(", ") + setting.name;
      return InvalidArgument("{}: unknown key \"{}\"; the keys are {}", place, Excerpt(entry.key),
                             known.substr(2));
    }
    if (!seen.insert(name).second) return InvalidArgument("{}: {} is set twice", place, name);
    if (!entry.value.empty()) given[name] = {place + ": " + entry.key, entry.value};
  }
  return given;
}

Status Apply(const Setting& setting, const Given& given, Settings& settings) {
  const std::string value(absl::StripAsciiWhitespace(given.value));
  if (value.empty()) return InvalidArgument("{} is empty", given.origin);
  Status status = setting.read(value, settings);
  if (status.ok()) return status;
  return {status.code(),
          fmt::format("{} is \"{}\", but {}", given.origin, Excerpt(value), Message(status))};
}

}  // namespace

std::vector<Option> ServeOptions(Flags& flags) {
  std::vector<Option> options = {
      {"--config", &flags["config"], "A YAML file whose keys are these flags' names"}};
  for (const Setting& setting : kSettings) options.push_back(OptionFor(setting, flags));
  return options;
}

std::vector<Option> LoadOptions(Flags& flags) {
  std::vector<Option> options;
  for (const Setting& setting : kSettings) {
    if (setting.scope == Scope::kLoad) options.push_back(OptionFor(setting, flags));
  }
  options.front().required = true;  // MODEL
  return options;
}

StatusOr<Settings> ResolveSettings(const Flags& flags, const Environment& environment) {
  std::map<std::string, Given> config;
  if (const auto path = FromFlagOrEnvironment("config", flags, environment)) {
    RW_ASSIGN_OR_RETURN(config, FromConfigFile(path->value));
  }
  Settings settings;
  for (const Setting& setting : kSettings) {
    std::optional<Given> given = FromFlagOrEnvironment(setting.name, flags, environment);
    if (!given && config.contains(setting.name)) given = config[setting.name];
    if (given) RW_RETURN_IF_ERROR(Apply(setting, *given, settings));
  }
  return settings;
}

StatusOr<int64_t> ParseByteSize(std::string_view text) {
  const std::string lower = absl::AsciiStrToLower(std::string(text));
  const size_t digits = std::min(lower.find_first_not_of("0123456789."), lower.size());
  const std::string unit(absl::StripAsciiWhitespace(lower.substr(digits)));

  std::map<std::string, double> units = {{"", 1}, {"b", 1}};
  int power = 0;
  for (const std::string prefix : {"k", "m", "g", "t"}) {
    units[prefix] = units[prefix + "i"] = units[prefix + "ib"] = std::pow(1024, ++power);
    units[prefix + "b"] = std::pow(1000, power);
  }
  double number = 0;
  if (absl::SimpleAtod(lower.substr(0, digits), &number) && units.contains(unit)) {
    const double bytes = number * units[unit];
    if (bytes < 0x1p60 && (bytes >= 1 || number == 0)) return static_cast<int64_t>(bytes);
  }
  return InvalidArgument("it must be a size such as 512MiB or 2GB");
}

Status WithDiagnostics(const Settings& settings, const std::function<Status()>& body) {
  SetLogLevel(settings.log_level);
  if (!settings.trace.empty()) RW_RETURN_IF_ERROR(StartTrace(settings.trace));
  Status status = body();
  status.Update(StopTrace());
  return status;
}

}  // namespace ropewalk
