"""The token budget, which the workflow checks between steps and a step before each model call."""

from agentturn.contract.internal.payloads import Ending
from agentturn.contract.policy import Policy
from agentturn.contract.turn import Usage

TOKENS = ("input_tokens", "output_tokens", "total_tokens")


def tokens_exceeded(usage: Usage, policy: Policy, *, needs_more: bool) -> Ending | None:
    for name in TOKENS:
        used, limit = getattr(usage, name), getattr(policy, f"max_{name}")
        if limit is not None and used + needs_more > limit:
            spent = f"{used} {name.replace('_', ' ')}"
            reason = f"The turn has used {spent}, and policy.max_{name} is {limit}."
            return Ending(status="budget_exceeded", code=name, reason=reason)
    return None
