"""Holds the client to the OpenAPI document, and the blocking client to the async one."""

import inspect
import json
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import msgspec
import pytest
from harness import ROOT

from unless import AsyncKind, AsyncUnless, ScheduleItem, Time, Unless, wire

DOCUMENT = json.loads((ROOT / "server/openapi.json").read_text())
SCHEMAS = DOCUMENT["components"]["schemas"]
STRUCTS: dict[str, Any] = {
    name: cls for name, cls in vars(wire).items() if inspect.isclass(cls) and cls.__module__ == wire.__name__
}


def python_type(schema: dict[str, Any]) -> object:
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        return msgspec.Raw if name == "Payload" else STRUCTS.get(name) or python_type(SCHEMAS[name])
    if choices := schema.get("allOf") or schema.get("oneOf") or schema.get("anyOf"):
        return python_type(choices[0])
    if "enum" in schema:
        return set(schema["enum"])
    if schema["type"] == "array":
        return [python_type(schema["items"])]
    types = {"string": str, "integer": int, "number": float, "boolean": bool, "object": dict[str, int]}
    return Time if schema.get("format") == "date-time" else types[schema["type"]]


def may_be_null(schema: dict[str, Any]) -> bool:
    return schema.get("nullable", False) or any(map(may_be_null, schema.get("oneOf", []) + schema.get("anyOf", [])))


def plain(hint: object) -> object:
    origin, args = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        return plain(args[0])
    return set(args) if origin is Literal else [plain(args[0])] if origin is list else hint


@pytest.mark.parametrize("name", STRUCTS)
def test_an_answer_matches_its_schema(name: str) -> None:
    fields = {field.name: field for field in msgspec.structs.fields(STRUCTS[name])}
    if name == "StreamEvent":
        del fields["cursor"]  # It is the message's id.
    schema = SCHEMAS[name]
    assert fields.keys() == schema["properties"].keys()
    assert {key for key, field in fields.items() if field.required} == set(schema.get("required", []))
    for key, described in schema["properties"].items():
        # An error's code is open, so that a new one does not hide its detail.
        assert plain(fields[key].type) == (str if key == "code" else python_type(described)), key
        assert key == "payload" or not may_be_null(described) or NoneType in get_args(fields[key].type), key


@pytest.mark.parametrize(
    ("method", "schema"),
    [
        (AsyncKind.cancel, "CancelRequest"),
        (AsyncKind.reschedule, "RescheduleRequest"),
        (AsyncKind.update, "UpdateRequest"),
        (AsyncKind.retry, "RetryRequest"),
        (AsyncKind.skip, "SkipRequest"),
        (AsyncKind.compensate, "ActionRequest"),
        (AsyncUnless.cancel_all, "CancelAllRequest"),
        (AsyncUnless.erase_all, "EraseAllRequest"),
        (AsyncUnless.preview, "PreviewRequest"),
        (ScheduleItem, "ScheduleRequest"),
    ],
)
def test_a_command_has_every_field(method: Any, schema: str) -> None:
    assert get_type_hints(method).keys() - {"return", "kind"} == SCHEMAS[schema]["properties"].keys() - {"kind"}


def test_every_route_is_called() -> None:
    source = "".join(path.read_text() for path in (ROOT / "sdk/python/src/unless").glob("*.py"))
    assert [path for path in DOCUMENT["paths"] if path.startswith("/v1/") and f'"{path}"' not in source] == []


def test_both_clients_have_the_same_methods() -> None:
    def names(value: object) -> set[str]:
        return {name for name in dir(value) if not name.startswith("_")} - {"close", "aclose"}

    blocking, awaiting = Unless("http://127.0.0.1:7420"), AsyncUnless("http://127.0.0.1:7420")
    assert names(blocking) == names(awaiting)
    assert names(blocking.kind("k")) == names(awaiting.kind("k"))
