"""OpenAI's and Anthropic's routes, through their own packages and LangChain."""

import json
from typing import Literal

import anthropic
import openai
import pydantic
import pytest
from langchain_core.messages import HumanMessage, ToolMessage
from langchain_openai import ChatOpenAI

from tests.e2e.support.http_clients import (
    AGENT_TEMPLATE,
    FUNCTION,
    HISTORY_ARGUMENTS,
    MODEL,
    QUESTION,
    SCHEMA,
    TOOL,
    anthropic_client,
    continue_history,
    fits_schema,
    openai_client,
    post,
)
from tests.e2e.support.serving import Server
from tests.e2e.support.tiny_model import BPE, write_tiny_model

# OpenAI has deprecated its own plain completions.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")

ASK = {"model": MODEL, "messages": QUESTION}
ANTHROPIC_TOOL = {"name": "wind", "description": FUNCTION["description"], "input_schema": SCHEMA}
RESPONSES_TOOL = {"type": "function", **FUNCTION}
# Random weights would think, or call tools, for ever.
ONLY_X = {"logit_bias": {ord("x"): 100}, "temperature": 0}
NO_THOUGHT = {"reasoning_effort": "none"}


class Wind(pydantic.BaseModel):
    """Measures the wind"""

    unit: Literal["knots", "m/s"]
    exact: bool


@pytest.fixture(scope="module")
def agent(tmp_path_factory):
    path = tmp_path_factory.mktemp("agent") / f"{MODEL}.gguf"
    with Server(write_tiny_model(path, template=AGENT_TEMPLATE)) as running:
        yield running


@pytest.fixture(scope="module")
def oai(agent):
    with openai_client(agent) as client:
        yield client


@pytest.fixture(scope="module")
def claude(agent):
    with anthropic_client(agent) as client:
        yield client


def test_both_packages_list_the_model(oai, claude):
    for client in (oai, claude):
        assert [model.id for model in client.models.list()] == [MODEL]
        assert client.models.retrieve(MODEL).id == MODEL
    with pytest.raises(openai.NotFoundError, match='no model \\\\?"a/b'):
        oai.models.retrieve("a/b")


@pytest.mark.parametrize(
    ("standard", "extra"),
    [
        ({"temperature": 0}, {}),
        ({"seed": 0, "temperature": 0.7, "top_p": 0.9, "n": 3}, {"top_k": 40, "min_p": 0.02}),
        ({"seed": 2**63, "presence_penalty": 1, "frequency_penalty": 0.5}, {"ignore_eos": True}),
        ({"seed": 5, "logit_bias": {101: 4}, "stop": ["ee"]}, {"repetition_penalty": 1.3}),
        ({"seed": 6}, {"stop_token_ids": list(range(40))}),
    ],
)
def test_http_and_grpc_give_the_same_tokens(agent, oai, standard, extra):
    common = {"max_tokens": 40, **standard}
    body = {"extra_body": extra | {"return_token_ids": True}, **common}
    chat = oai.chat.completions.create(**ASK, logprobs=True, **body)
    expected = agent.client.generate(messages=QUESTION, logprobs=True, **common, **extra)
    for choice, same in zip(chat.choices, expected.choices, strict=True):
        assert (choice.token_ids, choice.message.content) == (list(same.token_ids), same.text)
        assert choice.finish_reason == same.finish_reason
        logprobs = [entry.logprob for entry in choice.logprobs.content]
        assert logprobs == pytest.approx(list(same.logprobs), rel=1e-7)
    assert chat.usage.completion_tokens == expected.usage.completion_tokens
    assert chat.usage.prompt_tokens == expected.usage.prompt_tokens
    assert chat.system_fingerprint == expected.fingerprint

    plain = oai.completions.create(model=MODEL, prompt="the", **body)
    expected = agent.client.generate("the", **common, **extra)
    assert [c.token_ids for c in plain.choices] == [list(c.token_ids) for c in expected.choices]


