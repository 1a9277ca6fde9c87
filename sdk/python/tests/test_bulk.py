from contextlib import closing
from datetime import UTC, datetime
from typing import Any

import pytest
from harness import Proxy, connect

from unless import APIError, BulkFilter, Kind, UnknownOutcomeError, Unless, wire


def test_a_bulk_command_reaches_what_was_counted_or_named(client: Unless, kind: Kind[Any]) -> None:
    def waiting() -> list[str]:
        return sorted(action.key for action in client.actions(kind=kind.name, state="waiting"))

    for key in ("a1", "a2", "b1"):
        kind.schedule(key, after="1h")
    matching: BulkFilter = {"kind": kind.name, "key_prefix": "a", "due_from": datetime(2020, 1, 1, tzinfo=UTC)}
    counted = client.bulk("cancel", filter=matching, dry_run=True)
    assert counted.cancelled == 2
    kind.schedule("a3", after="1h")
    progress: list[wire.BulkReport] = []
    done = client.bulk("cancel", filter=matching, as_of=counted.as_of, on_progress=progress.append)
    assert (done.cancelled, done.id) == (2, progress[0].id)
    assert waiting() == ["a3", "b1"]
    with pytest.raises(APIError) as ended:
        client.stop_bulk(done.id)
    assert ended.value.code == "not_found"

    with pytest.raises(APIError) as unconfirmed:
        client.bulk("cancel", filter={})
    assert unconfirmed.value.field == "all"
    unset: Any = None
    with pytest.raises(ValueError, match="tag is None"):
        client.bulk("cancel", filter={"kind": kind.name, "tag": unset})
    assert client.bulk("cancel", actions=list(client.actions(kind=kind.name, key_prefix="b"))).cancelled == 1
    assert waiting() == ["a3"]


def test_only_a_dry_run_is_repeated_when_its_answer_is_lost(flavor: str, proxy: Proxy, kind: Kind[Any]) -> None:
    kind.schedule("k", after="1h")
    with closing(connect(flavor, proxy.url)) as client:
        proxy.lose["/v1/bulk"] = lambda: None
        assert client.bulk("cancel", filter={"kind": kind.name}, dry_run=True).cancelled == 1
        proxy.lose["/v1/bulk"] = lambda: None
        with pytest.raises(UnknownOutcomeError):
            client.bulk("cancel", filter={"kind": kind.name})
    assert [body["dry_run"] for body in proxy.bodies("/v1/bulk")] == [True, True, False]
