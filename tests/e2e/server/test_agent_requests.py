"""What coding agents and routers send over HTTP, through the official clients."""

import json
import re

import jsonschema
import pytest

from tests.e2e.support.http_clients import (
    AGENT_TEMPLATE,
    FUNCTION,
    MODEL,
    QUESTION,
    TOOL,
    anthropic_client,
    openai_client,
    post,
)
from tests.e2e.support.serving import Server
from tests.e2e.support.tiny_model import write_tiny_model
from tests.e2e.support.tool_models import VOCABULARY

CONTEXT = 2048
CLOSING = {"logit_bias": {ord('"'): 6, ord("}"): 6}, "seed": 1}
SPACE = {"type": "namespace", "name": "sea", "description": "About the sea"}
SPACE["tools"] = [{"type": "function", **FUNCTION}]
CUSTOM = {"type": "custom", "name": "note", "description": "Takes a note"}
CUSTOM["format"] = {"type": "grammar", "syntax": "regex", "definition": r'"[ab]{3}\n'}
SEARCH = {"type": "tool_search", "execution": "client", "parameters": FUNCTION["parameters"]}
WIND = {"name": "wind", "description": "Measures the wind", "input_schema": FUNCTION["parameters"]}


@pytest.fixture(scope="module")
def agent(tmp_path_factory):
    path = tmp_path_factory.mktemp("agent") / f"{MODEL}.gguf"
    with Server(
        write_tiny_model(path, VOCABULARY, context=CONTEXT, template=AGENT_TEMPLATE)
    ) as running:
        yield running


def respond(server, **request):
    """The same response, whole and then from a stream."""
    client = openai_client(server)
    request = {"model": MODEL, "input": "Hi", "parallel_tool_calls": False} | request
    whole = client.responses.create(extra_body=CLOSING, **request)
    events = list(client.responses.create(stream=True, extra_body=CLOSING, **request))
    done = [event.item for event in events if event.type == "response.output_item.done"]
    assert [item.model_dump(exclude={"id"}) for item in done] == [
        item.model_dump(exclude={"id"}) for item in whole.output
    ]
    return whole, events


def count(server, path, **body):
    response = post(server, path, body)
    assert response.status == 200, response.text
    return response.json["input_tokens"]


def test_a_hosted_tool_is_passed_over_and_the_answer_says_so(agent):
    answer, _ = respond(agent, tools=[{"type": "web_search"}], max_output_tokens=2)
    assert answer.usage.input_tokens == count(agent, "/v1/responses/input_tokens", input="Hi")
    assert "web_search" in answer.warnings[0]
    tools = [{"type": "web_search_20250305", "name": "web_search"}]
    message = anthropic_client(agent).messages.create(
        model=MODEL, messages=QUESTION, tools=tools, max_tokens=2
    )
    assert "web_search" in message.warnings[0]


def test_a_tool_in_a_namespace_is_called_there(agent):
    answer, _ = respond(agent, tools=[SPACE], tool_choice="required")
    (call,) = answer.output
    assert (call.type, call.namespace, call.name) == ("function_call", "sea", "wind")
    jsonschema.validate(json.loads(call.arguments), FUNCTION["parameters"])


def test_a_custom_tool_gets_text_under_its_grammar_and_comes_back(agent):
    tools = [SPACE, CUSTOM]
    answer, events = respond(agent, tools=tools, tool_choice={"type": "custom", "name": "note"})
    (call,) = answer.output
    assert (call.type, call.name) == ("custom_tool_call", "note")
    assert re.fullmatch(CUSTOM["format"]["definition"], call.input)
    assert "".join(event.delta for event in events if event.type.endswith(".delta")) == call.input

    def history(*items):
        return count(agent, "/v1/responses/input_tokens", input=[*QUESTION, *items])

    result = {"call_id": call.call_id, "output": "noted"}
    arguments = json.dumps({"input": call.input})
    assert history(call.to_dict(), {"type": "custom_tool_call_output", **result}) == history(
        {"type": "function_call", "call_id": call.call_id, "name": "note", "arguments": arguments},
        {"type": "function_call_output", **result},
    )


