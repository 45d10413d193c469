"""The Model family against NumPy, SciPy and the gguf package."""

import gguf
import numpy as np
import pytest
import ropewalk
import scipy.special

from tests.e2e.tensor.routines.numerics import (
    ACTIVATIONS,
    INTEGERS,
    TYPES,
    assert_close,
    assert_same,
    draw,
    floating,
    for_types,
    wide,
)

FORMATS = ["q4_0", "q4_1", "q5_0", "q5_1", "q8_0", "q4_k", "q5_k", "q6_k"]


@for_types(TYPES)
def test_embedding(device, rng, dtype):
    table = draw(rng, (9, 5), dtype)
    for shape, ids_type in zip([(), (0,), (2, 3), (4,)] * 2, INTEGERS, strict=True):
        ids = np.asarray(rng.integers(0, 9, shape)).astype(ids_type)
        assert_same(device("embedding", ids, table), table[ids])


@for_types(ACTIVATIONS)
def test_norms(device, rng, dtype):
    for shape in ((1,), (2, 3, 50), (5, 64), (0, 4), (600, 2)):
        x, weight, bias = (draw(rng, s, dtype) for s in (shape, shape[-1], shape[-1]))
        centered = wide(x) - wide(x).mean(-1, keepdims=True)
        normed = centered / np.sqrt(wide(x).var(-1, keepdims=True) + 0.1) * wide(weight)
        assert_close(device("layer_norm", x, weight, epsilon=0.1), normed, dtype)
        assert_close(device("layer_norm", x, weight, bias, epsilon=0.1), normed + wide(bias), dtype)
        rms = np.sqrt(np.mean(wide(x) ** 2, -1, keepdims=True) + 1e-5)
        assert_close(device("rms_norm", x, weight), wide(x) / rms * wide(weight), dtype)


def test_norms_keep_nan_and_infinity_to_their_rows(device):
    x = np.array([[np.nan, 1], [np.inf, 1], [0, 0], [3, -3]], np.float32)
    ones, nan = np.ones(2, np.float32), np.nan
    expected = np.array([[nan, nan], [nan, 0], [0, 0], [1, -1]])
    assert_close(device("rms_norm", x, ones), expected, np.float32)
    expected[1, 1] = nan
    assert_close(device("layer_norm", x, ones), expected, np.float32)


@for_types(TYPES[:-2])
def test_softmax(device, rng, dtype):
    for shape, axis in (((1,), 0), ((3, 1100), -1), ((4, 3, 5), 1), ((17, 2), 0), ((0, 3), 1)):
        x = draw(rng, shape, dtype)
        expected = scipy.special.softmax(wide(x), axis)
        assert_close(device("softmax", x, axis=axis), expected, floating(dtype))


@for_types([*ACTIVATIONS, np.float64])
def test_softmax_of_masked_huge_and_nan_values(device, dtype):
    nan, inf = np.nan, np.inf
    x = np.array(
        [[-inf, 0], [6e4, 6e4], [-6e4, 6e4], [nan, 0], [0, nan], [inf, 0], [-inf, -inf]], dtype
    )
    expected = np.array([[0, 1], [0.5, 0.5], [0, 1]] + [[nan, nan]] * 4)
    assert_close(device("softmax", x), expected, dtype)
    assert_close(device("softmax", np.tile(x, 32)), np.tile(expected, 32) / 32, dtype)


def angles_of(positions, width, base=10000, alpha=1):
    scaled = base * alpha ** (width / (width - 2)) if width > 2 else base
    return np.outer(positions, scaled ** (-np.arange(0, width, 2) / max(width, 1)))


def rotate(x, angles, pairing="neighbours"):
    pairs = np.arange(angles.shape[1])
    first, second = (
        (pairs, pairs + len(pairs)) if pairing == "halves" else (2 * pairs, 2 * pairs + 1)
    )
    result = wide(x)
    turned = (result[..., first] + 1j * result[..., second]) * np.exp(1j * angles)[:, None]
    result[..., first], result[..., second] = turned.real, turned.imag
    return result


