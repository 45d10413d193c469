"""Replicas and partitions, on CPU devices and on simulated GPUs."""

import numpy as np
import pytest

from tests.e2e.support.serving import SIMULATOR, Server

BATCH, TOKENS, WIDTH, HIDDEN, HEADS, KV_HEADS, HEAD = 2, 5, 64, 128, 4, 2, 32
MATRICES = {
    "q": (HEADS * HEAD, WIDTH),
    "k": (KV_HEADS * HEAD, WIDTH),
    "v": (KV_HEADS * HEAD, WIDTH),
    "out": (WIDTH, HEADS * HEAD),
    "gate": (HIDDEN, WIDTH),
    "up": (HIDDEN, WIDTH),
    "down": (WIDTH, HIDDEN),
}
VECTORS = ["attention_norm", "mlp_norm", "out_bias"]
RANDOM = np.random.default_rng(0)
WEIGHTS = {n: RANDOM.standard_normal(s, np.float32) / 9 for n, s in MATRICES.items()} | {
    name: 1 + RANDOM.standard_normal(WIDTH, np.float32) / 9 for name in VECTORS
}
INPUTS = RANDOM.standard_normal((2, BATCH, TOKENS, WIDTH), np.float32)
SIMULATED = SIMULATOR | {"ROPEWALK_DEVICE": "auto", "SIMT_DEVICES": 4}


@pytest.fixture(scope="module", params=["cpu", "cuda"])
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def server(kind):
    with Server("none", "--cpu-devices", 4, env=SIMULATED if kind == "cuda" else {}) as running:
        yield running


def close(tensor, expected):
    np.testing.assert_allclose(tensor.numpy(), expected, rtol=2e-5, atol=2e-5)


def block(client, w):
    """A Llama block, with a bias on one product."""
    op = client.apply

    def function(x):
        h = op("rms_norm", x, w["attention_norm"], epsilon=1e-5)
        q, k, v = (op("linear", h, w[n]).reshape(BATCH, TOKENS, -1, HEAD) for n in "qkv")
        mixed = op("attention", *op("rope_qk", q, k), v).reshape(BATCH, TOKENS, -1)
        x = x + op("linear", mixed, w["out"], w["out_bias"])
        h = op("rms_norm", x, w["mlp_norm"], epsilon=1e-5)
        gate = h @ w["gate"].T
        return x + (gate * op("sigmoid", gate) * op("linear", h, w["up"])) @ w["down"].T

    return function


