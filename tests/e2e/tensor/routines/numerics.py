"""What the tests of products, linear algebra and the model ops share."""

import ml_dtypes
import numpy as np
import pytest

SIGNED = [np.int8, np.int16, np.int32, np.int64]
INTEGERS = [np.uint8, np.uint16, np.uint32, np.uint64, *SIGNED]
ACTIVATIONS = [ml_dtypes.bfloat16, np.float16, np.float32]
INEXACT = [*ACTIVATIONS, np.float64, np.complex64, np.complex128]
TYPES = INTEGERS + INEXACT


def for_types(types):
    return pytest.mark.parametrize("dtype", types, ids=lambda dtype: np.dtype(dtype).name)


def draw(rng, shape, dtype=np.float32):
    """Normal values, or small integers."""
    if dtype in INTEGERS:
        return np.asarray(rng.integers(-9 if dtype in SIGNED else 0, 10, shape)).astype(dtype)
    values = np.asarray(rng.standard_normal(shape))
    if np.dtype(dtype).kind == "c":
        values = values + 1j * rng.standard_normal(shape)
    return np.asarray(values).astype(dtype)


def draw_extreme(rng, shape, dtype):
    """Integers of any size, half of them at or beside a limit."""
    info = np.iinfo(dtype)
    limits = np.array([info.min, info.min + 1, info.max - 1, info.max], dtype)
    anywhere = rng.integers(info.min, info.max, shape, dtype, endpoint=True)
    return np.where(rng.random(shape) < 0.5, rng.choice(limits, shape), anywhere)


def floating(dtype):
    return np.float32 if dtype in INTEGERS else dtype


def wide(array):
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def assert_close(actual, expected, dtype, steps=8):
    """Within some rounding steps of the largest value, with NaN and infinity in the same places."""
    assert (actual.dtype, actual.shape) == (np.dtype(dtype), expected.shape)
    if np.dtype(dtype).itemsize == 2:
        steps = min(steps, 2)  # sums are kept in f32
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=1e-30)
    tolerance = steps * float(ml_dtypes.finfo(dtype).eps) * largest
    np.testing.assert_allclose(wide(actual), expected, rtol=0, atol=tolerance)


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)
