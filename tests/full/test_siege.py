"""Hostile callers for twenty minutes, and those that take a minute to be dropped.

ROPEWALK_SOAK_SECONDS changes the first time.
"""

import os
from contextlib import ExitStack

import pytest

from tests.e2e.support import raw_grpc as raw
from tests.e2e.support.hostile import half_send, withstand_siege
from tests.e2e.support.raw_grpc import GENERATION, TENSORS, RawGrpc, framed
from tests.e2e.support.serving import Server, wait_for
from tests.e2e.support.tiny_model import write_tiny_model


@pytest.fixture
def start_server():
    with ExitStack() as stack:
        yield lambda *args, **options: stack.enter_context(Server(*args, **options))


def test_an_ordinary_key_withstands_a_long_siege(start_server, tmp_path):
    seconds = float(os.environ.get("ROPEWALK_SOAK_SECONDS", 1200))
    withstand_siege(
        start_server, write_tiny_model(tmp_path / "tiny.gguf"), tmp_path, seconds, seed=2
    )


def test_stalled_readers_and_senders_are_dropped(start_server, tmp_path):
    server = start_server(write_tiny_model(tmp_path / "tiny.gguf"))
    with RawGrpc(server.address) as client:
        unread = client.open(GENERATION + "GenerateStream")
        client.send(unread, framed(b"\x12\x01a\x48\x01\x58\x14"), end=True)  # with 20 top tokens
        silent = [
            half_send(client, None),
            client.open(TENSORS + "Put"),
            client.open(GENERATION + "Embed"),
        ]
        idle = client.open("/inference.GRPCInferenceService/ModelStreamInfer")
        assert [client.wait(stream)[0] for stream in silent] == [raw.DEADLINE_EXCEEDED] * 3
        assert client.wait(unread) == (None, 8)  # reset, with CANCEL
        wait_for(lambda: server.metric("calls_open") == 0)
        server.wait_until_idle()
        client.sync()
        assert idle not in client.ended
