"""One round: start the turns, strike between starts, wait for the end and gather the evidence."""

import asyncio
import random
import time
from collections import Counter, defaultdict
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from functools import partial

from temporalio.client import Client
from temporalio.service import RPCError

from agentturn import AgentTurnError, MessageRecord
from agentturn.contract.turn import WORKFLOW
from agentturn.testing import ScriptedModel, serve
from tests.chaos.bank_visit import BankVisit
from tests.chaos.cast import read_ledger
from tests.chaos.changes import Operator
from tests.chaos.checks import AFTER_REWINDING, CHECKS, Evidence, ends
from tests.chaos.cluster import FAULTS, Cluster
from tests.chaos.desk_visit import DeskVisit
from tests.chaos.guards import GUARDS
from tests.chaos.provider import RESTORES, TRAPS, Provider, script
from tests.chaos.shop_checks import missing_notices, notices_arrive
from tests.chaos.shop_visit import ShopVisit
from tests.chaos.visit import Visit
from tests.compatibility.releases import RELEASES
from tests.support.postgres import postgres_server
from tests.support.site import Site, until

NONE_LEFT = "No workflow was left open"
TRAP_EVERY = 100
OUTAGE_EVERY = 500  # for the traps that stop all turns. Fewer checks hold for those it rewinds
BANK = 0.15  # the share of turns that wait for a deploy, or are reset
DESK = 0.06  # of the others, the share that begin a conversation with handoffs and follow-ups
SHORT = 0.6  # the share of the others with one call at most
LEDGERS = ("ledger", "runs", "notices", "undos")
BAD_TOOLS = ("deadly", "hung", "blocking", "late")


@dataclass
class Options:
    without: tuple = ()
    keep: bool = False
    at_once: int = 25
    patience: float = 600  # for each turn; a stalled one may wait 60 s between tries
    longest_silence: float = 30
    progress: object = lambda line: None


@dataclass
class Report:
    work: Counter = field(default_factory=Counter)
    faults: Counter = field(default_factory=Counter)
    violations: dict = field(default_factory=lambda: {name: [] for name in CHECKS})
    seconds: float = 0


