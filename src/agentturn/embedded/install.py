"""Programs installed into the user's cache on first use."""

import shutil
import sys
from pathlib import Path

import temporalio
from filelock import AsyncFileLock
from platformdirs import user_cache_path

from agentturn.contract.errors import AgentTurnError


def cache_directory() -> Path:
    return user_cache_path("agentturn", ensure_exists=True)


async def temporal_cli() -> Path:
    """The `temporal` command: the one on PATH, or else one installed into the user's cache."""
    if found := shutil.which("temporal"):
        return Path(found)
    if sys.platform == "linux":
        return await conda_package("temporalio-cli", ">=1.7,<2") / "bin" / "temporal"
    return await _sdk_download()


async def conda_package(name: str, version: str, *, cache: Path | None = None) -> Path:
    """Install a conda-forge package unless it is there already, and return its prefix."""
    prefix = (cache or cache_directory()) / name
    receipt = prefix / ".installed"
    async with AsyncFileLock(f"{prefix}.lock"):
        if receipt.exists() and receipt.read_text() == version:
            return prefix
        try:
            import rattler
        except ImportError:
            raise AgentTurnError(
                f"Installing {name} needs AgentTurn's `local` extra. Install agentturn[local], "
                "or install the program yourself and put it on PATH."
            ) from None
        shutil.rmtree(prefix, ignore_errors=True)
        try:
            records = await rattler.solve(
                ["conda-forge"],
                [f"{name} {version}"],
                virtual_packages=rattler.VirtualPackage.detect(),
            )
            await rattler.install(records, prefix, show_progress=False)
        except Exception as error:  # rattler's errors share no base class
            raise AgentTurnError(
                f"Could not install {name} from conda-forge: {error}. Check the network, "
                "or install the program yourself and put it on PATH."
            ) from error
        receipt.write_text(version)
    return prefix


async def _sdk_download() -> Path:
    """The SDK downloads the CLI only on its way to starting a server, so start and stop one."""
    from temporalio.testing import WorkflowEnvironment

    directory = cache_directory() / f"temporal-for-sdk-{temporalio.__version__}"
    async with AsyncFileLock(f"{directory}.lock"):
        if not _downloaded(directory):
            directory.mkdir(exist_ok=True)
            environment = await WorkflowEnvironment.start_local(download_dest_dir=str(directory))
            await environment.shutdown()
        return _downloaded(directory)[0]


def _downloaded(directory: Path) -> list[Path]:
    return [path for path in directory.glob("temporal*") if path.suffix != ".downloading"]
