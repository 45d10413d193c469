"""Has a real coding agent do a task against a tiny model, and prints what each turn used.

Run it in a network namespace of its own: python -m tests.full.agent_task TASK FOLDER
"""

import http.client
import http.server
import json
import re
import socket
import subprocess
import sys
import threading
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from gguf import TokenType

from tests.e2e.support.picky_templates import SYSTEM_ONLY_FIRST
from tests.e2e.support.serving import Server
from tests.e2e.support.tiny_model import write_tiny_model
from tests.e2e.support.tool_models import END, VOCABULARY

NOTE = "The tide turns at six."
ANSWER = "All done."
PATCH = "*** Begin Patch\n*** Add File: made.txt\n+made\n*** End Patch\n"
READ = ("exec_command", {"cmd": "cat note.txt"})
# The agent, the model's name, from which Codex chooses its tools, and the calls to make.
TASKS = {
    "codex": ("codex", "tiny", [READ, ("multi_agent_v1.close_agent", {"target": "nobody"})]),
    "codex with its own model's tools": (
        "codex",
        "gpt-5.5",
        [
            READ,
            ("apply_patch", {"input": PATCH}),
            ("tool_search", {"query": "close agent"}),
            ("multi_agent_v1.close_agent", {"target": "nobody"}),
        ],
    ),
    "claude": (
        "claude",
        "tiny",
        [
            ("Bash", {"command": "cat note.txt"}),
            ("ToolSearch", {"query": "select:CronList", "max_results": 1}),
            ("CronList", {}),
        ],
    ),
}


def package(name):
    return Path(find_spec(name).origin).parent


def codex(url, model):
    provider = f'{{name="Ropewalk", base_url="{url}/v1", wire_api="responses"}}'
    command = [package("codex_cli_bin") / "bin/codex", "exec", "--skip-git-repo-check"]
    command += ["--sandbox", "danger-full-access", "--model", model]
    command += ["-c", 'model_provider="ropewalk"', "-c", f"model_providers.ropewalk={provider}"]
    return command, {}


def claude(url, model):
    command = [package("claude_agent_sdk") / "_bundled/claude", "--allowedTools", "Bash(cat:*)"]
    command += ["--permission-mode", "default", "--model", model, "--print"]
    return command, {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "unused"}


def steering_proxy(server, script, turns):
    """Adds a bias to each request, for the one token that spells the next step of the script."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            token = script[min(len(turns), len(script) - 1)]
            bias = {"logit_bias": {token: 100, END: 70}, "temperature": 0}
            one_call = (
                {"parallel_tool_calls": False}
                if "input" in body
                else {"tool_choice": {"type": "auto", "disable_parallel_tool_use": True}}
            )
            last = {"structured_outputs": {"choice": [ANSWER]}} if token == script[-1] else {}
            connection = http.client.HTTPConnection(server.http_address)
            connection.request("POST", self.path, json.dumps(body | bias | one_call | last))
            response = connection.getresponse()
            text = response.read().decode()
            turns.append({"status": response.status, "request": body, "answer": text})
            self.send_response(response.status)
            self.send_header("Content-Type", response.getheader("Content-Type"))
            self.end_headers()
            self.wfile.write(text.encode())

        def log_message(self, *_):
            pass

    proxy = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=proxy.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{proxy.server_port}"


def usage(answer):
    """The prompt's tokens, and those of them that were cached."""
    last = json.loads(re.findall(r'data: (.*"usage":{.*)', answer)[-1])
    counts = last.get("response", last)["usage"]
    if "cache_read_input_tokens" not in counts:
        return counts["input_tokens"], counts["input_tokens_details"]["cached_tokens"]
    cached = counts["cache_read_input_tokens"]
    return counts["input_tokens"] + cached, cached


def main(task, folder):
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "there is a network"
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    agent, name, calls = TASKS[task]
    written = [json.dumps({"name": tool, "arguments": arguments}) for tool, arguments in calls]
    steps = [*(f"<tool_call>{call}</tool_call>" for call in written), ANSWER]
    vocabulary = replace(
        VOCABULARY,
        tokens=VOCABULARY.tokens + steps,
        types=VOCABULARY.types + [TokenType.USER_DEFINED] * len(steps),
    )
    model = write_tiny_model(
        folder / "m.gguf", vocabulary, context=1 << 17, template=SYSTEM_ONLY_FIRST
    )
    work = folder / "work"
    work.mkdir()
    (work / "note.txt").write_text(NOTE)
    turns = []
    with Server(model, "--model-name", name, "--threads", 2) as server:
        url = steering_proxy(server, [vocabulary[step] for step in steps], turns)
        command, env = {"codex": codex, "claude": claude}[agent](url, name)
        run = subprocess.run(
            [*command, "What does the note say?"],
            cwd=work,
            env={"PATH": "/usr/bin:/bin", "HOME": str(folder), **env},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=600,
            check=False,
        )
    for turn in turns:
        turn["usage"] = usage(turn["answer"]) if turn["status"] == 200 else None
    json.dump(
        {"code": run.returncode, "out": run.stdout, "log": run.stderr, "turns": turns}, sys.stdout
    )


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
