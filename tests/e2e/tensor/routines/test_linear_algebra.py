"""Factorizations and transforms against NumPy and SciPy."""

import itertools

import numpy as np
import pytest
import scipy.linalg

from tests.e2e.tensor.routines.numerics import (
    TYPES,
    assert_close,
    assert_same,
    draw,
    floating,
    for_types,
    wide,
)

PRECISE = [np.float64, np.complex128]
# The last has several panels.
SQUARES = [(1, 1), (2, 2), (2, 3, 5, 5), (150, 150)]


def squares(dtype):
    return SQUARES if dtype in PRECISE else SQUARES[:-1]


def adjoint(a):
    return np.swapaxes(a, -1, -2).conj()


def hermitian(a):
    """The matrix that a's lower triangle stands for."""
    below = np.tril(wide(a), -1)
    return below + adjoint(below) + wide(a).real * np.eye(a.shape[-1])


def dominant(rng, shape, dtype):
    """Well conditioned, and positive definite if either triangle is mirrored."""
    a = draw(rng, shape, dtype)
    np.einsum("...ii->...i", a)[...] = 100
    return a


@for_types(TYPES)
def test_cholesky(device, rng, dtype):
    for shape in squares(dtype):
        a = dominant(rng, shape, dtype)
        assert_close(device("cholesky", a), np.linalg.cholesky(hermitian(a)), floating(dtype))


def test_a_matrix_that_is_not_positive_definite_gives_nan_and_spares_its_batch(device):
    a = np.array([[[1, 2], [2, 1]], [[4, 0], [0, 9]]], np.float32)
    expected = np.array([[[np.nan, 0], [np.nan, np.nan]], [[2, 0], [0, 3]]], np.float32)
    assert_same(device("cholesky", a), expected)


@for_types(TYPES)
def test_lu(device, rng, dtype):
    for shape in squares(dtype):
        a = draw(rng, shape, dtype)
        p, lower, upper = device("lu", a)
        expected = scipy.linalg.lu(wide(a))
        assert_same(p, expected[0].astype(dtype))
        steps = 4096 if dtype in PRECISE else 2
        assert_close(lower, expected[1], floating(dtype), steps)
        assert_close(upper, expected[2], floating(dtype), steps)


def test_lu_of_singular_matrices(device):
    for a in (np.zeros((3, 3)), np.ones((3, 3)), np.array([[0.0, 1], [0, 2]])):
        p, lower, upper = device("lu", a)
        assert_same(p @ lower @ upper, a)


@for_types(TYPES)
@pytest.mark.parametrize("mode", ["reduced", "complete"])
def test_qr(device, rng, dtype, mode):
    for shape in [(5, 3), (2, 3, 5), (1, 4), (4, 1)] + [(150, 70), (70, 150)] * (dtype in PRECISE):
        a = draw(rng, shape, dtype)
        q, r = device("qr", a, mode=mode)
        expected_q, expected_r = np.linalg.qr(wide(a), mode)
        assert (q.dtype, q.shape) == (floating(dtype), expected_q.shape)
        assert not np.tril(wide(r), -1).any()
        # Signs are free.
        identity = np.broadcast_to(np.eye(q.shape[-1]), (adjoint(expected_q) @ expected_q).shape)
        for actual, expected in [
            (np.abs(wide(r)), np.abs(expected_r)),
            (adjoint(wide(q)) @ wide(q), identity),
            (wide(q) @ wide(r), wide(a)),
        ]:
            assert_close(actual.astype(r.dtype), expected, floating(dtype), steps=64)


def check_eigenpairs(device, a, dtype):
    values, vectors = device("eigh", a)
    expected = np.linalg.eigvalsh(hermitian(a))
    assert (np.diff(np.abs(wide(values))) <= 0).all()
    assert_close(np.sort(wide(values)).astype(values.dtype), expected, dtype, steps=128)
    v = wide(vectors)
    rebuilt = v * wide(values)[..., None, :] @ adjoint(v)
    assert_close(rebuilt.astype(vectors.dtype), hermitian(a), dtype, steps=2048)
    identity = np.broadcast_to(np.eye(a.shape[-1]), a.shape)
    assert_close((adjoint(v) @ v).astype(dtype), identity, dtype, steps=128)


@for_types(TYPES)
def test_eigh(device, rng, dtype):
    for shape in squares(dtype):
        check_eigenpairs(device, draw(rng, shape, dtype), floating(dtype))


def test_eigh_with_repeated_tiny_and_huge_values(device, rng):
    a = draw(rng, (6, 6), np.float64)
    graded = a * np.logspace(0, -200, 6)
    for case in (np.zeros((4, 4)), np.eye(4), np.ones((70, 70)), a * 1e-300, a * 1e300, graded):
        check_eigenpairs(device, case, np.float64)
    assert_same(device("eigh", np.diag([1.0, -3, 3, 2]))[0], np.array([3.0, -3, 2, 1]))


