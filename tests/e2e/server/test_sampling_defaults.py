"""A model's own sampling settings, or the operator's, fill what a request leaves out."""

import json

import pytest
import ropewalk

from tests.e2e.support.client_tools import cli
from tests.e2e.support.http_clients import post
from tests.e2e.support.model_files import succeed
from tests.e2e.support.seeded_folder import write_seeded_folder
from tests.e2e.support.serving import refusal
from tests.e2e.support.tiny_model import BPE, Vocabulary, write_tiny_model

OWN = {"temperature": 0.6, "top_k": 20, "top_p": 0.9, "min_p": 0.05, "repetition_penalty": 1.25}
NEUTRAL = {"temperature": 1, "top_k": 0, "top_p": 1, "min_p": 0, "repetition_penalty": 1}
KEYS = {"temperature": "temp", "repetition_penalty": "penalty_repeat"}
REQUEST = {"seed": 3, "max_tokens": 60, "ignore_eos": True}


def write_model(path, settings):
    class WithSampling(Vocabulary):
        def describe(self, writer):
            super().describe(writer)
            for name, value in settings.items():
                getattr(writer, f"add_sampling_{KEYS.get(name, name)}")(value)

    return write_tiny_model(path, WithSampling(**vars(BPE)))


@pytest.fixture
def model(tmp_path):
    return write_model(tmp_path / "m.gguf", OWN)


def text(client, **sampling):
    return client.generate("Once", **REQUEST, **sampling).text


def test_every_protocol_gets_the_models_own(start_server, model, client):
    server = start_server(model)
    expected = text(client, **OWN)
    assert text(server.client) == expected != text(client)
    answer = post(server, "/v1/completions", {"prompt": "Once", **REQUEST}).json
    assert answer["choices"][0]["text"] == expected
    flags = ["--seed", "3", "--max-tokens", "60", "--ignore-eos", "--json"]
    printed = cli("generate", "Once", "--server", server.address, *flags)
    assert json.loads(printed)["choices"][0]["text"] == expected
    response = post(server, "/v1/responses", {"input": "Once", "max_output_tokens": 1}).json
    assert (response["temperature"], response["top_p"]) == (0.6, 0.9)


@pytest.mark.parametrize("quantized", [False, True])
def test_a_folder_has_its_own_in_generation_config(start_server, tmp_path, quantized):
    files = {"generation_config.json": OWN | {"do_sample": True}}
    model = write_seeded_folder(tmp_path / "m", "llama2", files=files)
    if quantized:
        succeed("quantize", model, model := tmp_path / "m.gguf", "--type", "f32")
    plain = start_server(model, "--sampling-defaults", "none").client
    assert text(start_server(model).client) == text(plain, **OWN) != text(plain)


def test_a_folder_with_a_rule_that_we_lack_loads_without_its_defaults(start_server, tmp_path):
    files = {"generation_config.json": {"no_repeat_ngram_size": 3}}
    model = write_seeded_folder(tmp_path, "llama2", files=files)
    assert "--sampling-defaults none" in refusal(model)
    assert text(start_server(model, "--sampling-defaults", "none").client)


def test_a_request_wins_field_by_field_even_with_zero(start_server, model, client):
    server = start_server(model)
    for name, value in NEUTRAL.items():
        assert text(server.client, **{name: value}) == text(client, **OWN | {name: value})
    assert text(server.client, **NEUTRAL) == text(client)


@pytest.mark.parametrize(
    ("setting", "sampling"),
    [
        ("none", {}),
        ("temperature=1.5,presence-penalty=1", OWN | {"temperature": 1.5, "presence_penalty": 1}),
        ("None, Top_K = 3", {"top_k": 3}),
    ],
)
def test_an_operator_sets_others_or_none(start_server, model, client, setting, sampling):
    server = start_server(model, "--sampling-defaults", setting)
    assert text(server.client) == text(client, **sampling)


def test_a_replica_with_other_defaults_does_not_resume(start_server, model):
    first = start_server(model).client.generate("Once", **REQUEST)
    other = start_server(model, "--sampling-defaults", "none")
    with pytest.raises(ropewalk.FailedPreconditionError, match="fingerprint"):
        other.client.generate("Once", fingerprint=first.fingerprint, **REQUEST)


@pytest.mark.parametrize("setting", ["warmth=1", "top_p", "top_p=2", "top_k=1.5", "min_p=0,1"])
def test_a_wrong_setting_is_named(tiny_model, setting):
    error = refusal(tiny_model, "--sampling-defaults", setting)
    assert f'--sampling-defaults is "{setting}", but' in error


@pytest.mark.parametrize(
    ("settings", "name"),
    [
        ({"mirostat": 2}, "mirostat"),
        ({"xtc_probability": 0.5}, "xtc_probability"),
        ({"sequence": "top_k;temp"}, "sequence"),
        ({"repetition_penalty": 1.1, "penalty_last_n": 64}, "penalty_last_n"),
        ({"top_p": 1.5}, "top_p"),
    ],
)
def test_defaults_that_cannot_be_followed_are_refused(start_server, tmp_path, settings, name):
    model = write_model(tmp_path / "m.gguf", settings)
    error = refusal(model)
    assert name in error
    assert "--sampling-defaults none" in error
    assert text(start_server(model, "--sampling-defaults", "none").client)
