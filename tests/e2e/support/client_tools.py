"""Runs the binary's client commands."""

import socket
import subprocess
from contextlib import contextmanager

from tests.e2e.support.model_files import BIN
from tests.e2e.support.serving import PATIENCE, environment


def cli(*args, stdin=b"", env=None, code=0):
    """Returns standard output if the expected exit code is 0, and otherwise both streams."""
    command = [BIN / "ropewalk", *map(str, args)]
    done = subprocess.run(
        command, input=stdin, capture_output=True, env=environment(env), timeout=PATIENCE
    )
    assert done.returncode == code, done.stderr
    return (done.stdout + (done.stderr if code else b"")).decode()


@contextmanager
def absent_address():
    """A port that we hold, and on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"
