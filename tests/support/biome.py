"""Runs Biome, which is installed from conda-forge on first use."""

import asyncio
import os
import sys

from agentturn.embedded.install import conda_package

if __name__ == "__main__":
    program = asyncio.run(conda_package("biome", "==2.4.10")) / "bin" / "biome"
    os.execv(program, [program, *sys.argv[1:]])
