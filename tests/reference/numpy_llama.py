"""A Llama in NumPy, written from docs/numerics.md. Arrays are float32 unless they say otherwise."""

import math

import gguf
import numpy as np

F = np.float32
LEAST = np.finfo(F).min
LN2, LOG2E, ROUNDER = 0.6931471805599453, F(1.44269504), F(1.5 * 2**23 + 127)
EXP_TERMS = [F(1) / F(math.factorial(k)) for k in range(8)]
EXP2_HEX = "1", "1.62e42ap-1", "1.ebf9bcp-3", "1.c6b752p-5", "1.3cea88p-7", "1.5bba14p-10"
EXP2_TERMS = [F(float.fromhex(term)) for term in EXP2_HEX]


def fma(a, b, c):
    """The product is exact in f64. The sum is rounded to odd, so that rounding again is right."""
    product, c = np.float64(a) * np.float64(b), np.float64(c)
    total = np.asarray(product + c)
    part = total - product
    error = (product - (total - part)) + (c - part)
    odd = np.nextafter(total, np.where(error > 0, np.inf, -np.inf))
    return F(np.where((error != 0) & (total.view(np.int64) % 2 == 0), odd, total))


def cut(x, size):
    """Pads the last axis with zeros, and splits it into [pieces, size]."""
    x = np.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, -x.shape[-1] % size)])
    return x.reshape(*x.shape[:-1], -1, size)


def lane_sum(x, lanes):
    total = sum(np.moveaxis(cut(x, lanes), -2, 0), F(0))
    while total.shape[-1] > 1:
        total = total[..., 0::2] + total[..., 1::2]
    return total


def poly(x, terms):
    total = terms[-1]
    for term in terms[-2::-1]:
        total = fma(total, x, term)
    return total


def exp(x):
    bounded = np.clip(x, F(-87), F(88))
    n = fma(bounded, LOG2E, ROUNDER) - ROUNDER
    rest = fma(n, F(2.12194440e-4), fma(n, F(-0.693359375), bounded))
    return np.where(x < -87, F(0), np.ldexp(poly(rest, EXP_TERMS), n.astype(int)))


def exp2(x):
    bounded = np.maximum(x, F(-64))
    n = (bounded + ROUNDER) - ROUNDER
    return np.where(x < -64, F(0), np.ldexp(poly(bounded - n, EXP2_TERMS), n.astype(int)))


def log64(x):
    m, e = math.frexp(x)
    m, e = (2 * m, e - 1) if m < 0.7071067811865476 else (m, e)
    z, s = (m - 1) / (m + 1), 0
    for k in range(21, 0, -2):
        s = s * (z * z) + 1 / k
    return e * LN2 + 2 * z * s


def exp64(x):
    e, s = int(x / LN2 + math.copysign(0.5, x)), 1
    for k in range(14, 0, -1):
        s = 1 + s * (x - e * LN2) / k
    return s * 2.0**e


def fit(size, top):
    return size / F(top), np.where(size < 2.0**-100, F(0), F(top) / np.maximum(size, F(2**-100)))


def to_codes(x, top, size=None):
    """Gives codes, as f64 so that their dot products are exact, and a scale for each vector."""
    scale, inverse = fit(np.abs(x).max(-1, keepdims=True) if size is None else size, top)
    return np.rint(np.float64(x) * inverse), scale


def to_wide_codes(x):
    squares = lane_sum(x * x, 32)
    scale, inverse = fit(np.sqrt(np.where(squares < 2.0**-100, F(0), squares)), 4064)
    y = np.float64(x * inverse)
    return np.where(np.abs(y) > 2048, 2 * np.rint(y / 2), np.rint(y)), scale


def to_q8_0(x):
    runs = cut(x, 32)
    scale = F(np.float16(np.minimum(np.abs(runs).max(-1, keepdims=True) / F(127), 65504)))
    return np.float64(np.rint(np.clip(runs * (F(1) / scale), -127, 127))), scale


