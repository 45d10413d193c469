"""Real weights through the real server: on the CPU's widest kernels, and on the CUDA backend."""

import re

import pytest
from huggingface_hub import snapshot_download

from tests.e2e.support.model_files import succeed
from tests.e2e.support.serving import ANY_GPU, Server, environment

QUESTION = [{"role": "user", "content": "What is the capital of France?"}]


@pytest.mark.parametrize("weights", [(), ("--quantize", "q4_k_m")], ids=["bf16", "q4_k_m"])
def test_smollm2_gives_the_same_bits_on_the_cpu_and_through_cuda(weights):
    folder = snapshot_download(
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        allow_patterns=["*.json", "*.txt", "model.safetensors"],
    )
    widest = re.search(r"usable cores, ([\w-]+)", succeed("doctor", env=environment()))[1]
    answers = {}
    for device in "cpu", "cuda":
        flags = *weights, "--max-context", 256, "--threads", 2, "--device", device
        with Server(folder, *flags, env=ANY_GPU, client_options={"timeout": 900}) as server:
            info = server.client.server_info()
            assert info.simd_target == widest if device == "cpu" else info.device == "cuda:0"
            answers[device] = server.client.generate(
                messages=QUESTION, max_tokens=7, temperature=0, top_logprobs=5
            )
    assert answers["cpu"].text == answers["cuda"].text == "The capital of France is Paris."
    assert answers["cuda"].choices == answers["cpu"].choices
    assert answers["cuda"].fingerprint == answers["cpu"].fingerprint
