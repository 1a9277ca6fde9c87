"""Payloads: how they are written and read, and which are refused because they would arrive changed."""

import copy
import dataclasses
import math
import re
from collections.abc import Callable, Iterator
from functools import partial
from types import GenericAlias
from typing import Any, Generic, TypeAlias, TypeVar, cast

import msgspec

from . import _pydantic
from ._numbers import exact_number
from ._values import Time, decode_time

T = TypeVar("T")

Path: TypeAlias = tuple[object, ...]
"""The name of a value, and then the keys, names and indexes that lead to a part of it."""

# This goes through every escape, so that an escaped backslash and a whole pair are not taken for half a pair.
_ESCAPE = re.compile(rb"\\(?:ud[89ab]..\\ud[c-f]..|(ud[89a-f]..)|.)", re.IGNORECASE)


def _encode_other(value: object, by_alias: bool) -> object:
    if _pydantic.is_model(value):
        return _pydantic.as_json(value, by_alias)
    if not isinstance(value, Time):
        raise TypeError(f"a {type(value).__name__} cannot be written as JSON")
    return value.rfc3339()


def _decode_other(wanted: type, value: Any) -> object:
    if _pydantic.is_model_class(wanted):
        return _pydantic.reader(wanted)(_encoder.encode(value))
    return decode_time(wanted, value)


_encoder = msgspec.json.Encoder(decimal_format="number", enc_hook=partial(_encode_other, by_alias=True))
_encoder_by_name = msgspec.json.Encoder(decimal_format="number", enc_hook=partial(_encode_other, by_alias=False))


class Codec(Generic[T]):
    """Turns a kind's payloads into JSON and back, and loses no digit."""

    def __init__(self, payload: type[T], what: str = "payload") -> None:
        self._type = payload
        self._what = what
        self._read: Callable[[bytes], T]
        if _pydantic.names_a_model(payload):
            self._read = _pydantic.reader(payload)
        else:
            self._read = msgspec.json.Decoder(payload, dec_hook=_decode_other, float_hook=exact_number).decode

    def of_lists(self) -> "Codec[list[T]]":
        return Codec(cast(type[list[T]], GenericAlias(list, self._type)), self._what)

    def decode(self, data: bytes | msgspec.Raw) -> T:
        try:
            return self._read(bytes(data) or b"null")
        except msgspec.DecodeError as error:
            # msgspec says of most such payloads that they were truncated.
            if any(_ESCAPE.findall(bytes(data))):
                raise msgspec.DecodeError("it has half of a surrogate pair, which is not valid Unicode") from error
            raise
        except RecursionError:
            raise msgspec.DecodeError("it is nested too deep") from None
        except ArithmeticError as error:
            raise msgspec.DecodeError("it has a number that is out of range") from error

    def encode(self, payload: T) -> msgspec.Raw:
        try:
            data = _encoder.encode(payload)
            parts = list(_parts(payload, (self._what,)))
        except UnicodeEncodeError as error:
            raise ValueError(f"the {self._what} has half of a surrogate pair, which is not valid Unicode") from error
        except RecursionError:
            raise ValueError(f"the {self._what} contains itself, or is nested too deep") from None
        models = [(path, part) for path, part in parts if _pydantic.is_model(part)]
        in_models = [inner for path, model in models for inner in _parts(_pydantic.values_of(model), path)]
        for path, part in parts + in_models:
            _check_writable(path, part, data)
        encoder = self._encoder_for_models(payload) if models else _encoder
        if encoder is not _encoder:
            data = encoder.encode(payload)
        try:
            received = self.decode(data)
        except msgspec.DecodeError as error:
            raise ValueError(f"the {self._what} does not fit the kind's type: {error}") from error
        _check_restored(self._what, parts, received)
        if any(isinstance(part, set | frozenset) for _, part in parts):
            data = encoder.encode(_with_sorted_sets(payload))
        return msgspec.Raw(data)

    def _encoder_for_models(self, payload: T) -> msgspec.json.Encoder:
        """Write fields under their aliases, unless the models read them back only by their names."""
        readable = False
        for encoder in (_encoder, _encoder_by_name):
            try:
                received = self.decode(encoder.encode(payload))
            except msgspec.DecodeError:
                continue
            readable = True
            if _written(encoder, received) == _written(encoder, payload):
                return encoder
        if readable:
            raise ValueError(f"the {self._what} would arrive changed: the kind's type does not read what it writes")
        return _encoder


