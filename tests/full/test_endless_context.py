"""A real model, run through 20 times its configured context."""

import re
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import pytest
from huggingface_hub import snapshot_download

from tests.e2e.support.serving import Server

CONTEXT = 256
LAPS = 20
KEPT = 32


@pytest.fixture(scope="module")
def server():
    folder = snapshot_download(
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        allow_patterns=["*.json", "*.txt", "model.safetensors"],
    )
    flags = ["--quantize", "Q8_0", "--max-context", CONTEXT, "--kv-cache-size", "512MiB"]
    with Server(folder, *flags, env={"ROPEWALK_THREADS": None}) as running:
        yield running


def resident_mebibytes(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.findall(r"VmRSS:\s*(\d+)", status)[0]) / 1024


def test_memory_is_flat(server):
    resident, used, tokens = {}, {}, 0
    options = {"context_shift": True, "ignore_eos": True, "seed": 1, "timeout": 3600}
    for piece in server.client.stream("Once upon a time", max_tokens=LAPS * CONTEXT, **options):
        tokens += len(piece.token_ids)
        if (lap := tokens // CONTEXT) not in resident:
            resident[lap] = resident_mebibytes(server)
            used[lap] = server.metric("kv_cache_usage_ratio")
    print(f"resident: {resident[2]:.1f} MiB after 2 contexts, {resident[LAPS]:.1f} after {LAPS}")
    assert tokens == LAPS * CONTEXT
    assert piece.usage.dropped_tokens >= (LAPS - 1) * CONTEXT
    # The pages of 18 more contexts would take 100 MiB.
    assert resident[LAPS] - resident[2] < 5
    assert max(used.values()) <= CONTEXT / server.client.list_models()[0].kv_cache_tokens * 1.001


def test_perplexity_does_not_drift(server):
    """Some text is harder than other text, so each loss is set against that of a fresh context."""
    ids = server.client.tokenize(" ".join(" ".join(topics.values()).split())[:50_000])
    ids = ids[: LAPS * CONTEXT]

    def losses(prompt, **options):
        scored = server.client.generate(
            token_ids=prompt, max_tokens=0, prompt_logprobs=True, timeout=3600, **options
        )
        return -np.array(scored.prompt_logprobs)

    endless = losses(ids, context_shift=True, keep=KEPT)
    scored = CONTEXT // 4
    shifted, fresh = [], []
    for end in range(2 * CONTEXT, len(ids) + 1, CONTEXT):
        shifted.append(endless[: end - 1][-scored:].mean())
        fresh.append(losses(ids[:KEPT] + ids[end - CONTEXT + KEPT : end])[-scored:].mean())
    early, late = map(np.mean, np.array_split(np.array(shifted) - fresh, 2))
    print(f"perplexity {np.exp(np.mean(shifted)):.2f} shifted, {np.exp(np.mean(fresh)):.2f} fresh")
    print(f"excess loss {early:+.4f} in the first half, {late:+.4f} in the second")
    assert max(early, late) < 0.05
    assert late < early + 0.05
