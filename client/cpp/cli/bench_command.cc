#include "client/cpp/cli/bench_command.h"

#include <algorithm>
#include <cstdlib>

#include "client/cpp/bench/grpc_target.h"
#include "client/cpp/bench/openai_target.h"
#include "client/cpp/bench/report.h"
#include "client/cpp/cli/connection.h"
#include "client/cpp/cli/output.h"

namespace ropewalk::cli {
namespace {

constexpr int kDefaultRequestsPerClient = 4;

struct BenchArguments {
  ConnectionFlags connection;
  std::optional<std::string> openai_url;
  std::string api_key_variable = "OPENAI_API_KEY";
  bench::Load load;
  std::optional<int> requests;
  std::string prompt_ids = "3-255";  // any vocabulary has these
  std::string banned_ids;
  bool json = false;
};

Status ParseIdFlag(std::string_view flag, std::string_view text, std::vector<int32_t>& ids) {
  const StatusOr<std::vector<int32_t>> parsed = bench::ParseIdList(text);
  if (parsed.ok()) ids = *parsed;
  return WithContext(parsed.status(), flag);
}

StatusOr<bench::Load> MakeLoad(const BenchArguments& args) {
  bench::Load load = args.load;
  load.requests = args.requests.value_or(
      std::clamp<int64_t>(int64_t{kDefaultRequestsPerClient} * load.clients, 0, INT32_MAX));
  RW_RETURN_IF_ERROR(ParseIdFlag("--prompt-ids", args.prompt_ids, load.prompt_ids));
  RW_RETURN_IF_ERROR(ParseIdFlag("--ban-ids", args.banned_ids, load.banned_ids));
  RW_RETURN_IF_ERROR(bench::Check(load));
  return load;
}

StatusOr<bench::OpenAiServer> DescribeOpenAiServer(const BenchArguments& args) {
  const ConnectionFlags& flags = args.connection;
  if (flags.server || flags.model || flags.wait_seconds) {
    return InvalidArgument(
        "--openai does not go with --server, --model or --wait; --model-name names its model");
  }
  RW_RETURN_IF_ERROR(flags.Check());
  const char* key = std::getenv(args.api_key_variable.c_str());
  return bench::OpenAiServer{*args.openai_url, flags.model_name, key != nullptr ? key : "",
                             flags.timeout_seconds};
}

Status RunAndReport(std::string_view server, const bench::Load& load,
                    const bench::TargetFactory& make_target, bool json_only) {
  RW_ASSIGN_OR_RETURN(const bench::Run run, bench::RunLoad(load, make_target));
  const bench::Report report = bench::Summarize(run);
  if (!json_only) RW_RETURN_IF_ERROR(Print(bench::FormatTable(server, load, report) + "\n"));
  RW_RETURN_IF_ERROR(Print(bench::FormatJson(server, load, report)));
  if (report.failed == 0) return OkStatus();
  return Internal("{} of {} requests failed: {}", report.failed, load.requests,
                  report.errors.begin()->first);
}

Status Bench(const BenchArguments& args, const LocalServerFactory& start_local_server) {
  RW_ASSIGN_OR_RETURN(const bench::Load load, MakeLoad(args));
  if (args.openai_url) {
    RW_ASSIGN_OR_RETURN(const bench::OpenAiServer server, DescribeOpenAiServer(args));
    const auto make_target = [&] { return bench::MakeOpenAiTarget(server, load); };
    return RunAndReport(server.url, load, make_target, args.json);
  }
  const ConnectionFlags& flags = args.connection;
  RW_ASSIGN_OR_RETURN(const Connection connection, flags.Connect(start_local_server));
  const auto make_target = [&] {
    return bench::MakeGrpcTarget(connection.client, connection.call, flags.model_name, load);
  };
  return RunAndReport(connection.client.address(), load, make_target, args.json);
}

}  // namespace

Command BenchCommand(const LocalServerFactory& start_local_server) {
  const auto args = std::make_shared<BenchArguments>();
  bench::Load& load = args->load;
  std::vector<Option> options;
  args->connection.AddTo(options);
  options.insert(
      options.end(),
      {{"--openai", &args->openai_url, "Drive the OpenAI-compatible server at this URL instead"},
       {"--api-key-env", &args->api_key_variable, "The variable that holds that server's API key"},
       {"--clients", &load.clients, "Requests in flight at once"},
       {"--requests", &args->requests,
        fmt::format("Requests in all (default {} for each client)", kDefaultRequestsPerClient)},
       {"--warmup", &load.warmup_requests, "Requests with short answers, sent first and not timed"},
       {"--prompt-tokens", &load.prompt_tokens, "Tokens in each prompt"},
       {"--output-tokens", &load.output_tokens, "Tokens in each answer"},
       {"--seed", &load.seed, "Decides the prompts and the requests' seeds"},
       {"--temperature", &load.temperature, "0 is greedy"},
       {"--top-k", &load.top_k, "0 keeps all tokens"},
       {"--top-p", &load.top_p, "1 keeps all tokens"},
       {"--prompt-ids", &args->prompt_ids, "The token ids that prompts are drawn from"},
       {"--ban-ids", &args->banned_ids, "Token ids to ban by logit bias, such as 7,128-255"},
       {"--json", &args->json, "Print only the JSON"}});
  return {"bench", "Measure a server's throughput and latency", options,
          [=] { return Bench(*args, start_local_server); }};
}

}  // namespace ropewalk::cli
