"""Integer matmul and rescale against TOSA 1.0's pseudocode, in Python's unbounded integers."""

from fractions import Fraction

import numpy as np
import pytest

from tests.e2e.tensor.routines.numerics import assert_same, draw_extreme, for_types

NAMES = {np.uint8: "u8", np.uint16: "u16", np.int8: "s8", np.int16: "s16", np.int32: "s32"}


def wrap(value, bits):
    return (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


def matmul(a, b, a_zero_point=0, b_zero_point=0):
    sums = (a.astype(object) - a_zero_point) @ (b.astype(object) - b_zero_point)
    return (
        wrap(sums, 32).astype(np.int32) if a.dtype == np.int8 else wrap(sums, 48).astype(np.int64)
    )


def multiplier_and_shift(scale, bits):
    """In exact fractions, whose `round` takes halves to even."""
    mantissa = Fraction(scale)
    exponent = mantissa.numerator.bit_length() - mantissa.denominator.bit_length() + 1
    multiplier, shift = round(mantissa * Fraction(2) ** (bits - exponent)), bits - exponent
    if multiplier == 1 << bits:
        multiplier, shift = multiplier // 2, shift - 1
    return (multiplier >> shift - 62, 62) if shift > 62 else (multiplier, shift)


def rescale(
    x, dtype, multiplier, shift, input_zero_point=0, output_zero_point=0, rounding="single"
):
    results, limits = [], np.iinfo(dtype)
    for index, stored in enumerate(x.ravel().tolist()):
        m, s = (p[index % len(p)] if isinstance(p, list) else p for p in (multiplier, shift))
        value = wrap(stored, 48) - input_zero_point
        half = 1 << s - 1
        if rounding == "double" and s > 31:
            half += 1 << 30 if value >= 0 else -(1 << 30)
        scaled = ((value * m + half) >> s) + output_zero_point
        results.append(min(max(scaled, limits.min), limits.max))
    return np.array(results, dtype).reshape(x.shape)


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def draw_zero_point(rng, dtype):
    if np.dtype(dtype).itemsize > 1:
        return pick(rng, [0, 32768]) if dtype == np.uint16 else 0
    return int(draw_extreme(rng, (), dtype))


def draw_scale(rng, sums, dtype, bits):
    """Half are fitted to the sums, so that the clamp does not hide the rounding."""
    mantissa = pick(
        rng,
        [0.5, 1 - 2**-53, 1 - 2 ** -(bits + 1), 0.5 + 2 ** -(bits + 1), *rng.uniform(0.5, 1, 3)],
    )
    fitted = np.iinfo(dtype).bits - int(np.abs(sums).max()).bit_length() - int(rng.integers(3))
    exponent = (
        fitted
        if rng.integers(2)
        else pick(rng, [-1000, -70, bits - 63, bits - 62, bits - 3, -1, 0])
    )
    return float(mantissa) * 2.0 ** min(exponent, bits - 3)


def add_case(rng, ops):
    """Returns pairs of a pending result and the right one."""
    operands = pick(rng, [np.int8, np.int8, np.int16])
    bits, dtype = (31, pick(rng, [np.int8, np.int16])) if operands == np.int8 else (15, np.int16)
    n, h, w, c = *rng.integers(1, 3, 3), pick(rng, [1, 2, 3, 5, 17, 66])
    a, b = draw_extreme(rng, (n, h, c), operands), draw_extreme(rng, (n, c, w), operands)
    zero_points = {f"{side}_zero_point": draw_zero_point(rng, operands) for side in "ab"}
    sums = matmul(a, b, **zero_points)
    scale, zero_point = draw_scale(rng, sums, dtype, bits), draw_zero_point(rng, dtype)
    pending = ops.apply("matmul", a, b, **zero_points)
    scaled = ops.apply(
        "rescale", pending, type=NAMES[dtype], scale=scale, output_zero_point=zero_point
    )
    return [
        (pending, sums),
        (scaled, rescale(sums, dtype, *multiplier_and_shift(scale, bits), 0, zero_point)),
    ]


def test_seeded_products_and_rescales_match_bit_for_bit(device, rng):
    unclamped = values = 0
    for _ in range(2 if device.simulated else 200):
        ops = device.client.op_list(device=device.name)
        pending, expected = zip(
            *(pair for _ in range(50) for pair in add_case(rng, ops)), strict=True
        )
        for actual, right in zip(ops.numpy(*pending), expected, strict=True):
            assert (actual.dtype, actual.tolist()) == (right.dtype, right.tolist())
        for scaled in expected[1::2]:
            values += scaled.size
            unclamped += np.count_nonzero(
                (np.abs(scaled) > 1) & (np.abs(scaled) < np.iinfo(scaled.dtype).max)
            )
    assert unclamped > values / 4


@for_types([np.int8, np.int16])
def test_a_product_of_several_tiles(device, rng, dtype):
    a, b = draw_extreme(rng, (2, 67, 131), dtype), draw_extreme(rng, (2, 131, 70), dtype)
    zero_points = (-128, 127) if dtype == np.int8 else (0, 0)
    actual = device("matmul", a, b, a_zero_point=zero_points[0], b_zero_point=zero_points[1])
    assert_same(actual, matmul(a, b, *zero_points))


@pytest.mark.parametrize(
    ("dtype", "depth", "zero_point"), [(np.int8, 40_001, 127), (np.int16, 140_001, 0)]
)
def test_the_accumulator_wraps_at_its_width(cpu, dtype, depth, zero_point):
    a = np.full((1, 1, depth), np.iinfo(dtype).min, dtype)
    expected = matmul(a, a.reshape(1, -1, 1), zero_point, zero_point)
    assert expected < 0
    actual = cpu("matmul", a, a.reshape(1, -1, 1), a_zero_point=zero_point, b_zero_point=zero_point)
    assert_same(actual, expected)


def test_empty_products(device):
    a = np.zeros((2, 3, 0), np.int8)
    assert_same(
        device("matmul", a, a.reshape(2, 0, 4), a_zero_point=5), np.zeros((2, 3, 4), np.int32)
    )


@for_types([*NAMES, np.int64])
def test_rescale_with_every_option(device, rng, dtype):
    bits = 15 if dtype == np.int64 else 31
    for result in NAMES:
        for shape in ((), (0,), (40,), (20, 3), (20, 3)):
            x = draw_extreme(rng, shape, dtype) >> rng.integers(
                0, np.iinfo(dtype).bits, shape, dtype
            )
            size = 3 if len(shape) == 2 else None
            options = {
                "multiplier": np.minimum(
                    rng.integers(0, 5 << bits - 2, size), (1 << bits) - 1
                ).tolist(),
                "shift": np.clip(rng.integers(-5, 70, size), 2, 62).tolist(),
                "input_zero_point": draw_zero_point(rng, dtype),
                "output_zero_point": draw_zero_point(rng, result),
                "rounding": pick(rng, ["single", "double"]) if bits == 31 else "single",
            }
            actual = device("rescale", np.asarray(x), type=NAMES[result], **options)
            assert_same(actual, rescale(np.asarray(x), result, **options))


def test_halves_go_up(device):
    x = np.array([-5, -3, -1, 1, 3, 5], np.int32)
    assert device("rescale", x, scale=0.5).tolist() == [-2, -1, 0, 1, 2, 3]
    assert device("rescale", x.reshape(3, 2), scale=[1, 0.25]).tolist() == [
        [-5, -1],
        [-1, 0],
        [3, 1],
    ]
    assert device("rescale", x, scale=0.25).tolist() == [-1, -1, 0, 0, 1, 1]
    assert device("rescale", x, scale=0.25, rounding="double").tolist() == [-1, -1, 0, 1, 1, 2]


@pytest.mark.parametrize(
    ("dtype", "options", "message"),
    [
        (np.float32, {"scale": 1}, "input must be"),
        (np.int32, {}, "either scale"),
        (np.int32, {"scale": 1, "shift": 2}, "either scale"),
        (np.int32, {"scale": 0}, "positive"),
        (np.int32, {"scale": float("nan")}, "positive"),
        (np.int32, {"scale": 2**29}, "shift of 1"),
        (np.int64, {"scale": 2**13}, "shift of 1"),
        (np.int32, {"scale": [1, 2, 3]}, "3 values"),
        (np.int32, {"scale": 1, "type": "f32"}, "type is f32"),
        (np.int32, {"multiplier": -1, "shift": 2}, "multiplier is -1"),
        (np.int64, {"multiplier": 1 << 15, "shift": 2}, "32767"),
        (np.int32, {"multiplier": 1, "shift": 63}, "shift is 63"),
        (np.int32, {"scale": 1, "input_zero_point": 1}, "must be 0"),
        (np.int32, {"scale": 1, "output_zero_point": 128}, "127"),
        (np.int32, {"scale": 1, "type": "s16", "output_zero_point": 1}, "must be 0"),
        (np.int64, {"scale": 1, "rounding": "double"}, "48-bit"),
    ],
)
def test_rescale_refusals(cpu, dtype, options, message):
    cpu.refuses(message, "rescale", np.zeros(2, dtype), **options)


def test_matmul_refusals(cpu):
    x = np.zeros((1, 1, 1), np.int8)
    cpu.refuses("127", "matmul", x, x, b_zero_point=128)
    cpu.refuses("must be 0", "matmul", x.astype(np.int16), x.astype(np.int16), a_zero_point=1)
    cpu.refuses("one of the types", "matmul", x, x.astype(np.int16))
    cpu.refuses("one of the types", "matmul", x.astype(np.int32), x.astype(np.int32))
