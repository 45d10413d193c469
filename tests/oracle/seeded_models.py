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


def seeded_tensor(name, shape):
    # RandomState, unlike Generator, promises the same stream in every NumPy release.
    noise = np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape)
    if len(shape) == 2:
        values = 1.5 * noise / np.sqrt(shape[1])
    else:
        values = 0.2 * noise if name.endswith("bias") else 1 + 0.5 * noise
    return values.astype(np.float32)


def write_model(folder, config, shapes):
    (folder / "config.json").write_text(json.dumps(config))
    tensors = {name: seeded_tensor(name, shape) for name, shape in shapes.items()}
    save_file(tensors, folder / "model.safetensors", metadata={"format": "pt"})


def ropewalk_logits(model, token_ids):
    command = [BIN / "dump_logits", model, *map(str, token_ids)]
    done = subprocess.run(command, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return np.frombuffer(done.stdout, np.float32).reshape(len(token_ids), -1)
