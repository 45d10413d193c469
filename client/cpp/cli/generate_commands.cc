#include "client/cpp/cli/generate_commands.h"

#include <absl/strings/str_join.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <utility>

#include "base/text.h"
#include "client/cpp/add_piece.h"
#include "client/cpp/cli/connection.h"
#include "client/cpp/cli/generate_flags.h"
#include "client/cpp/cli/output.h"

namespace ropewalk::cli {
namespace {

constexpr size_t kMaxInputBytes = size_t{64} << 20;
constexpr const char* kExactHelp =
    "Keep the byte-order mark and carriage returns of standard input";

// Reads standard input up to `delimiter`, which may be EOF. Nothing means that none was left.
StatusOr<std::optional<std::string>> ReadInput(int delimiter) {
  std::string text;
  int c = 0;
  while ((c = std::getchar()) != EOF && c != delimiter) {
    if (text.size() == kMaxInputBytes) {
      return InvalidArgument("the text on standard input is over {} MiB", kMaxInputBytes >> 20);
    }
    text += static_cast<char>(c);
  }
  if (std::ferror(stdin) != 0) return DataLoss("cannot read standard input");
  if (c == EOF && text.empty()) return std::optional<std::string>();
  return std::optional(std::move(text));
}

// A positional argument that is raw text or, with --chat, a user's message.
struct InputFlags {
  void AddTo(std::vector<Option>& options, const std::string& name) {
    options.push_back({name, &argument, "The text, or - to read it from standard input", true});
    options.push_back({"--chat", &as_chat, "Send it as a user's message, in the chat template"});
    options.push_back({"--exact", &exact, kExactHelp});
    chat.AddTo(options);
  }

  bool is_chat() const { return as_chat || chat.given(); }

  StatusOr<std::string> ReadText() const {
    if (argument != "-") return argument;
    RW_ASSIGN_OR_RETURN(const std::optional<std::string> text, ReadInput(EOF));
    if (exact) return text.value_or("");
    return FromSavedText(text.value_or(""));
  }

  StatusOr<v1::Chat> AsChat(const std::string& text) const {
    RW_ASSIGN_OR_RETURN(v1::Chat conversation, chat.Start());
    AddMessage(conversation, "user", text);
    return conversation;
  }

  std::string argument;
  bool as_chat = false;
  bool exact = false;
  ChatFlags chat;
};

std::atomic<bool> interrupted = false;

// While this lives, a first Ctrl-C only sets `interrupted`.
class InterruptCatcher {
 public:
  InterruptCatcher() {
    struct sigaction action = {};
    action.sa_handler = [](int) { interrupted = true; };
    action.sa_flags = SA_RESETHAND | SA_RESTART;
    sigaction(SIGINT, &action, &previous_);
  }
  InterruptCatcher(const InterruptCatcher&) = delete;
  InterruptCatcher& operator=(const InterruptCatcher&) = delete;
  ~InterruptCatcher() {
    sigaction(SIGINT, &previous_, nullptr);
    interrupted = false;
  }

