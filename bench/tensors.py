#!/usr/bin/env python3
"""Compares the tensor service with NumPy on this machine, the two sides taking turns.

    python bench/tensors.py --threads 2

Tensors stay on the server, and its times include the call. Run nothing else meanwhile. Needs Linux
and the Python packages `ropewalk` and `threadpoolctl`. Exits with 1 if a goal is missed.
"""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import grpc
import numpy as np
import ropewalk
from threadpoolctl import threadpool_info, threadpool_limits

SIDE = 1024
CHAIN_VALUES = 16 << 20
LEAST_SPEED = 0.8  # of any op, beside NumPy
VNNI = "AVX-512-VNNI"


@dataclass
class Figure:
    """`ratio` is how many times faster ours is, or with `at_most` how many times slower."""

    name: str
    peer: str
    seconds: list[tuple[float, float]]  # ours and the peer's, in each round
    goal: float
    at_most: bool = False

    @property
    def ratio(self) -> float:
        return statistics.median(a / b if self.at_most else b / a for a, b in self.seconds)

    @property
    def met(self) -> bool:
        return self.ratio <= self.goal if self.at_most else self.ratio >= self.goal

    def row(self) -> str:
        ours, theirs = (
            f"{1e3 * statistics.median(s):.3g} ms" for s in zip(*self.seconds, strict=True)
        )
        ratio = f"{self.ratio:.2f}x the {'time' if self.at_most else 'speed'}"
        goal = f"at {'most' if self.at_most else 'least'} {self.goal:g}x"
        goal += "" if self.met else ", missed"
        return f"| {self.name} | {ours} | {self.peer} | {theirs} | {ratio} | {goal} |"


def take_turns(
    ours: Callable[[], object], theirs: Callable[[], object], rounds: int, calls: int = 9
) -> list[tuple[float, float]]:
    def turn(work: Callable[[], object]) -> float:
        # The other side's threads spin for a while after their work.
        time.sleep(0.15)
        work()
        times = []
        for _ in range(calls):
            start = time.perf_counter()
            work()
            times.append(time.perf_counter() - start)
        return statistics.median(times)

    return [(turn(ours), turn(theirs)) for _ in range(rounds)]


@contextmanager
def serve(binary: Path, threads: int, target: str) -> Iterator[ropewalk.Client]:
    environment = {k: v for k, v in os.environ.items() if not k.startswith("ROPEWALK_")}
    command = [str(binary), "serve", "--device", "cpu", "--threads", str(threads)]
    command += ["--host", "127.0.0.1", "--grpc-port", "0", "--http-port", "0"]
    with (
        tempfile.NamedTemporaryFile("r") as log,
        open(log.name, "a") as appended,
        subprocess.Popen(
            command, env=environment | {"ROPEWALK_SIMD_TARGET": target}, stderr=appended
        ) as server,
    ):
        try:
            text = ""
            while not (
                found := re.search(r"listening for gRPC on (\S+)\s.* ready\n", text, re.DOTALL)
            ):
                time.sleep(0.05)
                text += log.read()
                if server.poll() is not None:
                    sys.exit(f"the server exited:\n{text}")
            with ropewalk.Client(found[1]) as client:
                yield client
        finally:
            server.terminate()


def float_product(client: ropewalk.Client, rounds: int) -> Figure:
    a, b = np.random.default_rng(1).standard_normal((2, SIDE, SIDE), np.float32)
    x, y = client.tensor(a), client.tensor(b)
    np.testing.assert_allclose(client.apply("dot", x, y).numpy(), a @ b, atol=1e-3)
    seconds = take_turns(lambda: client.apply("dot", x, y), lambda: a @ b, rounds)
    return Figure(f"f32 `dot`, {SIDE} by {SIDE}", "NumPy", seconds, LEAST_SPEED)


def searches(client: ropewalk.Client, rounds: int) -> Iterator[Figure]:
    random = np.random.default_rng(4)
    for op, shape, axis in (
        ("argmax", (16 << 20,), 0),
        ("argmax", (128, 128 << 10), 1),
        ("argmax", (4096, 4096), 0),
        ("argsort", (1 << 20,), 0),
        ("argsort", (SIDE, SIDE), 1),
    ):
        a = random.standard_normal(shape, np.float32)
        ours = partial(client.apply, op, client.tensor(a), axis=axis)
        # NumPy's usual sort is its quickest, and is not stable as ours is.
        theirs = partial(getattr(np, op), a, axis=axis)
        stable = theirs(kind="stable") if op == "argsort" else theirs()
        np.testing.assert_array_equal(ours().numpy(), stable)
        size = " by ".join(f"{length:,}" for length in shape)
        name = f"f32 `{op}`, {size}" + f", axis {axis}" * (len(shape) > 1)
        yield Figure(name, "NumPy", take_turns(ours, theirs, rounds, 5), LEAST_SPEED)


