"""The real Codex CLI and Claude Code finish a task, with no network but loopback."""

import itertools
import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.full.agent_task import ANSWER, NOTE, TASKS


@pytest.mark.parametrize("task", TASKS)
def test_an_agent_finishes_a_task_from_the_cache(task, tmp_path):
    command = ["unshare", "--map-root-user", "--net", sys.executable, "-m", "tests.full.agent_task"]
    run = json.loads(
        subprocess.check_output([*command, task, tmp_path], cwd=Path(__file__).parents[2])
    )
    turns = run["turns"]
    assert [turn["answer"] for turn in turns if turn["status"] != 200] == []
    assert (run["code"], run["out"].strip()) == (0, ANSWER), run["log"]
    calls = TASKS[task][2]
    assert len(turns) == len(calls) + 1
    assert NOTE not in json.dumps(turns[0]["request"])
    assert NOTE in json.dumps(turns[1]["request"])
    history = json.dumps(turns[-1]["request"].get("input") or turns[-1]["request"]["messages"])
    assert "unsupported call" not in history
    assert "No such tool" not in history
    assert (tmp_path / "work/made.txt").exists() == ("apply_patch" in dict(calls))
    for earlier, later in itertools.pairwise(turn["usage"] for turn in turns):
        print(f"{later[1]} of {earlier[0]} tokens cached")
        assert later[1] > 0.9 * earlier[0]
