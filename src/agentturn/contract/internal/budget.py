"""The budgets of tokens and money, which are checked between steps and before each model call."""

from agentturn.contract.internal.payloads import Ending
from agentturn.contract.money import in_picos, written
from agentturn.contract.policy import Policy
from agentturn.contract.turn import Usage

TOKENS = ("input_tokens", "output_tokens", "total_tokens")


def spending_exceeded(usage: Usage, policy: Policy, *, needs_more: bool) -> Ending | None:
    for name in TOKENS:
        used, limit = getattr(usage, name), getattr(policy, f"max_{name}")
        if limit is not None and used + needs_more > limit:
            spent = f"{used} {name.replace('_', ' ')}"
            reason = f"The turn has used {spent}, and policy.max_{name} is {limit}."
            return Ending(status="budget_exceeded", code=name, reason=reason)
    if (most := policy.max_cost) is not None and in_picos(usage.cost) + needs_more > in_picos(most):
        reason = f"The turn has cost {written(usage.cost)}, and policy.max_cost is {written(most)}."
        return Ending(status="budget_exceeded", code="cost", reason=reason)
    return None
