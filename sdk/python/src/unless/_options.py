"""The options of the commands that also take a transaction, so that each overload need not list them."""

from datetime import datetime
from typing import TypedDict


class EraseOptions(TypedDict, total=False):
    issued_at: datetime | None
    tenant: str | None


class CountdownOptions(TypedDict, total=False):
    issued_at: datetime | None
    tenant: str | None


class SkipOptions(EraseOptions, total=False):
    at: datetime | None


class CancelOptions(EraseOptions, total=False):
    id: str | None
    item: str | None
    force: bool
    seal: bool
    reason: str | None


class EraseAllOptions(EraseOptions, total=False):
    tag: str | None
    kind: str | None


class CancelAllOptions(EraseAllOptions, total=False):
    force: bool
    reason: str | None