def test_a_chat_stream_adds_up_to_the_whole_answer(oai):
    options = {"n": 2, "max_tokens": 30, "logprobs": True, "top_logprobs": 3, **ASK}
    whole = oai.chat.completions.create(**options)
    *chunks, last = oai.chat.completions.create(
        stream=True, stream_options={"include_usage": True}, seed=whole.seed, **options
    )
    assert (last.choices, last.usage.total_tokens) == ([], whole.usage.total_tokens)
    assert len({chunk.id for chunk in chunks}) == 1
    for choice in whole.choices:
        pieces = [c.choices[0] for c in chunks if c.choices[0].index == choice.index]
        assert [piece.delta.role for piece in pieces] == ["assistant"] + [None] * (len(pieces) - 1)
        assert "".join(piece.delta.content for piece in pieces) == choice.message.content
        assert [e for piece in pieces for e in piece.logprobs.content] == choice.logprobs.content
        assert [p.finish_reason for p in pieces if p.finish_reason] == [choice.finish_reason]


def test_bytes_that_make_no_character(server):
    forced = {"logit_bias": {0xF0: 100}, "temperature": 0}
    ask = {"model": "tiny", "messages": QUESTION, "max_tokens": 3}
    with openai_client(server) as oai, anthropic_client(server) as claude:
        choice = oai.chat.completions.create(**ask, logprobs=True, **forced).choices[0]
        plain = oai.completions.create(model="tiny", prompt="a", max_tokens=3, logprobs=0, **forced)
        message = claude.messages.create(**ask, extra_body=forced)
        whole = oai.responses.create(input="a", max_output_tokens=3, extra_body=forced)
    assert [entry.bytes for entry in choice.logprobs.content] == [[240]] * 3
    assert plain.choices[0].logprobs.tokens == ["bytes:\\xf0"] * 3
    texts = {choice.message.content, plain.choices[0].text, message.content[0].text}
    assert texts | {whole.output_text} == {"\ufffd" * 3}


def test_echo_scores_the_prompt_the_same_each_time(agent):
    prompt = "in the é an"
    expected = agent.client.generate(prompt, max_tokens=0, prompt_logprobs=True)
    ids = agent.client.tokenize(prompt)
    for given in (prompt, list(ids)):
        body = {"prompt": given, "echo": True, "logprobs": 2, "max_tokens": 0}
        (choice,) = post(agent, "/v1/completions", body).json["choices"]
        logprobs = choice["logprobs"]
        assert (choice["text"], choice["finish_reason"]) == (prompt, "length")
        assert logprobs["tokens"] == ["in", " the", " ", "bytes:\\xc3", "bytes:\\xa9", " ", "an"]
        assert logprobs["text_offset"] == [0, 2, 6, 7, 8, 8, 9]
        assert logprobs["token_logprobs"][0] is logprobs["top_logprobs"][0] is None
        assert logprobs["token_logprobs"][1:] == pytest.approx(list(expected.prompt_logprobs))
        for token, top in list(zip(logprobs["tokens"], logprobs["top_logprobs"], strict=True))[1:]:
            assert token in top and len(top) in (2, 3)


@pytest.mark.parametrize("stream", [False, True])
def test_a_list_of_prompts(agent, stream):
    prompts = ["a", "the", "in"]
    with openai_client(agent, _strict_response_validation=False) as client:  # no reason until last
        answer = client.completions.create(
            model=MODEL, prompt=prompts, n=2, seed=1, echo=True, stream=stream
        )
        texts = [""] * 6
        for choice in [c for chunk in answer for c in chunk.choices] if stream else answer.choices:
            texts[choice.index] += choice.text
    assert texts == [
        prompt + choice.text
        for prompt in prompts
        for choice in agent.client.generate(prompt, n=2, seed=1, max_tokens=16).choices
    ]


