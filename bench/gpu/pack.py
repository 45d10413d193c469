"""Packs a finished build as BUILD/gpu-bundle.tar.xz, for a machine that has no build packages."""

import argparse
import importlib.metadata
import json
import lzma
import re
import shlex
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
MOST_BYTES = 50 << 20
# Four files hold the same kernels, so the window spans them all.
COMPRESSION = [{"id": lzma.FILTER_LZMA2, "preset": 1, "dict_size": 128 << 20}]
PLUGIN = "lib/ropewalk/libropewalk_cuda.so"
PROGRAMS = "ropewalk", "gpu_test", "gpu_bench", "simt_test", "simt_bench", "libsimt_plugin.so"
SOURCES = (
    *("LICENSE", "pyproject.toml", "bench/make_shapes.py", "bench/comparison/*.py"),
    *("bench/gpu/*.py", "tests/e2e/**/*.py", "tests/simt/include/*.h"),
    *("kernels/**/*.h", "kernels/**/*.inc", "kernels/cuda/model/*.cu"),
)
PYTHON_PACKAGES = "ropewalk", "gguf"
# NVIDIA's libraries and driver need the machine's own of these, which may be newer than ours.
SYSTEM_LIBRARY = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|pthread|resolv|stdc\+\+|gcc_s))\.so")
LAUNCHER = """#!/bin/sh
here=$(cd "$(dirname "$0")" && pwd)
PYTHONPATH="$here/bench:$here/python${{PYTHONPATH:+:$PYTHONPATH}}" exec python3 -m gpu.{} "$@"
"""


def output(*command: object) -> str:
    return subprocess.check_output([str(word) for word in command], text=True)


def copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, target)


def add_programs(build: Path, bundle: Path) -> None:
    for name in [PLUGIN, *(f"bin/{program}" for program in PROGRAMS)]:
        copy(build / name, bundle / name)
        output("strip", bundle / name)
        # An RPATH, unlike a RUNPATH, also serves the libraries' own needs. LD_LIBRARY_PATH would
        # reach Python and the sanitizer too.
        path = "$ORIGIN/.." if name == PLUGIN else "$ORIGIN/../lib"
        output("patchelf", "--force-rpath", "--set-rpath", path, bundle / name)
        for library, found in re.findall(r"(\S+) => (/\S+)", output("ldd", build / name)):
            if not SYSTEM_LIBRARY.match(library):
                copy(Path(found), bundle / "lib" / library)


def add_recipe(build: Path, bundle: Path, program: str, kernel_target: str) -> None:
    """What variants.py needs to compile a kernel as the build did, and to relink the program."""
    steps = output("ninja", "-C", build, "-t", "commands", f"bin/{program}").splitlines()
    pattern = rf"{kernel_target}\.dir\S*/model/\w+\.cu\.o"
    kernel_steps = [step for step in steps if re.search(pattern, step)]
    compiles = [shlex.split(step) for step in kernel_steps if " -c " in step]
    kept = r"-O|-std|-D|-f|-X|--fmad|--expt"
    inputs = [word for word in shlex.split(steps[-1]) if re.fullmatch(r"[^/-].*\.[oa]", word)]
    needed = output("patchelf", "--print-needed", build / "bin" / program).split()
    recipe = {
        "flags": [word for word in compiles[0] if re.match(kept, word) and "forward" not in word],
        "kernels": [Path(words[words.index("-c") + 1]).name for words in compiles],
        "inputs": [Path(name).name for name in inputs],
        "libraries": [name for name in needed if not SYSTEM_LIBRARY.match(name)],
    }
    folder = bundle / "link" / program
    for name in inputs:
        copy(build / name, folder / Path(name).name)
    (folder / "recipe.json").write_text(json.dumps(recipe, indent=1))


def add_scripts(bundle: Path) -> None:
    for pattern in SOURCES:
        for path in ROOT.glob(pattern):
            copy(path, bundle / path.relative_to(ROOT))
    for package in PYTHON_PACKAGES:
        for file in importlib.metadata.files(package) or []:
            if file.parts[0] != ".." and file.suffix != ".pyc":
                copy(Path(file.locate()), bundle / "python" / file)
    for name in "run", "variants":
        (bundle / f"{name}.sh").write_text(LAUNCHER.format(name))
        (bundle / f"{name}.sh").chmod(0o755)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, metavar="BUILD")
    build = parser.parse_args().build.resolve()
    if not (build / PLUGIN).exists():
        raise SystemExit("this build has no CUDA plug-in; put nvcc 12 or later on the path")
    archive = build / "gpu-bundle.tar.xz"
    with tempfile.TemporaryDirectory() as scratch:
        bundle = Path(scratch, "gpu-bundle")
        add_programs(build, bundle)
        add_recipe(build, bundle, "gpu_bench", "ropewalk_cuda_model")
        add_recipe(build, bundle, "simt_bench", "ropewalk_simt")
        add_scripts(bundle)
        with (
            lzma.open(archive, "w", filters=COMPRESSION) as file,
            tarfile.open(fileobj=file, mode="w|") as tar,
        ):
            tar.add(bundle, bundle.name)
    size = archive.stat().st_size
    print(f"{archive} has {size / 2**20:.1f} MiB")
    if size >= MOST_BYTES:
        raise SystemExit(f"that is over {MOST_BYTES >> 20} MiB; build for fewer GPU architectures")


if __name__ == "__main__":
    main()
