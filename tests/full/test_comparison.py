"""bench/compare.py against the real llama.cpp, on a model too small for the figures to matter."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.e2e.support.model_files import BIN
from tests.e2e.support.tiny_model import BPE, write_tiny_model

BENCH = Path(__file__).parents[2] / "bench"


@pytest.mark.skipif("LLAMA_CPP_BIN" not in os.environ, reason="LLAMA_CPP_BIN is not set")
def test_both_sides_do_the_same_work(tmp_path):
    model = write_tiny_model(tmp_path / "tiny.gguf", rows=len(BPE.tokens))
    flags = ["--workloads", "16-clients,start,overhead", "--rounds", "1", "--threads", "1"]
    paths = ["--ropewalk", BIN / "ropewalk", "--output", tmp_path / "out.json", model]
    subprocess.run([sys.executable, BENCH / "compare.py", *flags, *paths], check=True, timeout=600)

    saved = json.loads((tmp_path / "out.json").read_text())
    work = {
        (m["figure"], m["tool"]): (m["details"]["prompt_tokens"], m["details"]["output_tokens"])
        for m in saved["measurements"]
        if "prompt_tokens" in m["details"]
    }
    assert work["clients-16", "Ropewalk"] == work["clients-16", "llama-server"] == (4096, 2048)

    docs = shutil.copytree(BENCH.parent / "docs", tmp_path / "docs")
    publish = [sys.executable, BENCH / "publish.py", tmp_path / "out.json", "--docs", docs]
    subprocess.run(publish, check=True)
    page = (docs / "performance.md").read_text()
    assert "| tiny | Ropewalk | llama.cpp |" in page and "1b-Q4_K_M | Ropewalk" not in page
    assert "llama.cpp" in (docs / "speed-clients.svg").read_text()
