"""Chats in every order of roles, calls and results, each of whose texts can be found again."""

import itertools
import json
import random

from tests.e2e.support.http_clients import post

# System, developer, user, assistant, an empty answer, a call, two calls, a call with text, a call
# that was cut short, a result, and a role that few templates know.
LETTERS = "svuaecdxbto"
ROLES = {"s": "system", "v": "developer", "u": "user", "t": "tool", "o": "critic"}
PROPERTIES = {
    "text": {"type": "string", "description": "What to look up"},
    "depth": {"enum": [1, 2], "default": 1},
    "also": {"anyOf": [{"type": "array", "items": {"type": "string"}}, {"type": "null"}]},
    "limit": {"type": ["integer", "null"]},
    "anything": True,
}
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "look",
            "description": "Looks-things-up",
            "parameters": {"type": "object", "properties": PROPERTIES, "required": ["text"]},
        },
    },
    {"type": "function", "function": {"name": "wait"}},
]


def make_chat(letters):
    """Returns the messages, and the texts that a prompt must hold."""
    messages, texts, unanswered = [], [], []
    for place, letter in enumerate(letters):
        text = f"{letter}{place}-said"
        message = {"role": ROLES.get(letter, "assistant"), "content": text}
        if letter in "cdxb":
            unanswered = [f"call_{place}_{n}" for n in range(2 if letter == "d" else 1)]
            arguments = (
                '{"text": "cu' if letter == "b" else json.dumps({"text": "a", "also": ["b"]})
            )
            function = {"name": "look", "arguments": arguments}
            calls = [{"id": key, "type": "function", "function": function} for key in unanswered]
            message["tool_calls"] = calls
        if letter in "ecdb":
            message["content"] = ""
        if letter == "t":
            message["tool_call_id"] = unanswered.pop() if unanswered else "call_unknown"
        if letter in ROLES:
            texts.append(text)
        messages.append(message)
    return messages, texts


def every_order(most, longer):
    """All of two turns, all of `most` turns of the five main kinds, and seeded longer ones."""
    for length in range(1, most + 1):
        yield from map(
            "".join, itertools.product(LETTERS if length < 3 else "suact", repeat=length)
        )
    rng = random.Random(1)
    pieces = [*LETTERS, "u", "ua", "ct", "dtt", "xt"]
    for _ in range(longer):
        yield "".join(rng.choices(pieces, k=rng.randint(4, 8)))


def prompt_of(server, messages, **options):
    return server.client.detokenize(server.client.tokenize(messages=messages, **options))


def faults(server, orders, variables=None):
    """What went wrong, by chat. Each is sent with tools and without."""
    found = {}
    for letters, tools in itertools.product(orders, ([], TOOLS)):
        messages, texts = make_chat(letters)
        body = {"messages": messages, "tools": tools, "chat_template_kwargs": variables}
        response = post(server, "/v1/chat/completions", body | {"max_tokens": 1})
        if response.status != 200:
            found[letters, bool(tools)] = response.json["error"]["message"][:200]
            continue
        prompt = prompt_of(server, messages, tools=tools, template_variables=variables)
        if lost := [
            text for text in texts + ["Looks-things-up"] * bool(tools) if text not in prompt
        ]:
            found[letters, bool(tools)] = f"lost {lost}"
    return found
