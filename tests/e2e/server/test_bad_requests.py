"""A bad request gets an error that names the cause, and the server lives on."""

import math

import grpc
import pytest
import ropewalk

from tests.e2e.support.serving import force
from tests.e2e.support.tiny_model import CONTEXT, ROWS, write_tiny_model

HELLO = [{"role": "user", "content": "hello"}]

INVALID = {
    "temperature is nan": {"temperature": math.nan},
    "temperature is -1": {"temperature": -1},
    "top_k is -2": {"top_k": -2},
    "top_p is 0": {"top_p": 0},
    "min_p is 2": {"min_p": 2},
    "repetition_penalty is 0": {"repetition_penalty": 0},
    "presence_penalty is 3": {"presence_penalty": 3},
    "frequency_penalty is inf": {"frequency_penalty": math.inf},
    "logit_bias has token id -1": {"logit_bias": {-1: 1}},
    "logit_bias has more than": {"logit_bias": dict.fromkeys(range(16385), 1)},
    "max_tokens is -1": {"max_tokens": -1},
    "top_logprobs is 21": {"top_logprobs": 21},
    "n is 0": {"n": 0},
    "n is 129": {"n": 129},
    "stop has more than the 64": {"stop": ["x"] * 65},
    r"stop\[1\] has 257 bytes": {"stop": ["x", "x" * 257]},
    "stop_token_ids has token id 9999": {"stop_token_ids": [9999]},
    "stop_token_ids has more than": {"stop_token_ids": [1] * 257},
    "resume_token_ids has token id -5": {"resume_token_ids": [-5]},
    "one choice, but n is 2": {"resume_token_ids": [1], "n": 2},
    "stops after 2": {"resume_token_ids": list(b"abc"), "stop": "b"},
    "prompt is empty": {"prompt": ""},
    f"prompt has {CONTEXT + 1} tokens": {"prompt": "x" * (CONTEXT + 1)},
    f"token id {ROWS}": {"prompt": None, "token_ids": [1, ROWS]},
    "no messages": {"prompt": None, "messages": []},
    "messages has more than": {"prompt": None, "messages": HELLO * 10_001},
    "has no role": {"prompt": None, "messages": [{"role": "", "content": "x"}]},
}


@pytest.mark.parametrize("complaint", INVALID)
def test_an_invalid_field_is_named(client, complaint):
    request = {"prompt": "a", "max_tokens": 5} | INVALID[complaint]
    with pytest.raises(ropewalk.InvalidArgumentError, match=complaint):
        client.generate(**request)
    with pytest.raises(ropewalk.InvalidArgumentError, match=complaint):
        next(client.stream(**request))
    assert client.generate("a", max_tokens=1, **force(98)).text == "b"


def test_a_long_name_gets_a_short_valid_error(client):
    with pytest.raises(ropewalk.NotFoundError, match='this server has "tiny"') as error:
        client.generate("a", model="x" + "é" * 500_000)
    assert len(error.value.message) < 200 and "\ufffd" not in error.value.message
    assert client.tokenize("a", model="tiny") == [97]


def test_a_template_that_quotes_the_request_gets_a_short_error(start_server, tmp_path):
    template = "{{ raise_exception('refused: ' + messages[0].content) }}"
    client = start_server(write_tiny_model(tmp_path / "m.gguf", template=template)).client
    with pytest.raises(ropewalk.InvalidArgumentError, match="refused: ") as error:
        client.generate(messages=[{"role": "user", "content": "\n€" * 50_000}])
    assert len(error.value.message.encode()) <= 515


def test_another_fingerprint_is_refused(client, start_server, tiny_model):
    ours = client.list_models()[0].fingerprint
    other = start_server(tiny_model, "--kv-type", "f32").client
    with pytest.raises(ropewalk.FailedPreconditionError, match=ours):
        other.generate("a", fingerprint=ours)


@pytest.mark.parametrize("token_id", [-1, ROWS])
def test_detokenize_checks_ids(client, token_id):
    with pytest.raises(ropewalk.InvalidArgumentError, match=rf"token_ids\[1\] is {token_id}"):
        client.detokenize([97, token_id])


@pytest.mark.parametrize("rpc", ["Generate", "GenerateStream", "Tokenize"])
@pytest.mark.parametrize(
    ("payload", "complaint"),
    [(b"", "no input"), (b"\xff\xff", "not a valid"), (b"\x12\x01\xf0", "must be UTF-8")],
)
def test_a_broken_message(server, rpc, payload, complaint):
    with grpc.insecure_channel(server.address) as channel, pytest.raises(grpc.RpcError) as error:
        list(channel.unary_stream(f"/ropewalk.v1.GenerationService/{rpc}")(payload))
    assert error.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert complaint in error.value.details()


def test_the_request_size_limit(client):
    with pytest.raises(ropewalk.ResourceExhaustedError, match=str(8 << 20)):
        client.generate("x" * (8 << 20))
    with pytest.raises(ropewalk.NotFoundError):
        client.generate("x" * (7 << 20), model="other")
