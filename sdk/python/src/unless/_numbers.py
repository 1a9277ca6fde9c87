"""Reads JSON's numbers with all their digits."""

from decimal import Decimal


def exact_number(text: str) -> float | Decimal:
    exact, near = Decimal(text), float(text)
    return near if Decimal(repr(near)) == exact else exact