async def play(directory, *, turns, seed, faults=0, traps=None, upgrade=True, **options):
    """`traps` has a trap's name by the number of its turn. By default they are spread evenly."""
    began, provider, report = time.monotonic(), Provider(seed), Report()
    options = Options(**options)
    model = ScriptedModel.answering(provider.answer, record=False)
    traps = _spread(turns) if traps is None else traps
    async with (
        postgres_server() as postgres,
        Cluster(postgres, directory, options.longest_silence) as cluster,
    ):
        temporal, url = await Client.connect(cluster.address), await postgres.create_database()
        async with Site(temporal, cluster.address, directory, url) as site:
            with serve(model) as served:
                env = site.env | served.env | {"CHAOS_WITHOUT": " ".join(options.without)}
                await cluster.start_workers(env, RELEASES[seed % 2] if upgrade else None)
                operator, provider.deploys = Operator(site, cluster), cluster.deploys
                old = min(turns // 10 + 1, options.at_once) if upgrade else 0
                visits = operator.visits = [
                    _visit(site, operator, seed, number, traps.get(number), upgraded=number >= old)
                    for number in range(turns)
                ]
                await _run(operator, old, faults, random.Random(seed), options)
                with suppress(TimeoutError):
                    await asyncio.wait_for(_all_told(directory, visits), options.patience)
            await _look_for_open_workflows(temporal, report)
            ledgers = {name: _by_script(directory, name) for name in LEDGERS}
            for visit in visits:
                lines = {name: ledgers[name][visit.script["name"]] for name in LEDGERS}
                found = await _evidence(site, visit, provider, cluster, **lines)
                await _judge(site, found, report, options.keep)
    report.faults += cluster.faults + provider.faults
    report.faults.update(f"{trap} turn" for trap in traps.values() if trap in BAD_TOOLS)
    report.faults["worker killed just after an effect"] = len(list(directory.glob("died-*")))
    report.faults["worker killed after its grace"] = len(read_ledger(directory, "stuck"))
    report.seconds = time.monotonic() - began
    return report


def _spread(turns):
    """They come after the first tenth, which an earlier release begins."""
    first = {turns // 10 + 1 + 4 * index: trap for index, trap in enumerate(TRAPS)}
    return {
        number: trap
        for start, trap in first.items()
        for number in range(
            start, turns, OUTAGE_EVERY if trap in (*RESTORES, "unattended") else TRAP_EVERY
        )
    }


def _visit(site, operator, seed, number, trap, *, upgraded):
    rng, name = random.Random(f"{seed} {number}"), f"t{number}"
    if trap:
        wanted = {"name": name} | TRAPS[trap]
        kind = ShopVisit if wanted.get("shop") else Visit
        kind = partial(BankVisit, operator) if "change" in wanted else kind
        kind = partial(DeskVisit, operator) if "resets" in wanted else kind
        return kind(site, f"{name}-{trap}", wanted, {"streaming": True}, rng, trap=trap)
    if upgraded and rng.random() < BANK:
        tools = ["transfer", "transfer", "transfer", "wire", "mail", "look"]
        steps = [rng.choices(tools, k=rng.randint(1, 2)) for _ in range(rng.randint(1, 2))]
        wanted = {"name": name, "steps": steps, "change": rng.choice(["wait", "reset"])}
        return BankVisit(operator, site, name, wanted, {}, rng)
    options = {"streaming": rng.random() < 0.7}
    if upgraded and rng.random() < DESK:
        first = rng.sample(["transfer_to_accounts", rng.choice(["look", "pay"])], 2)
        steps = [first, rng.choice([["refund"], ["remind"], ["refund", "remind"]])]
        wanted = {"name": name, "steps": steps, "resets": rng.random() < 0.5}
        return DeskVisit(operator, site, name, wanted, options, rng)
    if rng.random() < 0.2:
        options |= {"conversation_id": f"c{number // 15}", "on_busy": "queue"}
    cancel_at = rng.randint(2, 30) if rng.random() < 0.1 else None
    if rng.random() < SHORT:
        steps = rng.choice([[], [["look"]], [["pay"]]])
        return Visit(site, name, {"name": name, "steps": steps}, options, rng, cancel_at)
    if upgraded and rng.random() < 0.4:
        wanted = script(name, rng, ("wire", "book", "book"))
        cancel_at = rng.choice([None, rng.randint(15, 45)])
        return ShopVisit(site, name, wanted, options, rng, cancel_at)
    return Visit(site, name, script(name, rng), options, rng, cancel_at)


async def _run(operator, old, faults, rng, options):
    """An earlier release begins the first `old` turns."""
    visits, cluster = operator.visits, operator.cluster
    places, due = asyncio.Semaphore(options.at_once), defaultdict(list)
    kinds = [kind for _ in range(faults) for kind in rng.sample(FAULTS, len(FAULTS))]
    for index in range(faults):
        due[(2 * index + 1) * len(visits) // (2 * faults)].append(kinds[index])
    attending = {}

    def attend(visit):
        async def run():
            with suppress(TimeoutError):
                await asyncio.wait_for(visit.run(), options.patience)

        if visit not in attending or attending[visit].done():
            attending[visit] = group.create_task(run())
        return attending[visit]

    operator.attend = attend
    async with asyncio.TaskGroup() as group:
        for number, visit in enumerate(visits):
            await places.acquire()
            async with cluster.busy:
                attend(visit).add_done_callback(lambda _: places.release())
                if number == old - 1:
                    await until(lambda: operator.any_waits(), 180)
                    await cluster.upgrade()
                for fault in due[number] if number >= old - 1 else ():
                    await asyncio.sleep(rng.uniform(0.5, 1.5))
                    ended = sum(visit.result is not None for visit in visits)
                    options.progress(f"{number + 1} started, {ended} ended: {fault}")
                    await cluster.strike(fault, rng)


async def _all_told(directory, visits):
    """Notices may come after their turn has ended."""
    while True:
        notices = _by_script(directory, "notices")
        if not any(missing_notices(visit, notices[visit.script["name"]]) for visit in visits):
            return
        await asyncio.sleep(0.5)


async def _look_for_open_workflows(temporal, report):
    """Finds the turns that no visit knows of, and that the journal may have lost."""
    query, found = f"WorkflowType='{WORKFLOW}' AND ExecutionStatus='Running'", []

    async def all_closed():
        found[:] = [each.id async for each in temporal.list_workflows(query)]
        return not found

    with suppress(TimeoutError):
        await until(all_closed, 30)
    report.violations[NONE_LEFT] = [f"{turn_id} is still open." for turn_id in found]


def _by_script(directory, name):
    found = defaultdict(list)
    for line in read_ledger(directory, name):
        found[line["ref"].replace(".", "_").partition("_")[0]].append(line)
    return found


async def _evidence(site, visit, provider, cluster, *, ledger, runs, notices, undos):
    records, events, transcripts, payments = [], [], {}, defaultdict(list)
    with suppress(AgentTurnError):  # a restored journal may not have it
        records = await site.turns.tree(visit.turn_id)
    if records:
        with suppress(TimeoutError):
            async with (
                asyncio.timeout(60 if visit.result else 1),
                aclosing(visit.handle.events()) as stream,
            ):
                async for event in stream:
                    events.append(event)
    for record in records:
        items = (await site.turns.timeline(turn_id=record.turn_id, limit=500)).items
        transcripts[record.turn_id] = {
            item.id: item.message for item in items if isinstance(item, MessageRecord)
        }
    for line in ledger:
        payments[line["ref"]].append(line)
    lines = payments, runs, notices, undos
    faults = cluster.outages, cluster.kills()
    return Evidence(visit, provider, *lines, *faults, events, records, transcripts)


async def _judge(site, found, report, keep):
    visit = found.visit
    report.faults += visit.faults
    report.work["root turns"] += 1
    report.work["child turns"] += len(found.records[1:])
    report.work["model replies"] += len(found.replies())
    report.work["approved calls run"] += sum(
        "amount" in each[0] for each in found.payments.values()
    )
    report.work.update(f"{e.request.kind} requests" for e in found.of_type("request_opened"))
    report.work["turns in a scope"] += bool(visit.scope)
    report.work["conversations handed on"] += bool(found.of_type("handed_off"))
    report.work["follow-ups"] += len(found.provider.follow_ups[f"{visit.script['name']}.3"])
    report.work["notices"] += len({line["what"] for line in found.notices})
    report.work["calls undone"] += len({line["ref"] for line in found.undos})
    report.work["events"] += len(found.events)
    report.work["turns rewound by a reset or a restore"] += bool(visit.rewound)
    checks = AFTER_REWINDING if visit.rewound else CHECKS.values()
    wrong = {name: list(check(found)) for name, check in CHECKS.items() if check in checks}
    for name, faults in wrong.items():
        report.violations[name] += [f"{visit.turn_id}: {fault}" for fault in faults]
    if keep or any(wrong.values()):
        lines = "\n".join(event.model_dump_json() for event in found.events)
        (site.directory / f"{visit.turn_id}.events.jsonl").write_text(lines)
        for turn_id in {visit.turn_id, *(record.turn_id for record in found.records)}:
            with suppress(RPCError):  # a restored Temporal may not have it
                history = await site.temporal.get_workflow_handle(turn_id).fetch_history()
                (site.directory / f"{turn_id}.history.json").write_text(history.to_json())


async def play_without(directory, *guards):
    """Plays the traps that suit these guards, on workers that lack them."""
    traps = dict(enumerate(dict.fromkeys(GUARDS[name].trap for name in guards)))
    stuck = any(GUARDS[name].check in (ends, notices_arrive) for name in guards)
    options = {"upgrade": "versioning" in guards, "patience": 45 if stuck else 200}
    return await play(directory, turns=len(traps), seed=1, traps=traps, without=guards, **options)
