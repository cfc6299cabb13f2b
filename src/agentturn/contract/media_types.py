"""A file's media type. Python's `mimetypes` is not used, because it differs from host to host."""

import re
from pathlib import PurePath
from typing import Literal

_SUFFIXES = {
    "text/plain": "txt log ini cfg conf rst sql toml",
    "text/csv": "csv",
    "text/tab-separated-values": "tsv",
    "text/markdown": "md markdown",
    "text/html": "html htm",
    "text/css": "css",
    "text/javascript": "js mjs",
    "text/x-python": "py",
    "application/json": "json",
    "application/xml": "xml",
    "application/yaml": "yaml yml",
    "application/pdf": "pdf",
    "application/rtf": "rtf",
    "application/zip": "zip",
    "application/gzip": "gz",
    "application/msword": "doc",
    "application/vnd.ms-excel": "xls",
    "application/vnd.ms-powerpoint": "ppt",
    "application/vnd.oasis.opendocument.text": "odt",
    "application/vnd.oasis.opendocument.spreadsheet": "ods",
    "application/vnd.openxmlformats-officedocument.wordprocessingml.document": "docx",
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet": "xlsx",
    "application/vnd.openxmlformats-officedocument.presentationml.presentation": "pptx",
    "image/jpeg": "jpg jpeg",
    "image/svg+xml": "svg",
    "image/tiff": "tif tiff",
    **{f"image/{name}": name for name in ("png", "gif", "webp", "avif", "heic", "heif", "bmp")},
    "audio/mpeg": "mp3",
    "audio/mp4": "m4a",
    "audio/ogg": "ogg oga opus",
    "audio/aiff": "aif aiff",
    **{f"audio/{name}": name for name in ("wav", "flac", "aac")},
    "video/quicktime": "mov",
    "video/mpeg": "mpg mpeg",
    "video/x-msvideo": "avi",
    **{f"video/{name}": name for name in ("mp4", "webm")},
}
_BY_SUFFIX = {f".{end}": kind for kind, ends in _SUFFIXES.items() for end in ends.split()}
_TEXT_FORMATS = {"json", "ndjson", "jsonl", "xml", "yaml", "toml", "sql", "javascript", "sh"}
_MEDIA_TYPE = re.compile(r"[\w.+-]{1,127}/[\w.+-]{1,127}( *;[ -~]{0,200})?", re.ASCII)
_KINDS: dict[str, Literal["image", "audio"]] = {"image": "image", "audio": "audio"}


def media_type_of(name: str | PurePath, data: bytes = b"\0") -> str:
    """By the name's suffix. A file with an unknown suffix is text if `data` is UTF-8 text."""
    if known := _BY_SUFFIX.get(PurePath(name).suffix.lower()):
        return known
    try:
        is_text = "\0" not in data.decode()
    except UnicodeDecodeError:
        is_text = False
    return "text/plain" if is_text else "application/octet-stream"


def is_media_type(text: object) -> bool:
    return isinstance(text, str) and _MEDIA_TYPE.fullmatch(text) is not None


def kind_of(media_type: str) -> Literal["image", "audio", "file"]:
    return _KINDS.get(media_type.partition("/")[0], "file")


def is_text_type(media_type: str) -> bool:
    """Also true of types such as `application/x-yaml` and `application/ld+json`."""
    kind, _, subtype = media_type.lower().partition(";")[0].strip().partition("/")
    syntax = subtype.rpartition("+")[2].removeprefix("x-")
    return kind == "text" or (kind == "application" and syntax in _TEXT_FORMATS)
