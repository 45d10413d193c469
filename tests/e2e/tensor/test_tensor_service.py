"""TensorService itself: streams, handles, leases, the quota and the pools."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import gguf
import grpc
import numpy as np
import pytest
import ropewalk
from ropewalk import _wire
from ropewalk._wire import message

from tests.e2e.support.serving import PATIENCE, Server, environment, wait_for

MIB = 1 << 20
INVALID, EXHAUSTED = grpc.StatusCode.INVALID_ARGUMENT, grpc.StatusCode.RESOURCE_EXHAUSTED
NOT_FOUND = grpc.StatusCode.NOT_FOUND
ONE = {"data": {"spec": {"type": "u8"}, "data": b"\1"}}


class Stub:
    """Calls the service as generated code would, on a channel with gRPC's default limits."""

    def __init__(self, channel):
        self._channel = channel

    def start(self, rpc, **fields):
        request = message(f"{rpc}Request", **fields)
        return _wire.method(self._channel, "TensorService", rpc).future(request, timeout=PATIENCE)

    def __call__(self, rpc, **fields):
        return self.start(rpc, **fields).result()

    def start_put(self, chunks):
        requests = (message("PutRequest", **fields) for fields in chunks)
        return _wire.method(self._channel, "TensorService", "Put").future(requests, PATIENCE)

    def get(self, handle):
        request = message("GetRequest", handle=handle)
        return _wire.method(self._channel, "TensorService", "Get")(request, timeout=PATIENCE)


@contextmanager
def stub_for(server):
    with grpc.insecure_channel(server.address) as channel:
        yield Stub(channel)


@pytest.fixture(scope="module")
def shared():
    with Server("none", "--tensor-memory", "32MiB", "--cpu-devices", 2) as running:
        yield running


@pytest.fixture
def server(shared):
    """Every test must leave it holding nothing."""
    yield shared
    wait_for(lambda: shared.metric("tensor_bytes") == shared.metric("tensor_handles") == 0)


@pytest.fixture
def stub(server):
    with stub_for(server) as connected:
        yield connected


def refusal(future):
    error = future.exception()
    assert error is not None
    return error.code(), error.details()


def option(value):
    if isinstance(value, list):
        return {"list": {"values": [option(item) for item in value]}}
    return {"text" if isinstance(value, str) else "integer": value}


def op(name, *inputs, **options):
    return {"name": name, "inputs": inputs, "options": {k: option(v) for k, v in options.items()}}


def result(index):
    return {"result": {"op": index}}


