"""The figures of bench/reuse.py. Each checks that the feature under test really took effect."""

import inspect
import itertools
import json
import statistics
import sys
import tempfile
import textwrap
import time
import urllib.request
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import ropewalk

from . import sides
from .model_file import ModelFile

GREEDY: dict[str, Any] = {"temperature": 0, "ignore_eos": True}
CHATS, SYSTEM_TOKENS, TURNS, TURN_TOKENS = 16, 1024, 2, 32

Complete = Callable[[list[int], int], list[int]]


@dataclass(frozen=True)
class Setup:
    settings: sides.Settings
    model: ModelFile
    text: str
    draft_model: Path | None

    @contextmanager
    def serve(
        self, context: int, *flags: object, speculates: bool = False
    ) -> Iterator[ropewalk.Client]:
        settings = replace(self.settings, context=context)
        with (
            sides.serve_ropewalk(settings, self.model, CHATS, flags, speculates) as server,
            server.connect() as client,
        ):
            client.generate(self.text[-200:], max_tokens=4)
            yield client


@dataclass(frozen=True)
class Row:
    title: str
    without: Sequence[float]
    using: Sequence[float]

    def markdown(self) -> str:
        without, using = statistics.median(self.without), statistics.median(self.using)
        # Neighbours in time are compared, because a machine's speed drifts.
        ratio = statistics.median(b / a for a, b in zip(self.without, self.using, strict=True))
        return f"| {self.title} | {without:.5g} | {using:.5g} | {ratio:.4f} |"


def _require(condition: bool, complaint: str) -> None:
    if not condition:
        raise RuntimeError(complaint)


def _timed_stream(client: ropewalk.Client, **request: Any) -> tuple[list[float], list[int], Any]:
    """Returns the time in milliseconds and the id of each token, and the usage."""
    times: list[float] = []
    ids: list[int] = []
    start = time.perf_counter()
    for piece in client.stream(**request):
        times += [1000 * (time.perf_counter() - start)] * len(piece.token_ids)
        ids += piece.token_ids
    return times, ids, piece.usage


def _gaps(times: list[float]) -> list[float]:
    return [later - earlier for earlier, later in itertools.pairwise(times)]


def prefix(setup: Setup) -> Iterator[Row]:
    cold: list[float] = []
    warm: list[float] = []
    with setup.serve(2048) as client:
        ids = client.tokenize(setup.text)
        for turn in range(setup.settings.repeats):
            for side, question in ((cold, ids[3000:3016]), (warm, ids[4000:4016])):
                prompt = ids[turn : turn + 2000] + question
                times, _, usage = _timed_stream(client, token_ids=prompt, max_tokens=1, **GREEDY)
                _require(usage.cached_tokens == (1984 if side is warm else 0), "no cache hit")
                side.append(times[0])
    yield Row("Time to first token after a 2,000-token prefix, ms", cold, warm)


def _ask_ropewalk(client: ropewalk.Client, prompt: list[int], tokens: int) -> list[int]:
    return list(client.generate(token_ids=prompt, max_tokens=tokens, **GREEDY).token_ids)


def _ask_llama(address: str, prompt: list[int], tokens: int) -> list[int]:
    body = {"prompt": prompt, "n_predict": tokens, "cache_prompt": True, "return_tokens": True}
    request = urllib.request.Request(
        f"http://{address}/completion",
        json.dumps(body | GREEDY).encode(),
        {"Content-Type": "application/json"},
    )
    with sides.open_url(request, sides.REQUEST_SECONDS) as response:
        return list(json.load(response)["tokens"])


def _chat_throughput(side: str, complete: Complete, ids: list[int]) -> float:
    def chat(number: int) -> None:
        history = ids[:SYSTEM_TOKENS]
        for turn in range(TURNS):
            start = SYSTEM_TOKENS + (number * TURNS + turn) * TURN_TOKENS
            history += ids[start : start + TURN_TOKENS]
            answer = complete(history, TURN_TOKENS)
            _require(len(answer) == TURN_TOKENS, f"an answer has {len(answer)} tokens")
            history += answer

    start = time.perf_counter()
    with ThreadPoolExecutor(CHATS) as pool:
        list(pool.map(chat, range(CHATS)))
    speed = CHATS * TURNS * TURN_TOKENS / (time.perf_counter() - start)
    print(f"chats, {side}: {speed:.1f} tokens/s", file=sys.stderr)
    return speed


def chats(setup: Setup) -> Iterator[Row]:
    context = 1280  # llama.cpp rounds each slot up to 256 tokens, so this makes the memory equal
    settings = replace(setup.settings, context=context)
    theirs, ours = [], []
    with (
        setup.serve(context) as client,
        sides.serve_llama(settings, setup.model, CHATS, flags=()) as llama,
    ):
        ids = client.tokenize(setup.text)
        _ask_llama(llama.address, ids[-50:], 4)
        for turn in range(settings.repeats):
            text = ids[turn:]
            theirs.append(_chat_throughput("llama.cpp", partial(_ask_llama, llama.address), text))
            ours.append(_chat_throughput("ropewalk", partial(_ask_ropewalk, client), text))
    yield Row("16 chats with one system prompt, llama-server and Ropewalk, tokens/s", theirs, ours)


