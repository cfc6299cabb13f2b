"""The promises of a conversation that outlasts its turn: handoffs and follow-ups."""

from tests.chaos.desk_visit import REPLY, DeskVisit


def conversations_come_to_rest(found):
    if isinstance(found.visit, DeskVisit) and found.visit.result and not found.visit.is_over:
        yield f"Its conversation still had something open. {found.visit.trouble}"


def handoffs_hold(found):
    """Only the first reply is the reception's. The accounts have the tool `refund`."""
    visit = found.visit
    if not (isinstance(visit, DeskVisit) and visit.is_over):
        return
    name = visit.script["name"]
    for step, offers in found.provider.offered.items():
        is_mine = step.startswith((f"{name}/", f"{name}."))
        if is_mine and {"refund" in tools for tools in offers} != {step != f"{name}/0"}:
            yield f"The step {step} went to an agent with the tools {offers}."
    if [result.status for result in visit.later] != ["completed"] * 2:
        yield f"Its later turns ended as {visit.later}."
    elif visit.later[0].output != REPLY:
        yield f"The person's reply became {visit.later[0].output!r}."


def follow_ups_come_once(found):
    """The third turn's request has the whole conversation."""
    visit = found.visit
    if not (isinstance(visit, DeskVisit) and visit.is_over):
        return
    read = found.provider.follow_ups[f"{visit.script['name']}.3"]
    for call in found.of_type("tool_called"):
        if call.tool in ("refund", "remind"):
            about = [text for text in read if call.arguments["ref"] in text]
            # After a reset, a call can have another outcome to tell of, such as a rejection.
            may_differ = call.tool == "refund" and visit.script.get("resets")
            if not about or len(about) > (len(set(about)) if may_differ else 1):
                yield f"The model read these follow-ups of {call.arguments['ref']}: {about}"


DESK_CHECKS = {
    "Every conversation came to rest": conversations_come_to_rest,
    "Each turn went to the agent that had the conversation": handoffs_hold,
    "Every follow-up came once": follow_ups_come_once,
}
