"""AgentTurn's own worker, with default settings. Its viewers use Temporal and the journal."""

from agentturn import Agent, tool
from agentturn.worker import run_worker
from bench.workloads import INSTRUCTIONS, read_page

agent = Agent(
    name="reader", model="openai-chat:paced", instructions=INSTRUCTIONS, tools=[tool(read_page)]
)

if __name__ == "__main__":
    print("temporal", flush=True)
    run_worker(agent)
