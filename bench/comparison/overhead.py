"""What Ropewalk spends on anything but the model: with many streams, and with none."""

import json
import tempfile
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

from . import sides
from .model_file import ModelFile
from .workloads import WARM_UP, Load

STREAMS = Load(64, 1, 48)
IDLE_SECONDS = 3
MODEL_THREADS = {"rw-engine", "rw-compute"}


def _cpu_nanoseconds(pid: int) -> Counter[str]:
    """By the threads' names."""
    nanoseconds: Counter[str] = Counter()
    for task in Path(f"/proc/{pid}/task").iterdir():
        try:
            name = (task / "comm").read_text().strip()
            nanoseconds[name] += int((task / "schedstat").read_text().split()[0])
        except (FileNotFoundError, ProcessLookupError):
            continue  # the thread has ended
    return nanoseconds


def _seconds_since(before: Counter[str], pid: int, ignored: set[str]) -> float:
    return (
        sum(ns for name, ns in (_cpu_nanoseconds(pid) - before).items() if name not in ignored)
        / 1e9
    )


def _engine_overhead(trace: Path) -> tuple[float, float]:
    """The seconds of the last run of steps, and those of them spent outside the model's layers."""
    events = [event for event in json.loads(trace.read_text()) if event["ph"] == "X"]
    steps = [event for event in events if event["name"] == "Step"][-STREAMS.output_tokens :]
    begin, end = steps[0]["ts"], steps[-1]["ts"] + steps[-1]["dur"]
    layers = [
        e for e in events if e["tid"] == steps[0]["tid"] and e["name"] not in ("Step", "Sample")
    ]
    covered, reached = 0.0, begin
    for layer in sorted(layers, key=lambda event: event["ts"]):
        stop = min(layer["ts"] + layer["dur"], end)
        covered += max(0.0, stop - max(layer["ts"], reached))
        reached = max(reached, stop)
    return (end - begin) / 1e6, (end - begin - covered) / 1e6


def measure(settings: sides.Settings, model: ModelFile) -> dict[str, float]:
    """Overhead is the engine's time outside the layers, which is scheduling and sampling, plus the
    time of every other thread, which is streaming, spread over the cores."""
    settings = replace(settings, context=256, repeats=1)
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder) / "trace.json"
        with sides.serve_ropewalk(settings, model, STREAMS.clients, ("--trace", trace)) as server:
            sides.run_bench(settings, server, model, WARM_UP, seed=0)
            before = _cpu_nanoseconds(server.pid)
            report = sides.run_bench(settings, server, model, STREAMS, 1, "--temperature", 1)
            streaming = _seconds_since(before, server.pid, MODEL_THREADS)
            time.sleep(0.5)
            before = _cpu_nanoseconds(server.pid)
            time.sleep(IDLE_SECONDS)
            idle = _seconds_since(before, server.pid, set())
        seconds, outside = _engine_overhead(trace)
    streaming_share = streaming / settings.threads / report["seconds"]
    return {
        "overhead": outside / seconds + streaming_share,
        "streaming": streaming_share,
        "idle": idle / IDLE_SECONDS,
    }
