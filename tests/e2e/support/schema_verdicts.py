"""Asks the grammar compiler which instances a schema's grammar allows."""

import json
import subprocess

from tests.e2e.support.serving import BIN


def verdicts(cases, *, tool=False):
    """For each schema and its instances: an error's text, or whether each is allowed."""
    requests = [
        {
            "schema": json.dumps(schema),
            "texts": [json.dumps(value, ensure_ascii=False) for value in instances],
            "tool": tool,
        }
        for schema, instances in cases
    ]
    lines = "".join(json.dumps(request) + "\n" for request in requests)
    output = subprocess.check_output([BIN / "schema_verdicts"], input=lines.encode())
    answers = [json.loads(line) for line in output.splitlines()]
    assert len(answers) == len(requests)
    return [answer.get("error", answer.get("allowed")) for answer in answers]
