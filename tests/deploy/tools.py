"""What the tests of deploy/ share."""

import json
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
CHART = ROOT / "deploy/helm/ropewalk"


def tool(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def run(*command, **options):
    """Returns standard output, and fails the test unless the command succeeds."""
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    return done.stdout


def refusal(*command, **options):
    """Returns all output, and fails the test unless the command fails."""
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode != 0, done.stdout
    return done.stdout + done.stderr


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def dashboard_queries():
    """Each panel's title and query."""
    panels = json.loads((CHART / "files/dashboard.json").read_text())["panels"]
    return [(p["title"], target["expr"]) for p in panels for target in p.get("targets", [])]


def process_status(pid, field):
    """A size from /proc/PID/status, in bytes."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{field}:")) * 1024
