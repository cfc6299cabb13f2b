"""Node.js and the npm packages that tests use, installed into the user's cache on first use.

Run this module to install them ahead of the tests. Node.js comes from conda-forge, since the AI
SDK needs a later one than many machines have.
"""

import asyncio
import json
import os
import shutil
from pathlib import Path

from filelock import AsyncFileLock

from agentturn.embedded.install import cache_directory, conda_package

PACKAGES = [
    "ai@7.0.187",  # the one that @ai-sdk/react depends on
    "@ai-sdk/react@4.0.192",
    "react@19.3.1",
    "@ag-ui/client@1.0.5",
    "axe-core@4.14.1",
]


async def _programs():
    return await conda_package("nodejs", "22.*") / "bin"


async def node_modules():
    """The folder that has `PACKAGES`."""
    prefix, wanted = cache_directory() / "npm-for-tests", " ".join(PACKAGES)
    receipt = prefix / ".installed"
    async with AsyncFileLock(f"{prefix}.lock"):
        if not (receipt.exists() and receipt.read_text() == wanted):
            programs = await _programs()
            shutil.rmtree(prefix, ignore_errors=True)
            prefix.mkdir()
            npm = await asyncio.create_subprocess_exec(
                *(programs / "npm", "install", "--prefix", prefix, "--loglevel=error"),
                *("--no-package-lock", "--ignore-scripts", "--no-audit", "--no-fund", *PACKAGES),
                env=os.environ | {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"},
            )
            assert await npm.wait() == 0, f"npm could not install {wanted}."
            receipt.write_text(wanted)
    return prefix / "node_modules"


async def run_script(source: str, directory: Path, **given):
    """Run an ES module that may import `PACKAGES`, with `given` as constants. Gives its output."""
    constants = "".join(f"const {name} = {json.dumps(value)};" for name, value in given.items())
    (directory / "script.mjs").write_text(constants + source)
    if not (link := directory / "node_modules").exists():
        link.symlink_to(await node_modules())
    node = await asyncio.create_subprocess_exec(
        await _programs() / "node",
        directory / "script.mjs",
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
    )
    try:
        output, errors = await node.communicate()
    finally:
        if node.returncode is None:
            node.kill()
    assert node.returncode == 0, errors.decode()
    return output.decode()


if __name__ == "__main__":
    asyncio.run(node_modules())
