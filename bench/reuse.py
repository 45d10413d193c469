#!/usr/bin/env python3
"""Measures the prefix cache, context shift, the q8_0 KV cache and speculation on this machine.

    python bench/reuse.py --llama-bin LLAMA_CPP/build/bin --threads 8 MODEL.gguf

Each figure is a ratio of two sides that take turns. Use a trained model, since perplexity and
speculation depend on what it predicts, and run nothing else meanwhile.
"""

import argparse
import os
import signal
import sys
from pathlib import Path
from pydoc_data.topics import topics

from comparison import sides
from comparison.model_file import read_model_file
from comparison.reuse_figures import FIGURES, Setup

REPOSITORY = Path(__file__).resolve().parent.parent


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("file", type=Path, metavar="GGUF")
    add("--figures", nargs="+", choices=list(FIGURES), default=list(FIGURES), help="default: all")
    add("--ropewalk", type=Path, default=REPOSITORY / "build/bin/ropewalk", help="our binary")
    add("--llama-bin", type=Path, default=os.environ.get("LLAMA_CPP_BIN"), help="has llama-server")
    add("--text", type=Path, help="prose to use (default: Python's language reference)")
    add("--draft-model", type=Path, help="speculate with this, as well as prompt lookup")
    add("--rounds", type=int, default=3, help="turns for each side (default: %(default)s)")
    add("--threads", type=int, default=len(os.sched_getaffinity(0)), help="for both sides")
    args = parser.parse_args()
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    if "chats" in args.figures and args.llama_bin is None:
        parser.error("the figure 'chats' needs --llama-bin, or LLAMA_CPP_BIN")
    return args


def main() -> None:
    args = parse_arguments()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("stopped"))  # so that servers are stopped too
    settings = sides.Settings(
        ropewalk=args.ropewalk.resolve(),
        llama_bin=(args.llama_bin or Path()).resolve(),
        threads=args.threads,
        context=2048,
        repeats=args.rounds,
        llama_server_args=[],
        llama_bench_args=[],
    )
    text = args.text.read_text("utf-8-sig") if args.text else "\n".join(topics.values())
    text = " ".join(text.split())[:100_000]
    setup = Setup(settings, read_model_file(args.file), text, args.draft_model)
    print("| Figure | Without | With | With / without |\n|---|---|---|---|")
    for name in args.figures:
        for row in FIGURES[name](setup):
            print(row.markdown(), flush=True)


if __name__ == "__main__":
    try:
        main()
    except (OSError, RuntimeError, ValueError) as error:
        sys.exit(f"reuse.py: {error}")
