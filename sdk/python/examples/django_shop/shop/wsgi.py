import os

from django.core.wsgi import get_wsgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "shop.settings")
application = get_wsgi_application()

from shop import orders  # noqa: E402 - Models can be imported only now.

# With --preload, this uses the client before gunicorn forks its workers, which then go on with it.
orders.client.kind("report").schedule("nightly", cron="0 3 * * *")
