"""One round: start the turns, strike between starts, wait for the end and gather the evidence."""

import asyncio
import random
import time
from collections import Counter, defaultdict
from contextlib import aclosing, suppress
from dataclasses import dataclass, field

from temporalio.client import Client

from agentturn import MessageRecord
from agentturn.testing import ScriptedModel, serve
from tests.chaos.cast import read_ledger
from tests.chaos.checks import CHECKS, Evidence
from tests.chaos.cluster import FAULTS, Cluster
from tests.chaos.provider import Provider, script
from tests.chaos.visit import Visit, insist
from tests.support.postgres import postgres_server
from tests.support.site import Site

AT_ONCE = 25
PATIENCE_SECONDS = 400  # for each turn; a stalled one may wait 60 s between tries
TRAP_EVERY = 100


@dataclass
class Report:
    work: Counter = field(default_factory=Counter)
    faults: Counter = field(default_factory=Counter)
    violations: dict = field(default_factory=lambda: {name: [] for name in CHECKS})
    seconds: float = 0


async def play(
    directory, *, turns, faults, seed, without=(), keep=False, progress=lambda line: None
):
    began, provider, report = time.monotonic(), Provider(seed), Report()
    model = ScriptedModel.answering(provider.answer, record=False)
    async with postgres_server() as postgres, Cluster(postgres, directory) as cluster:
        temporal, url = await Client.connect(cluster.address), await postgres.create_database()
        async with Site(temporal, cluster.address, directory, url) as site:
            with serve(model) as served:
                cluster.start_workers(site.env | served.env | {"CHAOS_WITHOUT": " ".join(without)})
                await insist(site.turns.agents)
                visits = [_visit(site, seed, number) for number in range(turns)]
                await _run(visits, cluster, faults, random.Random(seed), progress)
            ledger = read_ledger(directory)
            for visit in visits:
                await _judge(site, await _evidence(site, visit, provider, ledger), report, keep)
    report.faults += cluster.faults + provider.faults
    report.faults["worker killed just after an effect"] = len(list(directory.glob("died-*")))
    report.seconds = time.monotonic() - began
    return report


def _visit(site, seed, number):
    rng, name = random.Random(f"{seed} {number}"), f"t{number}"
    if number % TRAP_EVERY == 0:
        trap = {"name": name, "steps": [["fatal pay"]], "cut": True}
        return Visit(site, f"{name}-fatal", trap, {"streaming": True}, rng)
    options = {"streaming": rng.random() < 0.7}
    if rng.random() < 0.2:
        options |= {"conversation_id": f"c{number // 15}", "on_busy": "queue"}
    cancel_at = rng.randint(2, 30) if rng.random() < 0.1 else None
    return Visit(site, name, script(name, rng), options, rng, cancel_at)


async def _run(visits, cluster, faults, rng, progress):
    places, due = asyncio.Semaphore(AT_ONCE), defaultdict(list)
    kinds = [kind for _ in range(faults) for kind in rng.sample(FAULTS, len(FAULTS))]
    for index in range(faults):
        due[(2 * index + 1) * len(visits) // (2 * faults)].append(kinds[index])

    async def attend(visit):
        with suppress(TimeoutError):
            await asyncio.wait_for(visit.run(), PATIENCE_SECONDS)
        places.release()

    async with asyncio.TaskGroup() as group:
        for number, visit in enumerate(visits):
            await places.acquire()
            group.create_task(attend(visit))
            for fault in due[number]:
                await asyncio.sleep(rng.uniform(0.5, 1.5))
                ended = sum(visit.result is not None for visit in visits)
                progress(f"{number + 1} started, {ended} ended: {fault}")
                await cluster.strike(fault, rng)


async def _evidence(site, visit, provider, ledger):
    records, events, transcripts, payments = [], [], {}, defaultdict(list)
    if visit.seen:
        records = await site.turns.tree(visit.turn_id)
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
        if line["ref"].replace(".", "_").partition("_")[0] == visit.script["name"]:
            payments[line["ref"]].append(line)
    return Evidence(visit, provider, payments, events, records, transcripts)


async def _judge(site, found, report, keep):
    visit = found.visit
    report.faults += visit.faults
    report.work["root turns"] += 1
    report.work["child turns"] += len(found.records[1:])
    report.work["model replies"] += len(found.replies())
    report.work["approved calls run"] += len(found.payments)
    report.work.update(f"{e.request.kind} requests" for e in found.of_type("request_opened"))
    report.work["events"] += len(found.events)
    wrong = {name: list(check(found)) for name, check in CHECKS.items()}
    for name, faults in wrong.items():
        report.violations[name] += [f"{visit.turn_id}: {fault}" for fault in faults]
    if keep or any(wrong.values()):
        lines = "\n".join(event.model_dump_json() for event in found.events)
        (site.directory / f"{visit.turn_id}.events.jsonl").write_text(lines)
        for record in found.records:
            history = await site.temporal.get_workflow_handle(record.turn_id).fetch_history()
            (site.directory / f"{record.turn_id}.history.json").write_text(history.to_json())
