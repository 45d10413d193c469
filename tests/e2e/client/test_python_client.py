"""The Python client, against the real server."""

import gc
import pickle
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
import ropewalk

from tests.e2e.support.client_tools import absent_address

SEEDED = {"max_tokens": 12, "seed": 1, "ignore_eos": True}
MESSAGES = [{"role": "user", "content": "Hello"}]


def test_an_answer_has_the_documented_fields(client):
    out = client.generate("Once", logprobs=True, top_logprobs=2, prompt_logprobs=True, **SEEDED)
    prompt = client.tokenize("Once")
    (model,) = client.list_models()

    assert out.finish_reason == "length"
    assert (out.usage.prompt_tokens, out.usage.completion_tokens) == (len(prompt), 12)
    assert (out.seed, out.model, out.fingerprint) == (1, model.name, model.fingerprint)
    assert len(out.logprobs) == 12 and max(out.logprobs) <= 0
    assert len(out.prompt_logprobs) == len(prompt) - 1
    assert [entry.token_id for entry in out.token_logprobs] == out.token_ids
    assert all(e.top[0].logprob >= max(e.top[1].logprob, e.logprob) for e in out.token_logprobs)
    assert pickle.loads(pickle.dumps((out, model))) == (out, model)


def test_every_form_of_input_reaches_the_same_tokens(client):
    ids = client.tokenize("Once")
    expected = client.generate("Once", **SEEDED).token_ids
    for given in (ids, tuple(ids), iter(ids), np.array(ids)):
        assert client.generate(token_ids=given, **SEEDED).token_ids == expected

    chat_ids = client.tokenize(messages=MESSAGES)
    assert len(client.tokenize(messages=MESSAGES, add_generation_prompt=False)) < len(chat_ids)
    by_ids = client.generate(token_ids=chat_ids, **SEEDED)
    assert client.generate(messages=MESSAGES, **SEEDED).token_ids == by_ids.token_ids


def test_zero_is_sent_rather_than_taken_for_the_default(client):
    greedy = client.generate("Once", temperature=0, top_logprobs=1, logprobs=True, **SEEDED)
    assert greedy.token_ids == [entry.top[0].token_id for entry in greedy.token_logprobs]
    assert client.generate("Once", seed=0, max_tokens=1).seed == 0
    assert client.generate("Once", max_tokens=0).token_ids == []


def test_one_stop_string_is_not_read_as_its_characters(client):
    (token,) = client.tokenize("a", add_special_tokens=False)
    forced = {"logit_bias": {token: 100}, "temperature": 0, "max_tokens": 3}
    assert client.generate("x", stop="ab", **forced).text == "aaa"
    assert client.generate("x", stop=["b", "aa"], **forced).finish_reason == "stop"


def test_the_pieces_of_a_stream_add_up_to_the_answer(client):
    request = {"prompt": "Once", "n": 3, "logprobs": True, "prompt_logprobs": True, **SEEDED}
    whole = client.generate(**request)
    stream = client.stream(**request)
    pieces = list(stream)

    assert [choice.index for choice in whole.choices] == [0, 1, 2]
    assert "".join(piece.text for piece in pieces) == whole.text
    assert {piece.seed for piece in pieces} == {1}
    assert stream.received.choices == whole.choices
    assert stream.received.prompt_logprobs == whole.prompt_logprobs
    assert stream.result().usage.completion_tokens == 36


def test_a_stream_resumes_from_what_it_received(client):
    request = {"prompt": "Once", "max_tokens": 200, "ignore_eos": True}
    with client.stream(**request) as stream:
        next(piece for piece in stream if piece.token_ids)
    got = stream.received
    whole = client.generate(**request, seed=got.seed)

    rest = client.generate(
        **request, seed=got.seed, fingerprint=got.fingerprint, resume_token_ids=got.token_ids
    )
    assert got.token_ids + rest.token_ids == whole.token_ids
    assert got.text + rest.text == whole.text
    assert list(stream) == []


def test_a_stream_outlives_its_dropped_client(client):
    stream = ropewalk.Client(client.address).stream("Once", **SEEDED)
    gc.collect()
    assert len(stream.result().token_ids) == 12


def test_threads_share_a_client(client):
    def ask(seed):
        return client.generate("Once", **SEEDED | {"seed": seed}).token_ids

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(ask, range(8))) == [ask(seed) for seed in range(8)]


def test_text_survives_a_round_trip(client):
    text = "naïve 日本語 🙂\n"
    assert client.detokenize(client.tokenize(text, add_special_tokens=False)) == text


@pytest.mark.parametrize(
    ("options", "kind", "code", "named"),
    [
        ({"temperature": np.nan}, ropewalk.InvalidArgumentError, "INVALID_ARGUMENT", "temperature"),
        ({"max_tokens": 2**40}, ropewalk.InvalidArgumentError, "INVALID_ARGUMENT", "max_tokens"),
        ({"model": "other"}, ropewalk.NotFoundError, "NOT_FOUND", "other"),
        ({"fingerprint": "x"}, ropewalk.FailedPreconditionError, "FAILED_PRECONDITION", "finger"),
        ({"timeout": 0}, ropewalk.DeadlineExceededError, "DEADLINE_EXCEEDED", "(?i)deadline"),
    ],
)
def test_errors_are_typed_and_carry_their_code(client, options, kind, code, named):
    for call in (client.generate, lambda *args, **kw: client.stream(*args, **kw).result()):
        with pytest.raises(kind, match=named) as caught:
            call("Once", **options)
        assert pickle.loads(pickle.dumps(caught.value)).code == grpc.StatusCode[code]


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({}, "exactly one"),
        ({"prompt": "a", "token_ids": [1]}, "exactly one"),
        ({"prompt": "a", "temprature": 1}, "temprature"),
        ({"prompt": "a", "top_k": "many"}, "top_k"),
        ({"prompt": "a", "template_variables": {}}, "messages"),
    ],
)
def test_wrong_arguments_are_named(client, arguments, named):
    with pytest.raises(TypeError, match=named):
        client.generate(**arguments)


def test_a_message_with_unknown_keys_is_refused(client):
    with pytest.raises(ropewalk.InvalidArgumentError, match=r"messages\[0\]"):
        client.generate(messages=[{"role": "user", "text": "Hello"}])


def test_a_server_that_is_not_there_is_named():
    with absent_address() as address, ropewalk.Client(address) as absent:
        with pytest.raises(ropewalk.UnavailableError, match=address):
            absent.server_info()
        with pytest.raises(ropewalk.DeadlineExceededError, match=address):
            absent.wait_until_ready(timeout=0.2)


def test_content_parts_are_refused_by_name(client):
    parts = [{"type": "image_url", "image_url": {"url": "data:,"}}]
    with pytest.raises(ropewalk.InvalidArgumentError, match="images and audio"):
        client.generate(messages=[{"role": "user", "content": parts}])
