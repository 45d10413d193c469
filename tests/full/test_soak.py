"""Twenty minutes at twice capacity. ROPEWALK_SOAK_SECONDS changes the time."""

import os
import time
from pathlib import Path
from statistics import median

import ropewalk

from tests.deploy.load import NARROW, Crowd
from tests.deploy.tools import process_status
from tests.e2e.support.serving import Server, wait_for
from tests.e2e.support.tiny_model import KV_BYTES_PER_TOKEN, write_tiny_model

SECONDS = float(os.environ.get("ROPEWALK_SOAK_SECONDS", 1200))
SEQUENCES, QUEUE = 6, 6
CONTEXT = 1024
KV_BYTES = KV_BYTES_PER_TOKEN * CONTEXT  # one full context, so that sequences are preempted


def test_soak(tmp_path):
    model = write_tiny_model(tmp_path / "tiny.gguf", context=CONTEXT)
    limits = ["--max-sequences", SEQUENCES, "--max-queue", QUEUE, "--kv-cache-size", KV_BYTES]
    with Server(model, *limits) as server:
        assert server.client.list_models()[0].kv_cache_tokens == CONTEXT
        pid = server.process.pid
        samples = []
        deaf = ropewalk.Client(server.address, channel_options=NARROW)
        unread = deaf.stream("a", ignore_eos=True, top_logprobs=20)  # until it is dropped
        with deaf, unread, Crowd(server, 2 * (SEQUENCES + QUEUE)) as crowd:
            end = time.monotonic() + SECONDS
            while time.monotonic() < end:
                time.sleep(SECONDS / 200)
                crowd.check()
                files = len(list(Path(f"/proc/{pid}/fd").iterdir()))
                samples.append((process_status(pid, "VmRSS"), files))

        quarter = len(samples) // 4
        quarters = [samples[i * quarter : (i + 1) * quarter] for i in range(4)]
        memory = [median(rss for rss, _ in each) / 2**20 for each in quarters]
        files = [median(count for _, count in each) for each in quarters]
        preemptions = server.metric("preemptions_total")
        print(f"{dict(crowd.seen)}, {preemptions=}; by quarter: {memory} MiB, {files} open files")

        assert len(crowd.seen) == 7 and preemptions > 0, "every kind of trouble happened"
        # The first quarter warms the allocator up.
        assert memory[3] <= memory[1] * 1.05
        assert files[3] <= files[1] + 8
        assert server.metric("requests_total", outcome="internal") == 0

        server.wait_until_idle()
        wait_for(lambda: server.metric("calls_open") == 0)
        # Whatever the gauges say, this fits only if every page is free.
        whole = server.client.generate(token_ids=[1] * (CONTEXT - 1), max_tokens=1)
        assert whole.usage.completion_tokens == 1
