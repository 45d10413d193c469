"""A bad call is refused with the op and the values named, and holds no memory afterwards."""

import numpy as np
import pytest
import ropewalk

X = np.zeros((2, 3), np.float32)
N = np.array([4, 0, -2], np.int32)
ONE = np.float32(1)
HUGE = 2**63 - 1


def window(*sizes, **options):
    return {"window_dimensions": sizes, **options}


BAD = [
    ("add", [X], {}, "takes 2 inputs (a, b), but 1 were given"),
    ("add", [X, X.T], {}, "shapes [2, 3] and [3, 2] do not broadcast"),
    ("add", [X, X], {"axis": 0}, "no option `axis`"),
    ("bitwise_and", [N, X], {}, "integers, not f32"),
    ("quotient", [N, N], {}, "quotient by zero"),
    ("remainder", [N, N], {}, "remainder by zero"),
    ("left_shift", [N, N], {}, "negative shift, by -2"),
    ("pow", [N, N], {}, "negative power -2"),
    ("clip", [X, X, ONE], {}, "min must be a scalar, but is f32[2, 3]"),
    ("select", [N, X, X], {}, "predicate's shape"),
    ("as_type", [X], {}, "`type` is required"),
    ("as_type", [X], {"type": "f8"}, '"f8" is not a type'),
    ("bitcast", [X], {"type": "f64"}, "f32 and f64"),
    ("constant", [], {"shape": [2], "scalar": "one"}, 'must be a number, but is "one"'),
    ("constant", [], {"shape": [2, -1], "scalar": 1}, "[2, -1] has a negative size"),
    ("iota", [], {"shape": [2**32, 2**32]}, "overflows"),
    ("iota", [], {"shape": [0, HUGE, HUGE]}, "overflows"),
    ("iota", [], {"shape": [1] * 17}, "17 axes, but the limit is 16"),
    ("iota", [], {"shape": [2.5]}, "list of integers, but is [2.5]"),
    ("eye", [], {"shape": [3]}, "fewer than 2 axes"),
    ("from_binary", [np.zeros(7, np.uint8)], {"type": "f32"}, "7 bytes"),
    ("to_binary", [X], {"limit": -1}, "negative: -1"),
    ("to_batched", [X], {"batch_size": 0}, "from 1 to 2, but is 0"),
    ("to_batched", [np.zeros((10**6, 0))], {"batch_size": 1}, "1000000 batches"),
    ("inspect", [X], {"limit": HUGE}, "from 1 to 10000"),
    ("random_uniform", [], {"shape": [1], "type": "u8", "max": 257}, "max 257"),
    ("random_uniform", [ONE, ONE], {"shape": [1]}, "min 1 and max 1"),
    ("random_normal", [], {"shape": [1], "sigma": -1}, "sigma -1"),
    ("random_normal", [], {"shape": [1], "type": "s32"}, "not s32"),
    ("sum", [X], {"axes": [2]}, "axis 2 is out of range for rank 2"),
    ("sum", [X], {"axes": [1, -1]}, "axis 1 twice"),
    ("sum", [X], {"axes": [-HUGE - 1]}, "out of range"),
    ("sum", [X], {"keep_axes": 1}, "true or false"),
    ("argmax", [X], {"tie_break": "middle"}, '"low" or "high", but is "middle"'),
    ("argsort", [np.zeros(300)], {"type": "u8"}, "300 elements, not u8"),
    ("take", [X, N], {"axis": 1}, "out of range for axis 1, of size 3"),
    ("take", [X, N[2]], {}, "index -2 is"),
    ("take", [X, np.uint64(2**64 - 1)], {}, "index 18446744073709551615 is"),
    ("take", [X[:0], N[1]], {}, "index 0 is out of range for axis 0, of size 0"),
    ("take", [X, X], {}, "integers, not f32"),
    ("take_along_axis", [X, N], {"axis": 1}, "differ outside axis 1"),
    ("gather", [X, N], {}, "at most 2"),
    ("gather", [X, N[:2]], {"axes": [0]}, "each tuple has 2"),
    ("indexed_put", [X, np.array([[1, 3]]), X[0, :1]], {}, "index 3 is out of range for axis 1"),
    ("indexed_add", [X, np.array([[1]]), X], {}, "shape [1, 3]"),
    ("slice", [X], {"start_indices": [0], "lengths": [1, 1]}, "must have 2 values"),
    ("slice", [X], {"start_indices": [0, 0], "lengths": [1, 4]}, "[1, 4] does not fit in [2, 3]"),
    ("slice", [N], {"start_indices": [0], "lengths": [1], "strides": 0}, "positive"),
    ("put_slice", [X, N], {"start_indices": [0, 0]}, "[3] does not fit"),
    ("reshape", [X], {"shape": [4, "auto"]}, "6 elements do not fit"),
    ("reshape", [X], {"shape": ["auto", "auto"]}, '["auto", "auto"]'),
    ("reshape", [X[:0]], {"shape": [0, "auto"]}, "0 elements do not fit"),
    ("squeeze", [X], {"axes": [0]}, "axis 0 has size 2"),
    ("transpose", [X], {"axes": [0]}, "must name 2 axes"),
    ("broadcast", [X], {"shape": [3, 2]}, "shape [3, 2]"),
    ("broadcast", [X], {"shape": [3, 2], "axes": [1, 0]}, "must ascend"),
    ("concatenate", [X, N], {}, "[2, 3] and [3] differ"),
    ("pad", [N, ONE], {"padding_config": [[-2, -2, 0]]}, "negative size"),
    ("pad", [N, ONE], {"padding_config": [[0, 0, -1]]}, "negative interior"),
    ("pad", [N, ONE], {"padding_config": [[HUGE, -HUGE, HUGE]]}, "overflows"),
    ("pad", [N, ONE], {"padding_config": [[0, 0]]}, "lists of 3 integers"),
    ("window_sum", [X], window(3, 1), "spans 3 along axis 0, which has 2"),
    ("window_sum", [X], window(0, 1), "2 positive sizes"),
    ("window_sum", [N], window(HUGE, window_dilations=2), "overflows"),
    ("window_sum", [X], window(1, 1, padding=[[0, 2**50]] * 2), "overflows"),
    ("window_sum", [X], window(1, 1, padding="full"), '"full"'),
    ("window_scatter_max", [X, X, ONE], window(2, 2), "shape [1, 2]"),
    ("map", [X], {}, "must name a function"),
    ("map", [N], {"function": lambda x: x << x}, "negative shift"),
    ("reduce", [N, 0], {"function": lambda x, total: x / total}, "of s32, but gives f32"),
]


