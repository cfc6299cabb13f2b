from dataclasses import replace

import pytest

from agentturn import Agent, DefinitionError, Policy, Retry, StopTurn, Team
from agentturn.models import ModelError
from agentturn.teams import (
    Assignment,
    HandOff,
    Interceptor,
    Market,
    Parallel,
    Sequential,
    Skip,
    Swarm,
    TeamProtocol,
)
from tests.teams.cast import context, finish, hand, member, route, scripted, told


async def test_a_hand_off_to_an_unknown_member_ends_with_a_reason(site):
    lost = member("lost", *[hand("ghost")] * 3)
    result, trace = await finish(
        site, Team(name="t", members=[lost, member("b")], protocol=HandOff())
    )
    assert (result.status, result.code) == ("failed", "member_failed")
    assert "ghost" in result.reason
    assert len(trace) == 1
    assert "['b']" in lost.model.requests[1].messages[-1].text
    lost.model.verify()


async def test_a_function_cannot_hand_off_to_an_unknown_member_either(site):
    lost = Agent(name="lost", function=lambda ctx, text: hand("ghost"))
    result, _ = await finish(site, Team(name="t", members=[lost, member("b")], protocol=HandOff()))
    assert result.code == "member_failed" and "ghost" in result.reason


async def test_the_loop_guard_stops_two_members_that_pass_the_work_back_and_forth(site):
    members = [member("a", *[hand("b", "Yours.")] * 9), member("b", *[hand("a", "No.")] * 9)]
    team = Team(name="t", members=members, protocol=HandOff(), max_repeats=2)
    result, trace = await finish(site, team)
    assert (result.status, result.code) == ("failed", "team_loop")
    assert "b, then a" in result.reason
    assert len(trace) == 5


async def test_the_round_limit_stops_them_when_their_words_vary(site):
    members = [member(a, *(hand(b, f"Take {n}.") for n in range(9))) for a, b in ("ab", "ba")]
    team = Team(name="t", members=members, protocol=HandOff(), max_rounds=3)
    result, trace = await finish(site, team)
    assert (result.status, result.code) == ("max_steps_reached", "max_rounds")
    assert "max_rounds (3)" in result.reason and "a, b, a" in result.reason
    assert len(trace) == 3


async def test_a_supervisor_that_never_makes_sense_fails_the_turn(site):
    team = Team(name="t", members=[member("a")], model=scripted("a", route(), route(b="Hm")))
    result, trace = await finish(site, team)
    assert (result.code, result.usage.model_calls, trace) == ("invalid_output", 3, [])
    assert "max_repairs (2)" in result.reason


async def test_a_retried_merge_runs_no_member_again(site):
    model = scripted(ModelError("Busy.", retryable=True), "Merged.")
    policy = Policy(model_retry=Retry(initial_seconds=0))
    team = Team(
        name="t", members=[member("a", "A")], protocol=Parallel(), model=model, policy=policy
    )
    result, trace = await finish(site, team)
    assert (result.output, [report.output for report in trace]) == ("Merged.", ["A"])


async def test_the_teams_budget_binds_its_members(site):
    members = [member(name, "Spent.") for name in "abc"]
    team = Team(
        name="t", members=members, protocol=Sequential(), policy=Policy(max_total_tokens=20)
    )
    result, trace = await finish(site, team)
    assert result.status == "budget_exceeded"
    assert [report.member for report in trace] == ["a", "b"]


class Gatekeeper(Interceptor):
    async def before_member(self, run, assignment):
        if assignment.member == "costly":
            raise Skip("Too dear.")
        return replace(assignment, task=f"Be brief. {assignment.task}")

    async def after_member(self, run, report):
        if report.output == "A secret.":
            raise StopTurn(f"{report.member} leaked.", code="leak")


async def test_an_interceptor_skips_a_member_edits_a_task_and_stops_the_run(site):
    members = [member("costly"), leaky := member("leaky", "A secret."), member("last")]
    team = Team(name="t", members=members, protocol=Sequential(), middleware=[Gatekeeper()])

    result, trace = await finish(site, team)

    assert (result.code, result.reason) == ("leak", "leaky leaked.")
    assert [(r.member, r.status, r.reason) for r in trace] == [
        ("costly", "skipped", "Too dear."),
        ("leaky", "completed", None),
    ]
    assert told(leaky).startswith("Be brief.")


async def test_a_hand_off_to_a_skipped_member_comes_back(site):
    desk = member("desk", hand("costly"), hand(answer="I did it."))
    members = [desk, member("costly"), member("spare")]
    team = Team(name="t", members=members, protocol=HandOff(), middleware=[Gatekeeper()])
    result, _ = await finish(site, team)
    assert result.output == "I did it."
    assert list(context(desk, 1)["colleagues"]) == ["spare"]


async def test_a_team_whose_members_are_all_skipped_says_so(site):
    costly, gate = member("costly"), [Gatekeeper()]
    teams = [
        Team(name=type(protocol).__name__, members=[costly], protocol=protocol, middleware=gate)
        for protocol in (Sequential(), Parallel(), HandOff(), Swarm())
    ]
    turns = await site.host(*teams)
    for handle in [await turns.start(team, "Go") for team in teams]:
        result = await handle.result()
        assert result.code == "no_answer" and "Too dear." in result.reason


class Faulty(TeamProtocol):
    async def next(self, run):
        return {"ghost": Assignment("ghost"), "empty": [], "name": "a"}[run.request]


async def test_a_faulty_protocol_fails_the_turn_and_is_named(site):
    turns = await site.host(Team(name="t", members=[member("a")], protocol=Faulty()))
    faults = {
        "ghost": ("unknown_member", "Its members: a."),
        "empty": ("protocol_error", "Faulty returned []"),
        "name": ("protocol_error", "Faulty returned 'a'"),
        "other": ("protocol_error", "Faulty raised KeyError"),
    }
    for request, (code, words) in faults.items():
        result = await turns.run("t", request)
        assert result.code == code and words in result.reason


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"members": []}, "at least one member"),
        ({"members": member("a")}, "must be a list"),
        ({"members": ["a"]}, "not an Agent or a Team"),
        ({"members": [member("a"), member("a")]}, "two members named 'a'"),
        ({"protocol": Sequential}, "instance of TeamProtocol"),
        ({"protocol": "swarm"}, "instance of TeamProtocol"),
        ({"max_rounds": 0}, "max_rounds"),
        ({"max_repeats": 1}, "max_repeats"),
        ({"protocol": Sequential(), "max_rounds": 1}, "Set max_rounds to 2"),
        ({"protocol": Market(prices={"c": 1})}, "no member"),
        ({"protocol": Market(prices={"a": 0})}, "above 0"),
    ],
)
def test_a_team_that_cannot_work_is_refused(fields, words):
    with pytest.raises(DefinitionError, match=words):
        Team(**{"name": "t", "members": [member("a"), member("b")]} | fields)