def unpack(tensor):
    """Gives [row, group, column] of codes, and [row, group, 1] of scales and of any minimums."""
    kind, rows = tensor.tensor_type, len(tensor.data)
    blocks = tensor.data.reshape(-1, gguf.GGML_QUANT_SIZES[kind][1]).copy()
    fields = {"Q6_K": slice(208, 210), "Q4_K": slice(0, 4), "Q4_1": slice(0, 4)}
    halves = blocks[:, fields.get(kind.name, slice(0, 2))].view(np.float16)
    scales, mins = F(halves[:, :1]), F(halves[:, 1:])
    # With scales of 1 and no minimums, the gguf package gives the bare codes.
    halves[:] = [1, 0][: halves.shape[1]]
    if kind.name == "Q4_K":
        factors, min_factors = gguf.quants.Q4_K.get_scale_min(blocks[:, 4:16])
        scales, mins = scales * factors, -mins * min_factors
        blocks[:, 4:16] = [1] * 4 + [0] * 4 + [1] * 4
    if kind.name == "Q6_K":
        scales = scales * blocks[:, 192:208].view(np.int8)
        blocks[:, 192:208] = 1
    scales = scales.reshape(rows, -1, 1)
    codes = gguf.dequantize(blocks, kind).reshape(rows, scales.shape[1], -1)
    return np.float64(codes), scales, mins.reshape(rows, -1, 1) if mins.size else None


