"""`ropewalk verify` and the Verify call, on right answers and on forged ones."""

import copy
import json
from dataclasses import replace

import pytest
import ropewalk
from google.protobuf import json_format
from ropewalk import _requests

from tests.e2e.support.model_files import fail, succeed
from tests.e2e.support.serving import SIMULATOR, environment

ASKED = {"prompt": "the rope", "max_tokens": 40, "ignore_eos": True}
CHAT = [{"role": "user", "content": "the rope"}]
SCHEMA = {"type": "object", "properties": {"a": {"type": "integer"}}, "required": ["a"]}


def with_choice(answer, index=0, **changes):
    choices = list(answer.choices)
    choices[index] = replace(choices[index], **changes)
    return replace(answer, choices=choices)


def with_token(ids, index):
    return [*ids[:index], (ids[index] + 1) % 256, *ids[index + 1 :]]


@pytest.fixture
def files(tmp_path):
    def write(request, answer, encoding="utf-8"):
        paths = tmp_path / "request.json", tmp_path / "answer.json"
        for path, value in zip(paths, (request, answer), strict=True):
            path.write_text(value if isinstance(value, str) else json.dumps(value), encoding)
        return paths

    return write


@pytest.mark.parametrize(
    "options",
    [
        ASKED | {"max_tokens": 700, "logprobs": True},
        ASKED | {"n": 3, "top_k": 20, "top_p": 0.9, "min_p": 0.01, "top_logprobs": 2},
        ASKED | {"repetition_penalty": 1.4, "frequency_penalty": 0.5, "logit_bias": {97: 3}},
        ASKED | {"stop": ["a"], "logit_bias": {97: 3}, "max_tokens": 400},
        ASKED | {"resume_token_ids": [5, 6, 7]},
        {"prompt": "a", "temperature": 1.5, "max_tokens": 3000},
        {"messages": CHAT, "json_schema": SCHEMA, "max_tokens": 60},
        {"prompt": "a", "regex": "[a-f]{300}"},
    ],
    ids=["long", "choices", "penalties", "stop", "resumed", "end token", "schema", "regex"],
)
def test_a_right_answer_passes_and_any_changed_token_is_named(client, options):
    answer = client.generate(**options, seed=11)
    verdict = client.verify(answer, **options)
    assert verdict, verdict
    assert (verdict.tokens, verdict.fingerprint) == (
        answer.usage.completion_tokens,
        answer.fingerprint,
    )
    last = len(answer.choices) - 1
    ids = answer.choices[last].token_ids
    for index in 0, len(ids) // 2, len(ids) - 1:
        verdict = client.verify(
            with_choice(answer, last, token_ids=with_token(ids, index)), **options
        )
        assert not verdict
        assert (verdict.choice, verdict.token_index, verdict.expected_token_id) == (
            last,
            index,
            ids[index],
        )


def test_an_answer_takes_a_few_steps_and_not_one_a_token(start_server, tiny_model):
    server = start_server(tiny_model)
    options = ASKED | {"max_tokens": 500}
    answer = server.client.generate(**options)
    before = server.metric("step_duration_seconds_count")
    assert server.client.verify(answer, **options)
    assert server.metric("step_duration_seconds_count") - before == 2


def test_what_else_an_answer_says_must_be_right_too(client):
    answer = client.generate(**ASKED, seed=1)
    ids = answer.token_ids
    for changes, words in [
        ({"token_ids": ids[:30]}, "token 30 is missing"),
        ({"token_ids": [*ids, 5]}, "token 40 is 5, but the output ends"),
        ({"token_ids": [*ids[:7], 10**6]}, "token 7 is 1000000"),
        ({"token_ids": [-1]}, "token 0 is -1"),
        ({"text": answer.text + "!"}, "the text is not"),
        ({"reasoning": "Hm."}, "the reasoning is not"),
        ({"tool_calls": [ropewalk.ToolCall(name="pay")]}, "tool calls"),
        ({"finish_reason": "stop"}, "the finish reason is not"),
    ]:
        assert words in client.verify(with_choice(answer, **changes), **ASKED).difference
    start = with_choice(answer, token_ids=ids[:30], text="", finish_reason=None)
    assert client.verify(start, **ASKED).tokens == 30


def test_another_seed_is_caught_wherever_it_stands(client):
    answer = client.generate(**ASKED, seed=1)
    assert client.verify(replace(answer, seed=2), **ASKED).token_index is not None
    assert client.verify(answer, **ASKED, seed=2).token_index is not None
    assert "the seed is 2" in client.verify(replace(answer, seed=2), **ASKED, seed=1).difference


