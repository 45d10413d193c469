"""The masks that the Python client's comparisons give, against NumPy's booleans."""

import numpy as np
import pytest

from tests.e2e.support.serving import Server

X = (np.random.default_rng(0).permutation(24).reshape(2, 3, 4) - 11).astype(np.float32)
PICKED = np.array([True, False, True])

IDIOMS = {
    "not": lambda x: ~(x > 0),
    "and, or, xor": lambda x: ~((x > -4) & (x < 5) | (x == 9) ^ (x >= 8)),
    "with NumPy's booleans": lambda x: ~((X < 3) & (x > 0) | True & (x < -9)),
    "sum and product": lambda x: ~((x > 0) + (x > 5) * (x != 7)),
    "minus an integer": lambda x: (x > 0) * 2 - 1,
    "from an integer": lambda x: -3 * (0 - (x > 0)) * 200,
    "times floats": lambda x: (x > 0) * x,
    "times small integers": lambda x: (x > 0) * x.astype(np.int8) * 100,
    "rearranged": lambda x: ~abs((x > 0).T.reshape(4, 6)[1:, ::-2]),
    "to bool": lambda x: ~(x * 256).astype(bool),
    "from bool": lambda x: ~(x > 0).astype(np.uint8),
    "matrix product": lambda x: ~((x[0] > 3) @ (x[1] < 0).T),
    "a constant index": lambda x: x[:, PICKED, 1:],
}
INDEXING = {
    "whole": lambda x: x[x > 0],
    "none": lambda x: x[x > 99],
    "first axes": lambda x: x[x[..., 0] > 0],
    "last axis": lambda x: x[..., None, x[0, 0] > 0],
    "beside an integer": lambda x: x[:, x[0, :, 0] > 0, 2],
    "apart from an integer": lambda x: x[1, :, x[0, 0] > 0],
    "a list": lambda x: x[[False, True], ...],
    "a scalar": lambda x: x[True],
    "of a mask": lambda x: ~(x > 0)[x < 5],
    "of an array": lambda x: X[x > 0],
}


@pytest.fixture(scope="module")
def server():
    with Server("none", "--cpu-devices", 2) as running:
        yield running


def assert_as_numpy(actual, expected):
    assert actual.dtype.kind == expected.dtype.kind and actual.shape == expected.shape
    np.testing.assert_array_equal(np.asarray(actual), expected)


@pytest.mark.parametrize("name", IDIOMS)
def test_an_idiom_gives_what_numpy_gives_and_so_does_its_trace(client, name):
    idiom = IDIOMS[name]
    assert_as_numpy(idiom(client.tensor(X)), idiom(X))
    assert_as_numpy(client.compile(idiom, X)(X), idiom(X))


@pytest.mark.parametrize("name", INDEXING)
def test_a_mask_indexes_as_in_numpy(client, name):
    assert_as_numpy(INDEXING[name](client.tensor(X)), INDEXING[name](X))


def test_a_mask_stays_one_when_it_is_uploaded_moved_or_an_argument(client):
    assert_as_numpy(~client.tensor(PICKED).to("cpu:1"), ~PICKED)
    assert_as_numpy(~client.tensor([256, 0], bool), np.array([False, True]))
    assert_as_numpy(client.compile(lambda mask: ~mask, PICKED)(PICKED), ~PICKED)


def test_apply_keeps_u8(client):
    x = client.tensor(X)
    assert (x > 0).type == "u8"
    assert_as_numpy(~client.apply("greater", x, 0), ~(X > 0).astype(np.uint8))
    assert_as_numpy(client.apply("add", x > 0, x > 5), (X > 0).astype(np.uint8) + (X > 5))


def test_what_numpy_refuses_is_refused(client):
    x = client.tensor(X)
    for wrong, error, words in [
        (lambda: -(x > 0), TypeError, "use ~"),
        (lambda: (x > 0) - (x > 1), TypeError, r"use \^"),
        (lambda: x[PICKED], IndexError, r"shape \(3,\) cannot index axes of sizes \(2,\)"),
        (lambda: x[[True, False], PICKED], IndexError, "several masks"),
        (lambda: client.compile(lambda x: x[x > 0], X), TypeError, "no elements yet"),
    ]:
        with pytest.raises(error, match=words):
            wrong()
