"""JSON Schemas of many kinds, some written out and some as pydantic writes them."""

import datetime
import enum
import uuid
from typing import Annotated, Literal

from pydantic import BaseModel, Field

STRING, INTEGER, NUMBER = {"type": "string"}, {"type": "integer"}, {"type": "number"}
BOOLEAN, NULL = {"type": "boolean"}, {"type": "null"}
DRAFT_4 = {"$schema": "http://json-schema.org/draft-04/schema#"}
DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}
FORMATS = [
    *("date", "time", "date-time", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"),
    *("uri", "uri-reference", "json-pointer"),
]


def record(required=None, /, **properties):
    required = list(properties) if required is None else required
    return {"type": "object", "properties": properties, "required": required}


def array(items, **keywords):
    return {"type": "array", "items": items, **keywords}


class Size(enum.Enum):
    SMALL = "small"
    LARGE = "größer"


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int = Field(ge=1, le=9)


class Dog(BaseModel):
    kind: Literal["dog"]
    size: Size = Size.SMALL


class Household(BaseModel):
    id: uuid.UUID
    since: datetime.date | None
    pets: list[Annotated[Cat | Dog, Field(discriminator="kind")]] = Field(max_length=3)
    stock: dict[Size, float]
    place: tuple[float, float]


class Folder(BaseModel):
    name: str = Field(min_length=1, max_length=8)
    folders: list["Folder"] = []


SCHEMAS = {
    "anything": {},
    "null": NULL,
    "boolean": BOOLEAN,
    "integer": INTEGER,
    "number": NUMBER,
    "string": STRING,
    "several types": {"type": ["string", "null", "integer"], "maxLength": 3, "minimum": 10},
    "const": {"const": {"a": [1, 2.5, None], 'é"': "\n"}},
    "enum": {"enum": ["a", "ab", 'q"\\', "世界", 1, 10, 1.5, None, True, [1], {"a": 1}]},
    "narrowed enum": {"type": "string", "enum": ["a", "bb", "ccc", 4], "minLength": 2},
    "large enum": {"enum": [f"item-{i * 7919}" for i in range(2000)]},
    "range": INTEGER | {"minimum": -17, "maximum": 203},
    "negative range": INTEGER | {"exclusiveMinimum": -1000, "exclusiveMaximum": -990},
    "lower bound": INTEGER | {"minimum": 123456789012},
    "unit interval": NUMBER | {"exclusiveMinimum": 0, "exclusiveMaximum": 1},
    "narrow interval": NUMBER | {"minimum": -2.0015, "maximum": -1.9995},
    "tiny interval": NUMBER | {"minimum": 1e-9, "maximum": 3e-9},
    "multiples": INTEGER | {"multipleOf": 12, "minimum": -500, "maximum": 5000},
    "quarters": NUMBER | {"multipleOf": 0.25, "minimum": 0, "maximum": 100},
    "draft 4 bounds": DRAFT_4 | INTEGER | {"minimum": 1, "exclusiveMinimum": True, "maximum": 3},
    "exact length": STRING | {"minLength": 5, "maxLength": 5},
    "long string": STRING | {"minLength": 40, "maxLength": 100000},
    "anchored pattern": STRING | {"pattern": r"^[A-Z]{2}-\d{3,5}(\.[a-f]+)?$"},
    "loose pattern": STRING | {"pattern": "ab|^c", "maxLength": 6},
    "escapes in a pattern": STRING | {"pattern": r'^("|\\|\n|\x01|[é-ü😀]){3}$'},
    "lookaheads": STRING | {"pattern": r"^(?=.*\d)(?!0)[a-c0-2]{3,6}$"},
    "pattern and format": STRING | {"format": "date", "pattern": "^20.*-02-"},
    **{name: STRING | {"format": name, "maxLength": 60} for name in FORMATS},
    "list": array(INTEGER),
    "bounded list": array(BOOLEAN, minItems=2, maxItems=4),
    "empty list": array(False),
    "matrix": array(array(NUMBER, minItems=2, maxItems=2), minItems=1),
    "tuple": {"type": "array", "prefixItems": [STRING, NULL, INTEGER], "minItems": 3},
    "tuple and rest": array(NULL, prefixItems=[BOOLEAN, {"const": 0}], maxItems=5),
    "draft 7 tuple": DRAFT_7 | array([INTEGER, BOOLEAN], additionalItems=False),
    "any object": {"type": "object"},
    "record": record(zeta=STRING, alpha=INTEGER) | {"additionalProperties": False},
    "optional": record([], a=NULL, b=BOOLEAN, c=INTEGER, d=STRING),
    "partly required": record(["b", "undeclared"], a=NULL, b=BOOLEAN, c=False),
    "odd keys": record(**{"": NULL, 'a"b': NULL, "é\n": NULL, "$ref": NULL, "not": NULL}),
    "map": {"type": "object", "additionalProperties": INTEGER, "minProperties": 1},
    "record and rest": record([], a=NULL) | {"additionalProperties": BOOLEAN},
    "counted": record([], a=NULL, b=NULL, c=NULL) | {"minProperties": 2, "maxProperties": 2},
    "key patterns": {
        "type": "object",
        "properties": {"x1": {"maximum": 5}},
        "patternProperties": {r"^x\d$": INTEGER, "^y": NULL},
        "additionalProperties": False,
    },
    "key names": {"propertyNames": {"pattern": "^[a-c]{2}$"}, "additionalProperties": NULL},
    "anyOf": {"anyOf": [record(a=INTEGER), record(a=STRING, b=NULL), array(NULL)]},
    "anyOf beside": record([], a=NULL, b=NULL)
    | {"anyOf": [{"required": ["a"]}, {"required": ["b"]}]},
    "oneOf by type": {"oneOf": [STRING, INTEGER | {"maximum": 0}, INTEGER | {"minimum": 1}]},
    "oneOf by keys": {"oneOf": [record(a=NULL), record(b=NULL)]},
    "allOf": {"allOf": [record(a=INTEGER), record(a={"minimum": 7}, b=BOOLEAN)]},
    "linked list": record(["value"], value=BOOLEAN, next={"$ref": "#"}),
    "mutual recursion": {
        "$ref": "#/$defs/odd%20one",
        "$defs": {
            "odd one": array({"$ref": "#even"}, maxItems=2),
            "even": {"$anchor": "even", "anyOf": [NULL, record(x={"$ref": "#/$defs/odd%20one"})]},
        },
    },
    "notes": record(a=INTEGER | {"title": "A", "default": 1, "format": "int32", "x-unit": "m"}),
    "pydantic": Household.model_json_schema(),
    "pydantic recursion": Folder.model_json_schema(),
}


def random_schema(rng, depth=3):
    """Keywords thrown together, so that they meet in ways that nobody would write."""

    def inner():
        return random_schema(rng, depth - 1) if rng.random() < 0.9 else rng.random() < 0.5

    def some(make, most=2):
        return [make() for _ in range(rng.randint(1, most))]

    def small():
        return rng.randint(0, 3)

    def bound():
        return rng.choice([-10, -1.5, 0, 0.25, 1, 7, 100])

    types = ["null", "boolean", "integer", "number", "string", "array", "object"]
    values = [None, True, 0, 1, 1.0, 2.5, "", "a", "ab", [], [1], {}, {"a": 1}]
    keywords = {
        "type": lambda: rng.sample(types, rng.randint(1, 3)),
        "enum": lambda: rng.sample(values, 5),
        "pattern": lambda: rng.choice(["a", "^[ab]*$", r"^[\s\S]?$"]),
        "multipleOf": lambda: rng.choice([2, 0.5]),
        "required": lambda: rng.sample("abc", rng.randint(1, 2)),
        "propertyNames": lambda: {"maxLength": small()},
        **dict.fromkeys(["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"], bound),
        **{
            end + what: small
            for end in ("min", "max")
            for what in ("Length", "Items", "Properties")
        },
    }
    nesting = {
        "properties": lambda: {name: inner() for name in rng.sample("abc", 2)},
        "patternProperties": lambda: {rng.choice(["^a", "b$", r"[\s\S]"]): inner()},
        **dict.fromkeys(["items", "additionalProperties"], inner),
        **dict.fromkeys(["prefixItems", "anyOf", "allOf", "oneOf"], lambda: some(inner, 3)),
    }
    chosen = rng.sample(list(keywords), rng.randint(0, 2))
    chosen += rng.sample(list(nesting), rng.randint(0, 2) if depth > 0 else 0)
    return {name: (keywords | nesting)[name]() for name in chosen}