def test_each_api_brings_a_history_to_the_same_prompt(agent, oai, claude):
    expected = continue_history(agent)
    arguments = json.dumps(HISTORY_ARGUMENTS)
    parts = [{"type": "text", "text": "Be brief."}, {"type": "text", "text": "Be kind."}]
    call = {
        "id": "call_1",
        "type": "function",
        "function": {"name": "wind", "arguments": arguments},
    }
    later = {"role": "user", "content": "And now?"}
    chat = oai.chat.completions.create(
        model=MODEL,
        messages=[
            {"role": "developer", "content": parts},
            *QUESTION,
            {
                "role": "assistant",
                "content": "Let me see.",
                "reasoning": "A tool knows.",
                "tool_calls": [call],
            },
            {"role": "tool", "tool_call_id": "call_1", "content": "12"},
            later,
        ],
        tools=[TOOL],
        max_completion_tokens=12,
        logprobs=True,
        top_logprobs=1,
        seed=3,
    )
    request = {
        "model": MODEL,
        "instructions": "Be brief.",
        "input": [
            {"role": "developer", "content": [{"type": "input_text", "text": "Be kind."}]},
            *QUESTION,
            {"type": "reasoning", "content": [{"type": "reasoning_text", "text": "A tool knows."}]},
            {"role": "assistant", "content": [{"type": "output_text", "text": "Let me see."}]},
            {"type": "function_call", "call_id": "call_1", "name": "wind", "arguments": arguments},
            {"type": "function_call_output", "call_id": "call_1", "output": "12"},
            later,
        ],
        "tools": [RESPONSES_TOOL],
    }
    response = oai.responses.create(**request, max_output_tokens=12, extra_body={"seed": 3})
    counts = [chat.usage.prompt_tokens, oai.responses.input_tokens.count(**request).input_tokens]
    turn = [
        {"type": "thinking", "thinking": "A tool knows.", "signature": ""},
        {"type": "text", "text": "Let me see."},
        {"type": "tool_use", "id": "call_1", "name": "wind", "input": HISTORY_ARGUMENTS},
    ]
    result = [
        {"type": "tool_result", "tool_use_id": "call_1", "content": "12"},
        {"type": "text", "text": "And now?"},
    ]
    request = {
        "model": MODEL,
        "system": parts,
        "messages": [
            *QUESTION,
            {"role": "assistant", "content": turn},
            {"role": "user", "content": result},
        ],
        "tools": [ANTHROPIC_TOOL],
    }
    message = claude.messages.create(**request, max_tokens=12, extra_body={"seed": 3})
    counts += [
        claude.messages.count_tokens(**request).input_tokens,
        message.usage.input_tokens + message.usage.cache_read_input_tokens,
    ]
    assert counts == [expected.usage.prompt_tokens] * 4
    likeliest = chat.choices[0].logprobs.content[0].top_logprobs[0]
    assert likeliest.logprob == pytest.approx(expected.logprobs[0], rel=1e-7)
    assert chat.choices[0].message.content == response.output_text == message.content[0].text


def test_chat_calls_tools_streamed_or_not(oai):
    options = {**ASK, "tools": [TOOL], "tool_choice": "required", "seed": 1, "max_tokens": 900}
    options |= NO_THOUGHT
    # The end token is shunned, so that a second call follows; the limit cuts a later one short.
    shunned = {"logit_bias": {BPE["<|im_end|>"]: -100, BPE["<|endoftext|>"]: -100}}
    whole = oai.chat.completions.create(**options, **shunned).choices[0].message
    assert whole.content is None and len({call.id for call in whole.tool_calls}) > 2
    arguments = {}
    for chunk in oai.chat.completions.create(**options, **shunned, stream=True):
        assert not chunk.choices[0].delta.content
        for call in chunk.choices[0].delta.tool_calls or []:
            assert bool(call.id) == bool(call.function.name) == (call.index not in arguments)
            arguments[call.index] = arguments.get(call.index, "") + call.function.arguments
    assert list(arguments.values()) == [call.function.arguments for call in whole.tool_calls]
    assert all(fits_schema(json.loads(arguments[i]), any_order=True) for i in (0, 1))

    (one,) = oai.chat.completions.create(**options, parallel_tool_calls=False).choices
    assert (one.finish_reason, len(one.message.tool_calls)) == ("tool_calls", 1)


def test_the_packages_parse_structured_output(oai, claude):
    chat = oai.chat.completions.parse(**ASK, **NO_THOUGHT, response_format=Wind)
    response = oai.responses.parse(
        model=MODEL, input="Wind?", reasoning={"effort": "none"}, text_format=Wind
    )
    message = claude.messages.parse(**ASK, max_tokens=200, output_format=Wind)
    for parsed in (chat.choices[0].message.parsed, response.output_parsed, message.parsed_output):
        assert isinstance(parsed, Wind)


