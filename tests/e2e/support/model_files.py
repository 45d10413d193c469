"""Runs the commands that work on model files, and makes small files for them."""

import json
import os
import subprocess
from pathlib import Path

import gguf
import numpy as np
from safetensors.numpy import save

BIN = Path(os.environ.get("ROPEWALK_TEST_BIN", Path(__file__).parents[3] / "build" / "bin"))
WEIGHT_TYPES = [
    *("F32", "F16", "BF16", "Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "MXFP4"),
    *("Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K", "IQ1_S", "IQ1_M", "IQ2_XXS", "IQ2_XS", "IQ2_S"),
    *("IQ3_XXS", "IQ3_S", "IQ4_NL", "IQ4_XS"),
]


def start(*args, env=None):
    command = [BIN / "ropewalk", *map(str, args)]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, env=env, stdout=pipe, stderr=pipe, text=True)


def finish(process, code):
    try:
        out, err = process.communicate(timeout=600)
    finally:
        process.kill()
    assert process.returncode == code, err
    return out if code == 0 else err


def succeed(*args, env=None):
    """Returns standard output."""
    return finish(start(*args, env=env), 0)


def fail(*args, env=None):
    """Returns standard error."""
    return finish(start(*args, env=env), 1)


def inspect(model, env=None):
    return json.loads(succeed("inspect", model, "--json", "--tensors", env=env))


def write_gguf(path, tensors, prepare=None, **options):
    """`tensors` maps a name to an array, or to raw rows and their type."""
    writer = gguf.GGUFWriter(path, "llama", **options)
    if prepare:
        prepare(writer)
    for name, tensor in tensors.items():
        data, kind = tensor if isinstance(tensor, tuple) else (tensor, None)
        writer.add_tensor(name, data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def read_tensors(path):
    return {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}


def decode(tensor):
    return gguf.dequantize(tensor.data, tensor.tensor_type)


def sharded_llama(**config_changes):
    """The files of a one-layer model without a tokenizer, by name."""
    config = {
        "model_type": "llama",
        "hidden_size": 32,
        "intermediate_size": 32,
        "num_attention_heads": 2,
        "num_hidden_layers": 1,
        "vocab_size": 32,
        **config_changes,
    }
    matrices = [f"self_attn.{x}_proj" for x in "qkvo"]
    matrices += [f"mlp.{x}_proj" for x in ("gate", "up", "down")]
    norms = ["layers.0.input_layernorm", "layers.0.post_attention_layernorm", "norm"]
    shards = {
        "model-00001-of-00002.safetensors": {
            f"model.{name}.weight": np.eye(32, dtype=np.float16)
            for name in ["embed_tokens", *(f"layers.0.{matrix}" for matrix in matrices)]
        },
        "model-00002-of-00002.safetensors": {
            f"model.{name}.weight": np.ones(32, np.float16) for name in norms
        },
    }
    index = {"weight_map": {name: file for file, shard in shards.items() for name in shard}}
    return {
        "config.json": json.dumps(config).encode(),
        "model.safetensors.index.json": json.dumps(index).encode(),
        **{file: save(shard) for file, shard in shards.items()},
    }
