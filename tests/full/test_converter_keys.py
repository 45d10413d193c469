"""gguf_keys.py has every key that llama.cpp's converter can write for our models."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.e2e.support.gguf_keys import KEYS

pytestmark = pytest.mark.skipif(
    "LLAMA_CPP_BIN" not in os.environ, reason="LLAMA_CPP_BIN is not set"
)

LISTER = Path(__file__).parents[1] / "oracle" / "list_converter_keys.py"
ARCHITECTURES = (
    "bert gemma3 gemma4 gpt-oss gpt2 llama phi3 qwen2 qwen3 qwen3moe qwen35 qwen35moe smollm3"
)


def test_the_list_of_keys_is_the_converter_s():
    checkout = Path(os.environ["LLAMA_CPP_BIN"]).parents[1]
    env = os.environ | {"PYTHONPATH": f"{checkout}:{checkout / 'gguf-py'}"}
    command = [sys.executable, LISTER, *ARCHITECTURES.split()]
    written = set(json.loads(subprocess.check_output(command, env=env)))
    assert written == set(KEYS)
