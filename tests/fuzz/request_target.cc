// An input is a protocol's name, then a request to generate text. It goes as far as the engine's
// queue, and then through its grammar, if it has one.
#include <map>

#include "runtime/engine/request.h"
#include "runtime/engine/validate.h"
#include "server/anthropic/messages.h"
#include "server/api/request_plan.h"
#include "server/grpc/messages.h"
#include "server/kserve/text_model.h"
#include "server/openai/routes.h"
#include "tests/fuzz/message_text.h"
#include "tests/fuzz/target.h"
#include "tests/runtime/text/tokenizer/small_vocabulary.h"

namespace ropewalk::fuzz {
namespace {

using Requests = std::vector<server::api::GenerationRequest>;

constexpr int kVocabularySize = 288;
constexpr int kConstrainedTokens = 12;

constexpr const char* kTemplate = R"(
{%- for tool in tools or [] %}<tools>{{ tool | tojson }}</tools>{% endfor %}
{%- for m in messages %}<|im_start|>{{ m.role }}
{% if m.reasoning_content %}<think>{{ m.reasoning_content }}</think>{% endif %}{{ m.content }}
{%- for c in m.tool_calls or [] %}<tool_call>
{"name": "{{ c.function.name }}", "arguments": {{ c.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>{% endfor %}
{%- if add_generation_prompt %}<|im_start|>assistant
{% if enable_thinking is false %}<think></think>{% endif %}{% endif %})";

class IdleEngine final : public engine::Engine {
 public:
  StatusOr<std::shared_ptr<engine::RequestHandle>> Submit(
      engine::EngineRequest /*request*/, std::function<void()> /*on_output*/) override {
    return Unavailable("it runs nothing");
  }
  Status Pool(engine::PoolingRequest /*request*/, engine::OnPooled /*done*/) override {
    return Unavailable("it pools nothing");
  }
  const engine::EngineInfo& info() const override { return info_; }
  engine::EngineStats stats() const override { return {}; }

 private:
  const engine::EngineInfo info_{
      .fingerprint = "f", .vocab_size = kVocabularySize, .max_context = 4096, .can_shift = true};
};

server::registry::ModelHandle MakeModel() {
  std::vector<int32_t> types(6, text::kGgufUserDefined);
  types[0] = types[1] = text::kGgufControl;
  formats::Metadata metadata = text::SmallVocabulary(
      SplitWords(R"(<|im_start|> <|im_end|> <think> </think> <tool_call> </tool_call> ▁ {" ": é)"),
      types);
  metadata.Set("tokenizer.chat_template", std::string(kTemplate));
  return server::registry::AssembleModel("m", text::Tokenizer::FromMetadata(metadata).value(),
                                         std::make_unique<IdleEngine>());
}

StatusOr<Requests> Parse(std::string_view protocol, std::string_view body) {
  static const std::map<std::string_view, server::rest::GenerationParser> kRoutes = {
      {"chat", server::openai::ParseChatCompletion},
      {"completions", server::openai::ParseCompletion},
      {"responses", server::openai::ParseResponse},
      {"messages", server::anthropic::ParseAnthropicMessage}};
  if (const auto route = kRoutes.find(protocol); route != kRoutes.end()) {
    JsonDocument document(body);
    Requests requests = route->second(document.root()).requests;
    RW_RETURN_IF_ERROR(document.status());
    return requests;
  }
  if (protocol == "kserve") {
    RW_ASSIGN_OR_RETURN(auto message, ParseText<inference::ModelInferRequest>(body));
    RW_ASSIGN_OR_RETURN(const server::kserve::TextRequest text,
                        server::kserve::ReadTextRequest(message));
    return Requests{text.generation};
  }
  if (protocol == "verify") {
    RW_ASSIGN_OR_RETURN(const server::rpc::Payload payload, AsSent<v1::VerifyRequest>(body));
    RW_ASSIGN_OR_RETURN(const auto verification, server::rpc::ParseVerify(payload));
    return verification.requests;
  }
  RW_ASSIGN_OR_RETURN(const auto message, ParseText<v1::GenerateRequest>(body));
  RW_ASSIGN_OR_RETURN(const server::api::GenerationRequest request,
                      server::rpc::FromProto(message));
  return Requests{request};
}

// Takes the first allowed token from a place that moves on, so that the walk varies.
void Walk(engine::TokenConstraint& constraint, size_t place) {
  for (int step = 0; step < kConstrainedTokens && !constraint.IsComplete(); ++step) {
    std::vector<uint32_t> mask(kVocabularySize / 32);
    if (!Accepted(constraint.FillMask(mask))) return;
    std::vector<int32_t> allowed;
    for (int32_t token = 0; token < kVocabularySize; ++token) {
      const bool ends = token == text::kEos || token == text::kFirstPiece + 1;
      if ((mask[token / 32] >> (token % 32) & 1) != 0 && !ends) allowed.push_back(token);
    }
    if (allowed.empty()) return;
    const Status taken = constraint.Accept(allowed[(place += 37) % allowed.size()]);
    Require(!absl::IsInvalidArgument(taken), "a token that the mask allows is accepted");
    if (!Accepted(taken)) return;
  }
}

Status Check(const server::registry::ServedModel& model, std::string_view input) {
  const std::vector<std::string_view> parts = SplitParts(input, 2);
  RW_ASSIGN_OR_RETURN(const Requests requests, Parse(parts[0], parts[1]));
  for (const server::api::GenerationRequest& request : requests) {
    RW_ASSIGN_OR_RETURN(const server::api::RequestPlan plan,
                        server::api::PlanRequest(model, request));
    RW_RETURN_IF_ERROR(engine::ValidateRequest(plan.engine, model.info()));
    for (const TokenId token : plan.engine.prompt) {
      Require(token >= 0 && token < kVocabularySize, "an accepted prompt lies in the vocabulary");
    }
    if (plan.engine.constraint && request.stop_token_ids.empty()) {
      Walk(*plan.engine.constraint->Clone(), input.size());
    }
  }
  return OkStatus();
}

std::vector<std::string> Seeds() {
  const std::string schema = R"({"type":"object","required":["a"],"properties":{
    "a":{"anyOf":[{"type":"integer","minimum":-5,"maximum":70},{"enum":["x",null]}]},
    "b":{"type":"array","maxItems":2,"items":{"$ref":"#/$defs/s"}}},
    "$defs":{"s":{"type":"string","pattern":"^[a-c]+$","maxLength":3}}})";
  const std::string user = R"("model":"m","messages":[{"role":"user","content":"é"})";
  return {
      JoinParts({"grpc", R"(prompt: "a" n: 2 max_tokens: 3 stop: "x" top_logprobs: 1 priority: 1
        sampling { temperature: 0.5 top_k: 2 top_p: 0.9 seed: 0 logit_bias { key: 5 value: -1 } }
        cache_salt: "s" context_shift { keep: 4 } output_format { regex: "(a|b{2,3})*\\d?é" })"}),
      JoinParts({"grpc", R"(token_ids { ids: [1, 100] } resume_token_ids: [100]
        output_format { choice { values: ["ab", "abc"] } })"}),
      JoinParts({"grpc", R"(chat { messages { role: "user" content: "a" }
        messages { role: "assistant" tool_calls { id: "1" name: "f" arguments_json: "{}" } }
        messages { role: "tool" tool_call_id: "1" content: "b" } tools { name: "f" }
        tool_choice { mode: TOOL_MODE_REQUIRED } thinking { budget_tokens: 2 } })"}),
      JoinParts({"chat", "{" + user + R"(],"response_format":{"type":"json_schema",
        "json_schema":{"name":"s","schema":)" +
                             schema + "}}}"}),
      JoinParts({"chat", "{" + user + R"(],"tool_choice":"required","logit_bias":{"5":1},
        "tools":[{"type":"function","function":{"name":"f","parameters":)" +
                             schema + "}}]}"}),
      JoinParts({"completions", R"({"model":"m","prompt":[[1,2],[3]],"echo":true,"logprobs":2,
        "max_tokens":0,"stop":["a"],"seed":-1,"stream":true})"}),
      JoinParts({"responses", R"({"model":"m","instructions":"a","max_output_tokens":20,"input":[
        {"role":"user","content":[{"type":"input_text","text":"b"}]},
        {"type":"function_call","call_id":"1","name":"f","arguments":"{}"},
        {"type":"function_call_output","call_id":"1","output":"c"}]})"}),
      JoinParts({"messages", "{" + user + R"(,
        {"role":"assistant","content":[{"type":"tool_use","id":"1","name":"f","input":{}}]},
        {"role":"user","content":[{"type":"tool_result","tool_use_id":"1","content":"b"}]}],
        "max_tokens":5,"system":"s","tools":[{"name":"f","input_schema":{"type":"object"}}]})"}),
      JoinParts({"verify", R"(request { prompt: "a" } answer { seed: 1
        choices { token_ids: 100 logprobs { logprob: -1 } tool_calls { name: "f" } } })"}),
      JoinParts({"verify", R"(openai_request_json: '{"model":"m","prompt":["a","b"],"echo":true}'
        answer_json: '{"seed":"7","choices":[{"token_ids":[100],"finish_reason":"stop"},'
          '{"index":1,"tokenIds":[5],"logprobs":{"token_logprobs":[null,-1]}}]}')"}),
      JoinParts({"kserve", R"(inputs { name: "text_input" datatype: "BYTES" shape: 1 }
        inputs { name: "n" datatype: "INT32" shape: [1, 1] }
        inputs { name: "sampling_parameters" datatype: "BYTES" shape: 1 }
        raw_input_contents: ["\1\0\0\0a", "\2\0\0\0", "\17\0\0\0{\"top_p\":\"0.5\"}"]
        parameters { key: "timeout" value { int64_param: 9 } } outputs { name: "text_output" })"}),
  };
}

}  // namespace

Target RequestTarget() {
  return {
      .run = [model =
                  MakeModel()](std::string_view input) { return Accepted(Check(*model, input)); },
      .seeds = Seeds(),
      .words = SplitWords(R"(nan inf -1 0 1e39 2147483647 9223372036854775807 null true [] {} ""
          \ud800 \u0000 </think> <|im_end|> "allOf": "oneOf": "const": "number" "boolean" "#"
          "additionalProperties": "prefixItems": "minItems": "minLength": "multipleOf":
          "exclusiveMinimum": "format":"date" "json_object" {0} {9,} [^ \\p{L} (?: .* $ |)"),
  };
}

}  // namespace ropewalk::fuzz
