// POST /v1/responses. Nothing is stored, so each request brings the whole conversation.
#include <utility>

#include "server/access/limits.h"
#include "server/openai/input.h"
#include "server/openai/routes.h"
#include "server/rest/api_call.h"
#include "server/rest/block_writer.h"
#include "server/rest/request_fields.h"

namespace ropewalk::server::openai {
namespace {

using Kind = rest::Block::Kind;
using Form = ToolOrigin::Form;

// A response repeats its request's settings.
JsonText Settings(JsonView body) {
  const std::pair<const char*, const char*> defaults[] = {{"instructions", "null"},
                                                          {"max_output_tokens", "null"},
                                                          {"metadata", "{}"},
                                                          {"parallel_tool_calls", "true"},
                                                          {"reasoning", "null"},
                                                          {"text", R"({"format":{"type":"text"}})"},
                                                          {"tool_choice", "\"auto\""},
                                                          {"tools", "[]"},
                                                          {"truncation", "\"disabled\""}};
  std::vector<rest::JsonMember> members = {{"store", false}};
  for (const auto& [key, fallback] : defaults) {
    members.emplace_back(key, JsonText::Raw(body[key].given() ? body[key].Text() : fallback));
  }
  return Object(members);
}

JsonText ResponseUsage(const api::TokenUsage& usage) {
  return Object({
      {"input_tokens", usage.prompt_tokens},
      {"input_tokens_details",
       Object({{"cached_tokens", usage.cached_tokens}, {"cache_write_tokens", 0}})},
      {"output_tokens", usage.completion_tokens},
      {"output_tokens_details", Object({{"reasoning_tokens", usage.reasoning_tokens}})},
      {"total_tokens", usage.prompt_tokens + usage.completion_tokens},
  });
}

JsonText Part(const rest::Block& block) {
  if (block.kind == Kind::kReasoning) {
    return Object({{"type", "reasoning_text"}, {"text", block.content}});
  }
  return Object({{"type", "output_text"}, {"text", block.content}, {"annotations", Array()}});
}

std::string ContentEventName(const rest::Block& block, std::string_view step) {
  return fmt::format("response.{}.{}",
                     block.kind == Kind::kCall   ? "function_call_arguments"
                     : block.kind == Kind::kText ? "output_text"
                                                 : "reasoning_text",
                     step);
}

// Arguments that were cut short hold as much of a custom tool's input as can be closed again.
std::string CustomInput(std::string_view arguments) {
  constexpr size_t kLongestEscape = std::string_view("\\ud83d\\ude00").size();
  for (size_t cut = 0; cut <= std::min(kLongestEscape, arguments.size()); ++cut) {
    for (const char* ending : {"", "}", "\"}"}) {
      JsonDocument document(std::string(arguments.substr(0, arguments.size() - cut)) + ending);
      if (document.status().ok()) return document.root()[kCustomInput].String();
    }
  }
  return "";
}

class ResponseWriter final : public rest::BlockWriter {
 public:
  ResponseWriter(JsonView body, ToolOrigins tools)
      : settings_(Settings(body)), tools_(std::move(tools)) {}

  std::string ErrorEvents(const Status& error) override {
    const JsonText why = Object({{"code", "server_error"}, {"message", Message(error)}});
    return Event("response.failed", {{"response", Response("failed", nullptr, why)}});
  }

 private:
  std::string Begin() override {
    const JsonText response = Response("in_progress", nullptr);
    const std::string created = Event("response.created", {{"response", response}});
    return created + Event("response.in_progress", {{"response", response}});
  }

  std::string Open(const rest::Block& block) override {
    std::string events = Event("response.output_item.added",
                               {{"output_index", block.index}, {"item", Item(block, false)}});
    if (block.kind == Kind::kCall) return events;
    return events + ContentEvent("response.content_part.added", block, {{"part", Part(block)}});
  }

  std::string Fill(const rest::Block& block, const std::string& more) override {
    if (OriginOf(block).form != Form::kFunction) return "";  // these come whole
    return ContentEvent(ContentEventName(block, "delta"), block,
                        {{"delta", more}, {"logprobs", If(block.kind == Kind::kText, Array())}});
  }

  std::string Close(const rest::Block& block) override {
    const std::string events = Contents(block);
    return events + Event("response.output_item.done",
                          {{"output_index", block.index}, {"item", Item(block, true)}});
  }

  // The events that end what is in a block.
  std::string Contents(const rest::Block& block) {
    if (OriginOf(block).form == Form::kSearch) return "";
    if (OriginOf(block).form == Form::kCustom) {
      const std::string input = CustomInput(block.content);
      const std::string delta =
          ContentEvent("response.custom_tool_call_input.delta", block, {{"delta", input}});
      return delta +
             ContentEvent("response.custom_tool_call_input.done", block, {{"input", input}});
    }
    const bool call = block.kind == Kind::kCall;
    std::string events = ContentEvent(ContentEventName(block, "done"), block,
                                      {{call ? "arguments" : "text", block.content},
                                       {"name", If(call, OriginOf(block).name)},
                                       {"logprobs", If(block.kind == Kind::kText, Array())}});
    if (!call) events += ContentEvent("response.content_part.done", block, {{"part", Part(block)}});
    return events;
  }

