"""At ten times the size, time and memory grow no faster than the work.

Time is the server's own CPU time, which other load on the machine hardly changes.
"""

from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

from tests.deploy.tools import process_status
from tests.e2e.support import tiny_model as tiny
from tests.e2e.support.hostile import keep_running
from tests.e2e.support.serving import Server, wait_for

SLACK = 2  # for caches that the larger case outgrows; a square law would be 10 times over


def prompt(server, tokens, seed):
    ids = np.random.default_rng(seed).integers(256, size=tokens).tolist()
    assert server.client.generate(token_ids=ids, max_tokens=1).usage.prompt_tokens == tokens


def prompt_work(tokens):
    """Multiplies in a layer: the matrices for each token, and attention for each pair."""
    kv_width = tiny.WIDTH // tiny.HEADS * tiny.KV_HEADS
    return tokens * tiny.WIDTH * (2 * tiny.WIDTH + 2 * kv_width + 3 * tiny.HIDDEN + tokens)


def text(server, characters, seed):
    assert server.client.tokenize("the rain in " * (characters // 12))


def queue(server, length, seed):
    with ExitStack() as streams:
        with keep_running(server, None, prompt="a", priority=1):  # takes the only place
            waiting = [
                streams.enter_context(server.client.stream(token_ids=[i % 256], max_tokens=4))
                for i in range(length)
            ]
            wait_for(lambda: server.metric("sequences_waiting") >= length)
        assert all(stream.result().token_ids for stream in waiting)


def tensor(server, elements, seed):
    values = np.arange(elements, dtype=np.float32)
    stored = server.client.tensor(values)
    assert np.array_equal(server.client.apply("add", stored, stored).numpy(), 2 * values)


def cost(model, act, size):
    """The least CPU time of three runs, and the growth in peak memory."""
    with Server(model, "--max-sequences", 1, "--max-queue", 2000) as server:
        process = Path(f"/proc/{server.process.pid}")

        def seconds():
            threads = process.glob("task/*/schedstat")
            return sum(int(path.read_text().split()[0]) for path in threads) / 1e9

        before = process_status(server.process.pid, "VmRSS")
        (process / "clear_refs").write_text("5")  # forgets the peak so far
        times = []
        for seed in range(3):
            start = seconds()
            act(server, size, seed)
            times.append(seconds() - start)
        return min(times), process_status(server.process.pid, "VmHWM") - before


@pytest.mark.parametrize(
    ("act", "usual", "work"),
    [(prompt, 1000, prompt_work), (text, 60_000, int), (queue, 100, int), (tensor, 1 << 20, int)],
    ids=["prompt", "text", "queue", "tensor"],
)
def test_ten_times_the_size(tmp_path, act, usual, work):
    model = tiny.write_tiny_model(tmp_path / "tiny.gguf")
    (time, memory), (more_time, more_memory) = (cost(model, act, n) for n in [usual, 10 * usual])
    more_work = work(10 * usual) / work(usual)
    print(
        f"work x{more_work:.0f}, time x{more_time / time:.1f}, memory x{more_memory / memory:.1f}"
    )
    assert more_time <= time * more_work * SLACK
    assert more_memory <= memory * 10 * SLACK
