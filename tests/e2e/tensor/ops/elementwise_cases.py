"""What NumPy, SciPy and Python's integers give for the elementwise ops."""

import math
import operator
from fractions import Fraction

import numpy as np
from scipy import special

from tests.e2e.tensor.ops.values import (
    DTYPES,
    INTEGERS,
    REALS,
    REFUSED,
    TYPES,
    Case,
    cases,
    cast,
    edges,
    floating,
    merge,
    mixed,
    plain,
    real_part,
    shapes,
    spread,
    type_of,
    wide,
)


def exactly(function, name, *arrays):
    """Works in Python's integers, and wraps."""
    arrays = np.broadcast_arrays(*arrays)
    values = [
        function(*xs) % 2**64 for xs in zip(*(a.ravel().tolist() for a in arrays), strict=True)
    ]
    return np.array(values, np.uint64).astype(DTYPES[name]).reshape(arrays[0].shape)


def unary_inputs(rng, name):
    many = np.concatenate([edges(name), spread(rng, name, 150)])
    return [many, spread(rng, name, ()), spread(rng, name, (3, 0))]


def cube_root(x):
    return np.cbrt(abs(x)) * np.exp(1j * np.angle(x) / 3) if np.iscomplexobj(x) else np.cbrt(x)


INEXACT = {
    **{
        name: getattr(np, name)
        for name in ["acos", "acosh", "asin", "asinh", "atan", "atanh", "cos", "cosh"]
    },
    **{name: getattr(np, name) for name in ["exp", "log", "sin", "sinh", "sqrt", "tan", "tanh"]},
    "cbrt": cube_root,
    "erf": special.erf,
    "erfc": special.erfc,
    "erf_inv": special.erfinv,
    "expm1": special.expm1,
    "log1p": special.log1p,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
}


@cases(*INEXACT)
def inexact(op, rng, name):
    for x in unary_inputs(rng, name):
        if op.startswith("erf") and name not in REALS:
            yield Case([x], REFUSED)
            continue
        expected = cast(INEXACT[op](wide(cast(x, floating(name)))), floating(name))
        # SciPy's erfc loses digits in the far tail.
        ulps = 1 if name in ("f16", "bf16") else 100 if (op, name) == ("erfc", "f64") else 4
        yield Case([x], expected, ulps)


def round_half_away(x):
    if not math.isfinite(x):
        return x
    return math.copysign(float(math.floor(abs(Fraction(x)) + Fraction(1, 2))), x)


ROUNDING = {"ceil": np.ceil, "floor": np.floor, "round": np.vectorize(round_half_away, [float])}


@cases(*ROUNDING)
def rounding(op, rng, name):
    for x in unary_inputs(rng, name):
        if name not in REALS:
            yield Case([x], REFUSED)
        else:
            yield Case([x], x if name in INTEGERS else cast(ROUNDING[op](wide(x)), name))


# The function, and the result's type.
ON_EVERY_TYPE = {
    "abs": (np.abs, lambda name: name if name in REALS else real_part(name)),
    "conjugate": (np.conj, lambda name: merge(name, "c64")),
    "imag": (np.imag, real_part),
    "is_infinity": (np.isinf, lambda _: "u8"),
    "is_nan": (np.isnan, lambda _: "u8"),
    "negate": (np.negative, lambda name: name),
    "real": (np.real, real_part),
    "sign": (np.sign, lambda name: name),
}


@cases(*ON_EVERY_TYPE)
def on_every_type(op, rng, name):
    function, result_type = ON_EVERY_TYPE[op]
    for x in unary_inputs(rng, name):
        ulps = 2 if op in ("abs", "sign") and name not in REALS else 0
        yield Case([x], cast(function(wide(x)), result_type(name)), ulps)


ON_BITS = {
    "bitwise_not": lambda x, _: ~x,
    "count_leading_zeros": lambda x, bits: bits - x.bit_length(),
    "population_count": lambda x, _: x.bit_count(),
}


@cases(*ON_BITS)
def on_bits(op, rng, name):
    bits = 8 * DTYPES[name].itemsize
    for x in unary_inputs(rng, name):
        if name in INTEGERS:
            yield Case([x], exactly(lambda v: ON_BITS[op](v % 2**bits, bits), name, x))
        else:
            yield Case([x], REFUSED)


def operand_pairs(rng, name):
    """Each edge against each; then other types, broadcast in several ways."""
    yield edges(name)[:, None], edges(name)
    yield spread(rng, name, 150), spread(rng, name, 150)
    for left, right in [
        ((2, 1, 3), (4, 1)),
        ((), (5,)),
        [((), ()), ((0, 1), (3,))][rng.integers(2)],
    ]:
        yield mixed(rng, name, left), mixed(rng, rng.choice(TYPES), right)


