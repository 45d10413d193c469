"""Files that mix every weight type, and the other forms in which folders hold the newer models."""

import json

import gguf
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from tests.e2e.support.model_files import WEIGHT_TYPES, write_gguf
from tests.oracle.seeded_models import CASES, pack_experts, ropewalk_logits, write_model

TOKENS = list(range(3, 40))


def random_matrix(random, name, rows, columns):
    """Rows of random blocks, each with values of about the right size, and what they decode to."""
    kind = gguf.GGMLQuantizationType[name]
    size, block_bytes = gguf.GGML_QUANT_SIZES[kind]
    if size == 1:
        stored = gguf.quantize(random.normal(0, 0.05, (rows, columns)).astype(np.float32), kind)
    else:
        blocks = random.integers(0, 256, (200_000 * 32 // size, block_bytes), np.uint8)
        with np.errstate(all="ignore"):
            largest = np.abs(gguf.dequantize(blocks, kind)).max(axis=1)
        usable = blocks[(largest > 0.01) & (largest < 0.2)]
        stored = random.choice(usable, rows * columns // size).reshape(rows, -1)
    return (stored, kind), gguf.dequantize(stored, kind)


def test_a_file_that_mixes_every_type_computes_what_its_decoded_weights_do(tmp_path):
    def settings(writer):
        writer.add_block_count(3)
        writer.add_context_length(64)
        writer.add_embedding_length(256)
        writer.add_feed_forward_length(256)
        writer.add_head_count(4)
        writer.add_layer_norm_rms_eps(1e-5)

    parts = ["attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"]
    names = ["token_embd", "output", *(f"blk.{i}.{part}" for i in range(3) for part in parts)]
    norms = ["output_norm", *(f"blk.{i}.{n}_norm" for i in range(3) for n in ("attn", "ffn"))]
    mixed = {f"{name}.weight": np.ones(256, np.float32) for name in norms}
    decoded, random = dict(mixed), np.random.default_rng(0)
    for name, kind in zip(names, reversed(WEIGHT_TYPES), strict=True):
        mixed[f"{name}.weight"], decoded[f"{name}.weight"] = random_matrix(random, kind, 256, 256)

    found, expected = (
        ropewalk_logits(write_gguf(tmp_path / name, tensors, settings), TOKENS)
        for name, tensors in (("mixed.gguf", mixed), ("decoded.gguf", decoded))
    )
    # Only the rounding of activations to int8 is between them.
    assert 0 < np.std(found - expected) < 0.03 * np.std(expected)


def rewritten(tmp_path, name, change_tensors, change_config=dict):
    """The logits of a recorded case, before and after its folder is rewritten."""
    write_model(tmp_path, CASES[name]["config"], CASES[name]["shapes"])
    before = ropewalk_logits(tmp_path, TOKENS)
    weights = tmp_path / "model.safetensors"
    save_file(change_tensors(load_file(weights)), weights)
    (tmp_path / "config.json").write_text(json.dumps(change_config(CASES[name]["config"])))
    return before, ropewalk_logits(tmp_path, TOKENS)


def test_experts_may_be_stored_one_by_one(tmp_path):
    def unstack(tensors):
        for name in [name for name in tensors if ".experts." in name]:
            start, kind = name.rsplit(".", 1)
            for i, matrix in enumerate(tensors.pop(name)):
                parts = ["down"] if kind == "down_proj" else ["gate", "up"]
                for part, rows in zip(parts, np.split(matrix, len(parts)), strict=True):
                    tensors[f"{start}.{i}.{part}_proj.weight"] = rows.copy()
        return tensors

    np.testing.assert_array_equal(*rewritten(tmp_path, "qwen3-moe", unstack))


@pytest.mark.parametrize(
    ("name", "model_type", "prefix", "other"),
    [
        ("qwen3.5", "qwen3_5", "model.language_model.", "model.visual.pos_embed.weight"),
        ("qwen3.5-moe", "qwen3_5_moe", "model.language_model.", "model.visual.merger.norm.bias"),
        ("gemma3", "gemma3", "language_model.model.", "vision_tower.patch_embedding.weight"),
        ("gemma4", "gemma4", "model.language_model.", "model.audio_tower.output_proj.weight"),
    ],
)
def test_a_multimodal_checkpoint_loads_its_text_model(tmp_path, name, model_type, prefix, other):
    def wrap(tensors):
        moved = {key.replace("model.", prefix, 1): value for key, value in tensors.items()}
        return moved | {other: np.ones((2, 2), np.float32)}

    def nest(config):
        return {"model_type": model_type, "text_config": config}

    np.testing.assert_array_equal(*rewritten(tmp_path, name, wrap, nest))


def test_packed_experts_are_read_as_mxfp4(tmp_path):
    def as_floats(tensors):
        return pack_experts(tensors)[1]

    def as_blocks(tensors):
        return pack_experts(tensors)[0]

    def declare(config):
        return config | {"quantization_config": {"quant_method": "mxfp4"}}

    _, expected = rewritten(tmp_path, "gpt-oss", as_floats)
    _, found = rewritten(tmp_path, "gpt-oss", as_blocks, declare)
    # Rounded activations may send the odd token to another expert.
    assert 0 < np.median(np.abs(found - expected)) < 0.02 * np.std(expected)
