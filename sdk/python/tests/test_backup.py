from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pytest
from harness import Server, connect, listening

from unless import Unless, UnreachableError


@contextmanager
def serving(flavor: str, binary: str, folder: Path, *flags: str) -> Iterator[Unless]:
    server = Server(binary, folder, *flags)
    try:
        with closing(connect(flavor, server.url)) as client:
            yield client
    finally:
        server.kill()


def test_a_backup_is_restored(binary: str, flavor: str, tmp_path: Path) -> None:
    file = tmp_path / "backup"
    with serving(flavor, binary, tmp_path / "old") as client:
        client.kind("expire").schedule("kept", None, after="1h")
        file.write_bytes(b"".join(client.backup(final=True)))
    with serving(flavor, binary, tmp_path / "new", "--restore", str(file)) as client:
        assert client.kind("expire").cancel("kept").outcome == "cancelled"


def test_a_backup_that_is_cut_short_raises(flavor: str) -> None:
    def answer(handler: BaseHTTPRequestHandler, _: bytes) -> None:
        handler.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\npart\r\n")

    cut_short = pytest.raises(UnreachableError, match="cut short")
    with listening(answer) as url, closing(connect(flavor, url)) as client, cut_short:
        b"".join(client.backup())
