#!/usr/bin/env python3
"""Compares Ropewalk with llama.cpp on this machine, the two sides taking turns.

    python bench/compare.py --llama-bin LLAMA_CPP/build/bin --threads 8 MODEL.gguf...

Build llama.cpp from source for this CPU, and run nothing else meanwhile. Needs Linux and the
Python packages `gguf` and `ropewalk`. The results are saved after every measurement.
"""

import argparse
import datetime
import os
import platform
import re
import shlex
import signal
import sys
from collections.abc import Callable
from pathlib import Path

from comparison import sides
from comparison.model_file import ModelFile, read_model_file
from comparison.results import OURS, Measurement, Memory, Results
from comparison.workloads import WARM_UP, WORKLOADS

REPOSITORY = Path(__file__).resolve().parent.parent
PEER = "llama.cpp"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )

    def positive(text: str) -> int:
        if int(text) < 1:
            raise ValueError(text)
        return int(text)

    def add(flag: str, kind: Callable[[str], object], default: object, text: str) -> None:
        parser.add_argument(flag, type=kind, default=default, help=f"{text} (default: %(default)s)")

    parser.add_argument("files", type=Path, nargs="+", metavar="GGUF")
    add("--ropewalk", Path, REPOSITORY / "build/bin/ropewalk", "our binary")
    add("--llama-bin", Path, os.environ.get("LLAMA_CPP_BIN"), "has llama-server and llama-bench")
    add("--output", Path, REPOSITORY / "build/comparison", "writes OUTPUT.md and OUTPUT.json")
    add("--workloads", str, ",".join(WORKLOADS), "which to run")
    add("--sides", str, ",".join(sides.SERVERS), "which to run")
    add("--rounds", positive, 3, "turns for each side")
    add("--repeats", positive, 1, "requests from each client in a turn")
    add("--threads", positive, len(os.sched_getaffinity(0)), "for both sides")
    add("--context", positive, 1024, "tokens for each client")
    add("--llama-server-args", str, "", "further flags, given after an equals sign")
    add("--llama-bench-args", str, "", "further flags, given after an equals sign")
    args = parser.parse_args()

    args.workloads, args.sides = args.workloads.split(","), args.sides.split(",")
    for chosen, known in ((args.workloads, list(WORKLOADS)), (args.sides, list(sides.SERVERS))):
        if unknown := set(chosen) - set(known):
            parser.error(f"{min(unknown)!r} is not one of {', '.join(known)}")
    if len({path.name for path in args.files}) < len(args.files):
        parser.error("the files need different names, which label their rows")
    needed = [args.ropewalk, *args.files]
    if PEER in args.sides:
        if args.llama_bin is None:
            parser.error("give --llama-bin, or set LLAMA_CPP_BIN")
        needed += [args.llama_bin / "llama-server", args.llama_bin / "llama-bench"]
    for path in needed:
        if not path.is_file():
            parser.error(f"{path} is not there")
    return args


def describe_setup(settings: sides.Settings) -> dict[str, str]:
    cpuinfo = Path("/proc/cpuinfo").read_text()
    name = re.search(r"^model name\s*: (.*)$", cpuinfo, re.MULTILINE)
    wanted = (
        r"\b(?:avx2|avx_vnni|avx512f|avx512_vnni|avx512_bf16|amx_int8|asimd|asimddp|i8mm|sve)\b"
    )
    features = " ".join(sorted(set(re.findall(wanted, cpuinfo))))
    setup = {
        "Date": datetime.date.today().isoformat(),
        "CPU": f"{name[1] if name else platform.machine()} ({features})",
        "Threads": str(settings.threads),
        "Context": f"{settings.context} tokens for each client, f16 KV cache",
        "Further llama-server flags": shlex.join(settings.llama_server_args),
        "Further llama-bench flags": shlex.join(settings.llama_bench_args),
    }
    return {label: value for label, value in setup.items() if value}


class Comparison:
    def __init__(self, settings: sides.Settings, output: Path) -> None:
        self.settings = settings
        self.output = output
        self.results = Results(describe_setup(settings))

    def take_turn(self, side: str, model: ModelFile, workloads: list[str], number: int) -> None:
        """Runs workloads that have one number of clients, and so can share a server."""
        file, clients = model.path.name, WORKLOADS[workloads[0]].clients
        with sides.SERVERS[side](self.settings, model, clients) as server:
            facts = server.facts
            described = filter(None, (facts["version"], facts["instruction_set"]))
            self.results.setup[side] = "; ".join(described)
            sides.run_bench(self.settings, server, model, WARM_UP, seed=0)
            for name in workloads:
                # Both sides get the same prompts, and no server gets one twice.
                seed = number * len(WORKLOADS) + list(WORKLOADS).index(name)
                report = sides.run_bench(self.settings, server, model, WORKLOADS[name], seed)
                tool = OURS if side == OURS else "llama-server"
                speed = WORKLOADS[name].read_figure(report)
                self.record(Measurement(file, name, tool, number, speed, report))
            if side == OURS:
                sizes = model.path.stat().st_size, facts["kv_pool_bytes"]
                self.results.memory.append(
                    Memory(file, clients, *sizes, server.peak_resident_bytes())
                )
                self.results.save(self.output)
        if side == PEER:
            for name, row in sides.run_llama_bench(self.settings, model, workloads).items():
                self.record(Measurement(file, name, "llama-bench", number, row["avg_ts"], row))

    def record(self, m: Measurement) -> None:
        self.results.measurements.append(m)
        self.results.save(self.output)
        speed = f"{m.tokens_per_second:.1f} tokens/s"
        print(f"{m.file}, round {m.round}, {m.workload}, {m.tool}: {speed}", file=sys.stderr)


def main() -> None:
    args = parse_arguments()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("stopped"))  # so that servers are stopped too
    settings = sides.Settings(
        ropewalk=args.ropewalk.resolve(),
        llama_bin=(args.llama_bin or Path()).resolve(),
        threads=args.threads,
        context=args.context,
        repeats=args.repeats,
        llama_server_args=shlex.split(args.llama_server_args),
        llama_bench_args=shlex.split(args.llama_bench_args),
    )
    by_clients: dict[int, list[str]] = {}
    for name in dict.fromkeys(args.workloads):
        by_clients.setdefault(WORKLOADS[name].clients, []).append(name)

    comparison = Comparison(settings, args.output)
    for path in args.files:
        model = read_model_file(path)
        for workloads in by_clients.values():
            for number in range(1, args.rounds + 1):
                for side in args.sides:
                    comparison.take_turn(side, model, workloads, number)
    print(comparison.results.markdown(), end="")


if __name__ == "__main__":
    try:
        main()
    except (RuntimeError, ValueError) as error:
        sys.exit(f"compare.py: {error}")
