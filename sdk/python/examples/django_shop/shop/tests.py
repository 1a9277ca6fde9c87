from unittest import mock

from django.db import connection
from django.test import TestCase, TransactionTestCase

from shop import orders
from shop.models import Order
from unless.testing import TestServer


def start_server(test_class):
    """Relay the test database. It closes with the class, or Django could not drop that database."""
    database = connection.settings_dict["NAME"]
    server = test_class.enterClassContext(TestServer(pull=["close"], outbox_url=f"dbname={database}"))
    test_class.enterClassContext(mock.patch.object(orders, "client", server.client))
    return server


class Timeouts(TransactionTestCase):
    """A test in which time passes must commit, so that the server sees its rows."""

    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.server = start_server(cls)

    def setUp(self):
        self.server.reset()
        self.server.work(orders.worker())

    def test_only_the_unpaid_order_is_closed(self):
        self.client.post("/orders/1")
        self.client.post("/orders/2")
        self.server.advance("29m")
        self.client.post("/orders/1/payment")
        self.server.advance("2m")
        self.assertEqual(dict(Order.objects.values_list("id", "status")), {"1": "paid", "2": "closed"})


class Views(TestCase):
    """Any other test may be a TestCase. Its rows are rolled back with it, and it needs no server."""

    def test_an_order_begins_unpaid(self):
        self.client.post("/orders/1")
        self.assertEqual(Order.objects.get().status, "unpaid")

    def test_a_missing_atomic_is_refused_as_in_production(self):
        with self.assertRaisesMessage(ValueError, "transaction.atomic"):
            orders.client.kind("close").cancel("1", tx=connection)


class TimeInATestCase(TestCase):
    def test_it_is_refused(self):
        server = start_server(type(self))
        self.client.post("/orders/1")
        with self.assertRaisesMessage(RuntimeError, "use TransactionTestCase"):
            server.advance("31m")
