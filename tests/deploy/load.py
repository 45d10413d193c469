"""Clients that behave well and badly, for the tests that put a server under load."""

import json
import random
import select
import socket
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import ropewalk

from tests.e2e.support.serving import PATIENCE, connect

# Small windows, so that a reader who stops soon stops the server's writes.
NARROW = {"grpc.http2.lookahead_bytes": 1024, "grpc.http2.bdp_probe": 0}


def requests(count):
    """Of many lengths. Some share a start, so that the prefix cache has work."""
    rng = random.Random(0)
    starts = [[rng.randrange(256) for _ in range(rng.randrange(1, 150))] for _ in range(8)]
    return [
        {
            "token_ids": rng.choice(starts)
            + [rng.randrange(256) for _ in range(rng.randrange(80))],
            "max_tokens": rng.randrange(1, 200),
            "seed": seed,
            "ignore_eos": True,
        }
        for seed in range(count)
    ]


class Crowd:
    """`size` clients that each keep one call open, and check every token against a quiet server's.

    `seen` counts how their calls ended.
    """

    def __init__(self, server, size):
        self.seen = Counter()
        self._server = server
        self._cases = [(r, server.client.generate(**r).token_ids) for r in requests(200)]
        self._lock = threading.Lock()
        self._stop = threading.Event()
        self._client = ropewalk.Client(server.address, timeout=PATIENCE, max_retries=0)
        self._narrow = ropewalk.Client(server.address, channel_options=NARROW, max_retries=0)
        self._pool = ThreadPoolExecutor(size)
        self._members = [self._pool.submit(self._act, random.Random(i)) for i in range(size)]

    def check(self):
        for member in self._members:
            if member.done():
                member.result()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._pool.shutdown()
        self._client.close()
        self._narrow.close()
        self.check()

    def _act(self, rng):
        acts = [self._whole, self._cancel, self._hurry, self._tensor, self._deaf, self._deaf_http]
        while not self._stop.is_set():
            (act,) = rng.choices(acts, [50, 20, 20, 6, 1, 1])
            request, expected = rng.choice(self._cases)
            try:
                outcome = act(rng, request | {"priority": rng.randrange(-1, 2)}, expected)
            except ropewalk.ResourceExhaustedError:
                outcome = "refused"
                time.sleep(0.05)
            with self._lock:
                self.seen[outcome] += 1

    def _whole(self, rng, request, expected):
        assert self._client.generate(**request).token_ids == expected
        return "answered"

    def _cancel(self, rng, request, expected):
        with self._client.stream(**request | {"max_tokens": 400}) as stream:
            for _ in range(rng.randrange(3)):
                next(stream, None)
            received = stream.received
        ids = received.token_ids if received.choices else []
        assert ids[: len(expected)] == expected[: len(ids)]
        return "cancelled"

    def _hurry(self, rng, request, expected):
        try:
            answer = self._client.generate(**request, timeout=rng.uniform(0.0005, 0.03))
        except ropewalk.DeadlineExceededError:
            return "expired"
        assert answer.token_ids == expected
        return "answered"

    def _tensor(self, rng, request, expected):
        values = np.array(request["token_ids"], np.int32)
        assert self._client.apply("sum", self._client.tensor(values)).numpy() == values.sum()
        return "summed"

    def _deaf(self, rng, request, expected):
        with self._narrow.stream(**request | {"max_tokens": None, "top_logprobs": 20}):
            self._stop.wait(rng.uniform(0, 1))
        return "never read"

    def _deaf_http(self, rng, request, expected):
        fields = {"prompt": request["token_ids"], "max_tokens": 700, "logprobs": 5}
        body = json.dumps(fields | {"stream": True, "ignore_eos": True})
        head = "POST /v1/completions HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json"
        with connect(self._server.http_address) as connection:
            connection.sendall(f"{head}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())
            self._stop.wait(rng.uniform(0, 1))
            if not select.select([connection], [], [], 0)[0]:
                return "cancelled"
            status = connection.recv(12, socket.MSG_PEEK)[-3:]
        return {b"200": "never read over HTTP", b"429": "refused"}[status]
