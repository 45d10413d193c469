"""Every general op on every type, on the CPU and under the SIMT executor."""

import itertools
import re
import zlib
from pathlib import Path

import numpy as np
import pytest
import ropewalk

from tests.e2e.tensor.ops import elementwise_cases, movement_cases, reduction_cases  # noqa: F401
from tests.e2e.tensor.ops.values import CASES, REFUSED, TYPES, assert_matches, merge, type_of

ROOT = Path(__file__).parents[4]
DEVICES = ["cpu:0", "cuda:0"]


def check_in_one_call(ops, op, cases, device):
    results = ops.numpy(*(ops.apply(op, *case.inputs, **case.options) for case in cases))
    for case, result in zip(cases, results if len(cases) > 1 else [results], strict=True):
        several = isinstance(case.expected, list)
        pairs = zip(result, case.expected, strict=True) if several else [(result, case.expected)]
        try:
            with np.errstate(all="ignore"):
                for actual, expected in pairs:
                    assert_matches(actual, expected, case.ulps)
        except AssertionError as error:
            error.add_note(f"on {device}, in the case {case}")
            raise


@pytest.mark.parametrize("op", sorted(CASES))
def test_matches_numpy(ops_client, op):
    accepted = []
    for name in TYPES:
        rng = np.random.default_rng(zlib.crc32(f"{op} {name}".encode()))
        with np.errstate(all="ignore"):
            cases = list(CASES[op](op, rng, name))
        accepted += [case for case in cases if case.expected is not REFUSED]
        for case in [case for case in cases if case.expected is REFUSED][:2]:
            for device in DEVICES:
                with pytest.raises(ropewalk.InvalidArgumentError, match=op):
                    ops_client.apply(op, *case.inputs, device=device, **case.options)
    assert len(accepted) >= 24
    for device in DEVICES:
        for first in range(0, len(accepted), 50):
            check_in_one_call(
                ops_client.op_list(device=device), op, accepted[first : first + 50], device
            )


def test_every_pair_of_types_promotes_as_in_nx(ops_client):
    ones = {name: ops_client.apply("constant", shape=[], type=name, scalar=1) for name in TYPES}
    pairs = list(itertools.product(TYPES, TYPES))
    ops = ops_client.op_list()
    sums = ops.numpy(*(ops.apply("add", ones[a], ones[b]) for a, b in pairs))
    assert [(type_of(x), x) for x in sums] == [(merge(a, b), 2) for a, b in pairs]


def test_every_op_in_the_table_has_a_test():
    """Another test keeps the page's tables equal to the server's."""
    page = (ROOT / "docs" / "tensor-ops.md").read_text()
    table = set(re.findall(r"^\| `(\w+)` \|", page[page.index("## Reference") :], re.M))
    assert set(CASES) < table
    tests = "".join(path.read_text() for path in (ROOT / "tests" / "e2e").rglob("test_*.py"))
    assert [op for op in table - set(CASES) if f'"{op}"' not in tests] == []


@pytest.mark.parametrize(
    ("op", "options", "oracle"),
    [
        ("negate", {}, np.negative),
        ("transpose", {}, np.transpose),
        ("reverse", {"axes": [1]}, np.fliplr),
        ("sum", {"axes": [0]}, lambda x: x.sum(0, np.int32)),
        ("sum", {"axes": [1]}, lambda x: x.sum(1, np.int32)),
        ("argmin", {"axis": 1}, lambda x: x.argmin(1).astype(np.int32)),
        ("argsort", {"axis": 1}, lambda x: x.argsort(1, stable=True).astype(np.int32)),
        ("window_max", {"window_dimensions": [1, 2]}, lambda x: np.maximum(x[:, 1:], x[:, :-1])),
    ],
)
def test_work_that_is_cut_into_turns_and_threads(ops_client, op, options, oracle):
    x = np.random.default_rng(1).integers(-9999, 9999, (53, 20011), np.int32)
    assert_matches(ops_client.apply(op, x, device="cpu", **options).numpy(), oracle(x))


