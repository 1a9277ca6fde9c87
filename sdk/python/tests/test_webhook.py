import base64
import queue
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pytest
from harness import PATIENCE, TOKEN, Server, listening

from unless import Unless, WebhookError

SECRET = base64.b64encode(b"s" * 32).decode()


def test_a_delivery_is_checked_against_its_signed_id(binary: str, tmp_path: Path) -> None:
    deliveries: queue.Queue[tuple[bytes, dict[str, str]]] = queue.Queue()

    def receive(request: BaseHTTPRequestHandler, body: bytes) -> None:
        request.send_response(204)
        request.end_headers()
        deliveries.put((body, dict(request.headers.items())))

    with listening(receive) as url:
        config = tmp_path / "unless.toml"
        config.write_text(f'[kinds.expire]\nwebhook = "{url}"\nsecret = "{SECRET}"\n')
        server = Server(binary, tmp_path / "data", "--config", str(config))
        try:
            with Unless(server.url, token=TOKEN) as client:
                kind, empty = client.kind("expire", int), client.kind("expire")
                action = kind.schedule("a:b +é%", 2**70, after="0s").action
                body, headers = deliveries.get(timeout=PATIENCE)
                empty.schedule("empty", after="0s")
                assert empty.verify_webhook(*deliveries.get(timeout=PATIENCE), secret=SECRET).payload is None
        finally:
            server.kill()

    job = kind.verify_webhook(body, headers, secret=SECRET)
    assert action
    assert (job.key, job.due_at, job.business_key, job.payload) == (
        action.key,
        action.due_at,
        action.business_key,
        2**70,
    )
    other_key = {
        "Idempotency-Key": headers["Idempotency-Key"].replace(":a:", ":x:"),
        "Unless-Key": "x" + headers["Unless-Key"][1:],
    }
    for change in (
        other_key,
        {"Unless-Key": "x"},
        {"Unless-Kind": "x"},
        {"Unless-Due-At": "x"},
        {"Webhook-Signature": "x"},
    ):
        with pytest.raises(WebhookError):
            kind.verify_webhook(body, headers | change, secret=SECRET)
    with pytest.raises(WebhookError, match="signature"):
        kind.verify_webhook(b"1", headers, secret=SECRET)
    with pytest.raises(WebhookError, match="kind"):
        client.kind("other").verify_webhook(body, headers, secret=SECRET)
