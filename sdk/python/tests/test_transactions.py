"""The outbox and the inbox, with each library on a real PostgreSQL whose outbox a real server relays."""

import asyncio
import base64
import json
import os
import re
import socket
import subprocess
import sys
import time
import uuid
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, assert_type

import drivers
import psycopg
import psycopg_pool
import pytest
import sqlalchemy
from drivers import Driver, done
from harness import PATIENCE, ROOT, TOKEN, Server, connect, listening
from postgres import Postgres, running, select

from unless import POSTGRES_SCHEMA, AsyncUnless, Job, Receipt, Snooze, Time, Unless, wire

NAMES = [*drivers.BLOCKING, *drivers.ASYNC]
HOUR = timedelta(hours=1)


class Undo(Exception):
    pass


@dataclass
class Site:
    """A database, and the server that relays it."""

    database: str
    server: Server
    client: Unless

    def relayed(self) -> None:
        deadline = time.monotonic() + PATIENCE
        while rows := select(self.database, "SELECT command, problem FROM unless_outbox"):
            assert time.monotonic() < deadline, rows
            time.sleep(0.02)

    def states(self, key: str) -> list[str]:
        return [action.state for action in self.client.kind("close").timeline(key).actions]

    def entries(self, key: str) -> int:
        return len(select(self.database, "SELECT 1 FROM ledger WHERE entry = %s", key))


@pytest.fixture(scope="module")
def postgres() -> Iterator[Postgres]:
    with running() as postgres:
        yield postgres


@pytest.fixture(scope="module")
def site(binary: str, postgres: Postgres, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Site]:
    database = postgres.new_database()
    select(database, POSTGRES_SCHEMA)
    select(database, "CREATE TABLE ledger (entry text)")
    folder = tmp_path_factory.mktemp("relay")
    (folder / "url").write_text(database)
    kinds = [f"--pull={kind}" for kind in ["close", *NAMES]]
    server = Server(binary, folder / "data", "--outbox-url-file", str(folder / "url"), *kinds)
    with closing(connect("sync", server.url)) as client:
        yield Site(database, server, client)
    server.kill()


@pytest.fixture(scope="module")
def unrelayed(postgres: Postgres) -> str:
    database = postgres.new_database()
    select(database, POSTGRES_SCHEMA)
    return database


@pytest.fixture
def tx(unrelayed: str) -> Iterator[psycopg.Connection]:
    """A transaction that is never committed."""
    with closing(psycopg.connect(unrelayed)) as connection:
        yield connection


@pytest.fixture
def key() -> str:
    return f"order-{uuid.uuid4()}"


def each_driver(test: Callable[[Site, Driver, Any, str], Awaitable[None]]) -> Callable[..., None]:
    """Run a test with each library, and with the client that goes with it."""

    @pytest.mark.parametrize("name", NAMES)
    def run(name: str, site: Site, key: str) -> None:
        async def with_client(driver: Driver) -> None:
            flavor = AsyncUnless if name in drivers.ASYNC else Unless
            async with drivers.entered(flavor(site.server.url, token=TOKEN)) as client:
                await test(site, driver, client, key)

        drivers.run(name, site.database, with_client)

    return run


def commands(tx: psycopg.Connection) -> list[dict[str, Any]]:
    return [json.loads(row[0]) for row in tx.execute("SELECT command FROM unless_outbox ORDER BY seq")]


@each_driver
async def test_a_command_counts_only_if_its_transaction_commits(
    site: Site, driver: Driver, client: Any, key: str
) -> None:
    kind, key = client.kind("close"), key + " 100%s :key $1 é\x00"
    payload = {"cents": 2**70, "note": "\x00'\\"}
    async with driver.begin() as tx:
        receipt = await done(kind.schedule(key, payload, after=HOUR, tx=tx))
    with suppress(Undo):
        async with driver.begin() as tx:
            for form in [tx, *driver.aliases(tx)]:
                await done(kind.cancel(key, tx=form))
                await done(kind.schedule(key + "-undone", after=HOUR, tx=form))
            raise Undo
    site.relayed()
    [action] = site.client.kind("close").timeline(key).actions
    assert (action.state, kind.decode(action.payload)) == ("waiting", payload)
    assert Receipt(action.issued_at, action.id, action.due_at) == receipt
    assert site.states(key + "-undone") == []


