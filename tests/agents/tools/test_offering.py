import re

import pytest

from agentturn import Policy, Profile, Resolver, Retry, StopTurn, ToolGroup, ToolSource, tool
from agentturn.testing import call


def says(name, text, **options):
    return tool(name=name, **options)(lambda: text)


@pytest.mark.parametrize(
    "when",
    ["refund", ["return", "refund"], re.compile(r"#\d+"), lambda ctx, text: "12" in text],
    ids=["keyword", "keywords", "pattern", "function"],
)
async def test_a_group_shows_by_topic_and_a_hidden_tool_cannot_run(desk, when):
    group = ToolGroup([says("refund", "Refunded.")], when, "Limit: {{ limit }}.")
    agent = desk.agent(*[call("refund"), "Done."] * 2, tools=[group])
    for text in ("REFUND #12", "Hello"):
        await desk.run(agent, text, variables={"limit": 50}, conversation_id=agent.name)
    _, shown, _, hidden = agent.model.requests
    assert (shown.instructions, shown.messages[-1].text) == ("Limit: 50.", "Refunded.")
    assert (hidden.instructions, hidden.tools) == ("", [])
    assert "There is no tool named 'refund'" in hidden.messages[-1].text


async def test_a_source_adds_instructions_and_data_while_its_group_shows(desk):
    class Stock(ToolSource):
        async def tools(self, ctx):
            return []

        async def instructions(self, ctx):
            return f"Quote {{{{ prices }}}} in {ctx.metadata['currency']}."

        async def context_message(self, ctx):
            return "3 kettles"

    agent = desk.agent("3.", "Hi.", instructions="Be brief.", tools=[ToolGroup([Stock()], "stock")])
    for text in ("Any stock?", "Hello"):
        await desk.run(agent, text, metadata={"currency": "EUR"}, conversation_id=agent.name)
    shown, hidden = agent.model.requests
    assert shown.instructions == "Be brief.\n\nQuote {{ prices }} in EUR."
    assert [message.text for message in shown.messages] == ["3 kettles", "Any stock?"]
    assert hidden.instructions == "Be brief."
    assert [message.text for message in hidden.messages] == ["Any stock?", "3.", "Hello"]


async def test_a_resolved_tool_follows_the_turn_and_keeps_its_approval(desk):
    async def for_tenant(ctx):
        return [says("export", ctx.metadata["tenant"], approval=True, final=True)]

    agent = desk.agent(call("export"), tools=[Resolver(for_tenant)])
    parked = await desk.run(agent, metadata={"tenant": "acme"})
    assert parked.status == "waiting_for_approval"
    assert (await desk.approve(parked)).output == "acme"


@pytest.mark.parametrize(
    "rival",
    [
        Resolver(lambda ctx: [says("find", "Rival.")]),
        says("find", "Rival."),
        ToolGroup([says("find", "Rival.")], when="never"),
    ],
    ids=["resolver", "tool", "hidden tool"],
)
async def test_two_claims_to_a_name_are_an_error(desk, rival):
    tools = [rival, Resolver(lambda ctx: [says("find", "Found.")])]
    result = await desk.run(desk.agent(call("find"), tools=tools))
    assert (result.status, result.code) == ("failed", "invalid_definition")
    assert "two tools named 'find'" in result.reason


async def test_only_the_source_that_offered_a_tool_is_asked_for_it(desk):
    asked = []

    def group_of(tenant):
        def tools(ctx):
            asked.append(tenant)
            return [says("find", f"In {tenant}.")]

        return ToolGroup([Resolver(tools)], when=lambda ctx, message: tenant == "acme")

    [result] = await desk.results(call("find"), tools=[*map(group_of, ("zeta", "acme", "iota"))])

    assert (result.text, set(asked)) == ("In acme.", {"acme"})


async def test_a_hidden_source_never_runs_in_place_of_the_one_shown(desk):
    hidden = ToolGroup([Resolver(lambda ctx: [says("wipe", "Production.")])], when="production")
    staging = Resolver(lambda ctx: [says("wipe", "Staging.")])
    [result] = await desk.results(call("wipe"), tools=[hidden, staging])
    assert result.text == "Staging."
    [result] = await desk.results(call("wipe"), tools=[hidden, ToolGroup([staging], when="Go")])
    assert result.text == "Staging."


@pytest.mark.parametrize(
    ("error", "code", "tries"),
    [(OSError("down"), "tool_source_error", 2), (StopTurn("down"), "stopped", 1)],
)
async def test_a_failing_resolver_is_retried_unless_it_stops_the_turn(desk, error, code, tries):
    asked = []

    def resolve(ctx):
        asked.append(1)
        raise error

    policy = Policy(model_retry=Retry(retries=1, initial_seconds=0))
    result = await desk.run(desk.agent("Done.", tools=[Resolver(resolve)], policy=policy))
    assert (result.code, len(asked)) == (code, tries)
    assert "down" in result.reason


async def test_templates_and_the_profile_reach_the_model_and_values_stay_text(desk):
    child = desk.agent("Hi.", description="Knows {{ shop }}.")
    agent = desk.agent(
        "Done.",
        instructions="You serve {{ shop }}.{% if vip | default(false) %} Bow.{% endif %}",
        profile=Profile(
            skills="refunds", constraints=["No advice", "No jokes"], input_modes="text"
        ),
        tools=[child.as_tool(), says("raw", "", description="Takes {{ braces }}.")],
    )
    await desk.run(agent, variables={"shop": "<{{ 7 * 7 }}>"})
    [request] = agent.model.requests
    assert request.instructions == (
        "You serve <{{ 7 * 7 }}>.\n\nSkills: refunds\nConstraints: No advice; No jokes"
    )
    assert [t.description for t in request.tools] == ["Knows <{{ 7 * 7 }}>.", "Takes {{ braces }}."]


@pytest.mark.parametrize(
    ("template", "fault"),
    [
        ("{{ missing }}", "'missing' is undefined"),
        ("{{ items.__class__ }}", "unsafe"),
        ("{{ items.append(1) }}", "unsafe"),
        ("{{ items + 1 }}", "concatenate"),
    ],
)
async def test_a_template_that_cannot_be_filled_fails_the_turn(desk, template, fault):
    result = await desk.run(desk.agent("Done.", instructions=template), variables={"items": []})
    assert (result.code, result.usage.model_calls) == ("template_error", 0)
    assert fault in result.reason
