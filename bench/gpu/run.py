"""Tests and times the CUDA backend on this machine's first GPU.

OUT gets summary.md, log.txt and figures.json, which are brought up to date after each suite.
"""

import argparse
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from comparison.tables import table

from .suites import ROOT, Suite, plan
from .tables import figures, read_rows

BUDGET_SECONDS = 465
SKIPPED = 77
FAILED_TEST = re.compile(r"^(?:\[  FAILED  \]|FAILED) +(.*)", re.M)


@dataclass(frozen=True)
class Outcome:
    verdict: str  # passed, skipped, or else it is a failure
    detail: str = ""
    seconds: float = 0
    log: str = ""


class Running:
    """A suite's process, in a group of its own so that its servers end with it."""

    def __init__(self, suite: Suite, deadline: float) -> None:
        self.suite, self.start = suite, time.monotonic()
        self.limit = min(suite.seconds, deadline - self.start)
        self.log = tempfile.TemporaryFile()  # noqa: SIM115 (closed in finish)
        self.process = subprocess.Popen(
            [str(word) for word in suite.command],
            cwd=ROOT,
            env=os.environ | suite.env,
            stdin=subprocess.DEVNULL,
            stdout=self.log,
            stderr=self.log,
            start_new_session=True,
        )
        self.code: int | None = None  # stays None if its time ran out
        self.seconds = 0.0
        self.watcher = threading.Thread(target=self._watch)
        self.watcher.start()

    def _watch(self) -> None:
        with suppress(subprocess.TimeoutExpired):
            self.code = self.process.wait(self.limit)
        self.seconds = time.monotonic() - self.start
        self.kill()

    def kill(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)

    def finish(self) -> Outcome:
        self.watcher.join()
        # Not for ever: a process that is stuck in the driver may outlive its kill.
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(2)
        with self.log:
            self.log.seek(0)
            log = self.log.read().decode(errors="replace")
        results = [match[0] for match in re.finditer(self.suite.result, log)]
        last_line = log.strip().rpartition("\n")[2][:200]
        if self.code is None:
            verdict, detail = "TIMED OUT", f"after: {last_line}"
        elif self.code < 0:
            verdict, detail = "CRASHED", f"{signal.strsignal(-self.code)}, after: {last_line}"
        elif self.code == 0 and results:
            verdict, detail = "passed", results[-1]
        elif self.code == SKIPPED:
            verdict, detail = "skipped", last_line
        else:
            first = FAILED_TEST.search(log)
            verdict, detail = "FAILED", first[1][:200] if first else last_line
        return Outcome(verdict, " ".join(detail.replace("|", "/").split()), self.seconds, log)


def reason_not_to_run(suite: Suite, simulated: bool, deadline: float) -> Outcome | None:
    program = str(suite.command[0])
    if program == "compute-sanitizer" and simulated:
        return Outcome("skipped", "compute-sanitizer needs a real GPU")
    if not shutil.which(program):
        return Outcome("FAILED" if os.path.isabs(program) else "skipped", f"there is no {program}")
    if deadline - time.monotonic() < 1:
        return Outcome("NOT RUN", "the run's time was spent; see --only and --budget")
    return None


def report(out: Path, suites: list[Suite], outcomes: dict[str, Outcome]) -> str:
    """Writes the files, and returns the table of outcomes."""
    done = {suite.name: outcomes[suite.name] for suite in suites if suite.name in outcomes}
    lines = [(name, o.verdict, f"{o.seconds:.0f}", o.detail) for name, o in done.items()]
    overview = table(("Suite", "Outcome", "Seconds", ""), lines)
    rows = {name: read_rows(outcome.log) for name, outcome in done.items()}
    sections = [f"## {name}\n\n{text}" for name in done if (text := figures(rows[name]))]
    (out / "summary.md").write_text("\n".join([overview, *sections]))
    (out / "figures.json").write_text(json.dumps({name: r for name, r in rows.items() if r}))
    logs = [f"===== {name}: {o.verdict} =====\n{o.log}\n" for name, o in done.items()]
    (out / "log.txt").write_text("".join(logs))
    return overview


def run(suites: list[Suite], out: Path, simulated: bool, budget: float) -> dict[str, Outcome]:
    deadline = time.monotonic() + budget
    outcomes: dict[str, Outcome] = {}
    running: dict[str, Running] = {}

    def start(suite: Suite) -> None:
        if suite.needs and outcomes[suite.needs].verdict != "passed":
            outcomes[suite.name] = Outcome("NOT RUN", f"{suite.needs} did not pass")
        elif reason := reason_not_to_run(suite, simulated, deadline):
            outcomes[suite.name] = reason
        else:
            running[suite.name] = Running(suite, deadline)

    try:
        for suite in suites:
            if suite.background:
                start(suite)
        for suite in suites:
            if not suite.background:
                start(suite)
            if suite.name in running:
                outcomes[suite.name] = running[suite.name].finish()
                del running[suite.name]
            print(f"{suite.name}: {outcomes[suite.name].verdict}", flush=True)
            report(out, suites, outcomes)
    finally:
        for each in running.values():
            each.kill()
    return outcomes


def main() -> None:
    parser = argparse.ArgumentParser(prog="run.sh", description=__doc__)
    parser.add_argument("out", type=Path, metavar="OUT")
    parser.add_argument("--only", nargs="+", metavar="SUITE", help="run only these suites")
    parser.add_argument("--budget", type=float, help=f"seconds for all ({BUDGET_SECONDS})")
    parser.add_argument("--limit", type=float, help="seconds for each suite, in place of its own")
    parser.add_argument(
        "--simulated", action="store_true", help="use the simulator, with no budget"
    )
    args = parser.parse_args()
    suites = plan(args.simulated)
    names = [suite.name for suite in suites]
    if unknown := set(args.only or []) - set(names):
        parser.error(f"there is no suite {min(unknown)!r}; they are {', '.join(names)}")
    wanted = set(args.only or names)
    wanted |= {suite.needs for suite in suites if suite.name in wanted and suite.needs}
    suites = [
        replace(suite, seconds=args.limit or suite.seconds)
        for suite in suites
        if suite.name in wanted
    ]

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    args.out.mkdir(parents=True, exist_ok=True)
    budget = args.budget or (float("inf") if args.simulated else BUDGET_SECONDS)
    outcomes = run(suites, args.out, args.simulated, budget)
    verdicts = [outcome.verdict for outcome in outcomes.values()]
    passed, skipped = verdicts.count("passed"), verdicts.count("skipped")
    failed = len(verdicts) - passed - skipped
    print(f"\n{report(args.out, suites, outcomes)}")
    print(f"suites: {passed} passed, {failed} failed, {skipped} skipped")
    sys.exit(1 if failed else 0 if passed else SKIPPED)


if __name__ == "__main__":
    main()