@pytest.mark.parametrize(
    ("extra", "check"),
    [
        ({"structured_outputs": {"json": SCHEMA}}, lambda text: fits_schema(json.loads(text))),
        ({"guided_json": json.dumps(SCHEMA)}, lambda text: fits_schema(json.loads(text))),
        ({"json_schema": SCHEMA}, lambda text: fits_schema(json.loads(text))),
        ({"structured_outputs": {"regex": "[0-9]{4}"}}, lambda t: t.isdigit() and len(t) == 4),
        ({"guided_choice": ["port", "starboard"]}, lambda text: text in ("port", "starboard")),
    ],
)
def test_other_servers_output_formats(oai, extra, check):
    answer = oai.chat.completions.create(**ASK, **NO_THOUGHT, extra_body=extra)
    assert check(answer.choices[0].message.content)


def test_chat_reasoning_has_a_switch_and_a_budget(oai):
    def answer(**extra):
        return oai.chat.completions.create(**ASK, max_tokens=12, **ONLY_X, extra_body=extra)

    for switch in (
        {"reasoning_effort": "low"},
        {"chat_template_kwargs": {"enable_thinking": True}},
    ):
        message = answer(**switch, thinking_token_budget=4).choices[0].message
        assert message.reasoning_content == message.reasoning == "xxxx"
        assert set(message.content) == {"x"}
    assert answer(reasoning_effort="none").choices[0].message.content == "x" * 12


def test_a_response_streams_its_items_in_order(oai):
    request = {
        "model": MODEL,
        "input": "Wind?",
        "max_output_tokens": 300,
        "reasoning": {"effort": "low"},
        "tools": [RESPONSES_TOOL],
        "tool_choice": {"type": "function", "name": "wind"},
        "extra_body": {"thinking_token_budget": 4, **ONLY_X},
    }
    with oai.responses.stream(**request) as stream:
        events = list(stream)
        final = stream.get_final_response()
    assert [event.sequence_number for event in events] == list(range(len(events)))
    assert list(dict.fromkeys(event.type.removeprefix("response.") for event in events)) == [
        "created",
        "in_progress",
        "output_item.added",
        "content_part.added",
        "reasoning_text.delta",
        "reasoning_text.done",
        "content_part.done",
        "output_item.done",
        "function_call_arguments.delta",
        "function_call_arguments.done",
        "completed",
    ]
    for thought, call in (final.output, oai.responses.create(**request).output):
        assert (thought.content[0].text, call.name, call.status) == ("xxxx", "wind", "completed")
        assert fits_schema(json.loads(call.arguments), any_order=True)


def test_a_response_that_is_cut_short_says_so(oai):
    events = list(
        oai.responses.create(
            model=MODEL, input="a", max_output_tokens=5, stream=True, extra_body=ONLY_X
        )
    )
    assert "".join(e.delta for e in events if e.type == "response.output_text.delta") == "xxxxx"
    assert events[-1].type == "response.incomplete"
    response = events[-1].response
    assert response.incomplete_details.reason == "max_output_tokens"
    assert (response.output_text, response.usage.output_tokens) == ("xxxxx", 5)


def test_a_message_streams_thinking_and_a_call(claude):
    request = {
        **ASK,
        "max_tokens": 300,
        "thinking": {"type": "enabled", "budget_tokens": 4},
        "tools": [ANTHROPIC_TOOL],
        "tool_choice": {"type": "any", "disable_parallel_tool_use": True},
        "extra_body": ONLY_X,
    }
    with claude.messages.stream(**request) as stream:
        streamed = stream.get_final_message()
    whole = claude.messages.create(**request)
    for message in (streamed, whole):
        thought, call = message.content
        assert (thought.thinking, call.name, message.stop_reason) == ("xxxx", "wind", "tool_use")
        assert fits_schema(call.input, any_order=True)
    assert streamed.usage.output_tokens == whole.usage.output_tokens
    cut = claude.messages.create(**request | {"max_tokens": whole.usage.output_tokens - 22})
    assert (cut.stop_reason, cut.content[1].input) == ("max_tokens", {})


def test_a_message_says_why_it_stopped(claude):
    def ending(extra=ONLY_X, **options):
        with claude.messages.stream(**ASK, max_tokens=5, extra_body=extra, **options) as stream:
            text = "".join(stream.text_stream)
            message = stream.get_final_message()
        assert message.content[0].text == text
        return text, message.stop_reason, message.stop_sequence

    assert ending() == ("xxxxx", "max_tokens", None)
    assert ending(stop_sequences=["y", "xx"]) == ("", "stop_sequence", "xx")
    assert ending({"logit_bias": {BPE["<|im_end|>"]: 100}}) == ("", "end_turn", None)


