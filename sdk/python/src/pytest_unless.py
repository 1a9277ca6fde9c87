"""The fixtures of pytest, which loads this module by itself."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from unless.testing import TestServer


@pytest.fixture(scope="session")
def unless_options() -> Mapping[str, Any]:
    """Override this with a fixture of any scope that returns the arguments of `unless.testing.TestServer`."""
    raise pytest.UsageError(
        'unless_server must be told its kinds: add a fixture unless_options that returns {"pull": ["your-kind"]}'
    )


class _Servers:
    """Keeps one server for as long as the tests ask for the same options."""

    def __init__(self) -> None:
        self._running: tuple[dict[str, Any], TestServer] | None = None

    def get(self, options: Mapping[str, Any]) -> "TestServer":
        # A run that uses no fixture should not pay for importing the client.
        from unless.testing import TestServer

        if self._running and self._running[0] == options:
            return self._running[1]
        self.close()
        self._running = dict(options), TestServer(**options).start()
        return self._running[1]

    def close(self) -> None:
        if self._running:
            self._running[1].close()
            self._running = None


@pytest.fixture(scope="session")
def _unless_servers() -> Iterator[_Servers]:
    servers = _Servers()
    yield servers
    servers.close()


@pytest.fixture
def unless_server(
    request: pytest.FixtureRequest, unless_options: Mapping[str, Any], _unless_servers: _Servers
) -> Iterator["TestServer"]:
    """A server on fake time, with no action, and with its clock at the start."""
    try:
        server = _unless_servers.get(unless_options)
        server.reset()
    except Exception:
        _unless_servers.close()  # The next test gets a new one.
        raise
    yield server
    server.stop_workers()
    request.node.add_report_section("teardown", "unless serve", server.take_log())
