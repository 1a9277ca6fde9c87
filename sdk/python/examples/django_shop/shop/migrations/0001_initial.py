from django.db import migrations, models

import unless


class Migration(migrations.Migration):
    initial = True
    operations = (
        migrations.CreateModel(
            "Order",
            [
                ("id", models.TextField(primary_key=True, serialize=False)),
                ("status", models.TextField(default="unpaid")),
            ],
        ),
        migrations.RunSQL(unless.POSTGRES_SCHEMA, migrations.RunSQL.noop),
    )