@each_driver
async def test_what_is_in_no_transaction_is_refused(site: Site, driver: Driver, client: Any, key: str) -> None:
    kind = client.kind("close")
    with pytest.raises((TypeError, ValueError), match=r"outside your transaction|in no transaction"):
        await done(kind.schedule(key, after=HOUR, tx=driver.pool))
    async with driver.outside() as connection:
        with pytest.raises(ValueError, match="in no transaction"):
            await done(kind.schedule(key, after=HOUR, tx=connection))
        with pytest.raises(ValueError, match="in no transaction"):
            await done(client.inbox().record(connection, key))
        with pytest.raises(TypeError, match="tx is None"):
            await done(kind.schedule(key, after=HOUR, tx=None))
    site.relayed()
    assert site.states(key) == []


@each_driver
async def test_the_wrong_client_is_refused(site: Site, driver: Driver, client: Any, key: str) -> None:
    other: Any = Unless(site.server.url) if isinstance(client, AsyncUnless) else AsyncUnless(site.server.url)
    advice = f"use {type(client).__name__} with it"
    async with driver.begin() as tx:
        with pytest.raises(TypeError, match=advice):
            await done(other.kind("close").cancel(key, tx=tx))
    with pytest.raises(TypeError, match=advice):
        other.inbox(driver.pool)


@each_driver
async def test_overlapping_deliveries_take_effect_once(site: Site, driver: Driver, client: Any, key: str) -> None:
    inbox, calls = client.inbox(driver.pool), 4
    waiters = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'transactionid' AND query LIKE '%unless_inbox%'"
    deadline = time.monotonic() + PATIENCE

    def others_wait() -> None:
        while len(select(site.database, waiters)) < calls - 1:
            assert time.monotonic() < deadline
            time.sleep(0.01)

    def blocking(tx: Any) -> None:
        driver.execute(tx, f"INSERT INTO ledger VALUES ('{key}')")
        others_wait()

    async def awaiting(tx: Any) -> None:
        await driver.execute(tx, f"INSERT INTO ledger VALUES ('{key}')")
        await asyncio.to_thread(others_wait)

    if isinstance(client, AsyncUnless):
        firsts = await asyncio.gather(*(inbox.once(key, awaiting) for _ in range(calls)))
    else:
        with ThreadPoolExecutor(calls) as threads:
            firsts = list(threads.map(lambda _: inbox.once(key, blocking), range(calls)))
    assert sorted(firsts) == [False, False, False, True]
    assert site.entries(key) == 1
    async with driver.begin() as tx:
        assert await done(inbox.record(tx, key)) is False
        assert await done(inbox.record(tx, key + "-other")) is True


@each_driver
async def test_an_effect_that_fails_leaves_its_key_free(site: Site, driver: Driver, client: Any, key: str) -> None:
    def effect(statement: str, hide: bool) -> Callable[[Any], Any]:
        async def run(tx: Any) -> None:
            await done(driver.execute(tx, f"INSERT INTO ledger VALUES ('{key}')"))
            with suppress(Exception if hide else Undo):
                await done(driver.execute(tx, statement))

        return run if isinstance(client, AsyncUnless) else lambda tx: drivers.without_a_loop(run(tx))

    inbox = client.inbox(driver.pool)
    with pytest.raises(Exception, match="division by zero"):
        await done(inbox.once(key, effect("SELECT 1/0", hide=False)))
    with pytest.raises(Exception, match="transaction is aborted"):
        await done(inbox.once(key, effect("SELECT 1/0", hide=True)))
    with pytest.raises(RuntimeError, match="rolled back"):
        await done(inbox.once(key, effect("ROLLBACK", hide=False)))
    assert site.entries(key) == 0
    assert await done(inbox.once(key, effect("SELECT 1", hide=False))) is True
    assert site.entries(key) == 1


