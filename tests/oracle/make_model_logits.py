"""Records what transformers computes for a small seeded model of each architecture.

Run from the repository's root: python -m tests.oracle.make_model_logits
"""

import json
import tempfile
from pathlib import Path

import numpy as np
import torch
from transformers import AutoConfig, AutoModelForCausalLM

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


@torch.no_grad()
def run(config, folder):
    untrained = AutoModelForCausalLM.from_config(AutoConfig.for_model(**config))
    shapes = {name: list(weight.shape) for name, weight in untrained.named_parameters()}
    write_model(folder, config, shapes)
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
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
