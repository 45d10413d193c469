"""The Python client's tensors, against NumPy."""

import copy
import operator

import ml_dtypes
import numpy as np
import pytest
import ropewalk

from tests.e2e.support.serving import Server, wait_for

DTYPES = [*"BHILbhilefdFD", ml_dtypes.bfloat16]


@pytest.fixture(scope="module")
def server():
    with Server("none", "--cpu-devices", 2) as running:
        yield running


def same(tensor, expected):
    np.testing.assert_array_equal(tensor.numpy(), np.asarray(expected), strict=True)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3)])
def test_every_bit_comes_back(client, dtype, shape):
    data = np.random.default_rng(0).bytes(int(np.prod(shape)) * np.dtype(dtype).itemsize)
    array = np.frombuffer(data, dtype).reshape(shape)
    for tensor in client.tensor(array), client.apply("copy", array):
        back = tensor.numpy()
        assert (tensor.shape, tensor.dtype, tensor.nbytes) == (shape, array.dtype, len(data))
        assert (back.shape, back.dtype, back.tobytes()) == (shape, array.dtype, data)
        assert back.flags.writeable


def test_arrays_of_any_layout_are_taken(client):
    array = np.arange(24, dtype=np.int32).reshape(4, 6)
    for view in array.T, array[::-1, ::2], np.broadcast_to(array[0], (3, 6)):
        same(client.tensor(view), view)
        same(client.apply("abs", view), view)
    same(client.tensor(array.astype(">i4")), array)
    same(client.tensor(array > 3), array > 3)
    same(client.tensor(array > 3, "u8"), (array > 3).astype(np.uint8))
    same(client.tensor([1, 2], "bf16"), np.array([1, 2], ml_dtypes.bfloat16))
    with pytest.raises(ropewalk.InvalidArgumentError, match="not an element type"):
        client.tensor(["text"])


def test_large_arrays_are_inputs_too(client):
    array = np.arange(3 << 20, dtype=np.int32)
    one = client.tensor(np.int32(1), device="cpu:1")
    total = client.apply("add", array, one)
    assert total.device == "cpu:1"
    same(total, array + 1)
    pieces = np.split(array, 12)
    same(client.apply("concatenate", *pieces), array)


@pytest.mark.parametrize(
    "name",
    [
        "add",
        "sub",
        "mul",
        "floordiv",
        "mod",
        "pow",
        "and_",
        "or_",
        "xor",
        "lshift",
        "rshift",
        "lt",
        "le",
        "gt",
        "ge",
        "eq",
        "ne",
    ],
)
def test_operators_agree_with_numpy_on_either_side(client, name):
    function = getattr(operator, name)
    a, b = np.array([[7, 2, 3]], np.int16), np.array([[1], [3]], np.int16)
    x, y = client.tensor(a), client.tensor(b)
    for remote, local in [((x, y), (a, b)), ((a, y), (a, b)), ((x, 2), (a, 2)), ((5, y), (5, b))]:
        expected = function(*local)
        same(function(*remote), expected)


def test_python_numbers_take_the_tensors_type_where_they_fit(client):
    half, byte = client.tensor([1.5], "f16"), client.tensor([200], "u8")
    same(half / 2 + 0.25, np.float16([1]))
    same(client.tensor([1.0]) * 0.1, [0.1])
    same(byte + 100, np.uint8([44]))
    same(byte * -1, np.int32([-200]))
    same(byte * 0.5, np.float32([100]))
    same(half * 1j, np.complex64([1.5j]))
    same(client.apply("select", byte, 2, half), np.float16([2]))
    same(client.apply("take", half, 0), np.float16(1.5))
    same(-abs(~byte.astype(np.int32)), np.int32([-201]))


