"""Real weights, beside transformers."""

import numpy as np
import pytest
import torch
from huggingface_hub import snapshot_download
from transformers import AutoModelForCausalLM, AutoTokenizer

from tests.e2e.serving import Server
from tests.oracle.seeded_models import GREEDY_STEPS, ropewalk_logits

PROMPT = (
    "A ropewalk is a long, narrow building in which strands of hemp are laid out and twisted. "
    "In 1790 the longest one in the country measured 346 metres, and"
)


@pytest.mark.parametrize("repo", ["HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"])
def test_logits_and_greedy_tokens_match_transformers(repo):
    folder = snapshot_download(repo, allow_patterns=["*.json", "*.txt", "model.safetensors"])
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    prompt = tokenizer(PROMPT, return_tensors="pt")
    tokens = model.generate(
        **prompt, do_sample=False, max_new_tokens=GREEDY_STEPS, eos_token_id=None
    )
    with torch.no_grad():
        expected = model(tokens).logits[0].numpy()

    logits = ropewalk_logits(folder, tokens[0].tolist())
    print(f"largest difference in a logit: {np.abs(logits - expected).max():.1e}")
    np.testing.assert_allclose(logits, expected, rtol=0, atol=1e-3)

    with Server(folder, "--kv-type", "f32", "--max-context", 256) as server:
        answer = server.client.generate(
            PROMPT, max_tokens=GREEDY_STEPS, temperature=0, ignore_eos=True
        )
    assert list(answer.token_ids) == tokens[0, prompt.input_ids.shape[1] :].tolist()
