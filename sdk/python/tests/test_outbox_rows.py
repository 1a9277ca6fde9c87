"""The rows that a server's relay has failed to send."""

import time
from contextlib import closing
from pathlib import Path

from harness import PATIENCE, Server, connect
from postgres import running, select

from unless import POSTGRES_SCHEMA

OVER_A_PAGE = 101


def test_failed_rows_are_listed_and_discarded(binary: str, tmp_path: Path) -> None:
    with running() as postgres:
        database = postgres.new_database()
        select(database, POSTGRES_SCHEMA)
        select(
            database,
            "INSERT INTO unless_outbox (namespace, format, kind, action_key, command, written_at) "
            "SELECT 'default', 3, 'close', 'a', %s, 0 FROM generate_series(1, %s)",
            '{"operation": "schedule", "after": 60}',
            OVER_A_PAGE,
        )
        (tmp_path / "url").write_text(database)
        server = Server(binary, tmp_path / "data", "--outbox-url-file", str(tmp_path / "url"))
        try:
            deadline = time.monotonic() + PATIENCE
            while select(database, "SELECT 1 FROM unless_outbox WHERE NOT parked"):
                assert time.monotonic() < deadline
                time.sleep(0.02)
            with closing(connect("sync", server.url)) as client:
                rows = list(client.outbox_rows())
                assert len(rows) == OVER_A_PAGE
                assert (rows[0].key, rows[0].parked) == ("a", True)
                assert "after must be a string" in rows[0].error
                assert [client.discard_outbox_row(rows[0].row).discarded for _ in range(2)] == [True, False]
        finally:
            server.kill()
