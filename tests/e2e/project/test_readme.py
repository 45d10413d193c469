"""The README's examples run as they are written, but for the server's address and model."""

import json
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from tests.e2e.support.serving import PATIENCE, environment
from tests.oracle.seeded_models import BIN

ROOT = Path(__file__).parents[3]
README = (ROOT / "README.md").read_text()


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", README, re.DOTALL)


def command(start):
    (line,) = (line for line in "".join(blocks("sh")).splitlines() if line.startswith(start))
    return shlex.split(line, comments=True)


def aimed_at(server, text):
    text = text.replace("localhost:50051", server.address)
    text = text.replace("localhost:8000", server.http_address)
    assert "localhost" not in text
    return text


@pytest.mark.parametrize("example", blocks("python"), ids=lambda text: text.split()[1])
def test_a_python_example_prints_an_answer(example, server, capsys):
    names = {}
    exec(aimed_at(server, example), names)
    names["client"].close()
    printed = capsys.readouterr().out
    assert printed.strip() not in ("", "None")
    if "client.tensor" in example:
        assert re.search(r"\n(yes|no)\n\[\[ 7\. 10\.\]\n \[15\. 22\.\]\]\n$", printed)


def test_the_commands_serve_and_answer(start_server, tiny_model):
    assert command("ropewalk serve") == ["ropewalk", "serve", "model.gguf"]
    server = start_server(tiny_model)

    def run(*words):
        done = subprocess.run(words, capture_output=True, env=environment(), timeout=PATIENCE)
        assert done.returncode == 0, done.stderr
        return done.stdout

    assert run(BIN / "ropewalk", *command("ropewalk generate")[1:], "--server", server.address)
    answer = json.loads(
        run(*(aimed_at(server, word) for word in command("curl")), "--noproxy", "*")
    )
    assert 1 <= answer["usage"]["completion_tokens"] <= 32


@pytest.mark.parametrize(
    "page", ["README.md", *sorted(f"docs/{p.name}" for p in ROOT.glob("docs/*.md"))]
)
def test_links_lead_to_a_file_and_a_heading(page):
    page = ROOT / page
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles
            ], target
