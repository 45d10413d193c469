"""Draws one file's results as SVG."""

from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from .results import IK, OPENVINO, OURS, PEERS, Results
from .tables import number
from .workloads import CHART_CLIENTS, TABLE

COLOURS = {OURS: "#1f6feb", "llama.cpp": "#57606a", IK: "#8a939c", OPENVINO: "#c4a484"}
HEADLINES = ("decode", "prefill", "clients-16")


def _save(figure: Figure, path: Path) -> None:
    # Text stays text, and the same results give the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "ropewalk"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None, "Type": None})


def _clients(results: Results, file: str, path: Path) -> None:
    figure = Figure(figsize=(6.4, 3.4), layout="constrained")
    axes = figure.subplots()
    for name, colour in COLOURS.items():
        tool = PEERS.get(name, (OURS,))[0]
        points: list[Any] = [
            (*(results.median(file, f"{key}-{n}", tool) for key in ("latency", "clients")), n)
            for n in CHART_CLIENTS
            if results.values(file, f"clients-{n}", tool)
        ]
        if points:
            axes.plot([p[0] for p in points], [p[1] for p in points], "o-", label=name, c=colour)
        for x, y, clients in points:
            axes.annotate(clients, (x, y), (0, 6), textcoords="offset points", ha="center")
    axes.margins(y=0.15)
    axes.set(
        xlabel="Median seconds for a request; each point shows its number of clients",
        ylabel="Output tokens a second",
        xlim=(0, None),
        ylim=(0, None),
    )
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    _save(figure, path)


def _headlines(results: Results, file: str, path: Path) -> None:
    figure = Figure(figsize=(6.4, 4.2), layout="constrained")
    for axes, key in zip(figure.subplots(len(HEADLINES)), HEADLINES, strict=True):
        tools = {OURS: OURS} | results.best_tools(file, key)
        speeds = [results.median(file, key, tool) or 0 for tool in tools.values()]
        axes.axis("off")
        if len(speeds) < 2 or not speeds[0]:
            continue
        bars = axes.barh(range(0, -len(tools), -1), speeds, color=[COLOURS[n] for n in tools])
        axes.bar_label(bars, [f" {n}, {number(v)}" for n, v in zip(tools, speeds, strict=True)])
        axes.set_xlim(0, 1.3 * max(speeds))
        title = f"{TABLE[key].title.split(',')[0]}: {speeds[0] / speeds[1]:.1f}x the best peer"
        axes.set_title(title, loc="left", weight="bold", size=10)
    _save(figure, path)


def draw(results: Results, file: str, folder: Path) -> None:
    _headlines(results, file, folder / "speed.svg")
    _clients(results, file, folder / "speed-clients.svg")
