#!/usr/bin/env python3
"""Compares Ropewalk with its peers on this machine, the sides taking turns.

    python bench/compare.py --llama-bin LLAMA_CPP/build/bin --threads 8 MODEL.gguf...

Build the peers from source for this CPU, and run nothing else meanwhile. Needs Linux and the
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

from comparison import sides, tables
from comparison.contest import WORK, Contest
from comparison.model_file import read_model_file
from comparison.results import IK, LLAMA_SERVER, OPENVINO, OURS, Results

REPOSITORY = Path(__file__).resolve().parent.parent
SIDES = [*sides.SERVERS, OPENVINO]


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
    add("--ik-bin", Path, os.environ.get("IK_LLAMA_BIN"), "has ik_llama.cpp's two")
    add("--openvino-python", Path, os.environ.get("OPENVINO_PYTHON"), "has openvino-genai")
    add("--agent-file", Path, None, "a trained chat model, for the agent's work")
    add("--output", Path, REPOSITORY / "build/comparison.json", "for the measurements")
    add("--workloads", str, "single,long,clients,start,overhead", "or 16-clients, alone")
    add("--sides", str, None, f"of {', '.join(SIDES)}, if not all that were given")
    add("--rounds", positive, 3, "turns for each side")
    add("--long-rounds", positive, None, "turns with 16 clients or a long prompt, if not --rounds")
    add("--repeats", positive, 1, "requests from each client in a turn")
    add("--threads", positive, len(os.sched_getaffinity(0)), "for each side")
    add("--context", positive, 1024, "tokens for each client")
    add("--ropewalk-args", str, "", "further flags, given after an equals sign")
    add("--llama-server-args", str, "", "further flags, given after an equals sign")
    add("--llama-bench-args", str, "", "further flags, given after an equals sign")
    parser.add_argument("--keep", action="store_true", help="add to the files that --output has")
    args = parser.parse_args()

    programs = {
        OURS: [args.ropewalk, args.ropewalk.with_name("machine_limits")],
        OPENVINO: args.openvino_python and [args.openvino_python],
    }
    for side, folder in ((LLAMA_SERVER, args.llama_bin), (IK, args.ik_bin)):
        programs[side] = folder and [folder / "llama-server", folder / "llama-bench"]
    args.workloads = args.workloads.split(",")
    given = [side for side in SIDES if programs[side] or side == LLAMA_SERVER]
    args.sides = args.sides.split(",") if args.sides else given
    for chosen, known in ((args.workloads, list(WORK)), (args.sides, SIDES)):
        if unknown := set(chosen) - set(known):
            parser.error(f"{min(unknown)!r} is not one of {', '.join(known)}")
    needed = [*args.files, *filter(None, [args.agent_file])]
    if len({path.stem for path in needed}) < len(needed):
        parser.error("the files need different names, which label their rows")
    for side in {OURS, *args.sides}:
        if not programs[side]:
            parser.error(f"say where {side} is; --help has the options")
        needed += programs[side]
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
        "Further Ropewalk flags": shlex.join(settings.ropewalk_args),
        "Further llama-server flags": shlex.join(settings.llama_server_args),
        "Further llama-bench flags": shlex.join(settings.llama_bench_args),
    }
    return {label: value for label, value in setup.items() if value}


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
        ropewalk_args=shlex.split(args.ropewalk_args),
        ik_bin=(args.ik_bin or Path()).resolve(),
        openvino_python=(args.openvino_python or Path()).absolute(),
    )
    results = Results.load(args.output) if args.keep else Results(describe_setup(settings))
    asked = [WORK[name] for name in dict.fromkeys(args.workloads)]
    work = {path.absolute(): asked for path in args.files}
    if args.agent_file:
        work[args.agent_file.absolute()] = [Contest.agent]
    output = args.output.absolute()
    output.parent.mkdir(parents=True, exist_ok=True)
    os.chdir(output.parent)  # ik_llama.cpp leaves a log wherever it runs
    for path, kinds in work.items():
        model = read_model_file(path)
        results.measurements = [m for m in results.measurements if m.file != path.stem]
        results.files[path.stem] = {
            "file_bytes": path.stat().st_size,
            "token_bytes": model.token_bytes,
            "token_operations": model.token_operations,
        }
        rounds, long_rounds = (
            range(1, n + 1) for n in (args.rounds, args.long_rounds or args.rounds)
        )
        charted = path.stem == next(iter(results.files))
        contest = Contest(
            settings, model, args.sides, rounds, long_rounds, charted, results, output
        )
        for kind in kinds:
            kind(contest)
    print(tables.markdown(results), end="")


if __name__ == "__main__":
    try:
        main()
    except (RuntimeError, ValueError) as error:
        sys.exit(f"compare.py: {error}")
