"""The measurements of one run, kept as JSON."""

import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

OURS = "Ropewalk"
LLAMA_SERVER, LLAMA_BENCH, IK = "llama-server", "llama-bench", "ik_llama.cpp"
MACHINE = "machine"


@dataclass(frozen=True)
class Measurement:
    file: str
    figure: str
    tool: str
    value: float
    details: dict[str, Any] = field(default_factory=dict)


@dataclass
class Results:
    setup: dict[str, str]
    # For each file: its size, and the bytes and operations that one token takes.
    files: dict[str, dict[str, int]] = field(default_factory=dict)
    measurements: list[Measurement] = field(default_factory=list)

    def values(self, file: str, figure: str, tool: str) -> list[float]:
        wanted = file, figure, tool
        return [m.value for m in self.measurements if (m.file, m.figure, m.tool) == wanted]

    def median(self, file: str, figure: str, tool: str) -> float | None:
        values = self.values(file, figure, tool)
        return statistics.median(values) if values else None

    def llama_tool(self, file: str, figure: str) -> str:
        """The better of llama.cpp's two programs. Only speeds have both."""
        return max(LLAMA_SERVER, LLAMA_BENCH, key=lambda tool: self.median(file, figure, tool) or 0)

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")

    @staticmethod
    def load(path: Path) -> "Results":
        saved = json.loads(path.read_text())
        measurements = [Measurement(**m) for m in saved["measurements"]]
        return Results(saved["setup"], saved["files"], measurements)
