"""Prompts and model files as editors save them."""

import pytest

from tests.e2e.support.client_tools import cli
from tests.oracle.tokenizer_oracle import FAMILIES, ask, save

PROMPT = "Résumé:\n\nA 😀\n"
JSON_FILES = ["tokenizer.json", "tokenizer_config.json"]


@pytest.mark.parametrize(
    "saved",
    [
        PROMPT.encode("utf-8-sig"),
        PROMPT.replace("\n", " \t\r\n").encode(),
        PROMPT.replace("\n", "\r\n").encode("utf-16"),
    ],
    ids=["mark", "line-ends", "utf-16"],
)
def test_a_prompt_is_the_same_however_it_was_saved(server, saved):
    printed = cli("tokenize", "-", "--server", server.address, stdin=saved)
    assert list(map(int, printed.split())) == server.client.tokenize(PROMPT)


def test_exact_keeps_every_byte(server):
    printed = cli("tokenize", "-", "--exact", "--server", server.address, stdin=b"a \r\n")
    assert printed == "97 32 13 10\n"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_folders_json_is_the_same_however_it_was_saved(encoding, tmp_path):
    reference = FAMILIES["gpt2"](300)
    save(reference, tmp_path, tokenizer_config={"chat_template": PROMPT})
    for path in (tmp_path / name for name in JSON_FILES):
        path.write_text(path.read_text("utf-8"), encoding, newline="\r\n")
    facts, ids = ask(tmp_path, [{}, {"text": PROMPT}])
    assert (facts["template"], ids) == (PROMPT, reference.encode(PROMPT).ids)
