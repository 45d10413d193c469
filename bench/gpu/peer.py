"""transformers, generating with random BF16 weights of a dense model's shape."""

import time
from typing import Any

import torch
import transformers

from .shapes import Shape, Workload


class Peer:
    def __init__(self, shape: Shape, device: str) -> None:
        self.name = f"transformers {transformers.__version__}"
        self.device, self.vocabulary = device, shape.vocabulary
        config = transformers.AutoConfig.for_model(
            "llama",
            vocab_size=shape.vocabulary,
            hidden_size=shape.width,
            intermediate_size=shape.hidden,
            num_hidden_layers=shape.layers,
            num_attention_heads=shape.heads,
            num_key_value_heads=shape.kv_heads,
            head_dim=shape.head_size,
            max_position_embeddings=32768,
            eos_token_id=None,
            pad_token_id=0,
        )
        models: Any = transformers.AutoModelForCausalLM
        with torch.device(device):
            self.model = models.from_config(config, dtype=torch.bfloat16).eval()

    def _now(self) -> float:
        if self.device == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter()

    def rate(self, workload: Workload) -> float:
        load = workload.load
        size = load.clients, load.prompt_tokens
        prompts = torch.randint(1, self.vocabulary, size, device=self.device)
        first_token: list[float] = []

        def note_first_token(_: Any, scores: Any) -> Any:
            if not first_token:
                first_token.append(self._now())
            return scores

        sampling = {"do_sample": True, "top_p": workload.top_p, "top_k": 0, "temperature": 0.8}
        start = self._now()
        tokens = self.model.generate(
            prompts,
            attention_mask=torch.ones_like(prompts),
            max_new_tokens=load.output_tokens,
            logits_processor=[note_first_token],
            **(sampling if workload.top_p < 1 else {"do_sample": False}),
        )
        end = self._now()
        if tokens.shape[1] != load.prompt_tokens + load.output_tokens:
            raise RuntimeError(f"{self.name} stopped after {tokens.shape[1]} tokens")
        if workload.figure == "prefill":
            return load.prompt_tokens / (first_token[0] - start)
        if workload.figure == "decode":
            return (load.output_tokens - 1) / (end - first_token[0])
        return load.clients * load.output_tokens / (end - start)
