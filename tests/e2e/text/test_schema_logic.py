"""Which values a schema's grammar allows, beside the jsonschema package's verdicts."""

import itertools
import json
import random
import re

import jsonschema
import pytest
import ropewalk

from tests.e2e.support.client_tools import cli
from tests.e2e.support.http_clients import post
from tests.e2e.support.schema_verdicts import verdicts
from tests.e2e.support.schemas import INTEGER, STRING, record
from tests.e2e.support.serving import Server
from tests.e2e.support.tool_models import ASK, CALL_TEMPLATES, END, write_tool_model

SCALARS = [None, True, False, 0, 1, 2, 3, 1.5, "", "a", "b", "ab"]
LISTS = [list(items) for n in range(3) for items in itertools.product([1, 2, "a"], repeat=n)]
OBJECTS = [
    {key: value for key, value in zip("abc", values, strict=True) if value is not ...}
    for values in itertools.product([..., 1, "a"], repeat=3)
]
VALUES = SCALARS + LISTS + OBJECTS
TYPES = ["null", "boolean", "integer", "number", "string", "array", "object"]
ABC = {"type": "object", "properties": {"a": {}, "b": {}, "c": {}}}


def random_logic(rng, depth):
    def inner():
        return random_logic(rng, depth - 1)

    def names():
        return rng.sample("abc", rng.randint(1, 2))

    makers = {
        "type": lambda: rng.sample(TYPES, rng.randint(1, 4)),
        "const": lambda: rng.choice(VALUES),
        "enum": lambda: rng.sample(VALUES, 8),
        "pattern": lambda: rng.choice(["a", "^b", "^$"]),
        "required": names,
        "uniqueItems": lambda: rng.random() < 0.2,
        "multipleOf": lambda: 2,
        "dependentRequired": lambda: {rng.choice("abc"): names()},
        **dict.fromkeys(
            ["minimum", "exclusiveMaximum", "minLength", "maxLength", "minItems", "maxItems"],
            lambda: rng.randint(0, 2),
        ),
        **dict.fromkeys(["minProperties", "maxProperties"], lambda: 1),
    }
    nesting = {
        **dict.fromkeys(["not", "if", "items", "additionalProperties", "propertyNames"], inner),
        **dict.fromkeys(["anyOf", "oneOf", "allOf", "prefixItems"], lambda: [inner(), inner()]),
        **dict.fromkeys(["properties", "dependentSchemas"], lambda: {n: inner() for n in names()}),
    }
    if depth > 0:
        makers = nesting if rng.random() < 0.6 else makers | nesting
    schema = {key: makers[key]() for key in rng.sample(sorted(makers), rng.randint(1, 2))}
    if "if" in schema:
        schema |= {key: inner() for key in rng.sample(["then", "else"], rng.randint(1, 2))}
    return schema


@pytest.mark.parametrize("tool", [False, True])
def test_no_random_schema_allows_an_invalid_value(tool):
    schemas = [random_logic(random.Random(seed), 1 + seed % 3) for seed in range(600)]
    values = OBJECTS + [dict(reversed(value.items())) for value in OBJECTS] if tool else VALUES
    valid = allowed = 0
    for schema, answer in zip(
        schemas, verdicts([(s, values) for s in schemas], tool=tool), strict=True
    ):
        if isinstance(answer, str):
            assert re.search("satisfy|uniqueItems|kept apart|too complex|minProperties", answer)
            continue
        validator = jsonschema.Draft202012Validator(schema)
        for value, allows in zip(values, answer, strict=True):
            is_valid = validator.is_valid(value)
            assert is_valid or not allows, (schema, value)
            valid, allowed = valid + is_valid, allowed + allows
    assert allowed > 0.25 * valid > 3000


