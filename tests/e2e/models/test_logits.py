"""Each architecture computes what transformers was recorded to compute."""

import numpy as np
import pytest

from tests.e2e.support.model_files import succeed
from tests.e2e.support.seeded_folder import write_seeded_folder
from tests.oracle.seeded_models import (
    CASES,
    GREEDY_STEPS,
    KEPT,
    RECORDED,
    ropewalk_logits,
    write_model,
)


@pytest.mark.parametrize("name", CASES)
def test_logits_and_greedy_tokens_match_transformers(name, tmp_path):
    case = CASES[name]
    write_model(tmp_path, case["config"], case["shapes"])
    logits = ropewalk_logits(tmp_path, case["tokens"][:-1])
    np.testing.assert_allclose(logits[KEPT], RECORDED[name], rtol=0, atol=1e-3)
    assert logits[-GREEDY_STEPS:].argmax(axis=1).tolist() == case["tokens"][-GREEDY_STEPS:]


@pytest.mark.parametrize(
    "name",
    [
        "ntk",
        "yarn-tuned",
        "longrope-long",
        "some-windows",
        "qwen3.5-moe",
        "gemma4-moe",
        "gpt-oss",
        "smollm3-listed",
    ],
)
def test_a_converted_file_keeps_the_scaling_and_the_windows(name, tmp_path):
    case = CASES[name]
    write_seeded_folder(tmp_path, name)
    succeed("quantize", tmp_path, tmp_path / "model.gguf", "--type", "F32")
    logits = ropewalk_logits(tmp_path / "model.gguf", case["tokens"][:-1])
    np.testing.assert_allclose(logits[KEPT], RECORDED[name], rtol=0, atol=1e-3)


def test_the_prediction_head_matches_one_made_of_the_layers_of_transformers(tmp_path):
    case = CASES["qwen3.5-moe"]
    write_model(tmp_path, case["config"], case["shapes"])
    logits = ropewalk_logits(tmp_path, case["tokens"][:-1], "--predict")
    np.testing.assert_allclose(logits[KEPT], RECORDED["qwen3.5-moe head"], rtol=0, atol=1e-3)
