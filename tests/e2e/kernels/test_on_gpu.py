"""The server on a GPU (the simulator, unless TEST_REAL_GPU=1) beside itself on the CPU."""

import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.e2e.support.serving import ANY_GPU, REAL_GPU, Server
from tests.e2e.support.tiny_bert import write_tiny_bert

GREEDY = {"max_tokens": 8, "temperature": 0, "logprobs": True, "ignore_eos": True}


@pytest.fixture(scope="module")
def gpu_server(tiny_model):
    with Server(tiny_model, "--device", "auto", env=ANY_GPU) as running:
        yield running


def test_auto_takes_the_gpu_once_it_has_passed_its_check(gpu_server):
    info = gpu_server.client.server_info()
    assert info.device == "cuda:0", gpu_server.log
    assert (info.gpu_name != "SIMT executor") == REAL_GPU
    assert re.search(r"cuda:0 .* agrees with the CPU in \d+ checks", gpu_server.log)
    used, size = map(gpu_server.metric, ["device_memory_used_bytes", "device_memory_bytes"])
    assert 64 << 20 < used < size


def test_an_answer_is_the_cpus_and_comes_from_graphs(gpu_server, client):
    steps = gpu_server.metric("step_duration_seconds_count")
    answer, expected = (each.generate("the", **GREEDY) for each in (gpu_server.client, client))
    assert (answer.choices, answer.fingerprint) == (expected.choices, expected.fingerprint)
    steps = gpu_server.metric("step_duration_seconds_count") - steps
    assert steps + gpu_server.metric("draft_tokens_accepted_total") == GREEDY["max_tokens"]
    assert gpu_server.metric("gpu_launch_lists_total", started="graph") >= 5
    assert gpu_server.metric("gpu_graphs_total", outcome="failed") == 0


def test_streams_keep_their_bits_beside_each_other_and_tensor_work(gpu_server):
    def generate(seed):
        options = GREEDY | {"temperature": 1, "top_p": 0.9, "seed": seed}
        return gpu_server.client.generate("a rope " * seed, **options).choices

    def multiply(scale):
        ones = np.ones((8, 8), np.float32)
        return gpu_server.client.apply("linear", ones * scale, ones).numpy()[0, 0]

    seeds = range(1, 7)
    alone = list(map(generate, seeds))
    with ThreadPoolExecutor(12) as pool:
        together, products = pool.map(generate, seeds), pool.map(multiply, seeds)
        assert list(together) == alone
        assert list(products) == [8 * seed for seed in seeds]


def test_an_encoder_gives_the_cpus_bits(start_server, tmp_path):
    folder = write_tiny_bert(tmp_path)
    servers = start_server(folder, "--device", "cuda", env=ANY_GPU), start_server(folder)
    texts = ["the ropewalk", "a b c, walking? " * 12]
    found, expected = (server.client.embed(texts).vectors for server in servers)
    assert found.tobytes() == expected.tobytes()


@pytest.mark.skipif(not REAL_GPU, reason="four billion threads are too many for the simulator")
def test_a_tensor_op_reaches_past_four_gibibytes(start_server):
    client = start_server("none", "--device", "cuda", "--tensor-memory", "6GiB").client
    rows = client.apply("iota", shape=[129, 1 << 25], type="u8", axis=0)
    corner = client.apply("slice", rows, start_indices=[127, (1 << 25) - 1], lengths=[2, 1])
    assert corner.numpy().tolist() == [[127], [128]]
