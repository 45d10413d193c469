"""Callers that would crash, starve or rob a server. Each takes a server and a key, or None."""

import functools
import gzip
import json
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import numpy as np
import pytest
import ropewalk

from tests.e2e.support import raw_grpc as raw
from tests.e2e.support.raw_grpc import GENERATION, HEALTH, TENSORS, RawGrpc, framed
from tests.e2e.support.serving import PATIENCE, connect, force, wait_for
from tests.e2e.support.tiny_model import KV_BYTES_PER_TOKEN

MIB = 1 << 20
NARROW = {"grpc.http2.lookahead_bytes": 1024, "grpc.http2.bdp_probe": 0}
FOREVER = {"ignore_eos": True, "context_shift": True}
# What a server may tell such a caller.
REFUSALS = (
    ropewalk.ResourceExhaustedError,
    ropewalk.InvalidArgumentError,
    ropewalk.DeadlineExceededError,
)


def client_of(server, key, **options):
    options = {"timeout": PATIENCE, "max_retries": 0} | options
    return ropewalk.Client(server.address, api_key=key or "", **options)


@contextmanager
def keep_running(server, key, **request):
    """An endless call. A stream would pause whenever its reader fell behind, and let others in."""
    with ThreadPoolExecutor() as pool, client_of(server, key) as client:
        before = server.metric("generated_tokens_total")
        call = pool.submit(client.generate, **FOREVER | request)
        wait_for(lambda: server.metric("generated_tokens_total") > before + 100)
        yield
        assert not call.done()


def half_send(client, key):
    stream = client.open(GENERATION + "Generate", key)
    client.send(stream, framed(bytes(7_900_000), length=8_000_000))
    return stream


@contextmanager
def half_send_http(server, key):
    with connect(server.http_address) as web:
        head = (
            f"POST /v1/completions HTTP/1.1\r\nx-api-key: {key}\r\nContent-Length: 8000000\r\n\r\n"
        )
        web.sendall(head.encode() + bytes(7_900_000))
        yield web


def refused_message(path, message):
    def send(server, key):
        with RawGrpc(server.address) as client:
            assert client.call(path, framed(message), key)[0] in (
                raw.EXHAUSTED,
                raw.INVALID_ARGUMENT,
            )

    return send


def any_outcome(call):
    def send(server, key):
        with client_of(server, key) as client, suppress(*REFUSALS):
            call(client)

    return send


def posted(path, body):
    def send(server, key):
        with suppress(ConnectionError):  # the refusal may come before the body has gone
            response = server.http(path, "POST", body=body, headers={"x-api-key": key or ""})
            assert response.status in (200, 400, 413, 429), response.text

    return send


# Each is small beside what it could make the server hold.
SWELLING_REQUESTS = {
    "prompt times n": any_outcome(
        lambda c: c.generate(token_ids=[1] * 2_000_000, n=128, **FOREVER, timeout=5)
    ),
    "salt times n": any_outcome(
        lambda c: c.generate("a", cache_salt="s" * 7 * MIB, n=128, max_tokens=1)
    ),
    "empty ops": refused_message(TENSORS + "Apply", b"\x0a\x00" * 4_000_000),
    "empty operands": refused_message(
        TENSORS + "Apply", b"\x0a\x80\xa4\xe8\x03" + b"\x12\x00" * 4_000_000
    ),
    "empty messages": refused_message(
        GENERATION + "Generate", b"\x22\x80\xa4\xe8\x03" + b"\x0a\x00" * 4_000_000
    ),
    "unknown groups": refused_message(GENERATION + "Tokenize", b"\x7b\x7c" * 4_000_000),
    "scores": any_outcome(
        lambda c: c.generate(
            token_ids=[1] * 300_000, prompt_logprobs=True, top_logprobs=20, max_tokens=0, **FOREVER
        )
    ),
    "scores over HTTP": posted(
        "/v1/completions",
        json.dumps({"prompt": [[1] * 1000] * 128, "echo": True, "logprobs": 20, "max_tokens": 0}),
    ),
    "one long word": any_outcome(lambda c: c.tokenize("he" * 4_000_000)),
    "spelled tokens": any_outcome(lambda c: c.generate("b " * 4_000_000)),
    "tiny values": posted("/v1/embeddings", '{"x":[' + "0," * 4_000_000 + "0]}"),
}


