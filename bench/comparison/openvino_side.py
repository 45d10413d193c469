"""OpenVINO GenAI is a library, so a worker holds it and times it from inside."""

import json
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from .model_file import ModelFile
from .sides import ENVIRONMENT
from .workloads import Load

Measure = Callable[[Load, int], dict[str, Any]]  # takes a seed too

# It can send telemetry.
NO_NETWORK = ("unshare", "--map-root-user", "--net")
WORKER = Path(__file__).with_name("openvino_worker.py")


@contextmanager
def run_openvino(python: Path, model: ModelFile, threads: int) -> Iterator[tuple[str, Measure]]:
    """Yields its version too."""
    command = [*NO_NETWORK, str(python), "-I", str(WORKER), str(model.path), str(threads)]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=ENVIRONMENT) as worker:

        def answer() -> dict[str, Any]:
            for line in worker.stdout or ():
                if line.startswith("{"):  # the library prints its progress there too
                    return dict(json.loads(line))
            raise RuntimeError(f"OpenVINO GenAI ended while it ran {model.path.name}")

        def measure(load: Load, seed: int) -> dict[str, Any]:
            request = asdict(load) | {"seed": seed, "prompt_ids": model.prompt_ids}
            print(json.dumps(request), file=worker.stdin, flush=True)
            return answer()

        try:
            yield answer()["version"], measure
        finally:
            worker.terminate()
