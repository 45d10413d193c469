"""Every key that llama.cpp's converter can write for our architectures, and what becomes of it.

test_gguf_keys.py tries each on a small model. tests/full checks that none is missing.
"""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Read:
    """With this value, the model has another fingerprint."""

    model: str
    value: Any  # or a function of the old value


@dataclass(frozen=True)
class Checked:
    """It is read, and this value contradicts the rest of the file."""

    model: str
    value: Any
    error: str


@dataclass(frozen=True)
class Refused:
    """This value would change answers, and the error names the key."""

    model: str
    value: Any


@dataclass(frozen=True)
class RefusedWith:
    """It is written only beside this value of another key, which is refused by name."""

    key: str
    value: str


@dataclass(frozen=True)
class Harmless:
    """Answers are the same with this value."""

    value: Any = "anything"
    model: str = "llama"


def swap_first(items):
    return [items[1], items[0], *items[2:]]


_ORIGIN = ("author", "description", "doi", "organization", "repo_url", "url", "uuid", "version")
_DESCRIPTIONS = [
    *_ORIGIN,
    *("basename", "finetune", "languages", "quantized_by", "size_label", "tags"),
    *("license", "license.link", "license.name"),
    *(f"source.{part}" for part in ("doi", "repo_url", "url", "uuid")),
    *(f"{of}.{{id}}.{part}" for of in ("base_model", "dataset") for part in ("name", *_ORIGIN)),
]
_SAMPLING = {
    **{name: Read("llama", 0.5) for name in ("temp", "top_p", "min_p", "penalty_repeat")},
    "top_k": Read("llama", 5),
    "sequence": Refused("llama", "top_k;temp"),
    "xtc_probability": Refused("llama", 0.5),
    "mirostat": Refused("llama", 2),
    # They tune what is off. test_sampling_defaults.py has the window with a penalty.
    **{name: Harmless(0.5) for name in ("xtc_threshold", "mirostat_eta", "mirostat_tau")},
    "penalty_last_n": Harmless(64),
}
_ADAPTER = RefusedWith("general.type", "adapter")
_EAGLE = RefusedWith("general.architecture", "eagle3")
_SHAPE = "expected shape"

