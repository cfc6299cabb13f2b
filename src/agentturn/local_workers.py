"""Which task queues have a worker in this process, that a client may hand a new turn to directly.

Temporal's SDK would offer the turn to any worker that was ever made on the same connection, even
one that is not running or is about to refuse its journal.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from temporalio.client import Client

_running: list[tuple[object, str]] = []


@contextmanager
def taking_turns(client: Client, task_queue: str) -> Iterator[None]:
    _running.append(place := (client.service_client, task_queue))
    try:
        yield
    finally:
        _running.remove(place)


def has_local_worker(client: Client, task_queue: str) -> bool:
    return (client.service_client, task_queue) in _running
