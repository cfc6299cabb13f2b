"""The files of a release: `saved/RELEASE/NAME.json.gz`, and `case.json` as users keep one."""

import gzip
import json
from pathlib import Path

from temporalio.client import WorkflowHistory

SAVED = Path(__file__).with_name("saved")
PARKED = sorted(SAVED.glob("*/parked.json.gz"))
HISTORIES = sorted(set(SAVED.glob("*/*.json.gz")) - set(PARKED))
CASES = sorted(SAVED.glob("*/case.json"))


def file_of(folder, name):
    return folder / ("case.json" if name == "case" else f"{name}.json.gz")


def unrecorded(names):
    return [name for name in names if not any(SAVED.glob(f"*/{name}.json.gz"))]


def name_of(file):
    return f"{file.parent.name}/{file.name.partition('.')[0]}"


def write(file, content):
    with file.open("xb") as new:
        new.write(gzip.compress(json.dumps(content).encode(), mtime=0))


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
