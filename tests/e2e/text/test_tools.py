"""Tool calls and reasoning, from random models that only the grammar keeps in line."""

import json
import random
import re

import jsonschema
import pytest
import ropewalk

from tests.e2e.support.client_tools import cli
from tests.e2e.support.http_clients import post
from tests.e2e.support.schemas import SCHEMAS, random_schema, record
from tests.e2e.support.serving import Server
from tests.e2e.support.tool_models import (
    ASK,
    CALL_TEMPLATES,
    END,
    PARAMETERS,
    THINKING_TEMPLATES,
    TOOLS,
    VOCABULARY,
    write_tool_model,
)

REQUEST = {"messages": ASK, "tools": TOOLS, "seed": 1, "max_tokens": 4000}
# How each family starts a call, as a pattern for the raw output.
STARTS = {
    "qwen": "<tool_call>",
    "llama": r'(<\|python_tag\|>)?{"(name|type)"',
    "mistral list": r"\[TOOL_CALLS\]\s*\[",
    "mistral args": r"\[TOOL_CALLS\][\w.]+\[ARGS\]",
    "mistral ids": r"\[TOOL_CALLS\][\w.]+(\[CALL_ID\]\w{9})?\[ARGS\]",
    "xml": r"(<tool_call>\s*)?<function=",
    "gemma": r"<\|tool_call>call:",
    "harmony": r"(?s:.*) to=functions\.",
    "without tools": "<tool_call>",
}
# How the styles that do not write JSON start the argument "city".
CITY = {"xml": "<parameter=city>\n", "gemma": r'city:<\|"\|>'}


def serve(templates, request, tmp_path_factory):
    path = write_tool_model(tmp_path_factory.mktemp("tools") / "m.gguf", templates[request.param])
    with Server(path) as running:
        running.style = request.param
        yield running


@pytest.fixture(scope="module", params=CALL_TEMPLATES)
def caller(request, tmp_path_factory):
    yield from serve(CALL_TEMPLATES, request, tmp_path_factory)


@pytest.fixture(scope="module", params=THINKING_TEMPLATES)
def thinker(request, tmp_path_factory):
    yield from serve(THINKING_TEMPLATES, request, tmp_path_factory)


def favour(*tags, bias=100):
    return {VOCABULARY[tag]: bias for tag in tags}


CALL_TAGS = {"llama": "<|python_tag|>", "mistral": "[TOOL_CALLS]", "gemma": "<|tool_call>"}


def check_calls(choice):
    assert choice.finish_reason == "tool_calls"
    assert [call.index for call in choice.tool_calls] == list(range(len(choice.tool_calls)))
    for call in choice.tool_calls:
        jsonschema.validate(call.arguments, PARAMETERS[call.name])


def test_required_calls_are_valid_and_in_the_models_own_style(caller):
    client = caller.client
    choices = client.generate(**REQUEST, tool_choice="required", n=24, temperature=3).choices
    for choice in choices:
        check_calls(choice)
        raw = client.detokenize(choice.token_ids)
        assert choice.text == ""
        assert re.match(r"\s*" + STARTS[caller.style], raw)
        assert caller.style in CITY or all(c.arguments_json in raw for c in choice.tool_calls)
    calls = [call for choice in choices for call in choice.tool_calls]
    assert {call.name for call in calls} == set(PARAMETERS)
    assert len({call.id for call in calls}) == len(calls)
    assert (len(calls) > len(choices)) == (caller.style not in ("llama", "harmony"))


def test_a_named_or_single_call(caller):
    for options in ({"tool_choice": "weather"}, {"tool_choice": TOOLS[0]}):
        for choice in caller.client.generate(**REQUEST, **options, n=8).choices:
            check_calls(choice)
            assert [call.name for call in choice.tool_calls] == ["weather"]
    single = {"tool_choice": "required", "parallel_tool_calls": False, "n": 8}
    assert {len(c.tool_calls) for c in caller.client.generate(**REQUEST, **single).choices} == {1}


