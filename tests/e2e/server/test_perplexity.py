"""`ropewalk perplexity`. tests/full compares it with llama-perplexity."""

import json
import math

import pytest

from tests.e2e.support.model_files import fail, succeed
from tests.e2e.support.tiny_bert import write_tiny_bert
from tests.e2e.support.tiny_model import SPM

TEXT = "the rain in an era <|im_end|> of thin air\n" * 10


@pytest.fixture
def text_file(tmp_path):
    path = tmp_path / "text.txt"
    path.write_text(TEXT)
    return path


def test_it_scores_the_second_half_of_each_chunk(spm_server, tiny_spm_model, text_file):
    client = spm_server.client
    ids = client.tokenize(TEXT[:-1], parse_special_tokens=False)
    logprobs = []
    for start in (0, 32, 64):
        chunk = [SPM["<s>"], *ids[start + 1 : start + 32]]
        scored = client.generate(token_ids=chunk, max_tokens=0, prompt_logprobs=True)
        logprobs += scored.prompt_logprobs[16:]

    command = ["perplexity", tiny_spm_model, "--file", text_file, "--context", 32]
    result = json.loads(succeed(*command, "--chunks", 3, "--json"))
    assert result["perplexity"] == pytest.approx(math.exp(-sum(logprobs) / 45), rel=1e-9)
    assert (result["chunks"], result["scored_tokens"]) == (3, 45)
    assert f"in {len(ids) // 32} chunks of 32" in succeed(*command, "--max-context", 32)


def test_line_ends_and_encodings_count_only_with_exact(tiny_model, text_file):
    def measure(data, *flags):
        text_file.write_bytes(data)
        return succeed("perplexity", tiny_model, "--file", text_file, "--context", 32, *flags)

    text = TEXT.replace("\n", " \n")
    expected = measure(text.encode())
    windows = text.replace("\n", "\r\n")
    for encoding in "utf-8", "utf-8-sig", "utf-16":
        assert measure(windows.encode(encoding)) == expected
    assert measure(text.encode(), "--exact") == expected != measure(windows.encode(), "--exact")


def test_an_encoder_is_refused(text_file, tmp_path):
    model = write_tiny_bert(tmp_path / "bert")
    assert "bert is an encoder" in fail("perplexity", model, "--file", text_file)


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ([], "a chunk needs 512"),
        (["--context", 1], "--context is 1"),
        (["--chunks", 0], "--chunks is 0"),
        (["--context", 64, "--max-context", 32], "context holds 32"),
    ],
)
def test_bad_arguments(tiny_model, text_file, flags, complaint):
    assert complaint in fail("perplexity", tiny_model, "--file", text_file, *flags)
