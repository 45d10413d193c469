"""The gRPC port below the level of messages."""

import gzip
import re
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import grpc
import pytest
import ropewalk
from google.protobuf import descriptor_pool
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from tests.e2e.support import raw_grpc as raw
from tests.e2e.support.raw_grpc import GENERATION, HEALTH, RawGrpc, framed
from tests.e2e.support.serving import PATIENCE, Server, connect, wait_for

MIB = 1 << 20


@pytest.fixture(scope="module")
def keyed(tiny_model):
    with Server(tiny_model, "--api-key", "k", client_options={"api_key": "k"}) as server:
        yield server


@pytest.mark.parametrize(
    "path", [GENERATION + "Generate", raw.TENSORS + "Apply", "/ropewalk.v1.ModelService/ListModels"]
)
def test_the_key_is_checked_before_any_of_the_message(keyed, path):
    with RawGrpc(keyed.address) as client:
        stream = client.open(path)
        client.sync()
        assert client.ended[stream][0] == raw.UNAUTHENTICATED


@pytest.mark.parametrize(
    ("path", "length"),
    [
        (GENERATION + "Tokenize", 8 * MIB + 1),
        (raw.TENSORS + "Put", 2**32 - 1),
        (HEALTH + "Check", 1025),
    ],
)
def test_a_size_is_refused_before_the_message_comes(server, path, length):
    with RawGrpc(server.address) as client:
        stream = client.open(path)
        client.send(stream, framed(b"", length=length))
        client.sync()
        code, message = client.ended[stream]
    assert code == raw.EXHAUSTED and "over the limit" in message


@pytest.mark.parametrize(
    ("encoding", "compress"), [("gzip", gzip.compress), ("deflate", zlib.compress)]
)
def test_a_compressed_message_is_inflated_no_further_than_the_limit(
    start_server, tiny_model, encoding, compress
):
    server = start_server(tiny_model)
    bomb = framed(compress(bytes(200 * MIB)), compressed=True)
    with RawGrpc(server.address) as client:
        assert (
            client.call(GENERATION + "Tokenize", bomb, grpc_encoding=encoding)[0] == raw.EXHAUSTED
        )
        cut = framed(compress(b"\x12\x01a")[:-3], compressed=True)
        assert client.call(GENERATION + "Tokenize", cut, grpc_encoding=encoding) == (
            raw.INVALID_ARGUMENT,
            "the message is not valid gzip or deflate",
        )
    server.check_growth(64 * MIB)


@pytest.mark.parametrize("algorithm", [grpc.Compression.Gzip, grpc.Compression.Deflate])
def test_a_client_may_compress(server, algorithm):
    options = {"grpc.default_compression_algorithm": int(algorithm)}
    with ropewalk.Client(server.address, channel_options=options, timeout=PATIENCE) as client:
        assert client.tokenize("b" * 300_000) == [98] * 300_000
        assert client.tensor([1] * 900_000).numpy().sum() == 900_000


def test_broken_calls_are_named_and_the_connection_goes_on(server):
    tokenize = GENERATION + "Tokenize"
    with RawGrpc(server.address) as client:
        for call, code, words in [
            (lambda: client.call("/a.B/C", framed(b"")), raw.UNIMPLEMENTED, "no method /a.B/C"),
            (lambda: client.call(tokenize, b""), raw.INVALID_ARGUMENT, "no message"),
            (lambda: client.call(tokenize, framed(b"a", length=2)), raw.INVALID_ARGUMENT, "middle"),
            (lambda: client.call(tokenize, b"", grpc_encoding="br"), raw.UNIMPLEMENTED, "gzip"),
            (lambda: client.call(tokenize, b"", content_type="a/b"), raw.INVALID_ARGUMENT, "gRPC"),
            (lambda: client.call(tokenize, b"", x="y" * 17_000), raw.EXHAUSTED, "metadata"),
            (lambda: client.wait(client.open(tokenize, grpc_timeout="1m")), 4, "deadline"),
            (lambda: client.call(tokenize, framed(b"\x12\x01a")), raw.OK, ""),
        ]:
            status = call()
            assert status[0] == code and words in status[1]


@pytest.mark.parametrize("close_first", [True, False])
def test_idle_connections_never_deafen_a_port(start_server, tiny_model, close_first):
    server = start_server(tiny_model, launcher=["prlimit", "--nofile=256"])
    with ExitStack() as idle:
        for address in [server.address] * 300 + [server.http_address] * 300:
            idle.enter_context(connect(address))
        if close_first:
            idle.close()
        with ropewalk.Client(server.address, timeout=20) as client:
            assert client.tokenize("a") == [97]
        assert server.http("/readyz").status == 200