 private:
  struct sigaction previous_ = {};
};

// Prints a one-choice answer as it comes, and returns it. Reasoning goes to standard error.
StatusOr<v1::Choice> StreamToOutput(const Connection& connection,
                                    const v1::GenerateRequest& request) {
  GenerationStream stream = connection.client.Stream(request, connection.call);
  v1::Choice answer;
  bool reasoning = false;
  while (const v1::GenerateStreamResponse* piece = stream.Next()) {
    if (interrupted) break;
    for (const std::string& warning : piece->warnings()) {
      fmt::print(stderr, "warning: {}\n", WithoutControls(warning));
    }
    for (const v1::Choice& choice : piece->choices()) {
      fmt::print(stderr, "{}", WithoutControls(choice.reasoning()));
      reasoning = reasoning || !choice.reasoning().empty();
      if (!choice.text().empty() && std::exchange(reasoning, false)) std::fputs("\n\n", stderr);
      RW_RETURN_IF_ERROR(Print(choice.text()));
      AddPiece(choice, answer);
    }
  }
  if (reasoning) std::fputs("\n", stderr);
  const Status status = interrupted ? OkStatus() : stream.Finish().status();
  if (status.ok() || !answer.text().empty()) RW_RETURN_IF_ERROR(Print(AfterText(answer)));
  RW_RETURN_IF_ERROR(status);
  return answer;
}

struct GenerateArguments {
  InputFlags input;
  ConnectionFlags connection;
  SamplingFlags sampling;
  int choices = 1;
  bool logprobs = false;
  int top_logprobs = 0;
  bool prompt_logprobs = false;
  bool json = false;
};

Status Generate(const GenerateArguments& args, const LocalServerFactory& start_local_server) {
  RW_ASSIGN_OR_RETURN(v1::GenerateRequest request, args.sampling.MakeRequest());
  RW_ASSIGN_OR_RETURN(const std::string text, args.input.ReadText());
  if (args.input.is_chat()) {
    RW_ASSIGN_OR_RETURN(*request.mutable_chat(), args.input.AsChat(text));
  } else {
    request.set_prompt(text);
  }
  request.set_model(args.connection.model_name);
  request.set_n(args.choices);
  request.set_logprobs(args.logprobs || args.top_logprobs != 0);
  request.set_top_logprobs(args.top_logprobs);
  request.set_prompt_logprobs(args.prompt_logprobs);

  RW_ASSIGN_OR_RETURN(const Connection connection, args.connection.Connect(start_local_server));
  if (!args.json && args.choices == 1 && !request.logprobs() && !args.prompt_logprobs) {
    return StreamToOutput(connection, request).status();
  }
  RW_ASSIGN_OR_RETURN(const v1::GenerateResponse response,
                      connection.client.Stream(request, connection.call).Finish());
  if (args.json) return Print(ToJson(response));
  std::string shown = LogprobTable(response.prompt_logprobs());
  for (const v1::Choice& choice : response.choices()) {
    if (args.choices > 1) shown += fmt::format("--- choice {}\n", choice.index());
    shown += choice.text() + AfterText(choice) + LogprobTable(choice.logprobs());
  }
  return Print(shown);
}

struct ChatArguments {
  ChatFlags chat;
  ConnectionFlags connection;
  SamplingFlags sampling;
  bool exact = false;
};

Status Chat(const ChatArguments& args, const LocalServerFactory& start_local_server) {
  RW_ASSIGN_OR_RETURN(v1::GenerateRequest request, args.sampling.MakeRequest());
  request.set_model(args.connection.model_name);
  RW_ASSIGN_OR_RETURN(const v1::Chat start, args.chat.Start());
  v1::Chat& history = *request.mutable_chat();
  history = start;
  RW_ASSIGN_OR_RETURN(const Connection connection, args.connection.Connect(start_local_server));

  const bool interactive = isatty(STDIN_FILENO) != 0;
  if (interactive) {
    std::fputs("Ctrl-C stops an answer, /clear starts afresh, /exit or Ctrl-D leaves.\n", stderr);
  }
  while (true) {
    if (interactive) std::fputs("> ", stderr);
    RW_ASSIGN_OR_RETURN(std::optional<std::string> line, ReadInput('\n'));
    if (line && !args.exact) {
      RW_ASSIGN_OR_RETURN(line, FromSavedText(*line));
      if (line->ends_with('\n')) line->pop_back();  // what was the \r of \r\n
    }
    if (!line && interactive) std::fputs("\n", stderr);
    if (!line || *line == "/exit") return OkStatus();
    if (*line == "/clear") history = start;
    if (*line == "/clear" || line->empty()) continue;

    AddMessage(history, "user", *line);
    std::optional<InterruptCatcher> catcher;
    if (interactive) catcher.emplace();
    const StatusOr<v1::Choice> answer = StreamToOutput(connection, request);
    if (answer.ok()) {
      AddMessage(history, "assistant", answer->text());
      if (answer->finish_reason() == v1::FINISH_REASON_TOOL_CALLS) {
        *history.mutable_messages()->rbegin()->mutable_tool_calls() = answer->tool_calls();
      }
    } else if (interactive) {
      fmt::print(stderr, "error: {}\n", Message(answer.status()));
      history.mutable_messages()->RemoveLast();
    } else {
      return answer.status();
    }
  }
}

struct TokenizeArguments {
  InputFlags input;
  ConnectionFlags connection;
  bool no_add_special = false;
  bool no_parse_special = false;
  bool pieces = false;
  bool json = false;
};

Status Tokenize(const TokenizeArguments& args, const LocalServerFactory& start_local_server) {
  v1::TokenizeRequest request;
  RW_ASSIGN_OR_RETURN(const std::string text, args.input.ReadText());
  if (args.input.is_chat()) {
    RW_ASSIGN_OR_RETURN(*request.mutable_chat(), args.input.AsChat(text));
  } else {
    request.set_text(text);
  }
  request.set_model(args.connection.model_name);
  request.set_add_special_tokens(!args.no_add_special);
  request.set_parse_special_tokens(!args.no_parse_special);
  request.set_with_token_bytes(args.pieces || args.json);

  RW_ASSIGN_OR_RETURN(const Connection connection, args.connection.Connect(start_local_server));
  RW_ASSIGN_OR_RETURN(const v1::TokenizeResponse response,
                      connection.client.Tokenize(request, connection.call));
  if (args.json) return Print(ToJson(response));
  if (args.pieces) return Print(TokenTable(response));
  return Print(absl::StrJoin(response.token_ids(), " ") + "\n");
}

}  // namespace

Command GenerateCommand(const LocalServerFactory& start_local_server) {
  const auto args = std::make_shared<GenerateArguments>();
  std::vector<Option> options;
  args->input.AddTo(options, "PROMPT");
  args->connection.AddTo(options);
  args->sampling.AddTo(options);
  options.insert(
      options.end(),
      {{"-n,--choices", &args->choices, "How many answers to sample"},
       {"--logprobs", &args->logprobs, "Show each token's log-probability"},
       {"--top-logprobs", &args->top_logprobs, "Also show this many of the likeliest tokens"},
       {"--prompt-logprobs", &args->prompt_logprobs, "Show the prompt's log-probabilities"},
       {"--json", &args->json, "Print the whole answer as one line of JSON"}});
  return {"generate", "Continue a prompt", options,
          [=] { return Generate(*args, start_local_server); }};
}

Command ChatCommand(const LocalServerFactory& start_local_server) {
  const auto args = std::make_shared<ChatArguments>();
  std::vector<Option> options;
  args->chat.AddTo(options);
  args->connection.AddTo(options);
  args->sampling.AddTo(options);
  options.push_back({"--exact", &args->exact, kExactHelp});
  return {"chat", "Talk to a model; each line of input is one message", options,
          [=] { return Chat(*args, start_local_server); }};
}

Command TokenizeCommand(const LocalServerFactory& start_local_server) {
  const auto args = std::make_shared<TokenizeArguments>();
  std::vector<Option> options;
  args->input.AddTo(options, "TEXT");
  args->connection.AddTo(options);
  options.insert(
      options.end(),
      {{"--no-add-special", &args->no_add_special, "Add no BOS"},
       {"--no-parse-special", &args->no_parse_special, "Read special tokens' spellings as text"},
       {"--pieces", &args->pieces, "Print a line for each token, with its text"},
       {"--json", &args->json, "Print one line of JSON"}});
  return {"tokenize", "Print a text's token ids", options,
          [=] { return Tokenize(*args, start_local_server); }};
}

}  // namespace ropewalk::cli
