"""Nx's type rules in NumPy's terms, seeded inputs, and the comparison of results."""

import ml_dtypes
import numpy as np

DTYPES = {
    **{f"u{bits}": np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64)},
    **{f"s{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
    "bf16": np.dtype(ml_dtypes.bfloat16),
    **{f"f{bits}": np.dtype(f"float{bits}") for bits in (16, 32, 64)},
    **{f"c{bits}": np.dtype(f"complex{bits}") for bits in (64, 128)},
}
TYPES = list(DTYPES)
INTEGERS = TYPES[:8]
REALS = TYPES[:12]

# In place of a result, where the op must not take its inputs.
REFUSED = "refused"


def type_of(array):
    return next(name for name, dtype in DTYPES.items() if dtype == array.dtype)


def merge(*types):
    """Nx.Type.merge, from the right."""
    if len(types) > 2:
        return merge(types[0], merge(*types[1:]))
    kinds = ["u", "s", "bf", "f", "c"]
    split = [(kinds.index(t.rstrip("0123456789")), 8 * DTYPES[t].itemsize) for t in types]
    (low, low_bits), (high, bits) = sorted(split)
    if (kinds[low], kinds[high]) in [("u", "s"), ("f", "c")]:
        bits = max(bits, min(2 * low_bits, 64) if kinds[low] == "u" else 2 * low_bits)
    return f"{kinds[high]}{bits}"


def floating(name):
    return "f32" if name in INTEGERS else name


def real_part(name):
    return {"c64": "f32", "c128": "f64"}.get(name, floating(name))


def limits(name):
    if name in INTEGERS:
        return np.iinfo(DTYPES[name]).min, np.iinfo(DTYPES[name]).max
    return -np.inf, np.inf


def wide(array):
    """Floats as f64 and complex numbers as c128, which oracles work in."""
    name = type_of(array)
    return array if name in INTEGERS else array.astype(float if name in REALS else complex)


def cast(array, name):
    """As as_type."""
    array = np.asarray(array)
    if array.dtype == bool:
        return array.astype(np.uint8).astype(DTYPES[name])
    array = wide(array)
    if name in REALS:
        array = array.real
    if name in INTEGERS and array.dtype == float:
        low, high = limits(name)
        whole = [0 if x != x else int(min(max(x, low), high)) for x in array.ravel().tolist()]
        return np.array(whole, DTYPES[name]).reshape(array.shape)
    return np.asarray(array.astype(DTYPES[name]))


def edges(name):
    if name in INTEGERS:
        low, high = limits(name)
        return np.array([0, 1, 2, low, low + 1, high, high - 1, max(low, -1)], DTYPES[name])
    if name not in REALS:
        parts = [(0, 0), (1, 0), (-1, 0), (0, 2), (1e-9, -1e-9), (np.nan, 1), (1, np.inf)]
        return np.array([complex(*pair) for pair in parts], DTYPES[name])
    info = ml_dtypes.finfo(DTYPES[name])
    sizes = [0, 0.5, 1, 2.5, 88.5, 103, np.inf, info.max, info.tiny, info.smallest_subnormal]
    sizes = [*map(float, sizes), 0.5 - float(info.eps) / 4, 1 - float(info.eps)]
    return np.array([*sizes, *(-size for size in sizes), np.nan]).astype(DTYPES[name])


def plain(rng, name, shape):
    """Small values with many ties, whose sums and products do not overflow a float."""
    if name in INTEGERS:
        return np.asarray(rng.integers(0 if name[0] == "u" else -4, 5, shape), DTYPES[name])
    values = rng.integers(-6, 7, shape) / 4
    return cast(values if name in REALS else values + 1j * rng.integers(-2, 3, shape) / 4, name)


def spread(rng, name, shape):
    """Values that use all of the type's bits."""
    if name in INTEGERS:
        values = rng.integers(*limits(name), shape, DTYPES[name], endpoint=True)
        shifts = rng.integers(0, 8 * DTYPES[name].itemsize, shape, DTYPES[name])
        return np.asarray(values >> shifts)
    values = rng.normal(size=shape) * 4.0 ** rng.integers(-3, 2, shape)
    return cast(values if name in REALS else values + 1j * rng.normal(size=shape), name)


def sprinkle(rng, array, values):
    """Puts one of `values` in about every eighth place."""
    chosen = values[rng.integers(0, len(values), array.shape)]
    return np.where(rng.random(array.shape) < 1 / 8, chosen, array)


def mixed(rng, name, shape):
    return sprinkle(rng, spread(rng, name, shape), edges(name))


def any_shape(rng, least_rank=1):
    return tuple(rng.integers(1, 6, rng.integers(least_rank, 5)).tolist())


def shapes(rng, least_rank=0):
    """Two drawn shapes, an empty one, and that of a scalar if it may be."""
    drawn = [any_shape(rng, max(least_rank, 1)) for _ in range(2)]
    return [*drawn, (2, 0, 3), *([()] if least_rank == 0 else [])]


def assert_matches(actual, expected, ulps=0, scale=0):
    """Floats may be off by `ulps` of the expected value, or of `scale` if that is larger."""
    assert (type_of(actual), actual.shape) == (type_of(expected), expected.shape)
    name = type_of(expected)
    actual, expected = wide(actual), wide(expected)
    same = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
    if ulps and name not in INTEGERS:
        info = ml_dtypes.finfo(DTYPES[real_part(name)])
        size = np.maximum(np.maximum(abs(expected), scale), float(info.tiny))
        same |= np.isfinite(expected) & (abs(actual - expected) <= ulps * float(info.eps) * size)
        if name not in REALS:
            # Libraries disagree on which parts of an overflowed complex number are NaN.
            same |= ~np.isfinite(actual) & ~np.isfinite(expected)
    wrong = np.flatnonzero(~same)[:4]
    assert not len(wrong), f"at {wrong}: {actual.ravel()[wrong]}, not {expected.ravel()[wrong]}"


class Case:
    def __init__(self, inputs, expected, ulps=0, **options):
        self.inputs, self.expected, self.options = inputs, expected, options
        self.ulps = ulps

    def __str__(self):
        return f"{[f'{type_of(x)}{list(x.shape)}' for x in self.inputs]} {self.options}"


# For each op, a function of a generator and a type that yields cases.
CASES = {}


def cases(*names):
    """The decorated function takes the op's name first."""

    def register(function):
        CASES.update(dict.fromkeys(names, function))
        return function

    return register