def test_a_tool_that_a_search_found_can_be_called_and_keeps_the_cache(agent):
    first, _ = respond(agent, input=QUESTION, tools=[SEARCH], tool_choice="required")
    (search,) = first.output
    assert (search.type, search.execution) == ("tool_search_call", "client")
    found = {"type": "tool_search_output", "call_id": search.call_id, "tools": [SPACE]}
    only = [{"type": "namespace", "name": "sea"}]
    second, _ = respond(
        agent,
        input=[*QUESTION, search.to_dict(), found],
        tools=[SEARCH],
        tool_choice={"type": "allowed_tools", "mode": "required", "tools": only},
    )
    assert second.output[0].name == "wind"
    assert second.usage.input_tokens_details.cached_tokens > first.usage.input_tokens - 32


def test_allowed_tools_limit_the_calls_and_not_the_prompt(agent):
    other = {"type": "function", "function": {"name": "other"}}
    allowed = {"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": [other]}}
    request = {"model": MODEL, "messages": QUESTION, "tools": [TOOL, other], "seed": 1}
    create = openai_client(agent).chat.completions.create
    answer = create(tool_choice=allowed, parallel_tool_calls=False, n=8, **request)
    assert {choice.message.tool_calls[0].function.name for choice in answer.choices} == {"other"}
    assert answer.usage.prompt_tokens == create(max_tokens=1, **request).usage.prompt_tokens


def after_call(result):
    call = {"type": "tool_use", "id": "a", "name": "find", "input": {}}
    result = {"type": "tool_result", "tool_use_id": "a", **result}
    return [
        *QUESTION,
        {"role": "assistant", "content": [call]},
        {"role": "user", "content": [result]},
    ]


def test_a_deferred_tool_is_hidden_until_a_reference_names_it(agent):
    find = {"name": "find", "input_schema": {"type": "object"}}
    tools = [find, WIND | {"defer_loading": True}]
    path = "/v1/messages/count_tokens"
    assert count(agent, path, messages=QUESTION, tools=tools) == count(
        agent, path, messages=QUESTION, tools=[find]
    )
    messages = after_call({"content": [{"type": "tool_reference", "tool_name": "wind"}]})
    shown = count(agent, path, messages=messages, tools=tools)
    assert shown > count(agent, path, messages=after_call({}), tools=tools) + 100
    answer = anthropic_client(agent).messages.create(
        model=MODEL,
        messages=messages,
        tools=tools,
        tool_choice={"type": "tool", "name": "wind"},
        max_tokens=500,
    )
    assert answer.content[0].name == "wind"


