"""A series is counted in the zone of its `at`, unless it has a `tz`."""

import copy
from datetime import UTC, datetime, timedelta, timezone
from typing import Any
from zoneinfo import ZoneInfo

from harness import Proxy

from unless import Kind, Time, Unless

MARCH = datetime(2047, 3, 1, tzinfo=ZoneInfo("Europe/Berlin"))


def test_months_are_counted_in_the_zone_of_at(client: Unless) -> None:
    times = client.preview(every="1mo", at=MARCH, count=3)
    assert times == [MARCH.replace(month=month) for month in (3, 4, 5)]


def test_a_series_sends_the_offset_and_the_name_of_its_zone(proxy: Proxy, proxied: Kind[Any]) -> None:
    from_server = Time.parse("2047-02-28T23:00:00Z")
    proxied.schedule_many(
        [
            {"key": "named", "every": "1mo", "at": MARCH},
            {"key": "cron", "cron": "0 9 * * *", "at": MARCH},
            {"key": "copied", "every": "1mo", "at": copy.deepcopy(from_server.astimezone(MARCH.tzinfo))},
            {"key": "own", "every": "1mo", "at": MARCH, "tz": "Asia/Tokyo"},
            {"key": "offset", "every": "1mo", "at": MARCH.astimezone(timezone(timedelta(hours=5, minutes=30)))},
            {"key": "seconds", "every": "1mo", "at": MARCH.astimezone(timezone(timedelta(seconds=1)))},
            {"key": "utc", "every": "1mo", "at": MARCH.astimezone(UTC)},
            {"key": "once", "at": MARCH},
        ]
    )
    [batch] = proxy.bodies("/v1/schedule/batch")
    assert {item["key"]: (item["at"], item.get("tz")) for item in batch["items"]} == {
        "named": ("2047-03-01T00:00:00+01:00", "Europe/Berlin"),
        "cron": ("2047-03-01T00:00:00+01:00", "Europe/Berlin"),
        "copied": ("2047-03-01T00:00:00+01:00", "Europe/Berlin"),
        "own": ("2047-03-01T00:00:00+01:00", "Asia/Tokyo"),
        "offset": ("2047-03-01T04:30:00+05:30", None),
        "seconds": ("2047-02-28T23:00:00Z", None),
        "utc": ("2047-02-28T23:00:00Z", None),
        "once": ("2047-02-28T23:00:00Z", None),
    }


def test_a_series_with_only_an_offset_is_counted_in_it(kind: Kind[Any]) -> None:
    first = datetime(2047, 3, 1, tzinfo=timezone(timedelta(hours=1)))
    kind.schedule("bill", every="1mo", at=first)
    series = kind.schedule("bill", every="1mo", at=first).series
    assert series
    assert (series.tz, series.redeclared) == ("+01:00", True)
    for month in (3, 4, 5):
        assert kind.skip("bill", at=first.replace(month=month)).outcome == "cancelled"