def numpy_block(x):
    w = {name: array.astype(np.float64) for name, array in WEIGHTS.items()}

    def norm(x, weight):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5) * weight

    def rope(x):
        angles = np.arange(TOKENS)[:, None, None] * 10000.0 ** (-np.arange(0, HEAD, 2) / HEAD)
        return (x.view(np.complex128) * np.exp(1j * angles)).view(np.float64)

    h = norm(x, w["attention_norm"])
    q, k, v = ((h @ w[name].T).reshape(BATCH, TOKENS, -1, HEAD) for name in "qkv")
    k, v = (np.repeat(each, HEADS // KV_HEADS, axis=2) for each in (rope(k), v))
    scores = np.exp(np.einsum("bshd,bthd->bhst", rope(q), k) / np.sqrt(HEAD)) * np.tri(TOKENS)
    mixed = np.einsum("bhst,bthd->bshd", scores / scores.sum(-1, keepdims=True), v)
    x = x + mixed.reshape(BATCH, TOKENS, -1) @ w["out"].T + w["out_bias"]
    h = norm(x, w["mlp_norm"])
    gate = h @ w["gate"].T
    return x + (gate / (1 + np.exp(-gate)) * (h @ w["up"].T)) @ w["down"].T


@pytest.fixture
def function(client):
    return block(client, {name: client.tensor(array) for name, array in WEIGHTS.items()})


def test_a_block_gives_the_eager_bits(client, kind, function):
    x = client.tensor(INPUTS[0])
    eager = function(x)
    close(eager, numpy_block(INPUTS[0]))
    executable = client.compile(function, x)
    assert executable.device_id == 0 and "fused" in executable.compiled_text
    result = executable(x)
    assert result.device == f"{kind}:0"
    assert result.numpy().tobytes() == eager.numpy().tobytes()
    close(client.compile(function, x, use_spmd=True)(x), eager.numpy())


@pytest.mark.parametrize("partitions", [1, 2])
def test_two_replicas_of_a_block_each_match_one_device(client, kind, function, partitions):
    alone = client.compile(function, INPUTS[0])
    both = client.compile(
        function, INPUTS[0], num_replicas=2, num_partitions=partitions, device_id=9
    )
    assert (both.device_id, both.num_replicas, both.num_partitions) == (-1, 2, partitions)
    results = both.run_replicas([[x] for x in INPUTS])
    assert [r.device for r in results] == [f"{kind}:0", f"{kind}:{partitions}"]
    for result, x in zip(results, INPUTS, strict=True):
        close(result, alone(x).numpy())
        assert partitions > 1 or result.numpy().tobytes() == alone(x).numpy().tobytes()


def test_each_of_two_partitions_holds_half_of_a_blocks_matrices(client, kind):
    before = [device.used_bytes for device in client.list_devices()]
    weights = {name: client.tensor(array) for name, array in WEIGHTS.items()}
    executable = client.compile(block(client, weights), INPUTS[0], num_partitions=2)
    del weights

    half = sum(WEIGHTS[name].nbytes for name in MATRICES) // 2
    share = half + sum(WEIGHTS[name].nbytes for name in VECTORS)
    placed = [(p.partition, p.device, p.resident_bytes) for p in executable.placements]
    assert placed == [(0, f"{kind}:0", share), (1, f"{kind}:1", share)]
    held = [d.used_bytes - old for d, old in zip(client.list_devices(), before, strict=True)]
    # The first CPU device is also charged for the compiled module itself.
    assert held[1] == share <= held[0] < share + half // 2 and held[2:4] == [0, 0]
    text = executable.compiled_text
    assert (text.count("all_reduce"), text.count("all_gather")) == (2, 0)
    close(executable(INPUTS[0]), numpy_block(INPUTS[0]))


def test_weights_that_are_arguments_are_split_as_they_arrive(client):
    def function(x, *weights):
        return block(client, dict(zip(WEIGHTS, weights, strict=True)))(x)

    arguments = [INPUTS[0], *map(client.tensor, WEIGHTS.values())]
    executable = client.compile(function, *arguments, num_partitions=2)
    assert executable.compiled_text.count("shard(") == len(MATRICES)
    close(executable(*arguments), numpy_block(INPUTS[0]))


@pytest.mark.parametrize("dtype", ["u1", "i8", "u8", "f2", "f8", "c16"])
def test_scalars_in_a_fused_chain_keep_every_bit(client, dtype):
    x = client.tensor(np.ones(3, dtype))
    scalar = np.frombuffer(b"\x35\x3b" * 8, dtype)[0]
    executable = client.compile(lambda y: y * y * scalar, x)
    assert "constant(" in executable.compiled_text
    assert executable(x).numpy().tobytes() == (x * x * scalar).numpy().tobytes()


@pytest.mark.parametrize("dtype", ["f4", "i2"])  # NCCL has no 16-bit integers
def test_collectives_link_the_replicas(client, dtype):
    def function(x):
        op = client.apply
        reduced = [op("all_reduce", x, reduction=r) for r in ("sum", "product", "min", "max")]
        gathered = [op("all_gather", x), op("all_gather", x, axis=-1), op("all_gather", x[0, 0])]
        return *reduced, *gathered, op("all_gather", x[:0]), op("replica_id")

    x = np.random.default_rng(1).integers(-9, 9, (3, 2, 4)).astype(dtype)
    expected = [x.sum(0), x.prod(0), x.min(0), x.max(0), np.vstack(x), np.hstack(x), x[:, 0, 0]]
    replicas = client.compile(function, x[0], num_replicas=3).run_replicas([[one] for one in x])
    for replica, results in enumerate(replicas):
        for result, values in zip(results, [*expected, x[0, :0], replica], strict=True):
            np.testing.assert_array_equal(result.numpy(), values)


def test_replicas_are_linked_within_each_partition(client):
    x, w = INPUTS[:, 0], WEIGHTS["q"].T
    executable = client.compile(
        lambda y: client.apply("all_reduce", y @ w), x[0], num_replicas=2, num_partitions=2
    )
    for result in executable.run_replicas([[one] for one in x]):
        close(result, x.sum(0) @ w)


def test_model_and_integer_products_are_split_without_changing_a_bit(client):
    op, random = client.apply, np.random.default_rng(2)
    table, packed = client.tensor(WEIGHTS["up"]), op("quantize", WEIGHTS["gate"], format="q8_0")
    a, b = (random.integers(-128, 128, s, np.int8) for s in [(1, 3, 8), (1, 8, 6)])

    def function(ids, a):
        return (
            op("quantized_matmul", op("embedding", ids, table), packed, WEIGHTS["up"][:, 0]),
            op("batch_matmul", a, b, output_scale=200, a_zero_point=3, b_zero_point=-9),
        )

    ids = np.int32([5, 0, 99])
    executable = client.compile(function, ids, a, num_partitions=2)
    assert executable.compiled_text.count("shard(") == 4
    for split, whole in zip(executable(ids, a), function(ids, a), strict=True):
        assert split.numpy().tobytes() == whole.numpy().tobytes()


def random_function(client, seed):
    """All axes have one size, so that a rule that confuses two of them passes the shape check."""
    op = client.apply

    def function(x):
        random, values = np.random.default_rng(seed), [x]

        def weight(rank):
            return random.standard_normal((4,) * rank) / 2

        def axis():
            return int(random.integers(-3, 3))

        def product(a, b, batched):
            left, right = random.permutation(a.ndim), random.permutation(b.ndim)
            batch = {"batch_axes1": left[1:2], "batch_axes2": right[1:2]} if batched else {}
            return op("dot", a, b, contract_axes1=left[:1], contract_axes2=right[:1], **batch)

        steps = [
            lambda a, b: product(a, weight(2), False),
            lambda a, b: product(weight(2), a, False),
            lambda a, b: product(a, weight(3), True),
            lambda a, b: op("tanh", product(a, b, True)),
            lambda a, b: a + b * weight(random.integers(3)),
            lambda a, b: a.transpose(*random.permutation(3)),
            lambda a, b: a.reshape([(16, 4), (2, 32), (1, 8, 8)][axis()]).T.reshape(4, 4, 4),
            lambda a, b: b + op("sum", a, axes=[axis()], keep_axes=bool(random.integers(2))),
            lambda a, b: op("softmax", a, axis=axis()),
            lambda a, b: op("concatenate", a[:, 2:], b[:, :2], axis=1),
            lambda a, b: op("sort", a, axis=axis()),
        ]
        for _ in range(14):
            step = steps[random.integers(len(steps))]
            values.append(step(values[-1], values[random.integers(len(values))]))
        return values[-1], values[7]

    return function


def test_random_modules_match_one_device(client, kind):
    for seed in range(20 if kind == "cpu" else 3):
        x = client.tensor(np.random.default_rng(seed).standard_normal((4, 4, 4)))
        module = client.trace(random_function(client, seed), x)
        whole = client.compile(module)(x)
        for partitions in 2, 3, 4:
            split = client.compile(module, num_partitions=partitions)(x)
            for result, expected in zip(split, whole, strict=True):
                np.testing.assert_allclose(
                    result.numpy(), expected.numpy(), atol=1e-5, err_msg=seed
                )