@pytest.mark.parametrize(
    ("left", "right"),
    [((3,), (3,)), ((2, 3), (3,)), ((3,), (4, 3, 2)), ((4, 2, 3), (3, 5)), ((2, 3), (4, 3, 5))]
    + [((4, 2, 3), (4, 3, 5)), ((6, 1, 2, 3), (4, 3, 5))],
)
def test_matmul_operator_is_numpys(client, left, right):
    random = np.random.default_rng(0)
    a, b = (random.integers(9, size=shape).astype(np.float32) for shape in (left, right))
    same(client.tensor(a) @ b, a @ b)
    same(a @ client.tensor(b), a @ b)


def test_indexing_is_numpys(client):
    array = np.arange(60).reshape(3, 4, 5)
    x, at = client.tensor(array), np.s_
    for index in [1, at[-1, 2, 0], at[:, 1:3], at[..., ::2], at[::-1, None, 3:0:-2], at[2:1], ()]:
        same(x[index], array[index])
    same(x.T.reshape(-1, 3), array.T.reshape(-1, 3))
    same(x.transpose(1, 0, 2), array.transpose(1, 0, 2))
    assert [int(row[0, 0]) for row in x] == [0, 20, 40]
    np.testing.assert_array_equal(np.asarray(x), array)
    for index in [3, (0, 0, 0, 0), [0, 1]]:
        with pytest.raises(IndexError):
            x[index]
    with pytest.raises(ValueError, match="truth value"):
        bool(x == x)


def test_options_take_numpy_values_and_name_what_is_wrong(client):
    same(client.apply("sum", np.ones((2, 3)), axes=np.array([1]), keep_axes=None), [3.0, 3.0])
    largest = np.iinfo(np.uint64).max
    same(client.apply("constant", shape=(), type=np.uint64, scalar=largest), np.uint64(largest))
    same(client.apply("constant", shape=(), type="c128", scalar=1 + 2j), 1 + 2j)
    for scalar in 1 << 64, {}:
        with pytest.raises(ropewalk.InvalidArgumentError, match="constant: option scalar"):
            client.apply("constant", shape=(), scalar=scalar)


def test_ops_run_where_their_first_stored_input_is(client):
    first, second = client.tensor([1]), client.tensor([2], device="cpu:1")
    assert [d.name for d in client.list_devices() if d.is_default] == [first.device] == ["cpu:0"]
    assert [(second + first).device, (first + second).device, (1 + second).device] == [
        "cpu:1",
        "cpu:0",
        "cpu:1",
    ]
    assert client.apply("add", first, first, device="cpu:1").device == "cpu:1"
    same(first.to("cpu:1", move=True), [1])
    with pytest.raises(ropewalk.NotFoundError, match=first.handle):
        first.numpy()


def test_a_list_of_ops_is_one_call(server, client):
    calls = server.metric("requests_total", rpc="Apply")
    ops = client.op_list()
    batches = ops.apply("to_batched", np.arange(4), batch_size=2)
    total = ops.apply("add", batches[0], batches[1])
    both, last, added = ops.numpy(batches, batches[1], total)
    assert (np.array(both).tolist(), last.tolist(), added.tolist()) == (
        [[0, 1], [2, 3]],
        [2, 3],
        [2, 4],
    )
    assert server.metric("requests_total", rpc="Apply") == calls + 1
    same(ops.run(total), [2, 4])
    with pytest.raises(TypeError, match="another list"):
        client.op_list().apply("abs", total)


def test_tensors_are_freed_by_hand_by_collection_and_by_closing(start_server):
    server = start_server("none")
    with ropewalk.Client(server.address) as client:
        freed, dropped, kept = (client.tensor(i) for i in range(3))
        copy.deepcopy(kept)
        freed.free()
        assert server.metric("tensor_handles") == 2
        del dropped
        wait_for(lambda: server.metric("tensor_handles") == 1)
        assert kept.item() == 2
    assert server.metric("tensor_handles") == 0
    with pytest.raises(ropewalk.CancelledError):
        kept.numpy()