def held(client):
    return sum(device.used_bytes for device in client.list_devices())


@pytest.mark.parametrize(("op", "inputs", "options", "text"), BAD, ids=[bad[0] for bad in BAD])
def test_refused(run, ops_client, op, inputs, options, text):
    before = held(ops_client)
    with pytest.raises(ropewalk.InvalidArgumentError) as raised:
        run(op, *inputs, **options)
    assert op in str(raised.value) and text in str(raised.value)
    assert held(ops_client) <= before


@pytest.mark.parametrize(
    ("op", "inputs", "options"),
    [
        ("iota", [], {"shape": [2**40]}),
        ("add", [np.zeros((10**5, 1)), np.zeros(10**5)], {}),
        ("window_sum", [N], window(1, padding=[[0, 2**40]], strides=2**40)),
    ],
)
def test_the_quota_covers_results_and_scratch(run, op, inputs, options):
    with pytest.raises(ropewalk.ResourceExhaustedError, match=f"{op}.*quota of {256 << 20}"):
        run(op, *inputs, **options)


def test_steps_beyond_the_tensor_do_not_overflow(run):
    options = {"start_indices": [HUGE, -HUGE], "lengths": [2, 3], "strides": 2**56}
    assert run("slice", X + 5, **options)[0].tolist() == [[5]]
    assert run("pad", N, N[0], padding_config=[[2**56, -(2**56), 0]])[0].tolist() == [4, 4, 4]
