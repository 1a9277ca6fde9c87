"""Holds the client's requests to the OpenAPI document, and the blocking client to the async one."""

import json
from typing import Any, get_type_hints

import pytest
from harness import ROOT

from unless import AsyncKind, AsyncUnless, ScheduleItem, Unless

DOCUMENT = json.loads((ROOT / "server/openapi.json").read_text())
SCHEMAS = DOCUMENT["components"]["schemas"]


@pytest.mark.parametrize(
    ("method", "schema"),
    [
        (AsyncKind.cancel, "CancelRequest"),
        (AsyncKind.reschedule, "RescheduleRequest"),
        (AsyncKind.update, "UpdateRequest"),
        (AsyncKind.retry, "RetryRequest"),
        (AsyncKind.erase, "EraseRequest"),
        (AsyncKind.pause_countdown, "KindRequest"),
        (AsyncKind.lookup, "LookupRequest"),
        (AsyncKind.skip, "SkipRequest"),
        (AsyncKind.compensate, "ActionRequest"),
        (AsyncUnless.cancel_all, "CancelAllRequest"),
        (AsyncUnless.erase_all, "EraseAllRequest"),
        (AsyncUnless.backup, "BackupRequest"),
        (AsyncUnless.preview, "PreviewRequest"),
        (ScheduleItem, "ScheduleRequest"),
    ],
)
def test_a_command_has_every_field(method: Any, schema: str) -> None:
    fields = SCHEMAS[schema]["properties"].keys() - {"kind", "base", "request_id", "series"}  # The client gives those.
    arguments = get_type_hints(method).keys() - {"return", "kind", "tx"}
    assert {"for" if name == "duration" else name for name in arguments} == fields  # "for" is a keyword.


def test_every_route_is_called() -> None:
    source = "".join(path.read_text() for path in (ROOT / "sdk/python/src/unless").glob("*.py"))
    assert [path for path in DOCUMENT["paths"] if path.startswith("/v1/") and f'"{path}"' not in source] == []


def test_both_clients_have_the_same_methods() -> None:
    def names(value: object) -> set[str]:
        return {name for name in dir(value) if not name.startswith("_")} - {"close", "aclose"}

    blocking, awaiting = Unless("http://127.0.0.1:7420"), AsyncUnless("http://127.0.0.1:7420")
    assert names(blocking) == names(awaiting)
    assert names(blocking.kind("k")) == names(awaiting.kind("k"))
