"""Runs each kind of work on one file. Both servers stay up and take turns, round by round."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from . import overhead, sides, workloads
from .model_file import ModelFile
from .results import IK, LLAMA_BENCH, LLAMA_SERVER, MACHINE, OURS, Measurement, Results
from .workloads import read


@dataclass(frozen=True)
class Contest:
    settings: sides.Settings
    model: ModelFile
    tools: list[str]
    rounds: range
    long_rounds: range  # with 16 clients
    charted: bool  # also measures the points that only the charts show
    results: Results
    output: Path

    def record(self, figure: str, tool: str, value: float, details: Any = None) -> None:
        file = self.model.path.stem
        self.results.measurements.append(Measurement(file, figure, tool, value, details or {}))
        self.results.save(self.output)
        print(f"{file}, {figure}, {tool}: {value:.4g}", file=sys.stderr)

    @contextmanager
    def servers(self, clients: int, context: int = 0) -> Iterator[dict[str, sides.Server]]:
        settings = replace(self.settings, context=context or self.settings.context)
        with ExitStack() as stack:
            running = {}
            for tool in self.tools:
                server = stack.enter_context(sides.SERVERS[tool](settings, self.model, clients))
                self.results.setup[tool] = server.facts["description"]
                sides.run_bench(settings, server, self.model, workloads.WARM_UP, seed=0)
                running[tool] = server
            yield running
            if OURS in running and not context:
                self.record(f"resident-{clients}", OURS, running[OURS].peak_resident_bytes())

    def single(self) -> None:
        settings, model = self.settings, self.model
        with self.servers(1) as servers:
            for number in self.rounds:
                program = settings.ropewalk.with_name("machine_limits")
                limits = json.loads(sides.run([program, settings.threads]).stdout)
                for limit in ("bytes_per_second", "int8_per_second"):
                    self.record(limit, MACHINE, limits[limit], limits)
                # Both sides get the same prompts, and no server gets one twice.
                for figure, load, seed in (
                    ("decode", workloads.DECODE, 2 * number),
                    ("prefill", workloads.PREFILL, 2 * number + 1),
                ):
                    for tool, server in servers.items():
                        report = sides.run_bench(settings, server, model, load, seed)
                        self.record(
                            figure, tool, read(report, f"{figure}_tokens_per_second"), report
                        )
                if LLAMA_SERVER in servers:
                    for figure, row in sides.run_llama_bench(settings, model).items():
                        self.record(figure, LLAMA_BENCH, row["avg_ts"], row)
                if settings.ik_bin is not None:
                    row = sides.run_ik_prefill(settings.ik_bin, settings, model)
                    self.results.setup[IK] = f"llama-bench, build {row['build_commit']}"
                    self.record("prefill", IK, row["avg_ts"], row)

    def depth(self) -> None:
        context = min(workloads.DEPTHS[-1] + 256, self.model.trained_context)
        if context < workloads.DEPTHS[-1]:
            print(f"{self.model.path.stem}, depth: skipped, its context is short", file=sys.stderr)
            return
        # One seed makes each prompt the start of the next, so each server computes a token once.
        settings = replace(self.settings, repeats=1)
        with self.servers(1, context=context) as servers:
            for tokens in workloads.DEPTHS if self.charted else workloads.DEPTHS[-1:]:
                for _ in self.rounds:
                    for tool, server in servers.items():
                        load = workloads.at_depth(tokens, context)
                        report = sides.run_bench(settings, server, self.model, load, seed=1)
                        speed = read(report, "decode_tokens_per_second")
                        self.record(f"depth-{tokens}", tool, speed, report)

    def clients(self, counts: tuple[int, ...] = ()) -> None:
        for count in counts or (workloads.CHART_CLIENTS if self.charted else workloads.CLIENTS):
            with self.servers(count) as servers:
                for number in {4: self.rounds, 16: self.long_rounds}.get(count, self.rounds[:1]):
                    for tool, server in servers.items():
                        load = workloads.with_clients(count)
                        report = sides.run_bench(self.settings, server, self.model, load, number)
                        speed = read(report, "output_tokens_per_second")
                        self.record(f"clients-{count}", tool, speed, report)
                        self.record(
                            f"gap-{count}", tool, read(report, "time_between_tokens_ms", "p99")
                        )
                        self.record(f"latency-{count}", tool, read(report, "latency_ms") / 1000)

    def start(self) -> None:
        with self.model.path.open("rb") as file:
            while file.read(1 << 24):
                pass  # into the page cache
        for _ in self.rounds:
            for tool in self.tools:
                with sides.SERVERS[tool](self.settings, self.model, 1) as server:
                    self.record("start", tool, 1000 * server.first_token_seconds)

    def overhead(self) -> None:
        if OURS not in self.tools:
            return
        for _ in self.rounds:
            for figure, value in overhead.measure(self.settings, self.model).items():
                self.record(figure, OURS, value)


WORK: dict[str, Callable[[Contest], None]] = {
    "single": Contest.single,
    "depth": Contest.depth,
    "clients": Contest.clients,
    "16-clients": lambda contest: contest.clients((16,)),
    "start": Contest.start,
    "overhead": Contest.overhead,
}
