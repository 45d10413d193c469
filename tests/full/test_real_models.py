"""Real weights, beside transformers."""

import numpy as np
import pytest
import torch
from huggingface_hub import snapshot_download
from transformers import AutoModelForCausalLM, AutoTokenizer

from tests.e2e.support.serving import Server
from tests.oracle.seeded_models import GREEDY_STEPS, ropewalk_logits

PROMPT = (
    "A ropewalk is a long, narrow building in which strands of hemp are laid out and twisted. "
    "In 1790 the longest one in the country measured 346 metres, and"
)


@pytest.mark.parametrize(
    ("repo", "worst"),
    [("HuggingFaceTB/SmolLM2-135M-Instruct", 1e-3), ("openai-community/gpt2", 1e-2)],
)
def test_logits_and_greedy_tokens_match_transformers(repo, worst):
    folder = snapshot_download(repo, allow_patterns=["*.json", "*.txt", "model.safetensors"])
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    prompt = tokenizer(PROMPT, return_tensors="pt")
    tokens = model.generate(
        **prompt, do_sample=False, max_new_tokens=GREEDY_STEPS, eos_token_id=None
    )
    with torch.no_grad():
        exact = model.double()(tokens).logits[0].numpy()

    # At a few positions GPT-2 magnifies rounding: transformers in f32 is then from 3e-3 to 1e-2
    # away from itself in f64, depending on the CPU. So the reference is f64.
    distances = np.abs(ropewalk_logits(folder, tokens[0].tolist()) - exact).max(axis=1)
    assert np.quantile(distances, 0.95) <= 1e-3
    assert distances.max() <= worst

    with Server(folder, "--kv-type", "f32", "--max-context", 256) as server:
        answer = server.client.generate(
            PROMPT, max_tokens=GREEDY_STEPS, temperature=0, ignore_eos=True
        )
    assert list(answer.token_ids) == tokens[0, prompt.input_ids.shape[1] :].tolist()
