"""The shop on fake time. Run `pytest` with DATABASE_URL set to a PostgreSQL database that the tests may empty."""

import os
from collections.abc import Iterator

import pytest
from order_timeout import Order, Shop
from psycopg_pool import ConnectionPool
from unless.testing import TestServer


@pytest.fixture(scope="session")
def unless_options() -> dict[str, object]:
    return {"pull": ["close"], "outbox_url": os.environ["DATABASE_URL"]}


@pytest.fixture
def shop(unless_server: TestServer) -> Iterator[Shop]:
    with ConnectionPool(os.environ["DATABASE_URL"]) as pool:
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
