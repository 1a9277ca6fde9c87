"""The shop on fake time. Run `pytest` with DATABASE_URL set, as a user who may create a database."""

import os
import uuid
from collections.abc import Iterator

import psycopg
import pytest
from order_timeout import Order, Shop
from psycopg.conninfo import make_conninfo
from psycopg_pool import ConnectionPool

from unless.testing import TestServer


@pytest.fixture(scope="session")
def database() -> Iterator[str]:
    """The tests empty their database, so they make their own."""
    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(os.environ["DATABASE_URL"], autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        yield make_conninfo(os.environ["DATABASE_URL"], dbname=name)
        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(scope="session")
def unless_options(database: str) -> dict[str, object]:
    return {"pull": ["close"], "outbox_url": database}


@pytest.fixture
def shop(database: str, unless_server: TestServer) -> Iterator[Shop]:
    with ConnectionPool(database) as pool:
        with pool.connection() as tx:
            tx.execute("DROP TABLE IF EXISTS orders, restocks")
        shop = Shop(unless_server.client, pool)
        unless_server.work(shop.worker())
        yield shop


def test_an_unpaid_order_is_closed_after_30_minutes(shop: Shop, unless_server: TestServer) -> None:
    shop.place("order-1", Order(items=2))
    unless_server.advance("29m")
    assert shop.status("order-1") == "unpaid"
    unless_server.advance("2m")
    assert shop.status("order-1") == "closed"
    assert not shop.pay("order-1")


def test_a_payment_cancels_the_timeout(shop: Shop, unless_server: TestServer) -> None:
    shop.place("order-1", Order(items=2))
    unless_server.advance("29m")
    assert shop.pay("order-1")
    unless_server.advance("1h")
    assert shop.status("order-1") == "paid"
    assert [action.state for action in shop.closing.timeline("order-1").actions] == ["cancelled"]
