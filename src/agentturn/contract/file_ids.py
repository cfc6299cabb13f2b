"""A stored file's id. A `Media` refers to the file with the URL `agentturn-file:ID`.

The id is a digest of the file's scope and content, and then its size. So the same content is stored
once for a scope, and its size is known without reading it.
"""

import hashlib
import re

SCHEME = "agentturn-file:"
FILE_ID = re.compile(r"[0-9a-f]{40}-(0|[1-9][0-9]{0,7})")


def id_of(scope: str, data: bytes) -> str:
    digest = hashlib.sha256(f"{scope}\0".encode())
    digest.update(data)
    return f"{digest.hexdigest()[:40]}-{len(data)}"


def size_of(file_id: str) -> int:
    return int(file_id.partition("-")[2])
