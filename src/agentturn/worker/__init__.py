"""A worker as a process of its own, with logs, a health endpoint and a graceful end."""

from agentturn.worker.running import run_worker

__all__ = ["run_worker"]
