"""The lint of the C++ folders, and the layers of the Python client."""

import ast
import graphlib
from pathlib import Path

import pytest

from scripts.check_layers import MAX_FILES, SIMD, cycles, namespace_of, problems

PACKAGE = Path(__file__).parents[3] / "client/python/src/ropewalk"
LAYERS = ["base", "runtime/low", "runtime/high"]
TREE = {
    "base/a.h": "namespace ropewalk {\n}\n",
    "runtime/low/b.h": '#include "base/a.h"\nnamespace ropewalk::low {\n}\n',
    "runtime/low/simd.cc": f"namespace {namespace_of(SIMD)}::HWY_NAMESPACE {{\n}}\n",
    "runtime/high/c.h": '#include "runtime/low/b.h"\n'
    "namespace grpc {\nclass Channel;  // heavy\n}\n"
    "namespace ropewalk::high {\nnamespace {\n}\n}\n",
    **{f"runtime/high/{i}.cc": "" for i in range(MAX_FILES - 1)},
}


def test_a_layered_tree_passes():
    assert [*problems(TREE, LAYERS), *cycles(TREE)] == []


@pytest.mark.parametrize(
    ("path", "text", "message"),
    [
        ("base/x.cc", '#include "runtime/low/b.h"', "base/x.cc includes runtime/low/b.h"),
        ("runtime/low/inner/x.h", "", "runtime/low/inner is missing"),
        ("runtime/high/x.cu", "", "runtime/high has 41 source files"),
        ("runtime/low/x.h", "namespace ropewalk {\n}", "opens namespace ropewalk, but"),
        ("base/x.h", "namespace ropewalk::low {\nclass A;\nclass B {};\n}", "ropewalk::low, but"),
    ],
)
def test_each_rule_can_fail(path, text, message):
    (problem,) = problems(TREE | {path: text}, LAYERS)
    assert message in problem


def test_a_folder_that_is_gone_leaves_the_list():
    assert list(problems(TREE, [*LAYERS, "server"])) == ["server is in LAYERS, but has no sources"]


def test_a_cycle_is_blamed_on_its_fewest_includes():
    more = {
        "runtime/high/0.cc": '#include "runtime/low/b.h"',
        "runtime/low/b.cc": '#include "base/a.h"',
        "base/x.cc": '#include "runtime/high/c.h"',
    }
    (cycle,) = cycles(TREE | more)
    folders, *blamed = cycle.split("\n  ")
    assert set(folders.split(" -> ")) == set(LAYERS)
    assert blamed == ["base/x.cc includes runtime/high/c.h"]


def imported(path):
    """Also what is imported only for types, or inside a function."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and node.level:
            yield from [node.module] if node.module else (alias.name for alias in node.names)


def test_no_module_of_the_python_client_imports_itself_through_others():
    imports = {path.stem: set(imported(path)) for path in PACKAGE.glob("*.py")}
    assert "_wire" in imports["_client"]
    graphlib.TopologicalSorter(imports).prepare()
