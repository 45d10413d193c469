"""Makes tokenizers of each family with the `tokenizers` package, and compares ours with them."""

import json
import os
import random
import subprocess
import unicodedata
from pathlib import Path

from tokenizers import (
    AddedToken,
    Regex,
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)

ROOT = Path(__file__).resolve().parents[2]
DRIVER = Path(os.environ.get("ROPEWALK_TEST_BIN", ROOT / "build/bin")) / "tokenizer_driver"

SAMPLE = (
    "the The THE of and a in is that rope walk Ropewalk tokenizer HTTPServer camelCase snake_case "
    "don't I'M we'll they'VE it'ſ 's 'd naïve café cafe\u0301 Ångström A\u030a \u212b ǅ ﬁn İ ß "
    "привет Мир γειά 你好 世界 こんにちは カタカナ ｶﾞ 한국어 \u1112\u1161\u11ab 가\u11a7 مرحبا "
    "שָׁלוֹם नमस्ते \u0958 สวัสดี 😀 👩\u200d👩\u200d👧 🇳🇴 ❤\ufe0f 𝒳 q\u0323\u0307 q\u0307\u0323 "
    "0 7 42 123 1234 3.14159 1,000,000 ٣٤٥ ² ½ Ⅷ ... !? -- -> // /* */ <b> </b> {} [] () => # $ "
    'http://a.b/c?d=e x+=1; "q" \\n ▁ ▁▁x Ġ <0x41> <| |> < > \x00 \x7f \xad \ufeff \ufffd \uffff'
)
WORDS = SAMPLE.split(" ")
SPACES = [" "] * 14 + [""] * 6 + ["  ", "   ", " " * 9, " " * 19, "\n", "\n\n", " \n", "\n  "]
SPACES += ["\r\n", "\t", *"\x0b\x0c\x1c\x85\xa0\u180e\u2003\u200b\u2028\u3000"]


def random_character(rng):
    """One that Unicode 3.2 had, so that no library's version of Unicode matters."""
    while True:
        character = chr(rng.randrange(rng.choice([0x80, 0x500, 0x3100, 0x21000])))
        if unicodedata.ucd_3_2_0.category(character) not in ("Cn", "Cs"):
            return character


def mixed_strings(count, seed, extra=()):
    rng = random.Random(seed)

    def fragment():
        roll = rng.random()
        if roll < 0.1 and extra:
            token = rng.choice(extra)
            return token if rng.random() < 0.8 else token[:-1]
        if roll < 0.2:
            return "".join(random_character(rng) for _ in range(rng.randint(1, 3)))
        return rng.choice(WORDS) * (rng.randint(2, 9) if roll > 0.95 else 1)

    return [
        rng.choice(["", "", "", " ", "  ", "\n"])
        + "".join(fragment() + rng.choice(SPACES) for _ in range(rng.randint(0, 14)))
        for _ in range(count)
    ]


def split_then_bytes(regex):
    return pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(regex), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )


def llama3_regex(digits):
    return (
        rf"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{{L}}\p{{N}}]?\p{{L}}+|{digits}"
        r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    )


def qwen35_regex():
    return (
        r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}"
        r"| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    )


