"""Commands that the server carries out on many actions."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import aclosing
from datetime import datetime
from typing import Any, TypedDict

from . import wire
from ._answers import decode
from ._api import API, expecting_answer
from ._lines import read_lines
from ._values import to_wire
from .errors import UnlessError, UnreachableError

_PATH = "/v1/bulk"


class BulkFilter(TypedDict, total=False):
    """The conditions of `actions`, of which an action must pass all."""

    kind: str
    state: wire.State | Sequence[wire.State]
    tag: str
    tenant: str
    key_prefix: str
    error: str
    due_from: datetime | str
    due_to: datetime | str
    tz: str


class ActionRef(TypedDict):
    kind: str
    key: str
    id: str


def filter_to_wire(filter: BulkFilter) -> dict[str, Any]:
    # A condition that was left out for being None would make the command reach more.
    for name, value in filter.items():
        if value is None:
            raise ValueError(f"the filter's {name} is None: give it a value, or leave it out")
    return to_wire(filter)


def ref_of(action: wire.Action | ActionRef) -> ActionRef:
    if isinstance(action, wire.Action):
        return {"kind": action.kind, "key": action.key, "id": action.id}
    return action


async def run(
    api: API, fields: Mapping[str, object], on_progress: Callable[[wire.BulkReport], None] | None
) -> wire.BulkReport:
    body = to_wire(fields)

    def tell(report: wire.BulkReport) -> None:
        try:
            if on_progress:
                on_progress(report)
        except UnlessError as error:
            # It must not pass for a refusal of this request, which would be sent again.
            raise RuntimeError(f"on_progress failed, and the command goes on: {error}") from error

    async def attempt() -> wire.BulkReport:
        with expecting_answer(_PATH):
            async with aclosing(read_lines(api, "POST", _PATH, body)) as lines:
                async for line in lines:
                    report = decode(line, wire.BulkReport)
                    if report.type == "end":
                        return report
                    tell(report)
        raise UnreachableError("the answer's last line is missing")

    if body["dry_run"]:
        return await api.retrying(attempt)
    return await api.sending(_PATH, body, attempt)
