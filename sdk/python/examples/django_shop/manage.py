"""A Django project that closes unpaid orders. PGHOST, PGUSER and PGDATABASE name its PostgreSQL database.

python manage.py test
python manage.py migrate && gunicorn --preload shop.wsgi
python manage.py shell -c 'from shop import orders; orders.worker().run()'
"""

import os
import sys

from django.core.management import execute_from_command_line

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "shop.settings")
execute_from_command_line(sys.argv)
