"""Measures what a JSON Schema adds to a decode step, on a running server.

Each round streams an answer under a schema that the server has not seen, then as many tokens
without one. The order alternates. mask_bench times the masks alone. Start the server with
`--prompt-lookup off --draft-model none`, so that a step is one token.
"""

import argparse
import statistics
import time
from typing import Any

import ropewalk

PERSON = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "maxLength": 40},
        "born": {"type": "string", "format": "date"},
        "height_cm": {"type": "integer", "minimum": 50, "maximum": 250},
        "role": {"enum": ["captain", "mate", "cook", "deckhand"]},
        "story": {"type": "string"},
    },
    "required": ["name", "born", "height_cm", "role", "story"],
}
CREW = {"type": "array", "items": PERSON, "minItems": 50}


def step_ms(client: ropewalk.Client, **options: Any) -> float:
    """The mean time of a step after the first."""
    messages = [{"role": "user", "content": "List a ship's crew as JSON."}]
    stream = client.stream(messages=messages, temperature=0.7, ignore_eos=True, **options)
    first = next(stream)
    start = time.perf_counter()
    steps = len(stream.result().token_ids) - len(first.token_ids)
    return (time.perf_counter() - start) * 1e3 / steps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("server", help="HOST:PORT")
    parser.add_argument("--rounds", type=int, default=30)
    parser.add_argument("--tokens", type=int, default=64)
    parser.add_argument("--sequences", type=int, nargs="+", default=[1, 8])
    args = parser.parse_args()

    print("| Sequences | Free step, ms | Masked step, ms | Median ratio | Quartiles |")
    print("|---|---|---|---|---|")
    with ropewalk.Client(args.server) as client:
        for sequences in args.sequences:
            free: list[float] = []
            masked: list[float] = []
            for seed in range(args.rounds):
                sides = [(free, None), (masked, CREW | {"title": str(time.time_ns())})]
                for times, schema in sides[:: 1 if seed % 2 else -1]:
                    options = {"seed": seed, "n": sequences, "max_tokens": args.tokens}
                    times.append(step_ms(client, json_schema=schema, **options))
            ratios = [ours / plain for ours, plain in zip(masked, free, strict=True)]
            low, middle, high = statistics.quantiles(ratios)
            print(
                f"| {sequences} | {statistics.median(free):.2f} | {statistics.median(masked):.2f} "
                f"| {middle:.3f} | {low:.3f} to {high:.3f} |"
            )


if __name__ == "__main__":
    main()
