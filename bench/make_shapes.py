#!/usr/bin/env python3
"""Writes a seeded GGUF file of about a billion weights for each of the newer architectures.

    python bench/make_shapes.py FOLDER [ARCHITECTURE...]

The blocks are random, so a file costs what a real one does and says nothing worth reading.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

from comparison.seeded_file import SeededFile


def attention(
    file: SeededFile,
    block: str,
    heads: int,
    kv_heads: int,
    size: int,
    queries: int = 1,
    stores: bool = True,
) -> None:
    file.matrix(f"{block}.attn_q", queries * heads * size, file.width)
    file.matrix(f"{block}.attn_output", file.width, heads * size)
    if stores:
        file.matrix(f"{block}.attn_k", kv_heads * size, file.width)
        file.matrix(f"{block}.attn_v", kv_heads * size, file.width)
    if file.architecture not in ("gpt-oss", "llama"):
        file.norms(block, size, "attn_q_norm", *["attn_k_norm"] * stores)


def mlp(file: SeededFile, block: str, hidden: int, suffix: str = "", *stack: int) -> None:
    file.matrix(f"{block}.ffn_gate{suffix}", *stack, hidden, file.width)
    file.matrix(f"{block}.ffn_up{suffix}", *stack, hidden, file.width)
    file.matrix(f"{block}.ffn_down{suffix}", *stack, file.width, hidden)


def experts(file: SeededFile, block: str, count: int, used: int, hidden: int) -> None:
    file.set(expert_count=count, expert_used_count=used, expert_feed_forward_length=hidden)
    file.floats(f"{block}.ffn_gate_inp.weight", (count, file.width), 0, file.width**-0.5)
    mlp(file, block, hidden, "_exps", count)


def qwen3moe(path: Path) -> SeededFile:
    file = SeededFile(path, "qwen3moe", 151_936, 1024, 16, 16, 4, 128, 256)
    for block in file.blocks():
        file.norms(block, file.width, "attn_norm", "ffn_norm")
        attention(file, block, 16, 4, 128)
        experts(file, block, 64, 8, 256)
    return file


def delta_net(file: SeededFile, block: str) -> None:
    file.set(ssm__conv_kernel=4, ssm__state_size=128, ssm__inner_size=2048)
    file.set(ssm__group_count=16, ssm__time_step_rank=16)
    for name, rows in ("attn_qkv", 6144), ("attn_gate", 2048), ("ssm_alpha", 16), ("ssm_beta", 16):
        file.matrix(f"{block}.{name}", rows, file.width)
    file.matrix(f"{block}.ssm_out", file.width, 2048)
    file.floats(f"{block}.ssm_conv1d.weight", (6144, 4), 0, 0.5)
    file.floats(f"{block}.ssm_a", (16,), -0.1, 0.01)
    file.floats(f"{block}.ssm_dt.bias", (16,), 0, 0.1)
    file.norms(block, 128, "ssm_norm")


def qwen35(path: Path, moe: bool = False) -> SeededFile:
    """The dense one has the shape of Qwen3.5-0.8B."""
    name, layers = ("qwen35moe", 16) if moe else ("qwen35", 24)
    file = SeededFile(path, name, 248_320, 1024, layers, 8, 2, 256, 3584)
    file.set(rope__dimension_count=64, rope__dimension_sections=[11, 11, 10, 0])
    for layer, block in enumerate(file.blocks()):
        file.norms(block, file.width, "attn_norm", "post_attention_norm")
        if layer % 4 == 3:
            attention(file, block, 8, 2, 256, queries=2)
        else:
            delta_net(file, block)
        if moe:
            file.set(expert_shared_feed_forward_length=256)
            experts(file, block, 64, 8, 256)
            file.floats(f"{block}.ffn_gate_inp_shexp.weight", (file.width,), 0, 0.03)
        mlp(file, block, *((256, "_shexp") if moe else (3584, "")))
    return file


GEMMA_NORMS = "attn_norm", "post_attention_norm", "ffn_norm", "post_ffw_norm"


def gemma3(path: Path) -> SeededFile:
    """The shape of Gemma 3 1B."""
    file = SeededFile(path, "gemma3", 262_144, 1152, 26, 4, 1, 256, 6912)
    file.set(attention__sliding_window=512)
    for block in file.blocks():
        file.norms(block, file.width, *GEMMA_NORMS)
        attention(file, block, 4, 1, 256)
        mlp(file, block, 6912)
    return file


def gemma4(path: Path) -> SeededFile:
    """Gemma 4 E2B's layers, but fewer."""
    file = SeededFile(path, "gemma4", 262_144, 1536, 20, 8, 1, 512, 6144)
    slides = [layer % 5 != 4 for layer in range(20)]
    file.set(attention__sliding_window=512, attention__sliding_window_pattern=slides)
    file.set(attention__key_length_swa=256, attention__value_length_swa=256)
    file.set(rope__dimension_count_swa=256, attention__shared_kv_layers=10)
    file.set(embedding_length_per_layer_input=256, final_logit_softcapping=30.0)
    file.floats("rope_freqs.weight", (256,), 1, 0)
    file.matrix("per_layer_token_embd", 262_144, 20 * 256)
    file.matrix("per_layer_model_proj", 20 * 256, file.width)
    file.floats("per_layer_proj_norm.weight", (256,), 1, 0)
    for layer, block in enumerate(file.blocks()):
        file.norms(block, file.width, *GEMMA_NORMS, "post_norm")
        attention(file, block, 8, 1, 256 if slides[layer] else 512, stores=layer < 10)
        mlp(file, block, 6144)
        file.matrix(f"{block}.inp_gate", 256, file.width)
        file.matrix(f"{block}.proj", file.width, 256)
    return file


def gpt_oss(path: Path) -> SeededFile:
    file = SeededFile(path, "gpt-oss", 201_088, 1024, 12, 16, 2, 64, 768)
    file.set(attention__sliding_window=128)
    file.matrix("output", 201_088, file.width)
    for block in file.blocks():
        file.norms(block, file.width, "attn_norm", "post_attention_norm")
        attention(file, block, 16, 2, 64)
        file.floats(f"{block}.attn_sinks.weight", (16,), 0, 1)
        experts(file, block, 32, 4, 768)
        biases = {"attn_q": (1024,), "attn_k": (128,), "attn_v": (128,), "attn_output": (1024,)}
        for name, shape in (biases | {"ffn_gate_inp": (32,)}).items():
            file.floats(f"{block}.{name}.bias", shape, 0, 0.01)
        for name, rows in ("gate", 768), ("up", 768), ("down", 1024):
            file.floats(f"{block}.ffn_{name}_exps.bias", (32, rows), 0, 0.01)
    return file


SHAPES: dict[str, Callable[[Path], SeededFile]] = {
    "qwen3moe": qwen3moe,
    "qwen35": qwen35,
    "qwen35moe": lambda path: qwen35(path, moe=True),
    "gemma3": gemma3,
    "gemma4": gemma4,
    "gpt-oss": gpt_oss,
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", metavar="ARCHITECTURE", help=", ".join(SHAPES))
    args = parser.parse_args()
    if unknown := set(args.names) - set(SHAPES):
        parser.error(f"{min(unknown)!r} is not one of {', '.join(SHAPES)}")
    for name in args.names or SHAPES:
        SHAPES[name](args.folder / f"{name}.gguf").write()


if __name__ == "__main__":
    main()