def test_another_quantization_is_caught_under_a_copied_fingerprint(start_server, tiny_model):
    ours, theirs = (
        start_server(tiny_model, "--quantize", kind).client for kind in ("q8_0", "q4_0")
    )
    fingerprint = ours.generate(**ASKED).fingerprint
    answer = theirs.generate(**ASKED, seed=1)
    with pytest.raises(ropewalk.FailedPreconditionError, match="fingerprint"):
        ours.verify(answer, **ASKED)
    assert ours.verify(replace(answer, fingerprint=fingerprint), **ASKED).expected_token_id
    forced = ASKED | {"logit_bias": {97: 100}, "logprobs": True}
    answer = replace(theirs.generate(**forced), fingerprint=fingerprint)
    assert "token 0 has the log-probability" in ours.verify(answer, **forced).difference


@pytest.mark.parametrize(
    ("route", "body"),
    [
        ("chat/completions", {"messages": CHAT, "max_tokens": 20, "n": 2, "logprobs": True}),
        ("completions", {"prompt": "the"}),
        ("completions", {"prompt": ["the", "a"], "echo": True, "logprobs": 1, "n": 2}),
    ],
)
def test_an_openai_answer_is_checked_by_both_clients(server, files, route, body):
    body = body | {"return_token_ids": True, "ignore_eos": True}
    headers = {"Content-Type": "application/json"}
    answer = json.loads(
        server.http(f"/v1/{route}", "POST", body=json.dumps(body), headers=headers).text
    )
    assert server.client.verify(answer, openai_request=body)
    assert "verified" in succeed("verify", *files(body, answer), "--server", server.address)
    forged = copy.deepcopy(answer)
    forged["choices"][-1]["token_ids"] = with_token(answer["choices"][-1]["token_ids"], 9)
    error = fail("verify", *files(body, forged), "--server", server.address)
    assert f"choice {len(answer['choices']) - 1} differs: token 9 is" in error
    del forged["choices"][0]["token_ids"]
    assert "return_token_ids" in fail("verify", *files(body, forged), "--server", server.address)


@pytest.mark.parametrize("seed", [0, 2**63 + 1])
def test_a_cpu_with_no_server_audits_a_gpus_answer(start_server, tiny_model, files, seed):
    flags = "--quantize", "q8_0", "--kv-type", "q8_0"
    gpu = start_server(tiny_model, *flags, "--device", "cuda", "--model-name", "far", env=SIMULATOR)
    request = _requests.generate_request(
        None, {"messages": CHAT, "model": "far", "max_tokens": 12, "logprobs": True, "seed": seed}
    )
    reply = gpu.client._call("GenerationService", "Generate", request, None)
    request.sampling.ClearField("seed")
    for encoding, snake_case in ("utf-8-sig", False), ("utf-16", True):
        texts = [
            json_format.MessageToJson(each, preserving_proto_field_name=snake_case)
            for each in (request, reply)
        ]
        command = "verify", *files(*texts, encoding), "--model", tiny_model, "--device", "cpu"
        assert "verified 12 tokens" in succeed(*command, *flags, env=environment())
    assert "fingerprint" in fail(*command, env=environment())


def test_what_generate_prints_is_an_answer(server, files):
    at = "--server", server.address
    printed = succeed("generate", "the", "--max-tokens", 9, "--logprobs", "--json", *at)
    assert "verified" in succeed("verify", *files({"prompt": "the", "max_tokens": 9}, printed), *at)


def test_files_that_are_no_exchange_get_a_message_that_says_why(server, files):
    answer = {"choices": [{"token_ids": [1]}]}
    for request, reply, words in [
        (answer, {"prompt": "a"}, "the request comes first"),
        ("{", answer, "request.json"),
        ({"prompt": "a"}, "[]", "answer.json must hold a JSON object"),
        ({"promt": "a"}, answer, "is not a GenerateRequest"),
        ({"prompt": "a", "n": 2}, answer, "has 1 choices, but the request asks for 2"),
        ({"prompt": "a", "n": 0}, {"choices": []}, "n is 0"),
        ({"prompt": "a"}, {"choices": [{"token_ids": ["x"]}]}, "choices[0].token_ids[0]"),
        ({"prompt": "a"}, {"choices": [{"token_ids": [1], "logprobs": [0, 0]}]}, "2 log-prob"),
        ({"prompt": "a"}, {"choices": [{"token_ids": [1], "index": 3}]}, "has the index 3"),
        ({"messages": 5}, answer, "messages"),
        ({"prompt": []}, answer | {"object": "text_completion"}, "prompt"),
    ]:
        assert words in fail("verify", *files(request, reply), "--server", server.address)
