"""Clients that leave, dawdle, crowd in or run out of time."""

import contextlib
import itertools
import json
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import ropewalk

from tests.e2e.support.serving import ENDLESS, force, wait_for
from tests.e2e.support.tiny_model import CONTEXT


@pytest.mark.parametrize("rpc", ["Generate", "GenerateStream"])
def test_a_client_that_leaves_frees_its_pages(start_server, tiny_model, rpc):
    server = start_server(tiny_model)
    with ThreadPoolExecutor(1) as pool, ropewalk.Client(server.address) as client:
        stream = rpc == "GenerateStream"
        pool.submit(
            lambda: list(client.stream(**ENDLESS)) if stream else client.generate(**ENDLESS)
        )
        wait_for(lambda: server.metric("kv_cache_usage_ratio") > 0)
    wait_for(lambda: server.metric("requests_total", rpc=rpc, outcome="cancelled") == 1)
    server.wait_until_idle()
    assert server.metric("requests_total") == 1


def test_leaving_in_prefill_or_in_the_queue(start_server, tiny_model):
    server = start_server(tiny_model, "--max-sequences", 1, "--max-batch-tokens", 1)
    prefilling = server.client.stream(token_ids=[97] * (CONTEXT - 1))
    wait_for(lambda: server.metric("sequences_running") == 1)
    with server.client.stream("a"):
        wait_for(lambda: server.metric("sequences_waiting") == 1)
    wait_for(lambda: server.metric("sequences_waiting") == 0)
    prefilling.close()
    server.wait_until_idle()
    assert server.metric("time_to_first_token_seconds_count") == 0
    assert server.metric("batch_tokens_sum") < CONTEXT - 1


def test_a_stop_string_ends_the_sequence(start_server, tiny_model):
    server = start_server(tiny_model)
    assert server.client.generate("a", stop="bb", **force(98)).token_ids == [98, 98]
    server.wait_until_idle()
    assert server.metric("generated_tokens_total") == 2
    assert server.metric("batch_tokens_sum") < 1000


def test_a_deadline_ends_the_request(start_server, tiny_model):
    server = start_server(tiny_model)
    server.client.server_info()
    with pytest.raises(ropewalk.DeadlineExceededError):
        server.client.generate(**ENDLESS, timeout=1)
    wait_for(lambda: server.metric("requests_total", outcome="deadline_exceeded") == 1)
    server.wait_until_idle()


def test_a_full_queue_refuses_all_of_a_request(start_server, tiny_model):
    server = start_server(tiny_model, "--max-sequences", 2, "--max-queue", 2)
    with pytest.raises(ropewalk.ResourceExhaustedError, match="--max-queue"):
        server.client.generate(**ENDLESS)
    server.wait_until_idle()
    assert len(server.client.generate("a", n=4, max_tokens=1).choices) == 4


def test_a_reader_that_stops_stalls_only_itself(start_server, tiny_model):
    server = start_server(tiny_model, "--prompt-lookup", "off")  # so that a row is a token
    request = {"prompt": "a", "seed": 1, "top_logprobs": 20, "ignore_eos": True, "max_tokens": 3000}
    small_window = {"grpc.http2.bdp_probe": 0, "grpc.http2.lookahead_bytes": 1024}
    with ropewalk.Client(server.address, channel_options=small_window) as slow:
        stream = slow.stream(**request)
        next(stream)
        expected = server.client.generate(**request)
        assert server.metric("sequences_running") + server.metric("sequences_waiting") == 1
        assert server.metric("batch_tokens_sum") < 2 * request["max_tokens"]
        assert stream.result().choices == expected.choices


def test_calls_near_their_deadlines_are_counted_once(start_server, tiny_model):
    server = start_server(tiny_model, "--log-format", "json")
    rng, numbers = random.Random(0), itertools.count()

    def succeeds(timeout):
        with contextlib.suppress(ropewalk.DeadlineExceededError):
            options = {"timeout": timeout, "metadata": {"x-request-id": str(next(numbers))}}
            return len(server.client.generate("a", max_tokens=1, **options).token_ids) == 1
        return False

    with ThreadPoolExecutor(8) as pool:
        start = time.monotonic()
        assert all(pool.map(succeeds, [None] * 200))
        latency = (time.monotonic() - start) / 200 * 8
        answered = 200 + sum(pool.map(succeeds, [rng.uniform(0, 2) * latency for _ in range(5000)]))
    server.wait_until_idle()
    wait_for(lambda: server.metric("calls_open") == 0)
    # A call can expire before it arrives, or after it is answered.
    assert answered <= server.metric("requests_total", outcome="ok")
    counted = server.metric("requests_total")
    server.stop()
    ended = [json.loads(line)["request_id"] for line in server.log.splitlines() if '"rpc"' in line]
    assert len(set(ended)) == len(ended) >= counted and len(ended) <= 5200


def test_large_requests_hold_up_nothing_else(start_server, tiny_model):
    server = start_server(tiny_model)
    messages = [{"role": "user", "content": "the rain in " * 150_000}]
    with ThreadPoolExecutor(8) as pool:
        large = [pool.submit(server.client.generate, messages=messages) for _ in range(8)]
        wait_for(lambda: any(call.done() for call in large))
        with ropewalk.Client(server.address) as other:
            assert other.stream("a", max_tokens=3, **force(98)).result().text == "bbb"
        assert server.http("/readyz").status == 200
        assert not all(call.done() for call in large)
        assert all("prompt has" in str(call.exception()) for call in large)


def test_large_answers(start_server, tiny_model):
    server = start_server(tiny_model)
    request = {"prompt": "a", "n": 64, "max_tokens": 300, "top_logprobs": 20, "ignore_eos": True}
    default_limit = {"grpc.max_receive_message_length": 4 << 20}
    with ropewalk.Client(server.address, channel_options=default_limit) as client:
        assert client.stream(**request).result().usage.completion_tokens == 64 * 300
        with pytest.raises(ropewalk.ResourceExhaustedError, match="larger than max") as refusal:
            client.generate(**request)
    assert refusal.value.retry_after is None
    assert server.metric("requests_total", rpc="Generate") == 1
