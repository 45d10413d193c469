#include "server/cli/settings.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

namespace ropewalk::server::cli {
namespace {

using testing::HasSubstr;

StatusOr<Settings> FromConfig(const std::string& text) {
  const std::string path = testing::TempDir() + fmt::format("settings-{}.yaml", getpid());
  std::ofstream(path) << text;
  StatusOr<Settings> settings = ResolveSettings({{"config", path}});
  std::filesystem::remove(path);
  return settings;
}

std::string Error(const StatusOr<Settings>& settings) {
  return std::string(Message(settings.status()));
}

TEST(Settings, EachHasAnEnvironmentVariable) {
  const Environment variables = {
      {"MODEL", "m.gguf"},    {"MODEL_NAME", "name"},   {"HOST", "[::1]"},
      {"GRPC_PORT", "1"},     {"HTTP_PORT", "2"},       {"DEVICE", "CPU"},
      {"THREADS", "3"},       {"QUANTIZE", "q4_k_m"},   {"MAX_CONTEXT", "4"},
      {"KV_TYPE", "F32"},     {"KV_CACHE_SIZE", "5k"},  {"MAX_BATCH_TOKENS", "6"},
      {"MAX_SEQUENCES", "7"}, {"MAX_QUEUE", " 8\r"},    {"DRAIN_TIMEOUT", "9"},
      {"TRACE", "t.json"},    {"LOG_LEVEL", "warning"}, {"CONFIG", ""}};
  Environment environment;
  for (const auto& [name, value] : variables) environment["ROPEWALK_" + name] = value;
  const Settings settings = ResolveSettings({}, environment).value();
  EXPECT_THAT(settings.warnings, testing::IsEmpty());
  const engine::EngineOptions& engine = settings.model.engine;
  EXPECT_EQ(std::tie(settings.model.source, settings.model.name, settings.host, settings.trace),
            std::tuple("m.gguf", "name", "::1", "t.json"));
  EXPECT_EQ(std::tie(settings.grpc_port, settings.http_port, engine.threads, engine.max_context,
                     engine.max_batch_tokens, engine.max_sequences, engine.max_queue),
            std::tuple(1, 2, 3, 4, 6, 7, 8));
  EXPECT_EQ(engine.device, "cpu");
  EXPECT_EQ(engine.kv_type, DType::kF32);
  EXPECT_EQ(engine.kv_cache_bytes, 5120);
  EXPECT_EQ(settings.model.quantize, quantize::QuantPreset::kQ4_K_M);
  EXPECT_EQ(settings.drain_timeout.count(), 9);
  EXPECT_EQ(settings.log_level, LogLevel::kWarning);
}

TEST(Settings, ABadValueIsNamedWithItsOrigin) {
  EXPECT_EQ(Error(ResolveSettings({{"grpc-port", "65536"}})),
            "--grpc-port is \"65536\", but it must be a whole number from 0 to 65535");
  EXPECT_THAT(Error(ResolveSettings({{"host", " "}})), HasSubstr("--host is empty"));
  EXPECT_THAT(Error(FromConfig("host: a\nthreads: 2.5\n")),
              HasSubstr("line 2: threads is \"2.5\""));
}

TEST(Settings, ABlankOrMisspeltOneNeverLeavesTheServerOpen) {
  for (const std::string line :
       {"api-key:", "API_KEY: #abc", "api-keys-file: ''", "admin-api-key: ~"}) {
    EXPECT_THAT(Error(FromConfig("host: a\n" + line)),
                testing::AllOf(HasSubstr("line 2"), HasSubstr("without API keys")));
  }
  EXPECT_THAT(Error(FromConfig("tls-cert:\ntls-key:\napi-key: a")), HasSubstr("without TLS"));
  EXPECT_THAT(Error(FromConfig("tls-cert: a\ntls-key: b\ntls-client-ca:")),
              HasSubstr("without client certificates"));
  EXPECT_THAT(Error(ResolveSettings({}, {{"ROPEWALK_API_KEY", ""}})), HasSubstr("is empty"));
  for (const char* name : {"ROPEWALK_APIKEY", "ropewalk_api_key", "ROPEWALK_API_KYE"}) {
    EXPECT_THAT(Error(ResolveSettings({}, {{name, "hush"}})),
                testing::AllOf(HasSubstr("did you mean ROPEWALK_API_KEY?"),
                               testing::Not(HasSubstr("hush"))));
  }
}

TEST(Settings, AnUnusedOneThatOpensNothingStopsNothing) {
  EXPECT_TRUE(FromConfig("api-key:\napi-keys-file: keys\nthreads:").ok());
  const Environment environment = {{"ROPEWALK_API_KEY", ""},
                                   {"ROPEWALK_KEY", "hush"},
                                   {"ROPEWALK_THRAEDS", "2"},
                                   {"ROPEWALK_TLS_SERVICE_HOST", "10.0.0.1"},
                                   {"ROPEWALK_TLS_PORT", "tcp://10.0.0.1:443"},
                                   {"ROPEWALK_TLS_PORT_443_TCP_PROTO", "tcp"}};
  EXPECT_THAT(ResolveSettings({{"api-key", "hush"}}, environment).value().warnings,
              testing::ElementsAre(HasSubstr("ROPEWALK_KEY"), HasSubstr("ROPEWALK_THREADS?")));
}

TEST(Settings, AModelMayGoBackToTheAutomaticStreamStep) {
  EXPECT_EQ(FromConfig("host: a").value().model.engine.stream_step_ms, std::nullopt);
  const Settings settings =
      FromConfig("stream-step-ms: 0\nmodels:\n- a\n- model: b\n  stream-step-ms: Auto\n").value();
  EXPECT_EQ(settings.models.at(0).engine.stream_step_ms, 0);
  EXPECT_EQ(settings.models.at(1).engine.stream_step_ms, std::nullopt);
  EXPECT_THAT(Error(FromConfig("stream-step-ms: soon")), HasSubstr("60000, or auto"));
}

TEST(Settings, ConfigFilesAsPeopleSaveThem) {
  using namespace std::string_literals;
  for (const std::string& text : {
           "threads: 3"s,
           "host: a\rthreads:\xC2\xA0\x33\r"s,
           "\xEF\xBB\xBF# ours\r\nthreads: 3  \r\n\r\n"s,
           "---\nthreads: '3' # three\nquantize:\n"s,
           R"({"threads": 3})"s,
           "\xFF\xFEt\0h\0r\0e\0a\0d\0s\0:\0 \0\x33\0"s,
       }) {
    EXPECT_EQ(FromConfig(text).value().model.engine.threads, 3) << text;
  }
  EXPECT_EQ(FromConfig("# nothing yet\n").value().grpc_port, 50051);
}

TEST(Settings, ABadConfigFileIsRefused) {
  const std::pair<std::string, const char*> cases[] = {
      {"host: a\nthreds: 2", "line 2: unknown key \"threds\"; did you mean \"threads\"?"},
      {"kv_cache: 1G", "did you mean \"kv-cache-size\"?"},
      {"models:\n- model: a\n  quantise: q8_0",
       "line 3: unknown key \"quantise\"; did you mean \"quantize\"?"},
      {"models:\n- model: a\n  host: b", "host is the whole server's"},
      {"models:\n- a\n- model-name: b", "entry 2 of models has no \"model\""},
      {"models:\n\t- a", "not tabs"},
      {"models: a", "models takes a list"},
      {"models:\n  a:\n    model: b", "models takes a list"},
      {"models: [a]\nmodels: [b]", "models is set twice"},
      {"models: [[a]]", "models takes a list"},
      {"allowed-hub-models: [a/b, ../c]", "owner/name or owner/*"},
      {"idle-unload: 1.5h", "written as 90, 90s, 5m or 1h"},
      {"max-queue: 1\nmax_queue: 2", "max-queue is set twice"},
      {"host:\n  name: a", "host takes one plain value"},
      {"threads = 2", "key: value"},
      {"host: a\n---\nhost: b", "one document"},
      {",", "one document"},
      {std::string(100'000, '['), "line 1"},
  };
  for (const auto& [text, complaint] : cases) {
    EXPECT_THAT(Error(FromConfig(text)), HasSubstr(complaint));
  }
}

TEST(Settings, ListedModelsStartFromTheTopLevel) {
  const Settings settings =
      FromConfig(
          "models:\n- a.gguf\n- Model: b/c\n  max_context: 7\n  load: On_Demand\n"
          "  idle-unload: 5m\nmax-context: 9\nmodel-name: top\n"
          "allowed-hub-models:\n- a/b\n- c/*\n")
          .value();
  ASSERT_EQ(settings.models.size(), 2);
  const auto summary = [](const registry::ModelOptions& model) {
    return fmt::format("{}|{}|{}|{}|{}", model.source, model.name, model.engine.max_context,
                       model.on_demand, model.idle_unload.count());
  };
  EXPECT_EQ(summary(settings.models[0]), "a.gguf||9|false|0");
  EXPECT_EQ(summary(settings.models[1]), "b/c||7|true|300");
  EXPECT_THAT(settings.sources.hub_ids, testing::ElementsAre("a/b", "c/*"));
}

TEST(Settings, TheDefaultModelIsForAServerThatNamesNone) {
  EXPECT_EQ(FromConfig("models:\n").value().models.size(), 1);
  EXPECT_EQ(FromConfig("models: []").value().models.size(), 0);
  EXPECT_EQ(FromConfig("model: none").value().models.size(), 0);
  EXPECT_EQ(FromConfig("models: [b]\nmodel: a").value().models.at(0).source, "a");
}

TEST(Settings, Sizes) {
  for (const char* text : {"4GiB", "4g", "4 Gi", "4096M", "4294967296"}) {
    EXPECT_EQ(ParseByteSize(text).value(), int64_t{4} << 30) << text;
  }
  EXPECT_EQ(ParseByteSize("1.5GB").value(), 1'500'000'000);
  for (const char* text : {"", "GiB", "-1", "1,5G", "1.2.3", "4 gigs", "0.5", "9999999TiB"}) {
    EXPECT_FALSE(ParseByteSize(text).ok()) << text;
  }
}

}  // namespace
}  // namespace ropewalk::server::cli
