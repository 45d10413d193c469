"""A seeded two-layer Llama with a made-up vocabulary, written with the gguf package."""

from dataclasses import dataclass

import numpy as np
from gguf import TokenType

from tests.e2e.support.model_files import write_gguf

WIDTH, HIDDEN, HEADS, KV_HEADS, LAYERS = 64, 128, 4, 2, 2
ROWS = 320  # more than either vocabulary has tokens
CONTEXT = 32768
KV_BYTES_PER_TOKEN = 544  # with --kv-type f16

CHATML = (
    "{% for message in messages %}"
    "{{ '<|im_start|>' + message.role + '\\n' + message.content + '<|im_end|>\\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' + opening | default('') }}"
    "{% endif %}"
)
MERGES = [(" ", "t"), ("h", "e"), (" t", "he"), ("i", "n"), ("e", "r"), ("a", "n"), (" ", "a")]


@dataclass
class Vocabulary:
    model: str
    tokens: list[str]
    types: list[TokenType]
    bos: str
    eos: str
    template: str
    merges: list[str] | None = None

    def __getitem__(self, token):
        return self.tokens.index(token)

    def describe(self, writer):
        writer.add_tokenizer_model(self.model)
        writer.add_token_list(self.tokens)
        writer.add_token_types(self.types)
        writer.add_bos_token_id(self[self.bos])
        writer.add_eos_token_id(self[self.eos])
        writer.add_eot_token_id(self["<|im_end|>"])
        writer.add_add_bos_token(self.merges is None)
        if self.merges:
            writer.add_tokenizer_pre("gpt-2")
            writer.add_token_merges(self.merges)
        else:
            writer.add_token_scores([-float(i) for i in range(len(self.tokens))])


def _byte_level():
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    others = [byte for byte in range(256) if byte not in printable]
    letters = [chr(b if b in printable else 256 + others.index(b)) for b in range(256)]
    pairs = [["".join(letters[ord(c)] for c in part) for part in p] for p in [*MERGES, "\n\n"]]
    normal = letters + ["".join(pair) for pair in pairs]
    control = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
    types = [TokenType.NORMAL] * len(normal) + [TokenType.CONTROL] * 3 + [TokenType.USER_DEFINED]
    tokens = [*normal, *control, "</think>"]
    merges = [" ".join(pair) for pair in pairs]
    return Vocabulary("gpt2", tokens, types, control[0], control[0], CHATML, merges)


def _sentencepiece():
    pieces = [(a + b).replace(" ", "▁") for a, b in MERGES]
    groups = [
        (TokenType.UNKNOWN, ["<unk>"]),
        (TokenType.CONTROL, ["<s>", "</s>"]),
        (TokenType.BYTE, [f"<0x{byte:02X}>" for byte in range(256)]),
        (TokenType.NORMAL, [*pieces, *"▁abcdefghijklmnopqrstuvwxyz"]),
        (TokenType.CONTROL, ["<|im_start|>", "<|im_end|>"]),
    ]
    tokens = [token for _, group in groups for token in group]
    types = [kind for kind, group in groups for _ in group]
    return Vocabulary("llama", tokens, types, "<s>", "</s>", "{{ bos_token }}" + CHATML)


BPE = _byte_level()  # a byte's id is its value, and no BOS is added
SPM = _sentencepiece()  # adds a BOS, and so does its template


def write_tiny_model(
    path,
    vocabulary=BPE,
    *,
    seed=0,
    rows=ROWS,
    context=CONTEXT,
    template=None,
    width=WIDTH,
    hidden=HIDDEN,
):
    """`template` replaces the vocabulary's own chat template; "" leaves it out."""
    rng = np.random.default_rng(seed)

    def matrix(outputs, inputs, gain=1.0):
        return (rng.standard_normal((outputs, inputs)) * gain / inputs**0.5).astype(np.float32)

    def norm():
        return rng.uniform(0.8, 1.2, width).astype(np.float32)

    tensors = {
        "token_embd.weight": matrix(rows, width, 8),
        "output_norm.weight": norm(),
        "output.weight": matrix(rows, width, 2),
    }
    kv_width = width // HEADS * KV_HEADS
    for layer in range(LAYERS):
        block = {
            "attn_norm": norm(),
            "attn_q": matrix(width, width),
            "attn_k": matrix(kv_width, width),
            "attn_v": matrix(kv_width, width),
            "attn_output": matrix(width, width),
            "ffn_norm": norm(),
            "ffn_gate": matrix(hidden, width),
            "ffn_up": matrix(hidden, width),
            "ffn_down": matrix(width, hidden),
        }
        tensors |= {f"blk.{layer}.{name}.weight": value for name, value in block.items()}

    def describe(writer):
        writer.add_block_count(LAYERS)
        writer.add_context_length(context)
        writer.add_embedding_length(width)
        writer.add_feed_forward_length(hidden)
        writer.add_head_count(HEADS)
        writer.add_head_count_kv(KV_HEADS)
        writer.add_layer_norm_rms_eps(1e-5)
        vocabulary.describe(writer)
        if source := (vocabulary.template if template is None else template):
            writer.add_chat_template(source)

    return write_gguf(path, tensors, describe)
