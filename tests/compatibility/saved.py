"""The files of a release: `saved/VERSION/NAME.json.gz`."""

import gzip
import json
from pathlib import Path

from temporalio.client import WorkflowHistory

SAVED = Path(__file__).with_name("saved")


def write(file, content):
    file.write_bytes(gzip.compress(json.dumps(content, indent=1).encode(), mtime=0))


def read(file):
    return json.loads(gzip.decompress(file.read_bytes()))


def as_saved(history):
    return {"workflow_id": history.workflow_id, "history": _without_traces(history.to_json_dict())}


def as_history(saved):
    return WorkflowHistory.from_json(saved["workflow_id"], saved["history"])


def _without_traces(value):
    """A stack trace names the recording machine's paths, and replay never reads one."""
    if isinstance(value, dict):
        return {key: _without_traces(item) for key, item in value.items() if key != "stackTrace"}
    return [_without_traces(item) for item in value] if isinstance(value, list) else value
