"""What a caller can make the server hold stays within --request-memory."""

import json
from contextlib import ExitStack, suppress

import pytest
import ropewalk

from tests.e2e.support import raw_grpc as raw
from tests.e2e.support.hostile import SWELLING_REQUESTS, half_send, half_send_http
from tests.e2e.support.raw_grpc import GENERATION, RawGrpc, framed
from tests.e2e.support.serving import wait_for

MIB = 1 << 20
BUDGET = 256 * MIB


@pytest.fixture
def tight(start_server, tiny_model):
    return start_server(tiny_model, "--max-context", 1024, env={"ROPEWALK_REQUEST_MEMORY": BUDGET})


@pytest.mark.parametrize("name", SWELLING_REQUESTS)
def test_a_request_that_swells_stays_within_the_budget(tight, name):
    SWELLING_REQUESTS[name](tight, None)
    assert tight.client.generate("a", max_tokens=1).usage.completion_tokens == 1
    tight.check_growth(BUDGET)


def test_half_sent_messages_on_both_ports_share_the_budget_and_leave_room(tight):
    with RawGrpc(tight.address) as client, ExitStack() as sockets:
        streams = [half_send(client, None) for _ in range(100)]
        client.sync()
        refused = [stream for stream in streams if stream in client.ended]
        assert len(refused) >= 70
        assert {client.trailers[stream]["grpc-retry-pushback-ms"] for stream in refused} == {"1000"}
        with suppress(ConnectionError):
            web = sockets.enter_context(half_send_http(tight, None))
            assert web.recv(4096).startswith(b"HTTP/1.1 429")
        assert tight.client.generate("a", max_tokens=1).usage.completion_tokens == 1
    wait_for(lambda: tight.metric("request_memory_used_bytes") < MIB)
    assert len(tight.client.tokenize("b " * 2 * MIB)) == 4 * MIB
    tight.check_growth(BUDGET)


def test_cached_grammars_keep_to_a_part_of_the_budget(start_server, tiny_model):
    server = start_server(tiny_model, "--request-memory", "64MiB")
    for i in range(60):
        server.client.generate("a", regex=f"x{i}[a-z]{{0,20000}}", max_tokens=1)
    server.check_growth(48 * MIB)


def test_freed_tensors_are_kept_only_within_their_quota(start_server, tiny_model):
    server = start_server(tiny_model, "--tensor-memory", "32MiB")
    for i in range(30):
        server.client.apply("iota", shape=[2 * MIB + i * 20_000], type="f32").free()
    server.check_growth(48 * MIB)


def test_answers_that_nobody_reads_count(tight):
    request = framed(b"\x12\x80\x80\x40" + b"b " * (MIB // 2) + b"\x30\x01")  # with token bytes
    with RawGrpc(tight.address) as client:
        for _ in range(120):
            client.send(client.open(GENERATION + "Tokenize"), request, end=True)
        while not client.ended:
            client.sync()
        assert {code for code, _ in client.ended.values()} == {raw.EXHAUSTED}
    tight.check_growth(BUDGET)


def test_what_can_never_fit_says_so_and_has_no_hint(start_server, tiny_model):
    server = start_server(tiny_model, "--request-memory", "16MiB")
    with pytest.raises(ropewalk.ResourceExhaustedError, match="raise --request-memory") as refusal:
        server.client.tokenize("b" * 7 * MIB)
    assert refusal.value.retry_after is None
    response = server.http("/v1/completions", "POST", body=json.dumps({"prompt": "b" * 5 * MIB}))
    assert "raise --request-memory" in response.text and "Retry-After" not in response.headers


def test_the_memory_plan_leaves_room_for_it(start_server, tiny_model):
    budgets = [
        start_server(tiny_model, "--request-memory", size).metric("memory_budget_bytes")
        for size in (100 * MIB, 300 * MIB)
    ]
    assert budgets[0] - budgets[1] == 200 * MIB
