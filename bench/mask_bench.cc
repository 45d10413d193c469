// Times token masks on their own: mask_bench MODEL, of which only the tokenizer is read.
//
// Each case follows a typical answer token by token. "cold" is a grammar's first use, and "warm" a
// later one. The times are the thread's own, so they hold on a busy machine.
#include <algorithm>
#include <ctime>

#include "runtime/models/model.h"
#include "runtime/text/chat/answer_grammar.h"
#include "runtime/text/grammar/matcher.h"

namespace ropewalk {
namespace {

using Kind = grammar::OutputFormat::Kind;

struct Case {
  std::string_view name;
  chat::AnswerSpec spec;
  std::string answer;
};

std::vector<Case> Cases() {
  const std::string prose =
      "The ropewalk at Chatham is a quarter of a mile long, and it still lays rope on machines "
      "from 1811. Yarns are twisted into strands, and three strands are closed into a hawser.";
  const std::string order_schema = R"({"type": "object", "properties": {
    "id": {"type": "string", "format": "uuid"}, "placed": {"type": "string", "format": "date-time"},
    "status": {"enum": ["open", "paid", "shipped"]}, "note": {"type": "string"},
    "lines": {"type": "array", "items": {"type": "object", "properties": {
      "item": {"type": "string"}, "count": {"type": "integer", "minimum": 1, "maximum": 999},
      "price": {"type": "number"}}, "required": ["item", "count", "price"]}}},
    "required": ["id", "placed", "status", "lines"]})";
  const std::string order =
      R"({"id": "3f2b8c1e-9d4a-4b7e-8a21-5c6d7e8f9a0b", "placed": "2024-03-09T14:05:00Z", )"
      R"("status": "paid", "note": ")" +
      prose +
      R"(", "lines": [{"item": "Manila rope, 24 mm", "count": 12, "price": 84.5}, )"
      R"({"item": "Tarred marline", "count": 3, "price": 7.25}]})";
  chat::AnswerSpec tools{
      .tools = {{"place_order", order_schema}, {"now", R"({"properties": {}})"}}};
  chat::ChooseOpeners(tools);
  return {
      {"any JSON object", {{Kind::kJsonObject}}, order},
      {"order schema", {{Kind::kJsonSchema, order_schema}}, order},
      {"string with maxLength", {{Kind::kJsonSchema, R"({"maxLength": 200})"}}, '"' + prose + '"'},
      {"counted regex", {{Kind::kRegex, R"([\w ,.]{1,200})"}}, prose},
      {"text, then a tool call", tools,
       prose + "\n<tool_call>\n{\"name\": \"place_order\", \"arguments\": " + order +
           "}\n</tool_call>"}};
}

double Microseconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) * 1e6 + static_cast<double>(now.tv_nsec) / 1e3;
}

struct Times {
  double mean = 0;
  double most = 0;
};

StatusOr<Times> Follow(const std::shared_ptr<grammar::CompiledGrammar>& compiled,
                       const std::vector<int32_t>& tokens) {
  RW_ASSIGN_OR_RETURN(grammar::Matcher matcher, grammar::Matcher::Start(compiled));
  grammar::Mask mask = compiled->tokens().PlainUpTo(0);
  Times times;
  for (const int32_t token : tokens) {
    const double start = Microseconds();
    RW_RETURN_IF_ERROR(matcher.FillMask(mask));
    RW_ASSIGN_OR_RETURN(const bool allowed, matcher.Advance(compiled->tokens().Bytes(token)));
    const double time = Microseconds() - start;
    if (!allowed) return FailedPrecondition("token {} does not fit the grammar", token);
    times.mean += time / static_cast<double>(tokens.size());
    times.most = std::max(times.most, time);
  }
  return times;
}

Status Run(const std::string& path) {
  RW_ASSIGN_OR_RETURN(const auto checkpoint, models::OpenCheckpoint(path));
  RW_ASSIGN_OR_RETURN(const auto tokenizer, text::Tokenizer::Load(*checkpoint));
  double start = Microseconds();
  const auto index = std::make_shared<grammar::TokenIndex>(*tokenizer, tokenizer->vocab_size());
  fmt::print("{} tokens, indexed in {:.0f} ms\n\n", tokenizer->vocab_size(),
             (Microseconds() - start) / 1e3);
  fmt::print("| Case | Tokens | Compile, ms | Cold mask, µs | Slowest, µs | Warm mask, µs |\n");
  fmt::print("|---|---|---|---|---|---|\n");
  for (const Case& one : Cases()) {
    RW_ASSIGN_OR_RETURN(const auto tokens, tokenizer->Encode(one.answer, {.add_special = false}));
    start = Microseconds();
    RW_ASSIGN_OR_RETURN(grammar::Grammar rules, chat::CompileAnswer(one.spec));
    const double compiling = Microseconds() - start;
    const auto compiled = std::make_shared<grammar::CompiledGrammar>(std::move(rules), index);
    RW_ASSIGN_OR_RETURN(const Times cold, Follow(compiled, tokens));
    RW_ASSIGN_OR_RETURN(const Times warm, Follow(compiled, tokens));
    fmt::print("| {} | {} | {:.1f} | {:.0f} | {:.0f} | {:.1f} |\n", one.name, tokens.size(),
               compiling / 1e3, cold.mean, cold.most, warm.mean);
  }
  return OkStatus();
}

}  // namespace
}  // namespace ropewalk

int main(int argc, char** argv) {
  const ropewalk::Status status =
      argc == 2 ? ropewalk::Run(argv[1]) : ropewalk::InvalidArgument("usage: mask_bench MODEL");
  if (!status.ok()) fmt::print(stderr, "{}\n", ropewalk::Message(status));
  return status.ok() ? 0 : 1;
}
