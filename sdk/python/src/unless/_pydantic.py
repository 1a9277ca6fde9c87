"""Payloads that are pydantic models. A program that has one has imported pydantic, so this never does."""

import sys
from collections.abc import Callable
from typing import Any, get_args

import msgspec


def is_model_class(value: object) -> bool:
    main = sys.modules.get("pydantic.main")
    return main is not None and isinstance(value, type) and issubclass(value, main.BaseModel)


def is_model(value: object) -> bool:
    return is_model_class(type(value))


def reader(payload: object) -> Callable[[bytes], Any] | None:
    """Return pydantic's reader for a type such as `Order` or `list[Order | Refund]`, or None if it names no model."""
    if not _names_a_model(payload):
        return None
    adapter = sys.modules["pydantic"].TypeAdapter(payload)
    return lambda data: _validate(adapter.validate_json, data)


def read_model(model: Any, data: bytes) -> Any:
    return _validate(model.model_validate_json, data)


def _names_a_model(payload: object) -> bool:
    return is_model_class(payload) or any(map(_names_a_model, get_args(payload)))


def _validate(validate: Callable[[bytes], Any], data: bytes) -> Any:
    try:
        return validate(data)
    except sys.modules["pydantic_core"].ValidationError as error:
        # pydantic's own text quotes the payload, which would then be stored and logged as an error.
        problems = [": ".join([*map(str, problem["loc"]), problem["msg"]]) for problem in error.errors()]
        raise msgspec.ValidationError("; ".join(problems)) from None


def values_of(model: Any) -> Any:
    """Return what the model holds, as dicts and lists of Python values."""
    return model.model_dump(round_trip=True, warnings=False)


def as_json(model: Any, by_alias: bool) -> Any:
    """Return the model as it writes itself, in JSON's types, with each set in one order."""
    options = {"by_alias": by_alias, "round_trip": True}
    return _sort_sets(model.model_dump(mode="json", **options), model.model_dump(warnings=False, **options))


def _sort_sets(written: Any, held: Any) -> Any:
    match written, held:
        case list(), set() | frozenset():
            return sorted(written, key=msgspec.json.encode)
        case list(), list() | tuple() if len(written) == len(held):
            return list(map(_sort_sets, written, held))
        case dict(), dict() if len(written) == len(held):
            return dict(zip(written, map(_sort_sets, written.values(), held.values()), strict=True))
    return written
