"""The results as Markdown: a table for each workload, then AgentTurn against its targets."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any

from bench.contenders import CONTENDERS
from bench.workloads import WORKLOADS

Runs = Sequence[dict[str, Any]]

# Each measure's heading, and the factor that converts it to the heading's unit.
MEASURES = {
    "seconds": ("Time a turn, s", 1.0),
    "turns_per_second": ("Turns a second", 1.0),
    "cpu_seconds": ("Worker CPU a turn, s", 1.0),
    "server_cpu": ("Temporal's CPU a turn, s", 1.0),
    "stored_bytes": ("Stored a turn, MB", 1e-6),
}
TEMPORAL_PEERS = ("pydantic", "pydantic-external", "openai", "openai-external")


@dataclass(frozen=True)
class Target:
    title: str
    workload: str
    measure: str
    rivals: Sequence[str]
    """The ratio is to the best of these."""
    ratio: float
    contender: str = "agentturn"


TARGETS = [
    Target("100 steps, time", "long", "seconds", TEMPORAL_PEERS, 0.55),
    Target("100 steps, worker CPU", "long", "cpu_seconds", TEMPORAL_PEERS, 0.5),
    Target("100 steps, stored bytes", "long", "stored_bytes", TEMPORAL_PEERS, 1 / 15),
    Target("500 steps, time", "huge", "seconds", ["langgraph"], 0.75),
    Target("100 local steps, time", "long", "seconds", ["langgraph"], 0.9, "agentturn-local"),
    Target("3 steps, time", "short", "seconds", ["floor"], 1.3),
]


def samples(runs: Runs, contender: str, workload: str, measure: str) -> list[Any]:
    return [
        run[measure]
        for run in runs
        if (run["contender"], run["workload"]) == (contender, workload) and measure in run
    ]


def figure(value: float) -> str:
    return f"{value:.3g}" if value < 1000 else f"{value:,.0f}"


def markdown(results: dict[str, Any]) -> str:
    about = "{date}. {machine}, Python {python}, Temporal server {temporal}.".format(**results)
    return f"{about} {tables(results['runs'])}\n"


def tables(runs: Runs) -> str:
    parts = ["Each figure is a median, with the lowest and highest run in brackets."]
    for workload, details in WORKLOADS.items():
        rows = [row for name in CONTENDERS if (row := _row(runs, name, workload))]
        if rows:
            headings = ["Contender", "Runs", *(heading for heading, _ in MEASURES.values())]
            parts += [f"#### {details.title}", _table(headings, rows)]
    headings = ["Work", "Compared with", "Ratio", "Target", "Verdict"]
    parts += ["#### Targets", _table(headings, [_verdict(runs, target) for target in TARGETS])]
    return "\n\n".join(parts)


def _row(runs: Runs, name: str, workload: str) -> list[str] | None:
    title = CONTENDERS[name].title
    if errors := samples(runs, name, workload, "error"):
        error = " ".join(errors[0].replace("|", " ").split())[:120]
        return [title, "failed", error, *[""] * (len(MEASURES) - 1)]
    if not (count := len(samples(runs, name, workload, "seconds"))):
        return None
    row = [title, str(count)]
    for measure, (_, factor) in MEASURES.items():
        values = [value * factor for value in samples(runs, name, workload, measure)]
        spread = f" ({figure(min(values))} to {figure(max(values))})" if count > 1 else ""
        row.append(figure(median(values)) + spread)
    return row


def _verdict(runs: Runs, target: Target) -> list[str]:
    more_is_better = target.measure == "turns_per_second"
    goal = f"at {'least' if more_is_better else 'most'} {figure(target.ratio)}"
    if samples(runs, target.contender, target.workload, "error"):
        return [target.title, "", "", goal, "failed"]
    medians = {
        name: median(values)
        for name in (target.contender, *target.rivals)
        if (values := samples(runs, name, target.workload, target.measure))
    }
    ours = medians.pop(target.contender, None)
    if ours is None or not medians:
        return [target.title, "", "", goal, "not measured"]
    rival = (max if more_is_better else min)(medians, key=medians.__getitem__)
    ratio = ours / medians[rival]
    met = ratio >= target.ratio if more_is_better else ratio <= target.ratio
    return [target.title, CONTENDERS[rival].title, figure(ratio), goal, "met" if met else "missed"]


def _table(headings: list[str], rows: list[list[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
