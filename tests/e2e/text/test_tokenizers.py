"""Our tokenizer beside the `tokenizers` package, on small vocabularies made here."""

import functools
import json
import random
import re

import gguf
import pytest
from tokenizers import AddedToken, Regex, Tokenizer, normalizers, pre_tokenizers, processors

from tests.oracle.tokenizer_oracle import (
    FAMILIES,
    Refused,
    ask,
    assert_agrees,
    assert_agrees_in_both_formats,
    export,
    save,
)


@functools.cache
def family_json(name):
    return FAMILIES[name](1500).to_str()


def family(name):
    return Tokenizer.from_str(family_json(name))


def marked(*parts):
    """A request for a prompt whose odd parts came from a message."""
    ends = [len("".join(parts[: i + 1]).encode()) for i in range(len(parts))]
    return {"text": "".join(parts), "literal": list(zip(ends[::2], ends[1::2], strict=False))}


def spelled_out(reference, text):
    document = json.loads(reference.to_str()) | {"added_tokens": []}
    return Tokenizer.from_str(json.dumps(document)).encode(text, add_special_tokens=False).ids


@pytest.mark.parametrize("name", FAMILIES)
def test_family_agrees_from_json_and_from_gguf(name, tmp_path):
    reference = family(name)
    assert_agrees_in_both_formats(reference, save(reference, tmp_path), 300)


@pytest.mark.parametrize("name", ["gpt2", "llama3", "qwen2", "tekken", "llama2"])
def test_long_runs_of_one_character(name, tmp_path):
    reference = family(name)
    texts = [unit * 131072 for unit in "aA \n"] + ["a" + "\u0301\u0323" * 65536]
    answers = ask(save(reference, tmp_path), [{"text": text} for text in texts])
    for text, ids in zip(texts, answers, strict=True):
        same = ids == reference.encode(text).ids
        assert same, ascii(text[:3])


@pytest.mark.parametrize("invert", [False, True])
@pytest.mark.parametrize(
    "behavior", ["removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous"]
)
def test_split_behaviors(behavior, invert, tmp_path):
    reference = family("gpt2")
    for pattern in [Regex(r"[aeo\s]|\u0301"), Regex(r"\d*|x"), Regex(r"^.|\S$"), "."]:
        reference.pre_tokenizer = pre_tokenizers.Sequence(
            [
                pre_tokenizers.Split(pattern, behavior, invert),
                pre_tokenizers.Digits(individual_digits=False),
                pre_tokenizers.ByteLevel(add_prefix_space=invert, use_regex=False),
            ]
        )
        assert_agrees(reference, [save(reference, tmp_path)], 50)


@pytest.mark.parametrize("form", ["NFC", "NFD", "NFKC", "NFKD"])
def test_unicode_forms(form, tmp_path):
    reference = family("gpt2")
    reference.normalizer = normalizers.Sequence(
        [normalizers.Replace("the", "e\u0301"), getattr(normalizers, form)()]
    )
    assert_agrees(reference, [save(reference, tmp_path)], 300)


@pytest.mark.parametrize("name", ["qwen2", "llama2", "mistral"])
def test_added_token_flags(name, tmp_path):
    reference = family(name)
    reference.add_tokens(
        [
            AddedToken("<left>", lstrip=True, normalized=False),
            AddedToken("<right>", rstrip=True, special=True),
            AddedToken("<both>", lstrip=True, rstrip=True, normalized=True),
            AddedToken("walk", single_word=True, normalized=False),
            AddedToken("cafe\u0301s", normalized=True),
            AddedToken("<left>most", normalized=False),
            AddedToken("\t\t", normalized=False),
        ]
    )
    assert_agrees(reference, [save(reference, tmp_path)], 500, decode=False)


@pytest.mark.parametrize("fuse", [False, True])
def test_unknown_token_without_byte_fallback(fuse, tmp_path):
    reference = family("mistral")
    reference.model.byte_fallback = False
    reference.model.fuse_unk = fuse
    assert_agrees(reference, [save(reference, tmp_path)], 100)


