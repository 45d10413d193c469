"""`--quantize` converts a model once, and what it keeps changes no answer."""

import os
import shutil
import struct
from functools import partial

import pytest

from tests.e2e.support.tiny_model import write_tiny_model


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


def keeping_size_and_time(path, change):
    before = path.stat()
    change(path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size


def replace_once(old, new):
    def change(path):
        assert path.read_bytes().count(old) == 1
        path.write_bytes(path.read_bytes().replace(old, new))

    return change


def zero_the_middle(path):
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 2)
        file.write(bytes(4096))


def epsilon(value):
    return b"rms_epsilon" + struct.pack("<If", 6, value)


OTHER_EPSILON = replace_once(epsilon(1e-5), epsilon(1e-2))


@pytest.mark.parametrize("change", [partial(write_tiny_model, seed=1), OTHER_EPSILON])
def test_a_changed_model_of_equal_size_and_time_replaces_its_entry(serve, model, tmp_path, change):
    _, old = serve()
    keeping_size_and_time(model, change)
    _, new = serve("none")
    assert new != old and serve() == (True, new) and len(entries(tmp_path)) == 1


def test_a_model_that_was_only_touched_is_not_converted_again(serve, model):
    _, expected = serve()
    os.utime(model, (0, 0))
    assert serve() == (False, expected)


@pytest.mark.parametrize(
    "damage",
    [
        lambda entry: os.truncate(entry, entry.stat().st_size // 2),
        partial(keeping_size_and_time, change=zero_the_middle),
        partial(keeping_size_and_time, change=OTHER_EPSILON),
    ],
    ids=["torn", "weights", "settings"],
)
def test_a_damaged_entry_is_converted_again(serve, tmp_path, damage):
    _, expected = serve()
    (entry,) = entries(tmp_path)
    damage(entry)
    assert serve() == (True, expected)
    assert serve() == (False, expected)


def test_a_cache_that_cannot_be_written_is_only_a_warning(start_server, model):
    server = start_server(model, "--quantize", "Q8_0", "--quantize-cache", model / "cache")
    assert "not kept for the next start" in server.log
    assert len(server.client.generate("Once", max_tokens=2, ignore_eos=True).token_ids) == 2


def test_a_model_with_an_alignment_of_its_own_is_kept_too(serve, model):
    key = b"general.alignment"
    entry = struct.pack("<Q", len(key)) + key + struct.pack("<II", 4, 32)
    # With a second entry to make 64 bytes, so that the tensors stay aligned.
    entry += struct.pack("<Q", 18) + b"general.comment.xx" + struct.pack("<IB", 0, 0)
    data = model.read_bytes()
    (count,) = struct.unpack_from("<Q", data, 16)
    model.write_bytes(data[:16] + struct.pack("<Q", count + 2) + entry + data[24:])
    assert [serve()[0], serve()[0]] == [True, False]
