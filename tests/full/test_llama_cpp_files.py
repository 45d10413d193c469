"""Our conversions beside those of llama.cpp's converter and llama-quantize."""

import collections
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from pydoc_data.topics import topics

import gguf
import numpy as np
import pytest
from huggingface_hub import snapshot_download

from tests.e2e.support.model_files import decode, inspect, read_tensors, succeed

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
GPT2 = "openai-community/gpt2"
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 5e5,
    "factor": 32.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 8192,
}
SEEDED = {
    "llama": {"rope_parameters": LLAMA3_ROPE, "attention_bias": True, "head_dim": 64},
    "mistral": {"sliding_window": None},
    "qwen2": {"tie_word_embeddings": True},
    "qwen3": {"head_dim": 32},
    # The converter cannot read the published GPT-2, whose file holds its attention mask.
    "gpt2": {"n_ctx": 16384},
}


@pytest.fixture(scope="module")
def llama_bin():
    if "LLAMA_CPP_BIN" not in os.environ:
        pytest.skip("LLAMA_CPP_BIN does not name the folder of llama.cpp's programs")
    return Path(os.environ["LLAMA_CPP_BIN"]).resolve()


def run(*command):
    result = subprocess.run(list(map(str, command)), capture_output=True, errors="replace")
    assert result.returncode == 0, result.stderr
    return result.stdout + result.stderr


def download(repo):
    return Path(snapshot_download(repo, allow_patterns=["*.json", "*.txt", "model.safetensors"]))


def seeded_folder(model_type, folder):
    import torch
    import transformers

    config = transformers.AutoConfig.for_model(
        model_type,
        vocab_size=49152,
        hidden_size=64,
        intermediate_size=96,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        max_position_embeddings=16384,
        **SEEDED[model_type],
    )
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(config)
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter)
    model.to(torch.bfloat16).save_pretrained(folder, max_shard_size="100KB")
    # The converter knows a pre-tokenizer only by the ids that a real vocabulary gives.
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copy(download(SMOL) / name, folder)
    return folder


def perplexity(llama_bin, model):
    text = model.with_suffix(".txt")
    text.write_text(" ".join(topics["compound"].split()))
    output = run(llama_bin / "llama-perplexity", "-m", model, "-f", text, "-c", 512, "--chunks", 12)
    return float(re.search(r"Final estimate: PPL = ([\d.]+)", output)[1])


@pytest.fixture(scope="module", params=[SMOL, GPT2])
def float_file(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("float") / "f16.gguf"
    succeed("quantize", download(request.param), path, "--type", "F16")
    yield path
    path.unlink()


@pytest.mark.parametrize("model", [SMOL, *SEEDED])
def test_a_folder_reads_as_the_converter_writes_it(llama_bin, tmp_path, model):
    converter = llama_bin.parents[1] / "convert_hf_to_gguf.py"
    if not converter.exists():
        pytest.skip("LLAMA_CPP_BIN is not the build/bin of a llama.cpp source tree")
    folder = seeded_folder(model, tmp_path / "hf") if model in SEEDED else download(model)
    ours, theirs = tmp_path / "ours.gguf", tmp_path / "theirs.gguf"
    succeed("quantize", folder, ours, "--type", "F32")
    settings = inspect(folder)["metadata"]
    if model == "qwen2":
        # Or transformers forces Qwen's pre-tokenizer on the borrowed vocabulary. The converter
        # goes by `architectures`.
        config = folder / "config.json"
        config.write_text(json.dumps(json.loads(config.read_text()) | {"model_type": "llama"}))
    run(sys.executable, converter, folder, "--outtype", "f32", "--outfile", theirs)

    found, expected = read_tensors(ours), read_tensors(theirs)
    assert found.keys() == expected.keys()
    for name, tensor in expected.items():
        # The converter works the frequencies out in f32.
        tolerance = 1e-6 if name == "rope_freqs.weight" else 0
        np.testing.assert_allclose(found[name].data, tensor.data, tolerance, err_msg=name)
    reference = inspect(theirs)
    for key, value in reference["metadata"].items():
        if key.startswith(reference["architecture"] + "."):
            assert settings[key] == value, key
    ours.unlink()
    theirs.unlink()


@pytest.mark.parametrize("preset", ["Q8_0", "Q6_K", "Q4_K_M", "Q4_0"])
def test_quantizing_matches_llama_quantize(llama_bin, float_file, tmp_path, preset):
    ours, theirs = tmp_path / "ours.gguf", tmp_path / "theirs.gguf"
    succeed("quantize", float_file, ours, "--type", preset)
    run(llama_bin / "llama-quantize", float_file, theirs, preset)

    found, expected = read_tensors(ours), read_tensors(theirs)
    errors = collections.defaultdict(lambda: np.zeros(2))
    for name, tensor in read_tensors(float_file).items():
        kind = gguf.GGMLQuantizationType(expected[name].tensor_type)
        assert found[name].tensor_type == kind, name
        exact = decode(tensor)
        errors[kind.name] += [np.square(decode(t[name]) - exact).sum() for t in (found, expected)]
    for kind, (our_error, their_error) in errors.items():
        if their_error:
            print(f"{kind}: RMS error is {(our_error / their_error) ** 0.5:.3f} of theirs")
        assert our_error <= their_error, kind
    our_perplexity, their_perplexity = perplexity(llama_bin, ours), perplexity(llama_bin, theirs)
    print(f"perplexity {our_perplexity} against {their_perplexity}")
    assert our_perplexity <= 1.01 * their_perplexity

    text = theirs.with_suffix(".txt")
    run_by_us = json.loads(succeed("perplexity", theirs, "--file", text, "--chunks", 12, "--json"))
    print(f"their file, run by us: {run_by_us['perplexity']:.4f}")
    floor = their_perplexity
    if inspect(theirs)["architecture"] == "gpt2" and preset != "Q8_0":
        # For a Q6_K output matrix llama.cpp rounds activations in blocks of 256, and GPT-2's last
        # ones have outliers. Our blocks of 32 land between its result and the float model's.
        floor = perplexity(llama_bin, float_file)
    assert 0.99 * floor <= run_by_us["perplexity"] <= 1.01 * their_perplexity
    ours.unlink()
    theirs.unlink()