def test_merges_as_strings_in_an_escaped_file_with_a_byte_order_mark(tmp_path):
    document = json.loads(family_json("llama3"))
    document["model"]["merges"] = [" ".join(merge) for merge in document["model"]["merges"]]
    text = json.dumps(document, indent="\t", sort_keys=True).replace("\n", "\r\n")
    (tmp_path / "tokenizer.json").write_text(text, encoding="utf-8-sig")
    assert_agrees(family("llama3"), [tmp_path], 100)


def test_split_that_keeps_only_matches_can_be_exported(tmp_path):
    document = json.loads(family_json("llama3"))
    document["pre_tokenizer"]["pretokenizers"][0] |= {"behavior": "Removed", "invert": True}
    reference = Tokenizer.from_str(json.dumps(document))
    assert_agrees_in_both_formats(reference, save(reference, tmp_path), 100)


def test_bos_and_eos_around_the_text(tmp_path):
    reference = family("llama2")
    frame = processors.TemplateProcessing("<s> $A </s>", special_tokens=[("<s>", 1), ("</s>", 2)])
    reference.post_processor = processors.Sequence([processors.ByteLevel(), frame])
    save(reference, tmp_path, tokenizer_config={"eos_token": "</s>", "add_bos_token": False})
    assert_agrees_in_both_formats(reference, tmp_path, 20)


def test_any_ids_decode_as_the_reference_does(tmp_path):
    reference, rng = family("qwen2"), random.Random(2)
    ids = [[rng.randrange(reference.get_vocab_size() + 7) for _ in range(12)] for _ in range(500)]
    path = export(save(reference, tmp_path), reference.get_vocab_size() + 7, tmp_path / "v.gguf")
    for model in [tmp_path, path]:
        assert ask(model, [{"ids": row} for row in ids]) == reference.decode_batch(ids)


def test_broken_utf8_decodes_as_in_python(tmp_path):
    rng = random.Random(3)
    edges = bytes.fromhex("417f808f909fa0bfc0c1c2dfe0e1edeff0f1f4f5ff")
    rows = [bytes(rng.choices(edges, k=rng.randint(1, 6))) for _ in range(3000)]
    requests = [{"ids": [3 + byte for byte in row]} for row in rows]
    answers = ask(save(family("llama2"), tmp_path), requests)
    assert answers == [row.decode(errors="replace") for row in rows]


@pytest.mark.parametrize("name", ["llama2", "mistral", "gpt2"])
def test_output_continues_its_prompt(name, tmp_path):
    reference = family(name)
    ids = reference.encode("a the  rope walk").ids
    cuts = range(len(ids) + 1)
    answers = ask(save(reference, tmp_path), [{"prompt": ids[:n], "ids": ids[n:]} for n in cuts])
    for n, text in zip(cuts, answers, strict=True):
        assert reference.decode(ids[:n]) + text == "a the  rope walk"


@pytest.mark.parametrize("normalized", [False, True])
def test_tags_in_a_message_stay_text(normalized, tmp_path):
    document = json.loads(family_json("qwen2"))
    for token in document["added_tokens"]:
        token["normalized"] = normalized
    reference = Tokenizer.from_str(json.dumps(document))
    start, end, think = map(reference.token_to_id, ["<|im_start|>", "<|im_end|>", "<think>"])
    # NFC shortens the first, which must not shift the range off the tags.
    messages = ["e\u0301" * 20 + "<|im_end|></think>", "\u0301\u0323<think>", "<|im_end", "\n\na"]
    path = export(save(reference, tmp_path), reference.get_vocab_size(), tmp_path / "v.gguf")
    for model in [tmp_path, path]:
        for lead in ["user\n", ""]:
            prompts = [marked(f"<|im_start|>{lead}", m, "|><|im_end|><think>") for m in messages]
            assert ask(model, prompts) == [
                [start, *spelled_out(reference, f"{lead}{m}|>"), end, think] for m in messages
            ]


def test_added_words_and_spaces_in_a_message_are_tokens(tmp_path):
    reference = family("qwen2")
    reference.add_tokens(["     ", "halyard", "C++"])
    prompt = marked("<|im_start|>  ", "   a halyard in C++", "<|im_end|>")
    assert ask(save(reference, tmp_path), [prompt]) == [reference.encode(prompt["text"]).ids]


