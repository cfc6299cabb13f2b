"""The audit: a request's decisions as flat records, and those as lines of a file."""

import csv
import io
import json
from collections.abc import Iterable
from typing import Literal

from agentturn.contract.records import AuditRecord, RequestRecord

Format = Literal["csv", "jsonl"]
_FORMULA_STARTS = ("=", "+", "-", "@")
_WITHOUT_A_PERSON = {"expired": "expire", "denied": "deny", "superseded": "supersede"}
_ABOUT = (
    "scope", "agent", "kind", "tool", "arguments", "message", "role", "approvals", "started_by",
    "opened_at", "request_id", "turn_id", "root_id",
)  # fmt: skip


def audit_records(request: RequestRecord) -> list[AuditRecord]:
    about = {name: getattr(request, name) for name in _ABOUT}
    if request.kind == "reply":  # the audit outlasts pruning, and the conversation must not
        about["arguments"] = None
    escalated_at = request.escalates_at if request.escalated else None
    found = [
        AuditRecord(
            decided_at=made.at,
            by=made.decision.by,
            action=made.decision.action,
            outcome=request.status if made.decision == request.decision else "counted",
            edits=made.decision.arguments,
            edited_arguments=made.arguments,
            values=made.decision.values,
            comment=made.decision.comment,
            reason=made.decision.reason,
            escalated_to=request.escalate_to if escalated_at and made.at >= escalated_at else None,
            remaining=made.remaining,
            remembered_as=request.remember_as if made.remembered or made.remembered_from else None,
            remembered_from=made.remembered_from,
            **about,
        )
        for made in request.decisions
    ]
    if request.status in _WITHOUT_A_PERSON and request.closed_at and not request.decision:
        found.append(
            AuditRecord(
                decided_at=request.closed_at,
                action=_WITHOUT_A_PERSON[request.status],
                outcome=request.status,
                reason=request.reason,
                escalated_to=request.escalate_to if escalated_at else None,
                **about,
            )
        )
    return found


def heading(format: Format) -> str:
    return _csv_line(AuditRecord.model_fields) if format == "csv" else ""


def line(record: AuditRecord, format: Format) -> str:
    fields = record.model_dump(mode="json")
    return _csv_line(map(_cell, fields.values())) if format == "csv" else json.dumps(fields) + "\n"


def _cell(value: object) -> str:
    if value is None:
        return ""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    is_formula = text.startswith(("\t", "\r", "\n")) or text.lstrip().startswith(_FORMULA_STARTS)
    return f"'{text}" if is_formula else text


def _csv_line(cells: Iterable[str]) -> str:
    """Every cell is quoted, so that a spreadsheet that splits at semicolons keeps it whole."""
    csv.writer(text := io.StringIO(), quoting=csv.QUOTE_ALL).writerow(cells)
    return text.getvalue()