def _written(encoder: msgspec.json.Encoder, value: object) -> object:
    """Return a value's JSON in a form that can be compared, whatever the order of its keys and sets."""
    return msgspec.json.decode(encoder.encode(_with_sorted_sets(value)))


def _check_writable(path: Path, part: object, data: bytes) -> None:
    if isinstance(part, float) and not math.isfinite(part):
        raise ValueError(f"{_name(path)} is the float {part}, which JSON cannot hold")
    # A model may have a serializer that reveals its secret.
    if hasattr(part, "get_secret_value") and b'"**********"' in data:
        raise ValueError(f"{_name(path)} is a secret, and would arrive as asterisks: give its value")


def _parts(value: object, path: Path) -> Iterator[tuple[Path, object]]:
    """Yield a value and all that is in it."""
    yield path, value
    for step, part in _children(value):
        yield from _parts(part, (*path, step))


def parts_of(value: object) -> list[object]:
    """List a value and the very objects that are in it, those of models too."""
    children = dict(cast(Any, value)).items() if _pydantic.is_model(value) else _children(value)
    return [value, *(part for _, child in children for part in parts_of(child))]


def _children(value: object) -> list[tuple[object, object]]:
    match value:
        case str() | int() | float() | None:
            return []
        case dict():
            return list(value.items())
        case list() | tuple():
            return list(enumerate(value))
        case set() | frozenset():
            return [(..., member) for member in value]
        case msgspec.Struct():
            names = list(value.__struct_fields__)
        case _ if dataclasses.is_dataclass(value):
            names = [field.name for field in dataclasses.fields(value)]
        case _:
            names = [field.name for field in getattr(value, "__attrs_attrs__", ())]
    return [(name, getattr(value, name, None)) for name in names]


def _with_sorted_sets(value: object) -> object:
    """Return a copy with sorted lists for sets, whose own order differs between processes.

    msgspec's option for this also sorts dicts, and refuses a set whose members cannot be compared.
    """
    children = _children(value)
    if not children:
        return value
    ordered = {step: _with_sorted_sets(part) for step, part in children if step is not ...}
    match value:
        case set() | frozenset():
            return sorted(map(_with_sorted_sets, value), key=_encoder.encode)
        case dict():
            return ordered
        case list() | tuple():
            return list(ordered.values())
    duplicate = copy.copy(value)
    assign = msgspec.structs.force_setattr if isinstance(value, msgspec.Struct) else object.__setattr__
    for name, part in children:
        if ordered[name] is not part:
            assign(duplicate, str(name), ordered[name])  # type: ignore[arg-type]
    return duplicate


def _change(part: object) -> str | None:
    """Say what becomes of a part in JSON, if only the kind's type can turn it back."""
    match part:
        case set() | frozenset():
            return "is a set, and would arrive as a list"
        case bytes() | bytearray() | memoryview():
            return "is bytes, and would arrive as base64 text"
        case dict() if not all(isinstance(key, str) for key in part):
            return "has keys that are not strings, and would arrive with strings"
    return None


def _check_restored(what: str, parts: list[tuple[Path, object]], received: object) -> None:
    at_risk = [(path, change) for path, part in parts if (change := _change(part))]
    if not at_risk:
        return
    restored = {(path, _change(part)) for path, part in _parts(received, (what,))}
    for path, change in at_risk:
        if (path, change) not in restored:
            or_declare = ", or give the kind a type that declares it" if what == "payload" else ""
            raise ValueError(f"{_name(path)} {change}: convert it{or_declare}")


def _name(path: Path) -> str:
    return str(path[0]) + "".join("[...]" if step is ... else f"[{step!r}]" for step in path[1:])
