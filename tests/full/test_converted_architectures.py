"""The newer architectures, as llama.cpp's converter writes them."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from tests.oracle.seeded_models import (
    CASES,
    KEPT,
    RECORDED,
    pack_experts,
    ropewalk_logits,
    write_model,
)

pytestmark = pytest.mark.skipif(
    "LLAMA_CPP_BIN" not in os.environ, reason="LLAMA_CPP_BIN is not set"
)

NEWER = [
    "qwen3-moe",
    "qwen3.5",
    "qwen3.5-moe",
    "gemma3",
    "gemma4",
    "gemma4-moe",
    "gpt-oss",
    "smollm3",
]

# The converter, less its tokenizers: it knows only real ones, and these models have none.
WITHOUT_VOCABULARY = """
import os, runpy, sys
sys.path[:0] = [os.getcwd(), os.path.abspath("gguf-py")]
from conversion.base import TextModel
from conversion import gemma, gpt_oss, llama, qwen
for module in (gemma, gpt_oss, llama, qwen):
    for kind in vars(module).values():
        if isinstance(kind, type) and issubclass(kind, TextModel):
            kind.set_vocab = lambda self: None
if "gemma4" in open(sys.argv[1] + "/config.json").read():
    # Our transformers renames keys that it reads. Without one, it takes config.json as it is.
    import transformers
    transformers.AutoConfig.from_pretrained = None
runpy.run_path("convert_hf_to_gguf.py", run_name="__main__")
"""


def convert(folder, *flags):
    size = json.loads((folder / "config.json").read_text())["vocab_size"]
    tokenizer = {"model": {"vocab": {str(i): i for i in range(size)}}, "added_tokens": []}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    output = folder / "model.gguf"
    command = [
        sys.executable,
        "-c",
        WITHOUT_VOCABULARY,
        folder,
        "--outtype",
        "f32",
        "--outfile",
        output,
        *flags,
    ]
    subprocess.run(command, cwd=Path(os.environ["LLAMA_CPP_BIN"]).parents[1], check=True)
    return output


@pytest.mark.parametrize("name", NEWER)
def test_the_converted_file_matches_transformers(name, tmp_path):
    case = CASES[name]
    write_model(tmp_path, case["config"], case["shapes"])
    file = convert(tmp_path, *["--no-mtp"] * (name == "qwen3.5"))
    logits = ropewalk_logits(file, case["tokens"][:-1])
    np.testing.assert_allclose(logits[KEPT], RECORDED[name], rtol=0, atol=1e-3)
    if f"{name} head" in RECORDED:
        logits = ropewalk_logits(file, case["tokens"][:-1], "--predict")
        np.testing.assert_allclose(logits[KEPT], RECORDED[f"{name} head"], rtol=0, atol=1e-3)


def test_packed_experts_give_the_same_bits_from_the_folder_and_the_converted_file(tmp_path):
    case = CASES["gpt-oss"]
    config = case["config"] | {"quantization_config": {"quant_method": "mxfp4"}}
    write_model(tmp_path, config, case["shapes"])
    weights = tmp_path / "model.safetensors"
    save_file(pack_experts(load_file(weights))[0], weights)
    expected = ropewalk_logits(tmp_path, case["tokens"])
    np.testing.assert_array_equal(ropewalk_logits(convert(tmp_path), case["tokens"]), expected)
