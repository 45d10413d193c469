"""The loads that both sides get."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Workload:
    title: str
    clients: int
    prompt_tokens: int
    output_tokens: int
    figure: str  # the key of `ropewalk bench --json` that holds its tokens a second

    def read_figure(self, report: dict[str, Any]) -> float:
        value = report[self.figure]
        if value is None:
            raise ValueError(f"{self.title}: the answers came in one piece, too fast to time")
        return float(value["p50"] if isinstance(value, dict) else value)


WORKLOADS = {
    "decode": Workload("Decode, 128 tokens", 1, 16, 128, "decode_tokens_per_second"),
    "prefill": Workload("Prefill, 512 tokens", 1, 512, 1, "prefill_tokens_per_second"),
    "clients": Workload("16 clients, 256 in, 128 out", 16, 256, 128, "output_tokens_per_second"),
}

# Touches every weight, through the kernels for many tokens and those for one.
WARM_UP = Workload("Warm-up", 1, 64, 4, "output_tokens_per_second")
