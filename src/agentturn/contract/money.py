"""Amounts of US dollars. They travel as plain numbers, and are added as whole picodollars."""

from decimal import Decimal
from typing import Literal

PICOS = 10**12
Period = Literal["day", "month"]


def in_picos(dollars: float | Decimal) -> int:
    return round(Decimal(str(dollars)) * PICOS)


def in_dollars(picos: int) -> float:
    return picos / PICOS


def written(dollars: float) -> str:
    """With cents, and with every further digit that it has."""
    whole, _, fraction = f"{Decimal(str(dollars)):,f}".partition(".")
    return f"${whole}.{fraction:0<2}"
