"""Times a seeded model through the real gRPC server, in turns with transformers on the same card.

It prints a line of JSON for each figure, as gpu_bench does.
"""

import argparse
import importlib.util
import json
import re
import sys
import traceback
from dataclasses import replace
from pathlib import Path
from typing import Any

from comparison import sides
from comparison.model_file import ModelFile, kv_bytes_per_token
from comparison.workloads import read

from .shapes import MODELS, Shape, Workload, workloads

FIGURES = {
    "output": "output_tokens_per_second",
    "prefill": "prefill_tokens_per_second",
    "decode": "decode_tokens_per_second",
}


def emit(**row: Any) -> None:
    print(json.dumps(row), flush=True)


class Ours:
    def __init__(self, settings: sides.Settings, server: sides.Server, model: ModelFile) -> None:
        self.settings, self.server, self.model = settings, server, model
        self.runs = 0

    def launch_lists(self) -> tuple[float, float]:
        """How many have been replayed as graphs, and how many there have been."""
        with sides.open_url(f"{self.server.url}/metrics", 10) as response:
            text = response.read().decode()
        counts = dict(re.findall(r'gpu_launch_lists_total\{.*started="(\w+)".*\} (\S+)', text))
        return float(counts["graph"]), sum(map(float, counts.values()))

    def measure(self, workload: Workload) -> dict[str, float]:
        self.runs += 1  # a new seed, so that no prompt is cached
        sampling = ("--temperature", 0.8, "--top-p", workload.top_p) if workload.top_p < 1 else ()
        replayed, lists = self.launch_lists()
        report = sides.run_bench(
            self.settings, self.server, self.model, workload.load, self.runs, *sampling
        )
        now_replayed, now_lists = self.launch_lists()
        hits = (now_replayed - replayed) / (now_lists - lists)
        return {"rate": read(report, FIGURES[workload.figure]), "graph_hits": hits}


def open_peer(shape: Shape, small: bool) -> Any:
    if shape.experts:
        emit(note="transformers was skipped: this model's BF16 weights would fill the card")
    elif not all(map(importlib.util.find_spec, ["torch", "transformers"])):
        emit(note="transformers was skipped: it or PyTorch is not installed")
    else:
        from .peer import Peer

        return Peer(shape, "cpu" if small else "cuda")
    return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ropewalk", type=Path)
    parser.add_argument("model", type=Path, help="a file from make_model")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--no-long", action="store_true", help="leave out the long context")
    args = parser.parse_args()
    shape, small = MODELS[args.model.stem], args.model.stem.startswith("small")
    chosen = [each for each in workloads(small) if not (each.is_long and args.no_long)]

    context = 256 if small else 32768
    settings = sides.Settings(args.ropewalk, Path(), 0, context, 1, [], [], device="cuda")
    # Twice the longest context, which leaves the peer its room.
    token_bytes = kv_bytes_per_token(shape.layers, shape.kv_heads, shape.head_size)
    pool = ("--kv-cache-size", max(2 * context, 4096) * token_bytes)
    model = ModelFile(args.model, context, 0, [], list(range(33, 127)), 0, 0)
    failures = 0

    def attempt(work: Any, *arguments: Any) -> Any:
        """The peer's trouble must not cost us our own figures."""
        nonlocal failures
        try:
            return work(*arguments)
        except Exception:
            traceback.print_exc()
            failures += 1
            return None

    with sides.serve_ropewalk(settings, model, 64, pool) as server:
        with server.connect() as client:
            emit(card=client.server_info().gpu_name)
        ours, peer = Ours(settings, server, model), attempt(open_peer, shape, small)
        for workload in chosen[:3]:
            warm_up = replace(workload, load=replace(workload.load, output_tokens=3))
            ours.measure(replace(warm_up, figure="output"))
        # After a short warm-up, the peer's first pass over each workload is still at half speed.
        for workload in chosen if peer else []:
            attempt(peer.rate, workload)
        for _ in range(args.rounds):
            for workload in chosen:
                emit(workload=workload.name, side="Ropewalk", **ours.measure(workload))
                if peer and (rate := attempt(peer.rate, workload)):
                    emit(workload=workload.name, side=peer.name, rate=rate)
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main()
