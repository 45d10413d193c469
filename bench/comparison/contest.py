"""Runs each kind of work on one file. All sides stay up and take turns, round by round."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from . import agent, overhead, sides, workloads
from .model_file import ModelFile
from .openvino_side import Measure, run_openvino
from .results import (
    IK,
    IK_BENCH,
    LLAMA_BENCH,
    LLAMA_SERVER,
    LLAMA_SPECULATION,
    MACHINE,
    OPENVINO,
    OURS,
    Measurement,
    Results,
)
from .workloads import read


@dataclass(frozen=True)
class Contest:
    settings: sides.Settings
    model: ModelFile
    tools: list[str]
    rounds: range
    long_rounds: range  # with 16 clients, and with a long prompt
    charted: bool  # also measures the points that only the chart shows
    results: Results
    output: Path

    def record(self, figure: str, tool: str, value: float, details: Any = None) -> None:
        file = self.model.path.stem
        self.results.measurements.append(Measurement(file, figure, tool, value, details or {}))
        self.results.save(self.output)
        print(f"{file}, {figure}, {tool}: {value:.4g}", file=sys.stderr)

    @contextmanager
    def running(self, clients: int, context: int = 0) -> Iterator[dict[str, Measure]]:
        settings, model = (
            replace(self.settings, context=context or self.settings.context),
            self.model,
        )
        with ExitStack() as stack:
            servers, measures = {}, {}
            for tool in self.tools:
                if tool == OPENVINO:
                    worker = run_openvino(settings.openvino_python, model, settings.threads)
                    self.results.setup[tool], measures[tool] = stack.enter_context(worker)
                else:
                    servers[tool] = stack.enter_context(
                        sides.SERVERS[tool](settings, model, clients)
                    )
                    self.results.setup[tool] = servers[tool].facts["description"]
                    measures[tool] = partial(sides.run_bench, settings, servers[tool], model)
                measures[tool](workloads.WARM_UP, 0)
            yield measures
            if OURS in servers and not context:
                self.record(f"resident-{clients}", OURS, servers[OURS].peak_resident_bytes())

    def single(self) -> None:
        settings, model = self.settings, self.model
        benches: dict[str, tuple[str, Path, list[list[str]]]] = {
            LLAMA_SERVER: (LLAMA_BENCH, settings.llama_bin, [settings.llama_bench_args]),
            IK: (IK_BENCH, settings.ik_bin, [["-rtr", "0"], ["-rtr", "1"]]),
        }
        with self.running(1) as measures:
            for number in self.rounds:
                program = settings.ropewalk.with_name("machine_limits")
                limits = json.loads(sides.run([program, settings.threads]).stdout)
                for limit in ("bytes_per_second", "int8_per_second"):
                    self.record(limit, MACHINE, limits[limit], limits)
                # No side gets a prompt twice.
                for figure, load, seed in (
                    ("decode", workloads.DECODE, 2 * number),
                    ("prefill", workloads.PREFILL, 2 * number + 1),
                ):
                    for tool, measure in measures.items():
                        report = measure(load, seed)
                        self.record(
                            figure, tool, read(report, f"{figure}_tokens_per_second"), report
                        )
                for tool, folder, variants in (benches[t] for t in measures if t in benches):
                    rows = sides.run_llama_bench(folder, settings, model, *variants)
                    for figure, row in rows.items():
                        self.record(figure, tool, row["avg_ts"], row)

    def long(self) -> None:
        context = min(workloads.LONG_TOKENS + 256, self.model.trained_context)
        if context < workloads.LONG_TOKENS:
            print(f"{self.model.path.stem}, long: skipped, its context is short", file=sys.stderr)
            return
        with self.running(1, context) as measures:
            for number in self.long_rounds:
                for tool, measure in measures.items():
                    report = measure(workloads.long_prompt(context), number)
                    for figure in ("prefill", "decode"):
                        speed = read(report, f"{figure}_tokens_per_second")
                        self.record(f"long-{figure}", tool, speed, report)

    def clients(self) -> None:
        for count in workloads.CHART_CLIENTS if self.charted else workloads.CHART_CLIENTS[-1:]:
            with self.running(count) as measures:
                for number in self.long_rounds if count == 16 else self.rounds[:1]:
                    for tool, measure in measures.items():
                        report = measure(workloads.with_clients(count), number)
                        speed = read(report, "output_tokens_per_second")
                        self.record(f"clients-{count}", tool, speed, report)
                        self.record(
                            f"gap-{count}", tool, read(report, "time_between_tokens_ms", "p99")
                        )
                        self.record(f"latency-{count}", tool, read(report, "latency_ms") / 1000)

    def agent(self) -> None:
        """Each server starts afresh, or it would remember the last round's answers."""
        common = replace(self.settings, context=agent.CONTEXT), self.model, 1
        servers: dict[str, Callable[[], Any]] = {}
        if OURS in self.tools:
            servers[OURS] = partial(sides.serve_ropewalk, *common, speculates=True)
        if LLAMA_SERVER in self.tools:
            servers[LLAMA_SERVER] = partial(sides.serve_llama, *common, ())
            for tool, flags in LLAMA_SPECULATION.items():
                servers[tool] = partial(sides.serve_llama, *common, flags)
        for _ in self.rounds:
            for tool, serve in servers.items():
                with serve() as server:
                    report = agent.run(server.url)
                self.record("agent", tool, report["output_tokens_per_second"], report)

    def start(self) -> None:
        with self.model.path.open("rb") as file:
            while file.read(1 << 24):
                pass  # into the page cache
        for _ in self.rounds:
            for tool in filter(sides.SERVERS.__contains__, self.tools):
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
    "long": Contest.long,
    "clients": Contest.clients,
    "16-clients": lambda contest: replace(contest, charted=False).clients(),
    "start": Contest.start,
    "overhead": Contest.overhead,
}
