"""10,000 mixed strings beside `tokenizers`, and our exported vocabularies inside llama.cpp."""

import contextlib
import json
import os
import socket
import subprocess
import time
import unicodedata
import urllib.request
from pathlib import Path

import gguf
import numpy as np
import pytest
from huggingface_hub import snapshot_download
from tokenizers import Tokenizer

from tests.oracle.tokenizer_oracle import (
    FAMILIES,
    ROOT,
    assert_agrees,
    assert_agrees_in_both_formats,
    export,
    mixed_strings,
    save,
    sentencepiece,
)

STRINGS = 10_000
VOCABULARIES = ROOT.parent / "shared/data/vocab"


def shared_vocabulary(name):
    path = VOCABULARIES / f"ggml-vocab-{name}.gguf"
    if not path.exists():
        pytest.skip(f"{path} is absent")
    return path


def from_hub(repo):
    folder = Path(snapshot_download(repo, allow_patterns=["tokenizer*.json", "*config.json"]))
    return Tokenizer.from_file(str(folder / "tokenizer.json")), folder


def real_llama2(scheme):
    """Llama 2's pieces, with merges made from their scores as transformers makes them."""
    from transformers.tokenization_utils_base import generate_merges

    fields = gguf.GGUFReader(shared_vocabulary("llama-spm")).fields
    pieces = fields["tokenizer.ggml.tokens"].contents()
    scores = dict(zip(pieces, fields["tokenizer.ggml.scores"].contents(), strict=True))
    vocab = {piece: index for index, piece in enumerate(pieces)}
    return sentencepiece(vocab, generate_merges(vocab, scores), scheme)


@pytest.mark.parametrize("repo", ["HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"])
def test_real_model(repo, tmp_path):
    reference, folder = from_hub(repo)
    exported = export(folder, reference.get_vocab_size(), tmp_path / "v.gguf")
    assert_agrees(reference, [folder, exported], STRINGS)


def test_gpt2_as_llama_cpp_converted_it():
    assert_agrees(from_hub("openai-community/gpt2")[0], [shared_vocabulary("gpt-2")], STRINGS)


@pytest.mark.parametrize("scheme", ["legacy", "first"])
def test_real_llama2_pieces(scheme, tmp_path):
    reference = real_llama2(scheme)
    assert_agrees_in_both_formats(reference, save(reference, tmp_path), STRINGS)


@pytest.mark.parametrize("name", FAMILIES)
def test_trained_family(name, tmp_path):
    reference = FAMILIES[name](8000)
    assert_agrees_in_both_formats(reference, save(reference, tmp_path), STRINGS)


def write_empty_model(vocabulary, path):
    """llama-server tokenizes only for a model that it can load."""
    writer = gguf.GGUFWriter(path, "llama")
    fields = gguf.GGUFReader(vocabulary).fields
    for key, field in fields.items():
        if key.startswith("tokenizer."):
            writer.add_key_value(key, field.contents(), *field.types)
    writer.add_context_length(256)
    writer.add_embedding_length(32)
    writer.add_feed_forward_length(32)
    writer.add_block_count(1)
    writer.add_head_count(1)
    writer.add_layer_norm_rms_eps(1e-5)
    shapes = {"token_embd": (len(fields["tokenizer.ggml.tokens"].data), 32)}
    shapes |= dict.fromkeys(["output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"], (32,))
    for name in ["attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"]:
        shapes[f"blk.0.{name}"] = (32, 32)
    for name, shape in shapes.items():
        writer.add_tensor(f"{name}.weight", np.zeros(shape, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@contextlib.contextmanager
def llama_cpp_tokenizer(model):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    program = Path(os.environ["LLAMA_CPP_BIN"]) / "llama-server"
    command = [program, "-m", model, "--host", "127.0.0.1", "--port", str(port), "-t", "1"]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def tokenize(text):
        body = json.dumps({"content": text, "add_special": True, "parse_special": True}).encode()
        url, headers = f"http://127.0.0.1:{port}/tokenize", {"Content-Type": "application/json"}
        with opener.open(urllib.request.Request(url, body, headers), timeout=30) as reply:
            return json.load(reply)["tokens"]

    with subprocess.Popen(command) as server:
        try:
            for _ in range(300):
                assert server.poll() is None, "llama-server refused the file"
                with contextlib.suppress(OSError):
                    tokenize("")
                    break
                time.sleep(0.1)
            yield tokenize
        finally:
            server.kill()


@pytest.mark.skipif("LLAMA_CPP_BIN" not in os.environ, reason="LLAMA_CPP_BIN is not set")
@pytest.mark.parametrize("name", ["gpt2", "smollm", "llama3", "qwen2", "llama2", "real-llama2"])
def test_llama_cpp_tokenizes_an_exported_vocabulary_as_the_original(name, tmp_path):
    reference = real_llama2("legacy") if name == "real-llama2" else FAMILIES[name](1500)
    exported = export(
        save(reference, tmp_path), reference.get_vocab_size() + 7, tmp_path / "v.gguf"
    )
    write_empty_model(exported, tmp_path / "model.gguf")
    added = [token.content for token in reference.get_added_tokens_decoder().values()]
    with llama_cpp_tokenizer(tmp_path / "model.gguf") as tokenize:
        for text in mixed_strings(500, seed=5, extra=added):
            # llama.cpp does not normalize or fold the long s, and merges <0x41> into a byte.
            text = unicodedata.normalize("NFC", text).replace("ſ", "s").replace("<0x", "0x")
            assert tokenize(text) == reference.encode(text).ids, ascii(text)