def eigenvalues(client: ropewalk.Client, rounds: int) -> Figure:
    a = np.random.default_rng(5).standard_normal((SIDE // 2, SIDE // 2))
    a += a.T
    ours = partial(client.apply, "eigh", client.tensor(a))
    np.testing.assert_allclose(np.sort(ours()[0].numpy()), np.linalg.eigvalsh(a), atol=1e-9)
    seconds = take_turns(ours, lambda: np.linalg.eigh(a), rounds, 3)
    return Figure(f"f64 `eigh`, {len(a)} by {len(a)}", "NumPy", seconds, LEAST_SPEED)


def fused_chain(client: ropewalk.Client, rounds: int) -> Figure:
    def chain(x: Any, y: Any) -> Any:
        return abs((x * y + 0.5) * x - y) * 0.25 + x - 1.0

    a, b = np.random.default_rng(2).standard_normal((2, CHAIN_VALUES), np.float32)
    x, y = client.tensor(a), client.tensor(b)
    compiled = client.compile(chain, x, y)
    np.testing.assert_array_equal(compiled(x, y).numpy(), chain(a, b))
    seconds = take_turns(lambda: compiled(x, y), lambda: chain(a, b), rounds)
    return Figure("8 fused elementwise ops on 16M values", "NumPy", seconds, 3)


def byte_product(client: ropewalk.Client, rounds: int, target: str) -> Figure:
    a, b = np.random.default_rng(3).integers(-128, 128, (2, SIDE, SIDE), np.int8)
    x, y = client.tensor(a[None]), client.tensor(b[None])
    u, v = client.tensor(a, np.float32), client.tensor(b, np.float32)

    def multiply() -> Any:
        return client.apply("matmul", x, y, a_zero_point=-3, b_zero_point=5)

    np.testing.assert_array_equal(multiply().numpy()[0], (a + 3.0) @ (b - 5.0))
    seconds = take_turns(multiply, lambda: client.apply("dot", u, v), rounds)
    return Figure(
        f"int8 `matmul`, {target}", "Our f32 `dot`", seconds, 2 if target == VNNI else 0.9
    )


def small_call(client: ropewalk.Client, rounds: int) -> Figure:
    """The peer is the call that does least: a health check of no bytes, on a bare channel."""
    x = client.tensor(np.arange(16, dtype=np.float32))
    with grpc.insecure_channel(client.address) as channel:
        check = channel.unary_unary("/grpc.health.v1.Health/Check")
        seconds = take_turns(lambda: client.apply("add", x, x), lambda: check(b""), rounds, 500)
    return Figure("`add` of 16 values", "An empty call", seconds, 1.5, at_most=True)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--ropewalk", type=Path, default=Path(__file__).parent.parent / "build/bin/ropewalk"
    )
    parser.add_argument(
        "--threads", type=int, default=len(os.sched_getaffinity(0)), help="for both sides"
    )
    parser.add_argument("--rounds", type=int, default=9, help="turns for each side")
    args = parser.parse_args()
    if min(args.threads, args.rounds) < 1:
        parser.error("--threads and --rounds must be at least 1")
    if not args.ropewalk.is_file():
        parser.error(f"{args.ropewalk} is not there")

    cpuinfo = Path("/proc/cpuinfo").read_text()
    targets = [
        name for name, flag in ((VNNI, "avx512_vbmi2"), ("AVX2", "avx2")) if flag in cpuinfo
    ] or ["NEON"]
    with threadpool_limits(args.threads), serve(args.ropewalk, args.threads, "") as client:
        measures = (float_product, eigenvalues, fused_chain, small_call)
        figures = [*searches(client, args.rounds), *(m(client, args.rounds) for m in measures)]
    for target in targets:
        with serve(args.ropewalk, args.threads, target) as client:
            figures.append(byte_product(client, args.rounds, target))

    name = re.search(r"^model name\s*: (.*)$", cpuinfo, re.MULTILINE)
    blas = ", ".join(f"{x['internal_api']} for {x.get('architecture')}" for x in threadpool_info())
    print(f"{name[1] if name else 'CPU'}, {args.threads} threads")
    print(f"NumPy {np.__version__}, with {blas}\n")
    print("| Work | Ours | Peer | Peer's time | Ratio | Goal |\n|---|---|---|---|---|---|")
    print("\n".join(figure.row() for figure in figures))
    return 0 if all(figure.met for figure in figures) else 1


if __name__ == "__main__":
    sys.exit(main())
