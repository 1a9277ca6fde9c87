"""Writes commands as rows of the outbox, in the caller's transaction."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal, TypeAlias

import msgspec
from uuid6 import uuid7

from ._drivers import open_query
from ._row_checks import SERIES_RULES, check_command, check_name, parse_duration
from ._row_clock import RowClock, unix_microseconds
from ._values import Time, to_wire

Operation: TypeAlias = Literal["schedule", "cancel", "skip", "pause", "resume", "erase", "cancel_all", "erase_all"]


class _NoTransaction:
    def __repr__(self) -> str:
        return "..."


NO_TX: Any = _NoTransaction()
"""The default of `tx`. None is refused, since it is what `with atomic() as tx` gives in Django and in asyncpg."""

_FORMAT = 3

_INSERT = """
    INSERT INTO unless_outbox (namespace, format, kind, action_key, command, payload, written_at)
    VALUES (:namespace, :format, :kind, :key, :command, :payload, :written_at) RETURNING 1"""


@dataclass(frozen=True)
class Receipt:
    """What was fixed when a row was written. It has no outcome, because the server has not seen the row yet.

    A series, a debounce and a digest have no `id`, nor has a schedule with your own `issued_at` unless you gave one.
    `due_at` is the fire time that a single action, a first step or a skip asks for. A window or a pause may move it.
    """

    issued_at: Time
    id: str | None = None
    due_at: Time | None = None


class Outbox:
    def __init__(self, namespace: str, clock: RowClock, blocking: bool) -> None:
        check_name("namespace", namespace)
        self._namespace = namespace
        self._clock = clock
        self._blocking = blocking
        # A test server that relays no outbox sets this, since a row would wait there in silence.
        self.refusal: str | None = None

    async def write(self, tx: object, operation: Operation, fields: Mapping[str, object]) -> Receipt:
        """Insert a command's row. What is refused leaves the transaction as it was."""
        if self.refusal:
            raise RuntimeError(self.refusal)
        given = {name: value for name, value in fields.items() if value is not None and not _is_off(name, value)}
        check_command(operation, given)
        command = to_wire(given)
        # A caller's own stamp already marks a repeat, which a fresh id would hide. A series takes no id.
        if operation == "schedule" and not command.keys() & {"id", "issued_at", *SERIES_RULES}:
            command["id"] = str(uuid7())

        query = await open_query(tx, self._blocking)
        now = await self._clock.stamp(query)
        command = {"operation": operation, **to_wire({"issued_at": now}), **command}
        receipt = _receipt(command)

        has_key = "key" in command
        payload = command.pop("payload", None)
        row = {
            "namespace": self._namespace,
            "format": _FORMAT,
            "kind": command.pop("kind") if has_key else "",
            "key": command.pop("key").encode() if has_key else b"",
            "payload": None if payload is None else bytes(payload),
            "written_at": unix_microseconds(now),
        }
        await query(_INSERT, {**row, "command": msgspec.json.encode(command).decode()})
        return receipt


def _is_off(name: str, value: object) -> bool:
    return name in ("force", "seal", "wait") and value is False


def _receipt(command: Mapping[str, Any]) -> Receipt:
    issued_at = Time.parse(command["issued_at"])
    if command.keys() & SERIES_RULES:
        return Receipt(issued_at)
    first = command["sequence"][0] if "sequence" in command else command
    due_at = None
    if "at" in first:
        due_at = Time.parse(first["at"])
    elif "after" in first:
        due: datetime = issued_at.astimezone(UTC) + parse_duration("after", first["after"])
        due_at = Time.parse(to_wire({"at": due})["at"])
    # The action that a debounce or an item changes keeps the id of its first schedule.
    joins = command.get("mode") == "debounce" or "item" in command
    return Receipt(issued_at, None if joins else command.get("id"), due_at)
