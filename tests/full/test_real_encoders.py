"""Real encoders, beside sentence-transformers."""

import random
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import pytest
from huggingface_hub import snapshot_download
from sentence_transformers import CrossEncoder, SentenceTransformer
from tokenizers import Tokenizer

from tests.e2e.support.model_files import succeed
from tests.e2e.support.serving import Server
from tests.e2e.support.tiny_bert import Reference, sentence_files, unit, write_tiny_bert
from tests.oracle.tokenizer_oracle import ask, export, mixed_strings

MINI_LM = "sentence-transformers/all-MiniLM-L6-v2"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"

# Prose and code of every length, some too long for any model, and text in many scripts.
_rng = random.Random(0)
_manual = " ".join(" ".join(topics.values()).split())
TEXTS = [
    _manual[start : start + length]
    for length in (10, 40, 100, 300, 900, 4000)
    for start in _rng.sample(range(len(_manual) - length), 8)
] + [*mixed_strings(15, seed=2), ""]
PROSE = slice(8, 48)  # of 40 characters or more


def download(repo):
    return snapshot_download(repo, allow_patterns=["*.json", "vocab.txt", "model.safetensors"])


def least_cosine(a, b):
    return (unit(a.astype(np.float64)) * unit(b.astype(np.float64))).sum(1).min()


def test_mini_lm_in_floats_and_at_q8_0(tmp_path):
    folder = download(MINI_LM)
    expected = SentenceTransformer(folder, device="cpu").encode(TEXTS)
    succeed("quantize", folder, tmp_path / "q8.gguf", "--type", "Q8_0")
    with Server(folder) as exact, Server(tmp_path / "q8.gguf") as rough:
        floats, quantized = (s.client.embed(TEXTS, truncate=True).vectors for s in (exact, rough))
    np.testing.assert_allclose(np.linalg.norm(floats, axis=1), 1, atol=1e-6)
    print(f"F32: {least_cosine(floats, expected):.7f}")
    assert least_cosine(floats, expected) >= 0.9999
    # [CLS] and [SEP] have outliers that int8 activations round badly, and an empty text has no
    # other tokens.
    cosines = (quantized * expected).sum(1)
    print(f"Q8_0: mean {cosines.mean():.5f}, prose {cosines[PROSE].min():.5f}, {cosines.min():.5f}")
    assert min(cosines.mean(), cosines[PROSE].min()) >= 0.999
    assert cosines.min() >= 0.998


# The second has pretraining heads, and no sentence-transformers files.
@pytest.mark.parametrize("repo", ["intfloat/e5-small-v2", "distilbert/distilbert-base-uncased"])
def test_other_encoders(repo):
    folder, texts = download(repo), TEXTS[::8]
    expected = SentenceTransformer(folder, device="cpu").encode(texts)
    with Server(folder) as server:
        assert least_cosine(server.client.embed(texts, truncate=True).vectors, expected) >= 0.9999


@pytest.mark.parametrize(("kv_type", "tolerance"), [("f32", 1e-3), ("f16", 2e-2)])
def test_the_reranker_s_scores(kv_type, tolerance):
    folder = download(RERANKER)
    peer = CrossEncoder(folder, device="cpu")
    with Server(folder, "--kv-type", kv_type) as server:
        for query, documents in [("How is an exception raised?", TEXTS), (TEXTS[40], TEXTS[::8])]:
            expected = peer.predict([(query, document) for document in documents])
            results = server.client.rerank(query, documents, truncate=True).results
            error = max(abs(one.score - expected[one.index]) for one in results)
            print(f"scores from {expected.min():.1f} to {expected.max():.1f}, off by {error:.1e}")
            assert error <= tolerance


@pytest.mark.parametrize("repo", [MINI_LM, "google-bert/bert-base-multilingual-cased"])
def test_real_vocabularies(repo, tmp_path):
    folder = Path(snapshot_download(repo, allow_patterns=["*.json"]))
    reference = Tokenizer.from_file(str(folder / "tokenizer.json"))
    reference.no_padding()
    reference.no_truncation()
    converted = export(folder, reference.get_vocab_size(), tmp_path / "vocabulary.gguf")
    # Unicode has moved these to other categories since the tables that `tokenizers` uses.
    moved = set("\u166d\u1734\u1885\u1886")
    texts = [text for text in mixed_strings(5000, 1, ["[SEP]"]) if moved.isdisjoint(text)]
    expected = [encoding.ids for encoding in reference.encode_batch(texts)]
    for path in (folder, converted):
        assert ask(path, [{"text": text} for text in texts]) == expected


def test_the_numpy_reference_of_the_quick_tests(tmp_path):
    texts = ["The Ropewalk, café?", "walk on. " * 90]
    folder = write_tiny_bert(tmp_path / "bert", files=sentence_files({"pooling_mode": "mean"}))
    expected = SentenceTransformer(str(folder), device="cpu").encode(texts)
    actual = [Reference(folder).states(text).mean(0) for text in texts]
    np.testing.assert_allclose(actual, expected, atol=1e-5)

    folder = write_tiny_bert(tmp_path / "cross", ranks=True)
    expected = CrossEncoder(str(folder), device="cpu").predict([("a", text) for text in texts])
    logits = np.array([Reference(folder).logit("a", text) for text in texts])
    np.testing.assert_allclose(1 / (1 + np.exp(-logits)), expected, atol=1e-5)
