"""Prints, as JSON, the keys that llama.cpp's converter can write for these GGUF architectures.

Usage, with a llama.cpp checkout and its gguf-py on PYTHONPATH: list_converter_keys.py ARCH...
It follows the calls from each converter class to the writer, whatever conditions they are under.
"""

import importlib
import inspect
import json
import operator
import pkgutil
import re
import sys

import conversion
import gguf
from conversion.base import TextModel

NAMED_KEY = r"\bKeys(?:\.\w+)+?\.[A-Z][A-Z_0-9]+\b"
SPELLED_KEY = r"""writer\.add_(?:u?int\d+|float\d+|bool|string|array)\(\s*f?['"]([^'"]+)"""


def descendants(kind):
    return [kind, *(each for child in kind.__subclasses__() for each in descendants(child))]


def reachable_source(kind, names):
    """Of these methods, in the class and its parents, and of the methods that they call."""
    seen, sources = set(), []
    while names:
        if (name := names.pop()) in seen:
            continue
        seen.add(name)
        for member in (vars(parent).get(name) for parent in kind.__mro__):
            if inspect.isfunction(method := getattr(member, "__func__", member)):
                sources.append(re.sub(r"(?m)^\s*#.*", "", inspect.getsource(method)))
                names += re.findall(r"\.(\w+)\(", sources[-1])
    return "".join(sources)


def main(architectures):
    for module in pkgutil.iter_modules(conversion.__path__):
        importlib.import_module(f"conversion.{module.name}")
    source = "".join(map(inspect.getsource, [gguf.Metadata.set_gguf_meta_model, gguf.SpecialVocab]))
    for kind in descendants(TextModel):
        if gguf.MODEL_ARCH_NAMES.get(getattr(kind, "model_arch", None)) in architectures:
            source += reachable_source(kind, ["__init__", "write", "prepare_metadata"])

    calls = re.findall(r"(?:writer|gw)\.(\w+)\(", source)
    # SpecialVocab finds the writer's methods by a token's role.
    roles = [*gguf.SpecialVocab(".").special_token_types, "eot", "eom"]
    for role in roles + re.findall(r"""_set_special_token\(\s*['"](\w+)""", source):
        calls += [f"add_{role}_token_id", f"add_add_{role}_token"]
    source += reachable_source(gguf.GGUFWriter, ["__init__", *calls])
    keys = [operator.attrgetter(name)(gguf) for name in re.findall(NAMED_KEY, source)]
    print(json.dumps(sorted({*keys, *re.findall(SPELLED_KEY, source)})))


if __name__ == "__main__":
    main(sys.argv[1:])
