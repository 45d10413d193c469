"""Answers of a random model, which tries everything that a grammar lets it, keep to the format."""

import json
import random
import re
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import pytest
import ropewalk

from tests.e2e.support.client_tools import cli
from tests.e2e.support.schemas import FORMATS, INTEGER, SCHEMAS, random_schema, record
from tests.e2e.support.tiny_model import BPE, SPM

# Without a push, a random model seldom closes a string. A byte's id is its value.
CLOSING = {ord('"'): 5, ord("]"): 2, ord("}"): 2, ord(","): 2}
SAMPLED = {"logit_bias": CLOSING, "max_tokens": 600, "temperature": 1.2}


def test_there_are_enough_schemas_and_every_format_is_checked():
    assert len(SCHEMAS) >= 50
    assert set(FORMATS) <= set(jsonschema.Draft202012Validator.FORMAT_CHECKER.checkers)


@pytest.mark.parametrize("name", SCHEMAS)
def test_every_finished_answer_is_valid(client, name):
    schema = SCHEMAS[name]
    checker = jsonschema.validators.validator_for(schema)
    validator = checker(schema, format_checker=checker.FORMAT_CHECKER)
    seed = list(SCHEMAS).index(name)
    out = client.generate("Once", json_schema=schema, n=10, seed=seed, **SAMPLED)
    finished = [choice.text for choice in out.choices if choice.finish_reason == "stop"]
    assert len(finished) >= 8
    for text in finished:
        validator.validate(json.loads(text))


def test_a_random_schema_is_refused_or_kept_to(client):
    checked = 0
    for seed in range(200):
        schema = random_schema(random.Random(seed))
        try:
            out = client.generate("Once", json_schema=schema, n=4, seed=seed, **SAMPLED)
        except ropewalk.InvalidArgumentError as error:
            assert re.search("supported|kept apart|no text can satisfy", str(error)), schema
            continue
        for choice in out.choices:
            if choice.finish_reason == "stop":
                valid = jsonschema.Draft202012Validator(schema).is_valid(json.loads(choice.text))
                assert valid, (schema, choice.text)
                checked += 1
    assert checked > 400


def test_any_object(client):
    out = client.generate("Once", json_object=True, n=10, seed=1, **SAMPLED)
    values = [json.loads(choice.text) for choice in out.choices if choice.finish_reason == "stop"]
    assert {type(value) for value in values} == {dict}
    assert any(values)


def test_properties_keep_their_order_and_whitespace_is_bounded(client):
    blanks = dict.fromkeys([*b" \t\r", BPE["ĊĊ"]], 90) | {ord("\n"): 100}
    schema = record(zeta={"const": 1}, alpha={"const": 2})
    out = client.generate("Once", json_schema=schema, logit_bias=blanks, seed=1, max_tokens=500)
    assert out.finish_reason == "stop"
    assert list(json.loads(out.text)) == ["zeta", "alpha"]
    assert max(map(len, re.findall(r"\s+", out.text))) == 33


@pytest.mark.parametrize(
    "pattern", [r"\d{3}-\d{4}", r"(yes|no)( the){0,3}\.", r" [α-ω😀]{2,5}", r"[^a-z]{4}", "a?"]
)
def test_a_regex_matches_the_whole_text(client, spm_server, pattern):
    # After a lone BOS, SentencePiece would drop a leading space.
    for server, prompt in ((client, [97]), (spm_server.client, [SPM["<s>"]])):
        out = server.generate(token_ids=prompt, regex=pattern, n=10, seed=1, max_tokens=200)
        for choice in out.choices:
            assert choice.finish_reason == "stop"
            assert re.fullmatch(pattern, choice.text)


def test_choices_are_taken_as_they_are_written(client):
    choices = ["a.*", "a", "", "the é"]
    out = client.generate("Once", choice=choices, n=64, seed=1, temperature=100)
    assert {choice.text for choice in out.choices} == set(choices)
    assert all(
        choice.token_ids[-1] in client.list_models()[0].end_token_ids for choice in out.choices
    )


