"""Prompt files as editors save them."""

import pytest

from tests.e2e.client_tools import cli

PROMPT = "Résumé:\n\nA 😀\n"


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
