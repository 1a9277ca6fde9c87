"""Runs the examples that have a database as their users would. CI names this file once it has installed the wheel."""

import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import httpx
import pytest
from harness import PATIENCE, ROOT, TOKEN, Server, connect, reaches
from postgres import Postgres, running
from psycopg.conninfo import conninfo_to_dict

EXAMPLES = ROOT / "sdk/python/examples"


@pytest.fixture(scope="module")
def postgres() -> Iterator[Postgres]:
    with running() as postgres:
        yield postgres


@pytest.fixture
def env(binary: str, postgres: Postgres) -> dict[str, str]:
    url = postgres.new_database()
    database = {"PGHOST": postgres.folder, "PGUSER": "postgres", "PGDATABASE": str(conninfo_to_dict(url)["dbname"])}
    return {**os.environ, **database, "DATABASE_URL": url, "UNLESS_BIN": binary}


@pytest.fixture
def relay(binary: str, env: dict[str, str], tmp_path: Path) -> Iterator[Server]:
    (tmp_path / "url").write_text(env["DATABASE_URL"])
    server = Server(
        binary, tmp_path / "data", "--outbox-url-file", str(tmp_path / "url"), "--pull=close", "--pull=report"
    )
    env.update(UNLESS_SERVER=server.url, UNLESS_TOKEN=TOKEN)
    yield server
    server.kill()


def python(example: str, env: dict[str, str], *arguments: str) -> None:
    subprocess.run([sys.executable, *arguments], cwd=EXAMPLES / example, env=env, check=True, timeout=55)


def test_the_order_timeout_example(env: dict[str, str], relay: Server) -> None:
    python("order_timeout", env, "order_timeout.py")


def test_the_order_timeout_example_on_fake_time(env: dict[str, str]) -> None:
    python("order_timeout", env, "-m", "pytest", "-q", "-p", "no:cacheprovider", "test_order_timeout.py")


def test_djangos_test_runner(env: dict[str, str]) -> None:
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        env["UNLESS_SERVER"] = f"http://127.0.0.1:{closed.getsockname()[1]}"
        python("django_shop", env, "manage.py", "test", "--no-input")


def test_gunicorns_workers_schedule_after_the_fork(env: dict[str, str], relay: Server, tmp_path: Path) -> None:
    python("django_shop", env, "manage.py", "migrate")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        # Each worker ends after a few requests, so that the requests are sure to meet several forks.
        flags = ["--preload", "--workers=2", "--max-requests=4", f"--bind=fd://{listener.fileno()}"]
        gunicorn = subprocess.Popen(
            [sys.executable, "-m", "gunicorn", *flags, "shop.wsgi"],
            cwd=EXAMPLES / "django_shop",
            env={**env, "HOME": str(tmp_path)},
            pass_fds=[listener.fileno()],
        )
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    try:
        with httpx.Client(base_url=url, timeout=PATIENCE, trust_env=False) as http, ThreadPoolExecutor(4) as threads:

            def buy(order: int) -> list[int]:
                paths = [f"/orders/{order}", f"/orders/{order}/payment"][: 1 + order % 2]
                return [http.post(path).raise_for_status().json()["process"] for path in paths]

            processes = {process for each in threads.map(buy, range(8)) for process in each}
    finally:
        gunicorn.terminate()
        gunicorn.wait(PATIENCE)
    assert len(processes - {gunicorn.pid}) >= 3
    with closing(connect("sync", relay.url)) as client:
        assert client.kind("report").timeline("nightly").series
        for order in range(8):
            reaches(client, "close", str(order), "cancelled" if order % 2 else "waiting")
