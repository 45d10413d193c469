import numpy as np
import pytest
from scipy import stats

from tests.e2e.tensor.ops.values import DTYPES, INTEGERS, TYPES, limits, wide


def parts(array):
    array = wide(array)
    return array.view(float) if np.iscomplexobj(array) else array


@pytest.mark.parametrize("op", ["random_uniform", "random_normal"])
def test_a_seed_gives_the_same_bits_on_both_backends(ops_client, op):
    for name in TYPES[8 * (op == "random_normal") :]:
        bounds = {"max": 100} if name in INTEGERS else {}

        def draw(device, seed, name=name, bounds=bounds):
            options = {"shape": [7, 43], "type": name, "seed": seed, **bounds}
            return ops_client.apply(op, device=device, **options).numpy().tobytes()

        assert draw("cpu", 2**64 - 1) == draw("cuda", 2**64 - 1) != draw("cpu", 1)


@pytest.mark.parametrize("name", TYPES[8:])
def test_floats_follow_their_distributions(ops_client, name):
    options = {"shape": [20000], "type": name, "device": "cpu"}
    uniform = parts(ops_client.apply("random_uniform", min=-1, max=3, **options).numpy())
    assert uniform.min() >= -1 and uniform.max() < 3
    assert stats.kstest(uniform, stats.uniform(-1, 4).cdf).statistic < 0.015
    normal = parts(ops_client.apply("random_normal", mu=1, sigma=2, **options).numpy())
    assert stats.kstest(normal, stats.norm(1, 2).cdf).statistic < 0.015
    assert abs(np.corrcoef(normal[1:], normal[:-1])[0, 1]) < 0.03


@pytest.mark.parametrize("name", INTEGERS)
def test_integers_fill_their_range(run, name):
    low, high = limits(name)
    (few,) = run("random_uniform", shape=[600], type=name, min=high - 3, max=high)
    values, counts = np.unique(few, return_counts=True)
    assert values.tolist() == [high - 3, high - 2, high - 1] and counts.min() > 160
    (whole,) = run("random_uniform", shape=[600], type=name, min=low, max=min(high + 1, 2**64 - 1))
    assert whole.dtype == DTYPES[name]
    assert stats.kstest(whole * 1.0, stats.uniform(low * 1.0, high * 1.0 - low).cdf).pvalue > 0.001


def test_parameters_may_be_inputs(run):
    for op, names in [("random_uniform", ["min", "max"]), ("random_normal", ["mu", "sigma"])]:
        given = dict(zip(names, [-2, 0.5], strict=True))
        (from_inputs,) = run(op, np.int8(-2), np.float16(0.5), shape=[9])
        assert from_inputs.tolist() == run(op, shape=[9], **given)[0].tolist()
        assert [run(op, shape=shape)[0].shape for shape in [(), (2, 0)]] == [(), (2, 0)]
