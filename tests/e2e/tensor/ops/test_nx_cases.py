"""Results that Nx itself gave."""

import json
from pathlib import Path

import numpy as np
import pytest

from tests.e2e.tensor.ops.values import DTYPES, INTEGERS, REALS, assert_matches, wide

CASES = Path(__file__).parents[5] / "shared" / "data" / "nx-cases.jsonl"
# Each of their results sums many rounded terms.
FACTORIZATIONS = {"cholesky", "lu", "triangular_solve", "fft", "ifft", "conv", "dot"}


def array(tensor):
    name, data = tensor["type"], tensor["data"]
    if name not in INTEGERS:
        data = [float(x) if name in REALS else complex(*map(float, x)) for x in data]
    return np.array(data, DTYPES[name]).reshape(tensor["shape"])


@pytest.mark.skipif(not CASES.exists(), reason="../shared/data/nx-cases.jsonl is not there")
def test_all_cases_match(run):
    lines = CASES.read_text().splitlines()
    assert len(lines) >= 400
    failures = []
    for number, line in enumerate(lines, 1):
        case = json.loads(line)
        try:
            results = run(case["op"], *map(array, case["inputs"]), **case["options"])
            for result, expected in zip(results, map(array, case["outputs"]), strict=True):
                with np.errstate(all="ignore"):
                    scale = abs(wide(expected)).max() if case["op"] in FACTORIZATIONS else 0
                    assert_matches(result, expected, 1 if result.itemsize == 2 else 8, scale)
        except Exception as error:
            failures.append(f"line {number}, {case['op']}: {error}")
    assert not failures, "\n".join(failures)