def test_tools_come_and_go_with_system_messages(agent):
    changes = [
        {"type": "tool_removal", "tool": {"type": "tool_reference", "name": "find"}},
        {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": WIND}},
    ]
    body = {
        "messages": [*QUESTION, {"role": "system", "content": changes}],
        "tools": [{"name": "find", "input_schema": {"type": "object"}}],
        "tool_choice": {"type": "any", "disable_parallel_tool_use": True},
    }
    answers = [post(agent, "/v1/messages", body | {"seed": seed}).json for seed in range(8)]
    assert {answer["content"][0]["name"] for answer in answers} == {"wind"}


def test_a_passing_system_message_goes_with_the_next_of_the_user(agent):
    passing = {"role": "system", "content": "Hurry.", "clear_at": "next_user_message"}
    rest = [{"role": "assistant", "content": "Calm."}, *QUESTION]

    def tokens(*messages):
        return count(agent, "/v1/messages/count_tokens", messages=[*QUESTION, *messages])

    assert tokens(passing) > tokens()
    assert tokens(passing, *rest) == tokens(*rest)


def test_the_model_is_told_that_a_result_is_an_error(agent):
    def tokens(**result):
        return count(agent, "/v1/messages/count_tokens", messages=after_call(result))

    assert tokens(content="no", is_error=True) == tokens(content="Error: no")
    assert tokens(content="no", is_error=False) == tokens(content="no")


def test_a_billing_stamp_does_not_defeat_the_cache(agent):
    def ask(stamp):
        texts = [f"x-anthropic-billing-header: cc_version=2.1; cch={stamp};", "Be kind. " * 150]
        system = [{"type": "text", "text": text} for text in texts]
        create = anthropic_client(agent).messages.create
        return create(model=MODEL, system=system, messages=QUESTION, max_tokens=1).usage

    first = ask("aaaaa")
    assert ask("bbbbb").cache_read_input_tokens > 0.9 * first.input_tokens


@pytest.mark.parametrize(
    ("route", "field", "value"),
    [
        ("chat/completions", "lora", [{"id": 0, "scale": 0.5}]),
        ("chat/completions", "return_tokens_as_token_ids", True),
        ("chat/completions", "dynatemp_range", 0.5),
        ("chat/completions", "top_n_sigma", 1.5),
        ("chat/completions", "documents", [{"text": "a"}]),
        ("chat/completions", "repeat_last_n", 64),
        ("responses", "include", ["message.output_text.logprobs"]),
        ("responses", "context_management", [{"type": "compaction"}]),
        ("messages", "context_management", {"edits": [{"type": "clear_tool_uses_20250919"}]}),
    ],
)
def test_a_field_that_is_not_honoured_is_refused_by_name(agent, route, field, value):
    body = {"messages": QUESTION, "input": "Hi", "max_tokens": 1, "max_output_tokens": 1}
    response = post(agent, f"/v1/{route}", body | {"repeat_penalty": 1.1, field: value})
    assert response.status == 400
    assert response.json["error"]["message"].startswith(field)


def test_such_fields_are_taken_where_they_change_nothing(agent):
    neutral = {"lora": [], "top_n_sigma": -1.0, "dynatemp_range": 0, "repeat_last_n": 64}
    body = {"messages": QUESTION, "max_tokens": 1} | neutral
    assert post(agent, "/v1/chat/completions", body).status == 200


def test_truncation_keeps_the_instructions(agent):
    def answer(instructions, **more):
        body = {"instructions": instructions, "input": "0123456789" * 300, "truncation": "auto"}
        body |= {"max_output_tokens": 60, "ignore_eos": True, "seed": 1}
        return post(agent, "/v1/responses", body | more).json

    def text(*args, **more):
        return answer(*args, **more)["output"][0]["content"][0]["text"]

    rules = "XYZ " * 247  # with the tags around them, a little under 32 pages
    assert text(rules) == text(rules, keep=1024) != text(rules, keep=0)
    assert answer("X" * CONTEXT)["error"]["code"] == "context_length_exceeded"


def test_a_full_context_has_the_words_that_clients_match_on(agent):
    body = {"messages": [{"role": "user", "content": "x" * CONTEXT}], "max_tokens": 1}
    tokens = count(agent, "/v1/messages/count_tokens", **body)
    words = f"This model's maximum context length is {CONTEXT} tokens"
    assert post(agent, "/v1/chat/completions", body).json["error"]["message"].startswith(words)
    error = post(agent, "/v1/embeddings", {"input": "x" * (CONTEXT + 1)}).json["error"]
    assert (error["code"], error["message"][: len(words)]) == ("context_length_exceeded", words)
    words = f"prompt is too long: {tokens} tokens > {CONTEXT} maximum"
    assert post(agent, "/v1/messages", body).json["error"]["message"].startswith(words)


def test_the_chunk_with_a_finish_reason_is_otherwise_empty(agent):
    client = openai_client(agent)
    request = {"model": MODEL, "max_tokens": 3, "logit_bias": {ord("a"): 100}, "stream": True}
    *chunks, last = client.chat.completions.create(messages=QUESTION, **request)
    assert "".join(chunk.choices[0].delta.content for chunk in chunks) == "aaa"
    assert (last.choices[0].delta.content, last.choices[0].finish_reason) == ("", "length")


def test_thinking_ends_with_a_signature(agent):
    thinking = {"type": "enabled", "budget_tokens": 5}
    request = {"model": MODEL, "messages": QUESTION, "thinking": thinking, "max_tokens": 12}
    request["extra_body"] = {"logit_bias": {ord("a"): 100}}
    client = anthropic_client(agent)
    with client.messages.stream(**request) as stream:
        deltas = [event.delta.type for event in stream if event.type == "content_block_delta"]
        block = stream.get_final_message().content[0]
    assert deltas[deltas.index("text_delta") - 1] == "signature_delta"
    assert block.signature == client.messages.create(**request).content[0].signature != ""
