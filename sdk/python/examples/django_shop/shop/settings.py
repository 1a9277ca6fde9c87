import os

INSTALLED_APPS = ["shop"]
ROOT_URLCONF = "shop.urls"
ALLOWED_HOSTS = ["127.0.0.1"]
SECRET_KEY = "this example signs nothing"
DATABASES = {"default": {"ENGINE": "django.db.backends.postgresql", "NAME": os.environ.get("PGDATABASE", "shop")}}

UNLESS_SERVER = os.environ.get("UNLESS_SERVER", "http://127.0.0.1:7420")
UNLESS_TOKEN = os.environ.get("UNLESS_TOKEN")
