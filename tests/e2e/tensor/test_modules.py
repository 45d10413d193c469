"""Tracing, compiling and executing, against the same ops run one by one and against NumPy."""

import ml_dtypes
import numpy as np
import pytest
import ropewalk
from ropewalk import TensorSpec

from tests.e2e.support.serving import Server

ROW = np.linspace(-2, 2, 12, dtype=np.float32)


@pytest.fixture(scope="module")
def server():
    with Server("none", "--cpu-devices", 3, "--tensor-memory", "64MiB") as running:
        yield running


def bits(tensor):
    return tensor.spec, tensor.numpy().tobytes()


def test_a_module_prints_before_and_after_the_passes(client):
    @ropewalk.function
    def scaled(x):
        client.apply("sum", x)
        return x * client.apply("sqrt", 4.0)

    def main(x):
        return client.apply("reverse", scaled(scaled(x)) + 1)

    executable = client.compile(main, TensorSpec([16]))
    assert executable.source_text == (
        "func @main(%0: f32[16]) -> (f32[16]) {\n"
        "  %1 = call(%0, function=@scaled) : f32[16]\n"
        "  %2 = call(%1, function=@scaled) : f32[16]\n"
        "  %3 = literal(1) : f32[]\n"
        "  %4 = add(%2, %3) : f32[16]\n"
        "  %5 = reverse(%4) : f32[16]\n"
        "  return %5\n"
        "}\n"
        "\n"
        "private func @scaled(%0: f32[16]) -> (f32[16]) {\n"
        "  %1 = sum(%0) : f32[]\n"
        "  %2 = literal(4) : f32[]\n"
        "  %3 = sqrt(%2) : f32[]\n"
        "  %4 = multiply(%0, %3) : f32[16]\n"
        "  return %4\n"
        "}\n"
    )
    text = executable.compiled_text
    assert text.count("fused") == 1 and "// arena + 0" in text
    assert not any(gone in text for gone in ("call", "scaled", "sum", "sqrt", "literal"))
    assert executable.buffer_bytes == 128
    assert executable(list(range(16))).numpy().tolist() == [4 * i + 1 for i in range(15, -1, -1)]


def random_function(client, seed):
    """A tangle of ops on [4, 6] values, with shared inputs, views, scalars and mixed types."""

    def function(*arguments):
        random, values = np.random.default_rng(seed), list(arguments)

        def pick():
            return values[-1 - min(random.geometric(0.35) - 1, len(values) - 1)]

        def weight(*shape):
            return random.standard_normal(shape).astype(np.float32)

        inner = ropewalk.function(lambda a, b: (client.apply("max", a, b), a))
        steps = [
            lambda: pick() + pick(),
            lambda: pick() * float(random.normal()),
            lambda: pick() - weight(6),
            lambda: client.apply("tanh", pick()),
            lambda: client.apply("select", pick() > pick(), pick(), -0.0),
            lambda: pick().astype(str(random.choice(["f16", "bf16", "s8", "f64", "f32"]))),
            lambda: pick().reshape(6, 4).T,
            lambda: pick().reshape(2, 2, 6).reshape(4, 6),
            lambda: pick() - client.apply("reduce_max", pick(), axes=[1], keep_axes=True),
            lambda: pick() + client.apply("constant", shape=[4, 6], type="u8", scalar=3),
            lambda: pick() * client.apply("sin", client.apply("iota", shape=[4, 6])),
            lambda: pick() @ weight(6, 6),
            lambda: client.apply(
                "concatenate", *client.apply("to_batched", pick(), batch_size=2)[::-1]
            ),
            lambda: inner(pick(), pick())[random.integers(2)],
        ]
        for _ in range(30):
            values.append(steps[random.integers(len(steps))]())
        return values[-1], pick(), values[random.integers(len(values))]

    return function


@pytest.mark.parametrize("seed", range(25))
def test_a_random_module_gives_the_bits_of_its_ops_run_one_by_one(client, seed):
    random = np.random.default_rng(seed)
    arguments = [client.tensor(random.standard_normal((4, 6)), "f32") for _ in range(2)]
    before = list(map(bits, arguments))
    function = random_function(client, seed)
    executable = client.compile(function, *arguments)
    assert list(map(bits, executable(*arguments))) == list(map(bits, function(*arguments)))
    assert list(map(bits, arguments)) == before