def test_a_last_message_from_the_assistant_is_continued(agent, oai, claude):
    prompt = "<|im_start|>user \nHow windy is it?<|im_end|>\n<|im_start|>assistant \nQuite"
    messages = [*QUESTION, {"role": "assistant", "content": "Quite"}]
    request = {"model": MODEL, "messages": messages, "max_tokens": 9}
    chat = oai.chat.completions.create(
        **request, seed=1, extra_body={"continue_final_message": True}
    )
    message = claude.messages.create(**request, extra_body={"seed": 1})
    expected = agent.client.generate(prompt, max_tokens=9, seed=1).text
    assert chat.choices[0].message.content == message.content[0].text == expected


def test_cached_tokens_follow_the_salt(oai, claude):
    long = {"model": MODEL, "messages": [{"role": "user", "content": "z" * 200}], "max_tokens": 1}

    def cached(salt):
        usage = oai.chat.completions.create(**long, extra_body={"cache_salt": salt}).usage
        return usage.prompt_tokens_details.cached_tokens

    assert [cached("a"), cached("a"), cached("b")] == [0, 192, 0]
    usage = claude.messages.create(**long, extra_body={"cache_salt": "a"}).usage
    assert usage.cache_read_input_tokens == 192 and 0 < usage.input_tokens <= 32


def test_context_shift_and_the_error_without_it(start_server, tiny_model):
    server = start_server(tiny_model, "--max-context", 256)
    body = {"prompt": "z" * 300, "max_tokens": 8, "seed": 1}
    refused = post(server, "/v1/completions", body)
    assert (refused.status, refused.json["error"]["code"]) == (400, "context_length_exceeded")
    shifted = post(server, "/v1/completions", body | {"context_shift": True, "keep": 64}).json
    expected = server.client.generate(**body, context_shift=True, keep=64)
    assert shifted["choices"][0]["text"] == expected.text
    assert shifted["usage"]["dropped_tokens"] == expected.usage.dropped_tokens > 0


def test_langchain(agent):
    model = ChatOpenAI(
        base_url=f"http://{agent.http_address}/v1",
        http_client=openai.DefaultHttpxClient(trust_env=False),
        api_key="unused",
        model=MODEL,
        seed=4,
        max_tokens=200,
    )
    question = QUESTION[0]["content"]
    expected = agent.client.generate(messages=QUESTION, seed=4, max_tokens=200)
    answer = model.invoke(question)
    assert answer.content == "".join(c.content for c in model.stream(question)) == expected.text
    assert answer.usage_metadata["output_tokens"] == expected.usage.completion_tokens
    model = model.model_copy(update=NO_THOUGHT)
    assert isinstance(model.with_structured_output(Wind).invoke(question), Wind)

    called = model.bind_tools([Wind], tool_choice="Wind").invoke(question)
    (call,) = called.tool_calls
    assert Wind(**call["args"])
    result = ToolMessage("12", tool_call_id=call["id"])
    later = model.bind_tools([Wind]).invoke([HumanMessage(question), called, result])
    assert later.usage_metadata["input_tokens"] > called.usage_metadata["input_tokens"] + 50


def test_errors_have_each_package_s_types(oai, claude):
    with pytest.raises(openai.NotFoundError, match="this server has"):
        oai.chat.completions.create(**ASK | {"model": "gpt"}, stream=True)
    with pytest.raises(openai.BadRequestError) as refusal:
        oai.chat.completions.create(**ASK, temperature="hot")
    assert (refusal.value.param, refusal.value.type) == ("temperature", "invalid_request_error")
    assert len(refusal.value.request_id) == 32
    with pytest.raises(anthropic.BadRequestError, match="max_tokens") as refusal:
        claude.messages.create(**ASK, max_tokens=-2)
    assert anthropic.types.ErrorResponse(**refusal.value.body).error.type == "invalid_request_error"
    assert len(refusal.value.request_id) == 32


IMAGE = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:"}}]}]


def with_part(kind, **fields):
    return [{"role": "user", "content": [{"type": kind, **fields}]}]


SCREENSHOT = with_part("tool_result", tool_use_id="a", content=[{"type": "image"}])