def cased_regex(digits, suffix=""):
    lead, upper = r"[^\r\n\p{L}\p{N}]?", r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
    lower = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
    return (
        rf"{lead}{upper}*{lower}+{suffix}|{lead}{upper}+{lower}*{suffix}|{digits}"
        r"| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    )


def train(pre_tokenizer, size, **options):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizer
    trainer = trainers.BpeTrainer(vocab_size=size, show_progress=False, **options)
    tokenizer.train_from_iterator(mixed_strings(size // 2, seed=0), trainer)
    model = json.loads(tokenizer.to_str())["model"]
    return model["vocab"], [tuple(merge) for merge in model["merges"]]


def add_bos(tokenizer, bos):
    tokenizer.post_processor = processors.TemplateProcessing(
        single=f"{bos} $A", special_tokens=[(bos, tokenizer.token_to_id(bos))]
    )


def byte_level(pre_tokenizer, size, normalizer=None, ignore_merges=False):
    # Trained without the regex, so that a wrong cut changes the ids.
    whole = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    vocab, merges = train(whole, size, initial_alphabet=pre_tokenizers.ByteLevel.alphabet())
    if ignore_merges:
        for unreachable in ["Ġtokenizer", "ĠRopewalk", "ĠHTTP"]:
            vocab.setdefault(unreachable, len(vocab))
    tokenizer = Tokenizer(models.BPE(vocab, merges, ignore_merges=ignore_merges))
    tokenizer.normalizer = normalizer
    tokenizer.pre_tokenizer = pre_tokenizer
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(["<|begin|>", "<|im_start|>", "<|im_end|>"])
    tokenizer.add_tokens([AddedToken(t, normalized=False) for t in ["<think>", "</think>"]])
    if ignore_merges:
        add_bos(tokenizer, "<|begin|>")
    return tokenizer


def sentencepiece(vocab, merges, scheme, split=False):
    model = models.BPE(vocab, merges, unk_token="<unk>", fuse_unk=True, byte_fallback=True)
    tokenizer = Tokenizer(model)
    if scheme == "legacy":
        steps = [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
        tokenizer.normalizer = normalizers.Sequence(steps)
    else:
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme=scheme, split=split)
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    strip = [] if scheme == "never" else [decoders.Strip(" ", 1, 0)]
    tokenizer.decoder = decoders.Sequence(steps + strip)
    tokenizer.add_special_tokens(["<unk>", "<s>", "</s>", "[INST]", "[/INST]"])
    add_bos(tokenizer, "<s>")
    return tokenizer


def trained_sentencepiece(size, scheme, split=False):
    reserved = ["<unk>", "<s>", "</s>"] + [f"<0x{byte:02X}>" for byte in range(256)]
    # As in Llama's vocabulary, no piece is a newline and some are runs of spaces.
    words = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Metaspace(split=split),
            pre_tokenizers.Split(Regex("[\n<]|▁+(?=▁)"), "isolated"),
            pre_tokenizers.Split(Regex(r"[\n\x00]"), "removed"),
        ]
    )
    vocab, merges = train(words, size, special_tokens=reserved, limit_alphabet=150)
    return sentencepiece(vocab, merges, scheme, split)


def gemma(size):
    tokenizer = trained_sentencepiece(size, "never")
    tokenizer.normalizer = normalizers.Replace(" ", "▁")
    tokenizer.pre_tokenizer = pre_tokenizers.Split(" ", "merged_with_previous")
    return tokenizer


FAMILIES = {
    "gpt2": lambda size: byte_level(pre_tokenizers.ByteLevel(add_prefix_space=False), size),
    "smollm": lambda size: byte_level(
        pre_tokenizers.Sequence(
            [pre_tokenizers.Digits(True), pre_tokenizers.ByteLevel(add_prefix_space=False)]
        ),
        size,
    ),
    "llama3": lambda size: byte_level(
        split_then_bytes(llama3_regex(r"\p{N}{1,3}")), size, ignore_merges=True
    ),
    "qwen2": lambda size: byte_level(
        split_then_bytes(llama3_regex(r"\p{N}")), size, normalizers.NFC()
    ),
    "qwen35": lambda size: byte_level(split_then_bytes(qwen35_regex()), size, normalizers.NFC()),
    "tekken": lambda size: byte_level(
        split_then_bytes(cased_regex(r"\p{N}")), size, ignore_merges=True
    ),
    "o200k": lambda size: byte_level(
        split_then_bytes(cased_regex(r"\p{N}{1,3}", "(?i:'s|'t|'re|'ve|'m|'ll|'d)?")),
        size,
        ignore_merges=True,
    ),
    "gemma": gemma,
    "llama2": lambda size: trained_sentencepiece(size, "legacy"),
    "mistral": lambda size: trained_sentencepiece(size, "first"),
    "metaspace-always": lambda size: trained_sentencepiece(size, "always", split=True),
    "metaspace-never": lambda size: trained_sentencepiece(size, "never"),
}


def save(tokenizer, folder, **files):
    """Each keyword names another JSON file of the folder."""
    folder.mkdir(exist_ok=True)
    tokenizer.save(str(folder / "tokenizer.json"))
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder


class Refused(Exception):
    pass


def drive(*args, stdin=""):
    done = subprocess.run(
        [DRIVER, *map(str, args)], input=stdin, capture_output=True, encoding="utf-8", timeout=300
    )
    if done.returncode == 1:
        raise Refused(done.stderr)
    assert done.returncode == 0, done.stderr
    return done.stdout


def ask(model, requests):
    lines = drive(model, stdin="".join(json.dumps(request) + "\n" for request in requests))
    return [json.loads(line) for line in lines.split("\n")[:-1]]


def export(folder, rows, path):
    drive(folder, rows, path)
    return path


def expected_answers(reference, strings, decode=True):
    """Pairs of a request and the reference's answer, with the options taken in turn."""
    cases = []
    for index, text in enumerate(strings):
        add, parse, skip = index % 2 == 0, index % 5 != 0, index % 3 != 0
        reference.encode_special_tokens = not parse
        ids = reference.encode(text, add_special_tokens=add).ids
        cases.append(({"text": text, "add_special": add, "parse_special": parse}, ids))
        if decode:
            cases.append(({"ids": ids, "skip_special": skip}, reference.decode(ids, skip)))
    reference.encode_special_tokens = False
    return cases


def assert_agrees(reference, paths, count, decode=True):
    added = [token.content for token in reference.get_added_tokens_decoder().values()]
    cases = expected_answers(reference, mixed_strings(count, seed=1, extra=added), decode)
    for path in paths:
        answers = ask(path, [request for request, _ in cases])
        for (request, expected), answer in zip(cases, answers, strict=True):
            assert answer == expected, f"{path.name}: {request!a}\n{answer!a}\n{expected!a}"


def assert_agrees_in_both_formats(reference, folder, count):
    gguf = export(folder, reference.get_vocab_size() + 7, folder / "vocabulary.gguf")
    assert_agrees(reference, [folder, gguf], count)
