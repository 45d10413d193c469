"""A coding agent's work, over the chat route: it calls tools, rewrites what they return, and sends
its whole history each time."""

import colorsys
import fnmatch
import inspect
import json
import statistics
import string
import textwrap
import time
import urllib.request
from collections.abc import Callable
from typing import Any

from . import sides

CONTEXT = 8192
MOST_EDIT_TOKENS = 400
MOST_CALL_TOKENS = 64

# A function of Python's own library, a name in it, and the name that it is to get.
RENAMINGS: list[tuple[Callable[..., object], str, str]] = [
    (statistics.median, "data", "values"),
    (colorsys.rgb_to_hsv, "maxc", "largest"),
    (fnmatch.filter, "result", "matches"),
    (textwrap.indent, "prefix", "margin"),
    (string.capwords, "sep", "separator"),
]
TOOLS = {
    "read_function": "Returns the source of a function.",
    "run_tests": "Runs the tests of a function, and returns how they went.",
}
SYSTEM = (
    "You are a careful programmer who edits a Python project. When you edit a function, write the "
    "whole of it again, as Python code. These tools take a file's path and a function's name:\n"
    + "".join(f"- {name}: {text}\n" for name, text in TOOLS.items())
)


def _object(**properties: object) -> dict[str, Any]:
    closed = {"required": list(properties), "additionalProperties": False}
    return {"type": "object", "properties": properties} | closed


WORD = {"type": "string", "maxLength": 24}
CALL = _object(name={"enum": list(TOOLS)}, arguments=_object(path=WORD, function=WORD))
AS_CALL = {
    "max_tokens": MOST_CALL_TOKENS,
    "response_format": {"type": "json_schema", "json_schema": {"name": "call", "schema": CALL}},
}


def run(url: str) -> dict[str, Any]:
    """Output tokens a second, over a time that includes the prompts."""
    history = [{"role": "system", "content": SYSTEM}]
    usages = []

    def ask(text: str, **options: Any) -> None:
        history.append({"role": "user", "content": text})
        body = json.dumps({"messages": history, "temperature": 0} | options).encode()
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(f"{url}/v1/chat/completions", body, headers)
        with sides.open_url(request, sides.REQUEST_SECONDS) as response:
            answer = json.load(response)
        history.append({"role": "assistant", "content": answer["choices"][0]["message"]["content"]})
        usages.append(answer["usage"])

    start = time.perf_counter()
    for function, old, new in RENAMINGS:
        name = f"`{function.__name__}` in {function.__module__}.py"
        ask(f"Call a tool to read the function {name}.", **AS_CALL)
        ask(
            f"```python\n{inspect.getsource(function)}```\n"
            f"Rewrite this Python function, with `{old}` renamed to `{new}`. Answer with the code "
            "alone, starting with ```python.",
            max_tokens=MOST_EDIT_TOKENS,
        )
        if f"def {function.__name__}(" not in history[-1]["content"]:
            raise RuntimeError(f"the model did not edit {name}: {history[-1]['content']!r}")
        ask(f"Call a tool to run the tests of {name}.", **AS_CALL)
    seconds = time.perf_counter() - start
    tokens = sum(usage["completion_tokens"] for usage in usages)
    return {
        "seconds": seconds,
        "output_tokens": tokens,
        "history_tokens": usages[-1]["total_tokens"],
        "output_tokens_per_second": tokens / seconds,
        "history": history,
    }