@pytest.mark.parametrize(
    ("path", "body", "message"),
    [
        ("chat/completions", b"", "the body is not valid JSON"),
        ("chat/completions", b'{"messages": "\xff"}', "not valid JSON in UTF-8, at byte 15"),
        ("chat/completions", b'{"messages": "\\ud800"}', "not valid JSON"),
        ("chat/completions", b"[" * 1_000_000, "nested more than 64 deep"),
        ("chat/completions", [], "the body must be a JSON object"),
        ("chat/completions", {}, "messages is missing"),
        ("chat/completions", {"messages": []}, "no messages"),
        ("chat/completions", {"messages": [*QUESTION, {}]}, "messages[1].role is missing"),
        ("chat/completions", {"messages": [7]}, "messages[0] is a number, but must be an object"),
        ("chat/completions", {"messages": [{}] * 10_001}, "more than the 10000 entries"),
        ("chat/completions", {"messages": IMAGE}, 'messages[0].content[0].type is "image_url"'),
        ("chat/completions", {"messages": with_part("input_audio")}, 'is "input_audio", but'),
        ("chat/completions", {"messages": [QUESTION[0] | {"images": ["a"]}]}, "images is not"),
        ("chat/completions", {"messages": [QUESTION[0] | {"audio": {}}]}, "audio is not"),
        ("completions", {"prompt": "a", "image_data": [{}]}, "image_data is not supported"),
        ("responses", {"input": with_part("input_image")}, 'is "input_image", but'),
        ("responses", {"input": with_part("input_audio")}, 'is "input_audio", but'),
        ("messages", {"messages": with_part("image")}, 'content[0].type is "image", but'),
        ("messages", {"messages": SCREENSHOT}, 'content[0].content[0].type is "image", but'),
        ("messages/count_tokens", {"messages": with_part("image")}, 'is "image", but'),
        ("rerank", {"query": "a", "documents": [{"text": "a", "image": "b"}]}, "image is not"),
        ("chat/completions", ASK | {"n": 0}, "n is 0"),
        ("chat/completions", ASK | {"max_tokens": 1.5}, "max_tokens is 1.5, but must be a whole"),
        ("chat/completions", ASK | {"max_tokens": 2**40}, "whole number of 32 bits"),
        ("chat/completions", ASK | {"top_p": 1e300}, "out of range"),
        ("chat/completions", ASK | {"seed": 2**64}, "whole number of 64 bits"),
        ("chat/completions", ASK | {"logit_bias": {"a": 1}}, "not a token id"),
        ("chat/completions", ASK | {"min_tokens": 4}, "min_tokens is not supported"),
        ("chat/completions", ASK | {"tools": [{"type": "custom"}]}, 'tools[0].type is "custom"'),
        ("chat/completions", ASK | {"guided_regex": "a", "guided_json": {}}, "second output"),
        ("completions", {"prompt": []}, "prompt is empty"),
        ("completions", {"prompt": [1, "a"]}, "prompt[1] is a string"),
        ("completions", {"prompt": ["a", [9999]], "stream": False}, "9999"),
        ("completions", {"prompt": ["a"] * 100, "n": 2}, "number of prompts is over 128"),
        ("completions", {"prompt": "a", "best_of": 2}, "best_of above n"),
        ("completions", {"prompt": "a", "echo": True, "n": 0}, "n is 0"),
        ("responses", {"input": "a", "previous_response_id": "resp_1"}, "nothing is stored"),
        ("responses", {"input": "a", "tools": [{"type": "local_shell"}]}, '"local_shell"'),
        ("messages", {"messages": IMAGE}, '"image_url"'),
        ("messages/count_tokens", {"messages": []}, "no messages"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_names_its_fault(agent, path, body, message):
    response = post(agent, f"/v1/{path}", body)
    assert response.status == 400
    assert message in response.json["error"]["message"]


def test_other_servers_defaults_and_unknown_fields_are_harmless(agent):
    body = {"prompt": "a", "temperature": 0, "max_tokens": 4}
    loose = body | {"top_k": -1, "seed": -1, "min_tokens": 0, "typical_p": 1.0, "stop": None}
    loose |= {"max_tokens": 4.0} | {f"unknown{i}": i for i in range(50_000)}
    answer = post(agent, "/v1/completions", b"\xef\xbb\xbf" + json.dumps(loose).encode())
    assert answer.json["choices"] == post(agent, "/v1/completions", body).json["choices"]