class Matrix:
    def __init__(self, tensor, kv_type):
        self.columns, self.floats, self.mins = int(tensor.shape[0]), None, None
        kind = tensor.tensor_type.name
        self.quantized = kind not in ("F32", "F16", "BF16")
        if self.quantized:
            self.codes, self.scales, self.mins = unpack(tensor)
        elif kind == "F32" or kv_type == "f32":
            self.floats = gguf.dequantize(tensor.data, tensor.tensor_type)
        else:
            values = gguf.dequantize(tensor.data, tensor.tensor_type)
            self.codes, self.scales = to_wide_codes(cut(values, 256))

    def rows(self, ids):
        if self.floats is not None:
            return self.floats[ids]
        values = self.scales[ids] * F(self.codes[ids])
        values = values if self.mins is None else values + self.mins[ids]
        return values.reshape(len(ids), -1)[:, : self.columns]

    def __call__(self, x):
        if self.floats is not None:
            chunks = zip(
                cut(x, 256).swapaxes(0, 1), cut(self.floats, 256).swapaxes(0, 1), strict=True
            )
            return sum((multiply_floats(a, b.T) for a, b in chunks), F(0))
        codes, scales = to_codes(cut(x, 32), 127) if self.quantized else to_wide_codes(cut(x, 256))
        _, groups, size = self.codes.shape
        codes, scales = (
            codes.reshape(len(x), groups, size),
            scales.repeat(groups // scales.shape[1], 1),
        )
        segment = -(-self.columns // (256 * 8)) * 256 // size
        total = F(0)
        for first in range(0, groups, segment):
            s = F(0)
            for g in range(first, min(first + segment, groups)):
                dots = F(codes[:, g] @ self.codes[:, g].T)
                s = fma(dots * self.scales[:, g].T, scales[:, g], s)
                if self.mins is not None:
                    s = fma(
                        self.mins[:, g].T, scales[:, g] * F(codes[:, g].sum(1, keepdims=True)), s
                    )
            total = total + s
        return total


def multiply_floats(a, b):
    s = F(0)
    for column, row in zip(a.T, b, strict=True):
        s = fma(column[:, None], row, s)
    return s


def sin_and_cos(angle):
    quarter = (angle + 2**61) >> 62
    x, s, c = (angle - (quarter << 62)) * (2 * math.pi * 2.0**-64), 1, 1
    for k in range(12, 0, -2):
        s = 1 - s * (x * x) * (1 / (k * (k + 1)))
        c = 1 - c * (x * x) * (1 / (k * (k - 1)))
    return [(s * x, c), (c, -s * x), (-s * x, -c), (-c, s * x)][quarter % 4]


def score(q, k, kv_type):
    factor = LOG2E / np.sqrt(F(q.shape[-1]))
    if kv_type == "f32":
        return multiply_floats(q, k.T) * factor
    codes, scale = to_wide_codes(q)
    if kv_type == "f16":
        keys, key_scale = to_wide_codes(k)
        return F(codes @ keys.T) * key_scale.T * (scale * factor)
    (keys, key_scales), s = to_q8_0(k), F(0)
    for run in range(keys.shape[1]):
        s = fma(F(cut(codes, 32)[:, run] @ keys[:, run].T), key_scales[:, run].T, s)
    return s * (scale * factor)


def weigh(e, v, kv_type):
    if kv_type == "f32":
        return multiply_floats(e, v)
    values, scales = to_codes(v[:, None], 511) if kv_type == "f16" else to_q8_0(v)
    runs = []
    for run in range(values.shape[1]):
        u = e * scales[:, run].T
        size = np.maximum(u.max(-1, keepdims=True), lane_sum(u, 32) / F(16))
        codes, scale = to_codes(u, 2048, size)
        runs.append(F(codes @ values[:, run]) * scale)
    return np.concatenate(runs, -1)[:, : v.shape[-1]]


def attend(q, k, v, kv_type):
    """One head of a causal layer: [token, dimension]."""
    scores = np.where(np.tri(len(q), dtype=bool), score(q, k, kv_type), F(-np.inf))
    best, total, out = LEAST, F(0), F(0)
    for first in range(0, len(q), 128):
        own = scores[:, first : first + 128]
        m = np.maximum(own.max(-1, keepdims=True), LEAST)
        e, n = exp2(own - m), np.maximum(best, m)
        keep, take, best = exp2(best - n), exp2(m - n), n
        out = fma(weigh(e, v[first : first + 128], kv_type), take, out * keep)
        total = fma(lane_sum(e, 32), take, total * keep)
    return out * (F(1) / total) + F(0)


def logits(path, ids, kv_type):
    """Gives [token, vocabulary] for a GGUF file."""
    file = gguf.GGUFReader(path)
    tensors = {tensor.name.removesuffix(".weight"): tensor for tensor in file.tensors}

    def setting(name, default=None):
        field = file.get_field(f"llama.{name}")
        return field.contents() if field else default

    def times(name, x):
        return Matrix(tensors[name], kv_type)(x)

    def norm(name, x):
        mean_square = lane_sum(x * x, 256) / F(x.shape[-1])
        epsilon = F(setting("attention.layer_norm_rms_epsilon"))
        return x * (F(1) / np.sqrt(mean_square + epsilon)) * tensors[name].data

    x = Matrix(tensors["token_embd"], kv_type).rows(ids)
    heads = setting("attention.head_count")
    group, pairs = heads // setting("attention.head_count_kv"), x.shape[1] // heads // 2
    log_base = log64(setting("rope.freq_base", 10000))
    turns = [int(exp64(-log_base * i / pairs) / (2 * math.pi) * 2.0**64) for i in range(pairs)]
    angles = F([[sin_and_cos(at * turn % 2**64) for turn in turns] for at in range(len(ids))])
    sin, cos = angles[..., 0], angles[..., 1]

    def split(y):
        return y.reshape(len(y), -1, 2 * pairs).swapaxes(0, 1)

    def rotate(y):
        a, b = y[..., 0::2], y[..., 1::2]
        return np.stack([fma(a, cos, -(b * sin)), fma(a, sin, b * cos)], -1).reshape(y.shape)

    for block in (f"blk.{layer}." for layer in range(setting("block_count"))):
        y = norm(block + "attn_norm", x)
        q, k, v = (split(times(f"{block}attn_{part}", y)) for part in "qkv")
        q, k = rotate(q), rotate(k)
        mixed = [attend(q[h], k[h // group], v[h // group], kv_type) for h in range(heads)]
        x = x + times(block + "attn_output", np.concatenate(mixed, -1))
        y = norm(block + "ffn_norm", x)
        gate = times(block + "ffn_gate", y)
        x = x + times(block + "ffn_down", gate / (F(1) + exp(-gate)) * times(block + "ffn_up", y))
    return times("output" if "output" in tensors else "token_embd", norm("output_norm", x))


def logprobs(row):
    mass = int((exp(row - row.max()) * F(2**40)).astype(np.int64).sum())
    return F(np.float64(row) - (float(row.max()) + log64(mass / 2**40)))


def philox(counter, seed):
    (a, b, c, d), low, high = counter, seed % 2**32, seed >> 32
    for _ in range(10):
        (high_a, low_a), (high_c, low_c) = (
            divmod(0xD2511F53 * a, 2**32),
            divmod(0xCD9E8D57 * c, 2**32),
        )
        a, b, c, d = high_c ^ b ^ low, low_c, high_a ^ d ^ high, low_a
        low, high = (low + 0x9E3779B9) % 2**32, (high + 0xBB67AE85) % 2**32
    return a, b, c, d


def sample(row, temperature, seed, index):
    def bits(i, kind):
        return philox((i // 4, index, 0, kind), seed)[i % 4]

    def noise(token):
        group = bits(token // 32, 1)
        wait = -log64((group // 32 + 0.5) / 2**27) / 32
        if token % 32 != group % 32:
            wait -= log64((bits(token, 0) + 0.5) / 2**32)
        return -log64(wait)

    scores = np.float64((row - row.max()) / F(temperature))
    return int(np.argmax(scores + [noise(token) for token in range(len(row))]))
