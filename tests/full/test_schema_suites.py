"""Other people's schemas, with their verdicts on instances."""

import json
import os
from collections import Counter
from pathlib import Path

import pytest

from tests.e2e.support.schema_verdicts import verdicts


def folder(variable):
    if not os.environ.get(variable):
        pytest.skip(f"{variable} is not set")
    return Path(os.environ[variable])


def outcomes(cases):
    """For each name of a schema with its tests, as MaskBench counts them."""
    answers = verdicts(
        (case["schema"], [t["data"] for t in case["tests"]]) for case in cases.values()
    )
    found = {}
    for (name, case), allowed in zip(cases.items(), answers, strict=True):
        if isinstance(allowed, str):
            found[name] = "refused"
            continue
        wrong = {a for a, test in zip(allowed, case["tests"], strict=True) if a != test["valid"]}
        found[name] = "accepts invalid" if True in wrong else "rejects valid" if wrong else "passes"
    print(dict(Counter(found.values())))
    assert [name for name, outcome in found.items() if outcome == "accepts invalid"] == []
    return Counter(found.values())


def test_maskbench():
    paths = sorted(folder("ROPEWALK_TEST_MASKBENCH").glob("*.json"))
    counts = outcomes({path.name: json.loads(path.read_bytes()) for path in paths})
    assert counts["passes"] >= 10_000


@pytest.mark.parametrize("draft", ["draft4", "draft6", "draft7", "draft2019-09", "draft2020-12"])
def test_the_json_schema_test_suite(draft):
    root = folder("ROPEWALK_TEST_SCHEMA_SUITE") / draft
    # The others ask for meta-schemas to be fetched, or for encoded content to be checked.
    others = {"vocabulary", "content", "cross-draft", "format-assertion"}
    cases = {
        f"{path.relative_to(root)}: {group['description']}": group
        for path in sorted(root.rglob("*.json"))
        if path.stem not in others
        for group in json.loads(path.read_bytes())
    }
    assert outcomes(cases)["passes"] > len(cases) // 4