@for_types(ACTIVATIONS)
@pytest.mark.parametrize("pairing", ["neighbours", "halves"])
def test_rope(device, rng, dtype, pairing):
    for tokens, head_dim, width, offset, scaling in [
        (5, 64, 64, 0, {}),
        (3, 10, 4, 10_000_000, {"base": 500000}),
        (4, 8, 8, 7, {"alpha": 4}),
        (520, 2, 2, 1, {"alpha": 4}),
        (2, 4, 0, 1, {}),
        (0, 4, 4, 0, {}),
    ]:
        q, k = (draw(rng, (2, tokens, heads, head_dim), dtype) for heads in (3, 1))
        options = {"offset": offset, "rotary_dim": width, "pairing": pairing, **scaling}
        angles = angles_of(offset + np.arange(tokens), width, **scaling)
        turned_q, turned_k = device("rope_qk", q, k, **options)
        assert_close(turned_q, rotate(q, angles, pairing), dtype)
        assert_close(turned_k, rotate(k, angles, pairing), dtype)
        assert device("rope", q, **options).tobytes() == turned_q.tobytes()


def test_rope_with_a_table_of_angles(device, rng):
    q, k = draw(rng, (2, 3, 4, 6)), draw(rng, (2, 3, 2, 6))
    freqs = (angles_of(np.arange(9), 6) - 2).astype(np.float32)
    assert_close(device("rope", q, freqs), rotate(q, wide(freqs[:3])), np.float32)
    for actual, x in zip(device("rope_qk", q, k, freqs, offset=6), (q, k), strict=True):
        assert_close(actual, rotate(x, wide(freqs[6:])), np.float32)
    device.refuses("offset 7 and 3 tokens pass the 9 positions", "rope", q, freqs, offset=7)


