"""What every contract type shares."""

from typing import TYPE_CHECKING, Any, Generic, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from agentturn.contract.limits import PREVIEW_CHARS

JsonObject = dict[str, Any]
Known = TypeVar("Known", bound=str)


class OneOf(Generic[Known]):
    """A `str` field, since a newer worker may add values. Type checkers read it as `Known`."""

    def __class_getitem__(cls, known: object) -> type[str]:
        return str

    if TYPE_CHECKING:

        def __get__(self, instance: object, owner: object) -> Known: ...
        def __set__(self, instance: object, value: str) -> None: ...


class Sent(BaseModel):
    """Something a caller writes. An unknown field is most likely a typo, so it is refused."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Received(BaseModel):
    """Something a caller reads. A newer worker may have added fields, so those are ignored."""

    model_config = ConfigDict(frozen=True, validate_by_name=True, serialize_by_alias=True)


class Reference(Received):
    """Stands in Temporal's history for a large value that the journal holds."""

    id: str = Field(alias="$journal")
    bytes: int
    preview: str

    @classmethod
    def within(cls, value: object) -> "Reference | None":
        if isinstance(value, dict) and value.keys() == {"$journal", "bytes", "preview"}:
            return cls.model_validate(value)
        return None


def preview(text: str, limit: int = PREVIEW_CHARS) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def explain(error: ValueError) -> str:
    """Name each bad field and its fault, without repeating its value."""
    if not isinstance(error, ValidationError):
        return str(error)
    faults = [
        f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}".removeprefix(": ")
        for fault in error.errors(include_url=False, include_input=False)[:10]
    ]
    return preview("; ".join(faults), 1000)


def nested_deeper(value: object, limit: int) -> bool:
    """Whether JSON data has more than `limit` levels."""
    level: list[Any] = [value]
    for _ in range(limit + 1):
        level = [item for item in level if isinstance(item, dict | list)]
        if not level:
            return False
        level = [v for item in level for v in (item.values() if isinstance(item, dict) else item)]
    return True
