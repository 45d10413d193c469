"""A GGUF file of random blocks, in the types that such a model is usually downloaded in."""

import math
from pathlib import Path
from typing import Any, TypeAlias

import gguf
import numpy as np

from .model_file import byte_alphabet

Type: TypeAlias = gguf.GGMLQuantizationType
POOL_BLOCKS = 4096
# Where a block's f16 scales are, and the ratios that centre its values.
SCALES = {
    Type.Q4_0: {0: 1.0},
    Type.Q8_0: {0: 1.0},
    Type.Q4_K: {0: 1.0, 2: 7.5},
    Type.Q6_K: {208: 1.0},
}


class SeededFile:
    def __init__(
        self,
        path: Path,
        architecture: str,
        vocabulary: int,
        width: int,
        layers: int,
        heads: int,
        kv_heads: int,
        head_size: int,
        hidden: int,
    ) -> None:
        self.architecture, self.width, self.layers = architecture, width, layers
        self.writer = gguf.GGUFWriter(path, architecture)
        self.random = np.random.default_rng(0)
        self.settings: dict[str, Any] = {}
        self.set(block_count=layers, context_length=32768, embedding_length=width)
        self.set(feed_forward_length=hidden, attention__layer_norm_rms_epsilon=1e-6)
        self.set(attention__head_count=heads, attention__head_count_kv=kv_heads)
        self.set(attention__key_length=head_size, attention__value_length=head_size)
        self._add_vocabulary(vocabulary)
        self.matrix("token_embd", vocabulary, width)
        self.floats("output_norm.weight", (width,), 1, 0)

    def set(self, **settings: Any) -> None:
        """Two underscores in a name stand for a dot."""
        self.settings |= settings

    def blocks(self) -> list[str]:
        return [f"blk.{layer}" for layer in range(self.layers)]

    def floats(self, name: str, shape: tuple[int, ...], mean: float, deviation: float) -> None:
        self.writer.add_tensor(name, self.random.normal(mean, deviation, shape).astype(np.float32))

    def norms(self, block: str, size: int, *names: str) -> None:
        for name in names:
            self.floats(f"{block}.{name}.weight", (size,), 1, 0.1)

    def matrix(self, name: str, *shape: int) -> None:
        kind = self.type_of(name, shape[-1])
        # Small, so that each token keeps its own state and so chooses its own experts.
        gain = 0.05 if name.endswith(("attn_output", "ssm_out")) else 1
        pool = self._blocks(kind, 1 if name == "token_embd" else gain / math.sqrt(shape[-1]))
        block, block_bytes = gguf.GGML_QUANT_SIZES[kind]
        count = math.prod(shape) // block * block_bytes // pool.shape[1]
        rows = pool[self.random.integers(POOL_BLOCKS, size=count)].reshape(*shape[:-1], -1)
        self.writer.add_tensor(f"{name}.weight", rows, raw_dtype=kind)

    def write(self) -> None:
        for name, value in self.settings.items():
            key = f"{self.architecture}.{name.replace('__', '.')}"
            if isinstance(value, list):
                self.writer.add_array(key, value)
            elif isinstance(value, float):
                self.writer.add_float32(key, value)
            else:
                self.writer.add_uint32(key, value)
        self.writer.write_header_to_file()
        self.writer.write_kv_data_to_file()
        self.writer.write_tensors_to_file()
        self.writer.close()

    def type_of(self, name: str, columns: int) -> gguf.GGMLQuantizationType:
        if self.architecture == "gpt-oss":
            return Type.MXFP4 if name.endswith("_exps") else Type.Q8_0
        if columns % 256 != 0:
            return Type.Q8_0 if name == "token_embd" else Type.Q4_0
        return Type.Q6_K if name == "token_embd" else Type.Q4_K

    def _blocks(self, kind: gguf.GGMLQuantizationType, deviation: float) -> Any:
        if kind == Type.BF16:
            values = self.random.normal(0, deviation, (POOL_BLOCKS, 256)).astype(np.float32)
            return gguf.quantize(values, kind)
        pool = self.random.integers(0, 256, (POOL_BLOCKS, gguf.GGML_QUANT_SIZES[kind][1]), np.uint8)
        if kind == Type.MXFP4:
            pool[:, 0] = 127 + round(math.log2(deviation / 3))
            return pool

        def put_scale(scale: float) -> None:
            for at, ratio in SCALES[kind].items():
                pool[:, at : at + 2] = np.array([scale * ratio], np.float16).view(np.uint8)

        put_scale(1)
        put_scale(deviation / float(np.std(gguf.dequantize(pool[:64], kind))))
        return pool

    def _add_vocabulary(self, size: int) -> None:
        alphabet = byte_alphabet()
        tokens = [*sorted(alphabet, key=lambda letter: alphabet[letter]), "ab"]
        tokens += [f"w{i}" for i in range(size - len(tokens) - 1)]
        self.writer.add_tokenizer_model("gpt2")
        self.writer.add_tokenizer_pre("gpt-2")
        self.writer.add_token_list([*tokens, "<|endoftext|>"])
        self.writer.add_token_types(
            [gguf.TokenType.NORMAL] * len(tokens) + [gguf.TokenType.CONTROL]
        )
        self.writer.add_token_merges(["a b"])
        self.writer.add_bos_token_id(size - 1)
        self.writer.add_eos_token_id(size - 1)
