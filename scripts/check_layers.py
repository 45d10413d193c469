"""Checks that folders are layers: each is small, has its own namespace, and includes only downward.

With --cycles it prints the folders that no order can satisfy, and the includes to blame.
"""

import argparse
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from posixpath import dirname

# Lowest first. A file may include from its own folder and from earlier ones.
LAYERS = [
    "base",
    "kernels/numeric",
    "kernels/quant",
    "kernels/ops",
    "kernels/ops/tensor",
    "kernels",
    "kernels/cpu/simd",
    "kernels/cpu/model",
    "kernels/cpu/tensor",
    "kernels/cpu",
    "kernels/cuda/common",
    "kernels/cuda/model",
    "kernels/cuda/tensor",
    "kernels/cuda",
    "kernels/discovery",
    "runtime/formats",
    "runtime/quantize",
    "runtime/check",
    "runtime/nn",
    "runtime/models",
    "runtime/hub",
    "runtime/kv/store",
    "runtime/kv",
    "runtime/engine",
    "runtime/text/tokenizer",
    "runtime/text/jinja",
    "runtime/text/grammar",
    "runtime/text/chat",
    "runtime/tensor",
    "runtime/tensor/ops",
    "runtime/tensor/devices",
    "runtime/tensor/graph",
    "client/cpp",
    "client/cpp/tensor",
    "client/cpp/bench",
    "client/cpp/cli",
    "server/metrics",
    "server/access",
    "server/registry",
    "server/api",
    "server/net",
    "server/http",
    "server/rest",
    "server/openai",
    "server/anthropic",
    "server/grpc",
    "server/tensor",
    "server/kserve",
    "server",
    "server/cli",
]
# The folders whose namespace does not follow from their path, such as those with installed headers.
NAMESPACES = {
    "base": "ropewalk",
    # Five are inline, since their names are everyday words. Their symbols are still their own.
    "kernels/numeric": "ropewalk::inline numeric",
    "kernels/quant": "ropewalk::inline quant",
    "kernels/ops": "ropewalk::inline ops",
    "kernels/ops/tensor": "ropewalk::tensor::inline portable",
    "kernels/cuda/common": "ropewalk::kernels::cuda::inline common",
    "kernels/cpu/tensor": "ropewalk::kernels::cpu::tensors",
    "kernels/cuda/tensor": "ropewalk::kernels::cuda::tensors",
    "runtime/text/tokenizer": "ropewalk::text",
    "runtime/text/jinja": "ropewalk::jinja",
    "runtime/text/grammar": "ropewalk::grammar",
    "runtime/text/chat": "ropewalk::chat",
    "server/grpc": "ropewalk::server::rpc",
    "server/tensor": "ropewalk::server::tensors",
    "client/cpp": "ropewalk",
    "client/cpp/bench": "ropewalk::bench",
    "client/cpp/cli": "ropewalk::cli",
    "client/cpp/tensor": "ropewalk::remote",
}
# Code that is compiled once for each instruction set fills in this folder's table, so it is all in
# one namespace for each set, under this folder's.
SIMD = "kernels/cpu/simd"
ROOTS = ("base", "kernels", "runtime", "client/cpp", "server")
SUFFIXES = (".h", ".cc", ".cu", ".inc")
MAX_FILES = 40

INCLUDE = re.compile(r'^#include "(.+?)"', re.MULTILINE)
FORWARD_DECLARATIONS = re.compile(r"namespace [\w: ]+ \{(\s*(class|struct|extern) [^;{]+;)+\s*\}")
NAMESPACE = re.compile(r"^namespace ([\w: ]+) \{", re.MULTILINE)

Sources = Mapping[str, str]  # text by path


def namespace_of(folder: str) -> str:
    inner = [part for part in folder.split("/") if part != "runtime"]
    return NAMESPACES.get(folder, "::".join(["ropewalk", *inner]))


def read_sources(root: Path) -> Sources:
    paths = (path for top in ROOTS for path in (root / top).rglob("*") if path.suffix in SUFFIXES)
    return {path.relative_to(root).as_posix(): path.read_text() for path in sorted(paths)}


def includes(sources: Sources) -> Iterator[tuple[str, str]]:
    """Each file with each header that it takes from another source folder."""
    for path, text in sources.items():
        for header in INCLUDE.findall(text):
            if header in sources and dirname(header) != dirname(path):
                yield path, header


def foreign_namespaces(path: str, text: str) -> Iterator[str]:
    own = namespace_of(dirname(path))
    for name in NAMESPACE.findall(FORWARD_DECLARATIONS.sub("", re.sub(r"//.*", "", text))):
        if name not in (own, namespace_of(SIMD) + "::HWY_NAMESPACE"):
            yield f"{path} opens namespace {name}, but its folder's is {own}"


def problems(sources: Sources, layers: Sequence[str]) -> Iterator[str]:
    rank = {folder: i for i, folder in enumerate(layers)}
    sizes = Counter(map(dirname, sources))
    for folder, size in sizes.items():
        if folder not in rank:
            yield f"{folder} is missing from LAYERS in scripts/check_layers.py"
        if size > MAX_FILES:
            yield f"{folder} has {size} source files; split it, to at most {MAX_FILES}"
    yield from (f"{name} is in LAYERS, but has no sources" for name in layers if name not in sizes)
    for path, header in includes(sources):
        if rank.get(dirname(header), -1) > rank.get(dirname(path), len(layers)):
            yield f"{path} includes {header}, which is in a higher layer"
    for path, text in sources.items():
        yield from foreign_namespaces(path, text)


def cycles(sources: Sources) -> Iterator[str]:
    """Breaks the shortest cycle at its fewest includes, until none is left."""
    edges: dict[tuple[str, str], list[str]] = defaultdict(list)
    for path, header in includes(sources):
        edges[dirname(path), dirname(header)].append(f"\n  {path} includes {header}")
    while True:
        walks = {edge: list(edge) for edge in edges}  # the shortest, by its two ends
        pending = list(walks.values())
        for walk in pending:
            if walk[0] == walk[-1]:
                break
            for start, end in edges:
                if start == walk[-1] and (walk[0], end) not in walks:
                    pending.append(walks.setdefault((walk[0], end), [*walk, end]))
        else:
            return
        weakest = min(zip(walk, walk[1:], strict=False), key=lambda edge: len(edges[edge]))
        yield " -> ".join(walk) + "".join(edges.pop(weakest))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cycles", action="store_true")
    sources = read_sources(Path(__file__).parents[1])
    found = list(cycles(sources) if parser.parse_args().cycles else problems(sources, LAYERS))
    for problem in found:
        print(problem)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