@pytest.mark.parametrize(
    "dtype", [np.float16, np.float32, np.float64, np.int8, np.uint32, np.int64]
)
def test_long_rows_with_ties_and_nans_are_sorted_and_searched(ops_client, dtype):
    def apply(op, **options):
        return ops_client.apply(op, x, device="cpu", axis=1, **options).numpy()

    random = np.random.default_rng(1)
    x = (random.integers(-9999, 9999, (3, 140_001)) * 3).astype(dtype)
    if x.dtype.kind == "f":
        x[1:, ::7] *= 0  # of both signs
        x[2, [600, 70_000, 140_000]] = [np.nan, -np.nan, np.nan]
    last = x.shape[1] - 1
    np.testing.assert_array_equal(apply("argsort"), x.argsort(1, stable=True))
    backwards = last - np.fliplr(np.fliplr(x).argsort(1, stable=True))
    np.testing.assert_array_equal(apply("argsort", direction="desc"), backwards)
    for op in "argmax", "argmin":
        search = getattr(np, op)
        np.testing.assert_array_equal(apply(op), search(x, 1))
        np.testing.assert_array_equal(apply(op, tie_break="high"), last - search(np.fliplr(x), 1))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_a_search_finds_the_extreme_of_any_three_special_values(ops_client, dtype):
    sizes = [0, np.finfo(dtype).smallest_subnormal, 1, 2, np.inf, np.nan]
    x = np.array(list(itertools.product([*sizes, *np.negative(sizes)], repeat=3)), dtype)
    for op in "argmax", "argmin":
        found = ops_client.apply(op, x, device="cpu", axis=1).numpy()
        np.testing.assert_array_equal(found, getattr(np, op)(x, 1))


def test_a_fold_longer_than_one_launch(run):
    x = np.arange(1000, dtype=np.int64)
    assert run("reduce", x, 0, function=lambda x, total: x - total) == [500]


def test_sixteen_axes(run):
    x = np.arange(2**16, dtype=np.int32).reshape([2] * 16)
    assert_matches(run("transpose", x)[0], x.T)
    assert_matches(run("sum", x, axes=range(0, 16, 2))[0], x.sum((*range(0, 16, 2),), np.int32))


def test_f64_rounds_once_to_a_16_bit_float(run):
    """By way of the nearest f32, these would land on a tie and round down."""
    assert run("as_type", np.float64(1 + 2**-11 + 2**-40), type="f16") == [1 + 2**-10]
    assert run("as_type", np.float64(1 + 2**-8 + 2**-40), type="bf16") == [1 + 2**-7]
    assert run("as_type", np.int32(2**30 + 2**22 + 1), type="bf16") == [2.0**30 + 2**23]


def test_updates_may_be_smaller_than_the_slices(run):
    x = np.zeros((2, 3), np.int32)
    (result,) = run("indexed_put", x, np.array([[1]]), np.array([[7, 8]], np.int32))
    assert result.tolist() == [[0, 0, 0], [7, 8, 0]]


def test_operands_move_to_the_first_ones_device(ops_client):
    devices = [device.name for device in ops_client.list_devices()]
    for first in devices:
        for second in devices:
            a = ops_client.tensor([1, 2], device=first)
            result = ops_client.apply("subtract", a, ops_client.tensor([5, 9], device=second))
            assert (result.device, result.numpy().tolist()) == (first, [-4, -7])


@pytest.mark.parametrize(
    ("x", "options", "text"),
    [
        (np.int8(-3), {}, "s8[] -3"),
        (np.zeros((2, 0), np.uint8), {}, "u8[2, 0] []"),
        (
            np.array([[0.5, np.nan], [-np.inf, 2]], np.float16),
            {},
            "f16[2, 2] [[0.5, nan], [-inf, 2]]",
        ),
        (np.array([0.1 - 2j], np.complex64), {}, "c64[1] [0.1-2i]"),
        (np.arange(6).reshape(2, 3), {"limit": 4}, "s64[2, 3] [[0, 1, 2], [3, ...]]"),
        (np.arange(6).reshape(2, 3), {"limit": 3}, "s64[2, 3] [[0, 1, 2], ...]"),
    ],
)
def test_inspect(run, x, options, text):
    assert run("inspect", x, **options)[0].tobytes().decode() == text