@pytest.mark.parametrize("name", NAMES)
def test_a_job_that_runs_again_has_no_second_effect(name: str, site: Site, key: str) -> None:
    jobs: list[Job[Any]] = []

    async def test(driver: Driver) -> None:
        flavor = AsyncUnless if name in drivers.ASYNC else Unless
        async with drivers.entered(flavor(site.server.url, token=TOKEN)) as client:
            inbox, kind = client.inbox(driver.pool), client.kind(name)
            credit = inbox.handler(lambda tx, job: driver.execute(tx, f"INSERT INTO ledger VALUES ('{job.key}')"))

            async def handle(job: Job[Any]) -> None:
                await done(credit(job))
                jobs.append(job)
                if len(jobs) == 1:
                    raise Snooze("1ms")
                worker.stop()

            worker = kind.worker(handle if flavor is AsyncUnless else lambda job: drivers.without_a_loop(handle(job)))
            await done(kind.schedule(key, after="0s"))
            await done(worker.run())

    drivers.run(name, site.database, test)
    assert (len(jobs), site.entries(key)) == (2, 1)
    recorded = "SELECT namespace FROM unless_inbox WHERE business_key = %s"
    assert select(site.database, recorded, jobs[0].business_key.encode()) == [("default",)]


def test_a_webhook_that_is_delivered_again_has_no_second_effect(
    binary: str, site: Site, key: str, tmp_path: Path
) -> None:
    secret = base64.b64encode(b"s" * 32).decode()
    inbox_said: list[bool] = []

    def receive(request: Any, body: bytes) -> None:
        job = site.client.kind("credit").verify_webhook(body, dict(request.headers), secret=secret)
        inbox = site.client.inbox(pool)
        inbox_said.append(inbox.once(job.business_key, lambda tx: tx.execute("INSERT INTO ledger VALUES (%s)", [key])))
        request.send_response(500 if len(inbox_said) == 1 else 204)
        request.end_headers()

    with psycopg_pool.ConnectionPool(site.database, min_size=1) as pool, listening(receive) as url:
        config = tmp_path / "unless.toml"
        config.write_text(f'[kinds.credit]\nwebhook = "{url}"\nsecret = "{secret}"\n')
        server = Server(binary, tmp_path / "data", "--config", str(config))
        try:
            with closing(connect("sync", server.url)) as client:
                client.kind("credit").schedule(key, after="0s")
                assert client.kind("credit").wait_for(key, timeout=PATIENCE).done
        finally:
            server.kill()
    assert (inbox_said, site.entries(key)) == ([True, False], 1)


def test_every_command_is_relayed_in_the_order_of_its_call(site: Site, key: str) -> None:
    client, kind = site.client, site.client.kind("close")
    first = datetime.now(UTC).replace(microsecond=0) + HOUR
    with psycopg.connect(site.database) as tx:
        assert_type(kind.schedule(f"{key}-cancelled", after="1h", tx=tx), Receipt)
        assert_type(kind.cancel(f"{key}-cancelled", reason="paid", tx=tx), Receipt)
        kind.cancel(f"{key}-kept", tx=tx)
        kind.schedule(f"{key}-kept", after="1h", tx=tx)
        series = kind.schedule(f"{key}-series", every="1mo", at=first, tx=tx)
        assert kind.skip(f"{key}-series", at=first, tx=tx).due_at == first
        triggers = [kind.schedule(f"{key}-debounce", n, after="1h", mode="debounce", tx=tx) for n in range(3)]
        kind.schedule(f"{key}-erased", "secret", after="1h", tx=tx)
        kind.erase(f"{key}-erased", tx=tx)
        kind.schedule(f"{key}-tagged", after="1h", tags=[key], tx=tx)
        assert_type(client.cancel_all(tag=key, kind="close", tx=tx), Receipt)
        kind.schedule(f"{key}-tagged-later", after="1h", tags=[key], tx=tx)
        kind.schedule(f"{key}-tenant", "secret", after="1h", tenant=key, tx=tx)
        client.erase_all(tenant=key, tx=tx)
    site.relayed()
    assert (series.id, series.due_at, triggers[0].id) == (None, None, None)
    wanted = {"cancelled": ["cancelled"], "kept": ["waiting"], "erased": [], "tagged": ["cancelled"]}
    wanted |= {"tagged-later": ["waiting"], "tenant": [], "debounce": ["waiting"]}
    # A schedule that arrives after the cancel-all or the erase-all that covers it is dealt with a little later.
    deadline = time.monotonic() + PATIENCE
    while (states := {name: site.states(f"{key}-{name}") for name in wanted}) != wanted:
        assert time.monotonic() < deadline, states
        time.sleep(0.05)
    assert kind.decode(kind.timeline(f"{key}-debounce").actions[0].payload) == 2
    [waiting] = [action for action in kind.timeline(f"{key}-series").actions if action.state == "waiting"]
    assert waiting.due_at > first
    assert assert_type(kind.cancel(f"{key}-kept"), wire.CancelResult).outcome == "cancelled"


