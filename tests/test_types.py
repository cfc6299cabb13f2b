"""What the types in `tests/typed` rely on at run time."""

import inspect

from agentturn import AgentTurnPlugin, DecisionOutcome, Snapshot, TurnResult
from agentturn.contract.requests import Decision, DecisionFields
from agentturn.plugin import PluginOptions


def test_values_from_a_newer_worker_still_parse():
    assert TurnResult.model_validate_json('{"status": "archived"}').status == "archived"
    assert Snapshot.model_validate_json('{"status": "dozing"}').status == "dozing"
    assert DecisionOutcome.model_validate_json('{"outcome": "held"}').outcome == "held"


def test_the_typed_names_are_the_real_ones():
    assert {"agents", *PluginOptions.__annotations__} == {
        *inspect.signature(AgentTurnPlugin).parameters
    }
    assert {"action", "request_id", "by", *DecisionFields.__annotations__} == {
        *Decision.model_fields
    }