def shift(setup: Setup) -> Iterator[Row]:
    # Both sides see from 481 to 511 tokens, and the second step of each starts a new page.
    plain: list[list[float]] = []
    shifted: list[list[float]] = []
    with setup.serve(512) as client:
        ids = client.tokenize(setup.text)
        for _ in range(8 * setup.settings.repeats):
            for side, size in ((plain, 480), (shifted, 608)):
                times, _, usage = _timed_stream(
                    client, token_ids=ids[:size], max_tokens=32, context_shift=True, **GREEDY
                )
                _require(usage.dropped_tokens == size - 480, "the context did not shift")
                side.append(_gaps(times))
    yield Row("A step that drops a page, ms", [g[0] for g in plain], [g[0] for g in shifted])
    means = [[statistics.mean(gaps) for gaps in side] for side in (plain, shifted)]
    yield Row("Any step in a shifted context, ms", *means)


def endless(setup: Setup) -> Iterator[Row]:
    context = 256
    early: list[float] = []
    late: list[float] = []
    with setup.serve(context) as client:
        ids = client.tokenize(setup.text)
        for _ in range(3 * setup.settings.repeats):
            for side, contexts in ((early, 1), (late, 20)):
                prompt = ids[: contexts * context]
                times, _, _ = _timed_stream(
                    client, token_ids=prompt, max_tokens=65, context_shift=True, **GREEDY
                )
                side.append(statistics.mean(_gaps(times)))
    yield Row("A step after 1 and after 20 contexts, ms", early, late)


def kv_type(setup: Setup) -> Iterator[Row]:
    tokens, perplexities = [], []
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
        file.write(setup.text)
        file.flush()
        for name in ("f16", "q8_0"):
            with setup.serve(512, "--kv-type", name) as client:
                tokens.append([float(client.list_models()[0].kv_cache_tokens)])
            command = [
                *(setup.settings.ropewalk, "perplexity", setup.model.path, "--file", file.name),
                *("--chunks", 4 * setup.settings.repeats, "--kv-type", name, "--json"),
                *("--device", "cpu", "--threads", setup.settings.threads),
            ]
            perplexities.append([json.loads(sides.run(command).stdout)["perplexity"]])
    yield Row("Tokens in the same memory, f16 and q8_0", *tokens)
    yield Row("Perplexity, f16 and q8_0", *perplexities)


def _copy_and_edit_prompt() -> str:
    """A function, and the start of its copy with a variable renamed."""
    code = inspect.getsource(textwrap.dedent)
    start = code.replace("text", "source")[: code.index("\n") + 12]
    return f"{code}\n\n# The same function, with `text` renamed to `source`:\n\n{start}"


def speculation(setup: Setup) -> Iterator[Row]:
    edit = {"prompt": _copy_and_edit_prompt(), "max_tokens": 320, **GREEDY}
    story = {"prompt": "Once upon a time", "max_tokens": 96, "temperature": 1, "ignore_eos": True}
    flags = ("--draft-model", setup.draft_model) if setup.draft_model else ()
    label = "with a draft model" if flags else "by default"
    edits: list[list[float]] = [[], []]
    stories: list[list[float]] = [[], []]
    # Where a process's weights land in memory moves its speed by more than speculation may cost. So
    # the servers start afresh for each turn, and take turns at starting first.
    for turn in range(2 * setup.settings.repeats):
        order = (turn % 2, 1 - turn % 2)
        with ExitStack() as stack:
            clients = {
                side: stack.enter_context(
                    setup.serve(1024, *(flags if side else ()), speculates=side == 1)
                )
                for side in order
            }
            work = [(edits, edit), *((stories, story | {"seed": 4 * turn + i}) for i in range(4))]
            for speeds, request in work:
                outputs = []
                for side in order:
                    times, ids, _ = _timed_stream(clients[side], **request)
                    speeds[side].append(1000 * (len(ids) - 1) / (times[-1] - times[0]))
                    outputs.append(ids)
                _require(outputs[0] == outputs[1], "speculation changed the output")
    yield Row(f"Copy and edit, {label}, tokens/s", *edits)
    yield Row(f"A story at temperature 1, {label}, tokens/s", *stories)


FIGURES: dict[str, Callable[[Setup], Iterator[Row]]] = {
    "prefix": prefix,
    "chats": chats,
    "shift": shift,
    "endless": endless,
    "kv-type": kv_type,
    "speculation": speculation,
}
