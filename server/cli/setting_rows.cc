#include "server/cli/setting_rows.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <filesystem>
#include <span>

namespace ropewalk::server::cli {
namespace {

Status ReadQuantize(SettingValue value, registry::ModelOptions& model) {
  RW_ASSIGN_OR_RETURN(model.quantize, quantize::ParseQuantPreset(value));
  return OkStatus();
}

Status ReadQuantizeCache(SettingValue value, registry::ModelOptions& model) {
  model.quantize_cache.reset();
  if (ReadWord(value, {"none"}).ok()) return OkStatus();
  return ReadText(value, model.quantize_cache.emplace());
}

Status ReadLoad(SettingValue value, registry::ModelOptions& model) {
  RW_ASSIGN_OR_RETURN(model.on_demand, ReadWord(value, {"startup", "on-demand"}));
  return OkStatus();
}

Status ReadSamplingDefaults(SettingValue value, registry::ModelOptions& model) {
  const std::string words =
      absl::StrReplaceAll(absl::AsciiStrToLower(value), {{"=", " "}, {":", " "}});
  RW_ASSIGN_OR_RETURN(model.sampling_defaults, registry::ParseSamplingDefaults(ReadList(words)));
  return OkStatus();
}

constexpr Setting<registry::ModelOptions> kModel[] = {
    {"model", TextMember<&registry::ModelOptions::source>,
     "A GGUF file, a Hugging Face folder, or a hub id such as owner/name or owner/name:Q4_K_M; "
     "for serve, also none"},
    {"model-name", TextMember<&registry::ModelOptions::name>,
     "The name that clients see (default: the hub id or the file's name)", kServeOnly},
    {"quantize", ReadQuantize, "Convert the weights at load, such as to Q8_0 or Q4_K_M"},
    {"quantize-cache", ReadQuantizeCache,
     "A folder that keeps converted weights and a GPU's tuning for the next start, or none "
     "(default: $HF_HOME/assets/ropewalk)",
     kServeOnly},
    {"chat-template", TextMember<&registry::ModelOptions::chat_template>,
     "A file with a Jinja chat template that replaces the model's own", kServeOnly},
    {"sampling-defaults", ReadSamplingDefaults,
     "For what a request leaves out: model, none, or fields such as temperature=0.7,top_p=0.9 "
     "(default: model)",
     kServeOnly},
    {"load", ReadLoad, "startup, or on-demand to load at the first request (default: startup)",
     kServeOnly},
    {"idle-unload", SecondsMember<&registry::ModelOptions::idle_unload, 0, 30 * 86'400>,
     "Unload after this many seconds without a request, until the next (default: 0, never)",
     kServeOnly},
};

Status ReadHost(SettingValue value, ServerOptions& server) {
  const bool bracketed = value.size() > 2 && value.front() == '[' && value.back() == ']';
  return ReadText(bracketed ? value.substr(1, value.size() - 2) : value, server.host);
}

Status ReadModelDir(SettingValue value, ServerOptions& server) {
  std::error_code error;
  if (!std::filesystem::is_directory(value, error)) return InvalidArgument("that is not a folder");
  return ReadText(value, server.sources.folder);
}

Status ReadHubModels(SettingValue value, ServerOptions& server) {
  server.sources.hub_ids = ReadList(value);
  for (const std::string& pattern : server.sources.hub_ids) {
    if (registry::IsHubPattern(pattern)) continue;
    return InvalidArgument(
        "each entry must be owner/name or owner/*, and may end in @REVISION or @*");
  }
  return OkStatus();
}

// As a browser would spell it.
StatusOr<std::string> ParseOrigin(std::string_view text) {
  constexpr std::string_view kSchemeEnd = "://";
  std::string origin = absl::AsciiStrToLower(std::string(text));
  if (origin == "*") return origin;
  if (origin.ends_with('/')) origin.pop_back();
  const size_t scheme = origin.find(kSchemeEnd);
  const size_t host = scheme + kSchemeEnd.size();
  if (scheme == 0 || scheme == std::string::npos || host == origin.size() ||
      origin.find_first_of("/*?#@", host) != std::string::npos ||
      !std::ranges::all_of(origin, absl::ascii_isgraph)) {
    return InvalidArgument("each entry must be * or an origin, such as https://app.example.com");
  }
  if ((origin.starts_with("http:") && origin.ends_with(":80")) ||
      (origin.starts_with("https:") && origin.ends_with(":443"))) {
    origin.erase(origin.rfind(':'));
  }
  return origin;
}

Status ReadOrigins(SettingValue value, ServerOptions& server) {
  for (const std::string& origin : ReadList(value)) {
    RW_ASSIGN_OR_RETURN(server.allowed_origins.emplace_back(), ParseOrigin(origin));
  }
  return OkStatus();
}

Status ReadRequestMemory(SettingValue value, ServerOptions& options) {
  RW_RETURN_IF_ERROR(ReadSize(value, options.gate.request_memory));
  if (options.gate.request_memory >= (16 << 20)) return OkStatus();
  return InvalidArgument("must be at least 16MiB");
}

constexpr Setting<ServerOptions> kServer[] = {
    {"host", ReadHost, "The address to listen on (default: 127.0.0.1)"},
    {"grpc-port", IntMember<&ServerOptions::grpc_port, 0, 65535>,
     "The gRPC port; 0 picks a free one (default: 50051)"},
    {"http-port", IntMember<&ServerOptions::http_port, 0, 65535>,
     "The port for the HTTP API, probes and metrics; 0 picks a free one (default: 8000)"},
    {"status-port",
     [](SettingValue v, ServerOptions& s) { return ReadInt(v, 0, 65535, s.status_port.emplace()); },
     "A further port with only probes and metrics, and never TLS (default: none)"},
    {"allowed-origins", ReadOrigins,
     "Let web pages of these origins use the HTTP port, such as https://app.example.com, or *"},
    {"max-connection-age", SecondsMember<&ServerOptions::max_connection_age, 0, 86'400>,
     "Ask a gRPC client to reconnect after this many seconds, so that it finds new replicas; its "
     "open calls go on (default: 0, never)"},
    {"max-streams",
     [](SettingValue v, ServerOptions& s) { return ReadInt(v, 1, 1 << 20, s.gate.max_streams); },
     "Calls that may be open at once; more are refused (default: 16384)"},
    {"request-memory", ReadRequestMemory,
     "Memory for connections, requests and answers (default: 1/16 of the machine's or cgroup's)"},
    {"memory-budget", SizeMember<&ServerOptions::memory_budget>,
     "Memory for all models together (default: what the machine, cgroup or GPU has)"},
    {"model-dir", ReadModelDir, "Let LoadModel load the models in this folder"},
    {"allowed-hub-models", ReadHubModels,
     "Let LoadModel download these hub ids, such as owner/name,other/*"},
    {"shutdown-delay", SecondsMember<&ServerOptions::shutdown_delay, 0, 3600>,
     "Seconds to go on serving after readiness turns off, for load balancers (default: 0)"},
    {"drain-timeout", SecondsMember<&ServerOptions::drain_timeout, 0, 3600>,
     "Seconds that open requests then get to finish (default: 120)"},
};

// Keys are checked later, by code whose errors do not quote them.
constexpr Setting<access::CredentialOptions> kCredentials[] = {
    {"tls-cert", TextMember<&access::CredentialOptions::tls_cert>,
     "Serve TLS with this PEM certificate chain; changes are picked up"},
    {"tls-key", TextMember<&access::CredentialOptions::tls_key>,
     "The certificate's PEM private key"},
    {"tls-client-ca", TextMember<&access::CredentialOptions::tls_client_ca>,
     "Require client certificates that these PEM authorities signed"},
    {"api-keys-file", TextMember<&access::CredentialOptions::api_keys_file>,
     "Require a key from this file of NAME KEY [admin] lines; changes are picked up"},
    {"api-key", TextMember<&access::CredentialOptions::api_key>,
     "Require a key, and accept this one"},
    {"admin-api-key", TextMember<&access::CredentialOptions::admin_api_key>,
     "Require a key, and accept this one as an admin's"},
};

constexpr Setting<tensors::TensorSettings> kTensor[] = {
    {"tensor-memory", SizeMember<&tensors::TensorSettings::memory_bytes>,
     "What tensors may take on each device, such as 2GiB (default: half of a GPU's memory, and a "
     "quarter of the machine's)"},
    {"tensor-lease", SecondsMember<&tensors::TensorSettings::lease, 1, 7 * 24 * 3600>,
     "Seconds after which a handle that nobody uses or renews is freed (default: 60)"},
    {"tensor-workers", IntMember<&tensors::TensorSettings::workers, 1, 256>,
     "Tensor calls that run at once, and as many compiles (default: 4)"},
    {"tensor-queue", IntMember<&tensors::TensorSettings::max_queue, 0, 1 << 16>,
     "Tensor calls that may wait; more are refused (default: 256)"},
    {"cpu-devices", IntMember<&tensors::TensorSettings::cpu_devices, 1, 64>,
     "Devices to split the CPU into, for replicas and partitions (default: 1)"},
};

Status ReadLogLevel(SettingValue value, Settings& settings) {
  const bool short_form = absl::AsciiStrToLower(value) == "warn";
  RW_ASSIGN_OR_RETURN(const int level, ReadWord(short_form ? "warning" : value,
                                                {"debug", "info", "warning", "error"}));
  settings.log_level = static_cast<LogLevel>(level);
  return OkStatus();
}

Status ReadLogFormat(SettingValue value, Settings& settings) {
  RW_ASSIGN_OR_RETURN(const int format, ReadWord(value, {"text", "json"}));
  settings.log_format = static_cast<LogFormat>(format);
  return OkStatus();
}

constexpr Setting<Settings> kDiagnostics[] = {
    {"trace", TextMember<&Settings::trace>, "Write each layer's timing to this file, for Perfetto"},
    {"log-level", ReadLogLevel, "debug, info, warning or error (default: info)"},
    {"log-format", ReadLogFormat, "text, or json with a line for each call (default: text)",
     kServeOnly},
};

enum class Scope { kOneModel, kWholeServer, kProcess };

template <typename Target>
void Add(std::vector<SettingRow>& rows, std::span<const Setting<Target>> table, Scope scope,
         Target& (*target)(Settings&)) {
  for (const Setting<Target>& setting : table) {
    rows.push_back({setting.name, setting.help, setting.serve_only || scope == Scope::kWholeServer,
                    scope == Scope::kOneModel,
                    [read = setting.read, target](SettingValue value, Settings& settings) {
                      return read(value, target(settings));
                    }});
  }
}

std::vector<SettingRow> Collect() {
  using enum Scope;
  std::vector<SettingRow> rows;
  Add<registry::ModelOptions>(rows, kModel, kOneModel,
                              [](Settings& s) -> auto& { return s.model; });
  Add<engine::EngineOptions>(rows, EngineSettings(), kOneModel,
                             [](Settings& s) -> auto& { return s.model.engine; });
  Add<ServerOptions>(rows, kServer, kWholeServer, [](Settings& s) -> ServerOptions& { return s; });
  Add<access::CredentialOptions>(rows, kCredentials, kWholeServer,
                                 [](Settings& s) -> auto& { return s.gate.credentials; });
  Add<tensors::TensorSettings>(rows, kTensor, kWholeServer,
                               [](Settings& s) -> auto& { return s.tensor; });
  Add<Settings>(rows, kDiagnostics, kProcess, [](Settings& s) -> auto& { return s; });
  return rows;
}

}  // namespace

const std::vector<SettingRow>& SettingRows() {
  static const std::vector<SettingRow> rows = Collect();
  return rows;
}

std::string VariableName(const std::string& setting) {
  return "ROPEWALK_" + absl::StrReplaceAll(absl::AsciiStrToUpper(setting), {{"-", "_"}});
}

}  // namespace ropewalk::server::cli