def test_results_may_be_arguments_constants_or_empty(client):
    weight = client.tensor(ROW)
    executable = client.compile(
        lambda x: (x, x, weight, 7, x[:0] + 1), TensorSpec([2], "s8"), device_id=1
    )
    weight.free()
    results = executable(np.int8([1, 2]))
    assert [r.numpy().tolist() for r in results] == [[1, 2], [1, 2], ROW.tolist(), 7, []]
    assert {r.device for r in results} == {"cpu:1"} and executable.device_id == 1


def test_a_weight_that_is_used_in_a_loop_is_held_once(client):
    weight = client.tensor(np.eye(12, dtype=np.float32)[::-1])
    layer = ropewalk.function(lambda x: x @ weight.T)
    executable = client.compile(lambda x: layer(layer(layer(x))), ROW, device_id=1)
    assert executable.placements[0].resident_bytes == weight.nbytes
    np.testing.assert_array_equal(executable(ROW).numpy(), ROW[::-1])


def test_functions_of_scalars_work_eagerly_and_in_a_module(client):
    table = client.tensor(np.int32([5, 6, 7]))
    counts = np.int32([[2, 0], [1, 1]])

    def function(x, n):
        return (
            client.apply("map", x, function=lambda v: client.apply("select", v > 0, v * v, 0.5)),
            client.apply("map", n, function=lambda i: client.apply("take", table, i)),
            client.apply("reduce", n, 1, axes=[1], function=lambda v, acc: acc * 10 + v),
            client.apply("window_reduce", x, 0, window_dimensions=[3], function=lambda v, _: v),
        )

    expected = [np.where(ROW > 0, ROW * ROW, 0.5), [[7, 5], [6, 6]], [120, 111], ROW[2:]]
    arguments = client.tensor(ROW), client.tensor(counts)
    for results in function(*arguments), client.compile(function, *arguments)(*arguments):
        for result, values in zip(results, expected, strict=True):
            np.testing.assert_array_equal(result.numpy(), values)


def rescaled(total, scale, bits, zero_point, dtype):
    """TOSA's single rounding, in Python's integers."""
    mantissa, exponent = np.frexp(scale)
    multiplier, shift = round(mantissa * 2**bits), bits - int(exponent)
    shifted = (total.astype(object) * multiplier + (1 << (shift - 1))) >> shift
    return np.clip(shifted + zero_point, np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)


@pytest.mark.parametrize(
    ("source", "target", "zero_points", "output_scale"),
    [
        ("i1", "i1", (-128, 127, 5), 0.9),
        ("i1", "i2", (3, -4, 0), 0.01),
        ("i2", "i2", (0, 0, 0), 70),
    ],
)
def test_integer_batch_matmul_is_rescaled_exactly(
    client, source, target, zero_points, output_scale
):
    random, limits = np.random.default_rng(0), np.iinfo(source)
    a, b = (random.integers(limits.min, limits.max, s, source) for s in [(2, 5, 9), (2, 9, 4)])
    names = "a_zero_point", "b_zero_point", "output_zero_point"
    options = dict(zip(names, zero_points, strict=True), a_scale=0.02, b_scale=0.03)

    def function(x, y):
        return client.apply(
            "batch_matmul", x, y, type=np.dtype(target), output_scale=output_scale, **options
        )

    total = (a.astype(np.int64) - zero_points[0]) @ (b.astype(np.int64) - zero_points[1])
    scale, width = 0.02 * 0.03 / output_scale, 31 if source == "i1" else 15
    expected = rescaled(total, scale, width, zero_points[2], target)
    assert len(np.unique(expected)) > 10
    executable = client.compile(function, a, b)
    assert "batch_matmul" in executable.source_text and "rescale" in executable.compiled_text
    for result in function(a, b), executable(a, b):
        np.testing.assert_array_equal(result.numpy(), expected, strict=True)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_half_batch_matmul_sums_in_f32(client, dtype):
    # A sum in 16 bits would stop growing long before 4096.
    a, b = client.tensor(np.ones((2, 3, 4096), dtype)), client.tensor(np.ones((2, 4096, 2), dtype))
    for function in (lambda x, y: x @ y), (lambda x, y: client.apply("batch_matmul", x, y)):
        executable = client.compile(function, a, b)
        assert "= matmul(%0, %1) : f32[2, 3, 2]" in executable.compiled_text
        assert bits(executable(a, b)) == bits(function(a, b))
        assert (executable(a, b).numpy() == 4096).all()


