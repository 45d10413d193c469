"""dot, conv, linear and float matmul against NumPy and SciPy."""

import itertools

import numpy as np
import pytest
import scipy.signal

from tests.e2e.tensor.routines.numerics import (
    ACTIVATIONS,
    INEXACT,
    INTEGERS,
    TYPES,
    assert_close,
    assert_same,
    draw,
    draw_extreme,
    floating,
    for_types,
    wide,
)

SHAPES = [
    ((), ()),
    ((), (3,)),
    ((2, 3), ()),
    ((37,), (37,)),
    ((5, 1100), (1100,)),
    ((7,), (7, 3)),
    ((13, 70), (70, 67)),
    ((2, 3, 4), (5, 4, 2)),
    ((0, 3), (3, 2)),
    ((2, 0), (0, 3)),
]


def operands(rng, dtype, *shapes):
    return [(draw_extreme if dtype in INTEGERS else draw)(rng, s, dtype) for s in shapes]


def check_product(actual, oracle, a, b):
    if a.dtype.type in INTEGERS:
        with np.errstate(over="ignore"):
            assert_same(actual, np.asarray(oracle(a, b)))
    else:
        assert_close(actual, np.asarray(oracle(wide(a), wide(b))), a.dtype, steps=64)


@for_types(TYPES)
def test_dot_without_options_is_numpys(device, rng, dtype):
    for shapes in SHAPES:
        a, b = operands(rng, dtype, *shapes)
        check_product(device("dot", a, b), np.dot, a, b)


@for_types(TYPES)
def test_dot_takes_any_batch_and_contracted_axes(device, rng, dtype):
    for _ in range(12):
        batch, summed, left, right = (s[: rng.integers(3)] for s in ("ab", "cd", "ef", "gh"))
        sizes = dict(zip("abcdefgh", rng.integers(1, 4, 8), strict=True))
        x, y = ("".join(rng.permutation(list(batch + summed + own))) for own in (left, right))
        result = batch + "".join([c for c in x if c in left] + [c for c in y if c in right])
        a, b = operands(rng, dtype, *([sizes[c] for c in s] for s in (x, y)))
        actual = device(
            "dot",
            a,
            b,
            batch_axes1=[x.index(c) for c in batch],
            batch_axes2=[y.index(c) for c in batch],
            contract_axes1=[x.index(c) - len(x) for c in summed],
            contract_axes2=[y.index(c) for c in summed],
        )
        check_product(actual, lambda a, b, rule=f"{x},{y}->{result}": np.einsum(rule, a, b), a, b)


@for_types(TYPES)
def test_dot_of_several_blocks_in_each_orientation(cpu, rng, dtype):
    a, b = operands(rng, dtype, (101, 1030), (1030, 261))
    expected = np.dot(a, b) if dtype in INTEGERS else np.dot(wide(a), wide(b))
    for turn_a, turn_b in itertools.product((0, 1), repeat=2):
        x, y = a.T if turn_a else a, b.T if turn_b else b
        actual = cpu("dot", x, y, contract_axes1=[1 - turn_a], contract_axes2=[turn_b])
        check_product(actual, lambda *_: expected, a, b)


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        (np.uint8(200), np.int8(-100), np.int16(-20000)),
        (np.uint64(2**63 + 1), np.int8(-1), np.int64(2**63 - 1)),
        (np.int32(1 << 20), np.float16(2**-10), np.float16(1024)),
        (np.float64(1 + 2**-40), np.complex64(1j), np.complex128((1 + 2**-40) * 1j)),
    ],
)
def test_dot_promotes_its_operands(device, a, b, expected):
    assert_same(device("dot", a.reshape(1), b.reshape(1)), np.asarray(expected))


