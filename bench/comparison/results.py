"""The measurements of one run, kept as JSON."""

import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

OURS = "Ropewalk"
LLAMA_SERVER, LLAMA_BENCH = "llama-server", "llama-bench"
IK, IK_BENCH = "ik_llama.cpp", "ik_llama.cpp's llama-bench"
OPENVINO = "OpenVINO GenAI"
MACHINE = "machine"

# llama-server's ways to speculate with no second model.
LLAMA_SPECULATION = {
    "llama-server --spec-default": ["--spec-default"],
    "llama-server --spec-type ngram-simple": ["--spec-type", "ngram-simple"],
}
# A peer's figure is the best of its tools'.
PEERS = {
    "llama.cpp": (LLAMA_SERVER, LLAMA_BENCH, *LLAMA_SPECULATION),
    IK: (IK, IK_BENCH),
    OPENVINO: (OPENVINO,),
}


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

    def best_tools(self, file: str, figure: str, is_time: bool = False) -> dict[str, str]:
        """For each peer that has the figure, the best peer first."""
        medians = sorted(
            (median if is_time else -median, peer, tool)
            for peer, tools in PEERS.items()
            for tool in tools
            if (median := self.median(file, figure, tool)) is not None
        )
        best: dict[str, str] = {}
        for _, peer, tool in medians:
            best.setdefault(peer, tool)
        return best

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")

    @staticmethod
    def load(path: Path) -> "Results":
        saved = json.loads(path.read_text())
        measurements = [Measurement(**m) for m in saved["measurements"]]
        return Results(saved["setup"], saved["files"], measurements)
