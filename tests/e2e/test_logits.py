"""Each architecture computes what transformers was recorded to compute."""

import json

import numpy as np
import pytest

from tests.oracle.seeded_models import EXPECTED, GREEDY_STEPS, KEPT, ropewalk_logits, write_model

RECORDED = dict(np.load(EXPECTED))
CASES = json.loads(str(RECORDED["cases"]))


@pytest.mark.parametrize("name", CASES)
def test_logits_and_greedy_tokens_match_transformers(name, tmp_path):
    case = CASES[name]
    write_model(tmp_path, case["config"], case["shapes"])
    logits = ropewalk_logits(tmp_path, case["tokens"][:-1])
    np.testing.assert_allclose(logits[KEPT], RECORDED[name], rtol=0, atol=1e-3)
    assert logits[-GREEDY_STEPS:].argmax(axis=1).tolist() == case["tokens"][-GREEDY_STEPS:]
