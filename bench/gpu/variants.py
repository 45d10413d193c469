"""Builds variants of the kernels with nvcc alone, checks them, and times them side by side.

A variant is a folder of edited copies of files in kernels/cuda/model and kernels/cuda/common.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from comparison.tables import table

from .make_model import make
from .shapes import MODELS
from .suites import BIN, MODEL_FOLDER, ROOT
from .tables import Row, read_rows

SHIPPED = "shipped"


def call(command: list[Any], seconds: float | None = None) -> str:
    """Returns what it printed, and raises that if it fails."""
    words = [str(word) for word in command]
    try:
        done = subprocess.run(words, capture_output=True, text=True, timeout=seconds)
    except subprocess.TimeoutExpired:
        raise RuntimeError(f"it did not end within {seconds:.0f} s") from None
    if done.returncode != 0:
        raise RuntimeError(f"{words[0]} exited with {done.returncode}:\n{done.stderr[-3000:]}")
    return done.stdout


def build(variant: Path, folder: Path, simulated: bool, architecture: str) -> Path:
    parts = ROOT / "link" / ("simt_bench" if simulated else "gpu_bench")
    recipe = json.loads((parts / "recipe.json").read_text())
    sources = shutil.copytree(ROOT / "kernels", folder / "kernels") / "cuda"
    edited = [path for path in variant.iterdir() if path.suffix in (".cu", ".h")]
    if not edited:
        raise RuntimeError(f"{variant} has no .cu or .h file")
    for path in edited:
        places = [sources / part / path.name for part in ("model", "common")]
        original = next(filter(Path.exists, places), None)
        if original is None:
            raise RuntimeError(f"{path} stands for no file of kernels/cuda")
        shutil.copy(path, original)
    any_header = any(path.suffix == ".h" for path in edited)
    names = recipe["kernels"] if any_header else [path.name for path in edited]

    compiler: list[Any] = ["nvcc", f"-arch={architecture}"]
    flags = [*recipe["flags"], f"-I{folder}"]
    if simulated:
        compiler = ["g++"]
        flags += [f"-I{ROOT}/tests/simt/include", "-xc++"]
    model = sources / "model"
    commands = [[*compiler, *flags, "-c", model / n, "-o", folder / f"{n}.o"] for n in names]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(call, commands))

    # Objects come before the archives, so their kernels take the place of the shipped ones.
    objects = [*folder.glob("*.o"), *(parts / name for name in recipe["inputs"])]
    libraries = [f"-L{ROOT}/lib", *(f"-l:{name}" for name in recipe["libraries"]), "-ldl"]
    paths = ["--disable-new-dtags", f"-rpath={ROOT}/lib"]
    options = [word for path in paths for word in ("-Xlinker", path)]
    call([*compiler, *objects, *libraries, *options, "-o", folder / "bench"])
    return folder / "bench"


def comparison(results: dict[str, list[Row]]) -> str:
    times = {
        name: {(row["step"], row["kernel"]): row["seconds"] for row in rows if "step" in row}
        for name, rows in results.items()
    }
    lines = []
    for key, shipped in times.pop(SHIPPED).items():
        ratios = [f"{each[key] / shipped:.3f}" if key in each else "" for each in times.values()]
        lines.append([*key, f"{shipped * 1e6:,.1f} us", *ratios])
    card = next(row["card"] for row in results[SHIPPED] if "card" in row)
    return f"Times on {card}, as ratios to the shipped kernels'.\n\n" + table(
        ("Step", "Kernel", *results), lines
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="variants.sh", description=__doc__)
    parser.add_argument("out", type=Path, metavar="OUT", help="a folder for variants.md")
    parser.add_argument("variants", nargs="+", type=Path, metavar="VARIANT")
    parser.add_argument("--model", choices=MODELS, default="8b-q4_k_m")
    parser.add_argument("--steps", default=".*", help="as for gpu_bench")
    parser.add_argument("--kernels", default=".*", help="as for gpu_bench")
    parser.add_argument("--arch", default="native", help="as for nvcc")
    parser.add_argument("--limit", type=float, default=90, help="seconds for each timing")
    parser.add_argument("--simulated", action="store_true", help="use g++ and the simulator")
    args = parser.parse_args()
    flags = ["--check", "--steps", args.steps, "--kernels", args.kernels]
    flags += ["--small"] * args.simulated

    results, errors = {}, {}
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(os.cpu_count()) as pool:
        builds = {
            str(variant): pool.submit(
                build, variant, Path(scratch, str(i)), args.simulated, args.arch
            )
            for i, variant in enumerate(args.variants)
        }
        model = make(args.model, MODEL_FOLDER)
        programs = {SHIPPED: BIN / ("simt_bench" if args.simulated else "gpu_bench")}
        for name, built in builds.items():
            try:
                programs[name] = built.result()
            except (OSError, RuntimeError) as error:
                errors[name] = f"{name} was not built: {error}\n"
        for name, program in programs.items():
            try:
                results[name] = read_rows(call([program, "time", model, *flags], args.limit))
            except RuntimeError as error:
                errors[name] = f"{name} was built, but not timed: {error}\n"

    text = "\n".join([*errors.values(), comparison(results) if SHIPPED in results else ""])
    args.out.mkdir(parents=True, exist_ok=True)
    (args.out / "variants.md").write_text(text)
    print(text)
    sys.exit(1 if errors else 0)


if __name__ == "__main__":
    main()
