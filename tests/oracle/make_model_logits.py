"""Records what transformers computes for a small seeded model of each architecture.

Run from the repository's root: python -m tests.oracle.make_model_logits
"""

import copy
import json
import tempfile
from pathlib import Path

import numpy as np
import torch
from transformers import AutoConfig, AutoModelForCausalLM, HunYuanDenseV1Config
from transformers.models.hunyuan_v1_dense.modeling_hunyuan_v1_dense import (
    HunYuanDenseV1RotaryEmbedding,
)

from tests.oracle.seeded_models import EXPECTED, GREEDY_STEPS, KEPT, write_model

VOCAB_SIZE = 101
PROMPT_TOKENS = 230


def llama_like(name, **settings):
    return {
        "architectures": [f"{name}ForCausalLM"],
        "model_type": name.lower(),
        "vocab_size": VOCAB_SIZE,
        "hidden_size": 64,
        "intermediate_size": 88,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "max_position_embeddings": 512,
        "rms_norm_eps": 1e-5,
        "rope_theta": 10000.0,
        "hidden_act": "silu",
        "tie_word_embeddings": False,
        **settings,
    }


LLAMA3_SCALING = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}

YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 128}


def phi3(original_context, context):
    """transformers changes factors past the original context, so a case stays on one side."""
    scaling = {
        "rope_type": "longrope",
        "short_factor": [1.0, 1.1, 1.2, 1.4, 1.7, 2.0],
        "long_factor": [1.0, 1.5, 3.0, 5.0, 9.0, 12.0],
    }
    return llama_like(
        "Phi3",
        partial_rotary_factor=0.75,
        rope_scaling=scaling,
        original_max_position_embeddings=original_context,
        max_position_embeddings=context,
        pad_token_id=0,
        eos_token_id=2,
    )


CONFIGS = {
    "llama2": llama_like("Llama", num_key_value_heads=4),
    "llama3": llama_like(
        "Llama", rope_theta=500000.0, rope_scaling=LLAMA3_SCALING, tie_word_embeddings=True
    ),
    "llama-with-biases": llama_like("Llama", attention_bias=True, mlp_bias=True),
    # The head size is not the width over the heads.
    "mistral": llama_like(
        "Mistral", hidden_size=320, head_dim=64, rope_theta=1e6, sliding_window=None
    ),
    "qwen2": llama_like("Qwen2", rope_theta=1e6, rms_norm_eps=1e-6, num_key_value_heads=1),
    "qwen3": llama_like("Qwen3", head_dim=32, rope_theta=1e6, rms_norm_eps=1e-6),
    "linear": llama_like("Llama", rope_scaling={"rope_type": "linear", "factor": 2.5}),
    "ntk": llama_like("Llama", rope_scaling={"rope_type": "dynamic", "factor": 1.0, "alpha": 8.0}),
    "yarn": llama_like("Qwen2", rope_scaling=YARN),
    "yarn-tuned": llama_like(
        "Llama",
        rope_scaling=YARN
        | {"beta_fast": 8, "beta_slow": 2, "truncate": False, "mscale": 1.2, "mscale_all_dim": 0.7},
    ),
    "longrope-long": phi3(64, 512),
    "longrope-short": phi3(512, 2048),
    "window": llama_like("Mistral", sliding_window=40),
    "some-windows": llama_like(
        "Qwen3",
        head_dim=16,
        num_hidden_layers=3,
        use_sliding_window=True,
        sliding_window=50,
        layer_types=["sliding_attention", "full_attention", "sliding_attention"],
    ),
    "gpt2": {
        "architectures": ["GPT2LMHeadModel"],
        "model_type": "gpt2",
        "vocab_size": VOCAB_SIZE,
        "n_embd": 48,
        "n_head": 4,
        "n_layer": 2,
        "n_positions": 512,
        "layer_norm_epsilon": 1e-5,
        "activation_function": "gelu_new",
    },
}


def use_ntk_alpha(model, alpha):
    """Of transformers' models only Hunyuan reads `alpha`, so its rotary layer stands in."""
    settings = {"rope_type": "dynamic", "factor": 1.0, "alpha": alpha, "rope_theta": 10000.0}
    config = HunYuanDenseV1Config(head_dim=model.config.head_dim, rope_parameters=settings)
    model.model.rotary_emb = HunYuanDenseV1RotaryEmbedding(config)


@torch.no_grad()
def run(config, folder):
    untrained = AutoModelForCausalLM.from_config(AutoConfig.for_model(**copy.deepcopy(config)))
    shapes = {name: list(weight.shape) for name, weight in untrained.named_parameters()}
    write_model(folder, config, shapes)
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    if alpha := config.get("rope_scaling", {}).get("alpha"):
        use_ntk_alpha(model, alpha)
    tokens = np.random.RandomState(0).randint(VOCAB_SIZE, size=PROMPT_TOKENS).tolist()
    for _ in range(GREEDY_STEPS):
        logits = model(torch.tensor([tokens])).logits[0].numpy()
        tokens.append(int(logits[-1].argmax()))
    return {"config": config, "shapes": shapes, "tokens": tokens}, logits[KEPT]


def main():
    cases, logits = {}, {}
    for name, config in CONFIGS.items():
        with tempfile.TemporaryDirectory() as folder:
            cases[name], logits[name] = run(config, Path(folder))
    np.savez_compressed(EXPECTED, cases=json.dumps(cases), **logits)


if __name__ == "__main__":
    main()