@pytest.mark.parametrize("op", ["cholesky", "lu", "qr", "eigh", "fft"])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_value_that_is_not_finite_shows_and_spares_its_batch(device, rng, op, value):
    a = dominant(rng, (2, 4, 4), np.float64)
    clean = np.asarray(device(op, a)[-1] if op in ("lu", "qr", "eigh") else device(op, a))
    a[0, 2, 1] = value
    spoiled = device(op, a)[-1] if op in ("lu", "qr", "eigh") else device(op, a)
    assert not np.isfinite(spoiled[0]).all()
    assert_same(spoiled[1], clean[1])


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("place", [(0, 0), (3, 1), (3, 3)])
def test_a_lower_triangle_that_is_not_finite_gives_only_nan(device, rng, dtype, value, place):
    a = dominant(rng, (4, 4), dtype)
    clean = device("cholesky", a)
    a[0, 2] = value
    assert_same(device("cholesky", a), clean)
    a[place] = value
    assert np.isnan(device("cholesky", a)[np.tril_indices(4)]).all()
    assert all(np.isnan(result).all() for result in device("eigh", a))


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("place", [(0, 0), (3, 1), (0, 3)])
def test_lu_of_a_matrix_that_is_not_finite_gives_only_nan(device, rng, dtype, value, place):
    a = dominant(rng, (4, 4), dtype)
    a[place] = value
    _, lower, upper = device("lu", a)
    assert np.isnan(lower[np.tril_indices(4, -1)]).all()
    assert np.isnan(upper[np.triu_indices(4)]).all()


@for_types(TYPES)
def test_triangular_solve(device, rng, dtype):
    choices = itertools.product(
        squares(dtype)[2:], (True, False), (True, False), ("none", "transpose")
    )
    for shape, lower, left_side, transform in choices:
        a = dominant(rng, shape, dtype)
        used = np.tril(wide(a)) if lower else np.triu(wide(a))
        inverse = np.linalg.inv(used if transform == "none" else np.swapaxes(used, -1, -2))
        options = {"lower": lower, "left_side": left_side, "transform_a": transform}
        b = draw(rng, (*shape[:-2], *((shape[-1], 3) if left_side else (3, shape[-1]))), dtype)
        expected = inverse @ wide(b) if left_side else wide(b) @ inverse
        assert_close(device("triangular_solve", a, b, **options), expected, floating(dtype), 32)
        axis = -1 if left_side else -2
        actual = device("triangular_solve", a, b.take(0, axis), **options)
        assert_close(actual, expected.take(0, axis), floating(dtype), 32)


def test_a_singular_triangle_gives_infinity(device):
    x = device("triangular_solve", np.array([[2.0, 0], [1, 0]]), np.array([4.0, 3]))
    assert_same(x, np.array([2, np.inf]))


def test_empty_matrices(device):
    for shape in ((0, 0), (0, 3, 3), (2, 0, 0)):
        a = np.zeros(shape, np.float32)
        assert device("cholesky", a).shape == shape
        assert [x.shape for x in device("lu", a)] == [shape] * 3
        assert [x.shape for x in device("eigh", a)] == [shape[:-1], shape]
        assert device("triangular_solve", a, a).shape == shape
    for shape, mode in itertools.product(((3, 0), (0, 3)), ("reduced", "complete")):
        a = np.zeros(shape)
        for actual, expected in zip(device("qr", a, mode=mode), np.linalg.qr(a, mode), strict=True):
            assert_same(actual, expected)


@for_types(TYPES)
@pytest.mark.parametrize("op", ["fft", "ifft"])
def test_transforms(device, rng, dtype, op):
    result = np.complex128 if dtype in PRECISE else np.complex64
    for shape, axis, length, n in [
        ((1,), -1, None, None),
        ((3, 60), -1, None, None),
        ((2, 77), 1, None, None),
        ((2, 37, 3), 1, None, None),
        ((7, 2), 0, 4, 4),
        ((2, 5), -1, 9, 9),
        ((5, 2), -2, "power_of_two", 8),
        ((8,), 0, "power_of_two", 8),
        ((0, 4), 1, None, None),
        ((2, 0), 1, 3, 3),
    ]:
        x = draw(rng, shape, dtype)
        expected = getattr(np.fft, op)(wide(x), n, axis)
        assert_close(device(op, x, axis=axis, length=length), expected, result, steps=32)


@pytest.mark.parametrize("shape", [(100_003,), (1 << 16,), (400, 7 * 31), (300, 101)])
def test_long_prime_and_many_transforms(cpu, rng, shape):
    x = draw(rng, shape, np.complex128)
    assert_close(cpu("fft", x), np.fft.fft(x), np.complex128, steps=64)


@pytest.mark.parametrize(
    ("op", "shapes", "options", "message"),
    [
        ("cholesky", [(2, 3)], {}, "not a square"),
        ("lu", [(3,)], {}, "not a square"),
        ("eigh", [()], {}, "not a square"),
        ("qr", [(3,)], {}, "not a matrix"),
        ("qr", [(3, 3)], {"mode": "raw"}, "raw"),
        ("qr", [(1 << 40, 0)], {"mode": "complete"}, "1099511627776"),
        ("triangular_solve", [(3, 3), (2, 3)], {}, "3 rows"),
        ("triangular_solve", [(3, 3), (3, 2)], {"left_side": False}, "3 columns"),
        ("triangular_solve", [(2, 3, 3), (3,)], {}, "batch axes"),
        ("triangular_solve", [(3, 3), ()], {}, "batch axes"),
        ("triangular_solve", [(3, 3), (3,)], {"transform_a": "conjugate"}, "conjugate"),
        ("fft", [()], {}, "axis"),
        ("fft", [(4,)], {"length": 0}, "length is 0"),
        ("fft", [(4,)], {"length": 1 << 40}, "67108864"),
        ("ifft", [(4,)], {"length": "long"}, "power_of_two"),
    ],
)
def test_refusals(cpu, op, shapes, options, message):
    cpu.refuses(message, op, *(np.zeros(shape, np.float32) for shape in shapes), **options)
