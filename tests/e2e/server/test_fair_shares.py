"""Whatever one key does, another is served."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import numpy as np
import pytest
import ropewalk

from tests.e2e.support.hostile import (
    FOREVER,
    MIB,
    NARROW,
    client_of,
    half_send,
    keep_running,
    long_op,
    withstand_siege,
)
from tests.e2e.support.raw_grpc import GENERATION, RawGrpc
from tests.e2e.support.serving import PATIENCE, force, wait_for
from tests.e2e.support.tiny_model import KV_BYTES_PER_TOKEN

CONTEXT = 512
ONE_CONTEXT = ["--max-context", CONTEXT, "--kv-cache-size", KV_BYTES_PER_TOKEN * CONTEXT]


@pytest.fixture
def shared(start_server, tiny_model, tmp_path):
    """Starts a server, and returns it with a client for each of two keys."""
    (tmp_path / "keys").write_text("hog hog\nplain plain\nvip vip priority\n")
    with ExitStack() as clients:

        def start(*flags):
            server = start_server(tiny_model, "--api-keys-file", tmp_path / "keys", *flags)
            hog, plain = (clients.enter_context(client_of(server, key)) for key in ("hog", "plain"))
            return server, hog, plain

        yield start


def is_served(client, **options):
    return (
        client.generate("a" * 100, max_tokens=50, **force(98), **options, timeout=20).text
        == "b" * 50
    )


@pytest.mark.parametrize("priority", [1, 2**31 - 1])
def test_priority_orders_only_a_keys_own_requests(shared, priority):
    server, _, plain = shared()
    with keep_running(server, "hog", prompt="a", n=64, priority=priority):
        assert is_served(plain)


def test_the_keys_file_can_let_a_priority_outrank_others(shared):
    server, _, plain = shared("--max-sequences", 2)
    with (
        keep_running(server, "vip", prompt="a", n=2, priority=1),
        pytest.raises(ropewalk.DeadlineExceededError),
    ):
        plain.generate("a", max_tokens=1, timeout=1)


@pytest.mark.parametrize("keys", [True, False])
@pytest.mark.parametrize(
    "flags", [ONE_CONTEXT, [*ONE_CONTEXT[:2], "--max-sequences", 1]], ids=["pool", "place"]
)
def test_a_short_request_gets_past_an_endless_one(shared, start_server, tiny_model, keys, flags):
    if keys:
        server, _, plain = shared(*flags)
    else:
        server = start_server(tiny_model, *flags)
        plain = server.client
    with keep_running(server, "hog" if keys else None, token_ids=[1] * CONTEXT):
        assert is_served(plain)


def test_hard_formats_delay_only_their_own_key(shared):
    server, hog, plain = shared()

    def compile_one(number):
        with suppress(ropewalk.InvalidArgumentError):
            hog.generate("a", regex=f".*a.{{{40 + number}}}")

    with ThreadPoolExecutor(50) as pool:
        calls = [pool.submit(compile_one, number) for number in range(50)]
        wait_for(lambda: server.metric("calls_open") + sum(call.done() for call in calls) >= 50)
        assert is_served(plain)
        assert sum(call.done() for call in calls) < 45


def test_unread_streams_take_only_their_keys_places(shared):
    server, _, plain = shared("--max-streams", 9)
    with client_of(server, "hog", channel_options=NARROW) as hog, ExitStack() as streams:
        for _ in range(9):
            with suppress(ropewalk.ResourceExhaustedError):
                next(streams.enter_context(hog.stream("a", top_logprobs=20, **FOREVER)))
        assert is_served(plain)


def test_half_sent_messages_take_only_their_keys_memory(shared):
    server, _, plain = shared("--request-memory", 256 * MIB)
    with RawGrpc(server.address) as hog:
        for _ in range(40):
            half_send(hog, "hog")
        assert len(plain.tokenize("b " * (MIB // 2))) == MIB


def test_open_calls_take_only_their_keys_connections(start_server, tiny_model, tmp_path):
    (tmp_path / "keys").write_text("hog hog\nplain plain\n")
    server = start_server(
        tiny_model, "--api-keys-file", tmp_path / "keys", launcher=["prlimit", "--nofile=128"]
    )
    with ExitStack() as connections:
        for _ in range(100):
            connections.enter_context(RawGrpc(server.address)).open(GENERATION + "Generate", "hog")
        assert is_served(connections.enter_context(client_of(server, "plain")))


def test_long_ops_take_only_their_keys_workers(shared):
    server, hog, plain = shared()
    with ThreadPoolExecutor(8) as pool:
        calls = [pool.submit(long_op, hog, PATIENCE) for _ in range(8)]
        wait_for(
            lambda: any(call.done() for call in calls) or server.metric("tensor_calls_waiting") >= 4
        )
        ones = plain.tensor(np.ones((300, 300), np.float32))
        assert plain.apply("sum", ones @ ones, timeout=20).item() == 300**3
        assert not any(call.done() for call in calls)
        hog.close()


@pytest.mark.parametrize("how", ["put", "op"])
def test_tensors_take_only_their_keys_memory(shared, how):
    _, hog, plain = shared("--tensor-memory", 16 * MIB)
    block = np.ones(MIB // 4, np.float32)
    held = []
    with pytest.raises(ropewalk.ResourceExhaustedError, match="quota"):
        while True:
            held.append(
                hog.tensor(block)
                if how == "put"
                else hog.apply("iota", shape=block.shape, type="f32")
            )
    assert plain.apply("sum", plain.tensor(block)).item() == block.size


def test_an_ordinary_key_withstands_every_kind_at_once(start_server, tiny_model, tmp_path):
    withstand_siege(start_server, tiny_model, tmp_path, seconds=15, seed=1)
