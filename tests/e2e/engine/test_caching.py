"""The prefix cache, spill, context shift and speculation, as a user switches them on."""

import pytest
import ropewalk

from tests.e2e.support.model_files import fail
from tests.e2e.support.serving import force
from tests.e2e.support.tiny_model import write_tiny_model

PROMPT = [10 + i * 7 % 190 for i in range(200)]
OPTIONS = {"max_tokens": 12, "seed": 3, "logprobs": True, "ignore_eos": True}


def bits(answer):
    return [(choice.token_ids, choice.logprobs) for choice in answer.choices]


def test_hits_are_reported_and_change_no_bit(start_server, tiny_model):
    off = start_server(tiny_model, "--prefix-cache", "off").client
    expected, again = (off.generate(token_ids=PROMPT, **OPTIONS) for _ in range(2))
    assert again.usage.cached_tokens == 0

    server = start_server(tiny_model)
    for salt, cached in [("", 0), ("", 192), ("mine", 0), ("mine", 192)]:
        answer = server.client.generate(token_ids=PROMPT, cache_salt=salt, **OPTIONS)
        assert (answer.usage.cached_tokens, bits(answer)) == (cached, bits(expected))
    assert server.metric("prefix_cache_query_tokens_total") == 4 * 200
    assert server.metric("prefix_cache_hit_tokens_total") == 2 * 192
    assert server.metric("kv_cache_usage_ratio") == 0
    assert server.metric("kv_cache_cached_ratio") > 0

    choices = server.client.generate(token_ids=PROMPT[::-1], n=4, **OPTIONS)
    assert bits(choices) == bits(off.generate(token_ids=PROMPT[::-1], n=4, **OPTIONS))
    assert server.metric("prefix_cache_hit_tokens_total") == 5 * 192


def test_a_spill_folder_survives_a_restart(start_server, tiny_model, tmp_path):
    answers = []
    for _ in range(2):
        server = start_server(tiny_model, "--spill-dir", tmp_path / "kv", "--spill-dir-size", "1m")
        answers.append(server.client.generate(token_ids=PROMPT, **OPTIONS))
        restored = server.metric("kv_pages_restored_total")
        server.stop()
    assert [answer.usage.cached_tokens for answer in answers] == [0, 192]
    assert bits(answers[0]) == bits(answers[1])
    assert restored == 6


def test_a_chat_outgrows_its_context_on_request(start_server, tiny_model):
    client = start_server(tiny_model, "--max-context", 128).client
    with pytest.raises(ropewalk.InvalidArgumentError, match="context holds 128"):
        client.generate(token_ids=PROMPT, **OPTIONS)
    with pytest.raises(ropewalk.InvalidArgumentError, match="keep is 120"):
        client.generate(token_ids=PROMPT, context_shift=True, keep=120, **OPTIONS)

    options = OPTIONS | {"context_shift": True, "keep": 20, "max_tokens": 100}
    first = client.generate(token_ids=PROMPT, **options)
    assert (len(first.token_ids), first.finish_reason) == (100, "length")
    assert first.usage.dropped_tokens == 192
    history = [*PROMPT, *first.token_ids, 11, 12]
    second = client.generate(token_ids=history, **options)
    assert second.usage.cached_tokens == 288
    assert bits(second) == bits(client.generate(token_ids=history, cache_salt="cold", **options))


@pytest.mark.parametrize("drafter", ["--prompt-lookup", "--draft-model"])
def test_speculation_changes_no_bit(start_server, tiny_model, tmp_path, drafter):
    client = start_server(tiny_model, "--prompt-lookup", "off").client
    small = write_tiny_model(tmp_path / "draft.gguf", seed=1, context=512)
    server = start_server(tiny_model, *((drafter, small) if drafter == "--draft-model" else ()))
    for options in (force(40), {"temperature": 1.5, "logit_bias": {40: 12, 41: 11}}):
        request = OPTIONS | options | {"token_ids": PROMPT, "max_tokens": 100}
        assert bits(server.client.generate(**request)) == bits(client.generate(**request))
    if drafter == "--prompt-lookup":
        assert server.metric("draft_tokens_total") >= server.metric("draft_tokens_accepted_total")
        assert server.metric("draft_tokens_accepted_total") > 70


def test_text_that_a_format_forces_is_guessed(start_server, tiny_model):
    name = "Quick brown foxes jump over lazy dogs, with vim"
    schema = {"type": "object", "properties": {name: {"type": "boolean"}}, "required": [name]}
    request = {"prompt": "Once", "json_schema": schema, "temperature": 0, "logprobs": True}
    plain, server = start_server(tiny_model, "--prompt-lookup", "off"), start_server(tiny_model)
    answer = server.client.generate(**request)
    assert bits(answer) == bits(plain.client.generate(**request))
    # A random model cuts the text into tokens at random, which a trained one does not.
    assert server.metric("draft_tokens_accepted_total") > len(answer.token_ids) / 4
    assert plain.metric("draft_tokens_total") == 0


def test_cache_and_rope_flags_reach_the_model(start_server, client, tiny_model):
    plain = client.list_models()[0]
    seen = {plain.fingerprint}
    for flags in (
        ["--kv-type", "Q8_0"],
        ["--rope-scaling", "YaRN", "--rope-factor", 2],
        ["--rope-scaling", "yarn", "--rope-factor", 2, "--rope-original-context", 512],
        ["--rope-base", "5e5"],
        ["--rope-alpha", 2.5],
    ):
        model = start_server(tiny_model, *flags).client.list_models()[0]
        assert model.fingerprint not in seen
        seen.add(model.fingerprint)
        assert (model.kv_cache_tokens > 1.8 * plain.kv_cache_tokens) == ("Q8_0" in flags)


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--prefix-cache", "off", "--spill-memory", "1m"], "need the prefix cache"),
        (["--draft-model", "/no/such/model.gguf"], "the draft model"),
        (["--draft-tokens", 0], "from 1 to 63"),
        (["--rope-scaling", "ntk"], "yarn"),
    ],
)
def test_bad_settings(tiny_model, flags, complaint):
    ports = ["--grpc-port", 0, "--http-port", 0, "--device", "cpu"]
    assert complaint in fail("serve", tiny_model, *ports, *flags)
