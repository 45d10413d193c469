"""Starts each side's server with the same settings, and runs the programs that measure them."""

import functools
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import ropewalk

from .model_file import ModelFile, id_list
from .results import IK, LLAMA_SERVER, OURS
from .workloads import DECODE, PREFILL, Load

HOST = "127.0.0.1"
START_SECONDS = 600
STOP_SECONDS = 10
REQUEST_SECONDS = 3600

OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))

# Settings that a shell happens to hold must not reach either side.
ENVIRONMENT = {
    name: value
    for name, value in os.environ.items()
    if not name.startswith(("ROPEWALK_", "LLAMA_ARG_", "OPENAI_")) or name == "ROPEWALK_CUDA_PLUGIN"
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
    ropewalk_args: list[str] = field(default_factory=list)
    ik_bin: Path = Path()
    openvino_python: Path = Path()
    device: str = "cpu"


@dataclass(frozen=True)
class Server:
    pid: int
    address: str
    bench_flags: list[str]
    facts: dict[str, Any]
    first_token_seconds: float  # from the start of the process
    url: str  # of its HTTP port

    def connect(self) -> ropewalk.Client:
        return _connect(self.address)

    def peak_resident_bytes(self) -> int:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", status)[0])


def _connect(address: str) -> ropewalk.Client:
    return ropewalk.Client(address, channel_options={"grpc.enable_http_proxy": 0})


def open_url(request: str | urllib.request.Request, timeout: float) -> Any:
    return OPENER.open(request, timeout=timeout)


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


def _ask_for_a_token(url: str, model: ModelFile) -> None:
    body: dict[str, Any] = {"prompt": model.prompt_ids[:16], "max_tokens": 1, "temperature": 0}
    body["logit_bias"] = {model.prompt_ids[0]: 100}  # so that the answer is whole UTF-8
    headers = {"Content-Type": "application/json"}
    request = urllib.request.Request(f"{url}/v1/completions", json.dumps(body).encode(), headers)
    with open_url(request, REQUEST_SECONDS) as response:
        response.read()


@contextmanager
def _serving(
    command: Sequence[object], model: ModelFile, port: int, ready_path: str
) -> Iterator[tuple[int, float]]:
    """Yields the process id, and the seconds that it took to give its first token."""
    url = f"http://{HOST}:{port}"
    words = [str(word) for word in command]
    with tempfile.NamedTemporaryFile() as log:
        start = time.monotonic()
        process = subprocess.Popen(
            words, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=ENVIRONMENT
        )
        try:
            deadline = start + START_SECONDS
            while not _answers(url + ready_path):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{' '.join(words)} did not start")
                time.sleep(0.005)
            _ask_for_a_token(url, model)
            yield process.pid, time.monotonic() - start
        except Exception:
            print(Path(log.name).read_text(errors="replace")[-2000:], file=sys.stderr)
            raise
        finally:
            process.terminate()
            try:
                process.wait(STOP_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()


@contextmanager
def serve_ropewalk(
    settings: Settings,
    model: ModelFile,
    clients: int,
    flags: Sequence[object] = (),
    speculates: bool = False,
) -> Iterator[Server]:
    grpc_port, http_port = _free_ports(2)
    kv_bytes = clients * settings.context * model.kv_bytes_per_token
    command = [
        *(settings.ropewalk, "serve", model.path),
        *("--device", settings.device),
        *("--host", HOST, "--grpc-port", grpc_port, "--http-port", http_port),
        *("--threads", settings.threads, "--max-context", settings.context),
        *(("--kv-cache-size", kv_bytes) if kv_bytes else ("--max-sequences", clients)),
        # Random weights repeat themselves, which would flatter it.
        *(() if speculates else ("--prompt-lookup", "off", "--draft-model", "none")),
        *settings.ropewalk_args,
        *flags,
    ]
    address = f"{HOST}:{grpc_port}"
    with _serving(command, model, http_port, "/readyz") as (pid, seconds):
        with _connect(address) as client:
            info = client.server_info()
        facts = {"description": f"{info.version}; {info.simd_target}"}
        yield Server(
            pid, address, ["--server", address], facts, seconds, f"http://{HOST}:{http_port}"
        )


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
def _serve_like_llama(
    folder: Path, settings: Settings, model: ModelFile, clients: int, flags: Sequence[object]
) -> Iterator[Server]:
    (port,) = _free_ports(1)
    command = [
        *(folder / "llama-server", "--model", model.path),
        *("--host", HOST, "--port", port, "--n-gpu-layers", 0, "--no-warmup"),
        *("--threads", settings.threads, "--threads-batch", settings.threads),
        *("--parallel", clients, "--ctx-size", clients * settings.context, "--flash-attn", "on"),
        *flags,
    ]
    build = _llama_version(folder), _llama_instruction_set(folder)
    facts = {"description": "; ".join(filter(None, build))}
    with _serving(command, model, port, "/health") as (pid, seconds):
        url = f"http://{HOST}:{port}"
        yield Server(pid, f"{HOST}:{port}", ["--openai", url], facts, seconds, url)


# Where no prompt comes twice, saving them would only cost time.
SAVES_NO_PROMPTS = ("--cache-ram", 0)


def serve_llama(
    settings: Settings, model: ModelFile, clients: int, flags: Sequence[object] = SAVES_NO_PROMPTS
) -> AbstractContextManager[Server]:
    flags = [*flags, *settings.llama_server_args]
    return _serve_like_llama(settings.llama_bin, settings, model, clients, flags)


@functools.cache
def _ik_gains_from_repacking(folder: Path, path: Path, threads: int) -> bool:
    plain, repacked = (
        _llama_bench(folder, path, threads, "-r", 2, "-n", 0, "-rtr", on)[0] for on in (0, 1)
    )
    return bool(repacked["avg_ts"] > plain["avg_ts"])


def serve_ik(settings: Settings, model: ModelFile, clients: int) -> AbstractContextManager[Server]:
    repacks = _ik_gains_from_repacking(settings.ik_bin, model.path, settings.threads)
    flags = [*SAVES_NO_PROMPTS, *["--run-time-repack"] * repacks]
    return _serve_like_llama(settings.ik_bin, settings, model, clients, flags)


SERVERS: dict[str, Callable[[Settings, ModelFile, int], AbstractContextManager[Server]]] = {
    OURS: serve_ropewalk,
    LLAMA_SERVER: serve_llama,
    IK: serve_ik,
}


def run_bench(
    settings: Settings, server: Server, model: ModelFile, load: Load, seed: int, *flags: object
) -> dict[str, Any]:
    command = [
        *(settings.ropewalk, "bench", *server.bench_flags, "--json", "--seed", seed, "--warmup", 0),
        *("--clients", load.clients, "--requests", load.clients * settings.repeats),
        *("--prompt-tokens", load.prompt_tokens, "--output-tokens", load.output_tokens),
        *("--prompt-ids", id_list(model.prompt_ids), "--timeout", REQUEST_SECONDS),
        *(("--ban-ids", id_list(model.banned_ids)) if model.banned_ids else ()),
        *flags,
    ]
    return dict(json.loads(run(command).stdout))


def _llama_bench(folder: Path, path: Path, threads: int, *flags: object) -> Any:
    command = [
        *(folder / "llama-bench", "-m", path, "-o", "json", "-ngl", 0, "-fa", 1),
        *("-t", threads, "-p", PREFILL.prompt_tokens, *flags),
    ]
    printed = run(command).stdout
    # ik_llama.cpp reports its repacking on the same stream.
    return json.loads(re.sub(r"={5,}.*", "", printed))


def run_llama_bench(
    folder: Path, settings: Settings, model: ModelFile, *variants: Sequence[object]
) -> dict[str, dict[str, Any]]:
    """The best row for prefill and for decode, of one run with each of the variants' flags."""
    common = ("-r", settings.repeats, "-n", DECODE.output_tokens)
    rows = [
        row
        for flags in variants
        for row in _llama_bench(folder, model.path, settings.threads, *common, *flags)
    ]
    rows.sort(key=lambda row: row["avg_ts"])
    return {"prefill" if row["n_prompt"] else "decode": row for row in rows}
