"""Lists what crosses the wire, one fact a line, so that a new field or value only adds lines.

The lines hold wire names, types and defaults, and no name of a class.
"""

import json

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from agentturn.contract import events, forks, messages, policy, requests, steering, turn
from agentturn.contract.internal import payloads
from agentturn.workflows.state import State

# Each is listed once, under its label. Other shapes refer to it by that label.
PAYLOADS = {
    "input": turn.TurnInput,
    "fork_input": forks.ForkInput,
    "result": turn.TurnResult,
    "snapshot": turn.Snapshot,
    "usage": turn.Usage,
    "plan": turn.Plan,
    "policy": policy.Policy,
    "media": messages.Media,
    "request": requests.Request,
    "decision": requests.Decision,
    "decision_outcome": requests.DecisionOutcome,
    "control": requests.Control,
    "send": steering.Send,
    "event": events.Event,
    "carried_state": State,
    "call": payloads.CallState,
    "ending": payloads.Ending,
    "lineage": payloads.Lineage,
    "open_input": payloads.OpenInput,
    "open_result": payloads.Opened,
    "refuse_input": payloads.RefuseInput,
    "step_input": payloads.StepInput,
    "step_result": payloads.StepOutcome,
    "tool_input": payloads.CallInput,
    "tool_result": payloads.CallOutcome,
    "decide_input": payloads.DecideInput,
    "decide_result": payloads.Verdict,
    "record_input": payloads.RecordInput,
    "receive_input": payloads.ReceiveInput,
    "receive_result": payloads.Receipt,
    "close_input": payloads.CloseInput,
    "close_result": payloads.Closed,
    "undo_input": payloads.UndoInput,
    "undo_result": payloads.UndoResult,
    "undoing": payloads.Undoing,
    "cancel_input": payloads.CancelInput,
    "delivery_input": payloads.DeliveryInput,
    "delivery_layers": payloads.Layers,
    "report": payloads.DescendantStatus,
}
_LABELS = {kind.__name__: label for label, kind in PAYLOADS.items() if isinstance(kind, type)}


class _WithFactories(GenerateJsonSchema):
    def get_default_value(self, schema):
        factory = schema.get("default_factory")
        return factory() if factory else super().get_default_value(schema)


def shape(place, schema, definitions, within=()):
    """The lines of a JSON Schema. `within` has the definitions that are being listed."""
    if name := schema.get("$ref", "").rpartition("/")[2]:
        if label := _LABELS.get(name.partition("-")[0]):
            yield f"{place}: <{label}>"
        elif name == "NewTurn":
            yield f"{place}: <input>"
            priority = definitions[name]["properties"]["priority"]
            yield from shape(f"{place}.priority", priority, definitions, within)
        elif name not in within:
            yield from shape(place, definitions[name], definitions, (*within, name))
    elif options := schema.get("anyOf") or schema.get("oneOf"):
        for option in options:
            yield from shape(place, option, definitions, within)
    elif "properties" in schema:
        yield from _fields(place, schema, definitions, within)
    elif "enum" in schema or "const" in schema:
        yield from (f"{place}: {json.dumps(v)}" for v in schema.get("enum") or [schema["const"]])
    elif isinstance(schema.get("items"), dict):
        yield from shape(f"{place}[]", schema["items"], definitions, within)
    elif isinstance(schema.get("additionalProperties"), dict):
        yield from shape(f"{place}.*", schema["additionalProperties"], definitions, within)
    else:
        yield f"{place}: {schema.get('type', 'any')}"


def _fields(place, schema, definitions, within):
    fields = schema["properties"]
    place += "".join(f"({field['const']})" for field in fields.values() if "const" in field)
    for name, field in fields.items():
        if "default" not in field:
            default = " required" if name in schema.get("required", ()) else ""
        elif "$ref" in field:  # only what differs from the defaults of its own fields
            own = definitions[field["$ref"].rpartition("/")[2]].get("properties")
            value = field["default"]
            if own:
                value = {k: v for k, v in value.items() if v != own[k].get("default", v)}
            default = f" = {json.dumps(value)}"
        else:
            default = f" = {json.dumps(field['default'])}"
        yield from shape(f"{place}.{name}", field, definitions, within)
        if default:
            yield f"{place}.{name}{default}"


def wire_payloads():
    for label, kind in PAYLOADS.items():
        schema = TypeAdapter(kind).json_schema(schema_generator=_WithFactories)
        yield from shape(f"wire {label}", schema, schema.get("$defs", {}))


def http_bodies(openapi):
    definitions = openapi["components"]["schemas"]
    for path, methods in openapi["paths"].items():
        if path.startswith("/api/agui"):  # the AG-UI protocol defines that body
            continue
        for method, operation in methods.items():
            bodies = {"body": operation.get("requestBody", {})}
            bodies |= {code: r for code, r in operation["responses"].items() if code[0] == "2"}
            for name, body in bodies.items():
                for content in body.get("content", {}).values():
                    place = f"{method.upper()} {path} {name}"
                    yield from shape(place, content.get("schema", {}), definitions)
    yield from shape("HTTP error", definitions["Problem"], definitions)
