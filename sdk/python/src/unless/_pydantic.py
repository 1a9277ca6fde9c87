"""Payloads that are pydantic models. A program that has one has imported pydantic, so this never does."""

import sys
from collections.abc import Callable
from decimal import Decimal
from typing import Any, get_args

import msgspec

from ._numbers import exact_number


def is_model_class(value: object) -> bool:
    main = sys.modules.get("pydantic.main")
    return main is not None and isinstance(value, type) and issubclass(value, main.BaseModel)


def is_model(value: object) -> bool:
    return is_model_class(type(value))


def names_a_model(payload: object) -> bool:
    """Report whether the type is one such as `Order` or `list[Order | Refund]`."""
    return is_model_class(payload) or any(map(names_a_model, get_args(payload)))


def reader(payload: Any) -> Callable[[bytes], Any]:
    adapter = sys.modules["pydantic"].TypeAdapter(payload)

    def read(data: bytes) -> Any:
        value, has_decimals = _read_exactly(data)
        try:
            # pydantic's JSON parser would round such a number to a float.
            return adapter.validate_python(value, strict=False) if has_decimals else adapter.validate_json(data)
        except sys.modules["pydantic_core"].ValidationError as error:
            # pydantic's own text quotes the payload, which would then be stored and logged as an error.
            problems = [": ".join([*map(str, problem["loc"]), problem["msg"]]) for problem in error.errors()]
            raise msgspec.ValidationError("; ".join(problems)) from None

    return read


def _read_exactly(data: bytes) -> tuple[object, bool]:
    """Return the JSON's value, and whether it has a number that a float cannot hold."""
    numbers: list[float | Decimal] = []

    def read_number(text: str) -> float | Decimal:
        numbers.append(exact_number(text))
        return numbers[-1]

    value = msgspec.json.Decoder(float_hook=read_number).decode(data)
    return value, any(isinstance(number, Decimal) for number in numbers)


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
