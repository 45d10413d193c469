"""The loads that both sides get, and the figures that are read from them."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Load:
    clients: int
    prompt_tokens: int
    output_tokens: int


@dataclass(frozen=True)
class Figure:
    title: str
    unit: str = "tokens/s"

    @property
    def is_time(self) -> bool:
        return self.unit == "ms"


DECODE = Load(1, 16, 128)
PREFILL = Load(1, 512, 1)
# Touches every weight, through the kernels for many tokens and those for one.
WARM_UP = Load(1, 64, 4)

LONG_TOKENS = 8192
# The table shows the last of these numbers of clients, and the chart all.
CHART_CLIENTS = (1, 2, 4, 8, 16)


def long_prompt(context: int) -> Load:
    """It leaves room for the output, and for the slots that llama-server spares."""
    return Load(1, min(LONG_TOKENS, context - 40), 32)


def with_clients(count: int) -> Load:
    return Load(count, 256, 128)


TABLE = {
    "decode": Figure("Decode, one stream"),
    "prefill": Figure("Prefill, 512 tokens"),
    "long-prefill": Figure("Prefill, 8,192 tokens"),
    "long-decode": Figure("Decode after those"),
    "clients-16": Figure("16 clients, 256 in and 128 out"),
    "gap-16": Figure("16 clients, 99th percentile between tokens", "ms"),
    "start": Figure("Start to first token", "ms"),
    "agent": Figure("An agent's work, with speculation"),
}


def read(report: dict[str, Any], key: str, statistic: str = "p50") -> float:
    """A figure of `ropewalk bench --json`."""
    value = report[key]
    if value is None:
        raise ValueError(f"{key}: the answers came in one piece, too fast to time")
    return float(value[statistic] if isinstance(value, dict) else value)