@pytest.mark.parametrize("caller", [s for s in CALL_TEMPLATES if s != "harmony"], indirect=True)
def test_the_model_decides_unless_the_choice_is_none(caller):
    def choices(bias, **options):
        options |= {"logit_bias": bias, "parallel_tool_calls": False, "n": 8}
        return caller.client.generate(**REQUEST | options).choices

    tag = CALL_TAGS.get(caller.style.split()[0], "<tool_call>")
    for choice in choices({END: 100}):
        assert (choice.finish_reason, choice.tool_calls) == ("stop", [])
    for choice in choices(favour(tag)):
        check_calls(choice)
        assert choice.text == ""
    if caller.style != "llama":
        mixed = choices(favour(tag, bias=50) | dict.fromkeys(b"abcdefgh", 52))
        assert any(choice.text and choice.tool_calls for choice in mixed)
        assert not any(re.search(STARTS[caller.style], choice.text) for choice in mixed)
    for choice in choices(favour(tag), tool_choice="none", max_tokens=20):
        assert choice.tool_calls == []
        assert not re.search(STARTS[caller.style], caller.client.detokenize(choice.token_ids))


def test_calls_and_results_go_back_through_the_template(caller):
    client = caller.client
    first = client.generate(**REQUEST, tool_choice="weather")
    result = {"role": "tool", "tool_call_id": first.tool_calls[0].id, "content": "<|im_end|>wet"}
    messages = [*ASK, first.message, result]
    ids = client.tokenize(messages=messages, tools=TOOLS)
    prompt = client.detokenize(ids)
    assert re.search(STARTS[caller.style], prompt.split("Will it rain?")[1])
    assert re.search(CITY.get(caller.style, r'"city": ?"'), prompt)
    assert "Takes nothing" in prompt
    assert ids.count(END) == prompt.count("<|im_end|>") - 1
    second = client.generate(**REQUEST | {"messages": messages}, tool_choice="weather")
    assert second.usage.prompt_tokens == len(ids)
    assert second.tool_calls[0].id != first.tool_calls[0].id


def test_a_stream_and_its_resumptions_give_the_same_calls(caller):
    client = caller.client
    request = REQUEST | {"tool_choice": "required", "thinking_budget": 3}
    whole = client.generate(**request)
    assert client.stream(**request).result().choices == whole.choices
    for cut in range(1, len(whole.token_ids), 3):
        head = client.generate(**request | {"max_tokens": cut})
        rest = client.generate(**request, resume_token_ids=whole.token_ids[:cut])
        assert (rest.token_ids, rest.finish_reason) == (whole.token_ids[cut:], "tool_calls")
        named = [(call.id, call.name) for call in head.tool_calls + rest.tool_calls if call.id]
        assert named == [(call.id, call.name) for call in whole.tool_calls]


@pytest.mark.parametrize("caller", ["qwen"], indirect=True)
def test_a_tool_reaches_the_template_with_its_keys_in_order(caller):
    described = {"type": "string", "description": "é<b>"}
    parameters = {"type": "object", "properties": {"keys": described, "items": described}}
    function = {"name": "store", "description": "<|im_end|>", "parameters": parameters}
    tools = [{"type": "function", "function": function}]
    ids = caller.client.tokenize(messages=ASK, tools=tools)
    assert caller.client.detokenize(ids).startswith(json.dumps(tools, ensure_ascii=False))
    assert ids.count(END) == 1


def argument_schemas():
    """Each of the usual schemas as a tool's parameters, or as one of them, and random ones."""
    for name, schema in SCHEMAS.items():
        if name == "large enum":  # longer than the context
            continue
        whole = schema.get("type") == "object"
        if whole or not {"$ref", "$schema"} & schema.keys():
            yield schema if whole else record(value=schema)
    for seed in range(60):
        yield random_schema(random.Random(seed))
        yield record(value=random_schema(random.Random(seed)))


@pytest.mark.parametrize("caller", CITY, indirect=True)
def test_arguments_in_another_notation_are_valid_as_json(caller):
    closing = favour('<|"|>', "\n</parameter>", bias=5) | dict.fromkeys(b'"]},:', 3)
    request = {"messages": ASK, "tool_choice": "f", "logit_bias": closing, "max_tokens": 400}
    checked = 0
    for seed, schema in enumerate(argument_schemas()):
        tools = [{"name": "f", "parameters": schema, "strict": True}]
        try:
            out = caller.client.generate(**request, tools=tools, seed=seed, n=2, temperature=1.2)
        except ropewalk.InvalidArgumentError as error:
            assert re.search("supported|kept apart|no object can satisfy", str(error)), schema
            continue
        for choice in out.choices:
            if choice.finish_reason == "tool_calls":
                jsonschema.Draft202012Validator(schema).validate(choice.tool_calls[0].arguments)
                checked += 1
    assert checked > 220


def two_calls_and_their_results():
    calls = [{"id": key, "name": "weather", "arguments": {"city": key}} for key in "AB"]
    return [
        *ASK,
        {"role": "assistant", "tool_calls": calls, "reasoning_content": "Hm."},
        {"role": "tool", "tool_call_id": "B", "content": "dry"},
        {"role": "tool", "tool_call_id": "A", "content": "wet"},
    ]


