"""Writes a GGUF file of seeded weights in a real model's shape, unless it is there already."""

import argparse
import re
from pathlib import Path

from comparison.seeded_file import SeededFile, Type
from make_shapes import attention, experts, mlp

from .shapes import MODELS, Shape


class MixedFile(SeededFile):
    """All BF16, or with Q6_K where llama.cpp's Q4_K_M has it."""

    def __init__(self, path: Path, shape: Shape) -> None:
        self.shape = shape
        sizes = shape.vocabulary, shape.width, shape.layers, shape.heads, shape.kv_heads
        architecture = "qwen3moe" if shape.experts else "llama"
        super().__init__(path, architecture, *sizes, shape.head_size, shape.hidden)

    def type_of(self, name: str, columns: int) -> Type:
        if self.shape.floats:
            return Type.BF16
        finer = name == "output"
        if match := re.match(r"blk\.(\d+)\.(attn_v|ffn_down)", name):
            layer, eighth = int(match[1]), self.layers // 8
            finer = not eighth <= layer < 7 * self.layers // 8 or (layer - eighth) % 3 == 2
        return Type.Q6_K if finer else Type.Q4_K


def make(name: str, folder: Path) -> Path:
    path, shape = folder / f"{name}.gguf", MODELS[name]
    if path.exists():
        return path
    folder.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    file = MixedFile(partial, shape)
    file.matrix("output", shape.vocabulary, shape.width)
    for block in file.blocks():
        file.norms(block, shape.width, "attn_norm", "ffn_norm")
        attention(file, block, shape.heads, shape.kv_heads, shape.head_size)
        if shape.experts:
            experts(file, block, shape.experts, shape.used_experts, shape.hidden)
        else:
            mlp(file, block, shape.hidden)
    file.write()
    return partial.rename(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=MODELS)
    parser.add_argument("folder", type=Path)
    args = parser.parse_args()
    path = make(args.name, args.folder)
    print(f"{path.name} has {path.stat().st_size / 1e9:.3f} GB")


if __name__ == "__main__":
    main()