KEYS = {
    **{f"general.{name}": Harmless() for name in _DESCRIPTIONS},
    "general.base_model.count": Harmless(1),
    "general.dataset.count": Harmless(1),
    # Each tensor has its own type.
    "general.file_type": Harmless(15),
    "general.quantization_version": Harmless(1),
    "general.architecture": Checked("llama", "mamba", "architecture 'mamba' is not supported"),
    "general.name": Read("sentencepiece", "Phi-3.5 mini"),
    "general.type": Refused("llama", "adapter"),
    **{f"general.sampling.{name}": rule for name, rule in _SAMPLING.items()},
    "adapter.type": _ADAPTER,
    "adapter.lora.alpha": _ADAPTER,
    "adapter.lora.prompt_prefix": _ADAPTER,
    "adapter.lora.task_name": _ADAPTER,
    "split.count": Checked("llama", 2, "is one of 2 parts"),
    "split.no": Checked("llama", "one", "split.no"),
    "split.tensors.count": Checked("llama", 1, "the parts hold"),
    # The tokenizer.
    "tokenizer.chat_template": Read("llama", "{{ messages }}"),
    "tokenizer.chat_template.{name}": Read("llama", "{{ tools }}"),  # tool_use, and no other
    "tokenizer.chat_templates": Harmless(["rag"]),
    "tokenizer.ggml.add_bos_token": Read("llama", True),
    "tokenizer.ggml.add_eos_token": Read("llama", True),
    "tokenizer.ggml.add_sep_token": Refused("roberta-ranker", True),
    "tokenizer.ggml.add_space_prefix": Read("sentencepiece", False),
    "tokenizer.ggml.bos_token_id": Read("llama", 5),
    "tokenizer.ggml.eom_token_id": Read("llama", 5),
    "tokenizer.ggml.eos_token_id": Read("llama", 5),
    "tokenizer.ggml.eot_token_id": Read("llama", 5),
    "tokenizer.ggml.mask_token_id": Read("llama", 5),
    "tokenizer.ggml.padding_token_id": Read("llama", 5),
    "tokenizer.ggml.seperator_token_id": Read("llama", 5),
    "tokenizer.ggml.unknown_token_id": Read("llama", 5),
    "tokenizer.ggml.merges": Read("llama", swap_first),
    "tokenizer.ggml.model": Refused("llama", "rwkv"),
    "tokenizer.ggml.normalizer.lowercase": Read("bert", False),
    "tokenizer.ggml.normalizer.strip_accents": Read("bert", False),
    "tokenizer.ggml.pre": Read("llama", "qwen2"),
    "tokenizer.ggml.precompiled_charsmap": RefusedWith("tokenizer.ggml.model", "t5"),
    "tokenizer.ggml.remove_extra_whitespaces": Refused("sentencepiece", True),
    "tokenizer.ggml.scores": Read("sentencepiece", swap_first),
    "tokenizer.ggml.suppress_tokens": Read("llama", [5]),
    "tokenizer.ggml.token_type": Read("llama", lambda types: [*types[:-1], 3]),
    "tokenizer.ggml.tokens": Read("llama", swap_first),
    # The rows of a tensor tell these.
    "tokenizer.ggml.token_type_count": Harmless(7, "bert"),
    "{arch}.vocab_size": Harmless(7),
    # The model.
    "{arch}.attention.causal": Refused("llama", False),
    "{arch}.attention.head_count": Checked("llama", 8, _SHAPE),
    "{arch}.attention.head_count_kv": Checked("llama", 1, _SHAPE),
    "{arch}.attention.key_length": Checked("llama", 32, _SHAPE),
    "{arch}.attention.key_length_swa": Checked("gemma4", 32, "must be from 32 to 32"),
    "{arch}.attention.layer_norm_epsilon": Read("bert", 0.1),
    "{arch}.attention.layer_norm_rms_epsilon": Read("llama", 0.1),
    "{arch}.attention.shared_kv_layers": Checked("gemma4", 0, "no such tensor"),
    "{arch}.attention.sliding_window": Read("llama", 8),
    "{arch}.attention.sliding_window_pattern": Read("some-windows", [False, True, True]),
    "{arch}.attention.value_length": Refused("llama", 32),
    "{arch}.attention.value_length_swa": Refused("gemma4", 32),
    "{arch}.block_count": Checked("llama", 3, "no such tensor"),
    # A ranker's one score has no name in an answer, and more than one are refused by their shape.
    "{arch}.classifier.output_labels": Harmless(["relevant"], "ranker"),
    "{arch}.context_length": Read("llama", 100),
    "{arch}.embedding_length": Checked("llama", 128, _SHAPE),
    "{arch}.embedding_length_per_layer_input": Checked("gemma4", 8, _SHAPE),
    "{arch}.expert_count": Checked("qwen3.5-moe", 5, _SHAPE),
    "{arch}.expert_feed_forward_length": Checked("qwen3.5-moe", 32, _SHAPE),
    "{arch}.expert_gating_func": Refused("qwen3.5-moe", 2),
    "{arch}.expert_group_count": Refused("qwen3.5-moe", 2),
    # There is one group to choose from.
    "{arch}.expert_group_used_count": Harmless(2, "qwen3.5-moe"),
    "{arch}.expert_shared_feed_forward_length": Checked("qwen3.5-moe", 32, _SHAPE),
    "{arch}.expert_used_count": Read("qwen3.5-moe", 2),
    "{arch}.feed_forward_length": Checked("llama", 32, _SHAPE),
    "{arch}.final_logit_softcapping": Read("gemma4", 9.0),
    "{arch}.full_attention_interval": Checked("qwen3.5-moe", 2, "no such tensor"),
    "{arch}.moe_every_n_layers": RefusedWith("general.architecture", "nomic-bert-moe"),
    "{arch}.nextn_predict_layers": Checked("qwen3.5-moe", 0, "no such tensor"),
    "{arch}.norm_before_fc": _EAGLE,
    "{arch}.norm_before_residual": _EAGLE,
    "{arch}.target_hidden_size": _EAGLE,
    "{arch}.target_layers": _EAGLE,
    "{arch}.pooling_type": Read("llama", 1),
    "{arch}.rope.dimension_count": Read("llama", 8),
    "{arch}.rope.dimension_count_swa": Read("gemma4", 8),
    # They divide a head among an image's axes. Text has the same position on all of them.
    "{arch}.rope.dimension_sections": Harmless([1, 1, 2, 0], "qwen3.5-moe"),
    "{arch}.rope.freq_base": Read("llama", 500.0),
    "{arch}.rope.freq_base_swa": Read("gemma4", 500.0),
    "{arch}.rope.scaling.attn_factor": Read("yarn", 1.5),
    "{arch}.rope.scaling.factor": Read("yarn", 2.0),
    "{arch}.rope.scaling.original_context_length": Read("yarn", 64),
    "{arch}.rope.scaling.type": Read("yarn", "linear"),
    "{arch}.rope.scaling.yarn_attn_factor": Read("yarn", 1.5),
    "{arch}.rope.scaling.yarn_beta_fast": Read("yarn", 8.0),
    "{arch}.rope.scaling.yarn_beta_slow": Read("yarn", 2.0),
    "{arch}.rope.scaling.yarn_ext_factor": Refused("yarn", 0.5),
    "{arch}.ssm.conv_kernel": Checked("qwen3.5-moe", 3, _SHAPE),
    "{arch}.ssm.group_count": Checked("qwen3.5-moe", 3, _SHAPE),
    "{arch}.ssm.inner_size": Checked("qwen3.5-moe", 64, "must be from 192 to 192"),
    "{arch}.ssm.state_size": Checked("qwen3.5-moe", 64, "must be from 384 to 384"),
    "{arch}.ssm.time_step_rank": Checked("qwen3.5-moe", 4, "must be from 128 to 128"),
}