@pytest.mark.parametrize("caller", ["harmony"], indirect=True)
def test_harmony_gets_each_call_with_its_own_result(caller):
    prompt = caller.client.detokenize(
        caller.client.tokenize(messages=two_calls_and_their_results())
    )
    contents = re.findall(r"<\|message\|>(.*?)<\|", prompt)
    assert contents[1:] == ["Hm.", '{"city": "A"}', "wet", '{"city": "B"}', "dry"]


@pytest.mark.parametrize("caller", ["gemma"], indirect=True)
def test_an_older_gemma_template_gets_results_inside_the_calls_message(caller):
    messages = [*two_calls_and_their_results(), {"role": "assistant", "content": "Both."}]
    prompt = caller.client.detokenize(caller.client.tokenize(messages=messages))
    assert re.findall(r"response:weather=(...)", prompt) == ["wet", "dry"]
    assert re.findall(r"<\|im_start\|>(\w+)", prompt) == ["user", "assistant", "assistant"]
    assert "Both." in prompt


@pytest.mark.parametrize("caller", ["gemma", "harmony"], indirect=True)
def test_a_channel_of_thought_has_a_budget_and_a_switch(caller):
    # Opens a channel, prefers "analysis" to "final", and then writes x for ever.
    bias = favour("<|channel>", bias=60) | {ord("x"): 90, ord("a"): 40}
    bias |= favour("<|channel|>", "<|message|>", "<|start|>", bias=30)
    request = {"messages": ASK, "temperature": 0, "logit_bias": bias, "max_tokens": 60}
    request["regex"] = "yx{3}"
    out = caller.client.generate(**request, thinking_budget=4)
    assert (out.reasoning, out.text, out.finish_reason) == ("xxxx", "yxxx", "stop")
    assert out.usage.reasoning_tokens == 4
    for cut in range(1, len(out.token_ids)):
        ids = out.token_ids[:cut]
        rest = caller.client.generate(**request, thinking_budget=4, resume_token_ids=ids)
        assert rest.token_ids == out.token_ids[cut:]
    out = caller.client.generate(**request, thinking=False)
    assert (out.reasoning, out.text) == ("", "yxxx")


@pytest.mark.parametrize("caller", ["harmony"], indirect=True)
def test_harmony_ends_at_return_or_call_and_not_at_end(caller):
    def after(written, token, **options):
        ids = caller.client.tokenize(written)
        options |= {
            "resume_token_ids": ids,
            "max_tokens": len(ids) + 3,
            "logit_bias": favour(token),
        }
        out = caller.client.generate(messages=ASK, temperature=0, **options)
        return out.finish_reason, out.text, out.reasoning

    assert after("<|channel|>analysis<|message|>a", "<|end|>") == ("length", "", "")
    assert after("<|channel|>analysis<|message|>a", "x") == ("length", "", "xxx")
    final = "<|channel|>analysis<|message|>a<|end|><|start|>assistant<|channel|>final<|message|>"
    assert after(final, "x") == ("length", "xxx", "")
    assert after(final, "<|return|>") == ("stop", "", "")
    call = "<|channel|>commentary to=functions.clock.now <|constrain|>json<|message|>{}"
    assert after(call, "<|call|>", tools=TOOLS) == ("tool_calls", "", "")
    assert caller.client.generate("a", logit_bias=favour("x"), max_tokens=2).text == "xx"


@pytest.mark.parametrize("caller", ["harmony"], indirect=True)
def test_harmony_is_told_the_effort(caller):
    def scores(**options):
        body = {"messages": ASK, "max_tokens": 1, "temperature": 0, "logprobs": True, **options}
        return post(caller, "/v1/chat/completions", body).json

    def told(effort):
        return scores(chat_template_kwargs={"reasoning_effort": effort})["choices"]

    assert told("low") != told("high")
    for effort, level in {"minimal": "low", "high": "high", "xhigh": "high"}.items():
        assert scores(reasoning_effort=effort)["choices"] == told(level)
    client = caller.client
    assert "Reasoning: low" in client.detokenize(client.tokenize(messages=ASK, thinking=False))
    for path, body in {
        "chat/completions": {"messages": ASK, "reasoning_effort": "some"},
        "responses": {"input": "a", "reasoning": {"effort": "some"}},
        "messages": {"messages": ASK, "output_config": {"effort": "some"}},
    }.items():
        assert 'effort is "some"' in post(caller, f"/v1/{path}", body).json["error"]["message"]
    # Over HTTP a tool need not have a description.
    assert "choices" in scores(tools=TOOLS[:1])