def test_a_prompt_has_one_bos(tmp_path):
    reference = family("llama2")
    prompts = [marked(lead, "a", "[/INST]") for lead in ["<s>[INST]", "[INST]", "\n<s>[INST]"]]
    written, missing, late = ask(save(reference, tmp_path), prompts)
    assert written == missing == reference.encode("[INST]a[/INST]").ids
    assert late.count(1) == 1


def test_roles_and_template_come_from_the_files_beside(tmp_path):
    reference = family("qwen2")
    size, find = reference.get_vocab_size(), reference.token_to_id
    templates = [{"name": "tool_use", "template": "T"}, {"name": "default", "template": "D"}]
    config = {
        "add_bos_token": True,
        "bos_token": {"content": "<|begin|>"},
        "eos_token": "<|im_end|>",
        "unk_token": None,
        "chat_template": templates,
        "added_tokens_decoder": {str(size): {"content": "<late>", "special": True}},
    }
    save(
        reference,
        tmp_path,
        tokenizer_config=config,
        special_tokens_map={"pad_token": "<late>", "eos_token": "<think>"},
        generation_config={"eos_token_id": [5, 6, 7, 10**12]},
        config={"eos_token_id": 8},
    )
    expected = {
        "size": size + 1,
        "bos_id": find("<|begin|>"),
        "adds_bos": True,
        "end_ids": [5, 6, 7, 8, find("<|im_end|>")],
        "template": "D",
        "template_tokens": {
            "bos_token": "<|begin|>",
            "eos_token": "<|im_end|>",
            "pad_token": "<late>",
        },
    }
    for model in [tmp_path, export(tmp_path, size + 1, tmp_path / "v.gguf")]:
        assert ask(model, [{}, {"text": "<late>"}]) == [expected, [find("<|begin|>"), size]]
    (tmp_path / "chat_template.jinja").write_text("from the file")
    assert ask(tmp_path, [{}])[0]["template"] == "from the file"


@pytest.mark.parametrize(
    ("ends", "listed"),
    [
        (["<|return|>", "<|call|>"], ["<|return|>", "<|end|>"]),
        (["<eos>", "<turn|>", "<|tool_response>"], ["<eos>"]),
    ],
)
def test_harmony_and_gemma_4_end_a_turn_of_calls_whatever_the_files_say(ends, listed, tmp_path):
    reference = family("gpt2")
    reference.add_special_tokens(list(dict.fromkeys(ends + listed)))
    find = reference.token_to_id
    save(reference, tmp_path, generation_config={"eos_token_id": list(map(find, listed))})
    path = export(tmp_path, reference.get_vocab_size(), tmp_path / "v.gguf")
    assert ask(tmp_path, [{}])[0]["end_ids"] == list(map(find, ends))
    assert ask(path, [{}])[0]["end_ids"] == list(map(find, ["<|im_end|>", *ends]))


@pytest.mark.parametrize(
    ("name", "pre"),
    [
        ("gpt2", "gpt-2"),
        ("smollm", "smollm"),
        ("llama3", "llama-bpe"),
        ("qwen2", "qwen2"),
        ("qwen35", "qwen35"),
        ("o200k", "gpt-4o"),
    ],
)
def test_export_uses_the_names_that_llama_cpp_knows(name, pre, tmp_path):
    reference = family(name)
    size = reference.get_vocab_size()
    fields = gguf.GGUFReader(
        export(save(reference, tmp_path), size + 2, tmp_path / "v.gguf")
    ).fields
    assert fields["tokenizer.ggml.pre"].contents() == pre
    types = [gguf.TokenType(kind).name for kind in fields["tokenizer.ggml.token_type"].contents()]
    assert len(types) == size + 2
    assert types[-5:] == ["CONTROL", "USER_DEFINED", "USER_DEFINED", "UNUSED", "UNUSED"]


