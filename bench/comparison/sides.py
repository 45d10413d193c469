"""Starts each side's server with the same settings, and runs the programs that measure them."""

import json
import os
import re
import socket
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ropewalk

from .model_file import ModelFile, id_list
from .workloads import WORKLOADS, Workload

HOST = "127.0.0.1"
START_SECONDS = 600
STOP_SECONDS = 10
REQUEST_SECONDS = 3600

# Settings that a shell happens to hold must not reach either side.
ENVIRONMENT = {
    name: value
    for name, value in os.environ.items()
    if not name.startswith(("ROPEWALK_", "LLAMA_ARG_", "OPENAI_"))
} | {"no_proxy": HOST, "no_grpc_proxy": HOST}


@dataclass(frozen=True)
class Settings:
    ropewalk: Path
    llama_bin: Path
    threads: int
    context: int
    repeats: int
    llama_server_args: list[str]
    llama_bench_args: list[str]


@dataclass(frozen=True)
class Server:
    pid: int
    address: str
    bench_flags: list[str]
    facts: dict[str, Any]

    def connect(self) -> ropewalk.Client:
        return _connect(self.address)

    def peak_resident_bytes(self) -> int:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", status)[0])


def _connect(address: str) -> ropewalk.Client:
    return ropewalk.Client(address, channel_options={"grpc.enable_http_proxy": 0})


def open_url(request: str | urllib.request.Request, timeout: float) -> Any:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    return opener.open(request, timeout=timeout)


def run(command: Sequence[object], check: bool = True) -> subprocess.CompletedProcess[str]:
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, errors="replace", env=ENVIRONMENT)
    if check and done.returncode != 0:
        raise RuntimeError(f"{words[0]} exited with {done.returncode}:\n{done.stderr[-2000:]}")
    return done


def _free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [held.getsockname()[1] for held in sockets]


def _answers(url: str) -> bool:
    try:
        with open_url(url, timeout=5):
            return True
    except OSError:
        return False


@contextmanager
def _serving(command: Sequence[object], ready_url: str) -> Iterator[int]:
    """Yields the process id once the server is ready."""
    words = [str(word) for word in command]
    with tempfile.NamedTemporaryFile() as log:
        process = subprocess.Popen(
            words, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=ENVIRONMENT
        )
        try:
            deadline = time.monotonic() + START_SECONDS
            while not _answers(ready_url):
                if process.poll() is not None or time.monotonic() > deadline:
                    tail = Path(log.name).read_text(errors="replace")[-2000:]
                    raise RuntimeError(f"{' '.join(words)} did not start:\n{tail}")
                time.sleep(0.1)
            yield process.pid
        finally:
            process.terminate()
            try:
                process.wait(STOP_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()


@contextmanager
def serve_ropewalk(
    settings: Settings, model: ModelFile, clients: int, flags: Sequence[object] = ()
) -> Iterator[Server]:
    grpc_port, http_port = _free_ports(2)
    command = [
        *(settings.ropewalk, "serve", model.path),
        *("--device", "cpu", "--host", HOST, "--grpc-port", grpc_port, "--http-port", http_port),
        *("--threads", settings.threads, "--max-context", settings.context),
        *("--kv-cache-size", clients * settings.context * model.kv_bytes_per_token),
        *flags,
    ]
    address = f"{HOST}:{grpc_port}"
    with _serving(command, f"http://{HOST}:{http_port}/readyz") as pid:
        with _connect(address) as client:
            info, loaded = client.server_info(), client.list_models()[0]
        facts = {
            "version": info.version,
            "instruction_set": info.simd_target,
            "kv_pool_bytes": loaded.kv_cache_bytes,
        }
        yield Server(pid, address, ["--server", address], facts)


def _llama_version(folder: Path) -> str:
    printed = run([folder / "llama-server", "--version"])
    lines = (printed.stdout + printed.stderr).splitlines()
    parts = [line for line in lines if line.startswith(("version:", "built with"))]
    # A build from a source archive knows no commit, but its library is still numbered.
    parts += [f"ggml {path.name.split('.so.')[1]}" for path in folder.glob("libggml.so.*.*")]
    return ", ".join(parts).removeprefix("version: ")


def _llama_instruction_set(folder: Path) -> str:
    # Only a verbose server says what it was built for. This one then ends, for want of a model.
    flags = ("--verbose", "--model", os.devnull, "--host", HOST, "--port", *_free_ports(1))
    printed = run([folder / "llama-server", *flags], check=False)
    pattern = r"\b((?:AVX|AMX|NEON|SVE|SSE|DOTPROD|MATMUL)\w*) = 1"
    return " ".join(dict.fromkeys(re.findall(pattern, printed.stdout + printed.stderr)))


@contextmanager
def serve_llama(
    settings: Settings, model: ModelFile, clients: int, saves_prompts: bool = False
) -> Iterator[Server]:
    (port,) = _free_ports(1)
    command = [
        *(settings.llama_bin / "llama-server", "--model", model.path),
        *("--host", HOST, "--port", port, "--n-gpu-layers", 0),
        *("--threads", settings.threads, "--threads-batch", settings.threads),
        *("--parallel", clients, "--ctx-size", clients * settings.context, "--flash-attn", "on"),
        # Where no prompt comes twice, saving them would only cost it time.
        *(() if saves_prompts else ("--cache-ram", 0)),
        *settings.llama_server_args,
    ]
    facts = {
        "version": _llama_version(settings.llama_bin),
        "instruction_set": _llama_instruction_set(settings.llama_bin),
    }
    with _serving(command, f"http://{HOST}:{port}/health") as pid:
        yield Server(pid, f"{HOST}:{port}", ["--openai", f"http://{HOST}:{port}"], facts)


SERVERS: dict[str, Callable[[Settings, ModelFile, int], Any]] = {
    "ropewalk": serve_ropewalk,
    "llama.cpp": serve_llama,
}


def run_bench(
    settings: Settings, server: Server, model: ModelFile, workload: Workload, seed: int
) -> dict[str, Any]:
    command = [
        *(settings.ropewalk, "bench", *server.bench_flags, "--json", "--seed", seed, "--warmup", 0),
        *("--clients", workload.clients, "--requests", workload.clients * settings.repeats),
        *("--prompt-tokens", workload.prompt_tokens, "--output-tokens", workload.output_tokens),
        *("--prompt-ids", id_list(model.prompt_ids), "--timeout", REQUEST_SECONDS),
        *(("--ban-ids", id_list(model.banned_ids)) if model.banned_ids else ()),
    ]
    return dict(json.loads(run(command).stdout))


def run_llama_bench(
    settings: Settings, model: ModelFile, workloads: list[str]
) -> dict[str, dict[str, Any]]:
    """Returns llama-bench's row for each of `workloads` that it can run."""
    prompt = WORKLOADS["prefill"].prompt_tokens if "prefill" in workloads else 0
    output = WORKLOADS["decode"].output_tokens if "decode" in workloads else 0
    if not prompt and not output:
        return {}
    command = [
        *(settings.llama_bin / "llama-bench", "-m", model.path, "-o", "json", "-ngl", 0, "-fa", 1),
        *("-t", settings.threads, "-r", settings.repeats, "-p", prompt, "-n", output),
        *settings.llama_bench_args,
    ]
    rows = json.loads(run(command).stdout)
    return {"prefill" if row["n_prompt"] else "decode": row for row in rows}