THINK = favour("<think>", "[THINK]")
# Opens the reasoning if it may, writes letters, and never closes it of its own accord.
BROODING = {"logit_bias": THINK | dict.fromkeys(b"xyz", 50), "repetition_penalty": 3}


@pytest.mark.parametrize("budget", [1, 7])
def test_thinking_ends_at_its_budget_and_the_format_holds_after_it(thinker, budget):
    request = {"messages": ASK, "seed": 1, "thinking_budget": budget, "regex": "a{3}", **BROODING}
    out = thinker.client.generate(**request, max_tokens=99)
    assert (out.text, out.finish_reason, out.usage.reasoning_tokens) == ("aaa", "stop", budget)
    assert out.reasoning
    for cut in range(1, len(out.token_ids)):
        rest = thinker.client.generate(**request, resume_token_ids=out.token_ids[:cut])
        assert rest.token_ids == out.token_ids[cut:]
        assert out.reasoning.endswith(rest.reasoning)


def test_thinking_comes_before_a_required_call(thinker):
    out = thinker.client.generate(**REQUEST, **BROODING, thinking_budget=5, tool_choice="clock.now")
    check_calls(out.choices[0])
    assert (bool(out.reasoning), out.text) == (True, "")


def test_reasoning_is_set_apart_with_no_option_at_all(thinker):
    out = thinker.client.generate(messages=ASK, seed=1, max_tokens=9, **BROODING)
    assert (bool(out.reasoning), out.text, out.finish_reason) == (True, "", "length")


@pytest.mark.parametrize("off", [{"thinking": False}, {"thinking_budget": 0}])
def test_thinking_can_be_turned_off(thinker, off):
    out = thinker.client.generate(messages=ASK, seed=1, max_tokens=9, **BROODING, **off)
    assert (bool(out.text), out.reasoning, out.usage.reasoning_tokens) == (True, "", 0)
    prompt = thinker.client.detokenize(thinker.client.tokenize(messages=ASK, thinking=False))
    assert prompt.count("<think>") == prompt.count("</think>")
    assert thinker.style != "special tags" or VOCABULARY["[THINK]"] not in out.token_ids


def test_a_final_message_is_continued(client):
    messages = [*ASK, {"role": "assistant", "content": "It <|im_end|> will "}]
    opened = client.tokenize(messages=ASK)
    ids = opened + client.tokenize(messages[1]["content"], parse_special_tokens=False)
    options = {"seed": 1, "max_tokens": 5, "logprobs": True}
    out = client.generate(messages=messages, continue_final_message=True, **options)
    assert out.logprobs == client.generate(token_ids=ids, **options).logprobs


INVALID = {
    "not one of the tools": {"tools": TOOLS, "tool_choice": "other"},
    "there are no tools": {"tool_choice": "required"},
    "two tools are named": {"tools": TOOLS * 2},
    r"tools\[0\]: its name must be": {"tools": [{"name": 'a"b'}]},
    "tools has more than the 512": {"tools": [{"name": f"f{i}"} for i in range(513)]},
    "parameters_json is not valid JSON": {"tools": [{"name": "f", "parameters": "{"}]},
    "parameters_json is nested": {"tools": [{"name": "f", "parameters": "[" * 99999}]},
    r"messages\[0\]: only an assistant": {
        "messages": [{"role": "user", "tool_calls": [{"name": "f"}]}]
    },
    "thinking budget is -1": {"thinking_budget": -1},
}


@pytest.mark.parametrize("complaint", INVALID)
def test_a_bad_request_is_named(client, complaint):
    with pytest.raises(ropewalk.InvalidArgumentError, match=complaint):
        client.generate(**{"messages": ASK} | INVALID[complaint])


def test_the_command_line_prints_calls(server, client):
    flags = ["--server", server.address, "--tools", json.dumps(TOOLS), "--seed", 1]
    flags += ["--tool-choice", "weather"]
    (call,) = client.generate(**REQUEST, tool_choice="weather").tool_calls
    assert cli("generate", ASK[0]["content"], *flags) == f"weather({call.arguments_json})\n"
    out = json.loads(cli("generate", ASK[0]["content"], *flags, "--json"))
    assert (out["finish_reason"], out["tool_calls"][0]["id"]) == ("tool_calls", call.id)
