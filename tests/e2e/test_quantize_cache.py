"""`--quantize` converts a model once, and what it keeps changes no answer."""

import os
import shutil

import pytest


@pytest.fixture
def model(tiny_model, tmp_path):
    return shutil.copy(tiny_model, tmp_path / "model.gguf")


@pytest.fixture
def serve(start_server, model, tmp_path):
    """Returns whether the server converted weights into the cache, and its answer."""

    def start(cache=None, kind="Q8_0"):
        env = {"HF_HOME": tmp_path / "home", "ROPEWALK_QUANTIZE_CACHE": cache}
        server = start_server(model, "--quantize", kind, env=env)
        out = server.client.generate("Once", max_tokens=8, seed=1, logprobs=True)
        return "converting the weights" in server.log, (out.fingerprint, list(out.logprobs))

    return start


def entries(tmp_path):
    return sorted((tmp_path / "home" / "assets" / "ropewalk").glob("*"))


def test_a_second_start_reads_what_the_first_converted(serve, tmp_path):
    _, expected = serve("none")
    assert entries(tmp_path) == []
    assert serve() == (True, expected)
    assert serve() == (False, expected)
    converted, other = serve(kind="Q4_0")
    assert converted and other != expected and len(entries(tmp_path)) == 2


def test_a_changed_model_replaces_its_entry(serve, model, tmp_path):
    serve()
    (old,) = entries(tmp_path)
    os.utime(model, (0, 0))
    assert serve()[0]
    (new,) = entries(tmp_path)
    assert new != old


def test_a_torn_entry_is_converted_again(serve, tmp_path):
    _, expected = serve()
    (entry,) = entries(tmp_path)
    os.truncate(entry, entry.stat().st_size // 2)
    assert serve() == (True, expected)


def test_a_cache_that_cannot_be_written_is_only_a_warning(start_server, model):
    server = start_server(model, "--quantize", "Q8_0", "--quantize-cache", model / "cache")
    assert "not kept for the next start" in server.log
    assert len(server.client.generate("Once", max_tokens=2, ignore_eos=True).token_ids) == 2