@pytest.mark.parametrize(
    ("verb", "arguments", "cause"),
    [
        ("schedule", {"key": "", "after": "1h"}, "key must be 1 to 512 bytes"),
        ("cancel", {"key": "é" * 257}, "not 514"),
        ("cancel", {"key": 7}, "key must be a str"),
        ("cancel", {"key": "\ud800"}, "surrogate"),
        ("cancel", {"id": ""}, "id must be"),
        ("cancel", {"id": "a", "seal": True}, "seal"),
        ("schedule", {"payload": "x" * (256 << 10), "after": "1h"}, "256 KiB"),
        ("schedule", {"mode": "keep", "after": "1h"}, "keep"),
        ("schedule", {"mode": "Add", "after": "1h"}, "mode must be one of"),
        ("schedule", {"at": datetime.now(UTC).replace(tzinfo=None)}, "naive"),
        ("schedule", {"at": 1_800_000_000}, "at must be a datetime"),
        ("schedule", {"after": 60}, "after must be a timedelta"),
        ("schedule", {"after": "60"}, "after must be a duration"),
        ("schedule", {"after": "9" * 400 + "d"}, "over 100 years"),
        ("schedule", {"after": "1h", "grace": 0}, "grace must be a timedelta"),
        ("schedule", {"every": 3600}, "every must be a timedelta"),
        ("schedule", {"after": "1h", "tags": "vip"}, "tags must be a list"),
        ("schedule", {"delay": "1h"}, "no option 'delay'"),
        ("schedule", {}, "needs at or after"),
        ("skip", {}, "needs `at`"),
        ("cancel_all", {}, "a tag or a tenant"),
        ("erase_all", {"tag": ""}, "tag must be"),
        ("erase_all", {"tag": "a", "wait": True}, "wait cannot"),
    ],
)
def test_bad_input_leaves_the_transaction_usable(
    site: Site, tx: psycopg.Connection, verb: str, arguments: dict[str, Any], cause: str
) -> None:
    kind = site.client.kind("close")
    call = getattr(site.client, verb) if verb.endswith("_all") else getattr(kind, verb)
    on_key = {} if verb.endswith("_all") else {"key": "a"}
    with pytest.raises((TypeError, ValueError), match=cause):
        call(**on_key | arguments, tx=tx)
    kind.erase("a", tx=tx)
    assert [command["operation"] for command in commands(tx)] == ["erase"]


def test_other_mistakes_name_their_cause(site: Site, postgres: Postgres, tx: psycopg.Connection) -> None:
    kind = site.client.kind("close")
    with sqlalchemy.create_engine("sqlite://").begin() as other, pytest.raises(ValueError, match="only PostgreSQL"):
        kind.cancel("a", tx=other)
    with pytest.raises(ValueError, match="not the alias") as refusal:
        kind.cancel("a", tx="postgresql://ada:secret@127.0.0.1/shop")
    assert "secret" not in str(refusal.value)
    with tx.transaction() as ended:
        pass
    with pytest.raises(ValueError, match="has ended"):
        kind.cancel("a", tx=ended)
    with pytest.raises(TypeError, match="single connection"):
        site.client.inbox(tx)
    with pytest.raises(ValueError, match="namespace must be"):
        Unless(namespace="my shop")
    with closing(psycopg.connect(postgres.url("postgres"))) as empty, pytest.raises(Exception, match="POSTGRES_SCHEMA"):
        kind.cancel("a", tx=empty)


def test_a_pipeline_is_no_transaction(site: Site, tx: psycopg.Connection, key: str) -> None:
    tx.autocommit = True
    with tx.pipeline():
        tx.execute("SELECT 1")
        with pytest.raises(ValueError, match="in no transaction"):
            site.client.inbox().record(tx, key)
        with tx.transaction(force_rollback=True):
            tx.execute("SELECT 1")
            assert [site.client.inbox().record(tx, key) for _ in range(2)] == [True, False]


