"""A throw-away PostgreSQL on a Unix socket."""

import itertools
import os
import pwd
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psycopg


class Postgres:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self._numbers = itertools.count()

    def url(self, database: str) -> str:
        return f"postgresql://postgres@/{database}?host={self.folder}"

    def new_database(self) -> str:
        """Make an empty database, and return its URL."""
        name = f"db_{next(self._numbers)}"
        select(self.url("postgres"), f"CREATE DATABASE {name}")
        return self.url(name)


def select(url: str, statement: str, *values: object) -> list[tuple[Any, ...]]:
    """Run a statement on a connection of its own, which sees only what is committed."""
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement.encode(), values or None)
        return cursor.fetchall() if cursor.description else []


def _programs() -> Path:
    found = [*map(str, sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True)), shutil.which("initdb")]
    assert found[0], "PostgreSQL is not installed. On Debian: apt-get install postgresql"
    return Path(found[0]).parent


def _account() -> pwd.struct_passwd | None:
    """PostgreSQL refuses to run as root."""
    if os.geteuid() != 0:
        return None
    try:
        return pwd.getpwnam("postgres")
    except KeyError:
        return pwd.getpwnam("nobody")


@contextmanager
def running() -> Iterator[Postgres]:
    programs, account = _programs(), _account()
    # A socket's path must be short, which a test's own folder is not.
    with tempfile.TemporaryDirectory(prefix="unless-pg") as folder:
        owner: dict[str, Any] = {}
        if account:
            os.chown(folder, account.pw_uid, account.pw_gid)
            owner = {"user": account.pw_uid, "group": account.pw_gid}

        def run(program: str, *arguments: str) -> None:
            subprocess.run([programs / program, "-D", "data", *arguments], cwd=folder, check=True, **owner)

        run("initdb", "--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync")
        run("pg_ctl", "start", "--log=log", "-o", f"-k {folder} -c listen_addresses= -c fsync=off")
        try:
            yield Postgres(folder)
        finally:
            run("pg_ctl", "stop", "--mode=immediate")
