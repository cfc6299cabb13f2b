"""A `temporal` command that runs the same server for less CPU."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from agentturn.embedded.install import temporal_cli

# Every test has a new task queue, and by default the server sets up four partitions for each.
SETTINGS = ["matching.numTaskqueueReadPartitions=1", "matching.numTaskqueueWritePartitions=1"]
# A deletion waits until the server has noted its progress, which by default it does every 30 s.
SETTINGS += [
    f'history.{queue}ProcessorUpdateAckInterval="1s"' for queue in ("transfer", "visibility")
]
# The server collects garbage less often, and its threads do not spin while they look for work.
GO_SETTINGS = "GOGC=400 GOMAXPROCS=1"


async def write_temporal_command(directory):
    """Writes it into a directory that is to go on PATH, unless there is one on PATH already."""
    if sys.platform != "linux" or shutil.which("temporal"):
        return
    program = shlex.join(_through_loader(str(await temporal_cli())))
    settings = " ".join(f"--dynamic-config-value {shlex.quote(setting)}" for setting in SETTINGS)
    script = directory / "temporal"
    script.write_text(
        f'#!/bin/sh\n[ "$1" = server ] && set -- "$@" {settings}\n'
        f'{GO_SETTINGS} exec {program} "$@"\n'
    )
    script.chmod(0o755)


def _through_loader(program):
    """A new server hashes its own executable, which takes a second for conda-forge's 600 MB.

    If the system's dynamic loader starts it, the executable is the loader, which is small.
    """
    for loader in re.findall(r"/\S*/ld-linux\S*", Path("/proc/self/maps").read_text())[:1]:
        if subprocess.run([loader, program, "--version"], capture_output=True).returncode == 0:
            return [loader, program]
    return [program]