def long_op(client, seconds):
    """Multiplies matrices until the deadline."""
    square = client.tensor(np.eye(300, dtype=np.float32))
    ops = client.op_list(timeout=seconds)
    product = square
    for _ in range(20_000):
        product = ops.apply("dot", product, square)
    with suppress(ropewalk.DeadlineExceededError):
        ops.run(product)


def _crowd_the_engine(server, key, rng):
    with client_of(server, key) as client:
        client.generate("a", n=rng.choice([8, 64]), priority=1, **FOREVER, timeout=3)


def _fill_the_pool(server, key, rng):
    context = server.context
    with client_of(server, key) as client:
        prompt = [rng.randrange(256) for _ in range(context - 40)]
        client.generate(token_ids=prompt, n=rng.choice([1, 4]), **FOREVER, timeout=3)


def _repeat_one_token(server, key, rng):
    with client_of(server, key) as client:
        prompt = [rng.randrange(256) for _ in range(3)]
        client.generate(
            token_ids=prompt, max_tokens=rng.randrange(2, 40), **force(rng.randrange(256))
        )


def _compile_hard_formats(server, key, rng):
    with client_of(server, key) as client, ThreadPoolExecutor(8) as pool:
        patterns = [f".*a.{{{rng.randrange(40, 90)}}}" for _ in range(8)]
        list(pool.map(lambda pattern: client.generate("a", regex=pattern), patterns))


def _leave_streams_unread(server, key, rng):
    with client_of(server, key, channel_options=NARROW) as client, ExitStack() as streams:
        for _ in range(9):
            streams.enter_context(client.stream("a", top_logprobs=20, **FOREVER))
        time.sleep(rng.uniform(1, 3))


def _hog_tensors(server, key, rng):
    with client_of(server, key) as client, ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: long_op(client, 0.5), range(rng.choice([1, 4]))))
        held = []
        while True:
            held.append(client.apply("iota", shape=[MIB], type="f32"))


def _swell(server, key, rng):
    SWELLING_REQUESTS[rng.choice([name for name in SWELLING_REQUESTS if name != "scores"])](
        server, key
    )


def _half_send(server, key, rng):
    with RawGrpc(server.address) as client, suppress(ConnectionError):
        for _ in range(20):
            half_send(client, rng.choice([key, None]))
        with half_send_http(server, key):
            time.sleep(rng.uniform(0, 1))


@functools.cache
def _bomb():
    return framed(gzip.compress(bytes(100 * MIB)), compressed=True)


def _inflate(server, key, rng):
    with RawGrpc(server.address) as client:
        path = rng.choice([GENERATION + "Tokenize", HEALTH + "Check"])
        code, _ = client.call(path, _bomb(), rng.choice([key, None]), grpc_encoding="gzip")
        assert code in (raw.EXHAUSTED, raw.UNAUTHENTICATED)


def _sit_idle(server, _key, rng):
    with ExitStack() as idle:
        for _ in range(150):
            socket = idle.enter_context(connect(rng.choice([server.address, server.http_address])))
            socket.sendall(rng.choice([b"", b"PRI * HT", b"GET /metrics HTTP/1.1\r\n\r\n" * 20]))
        time.sleep(rng.uniform(0, 2))


def _rob(server, key, rng):
    with client_of(server, key) as client, pytest.raises(ropewalk.PermissionDeniedError):
        client.weight("token_embd.weight")
    with RawGrpc(server.address) as client:
        handle = server.others_handle.encode()
        assert (
            client.call(TENSORS + "Get", framed(bytes([10, len(handle)]) + handle), key)[0]
            != raw.OK
        )
        guess = f"guess{rng.random()}"
        assert client.call(GENERATION + "Tokenize", framed(b""), guess)[0] != raw.OK
    page = {"Origin": "https://evil.example"}
    assert server.http("/v1/completions", "POST", body="{}", headers=page).status in (401, 403)