def truncated(x, y):
    return int(Fraction(x, y))


# For integers, for the other real types, and for complex numbers.
ARITHMETIC = {
    "add": (operator.add, np.add, np.add),
    "subtract": (operator.sub, np.subtract, np.subtract),
    "multiply": (operator.mul, np.multiply, np.multiply),
    "divide": (None, np.divide, np.divide),
    "min": (min, np.minimum, None),
    "max": (max, np.maximum, None),
    "atan2": (None, np.arctan2, None),
    "pow": (lambda x, y: pow(x, y, 2**64), np.power, np.power),
    "quotient": (truncated, None, None),
    "remainder": (lambda x, y: x - y * truncated(x, y), np.fmod, None),
    "bitwise_and": (operator.and_, None, None),
    "bitwise_or": (operator.or_, None, None),
    "bitwise_xor": (operator.xor, None, None),
    "left_shift": (lambda x, y: x << min(y, 64), None, None),
    "right_shift": (operator.rshift, None, None),
}


@cases(*ARITHMETIC)
def arithmetic(op, rng, name):
    for a, b in operand_pairs(rng, name):
        result = merge(type_of(a), type_of(b))
        result = floating(result) if op in ("divide", "atan2") else result
        function = ARITHMETIC[op][(result not in INTEGERS) + (result not in REALS)]
        if function is None:
            yield Case([a, b], REFUSED)
        elif result in INTEGERS:
            by = cast(b, result)
            bad = by == 0 if op in ("quotient", "remainder") else by < 0
            if op in ("quotient", "remainder", "pow", "left_shift", "right_shift"):
                if np.broadcast_arrays(bad, a)[0].any():
                    yield Case([a, b], REFUSED)
                b = np.where(bad, np.array(3, b.dtype), b)
            yield Case([a, b], exactly(function, result, cast(a, result), cast(b, result)))
        elif result in REALS:
            expected = function(wide(cast(a, result)), wide(cast(b, result)))
            yield Case([a, b], cast(expected, result), 2 if op in ("atan2", "pow") else 0)
        else:
            if op == "pow":
                # A large exponent multiplies the error of the logarithm.
                a, b = plain(rng, type_of(a), a.shape), plain(rng, type_of(b), b.shape)
            expected = function(wide(cast(a, result)), wide(cast(b, result)))
            yield Case([a, b], cast(expected, result), 16 if op == "pow" else 4)


@cases("equal", "not_equal", "greater", "greater_equal", "less", "less_equal")
def comparison(op, rng, name):
    for a, b in operand_pairs(rng, name):
        common = merge(type_of(a), type_of(b))
        if common in REALS or op in ("equal", "not_equal"):
            expected = getattr(np, op)(wide(cast(a, common)), wide(cast(b, common)))
            yield Case([a, b], cast(expected, "u8"))
        else:
            yield Case([a, b], REFUSED)


@cases("logical_and", "logical_or", "logical_xor")
def logical(op, rng, name):
    for a, b in operand_pairs(rng, name):
        yield Case([a, b], cast(getattr(np, op)(wide(a) != 0, wide(b) != 0), "u8"))


@cases("clip")
def clip(_, rng, name):
    for shape in shapes(rng):
        inputs = [mixed(rng, name, shape), mixed(rng, rng.choice(REALS), ()), spread(rng, name, ())]
        result = merge(*map(type_of, inputs))
        if result in REALS:
            yield Case(inputs, cast(np.clip(*(wide(cast(x, result)) for x in inputs)), result))
        else:
            yield Case(inputs, REFUSED)


@cases("select")
def select(_, rng, name):
    for shape in shapes(rng):
        for whole in (shape, ()):
            predicate = plain(rng, rng.choice(TYPES), whole)
            choices = [mixed(rng, name, shape), mixed(rng, rng.choice(TYPES), shape[1:])]
            result = merge(*map(type_of, choices))
            expected = np.where(wide(predicate) != 0, *(cast(x, result) for x in choices))
            yield Case([predicate, *choices], expected)


@cases("as_type")
def as_type(_, rng, name):
    many, *others = unary_inputs(rng, name)
    near_limits = [
        sign * 2.0**bits + by
        for bits in (7, 8, 15, 16, 31, 32, 63, 64)
        for by in (-1, -0.5, 0)
        for sign in (1, -1)
    ]
    many = np.concatenate([many, cast(near_limits, name)])
    for target in TYPES:
        yield Case([many], cast(many, target), type=target)
    for x in others:
        yield Case([x], cast(x, "f16"), type="f16")


@cases("constant")
def constant(_, rng, name):
    for scalar in edges(name):
        shape = shapes(rng)[rng.integers(4)]
        number = wide(np.asarray(scalar)).item()
        yield Case([], np.full(shape, scalar), shape=shape, type=name, scalar=number)
