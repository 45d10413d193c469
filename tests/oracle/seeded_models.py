"""Small Hugging Face models whose weights follow from their tensor names and shapes."""

import json
import os
import subprocess
import zlib
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

ROOT = Path(__file__).parents[2]
BIN = Path(os.environ.get("ROPEWALK_TEST_BIN", ROOT / "build" / "bin"))
EXPECTED = ROOT / "tests" / "data" / "model_logits.npz"
GREEDY_STEPS = 64
# Logits are kept for these positions, the last among them.
KEPT = slice(None, None, -16)
RECORDED = dict(np.load(EXPECTED))
CASES = json.loads(str(RECORDED["cases"]))


def seeded_tensor(name, shape):
    # RandomState, unlike Generator, promises the same stream in every NumPy release.
    noise = np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape)
    if len(shape) >= 2:
        values = 1.5 * noise / np.sqrt(shape[-1])
    elif name.endswith("A_log"):
        values = noise - 3  # so that a state lasts for many tokens
    else:
        values = 0.2 * noise if name.endswith("bias") else 1 + 0.5 * noise
    return values.astype(np.float32)


def write_model(folder, config, shapes):
    (folder / "config.json").write_text(json.dumps(config))
    tensors = {name: seeded_tensor(name, shape) for name, shape in shapes.items()}
    save_file(tensors, folder / "model.safetensors", metadata={"format": "pt"})


def pack_experts(tensors):
    """gpt-oss's tensors with seeded MXFP4 experts, and the same with those decoded."""
    fp4 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6], np.float32)
    packed, decoded = dict(tensors), dict(tensors)
    for name in [name for name in tensors if name.endswith("_proj") and ".experts." in name]:
        random = np.random.RandomState(zlib.crc32(name.encode()))
        experts, inputs, outputs = packed.pop(name).shape
        codes = random.randint(16, size=(experts, outputs, inputs // 32, 32), dtype=np.uint8)
        exponents = random.randint(122, 124, size=codes.shape[:3], dtype=np.uint8)
        packed[f"{name}_blocks"] = codes[..., ::2] | codes[..., 1::2] << 4
        packed[f"{name}_scales"] = exponents
        values = np.ldexp(
            np.concatenate([fp4, -fp4])[codes], exponents[..., None].astype(int) - 127
        )
        decoded[name] = values.reshape(experts, outputs, inputs).transpose(0, 2, 1).copy()
    return packed, decoded


def ropewalk_logits(model, token_ids, *flags):
    command = [BIN / "dump_logits", *flags, model, *map(str, token_ids)]
    done = subprocess.run(command, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return np.frombuffer(done.stdout, np.float32).reshape(len(token_ids), -1)