  std::string End(const api::TokenUsage& usage) override {
    return Event(cut_short() ? "response.incomplete" : "response.completed",
                 {{"response", Finished(usage)}});
  }

  JsonText Finished(const api::TokenUsage& usage) const override {
    return Response(cut_short() ? "incomplete" : "completed", ResponseUsage(usage));
  }

  bool cut_short() const { return finish_reason() == engine::FinishReason::kLength; }

  JsonText Response(std::string_view status, const JsonText& usage,
                    const JsonText& error = nullptr) const {
    const JsonText own = Object({
        {"id", "resp_" + id_},
        {"object", "response"},
        {"created_at", created_},
        {"status", status},
        {"model", header().model},
        {"output",
         ArrayOf(blocks(), [this](const rest::Block& block) { return Item(block, true); })},
        {"usage", usage},
        {"error", error},
        {"incomplete_details", NullUnless(cut_short(), Object({{"reason", "max_output_tokens"}}))},
        {"seed", header().seed},
        {"temperature", header().temperature},
        {"top_p", header().top_p},
        {"warnings", rest::Warnings(header())},
    });
    return Merged(own, settings_);
  }

  ToolOrigin OriginOf(const rest::Block& block) const {
    const auto known = tools_.find(block.name);
    return known != tools_.end() ? known->second : ToolOrigin{.name = block.name};
  }

  JsonText Call(const rest::Block& block) const {
    const auto [form, name, space] = OriginOf(block);
    if (form == Form::kSearch) {
      return Object({{"type", "tool_search_call"},
                     {"call_id", block.call_id},
                     {"execution", "client"},
                     {"arguments", rest::ArgumentsObject(block)}});
    }
    const bool custom = form == Form::kCustom;
    return Object(
        {{"type", custom ? "custom_tool_call" : "function_call"},
         {"call_id", block.call_id},
         {"name", name},
         {"namespace", If(!space.empty(), space)},
         {custom ? "input" : "arguments", custom ? CustomInput(block.content) : block.content}});
  }

  std::string ItemId(const rest::Block& block) const {
    constexpr const char* kPrefixes[] = {"rs", "msg", "fc"};
    return fmt::format("{}_{}{:x}", kPrefixes[static_cast<int>(block.kind)], id_, block.index);
  }

  JsonText Item(const rest::Block& block, bool closed) const {
    const bool whole = block.index + 1 < blocks().size() || (finish_reason() && !cut_short());
    const JsonText common =
        Object({{"id", ItemId(block)},
                {"status", !closed ? "in_progress" : (whole ? "completed" : "incomplete")}});
    if (block.kind == Kind::kCall) return Merged(common, Call(block));
    const bool text = block.kind == Kind::kText;
    return Merged(common, Object({{"type", text ? "message" : "reasoning"},
                                  {"role", If(text, "assistant")},
                                  {"summary", If(!text, Array())},
                                  {"content", Array({If(closed, Part(block))})}}));
  }

  std::string ContentEvent(std::string_view type, const rest::Block& block,
                           std::initializer_list<rest::JsonMember> members) {
    const JsonText place = Object({{"item_id", ItemId(block)},
                                   {"output_index", block.index},
                                   {"content_index", If(block.kind != Kind::kCall, 0)}});
    return Event(type, members, place);
  }

  std::string Event(std::string_view type, std::initializer_list<rest::JsonMember> members,
                    const JsonText& place = Object()) {
    const JsonText head = Object({{"type", type}, {"sequence_number", events_sent_++}});
    return rest::ServerEvent(type, Merged(Merged(head, place), Object(members)));
  }

  const JsonText settings_;
  const ToolOrigins tools_;
  const std::string id_ = rest::NewId("");
  const int64_t created_ = rest::UnixSeconds();
  int events_sent_ = 0;
};

}  // namespace

rest::GenerationCall ParseResponse(JsonView body) {
  for (const char* name : {"previous_response_id", "conversation", "prompt"}) {
    if (body[name].given()) {
      body[name].Fail("is not supported, as nothing is stored; send the whole input each time");
    }
  }
  rest::RefuseField(body["background"], "false");
  rest::RefuseField(body["top_logprobs"], "0");
  rest::RefuseField(body["context_management"], "[]");
  rest::RefuseField(body["reasoning"]["mode"], "\"standard\"");
  for (const JsonView part : body["include"].Items(access::kMaxMessages)) {
    if (part.String().ends_with("logprobs")) {
      part.Fail("asks for logprobs, which only the completions routes give");
    }
  }

  api::GenerationRequest request = rest::ReadCommonFields(body);
  ToolOrigins tools = ReadResponsesInput(body, request);
  ReadVerbosity(body["text"]["verbosity"], request);
  request.max_tokens = rest::ReadTokenLimit(body["max_output_tokens"]);
  if (body["truncation"].OneOf({"auto", "disabled"}) == "auto") {
    request.context_shift_keep = body["keep"].Int();
    request.shifts_after_instructions = !request.context_shift_keep;
  }
  rest::ReadOutputFormat(body["text"]["format"], request);

  rest::GenerationCall call{.stream = body["stream"].Bool().value_or(false),
                            .writer = std::make_unique<ResponseWriter>(body, std::move(tools))};
  call.requests.push_back(std::move(request));
  return call;
}

}  // namespace ropewalk::server::openai