@for_types([*ACTIVATIONS, np.float64])
def test_nan_and_infinity_reach_only_their_own_sums(device, dtype):
    a = np.array([[np.inf, 1], [np.nan, 1], [1, 2], [np.inf, -np.inf]], dtype)
    b = np.array([[1, 0, -1], [1, 1, 1]], dtype)
    nan, inf = np.nan, np.inf
    expected = np.array([[inf, nan, -inf], [nan] * 3, [3, 2, 1], [nan, nan, -inf]])
    assert_close(device("dot", a, b), expected, dtype)
    assert_close(device("conv", a[:, None], b.T[:, None])[..., 0], expected, dtype)


def spread(array, steps):
    """Puts zeros between the elements of the spatial axes."""
    sizes = [(size - 1) * step + 1 for size, step in zip(array.shape[2:], steps, strict=True)]
    result = np.zeros((*array.shape[:2], *sizes), array.dtype)
    result[(..., *(slice(None, None, step) for step in steps))] = array
    return result


def correlate(x, kernel, strides, padding, input_dilation, kernel_dilation, groups, by_batch):
    x, kernel = spread(wide(x), input_dilation), spread(wide(kernel), kernel_dilation)
    if padding == "same":
        padding = [((size - 1) // 2, size // 2) for size in kernel.shape[2:]]
    x = np.pad(x, [(0, 0), (0, 0), *np.maximum(padding, 0)])
    x = x[(..., *(slice(max(-low, 0), min(high, 0) or None) for low, high in padding))]
    results = []
    for part, filters in zip(
        np.split(x, groups, 0 if by_batch else 1), np.split(kernel, groups), strict=True
    ):
        results += [
            scipy.signal.correlate(part, f[None].conj(), "valid", "direct") for f in filters
        ]
    return np.concatenate(results, 1)[(..., *(slice(None, None, step) for step in strides))]


@for_types(TYPES)
def test_conv_matches_scipy(device, rng, dtype):
    for case in range(12):
        axes = 1 + case % 3
        groups, by_batch = int(rng.integers(1, 3)), bool(rng.integers(2))
        batch, channels = (2 * groups, 2) if by_batch else (2, 2 * groups)
        x = draw(rng, (batch, channels, *rng.integers(5, 7, axes)), dtype)
        kernel = draw(rng, (2 * groups, 2, *rng.integers(1, 3, axes)), dtype)
        options = {
            name: rng.integers(1, 3, axes).tolist()
            for name in ("strides", "input_dilation", "kernel_dilation")
        }
        options["padding"] = "same" if case % 4 == 0 else rng.integers(-1, 2, (axes, 2)).tolist()
        expected = correlate(x, kernel, **options, groups=groups, by_batch=by_batch)
        options["batch_group_size" if by_batch else "feature_group_size"] = groups
        orders = [rng.permutation(axes + 2) if case % 2 else np.arange(axes + 2) for _ in range(3)]
        for name, order in zip(("input", "kernel", "output"), orders, strict=True):
            options[f"{name}_permutation"] = order.tolist()
        stored = [a.transpose(np.argsort(o)) for a, o in zip((x, kernel), orders[:2], strict=True)]
        actual = device("conv", *stored, **options).transpose(orders[2])
        assert_close(actual, expected, floating(dtype))


def test_conv_whose_windows_are_unfolded_in_several_parts(cpu, rng):
    x, kernel = draw(rng, (3, 32, 57, 61)), draw(rng, (5, 32, 3, 3))
    windows = np.lib.stride_tricks.sliding_window_view(wide(x), (3, 3), (2, 3))
    expected = np.einsum("ncyxij,ocij->noyx", windows, wide(kernel), optimize=True)
    assert_close(cpu("conv", x, kernel), expected, np.float32, steps=32)


def test_conv_of_empty_tensors(device):
    def conv(x, kernel, **options):
        return device("conv", np.ones(x, np.float32), np.ones(kernel, np.float32), **options)

    assert conv((0, 2, 5), (3, 2, 2)).shape == (0, 3, 4)
    assert_same(conv((1, 0, 5), (3, 0, 2)), np.zeros((1, 3, 4), np.float32))
    assert_same(conv((1, 1, 0), (1, 1, 2), padding=[[1, 2]]), np.zeros((1, 1, 2), np.float32))


@for_types([np.uint8, np.int64, *INEXACT])
def test_linear(device, rng, dtype):
    for shape in ((40,), (2, 3, 40), (0, 40), (2, 0)):
        x, weight, bias = (draw(rng, s, dtype) for s in (shape, (7, shape[-1]), 7))
        expected = wide(x) @ wide(weight).T
        assert_close(device("linear", x, weight), expected, floating(dtype))
        assert_close(device("linear", x, weight, bias), expected + wide(bias), floating(dtype))


@for_types(ACTIVATIONS)
def test_float_matmul_sums_in_f32(device, rng, dtype):
    a, b = draw(rng, (3, 5, 300), dtype), draw(rng, (3, 300, 7), dtype)
    assert_close(device("matmul", a, b), wide(a) @ wide(b), np.float32, steps=32)


@pytest.mark.parametrize(
    ("op", "shapes", "options", "message"),
    [
        ("dot", [(2, 3), (4, 2)], {}, r"sizes \[3\] and \[4\]"),
        ("dot", [(2, 3), (3, 2)], {"contract_axes1": [1]}, r"axes \[1\] and \[\]"),
        ("dot", [(2, 3), (3, 2)], {"contract_axes1": [2], "contract_axes2": [0]}, "axis 2"),
        ("dot", [(2,), (2,)], {"contract_axes1": [0], "batch_axes1": [0]}, "axis 0 is in both"),
        ("dot", [(1,) * 10, (1,) * 10], {}, "16"),
        ("dot", [(1 << 30, 0), (0, 1 << 30)], {}, "1073741824"),
        ("conv", [(2, 3), (2, 3)], {}, "rank, from 3 to 5"),
        ("conv", [(1, 3, 5), (2, 2, 2)], {}, "3 channels"),
        ("conv", [(1, 4, 5), (3, 2, 2)], {"feature_group_size": 2}, "3 filters"),
        ("conv", [(3, 2, 5), (2, 2, 2)], {"batch_group_size": 2}, "batch of 3"),
        ("conv", [(1, 1, 5), (1, 1, 2)], {"batch_group_size": 0}, "batch_group_size is 0"),
        ("conv", [(1, 1, 2), (1, 1, 3)], {}, "spans 3"),
        ("conv", [(1, 1, 2), (1, 1, 0)], {}, "is empty"),
        ("conv", [(1, 1, 5), (1, 1, 2)], {"strides": 0}, "strides"),
        ("conv", [(1, 1, 5), (1, 1, 2)], {"input_dilation": 1 << 40}, "input_dilation"),
        ("conv", [(1, 1, 5), (1, 1, 2)], {"input_dilation": 1 << 30}, "output's size"),
        ("conv", [(1, 1, 5), (1, 1, 2)], {"padding": [[1 << 40, 0]]}, "padding"),
        ("conv", [(1, 1, 5), (1, 1, 2)], {"output_permutation": [0, 1]}, "all 3 axes"),
        ("linear", [(2, 3), (3, 2)], {}, "last axis of x must be 2"),
        ("linear", [(), (1, 1)], {}, "last axis"),
        ("linear", [(3,), (3,)], {}, r"\[outputs, inputs\]"),
        ("linear", [(3,), (2, 3), (3,)], {}, r"bias must have the shape \[2\]"),
        ("matmul", [(2, 3), (3, 2)], {}, r"\[N, H, C\]"),
        ("matmul", [(1, 2, 3), (2, 3, 2)], {}, r"\[N, H, C\]"),
        ("matmul", [(1, 2, 3), (1, 3, 2)], {"a_zero_point": 1}, "must be 0"),
    ],
)
def test_refusals(cpu, op, shapes, options, message):
    cpu.refuses(message, op, *(np.zeros(shape, np.float32) for shape in shapes), **options)