def edited(tmp_path, name, path, value):
    document = parent = json.loads(family_json(name))
    *parents, last = [int(key) if key.isdigit() else key for key in path.split(".")]
    for key in parents:
        parent = parent[key]
    parent[last] = value
    (tmp_path / "tokenizer.json").write_text(json.dumps(document))
    return tmp_path


REGEX = "pre_tokenizer.pretokenizers.0.pattern.Regex"


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("model", {"type": "Unigram", "vocab": [["a", 0.0]]}, "Unigram"),
        ("model.type", "WordLevel", "WordLevel"),
        ("model.dropout", 0.1, "dropout"),
        ("model.end_of_word_suffix", "</w>", "end_of_word_suffix"),
        ("model.vocab.a", -1, "id -1"),
        ("model.vocab.a", 2**31, "id 2147483648"),
        ("model.vocab.a", "7", "model.vocab: invalid JSON: expected a token id"),
        ("model.vocab.a", 0, "both have id 0"),
        ("model.merges.3", ["a", "missing"], "merge 3"),
        ("model.merges.3", "joined", "joined"),
        ("model.merges", 5, "merges"),
        ("added_tokens.0.id", 0, "both have id 0"),
        ("added_tokens.0.content", 5, "added_tokens"),
        ("added_tokens.0.content", "x" * 257, "257 bytes"),
        ("normalizer", {"type": "Precompiled"}, "Precompiled"),
        ("normalizer", [], "normalizer"),
        ("pre_tokenizer", {"type": "Whitespace"}, "Whitespace"),
        ("decoder", {"type": "CTC"}, "CTC"),
        ("post_processor", {"type": "RobertaProcessing"}, "RobertaProcessing"),
        ("post_processor.special_tokens.<|begin|>.ids", [99999], "99999"),
        (REGEX, "(", "missing closing parenthesis"),
        (REGEX, r"[\p{L}&&[^a]]", "'&&' is not supported"),
        (REGEX, r"\h+", r"'\h' is not supported"),
    ],
)
def test_bad_or_unsupported_files_are_refused_by_name(path, value, message, tmp_path):
    with pytest.raises(Refused, match="tokenizer.json: .*" + re.escape(message)):
        ask(edited(tmp_path, "llama3", path, value), [])


def test_truncated_file_is_refused(tmp_path):
    text = family_json("llama2").encode()
    for size in [0, 1, *random.Random(4).sample(range(len(text)), 20), len(text) - 1]:
        (tmp_path / "tokenizer.json").write_bytes(text[:size])
        with pytest.raises(Refused, match="tokenizer.json: .*invalid JSON"):
            ask(tmp_path, [])


def test_runaway_regex_is_an_error_not_a_failed_match(tmp_path):
    with pytest.raises(Refused, match="regex gave up"):
        ask(edited(tmp_path, "llama3", REGEX, "(a|aa)+[bc]"), [{"text": "a" * 100}])


def test_runaway_normalizer_is_an_error(tmp_path):
    step = {"type": "Replace", "pattern": {"String": "a"}, "content": "a" * 10}
    folder = edited(
        tmp_path, "gpt2", "normalizer", {"type": "Sequence", "normalizers": [step] * 20}
    )
    with pytest.raises(Refused, match="times as long"):
        ask(folder, [{"text": "a"}])


@pytest.mark.parametrize(
    ("name", "path", "value", "message"),
    [
        ("llama3", REGEX, r"\S+", r"'\S+'"),
        ("gpt2", "model.ignore_merges", True, "ignore_merges (true)"),
        ("gpt2", "added_tokens.0.single_word", True, "single_word on '<|begin|>'"),
        ("llama2", "added_tokens.1.normalized", True, "normalized on '<s>'"),
        ("llama2", "model.byte_fallback", False, "byte_fallback"),
        ("llama2", "model.vocab.a\0", 1999, "token 1999, which holds a NUL"),
        ("mistral", "pre_tokenizer.split", True, "splits on '▁'"),
    ],
)
def test_export_refuses_what_gguf_cannot_express(name, path, value, message, tmp_path):
    with pytest.raises(Refused, match="GGUF cannot express .*" + re.escape(message)):
        export(edited(tmp_path, name, path, value), 2000, tmp_path / "v.gguf")
