"""What the floor and the Temporal peers share."""

import asyncio
import hashlib
import os
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from temporalio.api.common.v1 import Payload
from temporalio.client import Client, Plugin
from temporalio.converter import DataConverter, ExternalStorage, StorageDriver, StorageDriverClaim
from temporalio.worker import Worker
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, SandboxRestrictions

from bench.contenders import RunTurn, Setup


class FileDriver(StorageDriver):
    """External storage at its fastest: a local file for each distinct payload."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def name(self) -> str:
        return "files"

    async def store(self, context: object, payloads: Sequence[Payload]) -> list[StorageDriverClaim]:
        return [await asyncio.to_thread(self._write, payload) for payload in payloads]

    async def retrieve(
        self, context: object, claims: Sequence[StorageDriverClaim]
    ) -> list[Payload]:
        paths = [self._directory / claim.claim_data["key"] for claim in claims]
        return [Payload.FromString(path.read_bytes()) for path in paths]

    def _write(self, payload: Payload) -> StorageDriverClaim:
        data = payload.SerializeToString()
        path = self._directory / hashlib.sha256(data).hexdigest()
        if not path.exists():
            with path.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
        return StorageDriverClaim({"key": path.name})


@asynccontextmanager
async def hosting(
    setup: Setup, workflow: Any, *, plugins: Sequence[Plugin] = (), activities: Sequence[Any] = ()
) -> AsyncIterator[RunTurn]:
    """Run a worker with default settings for a workflow that takes the prompt."""
    storage = ExternalStorage([FileDriver(Path(setup.store))])
    converter = DataConverter(
        external_storage=storage if setup.contender.external_storage else None
    )
    client = await Client.connect(setup.address, plugins=plugins, data_converter=converter)
    # Passed through, as Temporal advises, so that no turn pays for importing its agent again.
    sandbox = SandboxedWorkflowRunner(SandboxRestrictions.default.with_passthrough_modules("bench"))
    async with Worker(
        client,
        task_queue=setup.task_queue,
        workflows=[workflow],
        activities=activities,
        workflow_runner=sandbox,
    ):
        yield lambda task: client.execute_workflow(
            workflow.run, task.prompt, id=task.book, task_queue=setup.task_queue
        )