EXACT = {
    "not a value": {"not": {"enum": [None, 1, "a", True]}, "type": TYPES[:5]},
    "not a type": {"not": {"type": ["integer", "array"]}},
    "not a pattern": {"type": "string", "not": {"pattern": "^a"}},
    "not in a range": {"type": "number", "not": {"minimum": 1, "maximum": 2}},
    "not both": ABC | {"not": {"required": ["a", "b"]}},
    "not an object's value": ABC | {"not": {"const": {"a": 1}}},
    "one of two keys": ABC | {"oneOf": [{"required": ["a"]}, {"required": ["b"]}]},
    "one of two ranges": {"type": "number", "oneOf": [{"minimum": 1}, {"maximum": 2}]},
    "dependencies": ABC | {"dependencies": {"a": ["c"], "c": {"properties": {"b": STRING}}}},
    "if": ABC
    | {
        "if": {"properties": {"a": {"const": 1}}},
        "then": {"required": ["b"]},
        "else": {"properties": {"c": INTEGER}},
    },
    "unique items": {"type": "array", "items": {"enum": [1, 2, "a"]}, "uniqueItems": True},
    "two unique items": {
        "type": "array",
        "items": {"enum": [1, 2]},
        "uniqueItems": True,
        "minItems": 2,
    },
    "an unknown format": {"type": "string", "format": "colour"},
    "listed containers": {"enum": [[1, 2], [1], {"a": 1, "b": "a"}, 3], "minItems": 2},
}


@pytest.mark.parametrize("name", EXACT)
def test_the_common_forms_allow_just_what_is_valid(name):
    validator = jsonschema.Draft7Validator(EXACT[name])
    assert verdicts([(EXACT[name], VALUES)]) == [list(map(validator.is_valid, VALUES))]


@pytest.mark.parametrize(
    ("schema", "text", "valid"),
    [
        ({"format": "uri-reference"}, '"./src"', True),
        ({"format": "uri"}, '"mailto:a@b.org"', True),
        ({"format": "uri"}, '"file:///tmp/a"', True),
        ({"format": "hostname"}, '"xn--X"', False),
        ({"pattern": r"^\S$"}, '"\ufeff"', False),
        ({"const": {"a": [1, 2]}}, '{"a": [1, 2]}', True),
        ({"type": "string", "format": "colour"}, '"red"', True),
        ({"type": "string", "not": {"const": "a"}}, '"b"', True),
    ],
)
def test_an_answer_can_be_this_text(client, schema, text, valid):
    request = {"json_schema": schema, "resume_token_ids": list(text.encode()), "max_tokens": 99}
    if valid:
        assert client.generate("a", **request).finish_reason == "stop"
    else:
        with pytest.raises(ropewalk.InvalidArgumentError, match="does not fit"):
            client.generate("a", **request)


@pytest.mark.parametrize("bounds", [{}, {"minProperties": 3}, {"maxProperties": 2}])
def test_arguments_come_in_any_order_and_each_once(bounds):
    schema = (
        record(["b"], a=INTEGER, b=INTEGER, c=INTEGER) | {"additionalProperties": INTEGER} | bounds
    )
    values = [
        dict.fromkeys(keys, 1) for n in range(5) for keys in itertools.permutations("abcz", n)
    ]
    validator = jsonschema.Draft7Validator(schema)
    assert verdicts([(schema, values)], tool=True) == [list(map(validator.is_valid, values))]


@pytest.fixture(scope="module")
def caller(tmp_path_factory):
    path = write_tool_model(tmp_path_factory.mktemp("logic") / "m.gguf", CALL_TEMPLATES["qwen"])
    with Server(path) as running:
        yield running


def test_a_model_that_wrote_a_later_argument_can_write_an_earlier_one_once(caller):
    read = {
        "name": "read",
        "parameters": record(["path"], path=STRING, offset=INTEGER, limit=INTEGER),
    }

    def write(arguments):
        ids = list(f'<tool_call>{{"name": "read", "arguments": {arguments}}}</tool_call>'.encode())
        request = {"resume_token_ids": ids, "logit_bias": {END: 100}, "max_tokens": 999}
        return caller.client.generate(messages=ASK, tools=[read], **request)

    assert write('{"limit": 1, "path": "a", "offset": 2}').finish_reason == "tool_calls"
    for arguments in ['{"limit": 1, "offset": 2}', '{"path": "a", "limit": 1, "path": "b"}']:
        with pytest.raises(ropewalk.InvalidArgumentError, match="does not fit"):
            write(arguments)