def test_namespaces_share_the_tables(site: Site, tx: psycopg.Connection) -> None:
    with Unless(site.server.url, token=TOKEN, namespace="eu") as client:
        client.kind("close").cancel("a", tx=tx)
        assert [each.inbox().record(tx, "a") for each in (client, site.client, client)] == [True, True, False]
    assert tx.execute("SELECT namespace FROM unless_outbox").fetchall() == [("eu",)]


def test_rows_keep_the_servers_clock_and_their_order_through_an_outage(unrelayed: str) -> None:
    server_time, is_up = datetime.now(UTC) - 5 * HOUR, True

    def answer(request: Any, _: bytes) -> None:
        request.send_response(200 if is_up else 503)
        request.end_headers()
        request.wfile.write(json.dumps({"now": server_time.isoformat()}).encode())

    with listening(answer) as url, closing(connect("sync", url)) as client:

        def stamps(count: int) -> list[Time]:
            with closing(psycopg.connect(unrelayed)) as tx:
                return [client.kind("close").cancel("a", tx=tx).issued_at for _ in range(count)]

        deadline = time.monotonic() + PATIENCE
        while (before := stamps(1)[0]) - server_time > HOUR:  # A busy machine may miss the first answer.
            assert time.monotonic() < deadline
        is_up = False
        with ThreadPoolExecutor(4) as threads:
            during = list(threads.map(stamps, [25] * 4))
        assert all(each == sorted(each) for each in during)
        every = {stamp for each in during for stamp in each}
        assert len(every) == 100
        assert before < min(every) < max(every) < server_time + HOUR

        if (child := os.fork()) == 0:
            try:
                os._exit(0 if max(every) < stamps(1)[0] < server_time + HOUR else 1)
            finally:
                os._exit(2)
        assert os.waitpid(child, 0)[1] == 0

        # Stamps that were far ahead must not drag the later ones along, or the server would refuse them all.
        server_time, is_up = server_time - 5 * HOUR, True
        deadline = time.monotonic() + 2 * PATIENCE
        while stamps(1)[0] - server_time > HOUR:
            assert time.monotonic() < deadline


@pytest.mark.parametrize("name", ["psycopg", "asyncpg"])
def test_a_server_that_never_answers_holds_up_only_the_first_row(
    name: str, unrelayed: str, monkeypatch: pytest.MonkeyPatch, caplog: pytest.LogCaptureFixture
) -> None:
    receipts: list[Receipt] = []
    real_time = time.time
    monkeypatch.setattr(time, "time", lambda: real_time() + 86400)

    async def test(driver: Driver) -> None:
        flavor = AsyncUnless if name in drivers.ASYNC else Unless
        async with drivers.entered(flavor(f"http://127.0.0.1:{silent.getsockname()[1]}", timeout=600)) as client:
            with suppress(Undo):
                async with driver.begin() as tx:
                    receipts.extend([await done(client.kind("close").cancel("a", tx=tx)) for _ in range(5)])
                    raise Undo

    with socket.create_server(("127.0.0.1", 0)) as silent:
        drivers.run(name, unrelayed, test)
        silent.setblocking(False)
        with suppress(BlockingIOError):
            silent.accept()[0].close()
        with pytest.raises(BlockingIOError):
            silent.accept()
    [(database_time,)] = select(unrelayed, "SELECT now()")
    stamps = [receipt.issued_at for receipt in receipts]
    assert stamps == sorted(set(stamps))
    assert database_time - HOUR < stamps[0] < stamps[4] < database_time
    assert caplog.text.count("estimated stamps") == 1


def test_the_schema_is_the_documented_one_and_may_run_again(unrelayed: str) -> None:
    documented = re.findall(r"For PostgreSQL:\n\n```sql\n(.*?)```", (ROOT / "docs/sqltx.md").read_text(), re.DOTALL)[0]

    def statements(sql: str) -> list[list[str]]:
        return [statement.split() for statement in re.findall(r"CREATE [^;]+;", sql)]

    assert statements(POSTGRES_SCHEMA) == statements(documented) != []
    select(unrelayed, POSTGRES_SCHEMA)


def test_the_client_loads_no_database_library() -> None:
    script = "import sys, unless; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout.split()
    assert {"unless", "psycopg", "psycopg2", "asyncpg", "sqlalchemy", "django"}.intersection(loaded) == {"unless"}
