import os

from django.http import JsonResponse
from django.urls import path
from django.views.decorators.http import require_POST

from shop import orders


@require_POST
def change(request, order_id, step):
    step(order_id)
    return JsonResponse({"process": os.getpid()})


urlpatterns = [
    path("orders/<order_id>", change, {"step": orders.place}),
    path("orders/<order_id>/payment", change, {"step": orders.pay}),
]
