"""Real weights through the real server: on the CPU's widest kernels, and on the CUDA backend."""

import re

import numpy as np
from huggingface_hub import snapshot_download

from tests.e2e.support.model_files import succeed
from tests.e2e.support.serving import ANY_GPU, Server, environment

QUESTION = [{"role": "user", "content": "What is the capital of France?"}]


def test_smollm2_answers_on_the_cpu_and_through_cuda():
    folder = snapshot_download(
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        allow_patterns=["*.json", "*.txt", "model.safetensors"],
    )
    widest = re.search(r"usable cores, ([\w-]+)", succeed("doctor", env=environment()))[1]
    answers = {}
    for device in "cpu", "cuda":
        flags = "--quantize", "q8_0", "--max-context", 256, "--threads", 2, "--device", device
        with Server(folder, *flags, env=ANY_GPU, client_options={"timeout": 900}) as server:
            info = server.client.server_info()
            assert info.simd_target == widest if device == "cpu" else info.device == "cuda:0"
            answers[device] = server.client.generate(
                messages=QUESTION, max_tokens=7, temperature=0, logprobs=True
            )
    assert answers["cpu"].text == answers["cuda"].text == "The capital of France is Paris."
    np.testing.assert_allclose(answers["cuda"].logprobs, answers["cpu"].logprobs, atol=0.25)