HARD_PATTERN = {"type": "string", "pattern": r"^(\w+ ?){1,200}$"}
FLAG = {"enum": [1, 2]}
MANY = {f"k{i}": FLAG for i in range(24)}
HARD = {
    "pattern": ({"text": HARD_PATTERN | {"maxLength": 3}}, {}),
    "maxLength": ({"text": {"pattern": "^[a-z]*$", "maxLength": 9_999_999}}, {}),
    "multipleOf": ({"text": {"type": "integer", "multipleOf": 999_983}}, {}),
    "uniqueItems": ({"text": {"items": STRING, "uniqueItems": True, "maxItems": 2}}, {}),
    "dependencies": (MANY, {"dependencies": {key: ["flag"] for key in MANY}}),
    "oneOf": ({"text": {"oneOf": [record([], a=FLAG), record([], b=FLAG)]}}, {}),
}


@pytest.mark.parametrize("keyword", HARD)
def test_a_hard_keyword_loosens_only_itself_and_the_answer_says_so(caller, keyword):
    properties, more = HARD[keyword]
    hard, easy = record(["flag"], flag=FLAG, **properties) | more, record(flag=FLAG)
    tools = [{"name": "hard", "parameters": hard}, {"name": "easy", "parameters": easy}]
    start = '<tool_call>{{"name": "{}", "arguments": {{{}'

    def write(name, text):
        ids = list(start.format(name, text).encode())
        return caller.client.generate(
            messages=ASK, tools=tools, resume_token_ids=ids, max_tokens=len(ids) + 1
        )

    for name, text in itertools.product(["hard", "easy"], ['"flag": 3', '"other"', "}"]):
        with pytest.raises(ropewalk.InvalidArgumentError, match="does not fit"):
            write(name, text)
    out = write("hard", '"flag": 1')
    (warning,) = out.warnings
    assert re.match(f'not enforced in the parameters of the tool "hard": .*{keyword}', warning)
    with pytest.raises(ropewalk.InvalidArgumentError, match=f"{keyword}|too complex"):
        caller.client.generate(messages=ASK, tools=[tools[0] | {"strict": True}])


def test_many_hard_keywords_leave_room_for_an_easy_tool(caller):
    patterns = [{"type": "string", "pattern": rf"^(\w+ ?){{1,{200 + i}}}$"} for i in range(20)]
    tools = [{"name": f"t{i}", "parameters": record(a=p)} for i, p in enumerate(patterns)]
    tools.append({"name": "easy", "parameters": record(flag=FLAG)})
    start = list(b'<tool_call>{"name": "easy", "arguments": {"flag": 3')
    with pytest.raises(ropewalk.InvalidArgumentError, match="does not fit"):
        caller.client.generate(messages=ASK, tools=tools, resume_token_ids=start, max_tokens=99)
    assert len(caller.client.generate(messages=ASK, tools=tools, max_tokens=1).warnings) == 17


def test_a_format_is_refused_unless_it_is_not_strict(server):
    schema = {"type": "array", "items": STRING, "uniqueItems": True, "maxItems": 2}

    def ask(**more):
        format = {"type": "json_schema", "json_schema": {"name": "a", "schema": schema, **more}}
        body = {"messages": ASK, "response_format": format, "logit_bias": {ord('"'): 9}, "seed": 1}
        return post(server, "/v1/chat/completions", body).json

    assert "uniqueItems" in ask()["error"]["message"] == ask(strict=True)["error"]["message"]
    answer = ask(strict=False)
    assert len(json.loads(answer["choices"][0]["message"]["content"])) <= 2
    assert "uniqueItems" in answer["warnings"][0]
    stream = server.client.stream("a", json_schema=schema, strict=False, max_tokens=3)
    assert [warning for piece in stream for warning in piece.warnings] == answer["warnings"]
    flags = ["--json-schema", json.dumps(schema), "--no-strict", "--max-tokens", "1", "--json"]
    printed = cli("generate", "a", "--server", server.address, *flags)
    assert json.loads(printed)["warnings"] == answer["warnings"]
