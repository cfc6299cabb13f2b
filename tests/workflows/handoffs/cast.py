"""A support desk whose models go by the last message, so that any worker can host it."""

from agentturn import Agent, Ask, Person, ToolContext, tool
from agentturn.testing import ScriptedModel, call


@tool(approval=Ask("Refund it?", role="manager"))
def refund(ctx: ToolContext, order: str) -> str:
    return f"{ctx.agent} refunded {order}."


def asked(request):
    return [m.text for m in request.messages if m.role == "user" and not m.hidden][-1]


def sort(request):
    if "charged" in asked(request):
        return call("transfer_to_billing", reason="A double charge.")
    return f"triage: {asked(request)}"


def settle(request):
    last = request.messages[-1]
    if last.role == "tool" and last.name == "refund":
        return last.text
    if last.role == "user" and last.hidden:
        return f"billing: {last.text}"
    for word, reply in {
        "human": call("transfer_to_staff", reason="They ask for a human."),
        "refund": call("refund", order="A-1"),
        "else": call("transfer_to_triage"),
    }.items():
        if word in asked(request):
            return reply
    return f"billing: {asked(request)}"


staff = Person("staff", role="support", description="Our support team.")
billing = Agent(
    name="billing",
    description="Charges and refunds.",
    model=ScriptedModel.answering(settle),
    tools=[refund],
    handoffs=[staff, "triage"],
)
triage = Agent(name="triage", model=ScriptedModel.answering(sort), handoffs=[billing])
faq = Agent(name="faq", model=ScriptedModel.answering(lambda request: f"faq: {asked(request)}"))
AGENTS = [triage, faq]