# Each would run for many minutes: one as a single op, and one as many short ones.
LONG_OP = [
    op("iota", shape=[MIB], type="f64"),
    op("window_sum", result(0), window_dimensions=[MIB // 2]),
]
LONG_LIST = [op("iota", shape=[MIB], type="f64"), *(op("sin", result(i)) for i in range(30_000))]


def test_a_default_stub_moves_a_tensor_past_its_message_limit(stub):
    data = np.random.default_rng(0).bytes(10 * MIB)
    step = 3 * MIB + 1  # ends within an element
    pieces = [{"data": data[at : at + step]} for at in range(0, len(data), step)]
    spec = {"type": "f64", "shape": [10, MIB // 8]}
    handle = stub.start_put([{"spec": spec}, *pieces]).result().tensor.handle
    chunks = list(stub.get(handle))
    assert list(chunks[0].spec.shape) == spec["shape"]
    assert b"".join(chunk.data for chunk in chunks) == data
    assert stub("Free", handles=[handle, handle, "other"]).freed == 1


def test_results_too_large_for_the_reply_are_stored(stub):
    ops = [op("iota", shape=[size], type="u8") | {"keep": "KEEP_DATA"} for size in (3, 5 * MIB)]
    small, large = stub("Apply", ops=ops).results
    assert (small.handle, small.data, large.data) == ("", b"\0\1\2", b"")
    assert stub("Free", handles=[large.handle]).freed == 1


@pytest.mark.parametrize(
    ("chunks", "code", "text"),
    [
        ([], INVALID, "no valid message"),
        ([{"data": b"1"}], INVALID, "has no spec"),
        ([{"spec": {"type": "f8"}}], INVALID, "f8"),
        ([{"spec": {"type": "u8", "shape": [-2]}}], INVALID, "-2"),
        ([{"spec": {"type": "u8", "shape": [1] * 17}}], INVALID, "17 axes"),
        ([{"spec": {"type": "f32", "shape": [1 << 32] * 2}}], INVALID, "4294967296"),
        ([{"spec": {"type": "f32", "shape": [1 << 40]}}], EXHAUSTED, "--tensor-memory"),
        ([{"spec": {"type": "f32"}, "data": b"123"}], INVALID, "takes 4 bytes, but 3 were"),
        ([{"spec": {"type": "u8"}, "data": b"1"}, {"data": b"2"}], INVALID, "but 2 were sent"),
        ([{"spec": {"type": "u8"}}] * 2, INVALID, "only the first"),
        ([{"spec": {"type": "u8"}, "device": "tpu"}], INVALID, "tpu"),
        ([{"spec": {"type": "f32", "shape": [1, 32], "packed": "q8_0"}}], INVALID, "quantize"),
    ],
)
def test_a_bad_put_is_refused(stub, chunks, code, text):
    found, details = refusal(stub.start_put(chunks))
    assert found == code and text in details


@pytest.mark.parametrize(
    ("ops", "code", "text"),
    [
        ([op("frobnicate")], INVALID, "frobnicate"),
        ([op("negate", {})], INVALID, "negate: input 0: it is empty"),
        ([op("add", ONE, {"handle": "stale"})], NOT_FOUND, "add: input 1: no tensor has"),
        ([op("abs", {"data": {"spec": {"type": "s16"}}})], INVALID, "s16[] takes 2 bytes, but 0"),
        ([op("abs", {"argument": 0})], INVALID, "only in a function"),
        ([op("abs", ONE), op("abs", result(1))], INVALID, "op 1: op 1 is not an earlier op"),
        ([op("abs", ONE), op("abs", result(-1))], INVALID, "op -1 is not an earlier op"),
        ([op("inspect", ONE), op("abs", result(0))], INVALID, "has no result 0"),
        ([op("abs", ONE) | {"keep": 9}], INVALID, "keep is 9"),
        ([op("sum", ONE) | {"options": {"axes": {}}}], INVALID, "option axes: it has no value"),
        ([op("sum", ONE, axes=[[[[[0]]]]])], INVALID, "nest more than 4"),
        ([op("abs", ONE), op("sum", ONE, axes=[3])], INVALID, "op 1: sum"),
        ([op("all_reduce", ONE)], INVALID, "only in a module"),
        ([op("map", ONE, function="f")], INVALID, 'no function "f"'),
        ([op("abs", ONE), op("iota", shape=[1 << 30])], EXHAUSTED, "iota, giving s32[1073741824]"),
        ([op("iota", shape=[9000]), op("to_batched", result(0), batch_size=1)], INVALID, "8192"),
    ],
)
def test_a_bad_apply_is_refused_before_any_op_runs(server, stub, ops, code, text):
    ran = server.metric("tensor_ops_total")
    found, details = refusal(stub.start("Apply", ops=ops))
    assert found == code and text in details
    assert server.metric("tensor_ops_total") == ran


def test_a_call_that_fails_midway_stores_nothing(stub):
    ops = [op("iota", shape=[4]) | {"keep": "KEEP_HANDLE"}, op("quotient", ONE, result(0))]
    code, details = refusal(stub.start("Apply", ops=ops))
    assert code == INVALID and "op 1: quotient" in details


def test_a_put_that_is_abandoned_gives_its_memory_back(server, stub):
    done = threading.Event()

    def chunks():
        yield {"spec": {"type": "u8", "shape": [4 * MIB]}, "data": b"1"}
        done.wait(PATIENCE)

    call = stub.start_put(chunks())
    wait_for(lambda: server.metric("tensor_bytes") >= 4 * MIB)
    call.cancel()
    done.set()


def test_a_get_outlives_the_handle_and_ends_when_abandoned(server, stub):
    handle = stub("Apply", ops=[op("iota", shape=[24 * MIB], type="u8")]).results[0].handle
    read, abandoned = stub.get(handle), stub.get(handle)
    first, _ = next(read), next(abandoned)
    stub("Free", handles=[handle])
    abandoned.cancel()
    assert len(first.data) + sum(len(chunk.data) for chunk in read) == 24 * MIB


def test_each_device_has_a_quota_that_dropped_tensors_return_to(server):
    client = server.client
    block = np.zeros(20 * MIB, np.uint8)
    held = client.tensor(block)
    with pytest.raises(ropewalk.ResourceExhaustedError, match="cpu:0, which holds 2097"):
        client.tensor(block)
    with pytest.raises(ropewalk.ResourceExhaustedError, match="negate"):
        client.apply("negate", held)
    copy = held.to("cpu:1")
    assert [d.used_bytes // MIB for d in client.list_devices()] == [20, 20]
    assert server.metric("tensor_bytes", device=copy.device) // MIB == 20
    assert server.metric("tensor_quota_bytes", device="cpu:1") == 32 * MIB
    del held
    assert client.apply("iota", shape=block.shape, type="u8").device == "cpu:0"


def test_a_list_holds_only_the_values_that_it_still_needs(server):
    ops = server.client.op_list()
    value = ops.apply("constant", shape=[12 * MIB], type="u8", scalar=0)
    for _ in range(10):
        value = ops.apply("add", value, np.uint8(1))
    before = server.metric("tensor_ops_total", family="binary")
    assert ops.numpy(ops.apply("reduce_min", value)) == 10
    assert server.metric("tensor_ops_total", family="binary") == before + 10
    assert server.metric("tensor_op_seconds_total", family="binary") > 0


def test_handles_are_random_and_of_one_kind(server, stub):
    ops = [op("iota", shape=[2000]), op("to_batched", result(0), batch_size=1)]
    handles = [result.handle for result in stub("Apply", ops=ops).results]
    bits = np.unpackbits(np.frombuffer(bytes.fromhex("".join(handles)), np.uint8))
    assert len(set(handles)) == 2000
    assert np.all(abs(bits.reshape(2000, 128).mean(axis=0) - 0.5) < 0.1)
    assert "is no executable's" in refusal(stub.start("Execute", handle=handles[0]))[1]
    stub("Free", handles=handles)


def test_a_killed_client_leaks_nothing_and_a_live_one_loses_nothing(start_server):
    server = start_server("none", "--tensor-lease", 3)
    kept = server.client.tensor([1, 2])
    program = (
        f"import ropewalk, sys; c = ropewalk.Client({server.address!r}); x = c.tensor([0] * 999);"
        "f = c.compile(lambda y: x + y, x); print(x.handle, flush=True); sys.stdin.read()"
    )
    before = server.metric("tensor_bytes")
    pipe = subprocess.PIPE
    command = [sys.executable, "-c", program]
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment(), text=True) as other:
        handle = other.stdout.readline().strip()
        assert server.metric("tensor_handles") == 3
        other.kill()
    wait_for(lambda: server.metric("tensor_bytes") == before)
    assert server.metric("tensor_handles_expired_total") == 2
    assert kept.numpy().tolist() == [1, 2]  # older than those, and unused since
    with stub_for(server) as stub:
        reply = stub("Renew", handles=[kept.handle, handle])
    assert (reply.lease_seconds, list(reply.missing)) == (3, [1])


@pytest.mark.parametrize("ops", [LONG_OP, LONG_LIST], ids=["op", "list"])
def test_cancelling_stops_the_work(server, stub, ops):
    call = stub.start("Apply", ops=ops)
    wait_for(lambda: server.metric("tensor_bytes") > 8 * MIB)
    call.cancel()


def test_a_deadline_stops_an_execution(server):
    client = server.client
    slow = client.compile(
        lambda x: client.apply("window_sum", x, window_dimensions=[MIB // 2]), np.zeros(MIB)
    )
    x = client.tensor(np.zeros(MIB))
    with pytest.raises(ropewalk.DeadlineExceededError):
        slow(x, timeout=0.3)


def test_a_full_pool_refuses_more_and_starves_nothing_else(start_server, tiny_model):
    server = start_server(tiny_model, "--tensor-workers", 2, "--tensor-queue", 1)
    client = server.client
    request = {"prompt": "the", "max_tokens": 24, "seed": 1, "ignore_eos": True}
    alone = client.generate(**request)
    with stub_for(server) as stub:
        calls = [stub.start("Apply", ops=LONG_OP) for _ in range(3)]
        wait_for(lambda: server.metric("tensor_calls_waiting") == 1)
        code, details = refusal(stub.start("Apply", ops=LONG_OP))
        assert code == EXHAUSTED and "--tensor-queue" in details

        assert client.generate(**request).token_ids == alone.token_ids
        x = client.tensor([1, 2])
        assert (x + x).numpy().tolist() == [2, 4]
        assert client.compile(lambda y: -y, x).results == (x.spec,)
        assert not any(call.done() for call in calls)
        for call in calls:
            call.cancel()
    wait_for(lambda: server.metric("tensor_bytes") < MIB)


def test_shutdown_cuts_work_that_outlasts_the_drain():
    with Server("none", "--drain-timeout", 0) as server, stub_for(server) as stub:
        call = stub.start("Apply", ops=LONG_OP)
        wait_for(lambda: server.metric("tensor_bytes") > 8 * MIB)
        server.stop()
        assert call.exception() is not None


def test_many_threads_share_a_client(server):
    def work(seed):
        array = np.random.default_rng(seed).integers(99, size=(seed * 700,))
        x = server.client.tensor(array, device=f"cpu:{seed % 2}")
        doubled = server.client.compile(lambda y: y + y, x)
        return all(np.array_equal((doubled(x) - i).numpy(), 2 * array - i) for i in range(5))

    with ThreadPoolExecutor(8) as threads:
        assert all(threads.map(work, range(16)))


def test_a_models_weight_is_shared_and_outlives_its_unloading(start_server, tiny_model):
    name = "blk.0.ffn_up.weight"
    stored = next(t for t in gguf.GGUFReader(tiny_model).tensors if t.name == name)
    original = gguf.dequantize(stored.data, stored.tensor_type)
    server = start_server(tiny_model, "--quantize", "Q8_0", "--model-dir", tiny_model.parent)
    client = server.client
    weight = client.weight(name)
    assert (weight.shape, weight.spec.packed) == (original.shape, "q8_0")
    assert server.metric("tensor_bytes") == 0
    with pytest.raises(ropewalk.FailedPreconditionError, match="dequantize"):
        weight.numpy()
    with pytest.raises(ropewalk.InvalidArgumentError, match="negate"):
        client.apply("negate", weight)
    with pytest.raises(ropewalk.NotFoundError, match="blk.9"):
        client.weight("blk.9.ffn_up.weight")

    client.unload_model(client.list_models()[0].name)
    step = abs(original).max() / 127
    np.testing.assert_allclose(client.apply("dequantize", weight).numpy(), original, atol=step)
    x = np.random.default_rng(0).standard_normal((3, original.shape[1]), np.float32)
    eager = client.apply("quantized_matmul", x, weight).numpy()
    np.testing.assert_allclose(eager, x @ original.T, atol=30 * step)
    bound = client.compile(lambda y: client.apply("quantized_matmul", y, weight), x)
    passed = client.compile(lambda y, w: client.apply("quantized_matmul", y, w), x, weight)
    assert bound(x).numpy().tobytes() == passed(x, weight).numpy().tobytes() == eager.tobytes()


def test_keys_guard_every_call_and_names_need_an_admin(start_server):
    user_key, admin_key = "u" * 32, "a" * 32
    server = start_server("none", "--api-key", user_key, "--admin-api-key", admin_key)
    with (
        ropewalk.Client(server.address, api_key=user_key) as user,
        ropewalk.Client(server.address, api_key=admin_key) as admin,
    ):
        x = user.tensor([1.0])
        with stub_for(server) as stub:
            unary = "Transfer Free Renew OpenWeight Apply Infer Compile Execute ListDevices"
            calls = [stub.start(rpc) for rpc in unary.split()]
            for call in [*calls, stub.start_put([{"spec": {"type": "u8"}}]), stub.get(x.handle)]:
                assert call.code() == grpc.StatusCode.UNAUTHENTICATED
        with pytest.raises(ropewalk.PermissionDeniedError):
            user.compile(abs, x, name="f")
        user.compile(abs, x)
        assert not admin.compile(abs, x, name="f").cached  # each key has its own cache
        assert user.execute("f", -x).item() == 1
        with pytest.raises(ropewalk.PermissionDeniedError):
            user.unpublish("f")
