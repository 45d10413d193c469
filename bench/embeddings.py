#!/usr/bin/env python3
"""Compares Ropewalk's embedding throughput with sentence-transformers', the two taking turns.

    python bench/embeddings.py --threads 8

Ropewalk is timed through gRPC, and sentence-transformers inside this process. Needs the Python
packages `sentence-transformers` and `ropewalk`; run nothing else meanwhile.
"""

import argparse
import os
import random
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import ropewalk
import torch
from sentence_transformers import SentenceTransformer

REPOSITORY = Path(__file__).resolve().parent.parent
PEER = "sentence-transformers"
Embedder = Callable[[list[str]], Any]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--ropewalk", type=Path, default=REPOSITORY / "build/bin/ropewalk")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=3)
    return parser.parse_args()


def workloads() -> dict[str, list[list[str]]]:
    """Each is a list of calls. The texts are runs of words from Python's reference manual."""
    words = re.findall(r"[A-Za-z]+[.,]?", " ".join(topics.values()))
    rng = random.Random(0)

    def texts(count: int, least: int, most: int) -> list[str]:
        starts = rng.sample(range(len(words) - most), count)
        return [" ".join(words[at : at + rng.randint(least, most)]) for at in starts]

    return {
        "512 sentences in a call": [texts(512, 5, 30)],
        "96 passages in a call": [texts(96, 60, 180)],
        "32 sentences in each call": [texts(32, 5, 30) for _ in range(12)],
        "1 query in each call": [[text] for text in texts(128, 3, 12)],
    }


@contextmanager
def serve(arguments: argparse.Namespace, weights: str) -> Iterator[Embedder]:
    command = [arguments.ropewalk, "serve", arguments.model, "--quantize", weights]
    command += ["--device=cpu", f"--threads={arguments.threads}", "--grpc-port=0", "--http-port=0"]
    with tempfile.NamedTemporaryFile() as log, subprocess.Popen(command, stderr=log) as process:
        try:
            while " ready\n" not in (text := Path(log.name).read_text()):
                if process.poll() is not None:
                    raise SystemExit(text)
                time.sleep(0.1)
            with ropewalk.Client(re.findall(r"listening for gRPC on (\S+)", text)[0]) as client:
                yield lambda texts: client.embed(texts, truncate=True).vectors
        finally:
            process.terminate()


def compare(sides: dict[str, Embedder], calls: list[list[str]], rounds: int) -> list[str]:
    rates: dict[str, list[float]] = {name: [] for name in sides}
    first = {name: embed(calls[0][:32]) for name, embed in sides.items()}  # also warms up
    for _ in range(rounds):
        for name, embed in sides.items():
            start = time.perf_counter()
            count = sum(len(embed(texts)) for texts in calls)
            rates[name].append(count / (time.perf_counter() - start))
    cells = []
    for name, own in rates.items():
        if float((first[name] * first[PEER]).sum(1).min()) < 0.99:
            raise SystemExit(f"{name} does not give the vectors that {PEER} gives")
        ratio = statistics.median(a / b for a, b in zip(own, rates[PEER], strict=True))
        cells.append(
            f"{statistics.median(own):,.0f}" + ("" if name == PEER else f" ({ratio:.2f}x)")
        )
    return cells


def main() -> None:
    arguments = parse_arguments()
    torch.set_num_threads(arguments.threads)
    peer = SentenceTransformer(arguments.model, device="cpu")
    sides: dict[str, Embedder] = {PEER: peer.encode}
    with ExitStack() as stack:
        for weights in ("F32", "Q8_0"):
            sides[f"Ropewalk {weights}"] = stack.enter_context(serve(arguments, weights))
        print(f"| Texts a second | {' | '.join(sides)} |\n|{'---|' * (len(sides) + 1)}")
        for name, calls in workloads().items():
            print(f"| {name} | {' | '.join(compare(sides, calls, arguments.rounds))} |", flush=True)


if __name__ == "__main__":
    main()
