"""Runs turns while workers, Temporal, PostgreSQL and the model fail, and checks the promises."""

import argparse
import asyncio
import gc
import os
import shutil
import sys
import tempfile
from pathlib import Path

from agentturn.worker.logs import configure_logs
from tests.chaos.checks import CHECKS
from tests.chaos.guards import GUARDS
from tests.chaos.round import play, play_without
from tests.support.temporal import write_temporal_command


def table(heading, unit, counts):
    rows = [f"| {name} | {count:,} |" for name, count in counts]
    return "\n".join([f"| {heading} | {unit} |", "|---|---:|", *rows, ""])


def prove(names):
    """Shows that each check can fail."""
    missed = []
    for name in names or GUARDS:
        guard = GUARDS[name]
        [check] = [title for title, function in CHECKS.items() if function is guard.check]
        for _ in range(3):  # a retry may go to the worker that is still at the first try
            with tempfile.TemporaryDirectory() as directory:
                found = asyncio.run(play_without(Path(directory), name)).violations[check]
            if found:
                break
        print(f"Without {name}: {check}: {found[0] if found else 'NOT NOTICED'}", flush=True)
        missed += [] if found else [name]
    sys.exit(f"No check noticed: {', '.join(missed)}" if missed else 0)


def main():
    parser = argparse.ArgumentParser("python -m tests.chaos", description=__doc__)
    parser.add_argument("--turns", type=int, default=500)
    parser.add_argument("--faults", type=int, help="of processes; one for 20 turns by default")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--without", action="append", default=[], choices=GUARDS, help="a guard to remove"
    )
    parser.add_argument("--keep", action="store_true", help="every turn's events and history")
    parser.add_argument("--at-once", type=int, default=25, help="turns in flight")
    parser.add_argument("--prove", action="store_true", help="remove each guard in turn")
    options = parser.parse_args()
    configure_logs("text", "error")  # the clients' warnings are about the faults
    gc.set_threshold(20_000)
    programs = tempfile.TemporaryDirectory()
    asyncio.run(write_temporal_command(Path(programs.name)))
    os.environ["PATH"] = programs.name + os.pathsep + os.environ["PATH"]
    if vars(options).pop("prove"):
        prove(options.without)
    if options.faults is None:
        options.faults = max(options.turns // 20, 6)
    directory = Path(tempfile.mkdtemp(prefix="agentturn-chaos-"))
    print(f"Logs are in {directory}, and stay there if a check fails.", file=sys.stderr)
    report = asyncio.run(
        play(directory, **vars(options), progress=lambda line: print(line, file=sys.stderr))
    )
    broken = [violation for found in report.violations.values() for violation in found]
    counts = [(name, len(found)) for name, found in report.violations.items()]
    print(f"Seed {options.seed}, {report.seconds:.0f} s.\n")
    print(table("Work", "Count", report.work.items()))
    print(table("Fault", "Count", sorted(report.faults.items())))
    print(table("Check", "Violations (target 0)", counts))
    if broken:
        sys.exit("\n".join(broken))
    if not (options.keep or report.faults["worker killed after its grace"]):
        shutil.rmtree(directory)


main()
