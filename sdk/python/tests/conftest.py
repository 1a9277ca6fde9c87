import os
import subprocess
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import pytest
from harness import ROOT, Proxy, Server, connect, listening

from unless import Kind, Unless

KINDS = [f"kind-{n}" for n in range(160)]
_unused_kinds = iter(KINDS)


@pytest.fixture(scope="session")
def binary(tmp_path_factory: pytest.TempPathFactory) -> str:
    if given := os.environ.get("UNLESS_BIN"):
        return given
    built = str(tmp_path_factory.mktemp("bin") / "unless")
    subprocess.run(["go", "build", "-o", built, "./cmd/unless"], cwd=ROOT, check=True)
    return built


@pytest.fixture(scope="session")
def server(binary: str, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Server]:
    server = Server(
        binary,
        tmp_path_factory.mktemp("data"),
        "--lease",
        "2s",
        *(f"--pull={kind}" for kind in [*KINDS, "signalled", "prices"]),
    )
    yield server
    server.kill()


@pytest.fixture(params=["sync", "async"])
def flavor(request: pytest.FixtureRequest) -> str:
    return str(request.param)


@pytest.fixture
def client(flavor: str, server: Server) -> Iterator[Unless]:
    with closing(connect(flavor, server.url)) as client:
        yield client


@pytest.fixture
def kind(client: Unless) -> Kind[Any]:
    return client.kind(next(_unused_kinds))


@pytest.fixture
def proxy(server: Server) -> Iterator[Proxy]:
    proxy = Proxy(server)
    with listening(proxy.answer) as proxy.url:
        yield proxy


@pytest.fixture
def proxied(flavor: str, proxy: Proxy, kind: Kind[Any]) -> Iterator[Kind[Any]]:
    """The same kind as `kind`, through the proxy."""
    with closing(connect(flavor, proxy.url)) as client:
        yield client.kind(kind.name)