def attend(q, k, v, causal=True, scale=None, window=None):
    k, v = (np.repeat(wide(x), q.shape[2] // k.shape[2], 2) for x in (k, v))
    scores = np.einsum("bshd,bthd->bhst", wide(q), k) * (scale or q.shape[3] ** -0.5)
    distance = np.arange(-q.shape[1], 0)[:, None] - np.arange(-k.shape[1], 0)
    if causal:
        scores[..., (distance < 0) | (distance >= (window or np.inf))] = -np.inf
    return np.einsum("bhst,bthd->bshd", scipy.special.softmax(scores, -1), v)


@for_types(ACTIVATIONS)
@pytest.mark.parametrize(
    ("batch", "queries", "keys", "heads", "kv_heads", "head_dim", "options"),
    [
        (1, 1, 1, 1, 1, 2, {}),
        (2, 35, 35, 4, 2, 16, {}),
        (2, 3, 270, 2, 1, 64, {"scale": 0.2}),
        (1, 9, 40, 2, 2, 10, {"window": 5}),
        (2, 7, 33, 3, 1, 8, {"causal": False}),
        (2, 11, 3, 1, 1, 4, {"causal": False}),
        (0, 2, 2, 1, 1, 4, {}),
    ],
)
def test_attention(device, rng, dtype, batch, queries, keys, heads, kv_heads, head_dim, options):
    q = draw(rng, (batch, queries, heads, head_dim), dtype)
    k, v = (draw(rng, (batch, keys, kv_heads, head_dim), dtype) for _ in range(2))
    assert_close(device("attention", q, k, v, **options), attend(q, k, v, **options), dtype, 16)


@pytest.mark.parametrize("causal", [True, False])
def test_attention_over_several_steps(cpu, rng, causal):
    q, k, v = (draw(rng, (3, 400, 2, 8)) for _ in range(3))
    assert_close(cpu("attention", q, k, v, causal=causal), attend(q, k, v, causal), np.float32, 32)


def test_a_query_is_not_spoiled_by_a_nan_that_it_does_not_see(device, rng):
    q, k, v = (draw(rng, (1, 6, 1, 4)) for _ in range(3))
    expected = attend(q, k, v)
    expected[:, 4:] = k[:, 4] = v[:, 4] = np.nan
    assert_close(device("attention", q, k, v), expected, np.float32)


def decode(blocks, format_name):
    kind = gguf.GGMLQuantizationType[format_name.upper()]
    return gguf.quants.dequantize(blocks.reshape(*blocks.shape[:-2], -1), kind)


@pytest.mark.parametrize("format_name", FORMATS)
def test_quantized_ops_agree_with_the_gguf_package(device, rng, format_name):
    weight = draw(rng, (37, 512))
    blocks = device("quantize", weight, format=format_name)
    values = decode(blocks, format_name)
    assert np.std(values - weight) < 1.6 / 2 ** int(format_name[1])
    if not format_name.endswith("k"):
        kind = gguf.GGMLQuantizationType[format_name.upper()]
        assert_same(blocks.reshape(37, -1), gguf.quants.quantize(weight, kind))
    assert_close(device("dequantize", blocks), values, np.float32)

    stored = device.client.tensor(blocks, device=device.name)
    ids = np.array([[36, 0], [5, 5]])
    assert_close(device("embedding", ids, stored), values[ids], np.float32)
    for shape, dtype in zip([(512,), (0, 512), (2, 3, 512)], ACTIVATIONS, strict=True):
        x, bias = draw(rng, shape, dtype), draw(rng, 37, dtype)
        actual = device("quantized_matmul", x, stored, bias)
        exact = wide(x) @ values.T + wide(bias)
        assert (actual.dtype, actual.shape) == (dtype, exact.shape)
        # int8 activations are off by about 0.6% each.
        assert np.abs(wide(actual) - exact).max(initial=0) < 0.04 * 512**0.5


def test_quantized_matmul_of_exact_codes_is_exact_over_several_slices(cpu, rng):
    x, weight = (rng.integers(-127, 128, (rows, 96)).astype(np.float32) for rows in (600, 64))
    x[:, ::32] = weight[:, ::32] = 127
    assert_same(cpu("quantized_matmul", x, cpu("quantize", weight)), x @ weight.T)


@for_types(ACTIVATIONS)
def test_quantize_keeps_leading_axes(device, rng, dtype):
    x = draw(rng, (2, 3, 64), dtype)
    blocks = device("quantize", x)
    assert blocks.shape == (2, 3, 2, 34)
    assert_close(device("dequantize", blocks, type=dtype), decode(blocks, "q8_0"), dtype)
    assert device("dequantize", device("quantize", x[:0])).shape == (0, 3, 64)


def test_a_weight_is_packed_once_and_its_memory_goes_with_it(start_server, rng):
    client = start_server("none").client
    weight = client.apply("quantize", draw(rng, (64, 256)))
    held = [client.list_devices()[0].used_bytes]
    for _ in range(2):
        client.apply("quantized_matmul", draw(rng, 256), weight).free()
        held.append(client.list_devices()[0].used_bytes)
    assert held[2] == held[1] == 2 * held[0]
    weight.free()
    assert client.list_devices()[0].used_bytes == 0


def test_a_models_weight_is_used_where_it_lies(device_with_model, tiny_model, rng):
    device = device_with_model
    name = "blk.1.ffn_up.weight"
    stored = next(t for t in gguf.GGUFReader(tiny_model).tensors if t.name == name)
    values = wide(gguf.quants.dequantize(stored.data, stored.tensor_type))
    before = device.client.list_devices()[0].used_bytes
    weight = device.client.weight(name)
    assert device.client.list_devices()[0].used_bytes == before
    x = draw(rng, (3, values.shape[1]))
    assert_close(device("dequantize", weight), values, np.float32)
    assert_close(device("embedding", np.array([7, 2]), weight), values[[7, 2]], np.float32)
    product = device("quantized_matmul", x, weight)
    assert_close(product, wide(x) @ values.T, np.float32)
    assert_same(device("linear", x, weight), product)
    if not device.simulated:
        assert_same(device("linear", x, values.astype(np.float32)), product)
    device.refuses("dequantize", "dot", weight, x.T)
    device.refuses("dequantize", "linear", weight, x)
    device.refuses("integers", "embedding", weight, x)
    with pytest.raises(ropewalk.RopewalkError, match="dequantize"):
        weight.numpy()


def test_bad_values_are_refused(device):
    table = np.zeros((4, 32), np.float32)
    for stored in (table, device("quantize", table)):
        for bad in (-1, 4):
            device.refuses(str(bad), "embedding", np.array([0, bad]), stored)
    table[1, 1] = np.inf
    device.refuses("element 33 is inf", "quantize", table)


@pytest.mark.parametrize(
    ("op", "shapes", "options", "message"),
    [
        ("embedding", [(2,), (3, 3)], {}, "integers"),
        ("layer_norm", [(2, 3), (2,)], {}, r"weight must have the shape \[3\]"),
        ("layer_norm", [(2, 3), (3,), (1,)], {}, "bias"),
        ("rms_norm", [(), ()], {}, "needs an axis"),
        ("rms_norm", [(3,), (3,)], {"epsilon": -1}, "epsilon is -1"),
        ("softmax", [(3,)], {"axis": 1}, "axis 1"),
        ("rope", [(2, 4)], {}, "batch, tokens"),
        ("rope", [(1, 1, 1, 3)], {}, "even"),
        ("rope", [(1, 1, 1, 4)], {"rotary_dim": 6}, "rotary_dim is 6"),
        ("rope", [(1, 1, 1, 4)], {"offset": -1}, "offset is -1"),
        ("rope", [(1, 2, 1, 4)], {"offset": 2**31 - 2}, "pass position"),
        ("rope", [(1, 1, 1, 4)], {"base": 0}, "base is 0"),
        ("rope", [(1, 1, 1, 4), (5, 4)], {}, r"f32\[positions, 2\]"),
        ("rope", [(1, 1, 1, 4), (5, 2)], {"alpha": 2}, "do not apply"),
        ("rope_qk", [(1, 1, 1, 4), (1, 2, 1, 4)], {}, "number of heads"),
        ("attention", [(1, 1, 3, 4), (1, 1, 2, 4), (1, 1, 2, 4)], {}, "3 heads"),
        ("attention", [(1, 1, 1, 4), (1, 1, 0, 4), (1, 1, 0, 4)], {}, "0 KV heads"),
        ("attention", [(1, 3, 1, 4), (1, 2, 1, 4), (1, 2, 1, 4)], {}, "sees no key"),
        ("attention", [(1, 1, 1, 4), (1, 0, 1, 4), (1, 0, 1, 4)], {"causal": False}, "sees no key"),
        ("attention", [(1, 1, 1, 4), (1, 2, 1, 4), (1, 3, 1, 4)], {}, "one shape"),
        ("attention", [(1, 1, 1, 514)] * 3, {}, "at most 512"),
        ("attention", [(1, 1, 1, 4)] * 3, {"window": 2, "causal": False}, "needs causal"),
        ("quantize", [(2, 48)], {}, "multiple of 32"),
        ("quantize", [(2, 32)], {"format": "q3_k"}, "q4_0, q4_1"),
        ("dequantize", [(2, 34)], {}, "neither"),
        ("quantized_matmul", [(32,), (2, 32)], {}, "neither"),
    ],
)
def test_refusals(cpu, op, shapes, options, message):
    cpu.refuses(message, op, *(np.zeros(shape, np.float32) for shape in shapes), **options)


def test_other_types_are_refused(cpu):
    cpu.refuses("f64, but must be f16, bf16 or f32", "rms_norm", np.ones(2), np.ones(2))
    cpu.refuses("must be real", "softmax", np.ones(2, np.complex64))
