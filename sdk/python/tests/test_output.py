import json
from typing import Any

import pytest
from harness import Proxy, Working, reaches

from unless import Job, Kind, Permanent, Unless


def output_of(client: Unless, kind: Kind[Any], key: str) -> Any:
    reaches(client, kind.name, key, "completed")
    return json.loads(bytes(kind.timeline(key).actions[0].output) or b"null")


def nested(depth: int) -> object:
    return [nested(depth - 1)] if depth else 1


def test_an_output_is_stored_as_it_was_when_it_was_set(client: Unless, kind: Kind[Any]) -> None:
    def handle(job: Job[Any]) -> None:
        output = {"message_id": 2**64 + 1}
        if job.key == "set":
            job.set_output(output)
        output.clear()

    with Working(kind, handle):
        kind.schedule("set", after="0s")
        kind.schedule("unset", after="0s")
        assert output_of(client, kind, "set") == {"message_id": 2**64 + 1}
        assert output_of(client, kind, "unset") is None


def test_the_limits_are_the_servers_and_a_bad_output_is_never_retried(client: Unless, kind: Kind[Any]) -> None:
    largest = "é" * 8191

    def handle(job: Job[Any]) -> None:
        if job.key == "uncaught":
            job.set_output({"n": float("nan")})
        job.set_output(largest if job.key == "largest" else nested(64))
        for bad in (largest + "x", nested(65), {1}, "\ud800", object()):
            with pytest.raises(Permanent):
                job.set_output(bad)

    with Working(kind, handle):
        for key in ("largest", "deepest", "uncaught"):
            kind.schedule(key, after="0s")
        assert output_of(client, kind, "largest") == largest
        assert output_of(client, kind, "deepest") == nested(64)
        assert "output['n'] is the float nan" in str(reaches(client, kind.name, "uncaught", "failed").error)


def test_a_finish_that_is_refused_is_sent_again_without_its_output(
    client: Unless, kind: Kind[Any], proxied: Kind[Any], proxy: Proxy
) -> None:
    proxy.refuse["/v1/finish"] = (413, "0")
    with Working(proxied, lambda job: job.set_output("id")):
        kind.schedule("key", after="0s")
        assert output_of(client, kind, "key") is None
    assert [body.get("output") for body in proxy.bodies("/v1/finish")] == ["id", None]
