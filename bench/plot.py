"""The results as one picture: a bar for each median, with a line from lowest to highest."""

from pathlib import Path
from statistics import median

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bench.contenders import CONTENDERS
from bench.report import MEASURES, Runs, figure, samples

PANELS = [
    ("3 steps: seconds", "short", "seconds"),
    ("Burst: turns a second (more is better)", "burst", "turns_per_second"),
    ("500 steps: seconds", "huge", "seconds"),
    ("100 steps: seconds", "long", "seconds"),
    ("100 steps: worker CPU seconds", "long", "cpu_seconds"),
    ("100 steps: MB stored", "long", "stored_bytes"),
]


def plot(runs: Runs, path: Path) -> None:
    names = [name for name in CONTENDERS if any(run["contender"] == name for run in runs)]
    picture = Figure(figsize=(13, 1.2 + 0.56 * len(names)), layout="constrained")
    grid = picture.subplots(2, 3, sharey=True)
    for axes, (title, workload, measure) in zip(grid.flat, PANELS, strict=True):
        axes.set_title(title, loc="left", fontsize=10, fontweight="bold")
        for row, name in enumerate(names):
            _bar(axes, row, runs, name, workload, measure)
        axes.set_yticks(range(len(names)), [CONTENDERS[name].title for name in names])
        axes.set(xticks=[], xlim=(0, axes.get_xlim()[1] * 1.15), ylim=(len(names) - 0.5, -0.5))
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    picture.savefig(path)


def _bar(axes: Axes, row: int, runs: Runs, name: str, workload: str, measure: str) -> None:
    values = [value * MEASURES[measure][1] for value in samples(runs, name, workload, measure)]
    if samples(runs, name, workload, "error"):
        label, end = "failed", 0
    elif values:
        colour = "#2563eb" if name.startswith("agentturn") else "#b4bac4"
        axes.barh(row, median(values), color=colour)
        axes.hlines(row, min(values), max(values), color="black", linewidth=1)
        label, end = figure(median(values)), max(values)
    else:
        label, end = "not run", 0
    axes.annotate(label, (end, row), xytext=(4, 0), textcoords="offset points", va="center")
