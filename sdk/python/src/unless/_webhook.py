"""Verifies the deliveries of a kind whose target is a webhook."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar
from urllib.parse import unquote

from standardwebhooks import Webhook, WebhookVerificationError

from ._payloads import Codec
from ._values import Time
from .errors import WebhookError

T = TypeVar("T")

# A key may hold colons, but a kind cannot, and the time has a fixed form.
_BUSINESS_KEY = re.compile(r"([^:]+):(.+):(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?Z)", re.DOTALL)


@dataclass(frozen=True)
class WebhookJob(Generic[T]):
    """What a signature vouches for. That leaves out the tenant, the attempt and the action's id.

    `due_at` is the fire time in the business key, from before a window or a pause moved it.
    """

    kind: str
    key: str
    due_at: Time
    business_key: str
    payload: T


def verify(kind: str, codec: Codec[T], body: bytes, headers: Mapping[str, str], secret: str) -> WebhookJob[T]:
    if not secret.removeprefix("whsec_"):
        raise ValueError("the webhook's secret is empty")
    verifier = Webhook(secret)
    headers = {name.lower(): value for name, value in headers.items()}
    try:
        verifier.verify(body, headers, json_parse=False)
    except (WebhookVerificationError, ValueError) as error:
        raise WebhookError(f"the signature is not valid: {error}") from error

    business_key = unquote(headers.get("idempotency-key", ""))
    parts = _BUSINESS_KEY.fullmatch(business_key)
    if not parts or hashlib.sha256(business_key.encode(errors="replace")).hexdigest() != headers["webhook-id"]:
        raise WebhookError("Idempotency-Key does not match the signed id")
    for name, signed in zip(("unless-kind", "unless-key", "unless-due-at"), parts.groups(), strict=True):
        if name in headers and unquote(headers[name]) != signed:
            raise WebhookError(f"the header {name} does not match the signed id")
    if parts[1] != kind:
        raise WebhookError(f"the delivery is of the kind {parts[1]!r}, not {kind!r}")
    return WebhookJob(kind, parts[2], Time.parse(parts[3]), business_key, codec.decode(body))
