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

from tests.oracle.seeded_models import EXPECTED, GREEDY_STEPS, KEPT, seeded_tensor, write_model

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


def qwen35(name, model_type, **settings):
    """Three value heads for each key head, so that their order matters."""
    return llama_like(
        name,
        model_type=model_type,
        num_hidden_layers=4,
        head_dim=32,
        linear_conv_kernel_dim=4,
        linear_key_head_dim=32,
        linear_value_head_dim=32,
        linear_num_key_heads=2,
        linear_num_value_heads=6,
        **settings,
    )


def gemma(version, **settings):
    config = llama_like(
        f"Gemma{version}",
        model_type=f"gemma{version}_text",
        num_hidden_layers=6,
        head_dim=16,
        sliding_window=40,
        tie_word_embeddings=True,
        **settings,
    )
    del config["hidden_act"], config["rope_theta"]
    return config


def gemma4(**settings):
    rope = {"rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 1e6}
    return gemma(
        4,
        layer_types=["sliding_attention", "sliding_attention", "full_attention"] * 2,
        rope_parameters={
            "full_attention": rope,
            "sliding_attention": {"rope_type": "default", "rope_theta": 1e4},
        },
        final_logit_softcapping=3.0,
        vocab_size_per_layer_input=VOCAB_SIZE,
        moe_intermediate_size=24,
        **settings,
    )


def smollm3(**settings):
    config = llama_like("SmolLM3", pad_token_id=0, bos_token_id=1, eos_token_id=2)
    del config["rope_theta"]
    return config | settings


EXPERTS = {"num_experts": 6, "num_experts_per_tok": 3, "moe_intermediate_size": 24}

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
    "qwen3-moe": llama_like("Qwen3Moe", model_type="qwen3_moe", norm_topk_prob=True, **EXPERTS),
    "qwen3.5": qwen35("Qwen3_5", "qwen3_5_text"),
    "qwen3.5-moe": qwen35(
        "Qwen3_5Moe", "qwen3_5_moe_text", shared_expert_intermediate_size=40, **EXPERTS
    ),
    "gemma3": gemma(
        3, query_pre_attn_scalar=16, rope_scaling={"rope_type": "linear", "factor": 8.0}
    ),
    "gemma4": gemma4(
        global_head_dim=64,
        hidden_size_per_layer_input=24,
        num_kv_shared_layers=3,
        use_double_wide_mlp=True,
    ),
    "gemma4-moe": gemma4(
        global_head_dim=512,
        hidden_size_per_layer_input=0,
        num_kv_shared_layers=0,
        attention_k_eq_v=True,
        num_global_key_value_heads=1,
        enable_moe_block=True,
        num_experts=6,
        top_k_experts=3,
    ),
    "gpt-oss": llama_like(
        "GptOss",
        model_type="gpt_oss",
        head_dim=16,
        intermediate_size=32,
        sliding_window=40,
        num_local_experts=6,
        num_experts_per_tok=3,
        rope_scaling=YARN | {"truncate": False},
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
    "smollm3": smollm3(num_hidden_layers=5, tie_word_embeddings=True),
    "smollm3-listed": smollm3(
        num_hidden_layers=3,
        no_rope_layers=[0, 1, 0, 1],
        use_sliding_window=True,
        sliding_window=40,
        attention_bias=True,
        mlp_bias=True,
        rope_theta=5e4,
        rope_scaling=YARN,
    ),
}


def use_ntk_alpha(model, alpha):
    """Of transformers' models only Hunyuan reads `alpha`, so its rotary layer stands in."""
    settings = {"rope_type": "dynamic", "factor": 1.0, "alpha": alpha, "rope_theta": 10000.0}
    config = HunYuanDenseV1Config(head_dim=model.config.head_dim, rope_parameters=settings)
    model.model.rotary_emb = HunYuanDenseV1RotaryEmbedding(config)


def predict_as_qwen35(model, tokens, shapes):
    """transformers has no prediction head, so this makes one of its last layer, as Qwen's
    checkpoints lay it out. Adds the head's shapes, and returns its logits."""
    text = model.model
    width, last = model.config.hidden_size, len(text.layers) - 1
    norms = {
        name: copy.deepcopy(text.norm)
        for name in ("pre_fc_norm_embedding", "pre_fc_norm_hidden", "norm")
    }
    head = torch.nn.ModuleDict(
        {
            "fc": torch.nn.Linear(2 * width, width, bias=False),
            "layers": torch.nn.ModuleList([copy.deepcopy(text.layers[last])]),
            **norms,
        }
    )
    for name, weight in head.named_parameters(prefix="mtp"):
        shapes[name] = list(weight.shape)
        weight.copy_(torch.from_numpy(seeded_tensor(name, shapes[name])))

    ids = torch.tensor([tokens])
    following = head["pre_fc_norm_embedding"](text.embed_tokens(ids.roll(-1)))
    states = head["pre_fc_norm_hidden"](text(ids).last_hidden_state)
    # The model's own forward pass makes the masks and the angles, for this one layer.
    text.layers, text.norm = head["layers"], head["norm"]
    text.config.layer_types, text.config.num_hidden_layers = ["full_attention"], 1
    mixed = head["fc"](torch.cat([following, states], dim=-1))
    return model(inputs_embeds=mixed, use_cache=False).logits[0].numpy()


@torch.no_grad()
def run(config, folder):
    untrained = AutoModelForCausalLM.from_config(AutoConfig.for_model(**copy.deepcopy(config)))
    shapes = {name: list(weight.shape) for name, weight in untrained.named_parameters()}
    shapes |= {name: [1] for name in untrained.state_dict() if name.endswith("layer_scalar")}
    write_model(folder, config, shapes)
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    if alpha := config.get("rope_scaling", {}).get("alpha"):
        use_ntk_alpha(model, alpha)
    tokens = np.random.RandomState(0).randint(VOCAB_SIZE, size=PROMPT_TOKENS).tolist()
    for _ in range(GREEDY_STEPS):
        logits = model(torch.tensor([tokens])).logits[0].numpy()
        tokens.append(int(logits[-1].argmax()))
    recorded = {"": logits[KEPT]}
    if config["model_type"] == "qwen3_5_moe_text":
        recorded[" head"] = predict_as_qwen35(model, tokens[:-1], shapes)[KEPT]
    return {"config": config, "shapes": shapes, "tokens": tokens}, recorded


def main():
    cases, logits = {}, {}
    for name, config in CONFIGS.items():
        with tempfile.TemporaryDirectory() as folder:
            cases[name], recorded = run(config, Path(folder))
        logits |= {name + part: values for part, values in recorded.items()}
    np.savez_compressed(EXPECTED, cases=json.dumps(cases), **logits)


if __name__ == "__main__":
    main()
