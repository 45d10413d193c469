"""Turns the lines of JSON that gpu_bench and serve.py print into Markdown."""

import json
import statistics
from collections import defaultdict
from contextlib import suppress
from typing import Any

from comparison.tables import table

Row = dict[str, Any]


def read_rows(log: str) -> list[Row]:
    rows = []
    for line in log.splitlines():
        # A suite that was killed may have left half a line.
        with suppress(json.JSONDecodeError):
            if line.startswith('{"'):
                rows.append(json.loads(line))
    return rows


def _by(key: str, rows: list[Row]) -> dict[str, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        if key in row:
            groups[row[key]].append(row)
    return groups


def _kernel_tables(rows: list[Row]) -> list[str]:
    steps = _by("step", rows)
    ceilings = steps.pop("ceiling", [])
    peaks = {
        unit: max((row[unit] / row["seconds"] for row in ceilings), default=0)
        for unit in ("bytes", "operations")
    }

    def share(row: Row, unit: str) -> str:
        return (
            f"{row[unit] / row['seconds'] / peaks[unit]:.1%}" if row[unit] and peaks[unit] else ""
        )

    parts = []
    if ceilings:
        copy, cublas = peaks["bytes"] / 1e9, peaks["operations"] / 1e12
        parts.append(
            f"A copy moves {copy:,.0f} GB/s, and cuBLAS does {cublas:,.1f} TFLOP/s in f16.\n"
        )
    for step, timed in steps.items():
        timed.sort(key=lambda row: (row["kernel"] != "whole step", -row["seconds"]))
        whole = timed[0]["seconds"] if timed[0]["kernel"] == "whole step" else None
        lines = [
            (
                *(row["kernel"], row["launches"], f"{row['seconds'] * 1e6:,.1f}"),
                f"{row['seconds'] / whole:.1%}" if whole else "",
                *(share(row, "bytes"), share(row, "operations")),
            )
            for row in timed
        ]
        header = step, "Launches", "us", "Of the step", "Of bandwidth", "Of cuBLAS"
        parts.append(table(header, lines))
    return parts


def _serving_table(rows: list[Row]) -> list[str]:
    sides = list(_by("side", rows))
    lines = []
    for workload, runs in _by("workload", rows).items():
        by_side = _by("side", runs)
        rates = [statistics.median(run["rate"] for run in each) for each in by_side.values()]
        cells = [f"{rate:,.1f}" for rate in rates] + [""] * (len(sides) - len(rates))
        ratio = f"{rates[0] / rates[1]:.2f}" if len(rates) > 1 else ""
        hits = statistics.mean(run["graph_hits"] for run in by_side["Ropewalk"])
        lines.append((workload, *cells, ratio, f"{hits:.0%}"))
    return [table(("Tokens a second", *sides, "Ratio", "Graph hits"), lines)] if lines else []


def figures(rows: list[Row]) -> str:
    """Empty if there are none."""
    parts = _kernel_tables(rows) + _serving_table(rows)
    notes = [f"On {row['card']}.\n" for row in rows if "card" in row]
    notes += [f"{row['note']}.\n" for row in rows if "note" in row]
    return "\n".join(notes + parts) if parts else ""
