"""A research team: a planner frames the question, two analysts argue it, and a writer sums up.

The analysts work from what the model knows and what the request includes. To have them search,
give them tools.
"""

from agentturn import Agent, Team
from agentturn.teams import Parallel, Sequential

planner: Agent[str] = Agent(
    name="research_planner",
    description="Breaks a topic into questions.",
    instructions="List the three questions that matter most to the request. Do not answer them.",
    output_key="questions",
)


def analyst(name: str, stance: str) -> Agent[str]:
    return Agent(
        name=f"research_{name}",
        description=stance,
        instructions=(
            f"{stance} Say how sure you are of each claim, and never invent a source. "
            "Address these questions:\n{{ questions }}"
        ),
    )


analysts: Team[str] = Team(
    name="research_analysts",
    description="Weighs the evidence from two sides.",
    instructions="Keep both sides' strongest points, and say where they disagree.",
    members=[
        analyst("advocate", "Give the best evidence for the prevailing view."),
        analyst("sceptic", "Give the best evidence against the prevailing view."),
    ],
    protocol=Parallel(),
)

writer: Agent[str] = Agent(
    name="research_writer",
    description="Writes the brief.",
    instructions=(
        "Write a brief of at most 300 words from the analysts' report: the answer first, then the "
        "evidence, then what is still uncertain."
    ),
)

research: Team[str] = Team(
    name="research",
    description="Researches a question from two sides, and writes a short brief.",
    members=[planner, analysts, writer],
    protocol=Sequential(),
)
