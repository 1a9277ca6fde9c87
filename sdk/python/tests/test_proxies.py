from collections.abc import Iterator
from contextlib import closing
from http.server import BaseHTTPRequestHandler
from typing import Any

import pytest
from harness import Server, Working, connect, listening

from unless import APIError, Kind
from unless._proxies import is_this_machine


@pytest.fixture
def intercepted(monkeypatch: pytest.MonkeyPatch) -> Iterator[list[str]]:
    """Name a proxy in the environment, and list the requests that it gets. It passes none on."""
    urls: list[str] = []

    def refuse(request: BaseHTTPRequestHandler, _: bytes) -> None:
        urls.append(request.path)
        request.send_error(403)

    with listening(refuse) as url:
        for name in ("http_proxy", "HTTP_PROXY", "ALL_PROXY"):
            monkeypatch.setenv(name, url)
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        yield urls


def test_a_local_server_is_reached_directly(
    flavor: str, server: Server, kind: Kind[Any], intercepted: list[str]
) -> None:
    with closing(connect(flavor, server.url)) as client:
        client.kind(kind.name).schedule("k", after="0s")
        with Working(client.kind(kind.name)) as worker:
            assert worker.next().key == "k"
    assert intercepted == []


def test_another_server_is_reached_through_the_proxy(flavor: str, intercepted: list[str]) -> None:
    with closing(connect(flavor, "http://unless.invalid")) as client, pytest.raises(APIError):
        client.health()
    assert intercepted == ["http://unless.invalid/healthz"]


def test_the_names_of_this_machine() -> None:
    own = ["localhost", "localhost.", "a.localhost", "127.0.0.1", "127.8.9.1", "127.1", "0.0.0.0", "::1", "::"]
    others = ["localhost.example", "notlocalhost", "127.0.0.1.example", "192.0.2.1", "2001:db8::1"]
    assert [host for host in own + others if is_this_machine(host)] == own
    assert is_this_machine("::ffff:127.0.0.1")