def test_strangers_streams_leave_room_for_a_probe_and_a_key(start_server, tiny_model):
    server = start_server(
        tiny_model,
        "--api-key",
        "k",
        env={"ROPEWALK_REQUEST_MEMORY": "16MiB"},
        client_options={"api_key": "k"},
    )
    with RawGrpc(server.address) as stranger:
        # It reads the refusals before it sends more, or it might be dropped as one that never does.
        for _ in range(20):
            for _ in range(100):
                stranger.open(HEALTH + "Watch", flush=False)
            stranger.sync()
        assert len(stranger.ended) > 500
        with RawGrpc(server.address) as probe:
            assert probe.call(HEALTH + "Check", framed(b""))[0] == raw.OK
        assert server.client.tokenize("a") == [97]


@pytest.mark.parametrize("port", ["grpc", "http"])
def test_a_run_of_wrong_keys_is_slowed_and_the_right_one_is_not(start_server, tiny_model, port):
    server = start_server(tiny_model, "--api-key", "k", client_options={"api_key": "k"})
    with RawGrpc(server.address) as client, connect(server.http_address) as web:
        guesses = [client.open(GENERATION + "Tokenize", f"guess{i}") for i in range(100)]
        web.sendall(b"GET /v1/models HTTP/1.1\r\nx-api-key: guess\r\n\r\n")
        assert server.client.tokenize("a") == [97]
        if port == "grpc":
            guesses += [client.open(GENERATION + "Tokenize", "last")]
            client.sync()
            assert guesses[-1] not in client.ended
            assert {client.wait(guess)[0] for guess in guesses} == {raw.UNAUTHENTICATED}
        else:
            # Only a slowed refusal also closes the connection.
            answer = web.recv(4096)
            assert answer.startswith(b"HTTP/1.1 401") and b"Connection: close" in answer


@pytest.mark.parametrize("called", [False, True])
def test_no_thread_of_an_idle_server_polls(start_server, tiny_model, called):
    """One that sleeps between polls is what makes a call wait."""
    server = start_server(tiny_model)
    if called:
        server.client.generate("a", max_tokens=1)
    server.client.close()

    def wakings():
        tasks = Path(f"/proc/{server.process.pid}/task").glob("*/status")
        return sum(int(re.search(r"\nvoluntary\w+:\s*(\d+)", t.read_text())[1]) for t in tasks)

    def sleeps():
        before = wakings()
        time.sleep(1.3)
        return wakings() == before

    assert any(sleeps() for _ in range(5))


def test_a_watch_follows_health_to_the_end(start_server, tiny_model):
    server = start_server(tiny_model, "--shutdown-delay", 1)
    answer = health_pb2.HealthCheckResponse
    with grpc.insecure_channel(server.address) as channel, ThreadPoolExecutor() as pool:
        health = health_pb2_grpc.HealthStub(channel)
        unknown = health.Watch(health_pb2.HealthCheckRequest(service="x"), timeout=PATIENCE)
        assert next(unknown).status == answer.SERVICE_UNKNOWN
        watch = health.Watch(health_pb2.HealthCheckRequest(), timeout=PATIENCE)
        assert next(watch).status == answer.SERVING
        stopped = pool.submit(server.stop)
        assert next(watch).status == answer.NOT_SERVING
        with pytest.raises(grpc.RpcError, match="shutting down"):
            next(watch)
        stopped.result()


def test_reflection_describes_every_service_that_it_lists(keyed):
    with grpc.insecure_channel(keyed.address) as channel:
        database = ProtoReflectionDescriptorDatabase(channel)
        pool = descriptor_pool.DescriptorPool(database)
        services = {name: pool.FindServiceByName(name) for name in database.get_services()}
        with pytest.raises(KeyError):
            pool.FindServiceByName("no.Such")
    assert len(services) == 6
    generate = services["ropewalk.v1.GenerationService"].FindMethodByName("GenerateStream")
    assert "max_tokens" in generate.input_type.fields_by_name


def test_calls_that_are_cut_anywhere_leave_nothing_held(start_server, tiny_model):
    server = start_server(tiny_model)
    request = framed(b"\x12\x01a\x48\x01")  # a prompt, and ignore_eos
    with RawGrpc(server.address) as client:
        for path in (GENERATION + "GenerateStream", GENERATION + "Generate", raw.TENSORS + "Put"):
            for sent in range(len(request) + 1):
                for cancelled in (True, False):
                    stream = client.open(path)
                    client.send(stream, request[:sent])
                    if cancelled:
                        client.cancel(stream)
        client.sync()
    wait_for(lambda: server.metric("calls_open") == 0)
    server.wait_until_idle()
    # What is left is the connection that asks.
    wait_for(lambda: server.metric("request_memory_used_bytes") == 64 << 10)
    assert server.metric("requests_total") == 3 * 2 * (len(request) + 1)
