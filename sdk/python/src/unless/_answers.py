"""Reads the server's answers, so that one payload cannot spoil the rest."""

import re
from collections.abc import Iterator
from typing import Any, TypeVar

import msgspec

from ._values import decode_time

T = TypeVar("T")

_TOKEN = re.compile(rb'"(?:[^"\\]++|\\.)*+"|[\[\]{}:,]')


def decode(data: bytes, answer: type[T]) -> T:
    try:
        return msgspec.json.decode(data, type=answer, dec_hook=decode_time)
    except (msgspec.DecodeError, RecursionError):
        # Even to pass over a payload, msgspec needs it to be valid Unicode and not too deep.
        rest, payloads = _take_out_payloads(data)
    decoded: T = _put_back(msgspec.json.decode(rest, type=answer, dec_hook=decode_time), payloads)
    return decoded


def _take_out_payloads(data: bytes) -> tuple[bytes, list[bytes]]:
    """Return the answer with an index in the place of each payload, and the payloads."""
    pieces: list[bytes] = []
    payloads: list[bytes] = []
    position = 0
    for start, end in _payload_spans(data):
        pieces.append(data[position:start] + b"%d" % len(payloads))
        payloads.append(data[start:end])
        position = end
    return b"".join(pieces) + data[position:], payloads


def _payload_spans(data: bytes) -> Iterator[tuple[int, int]]:
    previous = b""
    start: int | None = None
    depth = 0
    for match in _TOKEN.finditer(data):
        token = match[0]
        if start is None:
            if previous == b'"payload"' and token == b":":
                start = match.end()
        elif depth == 0 and token in (b",", b"}"):
            yield start, match.start()
            start = None
        elif token in (b"[", b"{"):
            depth += 1
        elif token in (b"]", b"}"):
            depth -= 1
        previous = token


def _put_back(value: Any, payloads: list[bytes]) -> Any:
    match value:
        case msgspec.Raw() if value:
            return msgspec.Raw(payloads[int(bytes(value))])
        case list():
            return [_put_back(item, payloads) for item in value]
        case msgspec.Struct():
            fields = {name: _put_back(field, payloads) for name, field in msgspec.structs.asdict(value).items()}
            return type(value)(**fields)
    return value
