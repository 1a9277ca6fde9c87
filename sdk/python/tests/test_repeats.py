import time
from contextlib import closing
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any

import pytest
from harness import Proxy, Server, connect

from unless import APIError, Kind, UnknownOutcomeError


def test_a_schedule_whose_answer_is_lost_is_made_once(proxy: Proxy, proxied: Kind[Any]) -> None:
    proxy.lose["/v1/schedule"] = lambda: None
    assert proxied.schedule("k", after="1h", mode="add").outcome == "scheduled"
    first, second = proxy.bodies("/v1/schedule")
    assert first == second
    assert len(proxied.timeline("k").actions) == 1


def test_a_repeated_cancel_spares_a_newer_schedule(proxy: Proxy, proxied: Kind[Any], kind: Kind[Any]) -> None:
    kind.schedule("k", after="1h")
    proxy.lose["/v1/cancel"] = lambda: kind.schedule("k", after="2h")
    assert proxied.cancel("k").outcome == "cancelled"
    assert [a.state for a in kind.timeline("k").actions] == ["cancelled", "waiting"]


def test_keep_and_unstamped_commands_are_not_repeated(proxy: Proxy, proxied: Kind[Any]) -> None:
    paths = ["/v1/schedule", "/v1/schedule/batch", "/v1/reschedule"]
    proxy.lose.update(dict.fromkeys(paths, lambda: None))
    with pytest.raises(UnknownOutcomeError) as unknown:
        proxied.schedule("k", after="1h", mode="keep")
    [action] = proxied.timeline("k").actions
    assert (unknown.value.id, unknown.value.issued_at) == (action.id, action.issued_at)
    [item] = proxied.schedule_many([{"key": "other", "after": "1h", "mode": "keep"}])
    assert isinstance(item, UnknownOutcomeError)
    with pytest.raises(UnknownOutcomeError):
        proxied.reschedule("k", after="2h")
    assert [len(proxy.bodies(path)) for path in paths] == [1, 1, 1]


def test_retry_after_is_honoured(proxy: Proxy, proxied: Kind[Any]) -> None:
    proxy.refuse["/v1/schedule"] = (429, "1")
    began = time.monotonic()
    assert proxied.schedule("k", after="1h").outcome == "scheduled"
    assert time.monotonic() - began >= 1
    proxy.refuse["/v1/cancel"] = (429, "3600")
    with pytest.raises(APIError) as refusal:
        proxied.cancel("k")
    assert refusal.value.retry_after == 3600


def test_a_cancel_in_time_stays_so_through_an_outage(proxy: Proxy, proxied: Kind[Any], kind: Kind[Any]) -> None:
    kind.schedule("k", after="1s")
    proxy.refuse["/v1/time"] = (503, "1")
    assert proxied.cancel("k").outcome == "cancelled"


@pytest.mark.parametrize("error", [-3600, 3600])
def test_a_wrong_and_coarse_clock_misses_no_cancel(
    flavor: str, server: Server, monkeypatch: pytest.MonkeyPatch, error: int
) -> None:
    true_time, true_monotonic = time.time, time.monotonic

    class Wrong(datetime):
        @classmethod
        def now(cls, tz: tzinfo | None = None) -> "Wrong":
            return cls.fromtimestamp(time.time(), tz)

    monkeypatch.setattr(time, "time", lambda: true_time() // 1 + error)
    monkeypatch.setattr(time, "monotonic", lambda: true_monotonic() // 0.016 * 0.016)
    monkeypatch.setattr("unless._api.datetime", Wrong)
    with closing(connect(flavor, server.url)) as one, closing(connect(flavor, server.url)) as other:
        kinds = [client.kind(f"clock-{flavor}{error}") for client in (one, other)]
        for n in range(12):
            result = kinds[n % 2].schedule("k", after="1h")
            assert result.outcome == "scheduled"
            assert result.action
            assert abs(result.action.issued_at - datetime.now(UTC)) < timedelta(seconds=30)
            assert kinds[n // 2 % 2].cancel("k").outcome == "cancelled"


def test_a_batch_has_strictly_rising_stamps(proxy: Proxy, proxied: Kind[Any]) -> None:
    proxied.schedule_many({"key": "k", "after": f"{hours}h", "payload": hours} for hours in (3, 2, 1))
    stamps = [datetime.fromisoformat(item["issued_at"]) for item in proxy.bodies("/v1/schedule/batch")[0]["items"]]
    assert stamps[0] < stamps[1] < stamps[2]
    assert [proxied.decode(a.payload) for a in proxied.timeline("k").actions if a.state == "waiting"] == [1]


def test_a_list_that_may_lack_entries_is_not_given(flavor: str, proxy: Proxy) -> None:
    proxy.swap[b'"next_cursor"'] = b'"catching_up":true,"next_cursor"'
    with closing(connect(flavor, proxy.url, retry_for=0)) as client, pytest.raises(APIError, match="catching up"):
        list(client.actions(kind="none"))
