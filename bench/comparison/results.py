"""Collects the measurements, and writes them as Markdown and JSON."""

import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from .workloads import WORKLOADS

OURS = "ropewalk"
PEER_TOOLS = ("llama-server", "llama-bench")
MEGABYTE = 1e6


@dataclass(frozen=True)
class Measurement:
    file: str
    workload: str
    tool: str  # OURS or one of PEER_TOOLS
    round: int
    tokens_per_second: float
    details: dict[str, Any]


@dataclass(frozen=True)
class Memory:
    """Of one run of Ropewalk's server."""

    file: str
    clients: int
    file_bytes: int
    kv_pool_bytes: int
    peak_resident_bytes: int


@dataclass(frozen=True)
class Spread:
    median: float
    low: float
    high: float
    rounds: int

    def __str__(self) -> str:
        return f"{self.median:.1f} ({self.low:.1f} to {self.high:.1f})"


@dataclass(frozen=True)
class Row:
    file: str
    workload: str
    tools: dict[str, Spread]
    ratio: float | None  # our median over the better of the peer's


@dataclass
class Results:
    setup: dict[str, str]
    measurements: list[Measurement] = field(default_factory=list)
    memory: list[Memory] = field(default_factory=list)

    def rows(self) -> list[Row]:
        groups: dict[tuple[str, str], dict[str, list[float]]] = {}
        for m in self.measurements:
            tools = groups.setdefault((m.file, m.workload), {})
            tools.setdefault(m.tool, []).append(m.tokens_per_second)
        rows = []
        for (file, workload), tools in groups.items():
            spreads = {
                tool: Spread(statistics.median(values), min(values), max(values), len(values))
                for tool, values in tools.items()
            }
            peer = [spreads[tool].median for tool in PEER_TOOLS if tool in spreads]
            ratio = spreads[OURS].median / max(peer) if peer and OURS in spreads else None
            rows.append(Row(file, workload, spreads, ratio))
        return rows

    def markdown(self) -> str:
        lines = [f"- {name}: {value}" for name, value in self.setup.items()]
        lines += [
            "",
            "Tokens a second: the median of the rounds, then the lowest and the highest. The ratio",
            "is Ropewalk's median over the better of llama.cpp's two.",
        ]
        lines += _table(
            ["File", "Workload", "Rounds", "Ropewalk", *PEER_TOOLS, "Ratio"],
            [
                [
                    row.file,
                    WORKLOADS[row.workload].title,
                    min(spread.rounds for spread in row.tools.values()),
                    *(row.tools.get(tool, "") for tool in (OURS, *PEER_TOOLS)),
                    "" if row.ratio is None else f"{row.ratio:.2f}x",
                ]
                for row in self.rows()
            ],
        )
        return "\n".join(lines + self._memory_lines()) + "\n"

    def _memory_lines(self) -> list[str]:
        if not self.memory:
            return []
        ascending = sorted(self.memory, key=lambda m: (m.file, m.clients, m.peak_resident_bytes))
        rows: list[list[object]] = []
        for m in {(m.file, m.clients): m for m in ascending}.values():
            beyond = m.peak_resident_bytes - m.file_bytes - m.kv_pool_bytes
            sizes = (m.file_bytes, m.kv_pool_bytes, m.peak_resident_bytes, beyond)
            rows.append([m.file, m.clients, *(round(size / MEGABYTE) for size in sizes)])
        header = [
            "File",
            "Clients",
            "File size",
            "KV pool",
            "Peak resident",
            "Beyond file and pool",
        ]
        return ["", "Ropewalk's memory in MB, in its worst round.", *_table(header, rows)]

    def save(self, stem: Path) -> None:
        everything = asdict(self) | {"summary": [asdict(row) for row in self.rows()]}
        stem.parent.mkdir(parents=True, exist_ok=True)
        Path(f"{stem}.json").write_text(json.dumps(everything, indent=1) + "\n")
        Path(f"{stem}.md").write_text(self.markdown())


def _table(header: list[str], rows: list[list[object]]) -> list[str]:
    lines: list[Any] = [header, ["---"] * len(header), *rows]
    return ["", *(f"| {' | '.join(map(str, cells))} |" for cells in lines)]
