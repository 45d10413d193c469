"""Runs in OpenVINO GenAI's own Python. Each line in is a load, and each line out is its report,
with the figures of `ropewalk bench --json`. The first line out is the version."""

import itertools
import json
import random
import statistics
import sys
import time
from typing import Any

import numpy as np
import openvino
import openvino_genai


def measure(pipeline: Any, load: dict[str, Any]) -> dict[str, Any]:
    config = openvino_genai.GenerationConfig(max_new_tokens=load["output_tokens"], ignore_eos=True)
    draw = random.Random(load["seed"])
    prompts = [
        np.array([draw.choices(load["prompt_ids"], k=load["prompt_tokens"])], np.int64)
        for _ in range(load["clients"])
    ]
    start = time.perf_counter()
    streams = [pipeline.add_request(i, openvino.Tensor(p), config) for i, p in enumerate(prompts)]
    times: list[list[float]] = [[] for _ in streams]
    while pipeline.has_non_finished_requests():
        pipeline.step()
        now = time.perf_counter() - start
        for stream, arrivals in zip(streams, times, strict=True):
            while stream.can_read():
                arrivals += [now for output in stream.read().values() for _ in output.generated_ids]
    if any(len(arrivals) != load["output_tokens"] for arrivals in times):
        raise RuntimeError("an answer has too few tokens")
    gaps = [later - earlier for each in times for earlier, later in itertools.pairwise(each)]
    first = statistics.median(each[0] for each in times)
    return {
        "prompt_tokens": load["clients"] * load["prompt_tokens"],
        "output_tokens": load["clients"] * load["output_tokens"],
        "prefill_tokens_per_second": load["prompt_tokens"] / first,
        "decode_tokens_per_second": 1 / statistics.mean(gaps) if gaps else None,
        "output_tokens_per_second": sum(map(len, times)) / max(each[-1] for each in times),
        "time_between_tokens_ms": 1000 * float(np.percentile(gaps, 99)) if gaps else None,
        "latency_ms": 1000 * statistics.median(each[-1] for each in times),
    }


def main() -> None:
    path, threads = sys.argv[1:]
    scheduler = openvino_genai.SchedulerConfig()
    scheduler.cache_size = 1  # GB
    properties = {"INFERENCE_NUM_THREADS": int(threads)}
    pipeline = openvino_genai.ContinuousBatchingPipeline(path, scheduler, "CPU", properties)
    print(json.dumps({"version": openvino_genai.__version__}), flush=True)
    for line in sys.stdin:
        print(json.dumps(measure(pipeline, json.loads(line))), flush=True)


if __name__ == "__main__":
    main()
