"""Records histories with a release, into `saved/COMMIT`. A saved file is never rewritten."""

import argparse
import asyncio
import sys

from agentturn.embedded.server import temporal_server
from tests.compatibility.paths import AGAIN, PATHS
from tests.compatibility.releases import commit_of, running
from tests.compatibility.saved import SAVED, file_of, unrecorded


async def record(commit, target, names):
    async with (
        temporal_server(ui=False) as server,
        running(commit, "tests.compatibility.recorder", server.address, target, *names) as recorder,
    ):
        return await recorder.wait()


def main(arguments=None):
    parser = argparse.ArgumentParser("python -m tests.compatibility", description=__doc__)
    parser.add_argument("release", help="the commit or tag to install and record with")
    parser.add_argument("names", nargs="*", help="the paths to record (default: a new set)")
    given, known = parser.parse_args(arguments), ["parked", "case", *PATHS]
    try:
        commit = commit_of(given.release)
    except LookupError as error:
        parser.error(str(error))
    target = SAVED / commit[:7]
    names = given.names or ["parked", "case", *AGAIN, *unrecorded(PATHS)]
    if unknown := [name for name in names if name not in known]:
        parser.error(f"paths/ has no {', '.join(unknown)}.")
    if saved := [name for name in names if file_of(target, name).exists()]:
        parser.error(
            f"saved/{target.name} already has {saved[0]}, and what a release recorded is never "
            "rewritten. To add to the set, name only the new paths."
        )
    return asyncio.run(record(commit, target, names))


if __name__ == "__main__":
    sys.exit(main())
