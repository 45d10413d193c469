"""What the comparison needs to know about a GGUF file."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf

PLAIN_ARCHITECTURES = {"gpt2", "llama", "phi3", "qwen2", "qwen3"}


@dataclass(frozen=True)
class ModelFile:
    path: Path
    trained_context: int
    # This and the last two are 0 unless every layer is a dense one with full attention.
    kv_bytes_per_token: int
    banned_ids: list[int]  # tokens that are not whole UTF-8 characters
    prompt_ids: list[int]  # the other ordinary tokens
    token_bytes: int  # of the matrices that a decode step reads
    token_operations: int  # multiplies and adds in the layers' matrices, for one token


def byte_alphabet() -> dict[str, int]:
    """The characters with which byte-level BPE spells bytes."""
    plain = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
    moved = [byte for byte in range(256) if byte not in plain]
    return {chr(byte): byte for byte in plain} | {chr(256 + i): b for i, b in enumerate(moved)}


_ALPHABET = byte_alphabet()


def is_broken_utf8(token: str, token_type: int, byte_level: bool) -> bool:
    if token_type == gguf.TokenType.BYTE:
        return int(token[3:5], 16) >= 0x80  # spelled <0xC3>
    if not byte_level or token_type != gguf.TokenType.NORMAL:
        return False
    try:
        bytes(_ALPHABET.get(character, 0) for character in token).decode()
    except UnicodeDecodeError:
        return True
    return False


def kv_bytes_per_token(layers: int, kv_heads: int, head_size: int) -> int:
    """In an f16 cache, a key or a value is 16-bit codes, in runs of 32, and an f32 scale."""
    codes = head_size + -head_size % 32
    return 2 * layers * kv_heads * (2 * codes + 4)


def read_model_file(path: Path) -> ModelFile:
    reader = gguf.GGUFReader(path)
    fields = reader.fields

    def value(key: str, default: Any = None) -> Any:
        if key not in fields and default is None:
            raise ValueError(f"{path} has no {key}")
        return fields[key].contents() if key in fields else default

    architecture = value("general.architecture")
    byte_level = value("tokenizer.ggml.model") == "gpt2"
    tokens, types = value("tokenizer.ggml.tokens"), value("tokenizer.ggml.token_type")
    banned_ids, prompt_ids = [], []
    for token_id, (token, token_type) in enumerate(zip(tokens, types, strict=True)):
        if is_broken_utf8(token, token_type, byte_level):
            banned_ids.append(token_id)
        elif token_type == gguf.TokenType.NORMAL:
            prompt_ids.append(token_id)
    context = value(f"{architecture}.context_length")
    if architecture not in PLAIN_ARCHITECTURES:
        return ModelFile(path, context, 0, banned_ids, prompt_ids, 0, 0)

    heads = value(f"{architecture}.attention.head_count")
    kv_heads = value(f"{architecture}.attention.head_count_kv", heads)
    width = value(f"{architecture}.embedding_length")
    head_size = value(f"{architecture}.attention.key_length", width // heads)
    kv_bytes = kv_bytes_per_token(value(f"{architecture}.block_count"), kv_heads, head_size)
    matrices = {tensor.name: tensor for tensor in reader.tensors if len(tensor.shape) == 2}
    layers = [tensor for name, tensor in matrices.items() if name.startswith("blk.")]
    output = matrices.get("output.weight", matrices["token_embd.weight"])
    token_bytes = sum(int(tensor.n_bytes) for tensor in [*layers, output])
    operations = 2 * sum(int(tensor.n_elements) for tensor in layers)
    return ModelFile(path, context, kv_bytes, banned_ids, prompt_ids, token_bytes, operations)


def id_list(ids: Iterable[int]) -> str:
    """Writes ascending ids as `ropewalk bench` reads them: [1, 2, 3, 7] is "1-3,7-7"."""
    runs = (list(run) for _, run in itertools.groupby(enumerate(ids), lambda p: p[1] - p[0]))
    return ",".join(f"{run[0][1]}-{run[-1][1]}" for run in runs)
