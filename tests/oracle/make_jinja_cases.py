"""Writes tests/runtime/text/jinja/expected.json: what transformers renders for templates.txt.

Run from the repository's root: python -m tests.oracle.make_jinja_cases
"""

import json
from pathlib import Path

from tests.oracle.jinja_reference import NOW, render

FOLDER = Path(__file__).parents[1] / "runtime/text/jinja"

MESSAGES = [
    {"role": "system", "content": " Be brief. "},
    {"role": "user", "content": "héllo 世界"},
    {"role": "assistant", "content": "<think>hm</think>\nHi"},
    {"role": "user", "content": "bye"},
]
PROPERTIES = {
    "zeta": {"type": "number", "maximum": 2**64, "default": 1e-7},
    "items": {"type": "array", "description": "é<b>"},
    "keys": {"type": "string", "description": "é<b>"},
}
TOOLS = [{"name": "find", "parameters": {"type": "object", "properties": PROPERTIES}}]
VARIABLES = {
    "s": "aé世😀z",
    "odd": 'it\'s "q" \\ \n\t\x01\x7f\xa0\u200b😀',
    "xs": [3, 1, 2],
    "d": {"b": 1, "a": [True, None, 2.0], "pop": 5},
    "people": [{"n": "bo", "age": 30}, {"n": "Al", "age": 25}, {"n": "Cy", "age": 30, "vip": True}],
}


def main():
    lines = (FOLDER / "templates.txt").read_text(encoding="utf-8").splitlines()
    cases = []
    for line in lines:
        if not line or line.startswith("#"):
            continue
        source = line.removeprefix("! ").replace("⏎", "\n").replace("␍", "\r")
        text, error = render(
            source, MESSAGES, TOOLS, add_generation_prompt=True, bos_token="<s>", **VARIABLES
        )
        assert (text is None) == line.startswith("! "), (line, text, error)
        cases.append(json.dumps([source, text], ensure_ascii=False))
    request = {
        "special_tokens": {"bos_token": "<s>"},
        "messages": MESSAGES,
        "tools": TOOLS,
        "variables": VARIABLES,
        "add_generation_prompt": True,
        "now": int((NOW - NOW.replace(1970, 1, 1, 0)).total_seconds()),
    }
    rows = ",\n".join(cases)
    (FOLDER / "expected.json").write_text(
        f'{{"request": {json.dumps(request)},\n"cases": [\n{rows}\n]}}\n', encoding="utf-8"
    )


if __name__ == "__main__":
    main()
