"""A shop that closes the orders which are not paid in time. Its tables and its actions never disagree.

    export DATABASE_URL=postgresql://localhost/shop
    UNLESS_OUTBOX_URL=$DATABASE_URL unless serve --pull close &
    python order_timeout.py

It needs `pip install 'psycopg[binary,pool]'`, and fails if an order ends in the wrong state.
"""

import os
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import timedelta

from psycopg import Connection
from psycopg_pool import ConnectionPool

from unless import Job, Unless, Worker

SCHEMA = """
    CREATE TABLE IF NOT EXISTS orders (id text PRIMARY KEY, status text NOT NULL);
    CREATE TABLE IF NOT EXISTS restocks (order_id text NOT NULL, items integer NOT NULL)"""


@dataclass
class Order:
    items: int


class Shop:
    def __init__(self, client: Unless, pool: ConnectionPool) -> None:
        self._pool = pool
        self._inbox = client.inbox(pool)
        self.closing = client.kind("close", Order)
        with pool.connection() as tx:
            tx.execute(SCHEMA)

    def place(self, order_id: str, order: Order, time_to_pay: timedelta = timedelta(minutes=30)) -> None:
        """The order and its timeout are committed together, or neither is."""
        with self._pool.connection() as tx:
            tx.execute("INSERT INTO orders VALUES (%s, 'unpaid')", [order_id])
            self.closing.schedule(order_id, order, after=time_to_pay, tx=tx)

    def pay(self, order_id: str) -> bool:
        """Report whether the order was still open."""
        with self._pool.connection() as tx:
            paid = self._leave_unpaid(tx, order_id, "paid")
            if paid:
                self.closing.cancel(order_id, reason="paid", seal=True, tx=tx)
        return paid

    def status(self, order_id: str) -> str | None:
        with self._pool.connection() as tx:
            row = tx.execute("SELECT status FROM orders WHERE id = %s", [order_id]).fetchone()
        return row[0] if row else None

    def worker(self) -> Worker[Order]:
        return self.closing.worker(self._inbox.handler(self._close))

    def _close(self, tx: Connection, job: Job[Order]) -> None:
        if self._leave_unpaid(tx, job.key, "closed"):
            tx.execute("INSERT INTO restocks VALUES (%s, %s)", [job.key, job.payload.items])

    def _leave_unpaid(self, tx: Connection, order_id: str, status: str) -> bool:
        # A payment may come in the very moment of the timeout. The first to change the row wins.
        changed = tx.execute("UPDATE orders SET status = %s WHERE id = %s AND status = 'unpaid'", [status, order_id])
        return changed.rowcount == 1


def main() -> None:
    url = os.environ.get("UNLESS_SERVER", "http://127.0.0.1:7420")
    paid, unpaid = f"order-{uuid.uuid4()}", f"order-{uuid.uuid4()}"
    with (
        Unless(url, token=os.environ.get("UNLESS_TOKEN")) as client,
        ConnectionPool(os.environ["DATABASE_URL"]) as pool,
        ThreadPoolExecutor(1) as thread,
    ):
        shop = Shop(client, pool)
        shop.place(paid, Order(items=1))
        shop.pay(paid)
        shop.place(unpaid, Order(items=2), time_to_pay=timedelta(seconds=1))
        worker = shop.worker()
        running = thread.submit(worker.run)
        try:
            events = client.events(kind="close", key=unpaid, cursor="start")
            next(event for event in events if event.state == "completed")
        finally:
            worker.stop()
        running.result()
        statuses = [shop.status(paid), shop.status(unpaid)]

    print(*statuses)
    if statuses != ["paid", "closed"]:
        raise SystemExit("an order ended in the wrong state")


if __name__ == "__main__":
    main()
