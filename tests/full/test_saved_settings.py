"""Settings in a model's files, beside transformers, sentence-transformers and llama.cpp's files."""

import copy
import os
from pathlib import Path

import gguf
import numpy as np
import pytest
import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from transformers import (
    AutoConfig,
    AutoModel,
    AutoModelForCausalLM,
    AutoTokenizer,
    PreTrainedTokenizerFast,
)

from tests.e2e.support.seeded_folder import scores, with_keys, write_seeded_folder
from tests.e2e.support.serving import Server
from tests.e2e.support.tiny_bert import write_tiny_bert
from tests.e2e.support.tiny_model import write_tiny_model
from tests.oracle.seeded_models import CASES

TEXTS = ["ropewalk", "a", "twisting" * 9]
F32 = ("--kv-type", "f32")


def write_base_model(folder, kind):
    """As transformers saves one without its head."""
    source = folder.with_name("source")
    write_tiny_bert(source) if kind == "bert" else write_seeded_folder(source, kind)
    AutoModel.from_pretrained(source).save_pretrained(folder)
    padding = "[PAD]" if kind == "bert" else "!"
    file = str(source / "tokenizer.json")
    PreTrainedTokenizerFast(tokenizer_file=file, pad_token=padding).save_pretrained(folder)
    return folder


@pytest.mark.parametrize(
    ("kind", "pooling"), [("qwen3", "lasttoken"), ("llama2", "mean"), ("bert", "cls")]
)
def test_vectors_are_those_of_sentence_transformers(tmp_path, kind, pooling):
    torch.manual_seed(0)
    steps = [
        modules.Transformer(str(write_base_model(tmp_path / "base", kind)), max_seq_length=30),
        modules.Pooling(64, pooling),
        modules.Dense(64, 48),
        modules.Dense(48, 80, bias=False, activation_function=torch.nn.Identity()),
        modules.Normalize(),
    ]
    prompts = {"prompts": {"query": "q.", "document": "d."}, "default_prompt_name": "query"}
    SentenceTransformer(modules=steps, device="cpu", **prompts).save(str(tmp_path / "model"))
    expected = SentenceTransformer(str(tmp_path / "model"), device="cpu").encode(TEXTS)
    with Server(tmp_path / "model", *F32) as server:
        vectors = server.client.embed(TEXTS, truncate=True).vectors
    np.testing.assert_allclose(vectors, expected, atol=1e-4)


@pytest.mark.parametrize(
    "settings",
    [{"do_lower_case": False}, {"strip_accents": False}, {"tokenize_chinese_chars": False}],
)
def test_bert_s_normalizer_is_that_of_transformers(tmp_path, settings):
    files = {"tokenizer_config.json": {"tokenizer_class": "BertTokenizer"} | settings}
    folder, text = write_tiny_bert(tmp_path, files=files), "Rope café a你b"
    with Server(folder) as server:
        assert server.client.tokenize(text) == AutoTokenizer.from_pretrained(folder).encode(text)


def test_suppressed_tokens_are_those_of_transformers(tmp_path):
    rules = {"suppress_tokens": list(range(10, 60)), "bad_words_ids": [[t] for t in range(70, 90)]}
    write_seeded_folder(tmp_path, "llama2", files={"generation_config.json": rules})
    prompt = CASES["llama2"]["tokens"][:20]
    model = AutoModelForCausalLM.from_pretrained(tmp_path)
    expected = model.generate(torch.tensor([prompt]), max_new_tokens=40, do_sample=False)[0, 20:]
    with Server(tmp_path, *F32) as server:
        answer = server.client.generate(token_ids=prompt, max_tokens=40, temperature=0)
    assert answer.token_ids == expected.tolist()


@torch.no_grad()
def test_a_unified_gemma_4_matches_transformers(tmp_path):
    text = {k: v for k, v in CASES["gemma4"]["config"].items() if "per_layer" not in k}
    text = copy.deepcopy(text) | {"model_type": "gemma4_unified_text", "architectures": None}
    vision = {"mm_embed_dim": 16, "output_proj_dims": 16, "mm_posemb_size": 4}
    config = AutoConfig.for_model("gemma4_unified", text_config=text, vision_config=vision)
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(config).eval()
    for weight in model.parameters():
        weight.add_(torch.randn_like(weight) / weight.shape[-1] ** 0.5)
    write_seeded_folder(tmp_path, "gemma4")
    model.save_pretrained(tmp_path)
    assert "Gemma4UnifiedForConditionalGeneration" in (tmp_path / "config.json").read_text()
    prompt = CASES["llama2"]["tokens"][:100]
    logprobs = model(torch.tensor([prompt])).logits[0].log_softmax(-1)
    with Server(tmp_path, *F32) as server:
        np.testing.assert_allclose(scores(server, 100), logprobs[range(99), prompt[1:]], atol=1e-3)


@pytest.mark.skipif("LLAMA_CPP_BIN" not in os.environ, reason="LLAMA_CPP_BIN is not set")
def test_phi_3_s_vocabulary_gives_its_makers_tokens(tmp_path):
    vocabulary = Path(os.environ["LLAMA_CPP_BIN"]).parents[1] / "models" / "ggml-vocab-phi-3.gguf"
    fields = gguf.GGUFReader(vocabulary).fields
    keys = {
        k: v.contents() for k, v in fields.items() if k.startswith(("tokenizer", "general.name"))
    }
    model = write_tiny_model(tmp_path / "tiny.gguf", rows=len(keys["tokenizer.ggml.tokens"]))
    with Server(with_keys(model, tmp_path / "phi.gguf", keys)) as server:
        chat = [{"role": "user", "content": "Hello there"}]
        assert server.client.tokenize(messages=chat) == [1, 32010, 15043, 727, 32007, 32001]
