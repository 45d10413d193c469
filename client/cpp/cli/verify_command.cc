#include "client/cpp/cli/verify_command.h"

#include <google/protobuf/util/json_util.h>

#include <utility>

#include "base/file.h"
#include "base/json.h"
#include "base/text.h"
#include "client/cpp/cli/connection.h"
#include "client/cpp/cli/output.h"

namespace ropewalk::cli {
namespace {

constexpr int64_t kMaxExchangeFileBytes = 64 << 20;

struct VerifyArguments {
  std::string request_file, answer_file;
  ConnectionFlags connection;
};

struct JsonFile {
  std::string text;
  JsonDocument document;
};

StatusOr<JsonFile> ReadObjectFile(const std::string& path) {
  RW_ASSIGN_OR_RETURN(std::string saved, ReadWholeFile(path, kMaxExchangeFileBytes));
  StatusOr<std::string> text = DecodeSavedText(std::move(saved));
  RW_RETURN_IF_ERROR(WithContext(text.status(), path));
  JsonDocument document(*text, {path});
  RW_RETURN_IF_ERROR(document.status());
  if (!document.root().is_object()) return InvalidArgument("{} must hold a JSON object", path);
  return JsonFile{*std::move(text), std::move(document)};
}

StatusOr<v1::VerifyRequest> ReadExchange(const VerifyArguments& args) {
  RW_ASSIGN_OR_RETURN(const JsonFile request, ReadObjectFile(args.request_file));
  RW_ASSIGN_OR_RETURN(const JsonFile answer, ReadObjectFile(args.answer_file));
  if (!answer.document.root()["choices"].given()) {
    return InvalidArgument("{} has no choices, so it is not an answer; the request comes first",
                           args.answer_file);
  }
  v1::VerifyRequest exchange;
  exchange.set_answer_json(answer.text);
  // A bare prompt reads as either, with other defaults, so it is the answer that tells them apart.
  if (answer.document.root()["object"].given() || request.document.root()["messages"].given()) {
    exchange.set_openai_request_json(request.text);
    return exchange;
  }
  const auto parsed =
      google::protobuf::util::JsonStringToMessage(request.text, exchange.mutable_request());
  if (parsed.ok()) return exchange;
  return InvalidArgument("{} is not a GenerateRequest: {}", args.request_file,
                         std::string(parsed.message()));
}

Status Verify(const VerifyArguments& args, const LocalServerFactory& start_local_server) {
  RW_ASSIGN_OR_RETURN(v1::VerifyRequest exchange, ReadExchange(args));
  // A model that is loaded here need not have the name that it had there.
  if (args.connection.model || !args.connection.model_name.empty()) {
    exchange.set_model(args.connection.model_name);
  }
  RW_ASSIGN_OR_RETURN(const Connection connection, args.connection.Connect(start_local_server));
  RW_ASSIGN_OR_RETURN(const v1::VerifyResponse verdict,
                      connection.client.Verify(exchange, connection.call));
  if (!verdict.verified()) {
    return DataLoss("choice {} differs: {}", verdict.choice(), verdict.difference());
  }
  return Print(
      fmt::format("verified {} tokens with {}\n", verdict.tokens(), verdict.fingerprint()));
}

}  // namespace

Command VerifyCommand(const LocalServerFactory& start_local_server) {
  const auto args = std::make_shared<VerifyArguments>();
  std::vector<Option> options = {
      {"REQUEST", &args->request_file, "A GenerateRequest as JSON, or an OpenAI request's body",
       /*required=*/true},
      {"ANSWER", &args->answer_file, "Its whole answer as JSON, with token ids",
       /*required=*/true}};
  args->connection.AddTo(options);
  return {"verify", "Check that an answer is the one that a model gives", options,
          [=] { return Verify(*args, start_local_server); }};
}

}  // namespace ropewalk::cli