def test_no_bias_or_filter_gets_past_the_mask(client):
    bias = {ord("x"): 100, BPE["<|im_end|>"]: 100, ord("a"): -100, 310: 100}
    for options in ({"temperature": 0}, {"top_k": 1}, {"top_p": 0.01}, {"min_p": 1}):
        assert client.generate("Once", regex="a{3}", logit_bias=bias, **options).text == "aaa"


def test_a_complete_answer_ends_even_with_ignore_eos(client):
    out = client.generate("Once", regex="ab", ignore_eos=True, max_tokens=9)
    assert (out.text, out.finish_reason) == ("ab", "stop")


def test_resuming_at_every_cut(client):
    request = {"prompt": "Once", "json_schema": SCHEMAS["record"], "seed": 3, **SAMPLED}
    whole = client.generate(**request)
    assert whole.finish_reason == "stop"
    for cut in range(1, len(whole.token_ids) + 1):
        rest = client.generate(**request, resume_token_ids=whole.token_ids[:cut])
        assert (rest.token_ids, rest.finish_reason) == (whole.token_ids[cut:], "stop")


def test_resuming_several_choices(client):
    request = {"prompt": "Once", "regex": "[a-z]{9}", "seed": 1, "n": 3}
    whole = [choice.token_ids for choice in client.generate(**request).choices]
    rest = client.generate(**request, resume_choices=[whole[0], [], whole[2][:2]]).choices
    assert [choice.token_ids for choice in rest] == [[], whole[1], whole[2][2:]]
    assert {choice.finish_reason for choice in rest} == {"stop"}


def test_concurrent_answers_equal_lone_ones(client):
    def answer(name):
        return client.generate("Once", json_schema=SCHEMAS[name], seed=7, **SAMPLED).token_ids

    names = ["pydantic", "record", "map", "long string"] * 4
    with ThreadPoolExecutor(len(names)) as pool:
        together = list(pool.map(answer, names))
    assert together == [answer(name) for name in names[:4]] * 4


INVALID = {
    r'"contains" is not supported \(at #/properties/a\)': {
        "json_schema": record(a={"contains": INTEGER})
    },
    "JSON Schema: it is not valid JSON": {"json_schema": "{'type': 'object'}"},
    "regular expression: a backreference": {"regex": r"(a)\1"},
    "too complex": {"regex": ".*a.{50}"},
    "from 1 to 65536 choices": {"choice": []},
    "token 98 does not fit": {"regex": "a+", "resume_token_ids": [97, 98]},
    "resume_choices has 1 entries, but n is 2": {"resume_choices": [[97]], "n": 2},
}


@pytest.mark.parametrize("complaint", INVALID)
def test_a_bad_format_is_named(client, complaint):
    with pytest.raises(ropewalk.InvalidArgumentError, match=complaint):
        client.generate("Once", **INVALID[complaint])


def test_the_command_line_takes_a_schema_as_text_or_as_a_saved_file(server, client, tmp_path):
    def generate(*flags, **options):
        return cli("generate", "Once", "--server", server.address, "--seed", 1, *flags, **options)

    schema = record(zeta={"enum": ["é", "b"]}, alpha=SCHEMAS["range"])
    expected = client.generate("Once", json_schema=schema, seed=1).text + "\n"
    text = json.dumps(schema, indent=2, ensure_ascii=False).replace("\n", " \r\n")
    path = tmp_path / "schema.json"
    path.write_bytes(text.encode("utf-8-sig"))
    assert generate("--json-schema", path) == generate("--json-schema", text) == expected
    path.write_bytes(text.encode("utf-16"))
    assert generate("--json-schema", path) == expected
    path.write_text(text[:-1], encoding="utf-8")
    assert "not valid JSON" in generate("--json-schema", path, code=1)
    assert "cannot read" in generate("--json-schema", tmp_path / "absent.json", code=1)
    assert generate("--one-of", "a,b", "--one-of", "c d") in ("a,b\n", "c d\n")
    assert generate("--regex", "x{3}") == "xxx\n"
    assert "at most one" in generate("--regex", "x", "--json-object", code=1)
