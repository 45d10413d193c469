"""Our WordPiece beside the `tokenizers` package's."""

import pytest
from tokenizers import trainers

from tests.e2e.support.tiny_bert import SPECIAL, bert_tokenizer
from tests.oracle.tokenizer_oracle import (
    ROOT,
    ask,
    assert_agrees,
    assert_agrees_in_both_formats,
    mixed_strings,
    save,
)


def trained(**normalizer):
    tokenizer = bert_tokenizer({}, **normalizer)
    trainer = trainers.WordPieceTrainer(vocab_size=900, special_tokens=SPECIAL, show_progress=False)
    tokenizer.train_from_iterator(mixed_strings(400, seed=0), trainer)
    return bert_tokenizer(tokenizer.get_vocab(), **normalizer)


@pytest.mark.parametrize(
    "normalizer",
    [
        {},
        {"lowercase": False},
        {"strip_accents": False, "handle_chinese_chars": False},
        {"lowercase": False, "strip_accents": True},
    ],
)
def test_agrees_from_json_and_from_gguf(normalizer, tmp_path):
    reference = trained(**normalizer)
    assert_agrees_in_both_formats(reference, save(reference, tmp_path), 300)


def test_added_words_and_very_long_ones(tmp_path):
    reference = trained()
    reference.add_tokens(["Hawser", "ing"])
    assert_agrees(reference, [save(reference, tmp_path)], 200, decode=False)
    texts = ["a" * 100, "a" * 101, "п" * 100, "a" * 131072, " " * 131072, "!" * 131072]
    answers = ask(tmp_path, [{"text": text} for text in texts])
    assert answers == [reference.encode(text).ids for text in texts]


def test_a_vocabulary_that_llama_cpp_wrote():
    path = ROOT.parent / "shared/data/vocab/ggml-vocab-bert-bge.gguf"
    if not path.exists():
        pytest.skip("needs llama.cpp's vocabulary files in ../shared/data/vocab")
    texts = (
        path.with_suffix(".gguf.inp").read_bytes().decode().split("\n__ggml_vocab_test__\n")[:-1]
    )
    lines = path.with_suffix(".gguf.out").read_text().splitlines()
    answers = ask(path, [{"text": text, "add_special": False} for text in texts])
    assert answers == [[int(word) for word in line.split()] for line in lines]
    assert ask(path, [{"text": "The"}]) == [[101, 1996, 102]]
