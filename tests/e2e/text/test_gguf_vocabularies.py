"""Vocabularies laid out as llama.cpp's converter does, so with none of our own keys.

The `gguf` package writes them, and the library that trained each one says what the ids are.
"""

import io
import json

import gguf
import pytest
import sentencepiece
from gguf import TokenType

from tests.e2e.support.tiny_bert import SPECIAL
from tests.e2e.text.test_word_piece import trained
from tests.oracle.tokenizer_oracle import FAMILIES, ask, mixed_strings

TEXTS = mixed_strings(300, seed=2)


def write(path, model, tokens, types, architecture="llama", **lists_and_names):
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_tokenizer_model(model)
    writer.add_token_list(tokens)
    writer.add_token_types(types)
    for name, value in lists_and_names.items():
        getattr(writer, f"add_{name}")(value)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return path


def encode(path, texts, **options):
    return ask(path, [{"text": text, "add_special": False, **options} for text in texts])


def pieces(reference):
    return [reference.id_to_token(i) for i in range(reference.get_vocab_size())]


@pytest.fixture(scope="module")
def spm():
    """With Llama's settings."""
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(mixed_strings(800, seed=0)),
        model_writer=model,
        model_type="bpe",
        vocab_size=1800,
        character_coverage=0.98,
        byte_fallback=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        allow_whitespace_only_pieces=True,
        control_symbols=["<|user|>"],
        num_threads=1,
        minloglevel=2,
    )
    return sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())


def write_spm(path, spm, architecture):
    ids = range(spm.vocab_size())
    kinds = {
        TokenType.UNKNOWN: spm.is_unknown,
        TokenType.CONTROL: spm.is_control,
        TokenType.BYTE: spm.is_byte,
    }
    types = [next((kind for kind in kinds if kinds[kind](i)), TokenType.NORMAL) for i in ids]
    tokens, scores = list(map(spm.id_to_piece, ids)), list(map(spm.get_score, ids))
    return write(path, "llama", tokens, types, architecture, token_scores=scores)


def test_sentencepiece_merges_by_score(spm, tmp_path):
    path, expected = write_spm(tmp_path / "v.gguf", spm, "llama"), spm.encode(TEXTS)
    assert encode(path, TEXTS, parse_special=False) == expected
    assert ask(path, [{"ids": ids} for ids in expected]) == spm.decode(expected)


@pytest.mark.parametrize(("architecture", "after"), [("llama", "\n the"), ("phi3", "the")])
def test_only_phi_3_drops_the_space_after_a_control_token(spm, architecture, after, tmp_path):
    path = write_spm(tmp_path / "v.gguf", spm, architecture)
    expected = [spm.piece_to_id("<|user|>"), *spm.encode(after)]
    assert encode(path, ["<|user|>\n the"], parse_special=True) == [expected]


@pytest.mark.parametrize(("name", "pre"), [("gpt2", "gpt-2"), ("llama3", "llama-bpe")])
def test_byte_level_merges_by_rank(name, pre, tmp_path):
    reference = FAMILIES[name](1000)
    tokens, added = pieces(reference), reference.get_added_tokens_decoder()
    types = [TokenType.CONTROL if i in added else TokenType.NORMAL for i in range(len(tokens))]
    merges = [" ".join(merge) for merge in json.loads(reference.to_str())["model"]["merges"]]
    path = write(tmp_path / "v.gguf", "gpt2", tokens, types, token_merges=merges, tokenizer_pre=pre)
    expected = [reference.encode(text, add_special_tokens=False).ids for text in TEXTS]
    assert encode(path, TEXTS) == expected
    assert ask(path, [{"ids": ids} for ids in expected]) == TEXTS


def test_word_piece_marks_the_starts_of_words(tmp_path):
    reference = trained()
    tokens = [
        piece if piece in SPECIAL else piece[2:] if piece.startswith("##") else "▁" + piece
        for piece in pieces(reference)
    ]
    types = [TokenType.CONTROL if piece in SPECIAL else TokenType.NORMAL for piece in tokens]
    path = write(tmp_path / "v.gguf", "bert", tokens, types, "bert")
    expected = [reference.encode(text).ids for text in TEXTS]
    assert ask(path, [{"text": text} for text in TEXTS]) == expected
