"""Draws one file's results as SVG."""

from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from .results import LLAMA_SERVER, OURS, Results
from .workloads import CHART_CLIENTS, DEPTHS, TABLE

SIDES = {OURS: ("Ropewalk", "#1f6feb"), LLAMA_SERVER: ("llama.cpp", "#8a939c")}
HEADLINES = ("decode", "prefill", "clients-16")


def _save(figure: Figure, path: Path) -> None:
    # Text stays text, and the same results give the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "ropewalk"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None, "Type": None})


def _lines(x_label: str, y_label: str, points: dict[str, list[Any]], path: Path) -> None:
    """Each point is x, y and a label. Those that were not measured are left out."""
    figure = Figure(figsize=(6.4, 3.4), layout="constrained")
    axes = figure.subplots()
    for tool, (name, colour) in SIDES.items():
        measured = [point for point in points[tool] if None not in point]
        axes.plot([p[0] for p in measured], [p[1] for p in measured], "o-", label=name, c=colour)
        for x, y, label in measured:
            axes.annotate(label, (x, y), (0, 6), textcoords="offset points", ha="center")
    axes.margins(y=0.15)
    axes.set(xlabel=x_label, ylabel=y_label, xlim=(0, None), ylim=(0, None))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    _save(figure, path)


def _headlines(results: Results, file: str, path: Path) -> None:
    figure = Figure(figsize=(6.4, 3), layout="constrained")
    for axes, key in zip(figure.subplots(len(HEADLINES)), HEADLINES, strict=True):
        ours, theirs = (results.median(file, key, t) for t in (OURS, results.llama_tool(file, key)))
        axes.axis("off")
        if ours is None or theirs is None:
            continue
        names, colours = zip(*SIDES.values(), strict=True)
        bars = axes.barh([1, 0], [ours, theirs], color=colours)
        axes.bar_label(bars, [f" {names[0]}, {ours:.0f}", f" {names[1]}, {theirs:.0f}"])
        axes.set_xlim(0, 1.3 * max(ours, theirs))
        title = f"{TABLE[key].title.split(',')[0]}: {ours / theirs:.1f}x"
        axes.set_title(title, loc="left", weight="bold", size=10)
    _save(figure, path)


def draw(results: Results, file: str, folder: Path) -> None:
    _headlines(results, file, folder / "speed.svg")
    _lines(
        "Median seconds for a request; each point shows its number of clients",
        "Output tokens a second",
        {
            tool: [
                (*(results.median(file, f"{key}-{n}", tool) for key in ("latency", "clients")), n)
                for n in CHART_CLIENTS
            ]
            for tool in SIDES
        },
        folder / "speed-clients.svg",
    )
    _lines(
        "Tokens of context",
        "Decode, tokens a second",
        {
            tool: [(n, results.median(file, f"depth-{n}", tool), "") for n in DEPTHS]
            for tool in SIDES
        },
        folder / "speed-context.svg",
    )
