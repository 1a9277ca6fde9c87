from django.conf import settings
from django.db import connection, transaction

from shop.models import Order
from unless import Unless

client = Unless(settings.UNLESS_SERVER, token=settings.UNLESS_TOKEN)


@transaction.atomic
def place(order_id):
    Order.objects.create(id=order_id)
    client.kind("close").schedule(order_id, after="30m", tx=connection)


@transaction.atomic
def pay(order_id):
    if Order.objects.filter(id=order_id, status="unpaid").update(status="paid"):
        client.kind("close").cancel(order_id, reason="paid", tx=connection)


def close(tx, job):
    Order.objects.filter(id=job.key, status="unpaid").update(status="closed")


def worker():
    return client.kind("close").worker(client.inbox("default").handler(close))