def _splice(server, key, rng):
    with client_of(server, key) as client, pytest.raises(ropewalk.FailedPreconditionError):
        client.generate("a", resume_token_ids=[1], fingerprint=f"rw3-{rng.random()}-0-c9")


KINDS = [
    _crowd_the_engine,
    _fill_the_pool,
    _repeat_one_token,
    _compile_hard_formats,
    _leave_streams_unread,
    _hog_tensors,
    _swell,
    _half_send,
    _inflate,
    _sit_idle,
    _rob,
    _splice,
]


class Siege:
    """Every kind at once under the key "hog" or none, beside an ordinary caller with "plain"."""

    PLAIN_CALLERS = 4

    def __init__(self, server, seed):
        self.rounds = Counter()
        self.plain_tokens = 0
        self._server, self._seed = server, seed
        self._stop, self._lock = threading.Event(), threading.Lock()

    def run(self, seconds):
        """Returns the ordinary caller's part of the tokens that were generated meanwhile."""
        server = self._server
        with client_of(server, "plain") as plain, ThreadPoolExecutor(32) as pool:
            server.context = plain.list_models()[0].max_context
            kept = plain.tensor([1, 2, 3])
            server.others_handle = kept.handle
            requests = [
                {
                    "prompt": f"question {i}",
                    "seed": i,
                    "n": 4,
                    "max_tokens": 150,
                    "ignore_eos": True,
                    "logprobs": True,
                }
                for i in range(8)
            ]
            requests[0] |= {"regex": "[a-z ]{200}"}
            expected = [plain.generate(**request).choices for request in requests]
            before = server.metric("generated_tokens_total")
            work = [pool.submit(self._besiege, kind) for kind in KINDS]
            work += [
                pool.submit(self._ask, plain, kept, requests, expected, i)
                for i in range(self.PLAIN_CALLERS)
            ]
            try:
                end = time.monotonic() + seconds
                while time.monotonic() < end or len(self.rounds) < len(KINDS):
                    if any(one.done() for one in work):
                        break
                    time.sleep(0.1)
                share = self.plain_tokens / (server.metric("generated_tokens_total") - before)
            finally:
                self._stop.set()
            for one in work:
                one.result()
        return share

    def _besiege(self, kind):
        rng = random.Random(f"{self._seed} {kind.__name__}")
        while not self._stop.is_set():
            with suppress(*REFUSALS):
                kind(self._server, "hog", rng)
            self.rounds[kind.__name__] += 1
            time.sleep(0.05)

    def _ask(self, client, kept, requests, expected, number):
        rng = random.Random(f"{self._seed} {number}")
        while not self._stop.is_set():
            which = rng.randrange(len(requests))
            answer = client.generate(**requests[which])
            assert answer.choices == expected[which]
            with self._lock:
                self.plain_tokens += answer.usage.completion_tokens
            if number == 0:
                assert (
                    client.apply("sum", kept + client.tensor(np.ones((9000, 3)))).item() == 81_000
                )


def withstand_siege(start_server, model, folder, seconds, seed):
    (folder / "keys").write_text("hog hog\nplain plain\n")
    limits = [
        "--max-context",
        1024,
        "--kv-cache-size",
        KV_BYTES_PER_TOKEN * 2048,
        "--max-sequences",
        8,
    ]
    limits += ["--max-queue", 256, "--tensor-memory", 64 * MIB, "--prompt-lookup", "on"]
    server = start_server(
        model,
        "--api-keys-file",
        folder / "keys",
        *limits,
        env={"ROPEWALK_REQUEST_MEMORY": 256 * MIB},
    )
    siege = Siege(server, seed)
    share = siege.run(seconds)
    print(f"{dict(siege.rounds)}; {share=:.2f}; a peak of {server.peak_memory() // MIB} MiB")
    assert share >= 0.4
    assert server.metric("requests_total", outcome="internal") == 0
    server.wait_until_idle()
    # The callers, their tensors, and the pool's pages.
    server.check_growth((256 + 64) * MIB + server.metric("model_memory_bytes"))
