"""The shapes of the seeded models, and the loads that they are served under."""

from dataclasses import dataclass, replace
from typing import Literal

from comparison.workloads import Load


@dataclass(frozen=True)
class Shape:
    vocabulary: int
    width: int
    layers: int
    heads: int
    kv_heads: int
    head_size: int
    hidden: int
    experts: int = 0
    used_experts: int = 0
    floats: bool = False  # BF16, and otherwise Q4_K_M


LLAMA_3_8B = Shape(128_256, 4096, 32, 32, 8, 128, 14336)
QWEN3_30B_A3B = Shape(151_936, 2048, 48, 32, 4, 128, 768, 128, 8)
SMALL = Shape(320, 256, 2, 4, 2, 64, 256)

MODELS = {
    "8b-q4_k_m": LLAMA_3_8B,
    "8b-bf16": replace(LLAMA_3_8B, floats=True),
    "30b-experts": QWEN3_30B_A3B,
    "small-q4_k_m": SMALL,
    "small-bf16": replace(SMALL, floats=True),
    "small-experts": replace(SMALL, layers=1, experts=8, used_experts=2),
}


@dataclass(frozen=True)
class Workload:
    name: str
    load: Load
    # Tokens a second: of the whole run, of the prompt, or of one stream after its first token.
    figure: Literal["output", "prefill", "decode"]
    top_p: float = 1
    is_long: bool = False


def workloads(small: bool) -> list[Workload]:
    prompt, output, prefill, far = (2, 3, 72, 150) if small else (128, 64, 2048, 32000)
    return [
        Workload("1 stream", Load(1, prompt, output), "decode"),
        Workload("16 streams", Load(16, prompt, output), "output"),
        Workload("64 streams", Load(64, prompt, output), "output"),
        Workload(f"Prefill of {prefill:,}", Load(1, prefill, 1), "prefill"),
        Workload("1 stream, top-p", Load(1, prompt, output), "decode", top_p=0.9),
        Workload(f"1 stream at {far:,}", Load(1, far, output), "decode", is_long=True),
    ]
