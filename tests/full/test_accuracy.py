"""What rounding to codes costs real models, at their full context. `-s` prints the figures."""

from pydoc_data.topics import topics

import numpy as np
import pytest
import torch
from huggingface_hub import snapshot_download
from transformers import AutoModelForCausalLM, AutoTokenizer

from tests.e2e.support.model_files import succeed
from tests.oracle.seeded_models import ropewalk_logits

MODELS = [
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "HuggingFaceTB/SmolLM2-360M-Instruct",
    "openai-community/gpt2",
]
TEXT = " ".join(" ".join(topics.values()).split()[:10000])


@pytest.fixture(params=MODELS)
def real(request):
    """A folder, its model in f32, and as many tokens as that takes."""
    folder = snapshot_download(
        request.param, allow_patterns=["*.json", "*.txt", "model.safetensors"]
    )
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    ids = AutoTokenizer.from_pretrained(folder)(TEXT).input_ids
    assert len(ids) >= model.config.max_position_embeddings
    return folder, model, ids[: model.config.max_position_embeddings]


def divergence(exact, rounded):
    """The mean KL divergence of two sets of logits."""
    total = 0
    for first in range(0, len(exact), 256):
        p, q = (
            torch.tensor(x[first : first + 256]).double().log_softmax(-1) for x in (exact, rounded)
        )
        total += float((p.exp() * (p - q)).sum())
    return total / len(exact)


@torch.no_grad()
def torch_logits(model, ids):
    return model(torch.tensor([ids]), use_cache=False).logits[0].float().numpy()


def test_16_bit_weights_and_attention_lose_at_most_half_of_what_bf16_does(real, tmp_path):
    folder, model, ids = real
    # GPT-2's file is in f32, and both sides must start from the same weights.
    halves = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.bfloat16)
    halves.save_pretrained(tmp_path)
    model.load_state_dict(halves.state_dict())
    exact = torch_logits(model, ids)
    theirs = divergence(exact, torch_logits(halves, ids))
    ours = divergence(exact, ropewalk_logits(tmp_path, ids, "--f16"))
    print(f"\n{len(ids)} tokens: KL {ours:.2g}, and {theirs:.2g} in bf16")
    assert 0 < ours <= theirs / 2


@torch.no_grad()
def enlarge_two_key_channels(model):
    """In each head, a pair that RoPE mixes. The queries shrink to match, so no score changes."""
    size = model.config.hidden_size // model.config.num_attention_heads
    chosen = [size // 2 - 1, size - 1]
    for name, values in model.named_parameters():
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            values.view(-1, size, values.shape[1])[:, chosen] *= 30 if "k_" in name else 1 / 30
        elif "c_attn" in name:
            parts = values.view(-1, 3, model.config.num_attention_heads, size)
            parts[:, 0, :, chosen] /= 30
            parts[:, 1, :, chosen] *= 30


def test_outlying_keys_cost_under_a_tenth_of_what_int8_activations_do(real, tmp_path):
    folder, model, ids = real
    quantized, widened = tmp_path / "q8_0.gguf", tmp_path / "f32.gguf"
    succeed("quantize", folder, quantized, "--type", "q8_0")
    succeed("quantize", quantized, widened, "--type", "f32")
    activations = divergence(ropewalk_logits(widened, ids), ropewalk_logits(quantized, ids))
    enlarge_two_key_channels(model)
    # In f32, so that attention alone is rounded.
    model.save_pretrained(tmp_path / "outliers")
    exact, rounded = (
        ropewalk_logits(tmp_path / "outliers", ids, *flags) for flags in ([], ["--f16"])
    )
    attention = divergence(exact, rounded)
    print(f"\nKL {attention:.2g} from attention, and {activations:.2g} from int8 activations")
    assert not np.array_equal(exact, rounded)
    assert attention < activations / 10
