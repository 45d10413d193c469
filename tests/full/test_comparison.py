"""bench/compare.py against the real llama.cpp, on a model too small for the figures to matter."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.e2e.model_files import BIN
from tests.e2e.tiny_model import BPE, write_tiny_model

COMPARE = Path(__file__).parents[2] / "bench" / "compare.py"


@pytest.mark.skipif("LLAMA_CPP_BIN" not in os.environ, reason="LLAMA_CPP_BIN is not set")
def test_both_sides_do_the_same_work(tmp_path):
    model = write_tiny_model(tmp_path / "tiny.gguf", rows=len(BPE.tokens))
    flags = ["--workloads", "prefill,clients", "--rounds", "1", "--threads", "1"]
    paths = ["--ropewalk", BIN / "ropewalk", "--output", tmp_path / "out", model]
    subprocess.run([sys.executable, COMPARE, *flags, *paths], check=True, timeout=600)

    saved = json.loads((tmp_path / "out.json").read_text())
    work = {
        (m["workload"], m["tool"]): (m["details"]["prompt_tokens"], m["details"]["output_tokens"])
        for m in saved["measurements"]
        if m["tool"] != "llama-bench"
    }
    assert work["prefill", "ropewalk"] == work["prefill", "llama-server"] == (512, 1)
    assert work["clients", "ropewalk"] == work["clients", "llama-server"] == (16 * 256, 16 * 128)
    assert list(saved["summary"][0]["tools"]) == ["ropewalk", "llama-server", "llama-bench"]
