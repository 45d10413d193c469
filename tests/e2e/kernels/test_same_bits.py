"""The CPU, the CUDA backend and a NumPy program written from the manual give the same bits."""

import numpy as np
import pytest
import ropewalk

from tests.e2e.support.cutting_proxy import A_TOKEN, CuttingProxy
from tests.e2e.support.model_files import succeed
from tests.e2e.support.serving import PATIENCE, SIMULATOR
from tests.e2e.support.tiny_model import write_tiny_model
from tests.reference import numpy_llama

PLACES = {"cpu": {}, "cuda": SIMULATOR | {"ROPEWALK_DEVICE": "cuda"}}
BOTH_WAYS = pytest.mark.parametrize(("first", "second"), [("cuda", "cpu"), ("cpu", "cuda")])
# More than a segment of attention.
PROMPT = np.random.default_rng(0).integers(0, 256, 131).tolist()


@pytest.mark.parametrize(
    ("weights", "kv_type", "width", "hidden"),
    [
        ("Q4_K_M", "f16", 256, 2304),  # a segment of a product has several chunks
        ("Q4_1", "q8_0", 256, 288),
        ("Q8_0", "f32", 64, 96),
        ("Q4_0", "f16", 64, 96),
        ("BF16", "f16", 40, 2100),
        ("F16", "f32", 40, 300),
    ],
)
def test_the_server_equals_the_numpy_program(
    start_server, tmp_path, weights, kv_type, width, hidden
):
    model = tmp_path / "model.gguf"
    floats = write_tiny_model(tmp_path / "floats.gguf", width=width, hidden=hidden)
    succeed("quantize", floats, model, "--type", weights)
    answer = start_server(model, "--kv-type", kv_type).client.generate(
        token_ids=PROMPT,
        max_tokens=8,
        temperature=0.7,
        seed=2**40 + 5,
        ignore_eos=True,
        logprobs=True,
        prompt_logprobs=True,
    )
    ids = PROMPT + answer.token_ids
    rows = numpy_llama.logits(model, ids[:-1], kv_type)
    scored = [numpy_llama.logprobs(row)[token] for row, token in zip(rows, ids[1:], strict=True)]
    assert answer.prompt_logprobs + answer.logprobs == [float(value) for value in scored]
    drawn = [numpy_llama.sample(row, 0.7, answer.seed, i) for i, row in enumerate(rows[-8:])]
    assert answer.token_ids == drawn


@BOTH_WAYS
def test_a_stream_cut_on_one_device_goes_on_exactly_on_the_other(
    start_server, tiny_model, first, second
):
    servers = [
        start_server(tiny_model, "--quantize", "q8_0", env=PLACES[place])
        for place in (first, second)
    ]
    assert [server.client.server_info().device[:3] for server in servers] == [first[:3], second[:3]]
    # Long enough that a server which is read at once has not sent it all in its first message.
    request = {
        "prompt": "the rope",
        "max_tokens": 300,
        "top_logprobs": 2,
        "ignore_eos": True,
        "seed": 1,
    }
    with (
        CuttingProxy(*(server.address for server in servers), lengths=[A_TOKEN]) as proxy,
        ropewalk.Client(proxy.address, timeout=PATIENCE) as client,
    ):
        stream = client.stream(**request)
        list(stream)
    assert stream.resumes == 1
    assert all(server.metric("generated_tokens_total") > 0 for server in servers)
    whole = servers[first != "cpu"].client.generate(**request)
    assert (stream.received.choices, stream.received.fingerprint) == (
        whole.choices,
        whole.fingerprint,
    )


@BOTH_WAYS
def test_a_spill_folder_written_on_one_device_is_hit_on_the_other(
    start_server, tiny_model, tmp_path, first, second
):
    answers = []
    for place in first, second:
        server = start_server(tiny_model, "--spill-dir", tmp_path, env=PLACES[place])
        answers.append(
            server.client.generate(token_ids=PROMPT, max_tokens=4, seed=1, logprobs=True)
        )
        server.stop()
    assert [answer.usage.cached_tokens for answer in answers] == [0, 128]
    assert answers[0].choices == answers[1].choices