@pytest.mark.parametrize(
    ("dtype", "options", "text"),
    [
        ("f16", {"type": "s8"}, "f16 cannot give s8"),
        ("f32", {"a_scale": 2}, "takes no scales"),
        ("s8", {"b_scale": -1}, "b_scale is -1"),
        ("s8", {"a_scale": 1e12}, "shift"),
        ("s16", {"a_zero_point": 1}, "a_zero_point"),
        ("s8", {"type": "s16", "output_zero_point": 1}, "must be 0 for s16"),
    ],
)
def test_a_bad_batch_matmul_is_refused(client, dtype, options, text):
    with pytest.raises(ropewalk.InvalidArgumentError, match=f"batch_matmul: .*{text}"):
        client.trace(
            lambda x: client.apply("batch_matmul", x, x, **options), TensorSpec([1, 2, 2], dtype)
        )


def test_equal_modules_share_a_compile_but_not_their_weights(server, client):
    def compile_with(weight):
        stored = client.tensor(weight)
        return client.compile(lambda x: x * stored + 123, ROW)

    hits = server.metric("tensor_compiles_total", cache="hit")
    first, second = compile_with(ROW), compile_with(ROW * 0)
    assert (first.cached, second.cached) == (False, True)
    assert server.metric("tensor_compiles_total", cache="hit") == hits + 1
    np.testing.assert_array_equal(first(ROW).numpy(), ROW * ROW + 123)
    assert (second(ROW).numpy() == 123).all()


def test_a_name_outlives_its_client_until_it_is_replaced_or_freed(server, client):
    for factor in 2, 3:
        with ropewalk.Client(server.address) as other:
            other.compile(lambda x, factor=factor: x * factor, ROW, name="scale")
        np.testing.assert_array_equal(client.execute("scale", ROW).numpy(), ROW * factor)
    assert [client.unpublish("scale"), client.unpublish("scale")] == [True, False]
    with pytest.raises(ropewalk.NotFoundError, match="scale"):
        client.execute("scale", ROW)
    with pytest.raises(ropewalk.InvalidArgumentError, match="a name has"):
        client.compile(abs, ROW, name="a/b")


def test_bad_compiles_and_executions_are_refused(client):
    executable = client.compile(lambda x: 6 // x, np.int32([1, 2]))
    for call, text in [
        (lambda: executable(), "takes 1 arguments, not 0"),
        (lambda: executable(ROW), r"is s32\[2\], but it was given f32\[12\]"),
        (lambda: executable([1, 0]), "quotient"),
        (lambda: executable.run_replicas([[[1, 2]]] * 2), "has 1 replicas"),
        (lambda: client.compile(abs, ROW, device_id=3), "no device 3"),
        (lambda: client.compile(abs, ROW, num_replicas=2, num_partitions=2), "need 4 devices"),
        (lambda: client.compile(abs, ROW, num_partitions=-1), "must be positive"),
        (lambda: client.compile(lambda x: x @ ROW[:5], ROW), "dot"),
        (
            lambda: client.compile(
                lambda x: client.apply("map", x, function=lambda v: client.apply("all_reduce", v)),
                ROW,
            ),
            "has all_reduce",
        ),
    ]:
        with pytest.raises(ropewalk.InvalidArgumentError, match=text):
            call()
    huge = client.compile(lambda: client.apply("sum", client.apply("iota", shape=[1 << 30])))
    with pytest.raises(ropewalk.ResourceExhaustedError, match="a run needs 4294967"):
        huge()


def test_tracing_explains_what_it_cannot_record(client):
    @ropewalk.function
    def endless(x):
        return endless(x)

    leaked = []
    client.trace(lambda x: leaked.append(x) or x, ROW)
    for function, error, text in [
        (lambda x: x if x[0] > 0 else -x, TypeError, "use the op select"),
        (lambda x: np.asarray(x), TypeError, "not NumPy"),
        (lambda x: ropewalk.function(lambda y: x + y)(x), TypeError, "pass it as an argument"),
        (lambda x: None, TypeError, "returned None"),
        (endless, ropewalk.InvalidArgumentError, "endless calls itself"),
    ]:
        with pytest.raises(error, match=text):
            client.trace(function, ROW)
    with pytest.raises(TypeError, match="outside the function"):
        leaked[0] + 1
